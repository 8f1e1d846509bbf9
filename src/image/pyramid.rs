//! Gaussian pyramids: an image at increasing scales, subsampled as the scale grows.

use super::{Plane, Sampler, blur, resize};
use crate::error::Result;
use crate::runtime::Context;

/// The assumed σ of the input image, in pixels (Lowe 2004).
const INPUT_SIGMA: f32 = 0.5;
/// The minimum width and height of a downsampled layer.
const MIN_SIDE: usize = 8;

/// A plane whose pixel `i` lies at `origin + step * i` in the image.
pub struct Layer {
    pub plane: Plane,
    pub origin: [f32; 2],
    pub step: f32,
    /// The accumulated Gaussian σ, in pixels of the image.
    pub sigma: f32,
}

impl Layer {
    pub fn from_image(plane: Plane) -> Self {
        Self {
            plane,
            origin: [0.0; 2],
            step: 1.0,
            sigma: INPUT_SIGMA,
        }
    }

    #[inline(always)]
    pub fn to_image(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        [
            self.origin[0] + self.step * x,
            self.origin[1] + self.step * y,
        ]
    }

    #[inline(always)]
    pub fn to_layer(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        [
            (x - self.origin[0]) / self.step,
            (y - self.origin[1]) / self.step,
        ]
    }

    /// Takes positions in pixels of the image.
    #[inline(always)]
    pub fn sampler(&self) -> Sampler<'_> {
        Sampler::with_grid(&self.plane, self.origin, self.step)
    }

    /// This layer blurred further, to a total of `sigma` pixels of the image.
    pub fn blurred_to(&self, context: &Context, sigma: f32) -> Result<Self> {
        let incremental_sigma = (sigma * sigma - self.sigma * self.sigma).max(0.0).sqrt();
        Ok(Self {
            plane: blur(context, &self.plane, incremental_sigma / self.step)?,
            sigma: sigma.max(self.sigma),
            ..*self
        })
    }

    pub fn can_shrink(&self, ratio: f32) -> bool {
        self.plane.width.min(self.plane.height) as f32 >= ratio * MIN_SIDE as f32
    }

    /// Resamples this layer with its pixel spacing multiplied by `ratio`, which is at most 2.
    pub fn resized(&self, context: &Context, ratio: f32) -> Result<Self> {
        let (plane, origin) = resize(context, &self.plane, ratio)?;
        // The mean variance that linear interpolation adds.
        let added_variance = self.step * self.step / 6.0;
        Ok(Self {
            plane,
            origin: self.to_image(origin),
            step: self.step * ratio,
            sigma: (self.sigma * self.sigma + added_variance).sqrt(),
        })
    }
}

/// Layers in order of increasing σ.
#[derive(Default)]
pub struct Pyramid {
    pub layers: Vec<Layer>,
}

impl Pyramid {
    /// Builds up to `max_layers` layers, each downsampled by `ratio` and smoothed to `sigma` of its
    /// own pixels. Stops before a side falls below `MIN_SIDE`.
    pub fn build_gaussian(
        context: &Context,
        image: &Layer,
        ratio: f32,
        sigma: f32,
        max_layers: usize,
    ) -> Result<Self> {
        let mut layers = vec![image.blurred_to(context, sigma * image.step)?];
        while let Some(last) = layers.last()
            && last.can_shrink(ratio)
            && layers.len() < max_layers
        {
            let downsampled = last.resized(context, ratio)?;
            layers.push(downsampled.blurred_to(context, sigma * downsampled.step)?);
        }
        Ok(Self { layers })
    }

    /// The index of the layer whose σ is nearest to `sigma` on a logarithmic scale.
    #[inline]
    pub fn find_nearest_layer(&self, sigma: f32) -> usize {
        let is_finer = |pair: &&[Layer]| pair[0].sigma * pair[1].sigma < sigma * sigma;
        self.layers.windows(2).take_while(is_finer).count()
    }

    /// A sampler for the layer whose σ is nearest to `sigma` pixels.
    #[inline]
    pub fn sampler(&self, sigma: f32) -> Sampler<'_> {
        self.layers[self.find_nearest_layer(sigma)].sampler()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_gaussian_preserves_blob_position_and_reports_layer_sigma() {
        let (center, variance) = ([70.3, 61.8], 36.0);
        let blob = |[x, y]: [f32; 2], total_variance: f32| {
            let squared = (x - center[0]).powi(2) + (y - center[1]).powi(2);
            variance / total_variance * (-0.5 * squared / total_variance).exp()
        };
        let image = Plane::from_fn(150, 121, |x, y| blob([x as f32, y as f32], variance));
        let image = Layer::from_image(image);
        let pyramid = Pyramid::build_gaussian(&Context::new(None), &image, 1.3, 1.4, 6).unwrap();
        for (index, layer) in pyramid.layers.iter().enumerate() {
            assert_eq!(pyramid.find_nearest_layer(1.1 * layer.sigma), index);
            let total_variance = variance + layer.sigma.powi(2) - INPUT_SIGMA.powi(2);
            let expected = |x, y| blob(layer.to_image([x as f32, y as f32]), total_variance);
            layer.plane.assert_close(0.01, expected);
        }
    }
}
