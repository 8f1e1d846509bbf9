//! The relative pose of two rigs: [`HomogeneousPose::to_values`].
//!
//! A residual is the Sampson distance between the correspondence's own two cameras. The translation
//! and the inverse scale form a unit 4-vector, so a scale that the data leaves free or infinite is an
//! ordinary point of the manifold.

use super::points::{RigFrame, RigPoints};
use super::regrouping::{estimate_solver_success_rate, regroup_samples};
use crate::geometry::{Pose, compute_quaternion_tangents, retract_quaternion};
use crate::linalg::*;
use crate::ransac::{
    DataKind, MinimalSample, Model, ModelProperties, PointSetLayout, Residuals, Row, SampleBatch,
    Tuning, config,
};
use crate::refine::{NormalEquations, Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::simd::table::Table;
use crate::solvers::{HomogeneousPose, Solutions, generalized_6point};

// A view's columns are the mosaic position, then these.
const CENTER: usize = 2;
/// The ray's change with each coordinate of the pixel, in the rig's axes. They and the ray have the
/// scale at which the ray is their cross product.
const TANGENTS: usize = 5;
const CAMERA_INDEX: usize = 11;
const VIEW_COLUMNS: usize = 12;

pub struct RigRelativePose<'a> {
    views: [RigPoints<'a>; 2],
    frames: [RigFrame; 2],
    residual_unit: f64,
    /// The unit of the camera centers.
    length_unit: f64,
    solver_success_rate: f64,
}

impl<'a> RigRelativePose<'a> {
    pub fn new(views: [RigPoints<'a>; 2]) -> Self {
        // Centers that are closer than this fraction of their coordinates differ by rounding.
        const MIN_RELATIVE_RADIUS: f64 = 1e-9;
        let frames = views.map(RigFrame::new);
        let [first, second] = &frames;
        let radius = first.radius.hypot(second.radius);
        let magnitude =
            (dot(first.origin, first.origin) + dot(second.origin, second.origin)).sqrt();
        Self {
            views,
            residual_unit: std::f64::consts::SQRT_2
                / first.image.unit.recip().hypot(second.image.unit.recip()),
            length_unit: match radius > MIN_RELATIVE_RADIUS * magnitude {
                true => radius,
                false => magnitude.max(1.0),
            },
            frames,
            solver_success_rate: estimate_solver_success_rate(views),
        }
    }

    fn get_origins(&self) -> [Vec3; 2] {
        self.frames.each_ref().map(|frame| frame.origin)
    }
}

#[inline(always)]
fn get_centers<V: Lanes>(row: &Row<V>) -> [Vec3<V>; 2] {
    each!(view in 2 => take(&row[view * VIEW_COLUMNS + CENTER..]))
}

#[inline(always)]
fn get_tangents<V: Lanes>(row: &Row<V>, view: usize) -> [Vec3<V>; 2] {
    each!(axis in 2 => take(&row[view * VIEW_COLUMNS + TANGENTS + 3 * axis..]))
}

#[inline(always)]
fn get_rays<V: Lanes>(row: &Row<V>) -> [Vec3<V>; 2] {
    each!(view in 2 => cross(get_tangents(row, view)[0], get_tangents(row, view)[1]))
}

/// One correspondence under one pose, in the second rig's axes.
struct EpipolarError<V> {
    camera_pose: Pose<V>,
    rays: [Vec3<V>; 2],
    tangents: [[Vec3<V>; 2]; 2],
    algebraic_error: V,
    /// With respect to the two pixels.
    gradient: [V; 4],
}

impl<V: Lanes> EpipolarError<V> {
    #[inline(always)]
    fn new(parameters: &Parameters<V>, row: &Row<V>) -> Self {
        let camera_pose =
            HomogeneousPose::from_values(parameters).compute_camera_pose(get_centers(row));
        let tangents = [
            each!(axis in 2 => apply(camera_pose.rotation, get_tangents(row, 0)[axis])),
            get_tangents(row, 1),
        ];
        let rays = each!(view in 2 => cross(tangents[view][0], tangents[view][1]));
        let lines = [
            cross(rays[1], camera_pose.translation),
            cross(camera_pose.translation, rays[0]),
        ];
        Self {
            camera_pose,
            rays,
            tangents,
            algebraic_error: dot(rays[1], lines[1]),
            gradient: each!(i in 4 => dot(tangents[i / 2][i % 2], lines[i / 2])),
        }
    }

    /// Positive even where a camera did not move, which leaves the test of parallax to decide.
    #[inline(always)]
    fn compute_squared_gradient(&self) -> V {
        dot(self.gradient, self.gradient) + 1e-30
    }

    #[inline(always)]
    fn compute_squared_sampson(&self) -> V {
        self.algebraic_error * self.algebraic_error / self.compute_squared_gradient()
    }
}

impl Model for RigRelativePose<'_> {
    const COLUMNS: usize = 2 * VIEW_COLUMNS;
    const PARAMETERS: usize = 13;
    const RESIDUALS: usize = 1;
    const DERIVATIVES: usize = 6;

    fn get_properties(&self) -> ModelProperties {
        let [first, second] = self.frames.each_ref().map(|frame| &frame.image);
        let grid_step =
            (first.get_grid_step() * first.unit).min(second.get_grid_step() * second.unit);
        ModelProperties {
            data_kind: DataKind::Matches2d,
            sample_size: 6,
            mean_solutions: 2.0,
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: 6,
            residual_dimensions: 1,
            // Half of each epipolar line is behind a camera.
            alpha0: first
                .compute_band_alpha0()
                .min(second.compute_band_alpha0())
                / 2.0,
            source: PointSetLayout::new(0, 2, 2),
            target: Some(PointSetLayout::new(VIEW_COLUMNS, 2, 2)),
            residual_unit: self.residual_unit,
            grid_step: grid_step / self.residual_unit,
            aspect_ratio: second.compute_aspect_ratio(),
            min_noise: config::MIN_NOISE,
            tuning: Tuning {
                solver_success_rate: self.solver_success_rate,
                ..config::get_essential_tuning()
            },
        }
    }

    fn point_count(&self) -> usize {
        self.views[0].point_count()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        let mut row = Row::default();
        let views = self.views.into_iter().zip(&self.frames);
        let halves = row.as_chunks_mut::<VIEW_COLUMNS>().0;
        for (columns, (points, frame)) in halves.iter_mut().zip(views) {
            let [horizontal, vertical] = points.compute_bearing(index).tangents;
            let normal = cross(horizontal, vertical);
            let gain = 1.0 / (dot(normal, normal).sqrt() * self.residual_unit);
            let offset = sub(points.get_camera(index).center, frame.origin);
            columns[..CENTER].copy_from_slice(&frame.get_mosaic_position(points, index));
            columns[CENTER..CAMERA_INDEX].copy_from_slice(&flat([
                scale(offset, 1.0 / self.length_unit),
                scale(horizontal, gain),
                scale(vertical, gain),
            ]));
            columns[CAMERA_INDEX] = points.get_camera_index(index) as f64;
        }
        row
    }

    fn regroup_samples(&self, table: &Table<f32>, samples: &SampleBatch) -> Option<SampleBatch> {
        Some(regroup_samples(samples, |index| {
            let get_camera = |column| table.get(index as usize, column + CAMERA_INDEX) as u32;
            get_camera(0) << 16 | get_camera(VIEW_COLUMNS)
        }))
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        poses: &mut impl Solutions<V>,
    ) {
        let rows = each!(slot in 6 => sample.get_row(slot));
        // Two views, each with about one radian per normalized unit.
        let min_parallax = 2.0 * config::get_essential_tuning().initial_threshold;
        generalized_6point(
            each!(slot in 6 => each!(view in 2 => unit(get_rays(&rows[slot])[view]))),
            each!(slot in 6 => get_centers(&rows[slot])),
            min_parallax.powi(2),
            poses,
        );
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        tolerance: V,
    ) -> V {
        let error = EpipolarError::new(parameters, row);
        let [ray1, ray2] = get_rays(row);
        let (depth, parallax) = (error.camera_pose).compute_cheirality_and_parallax(ray1, ray2);
        // Noise can put a far point behind the cameras. A ray's length is the inverse of its squared
        // radians per unit, and `parallax` has the square of both lengths as a factor.
        let [length1, length2] = [dot(ray1, ray1).sqrt(), dot(ray2, ray2).sqrt()];
        let max_parallax = tolerance * (length1 + length2) * length1 * length2 * 2.0;
        let in_front = depth.gt_scalar(0.0) | parallax.lt(max_parallax);
        let squared = error.compute_squared_sampson();
        V::select(in_front, squared, squared.constant(f64::INFINITY))
    }

    #[inline(always)]
    fn may_have_inlier<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        tolerance: V,
    ) -> bool {
        let squared = EpipolarError::new(parameters, row).compute_squared_sampson();
        V::to_bitmask(squared.lt(tolerance)) != 0
    }

    /// The derivatives of the algebraic error at the corrected rays are those of Sampson's distance.
    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let (model, error) = (
            HomogeneousPose::from_values(parameters),
            EpipolarError::new(parameters, row),
        );
        let gain = error.compute_squared_gradient().sqrt().inverse();
        let residual = error.algebraic_error * gain;
        let displacement = scale(error.gradient, -(residual * gain));
        let [ray1, ray2] = each!(view in 2 => {
            let [horizontal, vertical] = error.tangents[view];
            let moved = add_scaled(error.rays[view], displacement[2 * view], horizontal);
            add_scaled(moved, displacement[2 * view + 1], vertical)
        });
        let (normal, centers) = (cross(ray1, ray2), get_centers(row));
        let by_rotation = add_scaled(
            cross(ray1, cross(ray2, error.camera_pose.translation)),
            model.inverse_scale,
            cross(apply(model.pose.rotation, centers[0]), normal),
        );
        let [x, y, z] = normal;
        let gradient = [x, y, z, dot(normal, model.compute_lever_arm(centers))];
        let tangents = compute_quaternion_tangents(take(&parameters[9..]));
        let by_translation = each!(i in 3 => dot(tangents[i], gradient));
        let derivatives = [scale(by_rotation, gain), scale(by_translation, gain)];
        [(residual, pad_with_zeros(derivatives.as_flattened())); 3]
    }

    /// Damps a free scale, whose gradient and curvature are rounding errors.
    fn project_to_tangent_space(
        &self,
        _: &Parameters,
        mut equations: NormalEquations,
    ) -> NormalEquations {
        const DAMPING: f64 = 10.0 * f32::EPSILON as f64;
        let trace: f64 = (3..6).map(|i| equations.information[i][i]).sum();
        (3..6).for_each(|i| equations.information[i][i] += DAMPING * trace);
        equations
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let model = HomogeneousPose::from_values(parameters);
        let [x, y, z, inverse_scale] = retract_quaternion(take(&parameters[9..]), take(&step[3..]));
        let moved = HomogeneousPose {
            pose: Pose {
                rotation: model.pose.compose_rotation(take(step)),
                translation: [x, y, z],
            },
            inverse_scale,
        };
        Some(pad_with_zeros(&moved.to_values()))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let mut model = HomogeneousPose::from_values(parameters);
        model.pose.translation = scale(model.pose.translation, self.length_unit);
        model.pose =
            model.compute_camera_pose(self.get_origins().map(|origin| scale(origin, -1.0)));
        model.to_values().to_vec()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let mut model = HomogeneousPose::from_values(values);
        let baseline = model.compute_camera_pose(self.get_origins()).translation;
        model.pose.translation = scale(baseline, 1.0 / self.length_unit);
        let parameters = pad_with_zeros(&model.normalize().to_values());
        self.retract(&parameters, &Step::default())
    }
}
