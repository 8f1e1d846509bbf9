//! Pose refinement on the distances from line segments to a model's visible edges (cf. Lowe 1991).
//! It alternates matching and Levenberg-Marquardt, with Tukey weights and a shrinking threshold.

use super::polyhedron::{Polyhedron, to_model_frame};
use super::projection::{
    MIN_MATCHED_EDGES, is_in_front, project_front_edges, unproject_along_edge,
};
use super::scene::Scene;
use super::segment::{Profile, Segment, find_overlaps};
use crate::error::Result;
use crate::geometry::Pose;
use crate::linalg::{Vec3, add, apply, cross, scale};
use crate::recognition::outline::Point;
use crate::refine::{NormalEquations, Objective, Step, run_levenberg_marquardt};

/// The maximum distance from a segment to its edge in pixels, for each round of matching.
const MATCH_THRESHOLDS: [f64; 6] = [6.0, 4.0, 3.0, 2.0, 1.5, 1.5];
/// The relative reduction of the squared error below which the pose is not updated.
const TOLERANCE: f64 = 0.01;
/// Two-point Gauss-Legendre quadrature integrates the squared distance along a segment exactly.
const QUADRATURE_NODES: [f64; 2] = [0.211, 0.789];

/// A model point whose projection should lie on the image line `normal · x = line_offset`.
struct PointToLine {
    model_point: Vec3,
    normal: Point,
    line_offset: f64,
    weight: f64,
}

struct EdgeObjective {
    focal_length: f64,
    correspondences: Vec<PointToLine>,
}

impl Objective for EdgeObjective {
    type Parameters = Pose;

    fn unknown_count(&self) -> usize {
        6
    }

    /// Parallel edges leave the translation along them unconstrained.
    fn min_damping(&self) -> f64 {
        1e-4
    }

    fn linearize(&self, pose: &Pose) -> Result<NormalEquations> {
        let mut equations = NormalEquations::default();
        for each in &self.correspondences {
            let rotated = apply(pose.rotation, each.model_point);
            let [x, y, z] = add(rotated, pose.translation);
            let (normal, inverse_depth) = (each.normal, 1.0 / z);
            let projection = (normal.x * x + normal.y * y) * inverse_depth;
            let [tx, ty, tz] = scale(
                [normal.x, normal.y, -projection],
                self.focal_length * inverse_depth,
            );
            let [rx, ry, rz] = cross(rotated, [tx, ty, tz]);
            let residual = self.focal_length * projection - each.line_offset;
            equations.add_residual(residual, [rx, ry, rz, tx, ty, tz], each.weight);
        }
        equations.score = -equations.weighted_squares;
        Ok(equations)
    }

    fn retract(&self, pose: &Pose, &[rx, ry, rz, tx, ty, tz, ..]: &Step) -> Option<Pose> {
        let updated = Pose {
            rotation: pose.compose_rotation([rx, ry, rz]),
            translation: add(pose.translation, [tx, ty, tz]),
        };
        is_in_front(&updated).then_some(updated)
    }
}

impl EdgeObjective {
    /// Replaces the correspondences with those at `pose`, and returns the number of matched edges.
    fn match_edges(
        &mut self,
        model: &Polyhedron,
        pose: &Pose,
        segments: &[Segment],
        threshold: f64,
    ) -> usize {
        self.correspondences.clear();
        let camera_center = to_model_frame(pose, [0.0; 3]);
        let mut matched_edge_count = 0;
        for (_, ends, [start, end]) in project_front_edges(model, pose, self.focal_length) {
            let edge = Segment::new(start, end);
            let normal = Point::new(-edge.direction.y, edge.direction.x);
            let unproject =
                |along: f64| to_model_frame(pose, unproject_along_edge(ends, along / edge.length));
            let mut overlaps = find_overlaps(&edge, segments, threshold).peekable();
            matched_edge_count += usize::from(overlaps.peek().is_some());
            for overlap in overlaps {
                let midpoint = overlap.along[0].midpoint(overlap.along[1]);
                if !model.is_convex && model.occludes(unproject(midpoint), camera_center) {
                    continue;
                }
                let max_offset = overlap.offset[0].abs().max(overlap.offset[1].abs());
                let tukey_weight = (1.0 - (max_offset / threshold).powi(2)).powi(2);
                let precision = match segments[overlap.segment].profile {
                    Profile::Step => 1.0,
                    Profile::Ridge => 0.25,
                    Profile::WeakStep => 0.1,
                };
                let weight = overlap.length() * overlap.segment_fraction * precision * tukey_weight;
                self.correspondences.extend(QUADRATURE_NODES.map(|node| {
                    let interpolate = |[first, second]: [f64; 2]| first + node * (second - first);
                    PointToLine {
                        model_point: unproject(interpolate(overlap.along)),
                        normal,
                        line_offset: normal.dot(&start) + interpolate(overlap.offset),
                        weight,
                    }
                }));
            }
        }
        matched_edge_count
    }
}

/// The segments that intersect the padded bounding box of the projected model.
fn select_nearby_segments(scene: &Scene, model: &Polyhedron, pose: &Pose) -> Vec<Segment> {
    let (mut low, mut high) = (
        Point::repeat(f64::INFINITY),
        Point::repeat(f64::NEG_INFINITY),
    );
    for (_, _, [start, end]) in project_front_edges(model, pose, scene.focal_length) {
        (low, high) = (low.inf(&start).inf(&end), high.sup(&start).sup(&end));
    }
    let padding = Point::repeat(2.0 * MATCH_THRESHOLDS[0]);
    let (low, high) = (low - padding, high + padding);
    let is_nearby = |Segment { ends: [a, b], .. }: &&Segment| low <= a.sup(b) && a.inf(b) <= high;
    scene.segments.iter().filter(is_nearby).copied().collect()
}

/// Returns `None` if fewer than [`MIN_MATCHED_EDGES`] edges are matched in any round.
pub fn refine_pose(scene: &Scene, model: &Polyhedron, mut pose: Pose) -> Result<Option<Pose>> {
    let segments = select_nearby_segments(scene, model, &pose);
    let mut objective = EdgeObjective {
        focal_length: scene.focal_length,
        correspondences: Vec::with_capacity(4 * model.edges.len()),
    };
    for threshold in MATCH_THRESHOLDS {
        if objective.match_edges(model, &pose, &segments, threshold) < MIN_MATCHED_EDGES {
            return Ok(None);
        }
        pose = run_levenberg_marquardt(&objective, &pose, 1, TOLERANCE)?.parameters;
    }
    Ok(Some(pose))
}
