//! How a row holds an image point, so that residuals come out in pixels.

use crate::geometry::Camera;
use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::refine::pad_with_zeros;
use crate::simd::lanes::{Lanes, each};

/// Pixels here are normalized by a unit that the camera model is made with.
pub trait CameraModel: Sync {
    const COLUMNS: usize;
    /// Whether `get_reprojection_basis` is exact rather than of first order.
    const IS_EXACT: bool;

    fn load_columns(&self, index: usize) -> [f64; 8];

    fn get_ray<V: Lanes>(&self, columns: &[V]) -> Vec3<V>;

    /// The ray up to a constant linear map, which [`Self::convert_line`] applies to a line instead.
    fn get_point<V: Lanes>(&self, columns: &[V]) -> Vec3<V>;

    /// The line whose product with a point is that of `line` with the point's ray.
    fn convert_line<V: Lanes>(&self, line: Vec3<V>) -> Vec3<V>;

    /// How the point changes with the pixel's two coordinates, dotted with a converted `line`.
    fn compute_pixel_gradient<V: Lanes>(&self, columns: &[V], line: Vec3<V>) -> [V; 2];

    /// The change of the ray when the pixel moves by `displacement`.
    fn differentiate_ray<V: Lanes>(&self, columns: &[V], displacement: [V; 2]) -> Vec3<V>;

    /// Three vectors to dot with a point in the camera's frame: two give its reprojection error
    /// times its depth, and the last gives that depth.
    fn get_reprojection_basis<V: Lanes>(&self, columns: &[V]) -> ([Vec3<V>; 2], Vec3<V>);

    /// Those dot products.
    #[inline(always)]
    fn reproject<V: Lanes>(&self, columns: &[V], point: Vec3<V>) -> ([V; 2], V) {
        let ([horizontal, vertical], forward) = self.get_reprojection_basis(columns);
        (
            [dot(horizontal, point), dot(vertical, point)],
            dot(forward, point),
        )
    }

    /// The squared reprojection error of a point in the camera's frame; not finite behind it.
    #[inline(always)]
    fn compute_squared_error<V: Lanes>(&self, columns: &[V], point: Vec3<V>) -> V {
        let (error, depth) = self.reproject(columns, point);
        divide_squares(error, depth)
    }

    /// Each component of the reprojection error, with its gradient with respect to `point`.
    #[inline(always)]
    fn linearize_error<V: Lanes>(&self, columns: &[V], point: Vec3<V>) -> [(V, Vec3<V>); 2] {
        let (axes, forward) = self.get_reprojection_basis(columns);
        linearize_ratio(self.reproject(columns, point), axes, forward)
    }
}

/// The squared norm of `error / depth`; not finite unless `depth` is positive.
#[inline(always)]
fn divide_squares<V: Lanes>(error: [V; 2], depth: V) -> V {
    let positive_depth = depth.max(depth.constant(0.0));
    dot(error, error) / (positive_depth * positive_depth)
}

/// Each component of `error / depth` with its gradient, given theirs.
#[inline(always)]
fn linearize_ratio<V: Lanes>(
    (error, depth): ([V; 2], V),
    axes: [Vec3<V>; 2],
    forward: Vec3<V>,
) -> [(V, Vec3<V>); 2] {
    let inverse_depth = depth.inverse();
    each!(i in 2 => {
        let residual = error[i] * inverse_depth;
        (residual, scale(add_scaled(axes[i], -residual, forward), inverse_depth))
    })
}

/// The rows of [`CameraModel::get_reprojection_basis`] as nine columns of a data point, for a model
/// that multiplies them by a change of frame. Exact for an ideal pinhole, otherwise of first order.
pub struct ReprojectionBasis<V = f64>(pub Mat3<V>);

impl ReprojectionBasis {
    /// In the camera's frame, for errors in multiples of `unit` pixels.
    pub fn new(camera: &Camera, pixel: [f64; 2], unit: f64) -> Self {
        let bearing = camera.compute_bearing(pixel);
        let [horizontal, vertical] = bearing.gradients.map(|axis| scale(axis, 1.0 / unit));
        let forward = match camera.is_ideal_pinhole() {
            true => [0.0, 0.0, 1.0 / bearing.ray[2]],
            false => bearing.ray,
        };
        Self([horizontal, vertical, forward])
    }
}

