//! Copies blocks of 16 columns between an image and an FFT buffer.

use fearless_simd::f32x16;

use super::fft::ComplexLanes;
use crate::image::{LANES, Samples, load};
use crate::simd::*;

const PREFETCH_ROWS: usize = 16;

/// One channel; `offset` is subtracted when it is read.
pub struct Channel<'a> {
    pub samples: Samples<'a>,
    pub width: usize,
    pub offset: f32,
}

/// Fills the real (`part` 0) or imaginary (1) part of `block` with the 16 columns from `origin`,
/// and with zeros beyond the image.
#[simd]
pub fn read_column_block<S: Simd>(
    simd: S,
    source: &Channel,
    origin: Option<[usize; 2]>,
    part: usize,
    block: &mut [ComplexLanes],
) {
    let mut filled_count = 0;
    if let Some([left, top]) = origin.filter(|[left, _]| *left < source.width) {
        filled_count = match source.samples {
            Samples::Bytes(bytes) => read_rows(simd, bytes, source, [left, top], part, block),
            Samples::Floats(floats) => read_rows(simd, floats, source, [left, top], part, block),
        };
    }
    for element in &mut block[filled_count..] {
        f32x16::splat(simd, 0.0).store_array(&mut element[part]);
    }
}

/// Returns the number of rows. Each case has its own loop, so that the full one loads directly.
#[inline(always)]
fn read_rows<S: Simd, T: Copy + Default + Into<f32>>(
    simd: S,
    samples: &[T],
    source: &Channel,
    [left, top]: [usize; 2],
    part: usize,
    block: &mut [ComplexLanes],
) -> usize {
    let rows = samples[top * source.width..].chunks_exact(source.width);
    let count = rows.len().min(block.len());
    if left + LANES <= source.width {
        for (row, element) in rows.zip(block) {
            let values: &[T; LANES] = row[left..].first_chunk().expect("the block is in the row");
            // The hardware does not prefetch across so long a stride.
            prefetch(&row[left..left + 1], PREFETCH_ROWS * size_of_val(row));
            let values = f32x16::from_fn(simd, |lane| values[lane].into());
            (values - source.offset).store_array(&mut element[part]);
        }
    } else {
        for (row, element) in rows.zip(block) {
            let mut values = [T::default(); LANES];
            copy_partial(&row[left..], &mut values[..source.width - left]);
            (load(simd, &values.map(T::into), 0) - source.offset).store_array(&mut element[part]);
        }
    }
    count
}

/// Not inlined, or the compiler merges the full-vector copy into the same slow `memcpy` call.
#[inline(never)]
fn copy_partial<T: Copy>(from: &[T], to: &mut [T]) {
    to.copy_from_slice(from);
}

/// Copies one part of `block` to `rows`, from column `left` on.
#[simd]
pub fn write_column_block<S: Simd>(
    simd: S,
    block: &[ComplexLanes],
    part: usize,
    left: usize,
    rows: &mut [&mut [f32]],
) {
    for (element, row) in block.iter().zip(rows) {
        let Some(rest) = row.get_mut(left..) else {
            return;
        };
        match rest.first_chunk_mut() {
            Some(chunk) => load(simd, &element[part], 0).store_array(chunk),
            None => copy_partial(&element[part][..rest.len()], rest),
        }
    }
}
