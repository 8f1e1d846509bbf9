//! An ellipse: its center, the unit direction of its major axis, then its semi-minor and semi-major
//! axes.

use std::f64::consts::PI;

use super::shape::{RADIUS_UNKNOWN, RadiusRange, fix_unknown, get_surface_properties};
use crate::linalg::*;
use crate::ransac::{
    MinimalSample, Model, ModelProperties, NormalizedPoints, PointSetLayout, Residuals, Row,
};
use crate::refine::{NormalEquations, Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, Scalar, each};
use crate::solvers::Solutions;

const SHEAR_UNKNOWN: usize = 1;
const MINOR_UNKNOWN: usize = 3;

pub struct Ellipse<'a> {
    points: NormalizedPoints<'a, 2>,
    /// Of both semi-axes.
    radius_range: RadiusRange,
    is_circle: bool,
}

/// The point of an ellipse that is nearest to a data point, in the frame of the ellipse's axes.
struct ClosestPoint<V> {
    /// The cosine and the sine of its eccentric anomaly.
    anomaly: [V; 2],
    /// Unit and outward.
    normal: [V; 2],
    /// Positive outside.
    distance: V,
}

/// The data point in the frame of the ellipse's axes, and the semi-axes along them.
#[inline(always)]
fn to_local_frame<V: Lanes>(parameters: &Parameters<V>, row: &Row<V>) -> [[V; 2]; 2] {
    let offset: [V; 2] = sub(take(row), take(parameters));
    let [cos, sin, minor, major] = take(&parameters[2..]);
    [
        [dot(offset, [cos, sin]), dot(offset, [-sin, cos])],
        [major, minor],
    ]
}

/// Each step projects the data point onto the osculating circle of the previous estimate. Unlike
/// Newton's method, that converges inside the evolute too.
#[inline(always)]
fn find_closest_point<V: Lanes>(parameters: &Parameters<V>, row: &Row<V>) -> ClosestPoint<V> {
    // The distance's error is quadratic in the estimate's, so one step serves the search.
    let step_count = if V::Scalar::EPSILON < 1e-10 { 4 } else { 1 };
    let [signed, axes] = to_local_frame(parameters, row);
    let (point, inverse_axes) = (
        each!(i in 2 => signed[i].abs()),
        each!(i in 2 => axes[i].inverse()),
    );
    let (zero, linear_eccentricity_squared) = (
        axes[0].constant(0.0),
        (axes[0] - axes[1]) * (axes[0] + axes[1]),
    );
    // Points outside start from the ray to the center, and points inside from the minor direction.
    let [u, v] = each!(i in 2 => point[i] * inverse_axes[i]);
    let mut anomaly = unit([u, v.max((-(u * u) + 1.0).max(zero).sqrt())]);
    for _ in 0..step_count {
        let [x, y] = each!(i in 2 => anomaly[i] * anomaly[i] * anomaly[i] * inverse_axes[i]);
        let center = scale([x, -y], linear_eccentricity_squared);
        let to_curve = each!(i in 2 => axes[i] * anomaly[i] - center[i]);
        // The constant gives a direction to the center of a circle.
        let to_point = [point[0] - center[0], point[1] - center[1] + 1e-12];
        let ratio = (dot(to_curve, to_curve) / dot(to_point, to_point)).sqrt();
        let projection = add_scaled(center, ratio, to_point);
        anomaly = unit(each!(i in 2 => (projection[i] * inverse_axes[i]).max(zero)));
    }
    let anomaly = each!(i in 2 => anomaly[i].copysign(signed[i]));
    let normal = unit(each!(i in 2 => anomaly[i] * axes[1 - i]));
    ClosestPoint {
        distance: dot(normal, each!(i in 2 => signed[i] - axes[i] * anomaly[i])),
        anomaly,
        normal,
    }
}

