//! Whether the inliers of a rig's relative pose determine its metric scale.
//!
//! A free scale fits a few outliers by chance, and those alone then seem to determine it. So the
//! scale's variance is taken without as many of its most informative inliers as chance can supply.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, Matrix6, Vector6};

use super::correspondences::{Correspondence, Correspondences};
use crate::estimation::covariance::{PoseCovariance, compute_noise_variance};
use crate::linalg::probability::compute_log_binomial_tail;
use crate::linalg::*;
use crate::ransac::config::{CONFIG, MIN_RADIUS};
use crate::ransac::{Estimator, Fit};
use crate::refine::Step;
use crate::solvers::HomogeneousPose;

/// Of the log of most inliers' baselines. An infinite scale is then over six standard deviations away.
const MAX_SCALE_STD_DEV: f64 = 0.15;
/// The expected number of scales that outliers support as well as the inliers that are left out.
const MAX_FALSE_ALARMS: f64 = 1e-3;
/// The residuals that measure the density of outliers, in thresholds: beyond the inliers' tail.
const SHELL: [f64; 2] = [4.0, 16.0];
/// Of the finite differences, in the estimator's unknowns.
const STEP: f64 = 1e-7;

/// A row of the Jacobian, or a direction, in the estimator's unknowns.
type Tangent = Vector6<f64>;

pub struct ScaleTest {
    /// In the estimator's unknowns; `None` if the scale is undetermined.
    pub covariance: Option<DMatrix<f64>>,
    rotation_covariance: Mat3,
}

impl ScaleTest {
    pub fn run(estimator: &dyn Estimator, correspondences: &Correspondences, fit: &Fit) -> Self {
        let parameters = estimator.normalize_model(&fit.model).unwrap_or_default();
        let indices: Vec<usize> = correspondences
            .items
            .iter()
            .map(|item| item.index)
            .collect();
        let rows = estimator.linearize_points(&parameters, &indices);
        let probability = measure_inlier_probability(estimator, fit);
        let max_parallaxes = correspondences.bound_parallaxes(fit, probability);
        let (mut weighted, mut inliers, mut outliers) = (Vec::new(), Vec::new(), Vec::new());
        let (mut squares, mut pairs) = (0.0, BTreeMap::new());
        for (item, (residual, jacobian)) in correspondences.items.iter().zip(rows) {
            let jacobian = Tangent::from_column_slice(&jacobian[..6]);
            if !item.is_inlier(fit) {
                outliers.push(jacobian);
                continue;
            }
            squares += residual * residual + MIN_RADIUS.powi(2);
            inliers.push(jacobian);
            // The derivatives by the translation are proportional to the parallax.
            let parallax = item.compute_parallax(fit);
            let bounded = parallax.min(max_parallaxes[&item.camera_indices]);
            let signal = bounded.powi(2) - Correspondence::NOISE_PARALLAX.powi(2);
            if signal > 0.0 {
                weighted.push(jacobian * (signal.sqrt() / parallax));
                pairs
                    .entry(item.camera_indices)
                    .or_insert((item.centers, 0))
                    .1 += 1;
            }
        }
        let outlier_ratio = outliers.len() as f64 / indices.len() as f64;
        let variance = compute_noise_variance(squares, inliers.len(), 6).unwrap_or(f64::INFINITY)
            * (1.0 + CONFIG.outlier_variance_factor * outlier_ratio)
            * (1.0 + CONFIG.tail_variance_factor * fit.tail_weight)
            * correspondences.sampled_fraction;

        let model = HomogeneousPose::from_values(&fit.model);
        let neighbors: [HomogeneousPose; 7] = std::array::from_fn(|unknown| {
            let step: Step = std::array::from_fn(|axis| f64::from(axis == unknown) * STEP);
            let moved = estimator.retract(&parameters, &step);
            moved.map_or(model, |moved| {
                HomogeneousPose::from_values(&estimator.denormalize_model(&moved))
            })
        });
        let direction = find_scale_direction(&neighbors, correspondences, fit);
        let chance_count =
            sort_and_count_chance_inliers(&mut weighted, &outliers, direction, probability);
        let covariance = invert_information(&weighted[chance_count..]) * variance;
        let has_length = |&&(centers, _): &&([Vec3; 2], usize)| {
            let gradient = differentiate_log_length(&neighbors, centers);
            gradient.dot(&(covariance * gradient)) < MAX_SCALE_STD_DEV.powi(2)
        };
        // The translation's own length would not do: it is zero when a rig turns about its origin.
        let metric_count: usize = pairs.values().filter(has_length).map(|pair| pair.1).sum();
        let is_metric = 2 * metric_count > weighted.len();
        let untrimmed = invert_information(&inliers) * variance;
        Self {
            covariance: is_metric.then(|| DMatrix::from_column_slice(6, 6, covariance.as_slice())),
            rotation_covariance: untrimmed.fixed_view::<3, 3>(0, 0).into_owned().into(),
        }
    }

    pub fn is_metric(&self) -> bool {
        self.covariance.is_some()
    }

