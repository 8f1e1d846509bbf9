//! What stays constant through one search, and the operations on its working set.

use std::time::Instant;

use super::config::{CONFIG, MAX_STD_DEVS};
use super::data::working_set::WorkingSet;
use super::model::{DataView, Estimator, ModelProperties};
use super::options::Options;
use super::plan::Plan;
use crate::error::Result;
use crate::refine::{Loss, Parameters, ScoredModel, compute_total_score};
use crate::runtime::Context;

#[derive(Clone, Copy)]
pub struct EstimationContext<'a> {
    pub runtime: Context<'a>,
    pub estimator: &'a dyn Estimator,
    pub properties: ModelProperties,
    pub options: &'a Options<'a>,
    pub plan: Plan,
    pub working_set: &'a WorkingSet,
    pub deadline: Option<Instant>,
}

impl EstimationContext<'_> {
    pub fn is_past_deadline(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The plan's, within the range that single precision resolves.
    pub fn get_initial_threshold(&self) -> f64 {
        // Holds all data, while its square stays far from overflow.
        const MAX_THRESHOLD: f64 = 1e3;
        (self.plan.initial_threshold).clamp(
            2.0 * MAX_STD_DEVS * self.properties.min_noise,
            MAX_THRESHOLD,
        )
    }

    /// The data points that a search's local optimization uses.
    pub fn get_search_point_count(&self) -> usize {
        CONFIG.search_points_per_unknown * self.properties.degrees_of_freedom
    }

    pub fn compute_squared_residuals(
        &self,
        parameters: &Parameters,
        tolerance: f64,
    ) -> Result<Vec<f32>> {
        let table = &self.working_set.table;
        (self.estimator).compute_squared_residuals(&self.runtime, table, parameters, tolerance)
    }

    /// Refines on at most about `max_points` data points near the model, and scores on all.
    pub fn refine_and_score(
        &self,
        initial: &Parameters,
        loss: Loss,
        max_steps: usize,
        max_points: usize,
    ) -> Result<ScoredModel> {
        let parameters = self.refine_on_nearby_points(initial, loss, max_steps, max_points)?;
        let squares = self.compute_squared_residuals(&parameters, loss.cutoff)?;
        Ok(ScoredModel {
            parameters,
            score: compute_total_score(&self.runtime, &self.working_set.table, &squares, loss),
        })
    }

    /// Iterated least squares with a shrinking threshold (Chum et al. 2003). A minimal sample's
    /// model is accurate only near that sample, so the first pass uses a loss twice as wide.
    pub fn optimize_hypothesis(
        &self,
        hypothesis: &Parameters,
        loss: Loss,
        max_points: usize,
    ) -> Result<ScoredModel> {
        let coarse =
            self.refine_on_nearby_points(hypothesis, loss.scale_by(2.0), 2, max_points / 2)?;
        self.refine_and_score(&coarse, loss, 3, max_points)
    }

    fn refine_on_nearby_points(
        &self,
        initial: &Parameters,
        loss: Loss,
        max_steps: usize,
        max_points: usize,
    ) -> Result<Parameters> {
        let squares = self.compute_squared_residuals(initial, loss.cutoff)?;
        // Twice the cutoff includes the points that the steps bring inside it.
        let max_square = (2.0 * loss.cutoff).powi(2) as f32;
        let table = &self.working_set.table;
        let nearby = table.filter_by_key(self.runtime.level(), &squares, max_square, max_points);
        if nearby.len() <= self.properties.sample_size {
            return Ok(*initial);
        }
        let data = DataView::Working(&nearby);
        let refined =
            (self.estimator).refine_model(&self.runtime, data, initial, loss, max_steps)?;
        Ok(refined.parameters)
    }
}
