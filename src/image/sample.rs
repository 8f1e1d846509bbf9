//! Bilinear interpolation at arbitrary positions and on affine patches. Borders are replicated.

use std::mem::MaybeUninit;

use fearless_simd::{f32x16, i32x16, u32x16};

use super::plane::{LANES, Plane, load};
use crate::simd::*;

/// 0, 1, ..., 15.
#[inline(always)]
pub fn lane_indices<S: Simd>(simd: S) -> f32x16<S> {
    f32x16::from_fn(simd, |lane| lane as f32)
}

/// Bilinear interpolation of a plane of at least 2 × 2 pixels.
#[derive(Clone, Copy)]
pub struct Sampler<'a> {
    data: &'a [f32],
    stride: usize,
    max_position: [f32; 2],
    /// The largest index whose 2 × 2 neighborhood is in `data`. `gather_pairs` relies on the
    /// invariant `max_index + stride + 2 <= data.len()`.
    max_index: u32,
    /// A position `p` is at `p * scale + translation` in the plane.
    scale: f32,
    translation: [f32; 2],
}

impl<'a> Sampler<'a> {
    /// Takes positions in the plane's own pixels.
    #[inline(always)]
    pub fn new(plane: &'a Plane) -> Self {
        Self::with_grid(plane, [0.0; 2], 1.0)
    }

    /// Takes positions in an image where the plane's pixel `i` lies at `origin + step * i`.
    #[inline(always)]
    pub fn with_grid(plane: &'a Plane, origin: [f32; 2], step: f32) -> Self {
        assert!(plane.width >= 2 && plane.height >= 2);
        let (data, stride) = (plane.data(), plane.stride());
        // Checked against the buffer, since `width` and `height` are public fields.
        let max_index = data
            .len()
            .checked_sub(stride + 2)
            .expect("the plane has fewer than 2 rows");
        let scale = 1.0 / step;
        Self {
            data,
            stride,
            max_position: [(plane.width - 1) as f32, (plane.height - 1) as f32],
            max_index: max_index.min(u32::MAX as usize) as u32,
            scale,
            translation: [-origin[0] * scale, -origin[1] * scale],
        }
    }

    #[inline]
    pub fn at(&self, x: f32, y: f32) -> f32 {
        let split_position = |position: f32, axis: usize| {
            let position = (position * self.scale + self.translation[axis])
                .clamp(0.0, self.max_position[axis]);
            let integer = position.min(self.max_position[axis] - 1.0) as usize;
            (integer, position - integer as f32)
        };
        let ((column, fraction_x), (row, fraction_y)) =
            (split_position(x, 0), split_position(y, 1));
        let interpolate_x = |offset: usize| {
            self.data[offset] + fraction_x * (self.data[offset + 1] - self.data[offset])
        };
        let offset = row * self.stride + column;
        interpolate_x(offset)
            + fraction_y * (interpolate_x(offset + self.stride) - interpolate_x(offset))
    }

    /// The integer and fractional parts of positions along one axis, clamped to the plane.
    #[inline(always)]
    fn split_position<S: Simd>(&self, position: f32x16<S>, axis: usize) -> (i32x16<S>, f32x16<S>) {
        let position = position.mul_add(self.scale, self.translation[axis]);
        let position = position.max(0.0).min(self.max_position[axis]);
        let integer: i32x16<S> = position.min(self.max_position[axis] - 1.0).to_int();
        (integer, position - integer.to_float::<f32x16<S>>())
    }

