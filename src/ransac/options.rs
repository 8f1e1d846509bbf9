//! What the caller of the pipeline may choose. The Python layer checks each value.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// LO-RANSAC with preemptive MSAC scoring and an estimated noise scale.
    Auto,
    /// Fischler and Bolles (1981): the largest consensus of any sample, refitted by least squares.
    Classic,
    /// Nistér (2003): a fixed number of samples, whose hypotheses are halved block by block.
    Preemptive,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// The largest residual of an inlier, in the caller's unit. `None` derives it from the noise.
    pub threshold: Option<f64>,
    /// A quality per data point, higher is better. Only the ranks count; NaN is the worst.
    pub scores: Option<&'a [f64]>,
    /// The data points that samples come from. All data points are scored.
    pub sample_from: Option<&'a [bool]>,
    /// The two points of each correspondence, where a point may be in one inlier only.
    pub pairs: Option<&'a [[i64; 2]]>,
    /// Stop at this probability of having drawn a sample of inliers.
    pub confidence: f64,
    /// The maximum number of minimal samples. `None` is the model's default.
    pub max_iterations: Option<u64>,
    pub time_limit: Option<Duration>,
    /// Stop as soon as a model has this many inliers.
    pub enough_inliers: Option<usize>,
    /// A model with fewer inliers is rejected.
    pub min_inliers: usize,
    /// The largest number of false alarms (NFA) of an accepted model.
    pub max_false_alarms: f64,
    /// A model to try first, as [`super::Estimator::denormalize_model`] gives it.
    pub initial: Option<&'a [f64]>,
    /// Validate `initial` as it is, with no search and no refinement.
    pub keep_initial: bool,
    pub method: Method,
    pub seed: u64,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            threshold: None,
            scores: None,
            sample_from: None,
            pairs: None,
            confidence: 0.999,
            max_iterations: None,
            time_limit: None,
            enough_inliers: None,
            min_inliers: 0,
            max_false_alarms: 0.01,
            initial: None,
            keep_initial: false,
            method: Method::Auto,
            seed: 0,
        }
    }
}

impl Options<'_> {
    /// The deadline of a search that starts now.
    pub fn compute_deadline(&self) -> Option<Instant> {
        Instant::now().checked_add(self.time_limit?)
    }

    /// For a later step of a call that must end by `deadline`.
    pub fn with_deadline(self, deadline: Option<Instant>) -> Self {
        let time_limit =
            deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        Self { time_limit, ..self }
    }
}
