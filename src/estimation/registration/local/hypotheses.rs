//! Transforms from samples around an anchor pair, each verified on that neighborhood alone.

use super::neighborhoods::Neighborhoods;
use crate::error::Result;
use crate::estimation::neighbors::Neighbor;
use crate::estimation::registration::pairing::Pair;
use crate::linalg::*;
use crate::models::{LinearMap, MatchedPoints, embed_in_identity};
use crate::ransac::config::CONFIG;
use crate::ransac::{Estimator, SampleBatch};
use crate::refine::pad_with_zeros;
use crate::runtime::{Context, Random};
use crate::simd::dispatch;
use crate::simd::lanes::{Lanes, Scalar, each};
use crate::simd::table::{BLOCK, Table};

/// The noise scale is unknown, so a hypothesis gets the sum of its MSAC scores at these thresholds,
/// in spacings of the points: from half a spacing down, by factors of about e.
const MSAC_THRESHOLDS: [f64; 3] = [0.5, 0.2, 0.07];
/// Independent minima, which hide the latency of each.
const UNROLL_FACTOR: usize = 4;

/// Scores each of `sources` by the distance from its image to the nearest of `targets`. Both are
/// padded with NaN.
#[inline(always)]
fn score_hypothesis<V: Lanes<Scalar = f32>, const D: usize>(
    zero: V,
    hypothesis: &[f32],
    sources: &[[f32; BLOCK]; D],
    targets: &[[f32; D]],
    spacing: f64,
) -> f32 {
    let map = LinearMap::<V, D> {
        linear: each!(i in D => each!(j in D => zero.splat(hypothesis[i * D + j]))),
        translation: each!(i in D => zero.splat(hypothesis[D * D + i])),
    };
    let mut sum = zero;
    for lane in (0..BLOCK).step_by(V::WIDTH) {
        let image = map.apply(each!(axis in D => zero.load(&sources[axis][lane..])));
        let mut minima = [zero.constant(f64::INFINITY); UNROLL_FACTOR];
        for group in targets.as_chunks::<UNROLL_FACTOR>().0 {
            for k in 0..UNROLL_FACTOR {
                let offset = sub(image, each!(axis in D => zero.splat(group[k][axis])));
                minima[k] = dot(offset, offset).min(minima[k]);
            }
        }
        let square = minima[0].min(minima[1]).min(minima[2].min(minima[3])) * spacing.powi(-2);
        for threshold in MSAC_THRESHOLDS {
            sum = sum + (square * -threshold.powi(-2) + 1.0).max(zero);
        }
    }
    sum.sum()
}

pub struct AnchorSampler<'a, const D: usize> {
    pub sets: [Neighborhoods<D>; 2],
    /// Of an affine transform or a special case of one.
    estimator: Box<dyn Estimator + 'a>,
    pub sample_size: usize,
    /// The second set's density over the first's, which anchors assume in turn: from 1, to that of
    /// two sets that cover the same region.
    density_ratios: [f64; 3],
}

impl<'a, const D: usize> AnchorSampler<'a, D> {
    pub fn new(
        context: &Context,
        points: &MatchedPoints<D>,
        estimator: Box<dyn Estimator + 'a>,
    ) -> Result<Self> {
        let ratio = (points.second.raw.len() as f64 / points.first.raw.len() as f64)
            .clamp(1.0, CONFIG.max_density_ratio);
        Ok(Self {
            sets: [
                Neighborhoods::new(context, points.first, BLOCK as f64)?,
                Neighborhoods::new(context, points.second, CONFIG.verified_target_count * ratio)?,
            ],
            sample_size: estimator.get_properties().sample_size,
            estimator,
            density_ratios: [1.0, ratio.sqrt(), ratio],
        })
    }

    pub fn get_set_sizes(&self) -> [usize; 2] {
        self.sets.each_ref().map(|set| set.points.len())
    }

    pub fn get_samples_per_anchor(&self) -> usize {
        BLOCK * (self.sample_size - 1).pow(2)
    }

