//! Merges the pieces of one slightly bent shape.
//!
//! A real surface deviates smoothly from its model, so with enough data points its pieces always
//! score higher than the whole. Unlike distinct structures, they meet with no step, continue each
//! other at a small angle, and do not overlap as layers (cf. the smoothness constraint of region
//! growing, Rabbani et al. 2006).

use std::collections::HashMap;

use super::labeling::Instance;
use super::mixture::Mixture;
use super::search::{Proposal, Search};
use crate::error::Result;
use crate::estimation::neighbors::Neighbor;
use crate::ransac::DataKind;
use crate::ransac::config::CONFIG;

/// The members of a piece that are compared with another piece. Members are in random order.
const MAX_QUERY_COUNT: usize = 256;
/// The boundary is the nearest one in this many of the queries, and at least `MIN_BOUNDARY_COUNT`.
const QUERIES_PER_BOUNDARY_POINT: usize = 8;
const MIN_BOUNDARY_COUNT: usize = 8;

/// By the id of a merged instance: the mean noise of its pieces, which unlike its own excludes the bend.
#[derive(Default)]
pub struct PieceNoises(HashMap<u64, f64>);

struct Merge {
    /// In ascending order.
    indices: [usize; 2],
    proposal: Proposal,
    piece_noise: f64,
}

struct NearestPair {
    query: usize,
    target: usize,
    distance: f64,
}

struct Piece<'a> {
    instance: &'a Instance,
    members: Vec<u32>,
    /// For every data point: whether most of its neighbors have another label than its own.
    is_isolated: &'a [bool],
    /// Of every data point.
    residuals: Vec<f64>,
}

impl Piece<'_> {
    /// The largest offset from `other` that noise explains.
    fn compute_max_step(&self, other: &Self) -> f64 {
        CONFIG.max_step_std_devs * self.instance.noise.max(other.instance.noise)
    }

    /// Pairs each query with the nearest of `targets`.
    fn find_nearest(&self, mixture: &Mixture, targets: &[u32]) -> Vec<NearestPair> {
        let find_pair = |&query: &u32| {
            let position = mixture.get_position(query);
            let compute_square =
                |&target: &u32| (mixture.compute_squared_distance(target, position), target);
            let (square, target) =
                (targets.iter().map(compute_square)).min_by(|a, b| a.0.total_cmp(&b.0))?;
            Some(NearestPair {
                query: query as usize,
                target: target as usize,
                distance: f64::from(square).sqrt(),
            })
        };
        (self.members.iter().take(MAX_QUERY_COUNT))
            .filter_map(find_pair)
            .collect()
    }

    /// Whether the queries' offsets from the model of `other`, beyond the noise, are small against
    /// their distances to its members. The ratio is the sine of a bend, and 1 for two layers.
    fn is_continuation(&self, other: &Self, pairs: &[NearestPair]) -> bool {
        let max_step = self.compute_max_step(other);
        let compute_offset = |pair: &NearestPair| {
            (other.residuals[pair.query] - self.residuals[pair.query] - max_step).max(0.0)
        };
        let total_offset: f64 = pairs.iter().map(compute_offset).sum();
        total_offset <= CONFIG.max_bend_sine * pairs.iter().map(|pair| pair.distance).sum::<f64>()
    }

    /// Whether the two points of the nearest pairs have different residuals under the model of
    /// `other`. The models themselves may be apart there, since neither follows the bend.
    fn has_step(&self, other: &Self, mut pairs: Vec<NearestPair>) -> bool {
        // Clutter near `other` that happens to lie on this piece's model is no boundary.
        pairs.sort_by_key(|pair| (self.is_isolated[pair.query], pair.distance.to_bits()));
        let compute_step =
            |pair: &NearestPair| (other.residuals[pair.query] - other.residuals[pair.target]).abs();
        // Between sparse points a bend looks like a step, but only a bend grows with the distance.
        // Its slope is that between the means of two halves (Wald 1940).
        let connected_pairs = pairs
            .iter()
            .take_while(|pair| !self.is_isolated[pair.query]);
        let half = connected_pairs.count() / 2;
        let compute_increase = |get_value: &dyn Fn(&NearestPair) -> f64| -> f64 {
            (0..half)
                .map(|rank| get_value(&pairs[half + rank]) - get_value(&pairs[rank]))
                .sum()
        };
        let slope = compute_increase(&compute_step)
            / compute_increase(&|pair| pair.distance).max(f64::MIN_POSITIVE);
        let slope = slope.clamp(0.0, CONFIG.max_bend_sine);
        pairs.truncate((pairs.len() / QUERIES_PER_BOUNDARY_POINT).max(MIN_BOUNDARY_COUNT));
        let max_step = self.compute_max_step(other);
        let is_level = |pair: &&NearestPair| compute_step(pair) - slope * pair.distance <= max_step;
        (pairs.iter().filter(is_level).count() as f64)
            < CONFIG.min_level_fraction * pairs.len() as f64
    }
}

