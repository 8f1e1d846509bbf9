//! A rotation through two correspondences, and the focal lengths for which it is exact.

use crate::linalg::polynomial::{add_product, cubic_roots};
use crate::linalg::*;
use crate::simd::lanes::{Lanes, each};

/// Aligns the bisectors of two pairs of rays, and their planes. NaN for coincident rays.
#[inline(always)]
pub fn rotation_2point<V: Lanes>(rays: [[Vec3<V>; 2]; 2]) -> Mat3<V> {
    let [source, target] = each!(view in 2 => {
        let (a, b) = (unit(rays[0][view]), unit(rays[1][view]));
        compute_orthonormal_frame(add(a, b), sub(a, b))
    });
    product(transpose(target), source)
}

/// The focal lengths at which two correspondences, relative to the principal point, subtend the
/// same angle in both views (Brown et al. 2007). NaN for those that are not real.
#[inline(always)]
pub fn solve_rotation_focal_lengths<V: Lanes>(points: [[[V; 2]; 2]; 2]) -> [V; 3] {
    // Each view's squared sine is a ratio of polynomials in the squared focal length.
    let [first, second] = each!(view in 2 => {
        let (a, b) = (points[0][view], points[1][view]);
        let (area, difference) = (a[0] * b[1] - a[1] * b[0], sub(a, b));
        let (a, b) = (dot(a, a), dot(b, b));
        ([area * area, dot(difference, difference)], [a * b, a + b, a.constant(1.0)])
    });
    let mut cubic = [points[0][0][0].constant(0.0); 4];
    add_product(&mut cubic, 1.0, &first.0, &second.1);
    add_product(&mut cubic, -1.0, &second.0, &first.1);
    let roots = cubic_roots(cubic);
    each!(i in 3 => roots[i].sqrt())
}
