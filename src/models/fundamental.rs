//! A fundamental matrix: nine entries of unit norm and rank two.

use super::camera_model::PinholeCamera;
use super::epipolar::ViewPair;
use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::{DataKind, MinimalSample, Model, ModelProperties, Residuals, Row, config};
use crate::refine::{NormalEquations, Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::{Solutions, fundamental_7point, fundamental_8point, nearest_rank_two};

#[derive(Clone, Copy, PartialEq)]
pub enum FundamentalSolver {
    SevenPoint,
    EightPoint,
}

pub struct Fundamental<'a> {
    points: [NormalizedPoints<'a, 2>; 2],
    views: ViewPair<PinholeCamera<'a>>,
    eight_point: bool,
}

impl<'a> Fundamental<'a> {
    pub fn new(points: [NormalizedPoints<'a, 2>; 2], solver: FundamentalSolver) -> Self {
        let eight_point = solver == FundamentalSolver::EightPoint;
        let views = ViewPair::new(points, |_, points, unit| {
            PinholeCamera::new_uncalibrated(points, unit)
        });
        Self {
            points,
            views,
            eight_point,
        }
    }
}

/// An orthonormal basis of the changes that keep the norm and the rank: what is left of the axes
/// after two reflections take the first two onto the directions that do not.
fn compute_tangent_space(parameters: &Parameters) -> [[f64; 9]; 7] {
    let identity = each!(i in 7 => each!(j in 7 => f64::from(i == j)));
    householder::null_space(
        [take(parameters), unit(flat(cofactors(matrix(parameters))))],
        identity,
    )
    .0
}

impl Model for Fundamental<'_> {
    const COLUMNS: usize = 4;
    const PARAMETERS: usize = 9;
    const RESIDUALS: usize = 1;
    const DERIVATIVES: usize = 9;

    fn get_properties(&self) -> ModelProperties {
        let [first, second] = ViewPair::<PinholeCamera>::LAYOUTS;
        ModelProperties {
            data_kind: DataKind::Matches2d,
            sample_size: if self.eight_point { 8 } else { 7 },
            mean_solutions: 1.0,
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: 7,
            residual_dimensions: 1,
            alpha0: self.views.alpha0,
            source: first,
            target: Some(second),
            residual_unit: self.views.unit,
            grid_step: self.views.grid_step,
            aspect_ratio: self.views.aspect_ratio,
            min_noise: config::MIN_NOISE,
            tuning: config::get_fundamental_tuning(),
        }
    }

    fn point_count(&self) -> usize {
        self.views.point_count
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        self.views.load_row(index)
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        if self.eight_point {
            let rays = each!(slot in 8 => self.views.get_rays(&sample.get_row(slot)));
            return fundamental_8point(
                each!(i in 8 => rays[i][0]),
                each!(i in 8 => rays[i][1]),
                solutions,
            );
        }
        let rays = each!(slot in 7 => self.views.get_rays(&sample.get_row(slot)));
        fundamental_7point(
            each!(i in 7 => rays[i][0]),
            each!(i in 7 => rays[i][1]),
            true,
            solutions,
        );
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        self.views.compute_squared_sampson(matrix(parameters), row)
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        self.views.linearize(matrix(parameters), row)
    }

    fn project_to_tangent_space(
        &self,
        parameters: &Parameters,
        equations: NormalEquations,
    ) -> NormalEquations {
        equations.project_onto(&compute_tangent_space(parameters))
    }

    fn unknown_count(&self) -> usize {
        7
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let moves = compute_tangent_space(parameters).into_iter().zip(step);
        let entries = moves.fold(take(parameters), |sum, (direction, &amount)| {
            add_scaled(sum, amount, direction)
        });
        Some(pad_with_zeros(&nearest_rank_two(entries)))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let [first, second] = self.points.map(|points| points.normalized_from_raw());
        unit(flat(product(
            transpose(second),
            product(matrix(parameters), first),
        )))
        .to_vec()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let [first, second] = self.points.map(|points| points.raw_from_normalized());
        let entries = flat(product(transpose(second), product(matrix(values), first)));
        Some(pad_with_zeros(&nearest_rank_two(unit(entries))))
    }
}
