//! Which inliers are independent evidence. Real outliers come in clusters, repeat and share points,
//! so one that fits by chance brings its neighbors with it.

use super::histogram::ResidualHistogram;
use crate::linalg::{Vec3, dot, sub};
use crate::ransac::config::CONFIG;
use crate::ransac::context::EstimationContext;
use crate::ransac::model::{DataKind, PointSetLayout};
use crate::simd::lanes::each;
use crate::simd::table::{BLOCK, Table};

/// Cells per side of the occupancy grid, which wraps around: the bits of a `u128`.
const GRID_SIZE: usize = 128;
/// More inliers would exclude each other by chance, and add no significance that matters.
pub const MAX_INLIERS: usize = 256;
/// A cluster that is not among this many inliers is too small to explain the rest.
const MAX_CLUSTER_CANDIDATES: usize = 48;

/// The independent inliers, among the data points that were examined.
pub struct Evidence {
    pub histogram: ResidualHistogram,
    /// The examined data points, without the dependent ones.
    pub trial_count: f64,
    pub examined_fraction: f64,
}

/// The cells that are next to an accepted inlier's point.
struct OccupancyGrid {
    layout: PointSetLayout,
    cells_per_unit: f32,
    /// A bit per cell, with a row of padding before and after.
    rows: [u128; GRID_SIZE + 2],
}

impl OccupancyGrid {
    #[inline(always)]
    fn find_cell(&self, table: &Table<f32>, index: usize) -> [usize; 2] {
        // Adding 1.5 × 2²³ rounds to an integer, in the low bits. The origin is the grid's middle.
        const OFFSET: f32 = 1.5 / f32::EPSILON + (GRID_SIZE / 2) as f32;
        let columns = &table.block(index / BLOCK)[self.layout.first_column..];
        let get_coordinate = |axis: usize| columns[axis].0[index % BLOCK];
        // 3-D points are projected along a direction that no axis-aligned data is degenerate in.
        let depth = if self.layout.dimensions == 3 {
            get_coordinate(2)
        } else {
            0.0
        };
        // An oblique projection, so that no axis-aligned plane falls into one row of cells.
        each!(axis in 2 => {
            let position = get_coordinate(axis) + [0.37, 0.61][axis] * depth;
            (position * self.cells_per_unit + OFFSET).to_bits() as usize % GRID_SIZE
        })
    }

    #[inline(always)]
    fn is_occupied(&self, [x, y]: [usize; 2]) -> bool {
        self.rows[y + 1] >> x & 1 == 1
    }

    #[inline(always)]
    fn occupy_neighborhood(&mut self, [x, y]: [usize; 2]) {
        let mask = (0b111u128 << x >> 1) | 1 << x;
        self.rows[y..y + 3].iter_mut().for_each(|row| *row |= mask);
    }
}

/// The correspondences within `radius` that are near no earlier one in either point set: those
/// closer together than their residuals fit or miss as one.
pub fn select_separated_inliers(
    context: &EstimationContext,
    squares: &[f32],
    radius: f64,
    max_inliers: usize,
) -> Evidence {
    let (table, properties) = (&context.working_set.table, &context.properties);
    let min_distance = (CONFIG.sparse_independence_distance / table.len() as f64)
        .min(CONFIG.max_sparse_independence_distance);
    let cell_size = (CONFIG.independence_distance * radius)
        .max(min_distance)
        .clamp(1.0 / GRID_SIZE as f64, CONFIG.max_independence_distance);
    let target = properties.target.unwrap_or(properties.source);
    // Distances in a map say nothing: outliers may lie all over one, of which a room is in view.
    let source = if properties.data_kind == DataKind::Matches2d3d {
        target
    } else {
        properties.source
    };
    let make_grid = |layout| OccupancyGrid {
        layout,
        cells_per_unit: 1.0 / cell_size as f32,
        rows: [0; GRID_SIZE + 2],
    };
    let mut grids = [make_grid(source), make_grid(target)];
    select_inliers_by(squares, radius, max_inliers, |index| {
        let cells = each!(set in 2 => grids[set].find_cell(table, index));
        let is_independent = !(grids[0].is_occupied(cells[0]) | grids[1].is_occupied(cells[1]));
        if is_independent {
            (0..2).for_each(|set| grids[set].occupy_neighborhood(cells[set]));
        }
        is_independent
    })
}

