//! Backward elimination of influential outliers, by deletion diagnostics (Cook and Weisberg 1982).
//!
//! A model of few inliers bends toward an outlier of high leverage. Its residual is then as small as
//! the others', which grow, so no threshold removes it. Only the fit without it shows the difference.

use crate::linalg::probability::compute_log_choose;
use crate::linalg::{cholesky, dot};
use crate::ransac::config::CONFIG;
use crate::ransac::context::EstimationContext;
use crate::refine::{NormalEquations, Parameters, Step};

/// The linearized model of the remaining data points, and the standard deviation of their residuals.
pub struct ReducedFit {
    pub parameters: Parameters,
    pub noise: f64,
}

/// The fit without a few of `inliers`, which are the caller's indices, if an F-test prefers it.
pub fn remove_influential_points(
    context: &EstimationContext,
    parameters: &Parameters,
    inliers: &[usize],
) -> Option<ReducedFit> {
    let unknown_count = context.properties.degrees_of_freedom;
    let mut rows = context.estimator.linearize_points(parameters, inliers);
    let dimensions = rows
        .len()
        .checked_div(inliers.len())
        .filter(|&size| size > 0)?;
    let (mut initial_squares, mut best) = (None, None);
    let mut min_log_probability = CONFIG.influence_log_false_alarms;
    for removed_count in 1..=CONFIG.max_influential_count {
        let redundancy = rows.len() as f64 - (dimensions + unknown_count) as f64;
        if redundancy < CONFIG.min_influence_redundancy {
            break;
        }
        let (squares, point, reduction) = find_most_influential(&rows, dimensions, unknown_count)?;
        if reduction < CONFIG.min_influence_fraction * squares {
            break;
        }
        rows.drain(point * dimensions..(point + 1) * dimensions);
        // The ratio of the sums of squares has a beta distribution; this bounds its lower tail.
        let remaining_squares = (squares - reduction).max(f64::EPSILON * squares);
        let ratio = remaining_squares / *initial_squares.get_or_insert(squares);
        let half_removed = ((removed_count * dimensions) as f64 / 2.0 - 1.0).max(0.0);
        let log_probability = compute_log_choose(inliers.len() as f64, removed_count as f64)
            + compute_log_choose(redundancy / 2.0 + half_removed, half_removed)
            + redundancy / 2.0 * ratio.ln();
        if log_probability < min_log_probability {
            min_log_probability = log_probability;
            best = Some((rows.clone(), (remaining_squares / redundancy).sqrt()));
        }
    }
    let (rows, noise) = best?;
    let mut equations = NormalEquations::default();
    for (residual, jacobian) in rows {
        equations.add_residual(residual, jacobian, 1.0);
    }
    let step = equations.solve_step(unknown_count, 1e-12)?;
    Some(ReducedFit {
        parameters: context.estimator.retract(parameters, &step)?,
        noise,
    })
}

/// The least sum of squares of `rows`, the data point whose removal reduces it most, and by how much.
fn find_most_influential(
    rows: &[(f64, Step)],
    dimensions: usize,
    unknown_count: usize,
) -> Option<(f64, usize, f64)> {
    let count = rows.len();
    let mut columns: Vec<f64> = Vec::with_capacity((unknown_count + 1) * count);
    for unknown in 0..unknown_count {
        columns.extend(rows.iter().map(|row| row.1[unknown]));
    }
    columns.extend(rows.iter().map(|row| row.0));
    let multiply = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    // Modified Gram-Schmidt leaves an orthonormal basis of the Jacobian, and the residuals of the fit.
    for unknown in 0..unknown_count {
        let (axis, later) = columns[unknown * count..].split_at_mut(count);
        let inverse_norm = multiply(axis, axis).max(f64::MIN_POSITIVE).sqrt().recip();
        axis.iter_mut().for_each(|value| *value *= inverse_norm);
        for column in later.chunks_exact_mut(count) {
            let projection = multiply(axis, column);
            (column.iter_mut().zip(&*axis)).for_each(|(value, axis)| *value -= projection * axis);
        }
    }
    let (basis, residuals) = columns.split_at(unknown_count * count);
    let compute_reduction = |point: usize| {
        let first = point * dimensions;
        // The identity, less this point's block of the hat matrix.
        let (mut complement, mut residual) = ([[0.0; 3]; 3], [0.0; 3]);
        for i in 0..dimensions {
            residual[i] = residuals[first + i];
            for j in 0..=i {
                let terms = basis.chunks_exact(count);
                let leverage: f64 = terms.map(|axis| axis[first + i] * axis[first + j]).sum();
                complement[i][j] = f64::from(i == j) - leverage;
            }
        }
        let deleted_residual = cholesky::solve(complement, residual, dimensions)?;
        Some((point, dot(deleted_residual, residual))).filter(|result| result.1.is_finite())
    };
    let (point, reduction) = (0..count / dimensions)
        .filter_map(compute_reduction)
        .max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some((multiply(residuals, residuals), point, reduction))
}
