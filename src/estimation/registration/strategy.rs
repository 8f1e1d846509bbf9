//! The contract between the search and a way of sampling pairs. Models are denormalized.

use super::pairing::{NearestNeighborMatch, Pair};
use crate::error::Result;
use crate::models::Problem;
use crate::ransac::config::CONFIG;
use crate::ransac::{Options, Status};
use crate::runtime::{Context, Random};

pub trait Strategy: Sync {
    fn get_set_sizes(&self) -> [usize; 2];

    fn get_samples_per_task(&self) -> u64;

    /// The bound on the default `max_iterations`: a few seconds of work.
    fn get_max_samples(&self) -> u64;

    /// That one sample finds a model with this many pairs.
    fn compute_success_probability(&self, pair_count: f64) -> f64;

    /// Likewise, for a model with these sorted pairs.
    fn compute_success_probability_for(&self, pairs: &[Pair]) -> f64 {
        self.compute_success_probability(pairs.len() as f64)
    }

    /// The best model of `sample_count` samples. `known_pairs` are the best model's so far, sorted.
    fn propose_model(
        &self,
        context: &Context,
        sample_count: u64,
        random: &mut Random,
        known_pairs: &[Pair],
    ) -> Result<Option<Vec<f64>>>;

    /// The nearest partner of each point of the first set.
    fn match_points(&self, context: &Context, model: &[f64]) -> Result<Vec<NearestNeighborMatch>>;
}

/// Calls `task` on the problem with one correspondence per pair.
pub fn with_pairs<T>(problem: Problem, pairs: &[Pair], task: impl FnOnce(Problem) -> T) -> T {
    problem.with_gathered_points(pairs.len(), |index, set| pairs[index][set] as usize, task)
}

/// The engine's fit of pairs that are mostly inliers.
pub fn refit_pairs(
    context: &Context,
    problem: Problem,
    pairs: &[Pair],
    initial: &[f64],
) -> Result<Option<Vec<f64>>> {
    let options = Options {
        initial: Some(initial),
        max_iterations: Some(CONFIG.pair_refit_iterations),
        max_false_alarms: f64::INFINITY,
        ..Options::default()
    };
    let fit = with_pairs(problem, pairs, |matched| matched.fit(context, &options))?;
    Ok((fit.status == Status::Ok).then_some(fit.model))
}
