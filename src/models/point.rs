//! A 3-D point from its images in views of known pose: a unit homogeneous vector, so that a far point
//! is well conditioned. Noise may put it beyond infinity, where its last coordinate is negative.

use super::camera_model::ReprojectionBasis;
use crate::geometry::{Camera, Pose, compute_quaternion_tangents, retract_quaternion};
use crate::linalg::*;
use crate::ransac::{
    DataKind, MinimalSample, Model, ModelProperties, NormalizedPoints, PointSetLayout, Residuals,
    Row, config,
};
use crate::refine::{NormalEquations, Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::Solutions;

/// Rays that diverge by under 2.5° may be those of a far point, with noise.
const MIN_PARALLEL_COSINE: f64 = 0.999;

/// Calibrated views of known pose.
#[derive(Clone)]
pub struct PosedViews {
    /// One for each view, or one for all.
    cameras: Vec<Camera>,
    /// Camera from world.
    rotations: Vec<Mat3>,
    centers: Vec<Vec3>,
}

impl PosedViews {
    pub fn new(cameras: Vec<Camera>, poses: &[Pose]) -> Self {
        // A rounded rotation's transpose is not its inverse, which shows far from the origin.
        let get_center = |pose: &Pose| scale(apply(invert(pose.rotation), pose.translation), -1.0);
        Self {
            cameras,
            rotations: poses.iter().map(|pose| pose.rotation).collect(),
            centers: poses.iter().map(get_center).collect(),
        }
    }

    pub fn get_camera(&self, view: usize) -> &Camera {
        &self.cameras[view.min(self.cameras.len() - 1)]
    }

    pub fn get_rotation(&self, view: usize) -> Mat3 {
        self.rotations[view]
    }

    pub fn get_center(&self, view: usize) -> Vec3 {
        self.centers[view]
    }

    /// Whether the centers differ by more than the rounding of their coordinates.
    pub fn has_baseline(&self) -> bool {
        let is_apart = |&center: &Vec3| {
            let offset = sub(center, self.centers[0]);
            dot(offset, offset) > 1e-26 * dot(center, center)
        };
        self.centers.iter().any(is_apart)
    }
}

/// A data point's columns are its camera's center, and its [`ReprojectionBasis`] in the world's axes.
pub struct Point<'a> {
    views: &'a PosedViews,
    pixels: &'a [[f64; 2]],
    view_indices: &'a [[f64; 1]],
    centers: NormalizedPoints<'a, 3>,
    /// Half the size of a typical image. The observations say nothing of it: an object on a turntable
    /// may have the same pixel in every view.
    half_size: [f64; 2],
}

impl<'a> Point<'a> {
    pub fn new(
        views: &'a PosedViews,
        pixels: &'a [[f64; 2]],
        view_indices: &'a [[f64; 1]],
    ) -> Self {
        let mut sizes: Vec<_> = views.cameras.iter().map(Camera::guess_half_size).collect();
        sizes.sort_unstable_by(|a, b| (a[0] * a[1]).total_cmp(&(b[0] * b[1])));
        Self {
            views,
            pixels,
            view_indices,
            centers: NormalizedPoints::new(&views.centers),
            half_size: sizes[(sizes.len() - 1) / 2],
        }
    }

    /// The pixels in a normalized unit of residual.
    pub fn get_unit(&self) -> f64 {
        self.half_size[0].max(self.half_size[1])
    }

    pub fn get_view(&self, index: usize) -> usize {
        self.view_indices[index][0] as usize
    }

    /// A bound on the probability that a random pixel is within `distance` pixels of an epipolar
    /// line, of which half is behind a camera.
    pub fn compute_band_probability(&self, distance: f64) -> f64 {
        let [x, y] = self.half_size;
        distance * x.hypot(y) / (2.0 * x * y)
    }

    /// That a random pixel is within `distance` pixels of a given one.
    pub fn compute_disc_probability(&self, distance: f64) -> f64 {
        std::f64::consts::PI * distance * distance / (4.0 * self.half_size[0] * self.half_size[1])
    }

    /// The minimal solver for two data points; not finite if their rays diverge.
    pub fn intersect_rays(&self, indices: [usize; 2]) -> Parameters {
        pad_with_zeros(&intersect_rays(&indices.map(|index| self.load_row(index))))
    }

    /// Each component of the residual of a point at `offset` from the camera, with its gradient, in
    /// the caller's units.
    pub fn linearize_offset(&self, index: usize, offset: Vec3) -> [(f64, Vec3); 2] {
        let (basis, unit) = (
            ReprojectionBasis::from_columns(&self.load_row(index)[3..]),
            self.get_unit(),
        );
        (basis.linearize_error(offset))
            .map(|(error, gradient)| (error * unit, scale(gradient, unit)))
    }
}

