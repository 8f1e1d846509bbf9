//! Accumulates image scores by voting. Each query feature votes at most once per image, with its
//! best match among its assigned words.
//!
//! A vote is the word's inverse document frequency (IDF) times the match kernel. It is normalized
//! for inter-image burstiness as in Jégou, Douze and Schmid 2009, and divided by the word's term
//! frequency in the query. No sum depends on the order of the images or on their partition into
//! segments.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::match_kernel::{BLOCK_SIGNATURES, HammingKernel, find_matches};
use super::segment::{SegmentList, SegmentView};
use super::vocabulary::{Assignment, NO_WORD};
use crate::error::Result;
use crate::runtime::Context;
use crate::simd::*;

/// Multiple assignment on the query side: a true match often falls in a neighboring word.
pub const WORDS_PER_FEATURE: usize = 3;

#[derive(Clone, Copy)]
pub struct Vote {
    pub feature: u32,
    /// Within the image's segment.
    pub posting: u32,
    pub weight: f32,
    /// Which of the feature's words the posting has.
    pub word_rank: u8,
}

#[derive(Clone, Copy, Default)]
pub struct ImageScore {
    pub score: f32,
    /// The weight of the current feature's best vote for the image; zero between features.
    best_weight: f32,
}

/// A [`Vote`] whose feature and word follow from its index. Its weight is zero once it is discarded.
struct StoredVote {
    image: u32,
    posting: u32,
    weight: f32,
}

pub struct ScoreAccumulator {
    pub image_scores: Vec<ImageScore>,
    votes: Vec<StoredVote>,
    /// The index of each assignment's first vote, then the total.
    starts: Vec<usize>,
}

/// The signatures and the images of a posting list; empty if they are not in memory.
type ResidentList<'a> = (&'a [u64], &'a [u16]);

/// Prefetches posting lists in the order of the scan, one block per step. Spread like this, the
/// loads overlap with computation; a burst of them would stall on the processor's few miss buffers.
struct Prefetcher<'a> {
    lists: &'a [ResidentList<'a>],
    next_list: usize,
    remaining: ResidentList<'a>,
}

impl<'a> Prefetcher<'a> {
    // Within a factor of 2, neither value changes the time of a query by more than 2%.
    const LEAD_BLOCKS: usize = 24;
    const BURST_LISTS: usize = 32;

    fn new(lists: &'a [ResidentList<'a>]) -> Self {
        let mut prefetcher = Self {
            lists,
            next_list: 0,
            remaining: (&[], &[]),
        };
        (0..Self::LEAD_BLOCKS).for_each(|_| prefetcher.advance());
        prefetcher
    }

    #[inline(always)]
    fn advance(&mut self) {
        while self.remaining.0.is_empty() {
            let Some(&list) = self.lists.get(self.next_list) else {
                return;
            };
            // The first access to a page stalls on a page-table walk, but adjacent walks overlap.
            if self.next_list.is_multiple_of(Self::BURST_LISTS) {
                for (signatures, images) in
                    self.lists[self.next_list..].iter().take(Self::BURST_LISTS)
                {
                    // A list is not aligned to cache lines, so its blocks may miss its last line.
                    prefetch(&signatures[signatures.len().saturating_sub(1)..], 0);
                    prefetch(&images[images.len().saturating_sub(1)..], 0);
                    prefetch(&signatures[..signatures.len().min(1)], 0);
                }
            }
            (self.remaining, self.next_list) = (list, self.next_list + 1);
        }
        let (signatures, images) = self.remaining;
        match (
            signatures.split_first_chunk::<BLOCK_SIGNATURES>(),
            images.split_first_chunk::<BLOCK_SIGNATURES>(),
        ) {
            (Some(signatures), Some(images)) => {
                prefetch(signatures.0, 0);
                prefetch(images.0, 0);
                self.remaining = (signatures.1, images.1);
            }
            _ => {
                prefetch(signatures, 0);
                prefetch(images, 0);
                self.remaining = (&[], &[]);
            }
        }
    }
}

/// The posting lists and the query term frequencies of the assigned words.
struct QueryPostings {
    /// For each assignment, the posting range in each segment.
    postings: Vec<Range<u32>>,
    /// For each feature, the number of query features with the same nearest word.
    term_frequencies: Vec<u32>,
}

