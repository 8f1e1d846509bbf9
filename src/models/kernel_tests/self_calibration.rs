//! The scenes, the reference residuals and the kernel tests of two views with an unknown camera.

use nalgebra::{Isometry3, Point3, Vector3};

use super::{FISHEYE, PINHOLE, check_kernels, references};
use crate::geometry::{Camera, Distortion};
use crate::models::{ModelSpec, Problem, SelfCalibration};

const IMAGE_SIZE: [f64; 2] = [640.0, 480.0];

fn make_cameras(spec: &SelfCalibration, focal_length: f64, k1: f64) -> [Camera; 2] {
    [0, 1].map(|view| match spec.is_unknown[view] {
        true => Camera {
            distortion: Distortion::from_opencv(&[k1]),
            ..Camera::new_pinhole(focal_length, [319.5, 239.5])
        },
        false => spec.cameras[view].clone(),
    })
}

/// One data point. The optical axes are skew, so the motion is far from critical.
pub fn observe_point(spec: &SelfCalibration, world: Point3<f64>) -> Vec<Vec<f64>> {
    let pose = Isometry3::new(Vector3::new(-2.5, 0.3, 0.2), Vector3::new(0.25, 0.1, 0.05));
    let (moved, k1) = match spec.is_rotation {
        // One of the distortions that the solver samples, at this focal length.
        true => (pose.rotation * world, -0.15 * (500.0f64 / 640.0).powi(2)),
        false => (pose * world, 0.0),
    };
    (make_cameras(spec, 500.0, k1).iter().zip([world, moved]))
        .map(|(camera, point)| camera.project(point.into()).to_vec())
        .collect()
}

/// That of the calibrated model, with the cameras of `model`.
pub fn compute_reference_residual(
    spec: &SelfCalibration,
    problem: Problem,
    model: &[f64],
    index: usize,
) -> f64 {
    let cameras = make_cameras(spec, model[12], *model.get(13).unwrap_or(&0.0));
    let spec = &match spec.is_rotation {
        true => ModelSpec::Rotation { cameras },
        false => ModelSpec::Essential { cameras },
    };
    references::compute_reference_residual(Problem { spec, ..problem }, model, index)
}

fn check_spec(cameras: [Option<Camera>; 2], is_rotation: bool, tolerance: f64) {
    let spec = SelfCalibration::new(cameras, IMAGE_SIZE, is_rotation);
    check_kernels(ModelSpec::SelfCalibration(spec), 2, tolerance);
}

#[test]
fn focal_rotation_kernels_match_scalar_reference() {
    check_spec([None, None], true, 0.0);
}

#[test]
fn shared_focal_essential_kernels_match_scalar_reference() {
    check_spec([None, None], false, 0.0);
}

#[test]
fn first_focal_essential_kernels_match_scalar_reference() {
    check_spec([None, Some(PINHOLE)], false, 0.0);
}

#[test]
fn second_focal_essential_kernels_match_scalar_reference() {
    check_spec([Some(FISHEYE), None], false, 0.01);
}
