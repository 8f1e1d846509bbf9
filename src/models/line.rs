//! A line in 2-D or 3-D: a point, then a unit direction.

use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::{
    DataKind, MinimalSample, Model, ModelProperties, PointSetLayout, Residuals, Row, config,
};
use crate::refine::{Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::Solutions;

pub struct Line<'a, const D: usize>(pub NormalizedPoints<'a, D>);

impl<const D: usize> Line<'_, D> {
    /// Unit vectors across the direction; in 2-D only the first counts.
    #[inline(always)]
    pub fn compute_normals<V: Lanes>(direction: [V; D]) -> [[V; D]; 2] {
        let [x, y, z]: Vec3<V> = pad_with_zeros(&direction);
        if D == 2 {
            return [take(&[-y, x, z]); 2];
        }
        let (zero, one) = (x.constant(0.0), x.constant(1.0));
        let axis = choose(x.abs().gt_scalar(0.7), [zero, one, zero], [one, zero, zero]);
        let [_, first, second] = compute_orthonormal_frame([x, y, z], axis);
        [take(&first), take(&second)]
    }

    /// The line through `point`, anchored nearest to the data's center.
    #[inline(always)]
    pub fn from_anchor<V: Lanes>(point: [V; D], direction: [V; D]) -> Parameters<V> {
        let direction = unit(direction);
        let anchor = add_scaled(point, -dot(point, direction), direction);
        pad_with_zeros([anchor, direction].as_flattened())
    }
}

impl<const D: usize> Model for Line<'_, D> {
    const COLUMNS: usize = D;
    const PARAMETERS: usize = 2 * D;
    const RESIDUALS: usize = D - 1;
    const DERIVATIVES: usize = 2 * (D - 1);

    fn get_properties(&self) -> ModelProperties {
        ModelProperties {
            data_kind: DataKind::Points,
            sample_size: 2,
            mean_solutions: 1.0,
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: Self::DERIVATIVES,
            residual_dimensions: D - 1,
            // A band or tube along the diagonal of a cube of side 2.
            alpha0: if D == 2 { 1.42 } else { 1.37 },
            source: PointSetLayout::new(0, D, 1),
            target: None,
            residual_unit: self.0.unit,
            grid_step: self.0.get_grid_step(),
            aspect_ratio: self.0.compute_aspect_ratio(),
            min_noise: self.0.compute_min_noise(),
            tuning: if D == 2 {
                config::get_line_2d_tuning()
            } else {
                config::get_line_3d_tuning()
            },
        }
    }

    fn point_count(&self) -> usize {
        self.0.raw.len()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        pad_with_zeros(&self.0.get_normalized(index))
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let (first, second): ([V; D], [V; D]) =
            (take(&sample.get_row(0)), take(&sample.get_row(1)));
        let direction = sub(second, first);
        let is_distinct = dot(direction, direction).gt_scalar(1e-12);
        solutions.push(&Self::from_anchor(first, direction)[..2 * D], is_distinct);
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let (offset, direction): ([V; D], [V; D]) =
            (sub(take(row), take(parameters)), take(&parameters[D..]));
        // Unlike a projection, the cross product keeps the precision of a short axis.
        let normal = cross(pad_with_zeros(&offset), pad_with_zeros(&direction));
        if D == 2 {
            normal[2] * normal[2]
        } else {
            dot(normal, normal)
        }
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let (offset, direction): ([V; D], [V; D]) =
            (sub(take(row), take(parameters)), take(&parameters[D..]));
        let (along, normals) = (dot(offset, direction), Self::compute_normals(direction));
        let (zero, minus_one) = (along.constant(0.0), along.constant(-1.0));
        let first = (
            dot(offset, normals[0]),
            pad_with_zeros(&[minus_one, -along]),
        );
        let second = (
            dot(offset, normals[1]),
            pad_with_zeros(&[zero, zero, minus_one, -along]),
        );
        [first, second, second]
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let normals = Self::compute_normals(take(&parameters[D..]));
        let [point, direction] = each!(part in 2 => {
            let once = add_scaled(take(&parameters[part * D..]), step[part], normals[0]);
            add_scaled(once, step[2 + part], normals[1])
        });
        Some(Self::from_anchor(point, direction))
    }

    fn compute_residual_step(&self, parameters: &Parameters) -> Option<f64> {
        (D == 2).then(|| {
            self.0
                .compute_residual_step(Self::compute_normals(take(&parameters[D..]))[0])
        })
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        // Either sign is the same line; the largest component is made positive.
        let direction: [f64; D] = unit(take(&parameters[D..]));
        let largest = direction
            .into_iter()
            .fold(0.0, |a: f64, b| if b.abs() > a.abs() { b } else { a });
        [
            self.0.denormalize(take(parameters)),
            scale(direction, largest.signum()),
        ]
        .concat()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        Some(Self::from_anchor(
            self.0.normalize(take(values)),
            take(&values[D..]),
        ))
    }
}
