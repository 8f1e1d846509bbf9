//! The covariance of a pose, to first order, from the Jacobian and the residuals of its inliers.
//!
//! A change `(ω, v)` of a pose moves a point of the (second) camera's frame to `X + ω × X + v`.

use nalgebra::{DMatrix, DVector};

use crate::error::Result;
use crate::geometry::Pose;
use crate::linalg::*;
use crate::models::{ModelSpec, Problem};
use crate::ransac::config::CONFIG;
use crate::ransac::{Estimator, Fit};
use crate::refine::{NormalEquations, Parameters, Step};

/// So many inliers measure the information per inlier to about 3%.
const MAX_POINTS: usize = 2048;
/// Beyond this condition number of the scaled information matrix, its inverse is rounding error.
const MAX_CONDITION_NUMBER: f64 = 1e13;

/// Infinite if the inliers leave some change of the model free, or no residual to measure noise.
pub struct PoseCovariance {
    pub pose: [[f64; 6]; 6],
    /// Of the log of the focal length.
    pub focal_variance: f64,
}

impl PoseCovariance {
    const UNDETERMINED: Self = Self {
        pose: [[f64::INFINITY; 6]; 6],
        focal_variance: f64::INFINITY,
    };

    /// For known cameras.
    pub fn from_pose(pose: [[f64; 6]; 6]) -> Self {
        Self {
            pose,
            focal_variance: 0.0,
        }
    }

    pub fn scale_by(self, factor: f64) -> Self {
        Self {
            pose: self.pose.map(|row| scale(row, factor)),
            ..self
        }
    }

    /// For a rotation, which determines no direction of translation.
    pub fn free_translation(mut self) -> [[f64; 6]; 6] {
        (3..6).for_each(|axis| self.pose[axis][axis] = f64::INFINITY);
        self.pose
    }

    /// Widened to cover the other `poses` that the data cannot tell from the first.
    pub fn include_poses(mut self, poses: &[Pose]) -> [[f64; 6]; 6] {
        for other in &poses[1..] {
            let change = compute_pose_change(&poses[0], other);
            for (row, factor) in self.pose.iter_mut().zip(change) {
                *row = add_scaled(*row, factor / poses.len() as f64, change);
            }
        }
        self.pose
    }

    pub fn compute(problem: Problem, fit: &Fit) -> Result<Self> {
        let estimator = problem.make_estimator()?;
        let Some(parameters) = estimator.normalize_model(&fit.model) else {
            return Ok(Self::UNDETERMINED);
        };
        let Some(tangent) = compute_tangent_covariance(&*estimator, &parameters, fit) else {
            return Ok(Self::UNDETERMINED);
        };
        Ok(Self::from_tangent(
            problem.spec,
            &*estimator,
            &parameters,
            &tangent,
        ))
    }

    /// From the covariance `tangent` of the unknowns of [`Estimator::retract`].
    pub fn from_tangent(
        spec: &ModelSpec,
        estimator: &dyn Estimator,
        parameters: &Parameters,
        tangent: &DMatrix<f64>,
    ) -> Self {
        let jacobian = differentiate_pose(spec, estimator, parameters, tangent.nrows());
        let full = &jacobian * tangent * jacobian.transpose();
        Self {
            pose: std::array::from_fn(|i| std::array::from_fn(|j| full[(i.max(j), i.min(j))])),
            focal_variance: full[(6, 6)],
        }
    }
}

/// From the sum of `squares` of a fit's residuals; `None` if none of them is redundant.
pub fn compute_noise_variance(squares: f64, count: usize, unknown_count: usize) -> Option<f64> {
    let redundancy = count
        .checked_sub(unknown_count)
        .filter(|&count| count > 0)? as f64;
    // The variance is estimated too, so the 95% ellipsoid follows Fisher's F rather than χ². This
    // factor is within 10% of their ratio from four redundant equations on.
    let small_sample_correction = (1.0 + 2.2 / redundancy).powi(2);
    Some(small_sample_correction * squares / redundancy)
}

