//! Proposals for instances that each hold a small fraction of the data.
//!
//! Among all outliers, the engine misses them: at its initial threshold a model through parts of
//! several scores higher, and the others are a dense background. So compact instances are searched
//! for in neighborhoods (cf. Progressive NAPSAC, Barath et al. 2019), and extended shapes with a
//! smaller threshold. A failure excludes only its own data points from the next attempt.

use super::labeling::OUTLIER;
use super::search::Search;
use crate::error::Result;
use crate::ransac::config::MAX_STD_DEVS;
use crate::ransac::{DataKind, Fit, Options};

/// Smaller neighborhoods find patches of real surfaces, which are more precise than the whole.
const MAX_NEIGHBORHOOD_SIZE: usize = 128;
const MIN_NEIGHBORHOOD_SIZE: usize = 32;
/// Finds a plane of 15% of a neighborhood with a confidence of 0.999.
const LOCAL_ITERATIONS: u64 = 2048;
/// A search may fail once in succession per this many candidates, up to its maximum.
const CANDIDATES_PER_FAILURE: usize = 256;
const MAX_LOCAL_FAILURES: usize = 16;
const MAX_FINE_FAILURES: usize = 6;
/// Over the engine's initial threshold: the threshold while no instance shows the noise.
const FINE_THRESHOLD_RATIO: f64 = 0.125;

/// Returns whether any were added.
pub fn add_small_instances(search: &mut Search, max_instances: usize) -> Result<bool> {
    let count = search.labeling.instances.len();
    if search.options.max_false_alarms.is_finite() {
        search_neighborhoods(search, max_instances)?;
        if search.mixture.properties.data_kind == DataKind::Points {
            search_finely(search, max_instances)?;
        }
    }
    Ok(search.labeling.instances.len() > count)
}

/// The outliers, and the members of coarse instances.
fn select_candidates(search: &Search) -> Vec<u32> {
    search.select_candidates(|label| {
        label == OUTLIER || search.is_coarse(&search.labeling.instances[usize::from(label) - 1])
    })
}

/// Adds the fits of `propose` until too many in succession fail. It takes the candidates and
/// `is_covered`, which flags the data points of earlier failures, and returns some candidates with
/// their fit. The flags that it sets are kept if that fit fails, unless its last argument says that
/// no attempt would follow.
fn add_proposals(
    search: &mut Search,
    max_instances: usize,
    max_failures: usize,
    propose: impl Fn(&Search, Vec<u32>, &mut [bool], bool) -> Result<Option<(Vec<u32>, Fit)>>,
) -> Result<()> {
    let (mut is_covered, mut failure_count) = (vec![false; search.mixture.table.len()], 0);
    while search.labeling.instances.len() < max_instances && !search.is_past_deadline() {
        let candidates = select_candidates(search);
        let allowed_count = (candidates.len() / CANDIDATES_PER_FAILURE).clamp(1, max_failures);
        if failure_count >= allowed_count {
            break;
        }
        let is_last = failure_count + 1 == allowed_count;
        let mut next_is_covered = is_covered.clone();
        let Some((points, fit)) = propose(search, candidates, &mut next_is_covered, is_last)?
        else {
            break;
        };
        search.iterations += fit.iterations;
        if let Some(proposal) = search.make_proposal(&points, &fit)?
            && search.try_replacement(&[], &[proposal])?
        {
            (failure_count, search.confidence) = (0, fit.confidence);
        } else {
            (failure_count, is_covered) = (failure_count + 1, next_is_covered);
        }
    }
    Ok(())
}

/// Fits the neighborhoods of the densest candidates first.
fn search_neighborhoods(search: &mut Search, max_instances: usize) -> Result<()> {
    let mixture = search.mixture;
    add_proposals(
        search,
        max_instances,
        MAX_LOCAL_FAILURES,
        |search, candidates, is_covered, _| {
            let mut is_candidate = vec![false; is_covered.len()];
            candidates
                .iter()
                .for_each(|&point| is_candidate[point as usize] = true);
            // An outlier beside an instance is dense only by that instance's members.
            let get_sparsity = |&point: &u32| {
                let neighbors = mixture.graph.get_neighbors(point as usize);
                let member_count = neighbors
                    .iter()
                    .filter(|other| !is_candidate[other.index as usize])
                    .count();
                (
                    member_count,
                    neighbors[neighbors.len() - 1].squared_distance.to_bits(),
                )
            };
            let uncovered = candidates
                .iter()
                .copied()
                .filter(|&point| !is_covered[point as usize]);
            let Some(center) = uncovered.min_by_key(get_sparsity) else {
                return Ok(None);
            };
            let select_nearest =
                |count| mixture.select_nearest(&candidates, mixture.get_position(center), count);
            let options = search.make_proposal_options();
            let options = Options {
                max_iterations: Some(
                    options
                        .max_iterations
                        .unwrap_or(u64::MAX)
                        .min(LOCAL_ITERATIONS),
                ),
                ..options
            };
            let size = MAX_NEIGHBORHOOD_SIZE.min(candidates.len() / 2);
            if size < MIN_NEIGHBORHOOD_SIZE {
                return Ok(None);
            }
            let points = select_nearest(size);
            let fit = search.fit_neighborhood(&points, &options)?;
            for point in select_nearest(size / 2).into_iter().chain([center]) {
                is_covered[point as usize] = true;
            }
            Ok(Some((points, fit)))
        },
    )
}

/// In the caller's unit: the caller's, or else that of the median noise of the precise instances.
fn select_fine_threshold(search: &Search) -> f64 {
    let properties = &search.mixture.properties;
    let mut noises: Vec<f64> = (search.labeling.instances.iter())
        .filter(|instance| !search.is_coarse(instance))
        .map(|instance| instance.noise)
        .collect();
    noises.sort_unstable_by(f64::total_cmp);
    let threshold = match noises.get(noises.len() / 2) {
        Some(noise) => MAX_STD_DEVS * noise,
        None => FINE_THRESHOLD_RATIO * properties.tuning.initial_threshold,
    };
    (search.options.threshold).unwrap_or(threshold * properties.residual_unit)
}

/// The significance of equal shapes varies widely with the gaps in each, so one that fails says
/// little about the next.
fn search_finely(search: &mut Search, max_instances: usize) -> Result<()> {
    // Each failure takes two full searches, and data with few instances seldom holds more.
    let max_failures = MAX_FINE_FAILURES.min(1 + search.labeling.instances.len());
    add_proposals(
        search,
        max_instances,
        max_failures,
        |search, mut points, is_covered, is_last| {
            points.retain(|&point| !is_covered[point as usize]);
            let options = Options {
                threshold: Some(select_fine_threshold(search)),
                ..search.make_proposal_options()
            };
            let context = &search.mixture.context;
            let fit = search.fit_points(context, &points, &options)?;
            // A rejected fit keeps no inliers, so the search is repeated without its test.
            let unvalidated = match fit.model.is_empty() && !is_last {
                true => search.fit_points(
                    context,
                    &points,
                    &Options {
                        max_false_alarms: f64::INFINITY,
                        max_iterations: Some(fit.iterations),
                        ..options
                    },
                )?,
                false => fit.clone(),
            };
            for index in unvalidated.iter_inliers() {
                is_covered[points[index] as usize] = true;
            }
            Ok(Some((points, fit)))
        },
    )
}
