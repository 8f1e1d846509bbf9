//! The termination criterion: the probability that the search has drawn an all-inlier sample.

use super::sampler::Sampler;
use crate::ransac::model::ModelProperties;
use crate::simd::table::BLOCK;

/// The log of the probability that none of `sample_count` samples succeeded.
pub fn compute_log_failure(success_probability: f64, sample_count: f64) -> f64 {
    sample_count * (-success_probability.min(1.0 - 1e-12)).ln_1p()
}

/// The samples after which one has succeeded with probability `confidence` (Fischler and Bolles
/// 1981). Not rounded.
pub fn compute_required_samples(success_probability: f64, confidence: f64) -> f64 {
    (-confidence).ln_1p() / (-success_probability).ln_1p()
}

/// The hypergeometric probability of an all-inlier sample. The textbook power overestimates it on
/// small inputs.
pub fn compute_all_inlier_probability(inlier_count: f64, point_count: f64, size: usize) -> f64 {
    (0..size)
        .map(|drawn| ((inlier_count - drawn as f64) / (point_count - drawn as f64)).clamp(0.0, 1.0))
        .product()
}

/// `probability` to an exponent that discounts a ranking's evidence: 7/8, but 5/8 for an epipolar band, which
/// can hold the top-ranked data points and be wrong for the rest. Roots are faster than `powf`.
fn discount_probability(probability: f64, properties: &ModelProperties) -> f64 {
    let (half, quarter) = (probability.sqrt(), probability.sqrt().sqrt());
    let is_band = properties.residual_dimensions == 1;
    half * quarter.sqrt() * if is_band { 1.0 } else { quarter }
}

/// The samples drawn so far from one ordering of the data points.
pub struct SamplingHistory {
    order: Vec<u32>,
    /// Whether likelier inliers come first.
    is_ranked: bool,
    /// Each set of PROSAC subset sizes, with its number of samples.
    batches: Vec<([u32; BLOCK], u64)>,
    /// Entry `i` is the number of the best model's inliers among the first `i` of `order`.
    inlier_prefix_sums: Vec<u32>,
}

impl SamplingHistory {
    pub fn new(order: Vec<u32>, is_ranked: bool) -> Self {
        Self {
            inlier_prefix_sums: vec![0; order.len() + 1],
            order,
            is_ranked,
            batches: Vec::new(),
        }
    }

    pub fn get_order(&self) -> &[u32] {
        &self.order
    }

    pub fn make_sampler(&self, sample_size: usize, progress: f64) -> Sampler<'_> {
        match self.is_ranked {
            true => Sampler::new_prosac(&self.order, sample_size, progress),
            false => Sampler::new_uniform(&self.order, sample_size),
        }
    }

    pub fn record_batch(&mut self, subset_sizes: [u32; BLOCK], sample_count: usize) {
        match self.batches.last_mut() {
            Some((last, count)) if *last == subset_sizes => *count += sample_count as u64,
            _ => self.batches.push((subset_sizes, sample_count as u64)),
        }
    }

    pub fn set_inliers(&mut self, is_inlier: impl Fn(u32) -> bool) {
        let mut count = 0;
        for (sum, &index) in self.inlier_prefix_sums[1..].iter_mut().zip(&self.order) {
            count += u32::from(is_inlier(index));
            *sum = count;
        }
    }

    /// The log of the probability that every sample missed a model with as many inliers as the
    /// best, or with `min_inlier_ratio` if that is more.
    ///
    /// A better model need not be ranked as well as the best so far, so a PROSAC sample is credited
    /// with a geometric mean of its own success probability and a uniform sample's.
    pub fn compute_log_failure(&self, properties: &ModelProperties, min_inlier_ratio: f64) -> f64 {
        let sample_size = properties.get_search_sample_size();
        let compute_probability_within = |subset_size: u32| {
            let inlier_count = self.inlier_prefix_sums[subset_size as usize].into();
            compute_all_inlier_probability(inlier_count, subset_size.into(), sample_size)
        };
        let count = self.order.len() as f64;
        let uniform = compute_probability_within(self.order.len() as u32);
        let minimum = compute_all_inlier_probability(min_inlier_ratio * count, count, sample_size);
        let compute_batch_failure = |&(subset_sizes, sample_count): &([u32; BLOCK], u64)| {
            let probability = match (self.is_ranked, minimum > uniform) {
                (_, true) => minimum,
                (false, _) => uniform,
                (true, _) => {
                    let ranked: f64 = (subset_sizes.iter())
                        .map(|&size| {
                            discount_probability(compute_probability_within(size), properties)
                        })
                        .sum();
                    ranked / BLOCK as f64 * uniform
                        / discount_probability(uniform, properties).max(f64::MIN_POSITIVE)
                }
            };
            let success_rate = properties.tuning.solver_success_rate;
            compute_log_failure(success_rate * probability, sample_count as f64)
        };
        (self.batches.iter()).fold(0.0, |sum, batch| sum + compute_batch_failure(batch))
    }
}
