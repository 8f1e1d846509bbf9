//! Ranking the images of an index for one query.

use super::accumulator::{ImageScore, ScoreAccumulator, Vote, WORDS_PER_FEATURE};
use super::correspondences::{Correspondence, VoteMatcher};
use super::overlay::{Candidate, OverlayDetector};
use super::replica::PointMatch;
use super::segment::{SegmentList, SegmentView};
use super::vocabulary::Vocabulary;
use crate::error::Result;
use crate::matching::Descriptors;
use crate::runtime::Context;

/// The best images are searched for overlays, at least this many.
const MIN_OVERLAY_CANDIDATES: usize = 16;
/// The images of one overlay can fill the candidates and hide those of another.
const MAX_OVERLAY_ROUNDS: usize = 3;

/// An image's score, name and index.
type RankedImage<'a> = (f32, &'a [u8], usize);

pub struct IndexSearcher<'a> {
    vocabulary: &'a Vocabulary,
    segments: SegmentList<'a>,
}

pub struct Query<'a> {
    pub descriptors: &'a Descriptors<'a>,
    /// Detector responses, higher for more repeatable features; empty for equal weights.
    pub responses: &'a [f64],
    /// The keypoints; empty if unknown, and then overlays are not detected.
    pub points: &'a [[f32; 2]],
    /// At least 1.
    pub max_hits: usize,
    /// How many of the first hits come with their correspondences.
    pub detailed_count: usize,
    pub excluded: &'a [Vec<u8>],
}

pub struct Hit {
    pub name: Vec<u8>,
    pub score: f32,
    /// For the first `detailed_count` hits: the correspondences, and the stored image's area.
    pub details: Option<(Vec<Correspondence>, f32)>,
}

pub struct SearchResult {
    /// Best first; ties go to the lower name.
    pub hits: Vec<Hit>,
    /// For each query feature, whether it lies on an overlay and did not vote.
    pub is_masked: Vec<bool>,
    /// For `Vocabulary::reconstruct`; 0 if `detailed_count` is.
    pub residual_norm: f32,
}

