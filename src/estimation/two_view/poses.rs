//! The relative poses that two calibrated views allow.
//!
//! With little parallax the cost has several minima: a plane's two motions, and the reversal of depth
//! that negates a short translation. Each is refined, and those that the data cannot tell apart are kept.

use super::motion::Motion;
use super::nested_models::ViewProblem;
use super::parallax::ParallaxTest;
use crate::error::Result;
use crate::geometry::{Pose, decompose_homography};
use crate::linalg::*;
use crate::ransac::config::CONFIG;
use crate::ransac::{DataView, Estimator, Fit};
use crate::refine::{Loss, Parameters, compute_total_score};
use crate::runtime::Context;
use crate::simd::table::Table;

/// Translations closer than 20° are one solution, up to noise.
pub const SAME_DIRECTION_COSINE: f64 = 0.94;

/// A local minimum, with the cost of each sampled inlier.
struct Minimum {
    pose: Pose,
    costs: Vec<f64>,
    total_cost: f64,
}

/// Refines poses on the sampled inliers. Lengths are the estimator's normalized ones.
struct PoseRefiner<'a> {
    context: &'a Context<'a>,
    estimator: &'a dyn Estimator,
    table: Table<f32>,
    loss: Loss,
}

impl<'a> PoseRefiner<'a> {
    /// Uses at most `max_count` data points. `noise` is in pixels.
    fn new(
        context: &'a Context<'a>,
        estimator: &'a dyn Estimator,
        loaded: &Table<f64>,
        max_count: usize,
        noise: f64,
    ) -> Self {
        let stride = loaded.len().div_ceil(max_count).max(1);
        let rows: Vec<u32> = (0..loaded.len() as u32).step_by(stride).collect();
        let table = loaded.convert_subset(&rows);
        let noise = noise / estimator.get_properties().residual_unit;
        let loss = Loss {
            scale: CONFIG.ambiguity_loss_scale * noise,
            cutoff: CONFIG.ambiguity_loss_cutoff * noise,
        };
        Self {
            context,
            estimator,
            table,
            loss,
        }
    }

    fn compute_squares(&self, parameters: &Parameters) -> Result<Vec<f32>> {
        // A small tolerance: the cheirality of small parallax is the evidence for a translation's sign.
        let tolerance = CONFIG.cheirality_tolerance * self.loss.cutoff;
        (self.estimator).compute_squared_residuals(self.context, &self.table, parameters, tolerance)
    }

    fn refine(&self, start: &Pose, widening: f64) -> Result<Option<Parameters>> {
        let (data, loss) = (DataView::Working(&self.table), self.loss.scale_by(widening));
        let max_steps = CONFIG.ambiguity_steps;
        let refine = |initial| {
            self.estimator
                .refine_model(self.context, data, &initial, loss, max_steps)
        };
        let refined = self
            .estimator
            .normalize_model(&start.to_values())
            .map(refine);
        Ok(refined.transpose()?.map(|model| model.parameters))
    }

    fn to_pose(&self, parameters: &Parameters) -> Pose {
        Pose::from_values(&self.estimator.denormalize_model(parameters))
    }

    /// A step of graduated non-convexity, with a loss `widening` times as wide; then the better sign.
    fn approach_minimum(&self, start: &Pose, widening: f64) -> Result<Option<Pose>> {
        let Some(parameters) = self.refine(start, widening)? else {
            return Ok(None);
        };
        let compute_score = |parameters: &Parameters| -> Result<f64> {
            let squares = self.compute_squares(parameters)?;
            Ok(compute_total_score(
                self.context,
                &self.table,
                &squares,
                self.loss,
            ))
        };
        Ok(Some(match self.estimator.negate_translation(&parameters) {
            Some(negated) if compute_score(&negated)? > compute_score(&parameters)? => {
                self.to_pose(&negated)
            }
            _ => self.to_pose(&parameters),
        }))
    }

    fn find_minimum(&self, start: &Pose) -> Result<Option<Minimum>> {
        let Some(parameters) = self.refine(start, 1.0)? else {
            return Ok(None);
        };
        let (max_square, gain) = (
            self.loss.cutoff.powi(2) as f32,
            self.loss.scale.powi(-2) as f32,
        );
        let compute_cost = |square: f32| f64::from((1.0 + gain * square.min(max_square)).ln());
        let costs: Vec<f64> = self
            .compute_squares(&parameters)?
            .into_iter()
            .map(compute_cost)
            .collect();
        Ok(Some(Minimum {
            pose: self.to_pose(&parameters),
            total_cost: costs.iter().sum(),
            costs,
        }))
    }
}

/// Whether `other` is no worse than `best` beyond noise. Real errors are spatially correlated, as
/// those of a rolling shutter are, so this is Vuong's test (1989) with a variance that is clustered
/// by image `regions`.
fn is_ambiguous(best: &Minimum, other: &Minimum, regions: &[usize]) -> bool {
    let (difference, count) = (other.total_cost - best.total_cost, best.costs.len() as f64);
    let mut deviations = [0.0; ParallaxTest::REGION_COUNT];
    for ((&region, best_cost), other_cost) in regions.iter().zip(&best.costs).zip(&other.costs) {
        deviations[region] += other_cost - best_cost - difference / count;
    }
    difference < CONFIG.max_ambiguity_log_ratio
        || difference < CONFIG.max_ambiguous_cost * count
            && difference.powi(2) < CONFIG.ambiguity_std_devs.powi(2) * dot(deviations, deviations)
}