/// In the unknowns of [`Estimator::retract`].
fn compute_tangent_covariance(
    estimator: &dyn Estimator,
    parameters: &Parameters,
    fit: &Fit,
) -> Option<DMatrix<f64>> {
    let unknown_count = estimator.get_properties().degrees_of_freedom;
    let inliers = fit.sample_inliers(MAX_POINTS);
    let rows = estimator.linearize_points(parameters, &inliers);
    let dimensions = rows.len() / inliers.len().max(1);
    let points: Vec<&[(f64, Step)]> = rows.chunks(dimensions.max(1)).collect();
    let equations = accumulate_equations(&points);
    let variance = compute_noise_variance(equations.weighted_squares, rows.len(), unknown_count)?;

    // An outlier that fits by chance is often the inlier of highest leverage, and the model has bent
    // toward it. So the information is that of the others.
    let inverse = invert_information(&equations, unknown_count)?;
    let max_leverage = CONFIG.max_leverage_ratio * unknown_count as f64 / points.len() as f64;
    let compute_leverage = |(_, jacobian): &(f64, Step)| -> f64 {
        let columns = inverse.column_iter().zip(jacobian);
        columns
            .map(|(column, entry)| {
                entry * column.iter().zip(jacobian).map(|(a, b)| a * b).sum::<f64>()
            })
            .sum()
    };
    let mut typical = points.clone();
    typical.retain(|point| point.iter().map(compute_leverage).sum::<f64>() <= max_leverage);
    let sampled_fraction = inliers.len() as f64 / fit.inlier_count as f64;
    Some(
        invert_information(&accumulate_equations(&typical), unknown_count)?
            * (variance * sampled_fraction),
    )
}

fn accumulate_equations(points: &[&[(f64, Step)]]) -> NormalEquations {
    let mut equations = NormalEquations::default();
    for &(residual, jacobian) in points.iter().copied().flatten() {
        equations.add_residual(residual, jacobian, 1.0);
    }
    equations
}

fn invert_information(equations: &NormalEquations, size: usize) -> Option<DMatrix<f64>> {
    let scales = DVector::from_fn(size, |i, _| equations.information[i][i].sqrt().recip());
    let scales = &scales * scales.transpose();
    let information =
        DMatrix::from_fn(size, size, |i, j| equations.information[i.max(j)][i.min(j)]);
    let inverse = information.component_mul(&scales).cholesky()?.inverse();
    (inverse.trace() < MAX_CONDITION_NUMBER).then(|| inverse.component_mul(&scales))
}

/// The `(ω, v)` that takes `pose` to `other`, with the sine of the angle for the angle.
fn compute_pose_change(pose: &Pose, other: &Pose) -> [f64; 6] {
    let change = product(other.rotation, transpose(pose.rotation));
    let [x, y, z] = [(2, 1), (0, 2), (1, 0)].map(|(i, j)| (change[i][j] - change[j][i]) / 2.0);
    let [u, v, w] = sub(other.translation, apply(change, pose.translation));
    [x, y, z, u, v, w]
}

/// The 7-row Jacobian of `ω`, `v` and the log of the focal length, by forward differences.
fn differentiate_pose(
    spec: &ModelSpec,
    estimator: &dyn Estimator,
    parameters: &Parameters,
    unknown_count: usize,
) -> DMatrix<f64> {
    // The square root of the rounding error is too small where the world is far from its origin.
    const STEP: f64 = 1e-6;
    let get_pose_and_focal = |parameters: &Parameters| -> (Pose, f64) {
        let model = spec.unpack_model(&estimator.denormalize_model(parameters));
        (model.poses[0].to_pose(), model.focal_length.unwrap_or(1.0))
    };
    let (pose, focal) = get_pose_and_focal(parameters);
    let differentiate = |unknown: usize| {
        let mut step = Step::default();
        step[unknown] = STEP;
        let (moved, moved_focal) =
            get_pose_and_focal(&estimator.retract(parameters, &step).unwrap_or(*parameters));
        let [x, y, z, u, v, w] = compute_pose_change(&pose, &moved);
        scale([x, y, z, u, v, w, (moved_focal / focal).ln()], 1.0 / STEP)
    };
    DMatrix::from_iterator(7, unknown_count, (0..unknown_count).flat_map(differentiate))
}
