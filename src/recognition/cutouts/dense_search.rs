//! Exhaustive search for a template's coarse peaks over position, rotation and scale.

use std::f32::consts::TAU;

use nalgebra::{Matrix2, Rotation2};

use super::orientation_map::{MAX_RESPONSE, OrientationMap, RUN_LENGTH};
use super::pose::{Hypothesis, suppress_non_maxima};
use super::template::{CutoutTemplate, PeakSet};
use crate::error::Result;
use crate::recognition::objects::{Affine, LAYER_RATIO, Vector};
use crate::runtime::Context;
use crate::simd::*;

/// One step of rotation or scale moves a peak at the template's radius by this many cells.
pub const POSE_STEP: f32 = 0.9;
const MIN_SCORE: f32 = 0.3;
/// A map yields this many hypotheses, and one more per this many cells.
const MIN_HYPOTHESES: usize = 40;
const CELLS_PER_HYPOTHESIS: usize = 200;
/// About this many poses around each hypothesis are kept until non-maximum suppression.
const POSES_PER_HYPOTHESIS: usize = 6;
/// The responses of this many peaks are summed in one byte.
const GROUP_SIZE: usize = (u8::MAX / MAX_RESPONSE) as usize;

/// The best distinct poses at which the template's coarse cells have about the size of `map`'s.
pub fn search_map(
    context: &Context,
    template: &CutoutTemplate,
    map: &OrientationMap,
) -> Result<Vec<Hypothesis>> {
    let peaks = &template.stages[0];
    let cell_size = LAYER_RATIO.powi(peaks.level as i32);
    let step = POSE_STEP * cell_size / template.radius;
    let scale_count = (LAYER_RATIO.ln() / step).ceil() as usize;
    // A multiple of 4 includes the upright pose and its quarter rotations.
    let rotation_count = ((TAU / step).ceil() as usize).next_multiple_of(4);
    let max_count = MIN_HYPOTHESES + map.size[0] * map.size[1] / CELLS_PER_HYPOTHESIS;
    let hypotheses = context.map(scale_count, |scale_index| {
        let exponent = (scale_index as f32 + 0.5) / scale_count as f32 - 0.5;
        let mut best = BestPoses {
            hypotheses: Vec::new(),
            capacity: POSES_PER_HYPOTHESIS * max_count,
            min_score: MIN_SCORE,
        };
        for rotation_index in 0..rotation_count {
            context.check_cancelled()?;
            let rotation = Rotation2::new(TAU * rotation_index as f32 / rotation_count as f32);
            let linear = rotation.matrix() * LAYER_RATIO.powf(exponent) / cell_size;
            dispatch!(context.level(), simd => scan_positions(simd, peaks, map, linear, &mut best));
        }
        Ok(best.hypotheses)
    })?;
    let min_distance = 1.5 * cell_size;
    Ok(suppress_non_maxima(
        hypotheses.concat(),
        template.radius,
        min_distance,
        max_count,
    ))
}

/// At least the best `capacity` hypotheses so far.
struct BestPoses {
    hypotheses: Vec<Hypothesis>,
    capacity: usize,
    min_score: f32,
}

impl BestPoses {
    fn insert(&mut self, hypothesis: Hypothesis) {
        self.hypotheses.push(hypothesis);
        if self.hypotheses.len() >= 2 * self.capacity {
            let compare = |a: &Hypothesis, b: &Hypothesis| b.score.total_cmp(&a.score);
            self.min_score = self
                .hypotheses
                .select_nth_unstable_by(self.capacity, compare)
                .1
                .score;
            self.hypotheses.truncate(self.capacity);
        }
    }
}

/// Scores every position at which all peaks are inside the map. `linear` maps pixels to cells.
#[simd]
fn scan_positions<S: Simd>(
    _simd: S,
    peaks: &PeakSet,
    map: &OrientationMap,
    linear: Matrix2<f32>,
    best: &mut BestPoses,
) {
    let (mut low, mut high, mut offsets) = ([0; 2], [0; 2], Vec::new());
    for (bin, cell) in peaks.transform_peaks(linear, Vector::zeros()) {
        low = [low[0].min(cell[0]), low[1].min(cell[1])];
        high = [high[0].max(cell[0]), high[1].max(cell[1])];
        offsets.push(map.compute_index(bin, cell[0], cell[1]));
    }
    let [columns, rows] = [0, 1].map(|axis| -low[axis]..map.size[axis] as isize - high[axis]);
    for y in rows {
        for left in columns.clone().step_by(RUN_LENGTH) {
            let sums = sum_responses::<RUN_LENGTH>(map, &offsets, map.compute_index(0, left, y));
            let min_sum = peaks.compute_sum(best.min_score);
            if sums.iter().fold(0, |max, &sum| sum.max(max)) <= min_sum {
                continue;
            }
            for (x, &sum) in (left..columns.end).zip(&sums) {
                if sum > min_sum {
                    let affine = Affine {
                        linear: linear * map.step,
                        translation: map.to_image(x, y),
                    };
                    let score = peaks.compute_score(sum);
                    best.insert(Hypothesis {
                        affine,
                        perspective: Vector::zeros(),
                        score,
                    });
                }
            }
        }
    }
}

/// For `N` consecutive cells from index `start`, the sum of the responses at `offsets` from each.
#[inline(always)]
pub fn sum_responses<const N: usize>(
    map: &OrientationMap,
    offsets: &[isize],
    start: isize,
) -> [u16; N] {
    let mut sums = [0; N];
    for group in offsets.chunks(GROUP_SIZE) {
        let mut group_sums = [0u8; N];
        for offset in group {
            let run = &map.responses[(start + offset) as usize..][..N];
            for (sum, response) in group_sums.iter_mut().zip(run) {
                *sum = sum.wrapping_add(*response);
            }
        }
        for (sum, group_sum) in sums.iter_mut().zip(group_sums) {
            *sum += u16::from(group_sum);
        }
    }
    sums
}
