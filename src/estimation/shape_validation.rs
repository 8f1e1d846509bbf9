//! Whether the inliers of a cylinder or an ellipse are a curved surface, and determine its radius.

mod neighborhoods;
mod resolution;
mod significance;

use std::f64::consts::PI;

use super::flats::{compute_distance, fit_flat_to_subset, is_filled, select_points_off_flat};
use crate::error::Result;
use crate::linalg::{cholesky, dot, take};
use crate::models::{Problem, RADIUS_UNKNOWN, TRANSLATION_UNKNOWNS};
use crate::ransac::config::CONFIG;
use crate::ransac::{Fit, ModelProperties, Options, Status};
use crate::refine::{NormalEquations, Step};
use crate::runtime::Context;
use neighborhoods::measure_tangency;
use significance::compute_log10_false_alarms;

/// The inliers on which a shape is compared with flats. They measure a variance to about 10%.
pub const COMPARED_COUNT: usize = 256;
/// The comparison uses this fraction of them, since the others may be clutter on the surface.
const TRIMMED_FRACTION: f64 = 0.7;
/// A surface whose normals are within this angle of each other may be a bent flat, as
/// `CONFIG.max_bend_sine` describes, or two parallel ones.
const MAX_BEND_RADIANS: f64 = 7.0 * PI / 180.0;
/// The same if its residuals are systematic, as those of a road with its camber and sidewalks are,
/// or if it is among flats.
const MAX_UNEVEN_BEND_RADIANS: f64 = 30.0 * PI / 180.0;
/// Each flat that is compared needs this many inliers per unknown, or it could select its own noise.
const MIN_COUNT_PER_UNKNOWN: usize = 8;
const MAX_COMPARED_FLAT_COUNT: usize = 6;
/// The curvature must explain half of the flats' variance. A flat whose band is filled by an arc has
/// at least 4 times the variance of the noise.
const MAX_VARIANCE_RATIO: f64 = 2.0;
/// So many flats approximate a noisy arc within that ratio, so they must fit at least as well as it does.
const MIN_POLYGON_FLAT_COUNT: usize = 3;
/// Three standard errors of a variance of `COMPARED_COUNT` residuals.
const WEDGE_MARGIN: f64 = 0.7;
/// With a larger standard error, as a fraction of itself, a radius could as well be infinite: its
/// reciprocal is within three standard errors of zero.
const MAX_RADIUS_ERROR: f64 = 1.0 / 3.0;

/// A shape of fewer inlier radii than this is a surface only if the next inlier radius holds under
/// this fraction as many points. Gaussian noise leaves 0.01 there, and a filled volume 1.
const MAX_COARSE_RADIUS: f64 = 7.0;
const MAX_COARSE_SHELL_RATIO: f64 = 0.22;

/// The threshold, unless the caller's is far from the scale of the noise.
fn get_inlier_radius(fit: &Fit) -> f64 {
    fit.threshold.max(2.5 * fit.noise).min(5.0 * fit.noise)
}

/// The radius, or the semi-minor axis.
fn get_min_radius(problem: Problem, fit: &Fit) -> f64 {
    match problem.point_sets[0].dimensions {
        2 => fit.model[3],
        _ => fit.model[6],
    }
}

fn count_within(fit: &Fit, radius: f64) -> usize {
    let is_within = |&&residual: &&f64| residual <= radius;
    fit.residuals.iter().filter(is_within).count()
}

/// Like [`Fit::sample_inliers`], at a threshold of `radius`.
pub fn sample_within(fit: &Fit, radius: f64, max_count: usize) -> Vec<usize> {
    let widened = Fit {
        threshold: radius,
        inlier_count: count_within(fit, radius),
        ..fit.clone()
    };
    widened.sample_inliers(max_count)
}

/// Whether the points fill the shape's inside or its surroundings, rather than lie on its surface.
pub fn is_solid(problem: Problem, fit: &Fit) -> bool {
    let (min_radius, unit) = (get_min_radius(problem, fit), get_inlier_radius(fit));
    min_radius < CONFIG.degeneracy_std_devs * fit.noise
        || min_radius < MAX_COARSE_RADIUS * unit
            && count_within(fit, 2.0 * unit) as f64
                > (1.0 + MAX_COARSE_SHELL_RATIO) * count_within(fit, unit) as f64
}

