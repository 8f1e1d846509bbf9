//! Finds the correspondences that a similarity explains locally. Its sample has two, so trying all
//! nearby pairs finds five inliers in a hundred, where a homography needs 10⁵ samples.

use super::compute_squared_distance;
use crate::retrieval::extent::Extent;
use crate::simd::*;

/// The correspondences of the highest scores that are used, and that start a sample.
const MAX_CORRESPONDENCES: usize = 128;
const MAX_FIRST_SAMPLES: usize = 24;
/// Lengths are fractions of the longer side of the query's points. A sample's points are this far
/// apart: enough to fix the rotation, and near enough for perspective to be negligible.
const MIN_SAMPLE_LENGTH: f32 = 0.03;
const MAX_SAMPLE_LENGTH: f32 = 0.35;
/// The inlier threshold at the sample, and its growth with the distance from there.
const BASE_TOLERANCE: f32 = 0.012;
const TOLERANCE_SLOPE: f32 = 0.12;
/// Correspondences nearer than this are not independent, and only the best is used.
const MIN_SPACING: f32 = 0.008;
/// The largest change of scale, beyond that between the images' sizes.
const MAX_SCALE: f32 = 4.0;
/// A correspondence with the score 1 is this much more often correct than one with the score 0.
const SCORE_ODDS: f32 = 10.0;
/// The most that one inlier adds to the support, in bits.
const MAX_INLIER_BITS: i32 = 6;
/// The fractional bits of `approximate_log2`.
const LOG_FRACTION_BITS: u32 = 12;
/// The columns are padded with NaN to a multiple of this, so that their loop has no scalar remainder.
const CHUNK_ROWS: usize = 8;

#[derive(Default)]
pub struct SimilarityHypothesis {
    /// The log-likelihood ratio against uniformly distributed stored points, in bits.
    pub support: f32,
    pub inliers: Vec<usize>,
}

/// The correspondences by coordinate, in units of each image's side.
#[derive(Default)]
struct Columns {
    query: [Vec<f32>; 2],
    stored: [Vec<f32>; 2],
    log_odds: Vec<i32>,
}

/// The map from stored to query points, about the midpoint of a sample.
#[derive(Clone, Copy)]
struct Similarity {
    query_center: [f32; 2],
    stored_center: [f32; 2],
    /// The rotation and scale as a complex number.
    factor: [f32; 2],
}

impl Similarity {
    /// The squares of a correspondence's error and of its inlier threshold.
    #[inline(always)]
    fn compute_error(&self, query: [f32; 2], stored: [f32; 2]) -> (f32, f32) {
        let [a, b] = self.factor;
        let (x, y) = (
            query[0] - self.query_center[0],
            query[1] - self.query_center[1],
        );
        let (u, v) = (
            stored[0] - self.stored_center[0],
            stored[1] - self.stored_center[1],
        );
        (
            compute_squared_distance([a * u - b * v, b * u + a * v], [x, y]),
            BASE_TOLERANCE.powi(2) + TOLERANCE_SLOPE.powi(2) * (x * x + y * y),
        )
    }
}

/// A piecewise linear logarithm in fixed point. Integer sums vectorize, and agree on every platform.
#[inline(always)]
fn approximate_log2(value: f32) -> i32 {
    (value.to_bits() as i32).wrapping_sub(1f32.to_bits() as i32) >> (23 - LOG_FRACTION_BITS)
}

impl Columns {
    #[inline(always)]
    fn get_points(&self, index: usize) -> ([f32; 2], [f32; 2]) {
        (
            [self.query[0][index], self.query[1][index]],
            [self.stored[0][index], self.stored[1][index]],
        )
    }

    #[inline(always)]
    fn fit_sample(&self, first: usize, second: usize) -> Option<Similarity> {
        let ((p, s), (q, t)) = (self.get_points(first), self.get_points(second));
        let (length, stored_length) = (
            compute_squared_distance(p, q),
            compute_squared_distance(s, t),
        );
        let is_valid = (length >= MIN_SAMPLE_LENGTH.powi(2))
            & (length <= MAX_SAMPLE_LENGTH.powi(2))
            & (length.max(stored_length) < MAX_SCALE.powi(2) * length.min(stored_length));
        let (x, y, u, v) = (q[0] - p[0], q[1] - p[1], t[0] - s[0], t[1] - s[1]);
        is_valid.then(|| Similarity {
            query_center: [p[0] + 0.5 * x, p[1] + 0.5 * y],
            stored_center: [s[0] + 0.5 * u, s[1] + 0.5 * v],
            factor: [
                (x * u + y * v) / stored_length,
                (y * u - x * v) / stored_length,
            ],
        })
    }
}

