//! Orientation assignment, by gradient histogram (Lowe 2004) or intensity centroid (Rosin 1999).

use std::f32::consts::TAU;

use fearless_simd::{f32x16, i32x16};

use super::Region;
use super::corners;
use super::region::{RegionSlot, for_each_region};
use crate::error::Result;
use crate::image::{LANES, Patch, Plane, Pyramid, lane_indices, load, make_gaussian_kernel};
use crate::runtime::Context;
use crate::simd::*;

const SIDE: usize = 16;
/// The patch's half side and the smoothing σ, relative to the region's radius.
const PATCH_SCALE: f32 = 0.7;
const SMOOTHING_SIGMA: f32 = 0.115;
/// The σ of the Gaussian window, relative to the patch's half side.
const WINDOW_SIGMA: f32 = 0.4;
const BIN_COUNT: usize = 64;
/// The smoothing σ of the histogram, in bins.
const HISTOGRAM_SIGMA: f32 = 2.0;
/// A second peak is kept if it exceeds this fraction of the highest.
const SECOND_PEAK_RATIO: f32 = 0.8;

/// The magnitude of each vector, and its angle in units of 45° in [-4, 4], accurate to 0.01°.
#[inline(always)]
pub fn to_polar<S: Simd, V: SimdFloat<S, Element = f32>>(x: V, y: V) -> (V, V) {
    let (abs_x, abs_y) = (x.abs(), y.abs());
    let tangent = abs_x.min(abs_y) / abs_x.max(abs_y).max(f32::MIN_POSITIVE);
    let squared = tangent * tangent;
    let series = squared.mul_add(-0.049_64, 0.186_23);
    let angle = tangent
        * series
            .mul_add(squared, -0.408_93)
            .mul_add(squared, 1.272_24);
    let angle = abs_y.simd_gt(abs_x).select(-angle + 2.0, angle);
    let angle = x.simd_lt(0.0).select(-angle + 4.0, angle);
    (x.mul_add(x, y * y).sqrt(), angle.copysign(y))
}

/// Rotates each region to its dominant gradient orientation. A region with a second peak above
/// `SECOND_PEAK_RATIO` is returned once per peak.
pub fn assign_by_gradient_histogram(
    context: &Context,
    pyramid: &Pyramid,
    regions: &[Region],
) -> Result<Vec<Region>> {
    let mut oriented = vec![[None; 2]; regions.len()];
    let (window, taps) = (
        Patch::<SIDE>::make_gaussian_window(WINDOW_SIGMA),
        make_gaussian_kernel(HISTOGRAM_SIGMA),
    );
    for_each_region(context, regions, &mut oriented, |batch| {
        dispatch!(context.level(), simd => orient_batch_by_gradients(simd, pyramid, &window, &taps, batch));
    })?;
    Ok(oriented.into_iter().flatten().flatten().collect())
}

#[simd]
fn orient_batch_by_gradients<S: Simd>(
    simd: S,
    pyramid: &Pyramid,
    window: &[f32; SIDE],
    taps: &[f32],
    batch: &mut [RegionSlot<[Option<Region>; 2]>],
) {
    let mut patch = Patch::<SIDE>::default();
    for (region, oriented) in batch {
        let sampler = pyramid.sampler(SMOOTHING_SIGMA * region.radius());
        sampler.sample_patch(
            simd,
            region.center,
            region.scaled_frame(PATCH_SCALE),
            &mut patch,
        );
        let histogram = smooth_histogram(
            simd,
            &compute_orientation_histogram(simd, &patch, window),
            taps,
        );
        **oriented = [None; 2];
        for (slot, angle) in oriented
            .iter_mut()
            .zip(find_dominant_orientations(simd, &histogram))
        {
            *slot = angle.map(|angle| region.rotated([angle.cos(), angle.sin()]));
        }
    }
}

#[inline(always)]
fn compute_orientation_histogram<S: Simd>(
    simd: S,
    patch: &Patch<SIDE>,
    window: &[f32; SIDE],
) -> [f32; BIN_COUNT] {
    let (mut bins, mut weights) = ([[0; SIDE]; SIDE - 2], [[0.0; SIDE]; SIDE - 2]);
    for y in 1..SIDE - 1 {
        let (du, dv) = patch.compute_central_differences::<S, f32x16<S>>(simd, 0, y);
        let (magnitude, angle) = to_polar::<S, _>(du, dv);
        let bin: i32x16<S> = angle
            .mul_add((BIN_COUNT / 8) as f32, BIN_COUNT as f32 + 0.5)
            .to_int();
        bin.store_array(&mut bins[y - 1]);
        (magnitude * load(simd, window, 0) * window[y]).store_array(&mut weights[y - 1]);
    }
    let mut histogram = [0.0; BIN_COUNT];
    for (bins, weights) in bins.iter().zip(&weights) {
        for x in 1..SIDE - 1 {
            histogram[bins[x] as usize % BIN_COUNT] += weights[x];
        }
    }
    histogram
}

