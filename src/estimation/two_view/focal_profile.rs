//! The profile likelihood of a relative pose's focal length: the best pose at each of several others.
//!
//! A covariance is not enough. Near a critical motion, or on a dominant plane, the model bends until
//! some outliers fit, and its covariance counts them as evidence. At another focal length others fit
//! instead, so the comparison includes the outliers.

use super::parallax::{assign_cells, normalize_pixels};
use crate::error::Result;
use crate::linalg::dot;
use crate::models::{Problem, SelfCalibration};
use crate::ransac::config::CONFIG;
use crate::ransac::{DataView, Estimator, Fit, SampleBatch, ScoredHypothesis};
use crate::refine::{Loss, Parameters};
use crate::runtime::{Context, Random};
use crate::simd::table::{BLOCK, Table};

/// The logs of the factors on the focal length, which are tried upward and downward.
const LOG_FACTORS: [f64; 5] = [0.15, 0.3, 0.5, 0.8, 1.2];
/// The data is subsampled to about this many inliers.
const MAX_INLIERS: usize = 1024;
/// Minimal samples of inliers at each focal length, in blocks.
const SAMPLE_BLOCKS: usize = 2;
/// In standard deviations of the noise.
const LOSS: Loss = Loss {
    scale: 2.5,
    cutoff: 4.0,
};
/// Of the grid of image regions.
const GRID_SIDE: usize = 8;

/// The test's level: a focal length that is this many of the largest accepted standard deviations
/// away must be as many of its own.
const MIN_STD_DEVS: f64 = 2.0;
/// The evidence must be spread over the equivalent of this many regions. A few mismatched windows of
/// a facade agree with a wrong focal length. On the real pairs of the `self_calibration`
/// benchmark, 4 accepts 8 focal lengths that are over 20% off, and this accepts 3 at a loss of 0.005 in
/// AUC. With the true principal points left off center, the counts are 6 and 1.
const MIN_REGION_COUNT: f64 = 6.25;

/// The best pose at one focal length.
struct ProfilePoint {
    log_factor: f64,
    /// Denormalized parameters of the self-calibrating model.
    model: Vec<f64>,
    /// Of each sampled data point: twice its negated log-likelihood.
    costs: Vec<f64>,
}

pub struct FocalProfile {
    center: ProfilePoint,
    others: Vec<ProfilePoint>,
    regions: Vec<usize>,
}

/// Optimizes poses at fixed focal lengths, on a sample of the data that has its inliers first.
struct PoseOptimizer<'a> {
    context: &'a Context<'a>,
    problem: Problem<'a>,
    spec: &'a SelfCalibration,
    fit: &'a Fit,
    inlier_count: usize,
    samples: SampleBatch,
}

impl PoseOptimizer<'_> {
    /// The better of two local minima: from the pose `start`, and from the best minimal sample.
    fn optimize(&self, log_factor: f64, start: &[f64]) -> Result<ProfilePoint> {
        let focal_length = self.fit.model[SelfCalibration::FOCAL_INDEX] * log_factor.exp();
        let spec = &self.spec.to_calibrated(focal_length);
        let problem = Problem {
            spec,
            ..self.problem
        };
        let estimator = &*problem.make_estimator()?;
        // Only outliers can be unusable, so the inliers stay first.
        let (loaded, rows) = estimator.load_points(0..problem.point_count());
        let positions: Vec<u32> = (0..rows.len() as u32).collect();
        let table: Table<f32> = loaded.convert_subset(&positions);
        let inliers = table.subset(&positions[..self.inlier_count]);
        let noise = self.fit.noise / estimator.get_properties().residual_unit;
        let loss = LOSS.scale_by(noise);
        let refine = |table, parameters: &Parameters, widening: f64, max_steps| {
            let (data, loss) = (DataView::Working(table), loss.scale_by(widening));
            estimator.refine_model(self.context, data, parameters, loss, max_steps)
        };

        let mut parameters = estimator.normalize_model(start).unwrap_or_default();
        let mut starts = Vec::new();
        if log_factor != 0.0 {
            // The change of the focal length has displaced all inliers beyond the loss's cutoff.
            parameters = refine(&inliers, &parameters, 100.0, 3)?.parameters;
            starts.extend(self.find_best_hypothesis(estimator, &table, loss.cutoff)?);
        }
        let mut best = refine(&table, &parameters, 1.0, 0)?;
        for start in starts.iter().chain([&parameters]) {
            let refined = refine(&table, &refine(&table, start, 2.5, 3)?.parameters, 1.0, 5)?;
            if refined.score > best.score {
                best = refined;
            }
        }
        let squares = estimator.compute_squared_residuals(
            self.context,
            &table,
            &best.parameters,
            loss.cutoff,
        )?;
        let mut costs = vec![0.0; problem.point_count()];
        for (&row, square) in rows.iter().zip(squares) {
            let ratio = f64::from(square).min(loss.cutoff.powi(2)) / loss.scale.powi(2);
            costs[row as usize] = LOSS.scale.powi(2) * ratio.ln_1p();
        }
        let mut model = estimator.denormalize_model(&best.parameters);
        model.push(focal_length);
        Ok(ProfilePoint {
            log_factor,
            model,
            costs,
        })
    }

    fn find_best_hypothesis(
        &self,
        estimator: &dyn Estimator,
        table: &Table<f32>,
        threshold: f64,
    ) -> Result<Option<Parameters>> {
        let (context, count) = (self.context, estimator.get_properties().parameter_count);
        let mut hypotheses = Vec::new();
        estimator.solve_samples(context, table, &self.samples, &mut hypotheses)?;
        let mut entries = ScoredHypothesis::list_unscored(&hypotheses, count);
        let blocks = 0..table.block_count();
        estimator.accumulate_msac_scores(
            context,
            table,
            blocks,
            threshold,
            &hypotheses,
            &mut entries,
        )?;
        let best = entries
            .into_iter()
            .max_by(|a, b| a.score.total_cmp(&b.score));
        Ok(best.map(|entry| entry.get_parameters(&hypotheses, count)))
    }
}

