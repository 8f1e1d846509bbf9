//! A deformation field by affine moving least squares (cf. Schaefer et al. 2006), here with a
//! finite weight kernel and regularized toward a global affine map.

use fearless_simd::f32x16;
use nalgebra::Matrix2;

use super::affine::{Affine, Vector};
use crate::image::{LANES, load};
use crate::simd::*;

/// The radius of the weight kernel in template pixels: during expansion, and during scoring.
const EXPANSION_RADIUS: f32 = 16.0;
const SCORING_RADIUS: f32 = 24.0;
/// The ridge penalty toward the base map's linear part, in squared pixels.
const REGULARIZATION: f32 = 40.0;

/// A global affine map plus a smooth correction that approximates the matches.
#[derive(Clone)]
pub struct DeformationField {
    pub base: Affine,
    level: Level,
    radius: f32,
    /// Per sixteen matches: x and y in the model, the offsets from the base map, the weights.
    blocks: Vec<[[f32; LANES]; 5]>,
}

impl DeformationField {
    pub fn new(level: Level, base: Affine, matches: impl Iterator<Item = [Vector; 2]>) -> Self {
        let mut blocks = Vec::new();
        for (index, [source, target]) in matches.enumerate() {
            blocks.resize(index / LANES + 1, [[0.0; LANES]; 5]);
            let offset = target - base.apply(source);
            let values = [source.x, source.y, offset.x, offset.y, 1.0];
            for (column, value) in blocks[index / LANES].iter_mut().zip(values) {
                column[index % LANES] = value;
            }
        }
        Self {
            base,
            level,
            radius: EXPANSION_RADIUS,
            blocks,
        }
    }

    /// The same matches with a wider kernel, which overfits accidental matches less.
    pub fn into_stiffened(self) -> Self {
        Self {
            radius: SCORING_RADIUS,
            ..self
        }
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    /// The affine map that fits the matches around `point`, and the sum of their weights, where a
    /// match at `point` itself weighs 1.
    pub fn fit_local_affine(&self, point: Vector) -> (Affine, f32) {
        let sums = dispatch!(self.level, simd => accumulate_weighted_moments(simd, &self.blocks, point, self.radius));
        let [weight, x, y, xx, xy, yy, u, v, ux, uy, vx, vy] = sums;
        if weight <= 0.0 {
            return (self.base, 0.0);
        }
        let (mean, offset) = (Vector::new(x, y) / weight, Vector::new(u, v) / weight);
        let source_covariance = Matrix2::new(xx, xy, xy, yy) / weight - mean * mean.transpose();
        let cross_covariance = Matrix2::new(ux, uy, vx, vy) / weight - offset * mean.transpose();
        let regularized =
            source_covariance + Matrix2::identity() * REGULARIZATION / weight.max(1.0);
        let linear_correction = cross_covariance * regularized.try_inverse().unwrap_or_default();
        let target = self.base.apply(point) + offset - linear_correction * mean;
        (
            Affine::from_correspondence(self.base.linear + linear_correction, point, target),
            weight,
        )
    }

    pub fn apply(&self, point: Vector) -> Vector {
        self.fit_local_affine(point).0.apply(point)
    }
}

#[simd]
fn accumulate_weighted_moments<S: Simd>(
    simd: S,
    blocks: &[[[f32; LANES]; 5]],
    point: Vector,
    radius: f32,
) -> [f32; 12] {
    let mut sums = [f32x16::splat(simd, 0.0); 12];
    for block in blocks {
        let (x, y) = (
            load(simd, &block[0], 0) - point[0],
            load(simd, &block[1], 0) - point[1],
        );
        let (u, v) = (load(simd, &block[2], 0), load(simd, &block[3], 0));
        let falloff = (x * x + y * y).mul_add(1.0 / (radius * radius), 1.0);
        let weight = load(simd, &block[4], 0) / (falloff * falloff * falloff);
        let (wx, wy) = (weight * x, weight * y);
        let terms = [
            weight,
            wx,
            wy,
            wx * x,
            wx * y,
            wy * y,
            weight * u,
            weight * v,
            wx * u,
            wy * u,
            wx * v,
            wy * v,
        ];
        for (sum, term) in sums.iter_mut().zip(terms) {
            *sum += term;
        }
    }
    let mut totals = [0.0; 12];
    for (out, sum) in totals.iter_mut().zip(sums) {
        *out = sum.reduce_sum();
    }
    totals
}
