//! A rig's pose from image points and their 3-D points: [`Pose::to_values`] of rig from world.

use super::points::{RigFrame, RigPoints};
use crate::geometry::Pose;
use crate::linalg::*;
use crate::models::absolute_pose::{chain_pose_derivatives, get_pose_properties, retract_pose};
use crate::models::camera_model::ReprojectionBasis;
use crate::ransac::{MinimalSample, Model, ModelProperties, NormalizedPoints, Residuals, Row};
use crate::refine::{Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::{Solutions, gp3p};

// A row holds the world point and the mosaic position, then these vectors in the rig's axes.
const CENTER: usize = 5;
/// The nine columns of a [`ReprojectionBasis`].
const BASIS: usize = 8;

pub struct RigAbsolutePose<'a> {
    points: RigPoints<'a>,
    frame: RigFrame,
    world: NormalizedPoints<'a, 3>,
}

impl<'a> RigAbsolutePose<'a> {
    pub fn new(points: RigPoints<'a>, world: NormalizedPoints<'a, 3>) -> Self {
        Self {
            points,
            frame: RigFrame::new(points),
            world,
        }
    }

    fn get_normalized_center(&self, index: usize) -> Vec3 {
        let offset = sub(self.points.get_camera(index).center, self.frame.origin);
        scale(offset, 1.0 / self.world.unit)
    }
}

#[inline(always)]
fn get_basis<V: Lanes>(row: &Row<V>) -> ReprojectionBasis<V> {
    ReprojectionBasis::from_columns(&row[BASIS..])
}

impl Model for RigAbsolutePose<'_> {
    const COLUMNS: usize = BASIS + 9;
    const PARAMETERS: usize = 12;
    const RESIDUALS: usize = 2;
    const DERIVATIVES: usize = 6;

    fn get_properties(&self) -> ModelProperties {
        get_pose_properties(&self.frame.image, &self.world)
    }

    fn point_count(&self) -> usize {
        self.points.point_count()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        let (camera, pixel) = (self.points.get_camera(index), self.points.get_pixel(index));
        let basis = ReprojectionBasis::new(&camera.camera, pixel, self.frame.image.unit);
        let [a, b, c] = basis.0.map(|axis| apply(camera.rig_from_camera, axis));
        let center = self.get_normalized_center(index);
        let mut row: Row = pad_with_zeros(&self.world.get_normalized(index));
        row[3..CENTER].copy_from_slice(&self.frame.get_mosaic_position(self.points, index));
        row[CENTER..Self::COLUMNS].copy_from_slice([center, a, b, c].as_flattened());
        row
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let rows = each!(slot in 3 => sample.get_row(slot));
        gp3p(
            each!(slot in 3 => take(&rows[slot][CENTER..])),
            each!(slot in 3 => get_basis(&rows[slot]).get_ray()),
            each!(slot in 3 => take(&rows[slot])),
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
        get_basis(row).compute_squared_error(sub(point, take(&row[CENTER..])))
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let pose = Pose::from_values(parameters);
        let rotated = apply(pose.rotation, take(row));
        let direction = sub(add(rotated, pose.translation), take(&row[CENTER..]));
        chain_pose_derivatives(rotated, get_basis(row).linearize_error(direction))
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
        let point = Pose::from_values(parameters).apply(self.world.get_normalized(index));
        let direction = sub(point, self.get_normalized_center(index));
        (self.points.get_camera(index)).compute_exact_error(
            direction,
            self.points.get_pixel(index),
            first_order,
        )
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let mut pose = self.world.denormalize_pose(Pose::from_values(parameters));
        pose.translation = add(pose.translation, self.frame.origin);
        pose.to_values().to_vec()
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let mut pose = Pose::from_values(values);
        pose.translation = sub(pose.translation, self.frame.origin);
        let parameters = pad_with_zeros(&self.world.normalize_pose(pose).to_values());
        self.retract(&parameters, &Step::default())
    }
}
