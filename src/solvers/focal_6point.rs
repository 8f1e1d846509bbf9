//! A relative pose and a focal length through six correspondences, by Newton's method from a pose
//! through five of them at another focal length.
//!
//! The algebraic solver (Stewénius et al. 2005) has a polynomial of degree 15, which single
//! precision does not resolve, and which vanishes on a critical motion.

use crate::geometry::{Pose, make_cayley_rotation};
use crate::linalg::householder::solve_linear_system;
use crate::linalg::*;
use crate::simd::lanes::{Lanes, each};

const STEP_COUNT: usize = 4;
/// Of the log of the focal length, in one step.
const MAX_STEP: f64 = 0.5;
/// A longer first step means that the sixth correspondence is an outlier, or the motion critical.
const MAX_FIRST_STEP: f64 = 3.0;
/// After a last step under this, the error is about its square.
const MAX_LAST_STEP: f64 = 0.1;

/// A relative pose between rays whose first two coordinates are multiplied by their view's gain.
#[derive(Clone, Copy)]
pub struct ScaledPose<V = f64> {
    pub pose: Pose<V>,
    /// The nominal focal length over the true one; 1 for a calibrated view.
    pub gains: [V; 2],
}

#[inline(always)]
pub fn scale_rays<V: Lanes>(rays: [Vec3<V>; 2], gains: [V; 2]) -> [Vec3<V>; 2] {
    each!(view in 2 => [rays[view][0] * gains[view], rays[view][1] * gains[view], rays[view][2]])
}

/// The views of `is_unknown` share one gain. Returns the lanes of `valid` that converged.
#[inline(always)]
pub fn focal_6point<V: Lanes>(
    rays: &[[Vec3<V>; 2]; 6],
    is_unknown: [bool; 2],
    solution: &mut ScaledPose<V>,
    mut valid: V::Mask,
) -> V::Mask {
    let ScaledPose { pose, gains } = solution;
    let zero = gains[0].constant(0.0);
    for index in 0..STEP_COUNT {
        if V::to_bitmask(valid) == 0 {
            break;
        }
        // Any direction that no usual translation is parallel to.
        let generic = each!(axis in 3 => zero.constant([0.37, 0.81, -0.45][axis]));
        let [_, u, v] = compute_orthonormal_frame(pose.translation, generic);
        let mut columns = [[zero; 6]; 7];
        for (slot, &pair) in rays.iter().enumerate() {
            let [ray1, ray2] = scale_rays(pair, *gains);
            let rotated = apply(pose.rotation, ray1);
            let (line1, normal) = (cross(ray2, pose.translation), cross(rotated, ray2));
            let error = dot(rotated, line1);
            // A gain's log scales a ray's x and y, which is the whole ray less its z.
            let mut by_gain = zero;
            if is_unknown[0] {
                by_gain = error - ray1[2] * dot(transpose(pose.rotation)[2], line1);
            }
            if is_unknown[1] {
                by_gain = by_gain + error - ray2[2] * cross(pose.translation, rotated)[2];
            }
            let [x, y, z] = cross(rotated, line1);
            let row = [x, y, z, dot(normal, u), dot(normal, v), by_gain, -error];
            for (column, entry) in columns.iter_mut().zip(row) {
                column[slot] = entry;
            }
        }
        let step = solve_linear_system(&mut columns);
        let length = step[5].abs();
        match index {
            0 => valid = valid & length.lt_scalar(MAX_FIRST_STEP),
            _ if index == STEP_COUNT - 1 => valid = valid & length.lt_scalar(MAX_LAST_STEP),
            _ => {}
        }
        let step = scale(step, (length.inverse() * MAX_STEP).min(zero.constant(1.0)));
        pose.rotation = product(make_cayley_rotation(take(&step)), pose.rotation);
        let moved = add_scaled(add_scaled(pose.translation, step[3], u), step[4], v);
        pose.translation = unit(moved);
        for view in 0..2 {
            if is_unknown[view] {
                gains[view] = gains[view] * approximate_exp(step[5]);
            }
        }
    }
    valid
}

/// The Padé approximant of first order, for `|x| < 2`. Lanes have no exponential.
#[inline(always)]
pub fn approximate_exp<V: Lanes>(x: V) -> V {
    (x + 2.0) / (-x + 2.0)
}
