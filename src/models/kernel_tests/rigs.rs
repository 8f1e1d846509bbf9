//! The scenes and the reference residuals of rigs, and the kernel tests of rigs and upright poses.

use nalgebra::{Isometry3, Matrix3, Point3, Rotation3, Vector3};

use super::{FISHEYE, PINHOLE, check_kernels, references};
use crate::geometry::{Pose, Rig, RigCamera};
use crate::models::{Gravity, ModelSpec, Problem, RigSpec, UprightSpec};
use crate::ransac::data::finite::PointSet;

fn make_rig() -> Rig {
    let make_camera = |(camera, yaw, translation)| {
        let rotation = Rotation3::new(Vector3::new(0.0, yaw, 0.0))
            .into_inner()
            .into();
        RigCamera::new(
            camera,
            Pose {
                rotation,
                translation,
            },
        )
    };
    let cameras = [
        (PINHOLE, 0.1, [0.2, -0.8, 0.1]),
        (FISHEYE, -0.1, [-0.1, 0.9, 0.3]),
    ];
    cameras.map(make_camera).into()
}

fn get_rigs(spec: &RigSpec) -> [&Rig; 2] {
    match spec {
        RigSpec::AbsolutePose(rig) => [rig; 2],
        RigSpec::RelativePose(rigs) => rigs.each_ref(),
    }
}

fn get_camera_from_rig(camera: &RigCamera) -> Isometry3<f64> {
    let rotation = Rotation3::from_matrix_unchecked(Matrix3::from(camera.rig_from_camera));
    Isometry3::from_parts(
        (rotation * -Vector3::from(camera.center)).into(),
        rotation.into(),
    )
}

/// One data point. The signs of the coordinates of `world` select its cameras.
pub fn observe_point(spec: &RigSpec, world: Point3<f64>, pose: Isometry3<f64>) -> Vec<Vec<f64>> {
    let observe = |view: usize, point: Point3<f64>| {
        let index = usize::from(world[view] > 0.0);
        let camera = &get_rigs(spec)[view][index];
        let [x, y] = camera
            .camera
            .project((get_camera_from_rig(camera) * point).into());
        vec![x, y, index as f64]
    };
    match spec {
        RigSpec::AbsolutePose(_) => {
            vec![observe(0, pose * world), world.coords.as_slice().to_vec()]
        }
        RigSpec::RelativePose(_) => vec![observe(0, world), observe(1, pose * world)],
    }
}

/// That of the data point's own cameras, under their own pose.
pub fn compute_reference_residual(
    spec: &RigSpec,
    problem: Problem,
    model: &[f64],
    index: usize,
) -> f64 {
    let points = [0, 1].map(|set| problem.point_sets[set].get_point(index));
    let get_camera = |view: usize| &get_rigs(spec)[view][points[view][2] as usize];
    let rotation = Rotation3::from_matrix_unchecked(Matrix3::from_row_slice(&model[..9]));
    let translation = Vector3::from_column_slice(&model[9..12]) / *model.get(12).unwrap_or(&1.0);
    let pose = Isometry3::from_parts(translation.into(), rotation.into());
    let (single, pose, dimensions) = match spec {
        RigSpec::AbsolutePose(_) => {
            let camera = get_camera(0).camera.clone();
            (
                ModelSpec::AbsolutePose { camera },
                get_camera_from_rig(get_camera(0)) * pose,
                [2, 3],
            )
        }
        RigSpec::RelativePose(_) => {
            let [first, second] = [0, 1].map(|view| get_camera_from_rig(get_camera(view)));
            let cameras = [0, 1].map(|view| get_camera(view).camera.clone());
            (
                ModelSpec::Essential { cameras },
                second * pose * first.inverse(),
                [2, 2],
            )
        }
    };
    let problem = Problem {
        spec: &single,
        point_sets: &[0, 1].map(|set| PointSet {
            coordinates: &points[set][..dimensions[set]],
            dimensions: dimensions[set],
        }),
    };
    let rows = pose.rotation.to_rotation_matrix().transpose().into_inner();
    let values = [rows.as_slice(), pose.translation.vector.as_slice()].concat();
    references::compute_reference_residual(problem, &values, 0)
}

#[test]
fn rig_absolute_pose_kernels_match_scalar_reference() {
    check_kernels(ModelSpec::Rig(RigSpec::AbsolutePose(make_rig())), 2, 0.02);
}

#[test]
fn rig_relative_pose_kernels_match_scalar_reference() {
    check_kernels(
        ModelSpec::Rig(RigSpec::RelativePose([make_rig(), make_rig()])),
        2,
        0.02,
    );
}

#[test]
fn upright_pose_kernels_match_scalar_reference() {
    // The axis of the scene's rotation is the same in both frames.
    let gravity = Gravity::new([[0.03, 0.28, 0.05]; 2]);
    let cameras = [PINHOLE; 2];
    for base in [
        ModelSpec::AbsolutePose { camera: PINHOLE },
        ModelSpec::Essential { cameras },
    ] {
        let base = Box::new(base);
        check_kernels(ModelSpec::Upright(UprightSpec { base, gravity }), 2, 0.0);
    }
}
