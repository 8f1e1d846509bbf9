//! The flats in a set of points: planes in three dimensions, and lines in two.

use std::f64::consts::PI;

use nalgebra::{DMatrix, DVector};

use crate::error::Result;
use crate::linalg::*;
use crate::models::{ModelSpec, Problem};
use crate::ransac::{Fit, Options, Status};
use crate::runtime::{Context, Random};

/// A dominant flat holds this fraction of a subsample of this size, and at least this many points.
const MIN_INLIER_RATIO: f64 = 0.05;
const SUBSAMPLE_SIZE: usize = 2048;
const MIN_INLIER_COUNT: usize = 20;
/// Its search draws one sample per point, within this range. With a confidence of 0.999, that finds a
/// plane of 19% to 8% of the points.
const ITERATION_RANGE: [usize; 2] = [1024, 16_384];
/// Finds a plane of 40% of the points with a confidence of 0.999.
const SUBSET_ITERATIONS: u64 = 128;
/// In thresholds. The tails of real noise would remain as two parallel layers.
const REMOVAL_DISTANCE: f64 = 1.5;
/// A flat's RMS residual over its smallest RMS extent. A pipe as a whole has 1, and the scan of a
/// street 0.06 to 0.09.
const MAX_THICKNESS: f64 = 0.05;
/// Curvature explains less of a flat's variance. Of a strip of a curved surface it explains most.
const MAX_EXPLAINED_VARIANCE: f64 = 0.3;
/// Of a real flat that is bent by under 10°, it may explain this much. An arc of angle θ has an RMS
/// height of θ / 7.7 times its RMS extent.
const MAX_BENT_EXPLAINED_VARIANCE: f64 = 0.9;
const MAX_BENT_THICKNESS: f64 = 10.0 * PI / 180.0 / 7.7;
/// In RMS extents; a uniform segment ends at 1.73. Clutter beyond it would dominate the regression.
const MAX_LEVERAGE_DISTANCE: f64 = 2.2;
/// The smallest second moment of a quadratic in whitened coordinates with unit coefficients. A filled
/// square or disc has 0.3, and a conic, which is a plane's section of a cylinder, has 0.
const MIN_QUADRATIC_MOMENT: f64 = 0.05;

/// The model of the result is `(*unit_normal, offset)` in either dimension.
fn fit_flat(
    context: &Context,
    problem: Problem,
    indices: &[usize],
    options: &Options,
) -> Result<Option<Fit>> {
    let is_line = problem.point_sets[0].dimensions == 2;
    let flat_problem = Problem {
        spec: match is_line {
            true => &ModelSpec::Line,
            false => &ModelSpec::Plane { normal_cone: None },
        },
        point_sets: &problem.point_sets[..1],
    };
    let mut fit = flat_problem.with_subset(indices, |subset| subset.fit(context, options))?;
    if is_line && let [x, y, dx, dy] = fit.model[..] {
        fit.model = vec![-dy, dx, dy * x - dx * y];
    }
    Ok((fit.status == Status::Ok).then_some(fit))
}

fn compute_height(flat: &Fit, point: &[f64]) -> f64 {
    let terms = point.iter().zip(&flat.model);
    terms.map(|(a, b)| a * b).sum::<f64>() + flat.model[point.len()]
}

/// The distance of point `index` from a flat of this module.
pub fn compute_distance(problem: Problem, flat: &Fit, index: usize) -> f64 {
    compute_height(flat, problem.point_sets[0].get_point(index)).abs()
}

pub fn select_points_off_flat(problem: Problem, indices: &[usize], flat: &Fit) -> Vec<usize> {
    let min_distance = REMOVAL_DISTANCE * flat.threshold;
    let is_off_flat = |&index: &usize| compute_distance(problem, flat, index) > min_distance;
    indices.iter().copied().filter(is_off_flat).collect()
}

/// The best flat of the points `indices`, significant or not.
pub fn fit_flat_to_subset(
    context: &Context,
    problem: Problem,
    indices: &[usize],
    threshold: f64,
) -> Result<Option<Fit>> {
    let options = Options {
        threshold: Some(threshold),
        max_iterations: Some(SUBSET_ITERATIONS),
        max_false_alarms: f64::INFINITY,
        ..Options::default()
    };
    fit_flat(context, problem, indices, &options)
}

