//! Converts correlations to scores, using running sums over each window of the image.
//!
//! The sums are `f64`, to distinguish a constant window from a low-contrast one.

use fearless_simd::{f32x16, f64x8};

use super::inputs::{CenteredTemplate, Channels, Method};
use super::integer_ssd::{self, SlidingSquares};
use crate::error::Result;
use crate::image::{LANES, Samples, load};
use crate::runtime::Context;
use crate::simd::*;

/// Replaces each correlation with the centered template by its score.
pub fn normalize(
    context: &Context,
    image: &Channels,
    template: &CenteredTemplate,
    method: Method,
    is_integer: bool,
    scores: &mut [f32],
) -> Result<()> {
    let width = image.width - template.width + 1;
    // Each band starts by summing a template's height of rows.
    let band_rows = (4 * template.height).max(128);
    let bands = scores.chunks_mut(band_rows * width).enumerate();
    context.for_each(bands, |(band, rows)| {
        let mut windows = SlidingSums::new(image, template, method);
        let mut integer_windows = is_integer.then(|| SlidingSquares::new(image, template));
        let top = band * band_rows;
        let mut rows = rows.chunks_mut(width);
        for y in top..top + rows.len() + template.height - 1 {
            if y % 64 == 0 {
                context.check_cancelled()?;
            }
            let leaving = y.checked_sub(template.height).filter(|&row| row >= top);
            let is_complete = y + 1 >= top + template.height;
            let row = if is_complete { rows.next() } else { None };
            dispatch!(context.level(), simd => match &mut integer_windows {
                Some(windows) => integer_ssd::advance_row(simd, windows, y, leaving, row),
                None => advance_row(simd, &mut windows, y, leaving, row),
            });
        }
        Ok(())
    })
}

struct SlidingSums<'a> {
    image: &'a Channels<'a>,
    template: &'a CenteredTemplate,
    method: Method,
    /// Column sums over the window's rows: first of the squares of all channels, then, for NCC, of
    /// each channel. The template's mean is subtracted from each pixel.
    columns: Vec<Vec<f64>>,
    /// The prefix sums of `columns`, with a leading zero.
    prefix_sums: Vec<Vec<f64>>,
}

impl<'a> SlidingSums<'a> {
    fn new(image: &'a Channels, template: &'a CenteredTemplate, method: Method) -> Self {
        let count = 1 + usize::from(method == Method::Ncc) * image.count;
        let padded = image.width.next_multiple_of(LANES);
        Self {
            image,
            template,
            method,
            columns: vec![vec![0.0; padded]; count],
            prefix_sums: vec![vec![0.0; padded + 2 * LANES]; count],
        }
    }
}

/// Moves the windows down by one row, and scores them if they are complete.
#[simd]
fn advance_row<S: Simd>(
    simd: S,
    windows: &mut SlidingSums,
    entering: usize,
    leaving: Option<usize>,
    scores: Option<&mut [f32]>,
) {
    let (image, template) = (windows.image, windows.template);
    let (squares, sums) = windows.columns.split_at_mut(1);
    for (channel, &offset) in template.means.iter().enumerate() {
        let (squares, sums) = (&mut squares[0][..image.width], sums.get_mut(channel));
        match image.channel(channel) {
            Samples::Bytes(bytes) => {
                update_column_sums(bytes, entering, leaving, offset, squares, sums)
            }
            Samples::Floats(floats) => {
                update_column_sums(floats, entering, leaving, offset, squares, sums)
            }
        }
    }
    let Some(scores) = scores else {
        return;
    };
    for (columns, prefix_sums) in windows.columns.iter().zip(&mut windows.prefix_sums) {
        compute_prefix_sums(simd, columns, &mut prefix_sums[1..]);
    }
    let (chunks, remainder) = scores.as_chunks_mut::<LANES>();
    for (index, scores) in chunks.iter_mut().enumerate() {
        compute_scores(simd, windows, index * LANES, scores);
    }
    let mut last = [0.0; LANES];
    last[..remainder.len()].copy_from_slice(remainder);
    compute_scores(simd, windows, chunks.len() * LANES, &mut last);
    remainder.copy_from_slice(&last[..remainder.len()]);
}

#[inline(always)]
fn update_column_sums<T: Copy + Into<f64>>(
    pixels: &[T],
    entering: usize,
    leaving: Option<usize>,
    offset: f32,
    squares: &mut [f64],
    sums: Option<&mut Vec<f64>>,
) {
    let (width, offset) = (squares.len(), f64::from(offset));
    let new = &pixels[entering * width..][..width];
    let old = &pixels[leaving.unwrap_or(entering) * width..][..width];
    let old_weight = f64::from(u8::from(leaving.is_some()));
    let delta = |x: usize| {
        let (new, old) = (
            new[x].into() - offset,
            old_weight * (old[x].into() - offset),
        );
        (new - old, (new - old) * (new + old))
    };
    match sums {
        None => {
            for (x, square) in squares.iter_mut().enumerate() {
                *square += delta(x).1;
            }
        }
        Some(sums) => {
            for (x, (square, sum)) in squares.iter_mut().zip(&mut sums[..width]).enumerate() {
                let delta = delta(x);
                (*sum, *square) = (*sum + delta.0, *square + delta.1);
            }
        }
    }
}

#[inline(always)]
fn compute_prefix_sums<S: Simd>(simd: S, values: &[f64], prefix_sums: &mut [f64]) {
    let mut carry = f64x8::splat(simd, 0.0);
    for (values, prefix_sums) in values
        .as_chunks::<8>()
        .0
        .iter()
        .zip(prefix_sums.as_chunks_mut::<8>().0)
    {
        let mut sums = f64x8::from_slice(simd, values);
        sums += sums.shift_elements_right::<1>(0.0);
        sums += sums.shift_elements_right::<2>(0.0);
        sums += sums.shift_elements_right::<4>(0.0);
        (sums + carry).store_slice(prefix_sums);
        carry += sums[7];
    }
}

/// The sums over the eight windows from column `x`.
#[inline(always)]
fn compute_window_sums<S: Simd>(simd: S, prefix_sums: &[f64], x: usize, width: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &prefix_sums[x + width..][..8])
        - f64x8::from_slice(simd, &prefix_sums[x..][..8])
}

#[inline(always)]
fn compute_scores<S: Simd>(simd: S, windows: &SlidingSums, x: usize, scores: &mut [f32; LANES]) {
    let template = windows.template;
    let mut halves = [f64x8::splat(simd, 0.0); 2];
    for (half, x) in halves.iter_mut().zip([x, x + 8]) {
        *half = compute_window_sums(simd, &windows.prefix_sums[0], x, template.width);
        for prefix_sums in &windows.prefix_sums[1..] {
            let sum = compute_window_sums(simd, prefix_sums, x, template.width);
            *half = (sum * sum).mul_add(-template.inverse_area, *half);
        }
    }
    let energy: f32x16<S> = halves[0].narrow(halves[1]);
    let correlation = load(simd, scores, 0);
    let result = match windows.method {
        Method::Ssd => correlation.mul_add(-2.0, energy + template.energy).max(0.0),
        Method::Ncc => {
            let coefficient = correlation / (energy * template.energy).sqrt();
            let has_contrast = energy.simd_gt(template.min_energy);
            has_contrast.select(coefficient.max(-1.0).min(1.0), f32x16::splat(simd, 0.0))
        }
    };
    result.store_array(scores);
}