impl FocalProfile {
    pub fn measure(
        context: &Context,
        problem: Problem,
        spec: &SelfCalibration,
        fit: &Fit,
        seed: u64,
    ) -> Result<Self> {
        let mut indices = fit.sample_inliers(MAX_INLIERS);
        let inlier_count = indices.len();
        let outlier_count = fit.residuals.len() - fit.inlier_count;
        indices.extend(fit.sample_outliers(outlier_count * inlier_count / fit.inlier_count));
        // Five-point samples of inliers. One that repeats a data point has no solution, which matters only among very few.
        let mut random = Random::new(seed, 0);
        let draw_slot = |_| std::array::from_fn(|_| random.next_index(inlier_count) as u32);
        let samples = SampleBatch {
            sample_count: SAMPLE_BLOCKS * BLOCK,
            indices: (0..5 * SAMPLE_BLOCKS).map(draw_slot).collect(),
        };
        problem.with_subset(&indices, |problem| {
            let optimizer = PoseOptimizer {
                context,
                problem,
                spec,
                fit,
                inlier_count,
                samples,
            };
            let center = optimizer.optimize(0.0, &fit.model)?;
            let mut others: Vec<ProfilePoint> = Vec::new();
            for sign in [-1.0, 1.0] {
                let mut start = center.model.clone();
                for log_factor in LOG_FACTORS {
                    let point = optimizer.optimize(sign * log_factor, &start)?;
                    start.clone_from(&point.model);
                    others.push(point);
                }
            }
            let positions = normalize_pixels(problem.get_points(0).to_vec(), inlier_count);
            Ok(Self {
                center,
                others,
                regions: assign_cells(&positions, GRID_SIDE),
            })
        })
    }

    /// The model at another focal length that fits best, if it is better than the fit's.
    pub fn get_better_model(&self) -> Option<&[f64]> {
        let sum_costs = |point: &ProfilePoint| point.costs.iter().sum::<f64>();
        let best = (self.others.iter()).min_by(|a, b| sum_costs(a).total_cmp(&sum_costs(b)))?;
        (sum_costs(best) < sum_costs(&self.center)).then_some(&best.model)
    }

    /// Whether the data rejects every focal length that is too far from the fit's.
    pub fn is_determined(&self) -> bool {
        let min_log_factor = MIN_STD_DEVS * CONFIG.max_focal_std_dev;
        (self.others.iter())
            .filter(|point| point.log_factor.abs() >= min_log_factor)
            .all(|point| self.is_rejected(point))
    }

    /// A likelihood-ratio test, and one of the evidence's spread over the image. The latter is
    /// Vuong's (1989) with only the covariances within regions as its variance.
    fn is_rejected(&self, other: &ProfilePoint) -> bool {
        let (mut sums, mut squares) = ([0.0; GRID_SIDE * GRID_SIDE], 0.0);
        for ((&region, cost), center_cost) in self
            .regions
            .iter()
            .zip(&other.costs)
            .zip(&self.center.costs)
        {
            sums[region] += cost - center_cost;
            squares += (cost - center_cost).powi(2);
        }
        let difference: f64 = sums.iter().sum();
        difference > MIN_STD_DEVS.powi(2)
            && difference.powi(2) > MIN_REGION_COUNT * (dot(sums, sums) - squares)
    }
}
