//! Dense histograms of edge orientation (cf. HOG, Dalal and Triggs 2005), whitened by subtracting
//! the local mean of each bin and dividing by the local standard deviation.

use std::f32::consts::PI;

use crate::error::Result;
use crate::image::{Layer, Plane, Pyramid, blur, gradients};
use crate::recognition::objects::{LAYER_RATIO, Vector};
use crate::runtime::Context;
use crate::simd::*;

/// The bins divide 180°.
pub const BIN_COUNT: usize = 8;
/// The response of a cell that equals its surroundings, and the steps per standard deviation.
pub const ZERO_RESPONSE: f32 = 4.0;
const RESPONSE_GAIN: f32 = 4.0;
pub const MAX_RESPONSE: u8 = 15;
/// The cells of neutral response around a map.
pub const PADDING: usize = 4;
/// The maximum number of responses that a kernel reads at once.
pub const RUN_LENGTH: usize = 64;

/// A map pools the gradients of the pyramid layer that is this many levels finer.
const POOLING_LEVELS: usize = 3;
/// The maps continue for this many levels beyond the pyramid's last layer.
pub const EXTRA_LEVELS: usize = 2;
/// Gradient magnitudes above this, that of a step of 15 gray levels, grow as their square root, so
/// that a high-contrast background does not mask a cut-out.
const CONTRAST_KNEE: f32 = 0.02;
/// The σ of the pooling and of the whitening, in cells.
const POOLING_SIGMA: f32 = 0.6;
const WHITENING_SIGMA: f32 = 2.0;
/// Added to the standard deviation: about that which an edge of 8 gray levels causes.
const NOISE_DEVIATION: f32 = 5e-4;

pub struct OrientationMap {
    /// Indexed by bin, row and column, and followed by `RUN_LENGTH` unused values.
    pub responses: Vec<u8>,
    /// Columns and rows, with the padding.
    pub size: [usize; 2],
    /// The cell `(0, 0)` and the cell spacing, in pixels of the image.
    pub origin: Vector,
    pub step: f32,
}

impl OrientationMap {
    /// The map with the resolution of pyramid level `level`; `None` if they are too few.
    pub fn new(context: &Context, channels: &[Pyramid], level: usize) -> Result<Option<Self>> {
        let source = level.saturating_sub(POOLING_LEVELS);
        // A word that fills a banner's height has only a few rows of cells.
        if level >= channels[0].layers.len() + EXTRA_LEVELS {
            return Ok(None);
        }
        let mut tensor = compute_orientation_tensor(context, channels, source)?;
        for magnitude in tensor[0].data_mut() {
            *magnitude /= (1.0 + *magnitude / CONTRAST_KNEE).sqrt();
        }
        let mut bins = Vec::new();
        for bin in 0..BIN_COUNT {
            let mut layer = Layer {
                plane: compute_bin_energy(context, &tensor, bin)?,
                sigma: 0.0,
                ..channels[0].layers[source]
            };
            for _ in source..level {
                layer = layer.blurred_to(context, POOLING_SIGMA * LAYER_RATIO * layer.step)?;
                layer = layer.resized(context, LAYER_RATIO)?;
            }
            let surround = blur(context, &layer.plane, WHITENING_SIGMA)?;
            for (value, mean) in layer.plane.data_mut().iter_mut().zip(surround.data()) {
                *value -= mean;
            }
            bins.push(layer);
        }
        Self::quantize_bins(context, &bins).map(Some)
    }

