//! Two views with an unknown focal length, and whether they determine it.
//!
//! On a critical motion (Sturm 2001), as on a plane, every focal length has a pose with the same
//! residuals.

use super::estimate_two_view;
use super::focal_profile::FocalProfile;
use super::motion::Motion;
use super::nested_models::ViewProblem;
use super::poses::SAME_DIRECTION_COSINE;
use crate::error::Result;
use crate::estimation::covariance::PoseCovariance;
use crate::estimation::estimate::{Configuration, Degeneracy, Estimate, Request};
use crate::geometry::Pose;
use crate::linalg::*;
use crate::models::{Matrix, ModelSpec, Problem, SelfCalibration};
use crate::ransac::config::CONFIG;
use crate::ransac::{Fit, Options, Status};
use crate::runtime::Context;

/// The largest distance of an epipole from the principal point, in nominal focal lengths, at which a
/// motion counts as axial. Its direction at the nominal focal length is then within 1.5° of that at
/// any other with a field of view up to 90°.
const MAX_AXIAL_OFFSET: f64 = 0.026;

pub struct SelfCalibrationProblem<'a> {
    context: &'a Context<'a>,
    problem: Problem<'a>,
    spec: &'a SelfCalibration,
    request: Request,
}

impl<'a> SelfCalibrationProblem<'a> {
    pub fn new(
        context: &'a Context<'a>,
        problem: Problem<'a>,
        spec: &'a SelfCalibration,
        request: Request,
    ) -> Self {
        Self {
            context,
            problem,
            spec,
            request,
        }
    }

    pub fn estimate(&self, options: &Options) -> Result<Estimate> {
        let deadline = options.compute_deadline();
        let fit = self.problem.fit(self.context, options)?;
        let options = &options.with_deadline(deadline);
        if fit.status == Status::Ok {
            return self.validate_fit(fit, options);
        }
        // Samples on a plane, or without a baseline, are degenerate for the solver.
        if fit.status != Status::TooFew
            && !self.spec.is_rotation
            && !options.keep_initial
            && let Some(configuration) = self.classify_homography(options)?
        {
            return Ok(self.reject_fit(fit, Some(configuration)));
        }
        Ok(Estimate::new(self.problem.spec, fit))
    }

    /// For one of several instances, whose model and inliers must stay as they are.
    pub fn validate_instance(&self, fit: Fit, options: &Options) -> Result<Estimate> {
        self.validate_fit(
            fit,
            &Options {
                keep_initial: true,
                ..*options
            },
        )
    }

    /// Adds what the accepted `fit` determines, or rejects its focal length.
    fn validate_fit(&self, mut fit: Fit, options: &Options) -> Result<Estimate> {
        let validates = options.max_false_alarms.is_finite();
        if self.spec.is_rotation {
            let covariance = PoseCovariance::compute(self.problem, &fit)?;
            if validates && !self.does_rotation_determine_focal_length(&fit, &covariance) {
                return Ok(self.reject_fit(fit, None));
            }
            return Ok(Estimate {
                covariance: (self.request.covariance).then(|| covariance.free_translation()),
                ..Estimate::new(self.problem.spec, fit)
            });
        }
        let measure_profile = |fit: &Fit| {
            FocalProfile::measure(self.context, self.problem, self.spec, fit, options.seed)
        };
        let mut profile = measure_profile(&fit)?;
        if !options.keep_initial
            && let Some(better) = profile.get_better_model()
        {
            let refit = self
                .problem
                .fit(self.context, &make_refinement_options(better, options))?;
            if refit.status == Status::Ok {
                fit = refit.with_search_of(&fit);
                profile = measure_profile(&fit)?;
            }
        }

        let (pose, focal_length) = (
            Pose::from_values(&fit.model),
            fit.model[SelfCalibration::FOCAL_INDEX],
        );
        // The fit is significant already.
        let calibrated_options = Options {
            max_false_alarms: f64::MAX,
            min_inliers: 0,
            ..make_refinement_options(&fit.model, options)
        };
        let calibrated =
            self.estimate_calibrated(focal_length, &calibrated_options, Request::default())?;
        let spec = &self.spec.to_calibrated(focal_length);
        let views = ViewProblem::new(self.context, self.make_problem(spec));
        let variance_factor =
            Motion::measure(&views.make_parallax_test(&fit)).compute_variance_factor(&fit);
        let covariance = PoseCovariance::compute(self.problem, &fit)?;

        if validates && calibrated.configuration != Some(Configuration::General) {
            let configuration = self
                .classify_homography(options)?
                .or(calibrated.configuration);
            return Ok(self.reject_fit(fit, configuration));
        }
        let is_determined = covariance.focal_variance * variance_factor
            <= CONFIG.max_focal_std_dev.powi(2)
            && profile.is_determined();
        if validates && !is_determined {
            let std_dev = covariance.focal_variance.sqrt();
            let axial = self.estimate_axial_motion(&pose, focal_length, std_dev, options)?;
            return Ok(axial.unwrap_or_else(|| self.reject_fit(fit, calibrated.configuration)));
        }

        let mut poses = vec![pose];
        let alternatives = calibrated.model.iter().flat_map(|model| &model.poses);
        poses.extend(alternatives.map(Matrix::to_pose).filter(|other| {
            other.translation != [0.0; 3]
                && dot(other.translation, pose.translation) < SAME_DIRECTION_COSINE
        }));
        let mut estimate = Estimate::new(self.problem.spec, fit);
        if let Some(model) = &mut estimate.model {
            model.poses = poses.iter().map(Matrix::from_pose).collect();
        }
        Ok(Estimate {
            covariance: (self.request.covariance)
                .then(|| covariance.scale_by(variance_factor).include_poses(&poses)),
            configuration: calibrated.configuration,
            parallax_degrees: calibrated.parallax_degrees,
            ..estimate
        })
    }

