//! Whether the data tells two local optima of a rig's relative pose apart.

use crate::ransac::Fit;
use crate::ransac::config::CONFIG;

/// Of Vuong's statistic, which is standard normal if both poses are equally good.
const MAX_STD_DEVS: f64 = 3.0;

/// The log-likelihood ratio of `fit` over `other`, and whether noise can explain it.
///
/// On a plane, the epipolar lines of the two poses cross, so each measures another component of a
/// point's noise. The ratio then has a standard deviation of about the root of the inlier count,
/// and needs the test for non-nested models (Vuong 1989).
pub fn compare_fits(fit: &Fit, other: &Fit) -> (f64, bool) {
    let threshold = fit.threshold.min(other.threshold);
    let log_ratio = fit.compute_log_likelihood_ratio(other, threshold, 1, 6);
    let [mut count, mut sum, mut squares] = [0.0; 3];
    for (&first, &second) in fit.residuals.iter().zip(&other.residuals) {
        if first.min(second) <= threshold {
            let difference = first.min(threshold).powi(2) - second.min(threshold).powi(2);
            count += 1.0;
            sum += difference;
            squares += difference * difference;
        }
    }
    let is_ambiguous = log_ratio.abs() < CONFIG.max_ambiguity_log_ratio
        || sum * sum < MAX_STD_DEVS.powi(2) * (squares - sum * sum / count);
    (log_ratio, is_ambiguous)
}
