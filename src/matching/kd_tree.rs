//! Exact nearest neighbors in few dimensions, by a k-d tree (Friedman, Bentley and Finkel 1977).
//!
//! Unlike in the paper, a node is pruned by the bounding box of its points and by their lowest
//! index. Ties therefore go to the lower index, as in the exhaustive search, and duplicate points
//! cost no time. The kiddo crate guarantees neither.

use super::descriptors::Descriptors;
use super::neighbors::{Neighbor, Neighbors, replace_max_if_smaller, sort_nearest_first};
use crate::error::Result;
use crate::runtime::Context;

/// Beyond this, the tree prunes too little in a uniform set.
pub const MAX_TREE_DIMENSION: usize = 7;
const MAX_LEAF_POINTS: usize = 24;
/// A subtree of up to this many points is built by one task.
const MAX_TASK_POINTS: usize = 1 << 12;
/// Up to this `k`, insertion into a sorted list mispredicts fewer branches than into a heap.
const MAX_SORTED_NEIGHBORS: usize = 256;
const NEIGHBORS_PER_TASK: usize = 1 << 10;

#[derive(Clone, Copy)]
struct Point<const D: usize> {
    coordinates: [f64; D],
    index: u32,
}

#[derive(Clone, Copy)]
struct Node<const D: usize> {
    low: [f64; D],
    high: [f64; D],
    min_index: u32,
}

/// A complete binary tree in preorder. Each node divides its points at the median.
#[derive(Clone, Copy)]
struct Subtree<'a, const D: usize> {
    nodes: &'a [Node<D>],
    points: &'a [Point<D>],
}

/// The same while it is built.
struct SubtreeBuilder<'a, const D: usize> {
    nodes: &'a mut [Node<D>],
    points: &'a mut [Point<D>],
}

/// Rounding is monotonic, so a box's cost never exceeds that of a point in it.
#[inline(always)]
fn sum_squares<const D: usize>(compute_difference: impl Fn(usize) -> f64) -> f64 {
    let differences: [f64; D] = std::array::from_fn(compute_difference);
    differences.iter().map(|value| value * value).sum()
}

// Unlike `f64::min` and `f64::max`, these are one instruction. No argument is NaN.
#[inline(always)]
fn min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn max(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

impl<const D: usize> Node<D> {
    const EMPTY: Self = Self {
        low: [f64::INFINITY; D],
        high: [f64::NEG_INFINITY; D],
        min_index: u32::MAX,
    };

    fn from_points(points: &[Point<D>]) -> Self {
        points.iter().fold(Self::EMPTY, |node, point| Self {
            low: std::array::from_fn(|axis| min(node.low[axis], point.coordinates[axis])),
            high: std::array::from_fn(|axis| max(node.high[axis], point.coordinates[axis])),
            min_index: node.min_index.min(point.index),
        })
    }

    /// No point of the node precedes this in the order of neighbors.
    #[inline(always)]
    fn compute_lower_bound(&self, query: &[f64; D]) -> Neighbor {
        Neighbor {
            cost: sum_squares::<D>(|axis| {
                query[axis] - min(max(query[axis], self.low[axis]), self.high[axis])
            }),
            index: self.min_index,
        }
    }
}

impl<const D: usize> SubtreeBuilder<'_, D> {
    /// Writes the root, and partitions its points on their longest axis. `None` for a leaf.
    fn split(self) -> Option<[Self; 2]> {
        let (root, descendants) = self.nodes.split_first_mut()?;
        *root = Node::from_points(self.points);
        if descendants.is_empty() {
            return None;
        }
        let get_extent = |axis: usize| root.high[axis] - root.low[axis];
        let axis = (0..D).max_by(|&a, &b| get_extent(a).total_cmp(&get_extent(b)))?;
        let middle = self.points.len() / 2;
        if get_extent(axis) > 0.0 {
            (self.points).select_nth_unstable_by(middle, |a, b| {
                a.coordinates[axis].total_cmp(&b.coordinates[axis])
            });
        } else {
            (self.points).select_nth_unstable_by_key(middle, |point| point.index);
        }
        let (left_nodes, right_nodes) = descendants.split_at_mut(descendants.len() / 2);
        let (left_points, right_points) = self.points.split_at_mut(middle);
        let children = [(left_nodes, left_points), (right_nodes, right_points)];
        Some(children.map(|(nodes, points)| Self { nodes, points }))
    }

    fn build_recursively(self) {
        (self.split().into_iter().flatten()).for_each(Self::build_recursively);
    }

    /// Builds the upper levels one at a time, with a task for each node.
    fn build(self, context: &Context) -> Result<()> {
        let mut level = vec![self];
        while level[0].points.len() > MAX_TASK_POINTS {
            let mut children: Vec<_> = level.iter().map(|_| None).collect();
            context.for_each(level.into_iter().zip(&mut children), |(parent, pair)| {
                *pair = parent.split();
                Ok(())
            })?;
            level = children.into_iter().flatten().flatten().collect();
        }
        context.for_each(level, |subtree| {
            subtree.build_recursively();
            Ok(())
        })
    }
}

