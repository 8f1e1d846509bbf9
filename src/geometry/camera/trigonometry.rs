//! Trigonometric functions in double-precision lanes, by range reduction and Taylor series. Their
//! absolute error is a few units of rounding.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, FRAC_PI_8, PI, SQRT_2, TAU};

use crate::simd::lanes::Lanes;

/// The coefficients of `atan(x) / x` in `x²`. The first omitted term is 2e-17 at tan(π/16).
const ARCTANGENT_SERIES: [f64; 11] = {
    let (mut series, mut index) = ([0.0; 11], 0);
    while index < series.len() {
        series[index] = [1.0, -1.0][index % 2] / (2 * index + 1) as f64;
        index += 1;
    }
    series
};

/// The coefficients in `x²` of `cos(x)` for an `offset` of 0, and of `sin(x) / x` for 1. The first
/// omitted term is 2e-17 at π/2.
const fn make_factorial_series(offset: usize) -> [f64; 11] {
    let (mut series, mut index) = ([1.0; 11], 1);
    while index < series.len() {
        let power = 2 * index + offset;
        series[index] = -series[index - 1] / (power * (power - 1)) as f64;
        index += 1;
    }
    series
}

/// Horner's rule; the lowest coefficient is first.
#[inline(always)]
pub fn evaluate_polynomial<V: Lanes, const N: usize>(coefficients: [f64; N], x: V) -> V {
    let mut sum = x.constant(coefficients[N - 1]);
    for index in (0..N - 1).rev() {
        sum = sum.mul_add(x, x.constant(coefficients[index]));
    }
    sum
}

/// The angle of `(x, y)` in `[-π, π]`; zero at the origin.
#[inline(always)]
pub fn compute_atan2<V: Lanes<Scalar = f64>>(y: V, x: V) -> V {
    let is_steep = x.abs().lt(y.abs());
    let small = V::select(is_steep, x, y).abs();
    let large = V::select(is_steep, y, x).abs() + f64::MIN_POSITIVE;
    // Subtracts the nearest of 0, π/8 and π/4. The bounds are tan(π/16) and tan(3π/16).
    let (mut offset, mut tangent) = (x.constant(0.0), x.constant(0.0));
    for (bound, angle, value) in [(0.1989, FRAC_PI_8, SQRT_2 - 1.0), (0.6682, FRAC_PI_4, 1.0)] {
        let is_beyond = (large * bound).lt(small);
        offset = V::select(is_beyond, x.constant(angle), offset);
        tangent = V::select(is_beyond, x.constant(value), tangent);
    }
    let rest = (-tangent).mul_add(large, small) / tangent.mul_add(small, large);
    let angle = rest.mul_add(evaluate_polynomial(ARCTANGENT_SERIES, rest * rest), offset);
    let angle = V::select(is_steep, -angle + FRAC_PI_2, angle);
    V::select(x.lt_scalar(0.0), -angle + PI, angle).copysign(y)
}

/// `[sin, cos]`, from those of half the angle; NaN beyond 1e15 radians.
#[inline(always)]
pub fn compute_sin_cos<V: Lanes<Scalar = f64>>(angle: V) -> [V; 2] {
    // A sum of this size has no fraction bits, so adding and subtracting it rounds to an integer.
    const ROUNDING: f64 = 1.5 / f64::EPSILON;
    let turns = (angle * (1.0 / TAU) + ROUNDING) + -ROUNDING;
    let half = turns.mul_add(angle.constant(-PI), angle * 0.5);
    let half = V::select(angle.abs().lt_scalar(1e15), half, half.constant(f64::NAN));
    let sine = half * evaluate_polynomial(const { make_factorial_series(1) }, half * half);
    let cosine = evaluate_polynomial(const { make_factorial_series(0) }, half * half);
    [sine * cosine * 2.0, sine * sine * -2.0 + 1.0]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trigonometric_functions_match_the_standard_library() {
        for step in -7000..=7000 {
            let angle = f64::from(step) * 1e-3;
            let ((sine, cosine), actual) = (angle.sin_cos(), compute_sin_cos(angle));
            assert!((actual[0] - sine).abs() < 2e-15 && (actual[1] - cosine).abs() < 2e-15);
            assert!((compute_atan2(3.0 * sine, 3.0 * cosine) - sine.atan2(cosine)).abs() < 1e-15);
        }
        assert_eq!(compute_atan2(0.0, 0.0), 0.0);
        assert!(compute_atan2(f64::NAN, 1.0).is_nan() && compute_atan2(1.0, f64::NAN).is_nan());
    }
}
