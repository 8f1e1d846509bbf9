//! Every pose of a minimal sample.

use std::array::from_fn;

use nalgebra::{Matrix5, Vector5};

use super::normalization::{NormalizedSet, Points};
use super::solution::Solution;
use crate::geometry::Pose;
use crate::linalg::*;
use crate::solvers;

/// With two singular values of one.
pub fn solve_essential_5point(x1: Points, x2: Points) -> Vec<Solution> {
    let (rays1, rays2) = (x1.get_rays(), x2.get_rays());
    let mut estimates: Vec<Vec<f64>> = Vec::new();
    solvers::essential_5point(rays1, rays2, &mut estimates);
    let mut solutions: Vec<[f64; 9]> = Vec::new();
    for estimate in estimates {
        let refined = refine_essential(matrix(&estimate), rays1, rays2).map(flat);
        // Two inaccurate roots may converge to one solution.
        let is_new = |&entries: &[f64; 9]| {
            solutions.iter().all(|&other| {
                let difference = add_scaled(entries, -dot(entries, other).signum(), other);
                dot(difference, difference) > f64::EPSILON
            })
        };
        solutions.extend(refined.filter(is_new));
    }
    let convert = |entries: &[f64; 9]| Solution::from_rows(&matrix(entries), 3);
    solutions.iter().filter_map(convert).collect()
}

/// Newton's method on the five epipolar equations in the pose, which restores the digits that the
/// elimination loses under a short baseline. `None` if it does not converge.
fn refine_essential(essential: Mat3, rays1: [Vec3; 5], rays2: [Vec3; 5]) -> Option<Mat3> {
    const MAX_STEPS: usize = 12;
    /// Some tens of rounding errors of a triple product of unit vectors.
    const MAX_RESIDUAL: f64 = 1e-14;
    let mut pose = Pose::from_essential(essential, unit(left_null_vector(essential)));
    for _ in 0..MAX_STEPS {
        let tangents = compute_tangent_basis(pose.translation);
        let (mut jacobian, mut residuals) = (Matrix5::zeros(), Vector5::zeros());
        for (index, (ray1, ray2)) in rays1.into_iter().zip(rays2).enumerate() {
            let rotated = apply(pose.rotation, ray1);
            let normal = cross(rotated, ray2);
            let [x, y, z] = cross(rotated, cross(ray2, pose.translation));
            let [u, v] = tangents.map(|tangent| dot(tangent, normal));
            jacobian.set_row(index, &[x, y, z, u, v].into());
            residuals[index] = dot(pose.translation, normal);
        }
        if residuals.norm() < MAX_RESIDUAL {
            return Some(pose.to_essential());
        }
        let [x, y, z, u, v] = jacobian.lu().solve(&-residuals)?.into();
        let translation = add_scaled(add_scaled(pose.translation, u, tangents[0]), v, tangents[1]);
        pose = Pose {
            rotation: pose.compose_rotation([x, y, z]),
            translation: unit(translation),
        };
    }
    None
}

/// Each is `[R | t]`.
pub fn solve_p3p(x: Points, world: Points) -> Vec<Solution> {
    let mut solutions: Vec<Vec<f64>> = Vec::new();
    solvers::p3p(
        x.get_rays(),
        from_fn(|index| world.get_point(index, 0.0)),
        &mut solutions,
    );
    let pose =
        |values: &Vec<f64>| Solution::from_rows(&join_pose(matrix(values), take(&values[9..])), 4);
    solutions.iter().filter_map(pose).collect()
}

/// Each is `[R | t]` above a row of its focal length.
pub fn solve_p5pf(pixels: Points, world: Points) -> Option<Vec<Solution>> {
    let normalized = NormalizedSet::new(world)?;
    normalized.compute_principal_axes(2)?;
    NormalizedSet::new(pixels)?.compute_principal_axes(1)?;
    let mut solutions: Vec<Vec<f64>> = Vec::new();
    let pixels = from_fn(|index| take(&pixels.get_point(index, 0.0)));
    solvers::p5pf(
        pixels,
        from_fn(|index| normalized.get_point(index)),
        &mut solutions,
    );
    let pose = |values: &Vec<f64>| {
        let rotation = matrix(values);
        let translation = sub(
            scale(take(&values[9..]), normalized.std_dev),
            apply(rotation, normalized.center),
        );
        let [first, second, third] = join_pose(rotation, translation);
        Solution::from_rows(&[first, second, third, [values[12]; 4]], 4)
    };
    Some(solutions.iter().filter_map(pose).collect())
}

fn join_pose(rotation: Mat3, translation: Vec3) -> [[f64; 4]; 3] {
    from_fn(|row| {
        let [a, b, c] = rotation[row];
        [a, b, c, translation[row]]
    })
}
