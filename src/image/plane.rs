//! Borrowed input images, and the padded `f32` image that the kernels process.

use std::ops::Range;

use fearless_simd::f32x16;

use super::buffer::Buffer;
use crate::error::Result;
use crate::runtime::Context;
use crate::simd::*;

/// The number of pixels that image kernels process at once, independent of the native SIMD width.
pub const LANES: usize = 16;
/// Rows are padded to whole blocks of this many pixels.
pub(super) const BLOCK: usize = 4 * LANES;
const BAND_ROWS: usize = 32;
/// Below this pixel count, the thread wake-up latency exceeds the parallel speedup.
const MIN_PARALLEL_PIXELS: usize = 40_000;

/// Loads the vector that starts at `row[start]`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, row: &[f32], start: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &row[start..start + LANES])
}

#[derive(Clone, Copy)]
pub enum Samples<'a> {
    /// 0 to 255.
    Bytes(&'a [u8]),
    /// Nominally 0 to 1.
    Floats(&'a [f32]),
}

/// A borrowed grayscale image, row-major without padding.
#[derive(Clone, Copy)]
pub struct Pixels<'a> {
    pub samples: Samples<'a>,
    pub width: usize,
    pub height: usize,
}

impl Pixels<'_> {
    /// Converts to `f32`, nominally in [0, 1].
    pub fn to_plane(self, context: &Context) -> Result<Plane> {
        self.rescale(context, 0.0, 1.0)
    }

    /// Min-max normalization to [0, 1]. Returns `None` for a constant image.
    pub fn normalize_range(self, context: &Context) -> Result<Option<Plane>> {
        const PIXELS_PER_TASK: usize = 1 << 18;
        let pixel_count = self.width * self.height;
        let ranges = context.map(pixel_count.div_ceil(PIXELS_PER_TASK), |task| {
            let range = task * PIXELS_PER_TASK..pixel_count.min((task + 1) * PIXELS_PER_TASK);
            Ok(dispatch!(context.level(), simd => find_min_max(simd, self.samples, range)))
        })?;
        let merge = |a: (f32, f32), b: (f32, f32)| (a.0.min(b.0), a.1.max(b.1));
        let (low, high) = ranges.into_iter().reduce(merge).unwrap_or_default();
        let gain = 1.0 / (high - low);
        let has_contrast = high > low && gain.is_finite();
        has_contrast
            .then(|| self.rescale(context, low, gain))
            .transpose()
    }

    fn rescale(self, context: &Context, low: f32, gain: f32) -> Result<Plane> {
        Plane::from_rows(context, self.width, self.height, 0, |y, row, _| {
            let row = &mut row[..self.width];
            dispatch!(context.level(), simd => rescale_row(simd, self.samples, y, low, gain, row));
        })
    }
}

#[simd]
fn find_min_max<S: Simd>(_simd: S, samples: Samples, range: Range<usize>) -> (f32, f32) {
    match samples {
        Samples::Bytes(bytes) => {
            let (mut low, mut high) = (u8::MAX, 0);
            for &byte in &bytes[range] {
                (low, high) = (low.min(byte), high.max(byte));
            }
            (f32::from(low) / 255.0, f32::from(high) / 255.0)
        }
        Samples::Floats(floats) => {
            // Order-preserving integer keys: integer min and max auto-vectorize, float ones do not.
            let to_ordered_bits = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
            let (mut low, mut high) = (i32::MAX, i32::MIN);
            for value in &floats[range] {
                let key = to_ordered_bits(value.to_bits() as i32);
                (low, high) = (low.min(key), high.max(key));
            }
            let [low, high] = [low, high].map(|key| f32::from_bits(to_ordered_bits(key) as u32));
            (low, high)
        }
    }
}

#[simd]
fn rescale_row<S: Simd>(
    _simd: S,
    samples: Samples,
    y: usize,
    low: f32,
    gain: f32,
    row: &mut [f32],
) {
    let start = y * row.len();
    match samples {
        // Divides instead of multiplying by 1/255, so that `image` and `image / 255` give identical
        // bits.
        Samples::Bytes(bytes) => {
            for (out, &byte) in row.iter_mut().zip(&bytes[start..]) {
                *out = (f32::from(byte) / 255.0 - low) * gain;
            }
        }
        Samples::Floats(floats) => {
            for (out, &value) in row.iter_mut().zip(&floats[start..]) {
                *out = (value - low) * gain;
            }
        }
    }
}

