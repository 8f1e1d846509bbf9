//! Blob detection by scale-space extrema of the difference of Gaussians (Lowe 2004) or of the
//! determinant of the Hessian (Lindeberg 1998).
//!
//! Unlike in Lowe's detector, extrema are ranked instead of thresholded on contrast, and the
//! subpixel refinement takes a single step.

use std::ops::Range;

use super::Region;
use super::extrema::{
    Quadratic, RowWindow, find_marked_columns, is_local_max, is_local_min, scan_bands,
};
use super::select::Candidates;
use crate::error::Result;
use crate::image::{LANES, Layer, Plane, Pyramid, load, load_register};
use crate::runtime::Context;
use crate::simd::*;

/// The ratio of a region's radius to the scale of its blob.
pub const RADIUS_PER_SIGMA: f32 = 7.0;
const LAYERS_PER_OCTAVE: usize = 3;
/// The σ of an octave's first layer, in its own pixels.
const OCTAVE_SIGMA: f32 = 1.4;
/// Extra layers in the first octave, for the scales that would otherwise need an upsampled image.
const EXTRA_FINE_LAYERS: usize = 2;
/// An extremum with a larger ratio of principal curvatures is rejected as an edge response.
const MAX_CURVATURE_RATIO: f32 = 20.0;
/// Scales the response of a spatial-only extremum, so that it ranks below the scale-space extrema.
const SPATIAL_ONLY_WEIGHT: f32 = 1e-3;
const BORDER: usize = 3;
/// The minimum response, as a fraction of the image's intensity range.
const MIN_RESPONSE: f32 = 3e-5;

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    DifferenceOfGaussians,
    /// The signed square root of the Hessian's determinant.
    Hessian,
}

/// Returns the blobs and the scale space of an image. If the first octave has fewer than
/// `max_count` blobs, as in a blurred image, its spatial-only extrema are added.
pub fn detect(
    context: &Context,
    image: Layer,
    operator: Operator,
    max_count: usize,
) -> Result<(Candidates, Pyramid)> {
    let ratio = (1.0 / LAYERS_PER_OCTAVE as f32).exp2();

    let mut extra_fine_layers = EXTRA_FINE_LAYERS;
    let first_sigma = OCTAVE_SIGMA * image.step / ratio.powi(extra_fine_layers as i32);
    let mut base = image.blurred_to(context, first_sigma)?;
    drop(image);
    let (mut blobs, mut pyramid_layers) = (Vec::new(), Vec::new());
    loop {
        let searched_count = LAYERS_PER_OCTAVE + std::mem::take(&mut extra_fine_layers);
        let extra = usize::from(operator == Operator::DifferenceOfGaussians);
        let mut layers = vec![base];
        for index in 0..=searched_count + extra {
            layers.push(layers[index].blurred_to(context, layers[index].sigma * ratio)?);
        }
        let octave = Octave {
            layers: &layers,
            operator,
            response_count: searched_count + 2,
            spatial_only: false,
        };
        blobs.append(&mut octave.scan(context)?);
        // The first octave holds most of the blobs.
        if pyramid_layers.is_empty() && blobs.iter().map(Vec::len).sum::<usize>() < max_count {
            blobs.append(
                &mut Octave {
                    spatial_only: true,
                    ..octave
                }
                .scan(context)?,
            );
        }
        let last = &layers[searched_count];
        let next = last.can_shrink(2.0).then(|| last.resized(context, 2.0));
        let duplicate_count = usize::from(!pyramid_layers.is_empty());
        pyramid_layers.extend(
            layers
                .into_iter()
                .take(searched_count + 1)
                .skip(duplicate_count),
        );
        match next {
            Some(next) => base = next?,
            None => {
                return Ok((
                    blobs,
                    Pyramid {
                        layers: pyramid_layers,
                    },
                ));
            }
        }
    }
}