/// The midpoint method, with weights that give both views the same angular error (cf. Lee and Civera
/// 2019).
#[inline(always)]
fn intersect_rays<V: Lanes>(rows: &[Row<V>; 2]) -> [V; 4] {
    let centers: [Vec3<V>; 2] = each!(i in 2 => take(&rows[i]));
    let rays = each!(i in 2 => ReprojectionBasis::from_columns(&rows[i][3..]).get_ray());
    let (normal, baseline) = (cross(rays[0], rays[1]), sub(centers[1], centers[0]));
    // The depths and the points of closest approach, all times `weight`.
    let weight = dot(normal, normal);
    let depths = each!(i in 2 => dot(cross(baseline, rays[1 - i]), normal));
    let points = each!(i in 2 => add_scaled(scale(centers[i], weight), depths[i], rays[i]));
    let fraction = depths[0] / (depths[0] + depths[1]);
    let [x, y, z] = add_scaled(points[0], fraction, sub(points[1], points[0]));
    let ([u, v, w], cosine) = (add(rays[0], rays[1]), dot(rays[0], rays[1]));
    let is_parallel = cosine.gt_scalar(MIN_PARALLEL_COSINE);
    let at_infinity = V::select(is_parallel, x.constant(0.0), x.constant(f64::NAN));
    let is_in_front = depths[0].gt_scalar(0.0) & depths[1].gt_scalar(0.0);
    unit(choose(
        is_in_front,
        [x, y, z, weight],
        [u, v, w, at_infinity],
    ))
}

/// The direction from a data point's camera to the point.
#[inline(always)]
fn get_direction<V: Lanes>(parameters: &Parameters<V>, row: &Row<V>) -> Vec3<V> {
    add_scaled(take(parameters), -parameters[3], take(row))
}

impl Model for Point<'_> {
    const COLUMNS: usize = 12;
    const PARAMETERS: usize = 4;
    const RESIDUALS: usize = 2;
    const DERIVATIVES: usize = 4;

    fn get_properties(&self) -> ModelProperties {
        ModelProperties {
            // The pixels of different views share no image, so they have no duplicates, clusters or
            // mismatches to measure.
            data_kind: DataKind::Points,
            sample_size: 2,
            mean_solutions: 1.0,
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: 3,
            residual_dimensions: 2,
            alpha0: self.compute_disc_probability(self.get_unit()),
            source: PointSetLayout::new(0, 0, 0),
            target: None,
            residual_unit: self.get_unit(),
            grid_step: 0.0,
            aspect_ratio: 1.0,
            min_noise: config::MIN_NOISE,
            tuning: config::get_point_tuning(self.pixels.len()),
        }
    }

    fn point_count(&self) -> usize {
        self.pixels.len()
    }

    fn load_row(&self, index: usize) -> Row {
        let view = self.get_view(index);
        let (camera, rotation) = (self.views.get_camera(view), self.views.rotations[view]);
        let basis = ReprojectionBasis::new(camera, self.pixels[index], self.get_unit());
        let [a, b, c] = product(basis.0, rotation);
        pad_with_zeros([self.centers.get_normalized(view), a, b, c].as_flattened())
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let point = intersect_rays(&each!(slot in 2 => sample.get_row(slot)));
        solutions.push(&point, dot(point, point).lt_scalar(2.0));
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let basis = ReprojectionBasis::from_columns(&row[3..]);
        basis.compute_squared_error(get_direction(parameters, row))
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let basis = ReprojectionBasis::from_columns(&row[3..]);
        let components = basis.linearize_error(get_direction(parameters, row));
        let [first, second] = each!(i in 2 => {
            let (residual, gradient @ [x, y, z]) = components[i];
            (residual, pad_with_zeros(&[x, y, z, -dot(gradient, take(row))]))
        });
        [first, second, second]
    }

    fn project_to_tangent_space(
        &self,
        parameters: &Parameters,
        equations: NormalEquations,
    ) -> NormalEquations {
        let basis = compute_quaternion_tangents(take(parameters));
        equations.project_onto(&basis.map(|tangent| pad_with_zeros(&tangent)))
    }

    fn unknown_count(&self) -> usize {
        3
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let moved = retract_quaternion(take(parameters), take(step));
        Some(pad_with_zeros(&moved))
    }

    fn compute_exact_residual(
        &self,
        parameters: &Parameters,
        index: usize,
        first_order: f64,
    ) -> f64 {
        let view = self.get_view(index);
        let center: Row = pad_with_zeros(&self.centers.get_normalized(view));
        let point = apply(
            self.views.rotations[view],
            get_direction(parameters, &center),
        );
        (self.views.get_camera(view)).compute_exact_error(point, self.pixels[index], first_order)
    }

    /// Not finite at or beyond infinity.
    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let position = scale(take(parameters), 1.0 / parameters[3].max(0.0));
        self.centers.denormalize(position).to_vec()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let [x, y, z] = self.centers.normalize(take(values));
        let point = unit([x, y, z, 1.0]);
        (point[3] > 0.0).then(|| pad_with_zeros(&point))
    }
}