/// Changes the status of an accepted `fit` if it fails. Returns the flats that explain it, if any do.
pub fn validate_shape(
    context: &Context,
    problem: Problem,
    options: &Options,
    max_radius: f64,
    fit: &mut Fit,
) -> Result<Vec<Fit>> {
    let estimator = &*problem.make_estimator()?;
    let parameters = estimator.normalize_model(&fit.model);
    let Some(parameters) = parameters.filter(|_| !is_solid(problem, fit)) else {
        fit.status = Status::Degenerate;
        return Ok(Vec::new());
    };
    let mut inliers = fit.sample_inliers(COMPARED_COUNT);
    let sampled_fraction = inliers.len() as f64 / fit.inlier_count as f64;
    let tangency = measure_tangency(problem, estimator, &parameters, fit, &inliers);
    // Where the shape crosses another surface, it has inliers at any curvature.
    if !tangency.is_crossing {
        inliers = tangency.inliers;
    }
    let rows = estimator.linearize_points(&parameters, &inliers);
    // A caller's limit states that a larger radius is a flat, and that a smaller one is not.
    let is_unbounded = max_radius.is_infinite();
    let max_bend = match tangency.has_systematic_errors {
        true => MAX_UNEVEN_BEND_RADIANS,
        false => MAX_BEND_RADIANS,
    };
    let may_be_bent = is_unbounded && measure_normal_spread(&rows) < max_bend;
    let flats = find_equivalent_flats(context, problem, fit, &inliers, may_be_bent)?;
    let properties = estimator.get_properties();
    let radius = parameters[properties.parameter_count - 1];
    if tangency.is_crossing
        || !flats.is_empty()
        || is_unbounded && !is_radius_bounded(&rows, radius, sampled_fraction)
    {
        fit.status = Status::Degenerate;
        return Ok(flats);
    }
    validate_significance(problem, &properties, options, fit);
    Ok(flats)
}

fn validate_significance(
    problem: Problem,
    properties: &ModelProperties,
    options: &Options,
    fit: &mut Fit,
) {
    let log10_false_alarms = compute_log10_false_alarms(problem, properties, fit);
    if log10_false_alarms > options.max_false_alarms.log10() {
        (fit.status, fit.log10_false_alarms) = (Status::NoConsensus, log10_false_alarms);
    }
}

/// Validates a shape that was found without the points on flats, among all points. Their exclusion
/// leaves edges and layers, which stand out only from the gaps, and the flats that are the most bent.
/// `inliers` are those on no flat.
pub fn validate_among_flats(
    context: &Context,
    problem: Problem,
    options: &Options,
    max_radius: f64,
    inliers: &[usize],
    fit: &mut Fit,
) -> Result<()> {
    let estimator = &*problem.make_estimator()?;
    let parameters = estimator.normalize_model(&fit.model);
    let parameters = parameters.expect("an accepted model has positive radii");
    let tangency = measure_tangency(problem, estimator, &parameters, fit, inliers);
    let is_bent_flat = || -> Result<bool> {
        let inliers = &tangency.inliers;
        let spread = measure_normal_spread(&estimator.linearize_points(&parameters, inliers));
        Ok(spread < MAX_BEND_RADIANS
            || spread < MAX_UNEVEN_BEND_RADIANS
                && !find_equivalent_flats(context, problem, fit, inliers, true)?.is_empty())
    };
    match tangency.is_crossing || max_radius.is_infinite() && is_bent_flat()? {
        true => fit.status = Status::Degenerate,
        false => validate_significance(problem, &estimator.get_properties(), options, fit),
    }
    Ok(())
}

/// The smallest angle that holds `TRIMMED_FRACTION` of the shape's unoriented normals.
fn measure_normal_spread(rows: &[(f64, Step)]) -> f64 {
    let [x, y] = TRANSLATION_UNKNOWNS;
    let mut angles: Vec<f64> = (rows.iter())
        .map(|(_, jacobian)| jacobian[y].atan2(jacobian[x]).rem_euclid(PI))
        .collect();
    angles.sort_unstable_by(f64::total_cmp);
    let (count, span) = (
        angles.len(),
        (TRIMMED_FRACTION * angles.len() as f64) as usize,
    );
    let get_angle = |index: usize| angles[index % count] + PI * (index / count) as f64;
    (0..count)
        .map(|first| get_angle(first + span) - get_angle(first))
        .fold(PI, f64::min)
}

pub fn accumulate_equations<'a>(rows: impl Iterator<Item = &'a (f64, Step)>) -> NormalEquations {
    let mut equations = NormalEquations::default();
    for (residual, jacobian) in rows {
        equations.add_residual::<5>(*residual, take(jacobian), 1.0);
    }
    equations
}