impl QueryPostings {
    fn new(views: &[SegmentView], assignments: &[Assignment]) -> Result<Self> {
        let assigned = assignments
            .iter()
            .zip(0..)
            .filter(|(assignment, _)| assignment.word != NO_WORD);
        let mut keys: Vec<u64> = assigned
            .map(|(assignment, index)| u64::from(assignment.word) << 32 | index)
            .collect();
        keys.sort_unstable();
        let (word, index) = (
            |key: &u64| (key >> 32) as u32,
            |key: &u64| *key as u32 as usize,
        );
        let mut postings = vec![0..0; assignments.len() * views.len()];
        for (view_index, view) in views.iter().enumerate() {
            view.segment
                .find_posting_lists(keys.iter().map(word), |key, list| {
                    postings[index(&keys[key]) * views.len() + view_index] = list;
                })?;
        }
        let mut term_frequencies = vec![1; assignments.len() / WORDS_PER_FEATURE];
        keys.retain(|key| index(key) % WORDS_PER_FEATURE == 0);
        for word_keys in keys.chunk_by(|a, b| word(a) == word(b)) {
            for key in word_keys {
                term_frequencies[index(key) / WORDS_PER_FEATURE] = word_keys.len() as u32;
            }
        }
        Ok(Self {
            postings,
            term_frequencies,
        })
    }
}

fn to_usize_range(list: &Range<u32>) -> Range<usize> {
    list.start as usize..list.end as usize
}

/// The IDF of the word with the posting lists `lists`. It counts postings rather than images.
fn compute_idf(segments: &SegmentList, lists: &[Range<u32>]) -> Result<f32> {
    let mut posting_count = 0;
    for (view, list) in segments.views.iter().zip(lists) {
        posting_count += if view.removed.is_empty() {
            list.len()
        } else {
            let images = view.segment.images.read::<u16>(to_usize_range(list))?;
            images
                .iter()
                .filter(|&&image| view.is_live(image.into()))
                .count()
        };
    }
    Ok((1.0 + segments.live_image_count as f32 / posting_count as f32).ln())
}

impl ScoreAccumulator {
    /// Scores all images for one query.
    pub fn from_query(
        context: &Context,
        segments: &SegmentList,
        assignments: &[Assignment],
        feature_weights: &[f32],
    ) -> Result<Self> {
        let lists = QueryPostings::new(segments.views, assignments)?;
        // Growing `votes` would copy it. Fewer than one posting in 6 usually get a vote.
        let capacity = lists.postings.iter().map(|list| list.len()).sum::<usize>() / 6;
        let mut accumulator = Self {
            image_scores: vec![ImageScore::default(); segments.first_images[segments.views.len()]],
            votes: Vec::with_capacity(capacity.min(1 << 24)),
            starts: vec![0],
        };
        let query = (assignments, feature_weights, &lists);
        dispatch!(context.level(), simd => accumulate_votes(simd, context, segments, query, &mut accumulator))?;
        Ok(accumulator)
    }

    /// Appends a vote for each of `matches`, which index into a posting list.
    #[inline(always)]
    fn append_votes(
        &mut self,
        kernel: HammingKernel,
        (view, first_image): (&SegmentView, usize),
        (first_posting, signatures, images): (u32, &[u64], &[u16]),
        matches: &[u32],
    ) {
        let (view, images) = (*view, &images[..signatures.len()]);
        let image_scores = &self.image_scores[first_image..][..view.segment.image_count()];
        // As a local, its length stays in a register.
        let mut votes = std::mem::take(&mut self.votes);
        for &index in matches {
            let image = usize::from(images[index as usize]);
            if let Some(image_score) = image_scores.get(image).filter(|_| view.is_live(image)) {
                prefetch(std::slice::from_ref(image_score), 0);
                let weight = kernel.compute_weight(signatures[index as usize]);
                votes.push(StoredVote {
                    image: (first_image + image) as u32,
                    posting: first_posting + index,
                    weight,
                });
            }
        }
        self.votes = votes;
    }

    /// Of the current feature's votes, which start at `first_vote`, keeps the first best one for
    /// each image. Scales it by `sqrt(vote / sum of those votes)`, and adds it to the image's score.
    #[inline(always)]
    fn apply_burstiness_weighting(&mut self, first_vote: usize, feature_weight: f32) {
        // Summed in fixed point, so that the result does not depend on the order. The integers are
        // exact in `f64`, which is faster than a saturating cast.
        const FIXED_POINT_SCALE: f32 = (1u64 << 24) as f32;
        let (votes, image_scores) = (&mut self.votes[first_vote..], &mut self.image_scores[..]);
        for vote in votes.iter() {
            // Positive floats order as their bits do, which compare without a branch.
            let best_weight = &mut image_scores[vote.image as usize].best_weight;
            *best_weight = f32::from_bits(vote.weight.to_bits().max(best_weight.to_bits()));
        }
        let mut total = 0.0;
        for vote in votes.iter_mut() {
            let best_weight = &mut image_scores[vote.image as usize].best_weight;
            let (bits, best_bits) = (vote.weight.to_bits(), best_weight.to_bits());
            let kept_bits = select_unpredictable(bits == best_bits, bits, 0);
            (vote.weight, *best_weight) = (
                f32::from_bits(kept_bits),
                f32::from_bits(best_bits ^ kept_bits),
            );
            total += f64::from((vote.weight * FIXED_POINT_SCALE).trunc());
        }
        let factor = feature_weight / ((total + 1.0) as f32 / FIXED_POINT_SCALE).sqrt();
        for vote in votes {
            vote.weight *= vote.weight.sqrt() * factor;
            image_scores[vote.image as usize].score += vote.weight;
        }
    }

