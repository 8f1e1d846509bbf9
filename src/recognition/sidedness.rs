//! The topological filter of Ferrari, Tuytelaars and Van Gool (2006). By the sidedness constraint,
//! a correct match lies on the same side of the line through two others in both images. Unlike the
//! original, it samples the lines and removes matches in batches.

use fearless_simd::f32x16;

use super::outline::Point;
use crate::error::Result;
use crate::image::{LANES, load};
use crate::runtime::{Context, Random};
use crate::simd::*;

/// Above this many pairs, the lines are a random sample, which keeps each pass linear.
const MAX_LINES: usize = 2048;
const MATCHES_PER_TASK: usize = 1024;
/// This many neighboring matches share a bounding box, which excludes most lines at once.
const MATCHES_PER_BLOCK: usize = 4 * LANES;
/// The boxes of fewer matches are so large that they exclude too few lines.
const MIN_BOXED_MATCHES: usize = 8 * MATCHES_PER_BLOCK;

/// `a x + b y + c` is the signed distance from the line, in each image.
type Line = [[f32; 3]; 2];
/// The six coefficients of [`LANES`] lines.
type LineColumns = [[f32; LANES]; 6];

/// Removes the worst matches until none violates sidedness for more than `max_violation_ratio` of
/// the lines, and returns the indices of the rest. A point within `margin` pixels of a line is on
/// neither side.
pub fn filter_matches(
    context: &Context,
    matches: &[[Point; 2]],
    max_violation_ratio: f32,
    margin: f32,
    seed: u64,
) -> Result<Vec<usize>> {
    let is_finite = |&match_index: &usize| {
        matches[match_index]
            .iter()
            .all(|point| point.sum().is_finite())
    };
    let mut inliers: Vec<usize> = (0..matches.len()).filter(is_finite).collect();
    remove_many_to_one_matches(matches, &mut inliers);
    let mut spatial_order = inliers.clone();
    sort_in_kd_order(matches, &mut spatial_order);
    let mut violation_counts = vec![0.0; matches.len()];
    let mut is_removed = vec![false; matches.len()];
    let mut random = Random::new(seed, 0);
    while inliers.len() >= 3 {
        // Coordinates relative to one match keep their precision in `f32`.
        let origin = matches[inliers[0]];
        let to_local =
            |match_index: usize| [0, 1].map(|image| matches[match_index][image] - origin[image]);
        let lines =
            sample_reference_lines(inliers.len(), |rank| to_local(inliers[rank]), &mut random);
        let line_columns = (inliers.len() >= MIN_BOXED_MATCHES).then(|| transpose_lines(&lines));
        let pairs: Vec<[Point; 2]> = spatial_order.iter().copied().map(to_local).collect();
        let mut counts = vec![0.0; pairs.len()];
        let tasks = (pairs.chunks(MATCHES_PER_TASK)).zip(counts.chunks_mut(MATCHES_PER_TASK));
        context.for_each(tasks, |(pairs, counts)| {
            dispatch!(context.level(), simd => match &line_columns {
                Some(columns) => count_block_violations(simd, pairs, (&lines, columns), margin, counts),
                None => count_violations(simd, pairs, &lines, margin, counts),
            });
            Ok(())
        })?;
        for (&match_index, count) in spatial_order.iter().zip(counts) {
            violation_counts[match_index] = count;
        }
        // Lines through outliers also penalize inliers, so each pass removes only the worst
        // matches.
        let max_violations = max_violation_ratio * lines.len() as f32;
        let mut violators = inliers.clone();
        violators.retain(|&match_index| violation_counts[match_index] > max_violations);
        if violators.is_empty() {
            break;
        }
        violators.sort_by(|&a, &b| violation_counts[b].total_cmp(&violation_counts[a]));
        let worst_count = violation_counts[violators[0]];
        for &match_index in violators.iter().take(inliers.len().div_ceil(12)) {
            is_removed[match_index] = violation_counts[match_index] >= 0.7 * worst_count;
        }
        inliers.retain(|&match_index| !is_removed[match_index]);
        spatial_order.retain(|&match_index| !is_removed[match_index]);
    }
    Ok(inliers)
}

