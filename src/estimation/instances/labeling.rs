//! A set of instances, and the label of each data point.

use std::sync::Arc;

use crate::estimation::neighbors::Neighbor;
use crate::refine::Parameters;

/// An instance's index plus one.
pub type Label = u16;
pub const OUTLIER: Label = 0;

#[derive(Clone)]
pub struct Instance {
    /// Unchanged by refinement.
    pub id: u64,
    pub parameters: Parameters,
    pub noise: f64,
    /// The largest residual of an inlier.
    pub cutoff: f64,
    /// The data points within `cutoff`, in ascending order, each with its density as an inlier over
    /// that as an outlier.
    pub likelihood_ratios: Arc<[(u32, f32)]>,
}

impl Instance {
    pub fn get_likelihood_ratio(&self, point: u32) -> f32 {
        let ratios = &self.likelihood_ratios;
        (ratios.binary_search_by_key(&point, |entry| entry.0)).map_or(0.0, |index| ratios[index].1)
    }
}

#[derive(Clone)]
pub struct Labeling {
    pub instances: Vec<Instance>,
    pub labels: Vec<Label>,
    /// The log-likelihood, less the label costs.
    pub score: f64,
}

impl Labeling {
    /// Gives each data point its likeliest label, without priors. The score is not computed.
    pub fn from_likelihoods(instances: Vec<Instance>, point_count: usize) -> Self {
        let mut best = vec![(OUTLIER, 1.0); point_count];
        for (label, instance) in (1..).zip(&instances) {
            for &(point, ratio) in instance.likelihood_ratios.iter() {
                if ratio > best[point as usize].1 {
                    best[point as usize] = (label, ratio);
                }
            }
        }
        Self {
            instances,
            labels: best.into_iter().map(|(label, _)| label).collect(),
            score: 0.0,
        }
    }

    pub fn find_index(&self, id: u64) -> Option<usize> {
        self.instances.iter().position(|instance| instance.id == id)
    }

    pub fn select_points(&self, predicate: impl Fn(Label) -> bool) -> Vec<u32> {
        (0..self.labels.len() as u32)
            .filter(|&point| predicate(self.labels[point as usize]))
            .collect()
    }

    pub fn select_members(&self, index: usize) -> Vec<u32> {
        self.select_points(|label| usize::from(label) == index + 1)
    }

    pub fn iter_labels(&self, neighbors: &[Neighbor]) -> impl Iterator<Item = Label> {
        (neighbors.iter()).map(|neighbor| self.labels[neighbor.index as usize])
    }

    pub fn count_labels(&self) -> Vec<usize> {
        let mut counts = vec![0; self.instances.len() + 1];
        for &label in &self.labels {
            counts[usize::from(label)] += 1;
        }
        counts
    }

    /// The instance's members become outliers.
    pub fn remove_instance(&mut self, index: usize) {
        self.instances.remove(index);
        let removed = index as Label + 1;
        for label in &mut self.labels {
            *label = match *label == removed {
                true => OUTLIER,
                false => *label - Label::from(*label > removed),
            };
        }
    }
}

/// The code length, in nats, of the labels of groups of these sizes.
pub fn compute_label_entropy(sizes: impl Iterator<Item = usize> + Clone) -> f64 {
    let total: usize = sizes.clone().sum();
    sizes
        .map(|size| size as f64 * (total.max(1) as f64 / size.max(1) as f64).ln())
        .sum()
}
