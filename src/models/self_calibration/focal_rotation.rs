//! A rotation of one unknown camera: nine entries, then its focal length and its distortion `k`,
//! both in the nominal camera's units. An ideal point `u` appears at `u (1 + k |u|²)`.

use super::SelfCalibration;
use crate::geometry::{Camera, Pose};
use crate::linalg::*;
use crate::models::camera_model::PinholeCamera;
use crate::models::focal_pose::{FOCAL_RANGE, MAX_SAMPLE_ERROR};
use crate::models::rotation::Rotation;
use crate::ransac::{
    MinimalSample, Model, ModelProperties, NormalizedPoints, Residuals, Row, config,
};
use crate::refine::{Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, Scalar, each};
use crate::solvers::Solutions;
use crate::solvers::rotation_2point::{rotation_2point, solve_rotation_focal_lengths};

const FOCAL: usize = 9;
const DISTORTION: usize = 10;
/// The values of `k` that a sample chooses from. They move the middle of the image's shorter edge
/// by up to 9% of its radius; refinement finds the rest.
const SAMPLED_DISTORTIONS: [f64; 4] = [0.0, -0.15, -0.35, 0.15];

pub struct FocalRotation<'a> {
    nominal: Rotation<'a, PinholeCamera<'a>>,
    nominal_focal_length: f64,
}

impl<'a> FocalRotation<'a> {
    pub fn new(points: [NormalizedPoints<'a, 2>; 2], camera: &'a Camera) -> Self {
        Self {
            nominal: Rotation::new(points, [camera; 2], PinholeCamera::new),
            nominal_focal_length: camera.focal[0],
        }
    }

    /// Relative to the principal point, in nominal focal lengths.
    #[inline(always)]
    fn get_points<V: Lanes>(&self, row: &Row<V>) -> [[V; 2]; 2] {
        let [first, second] = self.nominal.views.get_rays(row);
        [take(&first), take(&second)]
    }

    #[inline(always)]
    fn get_residual_gain(&self) -> f64 {
        self.nominal_focal_length / self.nominal.views.unit
    }
}

/// NaN beyond the radius at which barrel distortion folds back.
#[inline(always)]
fn undistort<V: Lanes>(point: [V; 2], k: V) -> [V; 2] {
    // Newton's method on s + a s³ = 1, which has a positive root for a > -4/27.
    let a = k * dot(point, point);
    let mut s = a.constant(1.0);
    for _ in 0..if V::Scalar::EPSILON < 1e-10 { 7 } else { 4 } {
        let term = a * s * s;
        s = (term * s * 2.0 + 1.0) / (term * 3.0 + 1.0);
    }
    scale(
        point,
        V::select(a.gt_scalar(-4.0 / 27.0), s, a.constant(f64::NAN)),
    )
}

/// The stages of a point's transfer to the second view.
struct Transfer<V> {
    ideal1: [V; 2],
    ray2: Vec3<V>,
    ideal2: [V; 2],
    /// The distortion's factor on `ideal2`.
    gain: V,
}

impl<V: Lanes> Transfer<V> {
    #[inline(always)]
    fn new(parameters: &[V], point: [V; 2]) -> Self {
        let (focal, k) = (parameters[FOCAL], parameters[DISTORTION]);
        let ideal1 = undistort(point, k);
        let ray2 = apply(matrix(parameters), [ideal1[0], ideal1[1], focal]);
        let ideal2 = scale(take(&ray2), focal / ray2[2]);
        Self {
            ideal1,
            ray2,
            ideal2,
            gain: k * dot(ideal2, ideal2) + 1.0,
        }
    }
}

/// Infinite behind the camera, and beyond the fold, where the distortion's gain is 2/3.
#[inline(always)]
fn compute_squared_error<V: Lanes>(parameters: &[V], [first, second]: [[V; 2]; 2]) -> V {
    let transfer = Transfer::new(parameters, first);
    let error = sub(scale(transfer.ideal2, transfer.gain), second);
    let is_visible = transfer.ray2[2].gt_scalar(0.0) & transfer.gain.gt_scalar(2.0 / 3.0);
    V::select(
        is_visible,
        dot(error, error),
        error[0].constant(f64::INFINITY),
    )
}

#[inline(always)]
fn is_focal_in_range<V: Lanes>(focal: V) -> V::Mask {
    focal.gt_scalar(FOCAL_RANGE[0]) & focal.lt_scalar(FOCAL_RANGE[1])
}

/// The rotation vector that keeps the image of the first optical axis in place, per unit of the log
/// of the focal length. The focal length's step includes it, since the two nearly cancel.
#[inline(always)]
fn compute_compensation<V: Lanes>(rotation: Mat3<V>) -> Vec3<V> {
    let [x, y, z] = transpose(rotation)[2];
    [y * z, -(x * z), z.constant(0.0)]
}

impl Model for FocalRotation<'_> {
    const COLUMNS: usize = 4;
    const PARAMETERS: usize = 11;
    const RESIDUALS: usize = 2;
    const DERIVATIVES: usize = 5;

