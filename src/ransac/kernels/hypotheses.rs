//! Minimal solvers on batches of samples, one sample per lane.

use super::formulas::{MinimalSample, Model};
use crate::ransac::model::SampleBatch;
use crate::refine::MAX_PARAMETERS;
use crate::simd::Simd;
use crate::simd::lanes::{Lanes, Scalar};
use crate::simd::table::{BLOCK, ColumnBlock, Table};
use crate::solvers::Solutions;

/// Copies the valid lanes out, one hypothesis after another.
struct HypothesisCollector<'a> {
    hypotheses: &'a mut Vec<f32>,
    /// A bit mask of the lanes that hold a sample.
    active_lanes: u32,
    scratch_buffer: [[f32; BLOCK]; MAX_PARAMETERS],
}

impl<V: Lanes<Scalar = f32>> Solutions<V> for HypothesisCollector<'_> {
    #[inline(always)]
    fn push(&mut self, values: &[V], valid: V::Mask) {
        let mut lanes = V::to_bitmask(valid) & self.active_lanes;
        if lanes == 0 {
            return;
        }
        for (stored, value) in self.scratch_buffer.iter_mut().zip(values) {
            value.store(stored);
        }
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize % BLOCK;
            let stored = &self.scratch_buffer[..values.len()];
            self.hypotheses
                .extend(stored.iter().map(|lanes| lanes[lane]));
            lanes &= lanes - 1;
        }
    }
}

/// Transposes the data points of `BLOCK` samples into `gathered`.
#[inline(always)]
fn gather_samples<M: Model>(
    table: &Table<f32>,
    slots: &[[u32; BLOCK]],
    gathered: &mut [ColumnBlock<f32>],
) {
    for (columns, indices) in gathered.chunks_exact_mut(M::COLUMNS).zip(slots) {
        for (lane, &index) in indices.iter().enumerate() {
            let start = index as usize / BLOCK * (M::COLUMNS + 1);
            let block = &table.column_blocks()[start..][..M::COLUMNS];
            for column in 0..M::COLUMNS {
                columns[column].0[lane] = block[column].0[index as usize % BLOCK];
            }
        }
    }
}

#[inline(always)]
pub fn solve_samples<M: Model, S: Simd>(
    simd: S,
    model: &M,
    table: &Table<f32>,
    samples: &SampleBatch,
    hypotheses: &mut Vec<f32>,
) {
    let width = <f32 as Scalar>::Vector::<S>::WIDTH;
    let sample_size = samples.indices.len() / samples.sample_count.div_ceil(BLOCK).max(1);
    let mut gathered = vec![ColumnBlock([0.0; BLOCK]); sample_size * M::COLUMNS];
    let mut collector = HypothesisCollector {
        hypotheses,
        active_lanes: 0,
        scratch_buffer: [[0.0; BLOCK]; MAX_PARAMETERS],
    };
    for first in (0..samples.sample_count).step_by(width) {
        if first % BLOCK == 0 {
            let slots = &samples.indices[first / BLOCK * sample_size..];
            gather_samples::<M>(table, slots, &mut gathered);
        }
        let sample = MinimalSample {
            zero: f32::zeros(simd),
            column_count: M::COLUMNS,
            columns: &gathered,
            first_lane: first % BLOCK,
        };
        collector.active_lanes = (1 << width.min(samples.sample_count - first)) - 1;
        model.solve_minimal(&sample, &mut collector);
    }
}
