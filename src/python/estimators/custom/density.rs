//! A ranking for PROSAC that needs no model: data points that satisfy an equation lie on a
//! manifold, and so are denser than outliers (cf. NAPSAC, Myatt et al. 2002).

use crate::ransac::config::CONFIG;
use crate::runtime::Context;
use crate::simd::dispatch;
use crate::simd::lanes::{Lanes, Scalar};
use crate::simd::table::{BLOCK, Table};

/// With fewer data points, the density estimate is mostly noise.
const MIN_POINT_COUNT: usize = 32;
/// The kernel density estimate sums over this many data points, which bounds its time.
pub const MAX_REFERENCE_COUNT: usize = 512;
/// This many suffice to tell a majority's inliers from the outliers.
pub const MAJORITY_REFERENCE_COUNT: usize = 128;
/// Enough for a column's interdecile range to about 10%.
const RANGE_SAMPLE_SIZE: usize = 64;
/// This many vectors of points share each pass over the references.
const UNROLL: usize = 4;

/// `pool`, which is in random order, by descending density of `get_position`.
pub fn rank_by_density<'a>(
    context: &Context,
    pool: &[u32],
    max_reference_count: usize,
    get_position: impl Fn(u32) -> &'a [f64],
) -> Option<Vec<u32>> {
    if pool.len() < MIN_POINT_COUNT {
        return None;
    }
    let positions: Vec<&[f64]> = pool.iter().map(|&row| get_position(row)).collect();
    let (column_count, reference_count) = (positions[0].len(), pool.len().min(max_reference_count));
    // Columns may differ in unit. Each is scaled so that the references are about 1 apart.
    let compute_offset_and_gain = |column: usize| {
        let sample = positions.iter().take(RANGE_SAMPLE_SIZE);
        let mut values: Vec<f64> = sample.map(|position| position[column]).collect();
        values.sort_unstable_by(f64::total_cmp);
        let (low, high) = (values[values.len() / 10], values[values.len() * 9 / 10]);
        let gain = (reference_count as f64).powf(1.0 / column_count as f64) / (high - low);
        (low, if gain.is_finite() { gain } else { 0.0 })
    };
    let scalings: Vec<(f64, f64)> = (0..column_count).map(compute_offset_and_gain).collect();
    let (mut points, mut row) = (Table::with_capacity(column_count, pool.len()), Vec::new());
    for position in &positions {
        row.clear();
        let columns = position.iter().zip(&scalings);
        row.extend(columns.map(|(value, (offset, gain))| ((value - offset) * gain) as f32));
        points.push(&row);
    }
    let densities = dispatch!(context.level(), simd => {
        estimate_densities(f32::zeros(simd), &points, reference_count)
    });

    let make_key = |index: usize| u64::from(!densities[index].to_bits()) << 32 | index as u64;
    let mut keys: Vec<u64> = (0..pool.len()).map(make_key).collect();
    keys.sort_unstable();
    let mut order: Vec<u32> = keys.into_iter().map(|key| key as u32).collect();
    order[..(CONFIG.density_tie_fraction * pool.len() as f64) as usize].sort_unstable();
    Some(
        order
            .into_iter()
            .map(|index| pool[index as usize])
            .collect(),
    )
}

/// At each point, the sum of Epanechnikov kernels of radius 1 at the first `reference_count`.
#[inline(always)]
fn estimate_densities<V: Lanes<Scalar = f32>>(
    zero: V,
    points: &Table<f32>,
    reference_count: usize,
) -> Vec<f32> {
    let column_count = points.column_count();
    let references: Vec<f32> = (0..reference_count * column_count)
        .map(|index| points.get(index / column_count, index % column_count))
        .collect();
    let mut densities = vec![0.0; points.block_count().next_multiple_of(UNROLL) * BLOCK];
    let mut columns = vec![[zero; UNROLL]; column_count];
    for (group, output) in densities.chunks_exact_mut(UNROLL * V::WIDTH).enumerate() {
        for vector in 0..UNROLL {
            let row = (group * UNROLL + vector) * V::WIDTH;
            let block = points.block((row / BLOCK).min(points.block_count() - 1));
            for (column, values) in columns.iter_mut().zip(block) {
                column[vector] = zero.load(&values.0[row % BLOCK..]);
            }
        }
        let mut sums = [zero; UNROLL];
        for reference in references.chunks_exact(column_count) {
            let mut kernels = [zero.splat(1.0); UNROLL];
            for (column, &value) in columns.iter().zip(reference) {
                for vector in 0..UNROLL {
                    let difference = column[vector] - zero.splat(value);
                    kernels[vector] = (-difference).mul_add(difference, kernels[vector]);
                }
            }
            // A point and its duplicates do not count toward its density.
            for (sum, kernel) in sums.iter_mut().zip(kernels) {
                *sum = *sum + kernel.max(zero).zero_unless(kernel.lt_scalar(1.0));
            }
        }
        for (sum, output) in sums.iter().zip(output.chunks_exact_mut(V::WIDTH)) {
            sum.store(output);
        }
    }
    densities
}