    /// A tilt shows the focal length `f` through terms in `1 / f²`, so the limit applies to that.
    fn does_rotation_determine_focal_length(&self, fit: &Fit, covariance: &PoseCovariance) -> bool {
        // The covariance takes the noise from the residuals, which exact data has none of.
        let squares: f64 = fit
            .iter_inliers()
            .map(|index| fit.residuals[index].powi(2))
            .sum();
        let noise_ratio = (2.0 * fit.inlier_count as f64 * fit.noise.powi(2) / squares).max(1.0);
        let variance = covariance.focal_variance * noise_ratio;
        4.0 * variance <= CONFIG.max_focal_std_dev.powi(2)
            && !self.spec.is_at_focal_limit(&fit.model)
    }

    fn make_problem<'b>(&'b self, spec: &'b ModelSpec) -> Problem<'b> {
        Problem {
            spec,
            ..self.problem
        }
    }

    fn estimate_calibrated(
        &self,
        focal_length: f64,
        options: &Options,
        request: Request,
    ) -> Result<Estimate> {
        let spec = &self.spec.to_calibrated(focal_length);
        estimate_two_view(self.context, self.make_problem(spec), options, request)
    }

    fn reject_fit(&self, mut fit: Fit, configuration: Option<Configuration>) -> Estimate {
        fit.reject(Status::Degenerate, self.problem.point_count());
        Estimate {
            degeneracy: Degeneracy::FocalLength,
            configuration,
            ..Estimate::from_fit(fit)
        }
    }

    /// Whether the data's homography, if it has one, is a rotation at some focal length or a plane.
    fn classify_homography(&self, options: &Options) -> Result<Option<Configuration>> {
        let spec = &self
            .spec
            .to_calibrated(self.spec.get_nominal_focal_length());
        let views = ViewProblem::new(self.context, self.make_problem(spec));
        let Some((_, plane_fit)) = views.search_plane(options, false)? else {
            return Ok(None);
        };
        let focal_length = self
            .spec
            .find_rotation_focal_length(matrix(&plane_fit.model));
        let options = Options {
            initial: None,
            keep_initial: false,
            max_iterations: Some(CONFIG.nested_model_iterations),
            ..*options
        };
        let estimate = self.estimate_calibrated(focal_length, &options, Request::default())?;
        Ok(match estimate.configuration {
            Some(Configuration::Rotation) => estimate.configuration,
            _ => Some(Configuration::Planar),
        })
    }

    /// The largest distance of an epipole from the principal point, in nominal focal
    /// lengths.
    fn measure_epipole_offset(&self, pose: &Pose, focal_length: f64) -> f64 {
        let epipoles = [
            apply(transpose(pose.rotation), pose.translation),
            pose.translation,
        ];
        let [first, second] = epipoles.map(|[x, y, z]| x.hypot(y) / z.abs());
        first.max(second) * focal_length / self.spec.get_nominal_focal_length()
    }

    /// A motion along the optical axis, as of a vehicle, is the same at every focal length. Returns
    /// its pose with no focal length, if `pose` is such a motion. The views must share the focal
    /// length: otherwise a zoom can reverse the motion. `std_dev` is that of the log of
    /// `focal_length`.
    fn estimate_axial_motion(
        &self,
        pose: &Pose,
        focal_length: f64,
        std_dev: f64,
        options: &Options,
    ) -> Result<Option<Estimate>> {
        let nominal = self.spec.get_nominal_focal_length();
        // An angle's error over its value at the nominal focal length. That may be twice the true one,
        // or more if even a rough estimate says so.
        let gain = (nominal / (focal_length * std_dev.exp()) - 1.0).max(1.0);
        if options.keep_initial
            || self.spec.is_unknown != [true; 2]
            || gain * self.measure_epipole_offset(pose, focal_length) > MAX_AXIAL_OFFSET
        {
            return Ok(None);
        }
        let estimate = self.estimate_calibrated(nominal, options, self.request)?;
        let (Some(model), Some(Configuration::General)) = (&estimate.model, estimate.configuration)
        else {
            return Ok(None);
        };
        let pose = model.poses[0].to_pose();
        let offset = gain * self.measure_epipole_offset(&pose, nominal);
        let add_focal_variance = |mut covariance: [[f64; 6]; 6]| {
            (0..3).for_each(|axis| covariance[axis][axis] += offset * offset);
            for tangent in compute_tangent_basis(pose.translation) {
                let change = scale([0.0, 0.0, 0.0, tangent[0], tangent[1], tangent[2]], offset);
                covariance =
                    std::array::from_fn(|row| add_scaled(covariance[row], change[row], change));
            }
            covariance
        };
        Ok(
            (model.poses.len() == 1 && offset <= MAX_AXIAL_OFFSET).then(|| Estimate {
                degeneracy: Degeneracy::FocalLength,
                covariance: estimate.covariance.map(add_focal_variance),
                parallax_degrees: None,
                ..estimate
            }),
        )
    }
}

/// For a refinement of `model` with no search.
fn make_refinement_options<'a>(model: &'a [f64], options: &Options<'a>) -> Options<'a> {
    Options {
        initial: Some(model),
        max_iterations: Some(0),
        ..*options
    }
}
