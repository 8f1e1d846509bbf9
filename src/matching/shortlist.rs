//! The shortlist of one search direction: per-row pruning limits, pending candidates and the exact
//! nearest neighbors so far.

use std::ops::Range;

use super::descriptors::Descriptors;
use super::distance::compute_pair_costs;
use super::neighbors::{Neighbor, Neighbors};
use super::packing::INFINITE_DISTANCE;
use super::quantizer::Codes;
use crate::error::Result;
use crate::runtime::Context;
use crate::simd::Level;

/// Four standard deviations of the rounding error along a distance, in steps. Rounding reduces a
/// distance by more than this about once in 20,000 pairs.
const ROUNDING_MARGIN_STEPS: f32 = 1.6;
/// Re-ranking a candidate takes about as long as this many pairs of an exact search.
const PAIRS_PER_RERANK: usize = 10;
/// More than the candidates that are pushed between two calls of [`Shortlist::compact`].
const RERANK_BUDGET_MARGIN: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct EncodedSet<'a> {
    pub set: &'a Descriptors<'a>,
    pub codes: Option<&'a Codes>,
}

/// Rows are counted from the start of the range given to `new`.
pub struct Shortlist<'a> {
    pub best: Neighbors,
    /// A candidate whose code distance exceeds its row's limit is pruned. For inexact codes a limit
    /// is probabilistic until [`Self::verify_bounds`].
    pub limits: Vec<i32>,
    /// Candidates awaiting re-ranking. Most are pruned by tighter limits first.
    pending: Vec<Candidate>,
    /// A token bucket: the candidates that may be re-ranked before an exact search is faster.
    rerank_budget: usize,
    /// `None` when the codes are exact.
    error_bounds: Option<QuantizationErrorBounds<'a>>,
}

/// Lengths are in steps of the codes' grid.
struct QuantizationErrorBounds<'a> {
    level: Level,
    queries: &'a Descriptors<'a>,
    base: &'a Descriptors<'a>,
    first_row: usize,
    steps_per_unit: f64,
    query_errors: &'a [f32],
    /// The maximum error of an unclipped query code.
    query_rounding: f32,
    /// The squared distance, in steps, per unit of code distance.
    unit: u32,
    /// The maximum amount by which the distance of two codes exceeds that of their descriptors.
    rounding: f32,
}

#[derive(Clone, Copy)]
struct Candidate {
    row: u32,
    index: u32,
    code_distance: i32,
}

impl QuantizationErrorBounds<'_> {
    /// The largest code distance of two codes at most `steps` apart.
    #[inline(always)]
    fn steps_to_limit(&self, steps: f32) -> i32 {
        let distance = steps * steps * (self.unit as f32).recip() + 1.0;
        // SAFETY: a square divided by an unsigned value is non-negative or NaN, and `min` replaces
        // NaN and infinity, so the value is in `1..=2^30` for all inputs. Unlike `as`, this
        // vectorizes.
        unsafe {
            distance
                .min(INFINITE_DISTANCE as f32)
                .to_int_unchecked::<i32>()
        }
        .min(INFINITE_DISTANCE - 1)
    }

    /// The largest code distance of a pair of this cost.
    #[inline(always)]
    fn cost_to_limit(&self, cost: f64) -> i32 {
        self.steps_to_limit((cost.sqrt() * self.steps_per_unit) as f32 + self.rounding)
    }
}

impl<'a> Shortlist<'a> {
    pub fn new(
        level: Level,
        queries: EncodedSet<'a>,
        base: EncodedSet<'a>,
        rows: Range<usize>,
        k: usize,
    ) -> Self {
        let errors = |side: EncodedSet<'a>| side.codes?.errors.as_ref();
        let mut limits = vec![INFINITE_DISTANCE - 1; queries.codes.map_or(0, |_| rows.len())];
        let error_bounds =
            errors(queries)
                .zip(errors(base))
                .map(|(query_quantization, base_quantization)| {
                    let query_errors = &query_quantization.total[rows.clone()];
                    for (limit, error) in limits.iter_mut().zip(query_errors) {
                        *limit = if error.is_nan() { -1 } else { *limit };
                    }
                    QuantizationErrorBounds {
                        level,
                        queries: queries.set,
                        base: base.set,
                        first_row: rows.start,
                        steps_per_unit: query_quantization.steps_per_unit,
                        query_errors,
                        query_rounding: query_quantization.rounding,
                        unit: queries
                            .codes
                            .map_or(1, |codes| codes.packing.distance_unit()),
                        rounding: query_quantization.rounding + base_quantization.rounding,
                    }
                });
        Self {
            best: Neighbors::new(rows.len(), k),
            pending: Vec::with_capacity(8 * limits.len().min(1 << 14)),
            limits,
            rerank_budget: usize::MAX,
            error_bounds,
        }
    }

