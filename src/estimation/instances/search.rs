//! A local search over sets of instances. The engine proposes models; the mixture's score decides.

use std::time::Instant;

use super::labeling::{Instance, Label, Labeling, OUTLIER, compute_label_entropy};
use super::mixture::Mixture;
use crate::error::Result;
use crate::estimation::curved_shape::fit_among_flats;
use crate::estimation::shape::{ShapeFit, fit_shape};
use crate::models::Problem;
use crate::ransac::config::CONFIG;
use crate::ransac::data::finite::with_subset_options;
use crate::ransac::{DataKind, Fit, Options, Status};
use crate::runtime::Context;

/// In nats. Smaller gains come from relabeling alone, and would let the search cycle.
const MIN_SCORE_GAIN: f64 = 1.0;
/// Over the engine's initial threshold: the noise above which an instance may be a band through
/// clutter, or through many small instances.
const COARSE_NOISE_RATIO: f64 = 0.25;

pub struct Proposal {
    pub instance: Instance,
    pub inliers: Vec<u32>,
}

pub struct Search<'a> {
    pub mixture: &'a Mixture<'a>,
    pub problem: Problem<'a>,
    pub options: &'a Options<'a>,
    pub labeling: Labeling,
    pub iterations: u64,
    pub confidence: f64,
    /// By data point: whether it is within the noise of an instance whose threshold is under that
    /// noise. Such points would make parallel layers.
    is_in_noise: Vec<bool>,
    deadline: Option<Instant>,
    last_id: u64,
}

impl<'a> Search<'a> {
    pub fn new(mixture: &'a Mixture, problem: Problem<'a>, options: &'a Options) -> Self {
        Self {
            mixture,
            problem,
            options,
            labeling: Labeling::from_likelihoods(Vec::new(), mixture.table.len()),
            iterations: 0,
            confidence: 0.0,
            is_in_noise: vec![false; mixture.table.len()],
            deadline: options.compute_deadline(),
            last_id: 0,
        }
    }

    /// This search, with its instances, on another subset of the data points.
    pub fn transfer_to(self, mixture: &'a Mixture) -> Result<Self> {
        let instances = (self.labeling.instances.iter())
            .map(|instance| mixture.evaluate_instance(instance))
            .collect::<Result<_>>()?;
        let mut labeling = Labeling::from_likelihoods(instances, mixture.table.len());
        mixture.optimize_labeling(&mut labeling, 0, 1)?;
        Ok(Self {
            mixture,
            labeling,
            is_in_noise: vec![false; mixture.table.len()],
            ..self
        })
    }

    pub fn is_past_deadline(&self) -> bool {
        (self.deadline).is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// For a short fit with no significance test.
    pub fn make_refit_options(&self, max_iterations: u64) -> Options<'a> {
        Options {
            threshold: self.options.threshold,
            max_iterations: Some(max_iterations),
            max_false_alarms: f64::INFINITY,
            seed: self.options.seed,
            ..Options::default()
        }
    }

