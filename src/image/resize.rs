//! Bilinear resampling on a grid centered on the image, so that it commutes with a flip.

use super::plane::{LANES, Plane};
use crate::error::Result;
use crate::runtime::Context;
use crate::simd::*;

/// The number of samples at spacing `step` in `length` pixels, and the position of the first.
fn compute_centered_grid(length: usize, step: f64) -> (usize, f64) {
    let span = (length - 1) as f64;
    let steps = (span / step).floor();
    (steps as usize + 1, (span - steps * step).max(0.0) / 2.0)
}

/// Per output column: its left source column, the interpolation weight of the right one, and the
/// byte shuffles that select both from a window starting at the vector's first source column.
struct ColumnTable {
    left: Vec<usize>,
    weights: Vec<f32>,
    shuffles: [Vec<u32>; 2],
}

impl ColumnTable {
    fn new(length: usize, step: f64, lanes: usize) -> Self {
        let (count, origin) = compute_centered_grid(length, step);
        let position = |x: usize| origin + x.min(count - 1) as f64 * step;
        let positions = (0..count.next_multiple_of(LANES)).map(position);
        let left: Vec<usize> = positions
            .clone()
            .map(|position| position as usize)
            .collect();
        let shuffles = [0, 1].map(|side| {
            let window_index = |x: usize| (left[x] + side).min(length - 1) - left[x - x % lanes];
            let bytes =
                |x| u32::from_ne_bytes([0, 1, 2, 3].map(|byte| 4 * window_index(x) as u8 + byte));
            (0..left.len()).map(bytes).collect()
        });
        Self {
            weights: positions.map(|position| position.fract() as f32).collect(),
            left,
            shuffles,
        }
    }
}

/// Resamples a non-empty plane at spacing `step`, at most 2, without anti-aliasing. Also returns
/// the position in `source` of output pixel (0, 0).
pub fn resize(context: &Context, source: &Plane, step: f32) -> Result<(Plane, [f32; 2])> {
    assert!(step > 0.0 && step <= 2.0);
    let step = f64::from(step);
    let (width, left) = compute_centered_grid(source.width, step);
    let (height, top) = compute_centered_grid(source.height, step);
    let lanes = dispatch!(context.level(), simd => get_native_lane_count(simd));
    let columns = ColumnTable::new(source.width, step, lanes);
    let scratch_length = source.stride() + 2 * LANES;
    let plane = Plane::from_rows(
        context,
        width,
        height,
        scratch_length,
        |y, row, row_buffer| {
            let y = top + y as f64 * step;
            dispatch!(context.level(), simd => resize_row(simd, source, &columns, y, row_buffer, row));
        },
    )?;
    Ok((plane, [left as f32, top as f32]))
}

fn get_native_lane_count<S: Simd>(_simd: S) -> usize {
    S::f32s::LEN
}

#[simd]
fn resize_row<S: Simd>(
    simd: S,
    source: &Plane,
    columns: &ColumnTable,
    y: f64,
    row_buffer: &mut [f32],
    row: &mut [f32],
) {
    let (above, weight) = (y as usize, y.fract() as f32);
    let below = source.row((above + 1).min(source.height - 1));
    for ((out, above), below) in row_buffer.iter_mut().zip(source.row(above)).zip(below) {
        *out = above + weight * (below - above);
    }
    let lanes = S::f32s::LEN;
    for x in (0..columns.left.len()).step_by(lanes) {
        let window = &row_buffer[columns.left[x]..][..2 * lanes];
        let low = S::f32s::from_slice(simd, &window[..lanes]);
        let high = S::f32s::from_slice(simd, &window[lanes..]);
        let left = S::u32s::from_slice(simd, &columns.shuffles[0][x..x + lanes]);
        let right = S::u32s::from_slice(simd, &columns.shuffles[1][x..x + lanes]);
        let left = low.concat_swizzle_dyn(high, left.to_bytes());
        let right = low.concat_swizzle_dyn(high, right.to_bytes());
        let weight = S::f32s::from_slice(simd, &columns.weights[x..x + lanes]);
        let interpolated = (right - left).mul_add(weight, left);
        interpolated.store_slice(&mut row[x..x + lanes]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::Sampler;

    #[test]
    fn resize_matches_scalar_bilinear_interpolation() {
        for context in Context::for_every_simd_level() {
            for (width, height) in [(2, 2), (64, 7), (101, 12)] {
                let source = Plane::random(width, height);
                for step in [0.5, 1.0, 1.26, 1.99, 2.0] {
                    let (plane, [left, top]) = resize(&context, &source, step).unwrap();
                    let right = left + step * (plane.width - 1) as f32;
                    assert!((left + right - (width - 1) as f32).abs() < 1e-4);
                    plane.assert_close(1e-4, |x, y| {
                        Sampler::new(&source).at(left + step * x as f32, top + step * y as f32)
                    });
                }
            }
        }
    }
}