    /// Tightens the limits, given that each of `rows` has `k` unclipped candidates within its entry
    /// of `code_distances`.
    #[inline(always)]
    pub fn tighten_limits(&mut self, rows: Range<usize>, code_distances: &[i32]) {
        let limits = self.limits[rows.clone()].iter_mut().zip(code_distances);
        match &self.error_bounds {
            None => limits.for_each(|(limit, &distance)| *limit = distance.min(*limit)),
            Some(error_bounds) => {
                let slack = ROUNDING_MARGIN_STEPS + error_bounds.rounding;
                for ((limit, &distance), error) in limits.zip(&error_bounds.query_errors[rows]) {
                    let clipping_error = if *error > error_bounds.query_rounding {
                        *error
                    } else {
                        0.0
                    };
                    let steps = (distance as f32 * error_bounds.unit as f32).sqrt()
                        + clipping_error
                        + slack;
                    *limit = error_bounds.steps_to_limit(steps).min(*limit);
                }
            }
        }
    }

    /// Pushes one candidate per set bit; `candidate` returns its row, index and code distance.
    #[inline(always)]
    pub fn push_candidates(
        &mut self,
        mut bits: u64,
        candidate: impl Fn(usize) -> (usize, usize, i32),
    ) {
        // Zero and one set bits are both common, so they share a path without a branch.
        let is_empty = usize::from(bits == 0);
        loop {
            let (row, index, code_distance) = candidate(bits.trailing_zeros() as usize);
            self.pending.push(Candidate {
                row: row as u32,
                index: index as u32,
                code_distance,
            });
            bits &= bits.wrapping_sub(1);
            if bits == 0 {
                break;
            }
        }
        self.pending.truncate(self.pending.len() - is_empty);
    }

    /// Bounds the number of pending candidates, after `pair_count` more pairs were filtered. Returns
    /// false if the codes prune too few of them, as when distances are tied.
    pub fn compact(&mut self, pair_count: usize) -> bool {
        let capacity = 4 * self.best.k() * self.limits.len().clamp(256, 1 << 14);
        self.rerank_budget = (self.rerank_budget)
            .saturating_add(pair_count / PAIRS_PER_RERANK)
            .min(2 * capacity + RERANK_BUDGET_MARGIN);
        if self.pending.len() > 2 * capacity {
            self.prune_pending();
            if self.pending.len() > capacity {
                self.rerank_budget = self.rerank_budget.saturating_sub(self.pending.len());
                self.rerank_exact();
                return self.rerank_budget > 0;
            }
        }
        true
    }

    fn prune_pending(&mut self) {
        let (pending, limits) = (&mut self.pending[..], &self.limits[..]);
        let mut kept_count = 0;
        for offset in 0..pending.len() {
            // Branchless, since about half are kept.
            let candidate = pending[offset];
            pending[kept_count] = candidate;
            kept_count += usize::from(candidate.code_distance <= limits[candidate.row as usize]);
        }
        self.pending.truncate(kept_count);
    }

