//! A relative pose: its essential matrix, then [`Pose::to_values`] with a unit translation.

use super::camera_model::CameraModel;
use super::epipolar::ViewPair;
use crate::geometry::{Camera, Pose};
use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::{DataKind, MinimalSample, Model, ModelProperties, Residuals, Row, config};
use crate::refine::{Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::{Solutions, essential_5point};

pub const PARAMETERS: usize = 21;

pub struct Essential<L> {
    pub views: ViewPair<L>,
    /// Noise can put a far point behind the cameras. Rays count as meeting in front while their
    /// squared angle is under this many squared thresholds.
    squared_radians_per_unit: f64,
}

impl<L: CameraModel> Essential<L> {
    pub fn new<'a>(
        points: [NormalizedPoints<'a, 2>; 2],
        cameras: [&'a Camera; 2],
        camera_model: fn(NormalizedPoints<'a, 2>, &'a Camera, f64) -> L,
    ) -> Self {
        let views = ViewPair::new(points, |view, points, unit| {
            camera_model(points, cameras[view], unit)
        });
        let radians: f64 = cameras
            .iter()
            .map(|camera| views.unit / camera.focal[0])
            .sum();
        Self {
            views,
            squared_radians_per_unit: radians * radians,
        }
    }

    /// Pushes the parameters of each pose that has five pairs of `rays` in front.
    #[inline(always)]
    pub fn solve_rays<V: Lanes>(&self, rays: [[Vec3<V>; 2]; 5], poses: &mut impl Solutions<V>) {
        let min_squared_parallax = self.squared_radians_per_unit
            * config::get_essential_tuning().initial_threshold.powi(2);
        let mut decomposer = PoseDecomposer {
            rays,
            min_squared_parallax,
            poses,
        };
        essential_5point(
            each!(i in 5 => rays[i][0]),
            each!(i in 5 => rays[i][1]),
            &mut decomposer,
        );
    }

    /// The Sampson distance of `row`, if the given rays meet in front.
    #[inline(always)]
    pub fn compute_squared_residual_of_rays<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        [ray1, ray2]: [Vec3<V>; 2],
        tolerance: V,
    ) -> V {
        let (depth, parallax) = unpack_pose(parameters).compute_cheirality_and_parallax(ray1, ray2);
        let in_front =
            depth.gt_scalar(0.0) | parallax.lt(tolerance * self.squared_radians_per_unit);
        let squared = self.views.compute_squared_sampson(matrix(parameters), row);
        V::select(in_front, squared, squared.constant(f64::INFINITY))
    }
}

#[inline(always)]
pub fn pack_parameters<V: Lanes>(pose: Pose<V>) -> Parameters<V> {
    let (essential, pose) = (flat(pose.to_essential()), pose.to_values());
    let values: [V; PARAMETERS] =
        each!(i in PARAMETERS => if i < 9 { essential[i] } else { pose[i - 9] });
    pad_with_zeros(&values)
}

#[inline(always)]
pub fn unpack_pose<V: Lanes>(parameters: &Parameters<V>) -> Pose<V> {
    Pose::from_values(&parameters[9..])
}

/// The step is a rotation vector, then two tangents of the unit translation.
pub fn retract_pose(pose: Pose, step: &Step) -> Pose {
    let [u, v] = compute_tangent_basis(pose.translation);
    Pose {
        rotation: pose.compose_rotation(take(step)),
        translation: unit(add_scaled(
            add_scaled(pose.translation, step[3], u),
            step[4],
            v,
        )),
    }
}

/// Of the essential matrix, with respect to each unknown of [`retract_pose`].
pub fn list_pose_derivatives(pose: Pose) -> [Mat3; 5] {
    let (rotation, translation) = (pose.rotation, pose.translation);
    let [x, y, z] = IDENTITY.map(|axis| cross_columns(translation, cross_columns(axis, rotation)));
    let [u, v] = compute_tangent_basis(translation).map(|tangent| cross_columns(tangent, rotation));
    [x, y, z, u, v]
}

/// Decomposes the five-point solver's matrices into the poses that pass the cheirality test.
struct PoseDecomposer<'a, V, S> {
    rays: [[Vec3<V>; 2]; 5],
    min_squared_parallax: f64,
    poses: &'a mut S,
}

