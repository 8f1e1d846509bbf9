//! A circle or a sphere: its center, then its radius.

use super::linear_map::embed_in_identity;
use super::shape::{RadiusRange, get_surface_properties};
use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::{MinimalSample, Model, ModelProperties, Residuals, Row};
use crate::refine::{NormalEquations, Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::Solutions;

pub struct Sphere<'a, const D: usize> {
    points: NormalizedPoints<'a, D>,
    radius_range: RadiusRange,
}

impl<'a, const D: usize> Sphere<'a, D> {
    pub fn new(points: NormalizedPoints<'a, D>, radius_range: [f64; 2]) -> Self {
        Self {
            radius_range: RadiusRange::new(radius_range, points.unit),
            points,
        }
    }

    #[inline(always)]
    fn pack_parameters<V: Lanes>(&self, center: [V; D], radius: V) -> Parameters<V> {
        let mut parameters: Parameters<V> = pad_with_zeros(&center);
        parameters[D] = self.radius_range.clamp(radius);
        parameters
    }
}

impl<const D: usize> Model for Sphere<'_, D> {
    const COLUMNS: usize = D;
    const PARAMETERS: usize = D + 1;
    const RESIDUALS: usize = 1;
    const DERIVATIVES: usize = D + 1;

    fn get_properties(&self) -> ModelProperties {
        // A shell around the largest ball in the cube, in either dimension.
        get_surface_properties(&self.points, D + 1, std::f64::consts::PI)
    }

    fn point_count(&self) -> usize {
        self.points.raw.len()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        pad_with_zeros(&self.points.get_normalized(index))
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let origin: [V; D] = take(&sample.get_row(D));
        let edges = each!(slot in D => sub(take(&sample.get_row(slot)), origin));
        // The center is on the bisector of each edge.
        let halves: Vec3<V> = pad_with_zeros(&each!(i in D => dot(edges[i], edges[i]) * 0.5));
        let scaled = apply(transpose(cofactors(embed_in_identity(edges))), halves);
        let offset: [V; D] = scale(
            take(&scaled),
            determinant(embed_in_identity(edges)).inverse(),
        );
        let radius = dot(offset, offset).sqrt();
        let valid = self.radius_range.is_near(radius);

        // A radius that has to change moves the center, so that the arc stays with the sample.
        let mut middle = scale(offset, radius.constant(-1.0));
        for edge in edges {
            middle = add_scaled(middle, radius.constant(1.0 / (D + 1) as f64), edge);
        }
        let clamped_fraction = (radius - self.radius_range.clamp(radius)) / radius;
        let center = add_scaled(add(origin, offset), clamped_fraction, middle);
        solutions.push(&self.pack_parameters(center, radius)[..D + 1], valid);
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let offset: [V; D] = sub(take(parameters), take(row));
        let error = dot(offset, offset).sqrt() - parameters[D];
        error * error
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let offset: [V; D] = sub(take(parameters), take(row));
        let distance = dot(offset, offset).sqrt();
        let mut derivatives: Step<V> = pad_with_zeros(&scale(offset, (distance + 1e-30).inverse()));
        derivatives[D] = distance.constant(-1.0);
        [(distance - parameters[D], derivatives); 3]
    }

    fn project_to_tangent_space(
        &self,
        parameters: &Parameters,
        mut equations: NormalEquations,
    ) -> NormalEquations {
        (self.radius_range).constrain_step(&mut equations, D + 1, D, parameters[D]);
        equations
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        Some(self.pack_parameters(add(take(parameters), take(step)), parameters[D] + step[D]))
    }

    /// A shell's volume grows with its radius, until it leaves the cube. Small shapes gain no more than
    /// one of half that size does, as data is often denser locally.
    fn compute_alpha0(&self, parameters: &Parameters) -> Option<f64> {
        Some(std::f64::consts::PI * parameters[D].clamp(0.5, 1.0).powi(D as i32 - 1))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let radius = self.radius_range.denormalize(parameters[D]);
        [&self.points.denormalize(take(parameters))[..], &[radius]].concat()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let center = self.points.normalize(take(values));
        Some(self.pack_parameters(center, values[D] / self.points.unit))
    }
}
