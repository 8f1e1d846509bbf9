//! Cameras with the lens models of OpenCV and COLMAP. Each projection is written once, over lanes.

mod brown_conrady;
mod distortion;
mod field_of_view;
mod fisheye;
mod trigonometry;

use std::f64::consts::TAU;

pub use distortion::Distortion;
pub use field_of_view::FieldOfView;

use crate::linalg::*;
use crate::simd::lanes::{Lanes, Scalar, each};
use crate::simd::{Level, dispatch};

#[derive(Clone, Debug)]
pub struct Camera {
    pub focal: [f64; 2],
    pub center: [f64; 2],
    pub skew: f64,
    pub distortion: Distortion,
}

/// An image point as a direction.
#[derive(Clone, Copy)]
pub struct Bearing {
    /// Of unit length.
    pub ray: Vec3,
    /// The ray's derivative with respect to each coordinate of the pixel.
    pub tangents: [Vec3; 2],
    /// The gradient of each coordinate of the pixel with respect to the ray.
    pub gradients: [Vec3; 2],
}

impl Camera {
    /// With square pixels and no distortion.
    pub fn new_pinhole(focal: f64, center: [f64; 2]) -> Self {
        Self {
            focal: [focal; 2],
            center,
            skew: 0.0,
            distortion: Distortion::None,
        }
    }

    /// The camera of data that are rays. Their 2-D points are centered on the mean of `rays`, so
    /// that a narrow bundle has a small extent whichever way it points.
    pub fn new_for_rays(rays: &[Vec3]) -> Self {
        Self {
            distortion: Distortion::Rays(compute_mean_frame(rays)),
            ..Self::new_pinhole(1.0, [0.0; 2])
        }
    }

    /// `K`.
    pub fn get_intrinsic_matrix(&self) -> Mat3 {
        let ([fx, fy], [cx, cy]) = (self.focal, self.center);
        [[fx, self.skew, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]]
    }

    /// Whether pixels are just scaled and shifted rays.
    pub fn is_ideal_pinhole(&self) -> bool {
        self.distortion == Distortion::None && self.skew == 0.0
    }

    /// The width of an image whose left and right edges meet.
    pub fn get_period(&self) -> Option<f64> {
        matches!(self.distortion, Distortion::Equirectangular).then(|| TAU * self.focal[0])
    }

    /// Half the image's width and height, if the principal point may be at its center. Otherwise, as
    /// for normalized coordinates and rays, those of a field of view of 53°.
    pub fn guess_half_size(&self) -> [f64; 2] {
        let is_plausible =
            |axis: usize| (0.01..4.0).contains(&(self.center[axis] / self.focal[axis]));
        choose(
            is_plausible(0) && is_plausible(1),
            self.center,
            scale(self.focal, 0.5),
        )
    }

    /// The pixel of a point in the camera's frame; NaN if the lens does not see it.
    pub fn project(&self, point: Vec3) -> [f64; 2] {
        self.apply_intrinsics(self.distortion.project(point))
    }

    /// The unit ray through a pixel; NaN where the lens model reaches no such pixel.
    pub fn unproject(&self, pixel: [f64; 2]) -> Vec3 {
        self.distortion.unproject(self.remove_intrinsics(pixel))
    }

    /// [`Self::project`] for many points.
    pub fn project_into(&self, level: Level, points: &[Vec3], pixels: &mut [[f64; 2]]) {
        dispatch!(level, simd => map_in_lanes(
            f64::zeros(simd),
            points,
            pixels,
            #[inline(always)]
            |point| self.apply_intrinsics(self.distortion.project(point)),
        ))
    }

    /// [`Self::unproject`] for many pixels.
    pub fn unproject_into(&self, level: Level, pixels: &[[f64; 2]], rays: &mut [Vec3]) {
        dispatch!(level, simd => map_in_lanes(
            f64::zeros(simd),
            pixels,
            rays,
            #[inline(always)]
            |pixel| self.distortion.unproject(self.remove_intrinsics(pixel)),
        ))
    }

    pub fn unproject_pixels(&self, level: Level, pixels: &[[f64; 2]]) -> Vec<Vec3> {
        let mut rays = vec![[0.0; 3]; pixels.len()];
        self.unproject_into(level, pixels, &mut rays);
        rays
    }

    /// Where a pinhole camera with the same `K` would show each pixel; NaN beyond 90°.
    pub fn undistort_pixels(&self, level: Level, pixels: &[[f64; 2]]) -> Vec<[f64; 2]> {
        let rays = self.unproject_pixels(level, pixels).into_iter();
        rays.map(|ray| self.apply_intrinsics(divide_by_depth(ray)))
            .collect()
    }

    #[inline(always)]
    fn apply_intrinsics<V: Lanes>(&self, [x, y]: [V; 2]) -> [V; 2] {
        [
            x * self.focal[0] + y * self.skew + self.center[0],
            y * self.focal[1] + self.center[1],
        ]
    }

    #[inline(always)]
    fn remove_intrinsics<V: Lanes>(&self, [x, y]: [V; 2]) -> [V; 2] {
        let y = (y + -self.center[1]) * (1.0 / self.focal[1]);
        [
            (x + -self.center[0] - y * self.skew) * (1.0 / self.focal[0]),
            y,
        ]
    }

