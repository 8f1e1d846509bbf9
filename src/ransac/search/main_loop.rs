//! The LO-RANSAC loop, in rounds of hypothesis batches that grow in size.
//!
//! A round's batches depend only on earlier rounds and are merged in order, so the number of threads
//! cannot change the result.

use super::batch::{HypothesisBatch, run_batches};
use super::competitor::search_competitor;
use super::preemptive_scoring::HypothesisScorer;
use super::termination::{SamplingHistory, compute_required_samples};
use crate::error::Result;
use crate::ransac::config::CONFIG;
use crate::ransac::context::EstimationContext;
use crate::ransac::plan::Scoring;
use crate::ransac::validation::background::BackgroundModel;
use crate::ransac::validation::nfa::{compute_log10_false_alarms, compute_min_significant_ratio};
use crate::ransac::validation::noise_scale::ResidualStatistics;
use crate::refine::{Loss, Parameters, ScoredModel};
use crate::simd::table::{BLOCK, Table};

/// The so-far-the-best model.
struct BestModel {
    model: ScoredModel,
    statistics: ResidualStatistics,
    is_significant: bool,
    inlier_count: usize,
}

/// The result of a search.
pub struct Consensus {
    pub parameters: Parameters,
    pub statistics: ResidualStatistics,
    /// For the final refinement.
    pub loss: Loss,
    pub is_significant: bool,
    /// The score of the best model among the outliers, over this model's.
    pub competitor_ratio: f64,
    pub iterations: u64,
    pub confidence: f64,
}

/// The only data points that a search samples, and scores minimal samples' hypotheses on.
pub struct Subset<'a> {
    pub contains: &'a dyn Fn(u32) -> bool,
    pub table: Table<f32>,
    /// A hypothesis with a lower MSAC score is discarded.
    pub min_score: f32,
}

pub struct Search<'a> {
    context: &'a EstimationContext<'a>,
    background: &'a BackgroundModel,
    subset: Option<&'a Subset<'a>>,
    /// The pool in the caller's order, then by spatial coherence once that is measured.
    histories: Vec<SamplingHistory>,
    /// The best MSAC score of a minimal sample's hypothesis.
    best_minimal_score: f32,
    batch_count: u64,
    has_solution: bool,
    threshold: f64,
    best: Option<BestModel>,
    competitor_ratio: f64,
    pub iterations: u64,
    pub confidence: f64,
}

impl<'a> Search<'a> {
    pub fn run(
        context: &'a EstimationContext<'a>,
        background: &'a BackgroundModel,
        subset: Option<&'a Subset<'a>>,
    ) -> Result<Self> {
        let (plan, set) = (&context.plan, context.working_set);
        let mut search = Self {
            context,
            background,
            subset,
            histories: Vec::new(),
            best_minimal_score: 0.0,
            batch_count: 0,
            has_solution: false,
            threshold: context.get_initial_threshold(),
            best: None,
            competitor_ratio: 0.0,
            iterations: 0,
            confidence: 0.0,
        };
        if !search.add_history(set.pool.clone(), set.is_ranked) {
            return Ok(search);
        }
        search.add_initial_model()?;
        while search.iterations < plan.max_iterations && !search.should_terminate() {
            search.add_coherence_ranking_if_due()?;
            search.run_round()?;
            if plan.adapts_threshold {
                search.widen_threshold_to_noise()?;
            }
            search.update_confidence();
            if context.is_past_deadline() {
                return Ok(search);
            }
        }
        if plan.adapts_threshold {
            search.try_wider_loss()?;
        }
        search.prefer_larger_structure()?;
        Ok(search)
    }

    pub fn into_consensus(self) -> Option<Consensus> {
        self.best.map(|best| Consensus {
            parameters: best.model.parameters,
            statistics: best.statistics,
            loss: Loss::truncated_square(self.threshold),
            is_significant: best.is_significant,
            competitor_ratio: self.competitor_ratio,
            iterations: self.iterations,
            confidence: self.confidence,
        })
    }

