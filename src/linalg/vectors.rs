//! Short vectors and 3×3 matrices.

use crate::simd::lanes::{Lanes, each};

pub type Vec3<V = f64> = [V; 3];
/// Rows.
pub type Mat3<V = f64> = [[V; 3]; 3];

pub const IDENTITY: Mat3 = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];

#[inline(always)]
pub fn dot<V: Lanes, const N: usize>(a: [V; N], b: [V; N]) -> V {
    let mut sum = a[N - 1] * b[N - 1];
    for i in (0..N - 1).rev() {
        sum = a[i].mul_add(b[i], sum);
    }
    sum
}

#[inline(always)]
pub fn add<V: Lanes, const N: usize>(a: [V; N], b: [V; N]) -> [V; N] {
    each!(i in N => a[i] + b[i])
}

#[inline(always)]
pub fn sub<V: Lanes, const N: usize>(a: [V; N], b: [V; N]) -> [V; N] {
    each!(i in N => a[i] - b[i])
}

#[inline(always)]
pub fn scale<V: Lanes, const N: usize>(a: [V; N], factor: V) -> [V; N] {
    each!(i in N => a[i] * factor)
}

/// `a + factor * b`.
#[inline(always)]
pub fn add_scaled<V: Lanes, const N: usize>(a: [V; N], factor: V, b: [V; N]) -> [V; N] {
    each!(i in N => factor.mul_add(b[i], a[i]))
}

#[inline(always)]
pub fn unit<V: Lanes, const N: usize>(a: [V; N]) -> [V; N] {
    scale(a, dot(a, a).sqrt().inverse())
}

#[inline(always)]
pub fn choose<V: Lanes, const N: usize>(mask: V::Mask, a: [V; N], b: [V; N]) -> [V; N] {
    each!(i in N => V::select(mask, a[i], b[i]))
}

/// The first `N` of `values`.
#[inline(always)]
pub fn take<V: Copy, const N: usize>(values: &[V]) -> [V; N] {
    each!(i in N => values[i])
}

#[inline(always)]
pub fn cross<V: Lanes>(a: Vec3<V>, b: Vec3<V>) -> Vec3<V> {
    [
        a[1].mul_add(b[2], -(a[2] * b[1])),
        a[2].mul_add(b[0], -(a[0] * b[2])),
        a[0].mul_add(b[1], -(a[1] * b[0])),
    ]
}

#[inline(always)]
pub fn homogeneous<V: Lanes>(point: &[V]) -> Vec3<V> {
    [point[0], point[1], point[0].constant(1.0)]
}

/// The matrix whose rows are the first nine of `values`.
#[inline(always)]
pub fn matrix<V: Copy>(values: &[V]) -> Mat3<V> {
    [take(values), take(&values[3..]), take(&values[6..])]
}

#[inline(always)]
pub fn flat<V: Copy>(m: Mat3<V>) -> [V; 9] {
    take(m.as_flattened())
}

#[inline(always)]
pub fn transpose<V: Copy>(m: Mat3<V>) -> Mat3<V> {
    each!(i in 3 => [m[0][i], m[1][i], m[2][i]])
}

#[inline(always)]
pub fn apply<V: Lanes>(m: Mat3<V>, v: Vec3<V>) -> Vec3<V> {
    [dot(m[0], v), dot(m[1], v), dot(m[2], v)]
}

#[inline(always)]
pub fn product<V: Lanes>(a: Mat3<V>, b: Mat3<V>) -> Mat3<V> {
    let columns = transpose(b);
    [
        apply(columns, a[0]),
        apply(columns, a[1]),
        apply(columns, a[2]),
    ]
}

/// `[v]× m`.
#[inline(always)]
pub fn cross_columns<V: Lanes>(v: Vec3<V>, m: Mat3<V>) -> Mat3<V> {
    let [a, b, c] = transpose(m);
    transpose([cross(v, a), cross(v, b), cross(v, c)])
}

/// The determinant's gradient: `det(m)` times the transposed inverse.
#[inline(always)]
pub fn cofactors<V: Lanes>(m: Mat3<V>) -> Mat3<V> {
    [cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1])]
}

#[inline(always)]
pub fn determinant<V: Lanes>(m: Mat3<V>) -> V {
    dot(m[0], cross(m[1], m[2]))
}

pub fn invert(m: Mat3) -> Mat3 {
    matrix(&scale(flat(transpose(cofactors(m))), 1.0 / determinant(m)))
}

#[inline(always)]
pub fn longest_row<V: Lanes>(m: Mat3<V>) -> Vec3<V> {
    let longer = choose(dot(m[0], m[0]).lt(dot(m[1], m[1])), m[1], m[0]);
    choose(dot(longer, longer).lt(dot(m[2], m[2])), m[2], longer)
}

/// A vector `v`, of any length, with `vᵀ m = 0` for `m` of rank two.
#[inline(always)]
pub fn left_null_vector<V: Lanes>(m: Mat3<V>) -> Vec3<V> {
    longest_row(cofactors(transpose(m)))
}

/// Right-handed orthonormal rows: the first along `a`, the second in the plane of `a` and `b`.
#[inline(always)]
pub fn compute_orthonormal_frame<V: Lanes>(a: Vec3<V>, b: Vec3<V>) -> Mat3<V> {
    let (first, third) = (unit(a), unit(cross(a, b)));
    [first, cross(third, first), third]
}

/// Two unit vectors orthogonal to each other and to the unit vector `v`.
#[inline(always)]
pub fn compute_tangent_basis<V: Lanes>(v: Vec3<V>) -> [Vec3<V>; 2] {
    let (zero, one) = (v[0].constant(0.0), v[0].constant(1.0));
    let axis = choose(
        v[0].abs().gt_scalar(0.7),
        [zero, one, zero],
        [one, zero, zero],
    );
    let [_, first, second] = compute_orthonormal_frame(v, axis);
    [first, second]
}

/// The coefficients of `det(a + λ b)`, lowest first.
#[inline(always)]
pub fn pencil_determinant<V: Lanes>(a: Mat3<V>, b: Mat3<V>) -> [V; 4] {
    let (cofactors_a, cofactors_b) = (cofactors(a), cofactors(b));
    [
        dot(cofactors_a[0], a[0]),
        dot(flat(cofactors_a), flat(b)),
        dot(flat(cofactors_b), flat(a)),
        dot(cofactors_b[0], b[0]),
    ]
}

/// The image of a 2-D point under a homography.
pub fn map_point(homography: Mat3, point: [f64; 2]) -> [f64; 2] {
    let [x, y, w] = apply(homography, homogeneous(&point));
    [x / w, y / w]
}
