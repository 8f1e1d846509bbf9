//! The result of the pipeline.

use std::collections::HashSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Ok,
    TooFew,
    Degenerate,
    NoConsensus,
}

#[derive(Clone, Debug)]
pub struct Fit {
    pub status: Status,
    /// Denormalized parameters; empty unless the status is `Ok`.
    pub model: Vec<f64>,
    /// Of every data point, in the caller's unit; all infinite unless the status is `Ok`.
    pub residuals: Vec<f64>,
    pub threshold: f64,
    /// The standard deviation of one component of an inlier's residual, in the caller's unit.
    pub noise: f64,
    /// From 0 for Gaussian residuals, to 1 for a heavy tail or dense outliers.
    pub tail_weight: f64,
    /// Of the best model, even if it was rejected.
    pub inlier_count: usize,
    /// The finite data points that samples may come from.
    pub usable_count: usize,
    pub iterations: u64,
    pub confidence: f64,
    pub log10_false_alarms: f64,
}

impl Fit {
    /// The result before any search.
    pub fn new(threshold: f64, usable_count: usize) -> Self {
        Self {
            status: Status::TooFew,
            model: Vec::new(),
            residuals: Vec::new(),
            threshold,
            noise: f64::NAN,
            tail_weight: 0.0,
            inlier_count: 0,
            usable_count,
            iterations: 0,
            confidence: 0.0,
            log10_false_alarms: f64::INFINITY,
        }
    }

    /// This fit, with the iterations and the confidence of the search that led to it.
    pub fn with_search_of(self, search: &Self) -> Self {
        Self {
            iterations: search.iterations,
            confidence: search.confidence,
            ..self
        }
    }

    /// Discards the model of a problem with `point_count` data points.
    pub fn reject(&mut self, status: Status, point_count: usize) {
        self.status = status;
        self.model.clear();
        self.residuals = vec![f64::INFINITY; point_count];
    }

    pub fn iter_inliers(&self) -> impl Iterator<Item = usize> {
        (0..self.residuals.len()).filter(|&index| self.residuals[index] <= self.threshold)
    }

    /// At most `max_count` inliers, evenly spaced in the caller's order.
    pub fn sample_inliers(&self, max_count: usize) -> Vec<usize> {
        let is_inlier = |residual: f64| residual <= self.threshold;
        sample_evenly(&self.residuals, is_inlier, self.inlier_count, max_count)
    }

    pub fn sample_outliers(&self, max_count: usize) -> Vec<usize> {
        let (is_outlier, count) = (
            |residual: f64| residual > self.threshold,
            self.residuals.len() - self.inlier_count,
        );
        sample_evenly(&self.residuals, is_outlier, count, max_count)
    }

    /// Whether `residual` is an outlier's, within `ratio` thresholds.
    fn is_in_shell(&self, residual: f64, ratio: f64) -> bool {
        (residual > self.threshold) & (residual <= ratio * self.threshold)
    }

    pub fn count_shell(&self, ratio: f64) -> usize {
        (self.residuals.iter())
            .filter(|&&residual| self.is_in_shell(residual, ratio))
            .count()
    }

    /// At most `max_count` of the outliers within `ratio` thresholds, and the number of those.
    pub fn sample_shell(&self, ratio: f64, max_count: usize) -> (Vec<usize>, usize) {
        let (is_in_shell, count) = (
            |residual| self.is_in_shell(residual, ratio),
            self.count_shell(ratio),
        );
        (
            sample_evenly(&self.residuals, is_in_shell, count, max_count),
            count,
        )
    }

    /// The log of how much likelier the data is under this model than under `other`, for Gaussian
    /// noise of unknown variance and residuals that are truncated at `threshold`.
    pub fn compute_log_likelihood_ratio(
        &self,
        other: &Self,
        threshold: f64,
        residual_dimensions: usize,
        unknown_count: usize,
    ) -> f64 {
        let (mut costs, mut count) = ([f64::MIN_POSITIVE; 2], 0);
        for (&first, &second) in self.residuals.iter().zip(&other.residuals) {
            if first.min(second) <= threshold {
                costs[0] += first.min(threshold).powi(2);
                costs[1] += second.min(threshold).powi(2);
                count += residual_dimensions;
            }
        }
        count.saturating_sub(unknown_count) as f64 / 2.0 * (costs[1] / costs[0]).ln()
    }

