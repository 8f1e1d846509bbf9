//! The second pose of a flat target (Schweighofer and Pinz 2006): seen under weak perspective, a
//! plane that is tilted the other way about the line of sight has nearly the same image.

use crate::error::Result;
use crate::geometry::Pose;
use crate::linalg::*;
use crate::models::{ModelSpec, Problem};
use crate::ransac::config::CONFIG;
use crate::ransac::{Fit, Options, Status};
use crate::runtime::Context;

/// So many inliers show whether the target is flat.
const SUBSAMPLE_SIZE: usize = 16;

/// `pose` with the target's tilt reversed, as seen from `viewpoint`; `None` unless the target is flat
/// and far enough for that.
fn flip_pose(pose: &Pose, viewpoint: Vec3, points: &[Vec3]) -> Option<Pose> {
    let count = points.len() as f64;
    let centroid = scale(
        points.iter().fold([0.0; 3], |sum, &point| add(sum, point)),
        1.0 / count,
    );
    let offsets: Vec<Vec3> = points.iter().map(|&point| sub(point, centroid)).collect();
    let in_camera = sub(pose.apply(centroid), viewpoint);
    let squared_size = offsets
        .iter()
        .map(|&offset| dot(offset, offset))
        .sum::<f64>()
        / count;
    if squared_size > CONFIG.max_flip_size.powi(2) * dot(in_camera, in_camera) {
        return None;
    }
    let add_moments = |sum: Mat3, &offset: &Vec3| {
        std::array::from_fn(|row| add_scaled(sum[row], offset[row], offset))
    };
    let moments = offsets.iter().fold([[0.0; 3]; 3], add_moments);
    // The cofactors of nearly singular moments are nearly a multiple of the normal's outer product.
    let normal = unit(longest_row(cofactors(moments)));
    if dot(normal, apply(moments, normal))
        > CONFIG.max_flip_thickness.powi(2) * squared_size * count
    {
        return None;
    }
    let reflect =
        |axis: Vec3| std::array::from_fn(|row| add_scaled(IDENTITY[row], -2.0 * axis[row], axis));
    let rotation = product(
        reflect(unit(in_camera)),
        product(pose.rotation, reflect(normal)),
    );
    let translation = sub(pose.apply(centroid), apply(rotation, centroid));
    dot(translation, translation).is_finite().then_some(Pose {
        rotation,
        translation,
    })
}

/// The better of `fit` and its flipped pose, then the other if the data cannot tell them apart.
pub fn resolve_flip(
    context: &Context,
    problem: Problem,
    options: &Options,
    fit: Fit,
) -> Result<(Fit, Option<Fit>)> {
    let world_points = problem.get_points::<3>(1);
    let inliers = fit.sample_inliers(SUBSAMPLE_SIZE);
    let points: Vec<Vec3> = inliers.iter().map(|&index| world_points[index]).collect();
    let viewpoint = match problem.spec {
        ModelSpec::Rig(rig) => {
            rig.get_image_points(problem, 0)
                .get_camera(inliers[0])
                .center
        }
        _ => [0.0; 3],
    };
    let pose = Pose::from_values(&fit.model);
    let Some(flipped) = flip_pose(&pose, viewpoint, &points) else {
        return Ok((fit, None));
    };
    let mut initial = fit.model.clone();
    initial[..12].copy_from_slice(&flipped.to_values());
    let options = Options {
        initial: Some(&initial),
        max_iterations: Some(0),
        ..*options
    };
    let other = problem.fit(context, &options)?.with_search_of(&fit);
    // Unless the refinement has kept most of the flip, it has returned to the same minimum.
    let is_distinct = |other: &Fit| {
        let rotation = Pose::from_values(&other.model).rotation;
        let measure_distance = |rotation: Mat3| 3.0 - dot(flat(rotation), flat(pose.rotation));
        measure_distance(rotation) > 0.25 * measure_distance(flipped.rotation)
    };
    if other.status != Status::Ok || !is_distinct(&other) {
        return Ok((fit, None));
    }
    let threshold = fit.threshold.min(other.threshold);
    let log_ratio = fit.compute_log_likelihood_ratio(&other, threshold, 2, 6);
    let is_ambiguous = log_ratio.abs() < CONFIG.max_ambiguity_log_ratio;
    let (best, second) = if log_ratio >= 0.0 {
        (fit, other)
    } else {
        (other, fit)
    };
    Ok((best, is_ambiguous.then_some(second)))
}
