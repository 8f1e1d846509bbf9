//! Whether each inlier of a small problem is checked by the others (cf. internal reliability,
//! Baarda 1968).
//!
//! Five inliers nearly determine a rig's pose but for its scale. The model then fits any further
//! correspondence by its scale and a small rotation, and is significant by the true inliers alone.

use nalgebra::DMatrix;

use crate::ransac::config::{CONFIG, MIN_RADIUS};
use crate::ransac::{Estimator, Fit};

/// That an outlier is within one standard deviation of where the other inliers predict it.
const MAX_CHANCE_PROBABILITY: f64 = 0.1;
/// One minus the leverage. A few residuals may understate the noise, and under this an inlier's shows
/// less than 3% of its error.
const MIN_REDUNDANCY: f64 = 1e-3;
/// Relative to the largest. A smaller singular value is that of a free unknown.
const MIN_SINGULAR_VALUE: f64 = 1e-9;

/// The inlier of the highest leverage, if the others predict it too vaguely to expose an outlier.
pub fn find_unchecked_inlier(estimator: &dyn Estimator, fit: &Fit) -> Option<usize> {
    let properties = estimator.get_properties();
    let (count, unknown_count) = (fit.iter_inliers().count(), properties.degrees_of_freedom);
    if count <= unknown_count || count > CONFIG.max_influence_inliers {
        return None;
    }
    let inliers: Vec<usize> = fit.iter_inliers().collect();
    let rows = estimator.linearize_points(&estimator.normalize_model(&fit.model)?, &inliers);
    let jacobian = DMatrix::from_fn(count, unknown_count, |row, unknown| rows[row].1[unknown]);
    let svd = jacobian.try_svd(true, false, f64::EPSILON, 256)?;
    let rank = svd.rank(MIN_SINGULAR_VALUE * svd.singular_values.max());
    let basis = svd.u?;
    let (leverage, index) = (basis.columns(0, rank).row_iter())
        .map(|row| row.norm_squared())
        .zip(inliers)
        .max_by(|a, b| a.0.total_cmp(&b.0))?;
    let variance = rows.iter().map(|row| row.0 * row.0).sum::<f64>() / (count - rank) as f64;
    // That of the residual under the fit without this inlier (Cook and Weisberg 1982).
    let deleted_std_dev = (variance / (1.0 - leverage).max(f64::EPSILON)).sqrt();
    let is_exact = variance < MIN_RADIUS.powi(2);
    let is_unchecked = properties.alpha0 * deleted_std_dev > MAX_CHANCE_PROBABILITY
        || 1.0 - leverage < MIN_REDUNDANCY && !is_exact;
    is_unchecked.then_some(index)
}
