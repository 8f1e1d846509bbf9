//! The homography `K R K⁻¹` of a rotation by one unknown camera with square pixels.

use crate::error::Result;
use crate::geometry::{Camera, align_rays};
use crate::linalg::*;
use crate::refine::{NormalEquations, Objective, Step, run_levenberg_marquardt};

/// The plausible focal lengths, in extents of the points: fields of view from 147° to 7°.
const FOCAL_RANGE: [f64; 2] = [0.15, 8.0];
/// The starting focal lengths, a factor of 1.6 apart.
const START_COUNT: usize = 9;

/// Variable projection: the unknowns are the log of the focal length and the principal point, in
/// extents of the points from their center, and the rotation follows from them.
struct RotationObjective<'a> {
    pixel_pairs: &'a [[[f64; 2]; 2]],
    center: [f64; 2],
    extent: f64,
}

impl RotationObjective<'_> {
    fn compute_homography(&self, [log_focal, x, y]: Vec3) -> Mat3 {
        let principal_point = add_scaled(self.center, self.extent, [x, y]);
        let camera = Camera::new_pinhole(log_focal.exp() * self.extent, principal_point);
        let ray_pairs =
            (self.pixel_pairs.iter()).map(|pair| pair.map(|pixel| camera.unproject(pixel)));
        let intrinsics = camera.get_intrinsic_matrix();
        product(
            product(intrinsics, align_rays(ray_pairs)),
            invert(intrinsics),
        )
    }

    fn compute_errors(&self, intrinsics: Vec3) -> Vec<f64> {
        let homography = self.compute_homography(intrinsics);
        let compute_error =
            |&[first, second]: &[[f64; 2]; 2]| sub(map_point(homography, first), second);
        self.pixel_pairs.iter().flat_map(compute_error).collect()
    }
}

impl Objective for RotationObjective<'_> {
    type Parameters = Vec3;

    fn unknown_count(&self) -> usize {
        3
    }

    fn linearize(&self, &intrinsics: &Vec3) -> Result<NormalEquations> {
        const STEP: f64 = 1e-6;
        let moved = IDENTITY.map(|axis| self.compute_errors(add_scaled(intrinsics, STEP, axis)));
        let mut equations = NormalEquations::default();
        for (index, error) in self.compute_errors(intrinsics).into_iter().enumerate() {
            let jacobian = moved
                .each_ref()
                .map(|errors| (errors[index] - error) / STEP);
            equations.add_residual(error, jacobian, 1.0);
        }
        equations.score = -equations.weighted_squares;
        Ok(equations)
    }

    fn retract(&self, &intrinsics: &Vec3, step: &Step) -> Option<Vec3> {
        let ([log_focal, x, y], [min, max]) =
            (add(intrinsics, take(step)), FOCAL_RANGE.map(f64::ln));
        Some([
            log_focal.clamp(min, max),
            x.clamp(-0.5, 0.5),
            y.clamp(-0.5, 0.5),
        ])
    }
}

/// The rotation's homography, between pixels, that is nearest to `homography` at `pixels`.
pub fn fit_uncalibrated_rotation(homography: Mat3, pixels: &[[f64; 2]]) -> Result<Mat3> {
    // The homography's predictions have no outliers.
    let pixel_pairs: Vec<_> = (pixels.iter())
        .map(|&pixel| [pixel, map_point(homography, pixel)])
        .collect();
    let [[min_x, max_x], [min_y, max_y]] = [0, 1].map(|axis| {
        let values = pixel_pairs.as_flattened().iter().map(|pixel| pixel[axis]);
        values.fold([f64::MAX, f64::MIN], |[min, max], value| {
            [min.min(value), max.max(value)]
        })
    });
    let objective = RotationObjective {
        pixel_pairs: &pixel_pairs,
        center: [(min_x + max_x) / 2.0, (min_y + max_y) / 2.0],
        extent: (max_x - min_x).max(max_y - min_y),
    };
    let [min, max] = FOCAL_RANGE.map(f64::ln);
    let (mut start, mut min_cost) = ([0.0; 3], f64::INFINITY);
    for index in 0..START_COUNT {
        let intrinsics = [
            min + (max - min) * index as f64 / (START_COUNT - 1) as f64,
            0.0,
            0.0,
        ];
        let cost: f64 = objective
            .compute_errors(intrinsics)
            .iter()
            .map(|error| error * error)
            .sum();
        if cost < min_cost {
            (start, min_cost) = (intrinsics, cost);
        }
    }
    let refined = run_levenberg_marquardt(&objective, &start, 12, 1e-3)?;
    Ok(objective.compute_homography(refined.parameters))
}