/// Of the symmetric matrix `[[xx, xy], [xy, yy]]`: the unit eigenvector of the larger eigenvalue,
/// then that eigenvalue.
#[inline(always)]
fn find_dominant_eigenpair<V: Lanes>(xx: V, xy: V, yy: V) -> ([V; 2], V) {
    let half_difference = (xx - yy) * 0.5;
    let half_gap = dot([half_difference, xy], [half_difference, xy]).sqrt();
    // The constant gives a direction to a multiple of the identity.
    let larger = half_gap + half_difference.abs() + 1e-15;
    let vector = choose(xx.lt(yy), [xy, larger], [larger, xy]);
    (unit(vector), (xx + yy) * 0.5 + half_gap)
}

/// The center, the major direction and the semi-axes of the conic
/// `xx x² + 2 xy x y + yy y² + 2 (linear_x x + linear_y y) + constant = 0`. A semi-axis is NaN unless
/// it is an ellipse.
#[inline(always)]
fn decompose_conic<V: Lanes>(conic: [V; 6]) -> [[V; 2]; 3] {
    let [xx, xy, yy, linear_x, linear_y, constant] = scale(conic, (conic[0] + conic[2]).inverse());
    let determinant = xx * yy - xy * xy;
    let center = scale(
        [xy * linear_y - yy * linear_x, xy * linear_x - xx * linear_y],
        determinant.inverse(),
    );
    let level = -(dot(center, [linear_x, linear_y]) + constant);
    let ([x, y], eigenvalue) = find_dominant_eigenpair(xx, xy, yy);
    let minor = (level / eigenvalue).sqrt();
    let major = minor * eigenvalue / determinant.sqrt();
    [
        center,
        [-y, x],
        [minor, V::select(major.lt(minor), minor, major)],
    ]
}

impl<'a> Ellipse<'a> {
    pub fn new(points: NormalizedPoints<'a, 2>, limits: [f64; 2]) -> Self {
        Self {
            radius_range: RadiusRange::new(limits, points.unit),
            is_circle: limits[0] == limits[1],
            points,
        }
    }

    #[inline(always)]
    fn pack_parameters<V: Lanes>(&self, [center, direction, axes]: [[V; 2]; 3]) -> Parameters<V> {
        let axes = each!(i in 2 => self.radius_range.clamp(axes[i]));
        pad_with_zeros([center, direction, axes].as_flattened())
    }
}

