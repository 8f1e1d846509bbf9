//! Inverse warping of interleaved pixels with bilinear interpolation. Where the warp shrinks the
//! image, each output pixel is supersampled over its footprint (cf. Heckbert 1989, with a box
//! filter on the parallelogram instead of a Gaussian on the ellipse).

mod bytes;

use fearless_simd::{f32x16, i32x16, u32x16};

use super::plane::{LANES, load};
use super::sample::lane_indices;
use crate::error::{Error, Result};
use crate::runtime::Context;
use crate::simd::*;

/// The output pixels that pass each stage together, so that vector loads do not stall on the
/// scalar stores of the gather.
const BATCH_SIZE: usize = 64;
const ROWS_PER_TASK: usize = 16;
/// A footprint's side of `length` pixels gets `floor(length + TAP_ROUNDING)` taps: bilinear
/// interpolation alone covers a length of up to 1.4.
const TAP_ROUNDING: f32 = 0.6;
/// Bounds the work per pixel near the horizon.
const MAX_TAPS_PER_AXIS: usize = 64;

type Batch<T> = [T; BATCH_SIZE];

/// The position in the source of each output pixel.
#[derive(Clone, Copy)]
pub enum InverseMap<'a> {
    /// Signed so that visible pixels have a positive last coordinate.
    Homography([[f64; 3]; 3]),
    /// Row-major, with one more row and column than the output. NaN where there is no position.
    Table(&'a [[f32; 2]]),
}

pub struct Warp<'a> {
    /// Row-major interleaved samples, little-endian.
    pub source: &'a [u8],
    /// The width and height of `source`, each at least 2.
    pub source_size: [usize; 2],
    /// 1 to 4.
    pub channel_count: usize,
    /// 1 for `u8`, 2 for `u16`, 4 for `f32`.
    pub sample_size: usize,
    pub map: InverseMap<'a>,
    pub output_width: usize,
    /// The value of output pixels that lie outside the source.
    pub fill: f32,
}

