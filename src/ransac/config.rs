//! Every tuned value of the engine.
//!
//! Lengths are normalized: 1 is half the extent of the data, about 500 px for a photo. A value that
//! its comment does not derive is empirical; `benches/tune_estimators.py` measures its effect.

use super::model::Tuning;
use crate::refine::Loss;

/// Defines `CONFIG`. With the `tuning` feature, the variable `FASTRANSAC_<NAME>` overrides a value.
macro_rules! define_config {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $value:expr,)*) => {
        pub struct Config {
            $($(#[$doc])* pub $name: $type,)*
        }

        #[cfg(not(feature = "tuning"))]
        pub const CONFIG: Config = Config { $($name: $value,)* };

        #[cfg(feature = "tuning")]
        pub static CONFIG: std::sync::LazyLock<Config> = std::sync::LazyLock::new(|| Config {
            $($name: std::env::var(format!("FASTRANSAC_{}", stringify!($name).to_uppercase()))
                .map_or($value, |text| text.parse().expect(stringify!($name))),)*
        });
    };
}

define_config! {
    // The working set.

    /// A point this many median distances from the median is a sentinel, or at the horizon.
    gross_outlier_distance: f64 = 20.0,

    /// The working set holds this many data points, and one in `subsampling_factor` of the rest. An
    /// inlier ratio of 5% is then measured to 7% of itself, and the set fits the L2 cache.
    working_set_size: usize = 4096,
    /// At this factor, the search grows by less than the passes over all the data do.
    subsampling_factor: usize = 64,
    /// The best-scored data points that join a subsampled working set: half its size.
    top_ranked_count: usize = 2048,
    /// MSAC weights fall linearly with the rank of the caller's score, from 1 to this.
    worst_rank_weight: f32 = 0.6,
    /// A detector lists a point once per dominant orientation, four at most; more are placeholder
    /// rows.
    min_placeholder_multiplicity: u32 = 5,
    /// Those are removed if they are over this fraction of the data, which repays a second pass.
    min_placeholder_fraction: f64 = 0.0625,

    // Spatial coherence.

    /// Under three neighborhoods' worth of correspondences, neighbors carry no information.
    min_coherence_count: usize = 48,
    /// Bounds the time, which is quadratic where correspondences are clustered.
    max_coherence_count: usize = 8192,
    /// A neighborhood's squared radius times the point count: it holds π/4 as many neighbors.
    neighborhood_size: f64 = 20.0,
    /// The MSAC weight of a correspondence that no neighbor supports.
    min_coherence_weight: f32 = 0.08,
    /// The excess of shared neighbors at which that weight reaches 1.
    full_coherence_support: f32 = 3.0,
    /// The pseudo-count of neighbors that keeps isolated correspondences in mid-ranking.
    coherence_prior_count: f32 = 8.0,
    /// Ranking this many correspondences takes as long as one batch of samples.
    coherence_points_per_batch: f64 = 1000.0,

    // Sampling, scoring and termination.

    /// In data that is more elongated than this, the initial threshold follows the short axis.
    min_aspect_ratio: f64 = 0.25,

    /// The smallest PROSAC subset, in data points, unless three samples' worth is more.
    min_prosac_subset_size: usize = 12,
    /// Sampling becomes uniform after this multiple of the model's default `max_iterations`.
    prosac_horizon: u64 = 4,
    /// The bail-out test drops a hypothesis whose partial score trails by this many standard
    /// deviations. A data point adds at most 1, so a score's variance is under its mean.
    bail_out_std_devs: f32 = 1.5,
    /// The blocks of 16 data points that are scored before the first bail-out test of a search.
    first_stage_blocks: usize = 4,
    /// A hypothesis with this fraction of the best minimal score is still optimized locally.
    min_score_ratio: f32 = 0.8,
    /// The search's local optimization uses this many data points per degree of freedom.
    search_points_per_unknown: usize = 24,
    /// A best model whose score grows by less than this factor keeps its residual statistics.
    min_reassessment_gain: f64 = 1.03,
    /// Bounds the samples that are drawn after termination was due, at about 0.6 ms.
    max_batches_per_round: usize = 32,

    /// The search's threshold rises to this many standard deviations of the noise.
    search_threshold: f64 = 1.5,
    /// It may reach this multiple of the initial threshold by the default `max_iterations`.
    widening_rate: f64 = 16.0,
    /// That rate for correspondences, if the consensus holds `majority_ratio` of them.
    majority_widening_rate: f64 = 64.0,
    majority_ratio: f64 = 0.7,

    /// A best model that is not significant is refined with this multiple of the threshold too.
    final_widening: f64 = 4.0,

    /// A threshold or loss scale that changes by a smaller factor has converged.
    min_scale_change: f64 = 1.25,

    // The search for a larger structure among the outliers.

    /// With uniform samples, at most `competitor_batch_count` batches.
    competitor_confidence: f64 = 0.99,
    competitor_batch_count: usize = 2,
    /// For shapes and 3-D transforms with scores. Samples of three then find a tenth of the
    /// outliers.
    incoherent_competitor_batch_count: usize = 16,
    /// A competitor replaces the best model if its unranked score is this many times as large.
    min_competitor_gain: f64 = 1.1,
    /// The outliers that are ranked by coherence would hold this many of a competitor's inliers.
    competitor_ranked_inliers: f64 = 64.0,

    // The noise scale.

    /// A smaller radius earns no more significance, so that residuals that happen to be exact do
    /// not displace the merely small ones: 0.2 px in a thousand.
    residual_margin: f64 = 4e-4,
    /// No consensus is wider than the radius that holds this fraction of the outliers.
    max_consensus_probability: f64 = 0.4,

    /// One that is wider than this must hold `majority_ratio` of the data.
    diffuse_probability: f64 = 0.14,
    /// A finer scale's core extends to this fraction of its 99% radius.
    core_radius_ratio: f64 = 0.75,
    /// So small a core underestimates Gaussian noise by this factor.
    core_bias: f64 = 1.1,
    /// A core is a scale of its own if its noise is under this fraction of its consensus's.
    max_core_noise_ratio: f64 = 0.75,
    /// Or this fraction, if the consensus looks Gaussian.
    min_chance_core_ratio: f64 = 0.4,
    /// The threshold ends where inliers become this many times rarer than the local background.
    max_outlier_odds: f64 = 8.0,
    /// A finer scale holds at least this fraction of its consensus.
    min_finer_scale_ratio: f64 = 0.08,
    /// Its NFA counts this fraction of the log of the samples, most of which the search never drew,
    /// and must be under the exponential of `finer_scale_log_false_alarms`.
    finer_scale_test_weight: f64 = 0.7,
    finer_scale_log_false_alarms: f64 = -2.0,
    /// Its excess over its local background is at least this multiple of that background. The edge
    /// of a one-sided distribution has half.
    min_finer_scale_contrast: f64 = 2.15,
    /// A large background is measured precisely, so there the multiple falls to this value, plus
    /// the second over the root of its count.
    asymptotic_scale_contrast: f64 = 1.3,
    scale_contrast_std_devs: f64 = 7.0,
    /// An octave of residuals is part of a tail if the next holds less than this fraction of it.
    tail_decay: f64 = 0.75,
    /// That fraction within a consensus that is as fine as keypoints are.
    keypoint_tail_decay: f64 = 1.3,
    /// With this fraction of the inliers in the octave past the 99% radius, a tail is fully heavy.
    heavy_tail_fraction: f64 = 0.04,
    /// The test of normality allows this many standard errors, at a sample size up to the second.
    normality_std_devs: f64 = 3.0,
    normality_sample_size: f64 = 256.0,

    /// The shell that measures the local background, in multiples of the inliers' 99% radius.
    shell_inner_radius: f64 = 1.5,
    shell_outer_radius: f64 = 4.0,

    // The search for a finer scale.

    /// It needs this many samples' worth of inliers.
    min_finer_support: f64 = 4.0,
    /// Its smallest threshold for rounded coordinates, in grid steps.
    min_grid_threshold: f64 = 0.25,

    /// Noise under this fraction of the initial threshold is as fine as keypoints are.
    min_coarse_noise_ratio: f64 = 0.5,
    /// Down to this fraction of that, 0.8 px in a thousand, a few samples look for a model with
    /// `min_mixture_gain` times the score at `mixture_threshold` standard deviations.
    min_mixture_noise_ratio: f64 = 0.2,
    mixture_threshold: f64 = 0.5,
    min_mixture_gain: f32 = 1.5,
    /// For samples of two; each further point doubles it. Of 60% inliers, 8 samples are then clean.
    mixture_sample_count: usize = 16,
    /// The search that follows has this many times the samples, for this fraction of the consensus.
    mixture_search_factor: u64 = 4,
    min_mixture_ratio: f64 = 0.5,
    /// Two structures leave a gap, and smooth model error does not: the most residuals from one to
    /// two thresholds, per inlier.
    max_mixture_shell_ratio: f64 = 0.1,
    /// An exact structure with less than this fraction of both the count and the spread is a patch.
    max_patch_fraction: f64 = 0.5,
    /// The threshold, in standard deviations of the coarse noise.
    finer_threshold: f64 = 0.25,
    /// A search among points that finds none is repeated with this fraction of its threshold.
    finer_threshold_step: f64 = 0.25,

    /// The density-weighted pass over points weights each by one over the count in its cell of this
    /// size, and has this fraction of the initial threshold.
    density_cell_size: f32 = 0.0625,
    density_pass_threshold_ratio: f64 = 0.35,
    /// Correspondences get that pass if this fraction of them fit a model that is not significant.
    min_clustered_ratio: f64 = 0.15,
    /// A finer scale's noise is at most this fraction of the coarse noise.
    max_finer_noise_ratio: f64 = 0.7,
    /// The batches of each further search among points, and among correspondences.
    finer_batch_count: usize = 16,
    finer_match_batch_count: usize = 8,
    /// In Gaussian residuals, a hypothesis must beat the peak by this many standard deviations.
    finer_probe_std_devs: f32 = 2.0,
    /// A finer structure's minimal hypothesis scores at least this fraction of the coarse inliers.
    min_finer_score_ratio: f32 = 0.03,

    // The significance test.

    /// The mismatched correspondences that measure the background, in blocks of 16.
    mismatched_blocks: usize = 32,
    /// A count this large measures a density to 30%.
    min_background_count: f64 = 12.0,
    /// The points of the shell around a shape that are not counted as background.
    shell_allowance: f64 = 3.0,
    /// A Gaussian density peaks at its value in one octave of radii, times its ratio to the next
    /// octave to this power.
    shell_extrapolation: f64 = 0.4,
    /// The effective number of radii that are tested, calibrated on the scenarios without a model.
    radius_test_count: f64 = 4.0,
    /// Points have no mismatches to measure their background, so their tests count this many times.
    point_test_factor: f64 = 1.5,
    /// `alpha0` bounds the background of any model, so a typical one has less. If no outlier is
    /// there to measure it, each redundant data point but one counts this much more, up to the
    /// second value.
    all_inlier_factor: f64 = 1.6,
    max_all_inlier_factor: f64 = 10.0,
    /// Correspondences within this many radii of each other, up to the second length, are
    /// dependent.
    independence_distance: f64 = 1.3,
    max_independence_distance: f64 = 0.125,
    /// That distance for the correspondences of a registration.
    registration_independence_distance: f64 = 1.5,
    /// This many inliers are tested first, and decide alone if they reach the second value. The
    /// margin covers the fewer trials that they are among.
    first_test_inliers: usize = 48,
    first_test_log10_false_alarms: f64 = -30.0,
    /// Radii that hold more inliers, but under half of them, are not tested.
    conclusive_count: f64 = 64.0,
    /// In sparse data, that distance is at least this length over the number of data points.
    sparse_independence_distance: f64 = 0.5,
    /// Up to this length, 20 px in a thousand: a few points that are farther apart are no cluster.
    max_sparse_independence_distance: f64 = 0.04,
    /// Points within this many radii of one are a cluster if there are `min_cluster_size` of them,
    /// and at most `max_cluster_ring_ratio` times the further ones lie within twice that distance.
    cluster_radius: f64 = 2.0,
    min_cluster_size: f64 = 2.0,
    max_cluster_ring_ratio: f64 = 0.25,
    /// That distance is at least this length.
    min_cluster_radius: f64 = 0.06,
    /// The short axes of elongated data are stretched until the inliers' radius is at most this.
    max_stretched_radius: f64 = 0.05,
    /// The normalization ignores a tenth of the points at each end of an axis.
    min_extent_inlier_ratio: f64 = 0.9,
    /// Evidence from this multiple of a shape's radius belongs to a coarser consensus.
    min_coarse_radius_ratio: f64 = 2.0,
    /// A cluster's ball shrinks toward `min_cluster_radius` by this factor, and a cluster must then
    /// have this many points.
    cluster_shrink_factor: f64 = 1.5,
    min_small_cluster_size: f64 = 3.0,
    /// A ball with this fraction of the inliers is a cluster, whatever lies around it.
    dominant_cluster_fraction: f64 = 0.4,
    /// A member is evidence as far as its residual is under this fraction of the cluster's size.
    cluster_residual_ratio: f64 = 0.7,
    /// And only if this fraction of the cluster's points are inliers.
    min_cluster_inlier_ratio: f32 = 0.8,
    /// The test of the clusters alone is a second one, which doubles the number of tests.
    cluster_test_log10_factor: f64 = 0.3,
    /// The inliers must extend this many standard deviations into each dimension of the model.
    degeneracy_std_devs: f64 = 4.0,
    /// A threshold over this, 10 px in a thousand, must hold `min_peak_contrast` times the density
    /// just beyond it, if that is `min_peak_density_ratio` times the density of uniform outliers.
    min_peak_threshold: f64 = 0.02,
    min_peak_density_ratio: f64 = 2.0,
    /// At a straight edge of the outliers, half of the shell is empty.
    min_peak_contrast: f64 = 2.0,
    /// For residuals of one component, whose shell is narrow: a falling density adds to that
    /// factor.
    min_band_peak_contrast: f64 = 3.5,
    /// Correspondences in an image whose log₁₀ NFA is over this must have `min_weak_peak_contrast`
    /// times the density from 2 to 6 thresholds, at any threshold.
    max_weak_log10_false_alarms: f64 = -15.0,
    min_weak_peak_contrast: f64 = 4.0,
    /// A fit with a smaller threshold, 0.01 px in a thousand, may be a coincidence on a lattice.
    max_exact_threshold: f64 = 2e-5,

    // The pre-search on a subsample.

    /// An inlier ratio of `min_subsample_inlier_ratio` is measured to 10% of itself.
    subsample_size: usize = 320,
    /// The smallest inlier ratio that `subsample_batch_count` batches of 3-point samples find with
    /// a confidence of 0.999.
    min_subsample_inlier_ratio: f64 = 0.25,
    subsample_batch_count: usize = 2,
    /// A structure with this fraction of the best model's inliers in the subsample may be the
    /// larger one in all the data: two standard deviations of their ratio.
    competitor_inlier_ratio: f64 = 0.7,

    // Local optimization and refinement.

    /// The loss for Gaussian residuals, in standard deviations: 99% efficient.
    gaussian_loss_scale: f64 = 4.5,
    /// The loss's cutoff is at most this multiple of the caller's threshold.
    max_cutoff_ratio: f64 = 2.0,
    /// The inner RANSAC samples the data points within this many standard deviations, at least.
    min_inlier_std_devs: f64 = 3.0,
    /// The smallest loss scale for rounded coordinates, in grid steps.
    min_grid_loss_scale: f64 = 2.0,
    /// The inner RANSAC's threshold, in standard deviations.
    inner_threshold: f64 = 2.2,
    /// The final local optimization uses this many data points per degree of freedom.
    final_points_per_unknown: usize = 40,
    /// And at least this many.
    min_final_points: usize = 280,
    /// The inner RANSAC batches of a round for epipolar models, whose cost has many local minima.
    fundamental_inner_batches: usize = 8,
    essential_inner_batches: usize = 6,
    /// With a smaller fraction of outliers, those counts shrink in proportion.
    full_effort_outlier_ratio: f64 = 0.35,
    /// With no more outliers than this, there is no local optimization.
    max_easy_outlier_ratio: f64 = 0.1,
    /// The blocks of 16 data points that score the hypotheses of such a batch.
    inner_scored_blocks: usize = 24,
    /// The plane-and-parallax samples of a round, up to one batch.
    mixed_samples_per_outlier: usize = 3,
    /// For an absolute pose, up to this many: they find a quarter of the outliers with probability
    /// 0.98.
    max_pose_mixed_samples: usize = 64,
    max_optimization_rounds: u64 = 4,
    /// A round that raises the score by less than this factor is the last.
    min_round_gain: f64 = 1.01,
    /// A model of more inliers bends too little toward any one for that to hide.
    max_influence_inliers: usize = 48,
    /// Up to this many are removed, while each holds the fraction of the sum of squares, and this
    /// many redundant equations remain.
    max_influential_count: usize = 4,
    min_influence_fraction: f64 = 0.35,

    min_influence_redundancy: f64 = 3.0,
    /// The log of the probability that Gaussian inliers lose any: 0.1%.
    influence_log_false_alarms: f64 = -6.9,
    /// Correspondences between scans are often near misses, in patches that err alike. With a heavy
    /// tail, a last refinement has this multiple of the loss's scale, and that of its cutoff.
    near_miss_scale_ratio: f64 = 0.5,
    near_miss_cutoff_ratio: f64 = 3.0,
    /// The Levenberg-Marquardt steps of a refinement that should converge.
    max_refinement_steps: usize = 8,
    /// Reducing the squares of n points by a fraction f moves the model by √(n f) standard errors:
    /// about half of one on a subset of the working set, and less in the last refinement.
    search_tolerance: f64 = 1e-3,
    final_tolerance: f64 = 1e-4,
    /// Under a tight loss the reweighting converges slowly, and a step understates what remains.
    epipolar_tolerance: f64 = 1e-5,
    near_miss_tolerance: f64 = 1e-7,

    // Each model's initial threshold.

    shape_threshold: f64 = 0.02,
    line_3d_threshold: f64 = 0.04,
    reprojection_threshold: f64 = 0.016,
    affine_3d_threshold: f64 = 0.03,
    epipolar_threshold: f64 = 0.002,

    // Each model's Cauchy loss on heavy-tailed residuals, in standard deviations of the noise.

    shape_loss_scale: f64 = 2.0,
    shape_loss_cutoff: f64 = 3.0,
    affine_2d_loss_scale: f64 = 2.0,
    affine_2d_loss_cutoff: f64 = 4.5,
    affine_3d_loss_scale: f64 = 1.0,
    affine_3d_loss_cutoff: f64 = 3.5,
    homography_loss_scale: f64 = 2.0,
    homography_loss_cutoff: f64 = 5.5,
    fundamental_loss_scale: f64 = 1.0,
    fundamental_loss_cutoff: f64 = 2.4,
    essential_loss_scale: f64 = 0.7,
    essential_loss_cutoff: f64 = 2.4,
    absolute_pose_loss_scale: f64 = 2.0,
    absolute_pose_loss_cutoff: f64 = 7.0,
    focal_pose_loss_scale: f64 = 2.0,
    focal_pose_loss_cutoff: f64 = 10.0,

    // What the inliers determine.

    /// A focal length with a larger relative standard deviation is no better than a typical lens's.
    max_focal_std_dev: f64 = 0.15,
    /// Two solutions whose likelihoods differ by a smaller log ratio are both reported: 1000 to 1.
    max_ambiguity_log_ratio: f64 = 6.9,
    /// A target can flip if its RMS radius is under this fraction of its distance, and its
    /// thickness under the second fraction of that radius.
    max_flip_size: f64 = 0.2,
    max_flip_thickness: f64 = 0.2,
    /// A mirrored homography's NFA must be under this fraction of `max_false_alarms`.
    mirror_false_alarm_ratio: f64 = 0.1,
    /// A covariance leaves out the inliers with this multiple of the mean leverage: they may be
    /// outliers.
    max_leverage_ratio: f64 = 5.0,
    /// With fewer inliers, three per unknown of a pose, a plane is searched for in all the data.
    min_epipolar_inliers: usize = 16,
    /// A plane replaces such a fit unless the noise that it needs is less likely than this, as a
    /// log.
    min_plane_noise_log_probability: f64 = -9.0,
    /// An overlay is at least this fraction of the inliers, and moves by at most this many
    /// thresholds.
    min_overlay_fraction: f64 = 0.2,
    max_static_displacement: f64 = 2.0,
    /// Most other correspondences move this many times as far.
    min_overlay_contrast: f64 = 3.0,
    /// It occupies at most this fraction of the cells that they do.
    max_overlay_extent: f64 = 0.4,
    /// The epipolar inliers that the nested models are fitted to and tested on.
    parallax_sample_size: usize = 256,
    /// Finds a plane that holds half of those with a confidence of 0.98.
    nested_model_iterations: u64 = 64,
    /// Their last refinement's loss, in multiples of their threshold.
    majority_loss_scale: f64 = 1.2,
    majority_loss_cutoff: f64 = 2.5,
    /// Displacements are truncated at this many standard deviations, as 0.3% of Gaussian ones are.
    parallax_truncation: f64 = 3.0,
    /// Along the epipolar lines, the squared bound is at least this multiple of the median square.
    parallax_median_factor: f64 = 9.0,
    /// The smallest ratio of the variances along and across the epipolar lines that is parallax,
    /// rather than anisotropic noise or an error of calibration.
    min_parallax_variance_ratio: f64 = 1.3,
    /// That ratio must be exceeded by this many standard errors, and by `exp(parallax_bias / n)`.
    parallax_std_devs: f64 = 2.5,
    parallax_bias: f64 = 10.0,
    /// What an imperfect calibration lets each further unknown of a homography remove from a
    /// rotation's squared error, per inlier, in variances of the noise.
    calibration_error_variance: f64 = 0.05,
    /// An inlier this many standard deviations from a homography is off its plane.
    min_displacement: f64 = 6.0,
    /// Displacements up to this many standard deviations are tested apart from larger ones too.
    moderate_displacement: f64 = 40.0,
    /// A real plane has a few correspondences off it, as on a ledge.
    min_off_plane_fraction: f64 = 0.05,
    /// Outliers' directions are not quite uniform: an image is longer in some.
    direction_probability_margin: f64 = 2.0,
    parallax_false_alarms: f64 = 0.01,
    /// Displaced inliers count up to `hits_per_cell` times the cells that they occupy, in a grid
    /// with this many per side.
    parallax_grid_size: usize = 16,
    hits_per_cell: f64 = 2.0,
    /// The variance across the epipolar lines is at least this fraction of the noise's.
    min_across_variance: f64 = 0.8,
    /// A homography with more noise, 4 px in a thousand, approximates a scene with depth.
    max_fallback_noise: f64 = 0.008,
    /// The samples of the plane-and-parallax search: enough for 7% of the outliers at a confidence
    /// of 0.99.
    epipole_iterations: usize = 1024,
    /// Its epipole must have this many outliers, and raise the MSAC score by the second number.
    min_epipole_support: usize = 5,
    min_off_plane_gain: f64 = 2.0,
    /// Before its refinement, it may lose this many inliers for each outlier that it gains.
    max_epipole_loss_ratio: f64 = 2.0,
    /// More than this fraction of the inliers off a plane is parallax, however few they are.
    max_off_plane_fraction: f64 = 0.2,
    /// That counts the inliers beyond this many standard deviations.
    off_plane_std_devs: f64 = 4.5,
    /// They are chance inliers unless they exceed this multiple of the count that the outliers
    /// within `chance_shell_ratio` thresholds predict, by this many standard deviations.
    chance_inlier_factor: f64 = 1.25,
    chance_inlier_std_devs: f64 = 2.5,
    chance_shell_ratio: f64 = 4.0,
    /// The boundary between near and far displacements.
    chance_band_std_devs: f64 = 9.0,
    /// Residuals are spatially correlated if their design effect exceeds this, which independent
    /// ones do with a probability of 0.001.
    min_design_effect: f64 = 1.9,
    /// With such systematic errors, as of a rolling shutter, a rotation that leaves a median of
    /// fewer standard deviations explains the pair.
    min_systematic_parallax: f64 = 3.8,
    /// Such errors are under this length, 6 px in a thousand, whatever the noise.
    max_systematic_error: f64 = 0.012,
    /// Errors with this tail weight, as of real keypoints, are anisotropic too, and count as such.
    systematic_tail_weight: f64 = 0.9,
    /// Fewer inliers have under five in such a tail, which then shows nothing.
    min_tail_inlier_count: usize = 128,
    /// The residuals from two to four thresholds, over those from one to two: 2 for a flat
    /// background.
    max_systematic_tail_growth: f64 = 1.15,
    /// The most inliers that such a tail puts beyond `min_displacement`. The near-static fisheye
    /// pairs have up to 0.15.
    max_tail_displaced_fraction: f64 = 0.16,
    /// A cell of the parallax grid contributes at most this many sampled inliers, plus the second
    /// multiple of the mean, in either view.
    max_cell_inliers: f64 = 2.0,
    max_cell_density_ratio: f64 = 6.0,
    /// A relative pose's covariance is that of least squares, times three factors. For outliers
    /// near their epipolar lines, one plus these multiples of the outlier ratio and of the tail
    /// weight.
    outlier_variance_factor: f64 = 0.4,
    tail_variance_factor: f64 = 1.0,
    /// The third is one plus the square of this over the parallax, in standard deviations: noise in
    /// the Jacobian overstates the information. Outliers weigh more then, so it grows with their
    /// ratio.
    weak_parallax: f64 = 2.8,
    outlier_parallax_factor: f64 = 7.0,
    /// Other minima are searched for if a rotation leaves fewer standard deviations of parallax.
    max_ambiguous_parallax: f64 = 16.0,
    /// Poses are compared under this Cauchy loss, in standard deviations of the noise.
    ambiguity_loss_scale: f64 = 1.5,
    ambiguity_loss_cutoff: f64 = 4.0,
    /// Each refinement has this many steps. The first uses the second number of inliers.
    ambiguity_steps: usize = 4,
    ambiguity_coarse_size: usize = 64,
    /// Translations that are then within 10° lead to one minimum.
    same_basin_cosine: f64 = 0.985,
    /// A point may be behind a camera by this fraction of that cutoff.
    cheirality_tolerance: f64 = 0.35,
    /// A pose is ambiguous if it costs at most this much more per inlier, and that is within
    /// `ambiguity_std_devs` standard errors.
    max_ambiguous_cost: f64 = 0.55,
    ambiguity_std_devs: f64 = 3.0,

    // Multi-model fitting. Each pair of values is for shapes, and for models of correspondences.

    /// Bounds the subset that instances are searched on, at four working sets.
    max_mixture_size: usize = 16_384,
    /// The neighbors whose labels make a data point's prior.
    label_neighbor_count: usize = 8,
    /// The fraction of that prior that the neighbors decide.
    shape_smoothness_weight: f32 = 0.7,
    match_smoothness_weight: f32 = 0.95,
    /// A real structure deviates from its model, so its parts always fit better than the whole. A
    /// split must gain this fraction of the entropy of its labels.
    shape_split_penalty: f64 = 0.8,
    match_split_penalty: f64 = 0.1,
    /// The floor of an instance's noise scale.
    min_shape_noise: f64 = 2e-5,
    min_match_noise: f64 = 4e-4,
    /// An instance's largest residual, in units of its noise scale.
    shape_cutoff_std_devs: f64 = 4.7,
    match_cutoff_std_devs: f64 = 30.0,
    /// An instance this many times noisier than most inliers is a fit to outliers. The surfaces of
    /// one scan differ more in their noise than the motions of one image pair do.
    max_shape_noise_ratio: f64 = 20.0,
    max_match_noise_ratio: f64 = 8.0,
    /// Two shapes are pieces of one if they meet at under 5°, and one model of both has at most
    /// this multiple of the smaller noise. A scanned ceiling bends by 3°, which gives 2.5 to 4.
    max_bend_sine: f64 = 0.087,
    max_bend_noise_ratio: f64 = 6.0,
    /// At their boundary, this fraction of the pairs of neighbors must differ by at most so many
    /// noise scales. Gaussian noise alone gives 97%, and a step of four standard deviations 12%.
    min_level_fraction: f64 = 0.33,
    max_step_std_devs: f64 = 2.0,
    /// The threshold of a second search, for a shape that is too noisy for the first.
    fallback_threshold: f64 = 0.15,
    /// The rounds of adding instances and then trying every move.
    max_instance_sweeps: usize = 8,
    /// A round stops adding instances after this many rejections.
    max_rejected_proposals: usize = 3,
    /// The `max_iterations` of each fit of a split or a merge.
    move_iterations: u64 = 512,
    /// The alternations of labeling and refinement before a proposal is scored, and the Levenberg-
    /// Marquardt steps of each.
    proposal_round_count: usize = 3,
    instance_refinement_steps: usize = 4,

    // Correspondence-free registration.

    /// The default `max_iterations` finds a model that pairs this fraction of the smaller set.
    min_shared_fraction: f64 = 0.25,
    max_icp_steps: usize = 8,
    /// The `max_iterations` of a refit to pairs that are mostly inliers.
    pair_refit_iterations: u64 = 32,
    /// The final fit also sees matches with up to this multiple of the last inlier's probability.
    candidate_probability_ratio: f64 = 6.0,
    /// The neighbors of an anchor pair that samples are drawn from. The counts in the target set
    /// are multiplied by its density over the source set's, up to `max_density_ratio`.
    sampled_source_count: f64 = 6.0,
    sampled_target_count: f64 = 8.0,
    /// The target neighbors that verify a hypothesis on one block of source neighbors.
    verified_target_count: f64 = 28.0,
    max_density_ratio: f64 = 8.0,
    /// The fraction of the sampled source neighbors' partners among the sampled target neighbors.
    neighborhood_overlap: f64 = 0.8,
    /// The fraction of all-inlier local samples that are accurate enough to be selected.
    local_detection_rate: f64 = 0.5,
    /// A hypothesis's largest ratio of the arithmetic to the geometric mean of its squared singular
    /// values: in two dimensions, singular values in a ratio of 5.
    max_anisotropy: f64 = 2.6,
    /// The range of the volume per mapped source point over that per target point.
    min_cell_volume_ratio: f64 = 0.15,
    max_cell_volume_ratio: f64 = 5.0,
    /// A count of neighbors is lowered by this many Poisson standard deviations, under 1, before it
    /// may raise the background density.
    density_std_devs: f64 = 0.9,
    /// A growing region must gain this significance, in nats, each time that it doubles.
    min_stage_significance: f64 = 4.0,
    /// Under three minimal samples' worth of nearby pairs do not determine a homography.
    min_perspective_pair_count: usize = 12,

    // Models written in Python.

    /// A refit that raises the score by less than this factor is the last.
    min_refit_gain: f64 = 1.02,
    /// The latest refit replaces a hypothesis only with this fraction of its score.
    min_reuse_score_ratio: f64 = 0.75,
    /// A model whose refits converged at one cutoff is not refitted at this range of multiples.
    min_reuse_cutoff_ratio: f64 = 0.6,
    max_reuse_cutoff_ratio: f64 = 2.5,
    /// The densest data points often form one cluster, so this fraction ties for the first rank.
    density_tie_fraction: f64 = 0.15,
}

fn make_tuning(
    initial_threshold: f64,
    [scale, cutoff]: [f64; 2],
    default_max_iterations: u64,
    batch_size: usize,
    inner_batch_count: usize,
    has_cheap_samples: bool,
) -> Tuning {
    Tuning {
        initial_threshold,
        loss: Loss { scale, cutoff },
        default_max_iterations,
        batch_size,
        working_set_size: CONFIG.working_set_size,
        inner_batch_count,
        has_cheap_samples,
        search_sample_size: None,
        solver_success_rate: 1.0,
        splits_mixed_residuals: false,
        final_tolerance: CONFIG.final_tolerance,
    }
}

// The initial thresholds are the peers' best on photos: 8 px for a reprojection error, and 1 px for
// a Sampson distance. Correspondences between scans are about twice as coarse.
pub fn get_line_2d_tuning() -> Tuning {
    make_tuning(
        CONFIG.shape_threshold,
        [CONFIG.shape_loss_scale, CONFIG.shape_loss_cutoff],
        50_000,
        256,
        1,
        true,
    )
}

pub fn get_line_3d_tuning() -> Tuning {
    make_tuning(
        CONFIG.line_3d_threshold,
        [CONFIG.shape_loss_scale, CONFIG.shape_loss_cutoff],
        50_000,
        256,
        1,
        true,
    )
}

pub fn get_surface_tuning() -> Tuning {
    make_tuning(
        CONFIG.shape_threshold,
        [CONFIG.shape_loss_scale, CONFIG.shape_loss_cutoff],
        100_000,
        256,
        1,
        true,
    )
}

pub fn get_affine_2d_tuning() -> Tuning {
    make_tuning(
        CONFIG.reprojection_threshold,
        [CONFIG.affine_2d_loss_scale, CONFIG.affine_2d_loss_cutoff],
        50_000,
        512,
        1,
        true,
    )
}

pub fn get_affine_3d_tuning() -> Tuning {
    Tuning {
        final_tolerance: CONFIG.near_miss_tolerance,
        ..make_tuning(
            CONFIG.affine_3d_threshold,
            [CONFIG.affine_3d_loss_scale, CONFIG.affine_3d_loss_cutoff],
            200_000,
            512,
            1,
            true,
        )
    }
}

pub fn get_homography_tuning() -> Tuning {
    make_tuning(
        CONFIG.reprojection_threshold,
        [CONFIG.homography_loss_scale, CONFIG.homography_loss_cutoff],
        20_000,
        512,
        1,
        false,
    )
}

pub fn get_fundamental_tuning() -> Tuning {
    Tuning {
        final_tolerance: CONFIG.epipolar_tolerance,
        ..make_tuning(
            CONFIG.epipolar_threshold,
            [
                CONFIG.fundamental_loss_scale,
                CONFIG.fundamental_loss_cutoff,
            ],
            20_000,
            256,
            CONFIG.fundamental_inner_batches,
            false,
        )
    }
}

pub fn get_essential_tuning() -> Tuning {
    Tuning {
        final_tolerance: CONFIG.epipolar_tolerance,
        ..make_tuning(
            CONFIG.epipolar_threshold,
            [CONFIG.essential_loss_scale, CONFIG.essential_loss_cutoff],
            10_000,
            64,
            CONFIG.essential_inner_batches,
            false,
        )
    }
}

pub fn get_absolute_pose_tuning() -> Tuning {
    make_tuning(
        CONFIG.reprojection_threshold,
        [
            CONFIG.absolute_pose_loss_scale,
            CONFIG.absolute_pose_loss_cutoff,
        ],
        20_000,
        256,
        1,
        false,
    )
}

/// A track has few observations, so a small batch holds most of their pairs. Only a long one can show
/// a finer scale within its noise, which cheap samples make the engine search for.
pub fn get_point_tuning(observation_count: usize) -> Tuning {
    Tuning {
        has_cheap_samples: observation_count >= 48,
        default_max_iterations: 10_000,
        batch_size: 128,
        ..get_absolute_pose_tuning()
    }
}

pub fn get_focal_pose_tuning() -> Tuning {
    make_tuning(
        CONFIG.reprojection_threshold,
        [CONFIG.focal_pose_loss_scale, CONFIG.focal_pose_loss_cutoff],
        200_000,
        256,
        2,
        false,
    )
}

/// So wide a loss scale is the truncated square, which an unweighted refit improves.
pub fn get_custom_tuning() -> Tuning {
    Tuning {
        splits_mixed_residuals: true,
        ..make_tuning(0.005, [12.0, 3.5], 10_000, 2, 0, false)
    }
}

/// Single precision resolves no noise under this: four units in the last place of 1.
pub const MIN_NOISE: f64 = 5e-7;
/// Gaussian residuals of up to three dimensions are within this radius with a probability of 0.999.
pub const MAX_STD_DEVS: f64 = 4.0;
/// The smallest radius that single precision resolves.
pub const MIN_RADIUS: f64 = MAX_STD_DEVS * MIN_NOISE;
