//! Residuals and MSAC scores, one data point per lane.

use super::formulas::{MAX_COLUMNS, Model, Row};
use crate::ransac::model::ScoredHypothesis;
use crate::refine::{MAX_PARAMETERS, Parameters};
use crate::simd::lanes::{Lanes, Scalar};
use crate::simd::table::{BLOCK, ColumnBlock, Table};

/// The data points of a block from `lane` on, and their weights.
#[inline(always)]
pub fn load_lanes<M: Model, V: Lanes>(
    zero: V,
    block: &[ColumnBlock<V::Scalar>],
    lane: usize,
) -> (Row<V>, V) {
    let mut row = [zero; MAX_COLUMNS];
    for column in 0..M::COLUMNS {
        row[column] = zero.load(&block[column].0[lane..]);
    }
    (row, zero.load(&block[M::COLUMNS].0[lane..]))
}

#[inline(always)]
pub fn broadcast_parameters<M: Model, V: Lanes, T: Scalar>(zero: V, values: &[T]) -> Parameters<V> {
    let mut parameters = [zero; MAX_PARAMETERS];
    for (parameter, &value) in parameters.iter_mut().zip(&values[..M::PARAMETERS]) {
        *parameter = zero.constant(value.into());
    }
    parameters
}

#[inline(always)]
pub fn accumulate_msac_scores<M: Model, V: Lanes<Scalar = f32>>(
    zero: V,
    model: &M,
    column_blocks: &[ColumnBlock<f32>],
    threshold: f64,
    hypotheses: &[f32],
    entries: &mut [ScoredHypothesis],
) {
    let max_square = zero.constant(threshold.powi(2));
    let normalizer = threshold.powi(-2) as f32;
    for entry in entries {
        let values = &hypotheses[entry.index as usize * M::PARAMETERS..];
        let parameters = broadcast_parameters::<M, V, f32>(zero, values);
        let mut sum = zero;
        for block in column_blocks.chunks_exact(M::COLUMNS + 1) {
            for part in 0..BLOCK / V::WIDTH {
                let (row, weight) = load_lanes::<M, V>(zero, block, part * V::WIDTH);
                if model.may_have_inlier(&parameters, &row, max_square) {
                    let square = model.compute_squared_residual(&parameters, &row, max_square);
                    sum = (max_square - square).max(zero).mul_add(weight, sum);
                }
            }
        }
        entry.score += sum.sum() * normalizer;
    }
}

#[inline(always)]
pub fn compute_squared_residuals<M: Model, V: Lanes>(
    zero: V,
    model: &M,
    table: &Table<V::Scalar>,
    parameters: &Parameters,
    tolerance: f64,
) -> Vec<V::Scalar> {
    let parameters = broadcast_parameters::<M, V, f64>(zero, parameters);
    let squared_tolerance = zero.constant(tolerance.powi(2));
    let infinity = zero.constant(f64::INFINITY);
    let mut squares = vec![V::Scalar::from_f64(0.0); table.block_count() * BLOCK];
    let blocks = table.column_blocks().chunks_exact(M::COLUMNS + 1);
    for (block, output) in blocks.zip(squares.as_chunks_mut::<BLOCK>().0) {
        for part in 0..BLOCK / V::WIDTH {
            let (row, _) = load_lanes::<M, V>(zero, block, part * V::WIDTH);
            let square = model.compute_squared_residual(&parameters, &row, squared_tolerance);
            // `min` turns NaN into infinity.
            square.min(infinity).store(&mut output[part * V::WIDTH..]);
        }
    }
    squares.truncate(table.len());
    squares
}
