//! Whether an epipolar model explains more than a homography that is nested in it.
//!
//! Each correspondence's displacement from the homography's prediction has a component across its
//! epipolar line and one along it. Without parallax, its direction is uniformly random.

use std::cell::OnceCell;
use std::f64::consts::PI;

use super::chance_inliers::discount_chance_inliers;
use crate::geometry::{Bearing, Camera, Pose, align_rays};
use crate::linalg::probability::{compute_log_binomial_tail, compute_log_choose};
use crate::linalg::*;
use crate::models::Problem;
use crate::ransac::config::CONFIG;
use crate::ransac::{Fit, NormalizedPoints};
use crate::simd::lanes::each;

pub type BearingPair = [Bearing; 2];

pub fn compute_bearings(
    problem: Problem,
    cameras: &[Camera; 2],
    indices: &[usize],
) -> Vec<BearingPair> {
    let points = [0, 1].map(|view| problem.get_points::<2>(view));
    let compute_pair =
        |&index: &usize| each!(view in 2 => cameras[view].compute_bearing(points[view][index]));
    indices.iter().map(compute_pair).collect()
}

/// The squared Sampson distance, in pixels, from a homography between rays.
pub fn compute_squared_distance(homography: Mat3, [first, second]: &BearingPair) -> f64 {
    let transferred = apply(homography, first.ray);
    let inverse_depth = 1.0 / dot(transferred, second.ray);
    let to_pixels =
        |ray: Vec3| each!(axis in 2 => dot(second.gradients[axis], ray) * inverse_depth);
    let [x, y] = to_pixels(transferred);
    // The error's covariance is I + J Jᵀ, for its Jacobian J with respect to the first pixel.
    let [u, v] = each!(axis in 2 => to_pixels(apply(homography, first.tangents[axis])));
    let [xx, xy, yy] = [
        u[0] * u[0] + v[0] * v[0] + 1.0,
        u[0] * u[1] + v[0] * v[1],
        u[1] * u[1] + v[1] * v[1] + 1.0,
    ];
    ((yy * x * x - 2.0 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)).min(f64::INFINITY)
}

/// `pixels`, scaled so that the first `reference_count` span about `[-1, 1]`.
pub fn normalize_pixels(mut pixels: Vec<[f64; 2]>, reference_count: usize) -> Vec<[f64; 2]> {
    let (center, unit) = NormalizedPoints::measure_frame(&pixels[..reference_count]);
    (pixels.iter_mut()).for_each(|pixel| *pixel = scale(sub(*pixel, center), 1.0 / unit));
    pixels
}

pub fn gather_normalized_pixels(problem: Problem, view: usize, indices: &[usize]) -> Vec<[f64; 2]> {
    let points = problem.get_points::<2>(view);
    normalize_pixels(
        indices.iter().map(|&index| points[index]).collect(),
        indices.len(),
    )
}

/// The cell of each of the normalized `positions` in a grid of `side` by `side`.
pub fn assign_cells(positions: &[[f64; 2]], side: usize) -> Vec<usize> {
    let find_index =
        |value: f64| usize::from(((value + 1.0) / 2.0 * side as f64) as u16).min(side - 1);
    (positions.iter())
        .map(|&[x, y]| find_index(y) * side + find_index(x))
        .collect()
}

