//! How far two calibrated views are from a pure rotation, relative to their errors.

use super::parallax::ParallaxTest;

use crate::linalg::Mat3;
use crate::ransac::Fit;
use crate::ransac::config::CONFIG;

#[derive(Clone, Copy)]
pub struct Motion {
    /// The one that best explains the inliers alone.
    pub rotation: Mat3,
    /// The median distance of the inliers from that rotation, in standard deviations of the noise.
    pub parallax: f64,
    design_effect: f64,
}

impl Motion {
    pub fn measure(test: &ParallaxTest) -> Self {
        let rotation = test.align_rays();
        Self {
            rotation,
            parallax: test.measure_median_distance(rotation) / test.fit.noise,
            design_effect: test.get_design_effect(),
        }
    }

    /// The covariance of the pose over that of least squares on independent Gaussian residuals.
    pub fn compute_variance_factor(&self, fit: &Fit) -> f64 {
        let outlier_ratio = 1.0 - fit.inlier_count as f64 / fit.residuals.len() as f64;
        let weakness = (CONFIG.weak_parallax / self.parallax).powi(2);
        (1.0 + CONFIG.outlier_variance_factor * outlier_ratio)
            * (1.0 + CONFIG.tail_variance_factor * fit.tail_weight)
            * (1.0 + weakness * (1.0 + CONFIG.outlier_parallax_factor * outlier_ratio))
            * self.design_effect
    }
}
