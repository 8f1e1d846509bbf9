//! Whether the inliers of a point determine its depth, and its covariance.

use crate::linalg::probability::{compute_log_binomial_tail, compute_log_choose};
use crate::linalg::*;
use crate::models::{Point, PosedViews};
use crate::ransac::config::MAX_STD_DEVS;
use crate::ransac::{Estimator, Fit, Options};

/// The noise of a keypoint, normalized: 1 px in an image of 1,000. Its square is added to the sum of
/// squares in the test of the depth, since the few residuals of a short track may be zero by chance.
const TYPICAL_NOISE: f64 = 0.002;
/// Beyond this ratio of the cube of the information's trace to its determinant, its inverse is
/// rounding error.
const MAX_CONDITION_NUMBER: f64 = 1e14;
/// So many distinct viewpoints that agree are conclusive.
const MAX_VIEWPOINTS: usize = 32;
/// A continuous trajectory has at least this many viewpoints, however short it is.
const MIN_VIEWPOINTS: f64 = 16.0;
/// The variance of the robust refinement over that of least squares, under Gaussian noise.
const ROBUST_VARIANCE_FACTOR: f64 = 1.1;

struct Inlier {
    residual: f64,
    /// From its camera to the point.
    offset: Vec3,
    /// The threshold, in radians.
    tolerance: f64,
    /// Each component of its residual in pixels, with its gradient with respect to the point.
    components: [(f64, Vec3); 2],
}

pub struct DepthTest<'a> {
    model: &'a Point<'a>,
    inliers: Vec<Inlier>,
    outlier_count: usize,
    max_false_alarms: f64,
    /// In pixels.
    prior_noise: f64,
}

impl<'a> DepthTest<'a> {
    pub fn new(model: &'a Point, views: &PosedViews, fit: &Fit, options: &Options) -> Self {
        let make_inlier = |index: usize| {
            let view = model.get_view(index);
            let offset = sub(take(&fit.model), views.get_center(view));
            Inlier {
                residual: fit.residuals[index],
                offset,
                tolerance: fit.threshold / views.get_camera(view).focal[0],
                components: model.linearize_offset(index, offset),
            }
        };
        let typical_noise = TYPICAL_NOISE * model.get_unit();
        Self {
            model,
            inliers: fit.iter_inliers().map(make_inlier).collect(),
            outlier_count: model.point_count() - fit.inlier_count,
            max_false_alarms: options.max_false_alarms,
            // A given threshold bounds the noise, which may be less than typical.
            prior_noise: (options.threshold)
                .map_or(typical_noise, |given| typical_noise.min(given / 2.0)),
        }
    }

    pub fn is_determined(&self) -> bool {
        self.determine_depth(&self.inliers.iter().collect::<Vec<_>>())
    }

    /// Views from one direction, as of a camera at rest, fit or miss together, and so can make a
    /// chance intersection of two rays look significant. Either the distinct viewpoints are significant
    /// themselves, or the small parallax within one of them gives the depth.
    fn determine_depth(&self, inliers: &[&Inlier]) -> bool {
        self.has_precise_depth(inliers)
            && group_by_viewpoint(inliers).is_none_or(|groups| {
                self.are_significant(&groups)
                    || (groups.iter().max_by_key(|group| group.len()))
                        .is_some_and(|group| groups.len() > 1 && self.determine_depth(group))
            })
    }

    /// The a-contrario test on one observation of each group: two agree with the epipolar constraint,
    /// and the others with their point.
    fn are_significant(&self, groups: &[Vec<&Inlier>]) -> bool {
        let mut residuals: Vec<f64> = groups.iter().map(|group| group[0].residual).collect();
        residuals.sort_unstable_by(f64::total_cmp);
        let trial_count = (groups.len() + self.outlier_count) as f64;
        (residuals.array_windows().enumerate()).any(|(other_count, &[previous, radius])| {
            let probability = self
                .model
                .compute_disc_probability(radius)
                .max(f64::MIN_POSITIVE);
            compute_log_choose(trial_count, 2.0)
                + self.model.compute_band_probability(previous + radius).ln()
                + compute_log_binomial_tail(other_count as f64, trial_count - 2.0, probability)
                <= self.max_false_alarms.ln()
        })
    }

