//! The last steps of a fit: refinement on all data points, and validation.

use super::config::{CONFIG, MAX_STD_DEVS};
use super::context::EstimationContext;
use super::data::dataset::Dataset;
use super::model::DataView;
use super::result::{Fit, Status};
use super::search::influence::remove_influential_points;
use super::search::local_optimization::select_loss;
use super::search::main_loop::Consensus;
use super::validation::background::BackgroundModel;
use super::validation::degeneracy::{classify_failure, inliers_determine_model};
use super::validation::noise_scale::ResidualStatistics;
use super::validation::peaks::test_final_model;
use crate::error::Result;
use crate::refine::{Loss, Parameters};

/// Fills in `fit` from the search's `consensus`.
pub fn refine_and_validate(
    context: &EstimationContext,
    dataset: &Dataset,
    background: &BackgroundModel,
    consensus: &Consensus,
    fit: &mut Fit,
) -> Result<Status> {
    let plan = &context.plan;
    let (mut parameters, loss) = (consensus.parameters, consensus.loss);
    if plan.refines {
        parameters = resolve_translation_sign(context, parameters, loss.cutoff)?;

        parameters = refine_on_dataset(context, dataset, &parameters, loss)?;
    }
    let statistics = ResidualStatistics::measure(context, background, &parameters, loss.cutoff)?;
    let tail_weight = statistics.tail_weight;
    if plan.has_near_misses && tail_weight > 0.0 {
        let loss = Loss {
            scale: loss.scale * CONFIG.near_miss_scale_ratio.powf(tail_weight),
            cutoff: loss.cutoff * CONFIG.near_miss_cutoff_ratio.powf(tail_weight),
        };
        parameters = refine_on_dataset(context, dataset, &parameters, loss)?;
    }
    let status = validate_model(context, dataset, background, &parameters, &statistics, fit)?;
    if status == Status::Ok
        && plan.optimizes_locally
        && fit.inlier_count <= CONFIG.max_influence_inliers
        && let Some(reduced) =
            refit_without_influential_points(context, dataset, background, &parameters, fit)?
    {
        *fit = reduced;
    }
    Ok(status)
}

fn refine_on_dataset(
    context: &EstimationContext,
    dataset: &Dataset,
    parameters: &Parameters,
    loss: Loss,
) -> Result<Parameters> {
    let (data, max_steps) = (DataView::All(&dataset.tables), CONFIG.max_refinement_steps);
    let model =
        (context.estimator).refine_model(&context.runtime, data, parameters, loss, max_steps)?;
    Ok(model.parameters)
}

/// An accepted model with much less noise than `fit`, whose model has these `parameters`.
fn refit_without_influential_points(
    context: &EstimationContext,
    dataset: &Dataset,
    background: &BackgroundModel,
    parameters: &Parameters,
    fit: &Fit,
) -> Result<Option<Fit>> {
    let inliers: Vec<usize> = fit.iter_inliers().collect();
    let Some(reduced) = remove_influential_points(context, parameters, &inliers) else {
        return Ok(None);
    };
    let max_noise = CONFIG.max_finer_noise_ratio * fit.noise;
    // The step was linear, so its error is allowed for at first.
    let first_noise = (reduced.noise * fit.noise / context.properties.residual_unit).sqrt();
    let mut loss = Loss::truncated_square(MAX_STD_DEVS * first_noise);
    let mut parameters = refine_on_dataset(context, dataset, &reduced.parameters, loss)?;
    let statistics = ResidualStatistics::measure(context, background, &parameters, loss.cutoff)?;
    if statistics.noise * context.properties.residual_unit > max_noise {
        return Ok(None);
    }
    loss = select_loss(context, &statistics);
    parameters = refine_on_dataset(context, dataset, &parameters, loss)?;
    let statistics = ResidualStatistics::measure(context, background, &parameters, loss.cutoff)?;
    let mut refit = fit.clone();
    let status = validate_model(
        context,
        dataset,
        background,
        &parameters,
        &statistics,
        &mut refit,
    )?;
    Ok((status == Status::Ok && refit.noise <= max_noise).then_some(refit))
}

/// Fills in the threshold, the residuals and the significance, and the model if it is accepted.
fn validate_model(
    context: &EstimationContext,
    dataset: &Dataset,
    background: &BackgroundModel,
    parameters: &Parameters,
    statistics: &ResidualStatistics,
    fit: &mut Fit,
) -> Result<Status> {
    let EstimationContext {
        runtime,
        estimator,
        properties,
        options,
        plan,
        ..
    } = context;
    let threshold = (plan.given_threshold).unwrap_or(statistics.threshold);
    fit.threshold = (options.threshold).unwrap_or(threshold * properties.residual_unit);
    fit.noise = statistics.noise * properties.residual_unit;
    fit.tail_weight = statistics.tail_weight;
    fit.log10_false_alarms = test_final_model(context, background, parameters, statistics)?;
    fit.residuals = dataset.compute_residuals(runtime, *estimator, parameters, threshold)?;
    fit.update_inlier_count(options.pairs);

    let is_significant = fit.log10_false_alarms <= plan.max_false_alarms.log10();
    if !is_significant || fit.inlier_count < options.min_inliers.max(1) {
        return Ok(classify_failure(context));
    }
    fit.model = estimator.denormalize_model(parameters);
    let is_determined = plan.max_false_alarms.is_infinite()
        || inliers_determine_model(context, statistics, threshold);
    match is_determined && fit.model.iter().all(|value| value.is_finite()) {
        true => Ok(Status::Ok),
        false => Ok(Status::Degenerate),
    }
}

/// The sign of a relative pose's translation. Points with clear parallax decide it if they can,
/// since distant ones are in front or behind as the rotation errs. Otherwise all inliers do.
fn resolve_translation_sign(
    context: &EstimationContext,
    parameters: Parameters,
    threshold: f64,
) -> Result<Parameters> {
    // A sign test at three standard deviations.
    const MIN_SQUARED_STD_DEVS: f64 = 9.0;
    let Some(negated) = context.estimator.negate_translation(&parameters) else {
        return Ok(parameters);
    };
    let max_square = threshold.powi(2) as f32;
    // The inliers that the negation gains, and those that it loses.
    let count_changes = |tolerance: f64| -> Result<[f64; 2]> {
        let before = context.compute_squared_residuals(&parameters, tolerance)?;
        let after = context.compute_squared_residuals(&negated, tolerance)?;
        Ok(
            [(&after, &before), (&before, &after)].map(|(inside, outside)| {
                let is_exclusive = |(a, b): &(&f32, &f32)| (**a <= max_square) & (**b > max_square);
                inside.iter().zip(outside).filter(is_exclusive).count() as f64
            }),
        )
    };
    let [mut gained, mut lost] = count_changes(threshold)?;
    if (gained - lost).powi(2) <= MIN_SQUARED_STD_DEVS * (gained + lost) {
        [gained, lost] = count_changes(0.0)?;
    }
    Ok(if gained > lost { negated } else { parameters })
}
