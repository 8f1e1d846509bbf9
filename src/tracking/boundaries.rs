//! Corrects or rejects tracks whose window may contain two motions, as at an occlusion boundary.
//!
//! Such a window has a high residual. Of four windows around the point, one usually lies on one
//! surface (cf. the shiftable windows of stereo matching, Fusiello et al. 1997, which select only the
//! best). The bounds minimize the tracks that are a pixel off in `benches/suites/tracking.py`, at an
//! unchanged recall on its optical flow pairs; its stereo pair confirms them.

use super::lucas_kanade::{Track, is_inside, track_points};
use crate::error::Result;
use crate::image::Layer;
use crate::linalg::{add, add_scaled, dot, scale, sub};
use crate::runtime::Context;

/// Of [`Track::uncertainty`]: tracks above the first are examined, and above the second rejected.
const MIN_UNCERTAINTY: f32 = 0.7;
const MAX_UNCERTAINTY: f32 = 1.3;
/// The bound for the best of a track's five windows.
const MAX_BEST_UNCERTAINTY: f32 = 1.0;
/// The windows that agree with the best one within this many pixels are averaged.
const MAX_DISAGREEMENT: f64 = 0.5;
/// With a correction of more pixels, either surface may be the point's.
const MAX_CORRECTION: f64 = 1.0;
const DIRECTIONS: [[f64; 2]; 4] = [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]];

/// Updates the `targets` of the points `sources`; a rejected one becomes NaN.
pub fn resolve_boundaries(
    context: &Context,
    layers: [&[Layer]; 2],
    sources: &[[f64; 2]],
    targets: &mut [[f64; 2]],
    uncertainties: &[f32],
    window_size: usize,
) -> Result<()> {
    // Three pixels for the default of eleven. The shifted windows then have one register of AVX2.
    let margin = window_size / 4 + 1;
    let offsets = DIRECTIONS.map(|direction| scale(direction, margin as f64));
    let (mut examined, mut shifted) = (Vec::new(), Vec::new());
    for ((&source, target), &uncertainty) in sources.iter().zip(targets).zip(uncertainties) {
        if uncertainty > MAX_UNCERTAINTY {
            *target = [f64::NAN; 2];
        } else if uncertainty > MIN_UNCERTAINTY {
            let shift = |offset| Track::new(add(source, offset), add(*target, offset), 0.0);
            shifted.extend(offsets.map(shift));
            examined.push((target, uncertainty));
        }
    }
    track_points(context, layers, &mut shifted, window_size - margin)?;
    for ((target, uncertainty), tracks) in examined.into_iter().zip(shifted.as_chunks::<4>().0) {
        let changes = std::array::from_fn(|i| sub(tracks[i].target, add(*target, offsets[i])));
        *target = compute_correction(uncertainty, changes, tracks.map(|track| track.uncertainty))
            .map(|correction| add(*target, correction))
            .filter(|&corrected| is_inside(&layers[1][0].plane, corrected))
            .unwrap_or([f64::NAN; 2]);
    }
    Ok(())
}

/// From the central window's uncertainty, and each shifted window's change of the position and its
/// uncertainty. `None` rejects the track.
fn compute_correction(
    central_uncertainty: f32,
    changes: [[f64; 2]; 4],
    uncertainties: [f32; 4],
) -> Option<[f64; 2]> {
    let best = (0..4).min_by(|&a, &b| uncertainties[a].total_cmp(&uncertainties[b]))?;
    if uncertainties[best].min(central_uncertainty) >= MAX_BEST_UNCERTAINTY {
        return None;
    }
    if uncertainties[best] >= central_uncertainty {
        return Some([0.0; 2]);
    }
    let (mut sum, mut total_weight) = ([0.0; 2], 0.0);
    for (change, uncertainty) in changes.into_iter().zip(uncertainties) {
        let difference = sub(change, changes[best]);
        if dot(difference, difference) < MAX_DISAGREEMENT.powi(2) {
            let weight = 1.0 / (f64::from(uncertainty).powi(4) + 1e-12);
            (sum, total_weight) = (add_scaled(sum, weight, change), total_weight + weight);
        }
    }
    let correction = scale(sum, 1.0 / total_weight);
    (dot(correction, correction) < MAX_CORRECTION.powi(2)).then_some(correction)
}
