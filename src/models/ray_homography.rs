//! A plane's homography between the rays of two calibrated views, with residuals in the pixels that
//! the second lens shows. Unlike one between undistorted pixels, it holds beyond 90° too.
//!
//! Its nine entries relate conditioned rays; the caller's model relates undistorted pixels.

use super::camera_model::ReprojectionBasis;
use crate::geometry::{Camera, compute_mean_frame};
use crate::linalg::*;
use crate::ransac::{
    DataKind, MinimalSample, Model, ModelProperties, NormalizedPoints, PointSetLayout, Residuals,
    Row, config,
};
use crate::refine::{Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::{Solutions, homography_4point};

/// So many rays measure their spread well enough to condition the equations.
const SUBSAMPLE_SIZE: usize = 16;
/// A data point has the first pixel and its ray, then the second pixel and its [`ReprojectionBasis`].
const RAY_COLUMN: usize = 2;
const TARGET_COLUMN: usize = 5;
const BASIS_COLUMN: usize = 7;

struct View<'a> {
    points: NormalizedPoints<'a, 2>,
    camera: &'a Camera,
    /// Centers the rays on the z axis, and widens a narrow bundle (cf. Hartley 1997).
    conditioned_from_ray: Mat3,
    ray_from_conditioned: Mat3,
}

impl<'a> View<'a> {
    fn new(points: NormalizedPoints<'a, 2>, camera: &'a Camera) -> Self {
        let pixels = (points.raw.iter()).step_by(1 + points.raw.len() / SUBSAMPLE_SIZE);
        let mut rays: Vec<Vec3> = pixels.map(|&pixel| camera.unproject(pixel)).collect();
        rays.retain(|&ray| dot(ray, ray).is_finite());
        let [x, y, axis] = compute_mean_frame(&rays);
        let compute_squared_sine = |&ray: &Vec3| dot(ray, x).powi(2) + dot(ray, y).powi(2);
        let variance = rays.iter().map(compute_squared_sine).sum::<f64>() / rays.len() as f64;
        let gain = variance.max(1e-12).sqrt().recip();
        let conditioned_from_ray = [scale(x, gain), scale(y, gain), axis];
        Self {
            points,
            camera,
            conditioned_from_ray,
            ray_from_conditioned: invert(conditioned_from_ray),
        }
    }

    fn get_pixel_from_conditioned(&self) -> Mat3 {
        product(
            self.camera.get_intrinsic_matrix(),
            self.ray_from_conditioned,
        )
    }
}

pub struct RayHomography<'a> {
    first: View<'a>,
    second: View<'a>,
}

impl<'a> RayHomography<'a> {
    pub fn new(points: [NormalizedPoints<'a, 2>; 2], cameras: &'a [Camera; 2]) -> Self {
        Self {
            first: View::new(points[0], &cameras[0]),
            second: View::new(points[1], &cameras[1]),
        }
    }
}

/// Two views of one face of a plane preserve its orientation.
fn validate_entries(entries: [f64; 9]) -> Option<Parameters> {
    (determinant(matrix(&entries)) > 0.0).then(|| pad_with_zeros(&unit(entries)))
}

impl Model for RayHomography<'_> {
    const COLUMNS: usize = BASIS_COLUMN + 9;
    const PARAMETERS: usize = 9;
    const RESIDUALS: usize = 2;
    const DERIVATIVES: usize = 9;

    fn get_properties(&self) -> ModelProperties {
        let (first, second) = (&self.first.points, &self.second.points);
        ModelProperties {
            data_kind: DataKind::Matches2d,
            sample_size: 4,
            mean_solutions: 1.0,
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: 8,
            residual_dimensions: 2,
            alpha0: second.compute_disc_alpha0(),
            source: PointSetLayout::new(0, 2, 2),
            target: Some(PointSetLayout::new(TARGET_COLUMN, 2, 2)),
            residual_unit: second.unit,
            grid_step: first.get_grid_step().min(second.get_grid_step()),
            aspect_ratio: second.principal_aspect_ratio,
            min_noise: config::MIN_NOISE,
            tuning: config::get_homography_tuning(),
        }
    }

    fn point_count(&self) -> usize {
        self.first.points.raw.len()
    }

    fn load_row(&self, index: usize) -> Row {
        let (first, second) = (&self.first, &self.second);
        let ray = first.camera.unproject(first.points.raw[index]);
        let basis =
            ReprojectionBasis::new(second.camera, second.points.raw[index], second.points.unit);
        let mut row: Row = pad_with_zeros(&first.points.get_normalized(index));
        row[RAY_COLUMN..TARGET_COLUMN].copy_from_slice(&apply(first.conditioned_from_ray, ray));
        row[TARGET_COLUMN..BASIS_COLUMN].copy_from_slice(&second.points.get_normalized(index));
        row[BASIS_COLUMN..Self::COLUMNS]
            .copy_from_slice(&flat(product(basis.0, second.ray_from_conditioned)));
        row
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let rays = each!(slot in 4 => {
            let row = sample.get_row(slot);
            [take(&row[RAY_COLUMN..]), ReprojectionBasis::from_columns(&row[BASIS_COLUMN..]).get_ray()]
        });
        let solution = homography_4point(each!(i in 4 => rays[i][0]), each!(i in 4 => rays[i][1]));
        let valid = solution.exists & solution.one_sided & !solution.mirrored;
        solutions.push(&solution.entries, valid);
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let transferred = apply(matrix(parameters), take(&row[RAY_COLUMN..]));
        ReprojectionBasis::from_columns(&row[BASIS_COLUMN..]).compute_squared_error(transferred)
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let ray = take(&row[RAY_COLUMN..]);
        let components = ReprojectionBasis::from_columns(&row[BASIS_COLUMN..])
            .linearize_error(apply(matrix(parameters), ray));
        let [first, second] = each!(i in 2 => {
            let (residual, gradient) = components[i];
            (residual, pad_with_zeros(&flat(each!(j in 3 => scale(ray, gradient[j])))))
        });
        [first, second, second]
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        validate_entries(add(take(parameters), take(step)))
    }

    fn compute_exact_residual(
        &self,
        parameters: &Parameters,
        index: usize,
        first_order: f64,
    ) -> f64 {
        let (first, second) = (&self.first, &self.second);
        let ray = first.camera.unproject(first.points.raw[index]);
        let transferred = apply(matrix(parameters), apply(first.conditioned_from_ray, ray));
        let point = apply(second.ray_from_conditioned, transferred);
        (second.camera).compute_exact_error(point, second.points.raw[index], first_order)
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let [first, second] = [&self.first, &self.second].map(View::get_pixel_from_conditioned);
        let entries = unit(flat(product(
            product(second, matrix(parameters)),
            invert(first),
        )));
        match entries[8].abs() > 1e-12 {
            true => entries.map(|entry| entry / entries[8]).to_vec(),
            false => entries.to_vec(),
        }
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let [first, second] = [&self.first, &self.second].map(View::get_pixel_from_conditioned);
        let conditioned = product(invert(second), product(matrix(values), first));
        validate_entries(scale(flat(conditioned), determinant(conditioned).signum()))
    }
}
