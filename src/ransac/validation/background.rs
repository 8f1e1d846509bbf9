//! The background model: how often an outlier has a residual under each radius.

use std::f64::consts::SQRT_2;

use super::histogram::{BIN_COUNT, RADII, ResidualHistogram, compute_volume};
use crate::error::Result;
use crate::ransac::config::CONFIG;
use crate::ransac::context::EstimationContext;
use crate::refine::Parameters;
use crate::simd::table::{BLOCK, Table};

/// The radius of a ball as large as a grid cell, in steps: 0.5 to 0.62 in one to three dimensions.
const CELL_RADIUS: f64 = 0.56;

/// The edges of the shells around a shape, in multiples of its radius, and in bins from it.
const SHELL_RADII: [f64; 4] = [SQRT_2, 2.0 * SQRT_2, 4.0, 4.0 * SQRT_2];
const SHELL_BINS: [usize; 4] = [2, 6, 8, 10];

pub struct BackgroundModel {
    /// Each point set paired at random with the other (cf. Moisan and Stival, whose background is
    /// uniform). Outliers are dense where keypoints are, and so fit a model more often.
    mismatches: Option<Table<f32>>,
}

/// The background under one model.
pub struct OutlierDensities {
    /// The probability per unit volume, within each bin's radius.
    densities: [f64; BIN_COUNT],
    /// That of uniform outliers.
    pub alpha0: f64,
    dimensions: usize,
    /// The spacing of the residuals that rounded coordinates allow; zero if they are continuous.
    pub grid_step: f64,
    /// Whether the model may run along the grid, through whole rows of it.
    is_aligned: bool,
}

impl OutlierDensities {
    /// The radius of a ball as large as the grid cells whose centers may be within `radius`.
    fn widen_radius(&self, radius: f64) -> f64 {
        let cell_radius = CELL_RADIUS * self.grid_step;
        match self.is_aligned {
            true => radius + cell_radius,
            false => (radius * radius + cell_radius * cell_radius).sqrt(),
        }
    }

    /// That an outlier's residual is within the radius of `bin`, plus `margin`. On a grid, an exact
    /// hit is as likely as one cell.
    pub fn compute_probability(&self, bin: usize, margin: f64) -> f64 {
        let radius = self.widen_radius(RADII[bin]).max(RADII[bin] + margin);
        self.densities[bin] * compute_volume(radius, self.dimensions)
    }
}

impl BackgroundModel {
    pub fn new(context: &EstimationContext) -> Self {
        let table = &context.working_set.table;
        let mismatches = context
            .properties
            .target
            .map(|target| match table.len() / BLOCK {
                0..=2 => mismatch_points(table, target.first_column),
                block_count => {
                    let pair_count = CONFIG
                        .mismatched_blocks
                        .min(block_count * (block_count - 1));
                    let get_pair = |pair: usize| {
                        (
                            pair % block_count,
                            (pair + 1 + pair / block_count) % block_count,
                        )
                    };
                    table.recombine(target.first_column, (0..pair_count).map(get_pair))
                }
            });
        Self { mismatches }
    }

    /// `histogram` has the residuals of the working set.
    pub fn measure_densities(
        &self,
        context: &EstimationContext,
        parameters: &Parameters,
        tolerance: f64,
        histogram: &ResidualHistogram,
    ) -> Result<OutlierDensities> {
        let (estimator, dimensions) = (context.estimator, context.properties.residual_dimensions);
        let aligned_step = (estimator.compute_residual_step(parameters))
            .map(|step| step.max(context.plan.lattice_step));
        let alpha0 = estimator
            .compute_alpha0(parameters)
            .unwrap_or(context.properties.alpha0);
        let mut result = OutlierDensities {
            densities: [alpha0; BIN_COUNT],
            alpha0,
            dimensions,
            grid_step: aligned_step.unwrap_or(context.properties.grid_step),
            is_aligned: aligned_step.is_some(),
        };
        if let Some(table) = &self.mismatches {
            let squares = estimator.compute_squared_residuals(
                &context.runtime,
                table,
                parameters,
                tolerance,
            )?;
            let counts =
                ResidualHistogram::new(squares.into_iter().map(|square| (square, 1.0))).counts;
            // A radius with too few to count takes the density of the smallest that has enough.
            let mut density = 0.0;
            for bin in (0..BIN_COUNT - 1).rev() {
                if counts[bin] >= CONFIG.min_background_count {
                    let radius = result.widen_radius(RADII[bin]);
                    density =
                        counts[bin] / (table.len() as f64 * compute_volume(radius, dimensions));
                }
                result.densities[bin] = result.densities[bin].max(density);
            }
        } else {
            // Points cannot be mismatched, but a shape must stand out from the shell around it.
            // A smaller radius has too few in its own shell, and takes the densest one beyond it.
            let mut density = 0.0f64;
            for bin in (histogram.find_first_occupied_bin()..BIN_COUNT - 1 - SHELL_BINS[3]).rev() {
                let volume = compute_volume(result.widen_radius(RADII[bin]), dimensions);
                let count = measure_shell(histogram, bin, [0, 2], -1.0, dimensions);
                density = density.max(count / (histogram.get_total() * volume));
                result.densities[bin] = result.densities[bin].max(density);
            }
        }
        Ok(result)
    }
}

/// The count within the radius of `bin`, at the density between two of `SHELL_BINS`. The shell's
/// first few points may be a shape's own tail, so it gains `allowances` times that many.
fn measure_shell(
    histogram: &ResidualHistogram,
    bin: usize,
    edges: [usize; 2],
    allowances: f64,
    dimensions: usize,
) -> f64 {
    let [inner, outer] = edges.map(|edge| histogram.count_up_to(bin + SHELL_BINS[edge]));
    let [inner_volume, outer_volume] =
        edges.map(|edge| compute_volume(SHELL_RADII[edge], dimensions));
    (outer - inner + allowances * CONFIG.shell_allowance) / (outer_volume - inner_volume)
}

/// The count within the radius of `bin` if the density that rises toward it goes on rising, as it
/// does in the middle of a wide cluster. Zero if it does not rise.
pub fn extrapolate_shells(histogram: &ResidualHistogram, bin: usize, dimensions: usize) -> f64 {
    let near = measure_shell(histogram, bin, [0, 1], -1.0, dimensions);
    let far = measure_shell(histogram, bin, [1, 3], 1.0, dimensions);
    match near > far {
        true => near * (near / far).powf(CONFIG.shell_extrapolation),
        false => 0.0,
    }
}

/// For a few correspondences: each source point with the targets of those that follow it.
fn mismatch_points(table: &Table<f32>, first_target_column: usize) -> Table<f32> {
    let (count, max_pair_count) = (table.len(), CONFIG.mismatched_blocks * BLOCK / 4);
    let shift_count = (count - 1).min(max_pair_count / count);
    let mut columns = Vec::with_capacity((table.column_count() + 1) * shift_count * count);
    for column in 0..=table.column_count() {
        let values: Vec<f32> = (0..count).map(|row| table.get(row, column)).collect();
        for shift in 1..=shift_count {
            let (head, tail) = values.split_at(if column < first_target_column {
                0
            } else {
                shift
            });
            columns.extend_from_slice(tail);
            columns.extend_from_slice(head);
        }
    }
    Table::from_columns(table.column_count(), shift_count * count, &columns)
}
