//! What planes, spheres, cylinders and ellipses share.

use crate::linalg::{cholesky, take};
use crate::ransac::NormalizedPoints;
use crate::ransac::{DataKind, ModelProperties, PointSetLayout, config};
use crate::refine::NormalEquations;
use crate::simd::lanes::{Lanes, each};

/// For a surface through `sample_size` points that is held in `D + 1` numbers. `alpha0` is for a
/// cube of side 2.
pub fn get_surface_properties<const D: usize>(
    points: &NormalizedPoints<D>,
    sample_size: usize,
    alpha0: f64,
) -> ModelProperties {
    ModelProperties {
        data_kind: DataKind::Points,
        sample_size,
        mean_solutions: 1.0,
        parameter_count: D + 1,
        degrees_of_freedom: sample_size,
        residual_dimensions: 1,
        alpha0,
        source: PointSetLayout::new(0, D, sample_size - 1),
        target: None,
        residual_unit: points.unit,
        grid_step: points.get_grid_step(),
        aspect_ratio: points.compute_aspect_ratio(),
        min_noise: config::MIN_NOISE,
        tuning: config::get_surface_tuning(),
    }
}

/// Of a cylinder or an ellipse: the unknowns that translate its cross-section along two orthogonal
/// directions, and the unknown of its largest radius. That radius is its last parameter.
pub const TRANSLATION_UNKNOWNS: [usize; 2] = [0, 2];
pub const RADIUS_UNKNOWN: usize = 4;

/// Single precision cannot tell a larger normalized radius from a flat.
const MAX_RADIUS: f64 = 1e3;
/// Noise moves a sample's radius, so one this close to the allowed range is pulled into it.
const RADIUS_TOLERANCE: f64 = 1.25;

/// The radii that the caller allows.
pub struct RadiusRange {
    /// In the caller's unit.
    limits: [f64; 2],
    unit: f64,
    min: f64,
    max: f64,
}

impl RadiusRange {
    /// `unit` is the length of a normalized unit.
    pub fn new(limits: [f64; 2], unit: f64) -> Self {
        let [min, max] = limits.map(|radius| radius / unit);
        Self {
            limits,
            unit,
            min,
            max: max.min(MAX_RADIUS).max(min),
        }
    }

    /// Whether a minimal sample's radius is near enough to the range to be clamped into it.
    #[inline(always)]
    pub fn is_near<V: Lanes>(&self, radius: V) -> V::Mask {
        radius.gt_scalar(self.min / RADIUS_TOLERANCE)
            & radius.lt_scalar(self.max * RADIUS_TOLERANCE)
    }

    #[inline(always)]
    pub fn clamp<V: Lanes>(&self, radius: V) -> V {
        (radius.max(radius.constant(self.min))).min(radius.constant(self.max))
    }

    pub fn denormalize(&self, radius: f64) -> f64 {
        (radius * self.unit).clamp(self.limits[0], self.limits[1])
    }

    /// Where the Gauss-Newton step of the `unknown_count` unknowns would take `radius` past a
    /// limit, its `unknown` goes to the limit and the others are fitted to that.
    pub fn constrain_step(
        &self,
        equations: &mut NormalEquations,
        unknown_count: usize,
        unknown: usize,
        radius: f64,
    ) {
        let information: [[f64; 5]; 5] = each!(i in 5 => take(&equations.information[i]));
        let back = cholesky::solve(information, take(&equations.gradient), unknown_count);
        if let Some(unconstrained) = back.map(|back| radius - back[unknown])
            && !(self.min..=self.max).contains(&unconstrained)
        {
            let change = self.clamp(unconstrained) - radius;
            fix_unknown(equations, unknown_count, unknown, change);
        }
    }
}

/// Makes `change` the step of `unknown`, and leaves the equations of the others given that step.
pub fn fix_unknown(
    equations: &mut NormalEquations,
    unknown_count: usize,
    unknown: usize,
    change: f64,
) {
    for other in (0..unknown_count).filter(|&other| other != unknown) {
        let coupling = &mut equations.information[other.max(unknown)][other.min(unknown)];
        equations.gradient[other] += std::mem::take(coupling) * change;
    }
    equations.gradient[unknown] = -equations.information[unknown][unknown] * change;
}
