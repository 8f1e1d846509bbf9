//! Affine hypotheses from single matches of local affine frames, refitted to their consistent
//! matches (cf. Philbin et al. 2007).

use fearless_simd::f32x16;
use nalgebra::Matrix2;

use super::affine::{Affine, Vector};
use crate::image::{LANES, load};
use crate::simd::*;

/// A match is consistent with a seed if its transfer error is within this fraction of its distance
/// from the seed, combined with `ABSOLUTE_TOLERANCE` template pixels...
const RELATIVE_TOLERANCE: f32 = 0.3;
const ABSOLUTE_TOLERANCE: f32 = 2.0;
/// ...and the relative difference of their linear maps is below this.
const LINEAR_TOLERANCE: f32 = 0.5;
/// Matches closer than this many template pixels count once.
const MIN_SEPARATION: f32 = 4.0;

#[derive(Clone, Copy)]
pub struct Keypoint {
    pub point: Vector,
    /// From the unit patch to the image.
    pub frame: Matrix2<f32>,
}

#[derive(Clone, Copy)]
pub struct Seed {
    pub map: Affine,
    /// The match's point in the model view and in the scene.
    pub points: [Vector; 2],
    /// The number of other matches that are consistent with it.
    pub support: usize,
}

/// The least-squares affine map of `matches`, with its linear part regularized toward `prior`'s by
/// two virtual matches at `prior_radius` pixels from the centroid.
pub fn fit_regularized_affine(
    prior: Affine,
    matches: &[[Vector; 2]],
    prior_radius: f32,
) -> Option<Affine> {
    let mean = |image: usize| {
        matches.iter().map(|pair| pair[image]).sum::<Vector>() / matches.len() as f32
    };
    let (source, target) = (mean(0), mean(1));
    let mut source_scatter = Matrix2::identity() * prior_radius * prior_radius;
    let mut cross_scatter = prior.linear * prior_radius * prior_radius;
    for [from, to] in matches {
        source_scatter += (from - source) * (from - source).transpose();
        cross_scatter += (to - target) * (from - source).transpose();
    }
    let map = Affine::from_correspondence(
        cross_scatter * source_scatter.try_inverse()?,
        source,
        target,
    );
    (!matches.is_empty() && map.has_anisotropy_below(6.0)).then_some(map)
}

/// One seed per match of a model view, except for the inliers of a better seed.
pub fn generate_seeds(level: Level, matches: impl Iterator<Item = [Keypoint; 2]>) -> Vec<Seed> {
    let mut seeds: Vec<Seed> = matches
        .filter_map(|[model, scene]| {
            let map = Affine::from_correspondence(
                scene.frame * model.frame.try_inverse()?,
                model.point,
                scene.point,
            );
            let points = [model.point, scene.point];
            map.has_anisotropy_below(6.0).then_some(Seed {
                map,
                points,
                support: 0,
            })
        })
        .collect();
    let mut blocks = vec![[[f32::NAN; LANES]; 8]; seeds.len().div_ceil(LANES)];
    for (index, seed) in seeds.iter().enumerate() {
        let values = seed.points.iter().flatten().chain(&seed.map.linear);
        for (column, &value) in blocks[index / LANES].iter_mut().zip(values) {
            column[index % LANES] = value;
        }
    }
    let mut consistency_flags = vec![0.0; blocks.len() * LANES];
    let count_consistent = |seed: &Seed, consistency_flags: &mut [f32]| {
        dispatch!(level, simd => mark_consistent(simd, seed, &blocks, consistency_flags)) as usize
    };
    for seed in &mut seeds {
        seed.support = count_consistent(seed, &mut consistency_flags);
    }
    let mut order: Vec<usize> = (0..seeds.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(seeds[index].support));
    let mut is_absorbed = vec![false; seeds.len()];
    let mut kept = Vec::new();
    for index in order {
        let mut seed = seeds[index];
        if is_absorbed[index] {
            continue;
        }
        if seed.support > 0 {
            count_consistent(&seed, &mut consistency_flags);
            let mut members: Vec<usize> = (0..seeds.len())
                .filter(|&member| consistency_flags[member] > 0.0)
                .collect();
            members.push(index);
            for tolerance in [10.0, 6.0] {
                let points: Vec<_> = members.iter().map(|&member| seeds[member].points).collect();
                seed.map = fit_regularized_affine(seed.map, &points, 15.0).unwrap_or(seed.map);
                let transfer_error =
                    |[source, target]: [Vector; 2]| (seed.map.apply(source) - target).norm();
                members.retain(|&member| {
                    transfer_error(seeds[member].points) < tolerance * seed.map.scale()
                });
            }
            seed.support = count_distinct(
                members.iter().map(|&member| seeds[member].points),
                seed.map.scale(),
            )
            .saturating_sub(1);
            if seed.support >= 3 {
                members
                    .iter()
                    .for_each(|&member| is_absorbed[member] = true);
            }
        }
        kept.push(seed);
    }
    kept
}

/// The number of matches that are `MIN_SEPARATION` from every earlier one in both images.
fn count_distinct(matches: impl Iterator<Item = [Vector; 2]>, scale: f32) -> usize {
    let mut kept: Vec<[Vector; 2]> = Vec::new();
    for [source, target] in matches {
        let is_separated = |other: &[Vector; 2]| {
            (other[0] - source)
                .norm()
                .min((other[1] - target).norm() / scale)
                > MIN_SEPARATION
        };
        if kept.iter().all(is_separated) {
            kept.push([source, target]);
        }
    }
    kept.len()
}

/// Sets `consistency_flags` to 1 or 0 for each match, and returns their sum.
#[simd]
fn mark_consistent<S: Simd>(
    simd: S,
    seed: &Seed,
    blocks: &[[[f32; LANES]; 8]],
    consistency_flags: &mut [f32],
) -> f32 {
    let ([source, target], linear) = (seed.points, seed.map.linear);
    let area = linear.determinant();
    let zero = f32x16::splat(simd, 0.0);
    let mut count = zero;
    for (block, consistency_flags) in blocks
        .iter()
        .zip(consistency_flags.as_chunks_mut::<LANES>().0)
    {
        let (x, y) = (
            load(simd, &block[0], 0) - source[0],
            load(simd, &block[1], 0) - source[1],
        );
        let error_x = load(simd, &block[2], 0) - target[0] - x * linear[0] - y * linear[2];
        let error_y = load(simd, &block[3], 0) - target[1] - x * linear[1] - y * linear[3];
        let mut linear_error = zero;
        for entry in 0..4 {
            let difference = load(simd, &block[4 + entry], 0) - linear[entry];
            linear_error = difference.mul_add(difference, linear_error);
        }
        let squared_distance = x * x + y * y;
        let max_squared_error = squared_distance.mul_add(
            RELATIVE_TOLERANCE * RELATIVE_TOLERANCE,
            ABSOLUTE_TOLERANCE * ABSOLUTE_TOLERANCE,
        ) * area;
        let is_consistent = (error_x * error_x + error_y * error_y).simd_lt(max_squared_error)
            & linear_error.simd_lt(2.0 * LINEAR_TOLERANCE * LINEAR_TOLERANCE * area)
            & squared_distance.simd_gt(MIN_SEPARATION * MIN_SEPARATION);
        let flags = is_consistent.select(zero + 1.0, zero);
        flags.store_slice(consistency_flags);
        count += flags;
    }
    count.reduce_sum()
}
