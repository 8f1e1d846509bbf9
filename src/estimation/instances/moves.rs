//! Moves that split, merge and remove instances.

use std::collections::HashSet;

use super::labeling::{Instance, compute_label_entropy};
use super::search::{Proposal, Search};
use super::splits::propose_splits;
use crate::error::Result;
use crate::ransac::DataKind;
use crate::ransac::config::CONFIG;

/// The moves whose models are fitted in parallel, between two tests of the deadline.
const MOVES_PER_BATCH: usize = 16;
/// A move is tried again once an instance's size has changed by about this factor.
const SIZE_BIN_RATIO: f64 = 1.25;
/// Each part of a split needs a minimal sample, and this many more data points for its noise scale.
const MIN_REDUNDANCY: usize = 3;
/// Of each instance, itself included, which keeps the merges linear in the number of instances. They
/// are ranked by this many members each.
const MAX_MERGE_PARTNERS: usize = 8;
const PARTNER_SAMPLE_SIZE: usize = 15;

struct Move {
    removed_ids: Vec<u64>,
    /// The data points of each new instance.
    parts: Vec<Vec<u32>>,
}

struct Cluster {
    id: u64,
    members: Vec<u32>,
}

/// The groups of instances that a move was tried on, by id and size bin.
#[derive(Default)]
pub struct MoveHistory(HashSet<Vec<(u64, i32)>>);

impl MoveHistory {
    /// Returns whether the group is new.
    fn insert(&mut self, group: &[&Cluster]) -> bool {
        let get_key = |cluster: &&Cluster| {
            let size_bin = (cluster.members.len() as f64).log(SIZE_BIN_RATIO) as i32;
            (cluster.id, size_bin)
        };
        self.0.insert(group.iter().map(get_key).collect())
    }
}

/// Tries every move once, and returns whether any raised the score.
pub fn apply_moves(search: &mut Search, history: &mut MoveHistory) -> Result<bool> {
    let mut has_changed = try_moves(search, &list_splits(search, history))?;
    has_changed |= try_moves(search, &list_merges(search, history)?)?;
    has_changed |= try_moves(search, &list_removals(search))?;
    Ok(has_changed)
}

fn list_clusters(search: &Search) -> Vec<Cluster> {
    (search.labeling.instances.iter().enumerate())
        .map(|(index, instance)| Cluster {
            id: instance.id,
            members: search.labeling.select_members(index),
        })
        .collect()
}

fn list_splits(search: &Search, history: &mut MoveHistory) -> Vec<Move> {
    let (mixture, mut moves) = (search.mixture, Vec::new());
    let min_size = 2 * (mixture.properties.sample_size + MIN_REDUNDANCY);
    for cluster in &list_clusters(search) {
        if cluster.members.len() >= min_size
            && !search.is_within_noise(&cluster.members)
            && history.insert(&[cluster])
        {
            let dimensions = mixture.position_columns.len();
            let partitions = propose_splits(&mixture.positions, dimensions, &cluster.members);
            moves.extend(partitions.into_iter().map(|parts| Move {
                removed_ids: vec![cluster.id],
                parts,
            }));
        }
    }
    moves
}

/// For each instance, the indices of the clusters that are nearest to its model, by median residual.
fn find_merge_partners(search: &Search, clusters: &[Cluster]) -> Result<Vec<Vec<usize>>> {
    let find_partners = |instance: &Instance| {
        let mut indices: Vec<usize> = (0..clusters.len()).collect();
        if indices.len() > MAX_MERGE_PARTNERS {
            let squares = search
                .mixture
                .compute_squared_residuals(&instance.parameters)?;
            indices.sort_by_cached_key(|&index| {
                let members = clusters[index].members.iter().take(PARTNER_SAMPLE_SIZE);
                let mut keys: Vec<u32> = members
                    .map(|&point| squares[point as usize].to_bits())
                    .collect();
                keys.sort_unstable();
                keys.get(keys.len() / 2).copied()
            });
            indices.truncate(MAX_MERGE_PARTNERS);
        }
        Ok(indices)
    };
    search
        .labeling
        .instances
        .iter()
        .map(find_partners)
        .collect()
}

