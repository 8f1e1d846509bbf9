//! Local optimization by iterated least squares, with the user's own solver.

use std::collections::HashMap;

use super::calls::ModelCalls;
use super::indices::{ModelId, Selection};
use crate::error::Result;
use crate::ransac::ModelProperties;
use crate::ransac::config::CONFIG;
use crate::refine::{Loss, ScoredModel, pad_with_zeros};
use crate::simd::lanes::Scalar;
use crate::simd::table::Table;

/// A refit is not repeated for inliers of which at most this fraction differ from the last refit's.
/// It is the counterpart of `min_refit_gain`, which needs a further refit to measure.
const MAX_CHANGED_INLIER_FRACTION: f64 = 0.02;

/// The search needs no more accurate model at a new cutoff that changes at most this fraction of
/// the inliers. The final refinement follows.
const MAX_SEARCH_CHANGED_FRACTION: f64 = 0.05;

/// Whether a least-squares fit to either set of inliers gives about the same model.
fn are_nearly_equal(first: &Consensus, second: &Consensus) -> bool {
    let flags = first.is_inlier.iter().zip(&second.is_inlier);
    let changed_count = flags.filter(|(a, b)| a != b).count();
    changed_count as f64 <= MAX_CHANGED_INLIER_FRACTION * first.inliers.len() as f64
}

/// Whether refits that converged at `converged_cutoff` would not move their model at `cutoff`.
pub fn is_similar_cutoff(cutoff: f64, converged_cutoff: f64) -> bool {
    (CONFIG.min_reuse_cutoff_ratio..CONFIG.max_reuse_cutoff_ratio)
        .contains(&(cutoff / converged_cutoff))
}

/// What the search's earlier refits reached.
#[derive(Default)]
pub struct RefitHistory {
    latest: Option<ModelId>,
    /// By model: the cutoff at which its refits converged.
    converged_cutoffs: HashMap<ModelId, f64>,
}

impl RefitHistory {
    /// The latest model with its cutoff, if its refits converged.
    pub fn get_converged_model(&self) -> Option<(ModelId, f64)> {
        let id = self.latest?;
        Some((id, *self.converged_cutoffs.get(&id)?))
    }
}

struct Consensus {
    id: ModelId,
    score: f64,
    /// The caller's indices, in the order of the tables.
    inliers: Vec<u32>,
    /// By row of the tables.
    is_inlier: Vec<bool>,
}

impl Consensus {
    fn to_scored_model(&self) -> ScoredModel {
        ScoredModel {
            parameters: pad_with_zeros(&self.id.to_parameters()),
            score: self.score,
        }
    }
}

pub struct Refitter<'a, T> {
    calls: &'a ModelCalls<'a>,
    sample_size: usize,
    max_inliers: usize,
    chunks: Vec<(&'a Table<T>, Selection)>,
    /// In the caller's unit.
    loss: Loss,
}

impl<'a, T: Scalar> Refitter<'a, T> {
    pub fn new(
        calls: &'a ModelCalls,
        properties: &ModelProperties,
        tables: &'a [Table<T>],
        loss: Loss,
    ) -> Self {
        let select = |table: &'a Table<T>| {
            (
                table,
                Selection::from_table(table, 0..table.len(), properties),
            )
        };
        Self {
            calls,
            sample_size: properties.sample_size,
            max_inliers: usize::MAX,
            chunks: tables.iter().map(select).collect(),
            loss: loss.scale_by(properties.residual_unit),
        }
    }

    /// Refits to the first `max_inliers` only, which are a random subset in a working set.
    pub fn with_max_inliers(self, max_inliers: usize) -> Self {
        Self {
            max_inliers,
            ..self
        }
    }

    fn find_consensus(&self, id: ModelId) -> Result<Consensus> {
        let (mut score, mut inliers, mut is_inlier) = (0.0, Vec::new(), Vec::new());
        for (table, selection) in &self.chunks {
            let residuals = self.calls.compute_residuals(id, selection)?;
            is_inlier.extend(
                residuals
                    .iter()
                    .map(|&residual| residual < self.loss.cutoff),
            );
            inliers.reserve(residuals.len());
            for (row, &residual) in residuals.iter().enumerate() {
                if residual < self.loss.cutoff {
                    let (gain, _) = self.loss.compute_score_and_irls_weight(residual * residual);
                    score += gain * table.weight(row).into();
                    inliers.push(selection.indices[row]);
                }
            }
        }
        Ok(Consensus {
            id,
            score,
            inliers,
            is_inlier,
        })
    }

    /// Refits to the inliers at most `max_steps` times. Also returns whether that converged.
    fn iterate_refits(&self, mut best: Consensus, max_steps: usize) -> Result<(Consensus, bool)> {
        for _ in 0..max_steps {
            if best.inliers.len() <= self.sample_size {
                break;
            }
            let mut inliers = best.inliers[..best.inliers.len().min(self.max_inliers)].to_vec();
            inliers.sort_unstable();
            let Some(id) = self.calls.refit_inliers(&inliers)? else {
                break;
            };
            let (previous_score, next) = (best.score, self.find_consensus(id)?);
            let has_same_inliers = are_nearly_equal(&best, &next);
            if next.score >= previous_score {
                best = next;
            }
            if has_same_inliers || best.score < CONFIG.min_refit_gain * previous_score {
                return Ok((best, true));
            }
        }
        Ok((best, false))
    }

    pub fn refine_model(&self, id: ModelId, max_steps: usize) -> Result<ScoredModel> {
        let (best, _) = self.iterate_refits(self.find_consensus(id)?, max_steps)?;
        Ok(best.to_scored_model())
    }

    /// Whether this cutoff is similar to `converged_cutoff`, or selects about the same inliers.
    fn is_converged(&self, consensus: &Consensus, converged_cutoff: f64) -> Result<bool> {
        if is_similar_cutoff(self.loss.cutoff, converged_cutoff) {
            return Ok(true);
        }
        let mut previous_count = 0;
        for (_, selection) in &self.chunks {
            let residuals = self.calls.compute_residuals(consensus.id, selection)?;
            previous_count += residuals
                .iter()
                .filter(|&&residual| residual < converged_cutoff)
                .count();
        }
        let changed_count = previous_count.abs_diff(consensus.inliers.len());
        Ok(changed_count as f64 <= MAX_SEARCH_CHANGED_FRACTION * previous_count as f64)
    }

    /// Like `refine_model`, but from the latest result if that is about as good: most all-inlier samples
    /// converge to the same model.
    pub fn refine_with_history(
        &self,
        id: ModelId,
        max_steps: usize,
        history: &mut RefitHistory,
    ) -> Result<ScoredModel> {
        let mut initial = self.find_consensus(id)?;
        if let Some(latest) = history.latest.filter(|&latest| latest != id) {
            let latest = self.find_consensus(latest)?;
            // The points of a minimal sample have zero residual and bias its score upward.
            let unbiased_score = initial.score - self.sample_size as f64;
            if latest.score >= unbiased_score.max(CONFIG.min_reuse_score_ratio * initial.score) {
                initial = latest;
            }
        }
        if let Some(&converged_cutoff) = history.converged_cutoffs.get(&initial.id)
            && self.is_converged(&initial, converged_cutoff)?
        {
            return Ok(initial.to_scored_model());
        }
        let (best, has_converged) = self.iterate_refits(initial, max_steps)?;
        history.latest = Some(best.id);
        if has_converged {
            history.converged_cutoffs.insert(best.id, self.loss.cutoff);
        }
        Ok(best.to_scored_model())
    }
}