    /// The points of each set that samples around `anchor` are drawn from.
    fn get_sampled_neighbors(&self, anchor: Pair, density_ratio: f64) -> [&[Neighbor]; 2] {
        [
            self.sets[0].get_neighbors(anchor[0], CONFIG.sampled_source_count),
            self.sets[1].get_neighbors(anchor[1], CONFIG.sampled_target_count * density_ratio),
        ]
    }

    /// The success probability per sample at a correct anchor, with `shared_count` correct pairs
    /// among its sampled `neighbors`.
    fn compute_probability_at_anchor(&self, shared_count: f64, neighbors: [&[Neighbor]; 2]) -> f64 {
        let pair_count = (neighbors[0].len() * neighbors[1].len()) as f64;
        let all_inlier_probability: f64 = (0..self.sample_size - 1)
            .map(|drawn| (shared_count - drawn as f64).max(0.0) / pair_count)
            .product();
        let failure_probability = 1.0 - CONFIG.local_detection_rate * all_inlier_probability;
        let sample_count = self.get_samples_per_anchor() as f64;
        (1.0 - failure_probability.powf(sample_count)) / sample_count
    }

    pub fn compute_success_probability(&self, pair_count: f64) -> f64 {
        let [first, second] = self.get_set_sizes().map(|size| size as f64);
        let shared_count = (CONFIG.neighborhood_overlap * CONFIG.sampled_source_count * pair_count
            / first)
            .max((self.sample_size - 1) as f64);
        let neighbors = self.get_sampled_neighbors([0, 0], self.density_ratios[2]);
        pair_count / (first * second) * self.compute_probability_at_anchor(shared_count, neighbors)
    }

    pub fn compute_success_probability_for(&self, pairs: &[Pair]) -> f64 {
        let mut sum = 0.0;
        for (&anchor, &ratio) in pairs.iter().zip(self.density_ratios.iter().cycle()) {
            let neighbors @ [sources, targets] = self.get_sampled_neighbors(anchor, ratio);
            let is_shared = |source: &&Neighbor| {
                let position = pairs.binary_search_by_key(&source.index, |pair| pair[0]);
                position.is_ok_and(|position| {
                    targets
                        .iter()
                        .any(|target| target.index == pairs[position][1])
                })
            };
            let shared_count = sources.iter().filter(is_shared).count();
            sum += self.compute_probability_at_anchor(shared_count as f64, neighbors);
        }
        let [first, second] = self.get_set_sizes().map(|size| size as f64);
        sum / (first * second)
    }

    /// The spacing of the points around an anchor's partner; `None` for an implausible hypothesis.
    #[inline(always)]
    fn compute_spacing(&self, hypothesis: &[f32], anchor: Pair, density_ratio: f64) -> Option<f64> {
        let linear = each!(i in D => each!(j in D => f64::from(hypothesis[i * D + j])));
        let volume_gain = determinant(embed_in_identity(linear)).abs();
        let source_volume = volume_gain * self.sets[0].cell_volumes[anchor[0] as usize];
        let target_volume = self.sets[1].cell_volumes[anchor[1] as usize];
        // A transform that collapses the neighborhood would put every point near one partner.
        let mean_square_gain = linear.iter().map(|&row| dot(row, row)).sum::<f64>() / D as f64;
        let is_plausible = mean_square_gain.powi(D as i32)
            < CONFIG.max_anisotropy.powi(D as i32) * volume_gain * volume_gain
            && (CONFIG.min_cell_volume_ratio..CONFIG.max_cell_volume_ratio * density_ratio)
                .contains(&(source_volume / target_volume));
        let volume = source_volume.min(target_volume);
        is_plausible.then(|| if D == 2 { volume.sqrt() } else { volume.cbrt() })
    }