impl Warp<'_> {
    /// Fills `output`, which has the sample type and channels of the source.
    pub fn run(&self, context: &Context, output: &mut [u8]) -> Result<()> {
        match self.sample_size {
            1 => self.dispatch_channels::<1>(context, output),
            2 => self.dispatch_channels::<2>(context, output),
            4 => self.dispatch_channels::<4>(context, output),
            size => Err(Error::Invalid(format!("unsupported sample size {size}"))),
        }
    }

    fn dispatch_channels<const SIZE: usize>(
        &self,
        context: &Context,
        output: &mut [u8],
    ) -> Result<()> {
        match self.channel_count {
            1 => self.warp_rows::<SIZE, 1>(context, output),
            2 => self.warp_rows::<SIZE, 2>(context, output),
            3 => self.warp_rows::<SIZE, 3>(context, output),
            4 => self.warp_rows::<SIZE, 4>(context, output),
            count => Err(Error::Invalid(format!("unsupported channel count {count}"))),
        }
    }

    fn warp_rows<const SIZE: usize, const CHANNELS: usize>(
        &self,
        context: &Context,
        output: &mut [u8],
    ) -> Result<()> {
        let ([width, height], pixel_size) = (self.source_size, SIZE * CHANNELS);
        let pixel_count = width.saturating_mul(height);
        assert!(width >= 2 && height >= 2 && pixel_count <= i32::MAX as usize);
        assert_eq!(self.source.len(), pixel_count * pixel_size);
        let row_size = self.output_width * pixel_size;
        let bands = output.chunks_mut(ROWS_PER_TASK * row_size).enumerate();
        context.for_each_with(bands, Scratch::new, |scratch, (band, rows)| {
            // Down each column of batches, so that a rotated source stays in the cache.
            for x in (0..self.output_width).step_by(BATCH_SIZE) {
                let columns = x * pixel_size..row_size.min((x + BATCH_SIZE) * pixel_size);
                let tile = self.classify_tile([x, band * ROWS_PER_TASK]);
                if let Tile::Interior(matrix) | Tile::Boundary(matrix) = tile
                    && SIZE == 1
                    && width.max(height) <= bytes::MAX_SIDE
                {
                    let is_interior = matches!(tile, Tile::Interior(_));
                    dispatch!(context.level(), simd => bytes::resample_tile::<_, CHANNELS>(
                        simd, self, matrix, is_interior, [x, band * ROWS_PER_TASK], rows));
                    continue;
                }
                for (y, row) in (band * ROWS_PER_TASK..).zip(rows.chunks_mut(row_size)) {
                    let out = &mut row[columns.clone()];
                    prefetch(out, 2 * BATCH_SIZE * pixel_size);
                    let count = out.len() / pixel_size;
                    let taps = match tile {
                        Tile::Interior(matrix) => {
                            dispatch!(context.level(), simd =>
                                resample_interior_batch::<_, SIZE, CHANNELS>(
                                    simd, self, matrix, [x, y], scratch, out));
                            continue;
                        }
                        Tile::Exterior if SIZE == 1 => {
                            out.fill(self.fill as u8);
                            continue;
                        }
                        Tile::Exterior => {
                            scratch.footprints.centers[0].fill(f32::NAN);
                            [0; 2]
                        }
                        Tile::Boundary(_) | Tile::General => dispatch!(context.level(), simd =>
                            compute_footprints(simd, self, [x, y], count, &mut scratch.footprints)),
                    };
                    dispatch!(context.level(), simd =>
                        resample_batch::<_, SIZE, CHANNELS>(simd, self, taps, scratch, out));
                }
            }
            Ok(())
        })
    }

    /// Tests the corners of the tile at `[left, top]`. Both the source and the half-plane beyond
    /// each of its edges are convex, so they bound the other pixels.
    fn classify_tile(&self, [left, top]: [usize; 2]) -> Tile<'_> {
        let InverseMap::Homography(matrix) = &self.map else {
            return Tile::General;
        };
        let (mut is_interior, mut is_beyond_edge) = (true, [[true; 2]; 2]);
        let mut has_one_tap = true;
        let (right, bottom) = (left + BATCH_SIZE - 1, top + ROWS_PER_TASK - 1);
        for corner in [[left, top], [right, top], [left, bottom], [right, bottom]] {
            let [u, v, depth] = apply_matrix(matrix, corner);
            if depth <= 0.0 {
                return Tile::General;
            }
            let center = [u / depth, v / depth];
            let max_length = f64::from(2.0 - TAP_ROUNDING) * depth;
            for axis in 0..2 {
                let du = matrix[0][axis] - center[0] * matrix[2][axis];
                let dv = matrix[1][axis] - center[1] * matrix[2][axis];
                let side = self.source_size[axis] as f64;
                // The margins cover the rounding of positions in single precision.
                is_interior &= (0.5..side - 1.5).contains(&center[axis]);
                has_one_tap &= du * du + dv * dv < max_length * max_length;
                is_beyond_edge[axis][0] &= center[axis] < -1.0;
                is_beyond_edge[axis][1] &= center[axis] > side;
            }
        }
        match (is_interior, is_beyond_edge.as_flattened().contains(&true)) {
            (_, true) => Tile::Exterior,
            _ if !has_one_tap => Tile::General,
            (true, _) => Tile::Interior(matrix),
            (false, _) => Tile::Boundary(matrix),
        }
    }
}

