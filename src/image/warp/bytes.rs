//! Bilinear interpolation of 8-bit samples in fixed point, for tiles that need one tap per pixel.
//! Before rounding, a result is within 0.05 of the exact one.

use fearless_simd::{
    f32x16, i16x16, i16x32, i32x4, i32x8, i32x16, u8x16, u8x32, u16x8, u16x16, u32x16, u64x2,
};

use super::{BATCH_SIZE, Batch, Warp, apply_matrix, prefetch_next_batch};
use crate::image::plane::LANES;
use crate::image::sample::lane_indices;
use crate::simd::*;

/// A position is an `i32` whose halves are its integer part and its fraction.
const POSITION_ONE: i32 = 1 << 16;
pub const MAX_SIDE: usize = i16::MAX as usize;
/// The most that lets a weight of 1 fit `i16`.
const WEIGHT_BITS: u32 = 14;

#[repr(align(64))]
struct Taps {
    /// Of the top-left pixel of each 2 × 2 neighborhood; at most that of the last neighborhood.
    indices: Batch<u32>,
    /// By axis: the offset from that pixel.
    fractions: [Batch<u16>; 2],
}

/// Fills one batch of pixels in each of the output's `rows`, from the pixel at `[x, y]`.
#[simd]
pub fn resample_tile<S: Simd, const CHANNELS: usize>(
    simd: S,
    warp: &Warp,
    matrix: &[[f64; 3]; 3],
    is_interior: bool,
    [x, y]: [usize; 2],
    rows: &mut [u8],
) {
    let mut taps = Taps {
        indices: [0; BATCH_SIZE],
        fractions: [[0; BATCH_SIZE]; 2],
    };
    // A store of 16 bytes may start at the last four pixels.
    let mut pixels = [0; 4 * BATCH_SIZE + 16];
    let count = (warp.output_width - x).min(BATCH_SIZE);
    for (y, row) in (y..).zip(rows.chunks_mut(warp.output_width * CHANNELS)) {
        let mut outside = match is_interior {
            true => locate_taps::<S, false>(simd, warp, matrix, [x, y], &mut taps),
            false => locate_taps::<S, true>(simd, warp, matrix, [x, y], &mut taps),
        };
        let out = &mut row[x * CHANNELS..][..count * CHANNELS];
        prefetch(out, 2 * BATCH_SIZE * CHANNELS);
        prefetch_next_batch(warp, &taps.indices, CHANNELS);
        match CHANNELS {
            1 => interpolate_gray(simd, warp, &taps, &mut pixels),
            _ => interpolate_color::<S, CHANNELS>(simd, warp, &taps, &mut pixels),
        }
        while outside != 0 {
            pixels[outside.trailing_zeros() as usize * CHANNELS..][..CHANNELS]
                .fill(warp.fill as u8);
            outside &= outside - 1;
        }
        // A constant length avoids a call of `memcpy`.
        match out.get_mut(..BATCH_SIZE * CHANNELS) {
            Some(out) => out.copy_from_slice(&pixels[..BATCH_SIZE * CHANNELS]),
            None => copy_prefix(&pixels, out),
        }
    }
}

#[inline(never)]
fn copy_prefix(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(&from[..to.len()]);
}