impl<'a> IndexSearcher<'a> {
    pub fn new(vocabulary: &'a Vocabulary, views: &'a [SegmentView<'a>]) -> Self {
        Self {
            vocabulary,
            segments: SegmentList::new(views),
        }
    }

    pub fn search(&self, context: &Context, query: &Query) -> Result<SearchResult> {
        let assignments =
            self.vocabulary
                .assign(context, query.descriptors, WORDS_PER_FEATURE, true)?;
        let feature_weights =
            compute_feature_weights(query.responses, query.descriptors.row_count());
        let mut accumulator =
            ScoreAccumulator::from_query(context, &self.segments, &assignments, &feature_weights)?;
        let mut is_masked = vec![false; feature_weights.len()];
        let candidate_count = query.detailed_count.max(MIN_OVERLAY_CANDIDATES);
        let detector = OverlayDetector::new(query.points, &feature_weights);
        let mut remaining_rounds = if query.points.len() == is_masked.len() {
            MAX_OVERLAY_ROUNDS
        } else {
            0
        };
        let (ranked, votes_by_rank) = loop {
            context.check_cancelled()?;
            let count = query.max_hits.max(candidate_count);
            let ranked = self.rank_images(&accumulator.image_scores, query.excluded, count)?;
            let candidates = &ranked[..candidate_count.min(ranked.len())];
            let candidate_images: Vec<_> = candidates.iter().map(|ranked| ranked.2).collect();
            let votes_by_rank = accumulator.group_votes(&candidate_images);
            if remaining_rounds == 0 {
                break (ranked, votes_by_rank);
            }
            let candidates = candidates
                .iter()
                .zip(&votes_by_rank)
                .map(|(ranked, votes)| self.read_candidate(ranked.2, votes, query.points));
            if !detector.mask_overlays(&candidates.collect::<Result<Vec<_>>>()?, &mut is_masked) {
                break (ranked, votes_by_rank);
            }
            accumulator.remove_features(&is_masked);
            remaining_rounds -= 1;
        };

        // Where nothing but the masked features matches any image, they are the subject.
        if ranked.is_empty() && is_masked.contains(&true) {
            return self.search(
                context,
                &Query {
                    points: &[],
                    ..*query
                },
            );
        }

        let unmasked_weights = feature_weights
            .iter()
            .zip(&is_masked)
            .filter(|entry| !entry.1);
        let norm = unmasked_weights.map(|entry| entry.0).sum::<f32>().sqrt();
        let matcher = (query.detailed_count > 0)
            .then(|| {
                VoteMatcher::new(
                    context.level(),
                    self.vocabulary,
                    query.descriptors,
                    &assignments,
                )
            })
            .transpose()?;
        let mut hits = Vec::new();
        for (rank, &(score, name, image)) in ranked.iter().take(query.max_hits).enumerate() {
            let mut details = None;
            if let Some(matcher) = &matcher
                && rank < query.detailed_count
            {
                let (segment, index) = self.segments.locate_image(image);
                let correspondences =
                    matcher.select_correspondences(segment, &votes_by_rank[rank])?;
                details = Some((correspondences, segment.get_extent(index)?.area()));
            }
            hits.push(Hit {
                name: name.to_vec(),
                score: score / norm,
                details,
            });
        }
        Ok(SearchResult {
            hits,
            is_masked,
            residual_norm: matcher.map_or(0.0, |matcher| matcher.residual_norm),
        })
    }

    fn read_candidate(
        &self,
        image: usize,
        votes: &[Vote],
        points: &[[f32; 2]],
    ) -> Result<Candidate> {
        let (segment, index) = self.segments.locate_image(image);
        let matches = votes.iter().map(|vote| {
            Ok(PointMatch {
                feature: vote.feature,
                query_point: points[vote.feature as usize],
                stored_point: segment.read_point(vote.posting)?,
                weight: vote.weight,
            })
        });
        Ok(Candidate {
            extent: segment.get_extent(index)?,
            matches: matches.collect::<Result<_>>()?,
        })
    }

    /// The best `count` images, best first.
    fn rank_images(
        &self,
        image_scores: &[ImageScore],
        excluded: &[Vec<u8>],
        count: usize,
    ) -> Result<Vec<RankedImage<'a>>> {
        let mut scores = Vec::with_capacity(image_scores.len());
        for (view, &first) in self.segments.views.iter().zip(&self.segments.first_images) {
            let weights = view.segment.weights.get_all::<f32>()?.iter();
            scores.extend(
                weights
                    .zip(&image_scores[first..])
                    .map(|(weight, image_score)| weight * image_score.score),
            );
            for name in excluded {
                if let Some(image) = view.segment.find_image(name)? {
                    scores[first + image] = 0.0;
                }
            }
        }
        let candidates = select_top_scores(&scores, count)
            .into_iter()
            .map(|(score, image)| {
                let (segment, index) = self.segments.locate_image(image);
                Ok((score, segment.get_name(index)?, image))
            });
        let mut ranked = candidates.collect::<Result<Vec<_>>>()?;
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        ranked.truncate(count);
        Ok(ranked)
    }
}

/// Each feature's vote weight, from the rank of its detector response. Weak features are numerous
/// and mostly background texture; unweighted, they would dominate the score.
fn compute_feature_weights(responses: &[f64], count: usize) -> Vec<f32> {
    /// The rank at which a feature's weight is 1/2.
    const HALF_WEIGHT_RANK: f32 = 500.0;
    let mut ranked: Vec<(f64, usize)> = responses.iter().copied().zip(0..count).collect();
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let (mut feature_weights, mut rank) = (vec![1.0; count], 0);
    for tied in ranked.chunk_by(|a, b| a.0.total_cmp(&b.0).is_eq()) {
        for &(_, feature) in tied {
            feature_weights[feature] = HALF_WEIGHT_RANK / (HALF_WEIGHT_RANK + rank as f32);
        }
        rank += tied.len();
    }
    feature_weights
}

/// The `count` highest positive scores with their indices, and any ties with the last of them.
fn select_top_scores(scores: &[f32], count: usize) -> Vec<(f32, usize)> {
    let prune = |best: &mut Vec<(f32, usize)>| {
        let min_score = best
            .select_nth_unstable_by(count - 1, |a, b| b.0.total_cmp(&a.0))
            .1
            .0;
        best.retain(|entry| entry.0 >= min_score);
        min_score
    };
    let (mut min_score, mut best) = (f32::MIN_POSITIVE, Vec::new());
    let mut capacity = count.saturating_mul(2).max(64);
    for (index, &score) in scores.iter().enumerate() {
        if score >= min_score {
            best.push((score, index));
            if best.len() >= capacity {
                min_score = prune(&mut best);
                capacity = capacity.max(2 * best.len());
            }
        }
    }
    if best.len() > count {
        prune(&mut best);
    }
    best
}
