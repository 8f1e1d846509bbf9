//! Intensity-based regions (Tuytelaars and Van Gool 2004): ellipses around intensity extrema.
//!
//! On each ray from an extremum, the boundary point maximizes |I(t) - I₀| divided by its mean over
//! [0, t]. That point is affine covariant.

use std::f32::consts::TAU;
use std::ops::Range;

use fearless_simd::f32x16;

use super::Region;
use super::extrema::{
    Quadratic, RowWindow, find_marked_columns, is_local_max, is_local_min, scan_bands,
};
use super::region::{RegionSlot, for_each_region};
use super::select::{self, DetectionArea};
use crate::error::Result;
use crate::image::{LANES, Layer, Pyramid, load};
use crate::runtime::Context;
use crate::simd::*;

const RAY_COUNT: usize = 32;
/// Samples per ray, one layer pixel apart.
const RAY_LENGTH: usize = 24;
const BORDER: usize = 3;
/// The mean difference is clamped from below to `RELATIVE_FLOOR` times the ray's maximum difference
/// plus `ABSOLUTE_FLOOR`. Otherwise small differences next to the extremum would maximize the
/// ratio.
const RELATIVE_FLOOR: f32 = 0.1;
const ABSOLUTE_FLOOR: f32 = 0.002;
/// The ratio of the measurement region to the ellipse fitted to the boundary.
const MEASUREMENT_SCALE: f32 = 2.5;

/// Detects regions from at most `max_seeds` extrema per layer.
pub fn detect(
    context: &Context,
    pyramid: &Pyramid,
    area: &DetectionArea,
    max_seeds: usize,
) -> Result<Vec<Region>> {
    let angles: [f32; RAY_COUNT] = std::array::from_fn(|ray| TAU * ray as f32 / RAY_COUNT as f32);
    let directions = [angles.map(f32::cos), angles.map(f32::sin)];
    let mut regions = Vec::new();
    for layer in &pyramid.layers {
        let seeds = scan_bands(context, &layer.plane, BORDER, 0, |rows, _, extrema| {
            dispatch!(context.level(), simd => find_extrema(simd, layer, rows, extrema));
        })?;
        let seeds = select::select_bucketed(context, &seeds, area, max_seeds)?;
        let mut seed_regions = vec![None; seeds.len()];
        for_each_region(context, &seeds, &mut seed_regions, |batch| {
            dispatch!(context.level(), simd => grow_batch(simd, layer, &directions, batch));
        })?;
        regions.extend(seed_regions.into_iter().flatten());
    }
    Ok(regions)
}

/// Appends each extremum as the disc that its rays cover. The response is the absolute Laplacian.
#[simd]
fn find_extrema<S: Simd>(simd: S, layer: &Layer, rows: Range<usize>, extrema: &mut Vec<Region>) {
    let plane = &layer.plane;
    let end = plane.width - BORDER;
    let mut bitmask_words = Vec::new();
    for y in rows {
        let window: RowWindow = [plane.row(y - 1), plane.row(y), plane.row(y + 1)];
        for x in find_marked_columns::<S>(
            BORDER..end,
            &mut bitmask_words,
            #[inline(always)]
            |x| is_local_max(simd, window, x) | is_local_min(simd, window, x),
        ) {
            let fit = Quadratic::fit(window, x);
            let [dx, dy] = fit.compute_extremum_offset();
            let center = layer.to_image([x as f32 + dx, y as f32 + dy]);
            let laplacian = (fit.hessian[0] + fit.hessian[2]).abs();
            extrema.push(Region::upright(
                center,
                RAY_LENGTH as f32 * layer.step,
                laplacian,
            ));
        }
    }
}

