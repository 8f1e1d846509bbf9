//! Whether the data near a shape's inliers is tangent to it (cf. Schnabel et al. 2007, who take given
//! normals). A shape through clutter crosses most of the surfaces that its inliers come from.

use nalgebra::{Matrix3, Vector3};

use super::{get_inlier_radius, get_min_radius, sample_within};
use crate::models::Problem;
use crate::ransac::{Estimator, Fit};
use crate::refine::Parameters;

/// Neighbors come from at most this many of the points within this many inlier radii of the shape.
const MAX_CANDIDATE_COUNT: usize = 2048;
const MAX_CANDIDATE_RESIDUAL: f64 = 8.0;
/// A neighborhood is a ball of this many inlier radii, or of this fraction of a coarse shape's radius. It
/// grows until it has this many points.
const BALL_RADIUS: f64 = 1.5;
const MAX_BALL_FRACTION: f64 = 0.25;
const MIN_NEIGHBOR_COUNT: usize = 16;
/// The squared sine of 20°: the residuals' variance over the largest variance of the positions.
const MAX_SQUARED_SLOPE: f64 = 0.12;
/// Points form a surface of their own if their smallest variance is under the first fraction of their
/// residuals' variance; or under that of their largest, and the second of all inliers' residuals'.
/// Noise and clutter in a volume have 0.5 to 1 of each.
const MAX_LOCAL_THICKNESS: f64 = 0.25;
const MAX_GLOBAL_THICKNESS: f64 = 0.4;
/// Crossing inliers per tangent one. Scanned mugs and cans have up to 0.3, from their rims and the
/// table, and cylinders through a room have over 0.5.
const MAX_CROSSING_RATIO: f64 = 0.4;
/// Fewer crossing inliers occur by chance among sparse points.
const MIN_CROSSING_FRACTION: f64 = 0.2;
/// A neighborhood counts for at most this fraction of the inliers, since a scan is far denser near its
/// scanner than elsewhere.
const MAX_NEIGHBORHOOD_FRACTION: f64 = 0.05;
/// A neighborhood's mean residual over the RMS residual. Independent noise exceeds it in 16% of the
/// neighborhoods, and the errors of scans in over 40%.
const MAX_RANDOM_BIAS: f64 = 0.35;
const MIN_BIASED_FRACTION: f64 = 0.4;

pub struct Tangency {
    /// The tested inliers, without those on a surface that crosses the shape.
    pub inliers: Vec<usize>,
    /// Whether most of the surfaces near the inliers cross the shape.
    pub is_crossing: bool,
    /// Whether neighboring inliers have like residuals, so that the shape only approximates them.
    pub has_systematic_errors: bool,
}

/// The points near a shape, in inlier radii. A point of two dimensions has a zero third coordinate.
struct Candidates {
    columns: [Vec<f32>; 3],
    /// Signed.
    residuals: Vec<f64>,
    ball_radius: f32,
}

struct Neighborhood {
    min_variance: f64,
    max_variance: f64,
    residual_variance: f64,
    inlier_count: f64,
    /// The mean residual of its inliers, times the root of their fraction of `MIN_NEIGHBOR_COUNT`.
    bias: f64,
}

impl Candidates {
    fn measure_neighborhood(&self, center: [f32; 3], dimensions: usize) -> Neighborhood {
        let [xs, ys, zs] = &self.columns;
        let compute_square = |((x, y), z): ((&f32, &f32), &f32)| {
            (x - center[0]).powi(2) + (y - center[1]).powi(2) + (z - center[2]).powi(2)
        };
        let squares: Vec<f32> = xs.iter().zip(ys).zip(zs).map(compute_square).collect();
        let count_within = |max: f32| squares.iter().map(|&s| u32::from(s <= max)).sum::<u32>();
        let min_count = MIN_NEIGHBOR_COUNT.min(squares.len()) as u32;
        let mut max_square = self.ball_radius.powi(2);
        while max_square.is_finite() && count_within(max_square) < min_count {
            max_square *= 2.0;
        }

        let (mut sum, mut products) = (Vector3::zeros(), Matrix3::zeros());
        let [mut count, mut residual_sum, mut residual_squares] = [0.0; 3];
        let [mut inlier_count, mut inlier_sum] = [0.0f64; 2];
        for index in (0..squares.len()).filter(|&index| squares[index] <= max_square) {
            let offset =
                Vector3::from_fn(|axis, _| f64::from(self.columns[axis][index] - center[axis]));
            let residual = self.residuals[index];
            (sum, products) = (sum + offset, products + offset * offset.transpose());
            count += 1.0;
            residual_sum += residual;
            residual_squares += residual * residual;
            if residual.abs() <= 1.0 {
                (inlier_count, inlier_sum) = (inlier_count + 1.0, inlier_sum + residual);
            }
        }
        let covariance: Matrix3<f64> = (products - sum * sum.transpose() / count) / count;
        let mut variances: [f64; 3] = covariance.symmetric_eigenvalues().into();
        variances.sort_unstable_by(f64::total_cmp);
        Neighborhood {
            min_variance: variances[3 - dimensions],
            max_variance: variances[2],
            residual_variance: residual_squares / count - (residual_sum / count).powi(2),
            inlier_count,
            bias: inlier_sum.abs()
                / (inlier_count.max(1.0) * inlier_count.max(MIN_NEIGHBOR_COUNT as f64)).sqrt(),
        }
    }
}

