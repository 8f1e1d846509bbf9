//! Uniform and PROSAC (Chum and Matas 2005) sampling of distinct data points, `BLOCK` samples at a
//! time.

use crate::ransac::config::CONFIG;
use crate::ransac::model::SampleBatch;
use crate::runtime::{Context, Random};
use crate::simd::dispatch;
use crate::simd::table::BLOCK;

/// Draws `slot_count` distinct data points from a prefix of `order`.
#[derive(Clone, Copy)]
pub struct Sampler<'a> {
    pub order: &'a [u32],
    /// The length of that prefix, for each of `BLOCK` samples.
    pub subset_sizes: [u32; BLOCK],
    pub slot_count: usize,
}

impl<'a> Sampler<'a> {
    pub fn new_uniform(order: &'a [u32], slot_count: usize) -> Self {
        let subset_sizes = [order.len() as u32; BLOCK];
        Self {
            order,
            subset_sizes,
            slot_count,
        }
    }

    /// Unlike PROSAC's schedule, the subsets grow geometrically across every `BLOCK` samples, from
    /// a few top-ranked data points to all. The smallest grows with `progress`, to all at 1.
    pub fn new_prosac(order: &'a [u32], slot_count: usize, progress: f64) -> Self {
        let point_count = order.len() as f64;
        let min_size =
            ((3 * slot_count).max(CONFIG.min_prosac_subset_size) as f64).min(point_count);
        let ratio = (min_size / point_count).powf((1.0 - progress).max(0.0) / (BLOCK - 1) as f64);
        let (mut subset_sizes, mut subset_size) = ([0; BLOCK], point_count);
        for entry in subset_sizes.iter_mut().rev() {
            *entry = (subset_size + 0.5) as u32;
            subset_size *= ratio;
        }
        Self {
            order,
            subset_sizes,
            slot_count,
        }
    }

    /// Floyd's algorithm: every subset is equally likely, and no draw is repeated.
    #[inline(always)]
    fn draw_indices(&self, random: &mut Random, picks: &mut [[u32; BLOCK]]) {
        for slot in 0..self.slot_count {
            let key = random.next_u64();
            let (mut pick, mut fallback) = ([0; BLOCK], [0; BLOCK]);
            for lane in 0..BLOCK {
                let mut bits = (key as u32).wrapping_add((lane as u32).wrapping_mul(0x9e37_79b9));
                bits = (bits ^ (bits >> 16)).wrapping_mul(0x7feb_352d) ^ (key >> 32) as u32;
                bits = (bits ^ (bits >> 15)).wrapping_mul(0x846c_a68b);
                fallback[lane] = self.subset_sizes[lane] - (self.slot_count - slot) as u32;
                pick[lane] = ((u64::from(bits) * u64::from(fallback[lane] + 1)) >> 32) as u32;
            }
            for earlier in &picks[..slot] {
                for lane in 0..BLOCK {
                    pick[lane] = if pick[lane] == earlier[lane] {
                        fallback[lane]
                    } else {
                        pick[lane]
                    };
                }
            }
            picks[slot] = pick;
        }
        // There is then one subset, but a solver's rounding depends on the order too.
        if self.order.len() == self.slot_count {
            let mut order: Vec<u32> = (0..self.slot_count as u32).collect();
            for lane in 0..BLOCK {
                random.shuffle(&mut order);
                for (pick, &position) in picks.iter_mut().zip(&order) {
                    pick[lane] = position;
                }
            }
        }
        for pick in picks.as_flattened_mut() {
            *pick = self.order[*pick as usize];
        }
    }
}

/// `count` samples, each with data points from every one of `samplers`.
pub fn draw_samples(
    context: &Context,
    samplers: &[Sampler],
    count: usize,
    random: &mut Random,
) -> SampleBatch {
    let size: usize = samplers.iter().map(|sampler| sampler.slot_count).sum();
    let mut indices = vec![[0; BLOCK]; count.div_ceil(BLOCK) * size];
    dispatch!(context.level(), _ => {
        for batch in indices.chunks_exact_mut(size) {
            let mut start = 0;
            for sampler in samplers {
                sampler.draw_indices(random, &mut batch[start..start + sampler.slot_count]);
                start += sampler.slot_count;
            }
        }
    });
    SampleBatch {
        sample_count: count,
        indices,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draw_samples_gives_every_subset_equal_frequency() {
        for context in Context::for_every_simd_level() {
            let order = [0, 1, 2, 3, 4, 5];
            let samplers = [Sampler::new_uniform(&order, 3)];
            let samples = draw_samples(&context, &samplers, 40_000, &mut Random::new(1, 2));
            let mut counts = [0i32; 64];
            for batch in samples.indices.chunks(3) {
                for lane in 0..BLOCK {
                    counts[batch.iter().fold(0, |set, slot| set | 1 << slot[lane])] += 1;
                }
            }
            for (set, count) in counts.into_iter().enumerate() {
                let expected = if set.count_ones() == 3 { 2000 } else { 0 };
                assert!(
                    (count - expected).abs() <= expected / 10,
                    "{set:b}: {count}"
                );
            }
        }
    }
}
