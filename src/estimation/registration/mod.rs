//! Correspondence-free registration: a model and its pairs together, where every pair of points is a
//! tentative correspondence.
//!
//! Samples are drawn from the two sets directly, so no list of all pairs exists. Transforms sample
//! neighbors (`local`), whose success probability falls with the size of a set and not with a power
//! of it. Other models sample uniformly (`uniform`), which is feasible only for small sets.

mod pairing;
mod preparation;

mod strategy;

mod local;
mod search;
mod uniform;

use super::estimate::{Estimate, Request};
use super::single::estimate_model;
use crate::error::{Error, Result};
use crate::models::Problem;
use crate::ransac::config::CONFIG;
use crate::ransac::data::finite::PointSet;
use crate::ransac::{DataKind, Fit, ModelProperties, Options, Status};
use crate::runtime::{Context, Random};
use local::LocalSampling;
use pairing::Pair;
use preparation::{compute_resolution, invert_transform, select_distinct_points};
use search::{SearchResult, search_pairs};
use strategy::with_pairs;
use uniform::UniformSampling;

pub struct Registration {
    /// Of `pairs`, with the search's iterations, confidence and number of false alarms.
    pub estimate: Estimate,
    /// Indices into the caller's two sets, sorted. Empty if the search found no significant model.
    pub pairs: Vec<Pair>,
    /// The distinct finite points of each set.
    pub distinct_counts: [usize; 2],
    /// If the search was infeasible: the samples that it would need if every point had a partner.
    pub required_iterations: Option<f64>,
}

/// `problem` has two point sets of any sizes.
pub fn register_point_sets(
    context: &Context,
    problem: Problem,
    options: &Options,
    request: Request,
) -> Result<Registration> {
    // The search's tasks take the streams from zero up.
    let mut random = Random::new(options.seed, u64::MAX);
    let distinct = [0, 1].map(|set| select_distinct_points(problem.point_sets[set], &mut random));
    let mut registration = Registration {
        estimate: Estimate::from_fit(Fit::new(options.threshold.unwrap_or(0.0), 0)),
        pairs: Vec::new(),
        distinct_counts: distinct.each_ref().map(Vec::len),
        required_iterations: None,
    };
    let properties = problem.with_subset(&[], |empty| {
        (empty.make_estimator()).map(|estimator| estimator.get_properties())
    })?;
    if (distinct.iter()).any(|indices| indices.len() <= properties.sample_size) {
        return Ok(registration);
    }

    let result = search_distinct_points(context, problem, &properties, &distinct, options)?;
    let log10_false_alarms =
        (result.best.as_ref()).map_or(f64::INFINITY, |best| best.log10_false_alarms);
    registration.estimate.fit.status = Status::NoConsensus;
    if let Some(best) = result.best
        && log10_false_alarms <= options.max_false_alarms.log10()
    {
        let options = Options {
            initial: Some(&best.model),
            max_iterations: Some(CONFIG.pair_refit_iterations),
            time_limit: None,
            // The search has tested significance. A finite limit keeps the test for degeneracy.
            max_false_alarms: options.max_false_alarms.max(f64::MAX),
            ..*options
        };
        registration.estimate = with_pairs(problem, &best.candidate_pairs, |matched| {
            estimate_model(context, matched, &options, request)
        })?;
        registration.pairs = best.candidate_pairs;
    }
    let fit = &mut registration.estimate.fit;
    (fit.iterations, fit.confidence) = (result.iterations, result.confidence);
    fit.log10_false_alarms = log10_false_alarms;
    registration.required_iterations = result.required_iterations;
    Ok(registration)
}

/// Searches among the points `distinct` of each set. A transform is searched for from the smaller
/// set to the larger; the result's model and candidate pairs are in the caller's terms.
fn search_distinct_points(
    context: &Context,
    problem: Problem,
    properties: &ModelProperties,
    distinct: &[Vec<u32>; 2],
    options: &Options,
) -> Result<SearchResult> {
    let is_swapped = problem.spec.is_transform() && distinct[0].len() > distinct[1].len();
    let order = if is_swapped { [1, 0] } else { [0, 1] };
    let orient = |model: &[f64]| match is_swapped {
        true => invert_transform(model),
        false => Some(model.to_vec()),
    };
    let coordinates = order.map(|set| {
        problem.point_sets[set].gather_points(distinct[set].iter().map(|&index| index as usize))
    });
    let point_sets = [0, 1].map(|set| PointSet {
        coordinates: &coordinates[set],
        ..problem.point_sets[order[set]]
    });
    let oriented = Problem {
        spec: problem.spec,
        point_sets: &point_sets,
    };
    let make_error = || Error::Invalid("initial must be an invertible matrix".into());
    let initial = (options
        .initial
        .map(|model| orient(model).ok_or_else(make_error)))
    .transpose()?;
    let options = Options {
        initial: initial.as_deref(),
        ..*options
    };
    let mut result = run_strategy(context, oriented, properties, &options)?;
    result.best = result.best.and_then(|mut best| {
        best.model = orient(&best.model)?;
        for pair in &mut best.candidate_pairs {
            *pair = [0, 1].map(|set| distinct[set][pair[order[set]] as usize]);
        }
        best.candidate_pairs.sort_unstable();
        Some(best)
    });
    Ok(result)
}

fn run_strategy(
    context: &Context,
    problem: Problem,
    properties: &ModelProperties,
    options: &Options,
) -> Result<SearchResult> {
    // Residuals are measured in the target set, which an absolute pose has first.
    let target_set = usize::from(properties.data_kind != DataKind::Matches2d3d);
    let resolution = compute_resolution(problem.point_sets[target_set]);
    let search = |strategy: &dyn strategy::Strategy| {
        search_pairs(context, problem, strategy, properties.sample_size, options)
    };
    match (problem.spec.is_transform(), properties.data_kind) {
        (true, DataKind::Matches2d) => {
            search(&LocalSampling::<2>::new(context, problem, resolution)?)
        }
        (true, _) => search(&LocalSampling::<3>::new(context, problem, resolution)?),
        (false, _) => {
            // An estimator takes sets of one size, so the smaller is repeated.
            let sizes = [0, 1].map(|set| problem.point_sets[set].point_count());
            let get_index = |point: usize, set: usize| point % sizes[set];
            problem.with_gathered_points(sizes[0].max(sizes[1]), get_index, |padded| {
                let estimator = padded.make_estimator()?;
                search(&UniformSampling::new(problem, &*estimator, resolution))
            })
        }
    }
}
