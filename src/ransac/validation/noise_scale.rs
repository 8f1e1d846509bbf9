//! The noise scale of a model, from the distribution of its residuals.
//!
//! The consensus set lies within the radius that is most significant against the background model (cf.
//! AC-RANSAC, Moisan et al. 2012). Outliers are often near the model too, as in a tracker's window, so
//! that set may hold a finer one.
//! The noise is that of the finest scale that stands out from the residuals just beyond it.

use std::f64::consts::SQRT_2;

use super::background::{BackgroundModel, OutlierDensities};
use super::histogram::{
    BIN_COUNT, BINS_PER_OCTAVE, RADII, ResidualHistogram, compute_volume, find_bin,
};
use crate::error::Result;
use crate::linalg::probability::{compute_log_binomial_tail, compute_log_choose};
use crate::ransac::config::CONFIG;
use crate::ransac::context::EstimationContext;
use crate::refine::Parameters;

/// Quantiles of the χ distribution, by the residual's dimensions less one.
const CHI_MEDIAN: [f64; 3] = [0.6745, 1.1774, 1.5382];
const CHI_99_PERCENT: [f64; 3] = [2.6, 3.0, 3.4];
const CHI_9999_PERCENT: [f64; 3] = [3.9, 4.3, 4.6];
const CHI_QUANTILES: [(f64, [f64; 3]); 3] = [
    (0.15, [0.189, 0.570, 0.893]),
    (0.80, [1.282, 1.794, 2.154]),
    (0.95, [1.960, 2.448, 2.795]),
];
/// The standard normal density at zero, times the volume of the unit ball.
const GAUSSIAN_PEAK: [f64; 3] = [0.798, 0.5, 0.266];
/// The standard deviation of rounding, in steps: 1/√12.
const ROUNDING_STD_DEV: f64 = 0.2887;
/// With fewer residuals, the test of `has_gaussian_quantiles` has next to no power.
const MIN_NORMALITY_COUNT: f64 = 16.0;

pub struct ResidualStatistics {
    /// Of each data point of the working set.
    pub squared_residuals: Vec<f32>,
    /// The standard deviation of one component of an inlier's residual.
    pub noise: f64,
    /// The automatic inlier threshold.
    pub threshold: f64,
    /// The radius of the consensus, with the tail of its noise.
    pub radius: f64,
    /// The weight of the data points within `radius`.
    pub support: f64,
    /// From 0 where the residuals are as Gaussian as `noise` says, to 1 where many lie beyond.
    pub tail_weight: f64,
    pub(super) histogram: ResidualHistogram,
    pub(super) background: OutlierDensities,
    /// Of the radii that were tried.
    pub(super) last_bin: usize,
    dimensions: usize,
}

