//! The relative pose of two rigs: the engine's fit, and whether its inliers determine the scale.

mod ambiguity;
mod central_motion;
mod correspondences;
mod plane;
mod reliability;
mod scale_search;
mod scale_test;

use super::covariance::PoseCovariance;
use super::estimate::{Configuration, Degeneracy, Estimate, Request};
use crate::error::Result;
use crate::geometry::Pose;
use crate::linalg::*;
use crate::models::{Matrix, ModelEstimate, Problem, RigSpec};
use crate::ransac::config::CONFIG;
use crate::ransac::data::dataset::Dataset;
use crate::ransac::data::finite::with_subset_options;
use crate::ransac::{Estimator, Fit, Options, Status};
use crate::runtime::Context;
use crate::solvers::HomogeneousPose;
use ambiguity::compare_fits;
use central_motion::estimate_central_motion;
use correspondences::Correspondences;
use plane::find_second_motion;
use reliability::find_unchecked_inlier;
use scale_search::{refine_widely, search_scale};
use scale_test::{ScaleTest, measure_inlier_probability};

/// So many correspondences show a scale that most of them determine, and its variance to 10%.
const SUBSAMPLE_SIZE: usize = 512;
/// The length of the mean of the inliers' unit baselines: under this they spread by over 45° and
/// have no common direction, and above the second they are parallel to 3°.
const MIN_BASELINE_AGREEMENT: f64 = 0.7;
const CENTRAL_BASELINE_AGREEMENT: f64 = 0.9986;
/// A plane's variances over those of first order. Its cost has a shallow valley between the two
/// motions, in which noise makes further minima.
const PLANAR_VARIANCE_FACTOR: f64 = 3.0;
/// In thresholds. With less parallax, depths that differ by a quarter pass for a plane too.
const MIN_PLANAR_PARALLAX: f64 = 4.0;

struct RigProblem<'a> {
    context: &'a Context<'a>,
    problem: Problem<'a>,
    spec: &'a RigSpec,
    options: &'a Options<'a>,
    request: Request,
}

