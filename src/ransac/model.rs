//! The contract between the engine and a model. Built-in models obtain it by implementing
//! [`super::Model`].

use std::ops::Range;

use crate::error::Result;
use crate::refine::{Loss, MAX_PARAMETERS, Parameters, ScoredModel, Step};
use crate::runtime::Context;
use crate::simd::table::{BLOCK, Table};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DataKind {
    /// One set of points, on a shape.
    Points,
    /// Correspondences between two images.
    Matches2d,
    /// Correspondences between two point clouds.
    Matches3d,
    /// World points (the source set) and their image points (the target set).
    Matches2d3d,
}

/// The columns that hold a data point's coordinates in one point set.
#[derive(Clone, Copy)]
pub struct PointSetLayout {
    /// The set's columns run from here to the next set's. Those after the coordinates may hold
    /// anything that the model derives from the point: its ray, or its camera's index and center.
    pub first_column: usize,
    pub dimensions: usize,
    /// The inliers must span an affine subspace of this dimension to determine a model.
    pub min_affine_rank: usize,
}

impl PointSetLayout {
    pub const fn new(first_column: usize, dimensions: usize, min_affine_rank: usize) -> Self {
        Self {
            first_column,
            dimensions,
            min_affine_rank,
        }
    }

    /// Padded with zeros to three dimensions.
    pub fn get_point(&self, table: &Table<f32>, index: usize) -> [f64; 3] {
        std::array::from_fn(|axis| match axis < self.dimensions {
            true => table.get(index, self.first_column + axis).into(),
            false => 0.0,
        })
    }
}

/// The tuned values that depend on the model. [`super::config`] has each model's.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// The inlier threshold before the noise scale is known, normalized.
    pub initial_threshold: f64,
    /// The refinement's loss on heavy-tailed residuals, in standard deviations of the noise.
    pub loss: Loss,
    /// The last refinement ends at a step that reduces the squares by less than this fraction.
    pub final_tolerance: f64,
    pub default_max_iterations: u64,
    /// The minimal samples of one full batch: about 20 µs of work.
    pub batch_size: usize,
    /// The data points that the working set holds before it is subsampled.
    pub working_set_size: usize,
    /// The inner RANSAC batches in each round of local optimization.
    pub inner_batch_count: usize,
    /// Whether passes over the data, rather than minimal samples, dominate the time of a fit.
    pub has_cheap_samples: bool,
    /// For a model of points whose samples are not cheap: whether residuals that are not Gaussian
    /// start a search for a finer scale.
    pub splits_mixed_residuals: bool,
    /// Of the main loop's samples, if a prior makes them smaller than those of every other step.
    pub search_sample_size: Option<usize>,
    /// The fraction of all-inlier samples that lead to their model: under 1 for an iterative solver.
    pub solver_success_rate: f64,
}

#[derive(Clone, Copy)]
pub struct ModelProperties {
    pub data_kind: DataKind,
    pub sample_size: usize,
    /// The solutions of a random minimal sample that pass the solver's checks, at least 1.
    pub mean_solutions: f64,
    /// The used prefix of [`Parameters`].
    pub parameter_count: usize,
    pub degrees_of_freedom: usize,
    /// The model's codimension: 1 for an epipolar distance, 2 for a reprojection error.
    pub residual_dimensions: usize,
    /// α₀ of the NFA: a uniformly random data point has a residual under `r` with a probability of
    /// at most `alpha0 * r.powi(residual_dimensions)`.
    pub alpha0: f64,
    pub source: PointSetLayout,
    /// `None` for [`DataKind::Points`].
    pub target: Option<PointSetLayout>,
    /// The caller's units per normalized unit of residual.
    pub residual_unit: f64,
    /// The spacing of the residuals that rounded coordinates allow; zero if they are continuous.
    pub grid_step: f64,
    /// Of the point set in which residuals are measured: its second largest extent over its largest.
    pub aspect_ratio: f64,
    /// The smallest noise that single precision resolves.
    pub min_noise: f64,
    pub tuning: Tuning,
}

impl ModelProperties {
    pub fn get_search_sample_size(&self) -> usize {
        self.tuning.search_sample_size.unwrap_or(self.sample_size)
    }

    pub fn iter_point_sets(&self) -> impl Iterator<Item = PointSetLayout> + use<> {
        std::iter::once(self.source).chain(self.target)
    }
}

/// Minimal samples in groups of `BLOCK`: data point `slot` of sample `i` is
/// `indices[i / BLOCK * sample_size + slot][i % BLOCK]`.
#[derive(Default)]
pub struct SampleBatch {
    pub sample_count: usize,
    pub indices: Vec<[u32; BLOCK]>,
}

