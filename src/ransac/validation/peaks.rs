//! Models that are only the densest part of outliers that lie around them, as in a tracker's window or
//! in clusters. The density of such outliers has peaks, which no background model predicts.

use super::background::BackgroundModel;
use super::histogram::compute_volume;
use super::nfa::compute_log10_false_alarms;
use super::noise_scale::ResidualStatistics;
use crate::error::Result;
use crate::ransac::config::CONFIG;
use crate::ransac::context::EstimationContext;
use crate::ransac::model::DataKind;
use crate::ransac::plan::Plan;
use crate::refine::Parameters;

/// The base-10 log of the NFA of a search's result, which is at least zero for such a peak.
pub fn test_final_model(
    context: &EstimationContext,
    background: &BackgroundModel,
    parameters: &Parameters,
    statistics: &ResidualStatistics,
) -> Result<f64> {
    let value = compute_log10_false_alarms(context, statistics);
    let is_weak = (CONFIG.max_weak_log10_false_alarms..0.0).contains(&value)
        && matches!(
            context.properties.data_kind,
            DataKind::Matches2d | DataKind::Matches2d3d
        );
    if is_peak(context, statistics, is_weak) {
        return Ok(value.max(0.0));
    }
    let Some(threshold) = context.plan.given_threshold.filter(|_| is_weak) else {
        return Ok(value);
    };
    // The members of a cluster that is wider than the threshold seem independent at that scale.
    let plan = Plan {
        given_threshold: None,
        ..context.plan
    };
    let context = &EstimationContext { plan, ..*context };
    let unbounded = ResidualStatistics::measure(context, background, parameters, threshold)?;
    Ok(match unbounded.radius > threshold {
        true => value.max(compute_log10_false_alarms(context, &unbounded)),
        false => value,
    })
}

/// Whether a coarse or weak consensus lacks contrast with the residuals beyond its threshold.
fn is_peak(context: &EstimationContext, statistics: &ResidualStatistics, is_weak: bool) -> bool {
    let (histogram, properties) = (&statistics.histogram, &context.properties);
    let threshold = (context.plan.given_threshold).unwrap_or(statistics.threshold);
    let get_volume = |radius: f64| compute_volume(radius, properties.residual_dimensions);
    // The outliers within the threshold if they were uniform, and at their density in a shell.
    let uniform_count = (histogram.get_total() - statistics.support)
        * statistics.background.alpha0
        * get_volume(threshold);
    let lacks_contrast = |[inner, outer]: [f64; 2], min_contrast: f64| {
        let local_count = (histogram.count_within(outer * threshold)
            - histogram.count_within(inner * threshold))
            / (get_volume(outer) - get_volume(inner));
        local_count > CONFIG.min_peak_density_ratio * uniform_count
            && histogram.count_within(threshold) - (properties.sample_size as f64)
                < min_contrast * local_count
    };
    let is_coarse = context.plan.given_threshold.is_none() && threshold > CONFIG.min_peak_threshold;
    let min_coarse_contrast = match properties.residual_dimensions {
        1 => CONFIG.min_band_peak_contrast,
        _ => CONFIG.min_peak_contrast,
    };
    // The wider shell begins beyond the noise, even if a given threshold is within it.
    is_coarse && lacks_contrast([1.0, 2.0], min_coarse_contrast)
        || is_weak && lacks_contrast([2.0, 6.0], CONFIG.min_weak_peak_contrast)
}
