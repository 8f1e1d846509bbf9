//! Samples with five correspondences in one pair of cameras, for which the rig solver is exact.
//!
//! Independent draws rarely share a pair. So each sample keeps its first correspondence, and takes
//! four more of that pair from the other samples of its batch.

use super::points::RigPoints;
use crate::ransac::SampleBatch;
use crate::simd::table::BLOCK;

const SAMPLE_SIZE: usize = 6;
/// One block of samples in this many stays mixed.
const MIXED_BLOCK_PERIOD: usize = 4;

/// The fraction of the samples of inliers that give the true pose.
pub fn estimate_solver_success_rate(views: [RigPoints; 2]) -> f64 {
    // Measured on random mixed samples: Newton's method finds few of their 64 solutions.
    const MIXED_SUCCESS_RATE: f64 = 0.12;
    // Five draws from a smaller pair are all inliers less than half as often as from all pairs, at
    // an inlier ratio of 0.5.
    const MIN_PAIR_SIZE: usize = 20;
    const MAX_SAMPLED_COUNT: usize = 256;
    let point_count = views[0].point_count();
    let step = (point_count / MAX_SAMPLED_COUNT) | 1;
    let get_pair = |index| views.map(|points| points.get_camera_index(index));
    let mut pairs: Vec<_> = (0..point_count).step_by(step).map(get_pair).collect();
    pairs.sort_unstable();
    let sizes = || pairs.chunk_by(PartialEq::eq).map(<[_]>::len);
    if sizes().count() <= 1 {
        return 1.0;
    }
    let in_large_pairs: usize = sizes().filter(|size| size * step >= MIN_PAIR_SIZE).sum();
    let exact_fraction =
        in_large_pairs as f64 / pairs.len() as f64 * (1.0 - 1.0 / MIXED_BLOCK_PERIOD as f64);
    exact_fraction + (1.0 - exact_fraction) * MIXED_SUCCESS_RATE
}

/// Regroups three blocks of `samples` in four. The rest stay mixed, which takes the solver four times
/// as long, since no pair may have five inliers.
pub fn regroup_samples(samples: &SampleBatch, get_camera_pair: impl Fn(u32) -> u32) -> SampleBatch {
    // Sorted by lane within a pair, so that neighbors come from PROSAC subsets of like size.
    let make_key = |index: u32, lane: usize, draw: usize| {
        u64::from(get_camera_pair(index)) << 32 | (lane * samples.indices.len() + draw) as u64
    };
    let mut draws: Vec<(u64, u32)> = (samples.indices.iter().enumerate())
        .flat_map(|(draw, indices)| (0..BLOCK).map(move |lane| (indices[lane], lane, draw)))
        .map(|(index, lane, draw)| (make_key(index, lane, draw), index))
        .collect();
    draws.sort_unstable_by_key(|&(key, _)| key);

    let mut indices = samples.indices.clone();
    let blocks = indices.as_chunks_mut::<SAMPLE_SIZE>().0;
    for (block, slots) in blocks
        .iter_mut()
        .enumerate()
        .filter(|(block, _)| (block + 1) % MIXED_BLOCK_PERIOD != 0)
    {
        for lane in 0..BLOCK {
            let mut sample = slots.map(|slot| slot[lane]);
            let key = make_key(sample[0], lane, block * SAMPLE_SIZE);
            let is_in_pair = |draw: &&(u64, u32)| draw.0 >> 32 == key >> 32;
            let has_other_pair = |&&index: &&u32| u64::from(get_camera_pair(index)) != key >> 32;
            sample[5] = *sample.iter().rfind(has_other_pair).unwrap_or(&sample[5]);

            let (earlier, later) = draws.split_at(draws.partition_point(|draw| draw.0 <= key));
            let candidates = (later.iter().take_while(is_in_pair))
                .chain(earlier.iter().rev().take_while(is_in_pair));
            let mut count = 1;
            for &(_, index) in candidates {
                if !sample[..count].contains(&index) {
                    sample[count] = index;
                    count += 1;
                }
                if count == 5 {
                    (slots.iter_mut().zip(sample)).for_each(|(slot, index)| slot[lane] = index);
                    break;
                }
            }
        }
    }
    SampleBatch {
        sample_count: samples.sample_count,
        indices,
    }
}
