//! Template matching over the pixels of a mask (cf. Padfield 2012, which also masks the image).
//! Running sums need a rectangle, so the window statistics are FFT correlations with the mask.

use super::MIN_PARALLEL_PIXELS;
use super::correlate::{Kernel, correlate};
use super::inputs::{Channels, Method};
use crate::error::Result;
use crate::image::{Plane, Samples};
use crate::runtime::Context;
use crate::simd::*;

/// A bound on the FFT's rounding error in a window's variance, relative to the largest squared
/// deviation from the image's mean. A window with a lower variance counts as constant.
const RELATIVE_ROUNDING_ERROR: f32 = 1e-6;

/// As `match_template`, over the template's pixels at which `mask` is true. There is at least one.
pub fn match_masked_template(
    context: &Context,
    image: &Channels,
    template: &Channels,
    mask: &[bool],
    method: Method,
    scores: &mut [f32],
) -> Result<()> {
    let area = image.width * image.height;
    let context = &context.serial_if(area < MIN_PARALLEL_PIXELS);
    let weights: Vec<f32> = mask.iter().map(|&is_set| f32::from(is_set)).collect();
    let pixel_count = mask.iter().filter(|&&is_set| is_set).count() as f64;
    let (mut centered, mut offsets) = (Vec::new(), Vec::new());
    for channel in 0..template.count {
        let samples = template.channel(channel);
        let get_masked = |index: usize| get_sample(samples, index) * f64::from(weights[index]);
        let mean = (0..mask.len()).map(get_masked).sum::<f64>() / pixel_count;
        centered.extend(
            (0..mask.len())
                .map(|index| (get_masked(index) - mean * f64::from(weights[index])) as f32),
        );
        // The SSD expands around the template's mean. NCC is invariant to the offset.
        offsets.push(match method {
            Method::Ssd => mean as f32,
            Method::Ncc => estimate_mean(image.channel(channel), area),
        });
    }
    let template_energy = centered
        .iter()
        .map(|&value| f64::from(value).powi(2))
        .sum::<f64>() as f32;
    let min_energy = 1e-12 * pixel_count as f32;
    if method == Method::Ncc && template_energy <= min_energy {
        scores.fill(0.0);
        return Ok(());
    }
    let make_kernel = |values| Kernel {
        values,
        width: template.width,
        height: template.height,
    };
    correlate(context, image, &offsets, &make_kernel(&centered), scores)?;
    let sum_windows = |samples: Samples, offset: f32, sums: &mut [f32]| {
        let channel = Channels {
            samples,
            count: 1,
            width: image.width,
            height: image.height,
        };
        correlate(context, &channel, &[offset], &make_kernel(&weights), sums)
    };

    // Planes have pooled storage, which avoids page faults.
    let mut buffers = [Plane::new(area, 1), Plane::new(scores.len(), 1)];
    let [squares, energies] = buffers.each_mut().map(|buffer| {
        let length = buffer.width;
        &mut buffer.row_mut(0)[..length]
    });
    let max_square =
        dispatch!(context.level(), simd => compute_squares(simd, image, &offsets, squares));
    sum_windows(Samples::Floats(squares), 0.0, energies)?;
    if method == Method::Ssd {
        for (score, energy) in scores.iter_mut().zip(&*energies) {
            *score = (energy + template_energy - 2.0 * *score).max(0.0);
        }
        return Ok(());
    }
    let (sums, inverse_count) = (&mut squares[..scores.len()], 1.0 / pixel_count as f32);
    for (channel, &offset) in offsets.iter().enumerate() {
        sum_windows(image.channel(channel), offset, sums)?;
        for (energy, sum) in energies.iter_mut().zip(&*sums) {
            *energy -= sum * sum * inverse_count;
        }
    }
    let min_energy = min_energy + RELATIVE_ROUNDING_ERROR * max_square * pixel_count as f32;
    for (score, &energy) in scores.iter_mut().zip(&*energies) {
        let coefficient = (*score / (energy * template_energy).sqrt()).clamp(-1.0, 1.0);
        *score = if energy > min_energy {
            coefficient
        } else {
            0.0
        };
    }
    Ok(())
}

fn get_sample(samples: Samples, index: usize) -> f64 {
    match samples {
        Samples::Bytes(bytes) => bytes[index].into(),
        Samples::Floats(floats) => floats[index].into(),
    }
}

/// The mean of about a thousand evenly spaced samples.
fn estimate_mean(samples: Samples, length: usize) -> f32 {
    let indices = (0..length).step_by((length / 1000) | 1);
    let count = indices.len() as f64;
    (indices.map(|index| get_sample(samples, index)).sum::<f64>() / count) as f32
}

/// Writes each pixel's squared distance from `offsets`, and returns the largest.
#[simd]
fn compute_squares<S: Simd>(
    _simd: S,
    image: &Channels,
    offsets: &[f32],
    squares: &mut [f32],
) -> f32 {
    squares.fill(0.0);
    for (channel, &offset) in offsets.iter().enumerate() {
        match image.channel(channel) {
            Samples::Bytes(bytes) => add_squares(bytes, offset, squares),
            Samples::Floats(floats) => add_squares(floats, offset, squares),
        }
    }
    // Non-negative floats are ordered like their bits, whose maximum vectorizes.
    f32::from_bits(
        squares
            .iter()
            .fold(0, |max, square| square.to_bits().max(max)),
    )
}

#[inline(always)]
fn add_squares<T: Copy + Into<f32>>(pixels: &[T], offset: f32, squares: &mut [f32]) {
    for (square, &pixel) in squares.iter_mut().zip(pixels) {
        *square += (pixel.into() - offset).powi(2);
    }
}
