//! The FOV lens model (Devernay and Faugeras 2001).
//!
//! For a small angle or radius, it has the series with which COLMAP calibrates such cameras.

use std::f64::consts::PI;

use super::trigonometry::{compute_atan2, compute_sin_cos};
use super::{divide_by_depth, mask_with_nan};
use crate::linalg::*;
use crate::simd::lanes::Lanes;

/// A squared angle or a squared radius under this takes a series.
const MAX_SERIES_SQUARE: f64 = 1e-4;

#[derive(Clone, Debug, PartialEq)]
pub struct FieldOfView {
    angle: f64,
    /// `2 tan(angle / 2)`.
    tangent: f64,
}

impl FieldOfView {
    /// `angle` is ω, in radians, under π.
    pub fn new(angle: f64) -> Self {
        Self {
            angle: angle.abs(),
            tangent: 2.0 * (angle.abs() / 2.0).tan(),
        }
    }

    /// COLMAP applies this one series in both directions, if the angle is small.
    #[inline(always)]
    fn apply_angle_series<V: Lanes>(&self, point: [V; 2]) -> Option<[V; 2]> {
        let square = self.angle * self.angle;
        let gain = dot(point, point) * (square / 3.0) + (1.0 - square / 12.0);
        (square < MAX_SERIES_SQUARE).then_some(scale(point, gain))
    }

    #[inline(always)]
    pub fn project<V: Lanes<Scalar = f64>>(&self, point @ [x, y, z]: Vec3<V>) -> [V; 2] {
        let on_plane = divide_by_depth(point);
        if let Some(distorted) = self.apply_angle_series(on_plane) {
            return distorted;
        }
        let (off_axis, square) = (dot([x, y], [x, y]).sqrt(), dot(on_plane, on_plane));
        let gain = compute_atan2(off_axis * self.tangent, z) / (off_axis * self.angle);
        let series = (square * (-self.tangent.powi(2) / 3.0) + 1.0) * (self.tangent / self.angle);
        choose(
            square.lt_scalar(MAX_SERIES_SQUARE),
            scale(on_plane, series),
            scale([x, y], gain),
        )
    }

    /// A ray of any length.
    #[inline(always)]
    pub fn unproject<V: Lanes<Scalar = f64>>(&self, point: [V; 2]) -> Vec3<V> {
        if let Some(on_plane) = self.apply_angle_series(point) {
            return homogeneous(&on_plane);
        }
        let square = dot(point, point);
        let angle = square.sqrt() * self.angle;
        let [sine, cosine] = compute_sin_cos(angle);
        let [gain, depth] = choose(
            square.lt_scalar(MAX_SERIES_SQUARE),
            [angle * angle * (1.0 / 3.0) + 1.0, angle.constant(1.0)],
            [sine, cosine * angle],
        );
        let [x, y] = scale(point, gain);
        mask_with_nan(
            angle.lt_scalar(PI),
            [x, y, depth * (self.tangent / self.angle)],
        )
    }
}
