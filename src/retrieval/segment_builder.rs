//! Builds a segment from new images, or by merging segments.

use std::borrow::Cow;
use std::ops::Range;

use super::extent::{Extent, ExtentRow};
use super::segment::{MAX_SEGMENT_IMAGES, Segment, SegmentView};
use super::vocabulary::NO_WORD;
use crate::error::{Error, Result};
use crate::runtime::{Context, HugePageRequest, request_huge_pages};

/// The arrays of a new [`super::Segment`].
#[derive(Default)]
pub struct SegmentArrays {
    pub words: Vec<u32>,
    pub starts: Vec<u32>,
    pub images: Vec<u16>,
    pub signatures: Vec<u64>,
    pub points: Vec<[f32; 2]>,
    pub weights: Vec<f32>,
    pub names: Vec<u8>,
    pub name_starts: Vec<u64>,
    pub name_order: Vec<u16>,
    pub extents: Vec<ExtentRow>,
}

/// The features of some images, one image after another.
pub struct NewImages<'a> {
    pub names: &'a [Vec<u8>],
    pub counts: &'a [usize],
    pub words: &'a [u32],
    pub signatures: &'a [u64],
    /// Empty if no image has any.
    pub points: &'a [[f32; 2]],
    /// Each image's width and height, NaN if unknown; or empty if all are.
    pub sizes: &'a [[f32; 2]],
}

#[derive(Clone, Copy)]
struct Posting {
    word: u32,
    image: u16,
    signature: u64,
    point: [f32; 2],
}

const NO_POINT: [f32; 2] = [f32::NAN; 2];
/// The words are divided into at most this many shards, each of which one task sorts.
const MAX_SHARDS: usize = 64;
const MIN_PARALLEL_POSTINGS: usize = 1 << 15;
/// New images are grouped into tasks of at least this many postings.
const POSTINGS_PER_TASK: usize = 1 << 14;

/// A power of two, so that a shift finds a word's shard.
fn compute_words_per_shard(word_count: usize) -> usize {
    word_count.div_ceil(MAX_SHARDS).next_power_of_two()
}

/// What one task derives from consecutive new images.
struct ImageGroup {
    /// The row and the image of each posting, by shard.
    shards: Vec<Vec<(u32, u16)>>,
    weights: Vec<f32>,
    extents: Vec<ExtentRow>,
}

impl NewImages<'_> {
    /// Splits the images into ranges, each with its first row.
    fn split_into_tasks(&self) -> Vec<(Range<usize>, usize)> {
        let (mut tasks, mut row) = (Vec::<(Range<usize>, usize)>::new(), 0);
        for (image, count) in self.counts.iter().enumerate() {
            match tasks.last_mut() {
                Some((images, first_row)) if row - *first_row < POSTINGS_PER_TASK => {
                    images.end += 1
                }
                _ => tasks.push((image..image + 1, row)),
            }
            row += count;
        }
        tasks
    }

    fn read_group(
        &self,
        word_count: usize,
        images: Range<usize>,
        mut first_row: usize,
    ) -> Result<ImageGroup> {
        let shift = compute_words_per_shard(word_count).ilog2();
        let mut group = ImageGroup {
            shards: vec![Vec::new(); MAX_SHARDS],
            weights: Vec::new(),
            extents: Vec::new(),
        };
        for image in images {
            let rows = first_row..first_row + self.counts[image];
            let (mut words, mut points) = (Vec::with_capacity(rows.len()), Vec::new());
            first_row = rows.end;
            for row in rows.filter(|&row| self.words[row] != NO_WORD) {
                let word = self.words[row];
                if word as usize >= word_count {
                    return Err(Error::Invalid(format!(
                        "word {word} is out of range for {word_count} words"
                    )));
                }
                group.shards[word as usize >> shift].push((row as u32, image as u16));
                words.push(word);
                points.extend(self.points.get(row));
            }
            group.weights.push(compute_image_weight(&mut words));
            let size = *self.sizes.get(image).unwrap_or(&Extent::UNKNOWN.size);
            group.extents.push(
                Extent {
                    size,
                    ..Extent::from_points(&points)
                }
                .to_row(),
            );
        }
        Ok(group)
    }
}

/// An image's normalization weight: `1 / sqrt(sum of tf^1.5)` over its words, where `tf` is the term
/// frequency, so that large or repetitive images gain no advantage from random matches. It depends
/// on no other image.
fn compute_image_weight(words: &mut [u32]) -> f32 {
    radsort::sort(words);
    let frequencies = words.chunk_by(|a, b| a == b).map(|run| run.len() as f64);
    let size: f64 = frequencies
        .map(|frequency| frequency * frequency.sqrt())
        .sum();
    size.max(1.0).sqrt().recip() as f32
}

