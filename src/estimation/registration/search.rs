//! The sampling loop: each task proposes one model, which iterative closest point refines.

use std::time::Instant;

use super::pairing::{Pair, Pairing};
use super::strategy::{Strategy, refit_pairs};
use crate::error::Result;
use crate::models::Problem;
use crate::ransac::Options;
use crate::ransac::config::CONFIG;
use crate::ransac::search::termination::{compute_log_failure, compute_required_samples};
use crate::runtime::{Context, Random};

/// A search with a lower probability of success, even if every point has a partner, is not started.
const MIN_SUCCESS_PROBABILITY: f64 = 0.05;
/// A model needs about this many pairs beyond its sample to be significant.
const MIN_REDUNDANCY: usize = 4;
/// Keeps the required number of samples finite.
const MAX_CONFIDENCE: f64 = 1.0 - 1e-12;

pub struct Consensus {
    pub model: Vec<f64>,
    pub candidate_pairs: Vec<Pair>,
    pub log10_false_alarms: f64,
    /// Sorted.
    inlier_pairs: Vec<Pair>,
    excess_count: f64,
}

impl Consensus {
    fn is_significant(&self, options: &Options) -> bool {
        self.log10_false_alarms <= options.max_false_alarms.min(1.0).log10()
    }

    /// Between two significant structures, the one with more pairs is better, however precise the
    /// other is. The number of false alarms, which rewards precision, decides between two estimates
    /// of one structure: those that share most of the pairs of either.
    fn is_better_than(&self, other: &Self, options: &Options) -> bool {
        let shared_count = (self.inlier_pairs.iter())
            .filter(|pair| other.inlier_pairs.binary_search(pair).is_ok())
            .count();
        let is_distinct = 2 * shared_count < self.inlier_pairs.len().min(other.inlier_pairs.len());
        match is_distinct && self.is_significant(options) && other.is_significant(options) {
            true => self.excess_count > other.excess_count,
            false => self.log10_false_alarms < other.log10_false_alarms,
        }
    }
}

#[derive(Default)]
pub struct SearchResult {
    pub best: Option<Consensus>,
    pub iterations: u64,
    pub confidence: f64,
    /// If the search was not started: the samples that it would need at best.
    pub required_iterations: Option<f64>,
}

/// Alternates between matching and refitting while the significance rises (Besl and McKay 1992).
fn refine_with_icp(
    context: &Context,
    problem: Problem,
    strategy: &dyn Strategy,
    sample_size: usize,
    mut model: Vec<f64>,
) -> Result<Consensus> {
    let pair_points = |model: &[f64]| -> Result<Pairing> {
        Ok(Pairing::new(
            strategy.match_points(context, model)?,
            sample_size,
        ))
    };
    let mut pairing = pair_points(&model)?;
    for _ in 0..CONFIG.max_icp_steps {
        let Some(refitted) = refit_pairs(context, problem, &pairing.get_inlier_pairs(), &model)?
        else {
            break;
        };
        let next = pair_points(&refitted)?;
        if next.significance <= pairing.significance {
            break;
        }
        (model, pairing) = (refitted, next);
    }
    Ok(Consensus {
        model,
        candidate_pairs: pairing.get_candidate_pairs(),
        log10_false_alarms: pairing
            .compute_log10_false_alarms(strategy.get_set_sizes(), sample_size),
        inlier_pairs: pairing.get_inlier_pairs(),
        excess_count: pairing.excess_count,
    })
}

/// Each set of `problem` holds distinct finite points, in random order.
pub fn search_pairs(
    context: &Context,
    problem: Problem,
    strategy: &dyn Strategy,
    sample_size: usize,
    options: &Options,
) -> Result<SearchResult> {
    let deadline = options.compute_deadline();
    let max_pair_count = strategy.get_set_sizes()[0].min(strategy.get_set_sizes()[1]);
    if max_pair_count <= sample_size {
        return Ok(SearchResult::default());
    }
    let count_required_samples =
        |probability| compute_required_samples(probability, options.confidence.min(MAX_CONFIDENCE));
    let min_pair_count = (CONFIG.min_shared_fraction * max_pair_count as f64)
        .max((sample_size + MIN_REDUNDANCY).max(options.min_inliers) as f64)
        .min(max_pair_count as f64);
    let min_probability = strategy.compute_success_probability(min_pair_count);
    let max_iterations = options.max_iterations.unwrap_or_else(|| {
        (count_required_samples(min_probability).ceil() as u64).clamp(1, strategy.get_max_samples())
    });
    let refine =
        |context: &Context, model| refine_with_icp(context, problem, strategy, sample_size, model);

    let mut result = SearchResult {
        best: (options.initial.map(|model| refine(context, model.to_vec()))).transpose()?,
        ..SearchResult::default()
    };
    let max_probability = strategy.compute_success_probability(max_pair_count as f64);
    if max_probability * (max_iterations as f64) < MIN_SUCCESS_PROBABILITY {
        result.required_iterations = Some(count_required_samples(max_probability));
        return Ok(result);
    }
    let enough_pairs = (options.enough_inliers.unwrap_or(usize::MAX)).min(max_pair_count);
    let (samples_per_task, mut first_task) = (strategy.get_samples_per_task(), 0);
    while result.iterations < max_iterations {
        let best = result
            .best
            .as_ref()
            .filter(|best| best.is_significant(options));
        let known_pairs = best.map_or(&[][..], |best| &best.inlier_pairs);
        let remaining = max_iterations - result.iterations;
        let task_count = (first_task / 2)
            .clamp(2, CONFIG.max_batches_per_round as u64)
            .min(remaining.div_ceil(samples_per_task));
        let proposals = context.map(task_count as usize, |task| {
            let (context, task) = (&context.serial(), task as u64);
            let mut random = Random::new(options.seed, first_task + task);
            let sample_count = samples_per_task.min(remaining - task * samples_per_task);
            let model = strategy.propose_model(context, sample_count, &mut random, known_pairs)?;
            model.map(|model| refine(context, model)).transpose()
        })?;
        for proposal in proposals.into_iter().flatten() {
            if (result.best.as_ref()).is_none_or(|best| proposal.is_better_than(best, options)) {
                result.best = Some(proposal);
            }
        }
        let sample_count = remaining.min(task_count * samples_per_task);
        first_task += task_count;
        result.iterations += sample_count;
        context.add_progress(sample_count as usize);

        let best = result
            .best
            .as_ref()
            .filter(|best| best.is_significant(options));
        let probability = best.map_or(min_probability, |best| {
            strategy.compute_success_probability_for(&best.inlier_pairs)
        });
        result.confidence = -compute_log_failure(probability, result.iterations as f64).exp_m1();
        let is_confident = options.confidence < 1.0 && result.confidence >= options.confidence;
        if best.is_some_and(|best| is_confident || best.inlier_pairs.len() >= enough_pairs)
            || deadline.is_some_and(|deadline| Instant::now() >= deadline)
        {
            break;
        }
    }
    Ok(result)
}