/// A hypothesis with its MSAC score so far; higher is better.
#[derive(Clone, Copy)]
pub struct ScoredHypothesis {
    pub index: u32,
    pub score: f32,
}

impl ScoredHypothesis {
    /// One entry of score zero for each hypothesis of `parameter_count` values.
    pub fn list_unscored(hypotheses: &[f32], parameter_count: usize) -> Vec<Self> {
        let count = (hypotheses.len() / parameter_count) as u32;
        (0..count).map(|index| Self { index, score: 0.0 }).collect()
    }

    pub fn get_parameters(self, hypotheses: &[f32], parameter_count: usize) -> Parameters {
        let mut parameters = [0.0; MAX_PARAMETERS];
        let values = &hypotheses[self.index as usize * parameter_count..][..parameter_count];
        for (parameter, &value) in parameters.iter_mut().zip(values) {
            *parameter = value.into();
        }
        parameters
    }
}

/// The data that a refinement runs on.
#[derive(Clone, Copy)]
pub enum DataView<'a> {
    /// Part of the working set, in single precision.
    Working(&'a Table<f32>),
    /// Chunks of the dataset, in double precision.
    All(&'a [Table<f64>]),
}

pub trait Estimator: Sync {
    fn get_properties(&self) -> ModelProperties;

    fn point_count(&self) -> usize;

    /// The usable data points of a range, normalized, and their indices.
    fn load_points(&self, range: Range<usize>) -> (Table<f64>, Vec<u32>);

    /// Appends the parameters of each solution of each minimal sample to `hypotheses`.
    fn solve_samples(
        &self,
        context: &Context,
        table: &Table<f32>,
        samples: &SampleBatch,
        hypotheses: &mut Vec<f32>,
    ) -> Result<()>;

    /// `pool` with the likelier inliers first, for a model whose samples are expensive enough to
    /// justify a ranking of its own.
    fn rank_points(&self, _: &Context, _table: &Table<f32>, _pool: &[u32]) -> Option<Vec<u32>> {
        None
    }

    /// Adds `weight * max(0, 1 - (residual / threshold)²)` over `blocks` to each entry's score.
    fn accumulate_msac_scores(
        &self,
        context: &Context,
        table: &Table<f32>,
        blocks: Range<usize>,
        threshold: f64,
        hypotheses: &[f32],
        entries: &mut [ScoredHypothesis],
    ) -> Result<()>;

    /// Infinite for data points that cannot be inliers. `tolerance` is the size of an inlier's
    /// residual, by which a point may violate cheirality.
    fn compute_squared_residuals(
        &self,
        context: &Context,
        table: &Table<f32>,
        parameters: &Parameters,
        tolerance: f64,
    ) -> Result<Vec<f32>>;

    /// Likewise, but not squared, in double precision and in the caller's unit. `indices` are the
    /// table's, from [`Self::load_points`].
    fn compute_final_residuals(
        &self,
        context: &Context,
        table: &Table<f64>,
        indices: &[u32],
        parameters: &Parameters,
        tolerance: f64,
    ) -> Result<Vec<f64>>;

    /// Robust least squares for at most `max_steps` steps; with zero steps, only the score.
    fn refine_model(
        &self,
        context: &Context,
        data: DataView,
        parameters: &Parameters,
        loss: Loss,
        max_steps: usize,
    ) -> Result<ScoredModel>;

    /// Each component of the residual of each of the data points `indices`, with its row of the
    /// Jacobian in the model's tangent space. Empty for a model without derivatives.
    fn linearize_points(&self, _: &Parameters, _indices: &[usize]) -> Vec<(f64, Step)> {
        Vec::new()
    }

    /// The manifold update; `None` if the step leaves the feasible set.
    fn retract(&self, _: &Parameters, _: &Step) -> Option<Parameters> {
        None
    }

    /// [`ModelProperties::alpha0`] under one model, where it depends on the model.
    fn compute_alpha0(&self, _: &Parameters) -> Option<f64> {
        None
    }

    /// [`ModelProperties::grid_step`] under one model, where it depends on the model.
    fn compute_residual_step(&self, _: &Parameters) -> Option<f64> {
        None
    }

    /// For a relative pose: the model that differs from this one only in cheirality.
    fn negate_translation(&self, _parameters: &Parameters) -> Option<Parameters> {
        None
    }

    /// The parameters in the caller's coordinates.
    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64>;

    /// The inverse of [`Self::denormalize_model`]; `None` if `values` are no valid model.
    fn normalize_model(&self, values: &[f64]) -> Option<Parameters>;
}
