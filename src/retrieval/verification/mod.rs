//! The steps around the model fit of spatial verification: a similarity hypothesis among an image's
//! correspondences, guided matching from it, and the evidence of the inliers.

mod evidence;
mod guided_matching;
mod similarity;

pub use evidence::{measure_evidence, select_independent};
pub use guided_matching::match_guided;
pub use similarity::find_similarity;

use crate::matching::compute_squared_l2_u8;
use crate::simd::*;

/// Descriptors in the representation of `Vocabulary::reconstruct`.
#[derive(Clone, Copy)]
pub struct ByteRows<'a> {
    pub values: &'a [u8],
    /// At least 1.
    pub row_length: usize,
}

impl<'a> ByteRows<'a> {
    #[inline(always)]
    fn get_row(&self, index: usize) -> &'a [u8] {
        &self.values[index * self.row_length..][..self.row_length]
    }

    #[inline(always)]
    fn iter(&self) -> std::slice::ChunksExact<'a, u8> {
        self.values.chunks_exact(self.row_length)
    }
}

#[derive(Clone, Copy)]
pub struct QueryFeatures<'a> {
    pub rows: ByteRows<'a>,
    pub points: &'a [[f32; 2]],
    /// Those of the regions that the descriptors measure.
    pub radii: &'a [f32],
}

impl QueryFeatures<'_> {
    /// Whether the smaller of two features is centered within the region of the larger.
    #[inline(always)]
    fn is_overlapping(&self, first: usize, second: usize) -> bool {
        compute_squared_distance(self.points[first], self.points[second])
            <= self.radii[first].max(self.radii[second]).powi(2)
    }
}

/// The squared distance of two rows, if it is under `limit`. Their first halves decide most pairs.
#[inline(always)]
fn compute_cost_below<S: Simd>(simd: S, a: &[u8], b: &[u8], limit: u64) -> Option<u64> {
    let half = a.len() / 2;
    let partial_cost = compute_squared_l2_u8(simd, &a[..half], &b[..half]);
    if partial_cost >= limit {
        return None;
    }
    let cost = partial_cost + compute_squared_l2_u8(simd, &a[half..], &b[half..]);
    (cost < limit).then_some(cost)
}

#[inline(always)]
fn compute_squared_distance(a: [f32; 2], b: [f32; 2]) -> f32 {
    (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)
}
