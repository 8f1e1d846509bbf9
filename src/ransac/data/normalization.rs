//! A set of points, and the translation and scale that bring it to about `[-1, 1]` (cf. Hartley
//! 1997, with quantiles for the mean and the standard deviation).

use super::quantization::find_sorted_grid_step;
use crate::geometry::Pose;
use crate::linalg::*;
use crate::ransac::config::{CONFIG, MIN_NOISE};
use crate::refine::pad_with_zeros;
use crate::simd::lanes::each;

/// The points from which the frame is estimated: its extent then has an error of about 7%.
const SUBSAMPLE_SIZE: usize = 48;

#[derive(Clone, Copy)]
pub struct NormalizedPoints<'a, const D: usize> {
    pub raw: &'a [[f64; D]],
    pub center: [f64; D],
    /// Half the largest extent.
    pub unit: f64,
    /// The extent along each axis, normalized: the largest is 2.
    pub extents: [f64; D],
    /// The step that each axis is rounded to, normalized; zero for a continuous one.
    pub grid_steps: [f64; D],
    /// [`Self::compute_aspect_ratio`] along the principal axes, or half of it for round data.
    pub principal_aspect_ratio: f64,
}

impl<'a, const D: usize> NormalizedPoints<'a, D> {
    pub fn new(raw: &'a [[f64; D]]) -> Self {
        let subsample = Subsample::new(raw);
        let (center, extents, unit) = subsample.compute_bounds();
        Self {
            raw,
            center,
            unit,
            extents: scale(extents, 1.0 / unit),
            principal_aspect_ratio: compute_principal_aspect_ratio(&subsample.points, center, unit),
            grid_steps: subsample
                .axes
                .map(|values| find_sorted_grid_step(&values) / unit),
        }
    }

    /// The `center` and the `unit` alone.
    pub fn measure_frame(raw: &[[f64; D]]) -> ([f64; D], f64) {
        let (center, _, unit) = Subsample::new(raw).compute_bounds();
        (center, unit)
    }

    /// The second largest extent over the largest.
    pub fn compute_aspect_ratio(&self) -> f64 {
        let mut extents = self.extents;
        extents.sort_unstable_by(f64::total_cmp);
        extents[D - 2] / 2.0
    }

    /// The finest step of any axis: zero unless all are rounded.
    pub fn get_grid_step(&self) -> f64 {
        self.grid_steps.into_iter().fold(f64::INFINITY, f64::min)
    }

    /// The spacing of the values that rounding allows a distance along the unit `normal` to take. A
    /// finely divided axis fills the gaps of a coarse one, if it extends over them.
    pub fn compute_residual_step(&self, normal: [f64; D]) -> f64 {
        let steps = each!(axis in D => normal[axis].abs() * self.grid_steps[axis]);
        let coarsest = steps.into_iter().fold(0.0, f64::max);
        (0..D)
            .filter(|&axis| normal[axis].abs() * self.extents[axis] >= coarsest)
            .fold(coarsest, |finest, axis| finest.min(steps[axis]))
    }

    /// The smallest distance from a line or plane that single precision resolves. It is finer in
    /// data with a short axis, whose coordinates are small.
    pub fn compute_min_noise(&self) -> f64 {
        let shortest = self.extents.into_iter().fold(2.0, f64::min) / 2.0;
        MIN_NOISE * (100.0 * shortest).clamp(0.01, 1.0)
    }

    #[inline(always)]
    pub fn get_normalized(&self, index: usize) -> [f64; D] {
        self.normalize(self.raw[index])
    }

    #[inline(always)]
    pub fn normalize(&self, point: [f64; D]) -> [f64; D] {
        scale(sub(point, self.center), 1.0 / self.unit)
    }

    pub fn denormalize(&self, normalized: [f64; D]) -> [f64; D] {
        add_scaled(self.center, self.unit, normalized)
    }
}