/// A sample of the inliers of `fit`, with only a few of each cluster of outliers. An epipolar line
/// passes through part of such a cluster, and all lines pass through a sentinel at the epipole. A
/// compact object is kept: its points are distinct, and most of them are inliers.
fn sample_unclustered_inliers(problem: Problem, fit: &Fit) -> Vec<usize> {
    let (size, side) = (CONFIG.parallax_sample_size, CONFIG.parallax_grid_size);
    let (mut inliers, outliers) = (fit.sample_inliers(size), fit.sample_outliers(size));
    let inlier_weight = fit.inlier_count as f64 / inliers.len() as f64;
    let outlier_weight =
        (fit.residuals.len() - fit.inlier_count) as f64 / outliers.len().max(1) as f64;
    let mean_count = inliers.len() as f64 / (side * side) as f64;
    let max_count = CONFIG.max_cell_inliers + CONFIG.max_cell_density_ratio * mean_count;
    for view in 0..2 {
        let points = problem.get_points::<2>(view);
        let positions =
            gather_normalized_pixels(problem, view, &[&inliers[..], &outliers].concat());
        let cells = assign_cells(&positions, side);
        let mut outlier_excess = vec![0.0; side * side];
        for (position, &cell) in cells.iter().enumerate() {
            let is_inlier = position < inliers.len();
            outlier_excess[cell] += if is_inlier {
                -inlier_weight
            } else {
                outlier_weight
            };
        }
        let mut cells = cells.into_iter();
        let mut visits = vec![(0.0, [f64::NAN; 2]); side * side];
        inliers.retain(|&index| {
            cells.next().is_some_and(|cell| {
                let (count, last_point) = visits[cell];
                visits[cell] = (count + 1.0, points[index]);
                count < max_count.floor()
                    || outlier_excess[cell] < 0.0 && last_point != points[index]
            })
        });
    }
    inliers
}

/// A sample of an epipolar model's inliers and outliers.
pub struct ParallaxTest<'a> {
    pub problem: Problem<'a>,
    pub cameras: &'a [Camera; 2],
    pub fit: &'a Fit,
    pub inliers: Vec<usize>,
    pub bearings: Vec<BearingPair>,
    /// If so, cheirality leaves only half of each epipolar line.
    pub is_calibrated: bool,
    design_effect: OnceCell<f64>,
    /// Of the inliers in the first view, normalized.
    positions: OnceCell<Vec<[f64; 2]>>,
    rotation: OnceCell<Mat3>,
}

impl<'a> ParallaxTest<'a> {
    pub const REGION_COUNT: usize = 16;

    pub fn new(
        problem: Problem<'a>,
        cameras: &'a [Camera; 2],
        fit: &'a Fit,
        is_calibrated: bool,
    ) -> Self {
        let inliers = sample_unclustered_inliers(problem, fit);
        Self {
            bearings: compute_bearings(problem, cameras, &inliers),
            problem,
            cameras,
            fit,
            inliers,
            is_calibrated,
            design_effect: OnceCell::new(),
            positions: OnceCell::new(),
            rotation: OnceCell::new(),
        }
    }

    fn assign_cells(&self, side: usize) -> Vec<usize> {
        let normalize = || gather_normalized_pixels(self.problem, 0, &self.inliers);
        assign_cells(self.positions.get_or_init(normalize), side)
    }

    /// The rotation that best explains the sampled inliers: least squares, then again on the half
    /// that fit it best, so that the few with large parallax do not bias it.
    pub fn align_rays(&self) -> Mat3 {
        *self.rotation.get_or_init(|| self.fit_rotation())
    }

    fn fit_rotation(&self) -> Mat3 {
        let iter_rays = || {
            self.bearings
                .iter()
                .map(|[first, second]| [first.ray, second.ray])
        };
        let rotation = align_rays(iter_rays());
        let mut rays: Vec<(f64, [Vec3; 2])> = iter_rays()
            .map(|[first, second]| (-dot(apply(rotation, first), second), [first, second]))
            .collect();
        let (nearer, middle, _) =
            rays.select_nth_unstable_by(self.bearings.len() / 2, |a, b| a.0.total_cmp(&b.0));
        align_rays(nearer.iter().chain([&*middle]).map(|pair| pair.1))
    }

    pub fn assign_regions(&self) -> Vec<usize> {
        self.assign_cells(Self::REGION_COUNT.isqrt())
    }

