//! Guided matching (Hartley and Zisserman 2004, section 4.8), grown from a few correspondences.
//!
//! Across a large change of view or light, most true matches fall in different words and get no
//! vote. An affine map predicts where they are. Unlike in the textbook method, a match must also be
//! the nearest neighbor among all features of the query, so a wrong map gains few.

use nalgebra::{Matrix2, Vector2};

use super::{ByteRows, QueryFeatures, compute_cost_below, compute_squared_distance};
use crate::error::Result;
use crate::retrieval::extent::Extent;
use crate::runtime::Context;
use crate::simd::*;

/// Lengths are fractions of the longer side of the query's points. A round reaches this far from
/// the matches so far.
const GROWTH_RADIUS: f32 = 0.2;
/// The radius of the search window at a match, and its growth with the distance from there.
const BASE_WINDOW_RADIUS: f32 = 0.015;
const WINDOW_RADIUS_SLOPE: f32 = 0.06;
/// Matches that spread less than this along an axis leave the map a similarity.
const AFFINE_PRIOR_LENGTH: f32 = 0.05;
const MAX_ROUNDS: usize = 5;
/// More matches would not change the decision.
const MAX_MATCHES: usize = 32;
/// The ratio test, on squared distances. It is weak, since reconstruction adds the same error to both.
const MAX_COST_RATIO: f32 = 0.95;
const GRID_SIDE: usize = 48;

pub struct GuidedMatch {
    pub query_feature: usize,
    pub stored_feature: usize,
}

type Point = Vector2<f32>;

/// The finite points of the query, sorted by their cell.
struct PointGrid {
    origin: [f32; 2],
    side: f32,
    cell_starts: Vec<usize>,
    entries: Vec<([f32; 2], usize)>,
}

impl PointGrid {
    fn new(points: &[[f32; 2]]) -> Self {
        let extent = Extent::from_points(points);
        let mut grid = Self {
            origin: extent.min,
            side: extent.max_side(),
            cell_starts: vec![0; GRID_SIDE * GRID_SIDE + 1],
            entries: Vec::new(),
        };
        let cells: Vec<_> = (points.iter().enumerate())
            .filter(|(_, point)| point.iter().all(|value| value.is_finite()))
            .map(|(index, &point)| (grid.locate_cell(point, 0.0), index))
            .map(|([column, row], index)| (row * GRID_SIDE + column, index))
            .collect();
        cells
            .iter()
            .for_each(|&(cell, _)| grid.cell_starts[cell] += 1);
        for cell in 0..GRID_SIDE * GRID_SIDE {
            grid.cell_starts[cell + 1] += grid.cell_starts[cell];
        }
        grid.entries = vec![Default::default(); cells.len()];
        for &(cell, index) in &cells {
            grid.cell_starts[cell] -= 1;
            grid.entries[grid.cell_starts[cell]] = (points[index], index);
        }
        grid
    }

    /// The column and the row of `point` plus `offset` along both axes.
    #[inline(always)]
    fn locate_cell(&self, point: [f32; 2], offset: f32) -> [usize; 2] {
        let scale = GRID_SIDE as f32 / self.side;
        [0, 1].map(|axis| {
            (((point[axis] + offset - self.origin[axis]) * scale) as usize).min(GRID_SIDE - 1)
        })
    }
}

/// An affine map from stored to query points.
struct AffineMap {
    matrix: Matrix2<f32>,
    translation: Point,
}

impl AffineMap {
    /// Least squares over `(query, stored)` pairs, regularized towards their similarity.
    fn fit(pairs: &[(Point, Point)], query_side: f32) -> Option<Self> {
        let query_mean = pairs.iter().map(|pair| pair.0).sum::<Point>() / pairs.len() as f32;
        let stored_mean = pairs.iter().map(|pair| pair.1).sum::<Point>() / pairs.len() as f32;
        let (mut cross, mut scatter) = (Matrix2::zeros(), Matrix2::zeros());
        for (query, stored) in pairs {
            cross += (query - query_mean) * (stored - stored_mean).transpose();
            scatter += (stored - stored_mean) * (stored - stored_mean).transpose();
        }
        let [a, b] = [cross.trace(), cross.m21 - cross.m12].map(|sum| sum / scatter.trace());
        let prior = (AFFINE_PRIOR_LENGTH * query_side).powi(2) / (a * a + b * b);
        let matrix = (cross + prior * Matrix2::new(a, -b, b, a))
            * (scatter + prior * Matrix2::identity()).try_inverse()?;
        Some(Self {
            matrix,
            translation: query_mean - matrix * stored_mean,
        })
    }

    #[inline(always)]
    fn apply(&self, point: Point) -> Point {
        self.matrix * point + self.translation
    }
}

/// A stored feature, with the center and the radius of its search window in the query.
struct Window {
    stored_feature: usize,
    center: [f32; 2],
    radius: f32,
}

