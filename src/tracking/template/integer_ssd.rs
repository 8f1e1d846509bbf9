//! Converts correlations to sums of squared differences for 8-bit images, whose running sums are
//! exact in 32-bit integers.

use fearless_simd::i32x8;

use super::inputs::{CenteredTemplate, Channels};
use crate::image::Samples;
use crate::simd::*;

/// The squared differences of more bytes can overflow `i32`.
const MAX_SAMPLE_COUNT: usize = i32::MAX as usize / (255 * 255);
/// A larger window is summed in two parts: of the low bits of its columns, and of the others.
const LOW_BITS: u32 = 16;

/// If so, the template's `means` must be integers.
pub fn is_applicable(template: &Channels) -> bool {
    matches!(template.samples, Samples::Bytes(_))
        && template.height * template.count <= MAX_SAMPLE_COUNT
        && template.width < 1 << (31 - LOW_BITS)
}

pub struct SlidingSquares<'a> {
    image: &'a Channels<'a>,
    template: &'a CenteredTemplate,
    /// Column sums, over the window's rows, of the squared differences from the template's means.
    columns: Vec<i32>,
    /// The wrapping prefix sums of their two parts, with a leading zero.
    prefix_sums: [Vec<i32>; 2],
}

impl<'a> SlidingSquares<'a> {
    pub fn new(image: &'a Channels, template: &'a CenteredTemplate) -> Self {
        let padded = image.width.next_multiple_of(8);
        Self {
            image,
            template,
            columns: vec![0; padded],
            prefix_sums: [vec![0; padded + 1], vec![0; padded + 1]],
        }
    }
}

/// Moves the windows down by one row, and scores them if they are complete.
#[simd]
pub fn advance_row<S: Simd>(
    simd: S,
    windows: &mut SlidingSquares,
    entering: usize,
    leaving: Option<usize>,
    scores: Option<&mut [f32]>,
) {
    let (image, template) = (windows.image, windows.template);
    for (channel, &mean) in template.means.iter().enumerate() {
        let Samples::Bytes(bytes) = image.channel(channel) else {
            unreachable!("the image has the template's sample type");
        };
        let get_row = |y: usize| &bytes[y * image.width..][..image.width];
        let square = |byte: u8| i32::from(u16::from(byte.abs_diff(mean as u8)).pow(2));
        let old_weight = -i32::from(leaving.is_some());
        let pixels = get_row(entering)
            .iter()
            .zip(get_row(leaving.unwrap_or(entering)));
        for (sum, (&new, &old)) in windows.columns.iter_mut().zip(pixels) {
            *sum += square(new) - (square(old) & old_weight);
        }
    }
    let Some(scores) = scores else {
        return;
    };
    let (columns, [low_sums, high_sums]) = (&windows.columns, &mut windows.prefix_sums);
    let is_split = template.values.len() > MAX_SAMPLE_COUNT;
    let low_mask = if is_split { (1 << LOW_BITS) - 1 } else { -1 };
    compute_prefix_sums(simd, columns, 0, low_mask, low_sums);
    if is_split {
        compute_prefix_sums(simd, columns, LOW_BITS, -1, high_sums);
    }
    let (count, width) = (scores.len(), template.width);
    let (low_starts, low_ends) = (&low_sums[..count], &low_sums[width..][..count]);
    let (high_starts, high_ends) = (&high_sums[..count], &high_sums[width..][..count]);
    for (x, score) in scores.iter_mut().enumerate() {
        let mut squares = low_ends[x].wrapping_sub(low_starts[x]) as f32;
        if is_split {
            squares += high_ends[x].wrapping_sub(high_starts[x]) as f32 * (1 << LOW_BITS) as f32;
        }
        let sum = squares + template.energy - 2.0 * *score;
        *score = if sum > 0.0 { sum } else { 0.0 };
    }
}

/// Sums `(value >> shift) & mask`, from `prefix_sums[1]` on.
#[inline(always)]
fn compute_prefix_sums<S: Simd>(
    simd: S,
    values: &[i32],
    shift: u32,
    mask: i32,
    prefix_sums: &mut [i32],
) {
    let mut carry = i32x8::splat(simd, 0);
    let outputs = prefix_sums[1..].as_chunks_mut::<8>().0;
    for (values, prefix_sums) in values.as_chunks::<8>().0.iter().zip(outputs) {
        let mut sums = (i32x8::from_slice(simd, values) >> shift) & mask;
        sums += sums.shift_elements_right::<1>(0);
        sums += sums.shift_elements_right::<2>(0);
        sums += sums.shift_elements_right::<4>(0);
        (sums + carry).store_slice(prefix_sums);
        carry += sums[7];
    }
}
