//! The up to four poses and focal lengths for five points, which may be coplanar (cf. Kukelova et al.
//! 2013, without distortion).
//!
//! The direction of a pixel from the principal point does not depend on the focal length or the
//! depth (Tsai's radial constraint). Five directions and the orthonormality of the rotation's first
//! two rows fix all but those two, which then follow linearly.

use super::Solutions;
use crate::geometry::Pose;
use crate::linalg::householder::null_space;
use crate::linalg::polynomial::{add_product, evaluate};
use crate::linalg::real_roots::RealRoots;
use crate::linalg::*;
use crate::simd::lanes::{Lanes, each};

const MIX: [[f64; 3]; 3] = [
    [2.0 / 7.0, 3.0 / 7.0, 6.0 / 7.0],
    [3.0 / 7.0, -6.0 / 7.0, 2.0 / 7.0],
    [6.0 / 7.0, 2.0 / 7.0, -3.0 / 7.0],
];

/// Takes pixels relative to the principal point. Returns [`Pose::to_values`] of camera from world, then
/// the focal length.
#[inline(always)]
pub fn p5pf<V: Lanes>(
    pixels: [[V; 2]; 5],
    points: [Vec3<V>; 5],
    solutions: &mut impl Solutions<V>,
) {
    let (zero, one) = (pixels[0][0].constant(0.0), pixels[0][0].constant(1.0));
    let equations: [[V; 8]; 5] = each!(i in 5 => {
        let ([u, v], [x, y, z]) = (unit(pixels[i]), points[i]);
        take([scale([x, y, z, one], -v), scale([x, y, z, one], u)].as_flattened())
    });
    let (basis, independent) = null_space(equations, MIX);
    let first: Mat3<V> = each!(i in 3 => take(&basis[i]));
    let second: Mat3<V> = each!(i in 3 => take(&basis[i][4..]));

    // Two conics in the weights (1, x, y) of the basis: the rows are orthogonal, and of equal
    // norm. Each is held as its coefficients of 1, y and y², which are polynomials in x.
    let conics = [
        each!(i in 3 => each!(j in 3 => dot(first[i], second[j]) + dot(first[j], second[i]))),
        each!(i in 3 => each!(j in 3 => dot(first[i], first[j]) - dot(second[i], second[j]))),
    ];
    let [(a0, a1, a2), (b0, b1, b2)] = each!(k in 2 => {
        let c = conics[k];
        ([c[0][0], c[0][1] * 2.0, c[1][1]], [c[0][2] * 2.0, c[1][2] * 2.0], c[2][2])
    });
    // Without y², they give `constant + slope y = 0`; their resultant is a quartic.
    let constant = add_scaled(scale(b0, a2), -b2, a0);
    let slope = add_scaled(scale(b1, a2), -b2, a1);
    let (mut mixed, mut quartic) = ([zero; 4], [zero; 5]);
    add_product(&mut mixed, 1.0, &a1, &b0);
    add_product(&mut mixed, -1.0, &a0, &b1);
    add_product(&mut quartic, 1.0, &constant, &constant);
    add_product(&mut quartic, -1.0, &slope, &mixed);

    let mut roots = RealRoots::new(unit(quartic));
    while let Some(x) = roots.next_root() {
        let y = -evaluate(&constant, x) / evaluate(&slope, x);
        let rows = add_scaled(add_scaled(basis[0], x, basis[1]), y, basis[2]);
        let rotation = compute_orthonormal_frame(take(&rows), take(&rows[4..]));
        let translation = scale([rows[3], rows[7]], dot(take(&rows), rotation[0]).inverse());

        // pixel * (depth + forward) = focal * lateral, in the least-squares sense.
        let rotated = each!(i in 5 => apply(rotation, points[i]));
        let laterals: [V; 10] = each!(k in 10 => rotated[k / 2][k % 2] + translation[k % 2]);
        let observed: [V; 10] = take(pixels.as_flattened());
        let depth_terms: [V; 10] = each!(k in 10 => observed[k] * rotated[k / 2][2]);
        let inverse_squared_norm = dot(observed, observed).inverse();
        let (lateral_projection, depth_projection) = (
            dot(observed, laterals) * inverse_squared_norm,
            dot(observed, depth_terms) * inverse_squared_norm,
        );
        let lateral_residual = add_scaled(laterals, -lateral_projection, observed);
        let focal = dot(lateral_residual, depth_terms) / dot(lateral_residual, lateral_residual);
        let forward = focal * lateral_projection - depth_projection;

        let mut valid = independent;
        for point in rotated {
            valid = valid & (point[2] + forward).gt_scalar(0.0);
        }
        // A negative focal length is a rotation by 180° about the optical axis.
        let sign = focal.sign();
        let pose = Pose {
            rotation: [
                scale(rotation[0], sign),
                scale(rotation[1], sign),
                rotation[2],
            ],
            translation: [translation[0] * sign, translation[1] * sign, forward],
        }
        .to_values();
        solutions.push(
            &each!(i in 13 => if i < 12 { pose[i] } else { focal.abs() }),
            valid,
        );
    }
}
