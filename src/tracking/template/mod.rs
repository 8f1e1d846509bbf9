//! Template matching by zero-mean normalized cross-correlation or the sum of squared differences.
//! As in Lewis (1995), the correlation uses FFTs and the window statistics use running sums.

mod column_blocks;
mod correlate;
mod fft;
mod inputs;
mod integer_ssd;
mod masked;
mod normalize;

use crate::error::Result;
use crate::runtime::Context;
use correlate::Kernel;
use inputs::CenteredTemplate;
pub use inputs::{Channels, Method};
pub use masked::match_masked_template;

/// Below this pixel count, the thread wake-up latency exceeds the parallel speedup.
const MIN_PARALLEL_PIXELS: usize = 100_000;

/// Scores each position of a non-empty `template` in `image`, which has the same channel count and
/// sample type. `scores` is row-major, with one entry per position of the top-left corner.
pub fn match_template(
    context: &Context,
    image: &Channels,
    template: &Channels,
    method: Method,
    scores: &mut [f32],
) -> Result<()> {
    let context = &context.serial_if(image.width * image.height < MIN_PARALLEL_PIXELS);
    let is_integer = method == Method::Ssd && integer_ssd::is_applicable(template);
    let template = CenteredTemplate::new(template, is_integer);
    if method == Method::Ncc && template.energy <= template.min_energy {
        scores.fill(0.0);
        return Ok(());
    }
    let kernel = Kernel {
        values: &template.values,
        width: template.width,
        height: template.height,
    };
    correlate::correlate(context, image, &template.means, &kernel, scores)?;
    normalize::normalize(context, image, &template, method, is_integer, scores)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::Samples;
    use crate::runtime::Random;

    fn compute_reference_score(window: &[Vec<f64>], template: &[Vec<f64>], method: Method) -> f64 {
        let centered = |channels: &[Vec<f64>]| -> Vec<f64> {
            let subtract_mean = |channel: &Vec<f64>| {
                let mean = channel.iter().sum::<f64>() / channel.len() as f64;
                let mean = if method == Method::Ncc { mean } else { 0.0 };
                channel.clone().into_iter().map(move |value| value - mean)
            };
            channels.iter().flat_map(subtract_mean).collect()
        };
        let (a, b) = (centered(window), centered(template));
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        match method {
            Method::Ncc => dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt().max(1e-30),
            Method::Ssd => dot(&a, &a) - 2.0 * dot(&a, &b) + dot(&b, &b),
        }
    }

    #[test]
    fn match_template_matches_scalar_reference() {
        let cases = [
            (1, 150, 90, 7, 5),
            (3, 40, 33, 17, 20),
            (1, 1100, 2, 1030, 2),
            (1, 3, 3, 1, 1),
            (3, 125, 103, 121, 100),
        ];
        for (count, width, height, template_width, template_height) in cases {
            let mut random = Random::new(1, width as u64);
            let mut noise = |length| (0..length).map(|_| random.next_index(256) as u8).collect();
            let image: Vec<u8> = noise(count * width * height);
            let template: Vec<u8> = noise(count * template_width * template_height);
            let crop = |bytes: &[u8], width: usize, start: usize| -> Vec<Vec<f64>> {
                let source_index =
                    |index: usize| start + index / template_width * width + index % template_width;
                let window = |channel: &[u8]| {
                    (0..template_width * template_height)
                        .map(|i| channel[source_index(i)].into())
                        .collect()
                };
                bytes.chunks(bytes.len() / count).map(window).collect()
            };
            let channels = |bytes, width, height| Channels {
                samples: Samples::Bytes(bytes),
                count,
                width,
                height,
            };
            let (image_channels, template_channels) = (
                channels(&image, width, height),
                channels(&template, template_width, template_height),
            );
            let columns = width - template_width + 1;
            for context in Context::for_every_simd_level() {
                for method in [Method::Ncc, Method::Ssd] {
                    let mut scores = vec![f32::NAN; columns * (height - template_height + 1)];
                    match_template(
                        &context,
                        &image_channels,
                        &template_channels,
                        method,
                        &mut scores,
                    )
                    .unwrap();
                    for (index, &score) in scores.iter().enumerate() {
                        let window = crop(&image, width, index / columns * width + index % columns);
                        let expected = compute_reference_score(
                            &window,
                            &crop(&template, template_width, 0),
                            method,
                        );
                        assert!((f64::from(score) - expected).abs() <= 1e-5 * expected.max(1.0));
                    }
                }
            }
        }
    }
}
