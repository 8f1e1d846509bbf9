//! A pose with a known vertical direction in both frames.
//!
//! The search draws smaller samples, whose poses agree with the vertical exactly. A measured vertical
//! is far less accurate than image points are, so everything after that has the full pose's unknowns,
//! its full samples and its significance test, and the vertical is only a prior.

use super::absolute_pose::AbsolutePose;
use super::camera_model::{CameraModel, GenericCamera, PinholeCamera};
use super::essential::{self, Essential};
use super::problem::Problem;
use super::spec::ModelSpec;
use crate::error::{Error, Result};
use crate::geometry::{Camera, Pose};
use crate::linalg::*;
use crate::ransac::{
    Estimator, MinimalSample, Model, ModelProperties, NormalizedPoints, Residuals, Row, config,
};
use crate::refine::{Loss, NormalEquations, Parameters, Step};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::{Solutions, upright_2point, upright_3point};

/// One direction in two frames.
#[derive(Clone, Copy)]
pub struct Gravity {
    /// For each frame, the rotation that takes the direction to the z axis.
    upright_from_frame: [Mat3; 2],
}

impl Gravity {
    /// The error of each component of the mismatch, in radians: 1°, as of a phone's accelerometer.
    pub const STD_DEV: f64 = std::f64::consts::PI / 180.0;

    pub fn new(directions: [Vec3; 2]) -> Self {
        let make_frame = |direction| {
            let [first, second] = compute_tangent_basis(unit(direction));
            [first, second, unit(direction)]
        };
        Self {
            upright_from_frame: directions.map(make_frame),
        }
    }

    /// The first direction, rotated, and the chord from the second to that.
    fn compute_chord(&self, rotation: Mat3) -> (Vec3, Vec3) {
        let rotated = apply(rotation, self.upright_from_frame[0][2]);
        (rotated, sub(rotated, self.upright_from_frame[1][2]))
    }

    /// How far `rotation` is from taking the first direction to the second, in standard deviations.
    pub fn measure_mismatch(&self, rotation: Mat3) -> f64 {
        let (_, chord) = self.compute_chord(rotation);
        dot(chord, chord).sqrt() / Self::STD_DEV
    }

    #[inline(always)]
    fn get_frames<V: Lanes>(&self, like: V) -> [Mat3<V>; 2] {
        each!(frame in 2 => each!(i in 3 => each!(j in 3 => like.constant(self.upright_from_frame[frame][i][j]))))
    }
}

#[derive(Clone)]
pub struct UprightSpec {
    /// An essential matrix or an absolute pose, with known cameras.
    pub base: Box<ModelSpec>,
    pub gravity: Gravity,
}

impl UprightSpec {
    pub(super) fn make_estimator<'a>(
        &'a self,
        problem: Problem<'a>,
    ) -> Result<Box<dyn Estimator + 'a>> {
        let pixels = NormalizedPoints::new(problem.get_points(0));
        Ok(match &*self.base {
            ModelSpec::Essential { cameras } => {
                let views = [pixels, NormalizedPoints::new(problem.get_points(1))];
                let borrowed = cameras.each_ref();
                match cameras.iter().all(Camera::is_ideal_pinhole) {
                    true => self.wrap_model(Essential::new(views, borrowed, PinholeCamera::new)),
                    false => self.wrap_model(Essential::new(views, borrowed, GenericCamera::new)),
                }
            }
            ModelSpec::AbsolutePose { camera } => {
                let world = NormalizedPoints::new(problem.get_points(1));
                match camera.is_ideal_pinhole() {
                    true => self.wrap_model(AbsolutePose::new(
                        pixels,
                        world,
                        camera,
                        PinholeCamera::new,
                    )),
                    false => self.wrap_model(AbsolutePose::new(
                        pixels,
                        world,
                        camera,
                        GenericCamera::new,
                    )),
                }
            }
            _ => {
                return Err(Error::Invalid(
                    "gravity needs a pose of known cameras".into(),
                ));
            }
        })
    }

    fn wrap_model<'a>(&self, model: impl PoseModel + 'a) -> Box<dyn Estimator + 'a> {
        let gravity = self.gravity;
        Box::new(Upright { model, gravity })
    }
}

/// A model whose first three unknowns are a rotation vector in the second frame.
trait PoseModel: Model {
    const UPRIGHT_SAMPLE_SIZE: usize;

    fn get_rotation(parameters: &Parameters) -> Mat3;

    fn pack_pose<V: Lanes>(pose: Pose<V>) -> Parameters<V>;

    /// Pushes the poses between the upright `frames`.
    fn solve_upright<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        frames: [Mat3<V>; 2],
        poses: &mut impl Solutions<V>,
    );
}

impl<L: CameraModel> PoseModel for Essential<L> {
    const UPRIGHT_SAMPLE_SIZE: usize = 3;

    fn get_rotation(parameters: &Parameters) -> Mat3 {
        essential::unpack_pose(parameters).rotation
    }

    #[inline(always)]
    fn pack_pose<V: Lanes>(pose: Pose<V>) -> Parameters<V> {
        essential::pack_parameters(pose)
    }

    #[inline(always)]
    fn solve_upright<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        frames: [Mat3<V>; 2],
        poses: &mut impl Solutions<V>,
    ) {
        let rays = each!(slot in 3 => {
            let rays = self.views.get_rays(&sample.get_row(slot));
            each!(view in 2 => apply(frames[view], unit(rays[view])))
        });
        // The vertical's error can put a far point behind the cameras.
        upright_3point(rays, Gravity::STD_DEV.powi(2), poses);
    }
}

