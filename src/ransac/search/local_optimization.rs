//! Local optimization with inner RANSAC (Chum et al. 2003), at the scale of the model's own noise.

use super::batch::{HypothesisBatch, LOCAL_OPTIMIZATION_STREAM, run_batches};
use super::main_loop::Consensus;
use super::preemptive_scoring::HypothesisScorer;
use super::sampler::Sampler;
use crate::error::Result;
use crate::ransac::config::{CONFIG, MAX_STD_DEVS};
use crate::ransac::context::EstimationContext;
use crate::ransac::data::ranking::partition_inliers;
use crate::ransac::model::DataKind;
use crate::ransac::validation::background::BackgroundModel;
use crate::ransac::validation::noise_scale::ResidualStatistics;
use crate::refine::{Loss, ScoredModel};
use crate::simd::table::BLOCK;

/// The loss for a measured noise. Its cutoff stays near a given threshold, which may be what
/// separates two structures.
pub fn select_loss(context: &EstimationContext, statistics: &ResidualStatistics) -> Loss {
    let (tight, tail) = (context.properties.tuning.loss, statistics.tail_weight);
    // A tight loss is accurate on heavy tails, but inefficient on Gaussian noise.
    let interpolate = |tight: f64| {
        (tail * tight + (1.0 - tail) * tight.max(CONFIG.gaussian_loss_scale)) * statistics.noise
    };
    // Few inliers measure their noise poorly, and can spare none to a tight loss.
    let small_sample_correction =
        1.0 + context.properties.degrees_of_freedom as f64 / statistics.support.max(1.0);
    let max_cutoff = (context.plan.given_threshold).map_or(f64::INFINITY, |given| {
        (CONFIG.max_cutoff_ratio * given).max(MAX_STD_DEVS * statistics.noise)
    });
    // Rounding shifts the mode of the residuals, which a tight loss follows, but not their mean.
    let min_scale = CONFIG.min_grid_loss_scale * context.properties.grid_step;
    Loss {
        scale: (interpolate(tight.scale) * small_sample_correction).max(min_scale),
        cutoff: (interpolate(tight.cutoff) * small_sample_correction).min(max_cutoff),
    }
}

fn get_max_points(context: &EstimationContext) -> usize {
    (CONFIG.final_points_per_unknown * context.properties.degrees_of_freedom)
        .max(CONFIG.min_final_points)
}

/// Optimizes the model of `consensus`, and sets its loss for its noise.
pub fn optimize_locally(
    context: &EstimationContext,
    background: &BackgroundModel,
    consensus: Consensus,
) -> Result<Consensus> {
    let (initial, mut statistics) = (&consensus.parameters, consensus.statistics);
    let mut loss = select_loss(context, &statistics);
    // With few outliers, the final refinement finds the minimum.
    let max_square = loss.cutoff.powi(2) as f32;
    let squares = &statistics.squared_residuals;
    let outlier_count = squares
        .iter()
        .filter(|&&square| square >= max_square)
        .count();
    if outlier_count as f64 <= context.plan.max_easy_outlier_ratio * squares.len() as f64 {
        return Ok(Consensus {
            statistics,
            loss,
            ..consensus
        });
    }
    let mut best = context.refine_and_score(initial, loss, 4, get_max_points(context))?;
    let mut has_gained = true;
    for round in 0..CONFIG.max_optimization_rounds {
        if context.is_past_deadline() {
            break;
        }
        let previous_score = best.score;
        // After a round without gain, only the loss still follows the noise.
        if has_gained {
            for model in sample_inner_hypotheses(context, &statistics, loss, round)? {
                if model.score > best.score {
                    best = model;
                }
            }
        }
        has_gained = best.score >= previous_score * CONFIG.min_round_gain;
        statistics =
            ResidualStatistics::measure(context, background, &best.parameters, loss.cutoff)?;
        let previous_loss = std::mem::replace(&mut loss, select_loss(context, &statistics));
        let scale_change = (loss.scale / previous_loss.scale).max(previous_loss.scale / loss.scale);
        if !has_gained && scale_change < CONFIG.min_scale_change {
            break;
        }

        best = context.refine_and_score(&best.parameters, loss, 3, get_max_points(context))?;
    }
    Ok(Consensus {
        parameters: best.parameters,
        statistics,
        loss,
        ..consensus
    })
}

