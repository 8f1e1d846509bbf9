//! One model: the engine's fit, and what its inliers determine.

use super::covariance::PoseCovariance;
use super::estimate::{Degeneracy, Estimate, Request};
use super::gravity::estimate_upright_pose;
use super::planar_pose::resolve_flip;
use super::point::estimate_point;
use super::rig::estimate_rig_relative_pose;
use super::shape::fit_shape;
use super::two_view::{SelfCalibrationProblem, estimate_two_view};
use crate::error::Result;
use crate::linalg::{determinant, dot, homogeneous, matrix};
use crate::models::{Mirroring, ModelSpec, Problem, RigSpec};
use crate::ransac::config::CONFIG;
use crate::ransac::data::finite::{find_finite_points, with_subset_options};
use crate::ransac::{Fit, Options, Status};
use crate::runtime::Context;

/// Data points that are not finite cannot change the result, and get an infinite residual.
pub fn estimate_model(
    context: &Context,
    problem: Problem,
    options: &Options,
    request: Request,
) -> Result<Estimate> {
    let estimate_base = |problem: Problem, options: &Options| match problem.spec.get_base() {
        ModelSpec::Essential { .. } | ModelSpec::Fundamental { .. } => {
            estimate_two_view(context, problem, options, request)
        }
        ModelSpec::SelfCalibration(spec) => {
            SelfCalibrationProblem::new(context, problem, spec, request).estimate(options)
        }
        ModelSpec::Rig(spec @ RigSpec::RelativePose(_)) => {
            estimate_rig_relative_pose(context, problem, spec, options, request)
        }
        ModelSpec::Rig(_) | ModelSpec::AbsolutePose { .. } | ModelSpec::FocalPose { .. } => {
            estimate_absolute_pose(context, problem, options, request)
        }
        ModelSpec::Point { views } => estimate_point(context, problem, views, options, request),
        ModelSpec::Rotation { .. } => {
            let mut estimate = Estimate::new(problem.spec, problem.fit(context, options)?);
            if request.covariance && estimate.model.is_some() {
                let covariance = PoseCovariance::compute(problem, &estimate.fit)?;
                estimate.covariance = Some(covariance.free_translation());
            }
            Ok(estimate)
        }
        ModelSpec::Homography {
            mirroring: Mirroring::IfEvident,
        } => estimate_homography(context, problem, options),
        ModelSpec::Line
        | ModelSpec::Plane { .. }
        | ModelSpec::Sphere { .. }
        | ModelSpec::Cylinder { .. }
        | ModelSpec::Ellipse { .. } => Ok(Estimate::new(
            problem.spec,
            fit_shape(context, problem, options)?.fit,
        )),
        _ => Ok(Estimate::new(problem.spec, problem.fit(context, options)?)),
    };
    let estimate_finite = |problem: Problem, options: &Options| match problem.spec {
        ModelSpec::Upright(spec) => estimate_upright_pose(problem, spec, options, estimate_base),
        ModelSpec::Rig(spec) if let Some(pairs) = options.pairs => {
            let pairs = Some(&spec.separate_pairs_by_camera(problem, pairs)[..]);
            estimate_base(problem, &Options { pairs, ..*options })
        }
        _ => estimate_base(problem, options),
    };
    let Some(indices) = find_finite_points(context, problem.point_sets)? else {
        return estimate_finite(problem, options);
    };
    let mut estimate = problem.with_subset(&indices, |finite| {
        with_subset_options(options, &indices, |options| {
            estimate_finite(finite, options)
        })
    })?;
    let mut residuals = vec![f64::INFINITY; problem.point_count()];
    for (index, &residual) in indices.into_iter().zip(&estimate.fit.residuals) {
        residuals[index] = residual;
    }
    estimate.fit.residuals = residuals;
    Ok(estimate)
}

/// A camera never mirrors, so a homography that does needs stronger evidence.
fn estimate_homography(context: &Context, problem: Problem, options: &Options) -> Result<Estimate> {
    let mut fit = problem.fit(context, options)?;
    let is_mirrored = |fit: &Fit| {
        let (homography, inlier) = (matrix(&fit.model), fit.iter_inliers().next());
        inlier.is_some_and(|index| {
            determinant(homography)
                * dot(
                    homography[2],
                    homogeneous(&problem.get_points::<2>(0)[index]),
                )
                < 0.0
        })
    };
    let max_log10_false_alarms =
        (CONFIG.mirror_false_alarm_ratio * options.max_false_alarms.min(1.0)).log10();
    if fit.status == Status::Ok
        && fit.log10_false_alarms > max_log10_false_alarms
        && is_mirrored(&fit)
    {
        let spec = &ModelSpec::Homography {
            mirroring: Mirroring::Forbidden,
        };
        fit = Problem { spec, ..problem }.fit(context, options)?;
    }
    Ok(Estimate::new(problem.spec, fit))
}

fn estimate_absolute_pose(
    context: &Context,
    problem: Problem,
    options: &Options,
    request: Request,
) -> Result<Estimate> {
    let (fit, flipped) = match problem.fit(context, options)? {
        fit if fit.status == Status::Ok && !options.keep_initial => {
            resolve_flip(context, problem, options, fit)?
        }
        fit => (fit, None),
    };
    let mut estimate = complete_estimate(problem, fit, options, request)?;
    if let (Some(model), Some(flipped)) = (&mut estimate.model, flipped) {
        model
            .poses
            .extend(problem.spec.unpack_model(&flipped.model).poses);
    }
    Ok(estimate)
}

/// Adds an absolute pose's covariance, and rejects a focal length that it leaves undetermined.
pub fn complete_estimate(
    problem: Problem,
    fit: Fit,
    options: &Options,
    request: Request,
) -> Result<Estimate> {
    let mut estimate = Estimate::new(problem.spec, fit);
    let validates_focal_length =
        matches!(problem.spec, ModelSpec::FocalPose { .. }) && options.max_false_alarms.is_finite();
    if estimate.model.is_some() && (request.covariance || validates_focal_length) {
        let covariance = PoseCovariance::compute(problem, &estimate.fit)?;
        if validates_focal_length && covariance.focal_variance > CONFIG.max_focal_std_dev.powi(2) {
            estimate
                .fit
                .reject(Status::Degenerate, problem.point_count());
            (estimate.model, estimate.degeneracy) = (None, Degeneracy::FocalLength);
        } else if request.covariance {
            estimate.covariance = Some(covariance.pose);
        }
    }
    Ok(estimate)
}
