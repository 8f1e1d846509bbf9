//! A sampling pattern of 128 points on concentric rings, and intensity moments on it.

use std::f32::consts::TAU;
use std::sync::LazyLock;

use fearless_simd::f32x16;

use super::Region;
use crate::image::{LANES, Pyramid, load};
use crate::simd::*;

pub const POINT_COUNT: usize = 128;
/// The number of points on each ring, from the center outward.
const RING_SIZES: [usize; 6] = [4, 10, 18, 24, 32, 40];
/// The smoothing σ of the samples, relative to the region's radius.
const SMOOTHING_SIGMA: f32 = 0.085;

/// One value per point.
pub type PatternValues = [f32; POINT_COUNT];

/// The `u` and the `v` of each point. The pattern is symmetric under a rotation by 180°.
static PATTERN: LazyLock<[PatternValues; 2]> = LazyLock::new(|| {
    let points = RING_SIZES.iter().enumerate().flat_map(|(ring, &count)| {
        let radius = (ring as f32 + 0.6) / (RING_SIZES.len() as f32 - 0.4);
        (0..count).map(move |index| (radius, TAU * index as f32 / count as f32))
    });
    let mut pattern = [[0.0; POINT_COUNT]; 2];
    for (index, (radius, angle)) in points.enumerate() {
        (pattern[0][index], pattern[1][index]) = (radius * angle.cos(), radius * angle.sin());
    }
    pattern
});

/// Samples the intensity at each point of the pattern.
#[simd]
pub fn sample<S: Simd>(simd: S, pyramid: &Pyramid, region: &Region) -> PatternValues {
    let [us, vs] = &*PATTERN;
    let mut samples = [0.0; POINT_COUNT];
    pyramid.sampler(SMOOTHING_SIGMA * region.radius()).fill(
        simd,
        region.center,
        region.frame,
        #[inline(always)]
        |index| (load(simd, us, index), load(simd, vs, index)),
        &mut samples,
    );
    samples
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, first: &PatternValues, second: &PatternValues) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for index in (0..POINT_COUNT).step_by(LANES) {
        sum = load(simd, first, index).mul_add(load(simd, second, index), sum);
    }
    sum.reduce_sum()
}

/// Kernels whose [`dot`] with samples gives their moments 1, u, v, uu, uv, vv, uuu, ... under a
/// Gaussian window. Gram-Schmidt orthonormalization of the monomials gives Hermite
/// polynomials, so the moments are also the derivatives of the image blurred by that Gaussian.
pub struct MomentKernels(pub Vec<PatternValues>);

impl MomentKernels {
    /// Up to `order`; `sigma` is relative to the region's radius.
    pub fn new(order: i32, sigma: f32) -> Self {
        let [us, vs] = &*PATTERN;
        let mut window: PatternValues = std::array::from_fn(|index| {
            (-0.5 * (us[index].hypot(vs[index]) / sigma).powi(2)).exp()
        });
        let total: f32 = window.iter().sum();
        window = window.map(|weight| weight / total);
        let inner_product = |a: &PatternValues, b: &PatternValues| {
            (0..POINT_COUNT)
                .map(|index| window[index] * a[index] * b[index])
                .sum::<f32>()
        };
        let mut basis: Vec<PatternValues> = Vec::new();
        for (degree, v_power) in
            (0..=order).flat_map(|degree| (0..=degree).map(move |v_power| (degree, v_power)))
        {
            let mut next: PatternValues = std::array::from_fn(|index| {
                us[index].powi(degree - v_power) * vs[index].powi(v_power)
            });
            for earlier in &basis {
                let projection = inner_product(&next, earlier);
                next = std::array::from_fn(|index| next[index] - projection * earlier[index]);
            }
            let norm = inner_product(&next, &next).sqrt();
            basis.push(next.map(|value| value / norm));
        }
        let weighted = |polynomial: &PatternValues| {
            std::array::from_fn(|index| window[index] * polynomial[index])
        };
        Self(basis.iter().map(weighted).collect())
    }
}
