//! A camera's pose from pixels and their 3-D points: [`Pose::to_values`] of camera from world.

use super::camera_model::CameraModel;
use crate::geometry::{Camera, Pose};
use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::{
    DataKind, MinimalSample, Model, ModelProperties, PointSetLayout, Residuals, Row, config,
};
use crate::refine::{Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::{Solutions, p3p};

pub struct AbsolutePose<'a, L> {
    pixels: NormalizedPoints<'a, 2>,
    world: NormalizedPoints<'a, 3>,
    camera: &'a Camera,
    camera_model: L,
}

impl<'a, L: CameraModel> AbsolutePose<'a, L> {
    pub fn new(
        pixels: NormalizedPoints<'a, 2>,
        world: NormalizedPoints<'a, 3>,
        camera: &'a Camera,
        camera_model: fn(NormalizedPoints<'a, 2>, &'a Camera, f64) -> L,
    ) -> Self {
        Self {
            pixels,
            world,
            camera,
            camera_model: camera_model(pixels, camera, pixels.unit),
        }
    }

    /// The unit ray and the world point of a row.
    #[inline(always)]
    pub fn get_ray_and_point<V: Lanes>(&self, row: &Row<V>) -> (Vec3<V>, Vec3<V>) {
        (unit(self.camera_model.get_ray(&row[3..])), take(row))
    }
}

/// For rows that begin with the world point and the image point.
pub fn get_pose_properties(
    pixels: &NormalizedPoints<2>,
    world: &NormalizedPoints<3>,
) -> ModelProperties {
    ModelProperties {
        data_kind: DataKind::Matches2d3d,
        sample_size: 3,
        mean_solutions: 1.0,
        parameter_count: 12,
        degrees_of_freedom: 6,
        residual_dimensions: 2,
        alpha0: pixels.compute_disc_alpha0(),
        source: PointSetLayout::new(0, 3, 2),
        target: Some(PointSetLayout::new(3, 2, 1)),
        residual_unit: pixels.unit,
        grid_step: pixels.get_grid_step().min(world.get_grid_step()),
        aspect_ratio: pixels.compute_aspect_ratio(),
        min_noise: config::MIN_NOISE,
        tuning: config::get_absolute_pose_tuning(),
    }
}

/// From each residual's gradient with respect to the posed point, whose `rotated` part this takes.
/// The unknowns are a rotation about the world's center, then a translation, in the camera's axes.
#[inline(always)]
pub fn chain_pose_derivatives<V: Lanes>(
    rotated: Vec3<V>,
    components: [(V, Vec3<V>); 2],
) -> Residuals<V> {
    let [first, second] = each!(i in 2 => {
        let (residual, gradient) = components[i];
        (residual, pad_with_zeros([cross(rotated, gradient), gradient].as_flattened()))
    });
    [first, second, second]
}

pub fn retract_pose(parameters: &Parameters, step: &Step) -> Parameters {
    let pose = Pose::from_values(parameters);
    let moved = Pose {
        rotation: pose.compose_rotation(take(step)),
        translation: add(pose.translation, take(&step[3..])),
    };
    pad_with_zeros(&moved.to_values())
}

impl<L: CameraModel> Model for AbsolutePose<'_, L> {
    const COLUMNS: usize = 3 + L::COLUMNS;
    const PARAMETERS: usize = 12;
    const RESIDUALS: usize = 2;
    const DERIVATIVES: usize = 6;

    fn get_properties(&self) -> ModelProperties {
        get_pose_properties(&self.pixels, &self.world)
    }

    fn point_count(&self) -> usize {
        self.pixels.raw.len()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        let mut row: Row = pad_with_zeros(&self.world.get_normalized(index));
        row[3..Self::COLUMNS].copy_from_slice(&self.camera_model.load_columns(index)[..L::COLUMNS]);
        row
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let pairs = each!(slot in 3 => self.get_ray_and_point(&sample.get_row(slot)));
        p3p(
            each!(i in 3 => pairs[i].0),
            each!(i in 3 => pairs[i].1),
            solutions,
        );
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let point = Pose::from_values(parameters).apply(take(row));
        self.camera_model.compute_squared_error(&row[3..], point)
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let pose = Pose::from_values(parameters);
        let rotated = apply(pose.rotation, take(row));
        let components = self
            .camera_model
            .linearize_error(&row[3..], add(rotated, pose.translation));
        chain_pose_derivatives(rotated, components)
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        Some(retract_pose(parameters, step))
    }

    #[inline(always)]
    fn compute_exact_residual(
        &self,
        parameters: &Parameters,
        index: usize,
        first_order: f64,
    ) -> f64 {
        if L::IS_EXACT {
            return first_order;
        }
        let point = Pose::from_values(parameters).apply(self.world.get_normalized(index));
        (self.camera).compute_exact_error(point, self.pixels.raw[index], first_order)
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        self.world
            .denormalize_pose(Pose::from_values(parameters))
            .to_values()
            .to_vec()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let pose = self.world.normalize_pose(Pose::from_values(values));
        self.retract(&pad_with_zeros(&pose.to_values()), &Step::default())
    }
}
