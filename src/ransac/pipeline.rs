//! One fit, top to bottom: prepare the data, search, estimate the noise, optimize locally, refine and
//! validate.

use super::config::{CONFIG, MIN_RADIUS};
use super::context::EstimationContext;
use super::data::dataset::Dataset;
use super::data::working_set::WorkingSet;
use super::final_model::refine_and_validate;
use super::model::{Estimator, ModelProperties};
use super::options::Options;
use super::plan::Plan;
use super::result::{Fit, Status};
use super::search::finer_scale::{may_hold_finer_scale, search_finer_scale};
use super::search::local_optimization::optimize_locally;
use super::search::main_loop::{Consensus, Search};
use super::validation::background::BackgroundModel;
use super::validation::degeneracy::{classify_failure, determines_model};
use super::validation::lattice::find_partial_lattice;
use crate::error::Result;
use crate::runtime::Context;

pub fn run_pipeline(
    runtime: &Context,
    estimator: &dyn Estimator,
    options: &Options,
) -> Result<Fit> {
    let (deadline, properties) = (options.compute_deadline(), estimator.get_properties());
    let plan = Plan::new(&properties, options, estimator.point_count())?;
    let mut dataset = Dataset::load(runtime, estimator)?;
    let fit = run_passes(runtime, estimator, &mut dataset, options, properties, plan)?;
    if fit.status == Status::Ok
        && plan.adapts_threshold
        && plan.max_false_alarms.is_finite()
        && let Some(lattice_step) = find_partial_lattice(&dataset, &properties, &fit)
    {
        let (properties, options) = (
            ModelProperties {
                grid_step: lattice_step,
                ..properties
            },
            &options.with_deadline(deadline),
        );
        let plan = Plan {
            lattice_step,
            ..Plan::new(&properties, options, estimator.point_count())?
        };
        return run_passes(runtime, estimator, &mut dataset, options, properties, plan);
    }
    Ok(fit)
}

fn run_passes(
    runtime: &Context,
    estimator: &dyn Estimator,
    dataset: &mut Dataset,
    options: &Options,
    properties: ModelProperties,
    plan: Plan,
) -> Result<Fit> {
    let deadline = options.compute_deadline();

    let threshold =
        (options.threshold).unwrap_or(plan.initial_threshold * properties.residual_unit);
    let mut fit = Fit::new(threshold, dataset.point_count);
    if dataset.point_count >= plan.min_point_count {
        for plan in plan.iter_passes(&properties, dataset.point_count) {
            let working_set = &WorkingSet::sample(runtime, estimator, dataset, options, &plan)?;
            let context = EstimationContext {
                runtime: *runtime,
                estimator,
                properties,
                options,
                plan,
                working_set,
                deadline,
            };
            let mut result = Fit::new(threshold, dataset.point_count);
            result.status = run_pass(&context, dataset, &mut result)?;
            if result.status == Status::Ok {
                return Ok(result);
            }
            // A failure is reported from the main pass, not the subsample or density-weighted one.
            if !plan.is_subsample_pass && !plan.weights_by_density {
                fit = result;
                if !may_be_hidden_by_clusters(&fit, &properties, &plan)
                    || context.is_past_deadline()
                {
                    break;
                }
            }
        }
    }
    fit.reject(fit.status, estimator.point_count());
    Ok(fit)
}

/// Fills in `fit` from one working set. A tentative pass gives up unless it is conclusive.
fn run_pass(context: &EstimationContext, dataset: &Dataset, fit: &mut Fit) -> Result<Status> {
    let (plan, pool) = (&context.plan, &context.working_set.pool);
    if pool.len() < context.properties.sample_size {
        fit.usable_count = pool.len();
        return Ok(Status::TooFew);
    }
    if !determines_model(context, pool, MIN_RADIUS, 0) {
        return Ok(Status::Degenerate);
    }

    let background = &BackgroundModel::new(context);
    let search = Search::run(context, background, None)?;
    (fit.iterations, fit.confidence) = (search.iterations, search.confidence);
    let Some(mut consensus) = search.into_consensus() else {
        return Ok(classify_failure(context));
    };
    if plan.is_subsample_pass && !is_conclusive(context, &consensus) {
        return Ok(Status::NoConsensus);
    }

    if plan.optimizes_locally {
        consensus = optimize_locally(context, background, consensus)?;
    }
    let mut coarsest = None;
    while consensus.is_significant
        && may_hold_finer_scale(context, background, &consensus.statistics)?
    {
        if plan.is_subsample_pass {
            return Ok(Status::NoConsensus);
        }
        let Some(finer) = search_finer_scale(context, background, &mut consensus)? else {
            break;
        };
        coarsest.get_or_insert(std::mem::replace(&mut consensus, finer));
    }
    (fit.iterations, fit.confidence) = (consensus.iterations, consensus.confidence);
    // Only the last scale is tested, since an insignificant one may lead to it.
    let sample_size = context.properties.sample_size as f64;
    let consensus = coarsest
        .filter(|coarse| {
            consensus
                .statistics
                .is_chance_subset_of(&coarse.statistics, sample_size)
        })
        .unwrap_or(consensus);

    refine_and_validate(context, dataset, background, &consensus, fit)
}

/// Whether a search of more data points than this subsample would find the same model.
fn is_conclusive(context: &EstimationContext, consensus: &Consensus) -> bool {
    let set = context.working_set;
    // Duplicates need their weights in the final refinement, which only a full working set gives.
    let distinct_count = f64::from(set.multiplicity_weights.iter().sum::<f32>());
    consensus.is_significant
        && distinct_count > (1.0 - CONFIG.min_placeholder_fraction) * set.table.len() as f64
        && consensus.confidence >= context.options.confidence
        && consensus.statistics.get_inlier_ratio() >= context.plan.min_inlier_ratio
        && consensus.competitor_ratio < context.plan.min_competitor_ratio
}

/// Whether the rejected `fit` is worth a density-weighted pass. Among correspondences, it is if many
/// inliers were not significant, which means that they are clustered.
fn may_be_hidden_by_clusters(fit: &Fit, properties: &ModelProperties, plan: &Plan) -> bool {
    let min_inlier_count =
        CONFIG.min_clustered_ratio * fit.usable_count as f64 + 2.0 * properties.sample_size as f64;
    let is_clustered = fit.status == Status::NoConsensus
        && fit.inlier_count as f64 >= min_inlier_count
        && fit.log10_false_alarms > plan.max_false_alarms.log10();
    fit.status != Status::TooFew && (properties.target.is_none() || is_clustered)
}