    /// Returns whether `order` has enough data points for a sample.
    fn add_history(&mut self, mut order: Vec<u32>, is_ranked: bool) -> bool {
        if let Some(subset) = self.subset {
            order.retain(|&index| (subset.contains)(index));
        }
        let has_sample = order.len() >= self.context.properties.sample_size;
        self.histories.push(SamplingHistory::new(order, is_ranked));
        has_sample
    }

    /// A few data points with more noise than the threshold are significant only all together.
    fn try_wider_loss(&mut self) -> Result<()> {
        let Some(previous) = self.best.take_if(|best| !best.is_significant) else {
            return Ok(());
        };
        let threshold = self.threshold;
        self.threshold *= CONFIG.final_widening;
        let model = self.context.optimize_hypothesis(
            &previous.model.parameters,
            self.get_loss(),
            self.context.get_search_point_count(),
        )?;
        self.update_best_model(model)?;
        if self.get_significant_model().is_none() {
            (self.best, self.threshold) = (Some(previous), threshold);
        }
        Ok(())
    }

    fn prefer_larger_structure(&mut self) -> Result<()> {
        let (context, plan) = (self.context, &self.context.plan);
        // Uniform samples have ruled out a larger structure, but not one that is nearly as large.
        let is_uniform =
            !context.working_set.is_ranked && self.histories.len() == 1 && self.subset.is_none();
        let Some(best) = self.get_significant_model() else {
            return Ok(());
        };
        if plan.min_competitor_ratio.is_infinite() || is_uniform && plan.min_competitor_ratio >= 1.0
        {
            return Ok(());
        }
        let (squares, radius) = (
            &best.statistics.squared_residuals,
            best.statistics.radius.max(self.threshold),
        );
        let ranking = (self
            .histories
            .get(1)
            .filter(|_| self.subset.is_none())
            .map(SamplingHistory::get_order))
        .or(context.working_set.coherence_ranking.as_deref());
        let competitor = search_competitor(context, squares, radius, self.get_loss(), ranking)?;
        let Some((model, ratio)) = competitor else {
            return Ok(());
        };
        self.competitor_ratio = ratio;
        if ratio > CONFIG.min_competitor_gain {
            let previous = self.best.take();
            self.update_best_model(model)?;
            if self.get_significant_model().is_none() {
                self.best = previous;
            }
        }
        Ok(())
    }

    fn add_initial_model(&mut self) -> Result<()> {
        let context = self.context;
        let initial = context.options.initial;
        let Some(parameters) = initial.and_then(|values| context.estimator.normalize_model(values))
        else {
            return Ok(());
        };
        self.has_solution = true;
        let max_steps = CONFIG.max_refinement_steps;
        self.update_best_model(match context.plan.refines {
            true => {
                context.refine_and_score(&parameters, self.get_loss(), max_steps, usize::MAX)?
            }
            false => ScoredModel {
                parameters,
                score: 0.0,
            },
        })
    }

    fn get_loss(&self) -> Loss {
        Loss::from_threshold(self.threshold)
    }

    fn get_significant_model(&self) -> Option<&BestModel> {
        self.best.as_ref().filter(|best| best.is_significant)
    }

    fn should_terminate(&self) -> bool {
        let (context, options) = (self.context, self.context.options);
        let has_enough_inliers = |best: &BestModel| {
            let inlier_ratio = best.inlier_count as f64 / context.working_set.table.len() as f64;
            let inlier_count = inlier_ratio * context.estimator.point_count() as f64;
            (options.enough_inliers).is_some_and(|enough| inlier_count.round() >= enough as f64)
        };
        self.has_solution && options.confidence < 1.0 && self.confidence >= options.confidence
            || self.get_significant_model().is_some_and(has_enough_inliers)
    }

