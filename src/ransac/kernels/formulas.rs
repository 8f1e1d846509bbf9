//! A model as formulas over SIMD lanes, from which the kernels build an estimator.

use crate::ransac::model::{ModelProperties, SampleBatch};
use crate::refine::{Loss, MAX_PARAMETERS, NormalEquations, Parameters, Step};
use crate::simd::lanes::{Lanes, each};
use crate::simd::table::{BLOCK, ColumnBlock, Table};
use crate::solvers::Solutions;

/// Two views, each with a point, its ray's two tangents, and its camera's center and index.
pub const MAX_COLUMNS: usize = 24;

/// The columns of one data point, normalized; each model uses a prefix.
pub type Row<V = f64> = [V; MAX_COLUMNS];

/// The components of a residual, each with its row of the Jacobian; each model uses a prefix.
pub type Residuals<V> = [(V, Step<V>); 3];

/// A minimal solver that needs double precision or branches, and so cannot run in lanes.
pub trait ScalarSolver {
    /// Appends the parameters of each solution of one sample.
    fn solve_sample(&self, sample: &[Row], solutions: &mut Vec<Parameters>);
}

/// One minimal sample per lane.
pub struct MinimalSample<'a, V> {
    pub(super) zero: V,
    pub(super) column_count: usize,
    /// The columns of each slot in turn.
    pub(super) columns: &'a [ColumnBlock<f32>],
    pub(super) first_lane: usize,
}

impl<V: Lanes<Scalar = f32>> MinimalSample<'_, V> {
    #[inline(always)]
    pub fn slot_count(&self) -> usize {
        self.columns.len() / self.column_count
    }

    #[inline(always)]
    pub fn get_row(&self, slot: usize) -> Row<V> {
        let mut row = [self.zero; MAX_COLUMNS];
        let columns = &self.columns[slot * self.column_count..][..self.column_count];
        for (value, column) in row.iter_mut().zip(columns) {
            *value = self.zero.load(&column.0[self.first_lane..]);
        }
        row
    }

    /// The lanes of the samples whose index modulo `BLOCK` is a set bit of `bits`.
    #[inline(always)]
    pub fn select_lanes(&self, bits: u16) -> V::Mask {
        let indicator: [f32; BLOCK] = each!(lane in BLOCK => (bits >> lane & 1).into());
        self.zero.load(&indicator[self.first_lane..]).gt_scalar(0.0)
    }

    /// The adapter through which [`Model::solve_minimal`] runs a scalar solver on each lane.
    #[inline(always)]
    pub fn solve_each_lane(
        &self,
        solver: &dyn ScalarSolver,
        parameter_count: usize,
        solutions: &mut impl Solutions<V>,
    ) {
        let (mut sample, mut lane_solutions) = (Vec::new(), Vec::new());
        for lane in 0..V::WIDTH {
            sample.clear();
            sample.extend(self.columns.chunks_exact(self.column_count).map(|columns| {
                let get_value = |column: &ColumnBlock<f32>| column.0[self.first_lane + lane].into();
                std::array::from_fn(|index| columns.get(index).map_or(0.0, get_value))
            }));
            solver.solve_sample(&sample, &mut lane_solutions);

            for parameters in lane_solutions.drain(..) {
                let mut values = [self.zero; MAX_PARAMETERS];
                for (value, parameter) in values.iter_mut().zip(parameters) {
                    *value = self.zero.constant(parameter);
                }
                let is_this_lane = self.select_lanes(1 << (self.first_lane + lane));
                solutions.push(&values[..parameter_count], is_this_lane);
            }
        }
    }
}

/// Methods that are generic over lanes must be `#[inline(always)]`.
pub trait Model: Sync {
    const COLUMNS: usize;
    const PARAMETERS: usize;
    /// The numbers of components and of derivatives that [`Self::linearize`] fills.
    const RESIDUALS: usize;
    const DERIVATIVES: usize;
    /// For each component, a bit mask of the derivatives that are always zero.
    const ZERO_DERIVATIVES: [u16; 3] = [0; 3];

    fn get_properties(&self) -> ModelProperties;

    fn point_count(&self) -> usize;

    fn load_row(&self, index: usize) -> Row;

    /// For a solver that prefers some combinations of data points: samples to solve instead.
    fn regroup_samples(&self, _: &Table<f32>, _: &SampleBatch) -> Option<SampleBatch> {
        None
    }

    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    );

    /// Infinite or NaN for a data point that cannot be an inlier. `squared_tolerance` is the square
    /// of an inlier's residual.
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        squared_tolerance: V,
    ) -> V;

    /// A cheaper test that is false only if no lane's squared residual is under `max_square`.
    #[inline(always)]
    fn may_have_inlier<V: Lanes>(&self, _: &Parameters<V>, _: &Row<V>, _max_square: V) -> bool {
        true
    }

    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V>;

    /// For a constrained model: the equations in the unknowns of [`Self::retract`].
    fn project_to_tangent_space(
        &self,
        _: &Parameters,
        equations: NormalEquations,
    ) -> NormalEquations {
        equations
    }

    /// Adds a prior on the model to the equations of a refinement, in the tangent space.
    fn add_prior(&self, _: &Parameters, _: Loss, _: &mut NormalEquations) {}

    /// The used prefix of a [`Step`].
    fn unknown_count(&self) -> usize {
        Self::DERIVATIVES
    }

    /// The manifold update; `None` if the step leaves the feasible set.
    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters>;

    /// Where [`Self::compute_squared_residual`] is a first-order approximation: the exact residual
    /// of data point `index`, given that one, both in the caller's unit.
    fn compute_exact_residual(&self, _: &Parameters, _index: usize, first_order: f64) -> f64 {
        first_order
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
    fn negate_translation(&self, _: &Parameters) -> Option<Parameters> {
        None
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64>;

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters>;
}