/// Replaces the root of a max-heap if `item` is nearer. A short heap is kept in descending order.
#[inline(always)]
fn insert_neighbor(heap: &mut [Neighbor], item: Neighbor) {
    if heap.len() > MAX_SORTED_NEIGHBORS {
        return replace_max_if_smaller(heap, item);
    }
    let precedes = |other: &Neighbor| {
        other.cost > item.cost || (other.cost == item.cost && other.index > item.index)
    };
    if precedes(&heap[0]) {
        let mut hole = 0;
        while let Some(&next) = heap.get(hole + 1).filter(|next| precedes(next)) {
            heap[hole] = next;
            hole += 1;
        }
        heap[hole] = item;
    }
}

impl<const D: usize> Subtree<'_, D> {
    /// Inserts the points that are nearer to `query` than the root of the max-heap `heap`.
    fn search(self, query: &[f64; D], heap: &mut [Neighbor]) {
        if self.nodes.len() == 1 {
            for &Point { coordinates, index } in self.points {
                let cost = sum_squares::<D>(|axis| query[axis] - coordinates[axis]);
                if cost <= heap[0].cost {
                    insert_neighbor(heap, Neighbor { cost, index });
                }
            }
            return;
        }
        let nodes = self.nodes[1..].split_at(self.nodes.len() / 2);
        let points = self.points.split_at(self.points.len() / 2);
        let [left, right] = [(nodes.0, points.0), (nodes.1, points.1)]
            .map(|(nodes, points)| (nodes[0].compute_lower_bound(query), Self { nodes, points }));
        let (near, far) = if right.0 < left.0 {
            (right, left)
        } else {
            (left, right)
        };
        if near.0 < heap[0] {
            near.1.search(query, heap);
            if far.0 < heap[0] {
                far.1.search(query, heap);
            }
        }
    }
}

/// `None` if the row is not finite.
fn read_point<const D: usize>(set: &Descriptors, row: usize) -> Option<Point<D>> {
    let (mut coordinates, index) = ([0.0; D], row as u32);
    set.read_row(row, &mut coordinates);
    (coordinates.iter().all(|value| value.is_finite())).then_some(Point { coordinates, index })
}

/// Rows of fewer than `D` values are padded with zeros.
fn search_padded<const D: usize>(
    context: &Context,
    queries: &Descriptors,
    base: &Descriptors,
    k: usize,
    reports_progress: bool,
) -> Result<Neighbors> {
    let mut points = Vec::with_capacity(base.row_count);
    points.extend((0..base.row_count).filter_map(|row| read_point::<D>(base, row)));
    let leaf_count = points.len().div_ceil(MAX_LEAF_POINTS).next_power_of_two();
    let mut nodes = vec![Node::EMPTY; 2 * leaf_count - 1];
    let (nodes, points) = (&mut nodes[..], &mut points[..]);
    SubtreeBuilder { nodes, points }.build(context)?;
    let tree = Subtree { nodes, points };

    let mut neighbors = Neighbors::new_cancellable(context, queries.row_count, k)?;
    let task_rows = NEIGHBORS_PER_TASK.div_ceil(k);
    let tasks = neighbors.as_mut_slice().chunks_mut(task_rows * k);
    context.for_each(tasks.enumerate(), |(task, heaps)| {
        for (row, heap) in (task * task_rows..).zip(heaps.chunks_exact_mut(k)) {
            if let Some(query) = read_point::<D>(queries, row) {
                tree.search(&query.coordinates, heap);
                match k {
                    ..=MAX_SORTED_NEIGHBORS => heap.reverse(),
                    _ => sort_nearest_first(heap),
                }
            }
        }
        context.add_progress(if reports_progress { heaps.len() / k } else { 0 });
        Ok(())
    })?;
    Ok(neighbors)
}

/// The `k` nearest rows of `base` for each query, in at most [`MAX_TREE_DIMENSION`] dimensions.
/// The unit of progress is a query.
pub fn search_tree(
    context: &Context,
    queries: &Descriptors,
    base: &Descriptors,
    k: usize,
    reports_progress: bool,
) -> Result<Neighbors> {
    let search = match base.dimension {
        ..=2 => search_padded::<2>,
        3 => search_padded::<3>,
        4 => search_padded::<4>,
        _ => search_padded::<MAX_TREE_DIMENSION>,
    };
    search(context, queries, base, k, reports_progress)
}
