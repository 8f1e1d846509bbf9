//! The models that are nested in an epipolar geometry: a plane's homography, and a rotation.

use std::f64::consts::SQRT_2;

use super::off_plane::search_epipole;
use super::parallax::ParallaxTest;
use super::uncalibrated_rotation::fit_uncalibrated_rotation;
use crate::error::Result;
use crate::estimation::estimate::{Configuration, Estimate};
use crate::geometry::{Camera, Distortion, Pose, decompose_homography, find_nearest_rotation};
use crate::linalg::*;
use crate::models::{Matrix, Mirroring, ModelSpec, Problem};
use crate::ransac::config::CONFIG;
use crate::ransac::{Fit, NormalizedPoints, Options, Status, fit_majority_model};
use crate::runtime::Context;

const HOMOGRAPHY: ModelSpec = ModelSpec::Homography {
    mirroring: Mirroring::Forbidden,
};
/// An uncalibrated rotation has six unknowns, and is fitted to noise-free predictions.
const UNCALIBRATED_ROTATION_POINTS: usize = 24;

#[derive(Clone, Copy)]
pub struct NestedModel {
    pub configuration: Configuration,
    /// Between rays.
    pub homography: Mat3,
}

/// An epipolar problem.
pub struct ViewProblem<'a> {
    pub context: Context<'a>,
    pub problem: Problem<'a>,
    /// Without calibration, any cameras that make the rays well conditioned.
    pub cameras: [Camera; 2],
    pub is_calibrated: bool,
}

impl<'a> ViewProblem<'a> {
    pub fn new(context: &Context<'a>, problem: Problem<'a>) -> Self {
        let make_camera = |view| {
            let (center, unit) = NormalizedPoints::<2>::measure_frame(problem.get_points(view));
            Camera::new_pinhole(2.0 * unit, center)
        };
        let (cameras, is_calibrated) = match problem.spec.get_base() {
            ModelSpec::Essential { cameras } => (cameras.clone(), true),
            _ => ([0, 1].map(make_camera), false),
        };
        Self {
            context: *context,
            problem,
            cameras,
            is_calibrated,
        }
    }

    pub fn make_parallax_test<'b>(&'b self, fit: &'b Fit) -> ParallaxTest<'b> {
        ParallaxTest::new(self.problem, &self.cameras, fit, self.is_calibrated)
    }

    /// An epipolar fit that keeps the inliers on the dominant `plane`, and has more off it.
    pub fn search_off_plane(
        &self,
        test: &ParallaxTest,
        plane: Mat3,
        options: &Options,
    ) -> Result<Option<Fit>> {
        let homography = if self.is_calibrated {
            test.align_rays()
        } else {
            plane
        };
        let is_epipole_determined = match self.is_calibrated {
            // A plane other than the one at infinity leaves no epipole free.
            true => {
                test.measure_median_distance(homography)
                    > CONFIG.max_ambiguous_parallax * test.fit.noise
            }
            false => test.has_parallax(plane),
        };
        if is_epipole_determined {
            return Ok(None);
        }
        let Some(epipole) = search_epipole(test, homography, options.seed) else {
            return Ok(None);
        };
        let initial = match self.is_calibrated {
            true => Pose {
                rotation: homography,
                translation: epipole,
            }
            .to_values()
            .to_vec(),
            false => flat(cross_columns(
                apply(self.cameras[1].get_intrinsic_matrix(), epipole),
                self.to_pixel_homography(plane),
            ))
            .to_vec(),
        };
        let options = Options {
            initial: Some(&initial),
            max_iterations: Some(0),
            ..*options
        };
        let fit = self
            .problem
            .fit(&self.context, &options)?
            .with_search_of(test.fit);
        let threshold = test.fit.threshold;
        let compute_msac_score = |fit: &Fit| -> f64 {
            fit.residuals
                .iter()
                .map(|residual| (1.0 - (residual / threshold).powi(2)).max(0.0))
                .sum()
        };
        Ok((fit.status == Status::Ok
            && compute_msac_score(&fit) > compute_msac_score(test.fit) + CONFIG.min_off_plane_gain)
            .then_some(fit))
    }