    /// Fills `out`, whose length is a multiple of [`LANES`], with the samples at `center + frame *
    /// (u, v)`. `frame` is a row-major 2 × 2 matrix, and `positions(i)` returns `u` and `v` for
    /// `out[i..i + LANES]`.
    #[inline(always)]
    pub fn fill<S: Simd>(
        &self,
        simd: S,
        [x, y]: [f32; 2],
        [a, b, c, d]: [f32; 4],
        positions: impl Fn(usize) -> (f32x16<S>, f32x16<S>),
        out: &mut [f32],
    ) {
        let (mut batch, mut pairs) = (SamplePositions::default(), MaybeUninit::uninit());
        for (batch_index, out) in out.chunks_mut(BATCH_SIZE).enumerate() {
            for offset in (0..out.len()).step_by(LANES) {
                let (u, v) = positions(batch_index * BATCH_SIZE + offset);
                let (column, fraction_x) = self.split_position(u.mul_add(a, v.mul_add(b, x)), 0);
                let (row, fraction_y) = self.split_position(u.mul_add(c, v.mul_add(d, y)), 1);
                let index: u32x16<S> = (row * self.stride as i32 + column).bitcast();
                index
                    .min(self.max_index)
                    .store_slice(&mut batch.indices[offset..offset + LANES]);
                fraction_x.store_slice(&mut batch.fraction_x[offset..offset + LANES]);
                fraction_y.store_slice(&mut batch.fraction_y[offset..offset + LANES]);
            }
            // SAFETY: each index is either its initial 0 or was clamped to `max_index` above.
            let [above, below] = unsafe { self.gather_pairs(&batch.indices, &mut pairs) };
            for (part, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                let offset = part * LANES;
                let fraction_x = load(simd, &batch.fraction_x, offset);
                let upper = interpolate_pairs(simd, &above[offset..offset + LANES], fraction_x);
                let lower = interpolate_pairs(simd, &below[offset..offset + LANES], fraction_x);
                (lower - upper)
                    .mul_add(load(simd, &batch.fraction_y, offset), upper)
                    .store_slice(out);
            }
        }
    }

    /// Reads each cache line of a box, so that the misses overlap instead of stalling
    /// `gather_pairs` one at a time.
    #[inline(always)]
    fn prefetch_box(&self, center: [f32; 2], half_extent: [f32; 2]) {
        let pixel = |axis: usize, sign: f32| {
            let position =
                (center[axis] + sign * half_extent[axis]) * self.scale + self.translation[axis];
            position.min(self.max_position[axis]) as usize
        };
        let (left, right) = (pixel(0, -1.0) / LANES, pixel(0, 1.0) / LANES);
        let (top, bottom) = (pixel(1, -1.0), pixel(1, 1.0));
        let mut bits = 0;
        for cache_line in left..right + 1 {
            for y in top..bottom + 1 {
                bits |= self.data[y * self.stride + cache_line * LANES].to_bits();
            }
        }
        std::hint::black_box(bits);
    }

    /// Gathers the 2 × 2 neighborhood at each index. Scalar and out of line, because inserting and
    /// extracting vector lanes takes twice as long.
    ///
    /// # Safety
    ///
    /// Every element of `indices` must be at most `self.max_index`.
    #[inline(never)]
    unsafe fn gather_pairs<'b>(
        &self,
        indices: &[u32; BATCH_SIZE],
        pairs: &'b mut MaybeUninit<PixelPairs>,
    ) -> &'b [[[f32; 2]; BATCH_SIZE]; 2] {
        let out = pairs.as_mut_ptr().cast::<[f32; 2]>();
        // SAFETY: the caller guarantees `index <= max_index`, and `with_grid` that `max_index +
        // stride + 2 <= data.len()`, so both reads are in bounds. The loop initializes all `2 *
        // BATCH_SIZE` elements of `pairs`.
        unsafe {
            for (offset, &index) in indices.iter().enumerate() {
                let pair = self.data.as_ptr().add(index as usize);
                out.add(offset).write(pair.cast::<[f32; 2]>().read());
                out.add(BATCH_SIZE + offset)
                    .write(pair.add(self.stride).cast::<[f32; 2]>().read());
            }
            &pairs.assume_init_ref().0
        }
    }

    /// Fills `patch` so that its outermost samples lie at `center + frame * (±1, ±1)`.
    #[inline(always)]
    pub fn sample_patch<S: Simd, const SIDE: usize>(
        &self,
        simd: S,
        center: [f32; 2],
        frame: [f32; 4],
        patch: &mut Patch<SIDE>,
    ) {
        let [a, b, c, d] = frame.map(f32::abs);
        self.prefetch_box(center, [a + b, c + d]);
        let spacing = 2.0 / (SIDE - 1) as f32;
        self.fill(
            simd,
            center,
            frame,
            #[inline(always)]
            |offset| {
                let u = lane_indices(simd) + (offset % SIDE) as f32;
                let v = f32x16::splat(simd, (offset / SIDE) as f32);
                (u.mul_add(spacing, -1.0), v.mul_add(spacing, -1.0))
            },
            patch.0.as_flattened_mut(),
        );
    }
}