    /// Whether the inverse of each camera's distance is [`MAX_STD_DEVS`] standard deviations from zero.
    fn has_precise_depth(&self, inliers: &[&Inlier]) -> bool {
        let Some(unit_covariance) =
            invert_information(inliers.iter().copied()).filter(|_| inliers.len() > 1)
        else {
            return false;
        };
        let squares: f64 = inliers.iter().map(|inlier| inlier.residual.powi(2)).sum();
        let variance = (squares + self.prior_noise.powi(2)) / (2.0 * inliers.len() as f64 - 3.0);
        // A subset of the inliers has its own optimum, one Gauss-Newton step away.
        let components = inliers.iter().flat_map(|inlier| inlier.components);
        let gradient = components.fold([0.0; 3], |sum, (error, row)| add_scaled(sum, error, row));
        let step = apply(unit_covariance, gradient);
        inliers.iter().all(|&&Inlier { offset, .. }| {
            let std_dev = (variance * dot(offset, apply(unit_covariance, offset))).sqrt();
            MAX_STD_DEVS * std_dev < dot(offset, add(offset, step))
        })
    }

    /// To first order; infinite if the inliers leave some direction free.
    pub fn compute_covariance(&self) -> Mat3 {
        let Some(unit_covariance) = invert_information(self.inliers.iter()) else {
            return [[f64::INFINITY; 3]; 3];
        };
        let redundancy = 2.0 * self.inliers.len() as f64 - 3.0;
        let squares: f64 = self
            .inliers
            .iter()
            .map(|inlier| inlier.residual.powi(2))
            .sum();
        // The variance is estimated too, so the 95% ellipsoid follows Fisher's F rather than χ². The
        // ratio of their quantiles is 83, 3.6, 2.1 and 1.7 for two to five views; this is within 6%.
        let correction =
            1.0 + 3.4 / redundancy + 8.6 / redundancy.powi(2) + 70.0 / redundancy.powi(5);
        let variance = ROBUST_VARIANCE_FACTOR * correction * squares / redundancy;
        unit_covariance.map(|row| scale(row, variance))
    }
}

/// `None` if there are more than [`MAX_VIEWPOINTS`] groups.
fn group_by_viewpoint<'a>(inliers: &[&'a Inlier]) -> Option<Vec<Vec<&'a Inlier>>> {
    let measure_angle = |a: Vec3, b: Vec3| dot(sub(a, b), sub(a, b)).sqrt();
    let first = unit(inliers[0].offset);
    let spread = (inliers.iter())
        .map(|inlier| measure_angle(unit(inlier.offset), first))
        .fold(0.0, f64::max);
    let (mut directions, mut groups): (Vec<Vec3>, Vec<Vec<&Inlier>>) = Default::default();
    for &inlier in inliers {
        let direction = unit(inlier.offset);
        let radius = (2.0 * inlier.tolerance).min(spread / MIN_VIEWPOINTS);
        let is_near = |&other: &Vec3| measure_angle(direction, other) <= radius;
        match directions.iter().position(is_near) {
            Some(group) => groups[group].push(inlier),
            None if groups.len() == MAX_VIEWPOINTS => return None,
            None => {
                directions.push(direction);
                groups.push(vec![inlier]);
            }
        }
    }
    Some(groups)
}

/// The point's covariance under noise of one pixel.
fn invert_information<'a>(inliers: impl Iterator<Item = &'a Inlier>) -> Option<Mat3> {
    let add_gradient = |sum: Mat3, (_, gradient): (f64, Vec3)| {
        std::array::from_fn(|row| add_scaled(sum[row], gradient[row], gradient))
    };
    let information =
        (inliers.flat_map(|inlier| inlier.components)).fold([[0.0; 3]; 3], add_gradient);
    let trace = information[0][0] + information[1][1] + information[2][2];
    let normalized = information.map(|row| scale(row, 1.0 / trace));
    (determinant(normalized) * MAX_CONDITION_NUMBER > 1.0)
        .then(|| invert(normalized).map(|row| scale(row, 1.0 / trace)))
}
