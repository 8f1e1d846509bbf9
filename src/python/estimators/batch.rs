//! The estimation of many problems in one call, so that its threads do not contend for the GIL.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::arrays::as_point_sets;
use super::result::Estimate;
use super::settings::Settings;
use super::spec::{InitialModel, ModelSpec};
use crate::error::Error;
use crate::estimation::{self, Request};
use crate::models::Problem;
use crate::python::call::run;
use crate::ransac::Options;

/// The first arguments of `estimate_model`.
type Arguments<'py> = (
    Bound<'py, ModelSpec>,
    Vec<PyReadonlyArray2<'py, f64>>,
    Settings<'py>,
    Option<InitialModel<'py>>,
);

/// Errors number the problems from `first_index`.
#[pyfunction]
pub fn estimate_models<'py>(
    py: Python<'py>,
    problems: Vec<Arguments<'py>>,
    first_index: usize,
    threads: Option<usize>,
) -> PyResult<Vec<Estimate>> {
    let mut inputs = Vec::with_capacity(problems.len());
    for (spec, point_sets, settings, initial) in &problems {
        let (spec, point_sets) = (&spec.get().0, as_point_sets(point_sets)?);
        let problem = Problem {
            spec,
            point_sets: &point_sets,
        };
        let initial = (initial.as_ref()).map(|model| problem.pack_model(&model.to_estimate()));
        inputs.push((spec, point_sets, settings.to_options()?, initial));
    }
    let estimates = run(py, threads, None, |context| {
        let fit_context = context.serial_if(inputs.len() >= context.thread_count());
        context.map(inputs.len(), |index| {
            let (spec, point_sets, options, initial) = &inputs[index];
            let options = Options {
                initial: initial.as_deref(),
                ..*options
            };
            let request = Request {
                covariance: false,
                selects_model: false,
            };
            let problem = Problem { spec, point_sets };
            estimation::estimate_model(&fit_context, problem, &options, request).map_err(|error| {
                match error {
                    Error::Invalid(cause) => {
                        Error::Invalid(format!("problems[{}]: {cause}", first_index + index))
                    }
                    error => error,
                }
            })
        })
    })?;
    (estimates.into_iter())
        .map(|estimate| Estimate::new(py, estimate))
        .collect()
}