    /// Counts the inliers, after making them one-to-one if the caller gave `pairs`.
    pub fn update_inlier_count(&mut self, pairs: Option<&[[i64; 2]]>) {
        if let Some(pairs) = pairs {
            self.enforce_one_to_one(pairs);
        }
        let is_inlier = |&&residual: &&f64| residual <= self.threshold;
        self.inlier_count = self.residuals.iter().filter(is_inlier).count();
    }

    /// Assigns each point to its inlier of smallest residual; its others get an infinite one.
    fn enforce_one_to_one(&mut self, pairs: &[[i64; 2]]) {
        let mut inliers: Vec<usize> = self.iter_inliers().collect();
        inliers.sort_unstable_by_key(|&index| (self.residuals[index].to_bits(), index));
        let mut assigned = [0, 1].map(|_| HashSet::with_capacity(inliers.len()));
        for index in inliers {
            let [source, target] = pairs[index];
            if assigned[0].contains(&source) || !assigned[1].insert(target) {
                self.residuals[index] = f64::INFINITY;
            } else {
                assigned[0].insert(source);
            }
        }
    }
}

/// The indices of `max_count` of the `count` residuals that are candidates.
fn sample_evenly(
    residuals: &[f64],
    is_candidate: impl Fn(f64) -> bool,
    count: usize,
    max_count: usize,
) -> Vec<usize> {
    const CHUNK_SIZE: usize = 8;
    let count_candidates = |chunk: &[f64]| {
        chunk
            .iter()
            .filter(|&&residual| is_candidate(residual))
            .count()
    };
    let iter_chunks = |stride: usize| residuals.chunks(CHUNK_SIZE).enumerate().step_by(stride);
    // In a large problem, part of the chunks hold a full chunk of candidates for each selected one.
    let (stride, count) = Some(count / (CHUNK_SIZE * max_count.max(1)))
        .filter(|&stride| stride > 2)
        .map(|stride| {
            (
                stride,
                iter_chunks(stride)
                    .map(|(_, chunk)| count_candidates(chunk))
                    .sum(),
            )
        })
        .filter(|&(_, count)| count >= max_count)
        .unwrap_or((1, count));
    // Bresenham's accumulator selects `step` of every `count`.
    let (step, mut accumulator) = (max_count.min(count), 0);
    let mut selected = Vec::with_capacity(step);
    for (chunk, residuals) in iter_chunks(stride) {
        // Counting vectorizes, and most chunks of a large problem hold no selected index.
        let increase = step * count_candidates(residuals);
        if accumulator + increase < count {
            accumulator += increase;
            continue;
        }
        for (offset, &residual) in residuals.iter().enumerate() {
            accumulator += step * usize::from(is_candidate(residual));
            if accumulator >= count.max(1) {
                accumulator -= count;
                selected.push(chunk * CHUNK_SIZE + offset);
            }
        }
    }
    selected
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sample_evenly_selects_every_nth_candidate() {
        let residuals: Vec<f64> = (0..3000).map(|index| f64::from(index % 3)).collect();
        let sample = |max_count| sample_evenly(&residuals, |value| value == 0.0, 1000, max_count);
        assert_eq!(sample(50), (57..3000).step_by(60).collect::<Vec<_>>());
        // With few samples, the chunks that are skipped shift them by less than their spacing.
        for (index, expected) in sample(4).into_iter().zip([747, 1497, 2247, 2997]) {
            assert!(index % 3 == 0 && index.abs_diff(expected) < 250);
        }
        assert_eq!(sample(5000), (0..3000).step_by(3).collect::<Vec<_>>());
        assert!(sample_evenly(&residuals, |value| value < 0.0, 0, 4).is_empty());
    }
}
