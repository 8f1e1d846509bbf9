//! Separable filters and gradients. Borders are reflected about the edge pixel (reflect-101).

use fearless_simd::f32x16;

use super::plane::{BLOCK, LANES, Plane, load};
use crate::error::Result;
use crate::runtime::Context;
use crate::simd::*;

/// The center tap and one half of a symmetric Gaussian kernel whose full sum is 1.
pub fn make_gaussian_kernel(sigma: f32) -> Vec<f32> {
    let radius = (3.0 * sigma + 0.5).max(1.0) as usize;
    let density = |index: usize| (-0.5 * (index as f32 / sigma.max(1e-3)).powi(2)).exp();
    let total = 2.0 * (0..=radius).map(density).sum::<f32>() - 1.0;
    (0..=radius).map(|index| density(index) / total).collect()
}

/// Gaussian blur; `sigma` is in pixels.
pub fn blur(context: &Context, source: &Plane, sigma: f32) -> Result<Plane> {
    filter_separable(context, source, &make_gaussian_kernel(sigma))
}

/// Convolves columns and rows with one symmetric kernel. `taps[0]` is its center.
pub fn filter_separable(context: &Context, source: &Plane, taps: &[f32]) -> Result<Plane> {
    let scratch_length = source.stride() + 2 * taps.len().next_multiple_of(LANES);
    Plane::from_rows(
        context,
        source.width,
        source.height,
        scratch_length,
        |y, row, row_buffer| dispatch!(context.level(), simd => filter_row(simd, source, taps, y, row_buffer, row)),
    )
}

#[inline(always)]
fn reflect_index(index: isize, length: usize) -> usize {
    if (index as usize) < length {
        return index as usize;
    }
    let period = (2 * length - 2).max(1);
    let index = index.unsigned_abs() % period;
    index.min(period - index)
}

/// Loads four consecutive vectors starting at `values[index]`.
#[inline(always)]
fn load_block<S: Simd>(simd: S, values: &[f32], index: usize) -> [f32x16<S>; 4] {
    let values = &values[index..index + BLOCK];
    [
        load(simd, values, 0),
        load(simd, values, LANES),
        load(simd, values, 2 * LANES),
        load(simd, values, 3 * LANES),
    ]
}

/// One 1-D convolution pass. `start(offset)` is the index in `values` of the input for that tap.
#[inline(always)]
fn convolve<S: Simd>(
    simd: S,
    values: &[f32],
    taps: &[f32],
    start: impl Fn(isize) -> usize,
    out: &mut [f32],
) {
    for (index, out) in out.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
        let x = index * BLOCK;
        let mut sums = load_block(simd, values, start(0) + x);
        for sum in &mut sums {
            *sum *= taps[0];
        }
        for (offset, &tap) in taps.iter().enumerate().skip(1) {
            let before = load_block(simd, values, start(-(offset as isize)) + x);
            let after = load_block(simd, values, start(offset as isize) + x);
            for part in 0..4 {
                sums[part] = (before[part] + after[part]).mul_add(tap, sums[part]);
            }
        }
        for (sum, out) in sums.iter().zip(out.as_chunks_mut::<LANES>().0) {
            sum.store_slice(out);
        }
    }
}

#[simd]
fn filter_row<S: Simd>(
    simd: S,
    source: &Plane,
    taps: &[f32],
    y: usize,
    row_buffer: &mut [f32],
    row: &mut [f32],
) {
    let (width, height, stride) = (source.width, source.height, source.stride());
    let margin = taps.len().next_multiple_of(LANES);
    let columns = &mut row_buffer[margin..margin + stride];
    let row_start = |offset| reflect_index(y as isize + offset, height) * stride;
    convolve(simd, source.data(), taps, row_start, columns);
    for offset in 1..taps.len() {
        let right_padding = width - 1 + offset;
        let reflected = reflect_index(offset as isize, width);
        row_buffer[margin - offset] = row_buffer[margin + reflected];
        row_buffer[margin + right_padding] = row_buffer[margin + width - 1 - reflected];
    }
    let shifted = |offset| margin.wrapping_add_signed(offset);
    convolve(simd, row_buffer, taps, shifted, row);
}

/// The central differences along x and y, per pixel.
pub fn gradients(context: &Context, source: &Plane) -> Result<[Plane; 2]> {
    let (width, height) = (source.width, source.height);
    let differentiate = |before: &[f32], after: &[f32], out: &mut [f32]| {
        dispatch!(context.level(), simd => compute_central_difference(simd, before, after, out));
    };
    let gradient_x = Plane::from_rows(context, width, height, 0, |y, row, _| {
        differentiate(source.row(y), &source.row(y)[2..], &mut row[1..]);
        row[0] = 0.0;
        row[width.saturating_sub(1)] = 0.0;
    })?;
    let gradient_y = Plane::from_rows(context, width, height, 0, |y, row, _| {
        let neighbor = |offset| source.row(reflect_index(y as isize + offset, height));
        differentiate(neighbor(-1), neighbor(1), row);
    })?;
    Ok([gradient_x, gradient_y])
}

#[simd]
fn compute_central_difference<S: Simd>(_simd: S, before: &[f32], after: &[f32], out: &mut [f32]) {
    for ((out, before), after) in out.iter_mut().zip(before).zip(after) {
        *out = 0.5 * (after - before);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_reflected(plane: &Plane, x: isize, y: isize) -> f32 {
        let reflect = |mut index: isize, length: usize| {
            let last = length as isize - 1;
            while last > 0 && !(0..=last).contains(&index) {
                index = if index < 0 { -index } else { 2 * last - index };
            }
            index.clamp(0, last) as usize
        };
        plane.at(reflect(x, plane.width), reflect(y, plane.height))
    }

    #[test]
    fn blur_and_gradients_match_scalar_reference() {
        for context in Context::for_every_simd_level() {
            for (width, height, sigma) in [(1, 1, 1.0), (3, 5, 6.0), (64, 9, 0.7), (131, 40, 2.0)] {
                let source = Plane::random(width, height);
                let neighbor =
                    |x, y, dx, dy| read_reflected(&source, x as isize + dx, y as isize + dy);
                let taps = make_gaussian_kernel(sigma);
                let offsets = || 1 - taps.len() as isize..taps.len() as isize;
                let tap = |offset: isize| taps[offset.unsigned_abs()];
                let blurred = blur(&context, &source, sigma).unwrap();
                blurred.assert_close(1e-5, |x, y| {
                    let row = |dy| offsets().map(move |dx| (dx, dy));
                    let term = |(dx, dy)| tap(dx) * tap(dy) * neighbor(x, y, dx, dy);
                    offsets().flat_map(row).map(term).sum()
                });
                let [gradient_x, gradient_y] = gradients(&context, &source).unwrap();
                gradient_x.assert_close(0.0, |x, y| {
                    0.5 * (neighbor(x, y, 1, 0) - neighbor(x, y, -1, 0))
                });
                gradient_y.assert_close(0.0, |x, y| {
                    0.5 * (neighbor(x, y, 0, 1) - neighbor(x, y, 0, -1))
                });
            }
        }
    }
}