pub fn estimate_rig_relative_pose(
    context: &Context,
    problem: Problem,
    spec: &RigSpec,
    options: &Options,
    request: Request,
) -> Result<Estimate> {
    let rigs = RigProblem {
        context,
        problem,
        spec,
        options,
        request,
    };
    let estimator = &*problem.make_estimator()?;
    let mut fit = rigs.remove_unchecked_inliers(estimator, problem.fit(context, options)?)?;
    let sample = |count| Correspondences::sample(problem, spec, count);
    if fit.status != Status::Ok {
        return rigs.recover_from_failure(fit, || sample(SUBSAMPLE_SIZE));
    }
    let mut correspondences = sample(SUBSAMPLE_SIZE);
    let mut test = ScaleTest::run(estimator, &correspondences, &fit);
    if !test.is_metric() && problem.point_count() > SUBSAMPLE_SIZE {
        correspondences = sample(CONFIG.working_set_size);
        test = ScaleTest::run(estimator, &correspondences, &fit);
    }
    if !test.is_metric()
        && !options.keep_initial
        && let Some(scaled) = search_scale(&correspondences, &fit)
        && let Some(refit) =
            rigs.refit_from(&refine_widely(context, estimator, &scaled, &fit)?, &fit)?
        && find_unchecked_inlier(estimator, &refit).is_none()
        && refit.compute_log_likelihood_ratio(&fit, fit.threshold, 1, 6) > 0.0
    {
        test = ScaleTest::run(estimator, &correspondences, &refit);
        fit = refit;
    }
    let (mut alternative, mut is_planar) = (None, false);
    if !options.keep_initial {
        if let Some(refit) = rigs.refit_typical_parallax(estimator, &correspondences, &fit)? {
            test = ScaleTest::run(estimator, &correspondences, &refit);
            fit = refit;
        }
        let second = find_second_motion(&correspondences, &fit);
        is_planar = second.is_some() && correspondences.has_parallax(&fit, MIN_PLANAR_PARALLAX);
        if let Some(second) = second
            && let Some(mut other) =
                rigs.refit_if_distinct(estimator, &correspondences, &second, &fit)?
        {
            let mut other_test = ScaleTest::run(estimator, &correspondences, &other);
            let (log_ratio, is_ambiguous) = compare_fits(&other, &fit);
            if log_ratio > 0.0 {
                ((fit, test), (other, other_test)) = ((other, other_test), (fit, test));
            }
            alternative = is_ambiguous.then_some((other, other_test));
        }
    }
    let mut candidates = vec![(&fit, &test)];
    candidates.extend(alternative.as_ref().map(|(fit, test)| (fit, test)));
    if !candidates.iter().all(|(_, test)| test.is_metric()) {
        let other = alternative.as_ref().map(|(other, _)| other);
        return rigs.describe_without_scale(fit, other, &correspondences, &test);
    }
    let poses: Vec<Pose> = (candidates.iter())
        .map(|(fit, _)| problem.spec.unpack_model(&fit.model).matrix.to_pose())
        .collect();
    let factor = if is_planar {
        PLANAR_VARIANCE_FACTOR
    } else {
        1.0
    };
    // The sum of the candidates' covariances covers the error of each.
    let add_covariance = |sum: [[f64; 6]; 6], (fit, test): &(&Fit, &ScaleTest)| {
        let (parameters, tangent) = (
            estimator.normalize_model(&fit.model)?,
            test.covariance.as_ref()?,
        );
        let covariance =
            PoseCovariance::from_tangent(problem.spec, estimator, &parameters, tangent);
        Some(std::array::from_fn(|row| {
            add(sum[row], covariance.pose[row])
        }))
    };
    Ok(Estimate {
        model: Some(ModelEstimate::from_poses(&poses)),
        covariance: (request.covariance)
            .then(|| candidates.iter().try_fold([[0.0; 6]; 6], add_covariance))
            .flatten()
            .map(|sum| {
                PoseCovariance::from_pose(sum)
                    .scale_by(factor)
                    .include_poses(&poses)
            }),
        configuration: Some(match alternative {
            Some(_) => Configuration::Planar,
            None => Configuration::General,
        }),
        has_metric_scale: Some(true),
        parallax_degrees: Some(correspondences.compute_parallax_degrees(&fit)),
        ..Estimate::from_fit(fit)
    })
}

