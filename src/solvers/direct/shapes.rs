//! Lines, planes, circles and spheres by least squares.

use super::normalization::{NormalizedSet, Points};
use super::solution::Solution;
use crate::linalg::*;

/// A point and a unit direction, whose largest entry is positive.
pub fn fit_line(points: Points) -> Option<Solution> {
    let normalized = NormalizedSet::new(points)?;
    let direction = normalized.compute_principal_axes(1)?[0].direction;
    let largest = direction
        .into_iter()
        .max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
    let rows = [normalized.center, scale(direction, largest.signum())];
    Solution::from_rows(&rows, points.dimensions)
}

/// `(a, b, c, d)` with a unit normal and `d ≥ 0`.
pub fn fit_plane(points: Points) -> Option<Solution> {
    let normalized = NormalizedSet::new(points)?;
    let normal @ [a, b, c] = normalized.compute_principal_axes(2)?[2].direction;
    let offset = -dot(normal, normalized.center);
    Solution::from_rows(&[scale([a, b, c, offset], offset.signum())], 4)
}

/// The center and the radius that best fit the squared distances (Kåsa 1976).
pub fn fit_sphere(points: Points) -> Option<Solution> {
    let normalized = NormalizedSet::new(points)?;
    let mean_square = points.dimensions as f64;
    let excess = |[x, y, z]: Vec3| [0.5 * (x * x + y * y + z * z - mean_square), 0.0, 0.0];
    let [center, ..] = normalized.solve_least_squares(normalized.iter_points().map(excess))?;
    let [x, y, z] = add_scaled(normalized.center, normalized.std_dev, center);
    let mut sphere = [x, y, z, 0.0];
    sphere[points.dimensions] = normalized.std_dev * (mean_square + dot(center, center)).sqrt();
    Solution::from_rows(&[sphere], points.dimensions + 1)
}
