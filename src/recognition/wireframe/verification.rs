//! Hypothesis verification: matches a pose's edges to segments and computes the classifier's
//! features.

use super::classifier::{IntensitySample, VerificationFeatures, compute_intensity_variation};
use super::polyhedron::{Edge, Polyhedron, to_model_frame};
use super::projection::{MIN_MATCHED_EDGES, project_front_edges, unproject_along_edge};
use super::scene::Scene;
use super::segment::{Overlap, Profile, Segment, find_overlaps};
use crate::geometry::Pose;
use crate::linalg::{Vec3, dot};
use crate::recognition::outline::Point;

/// In pixels: the maximum distance from a segment to its edge, and from its endpoint to the vertex.
const MAX_OFFSET: f64 = 1.8;
const MAX_ENDPOINT_DISTANCE: f64 = 7.0;
/// The matched length in pixels at which an edge has weight 1.
const FULL_WEIGHT_LENGTH: f64 = 24.0;
/// Visibility and coverage are evaluated in this many bins per edge.
const BIN_COUNT: usize = 24;
/// Any square in an image fits a fronto-parallel square face. So faces within this cosine of
/// fronto-parallel may contribute at most this fraction of the matched length.
const FRONTO_PARALLEL_COSINE: f64 = 0.96;
const MAX_FRONTO_PARALLEL_FRACTION: f64 = 0.85;

/// Lengths are in pixels.
#[derive(Default)]
pub struct VerificationResult {
    pub features: VerificationFeatures,
    /// The matched fraction of the visible edge length.
    pub coverage: f64,
    /// The root-mean-square distance from the segments to their edges.
    pub error: f64,
    pub segments: Vec<usize>,
    /// The visible parts of the edges, in the camera frame.
    pub visible_parts: Vec<[Vec3; 2]>,
}

/// A projected model edge with its matched segments.
struct ProjectedEdge<'a> {
    edge: &'a Edge,
    /// In the camera's frame.
    ends: [Vec3; 2],
    image: Segment,
    visible: [bool; BIN_COUNT],
    overlaps: Vec<Overlap>,
}

fn mean_squared_offset(overlap: &Overlap) -> f64 {
    (dot(overlap.offset, overlap.offset) + overlap.offset[0] * overlap.offset[1]) / 3.0
}

/// From 0 to 1. A segment that extends past the model's vertex is probably clutter.
fn compute_match_quality(overlap: &Overlap) -> f64 {
    overlap.segment_fraction.powi(2) / (1.0 + 2.0 * mean_squared_offset(overlap))
}

/// Returns `None` if too few edges are matched. Ignores bins outside the image or behind
/// `occluders`, and segments for which `is_assigned` is true.
pub fn verify_pose(
    scene: &Scene,
    model: &Polyhedron,
    pose: &Pose,
    occluders: &[(&Polyhedron, Pose)],
    is_assigned: &[bool],
) -> Option<VerificationResult> {
    let edges = project_and_match_edges(scene, model, pose, occluders, is_assigned);
    let (mut visible, mut matched_length, mut squared_error_sum, mut matched_edge_count) =
        (0.0, 0.0, 0.0, 0);
    // For front faces, then for back faces.
    let mut fronto_parallel_lengths = [0.0; 2];
    for edge in &edges {
        let [length, squared_error] = edge.measure_matches();
        for cosine in edge
            .edge
            .normals
            .map(|normal| dot(normal, pose.rotation[2]))
        {
            fronto_parallel_lengths[usize::from(cosine > 0.0)] +=
                length * f64::from(cosine.abs() > FRONTO_PARALLEL_COSINE);
        }
        visible += edge.bin_length() * edge.visible.iter().filter(|&&bin| bin).count() as f64;
        matched_edge_count += usize::from(length > (0.1 * edge.image.length).max(7.0));
        (matched_length, squared_error_sum) =
            (matched_length + length, squared_error_sum + squared_error);
    }
    if matched_edge_count < MIN_MATCHED_EDGES
        || fronto_parallel_lengths[0].max(fronto_parallel_lengths[1])
            > MAX_FRONTO_PARALLEL_FRACTION * matched_length
    {
        return None;
    }
    let explained = edges.iter().flat_map(ProjectedEdge::iter_explained);
    let segments: Vec<usize> = explained.map(|overlap| overlap.segment).collect();
    let camera_center = to_model_frame(pose, [0.0; 3]);
    let intensities: Vec<IntensitySample> = edges
        .iter()
        .flat_map(|edge| edge.sample_intensities(scene, camera_center))
        .collect();
    let mut features = VerificationFeatures {
        y_junction_count: count_y_junctions(scene, &edges) as f64,
        log_matched_length: matched_length.ln(),
        intensity_variation: compute_intensity_variation(&intensities),
        clutter_ratio: measure_face_clutter(scene, model, pose, &segments) / visible,
        ..VerificationFeatures::default()
    };
    edges
        .iter()
        .for_each(|edge| edge.accumulate_features(scene, &mut features));
    Some(VerificationResult {
        features,
        coverage: matched_length / visible,
        error: (squared_error_sum / matched_length).sqrt(),
        segments,
        visible_parts: edges
            .iter()
            .flat_map(ProjectedEdge::iter_visible_parts)
            .collect(),
    })
}