    /// Of a nested model.
    pub fn get_spec(&self, configuration: Configuration) -> ModelSpec {
        match configuration {
            Configuration::Rotation if self.is_calibrated => self.get_rotation_spec(),
            _ => HOMOGRAPHY,
        }
    }

    fn get_rotation_spec(&self) -> ModelSpec {
        ModelSpec::Rotation {
            cameras: self.cameras.clone(),
        }
    }

    fn to_ray_homography(&self, homography: Mat3) -> Mat3 {
        let [first, second] = self.cameras.each_ref().map(Camera::get_intrinsic_matrix);
        product(invert(second), product(homography, first))
    }

    fn to_pixel_homography(&self, homography: Mat3) -> Mat3 {
        let [first, second] = self.cameras.each_ref().map(Camera::get_intrinsic_matrix);
        product(second, product(homography, invert(first)))
    }

    /// A homography between the undistorted pixels, with residuals in the cameras' own.
    fn get_homography_spec(&self) -> ModelSpec {
        match (self.cameras.iter()).all(|camera| camera.distortion == Distortion::None) {
            true => HOMOGRAPHY,
            false => ModelSpec::RayHomography {
                cameras: self.cameras.clone(),
            },
        }
    }

    fn fit_homography(&self, options: &Options) -> Result<Fit> {
        let spec = &self.get_homography_spec();
        Problem {
            spec,
            ..self.problem
        }
        .fit(&self.context, options)
    }

    /// The matrix of `spec` that explains most of the epipolar inliers, at their noise scale.
    fn fit_to_inliers(
        &self,
        test: &ParallaxTest,
        spec: &ModelSpec,
        initial: Option<&[f64]>,
        seed: u64,
    ) -> Result<Option<Mat3>> {
        let options = Options {
            // A distance in one image has the noise of both.
            threshold: Some(CONFIG.parallax_truncation * SQRT_2 * test.fit.noise),
            // A rotation has an initial model, and samples of two.
            max_iterations: Some(
                CONFIG.nested_model_iterations / if initial.is_some() { 4 } else { 1 },
            ),
            initial,
            seed,
            ..Options::default()
        };
        let model = Problem {
            spec,
            ..self.problem
        }
        .with_subset(&test.inliers, |inliers| {
            fit_majority_model(&self.context, &*inliers.make_estimator()?, &options)
        })?;
        Ok(model.as_deref().map(matrix))
    }

    /// The homography, between rays, of the largest plane among the epipolar inliers.
    pub fn fit_plane(&self, test: &ParallaxTest, seed: u64) -> Result<Option<Mat3>> {
        let plane = self.fit_to_inliers(test, &self.get_homography_spec(), None, seed)?;
        Ok(plane.map(|plane| self.to_ray_homography(plane)))
    }

    /// A rotation if one explains the epipolar inliers too, or else their `plane`.
    pub fn select_nested_model(
        &self,
        test: &ParallaxTest,
        plane: Mat3,
        seed: u64,
    ) -> Result<NestedModel> {
        let rotation = if self.is_calibrated {
            let initial = flat(approximate_by_rotation(plane));
            self.fit_to_inliers(test, &self.get_rotation_spec(), Some(&initial), seed)?
        } else {
            let stride = test.inliers.len().div_ceil(UNCALIBRATED_ROTATION_POINTS);
            let pixels: Vec<[f64; 2]> = (test.inliers.iter().step_by(stride))
                .map(|&index| self.problem.get_points(0)[index])
                .collect();
            Some(self.to_ray_homography(fit_uncalibrated_rotation(
                self.to_pixel_homography(plane),
                &pixels,
            )?))
        };
        let extra_unknowns = if self.is_calibrated { 5.0 } else { 2.0 };
        let explains_inliers = |&rotation: &Mat3| {
            !test.prefers_plane(plane, rotation, extra_unknowns) && !test.has_parallax(rotation)
        };
        Ok(match rotation.filter(explains_inliers) {
            Some(homography) => NestedModel {
                configuration: Configuration::Rotation,
                homography,
            },
            None => NestedModel {
                configuration: Configuration::Planar,
                homography: plane,
            },
        })
    }

