//! Local sampling, for transforms, which map the neighbors of a point to those of its partner (cf.
//! NAPSAC, Myatt et al. 2002). A hypothesis is verified on that neighborhood alone, and the best is
//! grown outward (cf. dual-bootstrap ICP, Stewart et al. 2003).

mod neighborhoods;

mod hypotheses;

use super::pairing::{MIN_RESIDUAL, NearestNeighborMatch, Pair, Pairing};
use super::strategy::{Strategy, refit_pairs};
use crate::error::Result;
use crate::linalg::{dot, take};
use crate::models::{MatchedPoints, ModelSpec, Problem};
use crate::ransac::config::CONFIG;
use crate::runtime::{Context, Random};
use crate::simd::lanes::each;
use crate::simd::table::BLOCK;
use hypotheses::AnchorSampler;

/// Repays the growth of a task's best hypothesis.
const ANCHORS_PER_TASK: u64 = 512;
/// Some seconds of work, at about 0.1 µs per sample.
const MAX_SAMPLES: u64 = 100_000_000;

pub struct LocalSampling<'a, const D: usize> {
    problem: Problem<'a>,
    /// Of the model that holds in a neighborhood: affine in place of a homography.
    local_problem: Problem<'a>,
    points: MatchedPoints<'a, D>,
    sampler: AnchorSampler<'a, D>,
    min_residual: f64,
}

impl<'a, const D: usize> LocalSampling<'a, D> {
    /// The first set is the smaller, and has more points than a minimal sample. `resolution` is in
    /// the second set's unit.
    pub fn new(context: &Context, problem: Problem<'a>, resolution: f64) -> Result<Self> {
        let spec = match problem.spec {
            ModelSpec::Homography { .. } => &ModelSpec::Affine,
            spec => spec,
        };
        let (local_problem, points) = (Problem { spec, ..problem }, problem.normalize_matches());
        Ok(Self {
            problem,
            local_problem,
            sampler: AnchorSampler::new(context, &points, local_problem.make_estimator()?)?,
            min_residual: MIN_RESIDUAL.max(resolution / points.second.unit),
            points,
        })
    }

    /// The nearest partner of a point of the first set, under a homogeneous matrix.
    fn match_point(&self, matrix: &[f64], index: u32) -> NearestNeighborMatch {
        let (point, targets) = (self.points.first.raw[index as usize], &self.sampler.sets[1]);
        let apply_row =
            |row: usize| dot(take(&matrix[row * (D + 1)..]), point) + matrix[row * (D + 1) + D];
        let image =
            (self.points.second).normalize(each!(row in D => apply_row(row) / apply_row(D)));
        let nearest = targets.graph.find_nearest(&image.map(|value| value as f32));
        let (partner, square) = nearest.map_or((0, f32::INFINITY), |nearest| {
            (nearest.index, nearest.squared_distance)
        });
        let residual = f64::from(square).sqrt().max(self.min_residual);
        NearestNeighborMatch {
            pair: [index, partner],
            residual,
            probability: residual.powi(D as i32) / targets.min_cell_volumes[partner as usize],
        }
    }

    /// Refits `model` to twice as many points around `anchor` in each stage, up to the whole set.
    /// `None` if a stage's pairs are not significant.
    fn grow_region(
        &self,
        context: &Context,
        anchor: u32,
        mut model: Vec<f64>,
    ) -> Result<Option<Vec<f64>>> {
        let points = &self.sampler.sets[0].points;
        let get_distance_key = |&index: &u32| {
            let axes = points[index as usize].iter().zip(points[anchor as usize]);
            let square: f32 = axes.map(|(a, b)| (a - b).powi(2)).sum();
            (square.to_bits(), index)
        };
        let mut order: Vec<u32> = (0..points.len() as u32).collect();
        for stage in 0.. {
            context.check_cancelled()?;
            let count = ((BLOCK + 1) << stage).min(order.len());
            order.select_nth_unstable_by_key(count - 1, get_distance_key);
            let matches = order[..count]
                .iter()
                .map(|&index| self.match_point(&model, index));
            let pairing = Pairing::new(matches.collect(), self.sampler.sample_size);
            let is_last = count == order.len();
            let min_significance = CONFIG.min_stage_significance * (stage + 1) as f64;
            if !is_last && pairing.significance < min_significance {
                return Ok(None);
            }
            let pairs = pairing.get_inlier_pairs();
            let problem = match is_last || pairs.len() >= CONFIG.min_perspective_pair_count {
                true => self.problem,
                false => self.local_problem,
            };
            let Some(refitted) = refit_pairs(context, problem, &pairs, &model)? else {
                return Ok(None);
            };
            model = refitted;
            if is_last {
                break;
            }
        }
        Ok(Some(model))
    }
}

impl<const D: usize> Strategy for LocalSampling<'_, D> {
    fn get_set_sizes(&self) -> [usize; 2] {
        self.sampler.get_set_sizes()
    }

    fn get_samples_per_task(&self) -> u64 {
        ANCHORS_PER_TASK * self.sampler.get_samples_per_anchor() as u64
    }

    fn get_max_samples(&self) -> u64 {
        MAX_SAMPLES
    }

    fn compute_success_probability(&self, pair_count: f64) -> f64 {
        self.sampler.compute_success_probability(pair_count)
    }

    fn compute_success_probability_for(&self, pairs: &[Pair]) -> f64 {
        self.sampler.compute_success_probability_for(pairs)
    }

    fn propose_model(
        &self,
        context: &Context,
        sample_count: u64,
        random: &mut Random,
        known_pairs: &[Pair],
    ) -> Result<Option<Vec<f64>>> {
        match (self.sampler).find_best_hypothesis(context, sample_count, random, known_pairs)? {
            Some((anchor, model)) => self.grow_region(context, anchor[0], model),
            None => Ok(None),
        }
    }

    fn match_points(&self, context: &Context, model: &[f64]) -> Result<Vec<NearestNeighborMatch>> {
        context.check_cancelled()?;
        let indices = 0..self.get_set_sizes()[0] as u32;
        Ok(indices
            .map(|index| self.match_point(model, index))
            .collect())
    }
}
