//! Affine regions, and parallel iteration over them.

use crate::error::Result;
use crate::runtime::Context;

const REGIONS_PER_TASK: usize = 64;

/// The part of the image at `center + frame * (u, v)`, for `u` and `v` from -1 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    pub center: [f32; 2],
    /// The local affine frame: a row-major 2 × 2 matrix with a positive determinant.
    pub frame: [f32; 4],
    /// Higher is stronger; never negative.
    pub response: f32,
}

impl Region {
    #[inline(always)]
    pub fn upright(center: [f32; 2], radius: f32, response: f32) -> Self {
        Self {
            center,
            frame: [radius, 0.0, 0.0, radius],
            response,
        }
    }

    /// The radius of the disc that has the area of the frame's ellipse.
    #[inline(always)]
    pub fn radius(&self) -> f32 {
        let [a, b, c, d] = self.frame;
        (a * d - b * c).sqrt()
    }

    /// The ratio of the major to the minor axis of the frame's ellipse.
    pub fn axis_ratio(&self) -> f32 {
        let [a, b, c, d] = self.frame;
        let length = |x: f32, y: f32| (x * x + y * y).sqrt();
        let (conformal, anticonformal) = (length(a + d, c - b), length(a - d, c + b));
        (conformal + anticonformal) / (conformal - anticonformal)
    }

    #[inline(always)]
    pub fn scaled_frame(&self, factor: f32) -> [f32; 4] {
        let [a, b, c, d] = self.frame;
        [a * factor, b * factor, c * factor, d * factor]
    }

    /// The region with its frame right-multiplied by a row-major 2 × 2 matrix.
    #[inline(always)]
    pub fn transformed(&self, [p, q, r, s]: [f32; 4]) -> Self {
        let [a, b, c, d] = self.frame;
        Self {
            frame: [a * p + b * r, a * q + b * s, c * p + d * r, c * q + d * s],
            ..*self
        }
    }

    /// The region rotated so that its `u` axis points along a unit vector in patch coordinates.
    #[inline(always)]
    pub fn rotated(&self, [cos, sin]: [f32; 2]) -> Self {
        self.transformed([cos, -sin, sin, cos])
    }

    /// [`Self::rotated`] for a vector of any length; a near-zero vector leaves the region
    /// unchanged.
    #[inline(always)]
    pub fn aligned_with(&self, [u, v]: [f32; 2]) -> Self {
        let length = (u * u + v * v).sqrt();
        if length > 1e-12 {
            self.rotated([u / length, v / length])
        } else {
            *self
        }
    }
}

/// A region and its output slot.
pub type RegionSlot<'a, T> = (&'a Region, &'a mut T);

/// Runs `task` across threads on batches of regions, each paired with its own slot.
///
/// Regions of similar scale are visited from top to bottom, for cache locality.
pub fn for_each_region<T: Send>(
    context: &Context,
    regions: &[Region],
    slots: &mut [T],
    task: impl Fn(&mut [RegionSlot<T>]) + Sync,
) -> Result<()> {
    let mut slots: Vec<Option<&mut T>> = slots.iter_mut().map(Some).collect();
    let mut batch: Vec<RegionSlot<T>> = sort_by_scale_and_row(regions)
        .into_iter()
        .filter_map(|index| Some((&regions[index], slots[index].take()?)))
        .collect();
    context.for_each(batch.chunks_mut(REGIONS_PER_TASK), |batch| {
        task(batch);
        Ok(())
    })
}

/// A counting sort by size, in quarter octaves, and then by `y`.
fn sort_by_scale_and_row(regions: &[Region]) -> Vec<usize> {
    const BAND_COUNT: usize = 32;
    const SCALE_COUNT: usize = 32;
    let max_y = regions
        .iter()
        .fold(1.0, |y, region| region.center[1].max(y));
    let key = |region: &Region| {
        let scale = (region.radius().to_bits() >> 21) as usize % SCALE_COUNT;
        scale * BAND_COUNT + (region.center[1] / max_y * (BAND_COUNT - 1) as f32) as usize
    };
    let keys: Vec<usize> = regions.iter().map(key).collect();
    let mut starts = [0; SCALE_COUNT * BAND_COUNT + 1];
    keys.iter().for_each(|key| starts[key + 1] += 1);
    (1..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
    let mut order = vec![0; regions.len()];
    for (index, &key) in keys.iter().enumerate() {
        order[starts[key]] = index;
        starts[key] += 1;
    }
    order
}