impl ResidualStatistics {
    /// `tolerance` is the size of an inlier's residual, as far as it is known.
    pub fn measure(
        context: &EstimationContext,
        background: &BackgroundModel,
        parameters: &Parameters,
        tolerance: f64,
    ) -> Result<Self> {
        let squared_residuals = context.compute_squared_residuals(parameters, tolerance)?;
        let weights = context.working_set.multiplicity_weights.iter().copied();
        let histogram = ResidualHistogram::new(squared_residuals.iter().copied().zip(weights));
        let background =
            background.measure_densities(context, parameters, tolerance, &histogram)?;
        let estimator = NoiseScaleEstimator {
            context,
            histogram: &histogram,
            background: &background,
            dimensions: context.properties.residual_dimensions,
        };
        let (consensus_bin, last_bin) = estimator.find_consensus(tolerance);
        let consensus_noise = estimator.estimate_consensus_noise(consensus_bin);
        let is_keypoint_scale = consensus_noise < context.plan.min_coarse_noise;
        let select_noise = |min_radius: f64| {
            // The consensus has more data points, so it measures a single scale better than its core
            // does. Gaussian residuals have a slightly finer core by chance.
            (estimator.find_finest_scale(min_radius, consensus_bin, is_keypoint_scale))
                .filter(|&finest| finest < CONFIG.max_core_noise_ratio * consensus_noise)
                .filter(|&finest| {
                    finest < CONFIG.min_chance_core_ratio * consensus_noise
                        || histogram.counts[consensus_bin] < MIN_NORMALITY_COUNT
                        || !has_gaussian_quantiles(
                            &histogram,
                            consensus_noise,
                            estimator.dimensions,
                        )
                })
                .unwrap_or(consensus_noise)
        };
        let mut noise = select_noise(0.0);
        let rounding_noise = estimator.find_rounding_noise(noise);
        if rounding_noise > 0.0 {
            // The exact hits are no scale of their own, so the core must hold their neighbors too.
            noise = select_noise(1.5 * background.grid_step);
        }
        let noise = noise.max(rounding_noise).max(context.properties.min_noise);
        let radius_bin = estimator.find_end_of_tail(noise, consensus_bin, is_keypoint_scale);
        let support = histogram.counts[radius_bin];
        // Where the tail fills the consensus, the finest scale was only that tail's core.
        let threshold = match radius_bin >= consensus_bin {
            true => estimator.select_threshold(noise.max(consensus_noise), radius_bin),
            false => estimator.select_threshold(noise, radius_bin),
        };
        Ok(Self {
            tail_weight: estimator.measure_tail_weight(noise, support),
            dimensions: estimator.dimensions,
            radius: RADII[radius_bin],
            squared_residuals,
            noise,
            threshold,
            support,
            histogram,
            background,
            last_bin,
        })
    }

    pub fn get_inlier_ratio(&self) -> f64 {
        self.support / self.histogram.get_total()
    }

    /// The residuals from one to two thresholds, over those within one.
    pub fn compute_shell_ratio(&self) -> f64 {
        self.histogram.count_within(2.0 * self.threshold)
            / self.histogram.count_within(self.threshold)
            - 1.0
    }

    pub fn get_grid_step(&self) -> f64 {
        self.background.grid_step
    }

    /// Whether a search among the few Gaussian inliers of `coarse` would find so precise a subset by
    /// chance. In a larger sample, [`Self::is_gaussian`] overlooks deviations that are significant.
    pub fn is_chance_subset_of(&self, coarse: &Self, sample_size: f64) -> bool {
        let radius = CHI_99_PERCENT[self.dimensions - 1] * self.noise;
        let probability = GAUSSIAN_PEAK[self.dimensions - 1]
            * compute_volume(radius / coarse.noise, self.dimensions);
        let hits = self.histogram.count_within(radius).min(coarse.support);
        let log_false_alarms = compute_log_choose(coarse.support, sample_size)
            + compute_log_binomial_tail(
                hits - sample_size,
                coarse.support - sample_size,
                probability,
            );
        coarse.support <= CONFIG.normality_sample_size
            && coarse.is_gaussian()
            && log_false_alarms > CONFIG.finer_scale_log_false_alarms
    }

    /// Whether the inliers' residuals, less their local background, have the quantiles of Gaussian noise.
    pub fn is_gaussian(&self) -> bool {
        has_gaussian_quantiles(&self.histogram, self.noise, self.dimensions)
    }
}

fn has_gaussian_quantiles(histogram: &ResidualHistogram, noise: f64, dimensions: usize) -> bool {
    let core_radius = CHI_99_PERCENT[dimensions - 1] * noise;
    let density = measure_local_density(histogram, core_radius, dimensions);
    let count_excess =
        |radius: f64| histogram.count_within(radius) - density * compute_volume(radius, dimensions);
    // This radius holds 99.9% of Gaussian residuals.
    let count = count_excess(1.25 * core_radius);
    // A larger sample would reject harmless deviations.
    let sample_size = (count * count / histogram.count_within(2.0 * core_radius))
        .min(CONFIG.normality_sample_size);
    CHI_QUANTILES.iter().all(|&(probability, quantiles)| {
        let fraction = count_excess(quantiles[dimensions - 1] * noise) / count;
        let std_dev = (probability * (1.0 - probability) / sample_size).sqrt();
        (fraction - probability).abs() < CONFIG.normality_std_devs * std_dev
    })
}

