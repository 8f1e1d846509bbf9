//! Pyramidal Lucas-Kanade tracking (Lucas and Kanade 1981; Bouguet 2000), in the inverse
//! compositional form (Baker and Matthews 2004). It solves for a translation, and is invariant to
//! each window's intensity gain and offset (cf. Evangelidis and Psarakis 2008).

use std::hint::select_unpredictable;
use std::ops::Range;

use super::window::{Comparison, Window};
use crate::error::Result;
use crate::image::{Layer, Plane};
use crate::runtime::Context;
use crate::simd::*;

/// The σ of a window's Gaussian weights, relative to its size.
const SIGMA_PER_SIDE: f32 = 0.3;
const MAX_ITERATIONS: usize = 12;
/// The iteration stops at an update shorter than this, in pixels of its level.
const FINAL_TOLERANCE: f32 = 0.08;
const COARSE_TOLERANCE: f32 = 0.25;
/// Upper bounds on the relative residual. Uncorrelated windows give 2.
const MAX_FINAL_RESIDUAL: f32 = 0.8;
const MAX_COARSE_RESIDUAL: f32 = 1.5;
/// In pixels of a level. Longer steps would jump between the periods of a texture.
const MAX_STEP: f32 = 1.5;
/// A shorter step is not halved if the residual rises, since interpolation also changes that.
const MIN_SQUARED_BACKTRACKING_STEP: f32 = 0.3;
/// A level is skipped if a track's search radius is below this many of its pixels.
const MIN_SEARCH_RADIUS: f32 = 0.5;
/// A track restarts from its guess if the last level explained less than this fraction of the
/// current level's variance, and moved it by more than the distance below, in pixels of the level.
const MIN_EXPLAINED_FRACTION: f32 = 0.45;
const MIN_SQUARED_RESTART_DISTANCE: f32 = 2.0;
const MAX_RESTART_ITERATIONS: usize = 4;
/// A restart is preferred if it is a good match and about as good as the coarse estimate: within
/// a factor, plus the residual of a squared misalignment in pixels.
const MAX_RESTART_RESIDUAL: f32 = 0.2;
const RESTART_RESIDUAL_FACTOR: f32 = 1.3;
const RESTART_SQUARED_MISALIGNMENT: f32 = 0.1;
/// This many of the coarsest levels, but none below `MIN_SHARED_LEVEL`, are tracked once per cell.
const SHARED_LEVEL_COUNT: usize = 2;
const MIN_SHARED_LEVEL: usize = 2;
/// In pixels of the finest shared level.
const CELL_SIDE: f32 = 3.0;
const POINTS_PER_TASK: usize = 128;
/// The windows of this many points fit in the L1 cache.
const GROUP_SIZE: usize = 8;
const LOST: [f64; 2] = [f64::NAN; 2];

/// A point of the first image, and its search in the second.
#[derive(Clone, Copy)]
pub struct Track {
    source: [f64; 2],
    guess: [f64; 2],
    /// The expected distance from `guess` to the solution. Levels too coarse for it are skipped.
    search_radius: f32,
    /// The intensity variance that the alignment on the last level explains.
    explained_variance: f32,
    /// The largest final relative residual on a coarse level.
    pub coarse_residual: f32,
    /// The position in the second image, or NaN if tracking failed.
    pub target: [f64; 2],
    /// The displacement along the least constrained direction that would cause the final residual.
    pub uncertainty: f32,
    /// [`Window::compute_sharpness`] at `source`.
    pub sharpness: [f32; 4],
}

impl Track {
    pub fn new(source: [f64; 2], guess: [f64; 2], search_radius: f32) -> Self {
        Self {
            source,
            guess,
            search_radius,
            explained_variance: 0.0,
            coarse_residual: 0.0,
            target: guess,
            uncertainty: f32::INFINITY,
            sharpness: [f32::NAN; 4],
        }
    }

    #[inline(always)]
    fn is_searched_at(&self, step: f32) -> bool {
        self.search_radius >= MIN_SEARCH_RADIUS * step
    }
}

