//! A plane: a unit normal `n`, then the offset `d` of `n · point + d = 0`.

use super::shape::get_surface_properties;
use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::{MinimalSample, Model, ModelProperties, Residuals, Row};
use crate::refine::{NormalEquations, Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::Solutions;

pub struct Plane<'a> {
    pub points: NormalizedPoints<'a, 3>,
    pub cone: Option<NormalCone>,
}

/// The normals that are allowed.
#[derive(Clone, Copy)]
pub struct NormalCone {
    axis: Vec3,
    sin: f64,
    cos: f64,
}

impl NormalCone {
    pub fn new(axis: Vec3, radians: f64) -> Self {
        let (axis, (sin, cos)) = (unit(axis), radians.sin_cos());
        Self { axis, sin, cos }
    }

    /// The allowed normal that is nearest to a unit normal or its opposite.
    #[inline(always)]
    fn clamp<V: Lanes>(&self, normal: Vec3<V>) -> Vec3<V> {
        let axis = each!(i in 3 => normal[0].constant(self.axis[i]));
        let normal = scale(normal, dot(normal, axis).sign());
        let perpendicular = cross(cross(axis, normal), axis);
        let sin = dot(perpendicular, perpendicular).sqrt();
        let boundary = add_scaled(
            scale(axis, sin.constant(self.cos)),
            sin.inverse() * self.sin,
            perpendicular,
        );
        choose(sin.gt_scalar(self.sin), boundary, normal)
    }

    /// Adds the smallest penalty that keeps the step inside the cone: a Lagrange multiplier.
    /// Clamping the step instead would leave the offset fitted to a normal that was refused.
    fn apply_constraint(&self, normal: Vec3, free: NormalEquations) -> NormalEquations {
        // The normal's part across the axis, now and per unit of each tilt.
        let now = cross(self.axis, normal);
        let tilts = compute_tangent_basis(normal).map(|tilt| cross(self.axis, tilt));
        let add_penalty = |multiplier: f64| {
            let (mut equations, multiplier) = (free.clone(), multiplier * free.information[2][2]);
            for i in 0..2 {
                equations.gradient[i] += multiplier * dot(tilts[i], now);
                for j in 0..=i {
                    equations.information[i][j] += multiplier * dot(tilts[i], tilts[j]);
                }
            }
            equations
        };
        let leaves_cone = |equations: &NormalEquations| {
            let information: Mat3 = each!(i in 3 => take(&equations.information[i]));
            cholesky::solve(information, take(&equations.gradient), 3).is_some_and(|[a, b, _]| {
                let after = add_scaled(add_scaled(now, -a, tilts[0]), -b, tilts[1]);
                dot(after, after) > self.sin * self.sin
            })
        };
        if !leaves_cone(&free) {
            return free;
        }
        let (mut weak, mut strong) = (1e-9f64, 1e6);
        for _ in 0..24 {
            let middle = (weak * strong).sqrt();
            match leaves_cone(&add_penalty(middle)) {
                true => weak = middle,
                false => strong = middle,
            }
        }
        add_penalty(strong)
    }
}

impl Plane<'_> {
    /// The allowed plane through `point` whose normal is nearest to `direction`.
    #[inline(always)]
    fn make_plane_through<V: Lanes>(&self, point: Vec3<V>, direction: Vec3<V>) -> Parameters<V> {
        let [x, y, z] = match &self.cone {
            Some(cone) => cone.clamp(unit(direction)),
            None => unit(direction),
        };
        pad_with_zeros(&[x, y, z, -dot([x, y, z], point)])
    }
}

impl Model for Plane<'_> {
    const COLUMNS: usize = 3;
    const PARAMETERS: usize = 4;
    const RESIDUALS: usize = 1;
    const DERIVATIVES: usize = 4;

    fn get_properties(&self) -> ModelProperties {
        // A slab along the diagonal of a face of the cube.
        ModelProperties {
            min_noise: self.points.compute_min_noise(),
            ..get_surface_properties(&self.points, 3, 1.42)
        }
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
        let [a, b, c]: Mat3<V> = each!(slot in 3 => take(&sample.get_row(slot)));
        let direction = cross(sub(b, a), sub(c, a));
        let is_triangle = dot(direction, direction).gt_scalar(1e-16);
        solutions.push(&self.make_plane_through(a, direction)[..4], is_triangle);
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let height = dot::<V, 3>(take(parameters), take(row)) + parameters[3];
        height * height
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let height = dot::<V, 3>(take(parameters), take(row)) + parameters[3];
        let derivatives = [row[0], row[1], row[2], height.constant(1.0)];
        [(height, pad_with_zeros(&derivatives)); 3]
    }

    /// The unknowns are two tilts, then the offset.
    fn project_to_tangent_space(
        &self,
        parameters: &Parameters,
        equations: NormalEquations,
    ) -> NormalEquations {
        let [u, v] = compute_tangent_basis(take(parameters)).map(|tilt| pad_with_zeros(&tilt));
        let free = equations.project_onto(&[u, v, pad_with_zeros(&[0.0, 0.0, 0.0, 1.0])]);
        match &self.cone {
            Some(cone) => cone.apply_constraint(take(parameters), free),
            None => free,
        }
    }

    fn unknown_count(&self) -> usize {
        3
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let [u, v] = compute_tangent_basis(take(parameters));
        let direction = add_scaled(add_scaled(take(parameters), step[0], u), step[1], v);
        let closest_point = scale(
            direction,
            -(parameters[3] + step[2]) / dot(direction, direction),
        );
        Some(self.make_plane_through(closest_point, direction))
    }

    fn compute_residual_step(&self, parameters: &Parameters) -> Option<f64> {
        Some(self.points.compute_residual_step(take(parameters)))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let normal: Vec3 = take(parameters);
        let offset = parameters[3] * self.points.unit - dot(normal, self.points.center);
        // Either sign is the same plane: the cone's side, or else the origin's, is made positive.
        let sign = if self.cone.is_some() || offset >= 0.0 {
            1.0
        } else {
            -1.0
        };
        scale([normal[0], normal[1], normal[2], offset], sign).to_vec()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let direction: Vec3 = take(values);
        let height = (dot(direction, self.points.center) + values[3]) / self.points.unit;
        let closest_point = scale(direction, -height / dot(direction, direction));
        Some(self.make_plane_through(closest_point, direction))
    }
}
