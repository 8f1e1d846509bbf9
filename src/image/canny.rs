//! The Canny edge detector (Canny 1986): non-maximum suppression and hysteresis thresholding.

use fearless_simd::f32x16;

use super::{LANES, Plane, gradients, load};
use crate::error::Result;
use crate::runtime::Context;
use crate::simd::*;

/// tan(22.5°): gradient directions are quantized to multiples of 45°.
const TAN_22_5_DEGREES: f32 = 0.414_213_57;

/// A binary edge map. Border pixels are never edges.
pub struct Edges {
    width: usize,
    is_edge: Vec<bool>,
}

impl Edges {
    #[inline]
    pub fn contains(&self, [x, y]: [i32; 2]) -> bool {
        let inside = (x as usize) < self.width && y >= 0;
        inside && self.is_edge.get(y as usize * self.width + x as usize) == Some(&true)
    }
}

/// Detects the edges of a smoothed image. `low` and `high` are positive hysteresis thresholds on
/// the gradient magnitude, in intensity per pixel.
pub fn canny(context: &Context, smoothed: &Plane, low: f32, high: f32) -> Result<Edges> {
    let (width, height) = (smoothed.width, smoothed.height);
    let gradient = gradients(context, smoothed)?;
    let maxima = Plane::from_rows(context, width, height, 0, |y, row, _| {
        if y == 0 || y + 1 == height {
            return row.fill(0.0);
        }
        dispatch!(context.level(), simd => suppress_non_maxima(simd, &gradient, y, row));
        (row[0], row[width - 1]) = (0.0, 0.0);
    })?;
    let mut is_edge = vec![false; width * height];
    let mut stack = Vec::new();
    for y in 0..height {
        context.check_cancelled()?;
        let is_strong = |&x: &usize| maxima.at(x, y) >= high * high;
        stack.extend((0..width).filter(is_strong).map(|x| (x, y)));
        while let Some((x, y)) = stack.pop() {
            if !std::mem::replace(&mut is_edge[y * width + x], true) {
                let neighbors = (y - 1..=y + 1).flat_map(|y| (x - 1..=x + 1).map(move |x| (x, y)));
                stack.extend(neighbors.filter(|&(x, y)| maxima.at(x, y) >= low * low));
            }
        }
    }
    Ok(Edges { width, is_edge })
}

#[inline(always)]
fn load_squared_magnitude<S: Simd>(
    simd: S,
    [dx, dy]: &[Plane; 2],
    x: usize,
    y: usize,
) -> f32x16<S> {
    let (dx, dy) = (load(simd, dx.row(y), x), load(simd, dy.row(y), x));
    dx * dx + dy * dy
}

/// Writes the squared gradient magnitude where it is a local maximum along the gradient direction,
/// and zero elsewhere.
#[simd]
fn suppress_non_maxima<S: Simd>(simd: S, gradient: &[Plane; 2], y: usize, out: &mut [f32]) {
    for x in (1..gradient[0].width - 1).step_by(LANES) {
        let (dx, dy) = (
            load(simd, gradient[0].row(y), x),
            load(simd, gradient[1].row(y), x),
        );
        let is_horizontal = dy.abs().simd_lt(dx.abs() * TAN_22_5_DEGREES);
        let is_vertical = dx.abs().simd_lt(dy.abs() * TAN_22_5_DEGREES);
        let is_main_diagonal = (dx * dy).simd_gt(0.0);
        let magnitude = dx * dx + dy * dy;
        let mut neighbors = [magnitude; 2];
        for (neighbor, (main_column, anti_column, row)) in neighbors
            .iter_mut()
            .zip([(x - 1, x + 1, y - 1), (x + 1, x - 1, y + 1)])
        {
            let diagonal = is_main_diagonal.select(
                load_squared_magnitude(simd, gradient, main_column, row),
                load_squared_magnitude(simd, gradient, anti_column, row),
            );
            let non_horizontal =
                is_vertical.select(load_squared_magnitude(simd, gradient, x, row), diagonal);
            *neighbor = is_horizontal.select(
                load_squared_magnitude(simd, gradient, main_column, y),
                non_horizontal,
            );
        }
        let is_maximum = magnitude.simd_gt(neighbors[0]) & magnitude.simd_ge(neighbors[1]);
        is_maximum
            .select(magnitude, f32x16::splat(simd, 0.0))
            .store_slice(&mut out[x..x + LANES]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canny_keeps_weak_edges_only_if_connected_to_strong_edges() {
        let signed_distance = |center: f32, x: f32, y: f32| (x - center).hypot(y - 30.0) - 20.0;
        let disc = |center, x, y| 1.0 / (1.0 + (1.5 * signed_distance(center, x, y)).exp());
        let image = Plane::from_fn(120, 60, |x, y| {
            let (x, y) = (x as f32, y as f32);
            disc(30.0, x, y) * y / 60.0 + 0.2 * disc(90.0, x, y)
        });
        for context in Context::for_every_simd_level() {
            let edges = canny(&context, &image, 0.03, 0.2).unwrap();
            let pixels = (0..60).flat_map(|y| (0..120).map(move |x| [x, y]));
            let edge_pixels: Vec<_> = pixels.filter(|&pixel| edges.contains(pixel)).collect();
            assert!(
                edge_pixels
                    .iter()
                    .all(|&[x, y]| signed_distance(30.0, x as f32, y as f32).abs() < 0.8)
            );
            assert!(
                (112..170).contains(&edge_pixels.len()),
                "{}",
                edge_pixels.len()
            );
            assert!(edges.contains([30, 10]));
        }
    }
}
