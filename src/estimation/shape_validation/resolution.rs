//! The spacing of quantized inliers. Points of a lattice lie exactly on many circles, and a row of it
//! lies exactly on every cylinder through one of its points and along it.
//!
//! The engine knows a lattice only if it is along the axes and has many levels on each.

use crate::linalg::{compute_tangent_basis, dot, sub, take};
use crate::models::Problem;
use crate::ransac::Fit;

/// In inlier radii. Continuous values have smaller gaps too.
const MIN_SPACING: f64 = 4.0;

/// The differences of neighbors among the sorted `values`.
fn compute_gaps(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values
        .array_windows()
        .map(|[low, high]| high - low)
        .collect()
}

/// The smallest gap over `tolerance`, if at least `min_tie_count` are within it; otherwise zero.
fn find_spacing(gaps: &[f64], tolerance: f64, min_tie_count: usize) -> f64 {
    let (ties, steps): (Vec<f64>, Vec<f64>) = gaps.iter().partition(|&&gap| gap <= tolerance);
    let spacing = steps.into_iter().reduce(f64::min);
    spacing
        .filter(|_| ties.len() >= min_tie_count)
        .unwrap_or(0.0)
}

/// The larger spacing of the coordinates of `inliers` and of a cylinder's generators through them.
/// Zero unless it far exceeds the inlier `radius`.
pub fn measure_spacing(problem: Problem, fit: &Fit, inliers: &[usize], radius: f64) -> f64 {
    let points = problem.point_sets[0];
    let iter_points = || inliers.iter().map(|&index| points.get_point(index));
    let gaps: Vec<f64> = (0..points.dimensions)
        .flat_map(|axis| compute_gaps(iter_points().map(|point| point[axis])))
        .collect();
    let mut spacing = find_spacing(&gaps, 0.0, 1);
    if let [x, y, z, dx, dy, dz, cylinder_radius] = fit.model[..] {
        let tangents = compute_tangent_basis([dx, dy, dz]);
        let gaps = compute_gaps(iter_points().map(|point| {
            let [u, v] = tangents.map(|tangent| dot(tangent, sub(take(point), [x, y, z])));
            cylinder_radius * v.atan2(u)
        }));
        spacing = spacing.max(find_spacing(&gaps, radius, gaps.len().div_ceil(3)));
    }
    if spacing > MIN_SPACING * radius {
        spacing
    } else {
        0.0
    }
}
