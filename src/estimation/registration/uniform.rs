//! Uniform samples of pairs, for any model. Hypotheses are scored on all pairs, chunk by chunk.

use std::ops::Range;

use super::pairing::{MIN_RESIDUAL, NearestNeighborMatch, Pair};
use super::strategy::{Strategy, refit_pairs};
use crate::error::Result;
use crate::models::Problem;
use crate::ransac::{DataKind, Estimator, ModelProperties, SampleBatch, ScoredHypothesis};
use crate::refine::Parameters;
use crate::runtime::{Context, Random};
use crate::simd::table::{BLOCK, Table};

/// A chunk of pairs fits the L1 cache.
const PAIRS_PER_CHUNK: usize = 1024;
/// Repays the refinement of a task's best hypothesis.
const SAMPLES_PER_TASK: u64 = 2048;
/// The cost model of the default `max_iterations`, in nanoseconds: a batch of minimal samples, one
/// residual, and the whole search.
const BATCH_TIME: f64 = 50_000.0;
const RESIDUAL_TIME: f64 = 0.15;
const MAX_SEARCH_TIME: f64 = 4e9;
/// In initial thresholds: a minimal sample's model is less accurate than a refined one.
const REFIT_RADIUS: f64 = 2.0;

struct Point {
    index: u32,
    /// The columns that it contributes to a data point.
    columns: Vec<f32>,
}

pub struct UniformSampling<'a> {
    problem: Problem<'a>,
    estimator: &'a dyn Estimator,
    properties: ModelProperties,
    point_sets: [Vec<Point>; 2],
    /// The set whose columns come first in a data point.
    source_set: usize,
    min_residual: f64,
}

impl<'a> UniformSampling<'a> {
    /// Data point `i` of `estimator` holds point `i` of each set of `problem`, or any point past the
    /// set's size. `resolution` is in the unit of residuals.
    pub fn new(problem: Problem<'a>, estimator: &'a dyn Estimator, resolution: f64) -> Self {
        let properties = estimator.get_properties();
        let source_set = usize::from(properties.data_kind == DataKind::Matches2d3d);
        let (table, indices) = estimator.load_points(0..estimator.point_count());
        let target_column = properties.target.map_or(0, |layout| layout.first_column);
        let point_sets = [0, 1].map(|set| {
            let columns = match set == source_set {
                true => 0..target_column,
                false => target_column..table.column_count(),
            };
            let size = problem.point_sets[set].point_count();
            (indices.iter().enumerate())
                .take_while(|&(_, &index)| (index as usize) < size)
                .map(|(row, &index)| Point {
                    index,
                    columns: (columns.clone().map(|column| table.get(row, column) as f32))
                        .collect(),
                })
                .collect()
        });
        Self {
            problem,
            estimator,
            properties,
            point_sets,
            source_set,
            min_residual: MIN_RESIDUAL.max(resolution / properties.residual_unit),
        }
    }

    fn gather_pairs(&self, pairs: impl Iterator<Item = [usize; 2]>) -> Table<f32> {
        let column_count = self.point_sets.iter().map(|set| set[0].columns.len()).sum();
        let mut table = Table::with_capacity(column_count, pairs.size_hint().0);
        let mut row = Vec::new();
        for pair in pairs {
            row.clear();
            for set in [self.source_set, 1 - self.source_set] {
                row.extend_from_slice(&self.point_sets[set][pair[set]].columns);
            }
            table.push(&row);
        }
        table
    }

    /// Some points of the first set, each with every point of the second.
    fn gather_chunk(&self, first_points: Range<usize>) -> Table<f32> {
        let second_size = self.point_sets[1].len();
        let list_pairs = |first| (0..second_size).map(move |second| [first, second]);
        self.gather_pairs(first_points.flat_map(list_pairs))
    }

    fn sample_hypotheses(
        &self,
        context: &Context,
        sample_count: usize,
        random: &mut Random,
    ) -> Result<Vec<f32>> {
        let size = self.properties.sample_size;
        // A partial Fisher-Yates shuffle keeps the points of a sample distinct.
        let mut orders = self.get_set_sizes().map(|count| Vec::from_iter(0..count));
        let table = self.gather_pairs((0..sample_count * size).map(|row| {
            orders.each_mut().map(|order| {
                let slot = row % size;
                let selected = slot + random.next_index(order.len() - slot);
                order.swap(slot, selected);
                order[slot]
            })
        }));
        let list_rows = |entry: usize| {
            let (first_sample, slot) = (entry / size * BLOCK, entry % size);
            std::array::from_fn(|lane| {
                ((first_sample + lane).min(sample_count - 1) * size + slot) as u32
            })
        };
        let samples = SampleBatch {
            sample_count,
            indices: (0..sample_count.div_ceil(BLOCK) * size)
                .map(list_rows)
                .collect(),
        };
        let mut hypotheses = Vec::new();
        (self.estimator).solve_samples(context, &table, &samples, &mut hypotheses)?;
        Ok(hypotheses)
    }