fn project_and_match_edges<'a>(
    scene: &Scene,
    model: &'a Polyhedron,
    pose: &'a Pose,
    occluders: &[(&Polyhedron, Pose)],
    is_assigned: &[bool],
) -> Vec<ProjectedEdge<'a>> {
    let self_occluder = (!model.is_convex).then_some((model, *pose));
    let is_occluded = |point: Vec3| {
        let mut all_occluders = occluders.iter().chain(&self_occluder);
        all_occluders.any(|(occluder, pose)| {
            occluder.occludes(to_model_frame(pose, point), to_model_frame(pose, [0.0; 3]))
        })
    };
    let (mut edges, mut matches) = (Vec::new(), Vec::new());
    for (edge, ends, [start, end]) in project_front_edges(model, pose, scene.focal_length) {
        let image = Segment::new(start, end);
        let unassigned = find_overlaps(&image, &scene.segments, MAX_OFFSET)
            .filter(|each| !is_assigned[each.segment]);
        matches.extend(unassigned.map(|overlap| (edges.len(), overlap)));
        let visible = std::array::from_fn(|bin| {
            let fraction = (bin as f64 + 0.5) / BIN_COUNT as f64;
            scene.contains(start.lerp(&end, fraction))
                && !is_occluded(unproject_along_edge(ends, fraction))
        });
        edges.push(ProjectedEdge {
            edge,
            ends,
            image,
            visible,
            overlaps: Vec::new(),
        });
    }
    // A face seen edge-on projects two edges onto one segment, which must count once.
    matches.sort_by(|(_, a), (_, b)| {
        a.segment
            .cmp(&b.segment)
            .then(compute_match_quality(b).total_cmp(&compute_match_quality(a)))
    });
    matches.dedup_by_key(|(_, overlap)| overlap.segment);
    for (edge_index, overlap) in matches {
        let edge = &mut edges[edge_index];
        if edge.visible[edge.get_bin_range(&overlap)].contains(&true) {
            edge.overlaps.push(overlap);
        }
    }
    edges
}

