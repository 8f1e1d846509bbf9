//! A point with only two inliers.
//!
//! The engine's significance test finds no evidence in a minimal sample, but two observations have one
//! redundant equation: the epipolar constraint. This is the same a-contrario test on that.

use crate::error::Result;
use crate::models::{Point, Problem};
use crate::ransac::config::{MAX_STD_DEVS, MIN_NOISE};
use crate::ransac::{Estimator, Fit, Options, Status};
use crate::runtime::Context;

/// The fit of the pair that agrees best, if that is significant; otherwise the engine's `failed` one.
pub fn fit_best_pair(
    context: &Context,
    problem: Problem,
    model: &Point,
    options: &Options,
    mut failed: Fit,
) -> Result<Fit> {
    let may_be_sampled = |index: usize| options.sample_from.is_none_or(|mask| mask[index]);
    let given = (options.initial.filter(|_| options.keep_initial))
        .and_then(|values| model.normalize_model(values));
    let (table, indices) = model.load_points(0..problem.point_count());
    let (mut best, mut pair_count) = (None, 0);
    for second in 0..indices.len() {
        for first in 0..second {
            let pair = [first, second].map(|row| indices[row] as usize);
            if !pair.into_iter().all(may_be_sampled) {
                continue;
            }
            pair_count += 1;
            let parameters = given.unwrap_or_else(|| model.intersect_rays(pair));
            let residuals =
                model.compute_final_residuals(context, &table, &indices, &parameters, 0.0)?;
            // The distance of one pixel from the other's epipolar line, in views of equal scale.
            let distance = residuals[first] + residuals[second];
            if distance < best.map_or(f64::INFINITY, |(min_distance, _)| min_distance) {
                best = Some((distance, parameters));
            }
        }
    }
    if pair_count == 0 {
        return Ok(failed);
    }
    (failed.status, failed.confidence) = (Status::NoConsensus, 1.0);
    let Some((distance, parameters)) = best else {
        return Ok(failed);
    };
    let distance = distance.max(MIN_NOISE * model.get_unit());
    let initial = model.denormalize_model(&parameters);
    let is_finite = initial.iter().all(|value| value.is_finite());
    // The residuals of a point at infinity have no direction that the depth absorbs.
    let probability = match is_finite {
        true => model.compute_band_probability(distance),
        false => model.compute_disc_probability(distance),
    };
    let false_alarms = f64::from(pair_count) * probability;
    if false_alarms > options.max_false_alarms {
        failed.log10_false_alarms = failed.log10_false_alarms.min(false_alarms.log10());
        failed.inlier_count = failed.inlier_count.max(2);
        return Ok(failed);
    }
    if !is_finite {
        failed.status = Status::Degenerate;
        return Ok(failed);
    }
    let noise = distance / std::f64::consts::SQRT_2;
    let options = Options {
        threshold: options.threshold.or(Some(MAX_STD_DEVS * noise)),
        initial: Some(&initial),
        max_iterations: Some(0),
        max_false_alarms: f64::INFINITY,
        min_inliers: options.min_inliers.max(2),
        ..*options
    };
    Ok(Fit {
        log10_false_alarms: false_alarms.log10(),
        iterations: failed.iterations.max(pair_count as u64),
        confidence: 1.0,
        ..problem.fit(context, &options)?
    })
}
