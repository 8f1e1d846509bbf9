//! An estimate as a Python object.

use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;

use super::arrays::{PoseArrays, to_array, to_pose_arrays};
use crate::estimation::{self, Configuration, Degeneracy};
use crate::models::Matrix;
use crate::ransac::Status;

#[pyclass(frozen, get_all)]
pub struct Estimate {
    status: &'static str,
    model: Option<Py<PyArray2<f64>>>,
    poses: Vec<PoseArrays>,
    focal_length: Option<f64>,
    radial_distortion: Option<f64>,
    residuals: Py<PyArray1<f64>>,
    threshold: f64,
    inlier_count: usize,
    usable_count: usize,
    iterations: u64,
    confidence: f64,
    log10_false_alarms: f64,
    is_focal_length_undetermined: bool,
    is_scale_undetermined: bool,
    has_metric_scale: Option<bool>,
    covariance: Option<Py<PyArray2<f64>>>,
    configuration: Option<&'static str>,
    parallax_degrees: Option<f64>,
}

impl Estimate {
    pub fn new(py: Python, estimate: estimation::Estimate) -> PyResult<Self> {
        let (fit, model) = (estimate.fit, estimate.model.as_ref());
        let convert = |matrix: Option<&Matrix>| {
            (matrix.map(|matrix| to_array(py, matrix).map(Bound::unbind))).transpose()
        };
        let covariance = (estimate.covariance).map(|rows| Matrix {
            column_count: 6,
            entries: rows.as_flattened().to_vec(),
        });
        let covariance = covariance.or(estimate.point_covariance.map(Matrix::from_3x3));
        let poses = model.iter().flat_map(|model| &model.poses);
        Ok(Self {
            status: match fit.status {
                Status::Ok => "ok",
                Status::TooFew => "too_few",
                Status::Degenerate => "degenerate",
                Status::NoConsensus => "no_consensus",
            },
            model: convert(model.map(|model| &model.matrix))?,
            poses: poses
                .map(|pose| to_pose_arrays(py, pose))
                .collect::<PyResult<_>>()?,
            focal_length: model.and_then(|model| model.focal_length),
            radial_distortion: model.and_then(|model| model.radial_distortion),
            residuals: PyArray1::from_vec(py, fit.residuals).unbind(),
            threshold: fit.threshold,
            inlier_count: fit.inlier_count,
            usable_count: fit.usable_count,
            iterations: fit.iterations,
            confidence: fit.confidence,
            log10_false_alarms: fit.log10_false_alarms,
            is_focal_length_undetermined: estimate.degeneracy == Degeneracy::FocalLength,
            is_scale_undetermined: estimate.degeneracy == Degeneracy::Scale,
            has_metric_scale: estimate.has_metric_scale,
            covariance: convert(covariance.as_ref())?,
            configuration: estimate
                .configuration
                .map(|configuration| match configuration {
                    Configuration::General => "general",
                    Configuration::Planar => "planar",
                    Configuration::Rotation => "rotation",
                }),
            parallax_degrees: estimate.parallax_degrees,
        })
    }
}