/// `BATCH_SIZE` × `ROWS_PER_TASK` output pixels.
#[derive(Clone, Copy)]
enum Tile<'a> {
    /// Each pixel is inside the source under this homography, and needs one tap.
    Interior(&'a [[f64; 3]; 3]),
    /// Each pixel needs one tap, but may be outside the source.
    Boundary(&'a [[f64; 3]; 3]),
    /// No pixel is inside the source.
    Exterior,
    General,
}

#[inline(always)]
fn apply_matrix(matrix: &[[f64; 3]; 3], [x, y]: [usize; 2]) -> [f64; 3] {
    let (x, y) = (f64::from(x as u32), f64::from(y as u32));
    matrix.map(|[a, b, c]| a * x + b * y + c)
}

/// The parallelograms in the source that a batch of output pixels cover.
#[repr(align(64))]
struct Footprints {
    /// By source axis. The first is NaN for a pixel outside the source.
    centers: [Batch<f32>; 2],
    /// By output axis, then by source axis.
    sides: [[Batch<f32>; 2]; 2],
}

#[repr(align(64))]
struct Scratch {
    footprints: Footprints,
    /// Of the top-left pixel of each 2 × 2 neighborhood; at most that of the last neighborhood.
    indices: Batch<u32>,
    fractions: [Batch<f32>; 2],
    /// The bytes of each neighborhood's four pixels, row-major, as 32-bit words.
    neighborhoods: [Batch<u32>; 16],
    sums: [Batch<f32>; 4],
    /// The bytes of the output pixels, as 32-bit words.
    packed: [Batch<u32>; 4],
}

impl Scratch {
    fn new() -> Self {
        let (floats, words) = ([0.0; BATCH_SIZE], [0; BATCH_SIZE]);
        Self {
            footprints: Footprints {
                centers: [floats; 2],
                sides: [[floats; 2]; 2],
            },
            indices: words,
            fractions: [floats; 2],
            neighborhoods: [words; 16],
            sums: [floats; 4],
            packed: [words; 4],
        }
    }
}

/// Computes the footprints of `count` pixels from `[x, y]` to the right. Returns the number of taps
/// along each output axis, which is 0 if no pixel is inside the source.
#[simd]
fn compute_footprints<S: Simd>(
    simd: S,
    warp: &Warp,
    [x, y]: [usize; 2],
    count: usize,
    footprints: &mut Footprints,
) -> [usize; 2] {
    let Footprints { centers, sides } = footprints;
    let (zero, nan) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, f32::NAN));
    match warp.map {
        InverseMap::Homography(matrix) => {
            let first = apply_matrix(&matrix, [x, y]).map(|entry| entry as f32);
            let matrix = matrix.map(|row| row.map(|entry| entry as f32));
            for offset in (0..BATCH_SIZE).step_by(LANES) {
                let column = lane_indices(simd) + offset as f32;
                let depth = column.mul_add(matrix[2][0], first[2]);
                let gain = depth.simd_gt(zero).select((zero + 1.0) / depth, nan);
                for axis in 0..2 {
                    let center = column.mul_add(matrix[axis][0], first[axis]) * gain;
                    center.store_slice(&mut centers[axis][offset..offset + LANES]);
                    for (output_axis, side) in sides.iter_mut().enumerate() {
                        (center.mul_add(-matrix[2][output_axis], matrix[axis][output_axis]) * gain)
                            .store_slice(&mut side[axis][offset..offset + LANES]);
                    }
                }
            }
        }
        InverseMap::Table(table) => {
            let stride = warp.output_width + 1;
            for (offset, index) in (y * stride + x..).take(count).enumerate() {
                for axis in 0..2 {
                    centers[axis][offset] = table[index][axis];
                    for (side, neighbor) in sides.iter_mut().zip([index + 1, index + stride]) {
                        let step = table[neighbor][axis] - table[index][axis];
                        side[axis][offset] = if step.is_finite() { step } else { 0.0 };
                    }
                }
            }
        }
    }
    let [half_width, half_height] = warp.source_size.map(|side| side as f32 / 2.0);
    let mut max_squared_lengths = [zero - 1.0; 2];
    for offset in (0..BATCH_SIZE).step_by(LANES) {
        let (u, v) = (
            load(simd, &centers[0], offset),
            load(simd, &centers[1], offset),
        );
        let is_inside = (u - (half_width - 0.5)).abs().simd_le(zero + half_width)
            & (v - (half_height - 0.5)).abs().simd_le(zero + half_height)
            & lane_indices(simd).simd_lt(zero + (count as f32 - offset as f32));
        is_inside
            .select(u, nan)
            .store_slice(&mut centers[0][offset..offset + LANES]);
        for (side, maximum) in sides.iter().zip(&mut max_squared_lengths) {
            let (du, dv) = (load(simd, &side[0], offset), load(simd, &side[1], offset));
            *maximum = is_inside.select(du.mul_add(du, dv * dv).max(*maximum), *maximum);
        }
    }
    let mut taps = [0; 2];
    for (count, squared_lengths) in taps.iter_mut().zip(max_squared_lengths) {
        let squared_length = squared_lengths.reduce_max();
        if squared_length >= 0.0 {
            *count = ((squared_length.sqrt() + TAP_ROUNDING) as usize).clamp(1, MAX_TAPS_PER_AXIS);
        }
    }
    taps
}