fn list_merges(search: &Search, history: &mut MoveHistory) -> Result<Vec<Move>> {
    let (clusters, mut moves) = (list_clusters(search), Vec::new());
    let partners = find_merge_partners(search, &clusters)?;
    for (index, second) in clusters.iter().enumerate() {
        for (other, first) in clusters[..index].iter().enumerate() {
            let are_partners = partners[index].contains(&other) || partners[other].contains(&index);
            if are_partners && history.insert(&[first, second]) {
                moves.push(Move {
                    removed_ids: vec![first.id, second.id],
                    parts: vec![[&first.members[..], &second.members].concat()],
                });
            }
        }
    }
    Ok(moves)
}

fn list_removals(search: &Search) -> Vec<Move> {
    (search.labeling.instances.iter())
        .map(|instance| Move {
            removed_ids: vec![instance.id],
            parts: Vec::new(),
        })
        .collect()
}

fn try_moves(search: &mut Search, moves: &[Move]) -> Result<bool> {
    let (context, mut has_changed) = (&search.mixture.context, false);
    let options = search.make_refit_options(CONFIG.move_iterations);
    for batch in moves.chunks(MOVES_PER_BATCH) {
        if search.is_past_deadline() {
            break;
        }
        let proposals = context.map(batch.len(), |index| -> Result<Option<Vec<Proposal>>> {
            let propose = |points: &Vec<u32>| {
                let fit = search.fit_points(&context.serial(), points, &options)?;
                search.make_proposal(points, &fit)
            };
            batch[index].parts.iter().map(propose).collect()
        })?;
        for (candidate, proposals) in batch.iter().zip(proposals) {
            let find_index = |&id: &u64| search.labeling.find_index(id);
            let removed: Option<Vec<usize>> =
                candidate.removed_ids.iter().map(find_index).collect();
            if let (Some(removed), Some(proposals)) = (removed, proposals) {
                has_changed |= is_complete_merge(search, &removed, &proposals)
                    && may_raise_score(search, &removed, &proposals, &candidate.parts)
                    && search.try_replacement(&removed, &proposals)?;
            }
        }
    }
    Ok(has_changed)
}

/// False for a merge whose model misses most members of either instance. That only removes the
/// instance, yet would be credited with the entropy of its labels; the next sweep would add it again.
/// That credit is small for correspondences.
fn is_complete_merge(search: &Search, removed: &[usize], proposals: &[Proposal]) -> bool {
    let ([merged], DataKind::Points) = (proposals, search.mixture.properties.data_kind) else {
        return true;
    };
    removed.iter().all(|&index| {
        let members = search.labeling.select_members(index);
        let is_explained = |&&point: &&u32| merged.instance.get_likelihood_ratio(point) > 1.0;
        2 * members.iter().filter(is_explained).count() >= members.len()
    })
}

/// A cheap pretest by the likelihoods alone. It allows a merge to regain one nat per data point from
/// the priors, and a split half of its costs.
fn may_raise_score(
    search: &Search,
    removed: &[usize],
    proposals: &[Proposal],
    parts: &[Vec<u32>],
) -> bool {
    let instances = &search.labeling.instances;
    let old: Vec<&Instance> = removed.iter().map(|&index| &instances[index]).collect();
    let new: Vec<&Instance> = proposals
        .iter()
        .map(|proposal| &proposal.instance)
        .collect();
    let find_max_ratio = |instances: &[&Instance], point: u32| {
        (instances.iter())
            .map(|instance| instance.get_likelihood_ratio(point))
            .fold(1.0, f32::max)
    };
    let gain: f64 = (parts.iter().flatten())
        .map(|&point| f64::from((find_max_ratio(&new, point) / find_max_ratio(&old, point)).ln()))
        .sum();
    let label_cost = search.mixture.compute_label_cost();
    match parts {
        [] => true,
        [union] => gain > -label_cost - union.len() as f64,
        _ => {
            let entropy = compute_label_entropy(parts.iter().map(Vec::len));
            gain > (label_cost + search.mixture.tuning.split_penalty * entropy) / 2.0
        }
    }
}