/// Matches that share a point never violate sidedness among themselves. Removes those whose point
/// is matched to more than two distinct points.
fn remove_many_to_one_matches(matches: &[[Point; 2]], inliers: &mut Vec<usize>) {
    let key = |match_index: usize, image: usize| {
        [matches[match_index][image].x, matches[match_index][image].y].map(f64::to_bits)
    };
    let mut is_ambiguous = vec![false; matches.len()];
    for image in 0..2 {
        let mut pairs: Vec<_> = inliers
            .iter()
            .map(|&match_index| {
                (
                    key(match_index, image),
                    key(match_index, 1 - image),
                    match_index,
                )
            })
            .collect();
        pairs.sort_unstable();
        for group in pairs.chunk_by(|a, b| a.0 == b.0) {
            if group.chunk_by(|a, b| a.1 == b.1).count() > 2 {
                group
                    .iter()
                    .for_each(|&(_, _, match_index)| is_ambiguous[match_index] = true);
            }
        }
    }
    inliers.retain(|&match_index| !is_ambiguous[match_index]);
}

/// Orders `indices` as the leaves of a k-d tree on the four coordinates of a match.
fn sort_in_kd_order(matches: &[[Point; 2]], indices: &mut [usize]) {
    if indices.len() <= MATCHES_PER_BLOCK {
        return;
    }
    let get_value = |index: usize, axis: usize| matches[index][axis / 2][axis % 2];
    let extents = [0, 1, 2, 3].map(|axis| {
        let values = indices.iter().map(|&index| get_value(index, axis));
        values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min)
    });
    let axis = (0..4).max_by(|&a, &b| extents[a].total_cmp(&extents[b]));
    let (axis, middle) = (axis.expect("there are four axes"), indices.len() / 2);
    indices.select_nth_unstable_by(middle, |&a, &b| {
        get_value(a, axis).total_cmp(&get_value(b, axis))
    });
    let (lower, upper) = indices.split_at_mut(middle);
    sort_in_kd_order(matches, lower);
    sort_in_kd_order(matches, upper);
}

/// Lines through two of the `count` matches that `get_pair` returns.
fn sample_reference_lines(
    count: usize,
    get_pair: impl Fn(usize) -> [Point; 2],
    random: &mut Random,
) -> Vec<Line> {
    let line_through = |(i, j): (usize, usize)| {
        let (start, end) = (get_pair(i), get_pair(j));
        let line = |image: usize| {
            let direction = (end[image] - start[image]).try_normalize(0.0)?;
            Some(
                [-direction.y, direction.x, start[image].perp(&direction)]
                    .map(|value| value as f32),
            )
        };
        Some([line(0)?, line(1)?])
    };
    if count.saturating_mul(count - 1) / 2 <= MAX_LINES {
        let index_pairs = (0..count).flat_map(|i| (0..i).map(move |j| (i, j)));
        index_pairs.filter_map(line_through).collect()
    } else {
        let index_pairs =
            (0..MAX_LINES).map(|_| (random.next_index(count), random.next_index(count)));
        index_pairs.filter_map(line_through).collect()
    }
}

fn transpose_lines(lines: &[Line]) -> Vec<LineColumns> {
    let mut columns = vec![LineColumns::default(); lines.len().div_ceil(LANES)];
    for (index, line) in lines.iter().enumerate() {
        for (column, &value) in (columns[index / LANES].iter_mut()).zip(line.as_flattened()) {
            column[index % LANES] = value;
        }
    }
    columns
}

/// [`count_violations`], with only the lines that each block's bounding boxes allow a violation of.
#[simd]
fn count_block_violations<S: Simd>(
    simd: S,
    pairs: &[[Point; 2]],
    (lines, line_columns): (&[Line], &[LineColumns]),
    margin: f32,
    violation_counts: &mut [f32],
) {
    let mut candidates = Vec::with_capacity(lines.len());
    let counts = violation_counts.chunks_mut(MATCHES_PER_BLOCK);
    for (block, counts) in pairs.chunks(MATCHES_PER_BLOCK).zip(counts) {
        let mut boxes = [[[f32::INFINITY, f32::NEG_INFINITY]; 2]; 2];
        for pair in block {
            for (axis, [low, high]) in boxes.as_flattened_mut().iter_mut().enumerate() {
                let value = pair[axis / 2][axis % 2] as f32;
                (*low, *high) = (low.min(value), high.max(value));
            }
        }
        candidates.clear();
        for (columns, lines) in line_columns.iter().zip(lines.chunks(LANES)) {
            let before = compute_distance_range(simd, &columns[..3], boxes[0]);
            let after = compute_distance_range(simd, &columns[3..], boxes[1]);
            let depth = (before[1].min(-after[0])).max(after[1].min(-before[0]));
            let mut bits = depth.simd_gt(margin).to_bitmask() & ((1 << lines.len()) - 1);
            while bits != 0 {
                candidates.push(lines[bits.trailing_zeros() as usize]);
                bits &= bits - 1;
            }
        }
        count_violations(simd, block, &candidates, margin, counts);
    }
}

