//! The steps of one fit, decided once from the options and the kind of data.

use super::config::{CONFIG, get_affine_2d_tuning};
use super::model::{DataKind, ModelProperties};
use super::options::{Method, Options};
use crate::error::{Error, Result};

/// Nistér's number of hypotheses.
const DEFAULT_PREEMPTIVE_ITERATIONS: u64 = 500;
/// The preemptive method stores every hypothesis: up to 170 MB.
const MAX_PREEMPTIVE_ITERATIONS: u64 = 200_000;

/// How the best hypothesis of a batch is selected.
#[derive(Clone, Copy, PartialEq)]
pub enum Scoring {
    /// MSAC on doubling subsets, with a bail-out test (Capel 2005; cf. SPRT).
    BailOut,
    /// MSAC on all hypotheses at once, which are halved block by block (Nistér 2003).
    Halving,
    /// The inlier count on all data points, with no local optimization (Fischler and Bolles 1981).
    InlierCount,
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub scoring: Scoring,
    /// The caller's threshold, normalized.
    pub given_threshold: Option<f64>,
    pub initial_threshold: f64,
    /// Of noise and thresholds: 1, unless the data is elongated.
    pub length_scale: f64,
    pub max_iterations: u64,
    /// The data points that the working set holds before it is subsampled.
    pub working_set_size: usize,
    /// Whether this is a pre-search on a subsample, which need not be conclusive.
    pub is_subsample_pass: bool,
    pub min_point_count: usize,
    /// A model with fewer inliers among the sampled data points need not be searched for.
    pub min_inlier_ratio: f64,
    /// A structure among the outliers is searched for if it could have this fraction of the inliers.
    pub min_competitor_ratio: f64,
    /// The most uniform samples of that search, in batches.
    pub competitor_batch_count: usize,
    /// The thresholds at which a finer scale is searched for, and the samples at each.
    pub finer_search_count: usize,
    pub finer_iterations: u64,
    /// A consensus with less noise is as fine as keypoints are. Its residuals are a mixture of
    /// scales, like the keypoints' sizes, so a finer scale needs stronger evidence.
    pub min_coarse_noise: f64,
    /// Down to this noise, it may still be a compromise between two structures.
    pub min_mixture_noise: f64,
    /// More noise than this is rarer than outliers near their model are, even if it looks Gaussian.
    pub max_plausible_noise: f64,
    /// A consensus with more noise is not what this search is for.
    pub max_noise: f64,
    pub residual_margin: f64,
    /// Of a lattice that only part of the data lies on; zero unless a first fit has found one.
    pub lattice_step: f64,
    pub majority_widening_rate: f64,
    /// Whether a search that found nothing significant is repeated with `weights_by_density`.
    pub has_density_pass: bool,
    /// Whether points are weighted so that a cluster counts as one of them.
    pub weights_by_density: bool,
    /// Infinite if the caller accepts the best model, however weak.
    pub max_false_alarms: f64,
    pub removes_placeholders: bool,
    pub searches_subsample: bool,
    pub ranks_by_coherence: bool,
    /// An epipolar band admits outliers from anywhere along it, and the farthest have the most
    /// leverage, so correspondences are weighted by their spatial coherence.
    pub weights_by_coherence: bool,
    /// Scans match many points to one, which surround its true partner. The last refinement
    /// averages them, rather than count them as one.
    pub has_near_misses: bool,
    /// Whether the search's threshold follows the estimated noise scale.
    pub adapts_threshold: bool,
    /// Whether the model is optimized again at the scale of its noise.
    pub optimizes_locally: bool,
    /// With at most this fraction of outliers, the final refinement alone does that.
    pub max_easy_outlier_ratio: f64,
    pub runs_inner_ransac: bool,
    /// False if the caller's initial model is only validated.
    pub refines: bool,
}

