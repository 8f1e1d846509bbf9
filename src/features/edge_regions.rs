//! Edge-based regions (Tuytelaars and Van Gool 2004): parallelograms spanned from a corner by a
//! point on each of two edges.
//!
//! The two points advance so that each edge encloses the same area with its chord, a relative
//! affine invariant. They stop at extrema of the distance of the intensity centroid from a
//! diagonal. Straight edges enclose no area, so both side lengths are then searched independently.

use fearless_simd::f32x16;

use super::Region;
use super::corners::{self, Measure};
use super::edge_chains::{self, EdgeChain};
use super::region::{RegionSlot, for_each_region};
use super::select::{self, DetectionArea};
use crate::error::Result;
use crate::image::{LANES, Layer, Pyramid, canny, lane_indices, load};
use crate::runtime::Context;
use crate::simd::*;

/// Samples along each side of a parallelogram.
const GRID_SIZE: usize = 8;
/// The smoothing σ of the samples, relative to the region's radius.
const SMOOTHING_SIGMA: f32 = 0.065;
/// The first enclosed area and the first side length of the search, in pixels of the layer.
const MIN_AREA: f32 = 6.0;
const MIN_LENGTH: f32 = 5.0;
const GROWTH_FACTOR: f32 = 1.3;
const LENGTH_COUNT: usize = 9;
/// An edge is straight if its enclosed area is below this fraction of its squared length.
const MAX_STRAIGHT_AREA_RATIO: f32 = 0.015;
const MAX_AXIS_RATIO: f32 = 6.0;
/// The ratio of the measurement region's axes to the parallelogram's sides.
const MEASUREMENT_SCALE: f32 = 1.25;

/// Detects regions from at most `max_seeds` corners per layer. Each is centered on its corner, with
/// its axes along the parallelogram's sides.
pub fn detect(
    context: &Context,
    pyramid: &Pyramid,
    area: &DetectionArea,
    max_seeds: usize,
) -> Result<Vec<Region>> {
    let mut regions = Vec::new();
    for layer in &pyramid.layers {
        let corners = corners::detect(context, layer, Measure::Harris, 1.0)?;
        let corners = select::select_bucketed(context, &corners, area, max_seeds)?;
        // The Canny thresholds scale with the median corner response, for contrast invariance.
        let Some(median) = corners.get(corners.len() / 2) else {
            continue;
        };
        let low = median.response;
        let edges = canny(context, &layer.plane, low, 2.0 * low)?;
        let mut corner_regions = vec![Vec::new(); corners.len()];
        for_each_region(
            context,
            &corners,
            &mut corner_regions,
            |batch: &mut [RegionSlot<Vec<Region>>]| {
                for (corner, corner_regions) in batch {
                    let chains =
                        edge_chains::trace_from_corner(&edges, layer.to_layer(corner.center));
                    let search = ParallelogramSearch {
                        context,
                        pyramid,
                        layer,
                        corner,
                    };
                    for (index, first) in chains.iter().enumerate() {
                        chains[..index].iter().for_each(|second| {
                            search.search_chain_pair([first, second], corner_regions)
                        });
                    }
                    // Down-weights a corner's later regions, so that a few corners cannot fill
                    // `max_features`.
                    for (rank, region) in corner_regions.iter_mut().enumerate() {
                        region.response /= ((rank + 1) as f32).sqrt();
                    }
                }
            },
        )?;
        regions.extend(corner_regions.into_iter().flatten());
    }
    Ok(regions)
}

struct ParallelogramSearch<'a> {
    context: &'a Context<'a>,
    pyramid: &'a Pyramid,
    layer: &'a Layer,
    corner: &'a Region,
}