    /// Row 0 of the table is the anchor, and each sample has further rows of its own.
    fn allocate_batch(&self) -> (Table<f32>, SampleBatch) {
        let (size, sample_count) = (self.sample_size, self.get_samples_per_anchor());
        let list_rows = |entry: usize| {
            let (first_sample, slot) = (entry / size * BLOCK, entry % size);
            std::array::from_fn(|lane| match slot {
                0 => 0,
                _ => ((first_sample + lane) * (size - 1) + slot) as u32,
            })
        };
        let row_count = sample_count * (size - 1) + 1;
        let mut table = Table::with_capacity(2 * D, row_count);
        (0..row_count).for_each(|_| table.push([[0.0; D]; 2].as_flattened()));
        let samples = SampleBatch {
            sample_count,
            indices: (0..sample_count / BLOCK * size).map(list_rows).collect(),
        };
        (table, samples)
    }

    fn draw_samples(
        &self,
        anchor: Pair,
        density_ratio: f64,
        random: &mut Random,
        table: &mut Table<f32>,
    ) {
        for (set, neighbors) in self
            .get_sampled_neighbors(anchor, density_ratio)
            .into_iter()
            .enumerate()
        {
            for row in 0..table.len() {
                let index = match row {
                    0 => anchor[set],
                    _ => neighbors[random.next_index(neighbors.len())].index,
                };
                for (axis, value) in self.sets[set].points[index as usize]
                    .into_iter()
                    .enumerate()
                {
                    table.set(row, set * D + axis, value);
                }
            }
        }
    }

    /// The best-scored hypothesis, denormalized, and its anchor. No anchor is among `known_pairs`.
    pub fn find_best_hypothesis(
        &self,
        context: &Context,
        sample_count: u64,
        random: &mut Random,
        known_pairs: &[Pair],
    ) -> Result<Option<(Pair, Vec<f64>)>> {
        let ((mut table, samples), [first_set, second_set]) = (self.allocate_batch(), &self.sets);
        let (mut best, mut best_score) = (None, 0.0);
        let (mut hypotheses, mut targets) = (Vec::new(), Vec::new());
        let anchor_count = (sample_count as usize).div_ceil(samples.sample_count);
        for &ratio in self.density_ratios.iter().cycle().take(anchor_count) {
            let anchor = self
                .get_set_sizes()
                .map(|size| random.next_index(size) as u32);
            if known_pairs.binary_search(&anchor).is_ok() {
                continue;
            }
            self.draw_samples(anchor, ratio, random, &mut table);
            hypotheses.clear();
            (self.estimator).solve_samples(context, &table, &samples, &mut hypotheses)?;

            let mut sources = [[f32::NAN; BLOCK]; D];
            for (lane, neighbor) in first_set
                .get_neighbors(anchor[0], BLOCK as f64)
                .iter()
                .enumerate()
            {
                for (column, value) in sources
                    .iter_mut()
                    .zip(first_set.points[neighbor.index as usize])
                {
                    column[lane] = value;
                }
            }
            let neighbors =
                second_set.get_neighbors(anchor[1], CONFIG.verified_target_count * ratio);
            targets.clear();
            targets.extend(
                neighbors
                    .iter()
                    .map(|neighbor| second_set.points[neighbor.index as usize]),
            );
            targets.resize(
                neighbors.len().next_multiple_of(UNROLL_FACTOR),
                [f32::NAN; D],
            );
            dispatch!(context.level(), simd => for hypothesis in hypotheses.chunks_exact(D * D + D) {
                if let Some(spacing) = self.compute_spacing(hypothesis, anchor, ratio) {
                    let zero = f32::zeros(simd);
                    let score = score_hypothesis(zero, hypothesis, &sources, &targets, spacing);
                    if score > best_score {
                        (best, best_score) = (Some((anchor, hypothesis.to_vec())), score);
                    }
                }
            });
        }
        Ok(best.map(|(anchor, hypothesis)| {
            let values: Vec<f64> = hypothesis.into_iter().map(f64::from).collect();
            (
                anchor,
                self.estimator.denormalize_model(&pad_with_zeros(&values)),
            )
        }))
    }
}
