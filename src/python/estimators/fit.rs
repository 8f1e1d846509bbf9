//! The entries to the estimation of one model, and of several instances.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::arrays::as_point_sets;
use super::result::Estimate;
use super::settings::Settings;
use super::spec::{InitialModel, ModelSpec};
use crate::estimation::{self, Request};
use crate::models::Problem;
use crate::python::call::run;
use crate::ransac::Options;

#[pyfunction]
pub fn estimate_model<'py>(
    py: Python<'py>,
    spec: &ModelSpec,
    point_sets: Vec<PyReadonlyArray2<'py, f64>>,
    settings: Settings<'py>,
    initial: Option<InitialModel<'py>>,
    covariance: bool,
    selects_model: bool,
) -> PyResult<Estimate> {
    let problem = Problem {
        spec: &spec.0,
        point_sets: &as_point_sets(&point_sets)?,
    };
    let initial = initial.map(|model| problem.pack_model(&model.to_estimate()));
    let options = Options {
        initial: initial.as_deref(),
        ..settings.to_options()?
    };
    let request = Request {
        covariance,
        selects_model,
    };
    let estimate = run(py, settings.threads, settings.report.as_ref(), |context| {
        estimation::estimate_model(context, problem, &options, request)
    })?;
    Estimate::new(py, estimate)
}

#[pyfunction]
pub fn estimate_instances<'py>(
    py: Python<'py>,
    spec: &ModelSpec,
    point_sets: Vec<PyReadonlyArray2<'py, f64>>,
    settings: Settings<'py>,
    max_instances: usize,
) -> PyResult<Vec<Estimate>> {
    let problem = Problem {
        spec: &spec.0,
        point_sets: &as_point_sets(&point_sets)?,
    };
    let options = settings.to_options()?;
    let estimates = run(py, settings.threads, settings.report.as_ref(), |context| {
        estimation::estimate_instances(context, problem, &options, max_instances)
    })?;
    estimates
        .into_iter()
        .map(|estimate| Estimate::new(py, estimate))
        .collect()
}