/// Searches the second image for each of `tracks`, from coarse to fine. `window_size` is odd.
pub fn track_points(
    context: &Context,
    [first, second]: [&[Layer]; 2],
    tracks: &mut [Track],
    window_size: usize,
) -> Result<()> {
    let mut sorted: Vec<&mut Track> = Vec::with_capacity(tracks.len());
    for track in tracks {
        if is_inside(&first[0].plane, track.source) && (track.guess[0] + track.guess[1]).is_finite()
        {
            sorted.push(track);
        } else {
            track.target = LOST;
        }
    }
    // Sorted by row for cache locality, after separating the tracks that skip all coarse levels.
    sorted.sort_by_cached_key(|track| {
        u32::from(track.is_searched_at(2.0)) << 31 | track.source[1] as u32
    });
    let shared_level = first
        .len()
        .saturating_sub(SHARED_LEVEL_COUNT)
        .max(MIN_SHARED_LEVEL);
    if shared_level < first.len() {
        track_cells(
            context,
            [first, second],
            shared_level,
            &mut sorted,
            window_size,
        )?;
    }
    track_on_levels(
        context,
        [first, second],
        0..shared_level.min(first.len()),
        &mut sorted,
        window_size,
    )
}

/// Tracks the levels from `finest_level` up once per grid cell, because the windows of a cell's
/// points almost coincide there. A point's result does not depend on the other points.
fn track_cells(
    context: &Context,
    layers: [&[Layer]; 2],
    finest_level: usize,
    tracks: &mut [&mut Track],
    window_size: usize,
) -> Result<()> {
    let step = layers[0][finest_level].step;
    let (cell_side, guess_step) = (f64::from(CELL_SIDE * step), f64::from(0.5 * step));
    let limits =
        [layers[0][0].plane.width, layers[0][0].plane.height].map(|side| side as f64 - 1.0);
    // Each key has the cell's row and column, and the quantized initial displacement.
    let mut members: Vec<([i32; 4], &mut Track)> = Vec::with_capacity(tracks.len());
    for track in tracks.iter_mut().filter(|track| track.is_searched_at(step)) {
        let [column, row] = track.source.map(|position| (position / cell_side) as i32);
        let [x, y] = [0, 1]
            .map(|axis| ((track.guess[axis] - track.source[axis]) / guess_step).round() as i32);
        members.push(([row, column, x, y], track));
    }
    members.sort_unstable_by_key(|member| member.0);
    let make_cell_track = |[row, column, x, y]: [i32; 4]| {
        let source = [0, 1]
            .map(|axis| ((f64::from([column, row][axis]) + 0.5) * cell_side).min(limits[axis]));
        let guess = [0, 1].map(|axis| source[axis] + f64::from([x, y][axis]) * guess_step);
        Track::new(source, guess, f32::INFINITY)
    };
    let mut groups: Vec<_> = members.chunk_by_mut(|a, b| a.0 == b.0).collect();
    let mut cells: Vec<Track> = groups
        .iter()
        .map(|group| make_cell_track(group[0].0))
        .collect();
    let mut references: Vec<&mut Track> = cells.iter_mut().collect();
    track_on_levels(
        context,
        layers,
        finest_level..layers[0].len(),
        &mut references,
        window_size,
    )?;
    for (group, cell) in groups.iter_mut().zip(&cells) {
        for (_, track) in group.iter_mut() {
            track.target =
                [0, 1].map(|axis| track.guess[axis] + cell.target[axis] - cell.guess[axis]);
            (track.explained_variance, track.coarse_residual) =
                (cell.explained_variance, cell.coarse_residual);
        }
    }
    Ok(())
}

fn track_on_levels(
    context: &Context,
    layers: [&[Layer]; 2],
    levels: Range<usize>,
    tracks: &mut [&mut Track],
    window_size: usize,
) -> Result<()> {
    context
        .serial_if(tracks.len() < 2 * POINTS_PER_TASK)
        .for_each(tracks.chunks_mut(POINTS_PER_TASK), |tracks| {
            dispatch!(context.level(), simd => track_coarse_to_fine(simd, layers, levels.clone(), window_size, tracks));
            Ok(())
        })
}