    /// Of the sampled inliers from a homography between rays, in pixels.
    pub fn measure_median_distance(&self, homography: Mat3) -> f64 {
        let sample = self
            .bearings
            .iter()
            .step_by(self.bearings.len().div_ceil(64));
        let mut squares: Vec<f64> = sample
            .map(|pair| compute_squared_distance(homography, pair))
            .collect();
        let middle = squares.len() / 2;
        squares
            .select_nth_unstable_by(middle, f64::total_cmp)
            .1
            .sqrt()
    }

    /// The factor by which the spatial correlation of the epipolar residuals multiplies the
    /// variance of their mean (Kish 1965); 1 unless that is significant.
    pub fn get_design_effect(&self) -> f64 {
        *self
            .design_effect
            .get_or_init(|| self.measure_design_effect())
    }

    fn measure_design_effect(&self) -> f64 {
        const SIDE: usize = 6;
        let epipolar = match self.is_calibrated {
            true => Pose::from_values(&self.fit.model).to_essential(),
            false => matrix(&self.fit.model),
        };
        let (mut sums, mut squares) = ([0.0; SIDE * SIDE], 0.0);
        for ((cell, pair), &index) in self
            .assign_cells(SIDE)
            .into_iter()
            .zip(&self.bearings)
            .zip(&self.inliers)
        {
            let residual =
                self.fit.residuals[index].min(CONFIG.parallax_truncation * self.fit.noise);
            let [first, second] = [0, 1].map(|view| match self.is_calibrated {
                true => pair[view].ray,
                false => homogeneous(&self.problem.get_points::<2>(view)[index]),
            });
            sums[cell] += residual.copysign(dot(second, apply(epipolar, first)));
            squares += residual * residual;
        }
        Some(dot(sums, sums) / squares)
            .filter(|&effect| effect > CONFIG.min_design_effect)
            .unwrap_or(1.0)
    }

    /// Whether spatially correlated or heavy-tailed errors explain the distances from `homography`.
    /// Those that show across the epipolar lines act along them too, where they pass for parallax.
    pub fn has_only_systematic_errors(&self, homography: Mat3) -> bool {
        // Without cameras, `homography` is a plane's, which absorbs most of a true parallax too.
        let has_heavy_tail = || {
            self.is_calibrated
                && self.fit.inlier_count >= CONFIG.min_tail_inlier_count
                && self.fit.tail_weight >= CONFIG.systematic_tail_weight
                && self.has_falling_tail()
                && self.compute_displaced_fraction(homography, CONFIG.min_displacement)
                    < CONFIG.max_tail_displaced_fraction
        };
        let distance = self.measure_median_distance(homography);
        let get_unit = || NormalizedPoints::<2>::measure_frame(self.problem.get_points(1)).1;
        // No systematic error displaces inliers this far.
        let has_many_displaced = || {
            self.compute_displaced_fraction(homography, CONFIG.moderate_displacement)
                > CONFIG.min_off_plane_fraction
        };
        distance < CONFIG.min_systematic_parallax * self.fit.noise
            && (has_heavy_tail() || self.get_design_effect() > 1.0)
            && distance < CONFIG.max_systematic_error * get_unit()
            && !has_many_displaced()
    }

    /// Whether the residuals beyond the threshold thin out, unlike those of outliers in a window.
    fn has_falling_tail(&self) -> bool {
        let [near, all] = [2.0, 4.0].map(|ratio| self.fit.count_shell(ratio) as f64);
        all - near <= CONFIG.max_systematic_tail_growth * near
    }

    /// The fraction of the inliers that are more than `std_devs` from `homography`.
    fn compute_displaced_fraction(&self, homography: Mat3, std_devs: f64) -> f64 {
        let (squares, min_square) = (
            self.compute_squared_distances(homography),
            (std_devs * self.fit.noise).powi(2),
        );
        squares
            .iter()
            .filter(|&&square| square > min_square)
            .count() as f64
            / squares.len() as f64
    }

