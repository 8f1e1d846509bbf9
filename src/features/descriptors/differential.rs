//! Rotation invariants of the Gaussian derivatives up to third order (Schmid and Mohr 1997).
//!
//! Up to powers of the gradient magnitude, these invariants are the derivatives in gauge
//! coordinates, along and across the gradient. That form is used here. It is linear in the image,
//! so noise affects all entries equally and the Euclidean distance replaces the Mahalanobis
//! distance.

use crate::error::Result;
use crate::features::Region;
use crate::features::region::{RegionSlot, for_each_region};
use crate::features::ring_pattern::{self, MomentKernels};
use crate::image::Pyramid;
use crate::runtime::Context;
use crate::simd::*;

const SCALE_COUNT: usize = 3;
const SCALE_RATIO: f32 = 0.5;
/// The σ of the coarsest scale, relative to the region's radius.
const SIGMA: f32 = 0.35;
/// Compensates for the lower energy of higher derivatives in natural images.
const GAIN_PER_ORDER: f32 = 1.3;
const ORDER: i32 = 3;
/// The order of each derivative. Order 0 is omitted for invariance to an intensity offset.
const ORDERS: [i32; 9] = [1, 1, 2, 2, 2, 3, 3, 3, 3];
pub const LENGTH: usize = SCALE_COUNT * ORDERS.len();

pub fn describe(
    context: &Context,
    pyramid: &Pyramid,
    regions: &[Region],
) -> Result<Vec<[f32; LENGTH]>> {
    let mut descriptors = vec![[0.0; LENGTH]; regions.len()];
    let derivatives = MomentKernels::new(ORDER, SIGMA);
    for_each_region(context, regions, &mut descriptors, |batch| {
        dispatch!(context.level(), simd => describe_batch(simd, pyramid, &derivatives, batch));
    })?;
    Ok(descriptors)
}

#[simd]
fn describe_batch<S: Simd>(
    simd: S,
    pyramid: &Pyramid,
    derivatives: &MomentKernels,
    batch: &mut [RegionSlot<[f32; LENGTH]>],
) {
    for (region, descriptor) in batch {
        let samples = ring_pattern::sample(simd, pyramid, region);
        let (u_kernel, v_kernel) = (&derivatives.0[1], &derivatives.0[2]);
        let mut region = region.aligned_with([
            ring_pattern::dot(simd, &samples, u_kernel),
            ring_pattern::dot(simd, &samples, v_kernel),
        ]);
        for jet in descriptor.as_chunks_mut::<{ ORDERS.len() }>().0 {
            let samples = ring_pattern::sample(simd, pyramid, &region);
            for ((entry, kernel), order) in jet.iter_mut().zip(&derivatives.0[1..]).zip(ORDERS) {
                *entry = ring_pattern::dot(simd, &samples, kernel) * GAIN_PER_ORDER.powi(order);
            }
            region.frame = region.scaled_frame(SCALE_RATIO);
        }
        let norm = descriptor
            .iter()
            .map(|entry| entry * entry)
            .sum::<f32>()
            .sqrt();
        **descriptor = descriptor.map(|entry| entry / norm.max(f32::MIN_POSITIVE));
    }
}