    /// Removes the votes of the masked features, and sums the scores again.
    pub fn remove_features(&mut self, is_masked: &[bool]) {
        self.image_scores.fill(ImageScore::default());
        for (bounds, assignment) in self.starts.windows(2).zip(0..) {
            for vote in &mut self.votes[bounds[0]..bounds[1]] {
                if is_masked[assignment / WORDS_PER_FEATURE] {
                    vote.weight = 0.0;
                }
                self.image_scores[vote.image as usize].score += vote.weight;
            }
        }
    }

    /// The votes for each of `images`, by query feature.
    pub fn group_votes(&self, images: &[usize]) -> Vec<Vec<Vote>> {
        // Small enough for the first-level cache, and indexed without a bounds check.
        let mut may_be_requested = [false; 1 << 14];
        let get_slot = |image: usize| image % (1 << 14);
        images
            .iter()
            .for_each(|&image| may_be_requested[get_slot(image)] = true);
        let mut ranks: Vec<_> = images.iter().copied().zip(0..).collect();
        ranks.sort_unstable();
        let (mut groups, mut assignment) = (vec![Vec::new(); images.len()], 0);
        let may_match =
            |entry: &(usize, &StoredVote)| may_be_requested[get_slot(entry.1.image as usize)];
        for (index, vote) in self.votes.iter().enumerate().filter(may_match) {
            let position = ranks.binary_search_by_key(&(vote.image as usize), |entry| entry.0);
            let Some(position) = position.ok().filter(|_| vote.weight > 0.0) else {
                continue;
            };
            while self.starts[assignment + 1] <= index {
                assignment += 1;
            }
            let rank: usize = ranks[position].1;
            groups[rank].push(Vote {
                feature: (assignment / WORDS_PER_FEATURE) as u32,
                posting: vote.posting,
                weight: vote.weight,
                word_rank: (assignment % WORDS_PER_FEATURE) as u8,
            });
        }
        groups
    }
}

#[simd]
fn accumulate_votes<'a, S: Simd>(
    simd: S,
    context: &Context,
    segments: &SegmentList<'a>,
    query: (&[Assignment], &[f32], &QueryPostings),
    accumulator: &mut ScoreAccumulator,
) -> Result<()> {
    let ((assignments, feature_weights, lists), views) = (query, segments.views);
    let get_resident = |(list, view): (&Range<u32>, &SegmentView<'a>)| {
        let signatures = view.segment.signatures.get_resident(to_usize_range(list));
        let images = view.segment.images.get_resident(to_usize_range(list));
        signatures.zip(images).unwrap_or_default()
    };
    let resident_lists: Vec<ResidentList> = lists
        .postings
        .iter()
        .zip(views.iter().cycle())
        .map(get_resident)
        .collect();
    let mut prefetcher = Prefetcher::new(&resident_lists);
    let mut scratch_buffer = Vec::new();
    for (feature, assignments) in assignments.chunks(WORDS_PER_FEATURE).enumerate() {
        if feature % 16 == 0 {
            context.check_cancelled()?;
        }
        let first_vote = accumulator.votes.len();
        for (index, assignment) in (feature * WORDS_PER_FEATURE..).zip(assignments) {
            let word_lists = &lists.postings[index * views.len()..][..views.len()];
            if assignment.word != NO_WORD {
                let kernel =
                    HammingKernel::new(assignment.signature, compute_idf(segments, word_lists)?);
                for (position, (view, list)) in views.iter().zip(word_lists).enumerate() {
                    let (mut signatures, mut images) =
                        resident_lists[index * views.len() + position];
                    let copies;
                    if signatures.len() != list.end.wrapping_sub(list.start) as usize {
                        copies = (
                            view.segment.signatures.read(to_usize_range(list))?,
                            view.segment.images.read(to_usize_range(list))?,
                        );
                        (signatures, images) = (&copies.0, &copies.1);
                    }
                    let matches = find_matches(
                        simd,
                        signatures,
                        (kernel.signature, kernel.max_distance),
                        &mut scratch_buffer,
                        #[inline(always)]
                        || prefetcher.advance(),
                    );
                    let segment = (view, segments.first_images[position]);
                    accumulator.append_votes(
                        kernel,
                        segment,
                        (list.start, signatures, images),
                        matches,
                    );
                }
            }
            accumulator.starts.push(accumulator.votes.len());
        }
        let feature_weight = feature_weights[feature] / lists.term_frequencies[feature] as f32;
        accumulator.apply_burstiness_weighting(first_vote, feature_weight);
    }
    Ok(())
}