/// Optimized models from samples of inliers, and from samples that two outliers complete.
///
/// The latter are plane-and-parallax samples (cf. DEGENSAC, Chum et al. 2005, but without its test
/// for a dominant plane), or give an absolute pose the near points that distant ones have outvoted.
/// They are scored on the outliers alone, where all that they can gain is.
fn sample_inner_hypotheses(
    context: &EstimationContext,
    statistics: &ResidualStatistics,
    loss: Loss,
    round: u64,
) -> Result<Vec<ScoredModel>> {
    let (set, tuning) = (context.working_set, &context.properties.tuning);
    let sample_size = context.properties.sample_size;
    // Where a fit is mostly fixed costs, Gaussian noise does not repay another search.
    if !context.plan.runs_inner_ransac || tuning.has_cheap_samples && statistics.tail_weight == 0.0
    {
        return Ok(Vec::new());
    }
    let radius = statistics
        .radius
        .max(CONFIG.min_inlier_std_devs * statistics.noise);
    let [inliers, outliers] = partition_inliers(&set.pool, &statistics.squared_residuals, radius);
    if inliers.len() <= sample_size || outliers.is_empty() {
        return Ok(Vec::new());
    }
    let make_batch = |samplers, sample_count, table, min_score, index: usize| HypothesisBatch {
        samplers,
        sample_count,
        scorer: HypothesisScorer {
            table,
            threshold: statistics.noise * CONFIG.inner_threshold,
            min_score,
        },
        loss,
        max_points: get_max_points(context),
        random_stream: LOCAL_OPTIMIZATION_STREAM + (round << 32) + index as u64,
    };
    let inlier_samplers = [Sampler::new_uniform(&inliers, sample_size)];
    // Each outlier that a model may bend toward adds local minima.
    let effort =
        (outliers.len() as f64 / set.pool.len() as f64 / CONFIG.full_effort_outlier_ratio).min(1.0);
    let count = (effort * tuning.inner_batch_count as f64).ceil() as usize;
    // The best of a few hypotheses is optimized anyway, so part of the data selects it well enough.
    let scored_table = set.table.copy_prefix(CONFIG.inner_scored_blocks);
    let mut batches: Vec<_> = (0..count)
        .map(|index| make_batch(&inlier_samplers[..], BLOCK, &scored_table, 0.0, index))
        .collect();

    let (max_mixed_samples, max_scored_count) = match context.properties.data_kind {
        _ if tuning.inner_batch_count >= 2 => (tuning.batch_size, usize::MAX),
        DataKind::Matches2d3d if round == 0 => (
            CONFIG.max_pose_mixed_samples,
            CONFIG.inner_scored_blocks * BLOCK / 2,
        ),
        _ => (0, 0),
    };
    let (mixed_samplers, outlier_table);
    if sample_size > 2 && outliers.len() > 2 && max_mixed_samples > 0 {
        let outliers = &outliers[..outliers.len().min(max_scored_count)];
        let outlier_sampler = match set.is_ranked {
            true => Sampler::new_prosac(outliers, 2, 0.0),
            false => Sampler::new_uniform(outliers, 2),
        };
        mixed_samplers = [
            Sampler::new_uniform(&inliers, sample_size - 2),
            outlier_sampler,
        ];
        outlier_table = set.table.subset(outliers);
        // A hypothesis must gain more than the two outliers of its own sample.
        batches.push(make_batch(
            &mixed_samplers[..],
            (CONFIG.mixed_samples_per_outlier * outliers.len())
                .next_multiple_of(BLOCK / 2)
                .min(max_mixed_samples),
            &outlier_table,
            2.0,
            count,
        ));
    }
    let results = run_batches(context, &batches)?.into_iter();
    Ok(results.filter_map(|result| Some(result.best?.1)).collect())
}