#[simd]
fn grow_batch<S: Simd>(
    simd: S,
    layer: &Layer,
    directions: &[[f32; RAY_COUNT]; 2],
    batch: &mut [RegionSlot<Option<Region>>],
) {
    let sampler = layer.sampler();
    let mut samples = [[0.0; RAY_COUNT]; RAY_LENGTH];
    for (seed, seed_regions) in batch {
        sampler.fill(
            simd,
            seed.center,
            seed.frame,
            #[inline(always)]
            |offset| {
                let (ray, radius) = (
                    offset % RAY_COUNT,
                    (offset / RAY_COUNT) as f32 / RAY_LENGTH as f32,
                );
                (
                    load(simd, &directions[0], ray) * radius,
                    load(simd, &directions[1], ray) * radius,
                )
            },
            samples.as_flattened_mut(),
        );
        let (mut lengths, mut contrasts) = ([0.0; RAY_COUNT], [0.0; RAY_COUNT]);
        for ray in (0..RAY_COUNT).step_by(LANES) {
            let (length, contrast) = find_ray_boundaries(simd, &samples, ray);
            length.store_slice(&mut lengths[ray..ray + LANES]);
            contrast.store_slice(&mut contrasts[ray..ray + LANES]);
        }
        **seed_regions = fit_ellipse(seed, directions, &lengths, &contrasts);
    }
}

/// For 16 rays, the distance to the boundary in samples and the intensity difference there.
#[inline(always)]
fn find_ray_boundaries<S: Simd>(
    simd: S,
    samples: &[[f32; RAY_COUNT]; RAY_LENGTH],
    ray: usize,
) -> (f32x16<S>, f32x16<S>) {
    let zero = f32x16::splat(simd, 0.0);
    let [
        mut total,
        mut max_difference,
        mut max_ratio,
        mut length,
        mut contrast,
    ] = [zero; 5];
    for row in samples {
        max_difference = max_difference.max((load(simd, row, ray) - samples[0][0]).abs());
    }

    let floor = max_difference.mul_add(RELATIVE_FLOOR, ABSOLUTE_FLOOR);
    for (step, row) in samples.iter().enumerate().skip(1) {
        let difference = (load(simd, row, ray) - samples[0][0]).abs();
        let mean = difference.mul_add(0.5, total) * (1.0 / step as f32);
        total += difference;
        let ratio = difference / mean.max(floor);
        let is_better = ratio.simd_gt(max_ratio);
        max_ratio = max_ratio.max(ratio);
        length = is_better.select(f32x16::splat(simd, step as f32), length);
        contrast = is_better.select(difference, contrast);
    }
    (length, contrast)
}

/// The ellipse with the second moments of the boundary, scaled by `MEASUREMENT_SCALE`.
fn fit_ellipse(
    seed: &Region,
    directions: &[[f32; RAY_COUNT]; 2],
    lengths: &[f32; RAY_COUNT],
    contrasts: &[f32; RAY_COUNT],
) -> Option<Region> {
    let [
        mut area,
        mut x,
        mut y,
        mut xx,
        mut xy,
        mut yy,
        mut roughness,
    ] = [0.0; 7];
    for ray in 0..RAY_COUNT {
        // A median of three suppresses a single ray that passes through a gap in the boundary.
        let [before, current, after] =
            [RAY_COUNT - 1, 0, 1].map(|side| lengths[(ray + side) % RAY_COUNT]);
        let length = current.max(before.min(after)).min(before.max(after));
        roughness += (current - after).abs() / (current + after + 1.0);
        let (u, v, sector_area) = (
            length * directions[0][ray],
            length * directions[1][ray],
            length * length,
        );
        area += sector_area;
        (x, y) = (x + sector_area * u, y + sector_area * v);
        (xx, xy, yy) = (
            xx + sector_area * u * u,
            xy + sector_area * u * v,
            yy + sector_area * v * v,
        );
    }
    let (x, y) = (x / area * (2.0 / 3.0), y / area * (2.0 / 3.0));
    let (xx, xy, yy) = (
        0.5 * xx / area - x * x,
        0.5 * xy / area - x * y,
        0.5 * yy / area - y * y,
    );
    let sqrt_determinant = (xx * yy - xy * xy).sqrt();
    // An ellipse's semi-axes are twice the square roots of its moments.
    let scale =
        MEASUREMENT_SCALE * 2.0 / (xx + yy + 2.0 * sqrt_determinant).sqrt() / RAY_LENGTH as f32;
    let step = seed.frame[0] / RAY_LENGTH as f32;
    let region = Region {
        center: [seed.center[0] + step * x, seed.center[1] + step * y],
        response: contrasts.iter().sum::<f32>() / RAY_COUNT as f32 / (roughness + 1.0).powi(2),
        ..seed.transformed(
            [xx + sqrt_determinant, xy, xy, yy + sqrt_determinant].map(|entry| entry * scale),
        )
    };
    (sqrt_determinant > 0.1).then_some(region)
}
