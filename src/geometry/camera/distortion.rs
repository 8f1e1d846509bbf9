//! The lens models: between a direction in the camera's frame and a pixel with `K` removed.

use super::brown_conrady::{distort, undistort};
use super::field_of_view::FieldOfView;
use super::trigonometry::{compute_atan2, compute_sin_cos};
use super::{divide_by_depth, fisheye, mask_with_nan};
use crate::linalg::*;
use crate::refine::pad_with_zeros;
use crate::simd::lanes::{Lanes, each};

#[derive(Clone, Debug, PartialEq)]
pub enum Distortion {
    None,
    /// k1 and k2 alone, which most cameras of COLMAP have.
    Radial([f64; 2]),
    /// k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4.
    RadialTangential([f64; 12]),
    /// The same, then the homography onto a tilted sensor.
    Tilted([f64; 12], Mat3),
    /// k1 to k4 of the equidistant model, which also sees beyond 90°.
    Fisheye([f64; 4]),
    /// A fisheye with six coefficients, then the [`distort`] of its image.
    DistortedFisheye([f64; 6], [f64; 13]),
    /// Fitzgibbon (2001): the ray of a point at radius `r` has a depth of `1 + k r²`.
    Division(f64),
    FieldOfView(FieldOfView),
    /// The enhanced unified camera model (Khomutenko et al. 2016).
    EnhancedUnified {
        alpha: f64,
        beta: f64,
    },
    /// Longitude and latitude, in radians.
    Equirectangular,
    /// No lens: the data are rays, and errors are angles. The engine takes each as a 2-D point: its
    /// equidistant projection after this rotation.
    Rays(Mat3),
}

impl Distortion {
    /// From up to 14 coefficients in OpenCV's order. The last two tilt the sensor (Louhichi et al.
    /// 2007), in radians about x and y.
    pub fn from_opencv(coefficients: &[f64]) -> Self {
        let [k @ .., tilt_x, tilt_y]: [f64; 14] = pad_with_zeros(coefficients);
        let ((sin_x, cos_x), (sin_y, cos_y)) = (tilt_x.sin_cos(), tilt_y.sin_cos());
        let tilt = [
            [cos_x, 0.0, 0.0],
            [-sin_x * sin_y, cos_y, 0.0],
            [sin_y, -sin_x * cos_y, cos_x * cos_y],
        ];
        match tilt == IDENTITY {
            true if k == [0.0; 12] => Self::None,
            true if k[2..] == [0.0; 10] => Self::Radial(take(&k)),
            true => Self::RadialTangential(k),
            false => Self::Tilted(k, tilt),
        }
    }

    /// COLMAP's `THIN_PRISM_FISHEYE`, whose terms all act on the equidistant image.
    pub fn from_thin_prism([k1, k2, p1, p2, k3, k4, sx, sy]: [f64; 8]) -> Self {
        let planar = [k1, k2, p1, p2, k3, 0.0, 0.0, 0.0, sx, 0.0, sy, 0.0, k4];
        Self::DistortedFisheye([0.0; 6], planar)
    }

    /// COLMAP's `RAD_TAN_THIN_PRISM_FISHEYE`, whose radial terms act before the others.
    pub fn from_fisheye624([radial @ .., px, py, s1, s2, s3, s4]: [f64; 12]) -> Self {
        let planar = [0.0, 0.0, py, px, 0.0, 0.0, 0.0, 0.0, s1, s2, s3, s4, 0.0];
        Self::DistortedFisheye(radial, planar)
    }

