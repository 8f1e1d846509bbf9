//! The model of one 3-D point in many views.

use numpy::PyReadonlyArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::as_rows;
use super::camera::Camera;
use super::spec::ModelSpec;
use crate::geometry::Pose;
use crate::linalg::*;
use crate::models::{self, PosedViews};

/// Of an entry of `R Rᵀ - I`. A rotation that was printed with three decimals passes.
const ROTATION_TOLERANCE: f64 = 2e-3;

/// Checks the argument `name`, whose rows are the twelve entries of a `[R | t]`.
pub(super) fn as_poses(name: &str, poses: &PyReadonlyArray2<f64>) -> PyResult<Vec<Pose>> {
    let as_pose = |(index, values): (usize, &[f64; 12])| {
        let pose = Pose {
            rotation: [0, 1, 2].map(|row| take(&values[4 * row..])),
            translation: [0, 1, 2].map(|row| values[4 * row + 3]),
        };
        let errors = sub(
            flat(product(pose.rotation, transpose(pose.rotation))),
            flat(IDENTITY),
        );
        let cause = if !values.iter().all(|value| value.is_finite()) {
            "it is not finite"
        } else if !errors.iter().all(|error| error.abs() <= ROTATION_TOLERANCE) {
            "its R is not orthonormal"
        } else if determinant(pose.rotation) < 0.0 {
            "its R is a reflection"
        } else {
            return Ok(pose);
        };
        Err(PyValueError::new_err(format!(
            "{name}[{index}] must be [R | t] with a rotation R, but {cause}"
        )))
    };
    as_rows(poses)?.iter().enumerate().map(as_pose).collect()
}

/// `cameras` has one entry, or one for each row of `poses`: the twelve entries of `[R | t]`.
#[pyfunction]
pub fn make_point_spec(
    cameras: Vec<PyRef<Camera>>,
    poses: PyReadonlyArray2<f64>,
) -> PyResult<ModelSpec> {
    let poses = as_poses("poses", &poses)?;
    let cameras = cameras.iter().map(|camera| camera.0.clone()).collect();
    let views = PosedViews::new(cameras, &poses);
    Ok(ModelSpec(models::ModelSpec::Point { views }))
}
