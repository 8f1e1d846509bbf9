//! Union-find over the connected components of the lower level sets, with one node per seed.

use super::moments::Moments;
use super::order::{Pixel, SortedPixels};
use crate::error::Result;
use crate::image::Buffer;
use crate::runtime::Context;
use crate::simd::prefetch;

/// The number of pixels between two cancellation checks.
const BATCH_SIZE: usize = 1 << 11;
/// The pixels of a level are scattered, so their labels are prefetched this many pixels ahead.
const PREFETCH_DISTANCE: usize = 24;

pub struct Components {
    /// For each processed pixel, the root of its component at the time it was added.
    labels: Buffer<u32>,
    parents: Vec<u32>,
    moments: Vec<Moments>,
    large_area: u64,
    newly_large: Vec<u32>,
    saddles: Vec<u32>,
    /// The root of each pixel of the current batch.
    roots: Vec<u32>,
}

impl Components {
    /// Creates an empty forest. A component is large from `large_area` pixels, which is at least 2.
    pub fn new(order: &SortedPixels, large_area: u64) -> Self {
        Self {
            labels: Buffer::new(order.padded_len()),
            parents: Vec::with_capacity(order.seed_count()),
            moments: Vec::with_capacity(order.seed_count()),
            large_area,
            newly_large: Vec::new(),
            saddles: vec![0; BATCH_SIZE],
            roots: vec![0; BATCH_SIZE],
        }
    }

    pub fn add_level(&mut self, context: &Context, order: &SortedPixels, level: u8) -> Result<()> {
        let (seeds, others) = order.level(level);
        let grid = PaddedGrid::new(order.stride);
        for &seed in seeds {
            let (index, component) = (Pixel(seed).index(), self.parents.len() as u32);
            self.labels[index] = component;
            self.parents.push(component);
            self.moments.push(grid.pixel_moments(index));
        }
        for batch in others.chunks(BATCH_SIZE) {
            context.check_cancelled()?;
            let saddle_count = self.assign_labels(&grid, batch);
            self.accumulate_moments(&grid, batch);
            self.merge_at_saddles(&grid, saddle_count);
        }
        Ok(())
    }

    /// The components that have become large since the last call.
    pub fn newly_large(&mut self) -> impl Iterator<Item = u32> {
        self.newly_large.drain(..)
    }

    /// `None` once the component has been merged into one at least as large.
    pub fn moments_if_root(&self, component: u32) -> Option<&Moments> {
        (self.parents[component as usize] == component).then(|| &self.moments[component as usize])
    }

    /// Adds each pixel to the component of its first arc. Returns how many were saddles.
    fn assign_labels(&mut self, grid: &PaddedGrid, pixels: &[u32]) -> usize {
        let (labels, parents) = (&mut self.labels[..], &mut self.parents[..]);
        let (roots, saddles) = (
            &mut self.roots[..BATCH_SIZE],
            &mut self.saddles[..BATCH_SIZE],
        );
        let mut saddle_count = 0;
        for (i, &bits) in pixels.iter().enumerate() {
            let ahead = Pixel(pixels[(i + PREFETCH_DISTANCE).min(pixels.len() - 1)]);
            for index in [ahead.index(), grid.neighbor(ahead.index(), ahead.arcs())] {
                prefetch(&labels[..1], index.wrapping_mul(size_of::<u32>()));
            }
            let (index, arcs) = (Pixel(bits).index(), Pixel(bits).arcs());
            let root = find_root(parents, labels[grid.neighbor(index, arcs)]);
            labels[index] = root;
            roots[i % BATCH_SIZE] = root;
            saddles[saddle_count % BATCH_SIZE] = bits;
            saddle_count += usize::from(arcs & arcs.wrapping_sub(1) != 0);
        }
        saddle_count
    }

    /// Adds each pixel to the moments of its root. A separate pass: in `assign_labels`, every load
    /// would wait for this store's address on a CPU without speculative store bypass.
    fn accumulate_moments(&mut self, grid: &PaddedGrid, pixels: &[u32]) {
        let moments = &mut self.moments[..];
        for (&bits, &root) in pixels.iter().zip(&self.roots) {
            let sums = &mut moments[root as usize];
            sums.add(&grid.pixel_moments(Pixel(bits).index()));
            if sums.area == self.large_area {
                self.newly_large.push(root);
            }
        }
    }

    /// Merges the components around each saddle, with union by size.
    fn merge_at_saddles(&mut self, grid: &PaddedGrid, saddle_count: usize) {
        let (parents, moments) = (&mut self.parents[..], &mut self.moments[..]);
        for &bits in &self.saddles[..saddle_count] {
            let (index, mut arcs) = (Pixel(bits).index(), Pixel(bits).arcs());
            arcs &= arcs - 1;
            while arcs != 0 {
                let current = find_root(parents, self.labels[index]);
                let other = find_root(parents, self.labels[grid.neighbor(index, arcs)]);
                arcs &= arcs - 1;
                if current == other {
                    continue;
                }
                let current_is_larger =
                    moments[current as usize].area >= moments[other as usize].area;
                let root = std::hint::select_unpredictable(current_is_larger, current, other);
                let child = current ^ other ^ root;
                parents[child as usize] = root;
                let added = moments[child as usize];
                let sums = &mut moments[root as usize];
                sums.add(&added);
                if sums.area.wrapping_sub(self.large_area) < added.area {
                    self.newly_large.push(root);
                }
            }
        }
    }
}

/// Find with path compression. Two unconditional steps nearly always reach the root, which keeps
/// the loop branch predictable.
#[inline(always)]
fn find_root(parents: &mut [u32], component: u32) -> u32 {
    let mut root = parents[parents[component as usize] as usize];
    while parents[root as usize] != root {
        let grandparent = parents[parents[root as usize] as usize];
        parents[root as usize] = grandparent;
        parents[component as usize] = grandparent;
        root = grandparent;
    }
    root
}

/// Arithmetic on linear indices into the padded image.
struct PaddedGrid {
    stride: u64,
    /// 2⁶⁴ / stride, rounded up: multiplying by it divides any 32-bit number exactly.
    reciprocal: u64,
    neighbor_offsets: [isize; 4],
}

impl PaddedGrid {
    fn new(stride: usize) -> Self {
        Self {
            stride: stride as u64,
            reciprocal: u64::MAX / stride as u64 + 1,
            neighbor_offsets: [-1, -(stride as isize), 1, stride as isize],
        }
    }

    /// The neighbor that starts the first of `arcs`.
    #[inline(always)]
    fn neighbor(&self, index: usize, arcs: u32) -> usize {
        index.wrapping_add_signed(self.neighbor_offsets[(arcs | 8).trailing_zeros() as usize % 4])
    }

    #[inline(always)]
    fn pixel_moments(&self, index: usize) -> Moments {
        let unpadded = index as u64 - self.stride - 1;
        let y = ((u128::from(unpadded) * u128::from(self.reciprocal)) >> 64) as u64;
        Moments::from_pixel(unpadded - y * self.stride, y)
    }
}
