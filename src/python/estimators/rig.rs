//! The specs of the models of rigs, and of poses with a known vertical.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::camera::Camera;
use super::point::as_poses;
use super::spec::ModelSpec;
use crate::geometry::{self, RigCamera};
use crate::models::{self, Gravity, RigSpec, UprightSpec};

#[pyclass(frozen)]
pub struct Rig(geometry::Rig);

#[pymethods]
impl Rig {
    #[new]
    fn new(cameras: Vec<PyRef<Camera>>, cameras_from_rig: PyReadonlyArray2<f64>) -> PyResult<Self> {
        let poses = as_poses("cameras_from_rig", &cameras_from_rig)?;
        let make_camera =
            |(camera, pose): (&PyRef<Camera>, _)| RigCamera::new(camera.0.clone(), pose);
        Ok(Self(cameras.iter().zip(poses).map(make_camera).collect()))
    }

    fn make_absolute_pose_spec(&self) -> ModelSpec {
        ModelSpec(models::ModelSpec::Rig(RigSpec::AbsolutePose(
            self.0.clone(),
        )))
    }

    fn make_relative_pose_spec(&self, second: &Self) -> ModelSpec {
        let rigs = [self.0.clone(), second.0.clone()];
        ModelSpec(models::ModelSpec::Rig(RigSpec::RelativePose(rigs)))
    }
}

#[pyfunction]
pub fn make_upright_spec(base: &ModelSpec, directions: [[f64; 3]; 2]) -> ModelSpec {
    ModelSpec(models::ModelSpec::Upright(UprightSpec {
        base: Box::new(base.0.clone()),
        gravity: Gravity::new(directions),
    }))
}