    fn get_properties(&self) -> ModelProperties {
        ModelProperties {
            sample_size: 3,
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: 5,
            tuning: config::get_homography_tuning(),
            ..self.nominal.get_properties()
        }
    }

    fn point_count(&self) -> usize {
        self.nominal.point_count()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        self.nominal.load_row(index)
    }

    /// Two correspondences give the focal lengths and rotations for each sampled distortion, and
    /// the third selects one.
    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let points = each!(slot in 3 => self.get_points(&sample.get_row(slot)));
        let zero = points[0][0][0].constant(0.0);
        let (mut best, mut min_error) = ([zero; 11], zero.constant(f64::INFINITY));
        for k in SAMPLED_DISTORTIONS {
            let k = zero.constant(k);
            let ideal = each!(slot in 2 => each!(view in 2 => undistort(points[slot][view], k)));
            let [a, b, c] = solve_rotation_focal_lengths(ideal);
            // Without a tilt the cubic vanishes, and the nominal focal length is as good as any.
            for focal in [a, b, c, zero.constant(1.0)] {
                let is_valid = is_focal_in_range(focal);
                if V::to_bitmask(is_valid) == 0 {
                    continue;
                }
                let rays = each!(slot in 2 => {
                    each!(view in 2 => [ideal[slot][view][0], ideal[slot][view][1], focal])
                });
                let mut candidate: [V; 11] = pad_with_zeros(&flat(rotation_2point(rays)));
                (candidate[FOCAL], candidate[DISTORTION]) = (focal, k);
                let error = compute_squared_error(&candidate, points[2]);
                let is_better = is_valid & error.lt(min_error);
                best = choose(is_better, candidate, best);
                min_error = V::select(is_better, error, min_error);
            }
        }
        solutions.push(&best, min_error.lt_scalar(MAX_SAMPLE_ERROR.powi(2)));
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        compute_squared_error(parameters, self.get_points(row)) * self.get_residual_gain().powi(2)
    }

    /// The unknowns are a rotation vector, the log of the focal length, and `k`.
    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let (rotation, focal, k) = (
            matrix(parameters),
            parameters[FOCAL],
            parameters[DISTORTION],
        );
        let [point1, point2] = self.get_points(row);
        let Transfer {
            ideal1,
            ray2,
            ideal2,
            gain,
        } = Transfer::new(parameters, point1);
        let square1 = dot(ideal1, ideal1);
        let [x, y] = scale(ideal1, -square1 / (k * square1 * 3.0 + 1.0));
        let ray_by_k = apply(rotation, [x, y, k.constant(0.0)]);
        let ray_by_focal = add_scaled(
            cross(compute_compensation(rotation), ray2),
            focal,
            transpose(rotation)[2],
        );
        let (inverse_depth, unit) = (ray2[2].inverse(), k.constant(self.get_residual_gain()));
        let [first, second] = each!(i in 2 => {
            let mut by_ideal = scale(ideal2, k * ideal2[i] * 2.0);
            by_ideal[i] = by_ideal[i] + gain;
            let radial = dot(by_ideal, ideal2);
            let by_ray = scale([by_ideal[0] * focal, by_ideal[1] * focal, -radial], inverse_depth);
            let [x, y, z] = cross(ray2, by_ray);
            let by_focal = radial + dot(by_ray, ray_by_focal);
            let by_k = ideal2[i] * dot(ideal2, ideal2) + dot(by_ray, ray_by_k);
            let derivatives: Step<V> = pad_with_zeros(&scale([x, y, z, by_focal, by_k], unit));
            ((ideal2[i] * gain - point2[i]) * unit, derivatives)
        });
        [first, second, second]
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let (rotation, zoom) = (matrix(parameters), step[3].exp());
        let change = add_scaled(take(step), 1.0 - 1.0 / zoom, compute_compensation(rotation));
        let mut moved: Parameters = pad_with_zeros(&flat(
            Pose::from_rotation(rotation).compose_rotation(change),
        ));
        moved[FOCAL] = parameters[FOCAL] * zoom;
        moved[DISTORTION] = parameters[DISTORTION] + step[4];
        is_focal_in_range(moved[FOCAL]).then_some(moved)
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let (focal, k) = (parameters[FOCAL], parameters[DISTORTION]);
        let intrinsics = [focal * self.nominal_focal_length, k * focal * focal];
        [
            &Pose::from_rotation(matrix(parameters)).to_values()[..],
            &intrinsics,
        ]
        .concat()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let [focal_length, k1] = take(&values[SelfCalibration::FOCAL_INDEX..]);
        let mut parameters: Parameters = pad_with_zeros(&values[..9]);
        parameters[FOCAL] = focal_length / self.nominal_focal_length;
        parameters[DISTORTION] = k1 / parameters[FOCAL].powi(2);
        self.retract(&parameters, &Step::default())
    }
}