impl<V: Lanes> ReprojectionBasis<V> {
    #[inline(always)]
    pub fn from_columns(columns: &[V]) -> Self {
        Self(matrix(columns))
    }

    /// The unit ray, along which the error is zero.
    #[inline(always)]
    pub fn get_ray(&self) -> Vec3<V> {
        unit(cross(self.0[0], self.0[1]))
    }

    #[inline(always)]
    pub fn compute_squared_error(&self, point: Vec3<V>) -> V {
        let [x, y, depth] = apply(self.0, point);
        divide_squares([x, y], depth)
    }

    #[inline(always)]
    pub fn linearize_error(&self, point: Vec3<V>) -> [(V, Vec3<V>); 2] {
        let [x, y, depth] = apply(self.0, point);
        linearize_ratio(([x, y], depth), take(&self.0), self.0[2])
    }
}

/// An undistorted camera. Its columns are the normalized point, and its ray is `(x, y, 1)` of
/// `gain * point + offset`.
pub struct PinholeCamera<'a> {
    points: NormalizedPoints<'a, 2>,
    gain: [f64; 2],
    offset: [f64; 2],
    /// The ray's change per unit of residual.
    ray_scale: [f64; 2],
    /// The normalized point's.
    point_scale: f64,
}

impl<'a> PinholeCamera<'a> {
    pub fn new(points: NormalizedPoints<'a, 2>, camera: &Camera, unit: f64) -> Self {
        Self {
            points,
            gain: camera.focal.map(|focal| points.unit / focal),
            offset: [0, 1]
                .map(|axis| (points.center[axis] - camera.center[axis]) / camera.focal[axis]),
            ray_scale: camera.focal.map(|focal| unit / focal),
            point_scale: unit / points.unit,
        }
    }

    /// For an unknown camera: rays are the normalized points.
    pub fn new_uncalibrated(points: NormalizedPoints<'a, 2>, unit: f64) -> Self {
        Self {
            points,
            gain: [1.0; 2],
            offset: [0.0; 2],
            ray_scale: [unit / points.unit; 2],
            point_scale: unit / points.unit,
        }
    }
}

impl CameraModel for PinholeCamera<'_> {
    const COLUMNS: usize = 2;
    const IS_EXACT: bool = true;

    #[inline(always)]
    fn load_columns(&self, index: usize) -> [f64; 8] {
        pad_with_zeros(&self.points.get_normalized(index))
    }

    #[inline(always)]
    fn get_ray<V: Lanes>(&self, columns: &[V]) -> Vec3<V> {
        let [x, y] = take(columns);
        [
            x.mul_add(x.constant(self.gain[0]), x.constant(self.offset[0])),
            y.mul_add(y.constant(self.gain[1]), y.constant(self.offset[1])),
            x.constant(1.0),
        ]
    }

    #[inline(always)]
    fn get_point<V: Lanes>(&self, columns: &[V]) -> Vec3<V> {
        homogeneous(columns)
    }

    #[inline(always)]
    fn convert_line<V: Lanes>(&self, [a, b, c]: Vec3<V>) -> Vec3<V> {
        let [x, y] = each!(axis in 2 => c.constant(self.offset[axis]));
        [
            a * self.gain[0],
            b * self.gain[1],
            a.mul_add(x, b.mul_add(y, c)),
        ]
    }

    #[inline(always)]
    fn compute_pixel_gradient<V: Lanes>(&self, _: &[V], line: Vec3<V>) -> [V; 2] {
        [line[0] * self.point_scale, line[1] * self.point_scale]
    }

    #[inline(always)]
    fn differentiate_ray<V: Lanes>(&self, _: &[V], displacement: [V; 2]) -> Vec3<V> {
        [
            displacement[0] * self.ray_scale[0],
            displacement[1] * self.ray_scale[1],
            displacement[0].constant(0.0),
        ]
    }

    #[inline(always)]
    fn get_reprojection_basis<V: Lanes>(&self, columns: &[V]) -> ([Vec3<V>; 2], Vec3<V>) {
        let [x, y, one] = self.get_ray(columns);
        let zero = one.constant(0.0);
        let (horizontal, vertical) = (
            one.constant(1.0 / self.ray_scale[0]),
            one.constant(1.0 / self.ray_scale[1]),
        );
        (
            [
                [horizontal, zero, -(x * horizontal)],
                [zero, vertical, -(y * vertical)],
            ],
            [zero, zero, one],
        )
    }

    // The compiler may not drop products with zero.
    #[inline(always)]
    fn reproject<V: Lanes>(&self, columns: &[V], [x, y, depth]: Vec3<V>) -> ([V; 2], V) {
        let [horizontal, vertical] = add_scaled([x, y], -depth, take(&self.get_ray(columns)));
        (
            [
                horizontal * (1.0 / self.ray_scale[0]),
                vertical * (1.0 / self.ray_scale[1]),
            ],
            depth,
        )
    }
}