    /// `pixel - other`, the shorter way around a sphere.
    fn subtract_pixels(&self, pixel: [f64; 2], other: [f64; 2]) -> [f64; 2] {
        let [x, y] = sub(pixel, other);
        let wrap = |period: f64| x - period * (x / period).round();
        [self.get_period().map_or(x, wrap), y]
    }

    /// The distance from `pixel` to the image of a `point` in the camera's frame, or their angle if
    /// the data are rays. `first_order` is its approximation by the [`Bearing`] of `pixel`.
    pub fn compute_exact_error(&self, point: Vec3, pixel: [f64; 2], first_order: f64) -> f64 {
        if let Distortion::Rays(_) = self.distortion {
            let ray = self.unproject(pixel);
            let normal = cross(ray, point);
            return (dot(normal, normal).sqrt().atan2(dot(ray, point))).min(f64::INFINITY);
        }
        let error = self.subtract_pixels(self.project(point), pixel);
        let exact = dot(error, error).sqrt();
        // Far outside the view, a lens model's polynomial folds points back into the image.
        if first_order < 2.0 * exact + 1.0 || self.get_period().is_some() {
            exact.min(f64::INFINITY)
        } else {
            first_order
        }
    }

    /// The unit ray through a pixel, and the projection's derivatives there.
    pub fn compute_bearing(&self, pixel: [f64; 2]) -> Bearing {
        let ray = self.unproject(pixel);
        let gradients @ [horizontal, vertical] = self.compute_pixel_gradients(ray);
        let gain = 1.0 / dot(cross(horizontal, vertical), ray);
        let tangents = [
            scale(cross(vertical, ray), gain),
            scale(cross(ray, horizontal), gain),
        ];
        Bearing {
            ray,
            tangents,
            gradients,
        }
    }

    fn compute_pixel_gradients(&self, ray: Vec3) -> [Vec3; 2] {
        if self.is_ideal_pinhole() {
            let inverse_depth = 1.0 / ray[2];
            let [x, y] = scale(self.focal, inverse_depth);
            return [
                [x, 0.0, -x * ray[0] * inverse_depth],
                [0.0, y, -y * ray[1] * inverse_depth],
            ];
        }
        let basis = compute_tangent_basis(ray);
        if let Distortion::Rays(_) = self.distortion {
            return basis;
        }
        // Central differences are most accurate near the cube root of the rounding error.
        const STEP: f64 = 1e-5;
        let mut gradients = [[0.0; 3]; 2];
        for direction in basis {
            let forward = self.project(add_scaled(ray, STEP, direction));
            let backward = self.project(add_scaled(ray, -STEP, direction));
            let changes = self.subtract_pixels(forward, backward);
            for (gradient, change) in gradients.iter_mut().zip(changes) {
                *gradient = add_scaled(*gradient, change / (2.0 * STEP), direction);
            }
        }
        gradients
    }
}

/// The rotation that takes the mean direction of the finite `rays` to the z axis.
pub fn compute_mean_frame(rays: &[Vec3]) -> Mat3 {
    let directions = rays.iter().map(|&ray| unit(ray));
    let sum = (directions.filter(|&ray| dot(ray, ray).is_finite())).fold([0.0; 3], add);
    let axis = choose(dot(sum, sum) > 1e-6, unit(sum), IDENTITY[2]);
    let [first, second] = compute_tangent_basis(axis);
    [first, second, axis]
}

#[inline(always)]
fn mask_with_nan<V: Lanes, const N: usize>(mask: V::Mask, values: [V; N]) -> [V; N] {
    choose(mask, values, [values[0].constant(f64::NAN); N])
}

/// The point on the plane `z = 1`; NaN unless the depth is positive.
#[inline(always)]
fn divide_by_depth<V: Lanes>([x, y, z]: Vec3<V>) -> [V; 2] {
    scale([x, y], mask_with_nan(z.gt_scalar(0.0), [z.inverse()])[0])
}

/// Fills `outputs` with the `function` of `inputs`, one vector of points at a time.
#[inline(always)]
fn map_in_lanes<V: Lanes<Scalar = f64>, const I: usize, const O: usize>(
    like: V,
    inputs: &[[f64; I]],
    outputs: &mut [[f64; O]],
    function: impl Fn([V; I]) -> [V; O],
) {
    // Enough points that the stores of a transposition retire before their vectors are loaded.
    const CHUNK: usize = 128;
    let (mut sources, mut targets) = ([[0.0; CHUNK]; I], [[0.0; CHUNK]; O]);
    for (inputs, outputs) in inputs.chunks(CHUNK).zip(outputs.chunks_mut(CHUNK)) {
        for (lane, input) in inputs.iter().enumerate() {
            for (source, &value) in sources.iter_mut().zip(input) {
                source[lane] = value;
            }
        }
        for lane in (0..inputs.len()).step_by(V::WIDTH) {
            let results = function(each!(axis in I => like.load(&sources[axis][lane..])));
            each!(axis in O => results[axis].store(&mut targets[axis][lane..]));
        }
        for (lane, output) in outputs.iter_mut().enumerate() {
            *output = each!(axis in O => targets[axis][lane]);
        }
    }
}
