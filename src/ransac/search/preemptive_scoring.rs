//! Selection of the best of many hypotheses, without scoring each on every data point.

use crate::error::Result;
use crate::ransac::config::CONFIG;
use crate::ransac::context::EstimationContext;
use crate::ransac::model::ScoredHypothesis;
use crate::ransac::plan::Scoring;
use crate::simd::table::Table;

/// Nistér (2003) halves the hypotheses after every 100 data points.
const BLOCKS_PER_HALVING: usize = 6;

#[derive(Clone, Copy)]
pub struct HypothesisScorer<'a> {
    pub table: &'a Table<f32>,
    pub threshold: f64,
    /// The MSAC score under which even the best hypothesis is discarded.
    pub min_score: f32,
}

impl HypothesisScorer<'_> {
    /// Scoring starts at `first_block` and wraps around, so that no run of outliers hides a model
    /// from every batch.
    pub fn select_best(
        &self,
        context: &EstimationContext,
        hypotheses: &[f32],
        first_block: usize,
    ) -> Result<Option<ScoredHypothesis>> {
        match context.plan.scoring {
            Scoring::BailOut => {
                let bail_out = |entries: &mut _, best_score, scored_blocks| {
                    self.apply_bail_out_test(entries, best_score, scored_blocks);
                    2 * scored_blocks
                };
                let first_stage = self.count_first_stage_blocks();
                self.score_in_stages(context, hypotheses, first_block, first_stage, bail_out)
            }
            Scoring::Halving => {
                let halve = |entries: &mut Vec<ScoredHypothesis>, _, scored_blocks| {
                    entries.sort_by(|a, b| b.score.total_cmp(&a.score));
                    entries.truncate(entries.len().div_ceil(2));
                    scored_blocks + BLOCKS_PER_HALVING
                };
                self.score_in_stages(context, hypotheses, first_block, BLOCKS_PER_HALVING, halve)
            }
            Scoring::InlierCount => self.select_largest_consensus(context, hypotheses),
        }
    }

    /// After each stage, `prune` takes the entries, their best score and the number of blocks
    /// scored, and returns that number for the end of the next stage.
    fn score_in_stages(
        &self,
        context: &EstimationContext,
        hypotheses: &[f32],
        first_block: usize,
        first_stage: usize,
        prune: impl Fn(&mut Vec<ScoredHypothesis>, f32, usize) -> usize,
    ) -> Result<Option<ScoredHypothesis>> {
        let block_count = self.table.block_count();
        let mut entries =
            ScoredHypothesis::list_unscored(hypotheses, context.properties.parameter_count);
        let mut stage = 0..first_stage.min(block_count);
        while !entries.is_empty() {
            let (start, end) = (first_block + stage.start, first_block + stage.end);
            let wrapped = start.saturating_sub(block_count)..end.saturating_sub(block_count);
            for blocks in [start..end.min(block_count), wrapped] {
                if !blocks.is_empty() {
                    context.estimator.accumulate_msac_scores(
                        &context.runtime,
                        self.table,
                        blocks,
                        self.threshold,
                        hypotheses,
                        &mut entries,
                    )?;
                }
            }
            let best_score = (entries.iter()).fold(0.0f32, |best, entry| best.max(entry.score));
            if stage.end == block_count {
                let min_score = best_score.max(self.min_score);
                return Ok(entries.into_iter().find(|entry| entry.score >= min_score));
            }
            let next_end = prune(&mut entries, best_score, stage.end).min(block_count);
            stage = stage.end..if entries.len() == 1 {
                block_count
            } else {
                next_end
            };
        }
        Ok(None)
    }

    /// The bail-out test drops nothing until the share of `min_score` that the scored blocks should
    /// yield exceeds its own margin, that is, `bail_out_std_devs` squared.
    fn count_first_stage_blocks(&self) -> usize {
        let block_count = self.table.block_count();
        if self.min_score == 0.0 {
            return CONFIG.first_stage_blocks;
        }
        let min_partial_score = 1.0 + CONFIG.bail_out_std_devs.powi(2);
        let required = (min_partial_score * block_count as f32 / self.min_score).ceil() as usize;
        // Past a quarter of the data, the best partial score is the stricter bound anyway.
        required.clamp(2, (block_count / 4).max(2 * CONFIG.first_stage_blocks))
    }

    /// Drops the hypotheses that are unlikely to catch up with the best, or with `min_score`.
    fn apply_bail_out_test(
        &self,
        entries: &mut Vec<ScoredHypothesis>,
        best_score: f32,
        scored_blocks: usize,
    ) {
        let fraction = scored_blocks as f32 / self.table.block_count() as f32;
        let target = best_score.max(self.min_score * fraction);
        let min_score = target - CONFIG.bail_out_std_devs * (target * (1.0 - fraction)).sqrt();
        // A branchless `retain`: the test is unpredictable.
        let mut kept_count = 0;
        for index in 0..entries.len() {
            entries[kept_count] = entries[index];
            kept_count += usize::from(entries[kept_count].score >= min_score);
        }
        entries.truncate(kept_count);
    }

    /// The score is the inlier count, plus a fraction under 1 that breaks ties by squared error.
    fn select_largest_consensus(
        &self,
        context: &EstimationContext,
        hypotheses: &[f32],
    ) -> Result<Option<ScoredHypothesis>> {
        let parameter_count = context.properties.parameter_count;
        let max_square = self.threshold.powi(2) as f32;
        let mut best: Option<ScoredHypothesis> = None;
        for mut entry in ScoredHypothesis::list_unscored(hypotheses, parameter_count) {
            let parameters = entry.get_parameters(hypotheses, parameter_count);
            let squares = context.compute_squared_residuals(&parameters, self.threshold)?;
            let iter_inliers = || squares.iter().filter(|&&square| square <= max_square);
            entry.score = iter_inliers().count() as f32;
            if best.is_none_or(|best| entry.score + 1.0 > best.score) {
                let error = iter_inliers().sum::<f32>() / (max_square * entry.score.max(1.0));
                // The mean error breaks ties, with less weight than one inlier.
                entry.score += 0.9 * (1.0 - error);
                best = best
                    .filter(|best| best.score >= entry.score)
                    .or(Some(entry));
            }
        }
        Ok(best)
    }
}
