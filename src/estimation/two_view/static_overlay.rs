//! Correspondences that do not move, in a small part of two views that do: a watermark, a timestamp,
//! or the vehicle that carries the camera. They are precise and coherent, so they outscore a larger
//! true structure, and every epipolar geometry with a small rotation there fits them as well.

use super::parallax::{assign_cells, gather_normalized_pixels};
use crate::error::Result;
use crate::linalg::{dot, sub};
use crate::models::Problem;
use crate::ransac::config::CONFIG;
use crate::ransac::data::finite::with_subset_options;
use crate::ransac::{Fit, Method, Options, Status};
use crate::runtime::Context;

/// The correspondences that are examined.
const SAMPLE_SIZE: usize = 64;
/// Cells per side of the grid in which the extent of a set of correspondences is measured.
const GRID_SIZE: usize = 6;

/// The cells of the first view that each set of correspondences occupies.
fn count_occupied_cells(problem: Problem, sets: [&[usize]; 2]) -> [u32; 2] {
    let cells = assign_cells(
        &gather_normalized_pixels(problem, 0, &sets.concat()),
        GRID_SIZE,
    );
    <[_; 2]>::from(cells.split_at(sets[0].len())).map(|cells| {
        cells
            .iter()
            .fold(0u64, |mask, cell| mask | 1 << cell)
            .count_ones()
    })
}

/// The fit of the moving correspondences, if `fit` rests on a static overlay and more of them have
/// a model, over a larger part of the view.
pub fn refit_without_overlay(
    context: &Context,
    problem: Problem,
    fit: &Fit,
    options: &Options,
) -> Result<Option<Fit>> {
    if fit.status != Status::Ok
        || options.method != Method::Auto
        || options.keep_initial
        || options.max_iterations == Some(0)
    {
        return Ok(None);
    }
    let [first, second] = [0, 1].map(|view| problem.get_points::<2>(view));
    let moves_beyond = |index: usize, distance: f64| {
        let displacement = sub(second[index], first[index]);
        dot(displacement, displacement) > distance * distance
    };
    let max_displacement = CONFIG.max_static_displacement * fit.threshold;
    let inliers = fit.sample_inliers(SAMPLE_SIZE);
    let overlay: Vec<usize> = (inliers.iter().copied())
        .filter(|&index| !moves_beyond(index, max_displacement))
        .collect();
    if (overlay.len() as f64) < CONFIG.min_overlay_fraction * inliers.len() as f64 {
        return Ok(None);
    }
    // Under a slow motion, displacements grow gradually from zero.
    let moving: Vec<usize> = (0..first.len())
        .filter(|&index| moves_beyond(index, max_displacement))
        .collect();
    let is_distinct =
        |&&index: &&usize| moves_beyond(index, CONFIG.min_overlay_contrast * max_displacement);
    let sample: Vec<usize> = (moving.iter().copied())
        .step_by(moving.len().div_ceil(SAMPLE_SIZE).max(1))
        .collect();
    let is_compact = |others: &[usize]| {
        let [overlay_cells, other_cells] = count_occupied_cells(problem, [&overlay, others]);
        f64::from(overlay_cells) <= CONFIG.max_overlay_extent * f64::from(other_cells)
    };
    if 2 * moving.iter().filter(is_distinct).count() <= moving.len() || !is_compact(&sample) {
        return Ok(None);
    }
    // The caller's `min_inliers` applies to the fit of all correspondences.
    let subset_options = &Options {
        min_inliers: 0,
        ..*options
    };
    let moving_fit = problem.with_subset(&moving, |subset| {
        with_subset_options(subset_options, &moving, |options| {
            subset.fit(context, options)
        })
    })?;
    let moving_inliers: Vec<usize> = (moving_fit.sample_inliers(SAMPLE_SIZE).into_iter())
        .map(|index| moving[index])
        .collect();
    if moving_fit.status != Status::Ok
        || moving_fit.inlier_count < first.len() - moving.len()
        || !is_compact(&moving_inliers)
    {
        return Ok(None);
    }
    // A refinement would bend the model toward the overlay again.
    let options = Options {
        initial: Some(&moving_fit.model),
        keep_initial: true,
        ..*options
    };
    Ok(Some(
        problem.fit(context, &options)?.with_search_of(&moving_fit),
    ))
}
