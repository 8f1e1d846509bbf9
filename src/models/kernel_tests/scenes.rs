//! Synthetic data for each model, with an extent of some hundreds of units.

use nalgebra::{Isometry3, Point3, Vector3};

use crate::geometry::{Camera, Pose};
use crate::linalg::IDENTITY;
use crate::models::{ModelSpec, PosedViews};
use crate::ransac::SampleBatch;
use crate::runtime::Random;
use crate::simd::table::BLOCK;

/// Not a whole number of blocks. The first `EXACT_COUNT` data points have no noise, and the last
/// third are outliers.
pub const POINT_COUNT: usize = 301;
pub const EXACT_COUNT: usize = 128;

/// The coordinates of each point set. `dimensions` are those of the first.
pub fn generate_point_sets(spec: &ModelSpec, dimensions: usize) -> Vec<Vec<f64>> {
    let mut random = Random::new(3, 0);
    let mut sets = Vec::new();
    for index in 0..POINT_COUNT {
        let uniform = [(); 3].map(|()| 2.0 * random.next_uniform() - 1.0);
        let mut points = generate_exact_points(spec, dimensions, uniform);
        let amplitude = match index {
            ..EXACT_COUNT => 0.0,
            _ if 3 * index < 2 * POINT_COUNT => 1.0,
            _ => 50.0,
        };
        // The last coordinate of a rig's point is the index of its camera.
        for value in points[0].iter_mut().take(dimensions) {
            *value += amplitude * (2.0 * random.next_uniform() - 1.0);
        }
        sets.resize(points.len(), Vec::new());
        for (set, point) in sets.iter_mut().zip(points) {
            set.extend(point);
        }
    }
    sets
}

/// One data point, from three numbers in `[-1, 1]`.
fn generate_exact_points(spec: &ModelSpec, dimensions: usize, uniform: [f64; 3]) -> Vec<Vec<f64>> {
    let [x, y, z] = uniform;
    let mut point = Point3::from(uniform) * 200.0;
    let mut axis = Vector3::new(0.05, -0.1, 0.2);
    if dimensions == 2 {
        (point.z, axis.x, axis.y) = (0.0, 0.0, 0.0);
    }
    let motion = Isometry3::new(Vector3::new(30.0, -20.0, 50.0), axis);
    let truncate = |point: Point3<f64>| point.coords.as_slice()[..dimensions].to_vec();
    let transform = |distorted: Point3<f64>| vec![truncate(point), truncate(motion * distorted)];

    // The disparity of over 110 px keeps every outlier in front of both cameras.
    let world = Point3::new(2.0 * x, 2.0 * y, 7.0 + 2.0 * z);
    let pose = Isometry3::new(Vector3::new(-2.5, 0.3, 0.2), Vector3::new(0.03, 0.28, 0.05));
    let project = |camera: &Camera, point: Point3<f64>| camera.project(point.into()).to_vec();
    let project_twice = |cameras: [&Camera; 2], first, second| {
        vec![project(cameras[0], first), project(cameras[1], second)]
    };
    let pinhole = Camera::new_pinhole(500.0, [319.5, 239.5]);
    let observe = |camera| {
        vec![
            project(camera, pose * world),
            world.coords.as_slice().to_vec(),
        ]
    };
    match spec.get_base() {
        ModelSpec::Upright(_) => unreachable!(),
        ModelSpec::Rig(spec) => super::rigs::observe_point(spec, world, pose),
        ModelSpec::SelfCalibration(spec) => super::self_calibration::observe_point(spec, world),
        ModelSpec::Line => vec![truncate(motion * Point3::new(point.x, 0.0, 0.0))],
        ModelSpec::Plane { .. } => vec![truncate(motion * Point3::new(point.x, point.y, 0.0))],
        ModelSpec::Sphere { .. } => vec![truncate(motion * (point / point.coords.norm() * 200.0))],
        ModelSpec::Cylinder { .. } | ModelSpec::Ellipse { .. } => {
            let (sin, cos) = (3.0 * x).sin_cos();
            let minor = if dimensions == 2 { 130.0 } else { 200.0 };
            let point = Point3::new(200.0 * cos, minor * sin, point.z);
            vec![truncate(motion * point)]
        }
        ModelSpec::Rigid => transform(point),
        ModelSpec::Similarity => transform(point * 1.3),
        ModelSpec::Affine => transform(point + Vector3::new(0.3 * point.y, 0.2 * point.y, 0.0)),
        ModelSpec::Homography { .. } => {
            let planar = Point3::new(world.x, world.y, 7.0);
            project_twice([&pinhole; 2], planar, pose * planar)
        }
        ModelSpec::RayHomography { cameras } => {
            let planar = Point3::new(world.x, world.y, 7.0);
            project_twice(cameras.each_ref(), planar, pose * planar)
        }
        ModelSpec::Point { views } => {
            let view = ((x + 1.0) / 2.0 * POINT_COUNT as f64) as usize;
            let point = Point3::new(1.0, 0.5, 7.0) - Vector3::from(views.get_center(view));
            vec![project(views.get_camera(view), point), vec![view as f64]]
        }
        ModelSpec::Rotation { cameras } => {
            project_twice(cameras.each_ref(), world, pose.rotation * world)
        }
        ModelSpec::Fundamental { .. } => project_twice([&pinhole; 2], world, pose * world),
        ModelSpec::Essential { cameras } => project_twice(cameras.each_ref(), world, pose * world),
        ModelSpec::AbsolutePose { camera } => observe(camera),
        ModelSpec::FocalPose { .. } => observe(&pinhole),
    }
}

/// Parallel views from random positions.
pub fn make_posed_views(camera: Camera) -> PosedViews {
    let mut random = Random::new(4, 0);
    let make_pose = |_| Pose {
        rotation: IDENTITY,
        translation: [(); 3].map(|()| 6.0 * random.next_uniform() - 3.0),
    };
    PosedViews::new(
        vec![camera],
        &(0..POINT_COUNT).map(make_pose).collect::<Vec<_>>(),
    )
}

/// Sample `i` holds the data points from `i * sample_size` on.
pub fn make_consecutive_samples(sample_count: usize, sample_size: usize) -> SampleBatch {
    let mut indices = vec![[0; BLOCK]; sample_count.div_ceil(BLOCK) * sample_size];
    for index in 0..sample_count * sample_size {
        let (sample, slot) = (index / sample_size, index % sample_size);
        indices[sample / BLOCK * sample_size + slot][sample % BLOCK] = index as u32;
    }
    SampleBatch {
        sample_count,
        indices,
    }
}
