//! Radial, tangential and thin-prism distortion of a plane (Brown 1966; Weng et al. 1992).

use super::mask_with_nan;
use super::trigonometry::evaluate_polynomial;
use crate::linalg::*;
use crate::simd::lanes::Lanes;

/// The distorted point, and its Jacobian by rows. `k` has the first two of OpenCV's coefficients, or
/// all twelve and then optionally that of r⁸ in the radial numerator.
#[inline(always)]
pub fn distort<V: Lanes, const N: usize>(k: &[f64; N], [x, y]: [V; 2]) -> ([V; 2], [[V; 2]; 2]) {
    let r = dot([x, y], [x, y]);
    if let [k1, k2] = k[..] {
        let gain = evaluate_polynomial([1.0, k1, k2], r);
        let [u, v] = scale([x, y], evaluate_polynomial([2.0 * k1, 4.0 * k2], r));
        let jacobian = [[u.mul_add(x, gain), u * y], [u * y, v.mul_add(y, gain)]];
        return (scale([x, y], gain), jacobian);
    }
    let [k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4] = take(k);
    let (mut gain, mut slope) = match k.get(12) {
        None => (
            evaluate_polynomial([1.0, k1, k2, k3], r),
            evaluate_polynomial([k1, 2.0 * k2, 3.0 * k3], r),
        ),
        Some(&last) => (
            evaluate_polynomial([1.0, k1, k2, k3, last], r),
            evaluate_polynomial([k1, 2.0 * k2, 3.0 * k3, 4.0 * last], r),
        ),
    };
    if [k4, k5, k6] != [0.0; 3] {
        let inverse_denominator = evaluate_polynomial([1.0, k4, k5, k6], r).inverse();
        gain = gain * inverse_denominator;
        slope =
            (slope - gain * evaluate_polynomial([k4, 2.0 * k5, 3.0 * k6], r)) * inverse_denominator;
    }
    let radial = gain + (y * (2.0 * p1) + x * (2.0 * p2));
    let point = [
        x.mul_add(radial, r * evaluate_polynomial([p2 + s1, s2], r)),
        y.mul_add(radial, r * evaluate_polynomial([p1 + s3, s4], r)),
    ];
    let x_by_r = x.mul_add(slope, evaluate_polynomial([p2 + s1, 2.0 * s2], r));
    let y_by_r = y.mul_add(slope, evaluate_polynomial([p1 + s3, 2.0 * s4], r));
    let (twice_x, twice_y) = (x + x, y + y);
    let jacobian = [
        [
            twice_x.mul_add(x_by_r + p2, radial),
            twice_y.mul_add(x_by_r, twice_x * p1),
        ],
        [
            twice_x.mul_add(y_by_r, twice_y * p2),
            twice_y.mul_add(y_by_r + p1, radial),
        ],
    ];
    (point, jacobian)
}

/// Newton's method from the center, backing off where it overshoots or the lens model folds over.
#[inline(always)]
pub fn undistort<V: Lanes, const N: usize>(k: &[f64; N], target: [V; 2]) -> [V; 2] {
    const SQUARED_TOLERANCE: f64 = 1e-26;
    let zero = target[0].constant(0.0);
    let (mut point, mut step, mut min_square) = ([zero; 2], target, zero.constant(f64::INFINITY));
    let is_finite = dot(target, target).lt(min_square);
    for _ in 0..60 {
        let trial = add(point, step);
        let (distorted, [[a, b], [c, d]]) = distort(k, trial);
        let (residual, area) = (sub(target, distorted), a * d - b * c);
        let is_closer = area.gt_scalar(0.0)
            & a.gt_scalar(0.0)
            & dot(residual, residual).lt(min_square)
            & min_square.gt_scalar(SQUARED_TOLERANCE);
        let newton = scale(
            [dot([d, -b], residual), dot([-c, a], residual)],
            area.inverse(),
        );
        point = choose(is_closer, trial, point);
        step = choose(is_closer, newton, scale(step, zero.constant(0.5)));
        min_square = V::select(is_closer, dot(residual, residual), min_square);
        if V::to_bitmask(is_finite & min_square.gt_scalar(SQUARED_TOLERANCE)) == 0 {
            break;
        }
    }
    mask_with_nan(!min_square.gt_scalar(SQUARED_TOLERANCE), point)
}