    /// Of a pose whose translation is undetermined.
    pub fn get_rotation_covariance(&self) -> PoseCovariance {
        let mut pose = [[0.0; 6]; 6];
        for axis in 0..3 {
            pose[axis][..3].copy_from_slice(&self.rotation_covariance[axis]);
            pose[3 + axis][3 + axis] = f64::INFINITY;
        }
        PoseCovariance::from_pose(pose)
    }
}

/// That an outlier's residual is under the threshold: as measured, but no less than if uniform.
pub fn measure_inlier_probability(estimator: &dyn Estimator, fit: &Fit) -> f64 {
    let properties = estimator.get_properties();
    let [inner, outer] = SHELL.map(|radius| {
        let residuals = fit.residuals.iter();
        residuals
            .filter(|&&residual| residual > radius * fit.threshold)
            .count() as f64
    });
    (properties.alpha0 * fit.threshold / properties.residual_unit)
        .max((inner - outer) / inner.max(1.0) / (SHELL[1] - SHELL[0]))
}

/// The inverse of `JᵀJ`, which is huge in a free direction; NaN without rows.
fn invert_information(jacobians: &[Tangent]) -> Matrix6<f64> {
    // Relative to the trace: smaller eigenvalues are rounding errors, and get the second.
    const MIN_EIGENVALUE: f64 = 1e3 * f64::EPSILON;
    const FREE_EIGENVALUE: f64 = 1e-24;
    let information: Matrix6<f64> = jacobians.iter().map(|row| row * row.transpose()).sum();
    let trace = information.trace();
    let Some(mut eigen) = information.try_symmetric_eigen(f64::EPSILON, 256) else {
        return Matrix6::repeat(f64::NAN);
    };
    let invert = |value: f64| match value > MIN_EIGENVALUE * trace {
        true => value.recip(),
        false => (FREE_EIGENVALUE * trace).recip(),
    };
    eigen.eigenvalues = eigen.eigenvalues.map(invert);
    eigen.recompose()
}

/// The step that keeps the rotation, and the direction of the dominant pair's baseline. Wherever the
/// scale is free, it is free along this step. `neighbors` are the poses after a `STEP` in each
/// unknown, then the pose itself.
fn find_scale_direction(
    neighbors: &[HomogeneousPose; 7],
    correspondences: &Correspondences,
    fit: &Fit,
) -> Tangent {
    let centers = correspondences.find_dominant_centers(fit);
    let [x, y, z, baseline] = [3, 4, 5, 6]
        .map(|unknown| unit(neighbors[unknown].compute_camera_pose(centers).translation));
    let [first, second] = compute_tangent_basis(baseline).map(|normal| apply([x, y, z], normal));
    let [x, y, z] = unit(cross(first, second));
    Tangent::new(0.0, 0.0, 0.0, x, y, z)
}

/// The gradient of the log of the distance between the cameras at `centers`; NaN unless the inverse
/// scale is positive.
fn differentiate_log_length(neighbors: &[HomogeneousPose; 7], centers: [Vec3; 2]) -> Tangent {
    let log_lengths = neighbors.map(|model| {
        let baseline = model.compute_camera_pose(centers).translation;
        dot(baseline, baseline).ln() / 2.0 - model.inverse_scale.ln()
    });
    Tangent::from_fn(|unknown, _| (log_lengths[unknown] - log_lengths[6]) / STEP)
}

/// Moves the `inliers` that are most sensitive to a step along `direction` to the front. Returns the
/// length of the longest prefix that the `outliers` of at least that sensitivity can explain.
fn sort_and_count_chance_inliers(
    inliers: &mut [Tangent],
    outliers: &[Tangent],
    direction: Tangent,
    probability: f64,
) -> usize {
    let compute_sensitivity = |jacobian: &Tangent| jacobian.dot(&direction).abs();
    let is_chance = |count: usize, outlier_count: usize| {
        // The first inlier only selects the scale.
        let trial_count = (outlier_count + count) as f64;
        let log_tail =
            compute_log_binomial_tail(count as f64 - 1.0, trial_count - 1.0, probability);
        trial_count.ln() + log_tail > MAX_FALSE_ALARMS.ln()
    };
    let max_count = (1..=inliers.len())
        .take_while(|&count| is_chance(count, outliers.len()))
        .count();
    let descending =
        |a: &Tangent, b: &Tangent| compute_sensitivity(b).total_cmp(&compute_sensitivity(a));
    if max_count < inliers.len() {
        inliers.select_nth_unstable_by(max_count, descending);
    }
    inliers[..max_count].sort_unstable_by(descending);
    let sensitivities: Vec<f64> = outliers.iter().map(compute_sensitivity).collect();
    let is_chance_prefix = |&count: &usize| {
        let sensitivity = compute_sensitivity(&inliers[count - 1]);
        let rival_count = sensitivities
            .iter()
            .filter(|&&value| value >= sensitivity)
            .count();
        is_chance(count, rival_count)
    };
    (1..=max_count).rfind(is_chance_prefix).unwrap_or(0)
}
