//! Skips the samples that lie within the inliers of a model that holds most data points.
//!
//! Such a sample's model would be refitted to the same inliers, so the sample counts as drawn, but
//! is neither solved nor scored. A sample with any other data point is solved as usual.

use super::indices::ModelId;
use super::refits::is_similar_cutoff;
use crate::simd::table::Table;

#[derive(Default)]
pub struct Majority {
    /// The last model that was tested, and its cutoff.
    model: Option<(ModelId, f64)>,
    /// By the caller's index. Empty if the inliers are no majority.
    is_inlier: Vec<bool>,
    /// In ascending order.
    redundant_samples: Vec<ModelId>,
}

impl Majority {
    pub fn is_of(&self, id: ModelId, cutoff: f64) -> bool {
        self.model == Some((id, cutoff))
    }

    /// `indices` and `residuals` are by row of `table`. The inliers must outweigh the outliers by
    /// `min_margin`.
    pub fn set_model(
        &mut self,
        id: ModelId,
        cutoff: f64,
        table: &Table<f32>,
        indices: &[u32],
        residuals: &[f64],
        min_margin: f32,
    ) {
        *self = Self {
            model: Some((id, cutoff)),
            ..Self::default()
        };
        let get_vote = |row: usize| table.weight(row).copysign((cutoff - residuals[row]) as f32);
        if (0..table.len()).map(get_vote).sum::<f32>() >= min_margin {
            self.is_inlier = vec![false; indices.iter().max().map_or(0, |&max| max as usize + 1)];
            for (&index, &residual) in indices.iter().zip(residuals) {
                self.is_inlier[index as usize] = residual < cutoff;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.is_inlier.is_empty()
    }

    pub fn contains_all(&self, sample: &[u32]) -> bool {
        (sample.iter()).all(|&index| self.is_inlier.get(index as usize) == Some(&true))
    }

    pub fn add_redundant_sample(&mut self, id: ModelId) {
        self.redundant_samples.push(id);
    }

    /// False at another `threshold`, since the search for a finer scale samples those inliers too.
    pub fn is_redundant(&self, id: ModelId, threshold: f64) -> bool {
        // A hypothesis is first refitted at twice the threshold.
        self.model
            .is_some_and(|(_, cutoff)| is_similar_cutoff(2.0 * threshold, cutoff))
            && self.redundant_samples.binary_search(&id).is_ok()
    }
}
