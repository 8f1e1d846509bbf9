//! The `k` nearest neighbors of each row, in bounded max-heaps.

use std::hint::select_unpredictable;

use super::descriptors::Descriptors;
use crate::error::Result;
use crate::runtime::Context;

/// Sorting this many entries takes about a millisecond.
const ENTRIES_PER_TASK: usize = 1 << 15;

/// Ordered by cost, then by index, so that results do not depend on the insertion order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Neighbor {
    pub cost: f64,
    pub index: u32,
}

impl Neighbor {
    const NONE: Self = Self {
        cost: f64::INFINITY,
        index: 0,
    };

    pub fn exists(&self) -> bool {
        self.cost < f64::INFINITY
    }

    /// Has the same order, and compares without a branch. Costs are not negative; NaN is last.
    #[inline(always)]
    fn to_sort_key(self) -> u128 {
        u128::from(self.cost.to_bits()) << 64 | u128::from(self.index)
    }
}

/// Replaces the root of a max-heap by `item`, if `item` is smaller. A NaN cost is never inserted.
#[inline(always)]
pub(super) fn replace_max_if_smaller(heap: &mut [Neighbor], item: Neighbor) {
    let key = item.to_sort_key();
    if key >= heap[0].to_sort_key() {
        return;
    }
    let mut hole = 0;
    while 2 * hole + 1 < heap.len() {
        let (left, right) = (2 * hole + 1, (2 * hole + 2).min(heap.len() - 1));
        let child = left + usize::from(heap[left].to_sort_key() < heap[right].to_sort_key());
        if heap[child].to_sort_key() <= key {
            break;
        }
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = item;
}

pub(super) fn sort_nearest_first(heap: &mut [Neighbor]) {
    heap.sort_unstable_by_key(|neighbor| neighbor.to_sort_key());
}

/// `k` entries per row: a max-heap during a search, sorted nearest first in its result.
#[derive(Debug, PartialEq)]
pub struct Neighbors {
    k: usize,
    entries: Vec<Neighbor>,
}

impl Neighbors {
    pub(super) fn new(rows: usize, k: usize) -> Self {
        let entries = vec![Neighbor::NONE; rows * k];
        Self { k, entries }
    }

    /// [`Self::new`] for a whole search, whose page faults can take seconds.
    pub(super) fn new_cancellable(context: &Context, rows: usize, k: usize) -> Result<Self> {
        let mut entries = Vec::with_capacity(rows * k);
        for start in (0..rows * k).step_by(ENTRIES_PER_TASK) {
            context.check_cancelled()?;
            entries.resize((rows * k).min(start + ENTRIES_PER_TASK), Neighbor::NONE);
        }
        Ok(Self { k, entries })
    }

    pub fn k(&self) -> usize {
        self.k
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Neighbor] {
        &self.entries[row * self.k..][..self.k]
    }

    /// The entries of all rows, row-major.
    pub fn as_slice(&self) -> &[Neighbor] {
        &self.entries
    }

    pub(super) fn as_mut_slice(&mut self) -> &mut [Neighbor] {
        &mut self.entries
    }

    /// The cost of the current `k`-th neighbor, which a candidate must not exceed.
    #[inline(always)]
    pub(super) fn kth_cost(&self, row: usize) -> f64 {
        self.entries[row * self.k].cost
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, row: usize, index: usize, cost: f64) {
        let heap = &mut self.entries[row * self.k..][..self.k];
        let index = index as u32;
        let item = Neighbor { cost, index };
        // k = 2, as in the ratio test, is branchless because these comparisons are unpredictable.
        if let [second, first] = heap {
            let is_closer_than = |other: Neighbor| {
                (cost < other.cost) | ((cost == other.cost) & (index < other.index))
            };
            let second_candidate = select_unpredictable(is_closer_than(*second), item, *second);
            let is_nearest = is_closer_than(*first);
            *second = select_unpredictable(is_nearest, *first, second_candidate);
            *first = select_unpredictable(is_nearest, item, *first);
        } else {
            replace_max_if_smaller(heap, item);
        }
    }

    pub(super) fn clear(&mut self, row: usize) {
        self.entries[row * self.k..][..self.k].fill(Neighbor::NONE);
    }

    /// Inserts the entries of `other` into the rows from `first` on.
    pub(super) fn merge(&mut self, first: usize, other: &Self) {
        let heaps = self.entries[first * self.k..].chunks_exact_mut(self.k);
        for (heap, candidates) in heaps.zip(other.entries.chunks_exact(self.k)) {
            if heap.iter().any(Neighbor::exists) {
                for &candidate in candidates {
                    replace_max_if_smaller(heap, candidate);
                }
            } else {
                heap.copy_from_slice(candidates);
            }
        }
    }

    pub(super) fn into_sorted(mut self, context: &Context) -> Result<Self> {
        let k = self.k;
        let tasks = (self.entries).chunks_mut(ENTRIES_PER_TASK.next_multiple_of(k));
        context.for_each(tasks, |heaps| {
            heaps.chunks_exact_mut(k).for_each(sort_nearest_first);
            Ok(())
        })?;
        Ok(self)
    }

    /// The row-major indices, -1 where there is no neighbor, and distances in the metric of `set`.
    pub fn to_indices_and_distances(
        &self,
        context: &Context,
        set: &Descriptors,
    ) -> Result<(Vec<i64>, Vec<f64>)> {
        let count = self.entries.len();
        let (mut indices, mut distances) = (vec![0; count], vec![0.0; count]);
        let tasks = (self.entries.chunks(ENTRIES_PER_TASK))
            .zip(indices.chunks_mut(ENTRIES_PER_TASK))
            .zip(distances.chunks_mut(ENTRIES_PER_TASK));
        context.for_each(tasks, |((entries, indices), distances)| {
            for ((entry, index), distance) in entries.iter().zip(indices).zip(distances) {
                *index = select_unpredictable(entry.exists(), entry.index.into(), -1);
                *distance = set.cost_to_distance(entry.cost);
            }
            Ok(())
        })?;
        Ok((indices, distances))
    }
}
