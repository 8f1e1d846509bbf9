//! Turns the votes for an image into correspondences for spatial verification.
//!
//! Most votes are chance matches. As in direct matching, they are reduced by a mutual check and a
//! ratio test (Lowe 2004), here on reconstructed descriptors. The true second neighbor is seldom
//! among the votes, so the distance to the query feature's third-nearest word bounds it.

use super::accumulator::{Vote, WORDS_PER_FEATURE};
use super::segment::Segment;
use super::vocabulary::{Assignment, NO_WORD, Vocabulary};
use crate::error::Result;
use crate::matching::{Descriptors, compute_squared_l2_u8};
use crate::simd::*;

#[derive(Debug, PartialEq)]
pub struct Correspondence {
    pub feature: u32,
    /// In the stored image; NaN if it came without keypoints.
    pub point: [f32; 2],
    /// Higher is better.
    pub score: f32,
}

pub struct VoteMatcher<'a> {
    level: Level,
    vocabulary: &'a Vocabulary,
    assignments: &'a [Assignment],
    query_rows: Vec<u8>,
    /// The root-mean-square distance of the query's rows from their words' centers.
    pub residual_norm: f32,
}

impl<'a> VoteMatcher<'a> {
    pub fn new(
        level: Level,
        vocabulary: &'a Vocabulary,
        descriptors: &Descriptors,
        assignments: &'a [Assignment],
    ) -> Result<Self> {
        let nearest = assignments.iter().step_by(WORDS_PER_FEATURE);
        let (total_cost, count) = nearest
            .filter(|assignment| assignment.word != NO_WORD)
            .fold((0, 0), |(total, count), assignment| {
                (total + u64::from(assignment.cost), count + 1)
            });
        let mean_cost = total_cost as f32 / count.max(1) as f32;
        Ok(Self {
            level,
            vocabulary,
            assignments,
            query_rows: vocabulary.convert_to_bytes(level, descriptors)?,
            residual_norm: (vocabulary.cost_scale() * mean_cost).sqrt(),
        })
    }

    /// The correspondences among `votes`, which are for one image of `segment`, by query feature.
    pub fn select_correspondences(
        &self,
        segment: &Segment,
        votes: &[Vote],
    ) -> Result<Vec<Correspondence>> {
        let postings = votes.iter().map(|vote| {
            let assignment =
                WORDS_PER_FEATURE * vote.feature as usize + usize::from(vote.word_rank);
            let signature = segment
                .signatures
                .read(vote.posting as usize..vote.posting as usize + 1)?;
            Ok((self.assignments[assignment].word, signature[0]))
        });
        let postings = postings.collect::<Result<Vec<_>>>()?;
        let rows = self
            .vocabulary
            .reconstruct(self.level, &postings, self.residual_norm)?;
        let mut candidates = dispatch!(self.level, simd => measure_votes(simd, self, votes, &rows));
        candidates.sort_unstable();
        let mut correspondences = Vec::new();
        for competitors in candidates.chunk_by(|a, b| a.0 == b.0) {
            let (posting, cost, feature) = competitors[0];
            let assignment = &self.assignments[WORDS_PER_FEATURE * feature as usize];
            let background_cost = self.vocabulary.cost_scale() * assignment.background_cost as f32;
            let second_cost = competitors
                .get(1)
                .map_or(f32::INFINITY, |second| second.1 as f32);
            let ratio = (cost as f32 + 1.0) / (second_cost.min(background_cost) + 1.0);
            if ratio <= 1.0 {
                correspondences.push(Correspondence {
                    feature,
                    point: segment.read_point(posting)?,
                    score: 1.0 - ratio,
                });
            }
        }
        correspondences.sort_unstable_by_key(|correspondence| correspondence.feature);
        Ok(correspondences)
    }
}

/// The posting, the squared distance and the query feature of each vote.
#[simd]
fn measure_votes<S: Simd>(
    simd: S,
    matcher: &VoteMatcher,
    votes: &[Vote],
    rows: &[u8],
) -> Vec<(u32, u64, u32)> {
    let length = matcher.vocabulary.value_count();
    let mut measured = Vec::with_capacity(votes.len());
    for (vote, row) in votes.iter().zip(rows.chunks_exact(length)) {
        let query_row = &matcher.query_rows[vote.feature as usize * length..][..length];
        measured.push((
            vote.posting,
            compute_squared_l2_u8(simd, query_row, row),
            vote.feature,
        ));
    }
    measured
}
