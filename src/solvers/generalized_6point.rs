//! Relative poses of two rigs through six correspondences (Pless 2003).
//!
//! The algebraic solver has 64 solutions (Stewénius et al. 2005), and is too slow and too
//! ill-conditioned for single precision. Here the five-point algorithm solves for rigs of zero size.
//! If those five share a pair of cameras, that is exact, and the sixth gives the scale (Clipp et al.
//! 2008). Otherwise it starts Newton's method, which finds some of the solutions.

use super::{Solutions, essential_5point};
use crate::geometry::Pose;
use crate::linalg::householder::triangularize;
use crate::linalg::*;
use crate::simd::lanes::{Lanes, Scalar, each};

/// Convergence is quadratic; later steps add few true solutions.
const NEWTON_STEP_COUNT: usize = 5;
/// The epipolar error of a solution, in radians: 0.2 px in a thousand.
const TOLERANCE: f64 = 2e-4;
/// Keeps a step finite where the sample leaves the scale free.
const SCALE_DAMPING: f64 = 1e-4;
/// Noise gives an undetermined inverse scale either sign. A negative one is kept while it turns no
/// baseline by more than this many radians.
const MAX_NEGATIVE_SCALE_ANGLE: f64 = 0.2;

/// `X ↦ rotation X + translation / inverse_scale`. At zero, the rigs' sizes are negligible.
#[derive(Clone, Copy)]
pub struct HomogeneousPose<V = f64> {
    pub pose: Pose<V>,
    pub inverse_scale: V,
}

impl<V: Lanes> HomogeneousPose<V> {
    /// From [`Pose::to_values`], then the inverse scale.
    #[inline(always)]
    pub fn from_values(values: &[V]) -> Self {
        Self {
            pose: Pose::from_values(values),
            inverse_scale: values[12],
        }
    }

    #[inline(always)]
    pub fn to_values(&self) -> [V; 13] {
        let pose = self.pose.to_values();
        each!(i in 13 => if i < 12 { pose[i] } else { self.inverse_scale })
    }

    /// The baseline's derivative with respect to the inverse scale.
    #[inline(always)]
    pub fn compute_lever_arm(&self, [center1, center2]: [Vec3<V>; 2]) -> Vec3<V> {
        sub(apply(self.pose.rotation, center1), center2)
    }

    /// The pose between the cameras at `centers`, in the rigs' axes, times the inverse scale.
    #[inline(always)]
    pub fn compute_camera_pose(&self, centers: [Vec3<V>; 2]) -> Pose<V> {
        let lever_arm = self.compute_lever_arm(centers);
        Pose {
            translation: add_scaled(self.pose.translation, self.inverse_scale, lever_arm),
            ..self.pose
        }
    }

    #[inline(always)]
    pub fn normalize(mut self) -> Self {
        let [x, y, z] = self.pose.translation;
        let [x, y, z, w] = unit([x, y, z, self.inverse_scale]);
        (self.pose.translation, self.inverse_scale) = ([x, y, z], w);
        self
    }
}

impl HomogeneousPose {
    /// For a translation of unknown length. Any direction stands for one that is zero.
    pub fn from_direction(mut pose: Pose) -> Self {
        if pose.translation == [0.0; 3] {
            pose.translation = IDENTITY[0];
        }
        Self {
            pose,
            inverse_scale: 0.0,
        }
    }
}

/// Extends each essential matrix of the first five correspondences to all six.
struct ScaleSolver<'a, V: Lanes, S> {
    rays: [[Vec3<V>; 2]; 6],
    /// The centers of the first correspondence's cameras, and every center relative to those.
    origins: [Vec3<V>; 2],
    centers: [[Vec3<V>; 2]; 6],
    /// Whether the first five correspondences share a pair of centers.
    is_central: V::Mask,
    min_squared_parallax: f64,
    poses: &'a mut S,
}

