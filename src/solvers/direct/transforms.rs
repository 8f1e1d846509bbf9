//! Affine, similarity and rigid transforms by least squares, as homogeneous matrices.

use super::normalization::{NormalizedSet, Points};
use super::solution::Solution;
use crate::geometry::find_nearest_rotation;
use crate::linalg::*;

pub fn fit_affine(x1: Points, x2: Points) -> Option<Solution> {
    let (source, target) = (NormalizedSet::new(x1)?, NormalizedSet::new(x2)?);
    make_homogeneous(
        source.solve_least_squares(target.iter_points())?,
        target.std_dev / source.std_dev,
        &source,
        &target,
    )
}

/// A rotation, a translation and, if `scaled`, a scale (Umeyama 1991).
pub fn fit_procrustes(x1: Points, x2: Points, scaled: bool) -> Option<Solution> {
    let (source, target) = (NormalizedSet::new(x1)?, NormalizedSet::new(x2)?);
    source.compute_principal_axes(x1.dimensions - 1)?;
    target.compute_principal_axes(x2.dimensions - 1)?;
    let mut covariance = [[0.0; 3]; 3];
    for (point, image) in source.iter_points().zip(target.iter_points()) {
        for (row, factor) in covariance.iter_mut().zip(image) {
            *row = add(*row, scale(point, factor));
        }
    }
    let rotation = if x1.dimensions == 2 {
        let [[a, b, _], [c, d, _], _] = covariance;
        let (sin, cos) = (c - b).atan2(a + d).sin_cos();
        [[cos, -sin, 0.0], [sin, cos, 0.0], [0.0; 3]]
    } else {
        find_nearest_rotation(covariance)
    };
    let correlation = dot(flat(rotation), flat(covariance)) / x1.values.len() as f64;
    let gain = if scaled {
        correlation * target.std_dev / source.std_dev
    } else {
        1.0
    };
    make_homogeneous(rotation, gain, &source, &target)
}

fn make_homogeneous(
    linear: Mat3,
    gain: f64,
    source: &NormalizedSet,
    target: &NormalizedSet,
) -> Option<Solution> {
    let last = source.points.dimensions;
    let mut rows = [[0.0; 4]; 4];
    for axis in 0..last {
        let row = scale(linear[axis], gain);
        rows[axis][..3].copy_from_slice(&row);
        rows[axis][last] = target.center[axis] - dot(row, source.center);
    }
    rows[last][last] = 1.0;
    Solution::from_rows(&rows[..=last], last + 1)
}
