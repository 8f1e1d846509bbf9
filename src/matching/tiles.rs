//! Filters a block of pairs by code distance. Queries occupy SIMD lanes and base rows are
//! broadcast; only distances within a row's or a column's limit are kept.

#![allow(
    clippy::needless_range_loop,
    reason = "iterator adapters here are not always inlined"
)]

use std::ops::Range;

use super::packing::*;
use super::panel::{CandidateBuffer, Panel, TILE_WIDTH, TileRow, scan_range};
use super::quantizer::Codes;
use super::shortlist::Shortlist;
use crate::simd::*;

/// Base rows scanned between updates of the limits.
const LIMIT_UPDATE_ROWS: usize = 48;
/// Candidates are buffered up to this size, by which time tighter limits prune most of them.
const CANDIDATE_BUFFER_BYTES: usize = 1 << 16;

/// A rectangle of pairs to search.
pub struct Block<'a> {
    pub queries: &'a Codes,
    pub base: &'a Codes,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Row-major over all queries and all of the base.
    pub mask: Option<&'a [bool]>,
}

impl Block<'_> {
    /// Whether `k` identical rows precede `row`, so that it cannot be among any `k` nearest
    /// neighbors.
    #[inline(always)]
    fn is_redundant(&self, codes: &Codes, row: usize, k: usize) -> bool {
        self.mask.is_none() & (codes.duplicate_counts[row] as usize >= k)
    }
}

type ScanKernel<S, L> =
    fn(S, &Panel<S, L>, &Codes, Range<usize>, &[i32], &mut CandidateBuffer<S, L>);

/// Adds the block's candidate pairs to `rows`, which starts at the block's first row, and to
/// `columns`. Returns false, with the block unfinished, if an exact search would be faster.
pub fn search_block(
    level: Level,
    block: &Block,
    rows: &mut Shortlist,
    columns: Option<&mut Shortlist>,
) -> bool {
    dispatch!(level, simd => select_kernel_and_search(simd, block, rows, columns))
}

#[inline(always)]
fn select_kernel_and_search<S: Simd>(
    simd: S,
    block: &Block,
    rows: &mut Shortlist,
    columns: Option<&mut Shortlist>,
) -> bool {
    // A tile's sums take 24 of AVX-512's 32 registers, and 8 of the others' 16.
    let scan_range: ScanKernel<S, i32> = match (block.base.packing, S::i32s::LEN) {
        (Packing::Nibbles, 8) => {
            return search_panels(simd, block, scan_range::<S, i16, NIBBLES, 2>, rows, columns);
        }
        (Packing::Int8Pairs, 8) => {
            return search_panels(
                simd,
                block,
                scan_range::<S, i16, INT8_PAIRS, 2>,
                rows,
                columns,
            );
        }
        (Packing::Bits, _) => scan_range::<S, i32, BITS, 2>,
        (Packing::Int8, 16) => scan_range::<S, i32, INT8, 6>,
        (_, 16) => scan_range::<S, i32, INT16, 6>,
        _ => scan_range::<S, i32, INT16, 2>,
    };
    search_panels(simd, block, scan_range, rows, columns)
}

/// One bit for each distance within its limit.
#[inline(always)]
fn compute_limit_mask<S: Simd, L: DistanceLane>(
    distances: &TileRow<S, L>,
    limits: &TileRow<S, L>,
) -> u64 {
    let (lanes, mut exceeds_limit) = (L::Vector::<S>::LEN, 0);
    for vector in 0..TILE_WIDTH {
        let bits = distances[vector].simd_gt(limits[vector]).to_bitmask();
        exceeds_limit |= bits << (vector * lanes % 64);
    }
    !exceeds_limit
}

/// Upper bounds on each query's `k`-th smallest code distance. Base rows are assigned to groups
/// round-robin, and each group keeps its two smallest. The bound is tight for `k <= 2`.
struct KthDistanceBounds<S: Simd, L: DistanceLane> {
    groups: Vec<[TileRow<S, L>; 2]>,
    group_index: usize,
    k: usize,
}

impl<S: Simd, L: DistanceLane> KthDistanceBounds<S, L> {
    /// Adds the candidates from index `first_new` on, except clipped ones, which give no upper
    /// bound.
    #[inline(always)]
    fn add(&mut self, candidates: &CandidateBuffer<S, L>, first_new: usize, base: &Codes) {
        let (distances, columns) = (
            &candidates.distances[..candidates.count],
            &candidates.columns[..candidates.count],
        );
        let groups = self.groups.len();
        for mut candidate in first_new..candidates.count.min(first_new + groups) {
            self.group_index = (self.group_index + 1) * usize::from(self.group_index + 1 < groups);
            // One group at a time, so that it stays in registers.
            let [mut first, mut second] = self.groups[self.group_index];
            while candidate < candidates.count {
                if base.is_unclipped(columns[candidate]) {
                    for vector in 0..TILE_WIDTH {
                        let distance = distances[candidate][vector];
                        second[vector] = second[vector].min(first[vector].max(distance));
                        first[vector] = first[vector].min(distance);
                    }
                }
                candidate += groups;
            }
            self.groups[self.group_index] = [first, second];
        }
    }