impl ProjectedEdge<'_> {
    fn bin_length(&self) -> f64 {
        self.image.length / BIN_COUNT as f64
    }

    fn get_bin_range(&self, overlap: &Overlap) -> std::ops::Range<usize> {
        let bin = |along: f64| ((along / self.bin_length()).round() as usize).min(BIN_COUNT);
        bin(overlap.along[0])..bin(overlap.along[1])
    }

    /// The overlaps that account for most of their segments.
    fn iter_explained(&self) -> impl Iterator<Item = &Overlap> {
        self.overlaps
            .iter()
            .filter(|overlap| overlap.segment_fraction > 0.7)
    }

    /// The matched visible length, and the integral of the squared offset over it.
    fn measure_matches(&self) -> [f64; 2] {
        let mut min_squared_offsets = [f64::INFINITY; BIN_COUNT];
        for overlap in self
            .overlaps
            .iter()
            .filter(|each| compute_match_quality(each) > 0.3)
        {
            for bin in self.get_bin_range(overlap).filter(|&bin| self.visible[bin]) {
                min_squared_offsets[bin] =
                    min_squared_offsets[bin].min(mean_squared_offset(overlap));
            }
        }
        let bins = || {
            min_squared_offsets
                .iter()
                .filter(|squared_offset| squared_offset.is_finite())
        };
        [bins().count() as f64, bins().sum()].map(|sum| sum * self.bin_length())
    }

    fn iter_visible_parts(&self) -> impl Iterator<Item = [Vec3; 2]> {
        let mut end = 0;
        self.visible.chunk_by(|a, b| a == b).filter_map(move |run| {
            end += run.len();
            let bins = [end - run.len(), end];
            run[0].then(|| {
                bins.map(|bin| unproject_along_edge(self.ends, bin as f64 / BIN_COUNT as f64))
            })
        })
    }

    /// The intensities of the visible faces next to each step segment on this edge.
    fn sample_intensities(&self, scene: &Scene, camera_center: Vec3) -> Vec<IntensitySample> {
        let mut intensities = Vec::new();
        for overlap in &self.overlaps {
            let segment = &scene.segments[overlap.segment];
            let forward = self.image.direction.dot(&segment.direction) > 0.0;
            for (face_normal, on_left) in self
                .edge
                .iter_visible_faces(camera_center)
                .filter(|_| !segment.is_ridge())
            {
                intensities.push(IntensitySample {
                    face_normal,
                    length: overlap.length(),
                    intensity: segment.intensities[usize::from(forward ^ on_left)],
                    contrast: (segment.intensities[0] - segment.intensities[1]).abs(),
                });
            }
        }
        intensities
    }

    fn accumulate_features(&self, scene: &Scene, features: &mut VerificationFeatures) {
        let integrate = |term: &dyn Fn(&Overlap) -> f64| -> f64 {
            self.overlaps
                .iter()
                .map(|each| each.length() * term(each))
                .sum()
        };
        features.expected_edge_count += f64::from(self.image.length > MAX_ENDPOINT_DISTANCE);
        let length = integrate(&|_| 1.0);
        if length == 0.0 {
            return;
        }
        let weight = (length / FULL_WEIGHT_LENGTH).min(1.0).sqrt();
        let ridge_fraction =
            integrate(&|each| scene.segments[each.segment].is_ridge().into()) / length;
        features.step_edge_count += weight * (1.0 - ridge_fraction);
        features.ridge_edge_count += weight * ridge_fraction;
        features.log_residual_sum +=
            weight * (integrate(&mean_squared_offset) / length + 0.01).ln();
        for side in 0..2 {
            // Uses the line endpoint that extends farthest toward this vertex.
            let lines = self
                .overlaps
                .iter()
                .map(|each| scene.groups.get_line(each.segment));
            let ends = lines.flat_map(|line| line.edge.ends.into_iter().zip(line.is_t_junction));
            let measure_overshoot = |(end, is_t_junction): (Point, bool)| {
                let along = self.image.to_local(end).0;
                ([-along, along - self.image.length][side], is_t_junction)
            };
            match ends
                .map(measure_overshoot)
                .max_by(|a, b| a.0.total_cmp(&b.0))
            {
                Some((overshoot, _)) if overshoot > 3.0 => {
                    features.overshoot_count += weight * ((overshoot - 3.0) / 8.0).min(1.0);
                }
                Some((overshoot, true))
                    if overshoot < -MAX_ENDPOINT_DISTANCE
                        && self.visible[side * (BIN_COUNT - 1)] =>
                {
                    features.occluded_end_count += weight * (-overshoot / 20.0).min(1.0);
                }
                _ => {}
            }
        }
    }
}

fn count_y_junctions(scene: &Scene, edges: &[ProjectedEdge]) -> usize {
    let mut supported_vertices = Vec::new();
    for edge in edges {
        let ends = || {
            edge.iter_explained()
                .flat_map(|each| scene.segments[each.segment].ends)
        };
        let is_supported =
            |vertex: &Point| ends().any(|end| (end - vertex).norm() < MAX_ENDPOINT_DISTANCE);
        supported_vertices.extend(edge.image.ends.into_iter().filter(is_supported));
    }
    let count_earlier = |index: usize| {
        supported_vertices[..index]
            .iter()
            .filter(|&&other| other == supported_vertices[index])
            .count()
    };
    (0..supported_vertices.len())
        .filter(|&index| count_earlier(index) == 2)
        .count()
}

/// The total length of the step segments that lie inside the model's faces and are not `explained`.
fn measure_face_clutter(
    scene: &Scene,
    model: &Polyhedron,
    pose: &Pose,
    explained: &[usize],
) -> f64 {
    let (camera_center, far_depth) = (to_model_frame(pose, [0.0; 3]), pose.translation[2] + 2.0);
    let is_on_face = |segment: &Segment| {
        let ray = segment.point_at(segment.length / 2.0) / scene.focal_length;
        model.occludes(
            to_model_frame(pose, [ray.x * far_depth, ray.y * far_depth, far_depth]),
            camera_center,
        )
    };
    let clutter = scene
        .segments
        .iter()
        .enumerate()
        .filter(|(index, segment)| {
            segment.profile == Profile::Step && is_on_face(segment) && !explained.contains(index)
        });
    clutter.map(|(_, segment)| segment.length).sum()
}
