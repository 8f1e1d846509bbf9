//! The inputs of template matching: the score, the image and the zero-mean template.

use crate::image::Samples;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Ncc,
    Ssd,
}

/// A planar image with `count` channels.
pub struct Channels<'a> {
    pub samples: Samples<'a>,
    pub count: usize,
    pub width: usize,
    pub height: usize,
}

impl Channels<'_> {
    #[inline(always)]
    pub fn channel(&self, index: usize) -> Samples<'_> {
        let area = self.width * self.height;
        match self.samples {
            Samples::Bytes(bytes) => Samples::Bytes(&bytes[index * area..][..area]),
            Samples::Floats(floats) => Samples::Floats(&floats[index * area..][..area]),
        }
    }
}

/// A template with the mean of each channel subtracted.
pub struct CenteredTemplate {
    pub values: Vec<f32>,
    pub width: usize,
    pub height: usize,
    pub inverse_area: f64,
    pub means: Vec<f32>,
    /// The sum of the squared values.
    pub energy: f32,
    /// A window with at most this energy is constant up to rounding error.
    pub min_energy: f32,
}

/// Independent partial sums let the compiler vectorize this.
fn sum_terms(values: &[f32], compute_term: impl Fn(f64) -> f64) -> f64 {
    let (mut sums, (chunks, rest)) = ([0.0; 8], values.as_chunks::<8>());
    let mut add = |chunk: &[f32]| {
        for (sum, &value) in sums.iter_mut().zip(chunk) {
            *sum += compute_term(value.into());
        }
    };
    chunks.iter().for_each(|chunk| add(chunk));
    add(rest);
    sums.iter().sum()
}

impl CenteredTemplate {
    /// The sum of squared differences allows any offset, so it may subtract rounded means.
    pub fn new(template: &Channels, rounds_means: bool) -> Self {
        let area = template.width * template.height;
        // Non-constant bytes have an energy of at least 0.5.
        let (mut values, min_energy): (Vec<f32>, f32) = match template.samples {
            Samples::Bytes(bytes) => (bytes.iter().map(|&byte| byte.into()).collect(), 0.25),
            Samples::Floats(floats) => (floats.to_vec(), 1e-8 + 1e-12 * area as f32),
        };
        let mut energy = 0.0;
        let subtract_mean = |channel: &mut [f32]| {
            let mean = sum_terms(channel, |value| value) / area as f64;
            let mean = if rounds_means { mean.round() } else { mean };
            energy += sum_terms(channel, |value| (value - mean).powi(2));
            for value in channel {
                *value = (f64::from(*value) - mean) as f32;
            }
            mean as f32
        };
        Self {
            means: values.chunks_mut(area).map(subtract_mean).collect(),
            values,
            width: template.width,
            height: template.height,
            inverse_area: 1.0 / area as f64,
            energy: energy as f32,
            min_energy,
        }
    }
}