impl NormalizedPoints<'_, 3> {
    /// The pose on the caller's points that a pose on the normalized ones stands for.
    pub fn denormalize_pose(&self, pose: Pose) -> Pose {
        let translation = scale(pose.apply(self.normalize([0.0; 3])), self.unit);
        Pose {
            translation,
            ..pose
        }
    }

    /// The inverse of [`Self::denormalize_pose`].
    pub fn normalize_pose(&self, pose: Pose) -> Pose {
        let translation = scale(pose.apply(self.center), 1.0 / self.unit);
        Pose {
            translation,
            ..pose
        }
    }
}

impl NormalizedPoints<'_, 2> {
    pub fn normalized_from_raw(&self) -> Mat3 {
        let (gain, [x, y]) = (1.0 / self.unit, self.normalize([0.0; 2]));
        [[gain, 0.0, x], [0.0, gain, y], [0.0, 0.0, 1.0]]
    }

    pub fn raw_from_normalized(&self) -> Mat3 {
        let (gain, [x, y]) = (self.unit, self.center);
        [[gain, 0.0, x], [0.0, gain, y], [0.0, 0.0, 1.0]]
    }

    /// The probability that a random point is within `r` of a given one, over `r²`.
    pub fn compute_disc_alpha0(&self) -> f64 {
        std::f64::consts::PI / self.compute_area()
    }

    /// The probability that a random point is within `r` of the longest line, over `r`.
    pub fn compute_band_alpha0(&self) -> f64 {
        2.0 * dot(self.extents, self.extents).sqrt().max(2.0) / self.compute_area()
    }

    fn compute_area(&self) -> f64 {
        (self.extents[0] * self.extents[1]).max(1.0)
    }
}

/// Finite points without gross outliers, and their sorted coordinates.
struct Subsample<const D: usize> {
    points: Vec<[f64; D]>,
    axes: [Vec<f64>; D],
}

impl<const D: usize> Subsample<D> {
    fn new(raw: &[[f64; D]]) -> Self {
        let is_finite = |point: &&[f64; D]| point.iter().all(|value| value.abs() < 1e150);
        // Golden-ratio strides never align with the rows of a grid.
        let scattered = (0..4 * SUBSAMPLE_SIZE).map(|step| {
            &raw[(((step as u64 * 0x9e37_79b9) % (1 << 32) * raw.len() as u64) >> 32) as usize]
        });
        let mut points: Vec<[f64; D]> = Vec::with_capacity(SUBSAMPLE_SIZE);
        if raw.len() > SUBSAMPLE_SIZE {
            points.extend(scattered.filter(is_finite).take(SUBSAMPLE_SIZE));
        }
        // The subsample may hold one repeated point, in data that has others.
        if points.len() < SUBSAMPLE_SIZE || points.iter().all(|&point| point == points[0]) {
            points.clear();
            points.extend(raw.iter().filter(is_finite));
        }
        let mut axes = sort_axes(&points);
        if remove_gross_outliers(&mut points, &axes) {
            axes = sort_axes(&points);
        }
        Self { points, axes }
    }

    /// The center, the extents, and half the largest of them.
    fn compute_bounds(&self) -> ([f64; D], [f64; D], f64) {
        let (mut center, mut extents) = compute_trimmed_bounds(&self.axes, self.points.len() / 10);
        if extents == [0.0; D] {
            (center, extents) = compute_trimmed_bounds(&self.axes, 0);
        }
        let largest = extents.into_iter().fold(0.0, f64::max);
        (
            center,
            extents,
            if largest > 1e-150 { largest / 2.0 } else { 1.0 },
        )
    }
}

fn sort_axes<const D: usize>(points: &[[f64; D]]) -> [Vec<f64>; D] {
    // Its own inverse. Integers sort twice as fast as `total_cmp`, which converts at each comparison.
    let flip_negative = |bits: i64| bits ^ (bits >> 63 & i64::MAX);
    std::array::from_fn(|axis| {
        let to_key = |point: &[f64; D]| flip_negative(point[axis].to_bits().cast_signed());
        let mut keys: Vec<i64> = points.iter().map(to_key).collect();
        keys.sort_unstable();
        let to_value = |key| f64::from_bits(flip_negative(key).cast_unsigned());
        keys.into_iter().map(to_value).collect()
    })
}