#[simd]
fn track_coarse_to_fine<S: Simd>(
    simd: S,
    [first, second]: [&[Layer]; 2],
    levels: Range<usize>,
    window_size: usize,
    tracks: &mut [&mut Track],
) {
    let count = GROUP_SIZE.min(tracks.len());
    let mut full_windows =
        vec![Window::new(simd, window_size, SIGMA_PER_SIDE * window_size as f32); count];
    let cropped_count = if levels.start + 1 < first.len() && levels.end > 1 {
        count
    } else {
        0
    };
    // Eight pixels for the default of eleven, which is one register of AVX2.
    let mut cropped_windows = vec![
        Window::new(
            simd,
            window_size - window_size / 4 - 1,
            SIGMA_PER_SIDE * window_size as f32
        );
        cropped_count
    ];
    for level in levels.rev() {
        let (source, target) = (&first[level], &second[level]);
        // Intermediate levels correct only about one pixel, so a smaller window suffices.
        let is_intermediate = level > 0 && level + 1 < first.len();
        let windows = if is_intermediate {
            &mut cropped_windows
        } else {
            &mut full_windows
        };
        for group in tracks.chunks_mut(GROUP_SIZE) {
            refine_on_level(simd, windows, source, target, level == 0, group);
        }
    }
}

/// The state of one Gauss-Newton descent, in pixels of its level.
#[derive(Clone, Copy)]
struct Descent {
    position: [f32; 2],
    step: [f32; 2],
    residual: f32,
}

impl Descent {
    #[inline(always)]
    fn new(position: [f32; 2]) -> Self {
        Self {
            position,
            step: [0.0; 2],
            residual: f32::INFINITY,
        }
    }
}

/// Refines a group of tracks on one level.
#[inline(always)]
fn refine_on_level<S: Simd>(
    simd: S,
    windows: &mut [Window<S>],
    source: &Layer,
    target: &Layer,
    is_finest: bool,
    tracks: &mut [&mut Track],
) {
    if !is_finest && !tracks.iter().any(|track| track.is_searched_at(target.step)) {
        return;
    }
    let mut descents = [Descent::new([0.0; 2]); GROUP_SIZE];
    let mut restarts = descents;
    let (mut active_mask, mut restart_mask) = (0u32, 0u32);
    for (index, (track, window)) in tracks.iter().zip(&mut *windows).enumerate() {
        if !is_finest && !track.is_searched_at(target.step) {
            continue;
        }
        let (position, guess) = (
            to_layer(target, track.target),
            to_layer(target, track.guess),
        );
        (descents[index], restarts[index]) = (Descent::new(position), Descent::new(guess));
        // The rows of a window are too far apart for the hardware prefetcher.
        window.prefetch(&target.plane, position);
        if let Some(next) = tracks.get(index + 1) {
            window.prefetch(&source.plane, to_layer(source, next.source));
        }
        if window.set_template(simd, &source.plane, to_layer(source, track.source)) {
            active_mask |= 1 << index;
            // Periodic texture leaves only noise and aliasing on coarser levels. Their estimate
            // then competes with a restart from the guess.
            let is_unsupported = track.explained_variance
                < MIN_EXPLAINED_FRACTION * window.get_variance()
                && compute_squared_distance(position, guess) > MIN_SQUARED_RESTART_DISTANCE;
            restart_mask |= u32::from(is_unsupported) << index;
        }
    }
    let tolerance = if is_finest {
        FINAL_TOLERANCE
    } else {
        COARSE_TOLERANCE
    };
    for (descents, mask, max_iterations) in [
        (&mut descents, active_mask, MAX_ITERATIONS),
        (&mut restarts, restart_mask, MAX_RESTART_ITERATIONS),
    ] {
        run_descents(
            simd,
            windows,
            &target.plane,
            tolerance,
            max_iterations,
            mask,
            descents,
        );
    }
    for (index, (track, window)) in tracks.iter_mut().zip(&*windows).enumerate() {
        let (descent, restart) = (descents[index], restarts[index]);
        // `min` replaces NaN by the largest possible residual.
        let is_restarted = restart_mask >> index & 1 == 1
            && restart.residual < MAX_RESTART_RESIDUAL.max(descent.residual)
            && restart.residual
                < RESTART_RESIDUAL_FACTOR * descent.residual.min(4.0)
                    + RESTART_SQUARED_MISALIGNMENT * window.compute_min_sharpness();
        let descent = if is_restarted { restart } else { descent };
        if !is_finest && active_mask >> index & 1 == 1 {
            track.coarse_residual = track.coarse_residual.max(descent.residual.min(4.0));
        }
        let position = target.to_image(descent.position).map(f64::from);
        if is_finest {
            let is_tracked =
                descent.residual < MAX_FINAL_RESIDUAL && is_inside(&target.plane, position);
            track.target = if is_tracked { position } else { LOST };
            if is_tracked {
                track.sharpness = window.compute_sharpness();
                track.uncertainty =
                    (descent.residual.max(0.0) / window.compute_min_sharpness()).sqrt();
            }
        } else if descent.residual < MAX_COARSE_RESIDUAL {
            // If a coarse level fails, the track keeps its previous estimate.
            track.target = position;
            track.explained_variance = (1.0 - descent.residual) * window.get_variance();
        }
    }
}

