//! A relative pose with an unknown focal length: the parameters of [`Essential`], with the matrix
//! between nominal rays in place of the essential one, then the gains of [`ScaledPose`].

use super::SelfCalibration;
use crate::geometry::{Camera, Pose};
use crate::linalg::*;
use crate::models::camera_model::CameraModel;
use crate::models::essential::{self, Essential, list_pose_derivatives, retract_pose};
use crate::models::focal_pose::FOCAL_RANGE;
use crate::ransac::{MinimalSample, Model, ModelProperties, NormalizedPoints, Residuals, Row};
use crate::refine::{NormalEquations, Parameters, Step};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::Solutions;
use crate::solvers::focal_6point::{ScaledPose, approximate_exp, focal_6point, scale_rays};

const PARAMETERS: usize = essential::PARAMETERS + 2;
/// Newton's method converges for 25% to 60% of the samples of inliers, and a least-squares refit reaches
/// the model from 63% to 87% of them, at fields of view from 24° to 94°.
const SOLVER_SUCCESS_RATE: f64 = 0.5;

pub struct FocalEssential<L> {
    nominal: Essential<L>,
    nominal_focal_length: f64,
    is_unknown: [bool; 2],
}

impl<L: CameraModel> FocalEssential<L> {
    pub fn new<'a>(
        points: [NormalizedPoints<'a, 2>; 2],
        spec: &'a SelfCalibration,
        make_camera_model: fn(NormalizedPoints<'a, 2>, &'a Camera, f64) -> L,
    ) -> Self {
        Self {
            nominal: Essential::new(points, spec.cameras.each_ref(), make_camera_model),
            nominal_focal_length: spec.get_nominal_focal_length(),
            is_unknown: spec.is_unknown,
        }
    }

    /// The gains of both views, given the unknown one.
    #[inline(always)]
    fn assign_gains<V: Lanes>(&self, gain: V) -> [V; 2] {
        each!(view in 2 => if self.is_unknown[view] { gain } else { gain.constant(1.0) })
    }

    fn get_unknown_gain(&self, gains: [f64; 2]) -> f64 {
        gains[usize::from(self.is_unknown[1])]
    }

    fn pack_if_in_range(&self, pose: Pose, gain: f64) -> Option<Parameters> {
        let gains = self.assign_gains(gain);
        is_in_range(gains).then(|| pack_parameters(ScaledPose { pose, gains }))
    }
}

#[inline(always)]
fn is_in_range<V: Lanes>(gains: [V; 2]) -> V::Mask {
    gains[0].min(gains[1]).gt_scalar(1.0 / FOCAL_RANGE[1])
        & gains[0].max(gains[1]).lt_scalar(1.0 / FOCAL_RANGE[0])
}

/// A bilinear form of scaled rays as one of nominal rays.
#[inline(always)]
fn scale_matrix<V: Lanes>(m: Mat3<V>, [first, second]: [V; 2]) -> Mat3<V> {
    let [a, b, c] = each!(row in 3 => [m[row][0] * first, m[row][1] * first, m[row][2]]);
    [scale(a, second), scale(b, second), c]
}

#[inline(always)]
fn pack_parameters<V: Lanes>(ScaledPose { pose, gains }: ScaledPose<V>) -> Parameters<V> {
    let mut parameters = essential::pack_parameters(pose);
    let between_nominal_rays = flat(scale_matrix(matrix(&parameters), gains));
    parameters[..9].copy_from_slice(&between_nominal_rays);
    parameters[essential::PARAMETERS..PARAMETERS].copy_from_slice(&gains);
    parameters
}

#[inline(always)]
fn unpack_parameters<V: Lanes>(parameters: &Parameters<V>) -> ScaledPose<V> {
    ScaledPose {
        pose: essential::unpack_pose(parameters),
        gains: take(&parameters[essential::PARAMETERS..]),
    }
}

/// A gain from 0.29 to 3.4, about uniform in its log. A solver has no random numbers, so this is a
/// hash of the sample: the fractional part of a large multiple of its coordinates.
#[inline(always)]
fn draw_gain<V: Lanes<Scalar = f32>>(rays: &[[Vec3<V>; 2]; 6]) -> V {
    /// Adding 1.5 · 2²³ rounds a single-precision number to an integer.
    const ROUNDING_TERM: f64 = 12_582_912.0;
    let mut hash = rays[0][0][0].constant(0.0);
    for (slot, [first, second]) in rays.iter().enumerate() {
        hash = hash + (first[0] + second[1]) * (1009.0 + 211.0 * slot as f64);
    }
    let root = approximate_exp((hash - (hash + ROUNDING_TERM + -ROUNDING_TERM)) * 1.2);
    root * root
}

