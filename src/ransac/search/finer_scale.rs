//! The search for a finer structure inside a consensus.
//!
//! Outliers that fill a tracker's window, or a point cloud that is thin as a whole, form a consensus
//! with large noise. Its model need not pass through the true structure, which a smaller threshold finds.

use super::batch::{HypothesisBatch, SIDE_SEARCH_STREAM};
use super::competitor::compute_unranked_score;
use super::local_optimization::optimize_locally;
use super::main_loop::{Consensus, Search, Subset};
use super::preemptive_scoring::HypothesisScorer;
use super::sampler::Sampler;
use crate::error::Result;
use crate::linalg::{add, dot};
use crate::ransac::config::{CONFIG, MAX_STD_DEVS};
use crate::ransac::context::EstimationContext;
use crate::ransac::data::ranking::{partition_inliers, select_inliers};
use crate::ransac::model::DataKind;
use crate::ransac::plan::Plan;
use crate::ransac::validation::background::BackgroundModel;
use crate::ransac::validation::noise_scale::ResidualStatistics;
use crate::refine::Loss;

fn select_threshold(statistics: &ResidualStatistics) -> f64 {
    CONFIG.finer_threshold * statistics.noise
}

fn count_mixture_samples(context: &EstimationContext) -> usize {
    CONFIG.mixture_sample_count << (context.properties.sample_size.clamp(2, 4) - 2)
}

/// Whether a consensus may hold a finer structure.
pub fn may_hold_finer_scale(
    context: &EstimationContext,
    background: &BackgroundModel,
    statistics: &ResidualStatistics,
) -> Result<bool> {
    let (plan, properties) = (&context.plan, &context.properties);
    let threshold = select_threshold(statistics);
    if plan.finer_search_count == 0
        || statistics.noise < plan.min_mixture_noise
        || threshold
            < (MAX_STD_DEVS * properties.min_noise)
                .max(CONFIG.min_grid_threshold * statistics.get_grid_step())
        || statistics.support < CONFIG.min_finer_support * properties.sample_size as f64
        || context.is_past_deadline()
    {
        return Ok(false);
    }
    // Keypoints have heavy tails and many scales. Only a much better fit to most of them shows that
    // the model is a compromise between two structures, such as a background and a slow object.
    if statistics.noise < plan.min_coarse_noise {
        let probe = Probe {
            threshold: CONFIG.mixture_threshold * statistics.noise,
            min_refined_gain: Some(CONFIG.min_mixture_gain),
            std_devs: CONFIG.finer_probe_std_devs,
            sample_count: count_mixture_samples(context),
        };
        return probe.beats_model(context, background, statistics);
    }
    // A custom model's samples are slow, and a flexible one fits a patch more finely.
    if properties.tuning.splits_mixed_residuals && properties.data_kind == DataKind::Points {
        return Ok(!statistics.is_gaussian());
    }
    if statistics.noise > plan.max_plausible_noise || !statistics.is_gaussian() {
        return Ok(true);
    }
    // A tilted structure and the outliers around it can add up to residuals that look Gaussian.
    // Elongated data is a consensus whatever it holds, so if it is small, any gain is worth a search.
    let is_small = statistics.support < CONFIG.normality_sample_size;
    let probe = Probe {
        threshold,
        min_refined_gain: None,
        std_devs: CONFIG.finer_probe_std_devs
            * if is_small {
                plan.length_scale as f32
            } else {
                1.0
            },
        // Two-point samples need half as many to find a fifth of the inliers.
        sample_count: (properties.tuning.batch_size >> (3 - properties.sample_size.min(3))).max(1),
    };
    probe.beats_model(context, background, statistics)
}

/// One batch of samples from a consensus, scored at a threshold under its noise.
struct Probe {
    threshold: f64,
    /// A hypothesis must exceed the model's own score by this many standard deviations.
    std_devs: f32,
    /// If given, the best hypothesis is refined, and must then exceed this multiple of that score,
    /// and have a gap beyond its inliers.
    min_refined_gain: Option<f32>,
    sample_count: usize,
}

impl Probe {
    fn beats_model(
        &self,
        context: &EstimationContext,
        background: &BackgroundModel,
        statistics: &ResidualStatistics,
    ) -> Result<bool> {
        let (set, sample_size) = (context.working_set, context.properties.sample_size);
        let squares = &statistics.squared_residuals;
        let order = set.coherence_ranking.as_ref().unwrap_or(&set.pool);
        let [inliers, _] = partition_inliers(order, squares, statistics.radius);
        if inliers.len() <= sample_size {
            return Ok(false);
        }
        let sampler = match set.coherence_ranking {
            Some(_) => Sampler::new_prosac(&inliers, sample_size, 0.0),
            None => Sampler::new_uniform(&inliers, sample_size),
        };
        let peak = compute_unranked_score(context, squares, self.threshold);
        let add_margin =
            |score: f32| score + self.std_devs * (score + 1.0).sqrt() + sample_size as f32;
        let batch = HypothesisBatch {
            samplers: &[sampler],
            sample_count: self.sample_count,
            scorer: HypothesisScorer {
                table: &set.table,
                threshold: self.threshold,
                min_score: self.min_refined_gain.map_or(add_margin(peak), |_| {
                    // A minimal sample's hypothesis scores less than a refined model.
                    0.5 * peak + sample_size as f32
                }),
            },
            loss: Loss::from_threshold(self.threshold),
            max_points: self
                .min_refined_gain
                .map_or(0, |_| context.get_search_point_count()),
            random_stream: SIDE_SEARCH_STREAM + 1,
        };
        Ok(match (batch.run(context)?.best, self.min_refined_gain) {
            (Some((_, model)), Some(gain)) => {
                let squares =
                    context.compute_squared_residuals(&model.parameters, self.threshold)?;
                let measure = || {
                    ResidualStatistics::measure(
                        context,
                        background,
                        &model.parameters,
                        self.threshold,
                    )
                };
                compute_unranked_score(context, &squares, self.threshold) > add_margin(gain * peak)
                    && has_gap(&measure()?)
            }
            (best, _) => best.is_some(),
        })
    }
}