/// Any camera. Its columns are the normalized point and the two tangents of its unit ray, whose
/// cross product gives the ray back.
pub struct GenericCamera<'a> {
    points: NormalizedPoints<'a, 2>,
    camera: &'a Camera,
    unit: f64,
}

impl<'a> GenericCamera<'a> {
    pub fn new(points: NormalizedPoints<'a, 2>, camera: &'a Camera, unit: f64) -> Self {
        Self {
            points,
            camera,
            unit,
        }
    }

    /// The ray's change with each coordinate of the pixel.
    #[inline(always)]
    fn get_tangents<V: Lanes>(columns: &[V]) -> [Vec3<V>; 2] {
        [take(&columns[2..]), take(&columns[5..])]
    }
}

impl CameraModel for GenericCamera<'_> {
    const COLUMNS: usize = 8;
    const IS_EXACT: bool = false;

    fn load_columns(&self, index: usize) -> [f64; 8] {
        let bearing = self.camera.compute_bearing(self.points.raw[index]);
        let [[a, b, c], [d, e, f]] = bearing.tangents.map(|tangent| scale(tangent, self.unit));
        let [x, y] = self.points.get_normalized(index);
        [x, y, a, b, c, d, e, f]
    }

    #[inline(always)]
    fn get_ray<V: Lanes>(&self, columns: &[V]) -> Vec3<V> {
        let [horizontal, vertical] = Self::get_tangents(columns);
        unit(cross(horizontal, vertical))
    }

    #[inline(always)]
    fn get_point<V: Lanes>(&self, columns: &[V]) -> Vec3<V> {
        self.get_ray(columns)
    }

    #[inline(always)]
    fn convert_line<V: Lanes>(&self, line: Vec3<V>) -> Vec3<V> {
        line
    }

    #[inline(always)]
    fn compute_pixel_gradient<V: Lanes>(&self, columns: &[V], line: Vec3<V>) -> [V; 2] {
        let [horizontal, vertical] = Self::get_tangents(columns);
        [dot(horizontal, line), dot(vertical, line)]
    }

    #[inline(always)]
    fn differentiate_ray<V: Lanes>(&self, columns: &[V], displacement: [V; 2]) -> Vec3<V> {
        let [horizontal, vertical] = Self::get_tangents(columns);
        add_scaled(
            scale(horizontal, displacement[0]),
            displacement[1],
            vertical,
        )
    }

    #[inline(always)]
    fn get_reprojection_basis<V: Lanes>(&self, columns: &[V]) -> ([Vec3<V>; 2], Vec3<V>) {
        let ([horizontal, vertical], ray) = (Self::get_tangents(columns), self.get_ray(columns));
        let gain = dot(cross(horizontal, vertical), ray).inverse();
        (
            [
                scale(cross(vertical, ray), gain),
                scale(cross(ray, horizontal), gain),
            ],
            ray,
        )
    }
}