    #[inline(always)]
    fn compute_bounds(&self) -> [i32; 64] {
        let mut bounds = [0; 64];
        for (vector, bounds) in (0..TILE_WIDTH).zip(bounds.chunks_exact_mut(L::Vector::<S>::LEN)) {
            let mut bound = self.groups[self.groups.len() - 1][0][vector];
            for group in &self.groups[..self.k / 2] {
                bound = bound.max(group[1][vector]);
            }
            for (bound, lane) in bounds.iter_mut().zip(bound.as_slice()) {
                *bound = lane.to_distance();
            }
        }
        bounds
    }
}

#[simd]
fn search_panels<S: Simd, L: DistanceLane>(
    simd: S,
    block: &Block,
    scan_range: ScanKernel<S, L>,
    rows: &mut Shortlist,
    mut columns: Option<&mut Shortlist>,
) -> bool {
    let lanes = L::Vector::<S>::LEN;
    let infinite_row = [L::Vector::<S>::splat(simd, L::INFINITE_DISTANCE); TILE_WIDTH];
    let max_buffered = CANDIDATE_BUFFER_BYTES / size_of_val(&infinite_row);
    let capacity = block.columns.len().min(max_buffered + LIMIT_UPDATE_ROWS) + 1;
    let mut candidates = CandidateBuffer {
        distances: vec![infinite_row; capacity],
        columns: vec![0; capacity],
        count: 0,
    };

    for first in block.rows.clone().step_by(TILE_WIDTH * lanes) {
        let queries = first..block.rows.end.min(first + TILE_WIDTH * lanes);
        let local_rows = queries.start - block.rows.start..queries.end - block.rows.start;
        let mut eligible_queries = 0;
        for query in queries.clone() {
            eligible_queries |=
                u64::from(!block.is_redundant(block.queries, query, 1)) << (query - first);
        }
        let mut panel = Panel::<S, L>::new(simd, block.queries, queries);
        panel.set_limits(&rows.limits[local_rows.clone()]);
        let k = rows.best.k();
        let mut bounds = KthDistanceBounds::<S, L> {
            groups: vec![[infinite_row; 2]; k.div_ceil(2)],
            group_index: 0,
            k,
        };
        let mut first_buffered = block.columns.start;
        for start in block.columns.clone().step_by(LIMIT_UPDATE_ROWS) {
            let range = start..block.columns.end.min(start + LIMIT_UPDATE_ROWS);
            let (is_last, previous_count) = (range.end == block.columns.end, candidates.count);
            let column_limits = columns.as_ref().map_or(&[][..], |columns| &columns.limits);
            scan_range(
                simd,
                &panel,
                block.base,
                range.clone(),
                column_limits,
                &mut candidates,
            );
            if let Some(mask) = block.mask {
                let stride = block.base.norms.len();
                apply_mask(
                    &mut candidates,
                    previous_count,
                    &mask[first * stride..],
                    stride,
                    local_rows.len(),
                );
            }
            if candidates.count > previous_count {
                bounds.add(&candidates, previous_count, block.base);
                rows.tighten_limits(local_rows.clone(), &bounds.compute_bounds());
                panel.set_limits(&rows.limits[local_rows.clone()]);
            }
            if candidates.count >= max_buffered || is_last {
                collect_row_candidates(block, &panel, &candidates, local_rows.clone(), rows);
                let pair_count = local_rows.len() * (range.end - first_buffered);
                let mut is_selective = rows.compact(pair_count);
                if let Some(columns) = &mut columns {
                    collect_column_candidates(
                        simd,
                        &panel,
                        &candidates,
                        (first, eligible_queries),
                        columns,
                    );
                    is_selective &= columns.compact(pair_count);
                }
                if !is_selective {
                    return false;
                }
                (candidates.count, first_buffered) = (0, range.end);
            }
        }
    }
    true
}

#[inline(always)]
fn get_distance<S: Simd, L: DistanceLane>(distances: &TileRow<S, L>, query_offset: usize) -> i32 {
    let lanes = L::Vector::<S>::LEN;
    distances[query_offset / lanes % TILE_WIDTH][query_offset % lanes].to_distance()
}

