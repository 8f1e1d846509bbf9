//! The detection score of an expanded hypothesis.
//!
//! Correlation is evaluated under the smoothed deformation field, because independently aligned
//! patches reach high correlation on background.

use fearless_simd::f32x16;
use nalgebra::Matrix2;

use super::affine::{Affine, Vector};
use super::color_pyramid::{BATCH_SIZE, ColorSampler};
use super::deformation::DeformationField;
use super::patch_alignment::PatchAligner;
use super::template::ViewTemplate;
use crate::image::{LANES, lane_indices, load};
use crate::simd::*;

/// A patch scores 0 below the first correlation, and saturates at the second.
const CORRELATION_RANGE: [f32; 2] = [0.4, 0.95];
/// The width of the Gaussian weight on a patch's log gain, relative to the view's mean.
const LOG_GAIN_TOLERANCE: f32 = 0.7;
/// The score of one consistent feature match.
const FEATURE_MATCH_SCORE: f32 = 2.0;
/// The score is reduced below this matched fraction of the texture, as for a shared logo.
const FULL_COVERAGE: f32 = 0.45;

/// The scene position and the score of each patch that correlates. The score is twice the mutual
/// information of two Gaussian variables with the patch's correlation, weighted by texture and
/// color.
pub fn score_patches(
    aligner: &mut PatchAligner,
    template: &ViewTemplate,
    field: &DeformationField,
    feature_match_count: usize,
) -> Vec<(Vector, f32)> {
    let mutual_information = |correlation: f32| -(1.0 - correlation * correlation).ln();
    let (mut patches, mut visible_weight, mut matched_weight) = (Vec::new(), 0.0, 0.0);
    for patch in &template.patches {
        let map = field.fit_local_affine(patch.center).0;
        let similarity = aligner.compute_similarity(patch, &map);
        if similarity.visible_fraction < 0.7 {
            continue;
        }
        let weight = patch.cornerness * patch.count / 64.0;
        visible_weight += weight;
        if similarity.correlation > CORRELATION_RANGE[0] && map.has_anisotropy_below(6.0) {
            matched_weight += if similarity.correlation > 0.6 {
                weight
            } else {
                0.0
            };
            let information = mutual_information(similarity.correlation.min(CORRELATION_RANGE[1]))
                - mutual_information(CORRELATION_RANGE[0]);
            patches.push((
                map.apply(patch.center),
                weight * information * similarity.color_similarity.max(0.0),
                similarity.gain.ln(),
            ));
        }
    }
    let sum =
        |patches: &[(Vector, f32, f32)]| patches.iter().map(|patch| patch.1).sum::<f32>().max(1e-6);
    let mean_gain = patches.iter().map(|patch| patch.1 * patch.2).sum::<f32>() / sum(&patches);
    for (_, score, log_gain) in &mut patches {
        *score *= (-((*log_gain - mean_gain) / LOG_GAIN_TOLERANCE).powi(2)).exp();
    }
    let chromatic_similarity = aligner
        .compute_similarity(&template.grids[1], &field.base)
        .chromatic_similarity;
    let factor = (1.0 + FEATURE_MATCH_SCORE * feature_match_count as f32 / sum(&patches)).min(4.0)
        * (matched_weight / (FULL_COVERAGE * visible_weight + 1e-6)).min(1.0)
        * (0.45 + 1.5 * chromatic_similarity).clamp(0.3, 1.0)
        * measure_contour_support(aligner, template, field);
    patches
        .into_iter()
        .map(|(position, score, _)| (position, score * factor))
        .collect()
}

/// The fraction of the contour that lies on a scene edge; about 0.3 on background.
fn measure_contour_support(
    aligner: &PatchAligner,
    template: &ViewTemplate,
    field: &DeformationField,
) -> f32 {
    let contour = &template.contour;
    let mut sum = 0.0;
    for (index, &point) in contour.iter().enumerate() {
        let along = contour[(index + 1) % contour.len()]
            - contour[(index + contour.len() - 1) % contour.len()];
        let along = along.try_normalize(0.0).unwrap_or_default();
        let map = field.fit_local_affine(point).0;
        let contour_frame = Affine {
            linear: map.linear * Matrix2::new(along.y, along.x, -along.x, along.y),
            translation: map.apply(point),
        };
        let sampler = aligner
            .scene
            .get_sampler(1.2 * map.scale(), aligner.channels);
        sum +=
            dispatch!(aligner.level, simd => measure_edge_support(simd, &sampler, &contour_frame));
    }
    sum / contour.len().max(1) as f32
}

/// The fraction of gradient energy along `map`'s x axis, maximized near its origin.
#[simd]
fn measure_edge_support<S: Simd>(simd: S, sampler: &ColorSampler, map: &Affine) -> f32 {
    let zero = f32x16::splat(simd, 0.0);
    let x = (lane_indices(simd) - 7.5) * 1.5;
    const STEPS: [(f32, f32); BATCH_SIZE] = [(1.5, 0.0), (-1.5, 0.0), (0.0, 2.0), (0.0, -2.0)];
    let mut samples = [[0.0; BATCH_SIZE * LANES]; 3];
    sampler.read(
        simd,
        map,
        BATCH_SIZE,
        #[inline(always)]
        |index| (x + STEPS[index].0, zero + STEPS[index].1),
        &mut samples,
    );
    let mut energies = [zero; 2];
    for channel in &samples {
        let across = (load(simd, channel, 0) - load(simd, channel, LANES)) * (1.0 / 3.0);
        let along = (load(simd, channel, 2 * LANES) - load(simd, channel, 3 * LANES)) * 0.25;
        energies = [
            across.mul_add(across, energies[0]),
            along.mul_add(along, energies[1]),
        ];
    }
    let inside = sampler.contains(simd, map, x, zero);
    let orientation_agreement = energies[0] / (energies[0] + energies[1] * 8.0 + 3e-4);
    let proximity = (x * x * (-1.0 / 108.0) + 1.0).max(0.0);
    // Samples outside the image get the background value.
    let support =
        inside * orientation_agreement * proximity * proximity * proximity + (-inside + 1.0) * 0.3;
    let support: [f32; LANES] = support.to_array();
    support.into_iter().fold(0.0, f32::max)
}
