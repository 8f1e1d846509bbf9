//! The up to two camera poses that rotate about the z axis only, and project two points onto two
//! rays (Kukelova et al. 2010).

use super::Solutions;
use crate::geometry::Pose;
use crate::linalg::*;
use crate::simd::lanes::Lanes;

/// By the angle of the unit vector `[cosine, sine]`.
#[inline(always)]
pub(super) fn make_yaw_rotation<V: Lanes>([cosine, sine]: [V; 2]) -> Mat3<V> {
    let (zero, one) = (sine.constant(0.0), sine.constant(1.0));
    [
        [cosine, -sine, zero],
        [sine, cosine, zero],
        [zero, zero, one],
    ]
}

/// Returns [`Pose::to_values`] of camera from world.
#[inline(always)]
pub fn upright_2point<V: Lanes>(
    rays: [Vec3<V>; 2],
    points: [Vec3<V>; 2],
    solutions: &mut impl Solutions<V>,
) {
    // The rotated side lies in the plane of the rays: a cos + b sin = c.
    let (side, normal) = (sub(points[0], points[1]), cross(rays[0], rays[1]));
    let a = normal[0] * side[0] + normal[1] * side[1];
    let b = normal[1] * side[0] - normal[0] * side[1];
    let c = -(normal[2] * side[2]);
    let half_chord = (a * a + b * b - c * c).sqrt();
    for offset in [half_chord, -half_chord] {
        let rotation = make_yaw_rotation(unit([a * c - b * offset, b * c + a * offset]));
        let axis = scale(
            cross(normal, apply(rotation, side)),
            dot(normal, normal).inverse(),
        );
        let depths = [dot(axis, rays[1]), dot(axis, rays[0])];
        let pose = Pose {
            rotation,
            translation: sub(scale(rays[0], depths[0]), apply(rotation, points[0])),
        };
        let valid = depths[0].gt_scalar(0.0) & depths[1].gt_scalar(0.0);
        solutions.push(&pose.to_values(), valid);
    }
}
