//! The eight-point algorithm (Longuet-Higgins 1981) on a minimal sample, with rank two enforced.

use super::{Solutions, epipolar_equation};
use crate::linalg::householder::null_space;
use crate::linalg::*;
use crate::simd::lanes::{Lanes, Scalar, each};

/// Newton's method on the determinant, which moves along the smallest singular vectors.
#[inline(always)]
pub fn nearest_rank_two<V: Lanes>(mut entries: [V; 9]) -> [V; 9] {
    for _ in 0..8 {
        let gradient = flat(cofactors(matrix(&entries)));
        let (residual, squared_gradient) = (
            dot(gradient, entries) * (1.0 / 3.0),
            dot(gradient, gradient),
        );
        entries = add_scaled(entries, -residual / squared_gradient, gradient);
        // Stops when the step is under 1% of √ε, whose square is lost in rounding.
        if V::to_bitmask((squared_gradient * (1e-4 * V::Scalar::EPSILON)).lt(residual * residual))
            == 0
        {
            break;
        }
    }
    unit(entries)
}

/// Returns nine entries of unit norm.
#[inline(always)]
pub fn fundamental_8point<V: Lanes>(
    x1: [Vec3<V>; 8],
    x2: [Vec3<V>; 8],
    solutions: &mut impl Solutions<V>,
) {
    let equations = each!(i in 8 => epipolar_equation(x1[i], x2[i]));
    let ([entries], independent) = null_space(equations, [[1.0]]);
    solutions.push(&nearest_rank_two(entries), independent);
}
