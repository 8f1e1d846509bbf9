//! A second a-contrario test, for what five unknowns can fit and the engine's test lets pass: a few
//! of the points that are near a shape, a few clusters that are as wide as its noise, or part of a
//! lattice.

use std::f64::consts::LN_10;

use super::resolution::measure_spacing;
use super::{count_within, get_inlier_radius, get_min_radius, sample_within};
use crate::linalg::probability::{compute_log_binomial_tail, compute_log_choose};
use crate::models::Problem;
use crate::ransac::config::CONFIG;
use crate::ransac::{Fit, ModelProperties};

/// Of the inliers, and of the outliers.
const MAX_SAMPLE_SIZE: usize = 256;
/// In inlier radii. A cluster has `MIN_CLUSTER_SIZE` inliers in this ball, and under a third as many
/// in the ring out to twice as far. The ring of a curve has as many as its ball, or half at an end.
const CLUSTER_RADIUS: f64 = 1.5;
const MIN_CLUSTER_SIZE: usize = 3;
/// With this fraction of the inliers in clusters, the extent of the data says nothing of the
/// background: the clusters may be all that there is.
const MIN_CLUSTERED_FRACTION: f64 = 0.3;
/// A residual, and the independent points that it stands for.
type Observation = (f64, f64);

/// The base-10 log of the number of false alarms.
pub fn compute_log10_false_alarms(
    problem: Problem,
    properties: &ModelProperties,
    fit: &Fit,
) -> f64 {
    let radius = get_inlier_radius(fit);
    let inliers = sample_within(fit, radius, MAX_SAMPLE_SIZE);
    let (mut observations, clustered_fraction) = collapse_clusters(problem, fit, &inliers, radius);
    // On a lattice, an exact hit is as probable as one cell.
    let min_residual = measure_spacing(problem, fit, &inliers, radius) / 2.0;
    let (mut density, outlier_count) = measure_outlier_density(fit, radius);
    if clustered_fraction > MIN_CLUSTERED_FRACTION || min_residual > 0.0 {
        density = density.max(0.5 / get_min_radius(problem, fit));
    }
    if density <= 0.0 {
        return f64::NEG_INFINITY;
    }
    observations.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let unknown_count = properties.degrees_of_freedom as f64;
    let trial_count = outlier_count + observations.iter().map(|item| item.1).sum::<f64>();
    let (mut count, mut min_log_tail) = (0.0, 0.0f64);
    for (residual, weight) in observations {
        count += weight;
        min_log_tail = min_log_tail.min(compute_log_binomial_tail(
            count - unknown_count,
            trial_count - unknown_count,
            (residual.max(min_residual) * density).max(f64::MIN_POSITIVE),
        ));
    }
    let tests_per_sample =
        CONFIG.radius_test_count * CONFIG.point_test_factor * properties.mean_solutions;
    let log_sample_count = compute_log_choose(trial_count.max(unknown_count), unknown_count);
    (log_sample_count + tests_per_sample.ln() + min_log_tail) / LN_10
}

/// The sampled `inliers` within `radius`, with each isolated cluster as one observation at its RMS residual,
/// and the fraction of them that is in clusters.
fn collapse_clusters(
    problem: Problem,
    fit: &Fit,
    inliers: &[usize],
    radius: f64,
) -> (Vec<Observation>, f64) {
    let points: Vec<&[f64]> = (inliers.iter())
        .map(|&index| problem.point_sets[0].get_point(index))
        .collect();
    let ball_square = (CLUSTER_RADIUS * radius).powi(2);
    let mut is_clustered = vec![false; inliers.len()];
    let mut observations = Vec::new();
    for center in 0..inliers.len() {
        if is_clustered[center] {
            continue;
        }
        let compute_square = |point: &&[f64]| {
            let terms = point.iter().zip(points[center]);
            terms.map(|(a, b)| (a - b).powi(2)).sum::<f64>()
        };
        let squares: Vec<f64> = points.iter().map(compute_square).collect();
        let [ball_count, total_count] = [ball_square, 4.0 * ball_square]
            .map(|max| squares.iter().filter(|&&square| square <= max).count());
        if ball_count >= MIN_CLUSTER_SIZE && 3 * (total_count - ball_count) < ball_count {
            let mut sum = 0.0;
            for member in (0..inliers.len()).filter(|&i| squares[i] <= 4.0 * ball_square) {
                is_clustered[member] = true;
                sum += fit.residuals[inliers[member]].powi(2);
            }
            observations.push(((sum / total_count as f64).sqrt(), 1.0));
        }
    }
    let weight = count_within(fit, radius) as f64 / inliers.len() as f64;
    let isolated = (0..inliers.len()).filter(|&i| !is_clustered[i]);
    observations.extend(isolated.map(|i| (fit.residuals[inliers[i]], weight)));
    let clustered_count = is_clustered.iter().filter(|&&bit| bit).count();
    (observations, clustered_count as f64 / inliers.len() as f64)
}

/// The largest probability per unit of residual that the points beyond `radius` have near the shape,
/// and their number.
fn measure_outlier_density(fit: &Fit, radius: f64) -> (f64, f64) {
    let outliers = || fit.residuals.iter().copied().filter(|&r| r > radius);
    let count = outliers().count();
    let step = count.div_ceil(MAX_SAMPLE_SIZE).max(1);
    let mut residuals: Vec<f64> = outliers().step_by(step).collect();
    residuals.sort_unstable_by(f64::total_cmp);
    // The shell starts within `radius`, so that the tail of the inliers has a bounded density.
    // Each count is reduced by its Poisson standard deviation, since the densest of many is taken.
    let compute_density = |(residual, rank): (&f64, u32)| {
        (f64::from(rank) - f64::from(rank).sqrt()) / (residual - radius / 2.0)
    };
    let densities = residuals.iter().zip(1..).map(compute_density);
    let density = densities.fold(0.0, f64::max) / residuals.len().max(1) as f64;
    (density, count as f64)
}
