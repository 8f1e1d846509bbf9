//! Generalized color moments of a normalized region (Tuytelaars and Van Gool 2004).
//!
//! Sampling in the region's frame normalizes the geometry. Standardizing each channel to mean 0 and
//! variance 1 removes its gain and offset, so every moment of the result is invariant.

use crate::error::Result;
use crate::features::Region;
use crate::features::region::{RegionSlot, for_each_region};
use crate::features::ring_pattern::{self, MomentKernels, POINT_COUNT, PatternValues, dot};
use crate::image::Pyramid;
use crate::runtime::Context;
use crate::simd::*;

const ORDER: i32 = 4;
/// The σ of the Gaussian window, relative to the region's radius.
const WINDOW_SIGMA: f32 = 0.5;
/// Products of channels are noisier than the channels.
const PRODUCT_WEIGHT: f32 = 0.45;
/// The number of moments of orders 1 to 2, and of orders 1 to 4.
const LOW_ORDER_COUNT: usize = 5;
const FULL_ORDER_COUNT: usize = 14;
pub const LENGTH: usize = FULL_ORDER_COUNT + 3 * LOW_ORDER_COUNT + 3;
/// A channel with a smaller standard deviation in a region is treated as constant.
const MIN_STD_DEV: f32 = 1e-5;

pub fn describe(
    context: &Context,
    channels: &[Pyramid; 3],
    regions: &[Region],
) -> Result<Vec<[f32; LENGTH]>> {
    let mut descriptors = vec![[0.0; LENGTH]; regions.len()];
    let moments = MomentKernels::new(ORDER, WINDOW_SIGMA);
    for_each_region(context, regions, &mut descriptors, |batch| {
        dispatch!(context.level(), simd => describe_batch(simd, channels, &moments, batch));
    })?;
    Ok(descriptors)
}

#[inline(always)]
fn map_points(value: impl Fn(usize) -> f32) -> PatternValues {
    let mut values = [0.0; POINT_COUNT];
    for (index, out) in values.iter_mut().enumerate() {
        *out = value(index);
    }
    values
}

#[inline(always)]
fn standardize<S: Simd>(simd: S, samples: PatternValues, window: &PatternValues) -> PatternValues {
    let mean = dot(simd, &samples, window);
    let std_dev = dot(
        simd,
        &map_points(|index| (samples[index] - mean).powi(2)),
        window,
    )
    .sqrt();
    let scale = if std_dev > MIN_STD_DEV {
        1.0 / std_dev
    } else {
        0.0
    };
    map_points(|index| (samples[index] - mean) * scale)
}

#[simd]
fn describe_batch<S: Simd>(
    simd: S,
    channels: &[Pyramid; 3],
    moments: &MomentKernels,
    batch: &mut [RegionSlot<[f32; LENGTH]>],
) {
    let (window, kernels) = (&moments.0[0], &moments.0[1..]);
    for (region, descriptor) in batch {
        let red = standardize(
            simd,
            ring_pattern::sample(simd, &channels[0], region),
            window,
        );
        let green = standardize(
            simd,
            ring_pattern::sample(simd, &channels[1], region),
            window,
        );
        let blue = standardize(
            simd,
            ring_pattern::sample(simd, &channels[2], region),
            window,
        );
        // The channels are strongly correlated, so they are converted to opponent colors.
        let intensity = map_points(|index| (red[index] + green[index] + blue[index]) / 3.0);
        let terms = [
            (intensity, &kernels[..FULL_ORDER_COUNT]),
            (
                map_points(|index| red[index] - green[index]),
                &kernels[..LOW_ORDER_COUNT],
            ),
            (
                map_points(|index| 0.5 * (red[index] + green[index]) - blue[index]),
                &kernels[..LOW_ORDER_COUNT],
            ),
            (
                map_points(|index| PRODUCT_WEIGHT * intensity[index] * intensity[index]),
                &kernels[..LOW_ORDER_COUNT],
            ),
            (
                map_points(|index| PRODUCT_WEIGHT * red[index] * green[index]),
                &moments.0[..1],
            ),
            (
                map_points(|index| PRODUCT_WEIGHT * green[index] * blue[index]),
                &moments.0[..1],
            ),
            (
                map_points(|index| PRODUCT_WEIGHT * blue[index] * red[index]),
                &moments.0[..1],
            ),
        ];
        let mut entries = descriptor.iter_mut();
        for (term, kernels) in &terms {
            for (kernel, entry) in kernels.iter().zip(&mut entries) {
                *entry = dot(simd, term, kernel);
            }
        }
    }
}