/// The residuals per unit volume from 1.5 to 4 times the 99% radius, where no Gaussian ones are.
fn measure_local_density(
    histogram: &ResidualHistogram,
    core_radius: f64,
    dimensions: usize,
) -> f64 {
    let [inner, outer] =
        [CONFIG.shell_inner_radius, CONFIG.shell_outer_radius].map(|factor| factor * core_radius);
    let count =
        histogram.count_within(outer) - histogram.count_within(inner) - CONFIG.shell_allowance;
    count.max(0.0) / (compute_volume(outer, dimensions) - compute_volume(inner, dimensions))
}

struct NoiseScaleEstimator<'a> {
    context: &'a EstimationContext<'a>,
    histogram: &'a ResidualHistogram,
    background: &'a OutlierDensities,
    dimensions: usize,
}

impl NoiseScaleEstimator<'_> {
    /// The bin within which residuals stand out most from the background, and the last bin tried.
    fn find_consensus(&self, tolerance: f64) -> (usize, usize) {
        let plan = &self.context.plan;
        let get_probability = |bin| self.background.compute_probability(bin, 0.0);
        let max_bin = plan
            .given_threshold
            .map_or(BIN_COUNT, find_bin)
            .min(BIN_COUNT - 2);
        let last_bin = (1..=max_bin)
            .take_while(|&bin| get_probability(bin) < CONFIG.max_consensus_probability)
            .last()
            .unwrap_or(0);
        let best_bin = self.find_most_significant_bin(last_bin, tolerance);
        // A diffuse consensus of a minority is an inaccurate model of something else.
        let is_minority =
            self.histogram.counts[best_bin] <= CONFIG.majority_ratio * self.histogram.get_total();
        if plan.given_threshold.is_none()
            && is_minority
            && get_probability(best_bin) > CONFIG.diffuse_probability
        {
            let last_bin = last_bin.min(find_bin(2.0 * plan.initial_threshold));
            return (
                self.find_most_significant_bin(last_bin, tolerance),
                last_bin,
            );
        }
        (best_bin, last_bin)
    }

    fn find_most_significant_bin(&self, last_bin: usize, tolerance: f64) -> usize {
        let sample_size = self.context.properties.sample_size as f64;
        let (margin, trials) = (
            self.context.plan.residual_margin,
            self.histogram.get_total() - sample_size,
        );
        let (mut best_bin, mut best_divergence) = (last_bin.min(find_bin(tolerance)), 0.0);
        for bin in self.histogram.iter_occupied_bins(last_bin) {
            let hits = self.histogram.counts[bin] - sample_size;
            let expected = trials * self.background.compute_probability(bin, margin);
            if hits > expected.max(0.0) {
                // Chernoff's bound on the binomial tail ranks the radii as the tail does.
                let misses = (trials - hits).max(1e-9);
                let divergence =
                    hits * (hits / expected).ln() + misses * (misses / (trials - expected)).ln();
                if divergence > best_divergence {
                    (best_bin, best_divergence) = (bin, divergence);
                }
            }
        }
        best_bin
    }

    /// Among dense outliers the consensus ends inside the noise, which is then measured farther out.
    fn estimate_consensus_noise(&self, consensus_bin: usize) -> f64 {
        let noise = self.estimate_noise(consensus_bin, 0.0);
        let core_radius = CHI_99_PERCENT[self.dimensions - 1] * noise;
        let density = measure_local_density(self.histogram, core_radius, self.dimensions);
        let outer_bin = self.find_core_bin(noise) + 1;
        if density == 0.0 || outer_bin <= consensus_bin {
            return noise;
        }
        // The background is uncertain, so the correction is bounded by that of a cut at 1.2 σ.
        self.estimate_noise(outer_bin, density)
            .max(noise)
            .min(1.35 * noise)
    }

    /// From the median of the residuals up to `bin`, less a background of `density` per unit volume.
    fn estimate_noise(&self, bin: usize, density: f64) -> f64 {
        let excess =
            self.histogram.counts[bin] - density * compute_volume(RADII[bin], self.dimensions);
        // The fit has absorbed this many data points' residuals.
        let absorbed = self.context.properties.degrees_of_freedom as f64 / self.dimensions as f64;
        let middle = (excess + absorbed.min(excess - 0.5).max(0.0)) / 2.0;
        self.histogram
            .find_radius_of_excess(middle, density, self.dimensions, bin)
            / CHI_MEDIAN[self.dimensions - 1]
    }

    /// The smallest noise that is self-consistent and significant against its local background: the
    /// residuals from 1 to 2√2 times its 99% radius.
    fn find_finest_scale(
        &self,
        min_radius: f64,
        consensus_bin: usize,
        is_keypoint_scale: bool,
    ) -> Option<f64> {
        const SHELL_BINS: usize = 3 * BINS_PER_OCTAVE / 2;
        let (counts, properties) = (&self.histogram.counts, &self.context.properties);
        let sample_size = properties.sample_size as f64;
        let min_excess = CONFIG.min_finer_scale_ratio * counts[consensus_bin] + sample_size + 2.0;
        let first_bin = counts
            .partition_point(|&count| count < min_excess)
            .max(find_bin(min_radius));
        let (radius_ratio, bias) = match is_keypoint_scale {
            true => (1.0, 1.0),
            false => (CONFIG.core_radius_ratio, CONFIG.core_bias),
        };
        let core_probability = 1.0 / compute_volume(2.0 * SQRT_2, self.dimensions);
        (first_bin..consensus_bin).find_map(|bin| {
            let (core, total) = (counts[bin], self.histogram.count_up_to(bin + SHELL_BINS));
            let expected = (total - core) * core_probability / (1.0 - core_probability);
            let precise_contrast =
                CONFIG.asymptotic_scale_contrast + CONFIG.scale_contrast_std_devs / expected.sqrt();
            let min_contrast = match is_keypoint_scale {
                true => CONFIG.min_finer_scale_contrast,
                false => CONFIG.min_finer_scale_contrast.min(precise_contrast),
            };
            if core - expected < min_excess.max(min_contrast * expected) {
                return None;
            }
            // The errors of keypoints of many sizes fall off steadily; a background does not.
            let count_octave = |octave: usize| {
                self.histogram
                    .count_up_to(bin + (octave + 1) * BINS_PER_OCTAVE)
                    - self.histogram.count_up_to(bin + octave * BINS_PER_OCTAVE)
            };
            if is_keypoint_scale && count_octave(1) < CONFIG.keypoint_tail_decay * count_octave(0) {
                return None;
            }
            let noise =
                self.estimate_noise(bin, expected / compute_volume(RADII[bin], self.dimensions));
            if noise * radius_ratio * CHI_99_PERCENT[self.dimensions - 1] > RADII[bin] {
                return None;
            }
            // A search could have pulled this many into the core by chance. An empty shell may
            // extend, and then counts with all its volume.
            let last_bin = bin + SHELL_BINS;
            let log_false_alarms = [last_bin, consensus_bin.max(last_bin)].map(|outer_bin| {
                let outer_bin = outer_bin.min(BIN_COUNT - 2);
                let probability = compute_volume(RADII[bin] / RADII[outer_bin], self.dimensions);
                let total = counts[outer_bin];
                CONFIG.finer_scale_test_weight * compute_log_choose(total, sample_size)
                    + compute_log_binomial_tail(
                        core - sample_size,
                        total - sample_size,
                        probability,
                    )
            });
            log_false_alarms
                .iter()
                .all(|&value| value < CONFIG.finer_scale_log_false_alarms)
                .then_some(bias * noise)
        })
    }

    /// Rounding makes many residuals exactly equal, which looks like a finer scale. It is one only
    /// if the neighboring grid cells are no fuller than the background; otherwise rounding is noise.
    fn find_rounding_noise(&self, noise: f64) -> f64 {
        let step = self.background.grid_step;
        if noise >= ROUNDING_STD_DEV * step {
            return 0.0;
        }
        let count_within = |steps: f64| self.histogram.count_within(steps * step);
        let get_volume = |steps: f64| compute_volume(steps, self.dimensions);
        // Residuals of one grid step are noise if they exceed, by three standard deviations, the
        // density in the next three steps.
        let neighbors = count_within(1.5) - count_within(0.4);
        let expected = (count_within(4.5) - count_within(1.5))
            * (get_volume(1.5) - get_volume(0.5))
            / (get_volume(4.5) - get_volume(1.5));
        let is_noise = neighbors > expected + 3.0 * (expected + 0.5).sqrt();
        if is_noise {
            ROUNDING_STD_DEV * step
        } else {
            0.0
        }
    }

    /// The counts of a heavy tail fall from octave to octave, where those of a background rise.
    fn find_end_of_tail(&self, noise: f64, consensus_bin: usize, is_keypoint_scale: bool) -> usize {
        let count_octave = |bin: usize| {
            self.histogram.count_up_to(bin + BINS_PER_OCTAVE) - self.histogram.count_up_to(bin)
        };
        let mut bin = self.find_core_bin(noise);
        if bin >= consensus_bin {
            // On a grid, the consensus may be only the exact residuals.
            return if noise <= ROUNDING_STD_DEV * self.background.grid_step {
                bin
            } else {
                consensus_bin
            };
        }
        let max_decay = if is_keypoint_scale {
            CONFIG.keypoint_tail_decay
        } else {
            CONFIG.tail_decay
        };
        while bin < consensus_bin
            && count_octave(bin + BINS_PER_OCTAVE) < max_decay * count_octave(bin)
        {
            bin += BINS_PER_OCTAVE;
        }
        bin.min(consensus_bin)
    }

    /// That of the 99% radius.
    fn find_core_bin(&self, noise: f64) -> usize {
        find_bin(CHI_99_PERCENT[self.dimensions - 1] * noise).min(BIN_COUNT - 2 - BINS_PER_OCTAVE)
    }

    /// It holds all but one in ten thousand Gaussian inliers, and a heavy tail. Among dense outliers it
    /// ends sooner, where they outnumber the inliers.
    fn select_threshold(&self, noise: f64, radius_bin: usize) -> f64 {
        let (dimensions, core_radius) = (self.dimensions, CHI_99_PERCENT[self.dimensions - 1]);
        let peak_density = self.histogram.count_within(core_radius * noise)
            * GAUSSIAN_PEAK[dimensions - 1]
            / compute_volume(noise, dimensions);
        let odds = CONFIG.max_outlier_odds * peak_density
            / measure_local_density(self.histogram, core_radius * noise, dimensions);
        let std_devs = (2.0 * odds.ln()).sqrt().max(core_radius);
        // Student's quantile exceeds the normal one by about this factor.
        let small_sample_correction = 1.0 + 6.0 / self.histogram.counts[radius_bin].max(6.0);
        let threshold =
            std_devs.min(CHI_9999_PERCENT[dimensions - 1]) * small_sample_correction * noise;
        if radius_bin > self.find_core_bin(noise) {
            threshold.max(RADII[radius_bin])
        } else {
            threshold
        }
    }

    fn measure_tail_weight(&self, noise: f64, support: f64) -> f64 {
        const GAUSSIAN_FRACTION: f64 = 0.01;
        let inner = self.find_core_bin(noise);
        let outer = inner + BINS_PER_OCTAVE;
        let [inner_probability, outer_probability] =
            [inner, outer].map(|bin| self.background.compute_probability(bin, 0.0));
        let expected = (outer_probability - inner_probability).max(0.0)
            * (self.histogram.get_total() - support);
        let counts = &self.histogram.counts;
        let fraction = (counts[outer] - counts[inner] - expected) / counts[inner].max(1.0);
        ((fraction - GAUSSIAN_FRACTION) / CONFIG.heavy_tail_fraction).clamp(0.0, 1.0)
    }
}
