//! Two-view triangulation by the optimal correction of Kanatani et al. (2008).

use super::camera::Bearing;
use super::pose::Pose;
use crate::linalg::*;

/// The first step is the Sampson correction, and the others remove its higher-order error.
const CORRECTION_STEP_COUNT: usize = 3;

/// Two projection matrices, prepared for many correspondences.
struct Views {
    centers: [Vec3; 2],
    /// Pixel to ray, up to scale.
    back_projections: [Mat3; 2],
    fundamental: Mat3,
}

impl Views {
    fn new(projections: [[[f64; 4]; 3]; 2]) -> Self {
        let left = projections.map(|rows| rows.map(|row| take(&row)));
        let back_projections = left.map(|m| transpose(cofactors(m)));
        let centers = [0, 1].map(|view| {
            let last = projections[view].map(|row| row[3]);
            scale(
                apply(back_projections[view], last),
                -1.0 / determinant(left[view]),
            )
        });
        let epipolar_normals = cross_columns(sub(centers[1], centers[0]), back_projections[0]);
        let fundamental = product(transpose(back_projections[1]), epipolar_normals);
        Self {
            centers,
            back_projections,
            fundamental: matrix(&unit(flat(fundamental))),
        }
    }

    fn triangulate_point(&self, pixel1: [f64; 2], pixel2: [f64; 2]) -> Vec3 {
        let observed = [homogeneous(&pixel1), homogeneous(&pixel2)];
        let [x1, x2] = correct_pair(self.fundamental, observed, |_, [x, y, _]| [x, y, 0.0]);
        let ray1 = apply(self.back_projections[0], x1);
        let ray2 = apply(self.back_projections[1], x2);
        intersect_rays(self.centers, [ray1, ray2])
    }
}

/// The nearest pair with `x2ᵀ epipolar x1 = 0`. `descend` takes a view and the gradient of a function
/// of its vector, and returns the vector's change when its pixel moves by that function's gradient.
#[inline(always)]
fn correct_pair(
    epipolar: Mat3,
    observed: [Vec3; 2],
    descend: impl Fn(usize, Vec3) -> Vec3,
) -> [Vec3; 2] {
    // Each step projects the observations onto the linearized epipolar constraint.
    let [mut x1, mut x2] = observed;
    for _ in 0..CORRECTION_STEP_COUNT {
        let (line1, line2) = (apply(transpose(epipolar), x2), apply(epipolar, x1));
        let (change1, change2) = (descend(0, line1), descend(1, line2));
        let algebraic_error = dot(observed[1], line2) + dot(sub(observed[0], x1), line1);
        let step = -algebraic_error / (dot(change1, line1) + dot(change2, line2));
        x1 = add_scaled(observed[0], step, change1);
        x2 = add_scaled(observed[1], step, change2);
    }
    [x1, x2]
}

/// Of two coplanar rays.
#[inline(always)]
fn intersect_rays(centers: [Vec3; 2], [ray1, ray2]: [Vec3; 2]) -> Vec3 {
    let normal = cross(ray1, ray2);
    let depth = dot(cross(sub(centers[1], centers[0]), ray2), normal) / dot(normal, normal);
    add_scaled(centers[0], depth, ray1)
}

/// The point in the first camera's frame, for any lenses. The reprojection error that it minimizes
/// is that of the lenses' linearizations at the observed pixels.
pub fn triangulate_bearings(second_from_first: &Pose, bearings: [Bearing; 2]) -> Vec3 {
    let descend = |view: usize, line: Vec3| {
        let [u, v] = bearings[view].tangents;
        add_scaled(scale(u, dot(u, line)), dot(v, line), v)
    };
    let observed = bearings.map(|bearing| bearing.ray);
    let [ray1, ray2] = correct_pair(second_from_first.to_essential(), observed, descend);
    let inverse = transpose(second_from_first.rotation);
    let center = scale(apply(inverse, second_from_first.translation), -1.0);
    intersect_rays([[0.0; 3], center], [ray1, apply(inverse, ray2)])
}

/// The points of minimum reprojection error; not finite where the rays are parallel.
pub fn triangulate(projections: [[[f64; 4]; 3]; 2]) -> impl Fn([f64; 2], [f64; 2]) -> Vec3 + Sync {
    let views = Views::new(projections);
    move |pixel1, pixel2| views.triangulate_point(pixel1, pixel2)
}
