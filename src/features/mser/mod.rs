//! Maximally stable extremal regions (Matas et al. 2002), as ellipses.
//!
//! The component tree is built by union-find over sorted pixels. The linear-time flood fill (Nistér
//! and Stewénius 2008) mispredicts several branches per pixel. Here the 3×3 neighborhood classifies
//! each pixel in advance as starting, extending or possibly merging components, so the common case
//! is branch-free.

mod components;
mod moments;
mod options;
mod order;
mod stability;
#[cfg(test)]
mod tests;

use crate::error::{Error, Result};
use crate::runtime::Context;
use components::Components;
pub use options::Options;
use order::SortedPixels;
use stability::Branches;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    /// `(x, y)`, with pixel centers at integers.
    pub center: [f32; 2],
    /// The symmetric map from the unit disc to the ellipse that has the region's second moments.
    pub frame: [[f32; 2]; 2],
    /// One minus the variation: 1 for a region that does not grow at all.
    pub stability: f32,
    /// Whether the region is brighter than its boundary.
    pub bright: bool,
}

impl Region {
    /// A region clipped by the image border is not covariant.
    fn is_inside_image(&self, width: usize, height: usize) -> bool {
        [width, height].into_iter().enumerate().all(|(axis, size)| {
            let (center, [a, b]) = (self.center[axis], self.frame[axis]);
            a.hypot(b) < center.min(size as f32 - 1.0 - center)
        })
    }
}

/// Detects the dark, then the bright, 4-connected regions of a row-major grayscale image.
pub fn detect(
    context: &Context,
    pixels: &[u8],
    width: usize,
    height: usize,
    options: &Options,
) -> Result<Vec<Region>> {
    assert_eq!(pixels.len(), width * height);
    if (width + 2) * (height + 2) > order::MAX_PIXELS {
        return Err(Error::Invalid(format!(
            "image of {width}×{height} pixels is too large for MSER"
        )));
    }
    if pixels.is_empty() {
        return Ok(Vec::new());
    }
    let smoothed = smooth_binomial(pixels, width, height);
    let polarities = context.map(2, |polarity| {
        let bright = polarity == 1;
        let order = SortedPixels::new(context, &smoothed, width, bright)?;
        sweep_thresholds(context, &order, options, bright)
    })?;
    let mut regions = polarities.concat();
    regions.retain(|region| region.is_inside_image(width, height));
    Ok(regions)
}

/// A 3×3 binomial filter. Without it, noise fragments the regions and multiplies the seeds.
fn smooth_binomial(pixels: &[u8], width: usize, height: usize) -> Vec<u8> {
    let row = |y: usize| &pixels[y.min(height - 1) * width..][..width];
    let mut smoothed = Vec::with_capacity(pixels.len());
    let mut sums = vec![0u16; width + 2];
    for y in 0..height {
        let columns = row(y.saturating_sub(1)).iter().zip(row(y)).zip(row(y + 1));
        for (sum, ((&above, &center), &below)) in sums[1..].iter_mut().zip(columns) {
            *sum = u16::from(above) + 2 * u16::from(center) + u16::from(below);
        }
        (sums[0], sums[width + 1]) = (sums[1], sums[width]);
        let neighbors = sums.iter().zip(&sums[1..]).zip(&sums[2..]);
        smoothed.extend(
            neighbors.map(|((left, center), right)| ((left + 2 * center + right + 8) / 16) as u8),
        );
    }
    smoothed
}

/// Sweeps the threshold over all levels, tracking the stability of each large component.
fn sweep_thresholds(
    context: &Context,
    order: &SortedPixels,
    options: &Options,
    bright: bool,
) -> Result<Vec<Region>> {
    let mut components = Components::new(order, (options.min_area as u64 / 3).max(2));
    let mut branches = Branches::default();
    let mut regions = Vec::new();
    let mut emit = |candidate: stability::Candidate| {
        let (center, frame) = candidate.moments.ellipse();
        regions.push(Region {
            center,
            frame,
            stability: 1.0 - candidate.variation,
            bright,
        });
    };
    // At the last level the whole image is one region.
    for level in 0..u8::MAX {
        components.add_level(context, order, level)?;
        branches.advance_level(&mut components, options, &mut emit);
    }
    branches.finish(options, &mut emit);
    Ok(regions)
}