/// The windows of the `stored_points` that map near one of `pairs`, smallest first.
#[simd]
fn predict_windows<S: Simd>(
    _simd: S,
    map: &AffineMap,
    pairs: &[(Point, Point)],
    stored_points: &[[f32; 2]],
    side: f32,
) -> Vec<Window> {
    let centers: Vec<[f32; 2]> = stored_points
        .iter()
        .map(|&point| map.apply(point.into()).into())
        .collect();
    // The bits of a non-negative float order as it does, and the lowest give way to a pair's index.
    const INDEX_MASK: u32 = 0xff;
    let mut nearest = vec![u32::MAX; centers.len()];
    for (index, pair) in (0..=INDEX_MASK).zip(pairs) {
        for (nearest, &center) in nearest.iter_mut().zip(&centers) {
            let bits = compute_squared_distance(center, pair.0.into()).to_bits();
            *nearest = (*nearest).min(bits & !INDEX_MASK | index);
        }
    }
    let max_bits = (GROWTH_RADIUS * side).powi(2).to_bits();
    let mut keys: Vec<u64> = (nearest.into_iter().zip(0..))
        .filter(|&(bits, _)| bits < max_bits)
        .map(|(bits, feature)| u64::from(bits) << 32 | feature)
        .collect();
    keys.sort_unstable();
    let to_window = |key: u64| {
        let (bits, stored_feature) = ((key >> 32) as u32, key as u32 as usize);
        let (query, stored) = pairs[(bits & INDEX_MASK) as usize];
        // The nearest match's residual is part parallax, which its neighbors share, and part noise.
        let center = Point::from(centers[stored_feature]) + 0.5 * (query - map.apply(stored));
        Window {
            stored_feature,
            center: center.into(),
            radius: BASE_WINDOW_RADIUS * side + WINDOW_RADIUS_SLOPE * f32::from_bits(bits).sqrt(),
        }
    };
    keys.into_iter().map(to_window).collect()
}

/// The query feature in `window` that is nearest to `row`, with its cost, if that is under `limit`.
#[simd]
fn search_window<S: Simd>(
    simd: S,
    grid: &PointGrid,
    query_rows: ByteRows,
    window: &Window,
    row: &[u8],
    mut limit: u64,
) -> Option<(usize, u64)> {
    let [left, top] = grid.locate_cell(window.center, -window.radius);
    let [right, bottom] = grid.locate_cell(window.center, window.radius);
    let mut best = None;
    for first in (top..=bottom).map(|grid_row| grid_row * GRID_SIDE) {
        let entries = grid.cell_starts[first + left]..grid.cell_starts[first + right + 1];
        for &(point, feature) in &grid.entries[entries] {
            if compute_squared_distance(point, window.center) <= window.radius.powi(2)
                && let Some(cost) =
                    compute_cost_below(simd, row, query_rows.get_row(feature), limit)
            {
                (best, limit) = (Some((feature, cost)), cost);
            }
        }
    }
    best
}

/// Whether a feature outside the region of `feature` has a cost under `limit` to `row`.
#[simd]
fn has_competitor<S: Simd>(
    simd: S,
    query: QueryFeatures,
    feature: usize,
    row: &[u8],
    limit: u64,
) -> bool {
    for (index, other) in query.rows.iter().enumerate() {
        if compute_cost_below(simd, row, other, limit).is_some()
            && !query.is_overlapping(feature, index)
        {
            return true;
        }
    }
    false
}

/// Independent matches around `seeds`, which are pairs of a query point and a stored point. A match's
/// squared descriptor distance is under `max_cost`. A feature with a NaN point is not matched.
pub fn match_guided(
    context: &Context,
    query: QueryFeatures,
    (stored_rows, stored_points): (ByteRows, &[[f32; 2]]),
    seeds: &[[[f32; 2]; 2]],
    max_cost: u64,
) -> Result<Vec<GuidedMatch>> {
    let (grid, level) = (PointGrid::new(query.points), context.level());
    let mut pairs: Vec<(Point, Point)> = seeds
        .iter()
        .map(|&[query, stored]| (query.into(), stored.into()))
        .collect();
    let mut matches: Vec<GuidedMatch> = Vec::new();
    // Only a lower cost than that of a stored feature's last candidate can be its nearest neighbor.
    let mut cost_limits = vec![max_cost; stored_points.len()];
    for _ in 0..MAX_ROUNDS {
        let Some(map) = AffineMap::fit(&pairs, grid.side) else {
            break;
        };
        let previous_count = matches.len();
        for window in
            dispatch!(level, simd => predict_windows(simd, &map, &pairs, stored_points, grid.side))
        {
            let stored_feature = window.stored_feature;
            let (row, limit) = (
                stored_rows.get_row(stored_feature),
                &mut cost_limits[stored_feature],
            );
            let Some((feature, cost)) = dispatch!(level, simd => search_window(simd, &grid, query.rows, &window, row, *limit))
            else {
                continue;
            };
            context.check_cancelled()?;
            *limit = cost;
            let min_second_cost = (cost as f32 / MAX_COST_RATIO) as u64;
            if matches
                .iter()
                .any(|other| query.is_overlapping(feature, other.query_feature))
                || dispatch!(level, simd => has_competitor(simd, query, feature, row, min_second_cost))
            {
                continue;
            }
            *limit = 0;
            matches.push(GuidedMatch {
                query_feature: feature,
                stored_feature,
            });
            if matches.len() == MAX_MATCHES {
                return Ok(matches);
            }
        }
        if matches.len() == previous_count || matches.len() < 3 {
            break;
        }
        pairs = matches
            .iter()
            .map(|m| {
                (
                    query.points[m.query_feature].into(),
                    stored_points[m.stored_feature].into(),
                )
            })
            .collect();
    }
    Ok(matches)
}
