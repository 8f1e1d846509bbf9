//! The dyadic Gaussian pyramid for tracking (Burt and Adelson 1983).
//!
//! It dominates the run time on large frames, so the filter is evaluated only at the pixels that
//! remain after decimation.

use fearless_simd::f32x16;

use super::filter::{Tap, apply_taps};
use crate::error::Result;
use crate::image::{LANES, Layer, Pixels, Plane, Pyramid, Samples, load};
use crate::runtime::Context;
use crate::simd::*;

/// Unless the caller sets the number of levels, none has a side shorter than this.
const MIN_SIDE: usize = 20;

/// Builds at most `levels` levels, including the image itself, after filtering it with each of
/// `kernels`.
pub fn build(
    context: &Context,
    image: Pixels,
    levels: Option<usize>,
    kernels: &[Vec<Tap>],
) -> Result<Pyramid> {
    let side = image.width.min(image.height);
    let levels = levels.unwrap_or(1 + (side / MIN_SIDE).max(1).ilog2() as usize);
    let mut plane = image.to_plane(context)?;
    for taps in kernels {
        plane = apply_taps(context, &plane, taps)?;
    }
    let mut layers = vec![Layer::from_image(plane)];
    while let Some(last) = layers.last()
        && layers.len() < levels
        && last.can_shrink(2.0)
    {
        let plane = match image.samples {
            Samples::Bytes(bytes) if layers.len() == 1 && kernels.is_empty() => {
                downsample_bytes(context, bytes, image.width)?
            }
            _ => downsample(context, &last.plane)?,
        };
        layers.push(Layer {
            plane,
            origin: last.origin,
            step: 2.0 * last.step,
            sigma: last.sigma.hypot(last.step),
        });
    }
    Ok(Pyramid { layers })
}

/// Applies a 5×5 binomial filter and decimates by 2. Borders are replicated.
fn downsample(context: &Context, source: &Plane) -> Result<Plane> {
    let (width, height) = (source.width.div_ceil(2), source.height.div_ceil(2));
    let scratch_length = source.stride() + 3 * LANES;
    Plane::from_rows(
        context,
        width,
        height,
        scratch_length,
        |y, row, row_buffer| {
            dispatch!(context.level(), simd => downsample_row(simd, source, 2 * y, row_buffer, &mut row[..width.next_multiple_of(LANES)]));
        },
    )
}

/// [`downsample`] of an 8-bit image with rows of `width`. Its sums fit 16 bits, and it reads a quarter
/// of the memory.
fn downsample_bytes(context: &Context, bytes: &[u8], width: usize) -> Result<Plane> {
    let (half_width, height) = (width.div_ceil(2), bytes.len() / width);
    let fill_row = |y: usize, row: &mut [f32], scratch: &mut [f32]| {
        let get_row = |offset| usize::saturating_sub(2 * y + offset, 2).min(height - 1);
        let rows = [0, 1, 2, 3, 4].map(|offset| &bytes[get_row(offset) * width..][..width]);
        // No two sums have the bits of a NaN, which the buffer pool must not hold.
        let sums = bytemuck::cast_slice_mut(scratch);
        dispatch!(context.level(), simd => downsample_byte_row(simd, rows, sums, &mut row[..half_width]));
    };
    Plane::from_rows(
        context,
        half_width,
        height.div_ceil(2),
        half_width + 2,
        fill_row,
    )
}

#[simd]
fn downsample_byte_row<S: Simd>(_simd: S, rows: [&[u8]; 5], sums: &mut [u16], out: &mut [f32]) {
    let width = rows[0].len();
    let [a, b, c, d, e] = rows.map(|row| &row[..width]);
    for (x, sum) in sums[2..2 + width].iter_mut().enumerate() {
        let [a, b, c, d, e] = [a[x], b[x], c[x], d[x], e[x]].map(u16::from);
        *sum = a + e + 4 * (b + d) + 6 * c;
    }
    let (first, last) = (sums[2], sums[width + 1]);
    sums[..2].fill(first);
    sums[width + 2..].fill(last);
    // Each word holds an even column, then an odd one.
    let words: &[u32] = bytemuck::cast_slice(sums);
    let triples = words.iter().zip(&words[1..]).zip(&words[2..]);
    for (out, ((&left, &center), &right)) in out.iter_mut().zip(triples) {
        let sum = ((left + 6 * center + right) & 0xffff) + 4 * ((left + center) >> 16);
        *out = sum.cast_signed() as f32 * (1.0 / (256.0 * 255.0));
    }
}

#[inline(always)]
fn apply_binomial_kernel<S: Simd>([a, b, c, d, e]: [f32x16<S>; 5]) -> f32x16<S> {
    (b + d).mul_add(0.25, c.mul_add(0.375, (a + e) * 0.0625))
}

#[simd]
fn downsample_row<S: Simd>(
    simd: S,
    source: &Plane,
    y: usize,
    row_buffer: &mut [f32],
    out: &mut [f32],
) {
    let neighbor =
        |offset: usize| source.row((y + offset).saturating_sub(2).min(source.height - 1));
    let rows = [
        neighbor(0),
        neighbor(1),
        neighbor(2),
        neighbor(3),
        neighbor(4),
    ];
    for x in (0..source.width).step_by(LANES) {
        let mut column = [f32x16::splat(simd, 0.0); 5];
        for (value, row) in column.iter_mut().zip(rows) {
            *value = load(simd, row, x);
        }
        apply_binomial_kernel(column).store_slice(&mut row_buffer[LANES + x..][..LANES]);
    }
    let (end, first) = (LANES + source.width, row_buffer[LANES]);
    let last = row_buffer[end - 1];
    row_buffer[LANES - 2..LANES].fill(first);
    row_buffer[end..end + 2].fill(last);
    for (index, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let span = &row_buffer[LANES - 2 + 2 * LANES * index..][..2 * LANES + 4];
        let (a, b) = load(simd, span, 0).deinterleave(load(simd, span, LANES));
        let (c, d) = load(simd, span, 2).deinterleave(load(simd, span, LANES + 2));
        let e = load(simd, span, 4).unzip_low(load(simd, span, LANES + 4));
        apply_binomial_kernel([a, b, c, d, e]).store_slice(out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn downsample_bytes_matches_downsample_of_floats() {
        for context in Context::for_every_simd_level() {
            for (width, height) in [(16, 17), (131, 40)] {
                let bytes = Plane::random(width, height).to_bytes();
                let source = Plane::from_fn(width, height, |x, y| {
                    f32::from(bytes[y * width + x]) / 255.0
                });
                let expected = downsample(&context, &source).unwrap();
                let actual = downsample_bytes(&context, &bytes, width).unwrap();
                actual.assert_close(1e-6, |x, y| expected.at(x, y));
            }
        }
    }

    #[test]
    fn downsample_matches_scalar_reference() {
        let taps = [1.0, 4.0, 6.0, 4.0, 1.0].map(|tap: f32| tap / 16.0);
        for context in Context::for_every_simd_level() {
            for (width, height) in [(16, 17), (64, 16), (131, 40)] {
                let source = Plane::random(width, height);
                let neighbor = |index: usize, tap: usize, size: usize| {
                    (2 * index + tap).saturating_sub(2).min(size - 1)
                };
                downsample(&context, &source)
                    .unwrap()
                    .assert_close(1e-6, |x, y| {
                        let term = |(i, j): (usize, usize)| {
                            taps[i]
                                * taps[j]
                                * source.at(neighbor(x, i, width), neighbor(y, j, height))
                        };
                        (0..25).map(|index| term((index % 5, index / 5))).sum()
                    });
            }
        }
    }
}
