//! Finds content that two images share pixel for pixel. An editor pastes an overlay, or a copy of
//! a picture, upright: the map between two instances is exactly a scaling and a translation, which
//! two photographs of one object almost never have.

use super::extent::Extent;
use crate::runtime::Random;

/// The inlier threshold, as a fraction of an image's longer side: 2 pixels of 640.
const RELATIVE_THRESHOLD: f32 = 0.003;
const MIN_INLIERS: usize = 8;
const SAMPLE_COUNT: usize = 48;
const MAX_HYPOTHESES: usize = 8;

#[derive(Clone, Copy)]
pub struct PointMatch {
    pub feature: u32,
    pub query_point: [f32; 2],
    pub stored_point: [f32; 2],
    pub weight: f32,
}

/// The map `stored = scale * query + translation`.
#[derive(Clone, Copy)]
pub struct UprightMap {
    pub scale: f32,
    translation: [f32; 2],
}

impl UprightMap {
    /// The least-squares map, which may have a negative or NaN scale.
    pub fn fit(matches: &[PointMatch]) -> Self {
        let mean = |get: fn(&PointMatch) -> [f32; 2]| {
            [0, 1].map(|axis| {
                matches.iter().map(|m| get(m)[axis]).sum::<f32>() / matches.len() as f32
            })
        };
        let (query_mean, stored_mean) = (mean(|m| m.query_point), mean(|m| m.stored_point));
        let (mut covariance, mut variance) = (0.0, 0.0);
        for (m, axis) in matches.iter().flat_map(|m| [(m, 0), (m, 1)]) {
            let offset = m.query_point[axis] - query_mean[axis];
            covariance += offset * (m.stored_point[axis] - stored_mean[axis]);
            variance += offset * offset;
        }
        let scale = covariance / variance;
        Self {
            scale,
            translation: [0, 1].map(|axis| stored_mean[axis] - scale * query_mean[axis]),
        }
    }

    /// Photographs seldom have the same scale by chance; overlays mostly do.
    pub fn has_unit_scale(&self) -> bool {
        (self.scale - 1.0).abs() <= RELATIVE_THRESHOLD
    }

    pub fn apply(&self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| self.scale * point[axis] + self.translation[axis])
    }

    fn is_within(&self, point_match: &PointMatch, threshold: f32) -> bool {
        let ([x, y], [u, v]) = (
            self.apply(point_match.query_point),
            point_match.stored_point,
        );
        (x - u).powi(2) + (y - v).powi(2) <= threshold * threshold
    }

    fn count_inliers(&self, matches: &[PointMatch], threshold: f32) -> usize {
        matches
            .iter()
            .filter(|m| self.is_within(m, threshold))
            .count()
    }
}

pub struct Replica {
    pub map: UprightMap,
    pub inliers: Vec<PointMatch>,
}

/// RANSAC for an `UprightMap`, with samples drawn by weight. It runs for every search, so it has a
/// fixed small budget, and rejects a sample whose two displacements are not parallel unscored.
pub fn find_replica(matches: &[PointMatch], query: &Extent, stored: &Extent) -> Option<Replica> {
    if matches.len() < MIN_INLIERS {
        return None;
    }
    let get_threshold =
        |map: &UprightMap| RELATIVE_THRESHOLD * stored.max_side().max(map.scale * query.max_side());
    let cumulative_weights: Vec<f32> = matches
        .iter()
        .scan(0.0, |total, m| {
            *total += m.weight;
            Some(*total)
        })
        .collect();
    let mut random = Random::new(0, 0);
    let mut draw = || {
        let target = random.next_uniform() as f32 * cumulative_weights[matches.len() - 1];
        matches[cumulative_weights
            .partition_point(|&sum| sum < target)
            .min(matches.len() - 1)]
    };
    let hypotheses = (0..SAMPLE_COUNT).filter_map(|_| {
        let sample = [draw(), draw()];
        let map = UprightMap::fit(&sample);
        // Each point of a sample has half of their error.
        let is_consistent = map.scale > 0.0 && map.is_within(&sample[0], 0.5 * get_threshold(&map));
        is_consistent.then_some(map)
    });
    let mut map = hypotheses
        .take(MAX_HYPOTHESES)
        .max_by_key(|map| map.count_inliers(matches, get_threshold(map)))?;
    let select_inliers = |map: &UprightMap| -> Vec<PointMatch> {
        let threshold = get_threshold(map);
        matches
            .iter()
            .filter(|m| map.is_within(m, threshold))
            .copied()
            .collect()
    };
    map = UprightMap::fit(&select_inliers(&map));
    let inliers = select_inliers(&map);
    // Between photographs from nearby viewpoints the map holds only locally, so the residuals
    // continue beyond the threshold.
    let is_concentrated = |factor: f32, max_ratio: usize| {
        map.count_inliers(matches, factor * get_threshold(&map)) <= max_ratio * inliers.len()
    };
    let is_exact = is_concentrated(4.0, 2) && (map.has_unit_scale() || is_concentrated(16.0, 4));
    (map.scale > 0.0 && inliers.len() >= MIN_INLIERS && is_exact)
        .then_some(Replica { map, inliers })
}
