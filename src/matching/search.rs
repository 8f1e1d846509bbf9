//! Partitions a search into tasks, and chooses between a k-d tree, quantized filtering and exact
//! brute force.

use std::ops::Range;
use std::sync::Mutex;

use super::descriptors::{DescriptorData, Descriptors};
use super::distance::{compute_pair_costs, compute_range_costs};
use super::kd_tree::{MAX_TREE_DIMENSION, search_tree};
use super::neighbors::{Neighbor, Neighbors};
use super::quantizer::{Codes, ScalarQuantizer};
use super::shortlist::{EncodedSet, Shortlist};
use super::tiles;
use crate::error::{Error, Result};
use crate::runtime::Context;
use crate::simd::Level;

/// The queries in a task are a multiple of this: a whole number of panels at every vector width.
const PANEL_ROWS: usize = 64;
const MAX_TASK_ROWS: usize = 8 * PANEL_ROWS;
/// Base rows times dimension per block, which bounds the time between cancellation checks.
const VALUES_PER_BLOCK: usize = 1 << 22;
const MAX_NEIGHBORS: usize = 200_000_000;

/// The pairs of a query and a base row that are candidates.
#[derive(Clone, Copy)]
pub enum Pairs<'a> {
    All,
    /// Row-major, queries by base rows.
    Masked(&'a [bool]),
    /// Appends the pairs of one query.
    Listed(&'a (dyn Fn(u32, &mut Vec<[u32; 2]>) + Sync)),
}

/// Accepts or rejects a query, given its nearest neighbors.
type QueryFilter<'a> = &'a (dyn Fn(&[Neighbor]) -> bool + Sync);

pub struct Search<'a> {
    pub queries: &'a Descriptors<'a>,
    pub base: &'a Descriptors<'a>,
    /// The codes of both from one [`ScalarQuantizer`], if the caller keeps them between searches.
    pub codes: Option<(&'a Codes, &'a Codes)>,
    pub pairs: Pairs<'a>,
}

impl<'a> Search<'a> {
    pub fn new(queries: &'a Descriptors<'a>, base: &'a Descriptors<'a>) -> Self {
        Self {
            queries,
            base,
            codes: None,
            pairs: Pairs::All,
        }
    }

    /// The `k` nearest base rows of each query. Reports one unit of progress per query.
    pub fn find_nearest(&self, context: &Context, k: usize) -> Result<Neighbors> {
        Ok(self.find_nearest_bidirectional(context, k, None)?.0)
    }

    /// [`Self::find_nearest`] and, from the same pass, the nearest query of each base row that is
    /// the nearest neighbor of a query that `reverse` accepts. The entries of other base rows are
    /// unspecified.
    pub(super) fn find_nearest_bidirectional(
        &self,
        context: &Context,
        k: usize,
        reverse: Option<QueryFilter>,
    ) -> Result<(Neighbors, Option<Neighbors>)> {
        let (query_count, base_count) = (self.queries.row_count, self.base.row_count);
        self.queries.check_comparable(self.base)?;
        if k == 0 || query_count.saturating_mul(k) > MAX_NEIGHBORS {
            let message = format!(
                "k must be at least 1, and k * query count at most {MAX_NEIGHBORS}; got {k} * {query_count}"
            );
            return Err(Error::Invalid(message));
        }
        if matches!(self.pairs, Pairs::Masked(mask) if mask.len() != query_count * base_count) {
            return Err(Error::Invalid("mask must have one entry per pair".into()));
        }
        if self.should_build_tree(k) {
            let forward = search_tree(context, self.queries, self.base, k, true)?;
            let reverse = reverse.map(|_| search_tree(context, self.base, self.queries, 1, false));
            return Ok((forward, reverse.transpose()?));
        }
        let context =
            &context.serial_if(query_count * base_count < (1 << 25) / self.base.dimension.max(64));
        let quantizer = match self.codes {
            None if self.should_quantize(k) => {
                let comparisons_per_row = query_count * base_count / (query_count + base_count);
                ScalarQuantizer::fit(
                    context.level(),
                    &[self.queries, self.base],
                    comparisons_per_row,
                )
            }
            _ => None,
        };
        let Some(quantizer) = quantizer else {
            return self.run_tasks(context, self.codes, k, reverse);
        };
        let queries = quantizer.encode(context, self.queries)?;
        let base = quantizer.encode(context, self.base)?;
        self.run_tasks(context, Some((&queries, &base)), k, reverse)
    }

    fn should_build_tree(&self, k: usize) -> bool {
        /// Inserting a row into the tree takes as long as about this many exact distances.
        const MIN_QUERIES: usize = 40;
        matches!(self.pairs, Pairs::All)
            && !matches!(self.base.data, DescriptorData::Bits(_))
            && self.base.dimension <= MAX_TREE_DIMENSION
            && self.base.row_count > 0
            && (self.queries.row_count >= MIN_QUERIES
                || k * self.queries.row_count >= self.base.row_count)
    }