impl<V: Lanes, S: Solutions<V>> Solutions<V> for PoseDecomposer<'_, V, S> {
    #[inline(always)]
    fn push(&mut self, values: &[V], mut valid: V::Mask) {
        let essential = matrix(values);
        let epipole = unit(left_null_vector(essential));
        // The sign that agrees with the oriented epipolar constraint picks the rotation.
        let sides = each!(i in 5 => dot(cross(epipole, self.rays[i][1]), apply(essential, self.rays[i][0])));
        let sign = sides[0].sign();
        for side in sides {
            valid = valid & (side * sign).gt_scalar(0.0);
        }
        if V::to_bitmask(valid) == 0 {
            return;
        }
        let mut pose = Pose::from_essential(matrix(&scale(flat(essential), sign)), epipole);
        let depths =
            each!(i in 5 => pose.compute_cheirality_and_parallax(self.rays[i][0], self.rays[i][1]));
        let forward = (depths[0].0 + depths[1].0 + depths[2].0 + depths[3].0 + depths[4].0).sign();
        for (depth, parallax) in depths {
            valid = valid
                & ((depth * forward).gt_scalar(0.0)
                    | parallax.lt_scalar(self.min_squared_parallax));
        }
        pose.translation = scale(epipole, forward);
        self.poses.push(&pack_parameters(pose)[..PARAMETERS], valid);
    }
}

impl<L: CameraModel> Model for Essential<L> {
    const COLUMNS: usize = 2 * L::COLUMNS;
    const PARAMETERS: usize = PARAMETERS;
    const RESIDUALS: usize = 1;
    const DERIVATIVES: usize = 5;

    fn get_properties(&self) -> ModelProperties {
        let [first, second] = ViewPair::<L>::LAYOUTS;
        ModelProperties {
            data_kind: DataKind::Matches2d,
            sample_size: 5,
            mean_solutions: 2.0,
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: 5,
            residual_dimensions: 1,
            // Half of each epipolar line is behind a camera.
            alpha0: self.views.alpha0 / 2.0,
            source: first,
            target: Some(second),
            residual_unit: self.views.unit,
            grid_step: self.views.grid_step,
            aspect_ratio: self.views.aspect_ratio,
            min_noise: config::MIN_NOISE,
            tuning: config::get_essential_tuning(),
        }
    }

    fn point_count(&self) -> usize {
        self.views.point_count
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        self.views.load_row(index)
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        poses: &mut impl Solutions<V>,
    ) {
        let rays = each!(slot in 5 => self.views.get_rays(&sample.get_row(slot)));
        self.solve_rays(rays, poses);
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        tolerance: V,
    ) -> V {
        self.compute_squared_residual_of_rays(parameters, row, self.views.get_rays(row), tolerance)
    }

    #[inline(always)]
    fn may_have_inlier<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        tolerance: V,
    ) -> bool {
        V::to_bitmask(
            self.views
                .compute_squared_sampson(matrix(parameters), row)
                .lt(tolerance),
        ) != 0
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let (distance, [ray1, ray2]) = self.views.correct_rays(matrix(parameters), row);
        let pose = unpack_pose(parameters);
        let rotated = apply(pose.rotation, ray1);
        let [x, y, z] = cross(rotated, cross(ray2, pose.translation));
        let ([u, v], normal) = (
            compute_tangent_basis(pose.translation),
            cross(rotated, ray2),
        );
        [(
            distance,
            pad_with_zeros(&[x, y, z, dot(u, normal), dot(v, normal)]),
        ); 3]
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        Some(pack_parameters(retract_pose(unpack_pose(parameters), step)))
    }

    fn negate_translation(&self, parameters: &Parameters) -> Option<Parameters> {
        Some(pack_parameters(
            unpack_pose(parameters).negate_translation(),
        ))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        unpack_pose(parameters).to_values().to_vec()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        self.retract(
            &pack_parameters(Pose::from_values(values)),
            &Step::default(),
        )
    }
}
