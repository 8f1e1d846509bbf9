//! Pose hypotheses by alignment (Huttenlocher and Ullman 1990): P3P on each pair of an image corner
//! and a model corner gives up to four poses.

use super::edge_map::EdgeMap;
use super::grouping::Corner;
use super::polyhedron::Polyhedron;
use super::projection::{MIN_MATCHED_EDGES, is_in_front, project_front_edges};
use crate::geometry::Pose;
use crate::linalg::{dot, sub, unit};
use crate::solvers::{Solutions, p3p};

/// The number of poses kept per junction and model, and their minimum separation in radians.
const MAX_POSES: usize = 12;
const MIN_ROTATION_DIFFERENCE: f64 = 0.15;
/// The cost of an unsupported edge, relative to the score of a supported one.
const UNSUPPORTED_EDGE_PENALTY: f64 = 0.12;

/// The poses with the highest support in `edge_map`, among those that align any of `corners`.
pub fn generate_pose_hypotheses(
    edge_map: &EdgeMap,
    focal_length: f64,
    model: &Polyhedron,
    corners: &[Corner],
) -> impl Iterator<Item = Pose> {
    let mut best = BestPoses {
        edge_map,
        focal_length,
        model,
        scored_poses: Vec::new(),
    };
    for corner in corners {
        let rays = corner.map(|point| unit([point.x, point.y, focal_length]));
        for &vertices in &model.corners {
            p3p(rays, vertices, &mut best);
        }
    }
    best.scored_poses.into_iter().map(|(_, pose)| pose)
}

struct BestPoses<'a> {
    edge_map: &'a EdgeMap,
    focal_length: f64,
    model: &'a Polyhedron,
    /// With their scores, best first.
    scored_poses: Vec<(f64, Pose)>,
}

impl Solutions<f64> for BestPoses<'_> {
    fn push(&mut self, values: &[f64], valid: bool) {
        let pose = Pose::from_values(values);
        if !valid || !is_in_front(&pose) {
            return;
        }
        let (mut score, mut supported_edge_count) = (0.0, 0);
        for (_, _, [start, end]) in project_front_edges(self.model, &pose, self.focal_length) {
            let support = self.edge_map.compute_support(start, end);
            score += (end - start).norm().sqrt()
                * (support - UNSUPPORTED_EDGE_PENALTY * (1.0 - support));
            supported_edge_count += usize::from(support > 0.15);
        }
        if supported_edge_count < MIN_MATCHED_EDGES {
            return;
        }
        let rank = self
            .scored_poses
            .partition_point(|(better, _)| *better >= score);
        let is_duplicate = |(_, other): &(f64, Pose)| {
            let difference = (0..3).map(|row| sub(pose.rotation[row], other.rotation[row]));
            difference.map(|row| dot(row, row)).sum::<f64>()
                < 2.0 * MIN_ROTATION_DIFFERENCE * MIN_ROTATION_DIFFERENCE
        };
        if rank < MAX_POSES && !self.scored_poses[..rank].iter().any(is_duplicate) {
            self.scored_poses.retain(|other| !is_duplicate(other));
            self.scored_poses.insert(rank, (score, pose));
            self.scored_poses.truncate(MAX_POSES);
        }
    }
}
