//! Compares each match with those that have a point near one of its own.

use super::spatial_index::StripIndex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighborhood {
    /// The highest score of a match that pairs the same position with another one, or 0.
    pub competitor_score: f64,
    /// The number of matches, itself included, that pair the same two positions. It is the larger
    /// of the two images' counts.
    pub multiplicity: u32,
}

/// Points within `radius` are one position, and points over `min_distance` apart are two.
/// `points[0]`, `points[1]` and `scores` have one entry per match.
pub fn compare_neighbors(
    points: [&[[f64; 2]]; 2],
    scores: &[f64],
    radius: f64,
    min_distance: f64,
) -> Vec<Neighborhood> {
    let indices = points.map(StripIndex::new);
    let compare = |index: usize| {
        let (mut competitor_score, mut multiplicity) = (0.0_f64, 1);
        for side in 0..2 {
            let ([x, y], mut count) = (points[1 - side][index], 0);
            for neighbor in indices[side].find_within_radius(points[side][index], radius) {
                let [other_x, other_y] = points[1 - side][neighbor.index as usize];
                if (other_x - x).powi(2) + (other_y - y).powi(2) > min_distance.powi(2) {
                    competitor_score = competitor_score.max(scores[neighbor.index as usize]);
                } else {
                    count += 1;
                }
            }
            multiplicity = multiplicity.max(count);
        }
        Neighborhood {
            competitor_score,
            multiplicity,
        }
    };
    (0..scores.len()).map(compare).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compare_neighbors_separates_competitors_from_duplicates() {
        let first = [[0.0, 0.0], [1.0, 0.0], [0.0, 2.0], [90.0, 0.0]];
        let second = [[5.0, 5.0], [6.0, 5.0], [70.0, 5.0], [5.0, 80.0]];
        let result = compare_neighbors([&first, &second], &[1.0, 2.0, 3.0, 4.0], 6.0, 20.0);
        let values: Vec<_> = result
            .iter()
            .map(|n| (n.competitor_score, n.multiplicity))
            .collect();
        assert_eq!(values, [(3.0, 2), (3.0, 2), (2.0, 1), (0.0, 1)]);
    }
}
