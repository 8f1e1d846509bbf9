//! Inverse-compositional Lucas-Kanade alignment (Baker and Matthews 2004), with gain and bias
//! compensation.

use fearless_simd::f32x16;
use nalgebra::{Matrix2, Matrix6, Vector6};

use super::affine::{Affine, Vector};
use super::color_pyramid::OpponentColorPyramid;
use super::correlation::{
    CorrelationStatistics, WarpedBlock, compute_chroma_similarity, correlate_region,
};
use super::template::{Block, Region};
use crate::image::load;
use crate::simd::*;

/// Positions are divided by this many pixels, which equilibrates the six unknowns.
const POSITION_SCALE: f32 = 40.0;

/// Compares regions of one model view with one scene.
pub struct PatchAligner<'a> {
    pub scene: &'a OpponentColorPyramid,
    pub channels: usize,
    pub level: Level,
    warped: Vec<WarpedBlock>,
}

#[derive(Clone, Copy)]
pub struct PatchSimilarity {
    pub correlation: f32,
    /// The results of `compute_chroma_similarity`; 1 and 0 if either image is grayscale.
    pub color_similarity: f32,
    pub chromatic_similarity: f32,
    pub visible_fraction: f32,
    pub gain: f32,
}

impl<'a> PatchAligner<'a> {
    pub fn new(level: Level, scene: &'a OpponentColorPyramid, model_channels: usize) -> Self {
        Self {
            scene,
            channels: model_channels.min(scene.channels.len()),
            level,
            warped: Vec::new(),
        }
    }

    #[inline(always)]
    fn correlate<S: Simd>(
        &mut self,
        simd: S,
        region: &Region,
        map: &Affine,
    ) -> CorrelationStatistics {
        correlate_region(
            simd,
            region,
            self.scene,
            self.channels,
            map,
            &mut self.warped,
        )
    }

    pub fn compute_similarity(&mut self, region: &Region, map: &Affine) -> PatchSimilarity {
        dispatch!(self.level, simd => compute_similarity(simd, self, region, map))
    }

    /// Refines all six parameters of `map`. Cauchy weights suppress occluded samples.
    pub fn align_affine(
        &mut self,
        region: &Region,
        mut map: Affine,
        max_iterations: usize,
    ) -> Option<Affine> {
        for _ in 0..max_iterations {
            let (mut hessian, gradient) = dispatch!(self.level, simd => accumulate_affine_equations(simd, self, region, &map));
            let damping = 0.01 * hessian.trace() / 6.0;
            (0..6).for_each(|entry| hessian[(entry, entry)] += damping);
            let step = 1.3 * hessian.cholesky()?.solve(&gradient);
            let linear = Matrix2::identity()
                - Matrix2::new(step[1], step[2], step[4], step[5]) / POSITION_SCALE;
            let target = map.apply(region.center - Vector::new(step[0], step[3]));
            map = Affine::from_correspondence(map.linear * linear, region.center, target);
            if !map.has_anisotropy_below(4.0) {
                return None;
            }
            if step.norm() < 0.05 * region.sigma {
                break;
            }
        }
        Some(map)
    }

    /// Refines the translation of `map`, and returns the last correlation.
    pub fn align_translation(&mut self, region: &Region, map: &mut Affine) -> f32 {
        dispatch!(self.level, simd => align_translation(simd, self, region, map))
    }
}

#[simd]
fn compute_similarity<S: Simd>(
    simd: S,
    aligner: &mut PatchAligner,
    region: &Region,
    map: &Affine,
) -> PatchSimilarity {
    let statistics = aligner.correlate(simd, region, map);
    let [color_similarity, chromatic_similarity] = if aligner.channels == 3 {
        compute_chroma_similarity(simd, region, &aligner.warped)
    } else {
        [1.0, 0.0]
    };
    PatchSimilarity {
        correlation: statistics.correlation,
        color_similarity,
        chromatic_similarity,
        visible_fraction: statistics.visible_fraction,
        gain: statistics.gain,
    }
}

