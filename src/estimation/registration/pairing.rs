//! Which nearest neighbors are correspondences, by an a-contrario test (Moisan and Stival 2004).
//!
//! The engine's test does not apply: its outliers are random, and these were selected for being near.

use std::f64::consts::LN_10;

use crate::linalg::probability::{compute_log_binomial_tail, compute_log_choose};
use crate::ransac::config::CONFIG;

/// The index of a point in the first set, and of one in the second.
pub type Pair = [u32; 2];

/// Smaller normalized residuals count as this: about 0.01 px, which no detector resolves.
pub const MIN_RESIDUAL: f64 = 2e-5;

#[derive(Clone, Copy)]
pub struct NearestNeighborMatch {
    pub pair: Pair,
    /// Normalized.
    pub residual: f64,
    /// That an unrelated point has a partner this near.
    pub probability: f64,
}

fn sort_pairs<'a>(matches: impl Iterator<Item = &'a NearestNeighborMatch>) -> Vec<Pair> {
    let mut pairs: Vec<Pair> = matches.map(|nearest| nearest.pair).collect();
    pairs.sort_unstable();
    pairs
}

pub struct Pairing {
    /// One to one, by ascending probability.
    matches: Vec<NearestNeighborMatch>,
    /// The most significant prefix of `matches`.
    inlier_count: usize,
    /// Minus the log of the probability of that prefix under the background model.
    pub significance: f64,
    /// That prefix's length, less the number of unrelated points expected in it.
    pub excess_count: f64,
}

impl Pairing {
    /// The best `sample_size` matches are no evidence, since some model fits any that many.
    pub fn new(mut matches: Vec<NearestNeighborMatch>, sample_size: usize) -> Self {
        let trial_count = matches.len().saturating_sub(sample_size) as f64;
        matches.retain(|candidate| candidate.probability < 1.0);
        matches.sort_by(|a, b| {
            a.pair[1]
                .cmp(&b.pair[1])
                .then(a.probability.total_cmp(&b.probability))
        });
        matches.dedup_by_key(|candidate| candidate.pair[1]);
        matches.sort_by(|a, b| a.probability.total_cmp(&b.probability));

        let mut inlier_count = sample_size.min(matches.len());
        let (mut significance, mut excess_count) = (0.0, 0.0);
        for (count, last) in (1..).zip(matches.iter().skip(sample_size)) {
            let log_tail = compute_log_binomial_tail(count as f64, trial_count, last.probability);
            if -log_tail > significance {
                (inlier_count, significance) = (sample_size + count, -log_tail);
                excess_count = count as f64 - trial_count * last.probability;
            }
        }
        Self {
            matches,
            inlier_count,
            significance,
            excess_count,
        }
    }

    pub fn get_inlier_pairs(&self) -> Vec<Pair> {
        sort_pairs(self.matches[..self.inlier_count].iter())
    }

    /// The matches from which the final fit selects: the inliers, the slightly more probable ones,
    /// and those that are as near as an inlier but in a denser region.
    pub fn get_candidate_pairs(&self) -> Vec<Pair> {
        let inliers = &self.matches[..self.inlier_count];
        let last_probability = inliers.last().map_or(0.0, |last| last.probability);
        let max_residual = inliers
            .iter()
            .map(|inlier| inlier.residual)
            .fold(0.0, f64::max);
        sort_pairs(self.matches.iter().filter(|candidate| {
            candidate.probability <= CONFIG.candidate_probability_ratio * last_probability
                || candidate.residual <= max_residual
        }))
    }

    /// The tests are every minimal sample of pairs, with every number of inliers.
    pub fn compute_log10_false_alarms(&self, set_sizes: [usize; 2], sample_size: usize) -> f64 {
        let log_subsets = compute_log_choose(set_sizes[0] as f64, sample_size as f64);
        let log_assignments: f64 = (0..sample_size)
            .map(|drawn| ((set_sizes[1] - drawn) as f64).ln())
            .sum();
        (log_subsets + log_assignments + (set_sizes[0] as f64).ln() - self.significance) / LN_10
    }
}