/// The postings of a segment that is being merged.
struct MergeSource<'a> {
    words: &'a [u32],
    starts: &'a [u32],
    images: Cow<'a, [u16]>,
    signatures: Cow<'a, [u64]>,
    points: Cow<'a, [[f32; 2]]>,
    /// `None` for a removed image.
    new_indices: Vec<Option<u16>>,
}

impl<'a> MergeSource<'a> {
    fn read(
        context: &Context,
        word_count: usize,
        segment: &'a Segment,
        new_indices: Vec<Option<u16>>,
    ) -> Result<Self> {
        let (words, starts): (&[u32], &[u32]) =
            (segment.words.get_all()?, segment.starts.get_all()?);
        let (images, signatures) = (
            segment.images.read_all(context)?,
            segment.signatures.read_all(context)?,
        );
        if !words.is_sorted()
            || words
                .last()
                .is_some_and(|&word| word as usize >= word_count)
            || starts.len() <= words.len()
            || starts.iter().any(|&start| start as usize > images.len())
            || signatures.len() < images.len()
        {
            return Err(segment
                .words
                .make_corrupt_file_error("a segment's words or starts are out of range"));
        }
        Ok(Self {
            words,
            starts,
            images,
            signatures,
            points: segment.points.read_all(context)?,
            new_indices,
        })
    }

    /// The postings of the live images whose word is in `words`.
    fn iter_postings(&self, words: Range<usize>) -> impl Iterator<Item = Posting> {
        let [start, end] = [words.start, words.end]
            .map(|bound| self.words.partition_point(|&word| (word as usize) < bound));
        let (images, signatures, points) = (&*self.images, &*self.signatures, &*self.points);
        (start..end).flat_map(move |list| {
            (self.starts[list] as usize..self.starts[list + 1] as usize).filter_map(move |row| {
                Some(Posting {
                    word: self.words[list],
                    image: (*self.new_indices.get(usize::from(images[row]))?)?,
                    signature: signatures[row],
                    point: *points.get(row).unwrap_or(&NO_POINT),
                })
            })
        })
    }
}

impl SegmentArrays {
    pub fn build(context: &Context, word_count: usize, new_images: &NewImages) -> Result<Self> {
        let total = new_images.words.len();
        if new_images.counts.iter().sum::<usize>() != total
            || new_images.counts.len() != new_images.names.len()
            || new_images.signatures.len() != total
            || u32::try_from(total).is_err()
        {
            return Err(Error::Invalid(
                "names, counts, words and signatures have inconsistent lengths, or 2^32 or more entries".into(),
            ));
        }
        let context = &context.serial_if(total < MIN_PARALLEL_POSTINGS);
        let mut arrays = Self::from_names(new_images.names.iter().map(Vec::as_slice))?;
        let tasks = new_images.split_into_tasks();
        let groups = context.map(tasks.len(), |task| {
            let (images, first_row) = tasks[task].clone();
            new_images.read_group(word_count, images, first_row)
        })?;
        let iter_postings = |words: Range<usize>| {
            let shard = words.start / compute_words_per_shard(word_count);
            let rows = groups.iter().flat_map(move |group| &group.shards[shard]);
            rows.map(|&(row, image)| Posting {
                word: new_images.words[row as usize],
                image,
                signature: new_images.signatures[row as usize],
                point: *new_images.points.get(row as usize).unwrap_or(&NO_POINT),
            })
        };
        arrays.build_inverted_file(
            context,
            word_count,
            iter_postings,
            !new_images.points.is_empty(),
        )?;
        for group in groups {
            arrays.weights.extend(group.weights);
            arrays.extents.extend(group.extents);
        }
        Ok(arrays)
    }

