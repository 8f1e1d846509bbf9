//! The a-contrario significance test: the number of false alarms, or NFA (Moisan and Stival 2004). It
//! is the expected number of equally good models in data that follows the background model.

use std::f64::consts::{LN_10, PI};

use super::background::extrapolate_shells;
use super::histogram::{RADII, ResidualHistogram, find_bin};
use super::independence::{
    Evidence, MAX_INLIERS, collapse_clusters, select_separated_inliers, select_separated_inliers_3d,
};
use super::noise_scale::ResidualStatistics;
use crate::linalg::probability::{
    compute_log_binomial_tail, compute_log_choose, compute_log_factorial,
};
use crate::ransac::config::CONFIG;
use crate::ransac::context::EstimationContext;
use crate::ransac::model::{DataKind, ModelProperties};

/// Beyond this the test's outcome is certain, so tighter bounds are not worth their time.
const CONCLUSIVE_LOG10_NFA: f64 = -9.0;

/// The log of the number of models that `point_count` data points offer: every solution of every
/// minimal sample, at several radii.
fn compute_log_test_count(properties: &ModelProperties, point_count: f64) -> f64 {
    let sample_size = properties.sample_size as f64;
    let factor = if properties.data_kind == DataKind::Points {
        CONFIG.point_test_factor
    } else {
        1.0
    };
    compute_log_choose(point_count.max(sample_size), sample_size)
        + (CONFIG
            .radius_test_count
            .min(point_count - sample_size)
            .max(1.0)
            * properties.mean_solutions
            * factor)
            .ln()
}

/// The log of the probability that `count` residuals, uniform within a ball of radius 1, leave a
/// least-squares fit a sum of squares of at most `squares`, over the number of minimal samples among
/// them. Gaussian inliers crowd near zero, and one fit stands for all of those samples.
fn compute_log_concentration(properties: &ModelProperties, count: f64, squares: f64) -> f64 {
    let (sample_size, dimensions) = (
        properties.sample_size as f64,
        properties.residual_dimensions as f64,
    );
    let compute_log_ball =
        |dimensions: f64| dimensions / 2.0 * PI.ln() - compute_log_factorial(dimensions / 2.0);
    let redundancy = (count - sample_size) * dimensions;
    // The volume of a tube around the fits grows with the root of the information's determinant.
    let log_jacobian = sample_size * dimensions / 2.0 * (count / sample_size).ln();
    compute_log_ball(redundancy) + redundancy / 2.0 * squares.ln()
        - (count - sample_size) * compute_log_ball(dimensions)
        + log_jacobian
        - compute_log_choose(count, sample_size)
}

/// At the most significant radius, which is returned too.
fn compute_log10_nfa(
    properties: &ModelProperties,
    statistics: &ResidualStatistics,
    histogram: &ResidualHistogram,
    trial_count: f64,
    last_bin: usize,
) -> (f64, f64) {
    let sample_size = properties.sample_size as f64;
    let log_test_count = compute_log_test_count(properties, trial_count);
    let support = histogram.count_within(statistics.radius);
    let (mut min_log_probability, mut best_radius, mut squares) = (0.0f64, 0.0, 0.0);
    for bin in histogram.iter_occupied_bins(last_bin) {
        // A bin's squares are on average 0.85 times that of its upper edge.
        squares += 0.85 * histogram.count_in_bin(bin) * RADII[bin].powi(2);
        let (count, mut probability) = (
            histogram.counts[bin],
            statistics.background.compute_probability(bin, 0.0),
        );
        // Larger counts at the radii of a conclusive model's core are more significant still.
        if count < 0.5 * support && count > CONFIG.conclusive_count {
            continue;
        }
        if properties.data_kind == DataKind::Points {
            let all = &statistics.histogram;
            let expected = extrapolate_shells(all, bin, properties.residual_dimensions);
            probability = probability.max(expected / all.get_total());
        }
        let mut log_probability =
            compute_log_binomial_tail(count - sample_size, trial_count - sample_size, probability);
        let is_continuous = RADII[bin] > statistics.get_grid_step();
        if log_probability < 0.0
            && is_continuous
            && log_probability + log_test_count > CONCLUSIVE_LOG10_NFA * LN_10
        {
            log_probability +=
                compute_log_concentration(properties, count, squares / RADII[bin].powi(2)).min(0.0);
        }
        if log_probability < 0.0 && count >= trial_count {
            let log_factor = (count - sample_size - 1.0).max(0.0) * CONFIG.all_inlier_factor.ln();
            log_probability -= log_factor.min(CONFIG.max_all_inlier_factor.ln());
        }
        if log_probability < min_log_probability {
            (min_log_probability, best_radius) = (log_probability, RADII[bin]);
        }
    }
    ((log_test_count + min_log_probability) / LN_10, best_radius)
}

