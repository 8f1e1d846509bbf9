//! Perspective projection of a model's edges.

use super::polyhedron::{Edge, Polyhedron, to_model_frame};
use crate::geometry::Pose;
use crate::linalg::{Vec3, add_scaled, sub};
use crate::recognition::outline::Point;

/// Three edges determine a pose; a fourth validates it.
pub const MIN_MATCHED_EDGES: usize = 4;

/// The front-facing edges, each with its endpoints in the camera frame and in the image.
#[inline]
pub fn project_front_edges<'a>(
    model: &'a Polyhedron,
    pose: &'a Pose,
    focal_length: f64,
) -> impl Iterator<Item = (&'a Edge, [Vec3; 2], [Point; 2])> + 'a {
    let camera_center = to_model_frame(pose, [0.0; 3]);
    let front_edges = model
        .edges
        .iter()
        .filter(move |edge| edge.is_front_facing(camera_center));
    front_edges.map(move |edge| {
        let ends = [pose.apply(edge.ends[0]), pose.apply(edge.ends[1])];
        let project = |[x, y, z]: Vec3| Point::new(x, y) * (focal_length / z);
        (edge, ends, [project(ends[0]), project(ends[1])])
    })
}

/// Whether the model's bounding sphere, of radius 1, is in front of the camera.
pub fn is_in_front(pose: &Pose) -> bool {
    pose.translation[2] > 1.05
}

/// Perspective-correct interpolation: the 3-D point at `fraction` of the projected edge.
pub fn unproject_along_edge([start, end]: [Vec3; 2], fraction: f64) -> Vec3 {
    let fraction_3d = fraction * start[2] / (fraction * start[2] + (1.0 - fraction) * end[2]);
    add_scaled(start, fraction_3d, sub(end, start))
}
