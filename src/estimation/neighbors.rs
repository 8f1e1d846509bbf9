//! Exact nearest neighbors among points of two to six dimensions, by a k-d tree.

use std::collections::HashMap;
use std::num::NonZero;

use kiddo::{ImmutableKdTree, SquaredEuclidean};

use crate::error::Result;
use crate::runtime::Context;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbor {
    pub index: u32,
    pub squared_distance: f32,
}

/// The squared distances of larger coordinates overflow single precision.
const MAX_COORDINATE: f32 = 1e18;
const POINTS_PER_TASK: usize = 256;

/// Erases the number of dimensions from a tree's type.
trait Tree: Sync {
    fn find_nearest(&self, query: &[f32]) -> Neighbor;
    fn find_k_nearest(&self, query: &[f32], count: NonZero<usize>) -> Vec<Neighbor>;
}

fn pad_point<const D: usize>(point: &[f32]) -> [f32; D] {
    std::array::from_fn(|axis| point.get(axis).copied().unwrap_or(0.0))
}

impl<const D: usize> Tree for ImmutableKdTree<f32, D> {
    fn find_nearest(&self, query: &[f32]) -> Neighbor {
        let query = pad_point(query);
        let result = (self.query(&query).nearest_one::<SquaredEuclidean<f32>>()).execute();
        Neighbor {
            index: result.item,
            squared_distance: result.distance,
        }
    }

    fn find_k_nearest(&self, query: &[f32], count: NonZero<usize>) -> Vec<Neighbor> {
        let query = pad_point(query);
        let results = (self.query(&query).nearest_n::<SquaredEuclidean<f32>>(count)).execute();
        (results.into_iter())
            .map(|result| Neighbor {
                index: result.item,
                squared_distance: result.distance,
            })
            .collect()
    }
}

/// Also returns the index in `points` of each point of the tree. A query visits every copy of a
/// point, so the tree holds only the `max_copies` that a query can return.
fn build_tree<const D: usize>(
    points: std::slice::ChunksExact<f32>,
    max_copies: usize,
) -> (Box<dyn Tree>, Vec<u32>) {
    let mut copy_counts = HashMap::with_capacity(points.len());
    let is_needed = |(point, _): &([f32; D], u32)| {
        let count = copy_counts.entry(point.map(f32::to_bits)).or_insert(0);
        *count += 1;
        *count <= max_copies
    };
    let (points, indices): (Vec<_>, _) = points.map(pad_point).zip(0..).filter(is_needed).unzip();
    let tree = ImmutableKdTree::<f32, D>::new_from_slice(&points);
    let tree = tree.expect("an immutable tree takes any finite points");
    (Box::new(tree), indices)
}

/// The k-nearest-neighbor graph of a point set, with the tree for further queries.
pub struct NeighborGraph {
    tree: Box<dyn Tree>,
    tree_indices: Vec<u32>,
    degree: usize,
    /// The neighbors of each point in turn.
    edges: Vec<Neighbor>,
}

impl NeighborGraph {
    /// `coordinates` are row-major and finite, and hold at least two points.
    pub fn new(
        context: &Context,
        coordinates: &[f32],
        dimensions: usize,
        max_degree: usize,
    ) -> Result<Self> {
        let points = coordinates.chunks_exact(dimensions);
        let degree = max_degree.min(points.len() - 1);
        let (tree, tree_indices) = match dimensions {
            2 => build_tree::<2>(points, degree + 1),
            3 => build_tree::<3>(points, degree + 1),
            4 => build_tree::<4>(points, degree + 1),
            5 | 6 => build_tree::<6>(points, degree + 1),
            _ => unreachable!("no model has data points of {dimensions} dimensions"),
        };
        let mut graph = Self {
            tree,
            tree_indices,
            degree,
            edges: Vec::new(),
        };
        let point_count = coordinates.len() / dimensions;
        let lists = context.map(point_count.div_ceil(POINTS_PER_TASK), |task| {
            let indices = task * POINTS_PER_TASK..point_count.min((task + 1) * POINTS_PER_TASK);
            let mut edges = Vec::with_capacity(indices.len() * degree);
            for index in indices {
                let query = &coordinates[index * dimensions..][..dimensions];
                edges.extend(graph.find_neighbors(query, |other| other as usize == index));
            }
            Ok(edges)
        })?;
        graph.edges = lists.concat();
        Ok(graph)
    }

    /// The nearest other points of point `index`, nearest first.
    pub fn get_neighbors(&self, index: usize) -> &[Neighbor] {
        &self.edges[index * self.degree..][..self.degree]
    }

    /// Likewise for a finite `query`, which may be the one point for which `is_query` holds.
    pub fn find_neighbors(&self, query: &[f32], is_query: impl Fn(u32) -> bool) -> Vec<Neighbor> {
        let count = NonZero::<usize>::MIN.saturating_add(self.degree);
        (self.tree.find_k_nearest(query, count).into_iter())
            .map(|neighbor| self.restore_index(neighbor))
            .filter(|neighbor| !is_query(neighbor.index))
            .take(self.degree)
            .collect()
    }

    /// `None` if `query` is at infinity or NaN.
    pub fn find_nearest(&self, query: &[f32]) -> Option<Neighbor> {
        let is_finite = query.iter().all(|value| value.abs() < MAX_COORDINATE);
        is_finite.then(|| self.restore_index(self.tree.find_nearest(query)))
    }

    fn restore_index(&self, neighbor: Neighbor) -> Neighbor {
        Neighbor {
            index: self.tree_indices[neighbor.index as usize],
            ..neighbor
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Random;

    #[test]
    fn neighbor_graph_matches_exhaustive_search_with_ties_and_duplicates() {
        let mut random = Random::new(0, 0);
        for (dimensions, grid_size) in [(2, 1), (2, 3), (3, 12), (4, 1000), (5, 4), (6, 2)] {
            let coordinates: Vec<f32> = (0..301 * dimensions)
                .map(|_| random.next_index(grid_size) as f32)
                .collect();
            let points: Vec<&[f32]> = coordinates.chunks(dimensions).collect();
            let graph = NeighborGraph::new(&Context::new(None), &coordinates, dimensions, 5);
            let graph = graph.unwrap();
            for (index, point) in points.iter().enumerate() {
                let compute_distance = |other: usize| -> f32 {
                    let pairs = point.iter().zip(points[other]);
                    pairs.map(|(a, b)| (a - b).powi(2)).sum()
                };
                let others = (0..points.len()).filter(|&other| other != index);
                let mut expected: Vec<f32> = others.map(compute_distance).collect();
                expected.sort_by(f32::total_cmp);
                assert_eq!(graph.get_neighbors(index).len(), 5);
                for (neighbor, expected) in graph.get_neighbors(index).iter().zip(expected) {
                    assert_ne!(neighbor.index as usize, index);
                    assert_eq!(compute_distance(neighbor.index as usize), expected);
                    assert_eq!(neighbor.squared_distance, expected);
                }
                let nearest = graph.find_nearest(point).unwrap();
                assert_eq!(points[nearest.index as usize], *point);
            }
            assert_eq!(graph.find_nearest(&vec![f32::NAN; dimensions]), None);
        }
    }
}