    /// The ranking is due once the samples have taken about as long as it will.
    fn add_coherence_ranking_if_due(&mut self) -> Result<()> {
        let (context, set) = (self.context, self.context.working_set);
        let batches = self.iterations as f64 / context.properties.tuning.batch_size as f64;
        let point_count = set.pool.len().min(CONFIG.max_coherence_count) as f64;
        let is_due = set.coherence_ranking.is_some()
            || batches > point_count / CONFIG.coherence_points_per_batch;
        if is_due && context.plan.ranks_by_coherence && self.histories.len() == 1 {
            let ranking = match set.coherence_ranking.clone() {
                None => set.rank_by_coherence(&context.runtime, &context.properties, &set.pool)?,
                measured => measured,
            };
            if let Some(ranking) = ranking {
                self.add_history(ranking, true);
            }
            self.update_inliers();
        }
        Ok(())
    }

    /// The number of samples in the next round, and in each of its batches.
    fn plan_round(&self) -> (usize, usize) {
        let (plan, tuning) = (&self.context.plan, &self.context.properties.tuning);
        let full = tuning.batch_size;
        let remaining = (plan.max_iterations - self.iterations) as usize;
        if plan.scoring == Scoring::Halving {
            return (remaining, remaining);
        }
        // The total doubles, unless the termination criterion extrapolates to fewer samples, plus
        // 5%. It triples while there is no model, which gives other threads work sooner.
        let required_ratio =
            compute_required_samples(self.confidence, self.context.options.confidence);
        let max_growth = if self.get_significant_model().is_some() {
            1.0
        } else {
            2.0
        };
        // The 5% margin saves a further round for a small remainder.
        let growth = (1.05 * (required_ratio - 1.0).abs()).min(max_growth);
        // One block of small samples ends an easy search.
        let min_samples = match self.iterations == 0 && tuning.has_cheap_samples {
            true => BLOCK,
            false => full.div_ceil(8),
        };
        let samples = ((self.iterations as f64 * growth) as usize)
            .clamp(min_samples, CONFIG.max_batches_per_round * full);
        // An even number of equal batches keeps two threads busy to the end.
        let batch_count = match samples > full.min(self.iterations as usize).max(min_samples) {
            true => samples.div_ceil(2 * full) * 2,
            false => 1,
        };
        let batch_size = samples
            .div_ceil(batch_count)
            .next_multiple_of(full.min(BLOCK));
        ((batch_size * batch_count).min(remaining), batch_size)
    }

    fn run_round(&mut self) -> Result<()> {
        let (context, properties) = (self.context, &self.context.properties);
        let (sample_count, batch_size) = self.plan_round();
        // A ranking may mislead, so the last samples are uniform.
        let horizon = (context.plan.max_iterations)
            .min(CONFIG.prosac_horizon * properties.tuning.default_max_iterations);
        let progress = self.iterations as f64 / horizon as f64;
        let samplers: Vec<_> = (self.histories.iter())
            .map(|history| [history.make_sampler(properties.get_search_sample_size(), progress)])
            .collect();
        // The caller's scores alternate with spatial coherence, which replaces uniform sampling.
        let select_history = |batch: usize| match context.working_set.is_ranked {
            true => (self.batch_count as usize + batch) % samplers.len(),
            false => samplers.len() - 1,
        };
        let (table, min_score) = self
            .subset
            .map_or((&context.working_set.table, 0.0), |subset| {
                (&subset.table, subset.min_score)
            });
        let make_batch = |index: usize| HypothesisBatch {
            samplers: &samplers[select_history(index)],
            sample_count: batch_size.min(sample_count - index * batch_size),
            scorer: HypothesisScorer {
                table,
                threshold: self.threshold,
                min_score: min_score.max(self.best_minimal_score * CONFIG.min_score_ratio),
            },
            loss: self.get_loss(),
            max_points: self.context.get_search_point_count(),
            random_stream: self.batch_count + index as u64,
        };
        let batches: Vec<_> = (0..sample_count.div_ceil(batch_size))
            .map(make_batch)
            .collect();
        let results = run_batches(context, &batches)?;
        let records: Vec<_> = (batches.iter().enumerate())
            .map(|(index, batch)| {
                (
                    select_history(index),
                    batch.samplers[0].subset_sizes,
                    batch.sample_count,
                )
            })
            .collect();
        for (history, subset_sizes, sample_count) in records {
            self.histories[history].record_batch(subset_sizes, sample_count);
        }
        self.batch_count += results.len() as u64;
        self.iterations += sample_count as u64;
        context.runtime.add_progress(sample_count);

        let mut best: Option<ScoredModel> = None;
        for result in results {
            self.has_solution |= result.has_solution;
            if let Some((minimal_score, model)) = result.best {
                self.best_minimal_score = self.best_minimal_score.max(minimal_score);
                best = best
                    .filter(|best| best.score >= model.score)
                    .or(Some(model));
            }
        }
        best.map_or(Ok(()), |best| self.update_best_model(best))
    }

