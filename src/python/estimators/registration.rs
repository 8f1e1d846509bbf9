//! The entry to correspondence-free registration.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::as_point_sets;
use super::result::Estimate;
use super::settings::Settings;
use super::spec::{InitialModel, ModelSpec};
use crate::estimation::{self, Request};
use crate::models::Problem;
use crate::python::call::run;
use crate::ransac::Options;

#[pyclass(frozen, get_all)]
pub struct Registration {
    estimate: Py<Estimate>,
    pairs: Py<PyArray2<i64>>,
    distinct_counts: [usize; 2],
    required_iterations: Option<f64>,
}

#[pyfunction]
pub fn register_point_sets<'py>(
    py: Python<'py>,
    spec: &ModelSpec,
    point_sets: [PyReadonlyArray2<'py, f64>; 2],
    settings: Settings<'py>,
    initial: Option<InitialModel<'py>>,
    covariance: bool,
) -> PyResult<Registration> {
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
        ..Request::default()
    };
    let result = run(py, settings.threads, settings.report.as_ref(), |context| {
        estimation::register_point_sets(context, problem, &options, request)
    })?;
    let indices = result.pairs.as_flattened().iter().copied().map(i64::from);
    Ok(Registration {
        estimate: Py::new(py, Estimate::new(py, result.estimate)?)?,
        pairs: (PyArray1::from_iter(py, indices).reshape([result.pairs.len(), 2])?).unbind(),
        distinct_counts: result.distinct_counts,
        required_iterations: result.required_iterations,
    })
}
