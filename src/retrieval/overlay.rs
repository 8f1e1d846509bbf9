//! Finds the features of a query that lie on an overlay: a watermark, a caption, a frame or a
//! border that unrelated images share.
//!
//! Recurrence alone does not identify one, since a product recurs too (cf. the confusing features
//! of Knopp et al. 2010, who have geotags to tell unrelated images). An overlay is a replica that
//! is anchored to the frame of both images, as COLMAP's watermark test assumes, while their
//! remaining content differs.

use super::extent::Extent;
use super::replica::{PointMatch, Replica, UprightMap, find_replica};

/// The cells along each axis in which shared content is measured.
const GRID_SIDE: usize = 10;
/// The standard deviation of the weight that favors the center of the query, relative to its sides.
const CENTER_SIGMA: f32 = 0.25;
/// The tolerance of an anchored position, as a fraction of the longer side.
const ANCHOR_TOLERANCE: f32 = 0.025;
/// The width of the margins that hold captions, as a fraction of the side.
const MARGIN: f32 = 0.2;

/// An overlay's inliers lie in under this weighted fraction of the cells. In the archives of
/// `benches/archives.py`, 98% of opaque overlays have at most 0.26, and of copies at least 0.52.
const MAX_COVERED_FRACTION: f32 = 0.4;
/// They also cover under this multiple of what as many random features would.
const MAX_RELATIVE_COVERAGE: f32 = 0.6;
/// The weighted fraction of features that are inliers: at most 0.06 for a tiled watermark there,
/// and at least 0.15 for a copy.
const MAX_SPARSE_FRACTION: f32 = 0.08;
/// An overlay with a smaller fraction of an image's votes and fewer inliers counts as sparse.
const MIN_OVERLAY_VOTE_FRACTION: f32 = 0.4;
const MIN_OVERLAY_INLIERS: usize = 20;
/// An image with this many times the median candidate's votes shares more than a sparse replica.
const MAX_UNRELATED_VOTE_RATIO: f32 = 2.0;
/// A sparse replica, or a solid one away from the frame, is an overlay if this many candidates have it.
const MIN_AMBIGUOUS_CANDIDATES: usize = 3;
/// The cells along each axis in which features are masked.
const MASK_GRID_SIDE: usize = 32;
/// A replica that fills the center with this fraction of inliers is the subject, such as a product
/// on several backgrounds, unless it is thinner than a square of a quarter of the image's side.
const MIN_SUBJECT_DENSITY: f32 = 0.15;
const MIN_SUBJECT_THICKNESS: f32 = 0.07;
/// A replica with that density within its own outline is solid, and may be an object anywhere,
/// unless it is thinner than a line of text: a square of a tenth of the image's side.
const MIN_SOLID_THICKNESS: f32 = 0.03;
/// Or unless it is longer than three quarters of the side, as the bars of a frame are.
const MAX_SOLID_LENGTH: f32 = 0.22;
/// The centroid of a corner logo is nearer than this to the frame, as a fraction of the side.
const MAX_LOGO_INSET: f32 = 0.15;

/// A highly ranked image, with its votes.
pub struct Candidate {
    pub extent: Extent,
    pub matches: Vec<PointMatch>,
}

enum Relation {
    /// The images have the same subject.
    Copy,
    /// They share these features, and nothing near the center.
    Overlay(Vec<PointMatch>),
    /// They share few features: a tiled watermark or a border, or else a badly degraded copy.
    Sparse(Vec<PointMatch>),
    Other,
}

pub struct OverlayDetector<'a> {
    points: &'a [[f32; 2]],
    feature_weights: &'a [f32],
    extent: Extent,
}

fn sum_weights(matches: &[PointMatch]) -> f32 {
    matches.iter().map(|m| m.weight).sum()
}

fn locate_cell(position: [f32; 2], side: usize) -> [usize; 2] {
    position.map(|value| ((value * side as f32) as usize).min(side - 1))
}

/// The mean and the covariance of a replica's points in the query, relative to its sides.
struct PointDistribution {
    mean: [f32; 2],
    /// The entries xx, xy and yy.
    covariance: [f32; 3],
}

impl PointDistribution {
    fn new(inliers: &[PointMatch], extent: &Extent) -> Self {
        let mut moments = [0.0; 5];
        for inlier in inliers {
            let [x, y] = extent.normalize(inlier.query_point);
            for (moment, term) in moments.iter_mut().zip([x, y, x * x, x * y, y * y]) {
                *moment += term / inliers.len() as f32;
            }
        }
        let [x, y, xx, xy, yy] = moments;
        Self {
            mean: [x, y],
            covariance: [xx - x * x, xy - x * y, yy - y * y],
        }
    }

