//! Affine shape adaptation: iterates a region's shape until its second-moment matrix is isotropic
//! (Baumberg 2000; Mikolajczyk and Schmid 2004). Position and scale are not re-estimated.

use fearless_simd::f32x16;

use super::Region;
use super::region::{RegionSlot, for_each_region};
use crate::error::Result;
use crate::image::{LANES, Patch, Pyramid, load};
use crate::runtime::Context;
use crate::simd::*;

const SIDE: usize = 32;
/// The integration and differentiation scales, relative to the region's radius.
const INTEGRATION_SIGMA: f32 = 0.4;
const DERIVATIVE_SIGMA: f32 = 0.08;
const MAX_ITERATIONS: usize = 12;
const MAX_AXIS_RATIO: f32 = 6.0;
/// The iteration has converged when (λ₁ - λ₂) / (λ₁ + λ₂) of the second-moment matrix is below
/// this.
const MAX_ANISOTROPY: f32 = 0.1;

/// Returns the regions whose adaptation converges, with the adapted shape and their original area.
pub fn adapt(context: &Context, pyramid: &Pyramid, regions: &[Region]) -> Result<Vec<Region>> {
    let mut adapted = vec![None; regions.len()];
    for_each_region(context, regions, &mut adapted, |batch| {
        dispatch!(context.level(), simd => adapt_batch(simd, pyramid, batch));
    })?;
    Ok(adapted.into_iter().flatten().collect())
}

#[simd]
fn adapt_batch<S: Simd>(simd: S, pyramid: &Pyramid, batch: &mut [RegionSlot<Option<Region>>]) {
    let window = Patch::<SIDE>::make_gaussian_window(INTEGRATION_SIGMA);
    let mut patch = Patch::<SIDE>::default();
    for (initial, adapted) in batch {
        let sampler = pyramid.sampler(DERIVATIVE_SIGMA * initial.radius());
        let mut region = **initial;
        for _ in 0..MAX_ITERATIONS {
            sampler.sample_patch(simd, region.center, region.frame, &mut patch);
            let [uu, uv, vv] = compute_second_moment_matrix(simd, &patch, &window);
            // The inverse square root of the matrix, scaled to a determinant of 1.
            let sqrt_determinant = (uu * vv - uv * uv).sqrt();
            let scale = 1.0 / (sqrt_determinant * (uu + vv + 2.0 * sqrt_determinant)).sqrt();
            region = region.transformed(
                [vv + sqrt_determinant, -uv, -uv, uu + sqrt_determinant].map(|entry| entry * scale),
            );
            if !(..MAX_AXIS_RATIO).contains(&region.axis_ratio()) {
                break;
            }
            if (uu - vv).hypot(2.0 * uv) < MAX_ANISOTROPY * (uu + vv) {
                **adapted = Some(region);
                break;
            }
        }
    }
}

#[inline(always)]
fn compute_second_moment_matrix<S: Simd>(
    simd: S,
    patch: &Patch<SIDE>,
    window: &[f32; SIDE],
) -> [f32; 3] {
    let [mut uu, mut uv, mut vv] = [f32x16::splat(simd, 0.0); 3];
    for y in 1..SIDE - 1 {
        for x in (0..SIDE).step_by(LANES) {
            let (du, dv) = patch.compute_central_differences::<S, f32x16<S>>(simd, x, y);
            let weight = load(simd, window, x) * window[y];
            uu = (du * weight).mul_add(du, uu);
            uv = (du * weight).mul_add(dv, uv);
            vv = (dv * weight).mul_add(dv, vv);
        }
    }
    [uu.reduce_sum(), uv.reduce_sum(), vv.reduce_sum()]
}
