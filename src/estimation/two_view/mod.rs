//! Two views: the epipolar geometry, and whether a plane or a rotation explains it.
//!
//! The nested models are fitted to the epipolar inliers, and compared with the epipolar model by one
//! test at its noise scale (cf. GRIC, Torr 1997, which assumes uniform outliers instead).

mod chance_inliers;
mod focal_profile;
mod motion;
mod nested_models;
mod off_plane;
mod parallax;
mod poses;
mod self_calibration;
mod static_overlay;
mod uncalibrated_rotation;

use std::f64::consts::SQRT_2;
use std::ops::ControlFlow;

use super::covariance::PoseCovariance;
use super::estimate::{Configuration, Estimate, Request};
use crate::error::Result;
use crate::geometry::Pose;
use crate::linalg::*;
use crate::models::{Matrix, Problem};
use crate::ransac::config::CONFIG;
use crate::ransac::{Fit, Options, Status};
use crate::runtime::Context;
use motion::Motion;
use nested_models::{NestedModel, ViewProblem};
use parallax::ParallaxTest;
pub use self_calibration::SelfCalibrationProblem;
use static_overlay::refit_without_overlay;

pub fn estimate_two_view(
    context: &Context,
    problem: Problem,
    options: &Options,
    request: Request,
) -> Result<Estimate> {
    let deadline = options.compute_deadline();
    let fit = problem.fit(context, options)?;
    let fit = refit_without_overlay(context, problem, &fit, &options.with_deadline(deadline))?
        .unwrap_or(fit);
    let (views, options) = (
        ViewProblem::new(context, problem),
        &options.with_deadline(deadline),
    );
    let mut fit = match fall_back_to_plane(&views, fit, options, request)? {
        ControlFlow::Continue(fit) if fit.status == Status::Ok => fit,
        ControlFlow::Continue(failed) => return Ok(Estimate::new(problem.spec, failed)),
        ControlFlow::Break(planar) => return Ok(planar),
    };

    let mut test = views.make_parallax_test(&fit);
    let mut plane = views.fit_plane(&test, options.seed)?;
    if let Some(dominant) = plane.filter(|&plane| !options.keep_initial && test.is_dominant(plane))
        && let Some(better) = views.search_off_plane(&test, dominant, options)?
    {
        fit = better;
        test = views.make_parallax_test(&fit);
        plane = views.fit_plane(&test, options.seed)?;
    }
    let motion = views.is_calibrated.then(|| Motion::measure(&test));
    let nested = find_nested_model(&views, &test, plane, motion, options.seed)?;
    let configuration = nested.map_or(Configuration::General, |nested| nested.configuration);
    let is_rotation = configuration == Configuration::Rotation;
    let nested_fit = (nested
        .filter(|_| request.selects_model || is_rotation && views.is_calibrated))
    .map(|nested| views.refit_on_all_points(&nested, options))
    .transpose()?;
    // The epipolar model is no substitute for a selected one that fails the caller's options, such
    // as `min_inliers`: the data does not determine it.
    let nested_fit = match nested_fit {
        Some(failed) if failed.status != Status::Ok && request.selects_model => {
            return Ok(Estimate::new(problem.spec, failed.with_search_of(&fit)));
        }
        other => other.filter(|nested_fit| nested_fit.status == Status::Ok),
    };

    let mut poses = match (nested, &motion) {
        (_, None) => Vec::new(),
        (Some(NestedModel { homography, .. }), _) if is_rotation => {
            vec![Pose::from_rotation(
                nested_fit
                    .as_ref()
                    .map_or(homography, |fit| matrix(&fit.model)),
            )]
        }
        _ if options.keep_initial => vec![Pose::from_values(&fit.model)],
        (_, Some(motion)) => {
            let plane = plane.filter(|&plane| test.is_dominant(plane));
            poses::list_relative_poses(
                context,
                &test,
                Pose::from_values(&fit.model),
                motion,
                plane,
            )?
        }
    };

    if !poses.is_empty() && !is_rotation {
        fit = refit_if_moved(&views, fit, &mut poses, options)?;
    }

    let parallax_degrees =
        (poses.first()).map(|pose| poses::compute_parallax_degrees(&views, &fit, pose));

    let nested_spec = views.get_spec(configuration);
    let covariance = match (&nested_fit, motion.filter(|_| request.covariance)) {
        (_, None) => None,
        (Some(rotation_fit), _) if is_rotation => {
            let rotation_problem = Problem {
                spec: &nested_spec,
                ..problem
            };
            Some(PoseCovariance::compute(rotation_problem, rotation_fit)?.free_translation())
        }
        (_, Some(motion)) => Some(
            PoseCovariance::compute(problem, &fit)?
                .scale_by(motion.compute_variance_factor(&fit))
                .include_poses(&poses),
        ),
    };
    let mut estimate = match nested_fit.filter(|_| request.selects_model) {
        Some(nested_fit) => Estimate::new(&nested_spec, nested_fit.with_search_of(&fit)),
        None => Estimate::new(problem.spec, fit),
    };
    if let Some(model) = estimate.model.as_mut().filter(|_| !poses.is_empty()) {
        model.poses = poses.iter().map(Matrix::from_pose).collect();
    }
    Ok(Estimate {
        configuration: Some(configuration),
        covariance,
        parallax_degrees,
        ..estimate
    })
}

