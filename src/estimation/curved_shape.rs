//! Cylinders and ellipses among flats: planes in three dimensions, and lines in two.
//!
//! A flat is the limit of either shape, and it touches one of any size along a strip. A table then
//! has more inliers than the mug on it, so flats are found and excluded from the search.

use std::time::Instant;

use super::flats::{find_dominant_flat, select_points_off_flat};
use super::shape_validation::{
    COMPARED_COUNT, accumulate_equations, is_solid, sample_within, validate_among_flats,
    validate_shape,
};
use crate::error::Result;
use crate::linalg::{cholesky, dot, take};
use crate::models::{ModelSpec, Problem};
use crate::ransac::config::CONFIG;
use crate::ransac::data::dataset::Dataset;
use crate::ransac::data::finite::with_subset_options;
use crate::ransac::{Fit, Method, Options, Status};
use crate::runtime::Context;

/// Bound the time on scenes of many flats. A furnished room has about ten large ones.
const MAX_FLAT_COUNT: usize = 24;
const MAX_SEARCH_COUNT: usize = 10;
/// A shape with this fraction of its inliers on one flat may join that flat to something else.
const MAX_FLAT_FRACTION: f64 = 0.25;
/// A shape from a search without that flat replaces it with this many times its other inliers.
const MIN_REPLACEMENT_GAIN: f64 = 1.25;
/// The points of a refit.
const MAX_REFIT_COUNT: usize = 1024;
/// The inner RANSAC draws this many samples from the points within this many thresholds. If half
/// are inliers, four samples are clean.
const INNER_ITERATIONS: u64 = 128;
const INNER_RADIUS: f64 = 3.0;
/// An inlier with this multiple of the mean leverage may be clutter. The ends of an arc have up to 5.
const MAX_LEVERAGE_RATIO: f64 = 6.0;

/// [`Problem::fit`], without the flats if the model is a cylinder or an ellipse.
pub fn fit_among_flats(context: &Context, problem: Problem, options: &Options) -> Result<Fit> {
    let (&ModelSpec::Cylinder { radius_range } | &ModelSpec::Ellipse { radius_range }) =
        problem.spec
    else {
        return problem.fit(context, options);
    };
    let mut search = Search {
        context,
        problem,
        options,
        radius_range,
        deadline: options.compute_deadline(),
        remaining: (0..problem.point_count()).collect(),
        iterations: 0,
    };
    let mut fit = search.run()?;
    fit.iterations = search.iterations;
    if fit.status == Status::Ok {
        return Ok(fit);
    }
    if options.max_false_alarms.is_infinite() {
        return problem.fit(context, options);
    }
    let is_mostly_flat = 2 * search.remaining.len() < problem.point_count();
    // A significant shape that fails `min_inliers` keeps that reason.
    let is_significant = fit.log10_false_alarms <= options.max_false_alarms.log10();
    let status = match is_mostly_flat && !is_significant {
        true => Status::Degenerate,
        false => fit.status,
    };
    fit.reject(status, problem.point_count());
    Ok(fit)
}

struct Search<'a> {
    context: &'a Context<'a>,
    problem: Problem<'a>,
    options: &'a Options<'a>,
    radius_range: [f64; 2],
    deadline: Option<Instant>,
    /// The points that are on no flat so far.
    remaining: Vec<usize>,
    iterations: u64,
}

