//! The engine's options from Python's.

use std::time::Duration;

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::as_rows;
use crate::ransac::{Method, Options};

/// The attributes of the Python layer's checked options.
#[derive(FromPyObject)]
pub struct Settings<'py> {
    threshold: Option<f64>,
    scores: Option<PyReadonlyArray1<'py, f64>>,
    sample_from: Option<PyReadonlyArray1<'py, bool>>,
    pairs: Option<PyReadonlyArray2<'py, i64>>,
    confidence: f64,
    max_iterations: Option<u64>,
    time_limit: Option<f64>,
    enough_inliers: Option<usize>,
    min_inliers: usize,
    max_false_alarms: f64,
    keep_initial: bool,
    method: String,
    seed: u64,
    pub(super) threads: Option<usize>,
    pub(super) report: Option<Py<PyAny>>,
}

impl Settings<'_> {
    /// Without the initial model, which needs its problem.
    pub(super) fn to_options(&self) -> PyResult<Options<'_>> {
        Ok(Options {
            threshold: self.threshold,
            scores: self
                .scores
                .as_ref()
                .map(|scores| scores.as_slice())
                .transpose()?,
            sample_from: self
                .sample_from
                .as_ref()
                .map(|mask| mask.as_slice())
                .transpose()?,
            pairs: self.pairs.as_ref().map(as_rows).transpose()?,
            confidence: self.confidence,
            max_iterations: self.max_iterations,
            time_limit: self
                .time_limit
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            enough_inliers: self.enough_inliers,
            min_inliers: self.min_inliers,
            max_false_alarms: self.max_false_alarms,
            initial: None,
            keep_initial: self.keep_initial,
            method: match self.method.as_str() {
                "classic" => Method::Classic,
                "preemptive" => Method::Preemptive,
                _ => Method::Auto,
            },
            seed: self.seed,
        })
    }
}
