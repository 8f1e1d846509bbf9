//! Repeatable random numbers.

/// A SplitMix64 generator. Give each task its own stream, so that threads cannot change a draw.
#[derive(Clone, Debug)]
pub struct Random(u64);

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline]
fn mix_bits(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

impl Random {
    #[inline]
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(mix_bits(mix_bits(seed.wrapping_add(GOLDEN_RATIO)) ^ stream))
    }

    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_RATIO);
        mix_bits(self.0)
    }

    /// Uniform in `0..bound`.
    #[inline]
    pub fn next_index(&mut self, bound: usize) -> usize {
        ((u128::from(self.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Uniform in `[0, 1)`.
    #[inline]
    pub fn next_uniform(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Standard normal.
    pub fn next_normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.next_uniform()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.next_uniform()).cos()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.next_index(last + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn next_index_is_uniform_across_consecutive_streams() {
        let mut counts = [0i32; 10];
        for stream in 0..10_000 {
            counts[Random::new(0, stream).next_index(10)] += 1;
        }
        assert!(counts.iter().all(|count| (count - 1000).abs() < 120));
    }
}
