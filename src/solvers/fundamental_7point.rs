//! The up to three fundamental matrices through seven correspondences (Hartley and Zisserman
//! 2004, section 11.1.2), solved in the projective basis of the first three. The diagonal is zero
//! there, which leaves four equations in six unknowns.

use super::Solutions;

use crate::linalg::householder::null_space;
use crate::linalg::polynomial::cubic_roots;
use crate::linalg::*;
use crate::simd::lanes::{Lanes, Scalar, each};

/// The row and the column of each off-diagonal entry. Each half is one term of the determinant.
const ENTRIES: [[usize; 2]; 6] = [[0, 1], [1, 2], [2, 0], [1, 0], [2, 1], [0, 2]];

/// One view's points, in the coordinates whose axes are the first three.
struct ProjectiveBasis<V: Lanes> {
    /// Maps those three to positive multiples of the axes.
    from_view: Mat3<V>,
    /// The other four, of unit norm.
    points: [Vec3<V>; 4],
    exists: V::Mask,
}

impl<V: Lanes> ProjectiveBasis<V> {
    #[inline(always)]
    fn new(points: [Vec3<V>; 7]) -> Self {
        let sides = cofactors(take(&points));
        let area = dot(sides[0], points[0]);
        let from_view = each!(i in 3 => scale(sides[i], area.sign()));
        Self {
            from_view,
            points: each!(i in 4 => unit(apply(from_view, points[3 + i]))),
            exists: area.abs().gt_scalar(16.0 * V::Scalar::EPSILON),
        }
    }
}

/// The product of the matrix of these `entries` and `vector`.
#[inline(always)]
fn apply_entries<V: Lanes>(entries: [V; 6], vector: Vec3<V>) -> Vec3<V> {
    each!(i in 3 => entries[i].mul_add(vector[(i + 1) % 3], entries[3 + (i + 2) % 3] * vector[(i + 2) % 3]))
}

/// The coefficients of `det(a + λ b)`.
#[inline(always)]
fn expand_determinant<V: Lanes>(a: [V; 6], b: [V; 6]) -> [V; 4] {
    let [first, second] = each!(half in 2 => {
        let ([a0, a1, a2], [b0, b1, b2]) = (take(&a[3 * half..]), take(&b[3 * half..]));
        let (low, middle, high) = (a0 * a1, a0.mul_add(b1, b0 * a1), b0 * b1);
        [low * a2, low.mul_add(b2, middle * a2), middle.mul_add(b2, high * a2), high * b2]
    });
    add(first, second)
}

/// The oriented epipolar constraint (Chum et al. 2004), for the matrix of these `entries`.
#[inline(always)]
fn is_oriented<V: Lanes>(entries: [V; 6], [first, second]: &[ProjectiveBasis<V>; 2]) -> V::Mask {
    // Column `i` has these two entries, in rows `i + 1` and `i + 2`.
    let columns = each!(i in 3 => [entries[3 + i], entries[(i + 2) % 3]]);
    // The cross products of two columns. Unlike `left_null_vector`, this skips the zeros.
    let epipole = longest_row(each!(i in 3 => {
        let ([a, b], [c, d]) = (columns[(i + 1) % 3], columns[(i + 2) % 3]);
        let product = [-(a * d), a * c, b * d];
        each!(row in 3 => product[(row + 3 - i) % 3])
    }));
    let sides = each!(i in 3 => columns[i][0].mul_add(epipole[(i + 2) % 3], -(columns[i][1] * epipole[(i + 1) % 3])));
    let sign = sides[0].sign();
    let mut is_valid = (sides[1] * sign).gt_scalar(0.0) & (sides[2] * sign).gt_scalar(0.0);
    for i in 0..4 {
        let line = apply_entries(entries, first.points[i]);
        is_valid = is_valid & (dot(cross(epipole, second.points[i]), line) * sign).gt_scalar(0.0);
    }
    is_valid
}

/// Returns nine entries of unit norm, and none if the first three points of a view are collinear.
/// With `oriented`, only matrices that satisfy the oriented epipolar constraint.
#[inline(always)]
pub fn fundamental_7point<V: Lanes>(
    x1: [Vec3<V>; 7],
    x2: [Vec3<V>; 7],
    oriented: bool,
    solutions: &mut impl Solutions<V>,
) {
    let bases = [ProjectiveBasis::new(x1), ProjectiveBasis::new(x2)];
    let [first, second] = &bases;
    let equations = each!(i in 4 => each!(entry in 6 => {
        let [row, column] = ENTRIES[entry];
        second.points[i][row] * first.points[i][column]
    }));
    let ([a, b], independent) = null_space(equations, [[0.8, 0.6], [-0.6, 0.8]]);
    // Leading with the larger determinant keeps the roots small.
    let cubic = expand_determinant(a, b);
    let swap = cubic[3].abs().lt(cubic[0].abs());
    let (a, b) = (choose(swap, b, a), choose(swap, a, b));
    for root in cubic_roots(choose(swap, each!(i in 4 => cubic[3 - i]), cubic)) {
        let entries = add_scaled(a, root, b);
        let mut valid =
            independent & first.exists & second.exists & root.abs().lt_scalar(f64::INFINITY);
        if oriented {
            valid = valid & is_oriented(entries, &bases);
        }
        if V::to_bitmask(valid) != 0 {
            let axes = transpose(first.from_view);
            let lines = each!(i in 3 => apply_entries(entries, axes[i]));
            let matrix = product(transpose(second.from_view), transpose(lines));
            solutions.push(&unit(flat(matrix)), valid);
        }
    }
}
