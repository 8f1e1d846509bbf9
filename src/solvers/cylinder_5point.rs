//! The cylinders through five points: up to six (cf. Busé, Galligo and Zhang 2016).
//!
//! With one point at the origin, another point `p` is on the cylinder whose axis has the direction
//! `t` and passes through `c ⊥ t` if `|p × t|² = 2 |t|² p · c`. That is linear in `c`, so
//! eliminating `c` from four points leaves a conic in `t`, and `c · t = 0` is a cubic. Their
//! resultant has degree six.

use crate::linalg::polynomial::{add_product, evaluate};
use crate::linalg::real_roots::RealRoots;
use crate::linalg::*;
use crate::simd::lanes::{Lanes, each};

/// `|p × t|²` for `t = (x, y, 1)`: the coefficients of `1`, `x` and `x²`, as polynomials in `y`.
#[inline(always)]
fn expand_squared_distance<V: Lanes>([x, y, z]: Vec3<V>) -> Mat3<V> {
    let zero = x.constant(0.0);
    [
        [x * x + y * y, y * z * -2.0, x * x + z * z],
        [x * z * -2.0, x * y * -2.0, zero],
        [y * y + z * z, zero, zero],
    ]
}

pub struct CylinderDirections<V: Lanes> {
    frame: Mat3<V>,
    /// The remainder of the cubic modulo the conic is `slope(y) x + intercept(y)`.
    slope: [V; 3],
    intercept: [V; 4],
    roots: RealRoots<V, 7>,
}

impl<V: Lanes> CylinderDirections<V> {
    /// `edges` are four of the points, relative to the fifth.
    #[inline(always)]
    pub fn new(edges: [Vec3<V>; 4]) -> Self {
        // The elimination fails for an axis exactly along x, so the frame follows the sample rather
        // than the caller's axes.
        let frame = compute_orthonormal_frame(edges[0], edges[1]);
        let inverse_size = dot(edges[0], edges[0]).sqrt().inverse();
        let points = each!(i in 4 => scale(apply(frame, edges[i]), inverse_size));
        let distances = each!(i in 4 => expand_squared_distance(points[i]));
        let dual_basis = cofactors(take(&points));
        let (zero, volume) = (inverse_size.constant(0.0), dot(dual_basis[0], points[0]));

        let mut conic = each!(power in 3 => scale(distances[3][power], -volume));
        let mut cubic = [[zero; 4]; 4];
        for i in 0..3 {
            let [x, y, z] = dual_basis[i];
            let weight = dot(dual_basis[i], points[3]);
            for power in 0..3 {
                let term = &distances[i][power][..3 - power];
                add_product(&mut conic[power], 1.0, &[weight], term);
                add_product(&mut cubic[power], 1.0, &[z, y], term);
                add_product(&mut cubic[power + 1], 1.0, &[x], term);
            }
        }
        // The monic conic is x² + linear(y) x + constant(y).
        let [constant, linear] = each!(power in 2 => scale(conic[power], conic[2][0].inverse()));
        for power in [3, 2] {
            let quotient = cubic[power];
            let quotient = &quotient[..4 - power];
            add_product(&mut cubic[power - 1], -1.0, quotient, &linear[..2]);
            add_product(&mut cubic[power - 2], -1.0, quotient, &constant);
        }
        let (slope, intercept): ([V; 3], _) = (take(&cubic[1]), cubic[0]);
        let (mut factor, mut resultant) = ([zero; 5], [zero; 7]);
        add_product(&mut factor, 1.0, &constant, &slope);
        add_product(&mut factor, -1.0, &linear[..2], &intercept);
        add_product(&mut resultant, 1.0, &factor, &slope);
        add_product(&mut resultant, 1.0, &intercept, &intercept);
        Self {
            frame,
            slope,
            intercept,
            roots: RealRoots::new(resultant),
        }
    }

    /// One more unit direction of each lane, NaN for lanes that have no more; `None` when none has.
    #[inline(always)]
    pub fn next_direction(&mut self) -> Option<Vec3<V>> {
        let y = self.roots.next_root()?;
        let x = -evaluate(&self.intercept, y) / evaluate(&self.slope, y);
        Some(unit(apply(transpose(self.frame), [x, y, y.constant(1.0)])))
    }
}

/// The center of the circle through the origin and two points, all projected along the unit
/// `direction`.
#[inline(always)]
pub fn compute_circumcenter<V: Lanes>(points: [Vec3<V>; 2], direction: Vec3<V>) -> Vec3<V> {
    let [first, second] = each!(i in 2 => cross(points[i], direction));
    let weighted = sub(
        scale(second, dot(first, first)),
        scale(first, dot(second, second)),
    );
    scale(weighted, (dot(points[0], second) * 2.0).inverse())
}