/// Likewise for 3-D correspondences, by their true distances: slower, but it merges no points that
/// only share a line of projection.
pub fn select_separated_inliers_3d(
    context: &EstimationContext,
    squares: &[f32],
    radius: f64,
) -> Evidence {
    let min_distance =
        (CONFIG.registration_independence_distance * radius).max(4.0 / GRID_SIZE as f64);
    let mut accepted: Vec<Vec<Vec3>> = Vec::new();
    select_inliers_by(squares, radius, MAX_INLIERS, |index| {
        let points: Vec<Vec3> = (context.properties.iter_point_sets())
            .map(|layout| layout.get_point(&context.working_set.table, index))
            .collect();
        let are_separated =
            |(&a, &b): (&Vec3, &Vec3)| dot(sub(a, b), sub(a, b)) > min_distance * min_distance;
        let is_independent =
            (accepted.iter()).all(|other| other.iter().zip(&points).all(are_separated));
        accepted.extend(is_independent.then_some(points));
        is_independent
    })
}

/// `accept` says whether an inlier is independent of those that it has accepted before.
fn select_inliers_by(
    squares: &[f32],
    radius: f64,
    max_inliers: usize,
    mut accept: impl FnMut(usize) -> bool,
) -> Evidence {
    let (max_square, mut inliers) = ((radius * radius) as f32, [0; MAX_INLIERS]);
    let (mut inlier_count, mut examined_count) = (0, 0);
    while examined_count < squares.len() && inlier_count < max_inliers {
        inliers[inlier_count] = examined_count;
        inlier_count += usize::from(squares[examined_count] <= max_square);
        examined_count += 1;
    }
    let to_weighted = |&index: &usize| (squares[index], f32::from(accept(index)));
    let histogram = ResidualHistogram::new(inliers[..inlier_count].iter().map(to_weighted));
    Evidence {
        trial_count: (examined_count - inlier_count) as f64 + histogram.get_total(),
        examined_fraction: examined_count as f64 / squares.len() as f64,
        histogram,
    }
}

/// The scale of each axis, and the scaled `radius`, at which elongated data is like any other. At its
/// own proportions, every cluster of a time series would be as thin as a shape.
fn stretch_short_axes(context: &EstimationContext, radius: f64) -> (Vec3, f64) {
    let (table, layout) = (&context.working_set.table, context.properties.source);

    let scale = (context
        .plan
        .length_scale
        .max(radius / CONFIG.max_stretched_radius))
    .recip();
    if scale <= 1.0 {
        return ([1.0; 3], radius);
    }
    // A count of the points that are far along each axis is robust to sentinels.
    let iter_points =
        || (0..table.len().min(MAX_CLUSTER_CANDIDATES)).map(|index| layout.get_point(table, index));
    let count_far = |&axis: &usize| {
        iter_points()
            .filter(|point| point[axis].abs() > context.properties.aspect_ratio)
            .count()
    };
    let long_axis = (0..3).max_by_key(count_far);
    (
        each!(axis in 3 => if Some(axis) == long_axis { 1.0 } else { scale }),
        radius * scale,
    )
}

