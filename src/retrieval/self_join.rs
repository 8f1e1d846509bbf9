//! Matching the images of an index against each other, without their descriptors.

use std::ops::Range;

use super::hamming_embedding::Signature;
use super::match_kernel::filter_signatures;
use super::segment::{Segment, SegmentList};
use crate::error::Result;
use crate::runtime::Context;
use crate::simd::*;

/// The postings of consecutive images, by image and then by word.
#[derive(Default)]
pub struct ImagePostings {
    /// Where each image's postings start, then their total.
    pub starts: Vec<usize>,
    pub words: Vec<u32>,
    pub signatures: Vec<u64>,
    pub points: Vec<[f32; 2]>,
}

impl Segment {
    /// Transposes the inverted file for `images`. It scans the image index of every posting.
    pub fn read_images(&self, context: &Context, images: Range<usize>) -> Result<ImagePostings> {
        const SCAN_POSTINGS: usize = 1 << 17;
        let (words, starts): (&[u32], &[u32]) = (self.words.get_all()?, self.starts.get_all()?);
        let (posting_count, mut selected) = (self.images.value_count::<u16>(), Vec::new());
        let mut list = 0;
        for first in (0..posting_count).step_by(SCAN_POSTINGS) {
            context.check_cancelled()?;
            let range = first..posting_count.min(first + SCAN_POSTINGS);
            let block = self.images.read_uncached::<u16>(range)?;
            let indices = dispatch!(context.level(), simd => find_in_range(simd, &block, &images));
            for index in indices {
                let posting = first + index;
                while starts
                    .get(list + 1)
                    .is_some_and(|&end| end as usize <= posting)
                {
                    list += 1;
                }
                let word = words.get(list).ok_or_else(|| {
                    self.starts
                        .make_corrupt_file_error("a posting belongs to no word")
                })?;
                selected.push((usize::from(block[index]), posting, *word));
            }
        }
        selected.sort_unstable();
        let mut result = ImagePostings::default();
        for &(_, posting, word) in &selected {
            result.words.push(word);
            result
                .signatures
                .push(self.signatures.read(posting..posting + 1)?[0]);
            result.points.push(self.read_point(posting as u32)?);
        }
        result.starts = (images.start..=images.end)
            .map(|image| selected.partition_point(|entry| entry.0 < image))
            .collect();
        Ok(result)
    }
}

/// The indices of the `values` within `range`, which few are.
#[simd]
fn find_in_range<S: Simd>(_simd: S, values: &[u16], range: &Range<usize>) -> Vec<usize> {
    const CHUNK_VALUES: usize = 32;
    let (start, max_offset) = (range.start as u16, range.len().wrapping_sub(1) as u16);
    let (mut indices, (chunks, rest)) = (Vec::new(), values.as_chunks::<CHUNK_VALUES>());
    for (chunk, first) in chunks.iter().zip((0..).step_by(CHUNK_VALUES)) {
        let mut mask = 0u32;
        for (bit, value) in chunk.iter().enumerate() {
            mask |= u32::from(value.wrapping_sub(start) <= max_offset) << bit;
        }
        while mask != 0 {
            indices.push(first + mask.trailing_zeros() as usize);
            mask &= mask - 1;
        }
    }
    indices.extend(values.len() - rest.len()..values.len());
    indices.retain(|&index| range.contains(&values[index].into()));
    indices
}

pub struct JoinOptions {
    /// Only images with a lower index in the `SegmentList` are matched.
    pub image_limit: usize,
    /// The maximum Hamming distance of two signatures.
    pub max_distance: u32,
    /// A feature matches only the first images up to this count. That bounds the work for content
    /// that thousands of images share.
    pub max_images_per_feature: usize,
}

pub struct PostingMatch {
    pub feature: usize,
    pub image: usize,
    pub point: [f32; 2],
    pub distance: u32,
}

/// The nearest posting in each live image for each `(word, signature)` of `features`.
pub fn match_postings(
    context: &Context,
    segments: &SegmentList,
    features: &[(u32, u64)],
    options: &JoinOptions,
) -> Result<Vec<PostingMatch>> {
    const SCAN_POSTINGS: usize = 256;
    let mut order: Vec<usize> = (0..features.len()).collect();
    order.sort_by_key(|&feature| features[feature].0);
    let (mut matches, mut scratch_buffer) = (Vec::<PostingMatch>::new(), Vec::new());
    let mut image_counts = vec![0; features.len()];
    for (view, &first_image) in segments.views.iter().zip(&segments.first_images) {
        let Some(limit) = options.image_limit.checked_sub(first_image) else {
            break;
        };
        context.check_cancelled()?;
        let (segment, mut lists) = (view.segment, Vec::new());
        let sorted_words = order.iter().map(|&feature| features[feature].0);
        segment.find_posting_lists(sorted_words, |rank, list| {
            lists.push((order[rank], list.start as usize..list.end as usize));
        })?;
        for (index, (feature, list)) in lists.iter().cloned().enumerate() {
            if let Some((_, next_list)) = lists.get(index + 4) {
                segment.prefetch(next_list.clone());
            }
            let query = Signature {
                signs: features[feature].1,
                reliable_bit_mask: 0,
            };
            for first in list.clone().step_by(SCAN_POSTINGS) {
                let range = first..list.end.min(first + SCAN_POSTINGS);
                let images = segment.images.read::<u16>(range.clone())?;
                // A list is sorted by image.
                if usize::from(images[0]) >= limit
                    || image_counts[feature] >= options.max_images_per_feature
                {
                    break;
                }
                let (signatures, buffer) = (&*segment.signatures.read(range)?, &mut scratch_buffer);
                let mut packed_matches = dispatch!(context.level(), simd => filter_signatures(simd, signatures, query, options.max_distance, buffer)).iter();
                while let Some(&packed) = packed_matches.next()
                    && image_counts[feature] < options.max_images_per_feature
                {
                    let (offset, distance) = (packed as u32 as usize, (packed >> 32) as u32);
                    let image = usize::from(images[offset]);
                    if image >= limit.min(segment.image_count()) || !view.is_live(image) {
                        continue;
                    }
                    let new = PostingMatch {
                        feature,
                        image: first_image + image,
                        point: segment.read_point((first + offset) as u32)?,
                        distance,
                    };
                    match matches.last_mut() {
                        Some(last) if (last.feature, last.image) == (feature, new.image) => {
                            if distance < last.distance {
                                *last = new;
                            }
                        }
                        _ => {
                            image_counts[feature] += 1;
                            matches.push(new);
                        }
                    }
                }
            }
        }
    }
    Ok(matches)
}