/// Removes the points that are far from the median, relative to the median distance: sentinels, and
/// depths at the horizon. Returns whether there were any. `axes` are sorted.
fn remove_gross_outliers<const D: usize>(points: &mut Vec<[f64; D]>, axes: &[Vec<f64>; D]) -> bool {
    let count = points.len();
    if count < 4 {
        return false;
    }
    // A repeated value counts once, so that even a majority of one sentinel is not the median.
    let mut min_distinct_count = count;
    let median = axes.each_ref().map(|values| {
        let mut distinct = values.clone();
        distinct.dedup();
        min_distinct_count = min_distinct_count.min(distinct.len());
        distinct[distinct.len() / 2]
    });
    let compute_distance = |point: &[f64; D]| {
        sub(*point, median)
            .into_iter()
            .fold(0.0, |max, offset| offset.abs().max(max))
    };
    let iter_distances = || points.iter().map(compute_distance);
    let min_median = iter_distances().fold(0.0, f64::max) / CONFIG.gross_outlier_distance;
    // Too few are near enough to be the median of the distinct distances.
    if 4 * iter_distances()
        .filter(|&distance| distance < min_median)
        .count()
        < min_distinct_count
    {
        return false;
    }
    let mut distances: Vec<f64> = iter_distances()
        .filter(|&distance| distance > 0.0)
        .collect();
    distances.sort_unstable_by(f64::total_cmp);
    distances.dedup();
    let Some(median_distance) = distances.get(distances.len() / 2) else {
        return false;
    };
    points
        .retain(|point| compute_distance(point) <= CONFIG.gross_outlier_distance * median_distance);
    points.len() < count
}

/// The center and the extent of each sorted axis, as those of a uniform distribution of which the
/// `trimmed_count` lowest and highest values are ignored.
fn compute_trimmed_bounds<const D: usize>(
    axes: &[Vec<f64>; D],
    trimmed_count: usize,
) -> ([f64; D], [f64; D]) {
    let count = axes[0].len();
    if count < 2 {
        return (
            each!(axis in D => axes[axis].first().copied().unwrap_or(0.0)),
            [0.0; D],
        );
    }
    let bounds =
        each!(axis in D => [axes[axis][trimmed_count], axes[axis][count - 1 - trimmed_count]]);
    let extrapolation = (count + 1) as f64 / (count - 1 - 2 * trimmed_count) as f64;
    (
        bounds.map(|[low, high]| (low + high) / 2.0),
        bounds.map(|[low, high]| (high - low) * extrapolation),
    )
}

/// From the invariants of the covariance of `points`, which are near `center` within about `unit`.
fn compute_principal_aspect_ratio<const D: usize>(
    points: &[[f64; D]],
    center: [f64; D],
    unit: f64,
) -> f64 {
    // Flatter data is degenerate rather than elongated.
    const MIN_RATIO: f64 = 0.005;
    let (mut moments, mut sum): (Mat3, Vec3) = ([[0.0; 3]; 3], [0.0; 3]);
    for &point in points {
        let offset: Vec3 = pad_with_zeros(&scale(sub(point, center), 1.0 / unit));
        moments = each!(row in 3 => add_scaled(moments[row], offset[row], offset));
        sum = add(sum, offset);
    }
    let covariance =
        each!(row in 3 => add_scaled(moments[row], -sum[row] / points.len() as f64, sum));
    let compute_trace = |m: Mat3| m[0][0] + m[1][1] + m[2][2];
    (compute_trace(cofactors(covariance)).sqrt() / compute_trace(covariance)).max(MIN_RATIO)
}