/// Returns a bit mask of the pixels that are outside the source.
#[inline(always)]
fn locate_taps<S: Simd, const IS_CLIPPED: bool>(
    simd: S,
    warp: &Warp,
    matrix: &[[f64; 3]; 3],
    position: [usize; 2],
    taps: &mut Taps,
) -> u64 {
    let first = apply_matrix(matrix, position).map(|entry| entry as f32);
    let steps = matrix.map(|row| row[0] as f32);
    let ([width, height], mut outside) = (warp.source_size, 0);
    let strides: i16x32<S> = i32x16::splat(simd, 1 + width as i32 * POSITION_ONE).bitcast();
    for offset in (0..BATCH_SIZE).step_by(LANES) {
        let column = lane_indices(simd) + offset as f32;
        let gain = f32x16::splat(simd, POSITION_ONE as f32) / column.mul_add(steps[2], first[2]);
        let mut positions = [u32x16::splat(simd, 0); 2];
        for axis in 0..2 {
            let scaled = column.mul_add(steps[axis], first[axis]) * gain;
            let mut position = scaled.to_int::<i32x16<S>>();
            if IS_CLIPPED {
                let last = (warp.source_size[axis] - 1) as i32;
                let [low, high] =
                    [-0.5, last as f32 + 0.5].map(|bound| bound * POSITION_ONE as f32);
                outside |= (scaled.simd_lt(low) | scaled.simd_gt(high)).to_bitmask() << offset;
                position = position.max(0).min(last * POSITION_ONE - 1);
            }
            positions[axis] = position.bitcast();
            let (low, high) = positions[axis].split();
            (low.narrow(high)).store_slice(&mut taps.fractions[axis][offset..offset + LANES]);
        }
        let integers: i16x32<S> =
            ((positions[0] >> 16u32) | (positions[1] & 0xffff_0000)).bitcast();
        let index: u32x16<S> = integers.pairwise_dot_product(strides).bitcast();
        (index.min((width * (height - 1) - 2) as u32))
            .store_slice(&mut taps.indices[offset..offset + LANES]);
    }
    outside
}

/// The `N` bytes from `start`.
///
/// # Safety
///
/// They must be within `source`.
#[inline(always)]
unsafe fn read_bytes<const N: usize>(source: &[u8], start: usize) -> [u8; N] {
    debug_assert!(start + N <= source.len());
    // SAFETY: the caller's condition.
    unsafe { source.as_ptr().add(start).cast::<[u8; N]>().read() }
}

/// `a * b / 2¹⁶` in each lane, which compiles to one instruction.
#[inline(always)]
fn multiply_high<S: Simd>(a: u16x16<S>, b: u16x16<S>) -> u16x16<S> {
    u16x16::from_fn(a.simd, |lane| {
        ((u32::from(a[lane]) * u32::from(b[lane])) >> 16) as u16
    })
}

#[inline(always)]
fn load_fractions<S: Simd>(simd: S, taps: &Taps, offset: usize) -> [u16x16<S>; 2] {
    let [x, y] = &taps.fractions;
    [
        u16x16::from_slice(simd, &x[offset..offset + LANES]),
        u16x16::from_slice(simd, &y[offset..offset + LANES]),
    ]
}

/// One pixel per lane, with 8 bits of fraction.
#[inline(always)]
fn interpolate_gray<S: Simd>(simd: S, warp: &Warp, taps: &Taps, pixels: &mut [u8]) {
    let rows = [warp.source, &warp.source[warp.source_size[0]..]];
    for offset in (0..BATCH_SIZE).step_by(LANES) {
        let [x, y] = load_fractions(simd, taps, offset);
        // Half rounds to nearest, and the products are rounded down by 3 on average.
        let mut sum = u16x16::splat(simd, 128 + 3);
        for (row, weight) in rows.into_iter().zip([!y, y]) {
            let pairs = u16x16::from_fn(simd, |lane| {
                // SAFETY: `locate_taps` limited each index to `width * (height - 1) - 2`, and
                // `warp_rows` asserts that `source` has `width * height` pixels.
                u16::from_le_bytes(unsafe { read_bytes(row, taps.indices[offset + lane] as usize) })
            });
            let value = multiply_high(pairs << 8u32, !x) + multiply_high(pairs & 0xff00, x);
            sum += multiply_high(value, weight);
        }
        let (low, high) = (sum >> 8u32).split();
        (low.relaxed_narrow(high)).store_slice(&mut pixels[offset..offset + LANES]);
    }
}