/// The lowest and highest signed distance of a box from each line. Rounding is monotonic, so they
/// bound the distances that [`count_violations`] computes.
#[inline(always)]
fn compute_distance_range<S: Simd>(
    simd: S,
    line: &[[f32; LANES]],
    [x, y]: [[f32; 2]; 2],
) -> [f32x16<S>; 2] {
    let (a, b) = (load(simd, &line[0], 0), load(simd, &line[1], 0));
    let c = load(simd, &line[2], 0);
    let (top, bottom) = (b.mul_add(y[0], c), b.mul_add(y[1], c));
    let (low, high) = (top.min(bottom), top.max(bottom));
    [
        a.mul_add(x[0], low).min(a.mul_add(x[1], low)),
        a.mul_add(x[0], high).max(a.mul_add(x[1], high)),
    ]
}

#[simd]
fn count_violations<S: Simd>(
    simd: S,
    pairs: &[[Point; 2]],
    lines: &[Line],
    margin: f32,
    violation_counts: &mut [f32],
) {
    for (pairs, violation_counts) in pairs.chunks(LANES).zip(violation_counts.chunks_mut(LANES)) {
        let mut columns = [[0.0; LANES]; 4];
        for (lane, match_index) in pairs.iter().enumerate() {
            for (index, column) in columns.iter_mut().enumerate() {
                column[lane] = match_index[index / 2][index % 2] as f32;
            }
        }
        let (x1, y1) = (load(simd, &columns[0], 0), load(simd, &columns[1], 0));
        let (x2, y2) = (load(simd, &columns[2], 0), load(simd, &columns[3], 0));
        let mut count = f32x16::splat(simd, 0.0);
        for [first, second] in lines {
            let before = x1.mul_add(first[0], y1.mul_add(first[1], first[2]));
            let after = x2.mul_add(second[0], y2.mul_add(second[1], second[2]));
            let is_violated = before.max(after).min(-before.min(after)).simd_gt(margin);
            count = is_violated.select(count + 1.0, count);
        }
        violation_counts.copy_from_slice(&count.to_array()[..pairs.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recognition::outline::orient_2d;

    #[test]
    fn count_block_violations_equals_count_violations_of_all_lines() {
        let mut random = Random::new(2, 0);
        let mut sample_point = || Point::new(random.next_uniform(), random.next_uniform()) * 500.0;
        let make_match = |index: usize| {
            let point = sample_point();
            let offset = sample_point() * if index.is_multiple_of(20) { 1.0 } else { 0.05 };
            [point, point + offset]
        };
        let matches: Vec<[Point; 2]> = (0..1500).map(make_match).collect();
        let mut order: Vec<usize> = (0..matches.len()).collect();
        sort_in_kd_order(&matches, &mut order);
        let pairs: Vec<[Point; 2]> = order.iter().map(|&index| matches[index]).collect();
        let lines = sample_reference_lines(30, |index| matches[index], &mut random);
        let columns = transpose_lines(&lines);
        for context in Context::for_every_simd_level() {
            let [mut actual, mut expected] = [(); 2].map(|()| vec![0.0; pairs.len()]);
            dispatch!(context.level(), simd => {
                count_block_violations(simd, &pairs, (&lines, &columns), 2.0, &mut actual);
                count_violations(simd, &pairs, &lines, 2.0, &mut expected);
            });
            assert_eq!(actual, expected);
        }
    }

    #[test]
    fn count_violations_matches_scalar_reference_at_every_simd_level() {
        let mut random = Random::new(1, 0);
        let mut point = || Point::new(random.next_uniform(), random.next_uniform()) * 100.0;
        let pairs: Vec<[Point; 2]> = (0..21).map(|_| [point(), point()]).collect();
        let count_reference = |k: usize| {
            let index_pairs = (0..pairs.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
            let side = |i: usize, j: usize, image: usize| {
                let (a, b) = (pairs[i][image], pairs[j][image]);
                orient_2d(a, b, pairs[k][image]) / (b - a).norm()
            };
            let is_flipped = |a: f64, b: f64| a * b < 0.0 && a.abs().min(b.abs()) > 1.0;
            index_pairs
                .filter(|&(i, j)| is_flipped(side(i, j, 0), side(i, j, 1)))
                .count() as f32
        };
        let lines =
            sample_reference_lines(pairs.len(), |index| pairs[index], &mut Random::new(0, 0));
        for context in Context::for_every_simd_level() {
            let mut violation_counts = vec![0.0; pairs.len()];
            dispatch!(context.level(), simd => count_violations(simd, &pairs, &lines, 1.0, &mut violation_counts));
            assert!(
                violation_counts
                    .into_iter()
                    .eq((0..pairs.len()).map(count_reference))
            );
        }
    }
}