    /// The standard deviations along the minor and the major axis.
    fn measure_axes(&self) -> [f32; 2] {
        let [xx, xy, yy] = self.covariance;
        [-1.0, 1.0].map(|sign| (0.5 * (xx + yy) + sign * (0.5 * (xx - yy)).hypot(xy)).sqrt())
    }

    /// The distance of the mean from the nearest side.
    fn measure_inset(&self) -> f32 {
        let [x, y] = self.mean.map(|value| (value - 0.5).abs());
        0.5 - x.max(y)
    }

    /// Whether `position` is within a Mahalanobis distance of 1.
    fn is_in_core(&self, position: [f32; 2]) -> bool {
        let ([xx, xy, yy], [x, y]) = (
            self.covariance,
            [0, 1].map(|axis| position[axis] - self.mean[axis]),
        );
        yy * x * x - 2.0 * xy * x * y + xx * y * y < xx * yy - xy * xy
    }
}

impl<'a> OverlayDetector<'a> {
    pub fn new(points: &'a [[f32; 2]], feature_weights: &'a [f32]) -> Self {
        Self {
            points,
            feature_weights,
            extent: Extent::from_points(points),
        }
    }

    /// Sets `is_masked` for the features on overlays. Returns whether there are any.
    pub fn mask_overlays(&self, candidates: &[Candidate], is_masked: &mut [bool]) -> bool {
        let mut totals: Vec<f32> = candidates.iter().map(|c| sum_weights(&c.matches)).collect();
        totals.sort_unstable_by(f32::total_cmp);
        let median_total = totals.get(totals.len() / 2).copied().unwrap_or(0.0);
        let classify = |candidate: &Candidate| {
            let total = sum_weights(&candidate.matches);
            match self.classify(candidate, is_masked) {
                Relation::Overlay(inliers)
                    if sum_weights(&inliers) >= MIN_OVERLAY_VOTE_FRACTION * total =>
                {
                    Relation::Overlay(inliers)
                }
                // A frontal photograph of an object has a part that is nearly a replica.
                Relation::Overlay(inliers) | Relation::Sparse(inliers)
                    if total > MAX_UNRELATED_VOTE_RATIO * median_total
                        && !UprightMap::fit(&inliers).has_unit_scale() =>
                {
                    Relation::Other
                }
                Relation::Overlay(inliers) if inliers.len() < MIN_OVERLAY_INLIERS => {
                    Relation::Sparse(inliers)
                }
                relation => relation,
            }
        };
        let relations: Vec<_> = candidates.iter().map(classify).collect();
        let (mut overlay_points, mut unrelated) = (Vec::new(), Vec::new());
        for (candidate, relation) in candidates.iter().zip(&relations) {
            let (Relation::Overlay(inliers) | Relation::Sparse(inliers)) = relation else {
                continue;
            };
            let mut is_inlier = vec![false; self.points.len()];
            inliers
                .iter()
                .for_each(|m| is_inlier[m.feature as usize] = true);
            let sum_votes = |matches: &[PointMatch]| -> f32 {
                let on_inliers = matches.iter().filter(|m| is_inlier[m.feature as usize]);
                on_inliers.map(|m| m.weight).sum()
            };
            let (mut overlay_count, mut other_count) = (0, 0);
            let min_votes = 0.25 * sum_votes(inliers);
            for (other, relation) in candidates.iter().zip(&relations) {
                match relation {
                    _ if sum_votes(&other.matches) < min_votes => {}
                    Relation::Overlay(_) | Relation::Sparse(_) => overlay_count += 1,
                    Relation::Other => other_count += 1,
                    Relation::Copy => {}
                }
            }
            let distribution = PointDistribution::new(inliers, &self.extent);
            let is_solid = self.is_solid(&distribution, &is_inlier, is_masked);
            let is_ambiguous = matches!(relation, Relation::Sparse(_))
                || is_solid && distribution.measure_inset() > MAX_LOGO_INSET;
            let is_recurring = !is_ambiguous || overlay_count >= MIN_AMBIGUOUS_CANDIDATES;
            // Of many images that show one object, a few have it in the same position by chance.
            // Other images also have the letters of a caption, so they count less against those.
            let is_anchored = match is_solid {
                true => overlay_count * overlay_count > other_count,
                false => 2 * overlay_count * overlay_count >= other_count,
            };
            if is_recurring && is_anchored {
                overlay_points.extend(inliers.iter().map(|m| m.query_point));
                unrelated.push(candidate);
            }
        }
        if unrelated.is_empty() {
            return false;
        }
        self.mask_neighborhoods(&overlay_points, is_masked);
        mask_recurring_features(&unrelated, is_masked);
        true
    }

