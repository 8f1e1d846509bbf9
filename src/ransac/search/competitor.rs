//! The search for a larger structure among the outliers of the best model.
//!
//! A ranking that favors a small structure ends the main search early. Scores order that search;
//! this one, which ignores them, decides whether it may end.

use super::batch::{HypothesisBatch, SIDE_SEARCH_STREAM};
use super::preemptive_scoring::HypothesisScorer;
use super::sampler::Sampler;
use super::termination::compute_required_samples;
use crate::error::Result;
use crate::ransac::config::CONFIG;
use crate::ransac::context::EstimationContext;
use crate::ransac::data::ranking::partition_inliers;
use crate::refine::{Loss, ScoredModel};

/// The MSAC score without the weights of any ranking.
pub fn compute_unranked_score(context: &EstimationContext, squares: &[f32], threshold: f64) -> f32 {
    let normalizer = threshold.powi(-2) as f32;
    let compute_term =
        |(square, weight): (&f32, &f32)| (1.0 - square * normalizer).max(0.0) * weight;
    // Integer addition is associative, so this sum vectorizes; its unit is 2⁻¹⁰.
    let terms = squares
        .iter()
        .zip(context.working_set.get_unranked_weights())
        .map(compute_term);
    terms
        .map(|term| (term * 1024.0) as i32)
        .fold(0i32, i32::wrapping_add) as f32
        / 1024.0
}

/// A model of the outliers under `squares`, which are the best model's squared residuals, with its
/// unranked score over the best model's. `ranking` is the pool by descending spatial coherence, if
/// that has been measured.
pub fn search_competitor(
    context: &EstimationContext,
    squares: &[f32],
    radius: f64,
    loss: Loss,
    ranking: Option<&[u32]>,
) -> Result<Option<(ScoredModel, f64)>> {
    let (set, properties) = (context.working_set, &context.properties);
    let [inliers, outliers] = partition_inliers(&set.pool, squares, radius);
    let get_weight = |&index: &u32| set.get_unranked_weights()[index as usize];
    let weights: Vec<f32> = outliers.iter().map(get_weight).collect();
    let weight_ratio = inliers.iter().map(get_weight).sum::<f32>() / weights.iter().sum::<f32>();
    let inlier_ratio = context.plan.min_competitor_ratio * f64::from(weight_ratio);
    if inlier_ratio >= 1.0 || outliers.len() <= properties.sample_size {
        return Ok(None);
    }
    let probability = inlier_ratio.powi(properties.sample_size as i32);
    let required =
        compute_required_samples(probability, CONFIG.competitor_confidence).ceil() as usize;
    let max_samples = context.plan.competitor_batch_count * properties.tuning.batch_size;
    let mut table = set.table.subset(&outliers);

    table.set_weights(&weights);
    // Where uniform samples would be too many: a larger structure is spatially coherent too.
    let ranked_outliers = match ranking {
        _ if required <= max_samples => None,
        Some(ranking) => {
            let [_, outliers] = partition_inliers(ranking, squares, radius);
            Some(outliers)
        }
        None => {
            let count =
                ((CONFIG.competitor_ranked_inliers / inlier_ratio) as usize).min(outliers.len());
            // The caller's ranking favors the best model, so the part is in the table's random order.
            let mut part = outliers.clone();
            if count < part.len() {
                part.select_nth_unstable(count);
                part.truncate(count);
            }
            set.rank_by_coherence(&context.runtime, properties, &part)?
        }
    };
    let (sampler, sample_count) = match &ranked_outliers {
        Some(ranked) => (
            Sampler::new_prosac(ranked, properties.sample_size, 0.0),
            properties.tuning.batch_size,
        ),
        None => (
            Sampler::new_uniform(&outliers, properties.sample_size),
            required.min(max_samples),
        ),
    };
    let best_score = compute_unranked_score(context, squares, loss.cutoff);
    let batch = HypothesisBatch {
        samplers: &[sampler],
        sample_count: sample_count.max(1),
        scorer: HypothesisScorer {
            table: &table,
            threshold: loss.cutoff,
            // A minimal sample's hypothesis scores less than a refined model.
            min_score: (0.5 * best_score).max(properties.sample_size as f32 + 1.0),
        },
        loss,
        max_points: context.get_search_point_count(),
        random_stream: SIDE_SEARCH_STREAM,
    };
    let Some((_, model)) = batch.run(context)?.best else {
        return Ok(None);
    };
    let squares = context.compute_squared_residuals(&model.parameters, loss.cutoff)?;
    Ok(Some((
        model,
        (compute_unranked_score(context, &squares, loss.cutoff) / best_score).into(),
    )))
}
