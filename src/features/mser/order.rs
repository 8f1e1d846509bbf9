//! Counting sort of the pixels, and their classification by local topology.
//!
//! Pixels are ordered by gray level, then in raster order. A pixel with no earlier 4-neighbor is a
//! seed (a local minimum). Otherwise its earlier neighbors form arcs: connected runs around its
//! 8-neighborhood. It extends the component of the first arc, and is a saddle if there are more
//! arcs.

use crate::error::Result;
use crate::image::Buffer;
use crate::runtime::Context;

const INDEX_BITS: u32 = 28;
pub const MAX_PIXELS: usize = 1 << INDEX_BITS;

/// A key has the arc mask in its high bits and the bucket in its low bits. The bucket is `2 *
/// level` for a seed, and `2 * level + 1` otherwise.
const BUCKET_BITS: u32 = 9;
const BUCKET_COUNT: usize = 1 << BUCKET_BITS;
/// Keys are loaded in groups, so that a load does not wait for the previous key's store.
const GROUP_SIZE: usize = 4;

/// Maps the mask of earlier neighbors (bits clockwise from the left) to the mask of the first
/// 4-neighbor of each arc (bits for left, up, right, down).
#[inline(always)]
fn compute_arc_mask(earlier_mask: u8) -> u8 {
    let starts = earlier_mask & !(earlier_mask.rotate_left(1) & earlier_mask.rotate_left(2));
    // A full ring is one arc, with no start.
    (starts & 1)
        | (starts >> 1 & 2)
        | (starts >> 2 & 4)
        | (starts >> 3 & 8)
        | u8::from(earlier_mask == u8::MAX)
}

/// A pixel's linear index in the padded image, packed with its arc mask.
#[derive(Clone, Copy)]
pub struct Pixel(pub u32);

impl Pixel {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize % MAX_PIXELS
    }

    #[inline(always)]
    pub fn arcs(self) -> u32 {
        self.0 >> INDEX_BITS
    }
}

pub struct SortedPixels {
    /// The image is padded with a pixel of the last level on every side.
    pub stride: usize,
    padded_len: usize,
    sorted: Buffer<u32>,
    /// Where each level's seeds, then its other pixels, end in `sorted`.
    ends: Vec<u32>,
}

impl SortedPixels {
    /// Orders the pixels from dark to bright, or the other way for `bright` regions.
    pub fn new(context: &Context, pixels: &[u8], width: usize, bright: bool) -> Result<Self> {
        let (stride, height) = (width + 2, pixels.len() / width);
        let inversion_mask = if bright { u8::MAX } else { 0 };
        let mut padded = Buffer::<u8>::new(stride * (height + 2));
        let (mut keys, mut order) = (
            Buffer::<u16>::new(pixels.len()),
            Buffer::<u32>::new(pixels.len()),
        );
        let (padded, keys, sorted) = (&mut *padded, &mut *keys, &mut *order);
        padded.fill(u8::MAX);
        for (row, source) in padded.chunks_mut(stride).skip(1).zip(pixels.chunks(width)) {
            for (to, from) in row[1..].iter_mut().zip(source) {
                *to = from ^ inversion_mask;
            }
        }

        // Adjacent keys are often equal; one counter per group lane avoids a dependency chain.
        let mut counts = [[0u32; GROUP_SIZE]; BUCKET_COUNT];
        for (y, row) in keys.chunks_mut(width).enumerate() {
            if y % 64 == 0 {
                context.check_cancelled()?;
            }
            compute_keys(&padded[y * stride..], row);
            let (groups, rest) = row.as_chunks();
            for group in groups {
                for (lane, key) in load_key_group(group).into_iter().enumerate() {
                    counts[key % BUCKET_COUNT][lane] += 1;
                }
            }
            rest.iter()
                .for_each(|&key| counts[usize::from(key) % BUCKET_COUNT][0] += 1);
        }
        let mut total = 0;
        let mut ends = counts.map(|parts| {
            let count: u32 = parts.iter().sum();
            total += count;
            total - count
        });
        let mut next_slot = |key: usize| {
            ends[key % BUCKET_COUNT] += 1;
            ends[key % BUCKET_COUNT] as usize - 1
        };
        for (y, row) in keys.chunks(width).enumerate() {
            if y % 64 == 0 {
                context.check_cancelled()?;
            }
            let mut index = (y + 1) * stride + 1;
            let mut write_pixel = |slot: usize, key: usize| {
                sorted[slot] = (index | (key >> BUCKET_BITS) << INDEX_BITS) as u32;
                index += 1;
            };
            let (groups, rest) = row.as_chunks();
            for group in groups {
                let keys = load_key_group(group);
                let mut slots = [0; GROUP_SIZE];
                (0..GROUP_SIZE).for_each(|lane| slots[lane] = next_slot(keys[lane]));
                (0..GROUP_SIZE).for_each(|lane| write_pixel(slots[lane], keys[lane]));
            }
            rest.iter()
                .for_each(|&key| write_pixel(next_slot(key.into()), key.into()));
        }
        Ok(Self {
            stride,
            padded_len: padded.len(),
            sorted: order,
            ends: ends.to_vec(),
        })
    }

    pub fn padded_len(&self) -> usize {
        self.padded_len
    }

    /// A level's seeds and its other pixels, as the bits of [`Pixel`]s.
    pub fn level(&self, level: u8) -> (&[u32], &[u32]) {
        let bucket = 2 * usize::from(level);
        let start = bucket.checked_sub(1).map_or(0, |before| self.ends[before]);
        let pixels = &self.sorted[start as usize..self.ends[bucket + 1] as usize];
        pixels.split_at((self.ends[bucket] - start) as usize)
    }

    pub fn seed_count(&self) -> usize {
        (0..=u8::MAX).map(|level| self.level(level).0.len()).sum()
    }
}

#[inline(always)]
fn load_key_group(keys: &[u16; GROUP_SIZE]) -> [usize; GROUP_SIZE] {
    let word: u64 = bytemuck::cast(*keys);
    let shifts = if cfg!(target_endian = "little") {
        [0, 16, 32, 48]
    } else {
        [48, 32, 16, 0]
    };
    shifts.map(|shift| usize::from((word >> shift) as u16))
}

/// The key of each pixel in the second of three padded rows.
fn compute_keys(rows: &[u8], keys: &mut [u16]) {
    let width = keys.len();
    let shifted = |dx: usize, dy: usize| &rows[dy * (width + 2) + dx..][..width];
    let center = shifted(1, 1);
    let before = [shifted(0, 1), shifted(0, 0), shifted(1, 0), shifted(2, 0)];
    let after = [shifted(2, 1), shifted(2, 2), shifted(1, 2), shifted(0, 2)];
    for x in 0..width {
        let mut earlier_mask = 0;
        for bit in 0..4 {
            earlier_mask |= u8::from(before[bit][x] <= center[x]) << bit;
            earlier_mask |= u8::from(after[bit][x] < center[x]) << (bit + 4);
        }
        let arcs = compute_arc_mask(earlier_mask);
        keys[x] = u16::from(arcs) << BUCKET_BITS | u16::from(center[x]) << 1 | u16::from(arcs != 0);
    }
}