    /// Whether most inliers are on or near `plane`.
    pub fn is_dominant(&self, plane: Mat3) -> bool {
        self.measure_median_distance(plane) < CONFIG.min_displacement * self.fit.noise
    }

    /// Whether `plane` fits the inliers significantly better than the `rotation` nested in it: an
    /// F-test, which is more powerful than [`Self::has_parallax`] where the scene is that plane.
    pub fn prefers_plane(&self, plane: Mat3, rotation: Mat3, extra_unknowns: f64) -> bool {
        let max_square = 2.0 * (CONFIG.parallax_truncation * self.fit.noise).powi(2);
        let [plane_cost, rotation_cost] = [plane, rotation].map(|homography| {
            let compute_cost = |pair| compute_squared_distance(homography, pair).min(max_square);
            self.bearings.iter().map(compute_cost).sum::<f64>()
        });
        // The 99.9% quantile of χ² is about its degrees of freedom plus 15.
        let count = self.bearings.len() as f64;
        let variance = (plane_cost / (2.0 * count)).max(0.25 * self.fit.noise.powi(2));
        let tolerance = CONFIG.calibration_error_variance * extra_unknowns * count;
        rotation_cost - plane_cost > (extra_unknowns + 15.0 + tolerance) * variance
    }

    fn compute_squared_distances(&self, homography: Mat3) -> Vec<f64> {
        (self.bearings.iter())
            .map(|pair| compute_squared_distance(homography, pair))
            .collect()
    }

    /// `homography` is between rays.
    pub fn has_parallax(&self, homography: Mat3) -> bool {
        let squares = self.compute_squared_distances(homography);
        let passes_any_test = |squares: &[f64]| {
            self.is_anisotropic(squares)
                || self.leaves_many_inliers(squares)
                || self.has_displaced_inliers(homography, squares)
        };
        passes_any_test(&squares)
            && discount_chance_inliers(self, homography, &squares)
                .is_none_or(|squares| passes_any_test(&squares))
    }

    /// An F-test of the variances along and across the epipolar lines: small parallax of most points.
    fn is_anisotropic(&self, squares: &[f64]) -> bool {
        let max_square = (CONFIG.parallax_truncation * self.fit.noise).powi(2);
        let (mut along_squares, mut across) = (squares.to_vec(), 0.0);
        for (&index, square) in self.inliers.iter().zip(&mut along_squares) {
            let across_square = self.fit.residuals[index].powi(2);
            across += across_square.min(max_square);
            *square -= across_square;
        }
        // The truncation follows the median, or else a small sample could never pass.
        let median = *along_squares
            .select_nth_unstable_by(squares.len() / 2, f64::total_cmp)
            .1;
        let max_square = max_square.max(CONFIG.parallax_median_factor * median);
        let along: f64 = along_squares
            .iter()
            .map(|square| square.min(max_square))
            .sum();
        // The log of a ratio of two sample variances has a standard deviation of 2/√n. Choosing the
        // epipole, and fitting it, biases the ratio upward.
        let count = squares.len() as f64;
        let margin = CONFIG.parallax_std_devs * 2.0 / count.sqrt() + CONFIG.parallax_bias / count;
        // Exact or rounded data has smaller residuals across a well-chosen direction than its noise.
        let across = across.max(CONFIG.min_across_variance * count * self.fit.noise.powi(2));
        along > CONFIG.min_parallax_variance_ratio * margin.exp() * across
    }

    /// The number of `selected` sampled inliers, of which those in one cluster count as a few.
    fn count_independent(&self, selected: impl Iterator<Item = bool>) -> f64 {
        let cells = self
            .assign_cells(CONFIG.parallax_grid_size)
            .into_iter()
            .zip(selected);
        let mut cells: Vec<usize> = cells
            .filter_map(|(cell, is_selected)| is_selected.then_some(cell))
            .collect();
        let count = cells.len() as f64;
        cells.sort_unstable();
        cells.dedup();
        count.min(CONFIG.hits_per_cell * cells.len() as f64)
    }

