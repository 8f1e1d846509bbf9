//! The scale of a rig's motion, given the pose of one pair of cameras (cf. Clipp et al. 2008).
//!
//! Where one pair holds most inliers, any scale fits them, and the search may end before it samples
//! the few others. Each of those allows an interval of scales, so the best scale is the point in the
//! most intervals, and needs no sampling.

use super::correspondences::{Correspondence, Correspondences};
use crate::error::Result;
use crate::geometry::Pose;
use crate::linalg::polynomial::quadratic_roots;
use crate::linalg::*;
use crate::ransac::config::CONFIG;
use crate::ransac::data::dataset::Dataset;
use crate::ransac::{DataView, Estimator, Fit};
use crate::refine::Loss;
use crate::runtime::Context;
use crate::solvers::HomogeneousPose;

/// In thresholds. One pair's pose is less accurate in the other cameras than in its own.
const TOLERANCE: f64 = 4.0;

/// The inverse scales at which `item` is an inlier, if they are a bounded interval. Its baseline is
/// `pose.translation` plus the inverse scale times `lever_arm`.
fn find_inlier_interval(
    item: &Correspondence,
    pose: &Pose,
    lever_arm: Vec3,
    threshold: f64,
) -> Option<[f64; 2]> {
    let [first, second] = &item.bearings;
    let rotate = |vector| apply(pose.rotation, vector);
    // The epipolar error and its gradient in the two images are linear in the baseline.
    let [a, b] = (first.tangents).map(|tangent| cross(rotate(tangent), second.ray));
    let [c, d] = (second.tangents).map(|tangent| cross(rotate(first.ray), tangent));
    let normal = cross(rotate(first.ray), second.ray);
    let compute_form = |left: Vec3, right: Vec3| {
        let compute_product = |axis: Vec3| dot(axis, left) * dot(axis, right);
        let gradient_product: f64 = [a, b, c, d].into_iter().map(compute_product).sum();
        compute_product(normal) - threshold.powi(2) * gradient_product
    };
    let leading = compute_form(lever_arm, lever_arm);
    let roots = quadratic_roots(
        leading,
        compute_form(lever_arm, pose.translation),
        compute_form(pose.translation, pose.translation),
    );
    let middle = roots[0].midpoint(roots[1]);
    let camera_pose = Pose {
        translation: add_scaled(pose.translation, middle, lever_arm),
        ..*pose
    };
    let (depth, _) = camera_pose.compute_cheirality_and_parallax(first.ray, second.ray);
    (leading > 0.0 && middle > 0.0 && depth > 0.0)
        .then(|| [roots[0].min(roots[1]), roots[0].max(roots[1])])
}

/// The pose of `fit` at another scale, if more correspondences agree with that.
pub fn search_scale(correspondences: &Correspondences, fit: &Fit) -> Option<HomogeneousPose> {
    let centers = correspondences.find_dominant_centers(fit);
    let model = HomogeneousPose::from_values(&fit.model);
    let (pose, dominant_arm) = (
        model.compute_camera_pose(centers),
        model.compute_lever_arm(centers),
    );

    // Each end of an interval, with its change of the count. Inliers keep their votes.
    let mut ends: Vec<(f64, i32)> = Vec::new();
    let mut current_count = 0;
    for item in &correspondences.items {
        let lever_arm = sub(model.compute_lever_arm(item.centers), dominant_arm);
        let threshold = TOLERANCE * fit.threshold;
        if let Some([low, high]) = find_inlier_interval(item, &pose, lever_arm, threshold) {
            ends.extend([(low, 1), (high, -1)]);
            current_count += i32::from(item.is_inlier(fit));
        }
    }
    ends.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut count, mut best_count, mut inverse_scale) = (0, current_count + 1, None);
    for &[(start, change), (end, _)] in ends.array_windows() {
        count += change;
        if count > best_count {
            (best_count, inverse_scale) = (count, Some(start.midpoint(end)));
        }
    }
    inverse_scale.map(|inverse_scale| HomogeneousPose {
        pose: Pose {
            translation: add_scaled(pose.translation, -inverse_scale, dominant_arm),
            ..pose
        },
        inverse_scale,
    })
}

/// `model` after a refinement at the search's tolerance, which brings its new inliers under the threshold.
pub fn refine_widely(
    context: &Context,
    estimator: &dyn Estimator,
    model: &HomogeneousPose,
    fit: &Fit,
) -> Result<HomogeneousPose> {
    let Some(initial) = estimator.normalize_model(&model.to_values()) else {
        return Ok(*model);
    };
    let scale = fit.threshold / estimator.get_properties().residual_unit;
    let loss = Loss {
        scale,
        cutoff: 2.0 * TOLERANCE * scale,
    };
    let dataset = Dataset::load(context, estimator)?;
    let (data, max_steps) = (DataView::All(&dataset.tables), CONFIG.max_refinement_steps);
    let refined = estimator.refine_model(context, data, &initial, loss, max_steps)?;
    Ok(HomogeneousPose::from_values(
        &estimator.denormalize_model(&refined.parameters),
    ))
}
