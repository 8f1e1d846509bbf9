//! The poses that put three points on three rays with different origins (cf. Nistér 2004).
//!
//! The depth of the first point leaves two depths for each of the others, and the third side of the
//! triangle is then one equation on each of four branches. The published solvers square it into an
//! octic, whose roots single precision does not separate, so here each branch is bracketed directly.

use super::Solutions;
use crate::geometry::Pose;
use crate::linalg::polynomial::{evaluate, quadratic_roots};
use crate::linalg::*;
use crate::simd::lanes::{Lanes, Scalar, each};

/// Two roots of one branch within a cell are missed; such a pair is ill-conditioned too.
const CELL_COUNT: usize = 16;
/// There are up to eight solutions, but hardly ever more than four in front of the cameras.
const MAX_SOLUTIONS: usize = 4;
/// The secant method has order 1.6, so this many steps take a cell's width to single precision.
const SECANT_STEP_COUNT: usize = 5;
/// For each branch, the side of its foot point on which the second and the third point lie.
const BRANCHES: [[f64; 2]; 4] = [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]];

/// The triangles that have their vertices on the rays, and the right two sides at the first vertex.
struct TriangleFamily<V> {
    rays: [Vec3<V>; 3],
    /// From the first ray's origin to the other two.
    offsets: [Vec3<V>; 2],
    /// For each other ray, as polynomials in the first depth: the depth of the first vertex's foot
    /// point, and the squared distance from there to that ray's vertex.
    foot_depths: [[V; 2]; 2],
    squared_half_chords: [[V; 3]; 2],
    /// The first depths for which both half chords are real.
    depth_range: [V; 2],
    squared_third_side: V,
}

impl<V: Lanes> TriangleFamily<V> {
    #[inline(always)]
    fn new(origins: [Vec3<V>; 3], rays: [Vec3<V>; 3], points: [Vec3<V>; 3]) -> Self {
        let offsets = each!(k in 2 => sub(origins[k + 1], origins[0]));
        let squared_half_chords = each!(k in 2 => {
            let side = sub(points[k + 1], points[0]);
            let (slope, start) = (cross(rays[0], rays[k + 1]), cross(offsets[k], rays[k + 1]));
            [dot(side, side) - dot(start, start), dot(slope, start) * 2.0, -dot(slope, slope)]
        });
        let zero = rays[0][0].constant(0.0);
        let (mut low, mut high) = (zero, zero.constant(f64::INFINITY));
        for [constant, linear, quadratic] in squared_half_chords {
            // Parallel rays give NaN, and bound nothing.
            let [first, second] = quadratic_roots(quadratic, linear * 0.5, constant);
            (low, high) = (first.min(second).max(low), first.max(second).min(high));
        }
        let third_side = sub(points[1], points[2]);
        Self {
            rays,
            offsets,
            foot_depths: each!(k in 2 => [-dot(offsets[k], rays[k + 1]), dot(rays[0], rays[k + 1])]),
            squared_half_chords,
            depth_range: [low, high],
            squared_third_side: dot(third_side, third_side),
        }
    }

    /// The first depth and the two half chords, at a `position` from 0 to 1 in the range. The depth
    /// is stationary at both ends, which cancels the singularity of the square roots there.
    #[inline(always)]
    fn compute_depth_and_half_chords(&self, position: V) -> (V, [V; 2]) {
        let [low, high] = self.depth_range;
        let depth = (high - low).mul_add(position * position * (position * -2.0 + 3.0), low);
        let zero = depth.constant(0.0);
        let half_chords =
            each!(k in 2 => evaluate(&self.squared_half_chords[k], depth).max(zero).sqrt());
        (depth, half_chords)
    }

    /// The depths of the second and the third vertex on the branch `signs`, and those vertices.
    #[inline(always)]
    fn compute_vertices(
        &self,
        (depth, half_chords): (V, [V; 2]),
        signs: [V; 2],
    ) -> ([V; 2], [Vec3<V>; 2]) {
        let depths = each!(k in 2 => signs[k].mul_add(half_chords[k], evaluate(&self.foot_depths[k], depth)));
        let vertices = each!(k in 2 => add_scaled(self.offsets[k], depths[k], self.rays[k + 1]));
        (depths, vertices)
    }

    /// The excess of the third side's square, and whether both its vertices are in front.
    #[inline(always)]
    fn compute_excess(&self, depth_and_half_chords: (V, [V; 2]), signs: [V; 2]) -> (V, V::Mask) {
        let (depths, vertices) = self.compute_vertices(depth_and_half_chords, signs);
        let side = sub(vertices[0], vertices[1]);
        (
            dot(side, side) - self.squared_third_side,
            depths[0].min(depths[1]).gt_scalar(0.0),
        )
    }

