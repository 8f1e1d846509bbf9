//! Correlation of an image with a sparse kernel, which equalizes the blur of two frames.

use fearless_simd::f32x16;

use crate::error::Result;
use crate::image::{LANES, Plane, load};
use crate::runtime::Context;
use crate::simd::*;

/// The pixels whose sums stay in registers. A plane's rows are padded to a multiple of it.
const BLOCK_SIZE: usize = 4 * LANES;

/// The column offset, row offset and weight of one kernel entry.
pub type Tap = (isize, isize, f32);

/// Sets each pixel to the weighted sum of the pixels at the offsets of `taps`. Borders are replicated.
pub fn apply_taps(context: &Context, source: &Plane, taps: &[Tap]) -> Result<Plane> {
    let margin = (taps.iter().map(|tap| tap.0.unsigned_abs()).max()).unwrap_or(0);
    // With a replicated margin, every tap of a block of pixels is one load.
    let width = source.width.next_multiple_of(BLOCK_SIZE);
    let padded = Plane::from_rows(
        context,
        width + 2 * margin,
        source.height,
        0,
        |y, row, _| {
            let pixels = &source.row(y)[..source.width];
            row[..margin].fill(pixels[0]);
            row[margin..][..source.width].copy_from_slice(pixels);
            row[margin + source.width..].fill(pixels[source.width - 1]);
        },
    )?;
    Plane::from_rows(context, source.width, source.height, 0, |y, row, _| {
        dispatch!(context.level(), simd => filter_row(simd, &padded, taps, [margin, y], &mut row[..width]));
    })
}

/// `out` starts at pixel `[left, y]` of `padded`.
#[simd]
fn filter_row<S: Simd>(
    simd: S,
    padded: &Plane,
    taps: &[Tap],
    [left, y]: [usize; 2],
    out: &mut [f32],
) {
    for (x, block) in (left..)
        .step_by(BLOCK_SIZE)
        .zip(out.as_chunks_mut::<BLOCK_SIZE>().0)
    {
        let mut sums = [f32x16::splat(simd, 0.0); BLOCK_SIZE / LANES];
        for &(dx, dy, weight) in taps {
            let row = y.saturating_add_signed(dy).min(padded.height - 1);
            let pixels =
                &padded.data()[row * padded.stride() + x.wrapping_add_signed(dx)..][..BLOCK_SIZE];
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, pixels, index * LANES).mul_add(weight, *sum);
            }
        }
        for (sum, out) in sums.into_iter().zip(block.as_chunks_mut::<LANES>().0) {
            sum.store_array(out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn apply_taps_matches_scalar_reference() {
        let taps = [(0, 0, 0.4), (-3, 2, 0.3), (5, -1, 0.2), (-40, 40, 0.1)];
        let source = Plane::random(37, 9);
        for context in Context::for_every_simd_level() {
            let filtered = apply_taps(&context, &source, &taps).unwrap();
            filtered.assert_close(1e-6, |x, y| {
                let term = |&(dx, dy, weight): &Tap| {
                    weight
                        * source.at(
                            x.saturating_add_signed(dx).min(36),
                            y.saturating_add_signed(dy).min(8),
                        )
                };
                taps.iter().map(term).sum()
            });
        }
    }
}