/// Interpolates a batch whose pixels are all inside the source and need one tap.
#[simd]
fn resample_interior_batch<S: Simd, const SIZE: usize, const CHANNELS: usize>(
    simd: S,
    warp: &Warp,
    matrix: &[[f64; 3]; 3],
    position: [usize; 2],
    scratch: &mut Scratch,
    out: &mut [u8],
) {
    let first = apply_matrix(matrix, position).map(|entry| entry as f32);
    let steps = matrix.map(|row| row[0] as f32);
    for offset in (0..BATCH_SIZE).step_by(LANES) {
        let column = lane_indices(simd) + offset as f32;
        let gain = f32x16::splat(simd, 1.0) / column.mul_add(steps[2], first[2]);
        let u = column.mul_add(steps[0], first[0]) * gain;
        let v = column.mul_add(steps[1], first[1]) * gain;
        store_tap(warp, [u, v], [u.to_int(), v.to_int()], offset, scratch);
    }
    prefetch_next_batch(warp, &scratch.indices, SIZE * CHANNELS);
    gather_neighborhoods::<SIZE, CHANNELS>(warp, scratch);
    for offset in (0..BATCH_SIZE).step_by(LANES) {
        let mut values = [f32x16::splat(simd, 0.0); CHANNELS];
        for (channel, value) in values.iter_mut().enumerate() {
            *value = interpolate_channel::<S, SIZE, CHANNELS>(simd, scratch, channel, offset);
        }
        pack_pixels::<S, SIZE, CHANNELS>(simd, values, offset, scratch);
    }
    write_pixels::<SIZE, CHANNELS>(scratch, out);
}

/// The hardware does not predict a slanted path, so that of the next tile is extrapolated.
#[inline(always)]
fn prefetch_next_batch(warp: &Warp, indices: &Batch<u32>, pixel_size: usize) {
    let advance = indices[BATCH_SIZE - 1].wrapping_sub(indices[0]);
    for index in indices.iter().step_by(LANES) {
        prefetch(
            &warp.source[..1],
            index.wrapping_add(advance) as usize * pixel_size,
        );
    }
}

/// Averages a grid of `taps` over each footprint.
#[simd]
fn resample_batch<S: Simd, const SIZE: usize, const CHANNELS: usize>(
    simd: S,
    warp: &Warp,
    taps: [usize; 2],
    scratch: &mut Scratch,
    out: &mut [u8],
) {
    scratch.sums[..CHANNELS].fill([0.0; BATCH_SIZE]);
    let center_tap = |tap: usize, axis: usize| (tap as f32 + 0.5) / taps[axis] as f32 - 0.5;
    for row in 0..taps[1] {
        for column in 0..taps[0] {
            let tap = [center_tap(column, 0), center_tap(row, 1)];
            locate_tap(simd, warp, tap, scratch);
            gather_neighborhoods::<SIZE, CHANNELS>(warp, scratch);
            for offset in (0..BATCH_SIZE).step_by(LANES) {
                for channel in 0..CHANNELS {
                    (interpolate_channel::<S, SIZE, CHANNELS>(simd, scratch, channel, offset)
                        + load(simd, &scratch.sums[channel], offset))
                    .store_slice(&mut scratch.sums[channel][offset..offset + LANES]);
                }
            }
        }
    }
    let weight = 1.0 / (taps[0] * taps[1]) as f32;
    for offset in (0..BATCH_SIZE).step_by(LANES) {
        let center = load(simd, &scratch.footprints.centers[0], offset);
        let is_inside = center.simd_eq(center);
        let mut values = [f32x16::splat(simd, warp.fill); CHANNELS];
        for (value, sums) in values.iter_mut().zip(&scratch.sums) {
            *value = is_inside.select(load(simd, sums, offset) * weight, *value);
        }
        pack_pixels::<S, SIZE, CHANNELS>(simd, values, offset, scratch);
    }
    write_pixels::<SIZE, CHANNELS>(scratch, out);
}