    /// With few correspondences neither test has power, but a homography must still explain most.
    fn leaves_many_inliers(&self, squares: &[f64]) -> bool {
        let min_square = (CONFIG.off_plane_std_devs * self.fit.noise).powi(2);
        // An epipole that is free passes through any two outliers; cheirality allows about one.
        // A homography passes through any four.
        let max_count = CONFIG.max_off_plane_fraction * squares.len().saturating_sub(4) as f64
            + if self.is_calibrated { 1.0 } else { 2.0 };
        let iter_flags = || squares.iter().map(|&square| square > min_square);
        iter_flags().filter(|&is_off| is_off).count() as f64 > max_count
            && self.count_independent(iter_flags()) > max_count
    }

    /// An a-contrario test: large parallax of some points, as off a dominant plane.
    fn has_displaced_inliers(&self, homography: Mat3, squares: &[f64]) -> bool {
        let fit = self.fit;
        let radius = fit.threshold.min(CONFIG.parallax_truncation * fit.noise);
        let min_square = (CONFIG.min_displacement * fit.noise).powi(2);
        let is_hit = |&(&index, &square): &(&usize, &f64)| {
            square > min_square && fit.residuals[index] <= radius
        };
        let sampled_hits = self.inliers.iter().zip(squares).filter(is_hit).count() as f64;
        let min_excess = CONFIG.min_off_plane_fraction * squares.len() as f64;
        if sampled_hits < min_excess.max(3.0) {
            return false;
        }
        let independent_fraction = self
            .count_independent(self.inliers.iter().zip(squares).map(|point| is_hit(&point)))
            / sampled_hits;
        let outliers = fit.sample_outliers(CONFIG.parallax_sample_size / 2);
        let outlier_squares: Vec<f64> = compute_bearings(self.problem, self.cameras, &outliers)
            .iter()
            .map(|pair| compute_squared_distance(homography, pair))
            .collect();
        let inlier_weight = fit.inlier_count as f64 / squares.len() as f64;
        let outlier_weight =
            (fit.residuals.len() - fit.inlier_count) as f64 / outliers.len().max(1) as f64;
        let hit_weight = if independent_fraction < 1.0 {
            independent_fraction
        } else {
            inlier_weight
        };
        // Far outliers would dilute the evidence of moderate displacements, which is tested alone too.
        [CONFIG.moderate_displacement * fit.noise, f64::INFINITY]
            .iter()
            .any(|max_distance| {
                let (mut hits, mut misses, mut expected) = (0.0, 0.0, 0.0);
                let inliers = self
                    .inliers
                    .iter()
                    .zip(squares)
                    .map(|point| (*point.1, is_hit(&point), inlier_weight));
                for (square, is_hit, weight) in inliers.chain(
                    outlier_squares
                        .iter()
                        .map(|&square| (square, false, outlier_weight)),
                ) {
                    if min_square < square && square <= max_distance * max_distance {
                        let weight = if is_hit { hit_weight } else { weight };
                        *(if is_hit { &mut hits } else { &mut misses }) += weight;
                        // The probability that a random direction puts the point on its epipolar line.
                        expected += weight
                            * (radius / square.sqrt()).asin()
                            * if self.is_calibrated { 1.0 } else { 2.0 }
                            / PI;
                    }
                }
                let trials = hits + misses;
                let probability =
                    (CONFIG.direction_probability_margin * expected / trials).min(1.0);
                // Any two displaced correspondences define an epipole.
                let log_tail = compute_log_binomial_tail(hits - 2.0, trials - 2.0, probability);
                // Where few displaced points miss, outliers are rare, and an unlikely cause of the hits.
                let max_false_alarms = CONFIG.parallax_false_alarms.max(0.25f64.powf(misses));
                hits > 2.0
                    && hits - expected > min_excess * hit_weight
                    && compute_log_choose(trials, 2.0) + log_tail < max_false_alarms.ln()
            })
    }
}
