//! One task of the search: draw minimal samples, solve them, select the best hypothesis, and
//! optimize it locally.

use super::preemptive_scoring::HypothesisScorer;
use super::sampler::{Sampler, draw_samples};
use crate::error::Result;
use crate::ransac::context::EstimationContext;
use crate::ransac::plan::Scoring;
use crate::refine::{Loss, ScoredModel};
use crate::runtime::Random;

/// Scoring fewer data points takes less time than waking a thread.
const MIN_PARALLEL_POINTS: usize = 2048;

/// The first random stream of each step that draws samples, so that no two batches share one.
pub const SIDE_SEARCH_STREAM: u64 = 1 << 61;
pub const LOCAL_OPTIMIZATION_STREAM: u64 = 1 << 62;

pub struct HypothesisBatch<'a> {
    /// Each contributes some data points to every sample.
    pub samplers: &'a [Sampler<'a>],
    pub sample_count: usize,
    pub scorer: HypothesisScorer<'a>,
    /// Of the local optimization, which uses at most about `max_points` data points.
    pub loss: Loss,
    pub max_points: usize,
    pub random_stream: u64,
}

pub struct BatchResult {
    pub has_solution: bool,
    /// The best hypothesis's MSAC score, and the model that local optimization made of it.
    pub best: Option<(f32, ScoredModel)>,
}

impl HypothesisBatch<'_> {
    pub fn run(&self, context: &EstimationContext) -> Result<BatchResult> {
        let (runtime, parameter_count) = (&context.runtime, context.properties.parameter_count);
        let mut random = Random::new(context.options.seed, self.random_stream);
        let samples = draw_samples(runtime, self.samplers, self.sample_count, &mut random);
        let mut hypotheses = Vec::with_capacity(self.sample_count * parameter_count);
        let table = &context.working_set.table;
        (context.estimator).solve_samples(runtime, table, &samples, &mut hypotheses)?;
        let first_block = random.next_index(self.scorer.table.block_count());
        let best = self.scorer.select_best(context, &hypotheses, first_block)?;
        let best = best.map(|entry| {
            let parameters = entry.get_parameters(&hypotheses, parameter_count);
            let score = entry.score.into();
            let model = match context.plan.scoring {
                Scoring::InlierCount => ScoredModel { parameters, score },
                _ => context.optimize_hypothesis(&parameters, self.loss, self.max_points)?,
            };
            Ok((entry.score, model))
        });
        Ok(BatchResult {
            has_solution: !hypotheses.is_empty(),
            best: best.transpose()?,
        })
    }
}

/// Runs batches on as many threads as pay off, and returns their results in order.
pub fn run_batches(
    context: &EstimationContext,
    batches: &[HypothesisBatch],
) -> Result<Vec<BatchResult>> {
    let sample_count: usize = batches.iter().map(|batch| batch.sample_count).sum();
    let is_small = sample_count <= context.properties.tuning.batch_size
        && batches.len() * context.working_set.table.len() < MIN_PARALLEL_POINTS;
    (context.runtime.serial_if(is_small)).map(batches.len(), |index| batches[index].run(context))
}