/// Whether few residuals lie just beyond the threshold, unlike those of smooth model error.
fn has_gap(statistics: &ResidualStatistics) -> bool {
    statistics.compute_shell_ratio() <= CONFIG.max_mixture_shell_ratio
}

/// The RMS distance of the inliers from their centroid, in the first point set.
fn measure_spread(context: &EstimationContext, statistics: &ResidualStatistics) -> f64 {
    let inliers = select_inliers(&statistics.squared_residuals, statistics.threshold);
    let (mut sum, mut squares) = ([0.0; 3], 0.0);
    for &index in &inliers {
        let point = context
            .properties
            .source
            .get_point(&context.working_set.table, index as usize);
        (sum, squares) = (add(sum, point), squares + dot(point, point));
    }
    let count = inliers.len() as f64;
    ((squares - dot(sum, sum) / count) / count).sqrt()
}

/// Whether `finer` is only an exact patch of `coarse`, such as a sensor's run of one value. A
/// structure that is hidden among nearby outliers spans them.
fn is_patch(
    context: &EstimationContext,
    finer: &ResidualStatistics,
    coarse: &ResidualStatistics,
) -> bool {
    finer.support < CONFIG.max_patch_fraction * coarse.support
        && finer.threshold < CONFIG.max_exact_threshold
        && measure_spread(context, finer)
            < CONFIG.max_patch_fraction * measure_spread(context, coarse)
}

/// Searches among the inliers of `coarse`, with ever smaller thresholds, and adds to its iterations.
pub fn search_finer_scale(
    context: &EstimationContext,
    background: &BackgroundModel,
    coarse: &mut Consensus,
) -> Result<Option<Consensus>> {
    let statistics = &coarse.statistics;
    let max_square = statistics.threshold.powi(2) as f32;
    let is_inlier = |index: u32| statistics.squared_residuals[index as usize] <= max_square;

    let (squares, table) = (&statistics.squared_residuals, &context.working_set.table);
    let table = table.filter_by_key(
        context.runtime.level(),
        squares,
        max_square.next_up(),
        usize::MAX,
    );
    let total_weight: f32 = (0..table.len()).map(|index| table.weight(index)).sum();
    let inliers = Subset {
        contains: &is_inlier,
        table,
        min_score: CONFIG.min_finer_score_ratio * total_weight,
    };

    // Two structures that a model compromises between are both large.
    let is_mixture = statistics.noise < context.plan.min_coarse_noise;
    let (mut threshold, min_ratio, max_iterations) = match is_mixture {
        true => (
            CONFIG.mixture_threshold * statistics.noise,
            CONFIG.min_mixture_ratio * statistics.get_inlier_ratio(),
            CONFIG.mixture_search_factor * count_mixture_samples(context) as u64,
        ),
        false => (
            select_threshold(statistics),
            CONFIG.min_finer_scale_ratio,
            context.plan.finer_iterations,
        ),
    };
    for _ in 0..context.plan.finer_search_count {
        let remaining = (context.options.max_iterations)
            .map_or(u64::MAX, |max| max.saturating_sub(coarse.iterations));
        let plan = Plan {
            initial_threshold: threshold,
            max_noise: CONFIG.max_finer_noise_ratio * statistics.noise,
            max_iterations: remaining.min(max_iterations),
            min_inlier_ratio: min_ratio,
            adapts_threshold: false,

            ..context.plan
        };
        let mut context = EstimationContext { plan, ..*context };
        // A wrong prior is one cause of coarse noise.
        context.properties.tuning.search_sample_size = None;
        let search = Search::run(&context, background, Some(&inliers))?;
        coarse.iterations += search.iterations;
        if let Some(finer) = search.into_consensus().filter(|finer| finer.is_significant) {
            // The optimization of a false finer scale returns to the coarse one.
            let finer = optimize_locally(&context, background, finer)?;
            let is_distinct = !is_mixture
                || finer.statistics.get_inlier_ratio() >= min_ratio && has_gap(&finer.statistics);
            if finer.statistics.noise <= plan.max_noise
                && is_distinct
                && !is_patch(&context, &finer.statistics, statistics)
            {
                return Ok(Some(Consensus {
                    iterations: coarse.iterations,
                    ..finer
                }));
            }
        }
        threshold *= CONFIG.finer_threshold_step;
        if threshold < CONFIG.min_grid_threshold * statistics.get_grid_step()
            || context.is_past_deadline()
        {
            break;
        }
    }
    Ok(None)
}