/// Finds the 2 × 2 neighborhood at `tap`, from -0.5 to 0.5 along each side of the footprints.
#[inline(always)]
fn locate_tap<S: Simd>(simd: S, warp: &Warp, tap: [f32; 2], scratch: &mut Scratch) {
    for offset in (0..BATCH_SIZE).step_by(LANES) {
        let Footprints { centers, sides } = &scratch.footprints;
        let mut positions = [f32x16::splat(simd, 0.0); 2];
        let mut integers = [i32x16::splat(simd, 0); 2];
        for axis in 0..2 {
            let mut position = load(simd, &centers[axis], offset);
            for (side, fraction) in sides.iter().zip(tap) {
                position = load(simd, &side[axis], offset).mul_add(fraction, position);
            }
            let last = (warp.source_size[axis] - 1) as f32;
            positions[axis] = position.max(0.0).min(last);
            integers[axis] = positions[axis].min(last - 1.0).to_int();
        }
        store_tap(warp, positions, integers, offset, scratch);
    }
}

/// Stores the index of the pixel at `integers`, and the offset of `positions` from it.
#[inline(always)]
fn store_tap<S: Simd>(
    warp: &Warp,
    positions: [f32x16<S>; 2],
    integers: [i32x16<S>; 2],
    offset: usize,
    scratch: &mut Scratch,
) {
    for (axis, fractions) in scratch.fractions.iter_mut().enumerate() {
        (positions[axis] - integers[axis].to_float::<f32x16<S>>())
            .store_slice(&mut fractions[offset..offset + LANES]);
    }
    let [width, height] = warp.source_size;
    let index: u32x16<S> = (integers[1] * width as i32 + integers[0]).bitcast();
    index
        .min((width * (height - 1) - 2) as u32)
        .store_slice(&mut scratch.indices[offset..offset + LANES]);
}

/// Scalar and out of line, like `Sampler::gather_pairs`.
#[inline(never)]
fn gather_neighborhoods<const SIZE: usize, const CHANNELS: usize>(
    warp: &Warp,
    scratch: &mut Scratch,
) {
    let pixel_size = SIZE * CHANNELS;
    let rows = [
        warp.source,
        &warp.source[warp.source_size[0] * pixel_size..],
    ];
    for offset in 0..BATCH_SIZE {
        let start = scratch.indices[offset] as usize * pixel_size;
        let mut bytes = [0; 64];
        for (row, pair) in rows.iter().zip(bytes.chunks_exact_mut(2 * pixel_size)) {
            // SAFETY: an index is its initial 0, or `store_tap` limited it to `width * (height -
            // 1) - 2`; `warp_rows` asserts that `source` has `width * height` pixels.
            pair.copy_from_slice(unsafe { row.get_unchecked(start..start + 2 * pixel_size) });
        }
        for (word, words) in scratch.neighborhoods[..pixel_size].iter_mut().enumerate() {
            words[offset] = u32::from_le_bytes(bytes.as_chunks().0[word]);
        }
    }
}

#[inline(always)]
fn interpolate_channel<S: Simd, const SIZE: usize, const CHANNELS: usize>(
    simd: S,
    scratch: &Scratch,
    channel: usize,
    offset: usize,
) -> f32x16<S> {
    let mut corners = [f32x16::splat(simd, 0.0); 4];
    for (corner, value) in corners.iter_mut().enumerate() {
        let byte = (corner * CHANNELS + channel) * SIZE;
        let words = &scratch.neighborhoods[byte / 4][offset..offset + LANES];
        let bits = (u32x16::from_slice(simd, words) >> (byte % 4 * 8) as u32)
            & (u32::MAX >> (32 - 8 * SIZE));
        *value = match SIZE {
            4 => bits.bitcast(),
            _ => bits.bitcast::<i32x16<S>>().to_float(),
        };
    }
    let fraction_x = load(simd, &scratch.fractions[0], offset);
    let upper = (corners[1] - corners[0]).mul_add(fraction_x, corners[0]);
    let lower = (corners[3] - corners[2]).mul_add(fraction_x, corners[2]);
    (lower - upper).mul_add(load(simd, &scratch.fractions[1], offset), upper)
}