    /// One segment with the live images of `views`, in their order.
    pub fn merge(context: &Context, word_count: usize, views: &[SegmentView]) -> Result<Self> {
        let posting_counts = views
            .iter()
            .map(|view| view.segment.images.value_count::<u16>());
        let context = &context.serial_if(posting_counts.sum::<usize>() < MIN_PARALLEL_POSTINGS);
        let (mut names, mut weights, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        let mut extents = Vec::new();
        for view in views {
            let segment = view.segment;
            let mut new_indices = vec![None; segment.image_count()];
            for image in (0..segment.image_count()).filter(|&image| view.is_live(image)) {
                new_indices[image] = Some(names.len() as u16);
                names.push(segment.get_name(image)?);
                weights.push(segment.weights.get_value(image)?);
                extents.push(segment.get_extent(image)?.to_row());
            }
            sources.push(MergeSource::read(
                context,
                word_count,
                segment,
                new_indices,
            )?);
            context.check_cancelled()?;
        }
        let iter_postings = |words: Range<usize>| {
            (sources.iter()).flat_map(move |source| source.iter_postings(words.clone()))
        };
        let mut arrays = Self::from_names(names.into_iter())?;
        let with_points = sources.iter().any(|source| !source.points.is_empty());
        arrays.build_inverted_file(context, word_count, iter_postings, with_points)?;
        (arrays.weights, arrays.extents) = (weights, extents);
        Ok(arrays)
    }

    fn from_names<'a>(names: impl Iterator<Item = &'a [u8]>) -> Result<Self> {
        let names: Vec<&[u8]> = names.collect();
        if names.len() > MAX_SEGMENT_IMAGES {
            return Err(Error::Invalid(format!(
                "a segment holds at most {MAX_SEGMENT_IMAGES} images"
            )));
        }
        let mut arrays = Self {
            name_starts: vec![0],
            name_order: (0..names.len()).map(|image| image as u16).collect(),
            ..Self::default()
        };
        arrays
            .name_order
            .sort_unstable_by_key(|&image| names[usize::from(image)]);
        for name in names {
            arrays.names.extend_from_slice(name);
            arrays.name_starts.push(arrays.names.len() as u64);
        }
        Ok(arrays)
    }

    /// A stable counting sort of the postings by word. `iter_postings` takes the words of a shard.
    fn build_inverted_file<I: Iterator<Item = Posting>>(
        &mut self,
        context: &Context,
        word_count: usize,
        iter_postings: impl Fn(Range<usize>) -> I + Sync,
        with_points: bool,
    ) -> Result<()> {
        let words_per_shard = compute_words_per_shard(word_count);
        let iter_shard =
            |shard: usize| iter_postings(shard * words_per_shard..(shard + 1) * words_per_shard);
        let get_offset = |posting: &Posting| posting.word as usize & (words_per_shard - 1);
        let mut cursors = vec![0usize; word_count];
        context.for_each(
            cursors.chunks_mut(words_per_shard).enumerate(),
            |(shard, counts)| {
                iter_shard(shard).for_each(|posting| counts[get_offset(&posting)] += 1);
                Ok(())
            },
        )?;
        // Turns the counts into each word's first index within its shard.
        let (mut total, mut shard_sizes) = (0, Vec::new());
        for (shard, cursors) in cursors.chunks_mut(words_per_shard).enumerate() {
            let mut size = 0;
            for (word, cursor) in (shard * words_per_shard..)
                .zip(cursors)
                .filter(|entry| *entry.1 > 0)
            {
                self.words.push(word as u32);
                self.starts.push((total + size) as u32);
                size += std::mem::replace(cursor, size);
            }
            total += size;
            shard_sizes.push(size);
        }
        self.starts.push(
            u32::try_from(total).map_err(|_| {
                Error::Invalid("a segment's feature count must be below 2^32".into())
            })?,
        );
        self.images = vec![0; total];
        self.signatures = vec![0; total];
        self.points = vec![[0.0; 2]; if with_points { total } else { 0 }];
        request_huge_pages(&self.images, HugePageRequest::OnFirstWrite);
        request_huge_pages(&self.signatures, HugePageRequest::OnFirstWrite);
        request_huge_pages(&self.points, HugePageRequest::OnFirstWrite);
        let (mut images, mut signatures, mut points) = (
            &mut self.images[..],
            &mut self.signatures[..],
            &mut self.points[..],
        );
        let outputs = shard_sizes.into_iter().map(|size| {
            (
                images.split_off_mut(..size).unwrap_or_default(),
                signatures.split_off_mut(..size).unwrap_or_default(),
                points.split_off_mut(..size).unwrap_or_default(),
            )
        });
        let tasks = cursors.chunks_mut(words_per_shard).zip(outputs).enumerate();
        context.for_each(tasks, |(shard, (cursors, (images, signatures, points)))| {
            iter_shard(shard).for_each(|posting| {
                let cursor = &mut cursors[get_offset(&posting)];
                images[*cursor] = posting.image;
                signatures[*cursor] = posting.signature;
                if let Some(point) = points.get_mut(*cursor) {
                    *point = posting.point;
                }
                *cursor += 1;
            });
            Ok(())
        })
    }
}