    /// While there is no significant model, the search looks for the smallest that could be.
    fn update_confidence(&mut self) {
        let context = self.context;
        let requested = context.plan.min_inlier_ratio;
        let min_inlier_ratio = match self.get_significant_model() {
            Some(_) => requested,
            None => requested.max(compute_min_significant_ratio(context)),
        };
        let log_failure: f64 = (self.histories.iter())
            .map(|history| history.compute_log_failure(&context.properties, min_inlier_ratio))
            .sum();
        self.confidence = -log_failure.exp_m1();
    }

    fn update_best_model(&mut self, model: ScoredModel) -> Result<()> {
        if let Some(best) = &mut self.best {
            if model.score <= best.model.score {
                return Ok(());
            }
            if best.is_significant && model.score < CONFIG.min_reassessment_gain * best.model.score
            {
                best.model = model;
                return Ok(());
            }
        }
        let statistics = ResidualStatistics::measure(
            self.context,
            self.background,
            &model.parameters,
            self.threshold,
        )?;
        let max_false_alarms = self.context.plan.max_false_alarms.min(1.0);
        self.best = Some(BestModel {
            model,
            is_significant: statistics.noise <= self.context.plan.max_noise
                && compute_log10_false_alarms(self.context, &statistics)
                    <= max_false_alarms.log10(),
            statistics,
            inlier_count: 0,
        });
        self.update_inliers();
        Ok(())
    }

    /// Raises `threshold` to the noise. An inaccurate model inflates that too, so it is capped at
    /// `initial_threshold * (1 + rate * iterations / default_max_iterations)`.
    fn widen_threshold_to_noise(&mut self) -> Result<()> {
        let (context, tuning) = (self.context, &self.context.properties.tuning);
        let progress = self.iterations as f64 / tuning.default_max_iterations as f64;
        // Each step reveals more of the noise; four span a factor of about 50.
        for _ in 0..4 {
            let Some(best) = self.get_significant_model() else {
                break;
            };
            let rate = match best.statistics.get_inlier_ratio() > CONFIG.majority_ratio {
                true => context.plan.majority_widening_rate,
                false => CONFIG.widening_rate,
            };
            let max_threshold = context.plan.initial_threshold * (1.0 + rate * progress);
            let threshold = (CONFIG.search_threshold * best.statistics.noise).min(max_threshold);
            if threshold < CONFIG.min_scale_change * self.threshold {
                break;
            }
            let parameters = best.model.parameters;
            (self.threshold, self.best_minimal_score, self.best) = (threshold, 0.0, None);
            let model = context.optimize_hypothesis(
                &parameters,
                self.get_loss(),
                self.context.get_search_point_count(),
            )?;
            self.update_best_model(model)?;
        }
        Ok(())
    }

    fn update_inliers(&mut self) {
        let Some(best) = &mut self.best else {
            return;
        };
        let radius = match self.context.plan.given_threshold {
            None if best.is_significant => best.statistics.radius.min(2.0 * self.threshold),
            // In a search for a finer scale, the coarse model's inliers must not end it.
            _ if best.statistics.noise > self.context.plan.max_noise => 0.0,
            _ => self.threshold,
        };
        let (squares, max_square) = (&best.statistics.squared_residuals, (radius * radius) as f32);
        best.inlier_count = squares
            .iter()
            .filter(|&&square| square <= max_square)
            .count();
        for history in &mut self.histories {
            history.set_inliers(|index| squares[index as usize] <= max_square);
        }
    }
}