    /// Each sign change's cell, plus `CELL_COUNT` times its branch; NaN after a lane's last.
    #[inline(always)]
    fn bracket_roots(&self) -> [V; MAX_SOLUTIONS] {
        let zero = self.squared_third_side.constant(0.0);
        let mut brackets = [zero.constant(f64::NAN); MAX_SOLUTIONS];
        let mut previous = [zero; 4];
        for node in 0..=CELL_COUNT {
            let position = zero.constant(node as f64 / CELL_COUNT as f64);
            let depth_and_half_chords = self.compute_depth_and_half_chords(position);
            for branch in 0..4 {
                let signs = each!(k in 2 => zero.constant(BRANCHES[branch][k]));
                let (excess, is_in_front) = self.compute_excess(depth_and_half_chords, signs);
                let has_root = is_in_front & (excess.sign() * previous[branch]).lt_scalar(0.0);
                previous[branch] = excess.sign();
                for slot in (1..MAX_SOLUTIONS).rev() {
                    brackets[slot] = V::select(has_root, brackets[slot - 1], brackets[slot]);
                }
                let bracket = zero.constant((branch * CELL_COUNT + node) as f64 - 1.0);
                brackets[0] = V::select(has_root, bracket, brackets[0]);
            }
        }
        brackets
    }

    /// The position of the root in `bracket`, and the signs of its branch.
    #[inline(always)]
    fn refine_root(&self, bracket: V) -> (V, [V; 2]) {
        let (mut cell, mut signs) = (bracket, [bracket; 2]);
        for (k, sign) in signs.iter_mut().enumerate() {
            let stride = ((2 - k) * CELL_COUNT) as f64;
            *sign = (-cell + (stride - 0.5)).sign();
            cell = V::select(sign.gt_scalar(0.0), cell, cell + -stride);
        }
        let [low, high] = scale([cell, cell + 1.0], cell.constant(1.0 / CELL_COUNT as f64));
        let (mut previous, mut position) = (low, high);
        let mut previous_excess =
            (self.compute_excess(self.compute_depth_and_half_chords(low), signs)).0;
        for _ in 0..SECANT_STEP_COUNT {
            let excess =
                (self.compute_excess(self.compute_depth_and_half_chords(position), signs)).0;
            let step = excess * (position - previous) / (previous_excess - excess);
            (previous, previous_excess) = (position, excess);
            // A converged lane divides by zero.
            position = (position + step.zero_unless(step.abs().lt_scalar(1.0)))
                .max(low)
                .min(high);
        }
        (position, signs)
    }
}

/// Takes unit rays with their origins, and returns [`Pose::to_values`] of rig from world.
#[inline(always)]
pub fn gp3p<V: Lanes>(
    origins: [Vec3<V>; 3],
    rays: [Vec3<V>; 3],
    points: [Vec3<V>; 3],
    solutions: &mut impl Solutions<V>,
) {
    let family = TriangleFamily::new(origins, rays, points);
    let sides = each!(k in 2 => sub(points[k + 1], points[0]));
    let normal = cross(sides[0], sides[1]);
    let side_sum = dot(sides[0], sides[0]) + dot(sides[1], sides[1]);
    let mut valid = (side_sum * side_sum * V::Scalar::EPSILON).lt(dot(normal, normal));
    let (_, middle_half_chords) = family.compute_depth_and_half_chords(side_sum.constant(0.5));
    valid = valid
        & middle_half_chords[0]
            .min(middle_half_chords[1])
            .gt_scalar(0.0);

    let world = compute_orthonormal_frame(sides[0], sides[1]);
    for bracket in family.bracket_roots() {
        valid = valid & bracket.gt_scalar(-1.0);
        if V::to_bitmask(valid) == 0 {
            break;
        }
        let (position, signs) = family.refine_root(bracket);
        let depth_and_half_chords = family.compute_depth_and_half_chords(position);
        let (_, vertices) = family.compute_vertices(depth_and_half_chords, signs);
        let first = scale(rays[0], depth_and_half_chords.0);
        let frame = compute_orthonormal_frame(sub(vertices[0], first), sub(vertices[1], first));
        let rotation = product(transpose(frame), world);
        let pose = Pose {
            rotation,
            translation: sub(add(origins[0], first), apply(rotation, points[0])),
        };
        solutions.push(&pose.to_values(), valid);
    }
}
