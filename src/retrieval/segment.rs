//! The immutable inverted file of a group of images. An index adds and merges segments, as a
//! log-structured merge tree does.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::checksummed_array::ChecksummedArray;
use super::extent::{Extent, ExtentRow};
use crate::error::Result;
use crate::simd::prefetch;

/// A posting stores its image index as a `u16`.
pub const MAX_SEGMENT_IMAGES: usize = 1 << 16;

/// The arrays that docs/file-format.md describes.
pub struct Segment {
    pub words: Arc<ChecksummedArray>,
    pub starts: Arc<ChecksummedArray>,
    pub images: Arc<ChecksummedArray>,
    pub signatures: Arc<ChecksummedArray>,
    pub points: Arc<ChecksummedArray>,
    pub weights: Arc<ChecksummedArray>,
    pub names: Arc<ChecksummedArray>,
    pub name_starts: Arc<ChecksummedArray>,
    pub name_order: Arc<ChecksummedArray>,
    /// `None` in a file of release 0.1.0; `derived_extents` is then filled on first use.
    pub extents: Option<Arc<ChecksummedArray>>,
    pub derived_extents: OnceLock<Vec<Extent>>,
    /// The posting range of every word; filled on first use in a large segment.
    pub lists_by_word: OnceLock<Vec<Range<u32>>>,
}

/// A segment with its tombstones.
#[derive(Clone, Copy)]
pub struct SegmentView<'a> {
    pub segment: &'a Segment,
    /// Nonzero for each removed image; empty if none was removed.
    pub removed: &'a [u8],
}

impl SegmentView<'_> {
    #[inline(always)]
    pub fn is_live(&self, image: usize) -> bool {
        self.removed.get(image).is_none_or(|&removed| removed == 0)
    }
}

/// The segments of an index. Images are numbered consecutively across them.
pub struct SegmentList<'a> {
    pub views: &'a [SegmentView<'a>],
    /// The index of each segment's first image, then the total; removed images are included.
    pub first_images: Vec<usize>,
    pub live_image_count: usize,
}

impl<'a> SegmentList<'a> {
    pub fn new(views: &'a [SegmentView<'a>]) -> Self {
        let (mut first_images, mut live_image_count) = (vec![0], 0);
        for view in views {
            let image_count = view.segment.image_count();
            let removed_count = view.removed.iter().filter(|&&flag| flag != 0).count();
            first_images.push(first_images[first_images.len() - 1] + image_count);
            live_image_count += image_count.saturating_sub(removed_count);
        }
        Self {
            views,
            first_images,
            live_image_count,
        }
    }

    /// The segment that contains `image`, and the image's index within it.
    pub fn locate_image(&self, image: usize) -> (&'a Segment, usize) {
        let index = self.first_images.partition_point(|&first| first <= image) - 1;
        (self.views[index].segment, image - self.first_images[index])
    }
}

impl Segment {
    pub fn image_count(&self) -> usize {
        self.weights.value_count::<f32>()
    }

    pub fn get_name(&self, image: usize) -> Result<&[u8]> {
        let bounds = self.name_starts.get::<u64>(image..image + 2)?;
        self.names.get(bounds[0] as usize..bounds[1] as usize)
    }

    /// NaN if the posting has no keypoint.
    pub(super) fn read_point(&self, posting: u32) -> Result<[f32; 2]> {
        match self.points.value_count::<f32>() {
            0 => Ok([f32::NAN; 2]),
            _ => Ok(self.points.read(posting as usize..posting as usize + 1)?[0]),
        }
    }

    pub(super) fn get_extent(&self, image: usize) -> Result<Extent> {
        if let Some(extents) = &self.extents {
            return extents.get_value::<ExtentRow>(image).map(Extent::from_row);
        }
        if let Some(extents) = self.derived_extents.get() {
            return Ok(extents[image]);
        }
        let count = self.points.value_count::<[f32; 2]>();
        let (images, points) = (
            self.images.read_uncached(0..count)?,
            self.points.read_uncached(0..count)?,
        );
        let extents = Extent::from_postings(self.image_count(), &images, &points);
        Ok(self.derived_extents.get_or_init(|| extents)[image])
    }

    pub fn find_image(&self, name: &[u8]) -> Result<Option<usize>> {
        let (mut low, mut high) = (0, self.image_count());
        while low < high {
            let middle = (low + high) / 2;
            let image = self.name_order.get_value::<u16>(middle)?.into();
            match self.get_name(image)?.cmp(name) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Ok(Some(image)),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        Ok(None)
    }

    /// Prefetches the head of a posting list; the hardware prefetcher loads the rest.
    #[inline]
    pub(super) fn prefetch(&self, list: Range<usize>) {
        let head = list.start..list.end.min(list.start + 256);
        prefetch(
            self.signatures
                .get_resident::<u64>(head.clone())
                .unwrap_or_default(),
            0,
        );
        prefetch(self.images.get_resident::<u16>(head).unwrap_or_default(), 0);
    }

    /// Calls `on_match` with the index and the posting range of each of `query_words` that the
    /// segment contains. `query_words` must be in ascending order.
    pub(super) fn find_posting_lists(
        &self,
        query_words: impl Iterator<Item = u32>,
        mut on_match: impl FnMut(usize, Range<u32>),
    ) -> Result<()> {
        let words: &[u32] = self.words.get_all()?;
        let starts: &[u32] = self.starts.get(0..words.len() + 1)?;
        // Where most words occur, a table of all of them is smaller than their postings.
        let word_limit = words.last().map_or(0, |&word| word as usize + 1);
        if word_limit <= 2 * words.len() && self.images.value_count::<u16>() >= 16 * word_limit {
            let lists = self.lists_by_word.get_or_init(|| {
                let mut lists = vec![0..0; word_limit];
                for (&word, bounds) in words.iter().zip(starts.windows(2)) {
                    if let Some(list) = lists.get_mut(word as usize) {
                        *list = bounds[0]..bounds[1];
                    }
                }
                lists
            });
            for (index, word) in query_words.enumerate() {
                if let Some(list) = lists
                    .get(word as usize)
                    .filter(|list| list.start != list.end)
                {
                    on_match(index, list.clone());
                }
            }
            return Ok(());
        }
        let mut cursor = 0;
        for (index, word) in query_words.enumerate() {
            let Some(&current) = words.get(cursor) else {
                break;
            };
            // Words are distinct sorted integers, so `word` is at most `word - current` entries
            // ahead.
            let end = words
                .len()
                .min(cursor + word.saturating_sub(current) as usize + 1);
            cursor = match words[end - 1] == word {
                true => end - 1,
                false => cursor + words[cursor..end].partition_point(|&other| other < word),
            };
            if words.get(cursor) == Some(&word) {
                on_match(index, starts[cursor]..starts[cursor + 1]);
            }
        }
        Ok(())
    }
}