    fn quantize_bins(context: &Context, bins: &[Layer]) -> Result<Self> {
        let (width, height) = (bins[0].plane.width, bins[0].plane.height);
        let variance = Plane::from_rows(context, width, height, 0, |y, row, _| {
            row.fill(0.0);
            for bin in bins {
                for (sum, value) in row[..width].iter_mut().zip(bin.plane.row(y)) {
                    *sum += value * value / BIN_COUNT as f32;
                }
            }
        })?;
        let mut gains = blur(context, &variance, WHITENING_SIGMA)?;
        let size = [width + 2 * PADDING, height + 2 * PADDING];
        let mut responses = vec![ZERO_RESPONSE as u8; BIN_COUNT * size[0] * size[1] + RUN_LENGTH];
        for y in 0..height {
            let gains = &mut gains.row_mut(y)[..width];
            for gain in gains.iter_mut() {
                *gain = RESPONSE_GAIN / (gain.sqrt() + NOISE_DEVIATION);
            }
            for (index, bin) in bins.iter().enumerate() {
                let start = (index * size[1] + y + PADDING) * size[0] + PADDING;
                let values = bin.plane.row(y).iter().zip(&*gains);
                for (out, (value, gain)) in responses[start..].iter_mut().zip(values) {
                    let response = (value * gain + ZERO_RESPONSE).clamp(0.0, MAX_RESPONSE.into());
                    // Adding 2^23 leaves the rounded value in the low bits, and vectorizes.
                    *out = (response + 8_388_608.0).to_bits() as u8;
                }
            }
        }
        let step = bins[0].step;
        Ok(Self {
            responses,
            size,
            origin: Vector::from(bins[0].origin).add_scalar(-(PADDING as f32) * step),
            step,
        })
    }

    /// The index of a response. It is linear in `x` and `y`, which may be offsets.
    #[inline(always)]
    pub fn compute_index(&self, bin: usize, x: isize, y: isize) -> isize {
        ((bin * self.size[1]) as isize + y) * self.size[0] as isize + x
    }

    pub fn to_image(&self, x: isize, y: isize) -> Vector {
        self.origin + Vector::new(x as f32, y as f32) * self.step
    }
}

/// The gradient's magnitude, and the cosine and sine of twice its angle, from the structure tensor
/// of all channels (Di Zenzo 1986).
pub fn compute_orientation_tensor(
    context: &Context,
    channels: &[Pyramid],
    layer: usize,
) -> Result<[Plane; 3]> {
    let Plane { width, height, .. } = channels[0].layers[layer].plane;
    let mut tensor = [(); 3].map(|()| Plane::new(width, height));
    let [magnitude, cosine, sine] = &mut tensor;
    cosine.data_mut().fill(0.0);
    sine.data_mut().fill(0.0);
    for channel in channels {
        let [along_x, along_y] = gradients(context, &channel.layers[layer].plane)?;
        for y in 0..height {
            let sums = cosine.row_mut(y)[..width].iter_mut().zip(sine.row_mut(y));
            for ((cosine, sine), (x, y)) in sums.zip(along_x.row(y).iter().zip(along_y.row(y))) {
                *cosine += x * x - y * y;
                *sine += 2.0 * x * y;
            }
        }
    }
    let sums = cosine.data_mut().iter_mut().zip(sine.data_mut());
    for (magnitude, (cosine, sine)) in magnitude.data_mut().iter_mut().zip(sums) {
        let norm = (*cosine * *cosine + *sine * *sine + 1e-20).sqrt();
        (*magnitude, *cosine, *sine) = (norm.sqrt(), *cosine / norm, *sine / norm);
    }
    Ok(tensor)
}

fn compute_bin_energy(context: &Context, tensor: &[Plane; 3], bin: usize) -> Result<Plane> {
    let direction = (2.0 * PI * bin as f32 / BIN_COUNT as f32).sin_cos();
    let Plane { width, height, .. } = tensor[0];
    Plane::from_rows(context, width, height, 0, |y, row, _| {
        let rows = tensor.each_ref().map(|plane| plane.row(y));
        dispatch!(context.level(), simd => weight_by_direction(simd, rows, direction, row));
    })
}

#[simd]
fn weight_by_direction<S: Simd>(
    _simd: S,
    tensor: [&[f32]; 3],
    direction: (f32, f32),
    out: &mut [f32],
) {
    let values = tensor[0].iter().zip(tensor[1]).zip(tensor[2]);
    for (out, ((magnitude, cosine), sine)) in out.iter_mut().zip(values) {
        let agreement = (sine * direction.0 + cosine * direction.1).max(0.0);
        *out = magnitude * agreement * agreement;
    }
}