impl Search<'_> {
    /// Flats are excluded only when they interfere, since a piece of a noisy arc can pass for one.
    fn run(&mut self) -> Result<Fit> {
        let mut candidate: Option<Fit> = None;
        for search_count in 1.. {
            let (fit, equivalent_flats) = self.fit_remaining_points()?;
            let is_better = |candidate: &Fit| {
                self.count_remaining_inliers(&fit)
                    > MIN_REPLACEMENT_GAIN * self.count_remaining_inliers(candidate)
            };
            let is_last = search_count == MAX_SEARCH_COUNT || self.must_stop();
            if fit.status != Status::Ok {
                if is_last
                    || !self.exclude_interfering_flats(&equivalent_flats)?
                        && !self.exclude_false_shape(&fit)
                {
                    return Ok(candidate.unwrap_or(fit));
                }
            } else if let Some(candidate) = candidate.take_if(|candidate| !is_better(candidate)) {
                return Ok(candidate);
            } else {
                let count = self.count_remaining_inliers(&fit);
                let point_count = self.remaining.len();
                if is_last || !self.exclude_dominant_flat()? {
                    return Ok(fit);
                }
                // A flat with more points than the shape may have hidden a larger one.
                if ((point_count - self.remaining.len()) as f64) < count
                    && self.count_remaining_inliers(&fit) > (1.0 - MAX_FLAT_FRACTION) * count
                {
                    return Ok(fit);
                }
                candidate = Some(fit);
            }
        }
        unreachable!("the search number MAX_SEARCH_COUNT returns")
    }

    fn must_stop(&self) -> bool {
        self.options.keep_initial
            || (self.options.max_iterations).is_some_and(|max| self.iterations >= max)
            || (self.deadline).is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn count_remaining_inliers(&self, fit: &Fit) -> f64 {
        let is_inlier = |&&index: &&usize| fit.residuals[index] <= fit.threshold;
        self.remaining.iter().filter(is_inlier).count() as f64
    }

    /// Returns whether there is one.
    fn exclude_dominant_flat(&mut self) -> Result<bool> {
        let flat = find_dominant_flat(self.context, self.problem, &self.remaining, self.options)?;
        if let Some(flat) = &flat {
            self.remaining = select_points_off_flat(self.problem, &self.remaining, flat);
        }
        Ok(flat.is_some())
    }

    /// Excludes every dominant flat, or else `equivalent_flats`, which are less accurate away from
    /// their shape. Returns whether there are any.
    fn exclude_interfering_flats(&mut self, equivalent_flats: &[Fit]) -> Result<bool> {
        let mut count = 0;
        while count < MAX_FLAT_COUNT && !self.must_stop() && self.exclude_dominant_flat()? {
            count += 1;
        }
        for flat in equivalent_flats.iter().filter(|_| count == 0) {
            self.remaining = select_points_off_flat(self.problem, &self.remaining, flat);
        }
        Ok(count + equivalent_flats.len() > 0)
    }

    /// Excludes the inliers of a shape that is significant but no surface, so that the next search can
    /// find a smaller one. Returns whether `fit` is such a shape.
    fn exclude_false_shape(&mut self, fit: &Fit) -> bool {
        let is_false = fit.status == Status::Degenerate
            && !fit.model.is_empty()
            && !is_solid(self.problem, fit);
        if is_false {
            (self.remaining).retain(|&index| fit.residuals[index] > fit.threshold);
        }
        is_false
    }

    /// [`fit_and_compare`] on the remaining points. A fit with a model has the residuals of all points.
    fn fit_remaining_points(&mut self) -> Result<(Fit, Vec<Fit>)> {
        let (context, problem, remaining) = (self.context, self.problem, &self.remaining);
        let options = &limit_search(self.options, self.iterations, self.deadline);
        let compare = |problem: Problem, options: &Options| {
            fit_and_compare(context, problem, options, self.radius_range[1])
        };
        let is_complete = remaining.len() == problem.point_count();
        let (mut fit, flats) = match is_complete {
            true => compare(problem, options)?,
            false => problem.with_subset(remaining, |subset| {
                with_subset_options(options, remaining, |options| compare(subset, options))
            })?,
        };
        self.iterations += fit.iterations;
        if !fit.model.is_empty() && !is_complete {
            let inliers = fit.sample_inliers(COMPARED_COUNT);
            let inliers: Vec<usize> = inliers.iter().map(|&index| remaining[index]).collect();
            let estimator = &*problem.make_estimator()?;
            let parameters = estimator.normalize_model(&fit.model);
            let parameters = parameters.expect("an accepted model has positive radii");
            let dataset = Dataset::load(context, estimator)?;
            fit.residuals = dataset.compute_residuals(context, estimator, &parameters, 0.0)?;
            fit.update_inlier_count(None);
            if fit.status == Status::Ok {
                validate_among_flats(
                    context,
                    problem,
                    options,
                    self.radius_range[1],
                    &inliers,
                    &mut fit,
                )?;
            }
        }
        Ok((fit, flats))
    }
}

/// The engine's fit, validated. If it is degenerate because flats explain it, also those flats.
fn fit_and_compare(
    context: &Context,
    problem: Problem,
    options: &Options,
    max_radius: f64,
) -> Result<(Fit, Vec<Fit>)> {
    let deadline = options.compute_deadline();
    let mut fit = fit_surface(context, problem, options)?;
    if fit.status != Status::Ok {
        return Ok((fit, Vec::new()));
    }
    let is_coarse = is_solid(problem, &fit);
    let flats = validate_shape(context, problem, options, max_radius, &mut fit)?;
    if fit.status == Status::Ok || options.threshold.is_some() || options.keep_initial {
        return Ok((fit, flats));
    }
    // A cloud that is thin as a whole is one noisy shape, whose consensus ends the search early.
    let properties = problem.make_estimator()?.get_properties();
    let initial_threshold = properties.tuning.initial_threshold * properties.residual_unit;
    if !is_coarse && fit.noise < initial_threshold {
        return Ok((fit, flats));
    }
    let options = Options {
        threshold: Some(initial_threshold.min(CONFIG.finer_threshold * fit.noise)),
        ..limit_search(options, fit.iterations, deadline)
    };
    let (mut finer, finer_flats) = fit_and_compare(context, problem, &options, max_radius)?;
    finer.iterations += fit.iterations;
    if finer.status == Status::Ok {
        // That threshold only served the search.
        let options = Options {
            threshold: None,
            initial: Some(&finer.model),
            max_iterations: Some(0),
            ..options
        };
        let mut finer = (get_positions(problem).fit(context, &options)?).with_search_of(&finer);
        let flats = match finer.status {
            Status::Ok => validate_shape(context, problem, &options, max_radius, &mut finer)?,
            _ => finer_flats,
        };
        return Ok((finer, flats));
    }
    Ok((finer, finer_flats))
}

