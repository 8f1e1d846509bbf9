//! The cumulative distribution of residuals, over radii a quarter of an octave apart.

use std::f64::consts::SQRT_2;

pub const BIN_COUNT: usize = 128;
pub const BINS_PER_OCTAVE: usize = 4;
/// The smallest radius is 2 to the minus this, and the largest is 8.
const MIN_RADIUS_OCTAVES: u32 = 29;

/// The upper edge of each bin. The last bin has all larger residuals too.
pub const RADII: [f64; BIN_COUNT] = {
    let (mut radii, mut bin) = ([0.0; BIN_COUNT], 0);
    while bin < BIN_COUNT {
        let first_octave = [1.224_744_871_391_589, SQRT_2, 1.732_050_807_568_877_2, 2.0];
        radii[bin] = first_octave[bin % 4] * (1u64 << (bin / 4)) as f64
            / (1u64 << MIN_RADIUS_OCTAVES) as f64;
        bin += 1;
    }
    radii
};

/// A bin is the exponent and the first mantissa bit of a squared residual.
#[inline(always)]
fn find_bin_of_square(square: f32) -> usize {
    const FIRST_BIN: u32 = (127 - 2 * MIN_RADIUS_OCTAVES) * 2;
    ((square.to_bits() >> 22).saturating_sub(FIRST_BIN) as usize).min(BIN_COUNT - 1)
}

pub fn find_bin(radius: f64) -> usize {
    find_bin_of_square((radius * radius) as f32)
}

/// Of a ball in the space of residuals, over that of the unit ball.
#[inline(always)]
pub fn compute_volume(radius: f64, dimensions: usize) -> f64 {
    match dimensions {
        1 => radius,
        2 => radius * radius,
        _ => radius * radius * radius,
    }
}

#[derive(Clone)]
pub struct ResidualHistogram {
    /// The total weight in each bin and those before it.
    pub counts: [f64; BIN_COUNT],
}

impl ResidualHistogram {
    /// Takes squared residuals with their weights.
    pub fn new(weighted_squares: impl Iterator<Item = (f32, f32)>) -> Self {
        // Consecutive residuals often share a bin; separate copies avoid waiting for each store.
        let mut copies = [[0.0f32; BIN_COUNT]; 4];
        for (index, (square, weight)) in weighted_squares.enumerate() {
            copies[index % 4][find_bin_of_square(square)] += weight;
        }
        let mut total = 0.0;
        let counts = std::array::from_fn(|bin| {
            total += f64::from(copies.iter().map(|copy| copy[bin]).sum::<f32>());
            total
        });
        Self { counts }
    }

    pub fn get_total(&self) -> f64 {
        self.counts[BIN_COUNT - 1]
    }

    /// The count up to `bin`, which may be past the end; the last bin's unbounded residuals are left out.
    pub fn count_up_to(&self, bin: usize) -> f64 {
        self.counts[bin.min(BIN_COUNT - 2)]
    }

    pub fn count_in_bin(&self, bin: usize) -> f64 {
        self.counts[bin] - if bin == 0 { 0.0 } else { self.counts[bin - 1] }
    }

    /// Interpolated within a bin.
    pub fn count_within(&self, radius: f64) -> f64 {
        let bin = find_bin(radius).clamp(1, BIN_COUNT - 2);
        let fraction = (RADII[bin] - radius) / (RADII[bin] - RADII[bin - 1]);
        self.counts[bin] - fraction.clamp(0.0, 1.0) * self.count_in_bin(bin)
    }

    pub fn find_first_occupied_bin(&self) -> usize {
        self.counts.partition_point(|&count| count <= 0.0)
    }

    /// The bins up to `last_bin` that hold a residual.
    pub fn iter_occupied_bins(&self, last_bin: usize) -> impl Iterator<Item = usize> {
        (self.find_first_occupied_bin()..=last_bin).filter(|&bin| self.count_in_bin(bin) > 0.0)
    }

    /// The radius that holds `count` more than a background of `density` per unit volume does, or
    /// the radius of `last_bin`.
    pub fn find_radius_of_excess(
        &self,
        count: f64,
        density: f64,
        dimensions: usize,
        last_bin: usize,
    ) -> f64 {
        let get_excess =
            |bin: usize| self.counts[bin] - density * compute_volume(RADII[bin], dimensions);
        let first_bin = self.counts.partition_point(|&within| within < count);
        match (first_bin..=last_bin).find(|&bin| get_excess(bin) >= count) {
            None => RADII[last_bin],
            Some(0) => RADII[0],
            Some(bin) => {
                let fraction = (get_excess(bin) - count) / (get_excess(bin) - get_excess(bin - 1));
                RADII[bin] - fraction * (RADII[bin] - RADII[bin - 1])
            }
        }
    }
}