/// Runs the descents that `active_mask` selects. Their iterations are interleaved to hide the
/// latency of each one's dependent updates.
#[inline(always)]
fn run_descents<S: Simd>(
    simd: S,
    windows: &[Window<S>],
    plane: &Plane,
    tolerance: f32,
    max_iterations: usize,
    mut active_mask: u32,
    descents: &mut [Descent; GROUP_SIZE],
) {
    let mut comparisons = [Comparison::default(); GROUP_SIZE];
    for _ in 0..max_iterations {
        if active_mask == 0 {
            break;
        }
        for index in iterate_set_bits(active_mask) {
            comparisons[index] = windows[index].compare(simd, plane, descents[index].position);
        }
        for index in iterate_set_bits(active_mask) {
            let (descent, update) = (
                &mut descents[index],
                windows[index].compute_update(&comparisons[index]),
            );
            let ([x, y], [last_x, last_y]) = (update.translation, descent.step);
            // Central differences underestimate the gradient of fine texture, so steps overshoot.
            let has_overshot = update.relative_residual > descent.residual
                && last_x * last_x + last_y * last_y > MIN_SQUARED_BACKTRACKING_STEP;
            let [x, y] = if has_overshot {
                descent.step = [0.5 * last_x, 0.5 * last_y];
                [-0.5 * last_x, -0.5 * last_y]
            } else {
                let damping = select_unpredictable(x * last_x + y * last_y < 0.0, 0.6, 1.0);
                let squared_length = x * x + y * y;
                let factor = if squared_length > MAX_STEP * MAX_STEP {
                    damping * MAX_STEP / squared_length.sqrt()
                } else {
                    damping
                };
                descent.residual = update.relative_residual;
                descent.step = [factor * x, factor * y];
                descent.step
            };
            descent.position = [descent.position[0] + x, descent.position[1] + y];
            let is_moving = x * x + y * y >= tolerance * tolerance;
            active_mask ^= u32::from(!is_moving) << index;
        }
    }
}

#[inline(always)]
fn iterate_set_bits(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (mask != 0).then_some(mask.trailing_zeros() as usize % GROUP_SIZE);
        mask &= mask.wrapping_sub(1);
        index
    })
}

#[inline(always)]
fn compute_squared_distance(a: [f32; 2], b: [f32; 2]) -> f32 {
    (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)
}

#[inline(always)]
fn to_layer(layer: &Layer, point: [f64; 2]) -> [f32; 2] {
    [0, 1].map(|axis| (point[axis] as f32 - layer.origin[axis]) / layer.step)
}

#[inline(always)]
pub fn is_inside(plane: &Plane, [x, y]: [f64; 2]) -> bool {
    x >= -0.5 && y >= -0.5 && x <= plane.width as f64 - 0.5 && y <= plane.height as f64 - 0.5
}
