//! The uniform quantization grid, fitted to a sample of the descriptors.

use super::descriptors::{DescriptorData, Descriptors};
use super::packing::{INT8_PAIRS_MAX_NORM, INT8_PAIRS_MAX_VALUE, Packing};
use crate::simd::*;

/// `center` and `dither` are zero-padded to a multiple of this.
const MAX_LANES: usize = 16;
/// The minimum RMS difference per axis between two typical rows, in steps, for effective pruning.
const MIN_SPACING_STEPS: f64 = 15.0;
/// The same for rows of a low effective dimension, whose neighbors differ more in distance. SIFT
/// has 12 to 16 steps, and is as fast with 16-bit codes at 11.
const MIN_CORRELATED_SPACING_STEPS: f64 = 12.0;
/// Between that of SIFT, and 128, at which isotropic rows need the larger spacing.
const MAX_CORRELATED_DIMENSION: f64 = 48.0;

pub struct QuantizationGrid {
    pub center: Vec<f64>,
    /// `center` in `f32`, if that precision suffices to compute grid coordinates.
    pub center_f32: Option<Vec<f32>>,
    /// Grid steps per unit of the descriptors.
    pub steps_per_unit: f64,
    /// A sub-step offset per axis, so that the rounding errors of already quantized data are
    /// unbiased.
    pub dither: Vec<f32>,
    /// In steps: points are clipped to `±max_value` on each axis, then to the norm `radius`.
    pub max_value: f32,
    pub radius: f32,
    /// Whether the rows are too few steps apart, or too many are clipped, to prune most pairs.
    pub is_coarse: bool,
}

impl QuantizationGrid {
    /// At least one of `sets` must be non-empty. `max_code_value` is the largest code element for
    /// which code distances do not overflow.
    pub fn fit(
        level: Level,
        sets: &[&Descriptors],
        packing: Packing,
        max_code_value: usize,
    ) -> Self {
        let first = sets
            .iter()
            .find(|set| set.row_count > 0)
            .expect("not empty");
        let dimension = first.dimension;
        // Rounding increases a code's norm by up to half a cell's diagonal.
        let (max_value, radius) = match packing {
            Packing::Int8Pairs => (
                INT8_PAIRS_MAX_VALUE.into(),
                INT8_PAIRS_MAX_NORM - (dimension as f32).sqrt() / 2.0,
            ),
            Packing::Int8 => (127.0, f32::INFINITY),
            _ => (max_code_value as f32, f32::INFINITY),
        };
        let is_spherical = radius.is_finite();
        // 16-bit codes have enough range to include more distant rows.
        let outlier_factor = if packing == Packing::Int16 { 16.0 } else { 3.0 };
        let mut extent = dispatch!(level, simd => compute_robust_extent(simd, sets, dimension, is_spherical, outlier_factor));
        let steps_per_unit =
            (f64::from(max_value) / extent.max_value).min(f64::from(radius) / extent.radius);
        let steps_per_unit = if steps_per_unit.is_normal() {
            steps_per_unit
        } else {
            1.0
        };
        let fits_f32 = !first.is_cosine()
            && !matches!(first.data, DescriptorData::F64(_))
            && (steps_per_unit as f32).is_normal();
        let padded = dimension.next_multiple_of(MAX_LANES);
        extent.center.resize(padded, 0.0);
        let golden_ratio_dither =
            |axis: u32| axis.wrapping_mul(0x9e37_79b9) as i32 as f32 / 2f32.powi(32);
        let mut dither: Vec<f32> = (0..dimension as u32).map(golden_ratio_dither).collect();
        dither.resize(padded, 0.0);
        let min_spacing = match extent.effective_dimension <= MAX_CORRELATED_DIMENSION {
            true => MIN_CORRELATED_SPACING_STEPS,
            false => MIN_SPACING_STEPS,
        };
        Self {
            center_f32: fits_f32.then(|| extent.center.iter().map(|&value| value as f32).collect()),
            center: extent.center,
            steps_per_unit: if fits_f32 {
                (steps_per_unit as f32).into()
            } else {
                steps_per_unit
            },
            dither,
            max_value,
            radius,
            is_coarse: extent.has_many_outliers
                || extent.median_spacing * steps_per_unit < min_spacing * (dimension as f64).sqrt(),
        }
    }
}

