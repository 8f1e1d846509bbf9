//! Conversion of 8-bit images to gray and their reduction by a box filter, in one pass. Both round
//! as Pillow does, so a file and its array give the same pixels.

use crate::error::{Error, Result};
use crate::runtime::Context;
use crate::simd::*;

/// ITU-R BT.601, in units of 2^-16.
const LUMA_WEIGHTS: [u32; 3] = [19595, 38470, 7471];
/// The sum of a larger box's bytes overflows a `u32`.
const MAX_FACTOR: usize = 1 << 12;
const SOURCE_PIXELS_PER_TASK: usize = 1 << 17;

/// Row-major gray or RGB pixels.
#[derive(Clone, Copy)]
pub struct ByteImage<'a> {
    pub bytes: &'a [u8],
    pub width: usize,
    pub is_color: bool,
}

/// Writes the mean luma of each whole box of `factor` pixels a side. `factor` is a power of two.
pub fn reduce_to_gray(
    context: &Context,
    image: ByteImage,
    factor: usize,
    output: &mut [u8],
) -> Result<()> {
    if !factor.is_power_of_two() || factor > MAX_FACTOR.min(image.width) {
        return Err(Error::Invalid(format!(
            "factor must be a power of two, at most {MAX_FACTOR} and the width; got {factor}"
        )));
    }
    let source_row_bytes = image.width * if image.is_color { 3 } else { 1 };
    let task_rows = SOURCE_PIXELS_PER_TASK.div_ceil(image.width * factor);
    let tasks = (image.bytes.chunks(task_rows * factor * source_row_bytes))
        .zip(output.chunks_mut(task_rows * (image.width / factor)));
    context.for_each(tasks, |(bytes, output)| {
        let band = ByteImage { bytes, ..image };
        dispatch!(context.level(), simd => reduce_band(simd, band, factor, output));
        Ok(())
    })
}

#[inline(always)]
fn compute_luma(pixel: &[u8; 3]) -> u32 {
    let weigh = |channel: usize| LUMA_WEIGHTS[channel] * u32::from(pixel[channel]);
    (weigh(0) + weigh(1) + weigh(2) + (1 << 15)) >> 16
}

#[simd]
fn reduce_band<S: Simd>(_simd: S, band: ByteImage, factor: usize, output: &mut [u8]) {
    let mut source_rows = (band.bytes).chunks_exact(band.width * if band.is_color { 3 } else { 1 });
    let (mut sums, mut pair_sums) = (vec![0u32; band.width], vec![0u32; band.width]);
    let (shift, rounding) = (2 * factor.ilog2(), (factor * factor / 2) as u32);
    for output_row in output.chunks_exact_mut(band.width / factor) {
        sums.fill(0);
        for row in source_rows.by_ref().take(factor) {
            if band.is_color {
                for (sum, pixel) in sums.iter_mut().zip(row.as_chunks().0) {
                    *sum += compute_luma(pixel);
                }
            } else {
                for (sum, &byte) in sums.iter_mut().zip(row) {
                    *sum += u32::from(byte);
                }
            }
        }
        // Repeated halving vectorizes, unlike a sum over `factor` columns.
        for level in 0..factor.ilog2() {
            let pairs = sums[..band.width >> level].as_chunks::<2>().0;
            for (pair_sum, [left, right]) in pair_sums.iter_mut().zip(pairs) {
                *pair_sum = left + right;
            }
            std::mem::swap(&mut sums, &mut pair_sums);
        }
        for (byte, sum) in output_row.iter_mut().zip(&sums) {
            *byte = ((sum + rounding) >> shift) as u8;
        }
    }
}
