//! Spatial coherence of correspondences (cf. GMS, Bian et al. 2017, with circular neighborhoods):
//! inliers that are neighbors in one point set are neighbors in the other more often than at random.

use std::f32::consts::PI;

use super::ranking::argsort_descending;
use crate::error::Result;
use crate::linalg::{dot, sub};
use crate::ransac::config::CONFIG;
use crate::ransac::model::PointSetLayout;
use crate::runtime::Context;
use crate::simd::dispatch;
use crate::simd::lanes::{Lanes, Scalar, each};
use crate::simd::table::{BLOCK, Table};

/// Correspondences within this squared distance, 1.6 px in a thousand, share a keypoint.
const MIN_SQUARED_DISTANCE: f64 = 1e-5;
/// Counting the neighbors of fewer points takes less time than waking a thread.
const MIN_PARALLEL_COUNT: usize = 1024;
const TASK_SIZE: usize = 512;
/// Points farther out than this share the grid's outer cells.
const GRID_RADIUS: f32 = 1.25;

/// The weight of a correspondence's neighbors in both point sets, its expectation if the sets were
/// independent, and the geometric mean of the neighbors' weights in each set.
#[derive(Clone, Copy)]
struct NeighborCounts {
    shared: f32,
    expected: f32,
    geometric_mean: f32,
}

pub struct Coherence {
    indices: Vec<u32>,
    neighbor_counts: Vec<NeighborCounts>,
}

#[derive(Clone, Copy)]
struct GridEntry {
    /// In the grid's point set, then in the other.
    points: [[f32; 3]; 2],
    weight: f32,
    cell: u32,
    /// Its index before sorting.
    index: u32,
}

/// Correspondences sorted by the cell of their point in one set. Cells are as wide as a neighborhood's
/// radius, and a row of empty cells lies before and after.
struct Grid {
    entries: Vec<GridEntry>,
    cell_starts: Vec<u32>,
    width: usize,
}

impl Grid {
    fn new(table: &Table<f32>, indices: &[u32], layouts: [PointSetLayout; 2], radius: f32) -> Self {
        let width = (2.0 * GRID_RADIUS / radius) as usize + 1;
        let to_cell = |position: f32| (((position + GRID_RADIUS) / radius) as usize).min(width - 1);
        let entry = |(&point_index, index): (&u32, u32)| {
            let (block, lane) = (
                table.block(point_index as usize / BLOCK),
                point_index as usize % BLOCK,
            );
            let points = each!(set in 2 => each!(axis in 3 => match axis < layouts[set].dimensions {
                true => block[layouts[set].first_column + axis].0[lane],
                false => 0.0,
            }));
            GridEntry {
                points,
                weight: table.weight(point_index as usize),
                cell: ((to_cell(points[0][1]) + 1) * width + to_cell(points[0][0]) + 1) as u32,
                index,
            }
        };
        let unsorted: Vec<GridEntry> = indices.iter().zip(0..).map(entry).collect();
        let mut cell_starts = vec![0; (width + 2) * width + 3];
        for entry in &unsorted {
            cell_starts[entry.cell as usize] += 1;
        }
        for cell in 1..cell_starts.len() {
            cell_starts[cell] += cell_starts[cell - 1];
        }
        let mut entries = unsorted.clone();
        for entry in &unsorted {
            cell_starts[entry.cell as usize] -= 1;
            entries[cell_starts[entry.cell as usize] as usize] = *entry;
        }
        Self {
            entries,
            cell_starts,
            width,
        }
    }

    /// For each correspondence, the weight of its neighbors in the grid's point set, and in both.
    fn count_all_neighbors<const D: usize>(
        &self,
        context: &Context,
        radius: f64,
    ) -> Result<Vec<[f32; 2]>> {
        let mut sorted_counts = vec![[0.0; 2]; self.entries.len()];
        let tasks = self
            .entries
            .chunks(TASK_SIZE)
            .zip(sorted_counts.chunks_mut(TASK_SIZE));
        context.for_each(tasks, |(entries, counts)| {
            dispatch!(context.level(), simd => self.count_neighbors::<_, D>(f32::zeros(simd), radius, entries, counts));
            Ok(())
        })?;
        let mut counts = sorted_counts.clone();
        for (entry, entry_counts) in self.entries.iter().zip(sorted_counts) {
            counts[entry.index as usize] = entry_counts;
        }
        Ok(counts)
    }

