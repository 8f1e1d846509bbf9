//! The model of most of a few data points whose noise is known, as an auxiliary fit needs it: one
//! batch of samples and a refinement, with no noise estimation and no validation.

use super::config::CONFIG;
use super::context::EstimationContext;
use super::data::dataset::Dataset;
use super::data::working_set::WorkingSet;
use super::model::{DataView, Estimator};
use super::options::Options;
use super::plan::Plan;
use super::search::batch::HypothesisBatch;
use super::search::preemptive_scoring::HypothesisScorer;
use super::search::sampler::Sampler;
use crate::error::Result;
use crate::refine::Loss;
use crate::runtime::Context;

/// Uses the `threshold`, `max_iterations`, `initial` and `seed` of `options`. Returns denormalized
/// parameters.
pub fn fit_majority_model(
    runtime: &Context,
    estimator: &dyn Estimator,
    options: &Options,
) -> Result<Option<Vec<f64>>> {
    let (properties, dataset) = (
        estimator.get_properties(),
        Dataset::load(runtime, estimator)?,
    );
    if dataset.point_count < properties.sample_size {
        return Ok(None);
    }
    let working_set = &WorkingSet::shuffle(runtime, &dataset, options.seed)?;
    let context = EstimationContext {
        runtime: *runtime,
        estimator,
        properties,
        options,
        plan: Plan::new(&properties, options, dataset.point_count)?,
        working_set,
        deadline: None,
    };
    let threshold = context.get_initial_threshold();
    let batch = HypothesisBatch {
        samplers: &[Sampler::new_uniform(
            &working_set.pool,
            properties.sample_size,
        )],
        sample_count: context.plan.max_iterations as usize,
        scorer: HypothesisScorer {
            table: &working_set.table,
            threshold,
            min_score: 0.0,
        },
        loss: Loss::from_threshold(threshold),
        max_points: context.get_search_point_count(),
        random_stream: 0,
    };
    let mut best = batch.run(&context)?.best.map(|(_, model)| model);
    if let Some(initial) = options
        .initial
        .and_then(|values| estimator.normalize_model(values))
    {
        let model = context.optimize_hypothesis(&initial, batch.loss, batch.max_points)?;
        best = best.filter(|best| best.score > model.score).or(Some(model));
    }
    let Some(best) = best else {
        return Ok(None);
    };
    let loss = Loss {
        scale: CONFIG.majority_loss_scale * threshold,
        cutoff: CONFIG.majority_loss_cutoff * threshold,
    };
    let (data, max_steps) = (
        DataView::Working(&working_set.table),
        CONFIG.max_refinement_steps,
    );
    let refined = estimator.refine_model(runtime, data, &best.parameters, loss, max_steps)?;
    let model = estimator.denormalize_model(&refined.parameters);
    Ok(model.iter().all(|value| value.is_finite()).then_some(model))
}
