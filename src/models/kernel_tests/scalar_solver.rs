//! The adapter that runs a [`ScalarSolver`] on each lane.

use super::scenes::make_consecutive_samples;
use crate::models::line::Line;
use crate::ransac::{
    Estimator, MinimalSample, Model, ModelProperties, NormalizedPoints, Residuals, Row,
    ScalarSolver,
};
use crate::refine::{Parameters, Step, pad_with_zeros};
use crate::runtime::Context;
use crate::simd::lanes::Lanes;
use crate::simd::table::Table;
use crate::solvers::Solutions;

/// A line whose solver branches on the data: it gives zero, one or two solutions.
struct ScalarLine<'a>(Line<'a, 2>);

impl ScalarSolver for ScalarLine<'_> {
    fn solve_sample(&self, sample: &[Row], solutions: &mut Vec<Parameters>) {
        let [first, second] = sample else {
            panic!("expected 2 data points, got {}", sample.len());
        };
        for (start, end) in [(first, second), (second, first)]
            .iter()
            .take(first[1] as usize)
        {
            solutions.push(pad_with_zeros(&[start[0], start[1], end[0], end[1]]));
        }
    }
}

impl Model for ScalarLine<'_> {
    const COLUMNS: usize = 2;
    const PARAMETERS: usize = 4;
    const RESIDUALS: usize = <Line<2>>::RESIDUALS;
    const DERIVATIVES: usize = <Line<2>>::DERIVATIVES;

    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        sample.solve_each_lane(self, Self::PARAMETERS, solutions);
    }

    fn get_properties(&self) -> ModelProperties {
        Model::get_properties(&self.0)
    }

    fn point_count(&self) -> usize {
        Model::point_count(&self.0)
    }

    fn load_row(&self, index: usize) -> Row {
        self.0.load_row(index)
    }

    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        squared_tolerance: V,
    ) -> V {
        (self.0).compute_squared_residual(parameters, row, squared_tolerance)
    }

    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        self.0.linearize(parameters, row)
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        Model::retract(&self.0, parameters, step)
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        Model::denormalize_model(&self.0, parameters)
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        Model::normalize_model(&self.0, values)
    }
}

#[test]
fn solve_each_lane_returns_every_solution_of_each_sample_in_order() {
    // Two full blocks and a partial one, whose unused lanes must give no solution.
    const SAMPLE_COUNT: usize = 37;
    let (mut table, mut expected) = (Table::with_capacity(2, 2 * SAMPLE_COUNT), Vec::new());
    for sample in 0..SAMPLE_COUNT {
        let solution_count = (sample + 1) % 3;
        let (first, second) = (
            [sample as f32, solution_count as f32],
            [-0.5, sample as f32],
        );
        table.push(&first);
        table.push(&second);
        let solutions = [[first, second], [second, first]];
        expected.extend_from_slice(solutions[..solution_count].as_flattened().as_flattened());
    }
    let model = ScalarLine(Line(NormalizedPoints::new(&[[0.0, 0.0], [1.0, 1.0]])));
    let samples = make_consecutive_samples(SAMPLE_COUNT, 2);
    for context in Context::for_every_simd_level() {
        let mut hypotheses = Vec::new();
        (model.solve_samples(&context, &table, &samples, &mut hypotheses)).unwrap();
        assert_eq!(hypotheses, expected);
    }
}
