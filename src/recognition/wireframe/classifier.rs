//! The logistic classifier that separates true poses from accidental alignments of edges.

use crate::linalg::{Vec3, dot};

pub const FEATURE_COUNT: usize = 10;

/// In the counts, an edge with a short matched length has a fractional weight.
#[derive(Default)]
pub struct VerificationFeatures {
    /// Model edges matched to step edges, and to ridges.
    pub step_edge_count: f64,
    pub ridge_edge_count: f64,
    /// The sum over matched edges of the logarithm of the mean squared distance.
    pub log_residual_sum: f64,
    /// Edge endpoints at which the image line extends past the vertex.
    pub overshoot_count: f64,
    /// Edge endpoints that are missing because the image line ends in a T-junction.
    pub occluded_end_count: f64,
    /// Vertices at which the segments of three edges end.
    pub y_junction_count: f64,
    /// Front-facing edges that are long enough to be detected.
    pub expected_edge_count: f64,
    /// The logarithm of the matched edge length in pixels.
    pub log_matched_length: f64,
    /// From 0 to 1: the variation of each face's intensity between its edges.
    pub intensity_variation: f64,
    /// The length of unexplained step edges inside the faces, over the visible edge length.
    pub clutter_ratio: f64,
}

impl VerificationFeatures {
    pub fn to_array(&self) -> [f64; FEATURE_COUNT] {
        [
            self.step_edge_count,
            self.ridge_edge_count,
            self.log_residual_sum,
            self.overshoot_count,
            self.occluded_end_count,
            self.y_junction_count,
            self.expected_edge_count,
            self.log_matched_length,
            self.intensity_variation,
            self.clutter_ratio,
        ]
    }
}

pub struct Classifier {
    /// In the order of [`VerificationFeatures::to_array`].
    pub weights: [f64; FEATURE_COUNT],
    pub bias: f64,
}

impl Classifier {
    /// The output of `python -m benches.learn_wireframe_classifier`.
    pub const TRAINED: Self = Self {
        weights: [
            1.43, 1.02, -0.68, -1.78, 1.16, 2.74, -0.5, 4.4, -8.13, -3.47,
        ],
        bias: -38.88,
    };

    /// The log-odds that the object is present in the verified pose, offset so that the acceptance
    /// threshold is 0.
    pub fn compute_log_odds(&self, features: &VerificationFeatures) -> f64 {
        dot(self.weights, features.to_array()) + self.bias
    }
}

/// The intensity of a face next to one segment.
pub struct IntensitySample {
    pub face_normal: Vec3,
    pub length: f64,
    pub intensity: f64,
    /// The contrast across the segment, part of which blur leaks into `intensity`.
    pub contrast: f64,
}

pub fn compute_intensity_variation(samples: &[IntensitySample]) -> f64 {
    let (mut deviation_sum, mut total_length) = (0.0, 1e-9);
    for sample in samples {
        let on_same_face = || {
            samples
                .iter()
                .filter(|other| dot(other.face_normal, sample.face_normal) > 0.999)
        };
        let mean = on_same_face()
            .map(|each| each.length * each.intensity)
            .sum::<f64>()
            / on_same_face().map(|each| each.length).sum::<f64>();
        deviation_sum += sample.length
            * ((sample.intensity - mean).abs() / (0.2 * sample.contrast + 0.03)).min(1.0);
        total_length += sample.length;
    }
    deviation_sum / total_length
}
