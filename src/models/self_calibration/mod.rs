//! Two views with an unknown focal length: a pinhole with square pixels, and its principal point in
//! the middle of the image.
//!
//! The denormalized parameters are the pose's twelve values, the focal length in pixels, and for a
//! rotation OpenCV's `k1`. Rows hold the rays of a *nominal* camera, whose focal length is the
//! longer side of the image.

mod focal_essential;
mod focal_rotation;

use super::camera_model::{GenericCamera, PinholeCamera};
use super::focal_pose::FOCAL_RANGE;
use super::problem::Problem;
use super::spec::{ModelEstimate, ModelSpec};
use crate::geometry::Camera;
use crate::linalg::*;
use crate::ransac::{Estimator, NormalizedPoints};
use focal_essential::FocalEssential;
use focal_rotation::FocalRotation;

#[derive(Clone)]
pub struct SelfCalibration {
    /// The given cameras, and the nominal one for the views of `is_unknown`, which share it.
    pub cameras: [Camera; 2],
    pub is_unknown: [bool; 2],
    /// Whether the views have one center. Both cameras are then unknown.
    pub is_rotation: bool,
}

impl SelfCalibration {
    /// The index of the focal length among the denormalized parameters.
    pub const FOCAL_INDEX: usize = 12;

    pub fn new(cameras: [Option<Camera>; 2], image_size: [f64; 2], is_rotation: bool) -> Self {
        let center = image_size.map(|side| (side - 1.0) / 2.0);
        let nominal = Camera::new_pinhole(image_size[0].max(image_size[1]), center);
        Self {
            is_unknown: cameras.each_ref().map(Option::is_none),
            cameras: cameras.map(|camera| camera.unwrap_or(nominal.clone())),
            is_rotation,
        }
    }

    pub fn get_nominal_focal_length(&self) -> f64 {
        self.cameras[usize::from(self.is_unknown[1])].focal[0]
    }

    /// Without the estimated distortion.
    fn make_cameras(&self, focal_length: f64) -> [Camera; 2] {
        [0, 1].map(|view| match self.is_unknown[view] {
            true => Camera::new_pinhole(focal_length, self.cameras[view].center),
            false => self.cameras[view].clone(),
        })
    }

    /// Whether the focal length in `values` is near the shortest allowed, with a field of view over
    /// 147°. The refinement ends there if no focal length explains the data.
    pub fn is_at_focal_limit(&self, values: &[f64]) -> bool {
        values[Self::FOCAL_INDEX] < 1.5 * FOCAL_RANGE[0] * self.get_nominal_focal_length()
    }

    /// The same model with a known `focal_length` and no distortion.
    pub fn to_calibrated(&self, focal_length: f64) -> ModelSpec {
        let cameras = self.make_cameras(focal_length);
        match self.is_rotation {
            true => ModelSpec::Rotation { cameras },
            false => ModelSpec::Essential { cameras },
        }
    }

    pub fn make_estimator<'a>(
        &'a self,
        points: [NormalizedPoints<'a, 2>; 2],
    ) -> Box<dyn Estimator + 'a> {
        if self.is_rotation {
            return Box::new(FocalRotation::new(points, &self.cameras[0]));
        }
        match self.cameras.iter().all(Camera::is_ideal_pinhole) {
            true => Box::new(FocalEssential::new(points, self, PinholeCamera::new)),
            false => Box::new(FocalEssential::new(points, self, GenericCamera::new)),
        }
    }

    pub fn unpack_model(&self, values: &[f64]) -> ModelEstimate {
        let focal_length = values[Self::FOCAL_INDEX];
        ModelEstimate {
            focal_length: Some(focal_length),
            radial_distortion: values.get(Self::FOCAL_INDEX + 1).copied(),
            ..self.to_calibrated(focal_length).unpack_model(values)
        }
    }

    /// The inverse of [`Self::unpack_model`], for a model that may lack its focal length.
    pub fn pack_model(&self, problem: Problem, model: &ModelEstimate) -> Vec<f64> {
        let focal_length = model
            .focal_length
            .unwrap_or_else(|| match self.is_rotation {
                true => self.find_rotation_focal_length(matrix(&model.matrix.entries)),
                false => self.get_nominal_focal_length(),
            });
        let spec = &self.to_calibrated(focal_length);
        let mut values = Problem { spec, ..problem }.pack_model(model);
        values.resize(Self::FOCAL_INDEX, 0.0);
        values.push(focal_length);
        values.extend(
            self.is_rotation
                .then(|| model.radial_distortion.unwrap_or(0.0)),
        );
        values
    }

    /// The focal length at which a `homography` between undistorted pixels is nearest to a rotation.
    pub fn find_rotation_focal_length(&self, homography: Mat3) -> f64 {
        const GRID_SIZE: usize = 32;
        // For a unit determinant, the squared norm is smallest at a rotation.
        let compute_cost = |log_focal: f64| {
            let cameras = self.make_cameras(log_focal.exp());
            let [first, second] = cameras.each_ref().map(Camera::get_intrinsic_matrix);
            let between_rays = product(invert(second), product(homography, first));
            let entries = flat(between_rays);
            dot(entries, entries) / determinant(between_rays).cbrt().powi(2)
        };
        let [mut low, mut high] = scale(FOCAL_RANGE, self.get_nominal_focal_length()).map(f64::ln);
        // Each grid search narrows the interval to two cells: to 4e-7 after six.
        for _ in 0..6 {
            let step = (high - low) / GRID_SIZE as f64;
            let grid = (1..GRID_SIZE).map(|index| low + step * index as f64);
            let (_, best) = (grid.map(|value| (compute_cost(value), value))).fold(
                (f64::INFINITY, low + step),
                |a, b| if b.0 < a.0 { b } else { a },
            );
            [low, high] = [best - step, best + step];
        }
        low.midpoint(high).exp()
    }
}