    /// For the search of one more instance.
    pub fn make_proposal_options(&self) -> Options<'a> {
        Options {
            pairs: None,
            min_inliers: 0,
            ..self.options.with_deadline(self.deadline)
        }
    }

    /// Runs `task` on some of the mixture's data points. `options` are for all the caller's.
    fn with_points<T>(
        &self,
        points: &[u32],
        options: &Options,
        task: impl Fn(Problem, &Options) -> T,
    ) -> T {
        let get_index = |&point: &u32| self.mixture.indices[point as usize] as usize;
        let indices: Vec<usize> = points.iter().map(get_index).collect();
        self.problem.with_subset(&indices, |subset| {
            with_subset_options(options, &indices, |options| task(subset, options))
        })
    }

    /// Runs the engine once on `points`.
    pub fn fit_points(&self, context: &Context, points: &[u32], options: &Options) -> Result<Fit> {
        self.with_points(points, options, |subset, options| {
            match options.max_false_alarms.is_finite() {
                true => fit_among_flats(context, subset, options),
                false => subset.fit(context, options),
            }
        })
    }

    /// With no threshold, the engine accepts a noisy shape only if it holds most data points, which
    /// one of several cannot. So a rejected fit is repeated with `threshold`, which is normalized.
    /// With the caller's threshold, it is repeated without, as for a single shape.
    pub fn fit_with_fallback(
        &self,
        points: &[u32],
        options: &Options,
        threshold: f64,
    ) -> Result<ShapeFit> {
        let (context, properties) = (&self.mixture.context, &self.mixture.properties);
        let is_shape = properties.data_kind == DataKind::Points;
        if is_shape && options.threshold.is_some() && options.max_false_alarms.is_finite() {
            return self.with_points(points, options, |subset, options| {
                fit_shape(context, subset, options)
            });
        }
        let fit = self.fit_points(context, points, options)?;
        let has_fallback = is_shape && options.threshold.is_none();
        if fit.status != Status::NoConsensus || !has_fallback || self.is_past_deadline() {
            return Ok(fit.into());
        }
        let options = Options {
            threshold: Some(threshold * properties.residual_unit),
            ..*options
        };
        Ok(self.fit_points(context, points, &options)?.into())
    }

    /// Runs the engine in the frame of some adjacent data points. Each disjoint neighborhood of that
    /// size adds its false alarms.
    pub fn fit_neighborhood(&self, points: &[u32], options: &Options) -> Result<Fit> {
        let neighborhood_count = self.mixture.table.len() as f64 / points.len() as f64;
        let options = Options {
            max_false_alarms: options.max_false_alarms / neighborhood_count,
            ..*options
        };
        let mut fit = self.fit_points(&self.mixture.context, points, &options)?;
        fit.log10_false_alarms += neighborhood_count.log10();
        Ok(fit)
    }

    pub fn is_coarse(&self, instance: &Instance) -> bool {
        let initial_threshold = self.mixture.properties.tuning.initial_threshold;
        self.options.threshold.is_none() && instance.noise > COARSE_NOISE_RATIO * initial_threshold
    }

    /// Whether `points` are mostly those of an instance whose threshold is under its noise.
    pub fn is_within_noise(&self, points: &[u32]) -> bool {
        let is_in_noise = |&&point: &&u32| self.is_in_noise[point as usize];
        2 * points.iter().filter(is_in_noise).count() > points.len()
    }

    /// The data points whose label satisfies `predicate`, and that a new instance may consist of.
    pub fn select_candidates(&self, predicate: impl Fn(Label) -> bool) -> Vec<u32> {
        let mut points = self.labeling.select_points(predicate);
        points.retain(|&point| !self.is_in_noise[point as usize]);
        points
    }

    /// `fit` is that of `points`.
    pub fn make_proposal(&self, points: &[u32], fit: &Fit) -> Result<Option<Proposal>> {
        let normalize = || self.mixture.estimator.normalize_model(&fit.model);
        let Some(parameters) = (fit.status == Status::Ok).then(normalize).flatten() else {
            return Ok(None);
        };
        let inliers: Vec<u32> = fit.iter_inliers().map(|index| points[index]).collect();
        let instance = self.mixture.make_instance(0, parameters, &inliers)?;
        Ok(Some(Proposal { instance, inliers }))
    }

    /// Sequential RANSAC on the outliers.
    pub fn add_instances(&mut self, max_instances: usize) -> Result<()> {
        let (mut is_rejected, mut rejected_count) = (vec![false; self.mixture.table.len()], 0);
        while self.labeling.instances.len() < max_instances
            && rejected_count < CONFIG.max_rejected_proposals
        {
            let mut outliers = self.select_candidates(|label| label == OUTLIER);
            outliers.retain(|&point| !is_rejected[point as usize]);
            let options = self.make_proposal_options();
            let ShapeFit { fit, coarse } =
                self.fit_with_fallback(&outliers, &options, CONFIG.fallback_threshold)?;
            self.iterations += fit.iterations;
            let Some(proposal) = self.make_proposal(&outliers, &fit)? else {
                break;
            };
            self.confidence = fit.confidence;
            if self.try_replacement(&[], std::slice::from_ref(&proposal))? {
                for index in coarse.iter().flat_map(Fit::iter_inliers) {
                    self.is_in_noise[outliers[index] as usize] = true;
                }
            } else {
                for &point in &proposal.inliers {
                    is_rejected[point as usize] = true;
                }
                rejected_count += 1;
            }
            if self.is_past_deadline() {
                break;
            }
        }
        Ok(())
    }

    /// The labeling with `proposals` in place of the instances at the ascending indices `removed`.
    pub fn make_replacement(&mut self, removed: &[usize], proposals: &[Proposal]) -> Labeling {
        let mut trial = self.labeling.clone();
        for &index in removed.iter().rev() {
            trial.remove_instance(index);
        }
        for proposal in proposals {
            self.last_id += 1;
            trial.instances.push(Instance {
                id: self.last_id,
                ..proposal.instance.clone()
            });
            for &point in &proposal.inliers {
                trial.labels[point as usize] = trial.instances.len() as Label;
            }
        }
        trial
    }

    /// Applies [`Self::make_replacement`], if that raises the score.
    pub fn try_replacement(&mut self, removed: &[usize], proposals: &[Proposal]) -> Result<bool> {
        let (mixture, mut trial) = (self.mixture, self.make_replacement(removed, proposals));
        let first_new = trial.instances.len() - proposals.len();
        let round_count = match proposals {
            [] => 0,
            _ => CONFIG.proposal_round_count,
        };
        mixture.optimize_labeling(&mut trial, first_new, round_count)?;
        let old_counts = self.labeling.count_labels();
        let new_counts = trial.count_labels().split_off(first_new + 1);
        let entropy_increase = compute_label_entropy(new_counts.iter().copied())
            - compute_label_entropy(removed.iter().map(|&index| old_counts[index + 1]));
        let penalized_score = trial.score - mixture.tuning.split_penalty * entropy_increase;
        if penalized_score <= self.labeling.score + MIN_SCORE_GAIN
            || (new_counts.iter()).any(|&count| count <= mixture.properties.sample_size)
            || (first_new..trial.instances.len())
                .any(|index| self.has_excessive_noise(&trial, index))
        {
            return Ok(false);
        }
        mixture.optimize_labeling(&mut trial, 0, 1)?;
        self.labeling = trial;
        Ok(true)
    }

    /// Whether most inliers belong to far less noisy instances. Real outliers are not uniform, so
    /// some model with a large noise scale fits them.
    pub fn has_excessive_noise(&self, labeling: &Labeling, index: usize) -> bool {
        let noise = labeling.instances[index].noise;
        let max_ratio = match self.mixture.properties.data_kind {
            DataKind::Points => CONFIG.max_shape_noise_ratio,
            _ => CONFIG.max_match_noise_ratio,
        };
        let (mut precise_count, mut total_count) = (0, 0);
        for (other, count) in labeling.instances.iter().zip(&labeling.count_labels()[1..]) {
            precise_count += count * usize::from(max_ratio * other.noise < noise);
            total_count += count;
        }
        noise > self.mixture.properties.tuning.initial_threshold && 2 * precise_count > total_count
    }
}
