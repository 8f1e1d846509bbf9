//! The Sampson distance, shared by the fundamental and the essential matrix.

use super::camera_model::CameraModel;
use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::{PointSetLayout, Residuals, Row};
use crate::refine::pad_with_zeros;
use crate::simd::lanes::{Lanes, each};

pub struct ViewPair<L> {
    pub first: L,
    pub second: L,
    pub point_count: usize,
    pub unit: f64,
    pub alpha0: f64,
    pub grid_step: f64,
    pub aspect_ratio: f64,
}

impl<L: CameraModel> ViewPair<L> {
    pub const LAYOUTS: [PointSetLayout; 2] = [
        PointSetLayout::new(0, 2, 2),
        PointSetLayout::new(L::COLUMNS, 2, 2),
    ];

    /// `camera_model` takes the view's number, its points and the unit of residuals.
    pub fn new<'a>(
        points: [NormalizedPoints<'a, 2>; 2],
        camera_model: impl Fn(usize, NormalizedPoints<'a, 2>, f64) -> L,
    ) -> Self {
        // The Sampson distance follows the image with the smaller pixels' extent.
        let unit = std::f64::consts::SQRT_2 / points[0].unit.recip().hypot(points[1].unit.recip());
        Self {
            first: camera_model(0, points[0], unit),
            second: camera_model(1, points[1], unit),
            grid_step: (points[0].get_grid_step() * points[0].unit)
                .min(points[1].get_grid_step() * points[1].unit)
                / unit,
            aspect_ratio: points[1].compute_aspect_ratio(),
            point_count: points[0].raw.len(),
            unit,
            alpha0: points[0]
                .compute_band_alpha0()
                .min(points[1].compute_band_alpha0()),
        }
    }

    #[inline(always)]
    pub fn load_row(&self, index: usize) -> Row {
        let mut row: Row = pad_with_zeros(&self.first.load_columns(index));
        row[L::COLUMNS..][..L::COLUMNS]
            .copy_from_slice(&self.second.load_columns(index)[..L::COLUMNS]);
        row
    }

    #[inline(always)]
    pub fn get_rays<V: Lanes>(&self, row: &Row<V>) -> [Vec3<V>; 2] {
        [
            self.first.get_ray(row),
            self.second.get_ray(&row[L::COLUMNS..]),
        ]
    }

    /// `ray2ᵀ m ray1`, and its gradients in the two images.
    #[inline(always)]
    fn compute_error<V: Lanes>(&self, m: Mat3<V>, row: &Row<V>) -> (V, [V; 4]) {
        // The calibration is folded into `m`, which the compiler does once, outside a kernel's loop.
        let columns = transpose(each!(i in 3 => self.first.convert_line(m[i])));
        let m = transpose(each!(i in 3 => self.second.convert_line(columns[i])));
        let (point1, point2) = (
            self.first.get_point(row),
            self.second.get_point(&row[L::COLUMNS..]),
        );
        let line2 = apply(m, point1);
        let [a, b] = self
            .first
            .compute_pixel_gradient(row, apply(transpose(m), point2));
        let [c, d] = self
            .second
            .compute_pixel_gradient(&row[L::COLUMNS..], line2);
        (dot(point2, line2), [a, b, c, d])
    }

    #[inline(always)]
    pub fn compute_squared_sampson<V: Lanes>(&self, m: Mat3<V>, row: &Row<V>) -> V {
        let (algebraic_error, gradient) = self.compute_error(m, row);
        algebraic_error * algebraic_error / dot(gradient, gradient)
    }

    /// The signed distance, and the rays of the nearest correspondence that fits `m`. They are scaled
    /// so that a change `d` of `m` changes the distance by `ray2ᵀ d ray1`, up to the distance squared.
    #[inline(always)]
    pub fn correct_rays<V: Lanes>(&self, m: Mat3<V>, row: &Row<V>) -> (V, [Vec3<V>; 2]) {
        let ([ray1, ray2], (algebraic_error, gradient)) =
            (self.get_rays(row), self.compute_error(m, row));
        let gain = dot(gradient, gradient).sqrt().inverse();
        let displacement = scale(gradient, -(algebraic_error * gain * gain));
        let change1 = self
            .first
            .differentiate_ray(row, [displacement[0], displacement[1]]);
        let change2 = self
            .second
            .differentiate_ray(&row[L::COLUMNS..], [displacement[2], displacement[3]]);
        (
            algebraic_error * gain,
            [scale(add(ray1, change1), gain), add(ray2, change2)],
        )
    }

    /// With respect to the nine entries of `m`.
    #[inline(always)]
    pub fn linearize<V: Lanes>(&self, m: Mat3<V>, row: &Row<V>) -> Residuals<V> {
        let (distance, [ray1, ray2]) = self.correct_rays(m, row);
        [(
            distance,
            pad_with_zeros(&flat(each!(i in 3 => scale(ray1, ray2[i])))),
        ); 3]
    }
}