impl RigProblem<'_> {
    /// The local optimum at `initial`, which the search of `fit` has led to, if it is accepted.
    fn refit_from(&self, initial: &HomogeneousPose, fit: &Fit) -> Result<Option<Fit>> {
        let options = Options {
            initial: Some(&initial.to_values()),
            max_iterations: Some(0),
            ..*self.options
        };
        let refit = self.problem.fit(self.context, &options)?;
        Ok((refit.status == Status::Ok).then(|| refit.with_search_of(fit)))
    }

    /// The fit without the few inliers whose parallax far exceeds the others', if there are any. They
    /// may be outliers near their epipolar lines, and each outweighs hundreds of true inliers.
    fn refit_typical_parallax(
        &self,
        estimator: &dyn Estimator,
        correspondences: &Correspondences,
        fit: &Fit,
    ) -> Result<Option<Fit>> {
        let probability = measure_inlier_probability(estimator, fit);
        let mut typical = correspondences.select_typical_parallax(fit, probability);
        if typical.is_some() && correspondences.sampled_fraction < 1.0 {
            typical = Correspondences::sample(self.problem, self.spec, usize::MAX)
                .select_typical_parallax(fit, probability);
        }
        let Some(typical) = typical else {
            return Ok(None);
        };
        let refit = self.refit_to_subset(&typical, fit)?;
        Ok((refit.status == Status::Ok).then_some(refit))
    }

    /// The local optimum of the correspondences `indices`, which must accept it, with the residuals
    /// of all.
    fn refit_to_subset(&self, indices: &[usize], fit: &Fit) -> Result<Fit> {
        let options = Options {
            initial: Some(&fit.model),
            max_iterations: Some(0),
            ..*self.options
        };
        let mut reduced = self.problem.with_subset(indices, |subset| {
            with_subset_options(&options, indices, |options| {
                subset.fit(self.context, options)
            })
        })?;
        if reduced.status != Status::Ok {
            reduced.reject(reduced.status, self.problem.point_count());
            return Ok(reduced.with_search_of(fit));
        }
        let options = Options {
            initial: Some(&reduced.model),
            keep_initial: true,
            ..options
        };
        Ok(self
            .problem
            .fit(self.context, &options)?
            .with_search_of(fit))
    }

    /// Refits until the other inliers check each one. The result is rejected if too few remain.
    fn remove_unchecked_inliers(&self, estimator: &dyn Estimator, mut fit: Fit) -> Result<Fit> {
        if self.options.keep_initial || self.options.max_false_alarms.is_infinite() {
            return Ok(fit);
        }
        let mut removed = Vec::new();
        while fit.status == Status::Ok
            && removed.len() < CONFIG.max_influential_count
            && let Some(index) = find_unchecked_inlier(estimator, &fit)
            && !removed.contains(&index)
        {
            removed.push(index);
            let mut indices: Vec<usize> = (0..self.problem.point_count()).collect();
            indices.retain(|index| !removed.contains(index));
            let refit = self.refit_to_subset(&indices, &fit)?;
            fit = match refit.status {
                // The caller gave enough correspondences.
                Status::TooFew => Fit {
                    status: Status::NoConsensus,
                    ..refit
                },
                _ => refit,
            };
        }
        Ok(fit)
    }

    /// The local optimum at `start`, unless it is that of `fit` or far worse.
    fn refit_if_distinct(
        &self,
        estimator: &dyn Estimator,
        correspondences: &Correspondences,
        start: &HomogeneousPose,
        fit: &Fit,
    ) -> Result<Option<Fit>> {
        // In thresholds. Even before its final refinement, a rival fits nearly all inliers this well.
        const RIVAL_RADIUS: f64 = 2.0;
        const MIN_RIVAL_FRACTION: f64 = 0.8;
        let centers = correspondences.find_dominant_centers(fit);
        let get_direction =
            |model: &HomogeneousPose| unit(model.compute_camera_pose(centers).translation);
        let direction = get_direction(&HomogeneousPose::from_values(&fit.model));
        let is_distinct = |model: &HomogeneousPose| {
            dot(get_direction(model), direction) < CENTRAL_BASELINE_AGREEMENT
        };
        // A sample of the inliers rules out most starts.
        let inliers = fit.sample_inliers(SUBSAMPLE_SIZE / 2);
        let (start, rival_count) = self.problem.with_subset(&inliers, |subset| -> Result<_> {
            let estimator = &*subset.make_estimator()?;
            let refined = refine_widely(self.context, estimator, start, fit)?;
            let parameters = estimator
                .normalize_model(&refined.to_values())
                .unwrap_or_default();
            let radius = RIVAL_RADIUS * fit.threshold;
            let tolerance = radius / estimator.get_properties().residual_unit;
            let residuals = Dataset::load(self.context, estimator)?.compute_residuals(
                self.context,
                estimator,
                &parameters,
                tolerance,
            )?;
            Ok((
                refined,
                residuals
                    .iter()
                    .filter(|&&residual| residual <= radius)
                    .count(),
            ))
        })?;
        if !is_distinct(&start) || (rival_count as f64) < MIN_RIVAL_FRACTION * inliers.len() as f64
        {
            return Ok(None);
        }
        let Some(refit) = self.refit_from(&start, fit)? else {
            return Ok(None);
        };
        let refit =
            (self.refit_typical_parallax(estimator, correspondences, &refit)?).unwrap_or(refit);
        Ok(is_distinct(&HomogeneousPose::from_values(&refit.model)).then_some(refit))
    }

    /// Samples without any parallax are degenerate for the solver, as those of a rig at rest are.
    fn recover_from_failure(
        &self,
        fit: Fit,
        sample: impl Fn() -> Correspondences,
    ) -> Result<Estimate> {
        if fit.status != Status::TooFew && fit.iterations > 0 {
            let correspondences = sample();
            let central =
                estimate_central_motion(self.context, &correspondences, None, self.options)?;
            if central.configuration == Some(Configuration::Rotation)
                && let Some(pose) = get_poses(&central).first()
                && let Some(refit) =
                    self.refit_from(&HomogeneousPose::from_direction(*pose), &fit)?
            {
                let test =
                    ScaleTest::run(&*self.problem.make_estimator()?, &correspondences, &refit);
                return self.describe_without_scale(refit, None, &correspondences, &test);
            }
        }
        Ok(Estimate::from_fit(fit))
    }

    /// The translation is then the direction of the dominant pair's baseline, or zero. A mean over
    /// the pairs may be the baseline of none. `alternative` is a plane's other motion.
    fn describe_without_scale(
        &self,
        mut fit: Fit,
        alternative: Option<&Fit>,
        correspondences: &Correspondences,
        test: &ScaleTest,
    ) -> Result<Estimate> {
        let (baseline, agreement) = correspondences.compute_baseline_and_agreement(&fit);
        let pose = Pose {
            rotation: matrix(&fit.model),
            translation: baseline,
        };
        let start = Some(HomogeneousPose::from_direction(pose).pose);
        let central = estimate_central_motion(self.context, correspondences, start, self.options)?;
        let (mut poses, mut configuration) = (vec![pose], Configuration::General);
        let central_poses = get_poses(&central);
        let is_opposed = |other: &Pose| dot(other.translation, central_poses[0].translation) < 0.0;
        // Where baselines disagree, one origin for all rays explains only some of the inliers.
        let may_be_rotation = !correspondences.has_parallax(&fit, 2.0);
        if may_be_rotation && central.configuration == Some(Configuration::Rotation) {
            (poses, configuration) = (central_poses, Configuration::Rotation);
        } else if may_be_rotation && central_poses.iter().any(is_opposed) {
            // The data allows opposed translations, and so zero between them.
            poses = vec![Pose::from_rotation(pose.rotation)];
            configuration = Configuration::Rotation;
        } else if agreement < MIN_BASELINE_AGREEMENT {
            fit.reject(Status::Degenerate, self.problem.point_count());
            return Ok(Estimate {
                degeneracy: Degeneracy::Scale,
                ..Estimate::from_fit(fit)
            });
        } else if agreement > CENTRAL_BASELINE_AGREEMENT
            && let Some(central_configuration) = central.configuration
        {
            (poses, configuration) = (central_poses, central_configuration);
            // The first is this fit's minimum again, unless a better one was found.
            if dot(poses[0].translation, pose.translation) > CENTRAL_BASELINE_AGREEMENT {
                poses[0] = pose;
            } else if let Some(refit) =
                self.refit_from(&HomogeneousPose::from_direction(poses[0]), &fit)?
            {
                fit = refit;
            }
        }
        if let Some(other) = alternative.filter(|_| configuration != Configuration::Rotation) {
            let (translation, _) = correspondences.compute_baseline_and_agreement(other);
            if (poses.iter())
                .all(|pose| dot(pose.translation, translation) < CENTRAL_BASELINE_AGREEMENT)
            {
                poses.push(Pose {
                    rotation: matrix(&other.model),
                    translation,
                });
                configuration = Configuration::Planar;
            }
        }
        let covariance = test.get_rotation_covariance().include_poses(&poses);
        Ok(Estimate {
            model: Some(ModelEstimate::from_poses(&poses)),
            covariance: self.request.covariance.then_some(covariance),
            configuration: Some(configuration),
            has_metric_scale: Some(false),
            parallax_degrees: Some(correspondences.compute_parallax_degrees(&fit)),
            ..Estimate::from_fit(fit)
        })
    }
}

fn get_poses(estimate: &Estimate) -> Vec<Pose> {
    let poses = estimate.model.iter().flat_map(|model| &model.poses);
    poses.map(Matrix::to_pose).collect()
}