    /// Inserts each pending candidate within its limit into `best`, with its exact cost.
    pub fn rerank_exact(&mut self) {
        self.prune_pending();
        let Some(error_bounds) = &self.error_bounds else {
            for Candidate {
                row,
                index,
                code_distance,
            } in self.pending.drain(..)
            {
                let row = row as usize;
                self.best.insert(row, index as usize, code_distance.into());
                self.limits[row] = self.limits[row].min(self.best.kth_cost(row) as i32);
            }
            return;
        };
        const BATCH_SIZE: usize = 64;
        let (mut pairs, mut costs) = ([[0; 2]; BATCH_SIZE], Vec::with_capacity(BATCH_SIZE));
        // The latest candidates tend to be the nearest, and their exact costs prune others.
        for batch in self.pending.rchunks(BATCH_SIZE) {
            let mut selected_bits = 0u64;
            for (offset, candidate) in batch.iter().enumerate() {
                let row = candidate.row as usize;
                let kth_neighbor = self.best.row(row)[0];
                let is_ranked = kth_neighbor.exists() & (kth_neighbor.index == candidate.index);
                selected_bits |=
                    u64::from((candidate.code_distance <= self.limits[row]) & !is_ranked) << offset;
            }
            let pairs = &mut pairs[..selected_bits.count_ones() as usize];
            for pair in pairs.iter_mut() {
                let candidate = batch[selected_bits.trailing_zeros() as usize];
                *pair = [
                    candidate.row + error_bounds.first_row as u32,
                    candidate.index,
                ];
                selected_bits &= selected_bits - 1;
            }
            let pairs = &*pairs;
            for &[row, index] in pairs {
                error_bounds.queries.prefetch(row as usize);
                error_bounds.base.prefetch(index as usize);
            }
            compute_pair_costs(
                error_bounds.level,
                error_bounds.queries,
                error_bounds.base,
                pairs,
                &mut costs,
            );
            for (&[row, index], &cost) in pairs.iter().zip(&costs) {
                let row = row as usize - error_bounds.first_row;
                self.best.insert(row, index as usize, cost);
                self.limits[row] =
                    self.limits[row].min(error_bounds.cost_to_limit(self.best.kth_cost(row)));
            }
        }
        self.pending.clear();
    }

    /// Inserts `matches`, which have exact costs, and disables all rows that are not in them.
    pub fn restrict_to(&mut self, matches: &[(usize, Neighbor)]) {
        let mut limits = vec![-1; self.limits.len()];
        for &(row, candidate) in matches {
            self.best
                .insert(row, candidate.index as usize, candidate.cost);
            if let Some(limit) = limits.get_mut(row) {
                let exact_limit = self
                    .error_bounds
                    .as_ref()
                    .map(|error_bounds| error_bounds.cost_to_limit(candidate.cost));
                *limit = self.limits[row].min(exact_limit.unwrap_or(INFINITE_DISTANCE));
            }
        }
        self.limits = limits;
    }

    /// After `rerank_exact`, repeats by brute force the search of each row whose probabilistic
    /// limit was too low. `is_allowed` takes a query row and a base row, as indices into the full
    /// sets.
    pub fn verify_bounds(
        &mut self,
        context: &Context,
        base_rows: Range<usize>,
        is_allowed: impl Fn(usize, usize) -> bool,
    ) -> Result<()> {
        const CHUNK_ROWS: usize = 1 << 12;
        let Some(error_bounds) = &self.error_bounds else {
            return Ok(());
        };
        let (mut pairs, mut costs) = (Vec::new(), Vec::new());
        for (row, &limit) in self.limits.iter().enumerate() {
            if limit < 0 || limit >= error_bounds.cost_to_limit(self.best.kth_cost(row)) {
                continue;
            }
            self.best.clear(row);
            let query_row = error_bounds.first_row + row;
            for start in base_rows.clone().step_by(CHUNK_ROWS) {
                context.check_cancelled()?;
                let chunk = (start..base_rows.end.min(start + CHUNK_ROWS))
                    .filter(|&base_row| is_allowed(query_row, base_row));
                pairs.clear();
                pairs.extend(chunk.map(|base_row| [query_row as u32, base_row as u32]));
                compute_pair_costs(
                    error_bounds.level,
                    error_bounds.queries,
                    error_bounds.base,
                    &pairs,
                    &mut costs,
                );
                for (pair, &cost) in pairs.iter().zip(&costs) {
                    self.best.insert(row, pair[1] as usize, cost);
                }
            }
        }
        Ok(())
    }
}
