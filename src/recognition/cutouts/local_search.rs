//! Coordinate ascent of a pose on an orientation map.

use nalgebra::Matrix2;

use super::dense_search::{POSE_STEP, sum_responses};
use super::orientation_map::OrientationMap;
use super::pose::Hypothesis;
use super::template::{CutoutTemplate, PeakSet};
use crate::recognition::objects::Vector;

/// Each linear map is tested at the translations within this many cells.
const SEARCH_RADIUS: isize = 2;
const MAX_SWEEPS: usize = 3;
/// The changes of the linear map, by rows, and of the perspective: rotation, scale, stretch along y,
/// perspective along x, shear, stretch along x, and perspective along y. The earlier ones matter
/// more for a word, which is wide and low.
const DIRECTIONS: [([f32; 4], [f32; 2]); 7] = [
    ([0.0, -1.0, 1.0, 0.0], [0.0, 0.0]),
    ([1.0, 0.0, 0.0, 1.0], [0.0, 0.0]),
    ([0.0, 0.0, 0.0, 3.0], [0.0, 0.0]),
    ([0.0, 0.0, 0.0, 0.0], [1.0, 0.0]),
    ([0.0, 2.0, 0.0, 0.0], [0.0, 0.0]),
    ([1.5, 0.0, 0.0, 0.0], [0.0, 0.0]),
    ([0.0, 0.0, 0.0, 0.0], [0.0, 1.0]),
];
/// The number of directions that are searched before the bail-out test.
const BAIL_OUT_INDEX: usize = 4;

/// The best pose near `initial`. The search ends early on one that scores under `bail_out_score`.
pub fn refine_pose(
    template: &CutoutTemplate,
    peaks: &PeakSet,
    map: &OrientationMap,
    initial: Hypothesis,
    bail_out_score: f32,
) -> Hypothesis {
    let step = POSE_STEP * map.step / (template.radius * initial.affine.scale());
    let mut offsets = Vec::with_capacity(peaks.peaks.len());
    let mut best = search_translations(peaks, map, initial, &mut offsets);
    for _ in 0..MAX_SWEEPS {
        let previous_score = best.score;
        for (index, (linear, perspective)) in DIRECTIONS.iter().enumerate() {
            if index == BAIL_OUT_INDEX && best.score < bail_out_score {
                return best;
            }
            for step in [step, -step] {
                let mut candidate = best;
                candidate.affine.linear +=
                    best.affine.linear * Matrix2::from_row_slice(linear) * step;
                candidate.perspective += Vector::from(*perspective) * step / template.radius;
                candidate = search_translations(peaks, map, candidate, &mut offsets);
                if candidate.score > best.score {
                    best = candidate;
                    break;
                }
            }
        }
        if best.score == previous_score {
            break;
        }
    }
    best
}

fn search_translations(
    peaks: &PeakSet,
    map: &OrientationMap,
    mut hypothesis: Hypothesis,
    offsets: &mut Vec<isize>,
) -> Hypothesis {
    let affine = hypothesis.affine;
    let center = ((affine.translation - map.origin) / map.step).map(|value| value.round() as isize);
    // Peaks outside the map read its padding.
    let clamp = |cell: [isize; 2], axis: usize| {
        let max_cell = map.size[axis] as isize - 1 - SEARCH_RADIUS;
        (center[axis] + cell[axis]).clamp(SEARCH_RADIUS, max_cell)
    };
    let cells = peaks.transform_peaks(affine.linear / map.step, hypothesis.perspective);
    offsets.clear();
    offsets.extend(cells.map(|(bin, cell)| map.compute_index(bin, clamp(cell, 0), clamp(cell, 1))));
    let mut best = (0, center.x, center.y);
    for y in -SEARCH_RADIUS..=SEARCH_RADIUS {
        let sums = sum_responses::<16>(map, offsets, map.compute_index(0, -SEARCH_RADIUS, y));
        for (x, sum) in (-SEARCH_RADIUS..=SEARCH_RADIUS).zip(sums) {
            best = best.max((sum, center.x + x, center.y + y));
        }
    }
    hypothesis.affine.translation = map.to_image(best.1, best.2);
    hypothesis.score = peaks.compute_score(best.0);
    hypothesis
}