/// Every pose that the data cannot tell apart, best first. `pose` itself is returned for its minimum.
/// `plane` is a dominant plane's homography between rays.
pub fn list_relative_poses(
    context: &Context,
    test: &ParallaxTest,
    pose: Pose,
    &Motion {
        rotation, parallax, ..
    }: &Motion,
    plane: Option<Mat3>,
) -> Result<Vec<Pose>> {
    let mut starts = Vec::new();
    if let Some(plane) = plane {
        let rays1: Vec<Vec3> = test.bearings.iter().map(|pair| pair[0].ray).collect();
        starts.extend(decompose_homography(plane, &rays1).map(|(pose, _)| pose));
    }

    if parallax < CONFIG.max_ambiguous_parallax {
        // The rotation absorbs the mean flow; reversing the depths reverses the rest.
        let reversed = product(product(rotation, transpose(pose.rotation)), rotation);
        starts.push(Pose {
            rotation: reversed,
            ..pose.negate_translation()
        });
        starts.extend(IDENTITY.map(|translation| Pose {
            rotation,
            translation,
        }));
    }
    // A plane's two motions are distinct solutions even where they are close.
    let min_cosine = plane.map_or(SAME_DIRECTION_COSINE, |_| CONFIG.same_basin_cosine);
    let has_same_direction = |a: &Pose, b: &Pose| dot(a.translation, b.translation) >= min_cosine;
    starts.retain(|start| !has_same_direction(start, &pose));
    if starts.is_empty() {
        return Ok(vec![pose]);
    }
    let widening = parallax.clamp(1.5, CONFIG.max_ambiguous_parallax);
    let mut minima = test.problem.with_subset(&test.inliers, |inliers| {
        find_minima(
            context,
            &*inliers.make_estimator()?,
            test.fit.noise,
            pose,
            &starts,
            widening,
            min_cosine,
        )
    })?;
    if minima.is_empty() {
        return Ok(vec![pose]);
    }
    minima.sort_by(|a, b| a.total_cost.total_cmp(&b.total_cost));
    let (regions, mut poses) = (test.assign_regions(), Vec::new());
    for minimum in &minima {
        if is_ambiguous(&minima[0], minimum, &regions)
            && !poses
                .iter()
                .any(|pose| has_same_direction(pose, &minimum.pose))
        {
            poses.push(minimum.pose);
        }
    }
    Ok(if poses.is_empty() { vec![pose] } else { poses })
}

/// The minima near `starts` and that of `pose`; none if they are all that one.
fn find_minima(
    context: &Context,
    estimator: &dyn Estimator,
    noise: f64,
    pose: Pose,
    starts: &[Pose],
    widening: f64,
    min_cosine: f64,
) -> Result<Vec<Minimum>> {
    let (loaded, _) = estimator.load_points(0..estimator.point_count());
    let [coarse, fine] = [CONFIG.ambiguity_coarse_size, CONFIG.parallax_sample_size]
        .map(|max_count| PoseRefiner::new(context, estimator, &loaded, max_count, noise));
    let (mut visited, mut minima) = (vec![pose], Vec::new());
    for start in starts {
        if let Some(near) = coarse.approach_minimum(start, widening)?
            && (visited.iter())
                .all(|other| dot(other.translation, near.translation) < CONFIG.same_basin_cosine)
        {
            visited.push(near);
            let minimum = fine.find_minimum(&near)?;
            minima
                .extend(minimum.filter(|minimum| {
                    dot(minimum.pose.translation, pose.translation) < min_cosine
                }));
        }
    }
    if minima.is_empty() {
        return Ok(minima);
    }
    let Some(first) = fine.find_minimum(&pose)? else {
        return Ok(Vec::new());
    };
    // The sample favors the pose that selected it no more than this margin does an alternative.
    let total_cost = first.total_cost - 1.0;
    minima.insert(
        0,
        Minimum {
            pose,
            total_cost,
            ..first
        },
    );
    Ok(minima)
}

/// The median angle between the rays of each inlier, in one frame.
pub fn compute_parallax_degrees(views: &ViewProblem, fit: &Fit, pose: &Pose) -> f64 {
    let inliers = fit.sample_inliers(CONFIG.parallax_sample_size);
    let [rays1, rays2] = [0, 1].map(|view| {
        let pixels = views.problem.point_sets[view].gather_points(inliers.iter().copied());
        views.cameras[view].unproject_pixels(views.context.level(), pixels.as_chunks().0)
    });
    let mut squares: Vec<f64> = (rays1.into_iter().zip(rays2))
        .map(|(first, second)| sub(apply(pose.rotation, first), second))
        .map(|chord| dot(chord, chord))
        .collect();
    let median = *squares
        .select_nth_unstable_by(inliers.len() / 2, f64::total_cmp)
        .1;
    (2.0 * (median.sqrt() / 2.0).asin()).to_degrees()
}
