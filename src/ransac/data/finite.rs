//! Removal of the data points that are not finite, so that they cannot change the result.

use super::dataset::CHUNK;
use crate::error::Result;
use crate::ransac::options::Options;
use crate::runtime::Context;
use crate::simd::dispatch;

/// The caller's points, row-major.
#[derive(Clone, Copy)]
pub struct PointSet<'a> {
    pub coordinates: &'a [f64],
    pub dimensions: usize,
}

impl<'a> PointSet<'a> {
    pub fn point_count(&self) -> usize {
        self.coordinates.len() / self.dimensions
    }

    pub fn get_point(&self, index: usize) -> &'a [f64] {
        &self.coordinates[index * self.dimensions..][..self.dimensions]
    }

    pub fn gather_points(&self, indices: impl Iterator<Item = usize>) -> Vec<f64> {
        let mut coordinates = Vec::with_capacity(indices.size_hint().0 * self.dimensions);
        indices.for_each(|index| coordinates.extend_from_slice(self.get_point(index)));
        coordinates
    }
}

#[inline(always)]
fn are_all_finite(values: &[f64]) -> bool {
    // No early exit, so that it vectorizes.
    !(values.iter()).fold(false, |has_invalid, value| has_invalid | !value.is_finite())
}

/// The indices of the data points that are finite in every set; `None` if all are.
pub fn find_finite_points(context: &Context, sets: &[PointSet]) -> Result<Option<Vec<usize>>> {
    const TASK_SIZE: usize = 4 * CHUNK;
    let count = sets[0].point_count();
    let is_finite_by_task = context.map(count.div_ceil(TASK_SIZE), |task| {
        Ok(sets.iter().all(|set| {
            let end = count.min((task + 1) * TASK_SIZE);
            let values = &set.coordinates[task * TASK_SIZE * set.dimensions..end * set.dimensions];
            dispatch!(context.level(), _ => are_all_finite(values))
        }))
    })?;
    let is_finite = |&index: &usize| sets.iter().all(|set| are_all_finite(set.get_point(index)));
    Ok((is_finite_by_task.contains(&false)).then(|| (0..count).filter(is_finite).collect()))
}

/// Calls `task` with the options of the data points `indices`.
pub fn with_subset_options<T>(
    options: &Options,
    indices: &[usize],
    task: impl FnOnce(&Options) -> T,
) -> T {
    fn gather<V: Copy>(values: Option<&[V]>, indices: &[usize]) -> Option<Vec<V>> {
        values.map(|values| indices.iter().map(|&index| values[index]).collect())
    }
    let scores = gather(options.scores, indices);
    let sample_from = gather(options.sample_from, indices);
    let pairs = gather(options.pairs, indices);
    task(&Options {
        scores: scores.as_deref(),
        sample_from: sample_from.as_deref(),
        pairs: pairs.as_deref(),
        ..*options
    })
}