    /// Masks the features near `overlay_points`: not all of an overlay's are inliers, and the rest
    /// would still match its repeated letters or its edges.
    fn mask_neighborhoods(&self, overlay_points: &[[f32; 2]], is_masked: &mut [bool]) {
        let side = MASK_GRID_SIDE;
        let mut cells = vec![false; (side + 2) * (side + 2)];
        for &point in overlay_points {
            let [column, row] = locate_cell(self.extent.normalize(point), side);
            (row..row + 3).for_each(|row| cells[row * (side + 2) + column..][..3].fill(true));
        }
        for (&point, is_masked) in self.points.iter().zip(is_masked) {
            let [column, row] = locate_cell(self.extent.normalize(point), side);
            *is_masked |= cells[(row + 1) * (side + 2) + column + 1];
        }
    }

    fn classify(&self, candidate: &Candidate, is_masked: &[bool]) -> Relation {
        let Candidate { extent, matches } = candidate;
        let anchored_matches = self.select_anchored(candidate);
        let anchored = find_replica(&anchored_matches, &self.extent, extent);
        let free = find_replica(matches, &self.extent, extent).filter(|free| {
            anchored
                .as_ref()
                .is_none_or(|anchored| free.inliers.len() > 2 * anchored.inliers.len())
        });
        if let Some(free) = free {
            if self.is_in_margins(&free, extent) {
                return Relation::Overlay(free.inliers);
            }
            if let Relation::Copy = self.classify_replica(free, extent, is_masked) {
                return Relation::Copy;
            }
        }
        anchored.map_or(Relation::Other, |replica| {
            self.classify_replica(replica, extent, is_masked)
        })
    }

    /// The matches with the same offset from a corner, from the middle of a side or from the center
    /// in both images: in pixels, or in proportion to the width or the height.
    fn select_anchored(&self, Candidate { extent, matches }: &Candidate) -> Vec<PointMatch> {
        let (query_size, stored_size) = (self.extent.max, extent.max);
        let tolerance = ANCHOR_TOLERANCE * extent.max_side();
        let scales = [
            1.0,
            stored_size[0] / query_size[0],
            stored_size[1] / query_size[1],
        ];
        let is_anchored = |m: &&PointMatch| {
            scales.iter().any(|scale| {
                (0..2).all(|axis| {
                    let shift = m.stored_point[axis] - scale * m.query_point[axis];
                    let slack = stored_size[axis] - scale * query_size[axis];
                    [0.0, 0.5, 1.0]
                        .iter()
                        .any(|anchor| (shift - anchor * slack).abs() <= tolerance)
                })
            })
        };
        matches.iter().filter(is_anchored).copied().collect()
    }

    /// Whether the inliers lie along the top or the bottom of both images, where a caption's words
    /// recur at any horizontal position.
    fn is_in_margins(&self, replica: &Replica, stored: &Extent) -> bool {
        let is_marginal =
            |extent: &Extent, point| (extent.normalize(point)[1] - 0.5).abs() > 0.5 - MARGIN;
        let marginal = replica.inliers.iter().filter(|m| {
            is_marginal(&self.extent, m.query_point) && is_marginal(stored, m.stored_point)
        });
        marginal.count() as f32 >= 0.95 * replica.inliers.len() as f32
    }

    /// Whether the inliers fill a region, unlike those of a frame, of text or of a translucent mark.
    fn is_solid(
        &self,
        distribution: &PointDistribution,
        is_inlier: &[bool],
        is_masked: &[bool],
    ) -> bool {
        let (mut feature_weight, mut inlier_weight) = (0.0, 0.0);
        for (feature, &point) in self.points.iter().enumerate() {
            if !is_masked[feature] && distribution.is_in_core(self.extent.normalize(point)) {
                feature_weight += self.feature_weights[feature];
                inlier_weight += f32::from(is_inlier[feature]) * self.feature_weights[feature];
            }
        }
        let [thickness, length] = distribution.measure_axes();
        inlier_weight > MIN_SUBJECT_DENSITY * feature_weight
            && thickness >= MIN_SOLID_THICKNESS
            && length <= MAX_SOLID_LENGTH
    }