struct Octave<'a> {
    layers: &'a [Layer],
    operator: Operator,
    /// The number of response layers; all but the first and last are searched.
    response_count: usize,
    /// Whether to detect the spatial extrema that are not extrema over scale.
    spatial_only: bool,
}

impl Octave<'_> {
    fn scan(&self, context: &Context) -> Result<Candidates> {
        let plane = &self.layers[0].plane;
        scan_bands(
            context,
            plane,
            BORDER,
            3 * self.response_count,
            |rows, ring_buffers, blobs| {
                dispatch!(context.level(), simd => scan_band(simd, self, rows, ring_buffers, blobs));
            },
        )
    }

    /// Computes row `y` of the response at one scale.
    #[inline(always)]
    fn compute_response_row<S: Simd>(&self, simd: S, scale: usize, y: usize, out: &mut [f32]) {
        let layer = &self.layers[scale];
        let current = layer.plane.row(y);
        if self.operator == Operator::DifferenceOfGaussians {
            let coarser = self.layers[scale + 1].plane.row(y);
            for x in (0..layer.plane.width).step_by(LANES) {
                (load(simd, coarser, x) - load(simd, current, x))
                    .store_slice(&mut out[x..x + LANES]);
            }
            return;
        }
        let (above, below) = (layer.plane.row(y - 1), layer.plane.row(y + 1));
        let normalizer = (layer.sigma / layer.step).powi(4);
        for x in (1..layer.plane.width - 1).step_by(LANES) {
            let twice_center = load(simd, current, x) * 2.0;
            let xx = load(simd, current, x - 1) + load(simd, current, x + 1) - twice_center;
            let yy = load(simd, above, x) + load(simd, below, x) - twice_center;
            let main_diagonal = load(simd, above, x - 1) + load(simd, below, x + 1);
            let anti_diagonal = load(simd, above, x + 1) + load(simd, below, x - 1);
            let xy = (main_diagonal - anti_diagonal) * 0.25;
            let determinant = (xx * yy - xy * xy) * normalizer;
            let root = determinant.abs().sqrt().copysign(determinant);
            root.store_slice(&mut out[x..x + LANES]);
        }
    }

    /// Refines position and scale by a quadratic fit (Brown and Lowe 2002). Returns `None` for an
    /// edge response or an offset of 1.5 pixels or more.
    #[inline(always)]
    fn refine(
        &self,
        [finer, current, coarser]: [RowWindow; 3],
        scale: usize,
        x: usize,
        y: usize,
    ) -> Option<Region> {
        let fit = Quadratic::fit(current, x);
        let trace = fit.hessian[0] + fit.hessian[2];

        if trace * trace * MAX_CURVATURE_RATIO
            >= fit.determinant() * (MAX_CURVATURE_RATIO + 1.0).powi(2)
        {
            return None;
        }
        let (finer, coarser) = (Quadratic::fit(finer, x), Quadratic::fit(coarser, x));
        let dot = |a: [f32; 2], b: [f32; 2]| a[0] * b[0] + a[1] * b[1];
        let mixed_derivative =
            [0, 1].map(|axis| 0.5 * (coarser.gradient[axis] - finer.gradient[axis]));
        // The spatial offset is `base_offset + scale_offset * offset_per_scale`. Substituting it
        // leaves a parabola in `scale_offset`.
        let (base_offset, offset_per_scale) = (
            fit.solve_newton_step(fit.gradient),
            fit.solve_newton_step(mixed_derivative),
        );
        let scale_derivative =
            0.5 * (coarser.value - finer.value) + dot(mixed_derivative, base_offset);
        let curvature =
            coarser.value + finer.value - 2.0 * fit.value + dot(mixed_derivative, offset_per_scale);
        let scale_offset = match curvature * fit.value < 0.0 && !self.spatial_only {
            true => (-scale_derivative / curvature).clamp(-1.0, 1.0),
            false => 0.0,
        };
        // The Hessian varies with scale, so the position is solved again at the refined scale.
        let interpolated = fit.lerp(
            if scale_offset < 0.0 { &finer } else { &coarser },
            scale_offset.abs(),
        );
        let [dx, dy] = interpolated.solve_newton_step(interpolated.gradient);
        if !(dx.abs() < 1.5 && dy.abs() < 1.5) {
            return None;
        }
        let peak =
            fit.value + 0.5 * (dot(fit.gradient, base_offset) + scale_derivative * scale_offset);
        let layer = &self.layers[scale];
        let sigma = layer.sigma * (scale_offset / LAYERS_PER_OCTAVE as f32).exp2();
        let center = layer.to_image([x as f32 + dx, y as f32 + dy]);
        // Large blobs are more repeatable under blur and zoom, so the response is weighted by √σ.
        let response = peak.abs()
            * sigma.sqrt()
            * if self.spatial_only {
                SPATIAL_ONLY_WEIGHT
            } else {
                1.0
            };
        Some(Region::upright(center, RADIUS_PER_SIGMA * sigma, response))
    }
}

