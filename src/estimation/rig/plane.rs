//! The second motion that a planar scene allows one pair of a rig's cameras.

use super::correspondences::{Correspondence, Correspondences};
use crate::geometry::{Pose, decompose_homography};
use crate::linalg::*;
use crate::ransac::Fit;
use crate::solvers::HomogeneousPose;

/// The plane is fitted to this fraction of the pair's inliers, which must be within a threshold of it.
const PLANAR_FRACTION: f64 = 0.7;
/// Concentration steps of least trimmed squares (Rousseeuw and Van Driessen 2006).
const STEP_COUNT: usize = 4;

/// The plane `normal · X = 1` of most `items` under the camera `pose`, if there is one.
fn fit_plane(items: &[&Correspondence], pose: &Pose, threshold: f64) -> Option<Vec3> {
    // The transfer error is `offset + (normal · ray) * slope`, in thresholds.
    let make_row = |item: &&Correspondence| {
        let [first, second] = item.bearings.map(|bearing| bearing.ray);
        let gain = 1.0 / (item.compute_squared_radians_per_pixel().sqrt() * threshold);
        let [offset, slope] = [apply(pose.rotation, first), pose.translation]
            .map(|vector| scale(cross(second, vector), gain));
        [first, offset, slope]
    };
    let mut rows: Vec<(f64, Mat3)> = items.iter().map(|item| (0.0, make_row(item))).collect();
    let trimmed_count = (PLANAR_FRACTION * rows.len() as f64) as usize;
    let (mut normal, mut count) = ([0.0; 3], rows.len());
    for _ in 0..STEP_COUNT {
        let (mut information, mut gradient) = ([[0.0; 3]; 3], [0.0; 3]);
        for &(_, [ray, offset, slope]) in &rows[..count] {
            let weighted = scale(ray, dot(slope, slope));
            information = std::array::from_fn(|i| add_scaled(information[i], ray[i], weighted));
            gradient = add_scaled(gradient, -dot(offset, slope), ray);
        }
        normal = cholesky::solve(information, gradient, 3)?;
        for (square, [ray, offset, slope]) in &mut rows {
            let error = add_scaled(*offset, dot(normal, *ray), *slope);
            *square = dot(error, error);
        }
        count = trimmed_count;
        rows.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
    }
    (rows[count].0 <= 1.0).then_some(normal)
}

/// If the inliers of the pair of cameras with the most are on a plane: the other pose of that plane's
/// homography (Longuet-Higgins 1986), with a motion of the same length.
pub fn find_second_motion(correspondences: &Correspondences, fit: &Fit) -> Option<HomogeneousPose> {
    let centers = correspondences.find_dominant_centers(fit);
    let items: Vec<&Correspondence> = (correspondences.iter_inliers(fit))
        .filter(|item| item.centers == centers)
        .collect();
    let model = HomogeneousPose::from_values(&fit.model);
    let pose = model.compute_camera_pose(centers);
    let normal = fit_plane(&items, &pose, fit.threshold)?;
    let homography =
        std::array::from_fn(|row| add_scaled(pose.rotation[row], pose.translation[row], normal));
    let rays: Vec<Vec3> = items.iter().map(|item| item.bearings[0].ray).collect();
    let poses = decompose_homography(homography, &rays).map(|(other, _)| other);
    let measure_agreement = |other: &Pose| dot(other.translation, pose.translation).abs();
    let other = poses[usize::from(measure_agreement(&poses[1]) < measure_agreement(&poses[0]))];
    let mut second = HomogeneousPose {
        pose: other,
        inverse_scale: model.inverse_scale / dot(pose.translation, pose.translation).sqrt(),
    };
    let lever_arm = second.compute_lever_arm(centers);
    second.pose.translation = add_scaled(other.translation, -second.inverse_scale, lever_arm);
    (second.to_values().iter().all(|value| value.is_finite())).then_some(second)
}