/// The base-10 log of the NFA. Only inliers that are independent of each other count.
pub fn compute_log10_false_alarms(
    context: &EstimationContext,
    statistics: &ResidualStatistics,
) -> f64 {
    match context.properties.data_kind {
        DataKind::Points => test_points(context, statistics),
        _ => test_correspondences(context, statistics),
    }
}

/// What is more significant than `conclusive_value` in part of the data holds for the rest.
fn extrapolate_evidence(value: f64, evidence: &Evidence, conclusive_value: f64) -> Option<f64> {
    (value < conclusive_value).then_some(value / evidence.examined_fraction)
}

fn test_points(context: &EstimationContext, statistics: &ResidualStatistics) -> f64 {
    let test_histogram = |histogram: &ResidualHistogram, last_bin: usize| {
        let trial_count = histogram.get_total();
        compute_log10_nfa(
            &context.properties,
            statistics,
            histogram,
            trial_count,
            last_bin,
        )
    };
    // Clusters are as large as the radius that the evidence comes from.
    let test_up_to = |last_bin: usize| {
        let (value, radius) = test_histogram(&statistics.histogram, last_bin);
        let squares = &statistics.squared_residuals;
        let collapsed = (value < 0.0)
            .then(|| collapse_clusters(context, squares, radius.max(statistics.radius)));
        let collapsed_value = (collapsed.flatten()).map(|[points, clusters]| {
            let clusters_value =
                test_histogram(&clusters, last_bin).0 + CONFIG.cluster_test_log10_factor;
            test_histogram(&points, last_bin).0.min(clusters_value)
        });
        (collapsed_value.unwrap_or(value).max(value), radius)
    };
    let (value, radius) = test_up_to(statistics.last_bin);
    if radius <= CONFIG.min_coarse_radius_ratio * statistics.radius {
        return value;
    }
    // The evidence is for a coarser consensus, such as data that is thin as a whole. A finer shape
    // within it needs its own, or any cluster would pass; it may also lie among mere clusters.
    let (fine_value, _) = test_up_to(find_bin(statistics.radius));
    // With the caller's threshold or model, the finer scale has selected nothing.
    if fine_value < 0.0 || !context.plan.adapts_threshold && !context.plan.weights_by_density {
        value.min(fine_value)
    } else {
        fine_value
    }
}

fn test_correspondences(context: &EstimationContext, statistics: &ResidualStatistics) -> f64 {
    let (properties, squares) = (&context.properties, &statistics.squared_residuals);
    let test_part = |evidence: &Evidence| {
        let (histogram, trial_count) = (&evidence.histogram, evidence.trial_count);
        compute_log10_nfa(
            properties,
            statistics,
            histogram,
            trial_count,
            statistics.last_bin,
        )
        .0
    };
    let test_all = |evidence: Evidence| {
        let value = test_part(&evidence);
        extrapolate_evidence(value, &evidence, CONCLUSIVE_LOG10_NFA).unwrap_or(value)
    };
    let select =
        |max_inliers| select_separated_inliers(context, squares, statistics.radius, max_inliers);
    if statistics.support > 1.5 * CONFIG.first_test_inliers as f64 {
        let evidence = select(CONFIG.first_test_inliers);
        let conclusive_value = CONFIG.first_test_log10_false_alarms;
        if let Some(value) = extrapolate_evidence(test_part(&evidence), &evidence, conclusive_value)
        {
            return value;
        }
    }
    let value = test_all(select(MAX_INLIERS));
    if properties.data_kind != DataKind::Matches3d || value < CONCLUSIVE_LOG10_NFA {
        return value;
    }
    // Scans overlap in patches only a few radii wide, which hold more of the tighter inliers.
    let radii =
        [0.5, 1.0, 1.5, 2.0].map(|std_devs| (std_devs * statistics.noise).min(statistics.radius));
    (radii.into_iter())
        .map(|radius| test_all(select_separated_inliers_3d(context, squares, radius)))
        .fold(value, f64::min)
}

/// The smallest inlier ratio that could be significant, even without noise.
pub fn compute_min_significant_ratio(context: &EstimationContext) -> f64 {
    let (properties, plan) = (&context.properties, &context.plan);
    let point_count = context.working_set.table.len() as f64;
    let probability = properties.alpha0
        * plan
            .residual_margin
            .powi(properties.residual_dimensions as i32);
    let required = compute_log_test_count(properties, point_count) - plan.max_false_alarms.ln();
    (properties.sample_size as f64 + (required / -probability.ln()).max(0.0)) / point_count
}