    #[inline(always)]
    fn count_neighbors<V: Lanes<Scalar = f32>, const D: usize>(
        &self,
        zero: V,
        radius: f64,
        entries: &[GridEntry],
        counts: &mut [[f32; 2]],
    ) {
        for (group, counts) in entries.chunks(V::WIDTH).zip(counts.chunks_mut(V::WIDTH)) {
            let mut columns = [[[0.0; BLOCK]; D]; 2];
            for (lane, entry) in group.iter().enumerate() {
                for (columns, point) in columns.iter_mut().zip(entry.points) {
                    (columns.iter_mut().zip(point))
                        .for_each(|(column, value)| column[lane] = value);
                }
            }
            let group_points =
                each!(set in 2 => each!(axis in D => zero.load(&columns[set][axis])));
            let (first, last) = (group[0].cell as usize, group[group.len() - 1].cell as usize);
            let (mut counts_in_one, mut shared, mut end) = (zero, zero, 0);
            for row_offset in [0, self.width, 2 * self.width] {
                let from = end.max(self.cell_starts[first + row_offset - self.width - 1] as usize);
                end = self.cell_starts[last + row_offset - self.width + 2] as usize;
                for other in &self.entries[from..end] {
                    let [source_square, target_square] = each!(set in 2 => {
                        let offset = sub(group_points[set], each!(axis in D => zero.splat(other.points[set][axis])));
                        dot(offset, offset)
                    });
                    // A correspondence that shares a point with this one is no evidence for it.
                    let distinct = source_square
                        .min(target_square)
                        .gt_scalar(MIN_SQUARED_DISTANCE);
                    let vote = (zero.splat(other.weight))
                        .zero_unless(distinct & source_square.lt_scalar(radius * radius));
                    counts_in_one = counts_in_one + vote;
                    shared = shared + vote.zero_unless(target_square.lt_scalar(radius * radius));
                }
            }
            let mut sums = [[0.0; BLOCK]; 2];
            counts_in_one.store(&mut sums[0]);
            shared.store(&mut sums[1]);
            for (lane, counts) in counts.iter_mut().enumerate() {
                *counts = [sums[0][lane], sums[1][lane]];
            }
        }
    }
}

/// For each of the 2-D points `indices`, the weight of the others in the 3 × 3 cells around it, which
/// have the area of a neighborhood.
fn sum_box_neighbors(
    table: &Table<f32>,
    indices: &[u32],
    layout: PointSetLayout,
    radius: f32,
) -> Vec<f32> {
    let cells_per_unit = 3.0 / (radius * PI.sqrt());
    // A border of empty cells surrounds the grid.
    let width = (2.0 * GRID_RADIUS * cells_per_unit) as usize + 3;
    let find_cell = |&index: &u32| {
        let [x, y] = each!(axis in 2 => {
            let position = table.get(index as usize, layout.first_column + axis) + GRID_RADIUS;
            usize::from((position * cells_per_unit) as u16).min(width - 3)
        });
        (y + 1) * width + x + 1
    };
    let cells: Vec<usize> = indices.iter().map(find_cell).collect();
    let mut weights = vec![0.0; width * width];
    for (&cell, &index) in cells.iter().zip(indices) {
        weights[cell] += table.weight(index as usize);
    }
    let row_sums: Vec<f32> = weights.array_windows().map(|[a, b, c]| a + b + c).collect();
    // The correspondences that share its point weigh one together.
    let sum_box = |cell: usize| {
        row_sums[cell - 1 - width] + row_sums[cell - 1] + row_sums[cell - 1 + width] - 1.0
    };
    cells
        .into_iter()
        .map(|cell| sum_box(cell).max(0.0))
        .collect()
}

impl Coherence {
    /// Compares the first `max_coherence_count` of `indices` with each other.
    pub fn measure(
        context: &Context,
        table: &Table<f32>,
        indices: &[u32],
        layouts: [PointSetLayout; 2],
    ) -> Result<Self> {
        let indices = indices[..indices.len().min(CONFIG.max_coherence_count)].to_vec();
        let total: f32 = indices
            .iter()
            .map(|&point_index| table.weight(point_index as usize))
            .sum();
        let radius = (CONFIG.neighborhood_size / indices.len() as f64)
            .sqrt()
            .min(0.5);
        let context = &context.serial_if(indices.len() < MIN_PARALLEL_COUNT);
        let counts = context.map(2, |set| {
            // The second set only gives the expected count, for which a box serves as well as a disc.
            if set == 1 && layouts[1].dimensions == 2 {
                let sums = sum_box_neighbors(table, &indices, layouts[1], radius as f32);
                return Ok(sums.into_iter().map(|sum| [sum, 0.0]).collect());
            }
            let grid = Grid::new(
                table,
                &indices,
                [layouts[set], layouts[1 - set]],
                radius as f32,
            );
            match layouts[0].dimensions.max(layouts[1].dimensions) {
                2 => grid.count_all_neighbors::<2>(context, radius),
                _ => grid.count_all_neighbors::<3>(context, radius),
            }
        })?;
        let combine_counts =
            |(&[first, shared], &[second, _]): (&[f32; 2], &[f32; 2])| NeighborCounts {
                shared,
                expected: first * second / total,
                geometric_mean: (first * second).sqrt(),
            };
        Ok(Self {
            neighbor_counts: counts[0]
                .iter()
                .zip(&counts[1])
                .map(combine_counts)
                .collect(),
            indices,
        })
    }