#[inline(always)]
fn interpolate_pairs<S: Simd>(simd: S, pairs: &[[f32; 2]], weight: f32x16<S>) -> f32x16<S> {
    let pairs = pairs.as_flattened();
    let (left, right) = load(simd, pairs, 0).deinterleave(load(simd, pairs, LANES));
    (right - left).mul_add(weight, left)
}

const BATCH_SIZE: usize = 128;

/// The upper pixel pair of every sample, then the lower pair. Left uninitialized, because zeroing
/// costs a third as much as gathering.
#[repr(align(64))]
struct PixelPairs([[[f32; 2]; BATCH_SIZE]; 2]);

/// For each sample, the index of its top-left pixel and its fractional offsets.
#[repr(align(64))]
struct SamplePositions {
    indices: [u32; BATCH_SIZE],
    fraction_x: [f32; BATCH_SIZE],
    fraction_y: [f32; BATCH_SIZE],
}

impl Default for SamplePositions {
    #[inline(always)]
    fn default() -> Self {
        Self {
            indices: [0; BATCH_SIZE],
            fraction_x: [0.0; BATCH_SIZE],
            fraction_y: [0.0; BATCH_SIZE],
        }
    }
}

/// A row-major square patch. `SIDE` is a multiple of [`LANES`].
#[repr(align(64))]
pub struct Patch<const SIDE: usize>(pub [[f32; SIDE]; SIDE]);

impl<const SIDE: usize> Default for Patch<SIDE> {
    fn default() -> Self {
        Self([[0.0; SIDE]; SIDE])
    }
}

impl<const SIDE: usize> Patch<SIDE> {
    /// 1-D Gaussian weights, zero at both ends. `sigma` is relative to half the side.
    pub fn make_gaussian_window(sigma: f32) -> [f32; SIDE] {
        let mut weights = [0.0; SIDE];
        for (offset, weight) in weights.iter_mut().enumerate().take(SIDE - 1).skip(1) {
            let position = (2 * offset) as f32 / (SIDE - 1) as f32 - 1.0;
            *weight = (-0.5 * (position / sigma).powi(2)).exp();
        }
        weights
    }

    /// Unscaled central differences along u and v for the samples starting at `(x, y)`. `y` is an
    /// interior row; the values for the first and last columns are invalid.
    #[inline(always)]
    pub fn compute_central_differences<S: Simd, V: SimdFloat<S, Element = f32>>(
        &self,
        simd: S,
        x: usize,
        y: usize,
    ) -> (V, V) {
        let neighborhood = &self.0.as_flattened()[(y - 1) * SIDE + x..][..2 * SIDE + V::LEN];
        (
            V::from_slice(simd, &neighborhood[SIDE + 1..][..V::LEN])
                - V::from_slice(simd, &neighborhood[SIDE - 1..][..V::LEN]),
            V::from_slice(simd, &neighborhood[2 * SIDE..])
                - V::from_slice(simd, &neighborhood[..V::LEN]),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Context;

    #[test]
    #[should_panic(expected = "fewer than 2 rows")]
    fn sampler_panics_if_height_exceeds_the_buffer() {
        let mut plane = Plane::new(8, 1);
        plane.height = 2;
        Sampler::new(&plane);
    }

    #[test]
    fn sample_patch_matches_bilinear_ramp_with_replicated_border() {
        let ramp = |x: f32, y: f32| 0.5 * x - y + 0.01 * x * y;
        let plane = Plane::from_fn(30, 20, |x, y| ramp(x as f32, y as f32));
        let sampler = Sampler::with_grid(&plane, [1.0, 0.5], 2.0);
        let (center, frame) = ([40.0, 12.0], [25.0, -9.0, 7.0, 30.0]);
        for context in Context::for_every_simd_level() {
            let mut patch = Patch::<32>::default();
            dispatch!(context.level(), simd => sampler.sample_patch(simd, center, frame, &mut patch));
            for (offset, sample) in patch.0.as_flattened().iter().enumerate() {
                let [u, v] = [offset % 32, offset / 32].map(|index| index as f32 / 15.5 - 1.0);
                let x = center[0] + frame[0] * u + frame[1] * v;
                let y = center[1] + frame[2] * u + frame[3] * v;
                let (column, row) = ((x - 1.0) / 2.0, (y - 0.5) / 2.0);
                let expected = ramp(column.clamp(0.0, 29.0), row.clamp(0.0, 19.0));
                assert!((sample - expected).abs() < 1e-4);
                assert!((sampler.at(x, y) - expected).abs() < 1e-4);
            }
        }
    }
}