/// Whether `value` is an extremum of its sign among the 3 × 3 responses around `x` in `rows`.
#[inline(always)]
fn is_extremum_against(value: f32, rows: RowWindow, x: usize) -> bool {
    let dominates = |all, other: &f32| all & (value * value >= value * other);
    rows.iter().fold(true, |all, row| {
        row[x - 1..x + 2].iter().fold(all, dominates)
    })
}

#[simd]
fn scan_band<S: Simd>(
    simd: S,
    octave: &Octave,
    rows: Range<usize>,
    ring_buffers: &mut Plane,
    blobs: &mut Vec<Region>,
) {
    let end = octave.layers[0].plane.width - BORDER;
    let mut bitmask_words = Vec::new();
    for latest_row in rows.start - 1..=rows.end {
        for scale in 0..octave.response_count {
            octave.compute_response_row(
                simd,
                scale,
                latest_row,
                ring_buffers.row_mut(3 * scale + latest_row % 3),
            );
        }
        if latest_row <= rows.start {
            continue;
        }
        let row_window = |scale: usize| {
            [1, 2, 3].map(|row| ring_buffers.row(3 * scale + (latest_row + row) % 3))
        };
        // Spatial-only extrema at adjacent scales are near-duplicates, so every other scale is
        // skipped.
        for scale in (1..octave.response_count - 1).step_by(1 + usize::from(octave.spatial_only)) {
            let neighborhood @ [finer, current, coarser] = [
                row_window(scale - 1),
                row_window(scale),
                row_window(scale + 1),
            ];
            let candidates = find_marked_columns::<S>(
                BORDER..end,
                &mut bitmask_words,
                #[inline(always)]
                |x| {
                    let (value, zero) = (
                        load_register(simd, current[1], x),
                        S::f32s::splat(simd, 0.0),
                    );
                    let (finer_value, coarser_value) = match octave.spatial_only {
                        true => (zero, zero),
                        false => (
                            load_register(simd, finer[1], x),
                            load_register(simd, coarser[1], x),
                        ),
                    };
                    let is_scale_max =
                        value.simd_gt(finer_value.max(MIN_RESPONSE)) & value.simd_ge(coarser_value);
                    let is_scale_min = value.simd_lt(finer_value.min(-MIN_RESPONSE))
                        & value.simd_le(coarser_value);
                    (is_scale_max & is_local_max(simd, current, x))
                        | (is_scale_min & is_local_min(simd, current, x))
                },
            );
            for x in candidates {
                let is_blob = || {
                    is_extremum_against(current[1][x], finer, x)
                        && is_extremum_against(current[1][x], coarser, x)
                };
                if is_blob() != octave.spatial_only {
                    blobs.extend(octave.refine(neighborhood, scale, x, latest_row - 1));
                }
            }
        }
    }
}
