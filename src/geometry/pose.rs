//! Rigid motions, and the essential matrices of relative ones.

use crate::linalg::*;
use crate::simd::lanes::{Lanes, each};

/// `X ↦ rotation X + translation`.
#[derive(Clone, Copy, Debug)]
pub struct Pose<V = f64> {
    pub rotation: Mat3<V>,
    pub translation: Vec3<V>,
}

impl<V: Lanes> Pose<V> {
    /// From twelve values: the rotation's rows, then the translation.
    #[inline(always)]
    pub fn from_values(values: &[V]) -> Self {
        Self {
            rotation: matrix(values),
            translation: take(&values[9..]),
        }
    }

    #[inline(always)]
    pub fn to_values(&self) -> [V; 12] {
        let rotation = flat(self.rotation);
        each!(i in 12 => if i < 9 { rotation[i] } else { self.translation[i - 9] })
    }

    #[inline(always)]
    pub fn apply(&self, point: Vec3<V>) -> Vec3<V> {
        add(apply(self.rotation, point), self.translation)
    }

    #[inline(always)]
    pub fn to_essential(&self) -> Mat3<V> {
        cross_columns(self.translation, self.rotation)
    }

    /// The pose whose essential matrix is a positive multiple of `essential`, given a unit vector
    /// in its left null space as the translation (Horn 1990).
    #[inline(always)]
    pub fn from_essential(essential: Mat3<V>, translation: Vec3<V>) -> Self {
        let entries = flat(essential);
        let essential = matrix(&scale(
            entries,
            (dot(entries, entries) * 0.5).sqrt().inverse(),
        ));
        let (along, across) = (cofactors(essential), cross_columns(translation, essential));
        Self {
            rotation: compute_orthonormal_frame(sub(along[0], across[0]), sub(along[1], across[1])),
            translation,
        }
    }

    /// For a relative pose: the smaller of two numbers with the signs of the depths at which the
    /// rays meet, and the squared sine of their angle (for rays of about unit length).
    #[inline(always)]
    pub fn compute_cheirality_and_parallax(&self, ray1: Vec3<V>, ray2: Vec3<V>) -> (V, V) {
        let ([depth1, depth2], squared_sine) = self.compute_scaled_depths(ray1, ray2);
        (depth1.min(depth2), squared_sine)
    }

    /// The depths along both rays times the second result, the squared norm of their cross product.
    #[inline(always)]
    fn compute_scaled_depths(&self, ray1: Vec3<V>, ray2: Vec3<V>) -> ([V; 2], V) {
        let rotated = apply(self.rotation, ray1);
        let normal = cross(ray2, rotated);
        let axis = cross(normal, self.translation);
        ([dot(axis, ray2), dot(axis, rotated)], dot(normal, normal))
    }
}

impl Pose {
    pub fn from_rotation(rotation: Mat3) -> Self {
        Self {
            rotation,
            translation: [0.0; 3],
        }
    }

    pub fn negate_translation(&self) -> Self {
        Self {
            translation: scale(self.translation, -1.0),
            ..*self
        }
    }

    /// For a relative pose: the multiples of the two rays at which they pass closest to each other.
    pub fn compute_depths(&self, ray1: Vec3, ray2: Vec3) -> [f64; 2] {
        let (depths, squared_sine) = self.compute_scaled_depths(ray1, ray2);
        scale(depths, 1.0 / squared_sine)
    }

    /// The rotation followed by `rotation_vector`, in radians, and orthonormalized again.
    pub fn compose_rotation(&self, rotation_vector: Vec3) -> Mat3 {
        let [first, second, _] = product(make_cayley_rotation(rotation_vector), self.rotation);
        compute_orthonormal_frame(first, second)
    }
}

/// Cayley's rotation: about `rotation_vector`, and by its length in radians to second order.
#[inline(always)]
pub fn make_cayley_rotation<V: Lanes>(rotation_vector: Vec3<V>) -> Mat3<V> {
    let lanes = rotation_vector[0];
    let identity = each!(i in 3 => each!(j in 3 => lanes.constant(IDENTITY[i][j])));
    let once = cross_columns(rotation_vector, identity);
    let twice = cross_columns(rotation_vector, once);
    let factor = (dot(rotation_vector, rotation_vector) * 0.25 + 1.0).inverse();
    each!(i in 3 => add_scaled(identity[i], factor, add_scaled(once[i], lanes.constant(0.5), twice[i])))
}

/// Three orthonormal tangents of a unit 4-vector: its products with the quaternion units.
#[inline(always)]
pub fn compute_quaternion_tangents<V: Lanes>([x, y, z, w]: [V; 4]) -> [[V; 4]; 3] {
    [[w, z, -y, -x], [-z, w, x, -y], [y, -x, w, -z]]
}

/// The unit 4-vector after a `step` along each of [`compute_quaternion_tangents`].
pub fn retract_quaternion(vector: [f64; 4], step: Vec3) -> [f64; 4] {
    let terms = compute_quaternion_tangents(vector).into_iter().zip(step);
    unit(terms.fold(vector, |sum, (tangent, size)| {
        add_scaled(sum, size, tangent)
    }))
}
