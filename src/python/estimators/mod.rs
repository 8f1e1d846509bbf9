//! Bindings for the estimators, their solvers and cameras.

pub(super) mod arrays;
mod batch;
pub(super) mod camera;
mod custom;
mod fit;
mod point;
mod registration;
mod result;
mod rig;
mod settings;
mod solvers;
mod spec;

use pyo3::prelude::*;

/// The number of threads of a call with this option.
#[pyfunction]
fn threads_available(threads: Option<usize>) -> usize {
    crate::runtime::Context::new(threads).thread_count()
}

#[pyfunction]
fn compute_required_samples(success_probability: f64, confidence: f64) -> f64 {
    crate::ransac::search::termination::compute_required_samples(success_probability, confidence)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<camera::Camera>()?;
    module.add_class::<registration::Registration>()?;
    module.add_class::<result::Estimate>()?;
    module.add_class::<rig::Rig>()?;
    module.add_class::<solvers::Solver>()?;
    module.add_class::<spec::ModelSpec>()?;
    module.add_function(wrap_pyfunction!(compute_required_samples, module)?)?;
    module.add_function(wrap_pyfunction!(threads_available, module)?)?;
    module.add_function(wrap_pyfunction!(camera::triangulate, module)?)?;
    module.add_function(wrap_pyfunction!(camera::triangulate_with_cameras, module)?)?;
    module.add_function(wrap_pyfunction!(point::make_point_spec, module)?)?;
    module.add_function(wrap_pyfunction!(camera::transform_points, module)?)?;
    module.add_function(wrap_pyfunction!(camera::recover_pose, module)?)?;
    module.add_function(wrap_pyfunction!(batch::estimate_models, module)?)?;
    module.add_function(wrap_pyfunction!(fit::estimate_model, module)?)?;
    module.add_function(wrap_pyfunction!(fit::estimate_instances, module)?)?;
    module.add_function(wrap_pyfunction!(registration::register_point_sets, module)?)?;
    module.add_function(wrap_pyfunction!(rig::make_upright_spec, module)?)?;
    custom::register(module)?;
    module.add_function(wrap_pyfunction!(solvers::solve, module)?)
}
