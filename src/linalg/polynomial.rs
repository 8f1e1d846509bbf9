//! Polynomials in one unknown, lowest coefficient first, and the roots of low degrees.

use crate::simd::lanes::{Lanes, Scalar, each};

/// Horner's rule. A long polynomial is split in two, whose chains of dependent steps overlap.
#[inline(always)]
pub fn evaluate<V: Lanes>(coefficients: &[V], x: V) -> V {
    if coefficients.len() < 8 {
        return apply_horner_rule(coefficients, x);
    }
    let (low, high) = coefficients.split_at(4);
    apply_horner_rule(high, x).mul_add((x * x) * (x * x), apply_horner_rule(low, x))
}

#[inline(always)]
fn apply_horner_rule<V: Lanes>(coefficients: &[V], x: V) -> V {
    let (&highest, rest) = coefficients.split_last().unwrap();
    let mut value = highest;
    for &coefficient in rest.iter().rev() {
        value = value.mul_add(x, coefficient);
    }
    value
}

/// `sum += sign * a * b`.
#[inline(always)]
pub fn add_product<V: Lanes>(sum: &mut [V], sign: f64, a: &[V], b: &[V]) {
    for i in 0..a.len() {
        let factor = a[i] * sign;
        for j in 0..b.len() {
            sum[i + j] = factor.mul_add(b[j], sum[i + j]);
        }
    }
}

/// Both roots of `a x² + 2 half_b x + c`, without cancellation; NaN where they are not real.
#[inline(always)]
pub fn quadratic_roots<V: Lanes>(a: V, half_b: V, c: V) -> [V; 2] {
    let q = -(half_b + half_b.mul_add(half_b, -(a * c)).sqrt().copysign(half_b));
    [q / a, c / q]
}

/// The roots of a cubic. The first is real and the farthest from the others, which may be NaN.
#[inline(always)]
pub fn cubic_roots<V: Lanes>(coefficients: [V; 4]) -> [V; 3] {
    let leading = coefficients[3].inverse();
    let [c, b, a] = each!(i in 3 => coefficients[i] * leading);
    // With x = t - shift, t³ + p t + q = 0.
    let shift = a * (1.0 / 3.0);
    let p = b - a * shift;
    let q = c - shift * (b - shift * shift * 2.0);
    // Newton's method converges monotonically from a bound on the outermost root. Square roots
    // approximate the cube root, which lanes lack.
    let magnitude = q.abs();
    let mut cube_root = magnitude.sqrt().sqrt();
    for _ in 0..2 {
        cube_root = (magnitude * cube_root).sqrt().sqrt();
    }
    let zero = p.constant(0.0);
    let mut t = cube_root.mul_add(cube_root, (-p).max(zero)).sqrt();
    let is_double = V::Scalar::EPSILON < 1e-10;
    for _ in 0..if is_double { 9 } else { 4 } {
        t = (t * t * t * 2.0 + magnitude) / (t * t * 3.0 + p);
    }
    let outer = -t.copysign(q);
    let [second, third] = quadratic_roots(p.constant(1.0), outer * 0.5, outer.mul_add(outer, p));
    let mut roots = [outer - shift, second - shift, third - shift];
    // Undoes the rounding of the shift.
    for x in &mut roots {
        let value = ((*x + a) * *x + b).mul_add(*x, c);
        *x = *x - value / (*x * 3.0 + a * 2.0).mul_add(*x, b);
    }
    roots
}
