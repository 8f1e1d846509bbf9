//! Multi-model fitting by energy minimization (cf. PEARL, Isack and Boykov 2012, and Progressive-X,
//! Barath and Matas 2019). Labels are updated by iterated conditional modes, not by graph cuts, and
//! each instance has its own noise scale.
//!
//! `search` and `small_instances` add instances, and `moves` splits, merges and removes them, while
//! the score of `mixture` rises. `validation` tests each, and `pieces` merges the parts of a bent shape.
//! They work on a random subset; `assignment` then labels all data points.

mod labeling;
mod splits;

mod mixture;

mod search;

mod assignment;
mod moves;
mod pieces;
mod small_instances;
mod validation;

use super::estimate::{Estimate, Request};
use super::single::complete_estimate;
use super::two_view::SelfCalibrationProblem;
use crate::error::Result;
use crate::models::{ModelSpec, Problem};
use crate::ransac::Options;
use crate::ransac::config::CONFIG;
use crate::ransac::data::dataset::Dataset;
use crate::runtime::Context;
use search::Search;

/// A subset is too small if most instances, and at least the first count, have fewer members than the
/// second. Others like them are then at the limit of significance, and are missed.
const MIN_SPARSE_INSTANCE_COUNT: usize = 12;
const MAX_SPARSE_MEMBER_COUNT: usize = 48;

fn has_sparse_instances(search: &Search) -> bool {
    let counts = &search.labeling.count_labels()[1..];
    let sparse_count = counts
        .iter()
        .filter(|&&count| count < MAX_SPARSE_MEMBER_COUNT)
        .count();
    sparse_count >= MIN_SPARSE_INSTANCE_COUNT.max(counts.len() / 2)
}

/// Alternates between proposals and moves, until neither raises the score.
fn run_sweeps(search: &mut Search, max_instances: usize) -> Result<()> {
    let (mut move_history, mut searched_count) = (moves::MoveHistory::default(), None);
    for _ in 0..CONFIG.max_instance_sweeps {
        search.add_instances(max_instances)?;
        // With the same instances, that search would fail again.
        let count = Some(search.labeling.instances.len());
        let has_added = std::mem::replace(&mut searched_count, count) != count
            && small_instances::add_small_instances(search, max_instances)?;
        let has_moved = moves::apply_moves(search, &mut move_history)?;
        if !(has_added || has_moved) || search.is_past_deadline() {
            break;
        }
    }
    Ok(())
}

/// Up to `max_instances` estimates with disjoint inliers, largest first.
pub fn estimate_instances(
    context: &Context,
    problem: Problem,
    options: &Options,
    max_instances: usize,
) -> Result<Vec<Estimate>> {
    let estimator = &*problem.make_estimator()?;
    let dataset = Dataset::load(context, estimator)?;
    let make_mixture = |size: usize| {
        let size = size.min(CONFIG.max_mixture_size);
        mixture::Mixture::new(context, estimator, &dataset, size, options)
    };
    let size = CONFIG.working_set_size + dataset.point_count / CONFIG.subsampling_factor;
    let Some(mixture) = make_mixture(size)? else {
        return Ok(Vec::new());
    };
    let mut search = Search::new(&mixture, problem, options);
    run_sweeps(&mut search, max_instances)?;
    let is_too_small =
        size < dataset.point_count.min(CONFIG.max_mixture_size) && has_sparse_instances(&search);
    let larger_mixture = match is_too_small && !search.is_past_deadline() {
        true => make_mixture(usize::MAX)?,
        false => None,
    };
    if let Some(mixture) = &larger_mixture {
        search = search.transfer_to(mixture)?;
        run_sweeps(&mut search, max_instances)?;
    }
    let is_full = search.labeling.instances.len() >= max_instances;
    // Validation precedes a merge, which raises the noise that a fit to outliers is compared with.
    let mut validations = validation::Validations::default();
    validations.validate_instances(&mut search)?;
    let mut piece_noises = pieces::PieceNoises::default();
    for _ in 0..CONFIG.max_instance_sweeps {
        if !pieces::merge_pieces(&mut search, &mut piece_noises)? {
            break;
        }
        if is_full && !search.is_past_deadline() {
            search.add_instances(max_instances)?;
        }
        validations.validate_instances(&mut search)?;
    }
    let mut fits =
        assignment::assign_all_points(&search, validations.into_fits(&search), &dataset)?;
    fits.retain(|fit| fit.inlier_count >= options.min_inliers.max(1));
    fits.sort_by_key(|fit| std::cmp::Reverse(fit.inlier_count));
    fits.truncate(max_instances);
    let complete = |fit| match problem.spec {
        ModelSpec::SelfCalibration(spec) => {
            SelfCalibrationProblem::new(context, problem, spec, Request::default())
                .validate_instance(fit, options)
        }
        _ => complete_estimate(problem, fit, options, Request::default()),
    };
    let mut estimates = fits.into_iter().map(complete).collect::<Result<Vec<_>>>()?;
    estimates.retain(|estimate| estimate.model.is_some());
    Ok(estimates)
}
