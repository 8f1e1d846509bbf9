//! An infinite circular cylinder: a point on its axis, the axis's unit direction, then its radius.

use std::f64::consts::PI;

use super::line::Line;
use super::shape::{RADIUS_UNKNOWN, RadiusRange, get_surface_properties};
use crate::linalg::*;
use crate::ransac::{
    MinimalSample, Model, ModelProperties, NormalizedPoints, PointSetLayout, Residuals, Row,
};
use crate::refine::{NormalEquations, Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::Solutions;
use crate::solvers::cylinder_5point::{CylinderDirections, compute_circumcenter};

/// The two points of a sample with normals are equally far from its axis, within this fraction.
const MAX_RADIUS_MISMATCH: f64 = 0.25;

/// Normals only make the samples smaller: the residual is the distance from the surface.
pub struct Cylinder<'a, const HAS_NORMALS: bool> {
    axis: Line<'a, 3>,
    /// Of any length and sign; zero where unknown.
    normals: &'a [Vec3],
    radius_range: RadiusRange,
}

impl<'a, const HAS_NORMALS: bool> Cylinder<'a, HAS_NORMALS> {
    pub fn new(points: NormalizedPoints<'a, 3>, normals: &'a [Vec3], limits: [f64; 2]) -> Self {
        Self {
            radius_range: RadiusRange::new(limits, points.unit),
            axis: Line(points),
            normals,
        }
    }

    #[inline(always)]
    fn pack_parameters<V: Lanes>(&self, mut axis: Parameters<V>, radius: V) -> Parameters<V> {
        axis[6] = self.radius_range.clamp(radius);
        axis
    }

    /// The cylinder whose axis is `offset` from `point`, which is on its surface. A radius that has
    /// to change moves the axis, so that the surface stays at `point`.
    #[inline(always)]
    fn push_solution<V: Lanes>(
        &self,
        [point, offset, direction]: Mat3<V>,
        is_valid: V::Mask,
        solutions: &mut impl Solutions<V>,
    ) {
        let radius = dot(offset, offset).sqrt();
        let anchor = add_scaled(point, self.radius_range.clamp(radius) / radius, offset);
        let parameters = self.pack_parameters(Line::from_anchor(anchor, direction), radius);
        solutions.push(
            &parameters[..7],
            is_valid & self.radius_range.is_near(radius),
        );
    }

    /// Both normals cross the axis at right angles (Schnabel et al. 2007).
    #[inline(always)]
    fn solve_two_points<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let points: [Vec3<V>; 2] = each!(slot in 2 => take(&sample.get_row(slot)));
        let normals: [Vec3<V>; 2] = each!(slot in 2 => take(&sample.get_row(slot)[3..]));
        let (direction, edge) = (cross(normals[0], normals[1]), sub(points[1], points[0]));
        let dual = scale(direction, dot(direction, direction).inverse());
        let [first, second] = each!(i in 2 => dot(cross(edge, normals[1 - i]), dual));
        let is_consistent = (first.abs() - second.abs())
            .abs()
            .lt(first.abs() * MAX_RADIUS_MISMATCH);
        let offset = scale(normals[0], first);
        self.push_solution([points[0], offset, direction], is_consistent, solutions);
    }

    #[inline(always)]
    fn solve_five_points<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let origin: Vec3<V> = take(&sample.get_row(4));
        let edges = each!(slot in 4 => sub(take(&sample.get_row(slot)), origin));
        let mut directions = CylinderDirections::new(edges);
        while let Some(direction) = directions.next_direction() {
            // The larger triangle gives the more accurate circle.
            let [first, second] =
                each!(i in 2 => dot(cross(edges[2 * i], edges[2 * i + 1]), direction).abs());
            let triangle = each!(i in 2 => choose(first.lt(second), edges[2 + i], edges[i]));
            let offset = compute_circumcenter(triangle, direction);
            self.push_solution([origin, offset, direction], first.gt_scalar(0.0), solutions);
        }
    }
}

