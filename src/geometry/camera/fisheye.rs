//! Lenses whose image radius is an odd polynomial of the angle from the axis (Kannala and Brandt
//! 2006). Without coefficients, that is the equidistant projection.

use std::f64::consts::PI;

use super::trigonometry::{compute_atan2, compute_sin_cos};
use crate::linalg::*;
use crate::simd::lanes::Lanes;

/// The image radius at an angle from the axis, and its derivative.
#[inline(always)]
fn compute_radius<V: Lanes, const N: usize>(k: &[f64; N], angle: V) -> (V, V) {
    let square = angle * angle;
    let (mut gain, mut slope) = (angle.constant(0.0), angle.constant(0.0));
    for index in (0..N).rev() {
        gain = gain.mul_add(square, angle.constant(k[index]));
        slope = slope.mul_add(square, angle.constant((2 * index + 3) as f64 * k[index]));
    }
    (
        (angle * square).mul_add(gain, angle),
        slope.mul_add(square, angle.constant(1.0)),
    )
}

/// Newton's method, safeguarded by bisection; NaN for a radius that no angle up to π has.
#[inline(always)]
fn compute_angle<V: Lanes, const N: usize>(k: &[f64; N], radius: V) -> V {
    let nan = radius.constant(f64::NAN);
    if *k == [0.0; N] {
        return V::select(radius.lt_scalar(PI + 1e-14), radius, nan);
    }
    let (mut low, mut high) = (radius.constant(0.0), radius.constant(PI));
    let (mut angle, mut result) = (radius.min(radius.constant(1.0)), nan);
    let mut is_active = radius.lt_scalar(f64::INFINITY);
    for _ in 0..60 {
        let (trial_radius, slope) = compute_radius(k, angle);
        let (residual, is_rising) = (trial_radius - radius, slope.gt_scalar(0.0));
        let has_converged = is_active & is_rising & residual.abs().lt_scalar(1e-14);
        result = V::select(has_converged, angle, result);
        is_active = is_active & !has_converged;
        if V::to_bitmask(is_active) == 0 {
            break;
        }
        // Past a fold of the polynomial, the true angle is lower.
        let is_low = residual.lt_scalar(0.0) & is_rising;
        [low, high] = choose(is_low, [angle, high], [low, angle]);
        let newton = angle - residual / slope;
        angle = V::select(low.lt(newton) & newton.lt(high), newton, (low + high) * 0.5);
    }
    result
}

/// NaN for a point on the axis behind the camera, whose image is a circle.
#[inline(always)]
pub fn project<V: Lanes<Scalar = f64>, const N: usize>(k: &[f64; N], [x, y, z]: Vec3<V>) -> [V; 2] {
    let off_axis = dot([x, y], [x, y]).sqrt();
    let radius = compute_radius(k, compute_atan2(off_axis, z)).0;
    let is_on_axis = off_axis.lt_scalar(f64::MIN_POSITIVE) & z.gt_scalar(0.0);
    scale([x, y], (radius / off_axis).zero_unless(!is_on_axis))
}

/// The unit ray.
#[inline(always)]
pub fn unproject<V: Lanes<Scalar = f64>, const N: usize>(k: &[f64; N], point: [V; 2]) -> Vec3<V> {
    let radius = dot(point, point).sqrt();
    let [sine, cosine] = compute_sin_cos(compute_angle(k, radius));
    let [x, y] = scale(point, sine / (radius + f64::MIN_POSITIVE));
    [x, y, cosine]
}