    /// NaN for a direction that the lens does not see.
    #[inline(always)]
    pub(super) fn project<V: Lanes<Scalar = f64>>(&self, point @ [x, y, z]: Vec3<V>) -> [V; 2] {
        match self {
            Self::None => divide_by_depth(point),
            Self::Radial(k) => distort(k, divide_by_depth(point)).0,
            Self::RadialTangential(k) => distort(k, divide_by_depth(point)).0,
            Self::Tilted(k, tilt) => {
                let untilted = distort(k, divide_by_depth(point)).0;
                divide_by_depth(apply_constant(*tilt, homogeneous(&untilted)))
            }
            Self::Fisheye(k) => fisheye::project(k, point),
            Self::DistortedFisheye(radial, planar) => {
                distort(planar, fisheye::project(radial, point)).0
            }
            &Self::Division(k) => {
                let root = z.mul_add(z, dot([x, y], [x, y]) * (-4.0 * k)).sqrt();
                divide_by_depth([x, y, (z + root) * 0.5])
            }
            Self::FieldOfView(lens) => lens.project(point),
            &Self::EnhancedUnified { alpha, beta } => {
                let distance = z.mul_add(z, dot([x, y], [x, y]) * beta).sqrt();
                let is_before_fold = (z * alpha + distance * (1.0 - alpha)).gt_scalar(0.0);
                let depth = distance * alpha + z * (1.0 - alpha);
                divide_by_depth([x, y, depth.zero_unless(is_before_fold)])
            }
            Self::Equirectangular => {
                let horizontal = dot([x, z], [x, z]).sqrt();
                let angles = [compute_atan2(x, z), compute_atan2(y, horizontal)];
                mask_with_nan((horizontal + y.abs()).gt_scalar(0.0), angles)
            }
            Self::Rays(rotation) => {
                // The offset selects one point of the circle that is the image of the antipode.
                let [x, y, z] = apply_constant(*rotation, unit(point));
                fisheye::project(&[], [x + 1e-100, y, z])
            }
        }
    }

    /// The unit ray; NaN for a point that is the image of no direction.
    #[inline(always)]
    pub(super) fn unproject<V: Lanes<Scalar = f64>>(&self, point @ [x, y]: [V; 2]) -> Vec3<V> {
        let square = dot(point, point);
        match self {
            Self::None => unit(homogeneous(&point)),
            Self::Radial(k) => unit(homogeneous(&undistort(k, point))),
            Self::RadialTangential(k) => unit(homogeneous(&undistort(k, point))),
            Self::Tilted(k, tilt) => {
                let adjugate = transpose(cofactors(*tilt));
                let untilted = divide_by_depth(apply_constant(adjugate, homogeneous(&point)));
                unit(homogeneous(&undistort(k, untilted)))
            }
            Self::Fisheye(k) => fisheye::unproject(k, point),
            Self::DistortedFisheye(radial, planar) => {
                fisheye::unproject(radial, undistort(planar, point))
            }
            &Self::Division(k) => {
                let is_before_fold = (square * k).lt_scalar(1.0);
                mask_with_nan(is_before_fold, unit([x, y, square * k + 1.0]))
            }
            Self::FieldOfView(lens) => unit(lens.unproject(point)),
            &Self::EnhancedUnified { alpha, beta } => {
                let root = (square * ((1.0 - 2.0 * alpha) * beta) + 1.0).sqrt();
                let gain = root * alpha + (1.0 - alpha);
                let ray = [x * gain, y * gain, square * (-alpha * alpha * beta) + 1.0];
                mask_with_nan(gain.gt_scalar(0.0), unit(ray))
            }
            Self::Equirectangular => {
                let ([sin_x, cos_x], [sin_y, cos_y]) = (compute_sin_cos(x), compute_sin_cos(y));
                [cos_y * sin_x, sin_y, cos_y * cos_x]
            }
            Self::Rays(rotation) => {
                apply_constant(transpose(*rotation), fisheye::unproject(&[], point))
            }
        }
    }
}

#[inline(always)]
fn apply_constant<V: Lanes>(m: Mat3, v: Vec3<V>) -> Vec3<V> {
    each!(row in 3 => dot(each!(column in 3 => v[0].constant(m[row][column])), v))
}
