//! A polyhedron and its visibility tests.

use crate::geometry::Pose;
use crate::linalg::{Vec3, add, add_scaled, apply, cross, dot, sub, transpose, unit};
use crate::recognition::outline::{Point, contains_point};

#[derive(Clone, Copy)]
pub struct Edge {
    pub ends: [Vec3; 2],
    /// The outward normals of the two adjacent faces.
    pub normals: [Vec3; 2],
    pub is_concave: bool,
}

impl Edge {
    /// Back-face culling: whether the two adjacent faces leave the edge visible.
    #[inline]
    pub fn is_front_facing(&self, camera_center: Vec3) -> bool {
        let to_camera = sub(camera_center, self.ends[0]);
        let first = dot(self.normals[0], to_camera) > 0.0;
        let second = dot(self.normals[1], to_camera) > 0.0;
        if self.is_concave {
            first && second
        } else {
            first || second
        }
    }

    /// The normal of each front-facing adjacent face, and whether that face is left of the edge.
    pub fn iter_visible_faces(&self, camera_center: Vec3) -> impl Iterator<Item = (Vec3, bool)> {
        let ([start, end], [first, second]) = (self.ends, self.normals);
        let first_on_left = (dot(cross(first, second), sub(end, start)) > 0.0) ^ self.is_concave;
        let faces = [(first, first_on_left), (second, !first_on_left)];
        faces
            .into_iter()
            .filter(move |&(normal, _)| dot(normal, sub(camera_center, start)) > 0.0)
    }
}

struct Face {
    anchor: Vec3,
    normal: Vec3,
    /// The two coordinate axes on which the face has the largest projection, `polygon_2d`.
    axes: [usize; 2],
    polygon_2d: Vec<Point>,
}

/// Centered at the origin, with a bounding radius of about 1.
pub struct Polyhedron {
    pub edges: Vec<Edge>,
    /// Pairs of adjacent edges, as three vertices; one per orbit of the symmetry group.
    pub corners: Vec<[Vec3; 3]>,
    /// If true, there is no self-occlusion beyond [`Edge::is_front_facing`].
    pub is_convex: bool,
    faces: Vec<Face>,
    radius: f64,
}

impl Polyhedron {
    pub fn new(edges: Vec<Edge>, corners: Vec<[Vec3; 3]>, polygons: Vec<Vec<Vec3>>) -> Self {
        let face = |corners: Vec<Vec3>| {
            let sides = corners.iter().zip(corners.iter().cycle().skip(1));
            let normal = unit(sides.fold([0.0; 3], |sum, (&a, &b)| add(sum, cross(a, b))));
            let dominant_axis =
                (0..3).max_by(|&a, &b| normal[a].abs().total_cmp(&normal[b].abs()))?;
            let axes = [(dominant_axis + 1) % 3, (dominant_axis + 2) % 3];
            let polygon_2d = corners
                .iter()
                .map(|&corner| project_to_axes(corner, axes))
                .collect();
            Some(Face {
                anchor: *corners.first()?,
                normal,
                axes,
                polygon_2d,
            })
        };
        let faces: Vec<Face> = polygons.into_iter().filter_map(face).collect();
        let vertices = || edges.iter().flat_map(|edge| edge.ends);
        let is_supporting_plane = |face: &Face| {
            vertices().all(|vertex| dot(face.normal, sub(vertex, face.anchor)) < 1e-3)
        };
        Self {
            is_convex: faces.iter().all(is_supporting_plane),
            radius: vertices()
                .map(|vertex| dot(vertex, vertex).sqrt())
                .fold(0.0, f64::max),
            edges,
            corners,
            faces,
        }
    }

    /// Whether a face lies between `point` and `camera_center`.
    pub fn occludes(&self, point: Vec3, camera_center: Vec3) -> bool {
        let ray = unit(sub(camera_center, point));
        let ray_moment = cross(ray, point);
        dot(ray_moment, ray_moment) < self.radius * self.radius
            && self
                .faces
                .iter()
                .any(|face| face.intersects_ray(point, ray))
    }
}

impl Face {
    fn intersects_ray(&self, start: Vec3, ray: Vec3) -> bool {
        let plane_distance = dot(self.normal, sub(self.anchor, start));
        let distance = plane_distance / dot(self.normal, ray);
        // A point is not occluded by a face that contains it.
        if !(distance > 0.0 && plane_distance.abs() > 3e-3) {
            return false;
        }
        contains_point(
            &self.polygon_2d,
            project_to_axes(add_scaled(start, distance, ray), self.axes),
        )
    }
}

fn project_to_axes(point: Vec3, axes: [usize; 2]) -> Point {
    Point::new(point[axes[0]], point[axes[1]])
}

/// Transforms `point` from the camera frame to the model frame.
#[inline]
pub fn to_model_frame(camera_from_model: &Pose, point: Vec3) -> Vec3 {
    let offset = sub(point, camera_from_model.translation);
    apply(transpose(camera_from_model.rotation), offset)
}
