//! Every [`Model`] is an [`Estimator`]: each method dispatches to a kernel.

use std::ops::Range;

use super::formulas::{MAX_COLUMNS, Model};
use super::hypotheses::solve_samples;
use super::normal_equations::RobustObjective;
use super::scoring::{accumulate_msac_scores, compute_squared_residuals};
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::ransac::config::CONFIG;
use crate::ransac::model::{DataView, Estimator, ModelProperties, SampleBatch, ScoredHypothesis};
use crate::refine::{
    Loss, NormalEquations, Parameters, ScoredModel, Step, run_levenberg_marquardt,
};
use crate::runtime::Context;
use crate::simd::dispatch;
use crate::simd::lanes::Scalar;
use crate::simd::table::{BLOCK, ColumnBlock, Table};

/// The squares of larger normalized coordinates would overflow single precision.
const MAX_COORDINATE: f64 = 1e15;

impl<M: Model> Estimator for M {
    fn get_properties(&self) -> ModelProperties {
        Model::get_properties(self)
    }

    fn point_count(&self) -> usize {
        Model::point_count(self)
    }

    fn load_points(&self, range: Range<usize>) -> (Table<f64>, Vec<u32>) {
        let mut table = Table::with_capacity(M::COLUMNS, range.len());
        let mut indices = Vec::with_capacity(range.len());
        let is_usable = |value: f64| value.abs() < MAX_COORDINATE;
        let mut block = [ColumnBlock([0.0; BLOCK]); MAX_COLUMNS];
        let mut next = range.start;
        // Full blocks are appended at once, up to the first unusable data point.
        while next + BLOCK <= range.end {
            let mut are_all_usable = true;
            for lane in 0..BLOCK {
                let row = self.load_row(next + lane);
                for (column, &value) in block.iter_mut().zip(&row[..M::COLUMNS]) {
                    column.0[lane] = value;
                    are_all_usable &= is_usable(value);
                }
            }
            if !are_all_usable {
                break;
            }
            table.push_block(&block[..M::COLUMNS]);
            next += BLOCK;
        }
        indices.extend(range.start as u32..next as u32);
        for index in next..range.end {
            let row = &self.load_row(index)[..M::COLUMNS];
            if row.iter().copied().all(is_usable) {
                table.push(row);
                indices.push(index as u32);
            }
        }
        (table, indices)
    }

    fn solve_samples(
        &self,
        context: &Context,
        table: &Table<f32>,
        samples: &SampleBatch,
        hypotheses: &mut Vec<f32>,
    ) -> Result<()> {
        let regrouped = self.regroup_samples(table, samples);
        let samples = regrouped.as_ref().unwrap_or(samples);
        dispatch!(context.level(), simd => solve_samples(simd, self, table, samples, hypotheses));
        Ok(())
    }

    fn accumulate_msac_scores(
        &self,
        context: &Context,
        table: &Table<f32>,
        blocks: Range<usize>,
        threshold: f64,
        hypotheses: &[f32],
        entries: &mut [ScoredHypothesis],
    ) -> Result<()> {
        let stride = M::COLUMNS + 1;
        let blocks = &table.column_blocks()[blocks.start * stride..blocks.end * stride];
        dispatch!(context.level(), simd => {
            accumulate_msac_scores(f32::zeros(simd), self, blocks, threshold, hypotheses, entries)
        });
        Ok(())
    }

    fn compute_squared_residuals(
        &self,
        context: &Context,
        table: &Table<f32>,
        parameters: &Parameters,
        tolerance: f64,
    ) -> Result<Vec<f32>> {
        Ok(dispatch!(context.level(), simd => {
            compute_squared_residuals(f32::zeros(simd), self, table, parameters, tolerance)
        }))
    }

    fn compute_final_residuals(
        &self,
        context: &Context,
        table: &Table<f64>,
        indices: &[u32],
        parameters: &Parameters,
        tolerance: f64,
    ) -> Result<Vec<f64>> {
        let unit = Model::get_properties(self).residual_unit;
        Ok(dispatch!(context.level(), simd => {
            let mut residuals =
                compute_squared_residuals(f64::zeros(simd), self, table, parameters, tolerance);
            for (residual, &index) in residuals.iter_mut().zip(indices) {
                let first_order = residual.sqrt() * unit;
                *residual = self.compute_exact_residual(parameters, index as usize, first_order);
            }
            residuals
        }))
    }

    fn refine_model(
        &self,
        context: &Context,
        data: DataView,
        parameters: &Parameters,
        loss: Loss,
        max_steps: usize,
    ) -> Result<ScoredModel> {
        let (tolerance, initial) = match data {
            DataView::Working(_) => (CONFIG.search_tolerance, None),
            DataView::All(_) => (
                Model::get_properties(self).tuning.final_tolerance,
                // A zero step restores, in double precision, the constraints that single has rounded.
                Model::retract(self, parameters, &Step::default()),
            ),
        };
        let objective = RobustObjective::new(context, self, data, loss);
        run_levenberg_marquardt(
            &objective,
            &initial.unwrap_or(*parameters),
            max_steps,
            tolerance,
        )
    }

    fn linearize_points(&self, parameters: &Parameters, indices: &[usize]) -> Vec<(f64, Step)> {
        // The projection is linear in the gradient, so unit gradients give its matrix.
        let project_axis = |axis: usize| {
            let mut equations = NormalEquations::default();
            equations.gradient[axis] = 1.0;
            self.project_to_tangent_space(parameters, equations)
                .gradient
        };
        let projection: Vec<Step> = (0..M::DERIVATIVES).map(project_axis).collect();
        let project = |&(residual, derivatives): &(f64, Step)| {
            let terms = projection[..M::DERIVATIVES].iter().zip(derivatives);
            let add_term = |sum, (&axis, derivative)| add_scaled(sum, derivative, axis);
            (residual, terms.fold(Step::default(), add_term))
        };
        let mut rows = Vec::with_capacity(indices.len() * M::RESIDUALS);
        for &index in indices {
            let components = self.linearize(parameters, &self.load_row(index));
            rows.extend(components[..M::RESIDUALS].iter().map(project));
        }
        rows
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        Model::retract(self, parameters, step)
    }

    fn compute_alpha0(&self, parameters: &Parameters) -> Option<f64> {
        Model::compute_alpha0(self, parameters)
    }

    fn compute_residual_step(&self, parameters: &Parameters) -> Option<f64> {
        Model::compute_residual_step(self, parameters)
    }

    fn negate_translation(&self, parameters: &Parameters) -> Option<Parameters> {
        Model::negate_translation(self, parameters)
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        Model::denormalize_model(self, parameters)
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        Model::normalize_model(self, values)
    }
}