/// Smooths the circular histogram, and repeats it three times so that indices need no wrapping.
#[inline(always)]
fn smooth_histogram<S: Simd>(
    simd: S,
    histogram: &[f32; BIN_COUNT],
    taps: &[f32],
) -> [[f32; BIN_COUNT]; 3] {
    let repeated = [*histogram; 3];
    let repeated = repeated.as_flattened();
    let mut smoothed = [0.0; BIN_COUNT];
    for (part, out) in smoothed.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let index = BIN_COUNT + part * LANES;
        let mut sum = load(simd, repeated, index) * taps[0];
        for (offset, &tap) in taps.iter().enumerate().skip(1) {
            sum +=
                (load(simd, repeated, index - offset) + load(simd, repeated, index + offset)) * tap;
        }
        sum.store_slice(out);
    }
    [smoothed; 3]
}

/// The angles in radians of the highest peak, and of the second if above `SECOND_PEAK_RATIO`.
#[inline(always)]
fn find_dominant_orientations<S: Simd>(
    simd: S,
    histogram: &[[f32; BIN_COUNT]; 3],
) -> [Option<f32>; 2] {
    let histogram = histogram.as_flattened();
    let mut peak_mask = 0;
    for bin in (0..BIN_COUNT).step_by(LANES) {
        let center_value = load(simd, histogram, BIN_COUNT + bin);
        let rises = center_value.simd_gt(load(simd, histogram, BIN_COUNT + bin - 1));
        peak_mask |= (rises & center_value.simd_ge(load(simd, histogram, BIN_COUNT + bin + 1)))
            .to_bitmask()
            << bin;
    }
    let mut best = [(0.0, 0); 2];
    while peak_mask != 0 {
        let index = BIN_COUNT + peak_mask.trailing_zeros() as usize;
        peak_mask &= peak_mask - 1;
        if histogram[index] > best[0].0 {
            best = [(histogram[index], index), best[0]];
        } else if histogram[index] > best[1].0 {
            best[1] = (histogram[index], index);
        }
    }
    best.map(|(height, index)| {
        (height > SECOND_PEAK_RATIO * best[0].0).then(|| {
            let (left_difference, right_difference) =
                (height - histogram[index - 1], height - histogram[index + 1]);
            ((index - BIN_COUNT) as f32
                + 0.5 * (left_difference - right_difference) / (left_difference + right_difference))
                * (TAU / BIN_COUNT as f32)
        })
    })
}

/// Rotates upright regions toward their intensity centroid, as ORB does. The centroid is taken over
/// a radius of 16 pixels in the layer nearest to the region's scale.
pub fn assign_by_intensity_centroid(
    context: &Context,
    pyramid: &Pyramid,
    regions: &[Region],
) -> Result<Vec<Region>> {
    let mut oriented = regions.to_vec();
    for_each_region(context, regions, &mut oriented, |batch| {
        dispatch!(context.level(), simd => orient_batch_by_centroid(simd, pyramid, batch));
    })?;
    Ok(oriented)
}

#[simd]
fn orient_batch_by_centroid<S: Simd>(simd: S, pyramid: &Pyramid, batch: &mut [RegionSlot<Region>]) {
    for (region, oriented) in batch {
        let layer = &pyramid.layers[pyramid
            .find_nearest_layer(region.radius() * corners::DERIVATIVE_SIGMA / LANES as f32)];
        **oriented = region.aligned_with(compute_first_moments(
            simd,
            &layer.plane,
            layer.to_layer(region.center),
        ));
    }
}

/// The first intensity moments about `(x, y)`, with weights that fall to zero at 16 pixels.
#[inline(always)]
fn compute_first_moments<S: Simd>(simd: S, plane: &Plane, [x, y]: [f32; 2]) -> [f32; 2] {
    let (column, row) = (
        (x as usize).min(plane.width - 1),
        (y as usize).min(plane.height - 1),
    );
    let (center_value, zero) = (plane.at(column, row), f32x16::splat(simd, 0.0));
    let left = column.saturating_sub(LANES - 1);
    let (mut moment_x, mut moment_y) = (zero, zero);
    for start in [left, left + LANES] {
        let columns = lane_indices(simd) + start as f32;
        let inside = columns.simd_lt(plane.width as f32);
        let u = (columns - x) * (1.0 / LANES as f32);
        let (max_squared_v, mut sums) = (-u * u + 1.0, zero);
        // The layer is smoothed, so sampling only its even rows suffices.
        for row in (row.saturating_sub(LANES - 1).next_multiple_of(2)
            ..(row + LANES + 1).min(plane.height))
            .step_by(2)
        {
            let v = (row as f32 - y) * (1.0 / LANES as f32);
            let falloff = (max_squared_v - v * v).max(0.0);
            let value = inside.select(load(simd, plane.row(row), start) - center_value, zero);
            let weighted = (value * falloff) * (falloff * falloff);
            (sums, moment_y) = (sums + weighted, weighted.mul_add(v, moment_y));
        }
        moment_x = sums.mul_add(u, moment_x);
    }
    [moment_x.reduce_sum(), moment_y.reduce_sum()]
}
