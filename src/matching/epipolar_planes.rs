//! The candidates of guided matching between views of any lens, where epipolar lines are curves.
//!
//! Each ray lies in one plane through the baseline. Sorted by the angle of that plane, the rays near a
//! query's epipolar curve are one interval.

use std::f64::consts::PI;

use crate::geometry::{Bearing, Pose};
use crate::linalg::*;

/// Rays near the epipole agree with planes of any angle. Those whose tolerance exceeds the median's by
/// this factor are tested against every query, so that the interval of the others stays narrow.
const MAX_TOLERANCE_RATIO: f64 = 8.0;

/// A ray in a frame whose z axis is the baseline.
#[derive(Clone, Copy)]
struct PlaneRay {
    index: u32,
    /// The x and y of the ray, and of each of its tangents.
    ray: [f64; 2],
    tangents: [[f64; 2]; 2],
    /// Of its plane, in `[0, π)`.
    angle: f64,
    /// A bound on the sine of the change of `angle`, per pixel.
    tolerance: f64,
}

impl PlaneRay {
    fn new(index: usize, bearing: &Bearing, axes: [Vec3; 2]) -> Self {
        let to_frame = |vector: Vec3| axes.map(|axis| dot(axis, vector));
        let (ray, [u, v]) = (to_frame(bearing.ray), bearing.tangents.map(to_frame));
        Self {
            index: index as u32,
            ray,
            tangents: [u, v],
            angle: ray[1].atan2(ray[0]).rem_euclid(PI),
            tolerance: ((dot(u, u) + dot(v, v)) / dot(ray, ray)).sqrt(),
        }
    }

    /// The Sampson distance in the pixels of both lenses (Terekhov and Larsson 2023).
    fn is_within(&self, other: &Self, threshold: f64) -> bool {
        let area = |a: [f64; 2], b: [f64; 2]| a[0] * b[1] - a[1] * b[0];
        let first = self.tangents.map(|tangent| area(tangent, other.ray));
        let second = other.tangents.map(|tangent| area(self.ray, tangent));
        area(self.ray, other.ray).powi(2)
            <= threshold * threshold * (dot(first, first) + dot(second, second))
    }
}

pub struct EpipolarPlaneSearch {
    query_axes: [Vec3; 2],
    sorted: Vec<PlaneRay>,
    /// The largest tolerance of `sorted`.
    max_tolerance: f64,
    near_epipole: Vec<PlaneRay>,
}

impl EpipolarPlaneSearch {
    pub fn new(base_from_query: &Pose, base_bearings: &[Bearing]) -> Self {
        let axes = compute_tangent_basis(unit(base_from_query.translation));
        let mut rays: Vec<PlaneRay> = (base_bearings.iter().enumerate())
            .map(|(index, bearing)| PlaneRay::new(index, bearing, axes))
            .filter(|ray| !ray.tolerance.is_nan())
            .collect();
        rays.sort_unstable_by(|a, b| a.tolerance.total_cmp(&b.tolerance));
        let median = rays.get(rays.len() / 2).map_or(0.0, |ray| ray.tolerance);
        let near_epipole = rays
            .split_off(rays.partition_point(|ray| ray.tolerance <= MAX_TOLERANCE_RATIO * median));
        let max_tolerance = rays.last().map_or(0.0, |ray| ray.tolerance);
        rays.sort_unstable_by(|a, b| a.angle.total_cmp(&b.angle));
        Self {
            query_axes: axes.map(|axis| apply(transpose(base_from_query.rotation), axis)),
            sorted: rays,
            max_tolerance,
            near_epipole,
        }
    }

    /// Calls `add_candidate` with each base index within a Sampson distance of `threshold`.
    pub fn for_each_candidate(
        &self,
        query: &Bearing,
        threshold: f64,
        add_candidate: impl FnMut(u32),
    ) {
        let query = PlaneRay::new(0, query, self.query_axes);
        if query.tolerance.is_nan() {
            return;
        }
        let sine = threshold * query.tolerance.hypot(self.max_tolerance);
        let (first, second) = if sine < 0.99 {
            let [start, end] = [-sine.asin(), sine.asin()].map(|offset| {
                let bound = (query.angle + offset).rem_euclid(PI);
                (bound, self.sorted.partition_point(|ray| ray.angle < bound))
            });
            match start.0 <= end.0 {
                true => (&self.sorted[start.1..end.1], &[][..]),
                false => (&self.sorted[start.1..], &self.sorted[..end.1]),
            }
        } else {
            (&self.sorted[..], &[][..])
        };
        (first.iter().chain(second).chain(&self.near_epipole))
            .filter(|ray| query.is_within(ray, threshold))
            .map(|ray| ray.index)
            .for_each(add_candidate);
    }
}