    /// Whether the whole query lies far inside the stored image. A crop has many more features than
    /// its part of that image, so its few inliers would pass for an overlay.
    fn is_inner_crop(&self, map: &UprightMap, stored: &Extent) -> bool {
        let corners = [[0.0; 2], self.extent.max].map(|corner| stored.normalize(map.apply(corner)));
        (corners.as_flattened().iter()).all(|value| (value - 0.5).abs() < 0.5 - MARGIN)
    }

    /// Compares the cells that hold inliers with those that hold features, where the images overlap.
    fn classify_replica(&self, replica: Replica, stored: &Extent, is_masked: &[bool]) -> Relation {
        #[derive(Clone, Copy, Default)]
        struct Cell {
            feature_count: i32,
            feature_weight: f32,
            inlier_weight: f32,
        }
        if self.is_inner_crop(&replica.map, stored) {
            return Relation::Copy;
        }
        let mut cells = [[Cell::default(); GRID_SIDE]; GRID_SIDE];
        let mut feature_count = 0;
        for (feature, &point) in self.points.iter().enumerate() {
            let position = stored.normalize(replica.map.apply(point));
            if !is_masked[feature] && position.iter().all(|value| (0.0..=1.0).contains(value)) {
                let [column, row] = locate_cell(self.extent.normalize(point), GRID_SIDE);
                cells[row][column].feature_count += 1;
                cells[row][column].feature_weight += self.feature_weights[feature];
                feature_count += 1;
            }
        }
        for inlier in &replica.inliers {
            let [column, row] = locate_cell(self.extent.normalize(inlier.query_point), GRID_SIDE);
            cells[row][column].inlier_weight += self.feature_weights[inlier.feature as usize];
        }
        let outlier_ratio = (1.0 - replica.inliers.len() as f32 / feature_count as f32).max(0.0);
        let [
            mut total,
            mut covered,
            mut expected,
            mut features,
            mut inliers,
        ] = [0.0; 5];
        for (index, cell) in cells.as_flattened().iter().enumerate() {
            let offsets = [index % GRID_SIDE, index / GRID_SIDE]
                .map(|i| (i as f32 + 0.5) / GRID_SIDE as f32 - 0.5);
            let centrality =
                (-0.5 * (offsets[0].powi(2) + offsets[1].powi(2)) / CENTER_SIGMA.powi(2)).exp();
            // The root keeps the many features of text from outweighing a photograph's.
            let weight = centrality * cell.feature_weight.sqrt();
            total += weight;
            covered += if cell.inlier_weight > 0.0 {
                weight
            } else {
                0.0
            };
            expected += weight * (1.0 - outlier_ratio.powi(cell.feature_count));
            features += centrality * cell.feature_weight;
            inliers += centrality * cell.inlier_weight;
        }
        // Fewer features repeat across a change of scale.
        let repeatability = replica.map.scale.min(replica.map.scale.recip());
        let central_cells = cells[GRID_SIDE / 2 - 1..][..2]
            .iter()
            .flat_map(|row| &row[GRID_SIDE / 2 - 1..][..2]);
        let is_dense =
            |cell: &&Cell| cell.inlier_weight > MIN_SUBJECT_DENSITY * cell.feature_weight;
        if central_cells.filter(is_dense).count() >= 3
            && PointDistribution::new(&replica.inliers, &self.extent).measure_axes()[0]
                >= MIN_SUBJECT_THICKNESS
        {
            Relation::Copy
        } else if covered < (MAX_COVERED_FRACTION * total).min(MAX_RELATIVE_COVERAGE * expected) {
            Relation::Overlay(replica.inliers)
        } else if inliers < MAX_SPARSE_FRACTION * repeatability * features {
            Relation::Sparse(replica.inliers)
        } else {
            Relation::Copy
        }
    }
}

/// Masks the features that vote for many of the `unrelated` images, at any position: a tiled
/// watermark's feature matches any one tile, so it is seldom an inlier.
fn mask_recurring_features(unrelated: &[&Candidate], is_masked: &mut [bool]) {
    /// About twice the fraction of a query's features that vote for an image by chance.
    const MIN_IMAGE_FRACTION: f32 = 0.25;
    let min_count = 1.0 + MIN_IMAGE_FRACTION * unrelated.len() as f32;
    let mut counts = vec![0u32; is_masked.len()];
    for point_match in unrelated.iter().flat_map(|candidate| &candidate.matches) {
        counts[point_match.feature as usize] += 1;
    }
    for (is_masked, count) in is_masked.iter_mut().zip(counts) {
        *is_masked |= count as f32 >= min_count;
    }
}
