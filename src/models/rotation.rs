//! The rotation between two calibrated views with one center: nine entries.

use super::camera_model::CameraModel;
use super::epipolar::ViewPair;
use crate::geometry::{Camera, Pose, find_nearest_rotation};
use crate::linalg::*;
use crate::ransac::{
    DataKind, MinimalSample, Model, ModelProperties, NormalizedPoints, PointSetLayout, Residuals,
    Row, config,
};
use crate::refine::{Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::Solutions;
use crate::solvers::rotation_2point::rotation_2point;

/// The rotation that is nearest to a `homography` between undistorted pixels, of any scale.
pub fn recover_rotation(homography: Mat3, cameras: &[Camera; 2]) -> Mat3 {
    let [first, second] = cameras.each_ref().map(Camera::get_intrinsic_matrix);
    let between_rays = product(invert(second), product(homography, first));
    let sign = determinant(between_rays).signum();
    find_nearest_rotation(between_rays.map(|row| scale(row, sign)))
}

pub struct Rotation<'a, L> {
    pub views: ViewPair<L>,
    target_pixels: &'a [[f64; 2]],
    target_camera: &'a Camera,
    alpha0: f64,
}

impl<'a, L: CameraModel> Rotation<'a, L> {
    pub fn new(
        points: [NormalizedPoints<'a, 2>; 2],
        cameras: [&'a Camera; 2],
        make_camera_model: fn(NormalizedPoints<'a, 2>, &'a Camera, f64) -> L,
    ) -> Self {
        let views = ViewPair::new(points, |view, points, unit| {
            make_camera_model(points, cameras[view], unit)
        });
        let alpha0 = points[1].compute_disc_alpha0() * (views.unit / points[1].unit).powi(2);
        Self {
            views,
            target_pixels: points[1].raw,
            target_camera: cameras[1],
            alpha0,
        }
    }
}

impl<L: CameraModel> Model for Rotation<'_, L> {
    const COLUMNS: usize = 2 * L::COLUMNS;
    const PARAMETERS: usize = 9;
    const RESIDUALS: usize = 2;
    const DERIVATIVES: usize = 3;

    fn get_properties(&self) -> ModelProperties {
        ModelProperties {
            data_kind: DataKind::Matches2d,
            sample_size: 2,
            mean_solutions: 1.0,
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: 3,
            residual_dimensions: 2,
            alpha0: self.alpha0,
            source: PointSetLayout::new(0, 2, 1),
            target: Some(PointSetLayout::new(L::COLUMNS, 2, 1)),
            residual_unit: self.views.unit,
            grid_step: self.views.grid_step,
            aspect_ratio: self.views.aspect_ratio,
            min_noise: config::MIN_NOISE,
            tuning: config::get_affine_2d_tuning(),
        }
    }

    fn point_count(&self) -> usize {
        self.views.point_count
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        self.views.load_row(index)
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let rays = each!(slot in 2 => self.views.get_rays(&sample.get_row(slot)));
        let entries = flat(rotation_2point(rays));
        // Coincident rays have no frame, and give NaN.
        solutions.push(&entries, dot(entries, entries).gt_scalar(0.0));
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let rotated = apply(matrix(parameters), self.views.first.get_ray(row));
        (self.views.second).compute_squared_error(&row[L::COLUMNS..], rotated)
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let rotated = apply(matrix(parameters), self.views.first.get_ray(row));
        let components = (self.views.second).linearize_error(&row[L::COLUMNS..], rotated);
        let [first, second] =
            each!(i in 2 => (components[i].0, pad_with_zeros(&cross(rotated, components[i].1))));
        [first, second, second]
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let rotation = Pose::from_rotation(matrix(parameters)).compose_rotation(take(step));
        Some(pad_with_zeros(&flat(rotation)))
    }

    fn compute_exact_residual(
        &self,
        parameters: &Parameters,
        index: usize,
        first_order: f64,
    ) -> f64 {
        if L::IS_EXACT {
            return first_order;
        }
        let ray = self
            .views
            .first
            .get_ray(&self.views.first.load_columns(index));
        let rotated = apply(matrix(parameters), ray);
        (self.target_camera).compute_exact_error(rotated, self.target_pixels[index], first_order)
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        parameters[..Self::PARAMETERS].to_vec()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        self.retract(&pad_with_zeros(values), &Step::default())
    }
}