impl ParallelogramSearch<'_> {
    fn search_chain_pair(&self, chains: [&EdgeChain; 2], regions: &mut Vec<Region>) {
        let area = chains[0].area().min(chains[1].area());
        let length = chains[0].length().min(chains[1].length());
        if area > MIN_AREA + MAX_STRAIGHT_AREA_RATIO * length * length {
            self.search_curved_edges(chains, area, regions);
        } else {
            self.search_straight_edges(chains, regions);
        }
    }

    fn search_curved_edges(
        &self,
        chains: [&EdgeChain; 2],
        max_area: f32,
        regions: &mut Vec<Region>,
    ) {
        let area = |step: f32| MIN_AREA * GROWTH_FACTOR.powf(step);
        let region =
            |step: f32| self.make_region(chains.map(|chain| chain.point_at_area(area(step))));
        let steps = (0..)
            .map(|step| step as f32)
            .take_while(|&step| area(step) <= max_area);
        let moments: Vec<[f32; 2]> = steps.map(|step| self.evaluate(region(step))).collect();
        for (step, window) in moments.windows(3).enumerate() {
            let vertex = |diagonal: usize| {
                interpolate_extremum([0, 1, 2].map(|index| window[index][diagonal]))
            };
            if let Some(offset) = vertex(0).or(vertex(1)) {
                regions.extend(region((step + 1) as f32 + offset));
            }
        }
    }

    fn search_straight_edges(&self, chains: [&EdgeChain; 2], regions: &mut Vec<Region>) {
        let length = |step: f32| MIN_LENGTH * GROWTH_FACTOR.powf(step);
        let region = |steps: [f32; 2]| {
            self.make_region([0, 1].map(|side| chains[side].point_at(length(steps[side]))))
        };
        let [rows, columns] = chains.map(|chain| {
            (0..LENGTH_COUNT)
                .filter(|&step| length(step as f32) <= chain.length())
                .count()
        });
        if rows.min(columns) < 3 {
            return;
        }
        let mut moments = [[0.0; LENGTH_COUNT]; LENGTH_COUNT];
        for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column)))
        {
            moments[row][column] = self.evaluate(region([row as f32, column as f32]))[0].abs();
        }
        for (row, column) in
            (1..rows - 1).flat_map(|row| (1..columns - 1).map(move |column| (row, column)))
        {
            let along_first = [row - 1, row, row + 1].map(|row| moments[row][column]);
            let along_second = [column - 1, column, column + 1].map(|column| moments[row][column]);
            let is_peak = along_first[1] > along_first[0] && along_second[1] > along_second[0];
            if let (true, Some(along_first), Some(along_second)) = (
                is_peak,
                interpolate_extremum(along_first),
                interpolate_extremum(along_second),
            ) {
                regions.extend(region([
                    row as f32 + along_first,
                    column as f32 + along_second,
                ]));
            }
        }
    }

    /// The region with these side vectors, in layer pixels; `None` from `MAX_AXIS_RATIO` on.
    fn make_region(&self, [[a, c], [b, d]]: [[f32; 2]; 2]) -> Option<Region> {
        let frame = if a * d > b * c {
            [a, b, c, d]
        } else {
            [b, a, d, c]
        };
        let region = Region {
            frame: frame.map(|entry| entry * self.layer.step * MEASUREMENT_SCALE),
            ..*self.corner
        };
        (1.0..MAX_AXIS_RATIO)
            .contains(&region.axis_ratio())
            .then_some(region)
    }

    /// [`compute_diagonal_moments`], or NaN if `region` is `None`.
    fn evaluate(&self, region: Option<Region>) -> [f32; 2] {
        match region {
            Some(region) => {
                dispatch!(self.context.level(), simd => compute_diagonal_moments(simd, self.pyramid, &region))
            }
            None => [f32::NAN; 2],
        }
    }
}

/// The offset of the vertex of the parabola through three values, if the middle one is an extremum.
fn interpolate_extremum([before, center, after]: [f32; 3]) -> Option<f32> {
    let (left_difference, right_difference) = (center - before, center - after);
    (left_difference * right_difference > 0.0)
        .then(|| 0.5 * (left_difference - right_difference) / (left_difference + right_difference))
}

/// The centers of 16 grid cells of the unit square, starting at cell `offset`.
#[inline(always)]
fn compute_grid_points<S: Simd>(simd: S, offset: usize) -> (f32x16<S>, f32x16<S>) {
    let index = (lane_indices(simd) + offset as f32) * (1.0 / GRID_SIZE as f32);
    (
        index.fract() + 0.5 / GRID_SIZE as f32,
        (index.trunc() + 0.5) * (1.0 / GRID_SIZE as f32),
    )
}

/// The first intensity moments of the parallelogram along its two diagonals, divided by the
/// intensity's standard deviation. Invariant to affine changes of geometry and of intensity.
#[simd]
fn compute_diagonal_moments<S: Simd>(simd: S, pyramid: &Pyramid, region: &Region) -> [f32; 2] {
    let mut samples = [0.0; GRID_SIZE * GRID_SIZE];
    let sampler = pyramid.sampler(SMOOTHING_SIGMA * region.radius());
    sampler.fill(
        simd,
        region.center,
        region.scaled_frame(1.0 / MEASUREMENT_SCALE),
        #[inline(always)]
        |offset| compute_grid_points(simd, offset),
        &mut samples,
    );
    let mut sums = [f32x16::splat(simd, 0.0); 4];
    for offset in (0..samples.len()).step_by(LANES) {
        let ((u, v), value) = (
            compute_grid_points(simd, offset),
            load(simd, &samples, offset) - samples[0],
        );
        for (sum, factor) in
            sums.iter_mut()
                .zip([f32x16::splat(simd, 1.0), value, u + v - 1.0, u - v])
        {
            *sum = value.mul_add(factor, *sum);
        }
    }
    let [total, squares, main_moment, anti_moment] = sums;
    let std_dev = (squares.reduce_sum() - total.reduce_sum().powi(2) / samples.len() as f32).sqrt();
    [
        main_moment.reduce_sum() / std_dev,
        anti_moment.reduce_sum() / std_dev,
    ]
}