/// For the upper and the lower row of each neighborhood: the weights of its left and right pixel.
#[inline(always)]
fn compute_weights<S: Simd>(simd: S, taps: &Taps) -> [[u16; 2 * BATCH_SIZE]; 2] {
    let mut weights = [[0; 2 * BATCH_SIZE]; 2];
    for offset in (0..BATCH_SIZE).step_by(LANES) {
        let [x, y] = load_fractions(simd, taps, offset);
        let shift = 16 - WEIGHT_BITS;
        let (right, lower, both) = (x >> shift, y >> shift, multiply_high(x, y) >> shift);
        let neither = both + (1 << WEIGHT_BITS) - right - lower;
        let pairs = [
            neither.interleave(right - both),
            (lower - both).interleave(both),
        ];
        for (weights, (low, high)) in weights.iter_mut().zip(pairs) {
            (low.combine(high)).store_slice(&mut weights[2 * offset..2 * (offset + LANES)]);
        }
    }
    weights
}

/// One pixel per block of 128 bits, with a channel in each lane.
#[inline(always)]
fn interpolate_color<S: Simd, const CHANNELS: usize>(
    simd: S,
    warp: &Warp,
    taps: &Taps,
    pixels: &mut [u8],
) {
    // Eight bytes are read for two pixels: the excess follows them in the upper row, and precedes
    // them in the lower one, so that it is within the source.
    let excess = 8 - 2 * CHANNELS;
    let rows = [
        warp.source,
        &warp.source[warp.source_size[0] * CHANNELS - excess..],
    ];
    // Each channel's left and right sample, as 16-bit integers. Byte 8 is zero.
    let to_pairs: [[u8; 32]; 2] = [0, excess].map(|start| {
        std::array::from_fn(|byte| match byte % 2 {
            0 => (start + byte % 16 / 4 % CHANNELS + byte / 2 % 2 * CHANNELS) as u8,
            _ => 8,
        })
    });
    let to_pixels: [u8; 16] =
        std::array::from_fn(|byte| ((byte / CHANNELS * 4 + byte % CHANNELS) % 16) as u8);
    let weights = compute_weights(simd, taps);
    for first in (0..BATCH_SIZE).step_by(8) {
        let mut halves = [[i32x4::splat(simd, 0); 4]; 2];
        for pixel in 0..4 {
            let mut sum = i32x8::splat(simd, 1 << (WEIGHT_BITS - 1));
            let to_weights: [u8; 32] = std::array::from_fn(|byte| (4 * pixel + byte % 4) as u8);
            for row in 0..2 {
                let [low, high] = [first + pixel, first + pixel + 4].map(|offset| {
                    // SAFETY: as in `interpolate_gray`, and `width * CHANNELS` is at least `excess`.
                    u64::from_ne_bytes(unsafe {
                        read_bytes(rows[row], taps.indices[offset] as usize * CHANNELS)
                    })
                });
                let bytes: u8x32<S> = (u64x2::simd_from(simd, [low, 0])
                    .combine(u64x2::simd_from(simd, [high, 0])))
                .bitcast();
                let pairs: i16x16<S> = bytes.swizzle_dyn_within_blocks(to_pairs[row]).bitcast();
                let weights: u8x32<S> =
                    u16x16::from_slice(simd, &weights[row][2 * first..][..16]).bitcast();
                sum += pairs.pairwise_dot_product(
                    weights
                        .swizzle_dyn_within_blocks(to_weights)
                        .bitcast::<i16x16<S>>(),
                );
            }
            (halves[0][pixel], halves[1][pixel]) = (sum >> WEIGHT_BITS).split();
        }
        for (offset, [a, b, c, d]) in [first, first + 4].into_iter().zip(halves) {
            let low: u16x8<S> = a.relaxed_narrow(b).bitcast();
            let bytes: u8x16<S> = low.relaxed_narrow(c.relaxed_narrow(d).bitcast());
            (bytes.swizzle_dyn_within_blocks(to_pixels))
                .store_slice(&mut pixels[offset * CHANNELS..][..16]);
        }
    }
}