/// Rounds `values`, which are within the range of the sample type, into `scratch.packed`.
#[inline(always)]
fn pack_pixels<S: Simd, const SIZE: usize, const CHANNELS: usize>(
    simd: S,
    values: [f32x16<S>; CHANNELS],
    offset: usize,
    scratch: &mut Scratch,
) {
    let mut word = u32x16::splat(simd, 0);
    for (channel, &value) in values.iter().enumerate() {
        let bits: u32x16<S> = match SIZE {
            4 => value.bitcast(),
            // The rounding of a sum over many taps can exceed the range of 16 bits.
            2 => (value.min(65535.0) + 0.5).to_int::<i32x16<S>>().bitcast(),
            _ => (value + 0.5).to_int::<i32x16<S>>().bitcast(),
        };
        word = match channel * SIZE % 4 {
            0 => bits,
            byte => word | (bits << (8 * byte as u32)),
        };
        word.store_slice(&mut scratch.packed[channel * SIZE / 4][offset..offset + LANES]);
    }
}

#[inline(always)]
fn write_pixels<const SIZE: usize, const CHANNELS: usize>(scratch: &Scratch, out: &mut [u8]) {
    let pixels = out.as_chunks_mut::<SIZE>().0.as_chunks_mut::<CHANNELS>().0;
    let count = pixels.len().min(BATCH_SIZE);
    for (offset, pixel) in pixels[..count].iter_mut().enumerate() {
        for (bytes, words) in pixel.as_flattened_mut().chunks_mut(4).zip(&scratch.packed) {
            bytes.copy_from_slice(&words[offset].to_le_bytes()[..bytes.len()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::{Plane, Sampler};

    #[test]
    fn warp_of_bytes_matches_warp_of_floats_at_every_simd_level() {
        let (source_size, output_width) = ([230, 70], 260);
        let matrix = [[0.95, 0.1, -3.03], [-0.1, 0.9, 2.02], [1e-4, 2e-4, 1.0]];
        for channel_count in 1..=4 {
            let bytes = Plane::random(source_size[0] * channel_count, source_size[1]).to_bytes();
            let floats: Vec<u8> =
                (bytes.iter().flat_map(|&byte| f32::from(byte).to_le_bytes())).collect();
            for context in Context::for_every_simd_level() {
                let [actual, expected] =
                    [(&bytes, 1), (&floats, 4)].map(|(source, sample_size)| {
                        let mut output = vec![0; sample_size * channel_count * output_width * 110];
                        let warp = Warp {
                            source,
                            source_size,
                            channel_count,
                            sample_size,
                            map: InverseMap::Homography(matrix),
                            output_width,
                            fill: 7.0,
                        };
                        warp.run(&context, &mut output).unwrap();
                        output
                    });
                for (&actual, &expected) in actual.iter().zip(expected.as_chunks().0) {
                    assert!((f32::from(actual) - f32::from_le_bytes(expected)).abs() < 0.55);
                }
            }
        }
    }

    #[test]
    fn warp_matches_scalar_bilinear_interpolation_at_every_simd_level() {
        let (width, height, output_width) = (120, 70, 150);
        let plane = Plane::random(width, height);
        let samples = (0..height).flat_map(|y| &plane.row(y)[..width]);
        let source: Vec<u8> = samples.flat_map(|sample| sample.to_le_bytes()).collect();
        let matrix = [[0.8, 0.1, -3.03], [-0.1, 0.9, 2.02], [1e-4, 2e-4, 1.0]];
        let warp = Warp {
            source: &source,
            source_size: [width, height],
            channel_count: 1,
            sample_size: 4,
            map: InverseMap::Homography(matrix),
            output_width,
            fill: -1.0,
        };
        for context in Context::for_every_simd_level() {
            let mut output = vec![0; 4 * output_width * 90];
            warp.run(&context, &mut output).unwrap();
            for (index, &bytes) in output.as_chunks().0.iter().enumerate() {
                let (x, y) = ((index % output_width) as f64, (index / output_width) as f64);
                let [u, v, depth] = matrix.map(|[a, b, c]| (a * x + b * y + c) as f32);
                let (u, v) = (u / depth, v / depth);
                let expected = match (-0.5..119.5).contains(&u) && (-0.5..69.5).contains(&v) {
                    true => Sampler::new(&plane).at(u, v),
                    false => -1.0,
                };
                assert!((f32::from_le_bytes(bytes) - expected).abs() < 1e-4);
            }
        }
    }
}
