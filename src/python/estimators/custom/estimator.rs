//! The user's class as an [`Estimator`].

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use super::calls::{ModelCalls, RESIDUALS_PER_CALL};
use super::density::{MAJORITY_REFERENCE_COUNT, MAX_REFERENCE_COUNT, rank_by_density};
use super::indices::{EncodedIndex, ModelId, Selection};
use super::redundant_samples::Majority;
use super::refits::{RefitHistory, Refitter};
use crate::error::Result;
use crate::ransac::config::CONFIG;
use crate::ransac::data::finite::PointSet;
use crate::ransac::{DataView, Estimator, ModelProperties, SampleBatch, ScoredHypothesis};
use crate::refine::{Loss, Parameters, ScoredModel, pad_with_zeros};
use crate::runtime::Context;
use crate::simd::lanes::Scalar;
use crate::simd::table::{BLOCK, Table};

/// With fewer inliers, one outlier among them can bend a refit, and only a sample without it helps.
const MIN_MAJORITY_MARGIN_PER_UNKNOWN: usize = 8;
/// Halves the error of a refit, which costs about the same up to a few hundred points.
const MAJORITY_REFIT_FACTOR: usize = 4;
/// Each lane of a batch has its own PROSAC subset size, and a batch here uses few. A stride that is
/// coprime to `BLOCK` visits every lane, and one near half of it alternates small and large subsets.
const LANE_STRIDE: usize = 7;
/// Single precision holds the square of a normalized coordinate up to this.
const MAX_COORDINATE: f64 = 1e15;

pub struct CustomEstimator<'a> {
    pub calls: ModelCalls<'a>,
    pub properties: ModelProperties,
    pub is_usable: &'a [bool],
    /// See `Calibration`.
    pub point_sets: Vec<PointSet<'a>>,
    pub positions: Option<PointSet<'a>>,
    pub has_majority: bool,
    /// Until the first batch takes them.
    pub calibration_models: Mutex<Vec<ModelId>>,
    pub refit_history: Mutex<RefitHistory>,
    pub sample_count: AtomicUsize,
    /// The search's, in the caller's unit.
    pub initial_threshold: f64,
    /// `None` for the published methods, which solve every sample.
    pub majority: Option<Mutex<Majority>>,
    /// A copy of the working set, if it or the input is small.
    pub working_table: Mutex<Option<Table<f32>>>,
}

impl CustomEstimator<'_> {
    /// The caller's index of a data point of the working set.
    fn get_index(&self, table: &Table<f32>, row: u32) -> u32 {
        EncodedIndex::from_table(table, row as usize, self.properties.source).decode()
    }

    fn compute_residuals<T: Scalar>(
        &self,
        table: &Table<T>,
        model: &Parameters,
    ) -> Result<Arc<[f64]>> {
        let selection = Selection::from_table(table, 0..table.len(), &self.properties);
        (self.calls).compute_residuals(ModelId::from_parameters(model), &selection)
    }

    /// Tests the model for a majority, unless it was the last to be tested.
    fn update_majority(&self, table: &Table<f32>, id: ModelId, cutoff: f64) -> Result<()> {
        let Some(mut majority) = self
            .lock_majority()
            .filter(|majority| !majority.is_of(id, cutoff))
        else {
            return Ok(());
        };
        let selection = Selection::from_table(table, 0..table.len(), &self.properties);
        let residuals = self.calls.compute_residuals(id, &selection)?;
        let min_margin = MIN_MAJORITY_MARGIN_PER_UNKNOWN * self.properties.degrees_of_freedom;
        majority.set_model(
            id,
            cutoff,
            table,
            &selection.indices,
            &residuals,
            min_margin as f32,
        );
        Ok(())
    }

    fn lock_majority(&self) -> Option<MutexGuard<'_, Majority>> {
        Some(self.majority.as_ref()?.lock().unwrap())
    }
}