impl<V: Lanes, S> ScaleSolver<'_, V, S> {
    /// The epipolar error of correspondence `slot`, the normal of its two rays, and its baseline.
    #[inline(always)]
    fn compute_error(&self, model: &HomogeneousPose<V>, slot: usize) -> (V, Vec3<V>, Vec3<V>) {
        let baseline = model.compute_camera_pose(self.centers[slot]).translation;
        let [ray1, ray2] = self.rays[slot];
        let normal = cross(apply(model.pose.rotation, ray1), ray2);
        (dot(baseline, normal), normal, baseline)
    }

    #[inline(always)]
    fn is_solution(&self, model: &HomogeneousPose<V>) -> V::Mask {
        let mut max_excess = model.inverse_scale.constant(f64::NEG_INFINITY);
        for slot in 0..6 {
            let (error, _, baseline) = self.compute_error(model, slot);
            let excess = error * error - dot(baseline, baseline) * TOLERANCE.powi(2);
            max_excess = max_excess.max(excess);
        }
        max_excess.lt_scalar(0.0)
    }

    /// The unknowns are a rotation, two tangents of the unit translation, and the inverse scale.
    #[inline(always)]
    fn take_newton_step(&self, model: &HomogeneousPose<V>) -> HomogeneousPose<V> {
        let Pose {
            rotation,
            translation,
        } = model.pose;
        let [_, first_tangent, second_tangent] =
            compute_orthonormal_frame(translation, self.rays[0][1]);
        let zero = translation[0].constant(0.0);
        let mut columns = [[zero; 7]; 7];
        columns[5][6] = zero.constant(SCALE_DAMPING);
        for slot in 0..6 {
            let (error, normal, baseline) = self.compute_error(model, slot);
            let [ray1, ray2] = self.rays[slot];
            let [x, y, z] = add_scaled(
                cross(apply(rotation, ray1), cross(ray2, baseline)),
                model.inverse_scale,
                cross(apply(rotation, self.centers[slot][0]), normal),
            );
            let lever_arm = model.compute_lever_arm(self.centers[slot]);
            let [u, v, w] = apply([first_tangent, second_tangent, lever_arm], normal);
            for (column, entry) in columns.iter_mut().zip([x, y, z, u, v, w, -error]) {
                column[slot] = entry;
            }
        }
        let diagonal: [V; 6] = triangularize(&mut columns);
        let mut step = columns[6];
        for row in (0..6).rev() {
            for later in row + 1..6 {
                step[row] = step[row] - columns[later][row] * step[later];
            }
            step[row] = step[row] / diagonal[row];
        }
        let change = cross_columns(take(&step), rotation);
        let moved = add_scaled(translation, step[3], first_tangent);
        HomogeneousPose {
            pose: Pose {
                rotation: compute_orthonormal_frame(
                    add(rotation[0], change[0]),
                    add(rotation[1], change[1]),
                ),
                translation: unit(add_scaled(moved, step[4], second_tangent)),
            },
            inverse_scale: model.inverse_scale + step[5],
        }
    }

    /// Gives `model` the sign that puts the first five points in front. Returns whether all of them
    /// are, and whether the sixth is.
    #[inline(always)]
    fn orient_pose(&self, model: &mut HomogeneousPose<V>) -> [V::Mask; 2] {
        let depths = each!(slot in 6 => {
            let [ray1, ray2] = self.rays[slot];
            (model.compute_camera_pose(self.centers[slot])).compute_cheirality_and_parallax(ray1, ray2)
        });
        let sign = (depths[0].0 + depths[1].0 + depths[2].0 + depths[3].0 + depths[4].0).sign();
        model.pose.translation = scale(model.pose.translation, sign);
        model.inverse_scale = model.inverse_scale * sign;
        let [a, b, c, d, e, sixth] = each!(slot in 6 => {
            (depths[slot].0 * sign).gt_scalar(0.0) | depths[slot].1.lt_scalar(self.min_squared_parallax)
        });
        [a & b & c & d & e, sixth]
    }
}

impl<V: Lanes, S: Solutions<V>> Solutions<V> for ScaleSolver<'_, V, S> {
    #[inline(always)]
    fn push(&mut self, values: &[V], mut valid: V::Mask) {
        let essential = matrix(values);
        let epipole = unit(left_null_vector(essential));
        // The oriented epipolar constraint selects one of the twisted pair of rotations.
        let sides = each!(i in 5 => dot(cross(epipole, self.rays[i][1]), apply(essential, self.rays[i][0])).sign());
        let vote = sides[0] + sides[1] + sides[2] + sides[3] + sides[4];
        valid = valid & (vote.abs().gt_scalar(4.0) | !self.is_central);
        if V::to_bitmask(valid) == 0 {
            return;
        }
        let mut model = HomogeneousPose {
            pose: Pose::from_essential(matrix(&scale(flat(essential), vote.sign())), epipole),
            inverse_scale: vote.constant(0.0),
        };
        let (error, normal, _) = self.compute_error(&model, 5);
        let inverse_scale = -error / dot(model.compute_lever_arm(self.centers[5]), normal);
        let is_finite = inverse_scale.abs().lt_scalar(V::Scalar::EPSILON.recip());
        model.inverse_scale = inverse_scale.zero_unless(self.is_central & is_finite);

        let mut is_pending = valid & !self.is_central;
        for _ in 0..NEWTON_STEP_COUNT {
            if V::to_bitmask(is_pending) == 0 {
                break;
            }
            let next = self.take_newton_step(&model).to_values();
            model = HomogeneousPose::from_values(&choose(is_pending, next, model.to_values()));
            is_pending = is_pending & !self.is_solution(&model);
        }

        let [are_five_in_front, mut has_scale] = self.orient_pose(&mut model);
        for &centers in &self.centers[1..] {
            let lever_arm = model.compute_lever_arm(centers);
            let angle = model.inverse_scale * dot(lever_arm, lever_arm).sqrt();
            has_scale = has_scale & angle.gt_scalar(-MAX_NEGATIVE_SCALE_ANGLE);
        }
        // Five correspondences of one camera pair are a hypothesis even if the sixth is an outlier.
        valid = valid & are_five_in_front & !is_pending & (has_scale | self.is_central);
        model.inverse_scale = model.inverse_scale.zero_unless(has_scale);
        let lever_arm = model.compute_lever_arm(self.origins);
        model.pose.translation =
            add_scaled(model.pose.translation, -model.inverse_scale, lever_arm);
        self.poses.push(&model.normalize().to_values(), valid);
    }
}

/// Takes each correspondence's two unit rays and their origins, and returns
/// [`HomogeneousPose::to_values`]. Rays whose squared angle is under `min_squared_parallax` may meet
/// behind their cameras.
#[inline(always)]
pub fn generalized_6point<V: Lanes>(
    rays: [[Vec3<V>; 2]; 6],
    centers: [[Vec3<V>; 2]; 6],
    min_squared_parallax: f64,
    poses: &mut impl Solutions<V>,
) {
    let origins = centers[0];
    let centers = each!(slot in 6 => each!(view in 2 => sub(centers[slot][view], origins[view])));
    let mut spread = origins[0][0].constant(0.0);
    for &[first, second] in &centers[1..5] {
        spread = spread + dot(first, first) + dot(second, second);
    }
    let mut solver = ScaleSolver {
        rays,
        origins,
        centers,
        is_central: spread.lt_scalar(V::Scalar::EPSILON.powi(2)),
        min_squared_parallax,
        poses,
    };
    essential_5point(
        each!(i in 5 => rays[i][0]),
        each!(i in 5 => rays[i][1]),
        &mut solver,
    );
}