/// Whether the reciprocal of the normalized `radius` is significantly positive. `rows` are a fraction
/// of the inliers.
fn is_radius_bounded(rows: &[(f64, Step)], radius: f64, sampled_fraction: f64) -> bool {
    let equations = accumulate_equations(rows.iter());
    let mut selector = Step::default();
    selector[RADIUS_UNKNOWN] = 1.0;
    cholesky::solve(equations.information, selector, 5).is_some_and(|column| {
        let noise_variance = equations.weighted_squares / (rows.len() as f64 - 5.0).max(1.0);
        let std_dev = (noise_variance * column[RADIUS_UNKNOWN] * sampled_fraction).sqrt();
        // Refinement cannot pass a parabola, so a Gauss-Newton step may remain. That of a subset
        // also has the subset's error, which is scaled to that of all inliers.
        let step = -dot(column, equations.gradient) * sampled_fraction.sqrt();
        std_dev < MAX_RADIUS_ERROR * (radius - step.max(0.0))
    })
}

/// The mean of the smallest squares (least trimmed squares, Rousseeuw 1984), apart from the
/// `absorbed_count` that a fit can zero. Infinite if there are no others.
fn compute_trimmed_variance(residuals: &[f64], absorbed_count: usize) -> f64 {
    let mut squares: Vec<f64> = residuals.iter().map(|value| value * value).collect();
    squares.sort_unstable_by(f64::total_cmp);
    match (TRIMMED_FRACTION * squares.len().saturating_sub(absorbed_count) as f64).ceil() {
        0.0 => f64::INFINITY,
        count => {
            squares[..absorbed_count + count as usize]
                .iter()
                .sum::<f64>()
                / count
        }
    }
}

/// A few flats that fit the `inliers` of a shape as well as it does; otherwise none.
fn find_equivalent_flats(
    context: &Context,
    problem: Problem,
    shape: &Fit,
    inliers: &[usize],
    may_be_bent: bool,
) -> Result<Vec<Fit>> {
    let dimensions = problem.point_sets[0].dimensions;
    let shape_residuals: Vec<f64> = inliers.iter().map(|&i| shape.residuals[i]).collect();
    let shape_variance = compute_trimmed_variance(&shape_residuals, 5);
    // Half the threshold is two standard deviations, within which one flat cannot cross two.
    let threshold = shape.threshold / 2.0;
    let (mut max_ratio, threshold) = match may_be_bent {
        true => (
            CONFIG.max_bend_noise_ratio.powi(2),
            CONFIG.max_bend_noise_ratio * threshold,
        ),
        false => (MAX_VARIANCE_RATIO, threshold),
    };
    let max_count = inliers.len() / (MIN_COUNT_PER_UNKNOWN * dimensions);
    let mut residuals = vec![f64::INFINITY; inliers.len()];
    let (mut flats, mut uncovered) = (Vec::new(), inliers.to_vec());
    let mut is_last = false;
    for rank in 0..max_count.clamp(1, MAX_COMPARED_FLAT_COUNT) {
        let Some(flat) = fit_flat_to_subset(context, problem, &uncovered, threshold)? else {
            break;
        };
        let min_count = TRIMMED_FRACTION * inliers.len() as f64;
        // One ring does not determine a cylinder, but two do, unless they hardly turn.
        let is_surface = may_be_bent
            || rank == 0 && flat.inlier_count as f64 >= min_count
            || is_filled(problem, &uncovered, &flat);
        uncovered = select_points_off_flat(problem, &uncovered, &flat);
        if !is_surface {
            continue;
        }
        for (residual, &index) in residuals.iter_mut().zip(inliers) {
            *residual = residual.min(compute_distance(problem, &flat, index));
        }
        flats.push(flat);
        if flats.len() >= MIN_POLYGON_FLAT_COUNT && !may_be_bent {
            max_ratio = max_ratio.min(1.0);
        }
        let variance = compute_trimmed_variance(&residuals, dimensions * flats.len());
        if variance <= max_ratio * shape_variance && shape_variance.is_finite() {
            return Ok(flats);
        }
        if is_last {
            break;
        }
        // Once the flats cover the inliers, more would approximate any arc. But one more removes at
        // most 15/16 of an arc's excess variance, and all of a wedge's.
        let is_covered = |&&residual: &&f64| residual <= shape.threshold;
        if residuals.iter().filter(is_covered).count() as f64 >= min_count {
            let arc_ratio = 1.0 + (variance / shape_variance - 1.0) / 16.0;
            (is_last, max_ratio) = (true, max_ratio.min(WEDGE_MARGIN * arc_ratio));
        }
    }
    Ok(Vec::new())
}
