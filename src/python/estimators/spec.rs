//! The registry of models, and a model's result, as Python classes.

use numpy::{PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::camera::Camera;
use crate::models::{self, FundamentalSolver, Matrix, Mirroring, ModelEstimate, NormalCone};

#[pyclass(frozen)]
pub struct ModelSpec(pub models::ModelSpec);

#[pymethods]
impl ModelSpec {
    #[staticmethod]
    fn line() -> Self {
        Self(models::ModelSpec::Line)
    }

    /// `normal_cone` is an axis and a half-angle in radians.
    #[staticmethod]
    fn plane(normal_cone: Option<([f64; 3], f64)>) -> Self {
        let normal_cone = normal_cone.map(|(axis, radians)| NormalCone::new(axis, radians));
        Self(models::ModelSpec::Plane { normal_cone })
    }

    #[staticmethod]
    fn sphere(min_radius: f64, max_radius: f64) -> Self {
        Self(models::ModelSpec::Sphere {
            radius_range: [min_radius, max_radius],
        })
    }

    #[staticmethod]
    fn cylinder(min_radius: f64, max_radius: f64) -> Self {
        Self(models::ModelSpec::Cylinder {
            radius_range: [min_radius, max_radius],
        })
    }

    #[staticmethod]
    fn ellipse(min_radius: f64, max_radius: f64) -> Self {
        Self(models::ModelSpec::Ellipse {
            radius_range: [min_radius, max_radius],
        })
    }

    #[staticmethod]
    fn rigid() -> Self {
        Self(models::ModelSpec::Rigid)
    }

    #[staticmethod]
    fn similarity() -> Self {
        Self(models::ModelSpec::Similarity)
    }

    #[staticmethod]
    fn affine() -> Self {
        Self(models::ModelSpec::Affine)
    }

    #[staticmethod]
    fn homography(allow_mirror: Option<bool>) -> Self {
        let mirroring = match allow_mirror {
            None => Mirroring::IfEvident,
            Some(true) => Mirroring::Allowed,
            Some(false) => Mirroring::Forbidden,
        };
        Self(models::ModelSpec::Homography { mirroring })
    }

    #[staticmethod]
    fn ray_homography(camera1: &Camera, camera2: &Camera) -> Self {
        Self(models::ModelSpec::RayHomography {
            cameras: [camera1.0.clone(), camera2.0.clone()],
        })
    }

    #[staticmethod]
    fn fundamental(uses_eight_points: bool) -> Self {
        let solver = match uses_eight_points {
            true => FundamentalSolver::EightPoint,
            false => FundamentalSolver::SevenPoint,
        };
        Self(models::ModelSpec::Fundamental { solver })
    }

    #[staticmethod]
    fn rotation(camera1: &Camera, camera2: &Camera) -> Self {
        Self(models::ModelSpec::Rotation {
            cameras: [camera1.0.clone(), camera2.0.clone()],
        })
    }

    #[staticmethod]
    fn essential(camera1: &Camera, camera2: &Camera) -> Self {
        Self(models::ModelSpec::Essential {
            cameras: [camera1.0.clone(), camera2.0.clone()],
        })
    }

    #[staticmethod]
    fn self_calibration(
        camera1: Option<&Camera>,
        camera2: Option<&Camera>,
        image_size: [f64; 2],
        is_rotation: bool,
    ) -> Self {
        let cameras = [camera1, camera2].map(|camera| camera.map(|camera| camera.0.clone()));
        let spec = models::SelfCalibration::new(cameras, image_size, is_rotation);
        Self(models::ModelSpec::SelfCalibration(spec))
    }

    #[staticmethod]
    fn absolute_pose(camera: &Camera) -> Self {
        Self(models::ModelSpec::AbsolutePose {
            camera: camera.0.clone(),
        })
    }

    #[staticmethod]
    fn focal_pose(image_size: [f64; 2]) -> Self {
        Self(models::ModelSpec::FocalPose { image_size })
    }
}

/// The attributes of the Python layer's `InitialModel`.
#[derive(FromPyObject)]
pub struct InitialModel<'py> {
    matrix: PyReadonlyArray2<'py, f64>,
    pose: Option<PyReadonlyArray2<'py, f64>>,
    focal_length: Option<f64>,
    radial_distortion: Option<f64>,
}

impl InitialModel<'_> {
    pub fn to_estimate(&self) -> ModelEstimate {
        let to_matrix = |array: &PyReadonlyArray2<f64>| Matrix {
            column_count: array.shape()[1],
            entries: array.as_array().iter().copied().collect(),
        };
        ModelEstimate {
            matrix: to_matrix(&self.matrix),
            poses: self.pose.iter().map(to_matrix).collect(),
            focal_length: self.focal_length,
            radial_distortion: self.radial_distortion,
        }
    }
}