/// Summed over channels: the gradient products `[xx, xy, yy]`, the gradient times the residual `[x,
/// y]`, and the squared residual.
#[inline(always)]
fn compute_block_terms<S: Simd>(
    simd: S,
    block: &Block,
    warped: &WarpedBlock,
    statistics: &CorrelationStatistics,
) -> [f32x16<S>; 6] {
    let mut terms = [f32x16::splat(simd, 0.0); 6];
    for channel in 0..statistics.channels {
        let scene = load(simd, &warped.color[channel], 0) - statistics.scene_mean[channel];
        let model = load(simd, &block.color[channel], 0) - statistics.model_mean[channel];
        let residual = scene * (1.0 / statistics.gain) - model;
        let (x, y) = (
            load(simd, &block.gradient[channel][0], 0),
            load(simd, &block.gradient[channel][1], 0),
        );
        let factors = [
            (x, x),
            (x, y),
            (y, y),
            (x, residual),
            (y, residual),
            (residual, residual),
        ];
        for (term, (a, b)) in terms.iter_mut().zip(factors) {
            *term = a.mul_add(b, *term);
        }
    }
    terms
}

#[simd]
fn accumulate_affine_equations<S: Simd>(
    simd: S,
    aligner: &mut PatchAligner,
    region: &Region,
    map: &Affine,
) -> (Matrix6<f32>, Vector6<f32>) {
    let statistics = aligner.correlate(simd, region, map);
    let zero = f32x16::splat(simd, 0.0);
    let (mut moments, mut gradient_sums) = ([[zero; 6]; 3], [[zero; 3]; 2]);
    for (block, warped) in region.blocks.iter().zip(&aligner.warped) {
        let terms = compute_block_terms(simd, block, warped, &statistics);
        let weight =
            load(simd, &warped.weight, 0) / (terms[5] * (1.0 / statistics.model_variance) + 1.0);
        let x = (load(simd, &block.x, 0) - region.center[0]) * (1.0 / POSITION_SCALE);
        let y = (load(simd, &block.y, 0) - region.center[1]) * (1.0 / POSITION_SCALE);
        let (wx, wy) = (weight * x, weight * y);
        let monomials = [weight, wx, wy, wx * x, wx * y, wy * y];
        for (sums, term) in moments.iter_mut().zip(&terms) {
            for (sum, &monomial) in sums.iter_mut().zip(&monomials) {
                *sum = term.mul_add(monomial, *sum);
            }
        }
        for (sums, term) in gradient_sums.iter_mut().zip(&terms[3..]) {
            for (sum, &monomial) in sums.iter_mut().zip(&monomials) {
                *sum = term.mul_add(monomial, *sum);
            }
        }
    }
    let (mut totals, mut gradient) = ([0.0; 18], Vector6::zeros());
    for (out, &lanes) in totals.iter_mut().zip(moments.as_flattened()) {
        *out = lanes.reduce_sum();
    }
    for (out, &lanes) in gradient.iter_mut().zip(gradient_sums.as_flattened()) {
        *out = lanes.reduce_sum();
    }
    const MONOMIAL_INDICES: [[usize; 3]; 3] = [[0, 1, 2], [1, 3, 4], [2, 4, 5]];
    let entry = |row: usize, column: usize| {
        totals[6 * (row / 3 + column / 3) + MONOMIAL_INDICES[row % 3][column % 3]]
    };
    (Matrix6::from_fn(entry), gradient)
}

#[simd]
fn align_translation<S: Simd>(
    simd: S,
    aligner: &mut PatchAligner,
    region: &Region,
    map: &mut Affine,
) -> f32 {
    let mut correlation = 0.0;
    // Early termination: each iteration requires a higher correlation.
    for min_correlation in [0.0, 0.35, 0.5, 0.6] {
        let statistics = aligner.correlate(simd, region, map);
        correlation = if statistics.visible_fraction > 0.7 {
            statistics.correlation
        } else {
            0.0
        };
        if correlation <= min_correlation {
            break;
        }
        let mut sums = [f32x16::splat(simd, 0.0); 5];
        for (block, warped) in region.blocks.iter().zip(&aligner.warped) {
            for (sum, term) in
                sums.iter_mut()
                    .zip(compute_block_terms(simd, block, warped, &statistics))
            {
                *sum = term.mul_add(load(simd, &warped.weight, 0), *sum);
            }
        }
        let (xx, xy, yy) = (
            sums[0].reduce_sum(),
            sums[1].reduce_sum(),
            sums[2].reduce_sum(),
        );
        // Damping keeps the patch from drifting along a straight edge (the aperture problem).
        let damping = 0.03 * (xx + yy) + 1e-9;
        let (xx, yy, x, y) = (
            xx + damping,
            yy + damping,
            sums[3].reduce_sum(),
            sums[4].reduce_sum(),
        );
        let step = Vector::new(yy * x - xy * y, xx * y - xy * x) * (1.25 / (xx * yy - xy * xy));
        map.translation -= map.linear * step;
        if step.norm_squared() < 0.1 {
            break;
        }
    }
    correlation
}
