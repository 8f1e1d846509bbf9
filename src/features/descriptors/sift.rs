//! RootSIFT: 4 × 4 histograms of 8 orientations (Lowe 2004; Arandjelović and Zisserman 2012).
//!
//! The region is first resampled to a fixed patch. The spatial interpolation weights are then
//! constant, so the histograms are vector sums without scattered writes.

use fearless_simd::f32x16;

use crate::error::Result;
use crate::features::Region;
use crate::features::orientation::to_polar;
use crate::features::region::{RegionSlot, for_each_region};
use crate::image::{LANES, Patch, Pyramid, Register, load, store_register};
use crate::runtime::Context;
use crate::simd::*;

const CELLS_PER_SIDE: usize = 4;
const ORIENTATION_BINS: usize = 8;
pub const LENGTH: usize = CELLS_PER_SIDE * CELLS_PER_SIDE * ORIENTATION_BINS;
/// Samples per cell side. A sample contributes to the two nearest cells on each axis, so the patch
/// spans five cells, plus a border of one sample for the gradients.
const CELL_SIDE: usize = 6;
const SIDE: usize = (CELLS_PER_SIDE + 1) * CELL_SIDE + 2;
/// The ratio of the patch to the region, which spans four cells.
const PATCH_SCALE: f32 = (SIDE - 1) as f32 / (CELLS_PER_SIDE * CELL_SIDE) as f32;

/// The smoothing σ, relative to the region's radius.
const SMOOTHING_SIGMA: f32 = 0.09;
/// Entries are clipped to this fraction of the L2 norm, so that one strong edge cannot dominate.
const CLIP_RATIO: f32 = 0.2;

/// Each sample's weight in each cell along one axis.
type CellWeights = [[f32; SIDE]; CELLS_PER_SIDE];
/// The column sums for each row of cells and each orientation bin.
#[repr(align(64))]
struct ColumnSums([[[f32; SIDE]; ORIENTATION_BINS]; CELLS_PER_SIDE]);

pub fn describe(
    context: &Context,
    pyramid: &Pyramid,
    regions: &[Region],
) -> Result<Vec<[f32; LENGTH]>> {
    let mut descriptors = vec![[0.0; LENGTH]; regions.len()];
    let cell_weights = compute_cell_weights();
    for_each_region(context, regions, &mut descriptors, |batch| {
        dispatch!(context.level(), simd => describe_batch(simd, pyramid, &cell_weights, batch));
    })?;
    Ok(descriptors)
}

fn compute_cell_weights() -> CellWeights {
    let window = Patch::<SIDE>::make_gaussian_window(1.0 / PATCH_SCALE);
    std::array::from_fn(|cell| {
        std::array::from_fn(|index| {
            let cell_distance = (index as f32 - 0.5) / CELL_SIDE as f32 - (cell + 1) as f32;
            window[index] * (1.0 - cell_distance.abs()).max(0.0)
        })
    })
}

#[simd]
fn describe_batch<S: Simd>(
    simd: S,
    pyramid: &Pyramid,
    cell_weights: &CellWeights,
    batch: &mut [RegionSlot<[f32; LENGTH]>],
) {
    let mut patch = Patch::<SIDE>::default();
    let mut sums = ColumnSums([[[0.0; SIDE]; ORIENTATION_BINS]; CELLS_PER_SIDE]);
    for (region, descriptor) in batch {
        let sampler = pyramid.sampler(SMOOTHING_SIGMA * region.radius());
        sampler.sample_patch(
            simd,
            region.center,
            region.scaled_frame(PATCH_SCALE),
            &mut patch,
        );
        for x in (0..SIDE).step_by(S::f32s::LEN) {
            accumulate_columns(simd, &patch, cell_weights, x, &mut sums);
        }
        for (part, out) in descriptor.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let (row, first_cell) = (part / 2, part % 2 * 2);
            let mut weighted = [f32x16::splat(simd, 0.0); LANES];
            for (entry, weighted) in weighted.iter_mut().enumerate() {
                let (weights, bin) = (
                    &cell_weights[first_cell + entry / ORIENTATION_BINS],
                    entry % ORIENTATION_BINS,
                );
                let columns = &sums.0[row][bin];
                let left = load(simd, columns, 0) * load(simd, weights, 0);
                *weighted = load(simd, columns, LANES).mul_add(load(simd, weights, LANES), left);
            }
            reduce_sums(weighted).store_slice(out);
        }
        normalize(simd, descriptor);
    }
}

/// Accumulates the gradients of one native vector of columns into each row of cells.
#[inline(always)]
fn accumulate_columns<S: Simd>(
    simd: S,
    patch: &Patch<SIDE>,
    cell_weights: &CellWeights,
    x: usize,
    sums: &mut ColumnSums,
) {
    let zeros = [S::f32s::splat(simd, 0.0); ORIENTATION_BINS];
    let mut upper = zeros;
    // Each stripe of rows lies between the centers of two rows of cells.
    for stripe in 0..=CELLS_PER_SIDE {
        let mut lower = zeros;
        let (above, below) = (
            &cell_weights[stripe.max(1) - 1],
            &cell_weights[stripe.min(CELLS_PER_SIDE - 1)],
        );
        for y in 1 + stripe * CELL_SIDE..1 + (stripe + 1) * CELL_SIDE {
            let (du, dv) = patch.compute_central_differences::<S, Register<S>>(simd, x, y);
            let (magnitude, angle) = to_polar::<S, _>(du, dv);
            let (upper_weight, lower_weight) = (above[y], below[y]);
            for bin in 0..ORIENTATION_BINS {
                let bin_distance = match bin {
                    ..4 => angle - bin as f32,
                    4 => angle.abs() - 4.0,
                    _ => angle + (ORIENTATION_BINS - bin) as f32,
                };
                let contribution = bin_distance.abs().mul_add(-magnitude, magnitude).max(0.0);
                upper[bin] = contribution.mul_add(upper_weight, upper[bin]);
                lower[bin] = contribution.mul_add(lower_weight, lower[bin]);
            }
        }
        if stripe > 0 {
            for (columns, sum) in sums.0[stripe - 1].iter_mut().zip(upper) {
                store_register::<S>(sum, columns, x);
            }
        }
        upper = lower;
    }
}

/// Lane `i` is the sum of all lanes of `vectors[i]`.
#[inline(always)]
fn reduce_sums<S: Simd>(mut vectors: [f32x16<S>; LANES]) -> f32x16<S> {
    for count in [8, 4, 2, 1] {
        for index in 0..count {
            let (even, odd) = vectors[2 * index].deinterleave(vectors[2 * index + 1]);
            vectors[index] = even + odd;
        }
    }
    vectors[0]
}

/// Clips the entries, normalizes them to unit L1 norm, and takes their square roots.
#[inline(always)]
fn normalize<S: Simd>(simd: S, descriptor: &mut [f32; LENGTH]) {
    let [mut squares, mut total] = [f32x16::splat(simd, 0.0); 2];
    for index in (0..LENGTH).step_by(LANES) {
        let part = load(simd, descriptor, index);
        squares = part.mul_add(part, squares);
    }
    let clip_value = CLIP_RATIO * squares.reduce_sum().sqrt();
    for index in (0..LENGTH).step_by(LANES) {
        total += load(simd, descriptor, index).min(clip_value);
    }
    let scale = 1.0 / total.reduce_sum().max(f32::MIN_POSITIVE);
    for part in descriptor.as_chunks_mut::<LANES>().0 {
        (load(simd, part, 0).min(clip_value) * scale)
            .sqrt()
            .store_slice(part);
    }
}