impl<L: CameraModel> PoseModel for AbsolutePose<'_, L> {
    const UPRIGHT_SAMPLE_SIZE: usize = 2;

    fn get_rotation(parameters: &Parameters) -> Mat3 {
        matrix(parameters)
    }

    #[inline(always)]
    fn pack_pose<V: Lanes>(pose: Pose<V>) -> Parameters<V> {
        crate::refine::pad_with_zeros(&pose.to_values())
    }

    #[inline(always)]
    fn solve_upright<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        frames: [Mat3<V>; 2],
        poses: &mut impl Solutions<V>,
    ) {
        let pairs = each!(slot in 2 => self.get_ray_and_point(&sample.get_row(slot)));
        upright_2point(
            each!(slot in 2 => apply(frames[1], pairs[slot].0)),
            each!(slot in 2 => apply(frames[0], pairs[slot].1)),
            poses,
        );
    }
}

/// Converts poses between the upright frames to the parameters of `M`.
struct FrameRestorer<'a, M, V, S> {
    frames: [Mat3<V>; 2],
    solutions: &'a mut S,
    model: std::marker::PhantomData<M>,
}

impl<M: PoseModel, V: Lanes, S: Solutions<V>> Solutions<V> for FrameRestorer<'_, M, V, S> {
    #[inline(always)]
    fn push(&mut self, values: &[V], valid: V::Mask) {
        let (upright, second_from_upright) = (Pose::from_values(values), transpose(self.frames[1]));
        let pose = Pose {
            rotation: product(
                second_from_upright,
                product(upright.rotation, self.frames[0]),
            ),
            translation: apply(second_from_upright, upright.translation),
        };
        (self.solutions).push(&M::pack_pose(pose)[..M::PARAMETERS], valid);
    }
}

struct Upright<M> {
    model: M,
    gravity: Gravity,
}

impl<M: PoseModel> Model for Upright<M> {
    const COLUMNS: usize = M::COLUMNS;
    const PARAMETERS: usize = M::PARAMETERS;
    const RESIDUALS: usize = M::RESIDUALS;
    const DERIVATIVES: usize = M::DERIVATIVES;
    const ZERO_DERIVATIVES: [u16; 3] = M::ZERO_DERIVATIVES;

    fn get_properties(&self) -> ModelProperties {
        let mut properties = Model::get_properties(&self.model);
        properties.tuning.search_sample_size = Some(M::UPRIGHT_SAMPLE_SIZE);
        // The vertical rules out most local minima, which are what inner RANSAC is for.
        properties.tuning.inner_batch_count = properties.tuning.inner_batch_count.div_ceil(4);
        properties
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        if sample.slot_count() > M::UPRIGHT_SAMPLE_SIZE {
            return self.model.solve_minimal(sample, solutions);
        }
        let frames = self.gravity.get_frames(sample.get_row(0)[0]);
        let mut restorer = FrameRestorer::<M, _, _> {
            frames,
            solutions,
            model: std::marker::PhantomData,
        };
        self.model.solve_upright(sample, frames, &mut restorer);
    }

    /// Cauchy's loss on the mismatch, so that enough data overrules a wrong vertical.
    fn add_prior(&self, parameters: &Parameters, loss: Loss, equations: &mut NormalEquations) {
        // In standard deviations; at this scale the loss is 95% efficient on Gaussian errors.
        const PRIOR_SCALE: f64 = 2.4;
        let cutoff_std_devs = Model::get_properties(&self.model).tuning.loss.cutoff;
        let noise = loss.cutoff / cutoff_std_devs.max(config::MAX_STD_DEVS);
        let (rotated, chord) = self.gravity.compute_chord(M::get_rotation(parameters));
        let ratio = dot(chord, chord) / (PRIOR_SCALE * Gravity::STD_DEV).powi(2);
        equations.score -=
            loss.get_cost_per_square() * (PRIOR_SCALE * noise).powi(2) * ratio.ln_1p();
        let weight = (noise / Gravity::STD_DEV).powi(2) / (1.0 + ratio);
        for (axis, residual) in IDENTITY.into_iter().zip(chord) {
            equations.add_residual(residual, cross(rotated, axis), weight);
        }
    }

    fn point_count(&self) -> usize {
        Model::point_count(&self.model)
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        self.model.load_row(index)
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        tolerance: V,
    ) -> V {
        (self.model).compute_squared_residual(parameters, row, tolerance)
    }

    #[inline(always)]
    fn may_have_inlier<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        max_square: V,
    ) -> bool {
        self.model.may_have_inlier(parameters, row, max_square)
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        self.model.linearize(parameters, row)
    }

    fn project_to_tangent_space(
        &self,
        parameters: &Parameters,
        equations: NormalEquations,
    ) -> NormalEquations {
        self.model.project_to_tangent_space(parameters, equations)
    }

    fn unknown_count(&self) -> usize {
        self.model.unknown_count()
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        Model::retract(&self.model, parameters, step)
    }

    #[inline(always)]
    fn compute_exact_residual(
        &self,
        parameters: &Parameters,
        index: usize,
        first_order: f64,
    ) -> f64 {
        (self.model).compute_exact_residual(parameters, index, first_order)
    }

    fn negate_translation(&self, parameters: &Parameters) -> Option<Parameters> {
        Model::negate_translation(&self.model, parameters)
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        Model::denormalize_model(&self.model, parameters)
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        Model::normalize_model(&self.model, values)
    }
}
