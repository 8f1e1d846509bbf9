//! Guided matching (Hartley and Zisserman 2004, section 4.8): only the pairs that agree with a
//! geometric model are candidates.

use super::descriptors::Descriptors;
use super::distance::compute_pair_costs;
use super::epipolar_planes::EpipolarPlaneSearch;
use super::filtering::{Match, MatchOptions, match_pair};
use super::search::{Pairs, Search};
use super::spatial_index::{Point, Strip, StripIndex};
use crate::error::{Error, Result};
use crate::geometry::{Bearing, Camera, Pose};
use crate::runtime::{Context, Random};

pub struct GeometricConstraint<'a> {
    /// One per query: its position under an epipolar model, otherwise its image under the model.
    pub query_points: &'a [[f64; 2]],
    pub base_points: &'a [[f64; 2]],
    /// Row-major, with `base_pointᵀ F query_point = 0`.
    pub fundamental: Option<[[f64; 3]; 3]>,
    /// The epipolar model of calibrated views, in place of `fundamental`.
    pub posed_cameras: Option<PosedCameras<'a>>,
    /// The largest Sampson distance under an epipolar model, else the largest distance; in pixels.
    pub threshold: f64,
    /// The camera of the base points, for a model that maps points: distances wrap around a sphere.
    pub base_camera: Option<&'a Camera>,
}

/// The rays of a pair must also meet in front of both cameras.
pub struct PosedCameras<'a> {
    pub base_from_query: Pose,
    /// Of the queries, then of the base.
    pub cameras: [&'a Camera; 2],
}

pub fn match_guided(
    context: &Context,
    queries: &Descriptors,
    base: &Descriptors,
    constraint: &GeometricConstraint,
    options: MatchOptions,
) -> Result<Vec<Match>> {
    let point_sets = [constraint.query_points, constraint.base_points];
    if point_sets.map(<[_]>::len) != [queries.row_count, base.row_count] {
        return Err(Error::Invalid(
            "the point count must equal the descriptor count".into(),
        ));
    }
    let match_listed = |list_pairs: &(dyn Fn(u32, &mut Vec<[u32; 2]>) + Sync)| {
        let search = Search {
            pairs: Pairs::Listed(list_pairs),
            ..Search::new(queries, base)
        };
        match_pair(context, &search, options)
    };
    if let Some(PosedCameras {
        base_from_query: pose,
        cameras,
    }) = &constraint.posed_cameras
    {
        let base_bearings: Vec<Bearing> = (constraint.base_points.iter())
            .map(|&pixel| cameras[1].compute_bearing(pixel))
            .collect();
        let plane_search = EpipolarPlaneSearch::new(pose, &base_bearings);
        return match_listed(&|query, pairs| {
            let bearing = cameras[0].compute_bearing(constraint.query_points[query as usize]);
            plane_search.for_each_candidate(&bearing, constraint.threshold, |index| {
                let base_ray = base_bearings[index as usize].ray;
                if pose
                    .compute_cheirality_and_parallax(bearing.ray, base_ray)
                    .0
                    > 0.0
                {
                    pairs.push([query, index]);
                }
            });
        });
    }
    let index = StripIndex::new(constraint.base_points);
    let band_search = constraint
        .fundamental
        .map(|matrix| EpipolarBandSearch::new(&index, matrix));
    // A larger radius would list a candidate twice.
    let period = (constraint.base_camera.and_then(Camera::get_period))
        .filter(|&period| 2.0 * constraint.threshold < period);
    match_listed(&|query, pairs| {
        let point @ [x, y] = constraint.query_points[query as usize];
        let add_candidate = |candidate: &Point| pairs.push([query, candidate.index]);
        match &band_search {
            Some(band_search) => {
                band_search.for_each_candidate(point, constraint.threshold, add_candidate)
            }
            None => {
                let copies = period.iter().flat_map(|period| [x - period, x + period]);
                (std::iter::once(x).chain(copies))
                    .flat_map(|x| index.find_within_radius([x, y], constraint.threshold))
                    .for_each(add_candidate)
            }
        }
    })
}