/// `options` for the rest of a search that has drawn `iterations` samples.
fn limit_search<'a>(
    options: &Options<'a>,
    iterations: u64,
    deadline: Option<Instant>,
) -> Options<'a> {
    Options {
        max_iterations: (options.max_iterations).map(|max| max.saturating_sub(iterations)),
        ..options.with_deadline(deadline)
    }
}

/// The threshold, the residuals and the significance of the model of `fit`, with its search's counts.
fn evaluate_model(
    context: &Context,
    problem: Problem,
    options: &Options,
    fit: &Fit,
) -> Result<Fit> {
    // Refinement fits all five unknowns to the positions, so the significance test must count samples
    // of five points rather than of two with normals.
    let positions = get_positions(problem);
    let options = Options {
        initial: Some(&fit.model),
        keep_initial: true,
        ..*options
    };
    Ok(positions.fit(context, &options)?.with_search_of(fit))
}

/// The engine's fit, or a better one near it.
fn fit_surface(context: &Context, problem: Problem, options: &Options) -> Result<Fit> {
    let mut fit = problem.fit(context, options)?;
    if fit.status == Status::Ok && problem.point_sets.len() == 2 {
        fit = evaluate_model(context, problem, options, &fit)?;
    }
    if fit.status != Status::Ok || options.keep_initial {
        return Ok(fit);
    }
    let refit = |fit: &Fit, indices: &[usize], refit_options: &Options, min_gain: f64| {
        let positions = get_positions(problem);
        let other = positions.with_subset(indices, |subset| subset.fit(context, refit_options))?;
        if other.status != Status::Ok {
            return Ok(None);
        }
        let other = evaluate_model(context, problem, options, &other.with_search_of(fit))?;
        let threshold = fit.threshold.min(other.threshold);
        let is_better = other.status == Status::Ok
            && other.compute_log_likelihood_ratio(fit, threshold, 1, 5) > min_gain;
        Result::Ok(is_better.then_some(other))
    };
    let common_options = Options {
        max_false_alarms: f64::INFINITY,
        seed: options.seed,
        ..Options::default()
    };
    // The search can end at a shape that fits one side of an object, above all with noisy normals.
    // An inner RANSAC (Chum et al. 2003) in the frame of the nearby points finds the rest.
    if options.method == Method::Auto && options.max_iterations != Some(0) {
        let inner_options = Options {
            threshold: options.threshold,
            confidence: 1.0,
            max_iterations: Some(INNER_ITERATIONS),
            ..common_options
        };
        let (indices, min_gain) = (
            sample_within(&fit, INNER_RADIUS * fit.threshold, MAX_REFIT_COUNT),
            CONFIG.max_ambiguity_log_ratio,
        );
        fit = refit(&fit, &indices, &inner_options, min_gain)?.unwrap_or(fit);
    }
    // The extension of an arc passes through clutter. Those few inliers decide the curvature, and
    // hold the refinement in a local minimum.
    if let Some(typical) = select_typical_inliers(problem, &fit)? {
        let refit_options = Options {
            initial: Some(&fit.model),
            threshold: Some(fit.threshold),
            max_iterations: Some(0),
            ..common_options
        };
        fit = refit(&fit, &typical, &refit_options, 0.0)?.unwrap_or(fit);
    }
    Ok(fit)
}

/// `problem` without normals.
fn get_positions(problem: Problem) -> Problem {
    Problem {
        point_sets: &problem.point_sets[..1],
        ..problem
    }
}

/// A sample of the inliers, without those of high leverage; `None` if there are none of those.
fn select_typical_inliers(problem: Problem, fit: &Fit) -> Result<Option<Vec<usize>>> {
    let estimator = problem.make_estimator()?;
    let Some(parameters) = estimator.normalize_model(&fit.model) else {
        return Ok(None);
    };
    let inliers = fit.sample_inliers(MAX_REFIT_COUNT);
    let rows = estimator.linearize_points(&parameters, &inliers);
    let mut typical: Vec<usize> = (0..inliers.len()).collect();
    // Each removal exposes the points that the removed ones had masked.
    for _ in 0..4 {
        let equations = accumulate_equations(typical.iter().map(|&index| &rows[index]));
        let information: [[f64; 5]; 5] = std::array::from_fn(|i| take(&equations.information[i]));
        let count = typical.len();
        typical.retain(|&index| {
            let jacobian = take(&rows[index].1);
            cholesky::solve(information, jacobian, 5).is_none_or(|solution| {
                dot(solution, jacobian) <= MAX_LEVERAGE_RATIO * 5.0 / count as f64
            })
        });
        if typical.len() == count {
            break;
        }
    }
    Ok((typical.len() < inliers.len())
        .then(|| typical.iter().map(|&index| inliers[index]).collect()))
}
