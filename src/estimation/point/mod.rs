//! One 3-D point from many views: the engine's fit, the special case of two inliers, and whether the
//! inliers determine the depth.

mod depth;
mod pair;

use std::collections::HashMap;

use super::estimate::{Estimate, Request};
use crate::error::Result;
use crate::linalg::{Vec3, sub};
use crate::models::{Point, PosedViews, Problem};
use crate::ransac::{Estimator, Options, Status};
use crate::runtime::Context;
use depth::DepthTest;
use pair::fit_best_pair;

/// Among more observations, two that agree are a minority, and expected by chance at subpixel error.
const MAX_PAIR_OBSERVATIONS: usize = 4;
/// The centers of cameras at rest are within this fraction of the extent of all centers.
const REST_RADIUS: f64 = 1.0 / 64.0;

pub fn estimate_point(
    context: &Context,
    problem: Problem,
    views: &PosedViews,
    options: &Options,
    request: Request,
) -> Result<Estimate> {
    let model = &Point::new(views, problem.get_points(0), problem.get_points(1));
    let validates = options.max_false_alarms.is_finite();
    let search = |options: &Options| -> Result<Estimate> {
        let mut fit = problem.fit(context, options)?;
        if matches!(fit.status, Status::TooFew | Status::NoConsensus)
            && problem.point_count() <= MAX_PAIR_OBSERVATIONS
            && validates
        {
            fit = fit_best_pair(context, problem, model, options, fit)?;
        }
        let mut is_degenerate = fit.status != Status::TooFew && !views.has_baseline();
        let mut covariance = None;
        if fit.status == Status::Ok && !is_degenerate {
            let test = DepthTest::new(model, views, &fit, options);
            is_degenerate = validates && !test.is_determined();
            covariance = (request.covariance && !is_degenerate).then(|| test.compute_covariance());
        }
        if is_degenerate {
            fit.reject(Status::Degenerate, problem.point_count());
        }
        Ok(Estimate {
            point_covariance: covariance,
            ..Estimate::new(problem.spec, fit)
        })
    };
    let deadline = options.compute_deadline();
    let estimate = search(options)?;
    // Where most views have one center, any depth fits them, and the search may end before it samples
    // the few that determine it (cf. QDEGSAC, Frahm and Pollefeys 2006).
    if estimate.fit.status == Status::Degenerate
        && let Some(mask) = select_distinct_centers(model, views, options)
    {
        let retry = search(&Options {
            sample_from: Some(&mask),
            ..options.with_deadline(deadline)
        })?;
        if retry.fit.status == Status::Ok {
            return Ok(retry);
        }
    }
    Ok(estimate)
}

/// A few observations from each cell of camera centers; `None` unless that leaves out most.
fn select_distinct_centers(
    model: &Point,
    views: &PosedViews,
    options: &Options,
) -> Option<Vec<bool>> {
    // Some of them may be outliers.
    const MAX_PER_CELL: usize = 4;
    let centers: Vec<Vec3> = (0..model.point_count())
        .map(|index| views.get_center(model.get_view(index)))
        .collect();
    let offsets = centers.iter().flat_map(|&center| sub(center, centers[0]));
    let cell_size = REST_RADIUS * offsets.map(f64::abs).fold(0.0, f64::max);
    let mut counts: HashMap<[i64; 3], usize> = HashMap::new();
    let is_selected = |index: usize| {
        options.sample_from.is_none_or(|mask| mask[index]) && {
            let cell =
                sub(centers[index], centers[0]).map(|value| (value / cell_size).round() as i64);
            let count = counts.entry(cell).or_default();
            *count += 1;
            *count <= MAX_PER_CELL
        }
    };
    let mask: Vec<bool> = (0..model.point_count()).map(is_selected).collect();
    let selected_count = mask.iter().filter(|&&bit| bit).count();
    (counts.len() > 1 && 2 * selected_count < mask.len()).then_some(mask)
}