/// The maximum deviation of the rows from `center`: per axis (`max_value`) and in norm (`radius`).
struct Extent {
    center: Vec<f64>,
    max_value: f64,
    radius: f64,
    /// The median distance of two rows.
    median_spacing: f64,
    /// The inverse mean squared cosine of two rows around `center`, which for isotropic rows is
    /// their dimension. NaN if the extent is not spherical.
    effective_dimension: f64,
    has_many_outliers: bool,
}

#[inline(always)]
fn compute_squared_distance<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let lanes = S::f64s::LEN;
    let mut sum = S::f64s::splat(simd, 0.0);
    for (a, b) in a.chunks_exact(lanes).zip(b.chunks_exact(lanes)) {
        let difference = S::f64s::from_slice(simd, a) - S::f64s::from_slice(simd, b);
        sum += difference * difference;
    }
    sum.reduce_sum()
}

/// The extent of a sample of rows, without outliers. The center is their mean if `is_spherical`;
/// otherwise it is the center of their bounding box, and `radius` is zero.
#[simd]
fn compute_robust_extent<S: Simd>(
    simd: S,
    sets: &[&Descriptors],
    dimension: usize,
    is_spherical: bool,
    outlier_factor: f64,
) -> Extent {
    let total: usize = sets.iter().map(|set| set.row_count).sum();
    let stride = (total / 24).min(12).max(total / 512).max(1);
    let rows = sets.iter().flat_map(|set| {
        let sampled_rows = (0..set.row_count).step_by(stride);
        sampled_rows.map(move |row| (set, row))
    });
    // A row is an outlier if its distance to the previous sampled row exceeds `outlier_factor`
    // times the median. `distances` are squared.
    let padded = dimension.next_multiple_of(MAX_LANES);
    let (mut point, mut previous) = (vec![0.0; padded], vec![0.0; padded]);
    let mut distances = Vec::new();
    for (set, row) in rows.clone() {
        set.read_row(row, &mut point);
        distances.push(compute_squared_distance(simd, &point, &previous));
        std::mem::swap(&mut point, &mut previous);
    }
    let mut valid_distances: Vec<f64> = distances
        .iter()
        .copied()
        .filter(|j| j.is_normal())
        .collect();
    let median_distance = match valid_distances.len() {
        0 => 0.0,
        count => {
            *valid_distances
                .select_nth_unstable_by(count / 2, f64::total_cmp)
                .1
        }
    };
    let max_inlier_distance = outlier_factor * outlier_factor * median_distance;
    let outlier_count = valid_distances
        .iter()
        .filter(|&&distance| distance > max_inlier_distance)
        .count();
    let inliers = rows
        .zip(&distances)
        .filter(|(_, distance)| **distance <= max_inlier_distance);
    let (mut low, mut high) = (vec![f64::MAX; dimension], vec![f64::MIN; dimension]);
    let (mut center, mut count) = (vec![0.0; padded], 0.0);
    for ((set, row), _) in inliers.clone() {
        set.read_row(row, &mut point);
        for (((low, high), sum), &value) in
            (low.iter_mut().zip(&mut high).zip(&mut center)).zip(&point)
        {
            *low = if value < *low { value } else { *low };
            *high = if value > *high { value } else { *high };
            *sum += value;
        }
        count += 1.0;
    }
    let (mut max_value, mut radius) = (0.0, 0.0);
    for ((center, low), high) in center.iter_mut().zip(low).zip(high) {
        *center = match is_spherical && count > 0.0 {
            true => *center / count,
            false => low / 2.0 + high / 2.0,
        };
        max_value = (high - *center).max(*center - low).max(max_value);
    }
    let (mut previous_square, mut squared_cosine_sum, mut pair_count) = (0.0, 0.0, 0.0);
    for ((set, row), _) in inliers.filter(|_| is_spherical) {
        set.read_row(row, &mut point);
        let square = compute_squared_distance(simd, &point, &center);
        radius = square.max(radius);
        if square * previous_square > 0.0 {
            let distance = compute_squared_distance(simd, &point, &previous);
            let product = (square + previous_square - distance) / 2.0;
            squared_cosine_sum += product * product / (square * previous_square);
            pair_count += 1.0;
        }
        std::mem::swap(&mut point, &mut previous);
        previous_square = square;
    }
    Extent {
        center,
        max_value,
        radius: radius.sqrt(),
        median_spacing: median_distance.sqrt(),
        effective_dimension: pair_count / squared_cosine_sum,
        // The first distance is measured from the origin, so one outlier is expected.
        has_many_outliers: outlier_count > 1 + valid_distances.len() / 25,
    }
}
