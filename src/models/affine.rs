//! An affine map in 2-D or 3-D, as a [`LinearMap`].

use super::linear_map::{LinearMap, MatchedPoints, embed_in_identity};
use crate::linalg::*;
use crate::ransac::{MinimalSample, Model, ModelProperties, Residuals, Row};
use crate::refine::{MAX_UNKNOWNS, Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::Solutions;

pub struct Affine<'a, const D: usize>(pub MatchedPoints<'a, D>);

impl<const D: usize> Model for Affine<'_, D> {
    const COLUMNS: usize = 2 * D;
    const PARAMETERS: usize = D * D + D;
    const RESIDUALS: usize = D;
    const DERIVATIVES: usize = D * D + D;
    /// A component depends on its own row of the linear part, and on its own translation.
    const ZERO_DERIVATIVES: [u16; 3] = match D {
        2 => [0b10_11_00, 0b01_00_11, 0],
        _ => [0b110_111_111_000, 0b101_111_000_111, 0b011_000_111_111],
    };

    fn get_properties(&self) -> ModelProperties {
        self.0.get_properties(D + 1, Self::DERIVATIVES)
    }

    fn point_count(&self) -> usize {
        self.0.first.raw.len()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        self.0.load_row(index)
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let origin: [V; 6] = take(&sample.get_row(D));
        let edges = each!(slot in D => sub(take(&sample.get_row(slot)), origin));
        let [from, to] = each!(side in 2 => embed_in_identity::<V, D>(each!(i in D => take(&edges[i][side * D..]))));
        let volume = determinant(from);
        let inverse = matrix(&scale(flat(cofactors(from)), volume.inverse()));
        let linear = product(transpose(to), inverse);
        let map = LinearMap::<V, D>::from_anchor(
            each!(i in D => take(&linear[i])),
            take(&origin),
            take(&origin[D..]),
        );
        let is_full_rank = volume.abs().min(determinant(to).abs()).gt_scalar(1e-9);
        solutions.push(&map.to_values()[..Self::PARAMETERS], is_full_rank);
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let error = LinearMap::<V, D>::from_values(parameters).compute_error(row);
        dot(error, error)
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let (error, zero) = (
            LinearMap::<V, D>::from_values(parameters).compute_error(row),
            row[0].constant(0.0),
        );
        let mut residuals = [(zero, [zero; MAX_UNKNOWNS]); 3];
        for (i, (residual, derivatives)) in residuals[..D].iter_mut().enumerate() {
            *residual = error[i];
            derivatives[i * D..][..D].copy_from_slice(&row[..D]);
            derivatives[D * D + i] = zero.constant(1.0);
        }
        residuals
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        Some(add(*parameters, pad_with_zeros(step)))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        self.0.denormalize_model(parameters)
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        Some(self.0.normalize_model(values).to_values())
    }
}
