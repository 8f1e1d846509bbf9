//! The image points of a rig's cameras, as one point set.

use crate::geometry::{Bearing, RigCamera};
use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::data::finite::PointSet;

#[derive(Clone, Copy)]
pub struct RigPoints<'a> {
    rig: &'a [RigCamera],
    points: PointSet<'a>,
}

impl<'a> RigPoints<'a> {
    pub(super) fn new(rig: &'a [RigCamera], points: PointSet<'a>) -> Self {
        Self { rig, points }
    }

    pub fn point_count(&self) -> usize {
        self.points.point_count()
    }

    pub fn get_pixel(&self, index: usize) -> [f64; 2] {
        take(self.points.get_point(index))
    }

    pub fn get_camera_index(&self, index: usize) -> usize {
        self.points.get_point(index)[self.points.dimensions - 1] as usize
    }

    pub fn get_camera(&self, index: usize) -> &'a RigCamera {
        &self.rig[self.get_camera_index(index)]
    }

    /// In the rig's axes.
    pub fn compute_bearing(&self, index: usize) -> Bearing {
        self.get_camera(index)
            .compute_bearing(self.get_pixel(index))
    }
}

/// The normalized frames of a rig's image points and of its camera centers.
pub struct RigFrame {
    /// Of all images, overlaid. It holds no points.
    pub image: NormalizedPoints<'static, 2>,
    /// The mean of the points' camera centers, and their RMS distance from it.
    pub origin: Vec3,
    pub radius: f64,
    /// For each camera, the center of its tile in the mosaic.
    tile_centers: Vec<[f64; 2]>,
    tile_scales: [f64; 2],
}

impl RigFrame {
    pub fn new(points: RigPoints) -> Self {
        let count = points.point_count();
        let pixels: Vec<[f64; 2]> = (0..count).map(|index| points.get_pixel(index)).collect();
        let mut fractions = vec![0.0; points.rig.len()];
        (0..count).for_each(|index| fractions[points.get_camera_index(index)] += 1.0);
        fractions
            .iter_mut()
            .for_each(|sum| *sum /= count.max(1) as f64);

        let weighted_cameras = || points.rig.iter().zip(&fractions);
        let origin = weighted_cameras().fold([0.0; 3], |sum, (camera, &fraction)| {
            add_scaled(sum, fraction, camera.center)
        });
        let variance: f64 = weighted_cameras()
            .map(|(camera, fraction)| {
                fraction * dot(sub(camera.center, origin), sub(camera.center, origin))
            })
            .sum();

        let used_count = fractions.iter().filter(|&&fraction| fraction > 0.0).count();
        let column_count = (used_count.max(1) as f64).sqrt().ceil() as usize;
        let tile_scales =
            [column_count, used_count.div_ceil(column_count)].map(|side| 1.0 / side as f64);
        let mut next_tile = 0;
        let assign_tile = |&fraction: &f64| {
            let cell = [next_tile % column_count, next_tile / column_count];
            next_tile += usize::from(fraction > 0.0);
            [0, 1].map(|axis| (2 * cell[axis] + 1) as f64 * tile_scales[axis] - 1.0)
        };
        let NormalizedPoints {
            center,
            unit,
            extents,
            grid_steps,
            principal_aspect_ratio,
            ..
        } = NormalizedPoints::new(&pixels);
        Self {
            image: NormalizedPoints {
                raw: &[],
                center,
                unit,
                extents,
                grid_steps,
                principal_aspect_ratio,
            },
            origin,
            radius: variance.sqrt(),
            tile_centers: fractions.iter().map(assign_tile).collect(),
            tile_scales,
        }
    }

    /// A point's position in a mosaic of the images. The engine finds duplicates, neighbors and
    /// clusters by it, which points of different cameras never are.
    pub fn get_mosaic_position(&self, points: RigPoints, index: usize) -> [f64; 2] {
        let center = self.tile_centers[points.get_camera_index(index)];
        let offset = self.image.normalize(points.get_pixel(index));
        [0, 1].map(|axis| center[axis] + self.tile_scales[axis] * offset[axis])
    }
}
