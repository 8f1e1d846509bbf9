//! Match filtering: the ratio test (Lowe 2004), the mutual nearest neighbor check and a maximum
//! distance.

use super::descriptors::Descriptors;
use super::neighbors::{Neighbor, Neighbors};
use super::quantizer::ScalarQuantizer;
use super::search::Search;
use crate::error::{Error, Result};
use crate::runtime::Context;

#[derive(Clone, Copy)]
pub struct MatchOptions {
    /// The maximum ratio of the nearest to the second-nearest distance, exclusive; 1 disables the
    /// test.
    pub ratio: f64,
    /// Whether the query must also be the nearest neighbor of its nearest neighbor.
    pub mutual: bool,
    pub max_distance: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Match {
    pub pair: [u32; 2],
    pub distance: f64,
    /// One minus the ratio of the two nearest distances.
    pub score: f64,
}

/// The matches, in the order of their queries.
pub fn match_pair(context: &Context, search: &Search, options: MatchOptions) -> Result<Vec<Match>> {
    let distances = |neighbors: &[Neighbor]| {
        [0, 1].map(|rank| search.queries.cost_to_distance(neighbors[rank].cost))
    };
    let passes_filters = |neighbors: &[Neighbor]| {
        let [distance, second_distance] = distances(neighbors);
        neighbors[0].exists()
            && (options.ratio >= 1.0 || distance < options.ratio * second_distance)
            && distance <= options.max_distance
    };
    let (forward, reverse) =
        search.find_nearest_bidirectional(context, 2, options.mutual.then_some(&passes_filters))?;
    let mut matches = Vec::new();
    for (query, neighbors) in (0..).zip(forward.as_slice().as_chunks::<2>().0) {
        let (first, [distance, second_distance]) = (neighbors[0], distances(neighbors));
        let is_mutual = |reverse: &Neighbors| reverse.row(first.index as usize)[0].index == query;
        if passes_filters(neighbors) && reverse.as_ref().is_none_or(is_mutual) {
            matches.push(Match {
                pair: [query, first.index],
                distance,
                score: if distance < second_distance {
                    1.0 - distance / second_distance
                } else {
                    0.0
                },
            });
        }
    }
    Ok(matches)
}

/// [`match_pair`] for each pair of indices into `sets`. Reports one unit of progress per query.
pub fn match_batch(
    context: &Context,
    sets: &[Descriptors],
    pairs: &[[usize; 2]],
    options: MatchOptions,
) -> Result<Vec<Vec<Match>>> {
    if let Some(index) = pairs.iter().flatten().find(|&&index| index >= sets.len()) {
        let message = format!(
            "pairs has index {index}, out of range for {} sets",
            sets.len()
        );
        return Err(Error::Invalid(message));
    }
    let set_refs: Vec<_> = sets.iter().collect();
    if let Some(first) = sets.iter().find(|set| set.row_count > 0) {
        sets.iter()
            .try_for_each(|set| first.check_comparable(set))?;
    }
    let encode = |quantizer: ScalarQuantizer| {
        context.map(sets.len(), |set| {
            quantizer.encode(&context.serial(), &sets[set])
        })
    };
    let comparisons_per_row =
        sets.iter().map(Descriptors::row_count).sum::<usize>() / (2 * sets.len()).max(1);
    let codes = ScalarQuantizer::fit(context.level(), &set_refs, comparisons_per_row)
        .map(encode)
        .transpose()?;
    let has_few_pairs = pairs.len() < 4 * context.thread_count();
    context.serial_if(has_few_pairs).map(pairs.len(), |pair| {
        let [a, b] = pairs[pair];
        let search = Search {
            codes: codes.as_ref().map(|codes| (&codes[a], &codes[b])),
            ..Search::new(&sets[a], &sets[b])
        };
        match_pair(&context.serial_if(!has_few_pairs), &search, options)
    })
}