/// Tests the neighborhood of each of `inliers`, which must not be empty.
pub fn measure_tangency(
    problem: Problem,
    estimator: &dyn Estimator,
    parameters: &Parameters,
    fit: &Fit,
    inliers: &[usize],
) -> Tangency {
    let (points, unit) = (problem.point_sets[0], get_inlier_radius(fit));
    let origin = points.get_point(inliers[0]);
    let get_coordinate = |index: usize, axis: usize| {
        (points.get_point(index).get(axis)).map_or(0.0, |value| (value - origin[axis]) / unit)
            as f32
    };
    let indices = sample_within(fit, MAX_CANDIDATE_RESIDUAL * unit, MAX_CANDIDATE_COUNT);
    let gain = estimator.get_properties().residual_unit / unit;
    let rows = estimator.linearize_points(parameters, &indices);
    let candidates = Candidates {
        columns: [0, 1, 2].map(|axis| indices.iter().map(|&i| get_coordinate(i, axis)).collect()),
        residuals: rows.iter().map(|row| row.0 * gain).collect(),
        ball_radius: BALL_RADIUS.min(MAX_BALL_FRACTION * get_min_radius(problem, fit) / unit)
            as f32,
    };
    let squares = inliers.iter().map(|&i| (fit.residuals[i] / unit).powi(2));
    let variance = squares.sum::<f64>() / inliers.len() as f64;

    let candidate_inliers = candidates.residuals.iter().filter(|r| r.abs() <= 1.0);
    let max_count = MAX_NEIGHBORHOOD_FRACTION * candidate_inliers.count().max(1) as f64;

    let (mut kept, mut tangent) = (Vec::new(), Vec::new());
    let [
        mut count,
        mut tangent_count,
        mut crossing_count,
        mut biased_count,
    ] = [0.0; 4];
    for &index in inliers {
        let center = [0, 1, 2].map(|axis| get_coordinate(index, axis));
        let ball = candidates.measure_neighborhood(center, points.dimensions);
        let is_tangent = ball.residual_variance <= MAX_SQUARED_SLOPE * ball.max_variance;
        let is_surface = ball.min_variance < MAX_LOCAL_THICKNESS * ball.residual_variance
            || ball.min_variance
                < (MAX_GLOBAL_THICKNESS * variance).min(MAX_LOCAL_THICKNESS * ball.max_variance);
        let weight = (max_count / ball.inlier_count).min(1.0);
        count += weight;
        tangent_count += weight * f64::from(is_tangent);
        tangent.extend(is_tangent.then_some(index));
        if is_tangent || !is_surface {
            kept.push(index);
            biased_count += f64::from(ball.bias > MAX_RANDOM_BIAS * variance.sqrt());
        } else {
            crossing_count += weight;
        }
    }
    let has_systematic_errors = biased_count > MIN_BIASED_FRACTION * kept.len() as f64;
    Tangency {
        is_crossing: crossing_count > MAX_CROSSING_RATIO * tangent_count
            && crossing_count > MIN_CROSSING_FRACTION * count,
        has_systematic_errors,
        // Independent noise can hide a tangent surface. Without it, the other inliers are clutter.
        inliers: match has_systematic_errors && 2 * tangent.len() > kept.len() {
            true => tangent,
            false => kept,
        },
    }
}