/// Clears the lowest set bit, and returns `start` plus its index.
#[inline(always)]
fn pop_lowest_bit(bits: &mut u64, start: usize) -> Option<usize> {
    let index = (*bits != 0).then_some(start + bits.trailing_zeros() as usize);
    *bits &= bits.wrapping_sub(1);
    index
}

/// Sets the distance of masked-out pairs to infinity, in the candidates from index `first_new` on.
#[inline(always)]
fn apply_mask<S: Simd, L: DistanceLane>(
    candidates: &mut CandidateBuffer<S, L>,
    first_new: usize,
    mask: &[bool],
    stride: usize,
    queries: usize,
) {
    let lanes = L::Vector::<S>::LEN;
    for candidate in first_new..candidates.count {
        let (distances, column) = (
            &mut candidates.distances[candidate],
            candidates.columns[candidate],
        );
        for query_offset in 0..TILE_WIDTH * lanes {
            let allowed = query_offset < queries && mask[query_offset * stride + column];
            let distance = &mut distances[query_offset / lanes][query_offset % lanes];
            *distance = std::hint::select_unpredictable(allowed, *distance, L::INFINITE_DISTANCE);
        }
    }
}

/// Pushes the pairs within their queries' limits to `rows`, where the queries are `local_rows`.
///
/// Most buffered candidates now exceed the limits, so a branchless pass first marks the others.
#[inline(always)]
fn collect_row_candidates<S: Simd, L: DistanceLane>(
    block: &Block,
    panel: &Panel<S, L>,
    candidates: &CandidateBuffer<S, L>,
    local_rows: Range<usize>,
    rows: &mut Shortlist,
) {
    let (limits, valid_lanes) = (panel.limits, u64::MAX >> (64 - local_rows.len()));
    for start in (0..candidates.count).step_by(64) {
        let mut pending = 0;
        for candidate in start..candidates.count.min(start + 64) {
            let distances = &candidates.distances[candidate];
            let mut exceeds_limit = distances[0].simd_gt(limits[0]);
            for vector in 1..TILE_WIDTH {
                exceeds_limit &= distances[vector].simd_gt(limits[vector]);
            }
            pending |= u64::from(!exceeds_limit.all_true()) << (candidate - start);
        }
        while let Some(candidate) = pop_lowest_bit(&mut pending, start) {
            let (distances, column) = (
                &candidates.distances[candidate],
                candidates.columns[candidate],
            );
            if block.is_redundant(block.base, column, rows.best.k()) {
                continue;
            }
            rows.push_candidates(
                compute_limit_mask::<S, L>(distances, &limits) & valid_lanes,
                |query_offset| {
                    let distance = get_distance::<S, L>(distances, query_offset);
                    (local_rows.start + query_offset, column, distance)
                },
            );
        }
    }
}

/// Pushes the pairs within their base rows' limits to `columns`. `eligible_queries` has one bit for
/// each query from `first` on, set unless the query is redundant.
#[inline(always)]
fn collect_column_candidates<S: Simd, L: DistanceLane>(
    simd: S,
    panel: &Panel<S, L>,
    candidates: &CandidateBuffer<S, L>,
    (first, eligible_queries): (usize, u64),
    columns: &mut Shortlist,
) {
    for start in (0..candidates.count).step_by(64) {
        let mut pending = 0;
        for candidate in start..candidates.count.min(start + 64) {
            let [a, b, c, d] = candidates.distances[candidate];
            let limit = L::Vector::<S>::splat(
                simd,
                L::from_limit(columns.limits[candidates.columns[candidate]]),
            );
            pending |=
                u64::from(!a.min(b).min(c.min(d)).simd_gt(limit).all_true()) << (candidate - start);
        }
        let mut untightened = pending;
        while let Some(candidate) = pop_lowest_bit(&mut untightened, start) {
            let (distances, column) = (
                &candidates.distances[candidate],
                candidates.columns[candidate],
            );
            let mut minimum = L::Vector::<S>::splat(simd, L::INFINITE_DISTANCE);
            for vector in 0..TILE_WIDTH {
                minimum = minimum.min(distances[vector].max(panel.clipped_mask[vector]));
            }
            columns.tighten_limits(column..column + 1, &[minimum.reduce_min().to_distance()]);
        }
        while let Some(candidate) = pop_lowest_bit(&mut pending, start) {
            let (distances, column) = (
                &candidates.distances[candidate],
                candidates.columns[candidate],
            );
            let limit = L::Vector::<S>::splat(simd, L::from_limit(columns.limits[column]));
            let bits =
                compute_limit_mask::<S, L>(distances, &[limit; TILE_WIDTH]) & eligible_queries;
            columns.push_candidates(bits, |query_offset| {
                let distance = get_distance::<S, L>(distances, query_offset);
                (column, first + query_offset, distance)
            });
        }
    }
}