#[simd]
fn select_best_sample<S: Simd>(
    _simd: S,
    columns: &Columns,
    count: usize,
) -> Option<(i32, Similarity)> {
    let [x, y] = columns
        .query
        .each_ref()
        .map(|column| column.as_chunks::<CHUNK_ROWS>().0);
    let [u, v] = columns
        .stored
        .each_ref()
        .map(|column| column.as_chunks::<CHUNK_ROWS>().0);
    let mut best: Option<(i32, Similarity)> = None;
    for first in 0..count.min(MAX_FIRST_SAMPLES) {
        for second in first + 1..count {
            let Some(map) = columns.fit_sample(first, second) else {
                continue;
            };
            let log_scale = approximate_log2(compute_squared_distance(map.factor, [0.0; 2]));
            let compute_gain = |query, stored, log_odds: i32| {
                let (error, tolerance) = map.compute_error(query, stored);
                let gain = log_odds + log_scale - approximate_log2(tolerance);
                gain.clamp(0, MAX_INLIER_BITS << LOG_FRACTION_BITS) & -i32::from(error < tolerance)
            };
            let mut sums = [0i32; CHUNK_ROWS];
            let chunks = x.iter().zip(y).zip(u.iter().zip(v));
            for (((x, y), (u, v)), log_odds) in
                chunks.zip(columns.log_odds.as_chunks::<CHUNK_ROWS>().0)
            {
                for i in 0..CHUNK_ROWS {
                    sums[i] += compute_gain([x[i], y[i]], [u[i], v[i]], log_odds[i]);
                }
            }
            let mut support: i32 = sums.iter().sum();
            if best.is_some_and(|best| support <= best.0) {
                continue;
            }
            // The sample's own rows fit by construction.
            for index in [first, second] {
                let (query, stored) = columns.get_points(index);
                support -= compute_gain(query, stored, columns.log_odds[index]);
            }
            if best.is_none_or(|best| support > best.0) {
                best = Some((support, map));
            }
        }
    }
    best
}

/// The best similarity among correspondences whose `scores` run from 0 to 1.
pub fn find_similarity(
    level: Level,
    query_points: &[[f32; 2]],
    stored_points: &[[f32; 2]],
    scores: &[f32],
) -> SimilarityHypothesis {
    let [query_side, stored_side] =
        [query_points, stored_points].map(|points| Extent::from_points(points).max_side());
    let mut ranked: Vec<usize> = (0..scores.len()).collect();
    ranked.sort_unstable_by(|&a, &b| scores[b].total_cmp(&scores[a]).then(a.cmp(&b)));
    let (mut columns, mut selected) = (Columns::default(), Vec::new());
    for index in ranked.into_iter().take(MAX_CORRESPONDENCES) {
        let query = query_points[index].map(|value| value / query_side);
        let stored = stored_points[index].map(|value| value / stored_side);
        let points = columns.query[0].iter().zip(&columns.query[1]);
        let is_dependent = points.fold(false, |is_dependent, (&x, &y)| {
            is_dependent | (compute_squared_distance([x, y], query) < MIN_SPACING.powi(2))
        });
        if !is_dependent && query.iter().chain(&stored).all(|value| value.is_finite()) {
            for axis in 0..2 {
                columns.query[axis].push(query[axis]);
                columns.stored[axis].push(stored[axis]);
            }
            selected.push(index);
        }
    }
    // By chance, this many correspondences fall in a disc of radius 1 in an image of 4 by 3.
    let chance_count = selected.len() as f32 * std::f32::consts::PI / 0.75;
    columns.log_odds = selected
        .iter()
        .map(|&index| approximate_log2((1.0 + SCORE_ODDS * scores[index]) / chance_count))
        .collect();
    let padded_count = selected.len().next_multiple_of(CHUNK_ROWS);
    columns.log_odds.resize(padded_count, 0);
    for column in columns.query.iter_mut().chain(&mut columns.stored) {
        column.resize(padded_count, f32::NAN);
    }
    let Some((support, map)) =
        dispatch!(level, simd => select_best_sample(simd, &columns, selected.len()))
    else {
        return SimilarityHypothesis::default();
    };
    let inliers = selected.iter().enumerate().filter_map(|(row, &index)| {
        let (query, stored) = columns.get_points(row);
        let (error, tolerance) = map.compute_error(query, stored);
        (error < tolerance).then_some(index)
    });
    SimilarityHypothesis {
        support: support as f32 / (1 << LOG_FRACTION_BITS) as f32,
        inliers: inliers.collect(),
    }
}