    /// That an unrelated point has a partner within a normalized residual.
    fn compute_background_probability(&self, residual: f64) -> f64 {
        let dimensions = self.properties.residual_dimensions as i32;
        let volume = residual.max(self.min_residual).powi(dimensions);
        self.point_sets[1].len() as f64 * self.properties.alpha0 * volume
    }

    fn match_normalized(
        &self,
        context: &Context,
        parameters: &Parameters,
    ) -> Result<Vec<NearestNeighborMatch>> {
        let tolerance = self.properties.tuning.initial_threshold;
        let match_point = |(row, point): (usize, &Point)| {
            context.check_cancelled()?;
            let chunk = self.gather_chunk(row..row + 1);
            let squares = (self.estimator)
                .compute_squared_residuals(context, &chunk, parameters, tolerance)?;
            let (partner, square) = (self.point_sets[1].iter().zip(squares))
                .min_by(|a, b| a.1.total_cmp(&b.1))
                .map_or((0, f32::INFINITY), |(partner, square)| {
                    (partner.index, square)
                });
            let residual = f64::from(square).sqrt();
            Ok(NearestNeighborMatch {
                pair: [point.index, partner],
                residual,
                probability: self.compute_background_probability(residual),
            })
        };
        self.point_sets[0]
            .iter()
            .enumerate()
            .map(match_point)
            .collect()
    }
}

impl Strategy for UniformSampling<'_> {
    fn get_set_sizes(&self) -> [usize; 2] {
        self.point_sets.each_ref().map(Vec::len)
    }

    fn get_samples_per_task(&self) -> u64 {
        SAMPLES_PER_TASK
    }

    fn get_max_samples(&self) -> u64 {
        let [first, second] = self.get_set_sizes().map(|size| size as f64);
        let solver_time = BATCH_TIME / self.properties.tuning.batch_size as f64;
        (MAX_SEARCH_TIME / (solver_time + RESIDUAL_TIME * first * second)) as u64 + 1
    }

    fn compute_success_probability(&self, pair_count: f64) -> f64 {
        let [first, second] = self.get_set_sizes().map(|size| size as f64);
        (0..self.properties.sample_size)
            .map(|drawn| drawn as f64)
            .map(|drawn| (pair_count - drawn).max(0.0) / ((first - drawn) * (second - drawn)))
            .product()
    }

    fn propose_model(
        &self,
        context: &Context,
        sample_count: u64,
        random: &mut Random,
        _: &[Pair],
    ) -> Result<Option<Vec<f64>>> {
        let parameter_count = self.properties.parameter_count;
        let threshold = self.properties.tuning.initial_threshold;
        let hypotheses = self.sample_hypotheses(context, sample_count as usize, random)?;
        let mut entries = ScoredHypothesis::list_unscored(&hypotheses, parameter_count);
        let [first_size, second_size] = self.get_set_sizes();
        let step = PAIRS_PER_CHUNK.div_ceil(second_size);
        for start in (0..first_size).step_by(step) {
            context.check_cancelled()?;
            let chunk = self.gather_chunk(start..first_size.min(start + step));
            let blocks = 0..chunk.block_count();
            (self.estimator).accumulate_msac_scores(
                context,
                &chunk,
                blocks,
                threshold,
                &hypotheses,
                &mut entries,
            )?;
        }
        let Some(best) = entries.iter().max_by(|a, b| a.score.total_cmp(&b.score)) else {
            return Ok(None);
        };
        let parameters = best.get_parameters(&hypotheses, parameter_count);
        let max_probability = self.compute_background_probability(REFIT_RADIUS * threshold);
        let pairs: Vec<Pair> = (self.match_normalized(context, &parameters)?.iter())
            .filter_map(|nearest| (nearest.probability <= max_probability).then_some(nearest.pair))
            .collect();
        refit_pairs(
            context,
            self.problem,
            &pairs,
            &self.estimator.denormalize_model(&parameters),
        )
    }

    fn match_points(&self, context: &Context, model: &[f64]) -> Result<Vec<NearestNeighborMatch>> {
        match self.estimator.normalize_model(model) {
            Some(parameters) => self.match_normalized(context, &parameters),
            None => Ok(Vec::new()),
        }
    }
}