impl<const HAS_NORMALS: bool> Model for Cylinder<'_, HAS_NORMALS> {
    const COLUMNS: usize = if HAS_NORMALS { 6 } else { 3 };
    const PARAMETERS: usize = 7;
    const RESIDUALS: usize = 1;
    const DERIVATIVES: usize = 5;

    fn get_properties(&self) -> ModelProperties {
        // A shell around the widest cylinder along an edge of the cube.
        ModelProperties {
            mean_solutions: if HAS_NORMALS { 1.0 } else { 3.0 },
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: Self::DERIVATIVES,
            source: PointSetLayout::new(0, 3, 3),
            ..get_surface_properties(&self.axis.0, if HAS_NORMALS { 2 } else { 5 }, PI)
        }
    }

    fn point_count(&self) -> usize {
        self.axis.0.raw.len()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        let mut row = self.axis.load_row(index);
        if HAS_NORMALS
            && let normal = unit(self.normals[index])
            && dot(normal, normal).is_finite()
        {
            row[3..6].copy_from_slice(&normal);
        }
        row
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        match HAS_NORMALS {
            true => self.solve_two_points(sample, solutions),
            false => self.solve_five_points(sample, solutions),
        }
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        squared_tolerance: V,
    ) -> V {
        let square = (self.axis).compute_squared_residual(parameters, row, squared_tolerance);
        let error = square.sqrt() - parameters[6];
        error * error
    }

    /// The unknowns are the axis's, then the radius.
    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let [(x, x_derivatives), (y, y_derivatives), _] = self.axis.linearize(parameters, row);
        let distance = dot([x, y], [x, y]).sqrt();
        let normal = scale([x, y], (distance + 1e-30).inverse());
        let mut derivatives: Step<V> = pad_with_zeros(&each!(i in 4 => match i {
            0 | 1 => normal[0] * x_derivatives[i],
            _ => normal[1] * y_derivatives[i],
        }));
        derivatives[RADIUS_UNKNOWN] = distance.constant(-1.0);
        [(distance - parameters[6], derivatives); 3]
    }

    fn project_to_tangent_space(
        &self,
        parameters: &Parameters,
        mut equations: NormalEquations,
    ) -> NormalEquations {
        (self.radius_range).constrain_step(&mut equations, 5, RADIUS_UNKNOWN, parameters[6]);
        equations
    }

    /// Moves the surface's point that is nearest to the data's center, its normal and its curvature
    /// (cf. Lukács, Martin and Marshall 1998). On a narrow strip, the residuals are nearly linear in
    /// those, but not in the axis and the radius.
    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let (anchor, direction): (Vec3, Vec3) = (take(parameters), take(&parameters[3..]));
        let (radius, growth) = (parameters[6], step[RADIUS_UNKNOWN]);
        let [u, v] = Line::compute_normals(direction);
        let [shift, tilt] = [0, 1].map(|i| add_scaled(scale(u, step[i]), step[2 + i], v));
        let (sin, cos) = (-dot(anchor, v)).atan2(-dot(anchor, u)).sin_cos();
        let normal = add_scaled(scale(u, cos), sin, v);
        let outward_shift = dot(shift, normal);
        let point = add_scaled(anchor, radius + growth + outward_shift, normal);

        let direction = add(direction, tilt);
        let lateral_shift = add_scaled(shift, -outward_shift, normal);
        let normal = add_scaled(normal, -1.0 / radius, lateral_shift);
        let [_, normal, _] = compute_orthonormal_frame(direction, normal);
        // A negative curvature puts the axis on the other side of the surface.
        let signed_radius = radius * radius / (radius - growth);
        let radius = self.radius_range.clamp(signed_radius.abs());
        let anchor = add_scaled(point, -radius.copysign(signed_radius), normal);
        Some(self.pack_parameters(Line::from_anchor(anchor, direction), radius))
    }

    /// As for a circle.
    fn compute_alpha0(&self, parameters: &Parameters) -> Option<f64> {
        Some(PI * parameters[6].clamp(0.5, 1.0))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let mut values = self.axis.denormalize_model(parameters);
        values.push(self.radius_range.denormalize(parameters[6]));
        values
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let radius = values[6] / self.axis.0.unit;
        Some(self.pack_parameters(self.axis.normalize_model(values)?, radius))
    }
}