impl Plan {
    pub fn new(
        properties: &ModelProperties,
        options: &Options,
        point_count: usize,
    ) -> Result<Self> {
        let (tuning, refines) = (&properties.tuning, !options.keep_initial);
        let (scoring, default_iterations) = match options.method {
            Method::Auto => (Scoring::BailOut, tuning.default_max_iterations),
            Method::Classic => (Scoring::InlierCount, tuning.default_max_iterations),
            Method::Preemptive => (Scoring::Halving, DEFAULT_PREEMPTIVE_ITERATIONS),
        };
        let max_iterations = match refines {
            true => options.max_iterations.unwrap_or(default_iterations),
            false => 0,
        };
        if scoring == Scoring::Halving && max_iterations > MAX_PREEMPTIVE_ITERATIONS {
            return Err(Error::Invalid(format!(
                "max_iterations must be at most {MAX_PREEMPTIVE_ITERATIONS} for method='preemptive', which stores every hypothesis; got {max_iterations}"
            )));
        }
        let is_auto = options.method == Method::Auto;
        let has_matches = properties.data_kind != DataKind::Points;
        let is_epipolar = has_matches && properties.residual_dimensions == 1;
        let given_threshold = (options.threshold).map(|given| given / properties.residual_unit);
        let validates = options.max_false_alarms.is_finite();
        let has_guidance =
            options.scores.is_some() || options.sample_from.is_some() || options.initial.is_some();
        let optimizes_locally = refines && scoring != Scoring::InlierCount;
        // In elongated data, noise relates to the short axis rather than the long one.
        let length_scale =
            (properties.aspect_ratio / CONFIG.min_aspect_ratio).clamp(properties.min_noise, 1.0);
        // Rounding alone gives residuals of most of a step.
        let default_threshold =
            (length_scale * tuning.initial_threshold).max(0.75 * properties.grid_step);
        let estimates_threshold = is_auto && max_iterations > 0 && given_threshold.is_none();
        let ends_by_confidence = options.enough_inliers.is_none() && max_iterations > 0;
        // The noise of points has no typical scale, as their axes need not share a unit.
        let min_coarse_noise = match has_matches {
            true => {
                CONFIG.min_coarse_noise_ratio
                    * length_scale
                    * tuning
                        .initial_threshold
                        .max(get_affine_2d_tuning().initial_threshold / 2.0)
            }
            false => 0.0,
        };
        Ok(Self {
            scoring,
            given_threshold,
            initial_threshold: given_threshold.unwrap_or(default_threshold),
            length_scale,
            max_iterations,
            working_set_size: tuning.working_set_size,
            is_subsample_pass: false,
            // Any minimal sample fits some model, so validation needs one more data point.
            min_point_count: properties.sample_size + usize::from(validates),
            min_inlier_ratio: options.min_inliers as f64 / point_count as f64,
            min_competitor_ratio: if is_auto && ends_by_confidence {
                1.0
            } else {
                f64::INFINITY
            },
            // In an image, spatial coherence ranks a larger structure first.
            competitor_batch_count: match options.scores.is_some()
                && matches!(properties.data_kind, DataKind::Points | DataKind::Matches3d)
            {
                true => CONFIG.incoherent_competitor_batch_count,
                false => CONFIG.competitor_batch_count,
            },
            // It follows the short axis of elongated matches. That of points may be only their noise.
            max_plausible_noise: tuning.initial_threshold
                * if has_matches {
                    (2.0 * properties.aspect_ratio).min(1.0)
                } else {
                    1.0
                },
            min_coarse_noise,
            // An epipolar search has a threshold at the scale of keypoints already.
            min_mixture_noise: match properties.residual_dimensions {
                1 => min_coarse_noise,
                _ => CONFIG.min_mixture_noise_ratio * min_coarse_noise,
            },
            finer_search_count: match (has_matches, tuning.has_cheap_samples) {
                _ if !estimates_threshold => 0,
                (true, _) => 1,
                (false, true) => 2,
                (false, false) => tuning.splits_mixed_residuals.into(),
            },
            finer_iterations: (tuning.batch_size
                * if has_matches {
                    CONFIG.finer_match_batch_count
                } else {
                    CONFIG.finer_batch_count
                }) as u64,
            max_noise: f64::INFINITY,
            lattice_step: 0.0,
            weights_by_density: false,
            has_density_pass: (estimates_threshold || has_matches && is_auto && refines)
                && options.max_iterations.is_none()
                && properties.source.dimensions > 0,
            residual_margin: CONFIG.residual_margin.min(tuning.initial_threshold / 5.0)
                * length_scale,
            majority_widening_rate: if has_matches {
                CONFIG.majority_widening_rate
            } else {
                f64::INFINITY
            },
            max_false_alarms: options.max_false_alarms,
            removes_placeholders: is_auto,
            searches_subsample: is_auto && tuning.has_cheap_samples && validates && !has_guidance,
            ranks_by_coherence: is_auto,

            weights_by_coherence: is_auto && is_epipolar,
            has_near_misses: estimates_threshold && properties.data_kind == DataKind::Matches3d,
            adapts_threshold: optimizes_locally && given_threshold.is_none(),
            optimizes_locally,
            // A pose has several minima even without outliers: distant points leave its translation free.
            max_easy_outlier_ratio: match is_epipolar
                || properties.data_kind == DataKind::Matches2d3d
            {
                true => 0.0,
                false => CONFIG.max_easy_outlier_ratio,
            },
            runs_inner_ransac: is_auto && max_iterations > 0,
            refines,
        })
    }

    /// This plan, after a pre-search on a subsample if that applies and at least halves the data.
    /// Where samples are cheap, a large structure with no competitor is as evident in a subsample.
    pub fn iter_passes(
        self,
        properties: &ModelProperties,
        point_count: usize,
    ) -> impl Iterator<Item = Self> + use<> {
        let max_iterations = (CONFIG.subsample_batch_count * properties.tuning.batch_size) as u64;
        let subsample = Self {
            working_set_size: CONFIG.subsample_size,
            is_subsample_pass: true,
            max_iterations: self.max_iterations.min(max_iterations),
            min_inlier_ratio: self.min_inlier_ratio.max(CONFIG.min_subsample_inlier_ratio),
            min_competitor_ratio: CONFIG.competitor_inlier_ratio,
            ..self
        };
        let applies = self.searches_subsample && point_count >= 2 * CONFIG.subsample_size;
        // Clusters and dense outliers outscore a small shape at the initial threshold.
        let density_pass = Self {
            weights_by_density: true,
            ranks_by_coherence: false,
            weights_by_coherence: false,
            ..self
        };
        let shape_density_pass = Self {
            initial_threshold: (CONFIG.density_pass_threshold_ratio * self.initial_threshold)
                .max(0.75 * properties.grid_step),
            max_iterations: self.finer_iterations,
            adapts_threshold: false,
            ..density_pass
        };
        let density_pass = match properties.data_kind {
            DataKind::Points => shape_density_pass,
            _ => density_pass,
        };
        [
            applies.then_some(subsample),
            Some(self),
            self.has_density_pass.then_some(density_pass),
        ]
        .into_iter()
        .flatten()
    }
}