impl Model for Ellipse<'_> {
    const COLUMNS: usize = 2;
    const PARAMETERS: usize = 6;
    const RESIDUALS: usize = 1;
    const DERIVATIVES: usize = 5;

    fn get_properties(&self) -> ModelProperties {
        ModelProperties {
            parameter_count: Self::PARAMETERS,
            source: PointSetLayout::new(0, 2, 2),
            ..get_surface_properties(&self.points, 5, PI)
        }
    }

    fn point_count(&self) -> usize {
        self.points.raw.len()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        pad_with_zeros(&self.points.get_normalized(index))
    }

    /// Two pairs of lines through four points span the pencil of conics through them, and the fifth
    /// point selects one.
    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let origin: [V; 2] = take(&sample.get_row(4));
        let points = each!(slot in 4 => homogeneous(&sub(take(&sample.get_row(slot)), origin)));
        // Each pair is scaled to 1 at the origin, so their difference passes through it.
        let [first, second] = each!(pair in 2 => {
            let [a, b, c] = cross(points[0], points[1 + pair]);
            let [d, e, f] = cross(points[3], points[2 - pair]);
            let terms = [a * d * 2.0, a * e + b * d, b * e * 2.0, a * f + c * d, b * f + c * e];
            scale(terms, (c * f).inverse())
        });
        let [offset, direction, axes] = decompose_conic(pad_with_zeros(&sub(first, second)));
        let is_valid = self.radius_range.is_near(axes[0]) & self.radius_range.is_near(axes[1]);
        let parameters = self.pack_parameters([add(origin, offset), direction, axes]);
        solutions.push(&parameters[..6], is_valid);
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let distance = find_closest_point(parameters, row).distance;
        distance * distance
    }

    /// Shrinking the major axis to the minor one makes a circle, and increases no distance.
    #[inline(always)]
    fn may_have_inlier<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        max_square: V,
    ) -> bool {
        let [[x, y], [major, minor]] = to_local_frame(parameters, row);
        let point = [x * (minor / major), y];
        let distance = dot(point, point).sqrt() - minor;
        V::to_bitmask((distance * distance).lt(max_square)) != 0
    }

    /// The ellipse is the image of the unit circle under a translation and a symmetric matrix, whose
    /// entries are the unknowns. Unlike an angle, they are determined for a circle too.
    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let closest = find_closest_point(parameters, row);
        let ([cos, sin], [x, y]) = (closest.anomaly, each!(i in 2 => -closest.normal[i]));
        let derivatives = [x, dot([x, y], [sin, cos]), y, y * sin, x * cos];
        [(closest.distance, pad_with_zeros(&derivatives)); 3]
    }

    fn project_to_tangent_space(
        &self,
        parameters: &Parameters,
        mut equations: NormalEquations,
    ) -> NormalEquations {
        if self.is_circle && equations.information[SHEAR_UNKNOWN][SHEAR_UNKNOWN] > 0.0 {
            fix_unknown(&mut equations, 5, SHEAR_UNKNOWN, 0.0);
        }
        for (unknown, radius) in [
            (RADIUS_UNKNOWN, parameters[5]),
            (MINOR_UNKNOWN, parameters[4]),
        ] {
            (self.radius_range).constrain_step(&mut equations, 5, unknown, radius);
        }
        equations
    }

    /// Adds the step's first-order change to the conic's coefficients. On a short arc, the residuals
    /// are nearly linear in those, but not in the center and the axes.
    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let [cos, sin, minor, major] = take(&parameters[2..]);
        let rotate = |[x, y]: [f64; 2]| [cos * x - sin * y, sin * x + cos * y];
        let (xx, yy) = (major.powi(-2), minor.powi(-2));
        let conic = [xx, 0.0, yy, 0.0, 0.0, -1.0];
        let change = [
            -2.0 * xx * step[RADIUS_UNKNOWN] / major,
            -(xx / minor + yy / major) * step[SHEAR_UNKNOWN],
            -2.0 * yy * step[MINOR_UNKNOWN] / minor,
            -xx * step[0],
            -yy * step[2],
            0.0,
        ];
        // A conic's scale is free. It is chosen to keep the gradients around the data's center.
        let [[x, y], _] = to_local_frame(parameters, &Row::default());
        let get_derivatives =
            |[a, b, c, d, e, _]: [f64; 6]| [a * x + b * y + d, b * x + c * y + e, a / 2.0, c / 2.0];
        let derivatives = get_derivatives(conic);
        let growth = dot(derivatives, get_derivatives(change)) / dot(derivatives, derivatives);
        let change = add_scaled(change, -growth, conic);
        // A step that ends at a hyperbola is shortened.
        [1.0, 0.5, 0.25, 0.125].into_iter().find_map(|length| {
            let [offset, direction, axes] = decompose_conic(add_scaled(conic, length, change));
            let center = add(take(parameters), rotate(offset));
            (axes[0] > 0.0 && axes[1].is_finite())
                .then(|| self.pack_parameters([center, unit(rotate(direction)), axes]))
        })
    }

    /// As for a circle of the RMS semi-axis, whose perimeter is at most 11% longer.
    fn compute_alpha0(&self, parameters: &Parameters) -> Option<f64> {
        Some(PI * (parameters[4].hypot(parameters[5]) / 2f64.sqrt()).clamp(0.5, 1.0))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let [x, y] = self.points.denormalize(take(parameters));
        let [major, minor] = [5, 4].map(|index| self.radius_range.denormalize(parameters[index]));
        vec![x, y, major, minor, (parameters[3] / parameters[2]).atan()]
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let (center, (sin, cos)) = (self.points.normalize(take(values)), values[4].sin_cos());
        let [along, across] = [2, 3].map(|index| values[index] / self.points.unit);
        (along.min(across) > 0.0).then(|| match along >= across {
            true => self.pack_parameters([center, [cos, sin], [across, along]]),
            false => self.pack_parameters([center, [-sin, cos], [along, across]]),
        })
    }
}
