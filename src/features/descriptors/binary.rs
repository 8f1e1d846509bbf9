//! Steered BRIEF, as in ORB (Rublee et al. 2011): 256 intensity comparisons.
//!
//! Unlike in ORB, the comparisons share 128 points on concentric rings (cf. BRISK, Leutenegger et
//! al. 2011), which needs a quarter of the reads of independent pairs.

use fearless_simd::u32x16;

use super::binary_pairs::PAIRS;
use crate::error::Result;
use crate::features::Region;
use crate::features::region::{RegionSlot, for_each_region};
use crate::features::ring_pattern::{self, POINT_COUNT};
use crate::image::{LANES, Pyramid, load, load_register, store_register, transpose};
use crate::runtime::Context;
use crate::simd::*;

pub const BYTE_COUNT: usize = PAIRS.len() / 8;

pub fn describe(
    context: &Context,
    pyramid: &Pyramid,
    regions: &[Region],
) -> Result<Vec<[u8; BYTE_COUNT]>> {
    let mut descriptors = vec![[0; BYTE_COUNT]; regions.len()];
    for_each_region(context, regions, &mut descriptors, |batch| {
        dispatch!(context.level(), simd => describe_batch(simd, pyramid, batch));
    })?;
    Ok(descriptors)
}

/// Processes 16 regions at a time, one per lane, so that each comparison is one vector operation.
#[simd]
fn describe_batch<S: Simd>(simd: S, pyramid: &Pyramid, batch: &mut [RegionSlot<[u8; BYTE_COUNT]>]) {
    let mut by_region = [[0.0; POINT_COUNT]; LANES];
    let mut by_point = [[0.0; LANES]; POINT_COUNT];
    for batch in batch.chunks_mut(LANES) {
        for (samples, (region, _)) in by_region.iter_mut().zip(&*batch) {
            *samples = ring_pattern::sample(simd, pyramid, region);
        }
        for (part, block) in by_point.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            transpose(
                simd,
                #[inline(always)]
                |region, point| load_register(simd, &by_region[region], part * LANES + point),
                #[inline(always)]
                |point, region, row| store_register::<S>(row, &mut block[point], region),
            );
        }
        for (word, pairs) in PAIRS.as_chunks::<32>().0.iter().enumerate() {
            let mut bits = u32x16::splat(simd, 0);
            for &[first, second] in pairs.iter().rev() {
                let is_less = load(simd, &by_point[usize::from(first) % POINT_COUNT], 0)
                    .simd_lt(load(simd, &by_point[usize::from(second) % POINT_COUNT], 0));
                bits += bits;
                bits = is_less.select(bits + 1, bits);
            }
            for ((_, descriptor), bits) in batch.iter_mut().zip(bits.to_array()) {
                descriptor[4 * word..][..4].copy_from_slice(&bits.to_le_bytes());
            }
        }
    }
}
