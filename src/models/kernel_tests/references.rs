//! Each model's residual from its definition, in the caller's coordinates. The algebra is
//! nalgebra's, so that nothing is shared with the kernels.

use nalgebra::{DMatrix, DVector, Matrix3, Matrix3x2, Vector2, Vector3};

use crate::geometry::Camera;
use crate::models::{ModelSpec, Problem};

/// The residual of data point `index` under a denormalized model; infinite behind a camera.
pub fn compute_reference_residual(problem: Problem, model: &[f64], index: usize) -> f64 {
    let get_point =
        |set: usize| DVector::from_column_slice(problem.point_sets[set].get_point(index));
    let get_pixel = |set: usize| Vector2::from(problem.get_points::<2>(set)[index]);
    let get_vector = |start, length| DVector::from_column_slice(&model[start..][..length]);
    let get_matrix = || Matrix3::from_row_slice(&model[..9]);
    let get_translation = || Vector3::from_column_slice(&model[9..12]);
    let get_camera_point =
        || get_matrix() * Vector3::from(problem.get_points::<3>(1)[index]) + get_translation();
    let (point, dimensions) = (get_point(0), problem.point_sets[0].dimensions);
    match problem.spec.get_base() {
        ModelSpec::Upright(_) => unreachable!(),
        ModelSpec::Rig(spec) => {
            super::rigs::compute_reference_residual(spec, problem, model, index)
        }
        ModelSpec::SelfCalibration(spec) => {
            super::self_calibration::compute_reference_residual(spec, problem, model, index)
        }
        ModelSpec::Line => {
            let offset = point - get_vector(0, dimensions);
            let length = offset.dot(&get_vector(dimensions, dimensions).normalize());
            (offset.norm_squared() - length * length).max(0.0).sqrt()
        }
        ModelSpec::Plane { .. } => {
            (get_vector(0, 3).dot(&point) + model[3]).abs() / get_vector(0, 3).norm()
        }
        ModelSpec::Sphere { .. } => {
            (point.metric_distance(&get_vector(0, dimensions)) - model[dimensions]).abs()
        }
        ModelSpec::Cylinder { .. } => {
            ((point - get_vector(0, 3)).cross(&get_vector(3, 3)).norm() - model[6]).abs()
        }
        ModelSpec::Ellipse { .. } => {
            let local = nalgebra::Rotation2::new(-model[4])
                * (get_pixel(0) - Vector2::new(model[0], model[1]));
            let compute_distance = |anomaly: f64| {
                (local.abs() - Vector2::new(model[2] * anomaly.cos(), model[3] * anomaly.sin()))
                    .norm()
            };
            // The distance has one minimum in the point's own quadrant.
            let (mut low, mut high) = (0.0, std::f64::consts::FRAC_PI_2);
            for _ in 0..60 {
                let [left, right] = [0.4, 0.6].map(|fraction| low + fraction * (high - low));
                match compute_distance(left) < compute_distance(right) {
                    true => high = right,
                    false => low = left,
                }
            }
            compute_distance(low)
        }
        ModelSpec::Rigid
        | ModelSpec::Similarity
        | ModelSpec::Affine
        | ModelSpec::Homography { .. } => {
            let transform = DMatrix::from_row_slice(dimensions + 1, dimensions + 1, model);
            let image = transform * point.push(1.0);
            (image.rows(0, dimensions) / image[dimensions]).metric_distance(&get_point(1))
        }
        ModelSpec::RayHomography { cameras } => {
            let [first, second] = (cameras.each_ref())
                .map(|camera| Matrix3::from(camera.get_intrinsic_matrix()).transpose());
            let between_rays = second.try_inverse().unwrap() * get_matrix() * first;
            let ray = between_rays * unproject_pixel(&cameras[0], get_pixel(0));
            compute_reprojection_error(&cameras[1], ray, get_pixel(1))
        }
        ModelSpec::Point { views } => {
            let view = get_point(1)[0] as usize;
            let offset = Vector3::from_column_slice(model) - Vector3::from(views.get_center(view));
            let point = Matrix3::from(views.get_rotation(view)).transpose() * offset;
            compute_reprojection_error(views.get_camera(view), point, get_pixel(0))
        }
        ModelSpec::Rotation { cameras } => {
            let ray = get_matrix() * unproject_pixel(&cameras[0], get_pixel(0));
            compute_reprojection_error(&cameras[1], ray, get_pixel(1))
        }
        ModelSpec::Fundamental { .. } => compute_sampson_distance(
            |first, second| second.push(1.0).dot(&(get_matrix() * first.push(1.0))),
            [get_pixel(0), get_pixel(1)],
        ),
        ModelSpec::Essential { cameras } => {
            let (rotation, translation) = (get_matrix(), get_translation());
            let get_rays = |first, second| {
                let rotated = rotation * unproject_pixel(&cameras[0], first);
                [rotated, unproject_pixel(&cameras[1], second)]
            };
            let [ray1, ray2] = get_rays(get_pixel(0), get_pixel(1));
            let system = Matrix3x2::from_columns(&[-ray1, ray2]);
            let depths = system.pseudo_inverse(0.0).unwrap() * translation;
            let compute_coplanarity = |first, second| {
                let [ray1, ray2] = get_rays(first, second);
                ray2.dot(&translation.cross(&ray1))
            };
            match depths.min() > 0.0 {
                true => compute_sampson_distance(compute_coplanarity, [get_pixel(0), get_pixel(1)]),
                false => f64::INFINITY,
            }
        }
        ModelSpec::AbsolutePose { camera } => {
            compute_reprojection_error(camera, get_camera_point(), get_pixel(0))
        }
        ModelSpec::FocalPose { image_size } => {
            let camera = Camera::new_pinhole(model[12], image_size.map(|side| (side - 1.0) / 2.0));
            compute_reprojection_error(&camera, get_camera_point(), get_pixel(0))
        }
    }
}

/// With a depth of 1.
fn unproject_pixel(camera: &Camera, pixel: Vector2<f64>) -> Vector3<f64> {
    let ray = Vector3::from(camera.unproject(pixel.into()));
    ray / ray.z
}

fn compute_reprojection_error(camera: &Camera, point: Vector3<f64>, pixel: Vector2<f64>) -> f64 {
    match point.z > 0.0 {
        true => Vector2::from(camera.project(point.into())).metric_distance(&pixel),
        false => f64::INFINITY,
    }
}

/// A constraint's value over the norm of its gradient, which central differences give.
fn compute_sampson_distance(
    constraint: impl Fn(Vector2<f64>, Vector2<f64>) -> f64,
    [first, second]: [Vector2<f64>; 2],
) -> f64 {
    let mut squared_gradient = 0.0;
    for step in [Vector2::new(0.5, 0.0), Vector2::new(0.0, 0.5)] {
        squared_gradient += (constraint(first + step, second) - constraint(first - step, second))
            .powi(2)
            + (constraint(first, second + step) - constraint(first, second - step)).powi(2);
    }
    constraint(first, second).abs() / squared_gradient.sqrt()
}