/// The largest flat of the points `indices`, unless it could be part of a curved shape.
pub fn find_dominant_flat(
    context: &Context,
    problem: Problem,
    indices: &[usize],
    options: &Options,
) -> Result<Option<Fit>> {
    if indices.len() < MIN_INLIER_COUNT {
        return Ok(None);
    }
    let (mut random, count) = (
        Random::new(options.seed, 0),
        indices.len().min(SUBSAMPLE_SIZE),
    );
    let sample_stratum = |stratum: usize| {
        let [start, end] = [stratum, stratum + 1].map(|edge| edge * indices.len() / count);
        indices[start + random.next_index(end - start)]
    };
    let subsample: Vec<usize> = (0..count).map(sample_stratum).collect();
    let options = Options {
        threshold: options.threshold,
        min_inliers: MIN_INLIER_COUNT.max((MIN_INLIER_RATIO * count as f64) as usize),
        max_iterations: Some(indices.len().clamp(ITERATION_RANGE[0], ITERATION_RANGE[1]) as u64),
        seed: options.seed,
        ..Options::default()
    };
    let flat = fit_flat(context, problem, &subsample, &options)?;
    let is_straight = |regression: Regression| {
        let is_slightly_bent = regression.explained_fraction <= MAX_BENT_EXPLAINED_VARIANCE
            && regression.thickness * regression.explained_fraction.sqrt() <= MAX_BENT_THICKNESS;
        regression.thickness <= MAX_THICKNESS
            && (regression.explained_fraction <= MAX_EXPLAINED_VARIANCE || is_slightly_bent)
    };
    Ok(flat.filter(|flat| regress_heights(problem, &subsample, flat).is_some_and(is_straight)))
}

/// Whether the inliers of `flat`, which was fitted to the points `indices`, cover an area of it.
/// Those of one ring of a scanned cylinder do not.
pub fn is_filled(problem: Problem, indices: &[usize], flat: &Fit) -> bool {
    regress_heights(problem, indices, flat).is_some()
}

struct Regression {
    /// The RMS height over the smallest RMS extent.
    thickness: f64,
    /// Of the heights' variance.
    explained_fraction: f64,
}

/// The coordinates of `points` along `tangents`, with zero mean and unit covariance, and the smallest
/// variance before that.
fn whiten_positions(points: &[&[f64]], tangents: &[Vec3]) -> Option<(DMatrix<f64>, f64)> {
    let mut positions = DMatrix::from_fn(tangents.len(), points.len(), |axis, point| {
        let terms = points[point].iter().zip(tangents[axis]);
        terms.map(|(a, b)| a * b).sum::<f64>()
    });
    let centroid = positions.column_mean();
    for mut position in positions.column_iter_mut() {
        position -= &centroid;
    }
    let covariance = &positions * positions.transpose() / points.len() as f64;
    let factor = covariance.clone().cholesky()?;
    factor.l_dirty().solve_lower_triangular_mut(&mut positions);
    let is_finite = positions.iter().all(|value| value.is_finite());
    is_finite.then(|| (positions, covariance.symmetric_eigenvalues().min()))
}

/// Regresses the heights of the inliers of `flat`, which was fitted to the points `indices`, on a
/// quadratic of their positions within it. `None` if they do not determine the quadratic.
fn regress_heights(problem: Problem, indices: &[usize], flat: &Fit) -> Option<Regression> {
    let tangents = match flat.model[..] {
        [x, y, _] => vec![[y, -x, 0.0]],
        _ => compute_tangent_basis(take(&flat.model)).to_vec(),
    };
    let rank = tangents.len();
    let get_point = |inlier: usize| problem.point_sets[0].get_point(indices[inlier]);
    let mut points: Vec<&[f64]> = flat.iter_inliers().map(get_point).collect();
    for _ in 0..3 {
        let (positions, _) = whiten_positions(&points, &tangents)?;
        let mut distances = positions.column_iter().map(|position| position.amax());
        points.retain(|_| distances.next() <= Some(MAX_LEVERAGE_DISTANCE));
    }
    let (positions, min_variance) = whiten_positions(&points, &tangents)?;
    let count = points.len();
    let terms = DMatrix::from_fn(3 * rank, count, |term, point| {
        let (u, v) = (positions[(0, point)], positions[(rank - 1, point)]);
        [1.0, u, u * u, v, v * v, u * v][term]
    });
    let moments = &terms * terms.transpose();
    let is_determined = moments.symmetric_eigenvalues().min() > MIN_QUADRATIC_MOMENT * count as f64;
    let factor = moments.cholesky().filter(|_| is_determined)?;
    let heights = DVector::from_fn(count, |point, _| compute_height(flat, points[point]));
    let correlations = terms * &heights;
    let squares = heights.norm_squared().max(f64::MIN_POSITIVE);
    Some(Regression {
        thickness: (squares / count as f64 / min_variance).sqrt(),
        // Exact points have only rounding errors for heights, which need not be random.
        explained_fraction: correlations.dot(&factor.solve(&correlations))
            / squares.max(count as f64 * (0.5 * flat.noise).powi(2)),
    })
}