    /// `pool`, whose prefix was measured, by descending coherence.
    pub fn rank_pool(&self, table: &Table<f32>, pool: &[u32]) -> Vec<u32> {
        let compute_quality = |(&point_index, counts): (&u32, &NeighborCounts)| {
            f64::from(
                (counts.shared - counts.expected + 1.0)
                    / (counts.geometric_mean + CONFIG.coherence_prior_count)
                    * table.weight(point_index as usize),
            )
        };
        let order = argsort_descending(
            self.indices
                .iter()
                .zip(&self.neighbor_counts)
                .map(compute_quality),
        );
        order
            .into_iter()
            .map(|index| pool[index as usize])
            .chain(pool[self.indices.len()..].iter().copied())
            .collect()
    }

    /// The measured correspondences, each with a weight from its neighbors' support.
    pub fn iter_weights(&self) -> impl Iterator<Item = (u32, f32)> {
        let weight = |counts: &NeighborCounts| {
            let support =
                ((counts.shared - counts.expected) / CONFIG.full_coherence_support).clamp(0.0, 1.0);
            CONFIG.min_coherence_weight + (1.0 - CONFIG.min_coherence_weight) * support
        };
        self.indices
            .iter()
            .copied()
            .zip(self.neighbor_counts.iter().map(weight))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Random;

    #[test]
    fn sum_box_neighbors_of_uniform_points_matches_the_area_of_a_disc() {
        let (mut random, mut table) = (Random::new(0, 0), Table::with_capacity(2, 4000));
        (0..4000)
            .for_each(|_| table.push(&[(); 2].map(|()| 2.0 * random.next_uniform() as f32 - 1.0)));
        let indices: Vec<u32> = (0..4000).collect();
        let sums = sum_box_neighbors(&table, &indices, PointSetLayout::new(0, 2, 2), 0.05);
        let expected = 1000.0 * PI * 0.05 * 0.05;
        assert!((sums.iter().sum::<f32>() / 4000.0 / expected - 1.0).abs() < 0.1);
    }

    #[test]
    fn measure_counts_the_same_neighbors_as_brute_force() {
        let (mut random, count) = (Random::new(0, 0), 700);
        let mut table = Table::with_capacity(5, count);
        let points: Vec<[f32; 5]> = (0..count)
            .map(|_| [(); 5].map(|()| (0.7 * random.next_normal()) as f32))
            .collect();
        points.iter().for_each(|point| table.push(point));
        let layouts =
            [(0, 2), (2, 3)].map(|(start, dimensions)| PointSetLayout::new(start, dimensions, 2));
        let compute_squared_distance =
            |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
        let limit = CONFIG.neighborhood_size as f32 / count as f32;
        for context in Context::for_every_simd_level() {
            let indices: Vec<u32> = (0..count as u32).collect();
            let measured = Coherence::measure(&context, &table, &indices, layouts).unwrap();
            for (group_points, measured) in points.iter().zip(measured.neighbor_counts) {
                let squared_distances = (points.iter())
                    .map(|other| {
                        [
                            compute_squared_distance(&group_points[..2], &other[..2]),
                            compute_squared_distance(&group_points[2..], &other[2..]),
                        ]
                    })
                    .filter(|squared_distances| {
                        squared_distances[0].min(squared_distances[1]) > 1e-5
                    });
                let counts_in_one = |from: usize, to: usize| {
                    let within = |squared_distances: &[f32; 2]| {
                        squared_distances[from..to]
                            .iter()
                            .all(|&offset| offset < limit)
                    };
                    squared_distances.clone().filter(within).count() as f32
                };
                assert_eq!(measured.shared, counts_in_one(0, 2));
                assert_eq!(
                    measured.geometric_mean,
                    (counts_in_one(0, 1) * counts_in_one(1, 2)).sqrt()
                );
            }
        }
    }
}
