//! The degeneracy test: whether some data points are spread enough to determine a model.

use super::noise_scale::ResidualStatistics;
use crate::linalg::*;
use crate::ransac::config::{CONFIG, MIN_RADIUS};
use crate::ransac::context::EstimationContext;
use crate::ransac::data::ranking::select_inliers;
use crate::ransac::model::{DataKind, PointSetLayout};
use crate::ransac::result::Status;
use crate::simd::table::Table;

/// The data points are shuffled, so a prefix this long nearly always passes if the whole does.
const PREFIX_LENGTH: usize = 24;

/// Whether, in every point set, the data points `indices` extend more than `margin` into each
/// dimension that the model needs, even without the `trimmed_count` of highest leverage.
pub fn determines_model(
    context: &EstimationContext,
    indices: &[u32],
    margin: f64,
    trimmed_count: usize,
) -> bool {
    let (table, properties) = (&context.working_set.table, &context.properties);
    properties
        .iter_point_sets()
        .enumerate()
        .all(|(set, layout)| {
            // A map may be far larger than the part in view, so the margin scales with that part.
            let extent = match (properties.data_kind, set) {
                (DataKind::Matches2d3d, 0) => {
                    compute_median_distance(table, layout, indices).min(1.0)
                }
                _ => 1.0,
            };
            let margin = (margin * extent).max(margin.min(MIN_RADIUS));
            has_affine_rank(table, layout, indices, margin, trimmed_count)
        })
}

/// Whether the inliers within `threshold` extend beyond their noise, even without the two of highest
/// leverage, through which a model can always be bent.
pub fn inliers_determine_model(
    context: &EstimationContext,
    statistics: &ResidualStatistics,
    threshold: f64,
) -> bool {
    let radius = threshold.min(statistics.threshold).max(MIN_RADIUS);
    let inliers = select_inliers(&statistics.squared_residuals, radius);
    // A small problem has no inliers to spare.
    let trimmed_count = (inliers.len())
        .saturating_sub(context.properties.sample_size + 4)
        .min(2);
    determines_model(
        context,
        &inliers,
        CONFIG.degeneracy_std_devs * statistics.noise,
        trimmed_count,
    )
}

/// The status when no model is significant. Data that is degenerate but for its noise fits any
/// model, so it fails the significance test too.
pub fn classify_failure(context: &EstimationContext) -> Status {
    // Half a percent of the data's extent: about the largest noise of keypoints.
    const MARGIN: f64 = 0.01;
    match determines_model(context, &context.working_set.pool, MARGIN, 0) {
        true => Status::NoConsensus,
        false => Status::Degenerate,
    }
}

fn has_affine_rank(
    table: &Table<f32>,
    layout: PointSetLayout,
    indices: &[u32],
    margin: f64,
    trimmed_count: usize,
) -> bool {
    let rank = layout.min_affine_rank;
    let passes = |indices: &[u32]| {
        let get_point = |&index: &u32| layout.get_point(table, index as usize);
        let points: Vec<Vec3> = indices.iter().map(get_point).collect();
        // One of these disjoint groups has no trimmed point, so it lies in the subspace if any does.
        let group_size = (points.len() / (trimmed_count + 1)).max(1);
        (points.chunks_exact(group_size).take(trimmed_count + 1))
            .all(|group| count_outside_subspace(group, &points, rank - 1, margin) > trimmed_count)
    };
    let prefix = &indices[..indices.len().min(PREFIX_LENGTH)];
    rank == 0 || !indices.is_empty() && (passes(prefix) || passes(indices))
}

/// The median distance between two of the points `indices`, from nine pairs.
fn compute_median_distance(table: &Table<f32>, layout: PointSetLayout, indices: &[u32]) -> f64 {
    let compute_square = |&[a, b]: &[u32; 2]| {
        let offset = sub(
            layout.get_point(table, a as usize),
            layout.get_point(table, b as usize),
        );
        dot(offset, offset)
    };
    let mut squares: Vec<f64> = indices
        .array_windows()
        .take(9)
        .map(compute_square)
        .collect();
    squares.sort_unstable_by(f64::total_cmp);
    squares
        .get(squares.len() / 2)
        .map_or(0.0, |square| square.sqrt())
}

/// The number of `points` farther than `margin` from the affine subspace of `dimensions` that
/// pivoted Gram-Schmidt fits to `group`.
fn count_outside_subspace(
    group: &[Vec3],
    points: &[Vec3],
    dimensions: usize,
    margin: f64,
) -> usize {
    let sum = group.iter().fold([0.0; 3], |sum, &point| add(sum, point));
    let centroid = scale(sum, 1.0 / group.len() as f64);
    let mut axes: Vec<Vec3> = Vec::new();
    let compute_offset = |point: Vec3, axes: &[Vec3]| {
        axes.iter().fold(sub(point, centroid), |rest, &axis| {
            add_scaled(rest, -dot(rest, axis), axis)
        })
    };
    for _ in 0..dimensions {
        let offsets = group.iter().map(|&point| compute_offset(point, &axes));
        let farthest = offsets.fold([0.0; 3], |a, b| if dot(b, b) > dot(a, a) { b } else { a });
        if dot(farthest, farthest) > 0.0 {
            axes.push(unit(farthest));
        }
    }
    (points.iter().map(|&point| compute_offset(point, &axes)))
        .filter(|&offset| dot(offset, offset) > margin * margin)
        .count()
}
