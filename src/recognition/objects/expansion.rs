//! Expansion and contraction (Ferrari, Tuytelaars and Van Gool 2006): matched patches predict their
//! neighbors' positions, and patches that are inconsistent with their neighbors are removed.

use super::affine::{Affine, Vector};
use super::color_pyramid::OpponentColorPyramid;
use super::deformation::DeformationField;
use super::patch_alignment::PatchAligner;
use super::seeds::fit_regularized_affine;
use super::template::ViewTemplate;
use crate::error::Result;
use crate::runtime::Context;

const MIN_CORRELATION: f32 = 0.7;
/// In template pixels: the maximum distance of a patch from its prediction and from the deformation
/// field, and the change of its prediction that triggers another alignment.
const MAX_DISPLACEMENT: f32 = 6.0;
const MAX_FIELD_RESIDUAL: f32 = 2.0;
const MIN_PREDICTION_CHANGE: f32 = 1.0;
/// The kernel weight of nearby matches, its own included, that a patch needs to be kept.
const MIN_WEIGHT_TO_KEEP: f32 = 1.7;
/// The kernel weight below which a prediction is too unreliable to try.
const MIN_WEIGHT_TO_PREDICT: f32 = 0.01;

pub struct Expansion {
    pub field: DeformationField,
    /// Each matched patch's center in the model view and in the scene.
    pub matches: Vec<[Vector; 2]>,
}

/// Alternates expansion and contraction from the initial `field`, until the matches stop growing.
pub fn expand_and_contract(
    context: &Context,
    aligner: &mut PatchAligner,
    template: &ViewTemplate,
    mut field: DeformationField,
    max_iterations: usize,
) -> Result<Expansion> {
    let patches = &template.patches;
    let mut positions: Vec<Option<Vector>> = vec![None; patches.len()];
    let mut last_predictions = vec![Vector::repeat(f32::INFINITY); patches.len()];
    let collect_matches = |positions: &[Option<Vector>]| -> Vec<[Vector; 2]> {
        let pairs = patches.iter().zip(positions);
        pairs
            .filter_map(|(patch, &target)| Some([patch.center, target?]))
            .collect()
    };
    let mut previous_count = 0;
    for _ in 0..max_iterations {
        for ((patch, position), last_prediction) in patches
            .iter()
            .zip(&mut positions)
            .zip(&mut last_predictions)
        {
            let (mut map, neighbor_weight) = field.fit_local_affine(patch.center);
            let (predicted, scale) = (map.apply(patch.center), map.scale());
            if !map.has_anisotropy_below(6.0) {
                *position = None;
            } else if (neighbor_weight >= MIN_WEIGHT_TO_PREDICT || field.is_empty())
                && (predicted - *last_prediction).norm() > MIN_PREDICTION_CHANGE * scale
            {
                *last_prediction = predicted;
                let is_correlated = aligner.align_translation(patch, &mut map) >= MIN_CORRELATION;
                let target = map.apply(patch.center);
                *position = (is_correlated
                    && (target - predicted).norm() < MAX_DISPLACEMENT * scale)
                    .then_some(target);
            }
        }
        context.check_cancelled()?;
        field = DeformationField::new(
            context.level(),
            field.base,
            collect_matches(&positions).into_iter(),
        );
        for (patch, position) in patches.iter().zip(&mut positions) {
            position.take_if(|target| {
                let (map, neighbor_weight) = field.fit_local_affine(patch.center);
                let residual = (map.apply(patch.center) - *target).norm();
                !(neighbor_weight >= MIN_WEIGHT_TO_KEEP
                    && residual <= MAX_FIELD_RESIDUAL * map.scale())
            });
        }
        let kept = collect_matches(&positions);
        let base = fit_regularized_affine(field.base, &kept, 20.0).unwrap_or(field.base);
        field = DeformationField::new(context.level(), base, kept.iter().copied());
        if kept.len() <= previous_count + previous_count / 100 {
            break;
        }
        previous_count = kept.len();
    }
    // Realigns each patch with the linear part of the final field, which is more accurate.
    for (patch, target) in patches.iter().zip(&mut positions) {
        if let Some(target) = target {
            let mut map = Affine::from_correspondence(
                field.fit_local_affine(patch.center).0.linear,
                patch.center,
                *target,
            );
            if aligner.align_translation(patch, &mut map) >= MIN_CORRELATION {
                *target = map.apply(patch.center);
            }
        }
    }
    let matches = collect_matches(&positions);
    let field = DeformationField::new(context.level(), field.base, matches.iter().copied())
        .into_stiffened();
    Ok(Expansion { field, matches })
}

/// Expands `matches` over the whole of `template`.
pub fn expand_matches(
    context: &Context,
    template: &ViewTemplate,
    scene: &OpponentColorPyramid,
    base: Affine,
    matches: &[[Vector; 2]],
) -> Result<Vec<[Vector; 2]>> {
    let mut aligner = PatchAligner::new(context.level(), scene, template.channels);
    let field = DeformationField::new(context.level(), base, matches.iter().copied());
    Ok(expand_and_contract(context, &mut aligner, template, field, 100)?.matches)
}