impl Estimator for CustomEstimator<'_> {
    fn get_properties(&self) -> ModelProperties {
        self.properties
    }

    fn point_count(&self) -> usize {
        self.is_usable.len()
    }

    fn load_points(&self, range: Range<usize>) -> (Table<f64>, Vec<u32>) {
        let layouts = self.properties.iter_point_sets();
        let column_count = layouts
            .map(|layout| layout.dimensions + EncodedIndex::WIDTH)
            .sum();
        let mut table = Table::with_capacity(column_count, range.len());
        let (mut indices, mut row) = (Vec::new(), Vec::new());
        for index in range.filter(|&index| self.is_usable[index]) {
            row.clear();
            for set in 0..self.point_sets.len().max(1) {
                let point = (self.point_sets.get(set)).map_or(&[][..], |set| set.get_point(index));
                row.extend(
                    (point.iter()).map(|value| value.clamp(-MAX_COORDINATE, MAX_COORDINATE)),
                );
                row.extend(EncodedIndex::new(index as u32).to_values());
            }
            table.push(&row);
            indices.push(index as u32);
        }
        (table, indices)
    }

    fn solve_samples(
        &self,
        _: &Context,
        table: &Table<f32>,
        samples: &SampleBatch,
        hypotheses: &mut Vec<f32>,
    ) -> Result<()> {
        let size = self.properties.sample_size;
        let is_small = self.calls.is_input_small() || table.len() <= RESIDUALS_PER_CALL;
        *self.working_table.lock().unwrap() = is_small.then(|| table.clone());
        let converged = self.refit_history.lock().unwrap().get_converged_model();
        if let Some((id, cutoff)) = converged.filter(|&(id, _)| !self.calls.is_minimal_model(id)) {
            self.update_majority(table, id, cutoff)?;
        }
        let mut calibration_models = std::mem::take(&mut *self.calibration_models.lock().unwrap());
        if let Some(&id) = (calibration_models.first()).filter(|_| self.has_majority) {
            self.update_majority(table, id, self.initial_threshold)?;
        }
        let mut ids = Vec::new();
        for sample in 0..samples.sample_count {
            let drawn_count = self.sample_count.fetch_add(1, Relaxed);
            let lane = LANE_STRIDE * drawn_count % BLOCK;
            let slots = &samples.indices[sample / BLOCK * size..][..size];
            let indices: Vec<u32> = slots
                .iter()
                .map(|slot| self.get_index(table, slot[lane]))
                .collect();
            let id = if let Some(mut majority) = self.lock_majority()
                && majority.contains_all(&indices)
            {
                let id = self.calls.defer_sample(indices)?;
                majority.add_redundant_sample(id);
                Some(id)
            } else {
                self.calls.solve_sample(indices)?
            };
            // The first batch has no refit yet, but its best model will get one.
            if let Some(id) = id.filter(|_| drawn_count == 0 && converged.is_none())
                && self
                    .lock_majority()
                    .is_some_and(|majority| majority.is_empty())
            {
                self.update_majority(table, id, self.initial_threshold)?;
            }
            ids.extend(id);
        }
        // They are fitted already, and a better first model saves refits. They count as no samples.
        ids.append(&mut calibration_models);
        hypotheses.extend(
            ids.into_iter()
                .flat_map(ModelId::to_parameters)
                .map(|half| half as f32),
        );
        Ok(())
    }

    fn rank_points(&self, context: &Context, table: &Table<f32>, pool: &[u32]) -> Option<Vec<u32>> {
        let positions = self.positions?;
        let max_reference_count = match self.has_majority {
            true => MAJORITY_REFERENCE_COUNT,
            false => MAX_REFERENCE_COUNT,
        };
        rank_by_density(context, pool, max_reference_count, |row| {
            positions.get_point(self.get_index(table, row) as usize)
        })
    }

    fn accumulate_msac_scores(
        &self,
        _: &Context,
        table: &Table<f32>,
        blocks: Range<usize>,
        threshold: f64,
        hypotheses: &[f32],
        entries: &mut [ScoredHypothesis],
    ) -> Result<()> {
        let rows = blocks.start * BLOCK..table.len().min(blocks.end * BLOCK);
        // Most hypotheses fail the first bail-out test. The others get one call for the whole table.
        let is_first_stage =
            table.len() > RESIDUALS_PER_CALL && entries.iter().all(|entry| entry.score == 0.0);
        let requested = match is_first_stage || self.calls.is_input_small() {
            true => rows.clone(),
            false => 0..table.len(),
        };
        let selection = Selection::from_table(table, requested.clone(), &self.properties);
        let cutoff = threshold * self.properties.residual_unit;
        let (inverse_threshold, majority) = (1.0 / cutoff, self.lock_majority());
        for entry in entries {
            let id =
                ModelId::from_parameters(&hypotheses[entry.index as usize * EncodedIndex::WIDTH..]);
            if majority
                .as_ref()
                .is_some_and(|majority| majority.is_redundant(id, cutoff))
            {
                continue;
            }
            let residuals = match is_first_stage {
                true => self.calls.compute_subset_residuals(id, &selection)?,
                false => self.calls.compute_residuals(id, &selection)?,
            };
            for row in rows.clone() {
                let score = 1.0 - (residuals[row - requested.start] * inverse_threshold).powi(2);
                entry.score += score.max(0.0) as f32 * table.weight(row);
            }
        }
        Ok(())
    }

    fn compute_squared_residuals(
        &self,
        _: &Context,
        table: &Table<f32>,
        parameters: &Parameters,
        _: f64,
    ) -> Result<Vec<f32>> {
        let normalize = |residual: &f64| (residual / self.properties.residual_unit).powi(2) as f32;
        Ok(self
            .compute_residuals(table, parameters)?
            .iter()
            .map(normalize)
            .collect())
    }

    fn compute_final_residuals(
        &self,
        _: &Context,
        table: &Table<f64>,
        _: &[u32],
        parameters: &Parameters,
        _: f64,
    ) -> Result<Vec<f64>> {
        Ok(self.compute_residuals(table, parameters)?.to_vec())
    }

    fn refine_model(
        &self,
        _: &Context,
        data: DataView,
        parameters: &Parameters,
        loss: Loss,
        max_steps: usize,
    ) -> Result<ScoredModel> {
        let (calls, properties) = (&self.calls, &self.properties);
        let id = ModelId::from_parameters(parameters);
        match data {
            DataView::Working(nearby) => {
                // One call evaluates all of a small table, so its refits need not stay among the
                // points near the first model, and converge sooner.
                let working_table = self.working_table.lock().unwrap();
                let table = working_table.as_ref().unwrap_or(nearby);
                // A majority's first refit is usually the search's last, so it must be accurate.
                let points_per_unknown = CONFIG.search_points_per_unknown
                    * if self.has_majority {
                        MAJORITY_REFIT_FACTOR
                    } else {
                        1
                    };
                let max_inliers = points_per_unknown * properties.degrees_of_freedom;
                Refitter::new(calls, properties, std::slice::from_ref(table), loss)
                    .with_max_inliers(max_inliers.max(nearby.len()))
                    .refine_with_history(id, max_steps, &mut self.refit_history.lock().unwrap())
            }
            DataView::All(tables) => {
                Refitter::new(calls, properties, tables, loss).refine_model(id, max_steps)
            }
        }
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        parameters[..EncodedIndex::WIDTH].to_vec()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        Some(pad_with_zeros(values))
    }
}