fn is_one_surface(mixture: &Mixture, small: &Piece, large: &Piece) -> bool {
    // The distances to one member are upper bounds, which reject most pairs in linear time.
    if !small.is_continuation(large, &small.find_nearest(mixture, &large.members[..1])) {
        return false;
    }
    let pairs = small.find_nearest(mixture, &large.members);
    small.is_continuation(large, &pairs)
        && !small.has_step(large, pairs)
        && large.is_continuation(small, &large.find_nearest(mixture, &small.members))
}

/// Two pieces of one surface, and the instance that replaces them.
fn find_merge(search: &Search, piece_noises: &PieceNoises) -> Result<Option<Merge>> {
    let (mixture, mut pieces) = (search.mixture, Vec::new());
    let labels = &search.labeling.labels;
    let is_isolated: Vec<bool> = (0..labels.len())
        .map(|point| {
            let neighbors = mixture.graph.get_neighbors(point);
            let has_label = |other: &&Neighbor| labels[other.index as usize] == labels[point];
            2 * neighbors.iter().filter(has_label).count() < neighbors.len()
        })
        .collect();
    for (index, instance) in search.labeling.instances.iter().enumerate() {
        let members = search.labeling.select_members(index);
        if members.len() > mixture.properties.sample_size {
            let squares = mixture.compute_squared_residuals(&instance.parameters)?;
            let residuals = squares.iter().map(|&square| f64::from(square).sqrt());
            let piece = Piece {
                instance,
                members,
                is_isolated: &is_isolated,
                residuals: residuals.collect(),
            };
            pieces.push((index, piece));
        }
    }
    pieces.sort_by_key(|(_, piece)| std::cmp::Reverse(piece.members.len()));
    for (rank, (small_index, small)) in pieces.iter().enumerate() {
        mixture.context.check_cancelled()?;
        for (large_index, large) in &pieces[..rank] {
            let [small_noise, large_noise] = [small, large].map(|Piece { instance, .. }| {
                *piece_noises.0.get(&instance.id).unwrap_or(&instance.noise)
            });
            let noise_ratio = (small_noise / large_noise).max(large_noise / small_noise);
            if noise_ratio > CONFIG.max_bend_noise_ratio || !is_one_surface(mixture, small, large) {
                continue;
            }
            let inliers = [&large.members[..], &small.members].concat();
            let instance = mixture.fit_least_squares(large.instance, &inliers)?;
            let small_fraction = small.members.len() as f64 / inliers.len() as f64;
            let piece_noise = large_noise + small_fraction * (small_noise - large_noise);
            if instance.noise <= CONFIG.max_bend_noise_ratio * piece_noise {
                let mut indices = [*small_index, *large_index];
                indices.sort_unstable();
                return Ok(Some(Merge {
                    indices,
                    proposal: Proposal { instance, inliers },
                    piece_noise,
                }));
            }
        }
    }
    Ok(None)
}

/// Returns whether any were merged. A caller's threshold already states the tolerated deviation.
pub fn merge_pieces(search: &mut Search, piece_noises: &mut PieceNoises) -> Result<bool> {
    let (mixture, mut has_merged) = (search.mixture, false);
    if mixture.properties.data_kind != DataKind::Points || mixture.given_threshold.is_some() {
        return Ok(false);
    }
    while let Some(merge) = find_merge(search, piece_noises)? {
        search.labeling = search.make_replacement(&merge.indices, &[merge.proposal]);
        let merged = search.labeling.instances.last();
        (piece_noises.0).extend(merged.map(|instance| (instance.id, merge.piece_noise)));
        has_merged = true;
    }
    if has_merged {
        mixture.optimize_labeling(&mut search.labeling, 0, 0)?;
    }
    Ok(has_merged)
}
