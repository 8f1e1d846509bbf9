//! Normalized cross-correlation and color similarity between a template region and the scene.

use fearless_simd::f32x16;

use super::affine::Affine;
use super::color_pyramid::{BATCH_SIZE, OpponentColorPyramid};
use super::template::Region;
use crate::image::{LANES, load};
use crate::simd::*;

/// The variance of image noise, with σ of about two gray levels.
const NOISE_VARIANCE: f32 = 6e-5;

/// The scene's colors at one block of warped samples, and the samples' weights.
#[derive(Clone, Default)]
#[repr(align(64))]
pub struct WarpedBlock {
    pub color: [[f32; LANES]; 3],
    pub weight: [f32; LANES],
}

#[derive(Clone, Copy)]
pub struct CorrelationStatistics {
    pub channels: usize,
    /// The fraction of the region that is inside the image.
    pub visible_fraction: f32,
    pub model_mean: [f32; 3],
    pub scene_mean: [f32; 3],
    pub model_variance: f32,
    /// The scene's contrast over the model's.
    pub gain: f32,
    /// Zero-mean normalized cross-correlation (ZNCC) over all channels.
    pub correlation: f32,
}

/// Samples the scene under `map` into `warped`, and correlates the first `channels` channels.
#[inline(always)]
pub fn correlate_region<S: Simd>(
    simd: S,
    region: &Region,
    scene: &OpponentColorPyramid,
    channels: usize,
    map: &Affine,
    warped: &mut Vec<WarpedBlock>,
) -> CorrelationStatistics {
    let sampler = scene.get_sampler(region.sigma * map.scale(), channels);
    if warped.len() < region.blocks.len() {
        warped.resize(region.blocks.len(), WarpedBlock::default());
    }
    let zero = f32x16::splat(simd, 0.0);
    let (mut model_sums, mut scene_sums) = ([zero; 3], [zero; 3]);
    let [
        mut count,
        mut model_squares,
        mut scene_squares,
        mut products,
    ] = [zero; 4];
    let mut samples = [[0.0; BATCH_SIZE * LANES]; 3];
    for (blocks, warped) in region
        .blocks
        .chunks(BATCH_SIZE)
        .zip(warped.chunks_mut(BATCH_SIZE))
    {
        sampler.read(
            simd,
            map,
            blocks.len(),
            #[inline(always)]
            |index| {
                (
                    load(simd, &blocks[index].x, 0),
                    load(simd, &blocks[index].y, 0),
                )
            },
            &mut samples,
        );
        for (index, (block, warped)) in blocks.iter().zip(warped).enumerate() {
            let inside =
                sampler.contains(simd, map, load(simd, &block.x, 0), load(simd, &block.y, 0));
            let weight = inside * load(simd, &block.weight, 0);
            weight.store_slice(&mut warped.weight);
            count += weight;
            for channel in 0..sampler.channels {
                let model = load(simd, &block.color[channel], 0) * weight;
                let scene = load(simd, &samples[channel], index * LANES) * weight;
                scene.store_slice(&mut warped.color[channel]);
                model_sums[channel] += model;
                scene_sums[channel] += scene;
                model_squares = model.mul_add(model, model_squares);
                scene_squares = scene.mul_add(scene, scene_squares);
                products = model.mul_add(scene, products);
            }
        }
    }
    let count = count.reduce_sum();
    let normalizer = 1.0 / count.max(1.0);
    let (mut model_mean, mut scene_mean) = ([0.0; 3], [0.0; 3]);
    let mut model_variance = model_squares.reduce_sum() * normalizer + NOISE_VARIANCE;
    let mut scene_variance = scene_squares.reduce_sum() * normalizer + NOISE_VARIANCE / 4.0;
    let mut covariance = products.reduce_sum() * normalizer;
    for channel in 0..sampler.channels {
        let (model, scene) = (
            model_sums[channel].reduce_sum() * normalizer,
            scene_sums[channel].reduce_sum() * normalizer,
        );
        (model_mean[channel], scene_mean[channel]) = (model, scene);
        model_variance -= model * model;
        scene_variance -= scene * scene;
        covariance -= model * scene;
    }
    CorrelationStatistics {
        channels: sampler.channels,
        visible_fraction: count / region.count.max(1.0),
        model_mean,
        scene_mean,
        model_variance,
        gain: (scene_variance / model_variance).sqrt(),
        correlation: covariance / (model_variance * scene_variance).sqrt(),
    }
}

/// Added to the luminance, since the hue of darker pixels is mostly noise.
const LUMINANCE_OFFSET: f32 = 0.12;
/// The squared saturation below which a color counts as gray.
const GRAY_SQUARED_SATURATION: f32 = 0.03;

/// The mean luminance-invariant similarity of the colors that [`correlate_region`] sampled: 1 for
/// equal colors, near 0 for a color against gray, and negative for opposite hues. The second value
/// scores gray against gray as 0, since that is common on background.
#[inline(always)]
pub fn compute_chroma_similarity<S: Simd>(
    simd: S,
    region: &Region,
    warped: &[WarpedBlock],
) -> [f32; 2] {
    let [mut chromatic, mut achromatic, mut count] = [f32x16::splat(simd, 0.0); 3];
    for (block, warped) in region.blocks.iter().zip(warped) {
        let (a, b) = (
            load_colors(simd, &block.color),
            load_colors(simd, &warped.color),
        );
        // Cross-multiplying by the luminances avoids two divisions.
        let (a_luminance, b_luminance) = (a[0] + LUMINANCE_OFFSET, b[0] + LUMINANCE_OFFSET);
        let (a1, a2, b1, b2) = (
            a[1] * b_luminance,
            a[2] * b_luminance,
            b[1] * a_luminance,
            b[2] * a_luminance,
        );
        let gray_term =
            a_luminance * b_luminance * a_luminance * b_luminance * GRAY_SQUARED_SATURATION;
        let weight = load(simd, &warped.weight, 0);
        let normalizer = weight / (a1 * a1 + a2 * a2 + b1 * b1 + b2 * b2 + gray_term);
        chromatic += (a1 * b1 + a2 * b2) * 2.0 * normalizer;
        achromatic += gray_term * normalizer;
        count += weight;
    }
    let (chromatic, count) = (chromatic.reduce_sum(), count.reduce_sum().max(1.0));
    [
        (chromatic + achromatic.reduce_sum()) / count,
        chromatic / count,
    ]
}

#[inline(always)]
fn load_colors<S: Simd>(simd: S, lanes: &[[f32; LANES]; 3]) -> [f32x16<S>; 3] {
    [
        load(simd, &lanes[0], 0),
        load(simd, &lanes[1], 0),
        load(simd, &lanes[2], 0),
    ]
}