/// For points on a shape: the residuals when each isolated cluster counts as one point, or `None` if
/// there is none. The inliers of a true shape continue beyond any ball of a few radii.
///
/// The second histogram has only those clusters, and one miss for each that the other points could
/// form. It shows a shape through a few groups of replicates.
pub fn collapse_clusters(
    context: &EstimationContext,
    squares: &[f32],
    radius: f64,
) -> Option<[ResidualHistogram; 2]> {
    let (set, layout) = (context.working_set, context.properties.source);
    if layout.dimensions == 0 {
        return None;
    }
    let max_square = (radius * radius) as f32;
    // Inliers that set the extent of the data are neither a small part of it, nor thin within it.
    let inlier_count = squares
        .iter()
        .filter(|&&square| square <= max_square)
        .count();
    let sets_extent = inlier_count as f64 >= CONFIG.min_extent_inlier_ratio * squares.len() as f64;
    let (axis_scales, radius) = match sets_extent {
        true => ([1.0; 3], radius),
        false => stretch_short_axes(context, radius),
    };
    let get_point = |index: usize| {
        let point = layout.get_point(&set.table, index);
        each!(axis in 3 => (point[axis] * axis_scales[axis]) as f32)
    };
    let mut ball_square = (CONFIG.cluster_radius * radius)
        .max(CONFIG.min_cluster_radius)
        .powi(2) as f32;
    let mut weights = std::borrow::Cow::Borrowed(&set.multiplicity_weights[..]);
    let (mut cluster_residuals, mut min_size) = (Vec::new(), CONFIG.min_cluster_size);
    let mut total_member_count = 0.0;
    loop {
        let is_candidate = |&index: &usize| squares[index] <= max_square && weights[index] > 0.0;
        let candidates: Vec<usize> = (0..squares.len())
            .filter(is_candidate)
            .take(MAX_CLUSTER_CANDIDATES)
            .collect();
        let mut columns = [[f32::NAN; MAX_CLUSTER_CANDIDATES]; 3];
        for (position, &index) in candidates.iter().enumerate() {
            (columns.iter_mut().zip(get_point(index)))
                .for_each(|(column, value)| column[position] = value);
        }
        let count_isolated_neighbors = |position: usize| {
            let (mut in_ball, mut in_double_ball) = (0u32, 0u32);
            for other in 0..MAX_CLUSTER_CANDIDATES {
                let square: f32 = columns
                    .iter()
                    .map(|column| (column[other] - column[position]).powi(2))
                    .sum();
                in_ball += u32::from(square <= ball_square);
                in_double_ball += u32::from(square <= 4.0 * ball_square);
            }
            // Along a curve, the ring holds as many inliers as the ball, or half as many at an end.
            let max_ring_count = CONFIG.max_cluster_ring_ratio * (f64::from(in_ball) - min_size);
            // The background's inliers fill the ring around a wide cluster.
            let is_dominant = !sets_extent
                && cluster_residuals.is_empty()
                && f64::from(in_ball)
                    >= CONFIG.dominant_cluster_fraction * MAX_CLUSTER_CANDIDATES as f64;
            (is_dominant || f64::from(in_double_ball - in_ball) <= max_ring_count)
                .then_some((in_ball, position))
        };
        let Some((_, position)) = (0..candidates.len())
            .filter_map(count_isolated_neighbors)
            .max()
        else {
            // Under a coarse model, clusters lie within each other's rings until the ball shrinks.
            if f64::from(ball_square)
                < (CONFIG.cluster_shrink_factor * CONFIG.min_cluster_radius).powi(2)
            {
                break;
            }
            ball_square /= CONFIG.cluster_shrink_factor.powi(2) as f32;
            min_size = CONFIG.min_small_cluster_size;
            continue;
        };
        let center = get_point(candidates[position]);
        let [mut total_count, mut member_count, mut ball_count] = [0.0f32; 3];
        let [mut residual_sum, mut distance_sum] = [0.0f32; 2];
        for (index, weight) in weights.to_mut().iter_mut().enumerate() {
            let square: f32 = get_point(index)
                .iter()
                .zip(center)
                .map(|(a, b)| (a - b).powi(2))
                .sum();
            if square <= 4.0 * ball_square && *weight > 0.0 {
                if squares[index] <= max_square {
                    member_count += *weight;
                    residual_sum += *weight * squares[index];
                    // The ring's few members are the background's, and would inflate the size.
                    let ball_weight = if square <= ball_square { *weight } else { 0.0 };
                    ball_count += ball_weight;
                    distance_sum += ball_weight * square;
                }
                total_count += *weight;
                *weight = 0.0;
            }
        }
        // A further member fits with a probability of its residual over the cluster's size, rather than
        // over the data's extent. The cluster fits as well as its typical member, not its best.
        let size = f64::from(distance_sum / (ball_count - 1.0).max(1.0)).sqrt();
        let member_weight = ((radius / (CONFIG.cluster_residual_ratio * size)).ln()
            / radius.min(0.5).ln())
        .max(0.0) as f32;
        total_member_count += member_count;
        let is_thin = member_count >= CONFIG.min_cluster_inlier_ratio * total_count;
        let member_weight = if is_thin { member_weight } else { 0.0 };
        cluster_residuals.push((
            residual_sum / member_count,
            member_count.min(1.0 + member_weight * (member_count - 1.0)),
        ));
        // Each takes a pass over the data, and so many clusters on one shape are evidence enough.
        if cluster_residuals.len() == MAX_CLUSTER_CANDIDATES / 3 {
            break;
        }
    }
    (!cluster_residuals.is_empty()).then(|| {
        let points = squares.iter().copied().zip(weights.iter().copied());
        let miss_count =
            weights.iter().sum::<f32>() / total_member_count * cluster_residuals.len() as f32;
        let clusters = cluster_residuals.iter().map(|&(square, _)| (square, 1.0));
        [
            ResidualHistogram::new(points.chain(cluster_residuals.iter().copied())),
            ResidualHistogram::new(clusters.chain([(f32::INFINITY, miss_count)])),
        ]
    })
}