/// Finds the points near an epipolar line.
struct EpipolarBandSearch<'a> {
    index: &'a StripIndex,
    fundamental: [[f64; 3]; 3],
    /// Each base point's term of the Sampson distance's squared denominator.
    gradients: Vec<f64>,
    /// The maximum of `gradients` in each strip.
    max_gradients: Vec<f64>,
}

impl<'a> EpipolarBandSearch<'a> {
    fn new(index: &'a StripIndex, f: [[f64; 3]; 3]) -> Self {
        let gradient = |point: &Point| {
            let line_coefficient =
                |axis: usize| f[0][axis] * point.x + f[1][axis] * point.y + f[2][axis];
            line_coefficient(0).powi(2) + line_coefficient(1).powi(2)
        };
        let gradients: Vec<f64> = index.points.iter().map(gradient).collect();
        let max_gradient = |strip: &Strip| {
            let members = gradients[strip.members.clone()].iter().copied();
            members.fold(0.0, f64::max)
        };
        Self {
            max_gradients: index.strips.iter().map(max_gradient).collect(),
            index,
            fundamental: f,
            gradients,
        }
    }

    fn for_each_candidate(
        &self,
        [x, y]: [f64; 2],
        threshold: f64,
        mut add_candidate: impl FnMut(&Point),
    ) {
        let [a, b, c] = self.fundamental.map(|row| row[0] * x + row[1] * y + row[2]);
        let query_gradient = a * a + b * b;
        if !query_gradient.is_finite() {
            return;
        }
        for (strip, max_gradient) in self.index.strips.iter().zip(&self.max_gradients) {
            // Within this strip, `a x` has to lie between `low` and `high`.
            let half_width = threshold * (query_gradient + max_gradient).sqrt();
            let (top, bottom) = (b * strip.top + c, b * strip.bottom + c);
            let (low, high) = (-top.max(bottom) - half_width, half_width - top.min(bottom));
            let indices = if a != 0.0 {
                let (first_x, second_x) = (low / a, high / a);
                self.index
                    .find_x_range(strip, first_x.min(second_x), first_x.max(second_x))
            } else if (low..=high).contains(&0.0) {
                strip.members.clone()
            } else {
                continue;
            };
            let points = &self.index.points[indices.clone()];
            for (point, gradient) in points.iter().zip(&self.gradients[indices]) {
                let algebraic_error = a * point.x + b * point.y + c;
                if algebraic_error * algebraic_error
                    <= threshold * threshold * (query_gradient + gradient)
                {
                    add_candidate(point);
                }
            }
        }
    }
}

/// The 1st percentile of the descriptor distances of random pairs.
///
/// The geometric constraint often leaves one candidate, to which the ratio test does not apply. The
/// result is at least half the median distance, because in a repetitive scene the nearest random
/// pairs are true matches.
pub fn estimate_background_distance(
    context: &Context,
    a: &Descriptors,
    b: &Descriptors,
) -> Result<f64> {
    a.check_comparable(b)?;
    let mut random = Random::new(0, 0);
    let sample_pair = |_| {
        [
            random.next_index(a.row_count) as u32,
            random.next_index(b.row_count) as u32,
        ]
    };
    let pairs: Vec<_> = (0..(4 * a.row_count * b.row_count).min(2000))
        .map(sample_pair)
        .collect();
    let mut costs = Vec::new();
    compute_pair_costs(context.level(), a, b, &pairs, &mut costs);
    costs.retain(|cost| cost.is_finite());
    costs.sort_unstable_by(f64::total_cmp);
    let quantile = |divisor: usize| {
        costs
            .get(costs.len() / divisor)
            .map_or(0.0, |&cost| a.cost_to_distance(cost))
    };
    Ok(quantile(100).max(quantile(2) / 2.0))
}