/// Passes on each pose through five correspondences, and its correction through all six.
///
/// The uncorrected pose needs no sixth inlier, and on a critical motion it is the only solution.
struct FocalCorrector<'a, V, S> {
    rays: [[Vec3<V>; 2]; 6],
    gains: [V; 2],
    is_unknown: [bool; 2],
    solutions: &'a mut S,
}

impl<V: Lanes, S: Solutions<V>> Solutions<V> for FocalCorrector<'_, V, S> {
    #[inline(always)]
    fn push(&mut self, values: &[V], valid: V::Mask) {
        let mut solution = ScaledPose {
            pose: Pose::from_values(&values[9..]),
            gains: self.gains,
        };
        (self.solutions).push(&pack_parameters(solution)[..PARAMETERS], valid);
        let valid = focal_6point(&self.rays, self.is_unknown, &mut solution, valid);
        let valid = valid & is_in_range(solution.gains);
        (self.solutions).push(&pack_parameters(solution)[..PARAMETERS], valid);
    }
}

impl<L: CameraModel> Model for FocalEssential<L> {
    const COLUMNS: usize = 2 * L::COLUMNS;
    const PARAMETERS: usize = PARAMETERS;
    const RESIDUALS: usize = 1;
    const DERIVATIVES: usize = 9;

    fn get_properties(&self) -> ModelProperties {
        let mut properties = self.nominal.get_properties();
        properties.tuning.solver_success_rate = SOLVER_SUCCESS_RATE;
        ModelProperties {
            sample_size: 6,
            parameter_count: PARAMETERS,
            degrees_of_freedom: 6,
            ..properties
        }
    }

    fn point_count(&self) -> usize {
        self.nominal.point_count()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        self.nominal.load_row(index)
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let rays = each!(slot in 6 => self.nominal.views.get_rays(&sample.get_row(slot)));
        let gains = self.assign_gains(draw_gain(&rays));
        let mut corrector = FocalCorrector {
            rays,
            gains,
            is_unknown: self.is_unknown,
            solutions,
        };
        (self.nominal).solve_rays(
            each!(slot in 5 => scale_rays(rays[slot], gains)),
            &mut corrector,
        );
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        tolerance: V,
    ) -> V {
        let gains = unpack_parameters(parameters).gains;
        let rays = scale_rays(self.nominal.views.get_rays(row), gains);
        // A pixel subtends an angle in proportion to its view's gain.
        let mean_gain = (gains[0] + gains[1]) * 0.5;
        let tolerance = tolerance * mean_gain * mean_gain;
        (self.nominal).compute_squared_residual_of_rays(parameters, row, rays, tolerance)
    }

    #[inline(always)]
    fn may_have_inlier<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        tolerance: V,
    ) -> bool {
        self.nominal.may_have_inlier(parameters, row, tolerance)
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        self.nominal.views.linearize(matrix(parameters), row)
    }

    /// The last unknown is the log of the gain.
    fn project_to_tangent_space(
        &self,
        parameters: &Parameters,
        equations: NormalEquations,
    ) -> NormalEquations {
        let ScaledPose { pose, gains } = unpack_parameters(parameters);
        let [x, y, z, u, v] = list_pose_derivatives(pose).map(|m| flat(scale_matrix(m, gains)));
        let by_gain = std::array::from_fn(|entry| {
            let has_gain = [entry % 3 < 2, entry / 3 < 2];
            let power = (0..2).filter(|&view| has_gain[view] && self.is_unknown[view]);
            parameters[entry] * power.count() as f64
        });
        equations.project_onto(&[x, y, z, u, v, by_gain])
    }

    fn unknown_count(&self) -> usize {
        6
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let ScaledPose { pose, gains } = unpack_parameters(parameters);
        let gain = self.get_unknown_gain(gains) * step[5].exp();
        self.pack_if_in_range(retract_pose(pose, step), gain)
    }

    fn negate_translation(&self, parameters: &Parameters) -> Option<Parameters> {
        let ScaledPose { pose, gains } = unpack_parameters(parameters);
        let pose = pose.negate_translation();
        Some(pack_parameters(ScaledPose { pose, gains }))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let ScaledPose { pose, gains } = unpack_parameters(parameters);
        let focal_length = self.nominal_focal_length / self.get_unknown_gain(gains);
        [&pose.to_values()[..], &[focal_length]].concat()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let pose = retract_pose(Pose::from_values(values), &Step::default());
        let gain = self.nominal_focal_length / values[SelfCalibration::FOCAL_INDEX];
        self.pack_if_in_range(pose, gain)
    }
}