/// Samples on a plane, or without a baseline, are degenerate for the epipolar solvers. A few
/// correspondences on one also leave them so much freedom that they fit the noise. Continues with an
/// epipolar fit, or breaks with a plane that has too few correspondences for one.
fn fall_back_to_plane(
    views: &ViewProblem,
    fit: Fit,
    options: &Options,
    request: Request,
) -> Result<ControlFlow<Estimate, Fit>> {
    let is_ok = fit.status == Status::Ok;
    if (!is_ok || fit.inlier_count < CONFIG.min_epipolar_inliers)
        && !options.keep_initial
        && let Some((plane, plane_fit)) =
            views.search_plane(options, request.selects_model && !is_ok)?
        && (!is_ok
            || plane_fit.inlier_count >= fit.inlier_count
                && plane_fit.log10_false_alarms < fit.log10_false_alarms
                && !is_too_precise_for_plane(views, &fit, &plane_fit))
    {
        let lifted = views.lift_to_epipolar(plane, &plane_fit, options)?;
        if lifted.status == Status::Ok {
            return Ok(ControlFlow::Continue(lifted));
        }
        if request.selects_model {
            return Ok(ControlFlow::Break(views.describe_plane(plane, plane_fit)));
        }
    }
    Ok(ControlFlow::Continue(fit))
}

/// Whether the few residuals that an epipolar `fit` leaves free are too small for the noise of
/// `plane_fit`. Each is that small with a probability of about the ratio of the two noises.
fn is_too_precise_for_plane(views: &ViewProblem, fit: &Fit, plane_fit: &Fit) -> bool {
    let redundancy = fit.inlier_count as f64 - if views.is_calibrated { 5.0 } else { 7.0 };
    // A transfer error has the noise of both views.
    redundancy * (SQRT_2 * fit.noise / plane_fit.noise).ln()
        < CONFIG.min_plane_noise_log_probability
}

/// The rotation or the `plane` that explains the epipolar inliers too.
fn find_nested_model(
    views: &ViewProblem,
    test: &ParallaxTest,
    plane: Option<Mat3>,
    motion: Option<Motion>,
    seed: u64,
) -> Result<Option<NestedModel>> {
    if let Some(Motion { rotation, .. }) = motion
        && test.has_only_systematic_errors(rotation)
    {
        return Ok(Some(NestedModel {
            configuration: Configuration::Rotation,
            homography: rotation,
        }));
    }
    let explains_inliers = |&plane: &Mat3| {
        !test.has_parallax(plane) || !views.is_calibrated && test.has_only_systematic_errors(plane)
    };
    (plane.filter(explains_inliers))
        .map(|plane| views.select_nested_model(test, plane, seed))
        .transpose()
}

/// The fit of the first of `poses`, which is updated to match it.
fn refit_if_moved(
    views: &ViewProblem,
    fit: Fit,
    poses: &mut Vec<Pose>,
    options: &Options,
) -> Result<Fit> {
    let initial = poses[0].to_values();
    if initial[..] == fit.model[..] {
        return Ok(fit);
    }
    let options = Options {
        initial: Some(&initial),
        max_iterations: Some(0),
        ..*options
    };
    let refit = views
        .problem
        .fit(&views.context, &options)?
        .with_search_of(&fit);
    if refit.status == Status::Ok {
        poses[0] = Pose::from_values(&refit.model);
        return Ok(refit);
    }
    poses.insert(0, Pose::from_values(&fit.model));
    Ok(fit)
}
