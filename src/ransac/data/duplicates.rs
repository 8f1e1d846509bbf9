//! Data points that have a point in common, and data points that are copies of each other.

use std::collections::HashSet;

use crate::error::Result;
use crate::ransac::config::CONFIG;
use crate::ransac::model::{DataKind, ModelProperties, PointSetLayout};
use crate::runtime::Context;
use crate::simd::table::{BLOCK, Table};

/// Adding 1.5 × 2¹⁵ rounds a normalized coordinate to 1/256: two pixels in a thousand, within which
/// a detector's non-maximum suppression merges keypoints.
const KEYPOINT_ROUNDING: f32 = 49_152.0;
/// Hashing fewer points takes less time than waking a thread.
const MIN_PARALLEL_COUNT: usize = 1024;

/// The data points, grouped by their point in one point set.
struct Groups {
    /// For each data point, the first with the same point.
    representatives: Vec<u32>,
    /// The size of each representative's group.
    sizes: Vec<u32>,
}

pub struct Duplicates(Vec<Groups>);

impl Duplicates {
    pub fn find(
        context: &Context,
        table: &Table<f32>,
        properties: &ModelProperties,
    ) -> Result<Self> {
        let layouts: Vec<PointSetLayout> = (properties.iter_point_sets())
            .filter(|layout| layout.dimensions > 0)
            .collect();
        let context = context.serial_if(table.len() < MIN_PARALLEL_COUNT);
        let groups = context.map(layouts.len(), |set| {
            // A map may be far larger than the part in view, so world points are compared exactly.
            let rounding = match (properties.data_kind, set) {
                (DataKind::Points, _) | (DataKind::Matches2d3d, 0) => 0.0,
                _ => KEYPOINT_ROUNDING,
            };
            Ok(group_points(table, layouts[set], rounding))
        })?;
        Ok(Self(groups))
    }

    /// For each data point, one over the size of its largest group.
    pub fn compute_multiplicity_weights(&self, point_count: usize) -> Vec<f32> {
        let mut sizes = vec![1; point_count];
        for groups in &self.0 {
            for (size, &representative) in sizes.iter_mut().zip(&groups.representatives) {
                *size = groups.sizes[representative as usize].max(*size);
            }
        }
        sizes
            .into_iter()
            .map(|size| 1.0 / size as i32 as f32)
            .collect()
    }

    /// Of one item per data point, those left when data points with many copies are kept once.
    /// `None` if that would remove few.
    pub fn remove_placeholders(&self, items: &[u32]) -> Option<Vec<u32>> {
        let (source, target) = (self.0.first()?, self.0.last()?);
        let min_multiplicity = CONFIG.min_placeholder_multiplicity;
        let count_in_large_groups = |groups: &Groups| -> u32 {
            (groups.sizes.iter())
                .map(|&size| if size < min_multiplicity { 0 } else { size })
                .sum()
        };
        let min_removed = (items.len() as f64 * CONFIG.min_placeholder_fraction) as usize;
        if count_in_large_groups(source).min(count_in_large_groups(target)) as usize <= min_removed
        {
            return None;
        }
        let mut seen = HashSet::new();
        let is_kept = |&index: &usize| {
            let key = [source, target].map(|groups| groups.representatives[index]);
            let multiplicity = source.sizes[key[0] as usize].min(target.sizes[key[1] as usize]);
            multiplicity < min_multiplicity || seen.insert(key)
        };
        let kept: Vec<u32> = (0..items.len())
            .filter(is_kept)
            .map(|index| items[index])
            .collect();
        (kept.len() + min_removed < items.len()).then_some(kept)
    }
}

/// For each data point, one over the number in its fullest cell, whose size is a power of two.
pub fn compute_density_weights(
    table: &Table<f32>,
    properties: &ModelProperties,
    cell_size: f32,
) -> Vec<f32> {
    // Adding 1.5 × 2²³ units in the last place rounds to that unit.
    let group_by_cell = |layout| group_points(table, layout, 1.5 * cell_size / f32::EPSILON);
    Duplicates(properties.iter_point_sets().map(group_by_cell).collect())
        .compute_multiplicity_weights(table.len())
}

fn group_points(table: &Table<f32>, layout: PointSetLayout, rounding: f32) -> Groups {
    let mut hashes = vec![[0u64; BLOCK]; table.block_count()];
    for (block, hashes) in hashes.iter_mut().enumerate() {
        for column in &table.block(block)[layout.first_column..][..layout.dimensions] {
            for (hash, value) in hashes.iter_mut().zip(column.0) {
                *hash = (hash.rotate_left(32) ^ u64::from((value + rounding).to_bits()))
                    .wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        }
    }
    let hashes = hashes.as_flattened();
    // Open addressing: a slot holds one more than the first data point with its hash.
    // hashbrown 0.17's `HashTable` takes 1.9 times as long, at 320 and at 4,096 data points.
    let bits = (4 * table.len()).next_power_of_two().ilog2();
    let (mut slots, mut sizes) = (vec![0u32; 1 << bits], vec![0; table.len()]);
    let mut representatives = vec![0; table.len()];
    for (index, representative) in representatives.iter_mut().enumerate() {
        let mut slot = (hashes[index] >> (64 - bits)) as usize;
        loop {
            *representative = std::hint::select_unpredictable(
                slots[slot] == 0,
                index as u32,
                slots[slot].wrapping_sub(1),
            );
            if hashes[*representative as usize] == hashes[index] {
                break;
            }
            slot = (slot + 1) & (slots.len() - 1);
        }
        slots[slot] = *representative + 1;
        sizes[*representative as usize] += 1;
    }
    Groups {
        representatives,
        sizes,
    }
}
