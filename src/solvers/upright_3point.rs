//! The up to four relative poses that rotate about the z axis only, through three correspondences
//! (cf. Sweeney et al. 2014, who solve an eigenvalue problem where this finds a quartic's roots).

use super::Solutions;
use super::upright_2point::make_yaw_rotation;
use crate::geometry::Pose;
use crate::linalg::polynomial::{add_product, evaluate};
use crate::linalg::real_roots::RealRoots;
use crate::linalg::*;
use crate::simd::lanes::{Lanes, Scalar, each};

/// Takes unit rays, and returns [`Pose::to_values`] with a unit translation. Rays whose squared angle
/// is under `min_squared_parallax` may meet behind their cameras.
#[inline(always)]
pub fn upright_3point<V: Lanes>(
    rays: [[Vec3<V>; 2]; 3],
    min_squared_parallax: f64,
    solutions: &mut impl Solutions<V>,
) {
    // Three roots lie within the parallax of the yaw that best aligns the rays, so the unknown is
    // relative to that yaw, and in units of that parallax.
    let zero = rays[0][0][0].constant(0.0);
    let mut alignment = [zero; 2];
    for [[x1, y1, _], [x2, y2, _]] in rays {
        alignment = add(alignment, [x1 * x2 + y1 * y2, x1 * y2 - y1 * x2]);
    }
    let alignment = make_yaw_rotation(unit(alignment));
    // The normal of each pair of rays is quadratic in the tangent of half the yaw.
    let normals = each!(slot in 3 => {
        let [x, y, z] = apply(alignment, rays[slot][0]);
        let terms = [[x, y, z], [y * -2.0, x * 2.0, zero], [-x, -y, z]];
        each!(power in 3 => cross(terms[power], rays[slot][1]))
    });
    let aligned = flat(each!(slot in 3 => normals[slot][0]));
    let parallax = (dot(aligned, aligned) * (1.0 / 3.0) + V::Scalar::EPSILON).sqrt();
    let normals = each!(slot in 3 => transpose([
        scale(normals[slot][0], parallax.inverse()),
        normals[slot][1],
        scale(normals[slot][2], parallax),
    ]));

    // The translation is orthogonal to all three, so their determinant vanishes.
    let mut sextic = [zero; 7];
    for axis in 0..3 {
        let (next, last) = ((axis + 1) % 3, (axis + 2) % 3);
        let mut minor = [zero; 5];
        add_product(&mut minor, 1.0, &normals[1][next], &normals[2][last]);
        add_product(&mut minor, -1.0, &normals[1][last], &normals[2][next]);
        add_product(&mut sextic, 1.0, &minor, &normals[0][axis]);
    }
    // It has the factor 1 + tangent², which has no real root.
    let mut quartic: [V; 5] = take(&sextic);
    for power in 2..5 {
        quartic[power] = quartic[power] - quartic[power - 2] * parallax * parallax;
    }

    let mut roots = RealRoots::new(quartic);
    while let Some(root) = roots.next_root() {
        let tangent = root * parallax;
        let yaw = make_yaw_rotation(unit([-(tangent * tangent) + 1.0, tangent * 2.0]));
        let rows = each!(slot in 3 => each!(axis in 3 => evaluate(&normals[slot][axis], root)));
        let mut pose = Pose {
            rotation: product(yaw, alignment),
            translation: unit(longest_row(cofactors(rows))),
        };
        let depths =
            each!(slot in 3 => pose.compute_cheirality_and_parallax(rays[slot][0], rays[slot][1]));
        let sign = (depths[0].0 + depths[1].0 + depths[2].0).sign();
        pose.translation = scale(pose.translation, sign);
        let mut valid = dot(pose.translation, pose.translation).gt_scalar(0.5);
        for [ray1, ray2] in rays {
            let (depth, squared_parallax) = pose.compute_cheirality_and_parallax(ray1, ray2);
            valid =
                valid & (depth.gt_scalar(0.0) | squared_parallax.lt_scalar(min_squared_parallax));
        }
        solutions.push(&pose.to_values(), valid);
    }
}