    /// The fit of `nested` on the caller's options, in the form of [`Self::get_spec`].
    pub fn refit_on_all_points(&self, nested: &NestedModel, options: &Options) -> Result<Fit> {
        let options = Options {
            max_iterations: Some(0),
            ..*options
        };
        let is_rotation = nested.configuration == Configuration::Rotation;
        if is_rotation && self.is_calibrated {
            let problem = Problem {
                spec: &self.get_rotation_spec(),
                ..self.problem
            };
            let initial = Some(&flat(nested.homography)[..]);
            return problem.fit(&self.context, &Options { initial, ..options });
        }
        let initial = Some(&flat(self.to_pixel_homography(nested.homography))[..]);
        self.fit_homography(&Options {
            initial,
            keep_initial: is_rotation,
            ..options
        })
    }

    /// Searches all the data for a plane. Returns its homography between rays, and its fit.
    pub fn search_plane(
        &self,
        options: &Options,
        searches_fully: bool,
    ) -> Result<Option<(Mat3, Fit)>> {
        let limit = if searches_fully {
            u64::MAX
        } else {
            CONFIG.nested_model_iterations
        };
        let max_iterations = options
            .max_iterations
            .map(|given| given.min(limit))
            .or((!searches_fully).then_some(limit));
        let options = Options {
            max_iterations,
            initial: None,
            ..*options
        };
        let fit = self.fit_homography(&options)?;
        // A homography with coarse noise approximates a scene with depth, and is not its model.
        let max_noise = CONFIG.max_fallback_noise
            * NormalizedPoints::<2>::measure_frame(self.problem.get_points(1)).1;
        if fit.status != Status::Ok || fit.noise > max_noise {
            return Ok(None);
        }
        let homography = self.to_ray_homography(matrix(&fit.model));
        Ok(Some((homography, fit)))
    }

    /// The motions of a plane; an exact rotation has no decomposition, and any translation fits it.
    fn decompose_plane(&self, plane: Mat3, plane_fit: &Fit) -> Vec<Pose> {
        let get_ray = |index: usize| self.cameras[0].unproject(self.problem.get_points(0)[index]);
        let inliers = plane_fit.sample_inliers(CONFIG.parallax_sample_size);
        let solutions =
            decompose_homography(plane, &inliers.into_iter().map(get_ray).collect::<Vec<_>>());
        (solutions.iter())
            .filter(|(pose, in_front)| {
                *in_front >= solutions[0].1
                    && pose.to_values().iter().all(|value| value.is_finite())
            })
            .map(|&(pose, _)| pose)
            .collect()
    }

    /// The fit of one of the epipolar models that contain `plane`.
    pub fn lift_to_epipolar(&self, plane: Mat3, plane_fit: &Fit, options: &Options) -> Result<Fit> {
        let initial = if self.is_calibrated {
            let any_pose = Pose {
                rotation: approximate_by_rotation(plane),
                translation: IDENTITY[0],
            };
            self.decompose_plane(plane, plane_fit)
                .first()
                .unwrap_or(&any_pose)
                .to_values()
                .to_vec()
        } else {
            flat(cross_columns(IDENTITY[0], self.to_pixel_homography(plane))).to_vec()
        };
        // The plane has passed the significance test, which has more power for it.
        let options = Options {
            initial: Some(&initial),
            keep_initial: true,
            max_false_alarms: f64::MAX,
            ..*options
        };
        let fit = self
            .problem
            .fit(&self.context, &options)?
            .with_search_of(plane_fit);
        Ok(Fit {
            log10_false_alarms: plane_fit.log10_false_alarms,
            ..fit
        })
    }

    /// For a plane with too few correspondences for an epipolar model.
    pub fn describe_plane(&self, plane: Mat3, plane_fit: Fit) -> Estimate {
        let poses = if self.is_calibrated {
            self.decompose_plane(plane, &plane_fit)
        } else {
            Vec::new()
        };
        let mut estimate = Estimate::new(&HOMOGRAPHY, plane_fit);
        if let Some(model) = &mut estimate.model {
            model.poses = poses.iter().map(Matrix::from_pose).collect();
        }
        Estimate {
            configuration: Some(Configuration::Planar),
            ..estimate
        }
    }
}

fn approximate_by_rotation(homography: Mat3) -> Mat3 {
    find_nearest_rotation(homography.map(|row| scale(row, determinant(homography).signum())))
}
