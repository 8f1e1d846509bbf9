//! Gaussian pyramids of an image's luminance and two opponent color channels.

use fearless_simd::f32x16;

use super::affine::Affine;
use crate::error::Result;
use crate::image::{LANES, Layer, Plane, Pyramid, Sampler};
use crate::runtime::Context;
use crate::simd::*;

/// Rows: luminance, red-green and yellow-blue.
const OPPONENT_FROM_RGB: [[f32; 3]; 3] = [[0.3, 0.5, 0.2], [0.6, -0.6, 0.0], [0.25, 0.25, -0.5]];
/// The blur of each layer, in its own pixels.
const LAYER_SIGMA: f32 = 0.9;
/// The ratio of the pixel spacings of consecutive layers.
pub const LAYER_RATIO: f32 = 1.5;

pub struct OpponentColorPyramid {
    /// One for a grayscale image, otherwise three.
    pub channels: Vec<Pyramid>,
}

impl OpponentColorPyramid {
    /// `pixels` has `channel_count` bytes per pixel: gray or RGB, then an optional alpha, by which
    /// they are premultiplied. Width and height are at least 2.
    pub fn new(
        context: &Context,
        pixels: &[u8],
        width: usize,
        channel_count: usize,
    ) -> Result<Self> {
        let coefficients = if channel_count < 3 {
            &[[1.0, 0.0, 0.0]][..]
        } else {
            &OPPONENT_FROM_RGB
        };
        let channel = |&[r, g, b]: &[f32; 3]| {
            let mix =
                |rgb: &[u8]| r * f32::from(rgb[0]) + g * f32::from(rgb[1]) + b * f32::from(rgb[2]);
            match channel_count {
                1 => build_pyramid::<1>(context, pixels, width, |p| f32::from(p[0])),
                2 => build_pyramid::<2>(context, pixels, width, |p| {
                    f32::from(p[0]) * f32::from(p[1]) / 255.0
                }),
                3 => build_pyramid::<3>(context, pixels, width, |p| mix(p)),
                _ => {
                    build_pyramid::<4>(context, pixels, width, |p| mix(p) * f32::from(p[3]) / 255.0)
                }
            }
        };
        let channels = coefficients.iter().map(channel).collect::<Result<_>>()?;
        Ok(Self { channels })
    }

    /// A sampler of the first `channels` channels, at a blur of about `sigma` pixels.
    #[inline(always)]
    pub fn get_sampler(&self, sigma: f32, channels: usize) -> ColorSampler<'_> {
        let layer = self.channels[0].find_nearest_layer(sigma);
        let channels = channels.min(self.channels.len());
        let sampler =
            |channel: usize| self.channels[channel.min(channels - 1)].layers[layer].sampler();
        let base_plane = &self.channels[0].layers[0].plane;
        ColorSampler {
            samplers: [sampler(0), sampler(1), sampler(2)],
            channels,
            size: [base_plane.width as f32, base_plane.height as f32],
        }
    }
}

/// The pyramid of `value`, from 0 to 255, of each pixel.
pub fn build_pyramid<const CHANNELS: usize>(
    context: &Context,
    pixels: &[u8],
    width: usize,
    value: impl Fn(&[u8; CHANNELS]) -> f32 + Sync,
) -> Result<Pyramid> {
    let pixels = pixels.as_chunks::<CHANNELS>().0;
    let plane = Plane::from_rows(context, width, pixels.len() / width, 0, |y, row, _| {
        for (out, pixel) in row[..width].iter_mut().zip(&pixels[y * width..]) {
            *out = value(pixel) * (1.0 / 255.0);
        }
    })?;
    Pyramid::build_gaussian(
        context,
        &Layer::from_image(plane),
        LAYER_RATIO,
        LAYER_SIGMA,
        usize::MAX,
    )
}

pub struct ColorSampler<'a> {
    samplers: [Sampler<'a>; 3],
    pub channels: usize,
    size: [f32; 2],
}

/// The number of SIMD vectors that are sampled per call.
pub const BATCH_SIZE: usize = 4;
pub type SampleBatch = [[f32; BATCH_SIZE * LANES]; 3];

impl ColorSampler<'_> {
    /// Samples at `map(positions(i))` for each `i` below `vector_count`, which is at most
    /// [`BATCH_SIZE`]. Leaves absent channels unchanged.
    #[inline(always)]
    pub fn read<S: Simd>(
        &self,
        simd: S,
        map: &Affine,
        vector_count: usize,
        positions: impl Fn(usize) -> (f32x16<S>, f32x16<S>),
        samples: &mut SampleBatch,
    ) {
        let frame = [map.linear[0], map.linear[2], map.linear[1], map.linear[3]];
        for (out, sampler) in samples.iter_mut().zip(&self.samplers[..self.channels]) {
            sampler.fill(
                simd,
                map.translation.into(),
                frame,
                #[inline(always)]
                |offset| positions(offset / LANES),
                &mut out[..vector_count * LANES],
            );
        }
    }

    /// 1 where `map(x, y)` is inside the image, otherwise 0.
    #[inline(always)]
    pub fn contains<S: Simd>(
        &self,
        simd: S,
        map: &Affine,
        x: f32x16<S>,
        y: f32x16<S>,
    ) -> f32x16<S> {
        let u = x.mul_add(map.linear[0], y.mul_add(map.linear[2], map.translation[0]));
        let v = x.mul_add(map.linear[1], y.mul_add(map.linear[3], map.translation[1]));
        let to_border = u
            .min(v)
            .min((-u + self.size[0]).min(-v + self.size[1]) - 1.0);
        let zero = f32x16::splat(simd, 0.0);
        to_border.simd_ge(-0.5).select(zero + 1.0, zero)
    }
}