/// A single-channel `f32` image. Each row is aligned to a cache line and padded with at least
/// [`LANES`] unspecified values, so kernels need no remainder loop.
pub struct Plane {
    pub width: usize,
    pub height: usize,
    stride: usize,
    data: Buffer,
}

impl Plane {
    /// Allocates a plane with unspecified contents.
    pub fn new(width: usize, height: usize) -> Self {
        let stride = width.next_multiple_of(BLOCK) + LANES;
        Self {
            width,
            height,
            stride,
            data: Buffer::new(stride * height),
        }
    }

    pub fn from_fn(
        width: usize,
        height: usize,
        mut pixel: impl FnMut(usize, usize) -> f32,
    ) -> Self {
        let mut plane = Self::new(width, height);
        for y in 0..height {
            for (x, out) in plane.row_mut(y)[..width].iter_mut().enumerate() {
                *out = pixel(x, y);
            }
        }
        plane
    }

    /// Calls `fill(y, padded_row, scratch)` for every row in parallel. `scratch` has
    /// `scratch_length` unspecified values.
    pub fn from_rows(
        context: &Context,
        width: usize,
        height: usize,
        scratch_length: usize,
        fill: impl Fn(usize, &mut [f32], &mut [f32]) + Sync,
    ) -> Result<Self> {
        let mut plane = Self::new(width, height);
        let stride = plane.stride;
        context.serial_if(plane.is_small()).for_each_with(
            plane.data.chunks_mut(BAND_ROWS * stride).enumerate(),
            || Buffer::new(scratch_length),
            |scratch, (band, rows)| {
                for (offset, row) in rows.chunks_mut(stride).enumerate() {
                    fill(band * BAND_ROWS + offset, row, scratch);
                }
                Ok(())
            },
        )?;
        Ok(plane)
    }

    /// Quantizes values in [0, 1] to bytes, row-major without padding.
    pub fn to_bytes(&self) -> Vec<u8> {
        // Adding 2^23 leaves the rounded value in the low bits; unlike a cast, this vectorizes.
        let byte = |value: &f32| (value * 255.0 + 8_388_608.0).to_bits() as u8;
        let mut bytes = Vec::with_capacity(self.width * self.height);
        for y in 0..self.height {
            bytes.extend(self.row(y)[..self.width].iter().map(byte));
        }
        bytes
    }

    /// Whether one pass over the plane is too little work for a second thread.
    pub fn is_small(&self) -> bool {
        self.width * self.height < MIN_PARALLEL_PIXELS
    }

    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// Every row, with its padding.
    #[inline(always)]
    pub fn data(&self) -> &[f32] {
        &self.data
    }

    #[inline(always)]
    pub fn data_mut(&mut self) -> &mut [f32] {
        &mut self.data
    }

    /// Row `y`, with its padding.
    #[inline(always)]
    pub fn row(&self, y: usize) -> &[f32] {
        &self.data[y * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, y: usize) -> &mut [f32] {
        &mut self.data[y * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn at(&self, x: usize, y: usize) -> f32 {
        self.data[y * self.stride + x]
    }
}

#[cfg(test)]
impl Plane {
    pub fn random(width: usize, height: usize) -> Self {
        let mut random = crate::runtime::Random::new(width as u64, height as u64);
        Self::from_fn(width, height, |_, _| random.next_uniform() as f32)
    }

    pub fn assert_close(&self, tolerance: f32, expected: impl Fn(usize, usize) -> f32) {
        for (x, y) in (0..self.height).flat_map(|y| (0..self.width).map(move |x| (x, y))) {
            let (actual, expected) = (self.at(x, y), expected(x, y));
            assert!(
                (actual - expected).abs() <= tolerance,
                "{actual} is not {expected} at ({x}, {y})"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalize_range_maps_min_to_zero_and_max_to_one() {
        let bytes: Vec<u8> = (0..210).map(|index| 20 + index % 101).collect();
        let floats: Vec<f32> = bytes.iter().map(|&v| f32::from(v) / 200.0 - 0.3).collect();
        for context in Context::for_every_simd_level() {
            for samples in [Samples::Bytes(&bytes), Samples::Floats(&floats)] {
                let pixels = Pixels {
                    samples,
                    width: 70,
                    height: 3,
                };
                let plane = pixels.normalize_range(&context).unwrap().unwrap();
                plane.assert_close(1e-6, |x, y| ((70 * y + x) % 101) as f32 / 100.0);
            }
        }
    }
}