    /// Quantizing a row costs as much as a few exact distances.
    fn should_quantize(&self, k: usize) -> bool {
        /// Each update of the limits takes time in proportion to `k`, as does each re-ranking.
        const MAX_K: usize = 1 << 13;
        if k > MAX_K {
            return false;
        }
        let (query_count, base_count) = (self.queries.row_count, self.base.row_count);
        let is_dense = match self.pairs {
            Pairs::All => true,
            Pairs::Listed(_) => false,
            Pairs::Masked(mask) => {
                let sample = mask.iter().step_by((mask.len() / 1021) | 1);
                10 * sample.clone().filter(|&&allowed| allowed).count() > sample.len()
            }
        };
        is_dense && query_count * base_count > 5 * (query_count + base_count) && 2 * k < base_count
    }

    fn run_tasks(
        &self,
        context: &Context,
        codes: Option<(&Codes, &Codes)>,
        k: usize,
        reverse: Option<QueryFilter>,
    ) -> Result<(Neighbors, Option<Neighbors>)> {
        let (query_count, base_count, level) =
            (self.queries.row_count, self.base.row_count, context.level());
        let encoded_set = |set, codes| EncodedSet { set, codes };
        let queries = encoded_set(self.queries, codes.map(|codes| codes.0));
        let base = encoded_set(self.base, codes.map(|codes| codes.1));
        let block_rows = match self.pairs {
            Pairs::Listed(_) => base_count.max(1),
            _ => (VALUES_PER_BLOCK / self.base.dimension.max(64)).max(1),
        };
        // The base is split between tasks only if the queries are too few to occupy the threads.
        let block_count = base_count.div_ceil(block_rows);
        let task_rows = match (codes, context.thread_count()) {
            (Some(_), 1) if k <= 16 => MAX_TASK_ROWS,
            (Some(_), threads) if k <= 16 => (query_count / (32 * threads)).clamp(1, MAX_TASK_ROWS),
            _ => PANEL_ROWS,
        };
        let task_rows = task_rows.next_multiple_of(PANEL_ROWS);
        let row_tasks = query_count.div_ceil(task_rows);
        let partition_count =
            (4 * (context.thread_count() - 1) / row_tasks.max(1)).clamp(1, block_count.max(1));
        let exact_block_rows = match self.pairs {
            Pairs::Listed(_) => block_rows,
            _ => block_rows.div_ceil(task_rows / PANEL_ROWS),
        };
        let forward = Mutex::new(Neighbors::new_cancellable(context, query_count, k)?);
        let column_lists: Vec<_> = (0..context.thread_count())
            .map(|_| Mutex::new(None))
            .collect();
        let free_lists = Mutex::new(column_lists.iter());
        let acquire_list = || free_lists.lock().unwrap().next().unwrap();
        context.for_each_with(
            0..row_tasks * partition_count,
            acquire_list,
            |list, task| {
                let (first, partition) =
                    (task / partition_count * task_rows, task % partition_count);
                let rows = first..query_count.min(first + task_rows);
                let mut row_list = Shortlist::new(level, queries, base, rows.clone(), k);
                let mut list = list.lock().unwrap();
                if reverse.is_some() && list.is_none() {
                    *list = Some(Shortlist::new(level, base, queries, 0..base_count, 1));
                }
                let task_blocks = partition * block_count / partition_count
                    ..(partition + 1) * block_count / partition_count;
                let columns =
                    task_blocks.start * block_rows..base_count.min(task_blocks.end * block_rows);
                let iter_blocks = |length: usize| {
                    let starts = columns.clone().step_by(length);
                    starts.map(move |start| start..columns.end.min(start + length))
                };
                let mut is_filtered = codes.is_some();
                if let Some((query_codes, base_codes)) = codes {
                    for columns in iter_blocks(block_rows) {
                        context.check_cancelled()?;
                        let block = tiles::Block {
                            queries: query_codes,
                            base: base_codes,
                            rows: rows.clone(),
                            columns,
                            mask: self.get_mask(),
                        };
                        if !tiles::search_block(level, &block, &mut row_list, list.as_mut()) {
                            // A column keeps one neighbor, so a repeated pair does not change it.
                            row_list = Shortlist::new(level, queries, base, rows.clone(), k);
                            is_filtered = false;
                            break;
                        }
                    }
                }
                if !is_filtered {
                    for columns in iter_blocks(exact_block_rows) {
                        context.check_cancelled()?;
                        let (rows, row_best) = (rows.clone(), &mut row_list.best);
                        let column_best = list.as_mut().map(|list| &mut list.best);
                        self.search_exact(level, rows, columns, row_best, column_best);
                    }
                }
                row_list.rerank_exact();
                row_list
                    .verify_bounds(context, columns, |row, column| self.is_allowed(row, column))?;
                forward.lock().unwrap().merge(first, &row_list.best);
                context.add_progress(if partition == 0 { rows.len() } else { 0 });
                Ok(())
            },
        )?;
        let lists = column_lists
            .into_iter()
            .filter_map(|list| list.into_inner().unwrap());
        let forward = forward.into_inner().unwrap().into_sorted(context)?;
        let Some(accepts) = reverse else {
            return Ok((forward, None));
        };
        let accepted = (0..query_count)
            .filter(|&row| forward.row(row)[0].exists() && accepts(forward.row(row)));
        let reverse_match = |row: usize| {
            let Neighbor { cost, index } = forward.row(row)[0];
            (
                index as usize,
                Neighbor {
                    cost,
                    index: row as u32,
                },
            )
        };
        let accepted_matches: Vec<_> = accepted.map(reverse_match).collect();
        let Some(mut list) = merge_columns(context, lists.collect(), &accepted_matches)? else {
            return Ok((forward, None));
        };
        list.verify_bounds(context, 0..query_count, |column, row| {
            self.is_allowed(row, column)
        })?;
        Ok((forward, Some(list.best)))
    }

