//! How much a model's inliers say about two images.
//!
//! The significance test takes correspondences as independent. But the features of one corner or
//! syllable overlap, and any four such clusters fit a homography; and a feature that repeats within
//! its image, as a letter does, matches in many places (cf. the intra-image burstiness of Jégou,
//! Douze and Schmid 2009).

use super::{QueryFeatures, compute_cost_below, compute_squared_distance};
use crate::matching::compute_squared_l2_u8;
use crate::simd::*;

/// A repetition's squared descriptor distance is under the mean of all features divided by this.
const REPETITION_COST_DIVISOR: u64 = 5;
/// The features that estimate that mean.
const MEAN_SAMPLE_COUNT: usize = 32;

/// The indices of up to `max_count` of the `points`, none within the radius of another.
pub fn select_independent(points: &[[f32; 2]], radii: &[f32], max_count: usize) -> Vec<usize> {
    let mut sorted: Vec<usize> = (0..points.len()).collect();
    sorted.sort_by(|&a, &b| radii[a].total_cmp(&radii[b]));
    let mut selected: Vec<usize> = Vec::new();
    for feature in sorted {
        let is_distant = |&other: &usize| {
            compute_squared_distance(points[feature], points[other]) > radii[feature].powi(2)
        };
        if selected.len() == max_count {
            break;
        } else if selected.iter().all(is_distant) {
            selected.push(feature);
        }
    }
    selected
}

/// The sum over `features` of one over how often each occurs in its image. It stops on
/// reaching `limit`.
#[simd]
pub fn measure_evidence<S: Simd>(
    simd: S,
    query: QueryFeatures,
    features: &[usize],
    limit: f32,
) -> f32 {
    let (mut evidence, rows) = (0.0, query.rows);
    for &feature in features {
        let row = rows.get_row(feature);
        let (mut total_cost, mut sample_count) = (0, 0);
        for other in rows
            .iter()
            .step_by(1 + query.points.len() / MEAN_SAMPLE_COUNT)
        {
            total_cost += compute_squared_l2_u8(simd, row, other);
            sample_count += 1;
        }
        let max_cost = total_cost / (sample_count * REPETITION_COST_DIVISOR);
        let mut occurrence_count = 1u32;
        for (index, other) in rows.iter().enumerate() {
            if compute_cost_below(simd, row, other, max_cost).is_some()
                && !query.is_overlapping(feature, index)
            {
                occurrence_count += 1;
            }
        }
        evidence += (occurrence_count as f32).recip();
        if evidence >= limit {
            break;
        }
    }
    evidence
}
