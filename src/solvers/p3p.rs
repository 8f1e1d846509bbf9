//! The up to four camera poses that project three points onto three rays.
//!
//! As in Ding et al. (CVPR 2023), the ratios of the depths are the intersections of two conics, and a
//! degenerate member of their pencil splits into two lines.

use super::Solutions;
use crate::geometry::Pose;
use crate::linalg::polynomial::{cubic_roots, quadratic_roots};
use crate::linalg::*;
use crate::simd::lanes::{Lanes, Scalar, each};

/// The two lines whose union is a conic of rank two; NaN where they are not real.
#[inline(always)]
fn split_conic<V: Lanes>(conic: Mat3<V>) -> [Vec3<V>; 2] {
    // The cofactors are -p pᵀ for the lines' intersection p, and conic + [p]× has rank one.
    let minors = cofactors(conic);
    let trace = minors[0][0] + minors[1][1] + minors[2][2];
    let [x, y, z] = scale(unit(longest_row(minors)), (-trace).sqrt());
    let outer = [
        [conic[0][0], conic[0][1] - z, conic[0][2] + y],
        [conic[1][0] + z, conic[1][1], conic[1][2] - x],
        [conic[2][0] - y, conic[2][1] + x, conic[2][2]],
    ];
    [longest_row(outer), longest_row(transpose(outer))]
}

/// Takes unit rays, and returns [`Pose::to_values`] of camera from world.
#[inline(always)]
pub fn p3p<V: Lanes>(rays: [Vec3<V>; 3], points: [Vec3<V>; 3], solutions: &mut impl Solutions<V>) {
    let (zero, one) = (rays[0][0].constant(0.0), rays[0][0].constant(1.0));
    // Entry k belongs to the side opposite point k.
    let sides = each!(k in 3 => sub(points[(k + 1) % 3], points[(k + 2) % 3]));
    let chords = each!(k in 3 => sub(rays[(k + 1) % 3], rays[(k + 2) % 3]));
    let squared_sides = each!(k in 3 => dot(sides[k], sides[k]));
    let squared_chords = each!(k in 3 => dot(chords[k], chords[k]));
    let (side_sum, chord_sum) = (
        squared_sides[0] + squared_sides[1] + squared_sides[2],
        squared_chords[0] + squared_chords[1] + squared_chords[2],
    );
    let normal = cross(sides[0], sides[1]);
    let is_triangle = (side_sum * side_sum * V::Scalar::EPSILON).lt(dot(normal, normal));

    // The depths are d (1 + s x), d (1 + s y) and d, with s the rays' angular spread. That keeps
    // the conics in (x, y, 1) well scaled under a narrow field of view.
    let s = chord_sum.sqrt();
    let c = scale(squared_chords, chord_sum.inverse());
    let h = scale(c, s * 0.5);
    let mixed = h[2].mul_add(s, -one);
    let forms = [
        [zero, zero, zero, zero, one, h[0], zero, h[0], c[0]],
        [one, zero, h[1], zero, zero, zero, h[1], zero, c[1]],
        [one, mixed, h[2], mixed, one, h[2], h[2], h[2], c[2]],
    ];
    // The three forms are proportional to the squared sides.
    let [normal1, normal2] = {
        let frame = compute_orthonormal_frame(squared_sides, [one, -one, zero]);
        [frame[1], frame[2]]
    };
    let a = each!(i in 9 => dot(normal1, [forms[0][i], forms[1][i], forms[2][i]]));
    let b = each!(i in 9 => dot(normal2, [forms[0][i], forms[1][i], forms[2][i]]));
    let swap = determinant(matrix(&b))
        .abs()
        .lt(determinant(matrix(&a)).abs());
    let (a, b) = (choose(swap, b, a), choose(swap, a, b));
    let root = cubic_roots(pencil_determinant(matrix(&a), matrix(&b)))[0];
    let other = matrix(&add_scaled(b, -root, a));

    let world = compute_orthonormal_frame(sides[0], sides[1]);
    for line in split_conic(matrix(&add_scaled(a, root, b))) {
        let direction = [-line[1], line[0], zero];
        let foot_factor = -line[2] / dot(direction, direction);
        let start = [line[0] * foot_factor, line[1] * foot_factor, one];
        let conic_direction = apply(other, direction);
        let at_start = dot(start, apply(other, start));
        for t in quadratic_roots(
            dot(direction, conic_direction),
            dot(start, conic_direction),
            at_start,
        ) {
            let [x, y, _] = add_scaled(start, t, direction);
            let ratios = [s.mul_add(x, one), s.mul_add(y, one), one];
            let valid = is_triangle & ratios[0].gt_scalar(0.0) & ratios[1].gt_scalar(0.0);
            if V::to_bitmask(valid) == 0 {
                continue;
            }
            let camera_points = each!(k in 3 => scale(rays[k], ratios[k]));
            let edges =
                each!(k in 3 => sub(camera_points[(k + 1) % 3], camera_points[(k + 2) % 3]));
            let depth = (side_sum / dot(flat(edges), flat(edges))).sqrt();
            let rotation = product(
                transpose(compute_orthonormal_frame(edges[0], edges[1])),
                world,
            );
            let translation = sub(scale(rays[2], depth), apply(rotation, points[2]));
            solutions.push(
                &Pose {
                    rotation,
                    translation,
                }
                .to_values(),
                valid,
            );
        }
    }
}