    fn get_mask(&self) -> Option<&'a [bool]> {
        match self.pairs {
            Pairs::Masked(mask) => Some(mask),
            _ => None,
        }
    }

    /// Only for a quantized search, which never has `Pairs::Listed`.
    fn is_allowed(&self, row: usize, column: usize) -> bool {
        (self.get_mask()).is_none_or(|mask| mask[row * self.base.row_count + column])
    }

    /// Computes the exact cost of each allowed pair of a block.
    fn search_exact(
        &self,
        level: Level,
        rows: Range<usize>,
        columns: Range<usize>,
        row_best: &mut Neighbors,
        mut column_best: Option<&mut Neighbors>,
    ) {
        let (mut pairs, mut costs) = (Vec::new(), Vec::new());
        // Short ranges of base rows stay in cache from one query to the next.
        let range_length = match self.pairs {
            Pairs::All => 256,
            _ => columns.len().max(1),
        };
        for start in columns.clone().step_by(range_length) {
            let range = start..columns.end.min(start + range_length);
            for row in rows.clone() {
                let local_row = row - rows.start;
                pairs.clear();
                match self.pairs {
                    Pairs::All => {
                        compute_range_costs(
                            level,
                            self.queries,
                            row,
                            self.base,
                            range.clone(),
                            &mut costs,
                        );
                        insert_range(row_best, local_row, start, &costs);
                        if let Some(best) = &mut column_best {
                            range
                                .clone()
                                .zip(&costs)
                                .for_each(|(column, &cost)| best.insert(column, row, cost));
                        }
                        continue;
                    }
                    Pairs::Masked(mask) => {
                        let allowed = &mask[row * self.base.row_count..][range.clone()];
                        append_allowed_pairs(allowed, [row as u32, start as u32], &mut pairs);
                    }
                    Pairs::Listed(list) => list(row as u32, &mut pairs),
                }
                compute_pair_costs(level, self.queries, self.base, &pairs, &mut costs);
                for (pair, &cost) in pairs.iter().zip(&costs) {
                    row_best.insert(local_row, pair[1] as usize, cost);
                    if let Some(best) = &mut column_best {
                        best.insert(pair[1] as usize, row, cost);
                    }
                }
            }
        }
    }
}

fn insert_range(best: &mut Neighbors, row: usize, first: usize, costs: &[f64]) {
    // Most ranges contain no closer neighbor, which a branchless, vectorized loop detects.
    let kth_cost = best.kth_cost(row);
    if costs
        .iter()
        .fold(false, |any, &cost| any | (cost <= kth_cost))
    {
        for (column, &cost) in (first..).zip(costs) {
            best.insert(row, column, cost);
        }
    }
}

/// Appends the pairs that part of a mask's row allows. `first` is the pair of its first entry.
fn append_allowed_pairs(allowed: &[bool], first: [u32; 2], pairs: &mut Vec<[u32; 2]>) {
    let (words, rest) = bytemuck::cast_slice::<bool, u8>(allowed).as_chunks::<8>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    for (word, start) in words.iter().chain([&last]).zip((first[1]..).step_by(8)) {
        let mut bits = u64::from_le_bytes(*word);
        while bits != 0 {
            pairs.push([first[0], start + bits.trailing_zeros() / 8]);
            bits &= bits - 1;
        }
    }
}

/// Re-ranks the per-thread shortlists for the columns of `accepted_matches`, and merges them.
fn merge_columns<'a>(
    context: &Context,
    mut lists: Vec<Shortlist<'a>>,
    accepted_matches: &[(usize, Neighbor)],
) -> Result<Option<Shortlist<'a>>> {
    // Taking the minimum of all limits first avoids re-ranking candidates that another list prunes.
    if let [first, others @ ..] = &mut lists[..] {
        for other in others.iter() {
            for (limit, &other_limit) in first.limits.iter_mut().zip(&other.limits) {
                *limit = other_limit.min(*limit);
            }
        }
        first.restrict_to(accepted_matches);
        for other in others {
            other.limits.copy_from_slice(&first.limits);
        }
    }
    context.for_each(&mut lists, |list| {
        list.rerank_exact();
        Ok(())
    })?;
    Ok(lists.into_iter().reduce(|mut merged, list| {
        merged.best.merge(0, &list.best);
        merged
    }))
}
