//! The Lucas-Kanade window: a weighted template, and its Gauss-Newton update against an image.
//!
//! The window is stored as column blocks, each one native vector wide. Rows and lanes outside an
//! image are excluded from the sums, so the border does not bias a track.

use std::ops::Range;

use crate::image::{Plane, Register, load_register};
use crate::simd::*;

/// The minimum of det / trace² of the second-moment matrix: about the ratio of its eigenvalues.
const MIN_ISOTROPY: f32 = 1e-3;
/// A window whose center is inside the image loses at most about half of its weight at an edge.
const MAX_OVERLAP_CORRECTION: f32 = 2.0;

#[derive(Clone, Copy)]
struct Row<S: Simd> {
    /// Relative to the intensity at the center.
    values: Register<S>,
    weights: Register<S>,
    /// Premultiplied by `weights`.
    gradient: [Register<S>; 2],
}

#[derive(Clone)]
struct ColumnBlock<S: Simd> {
    rows: Vec<Row<S>>,
    /// The rows and lanes that were inside the template's image.
    valid_rows: Range<usize>,
    lanes: S::mask32s,
}

#[derive(Clone)]
pub struct Window<S: Simd> {
    blocks: Vec<ColumnBlock<S>>,
    moments: Moments,
    /// The `xx`, `xy` and `yy` entries of the gradients' covariance.
    hessian: [f32; 3],
    inverse_hessian: [f32; 3],
}

/// Weighted statistics of a template, or of the part of it that overlaps the target image.
#[derive(Clone, Copy, Default)]
struct Moments {
    inverse_weight: f32,
    mean: f32,
    /// The sum of squared differences from `mean`.
    energy: f32,
    gradient_sum: [f32; 2],
    /// The sum of the gradient times the difference from `mean`.
    gradient_covariance: [f32; 2],
}

impl Moments {
    /// Takes the weighted sums of 1, t, t², gx, gy, gx·t and gy·t, for intensity t and gradient g.
    #[inline(always)]
    fn from_sums([weight, sum, squares, x, y, xt, yt]: [f32; 7]) -> Self {
        let inverse_weight = 1.0 / weight;
        let mean = sum * inverse_weight;
        Self {
            inverse_weight,
            mean,
            energy: squares - sum * mean,
            gradient_sum: [x, y],
            gradient_covariance: [xt - x * mean, yt - y * mean],
        }
    }
}

impl<S: Simd> Row<S> {
    /// Adds this row's terms of [`Moments::from_sums`].
    #[inline(always)]
    fn accumulate_moments(&self, sums: &mut [Register<S>; 7]) {
        let (weighted, [x, y]) = (self.weights * self.values, self.gradient);
        *sums = [
            sums[0] + self.weights,
            sums[1] + weighted,
            weighted.mul_add(self.values, sums[2]),
            sums[3] + x,
            sums[4] + y,
            x.mul_add(self.values, sums[5]),
            y.mul_add(self.values, sums[6]),
        ];
    }
}

/// A template compared with one target window.
#[derive(Clone, Copy, Default)]
pub struct Comparison {
    template: Moments,
    /// The weighted sums of v, v², v·t, v·gx and v·gy, for the target's intensity v.
    sums: [f32; 5],
}

#[derive(Clone, Copy)]
pub struct Update {
    pub translation: [f32; 2],
    /// The weighted SSD before the update, at equal mean and contrast, divided by the template's
    /// energy: 2 - 2 NCC. NaN if the target window is constant.
    pub relative_residual: f32,
}

impl<S: Simd> Window<S> {
    /// `sigma` is the standard deviation of the weights, in pixels.
    #[inline(always)]
    pub fn new(simd: S, side: usize, sigma: f32) -> Self {
        let mut weights = vec![0.0; side.next_multiple_of(S::f32s::LEN)];
        for (index, weight) in weights[..side].iter_mut().enumerate() {
            let offset = (index as f32 - 0.5 * (side - 1) as f32) / sigma;
            *weight = (-0.5 * offset * offset).exp();
        }
        let zero = S::f32s::splat(simd, 0.0);
        let mut blocks = Vec::new();
        for left in (0..side).step_by(S::f32s::LEN) {
            let mut rows = Vec::with_capacity(side);
            for &weight in &weights[..side] {
                rows.push(Row {
                    values: zero,
                    weights: load_register(simd, &weights, left) * weight,
                    gradient: [zero; 2],
                });
            }
            blocks.push(ColumnBlock {
                rows,
                valid_rows: 0..0,
                lanes: S::mask32s::splat(simd, false),
            });
        }
        Self {
            blocks,
            moments: Moments::default(),
            hessian: [0.0; 3],
            inverse_hessian: [0.0; 3],
        }
    }

    #[inline(always)]
    fn make_cursor(&self, center: [f32; 2]) -> BlockCursor {
        let radius = 0.5 * (self.blocks[0].rows.len() - 1) as f32;
        let (x, y) = (center[0] - radius, center[1] - radius);
        let (left, top) = (x.floor(), y.floor());
        BlockCursor {
            left: left as i32 as isize,
            top: top as i32 as isize,
            fraction: [x - left, y - top],
        }
    }

    /// Requests the pixels around `center`, if `plane` exceeds a typical L2 cache.
    #[inline(always)]
    pub fn prefetch(&self, plane: &Plane, center: [f32; 2]) {
        const MIN_PIXELS: usize = 1 << 17;
        if plane.data().len() < MIN_PIXELS {
            return;
        }
        let (cursor, side) = (self.make_cursor(center), self.blocks[0].rows.len() + 3);
        let left = (cursor.left - 1).clamp(0, plane.width as isize - 1) as usize;
        let top = (cursor.top - 1).clamp(0, plane.height as isize) as usize;
        let first_pixel = &plane.data()[left..=left];
        for y in top..plane.height.min(top + side) {
            prefetch(first_pixel, size_of::<f32>() * y * plane.stride());
            prefetch(
                first_pixel,
                size_of::<f32>() * (y * plane.stride() + side + 1),
            );
        }
    }

    /// Samples the template around `center`. Returns whether its second-moment matrix is well
    /// conditioned.
    #[inline(always)]
    pub fn set_template(&mut self, simd: S, plane: &Plane, center: [f32; 2]) -> bool {
        let zero = S::f32s::splat(simd, 0.0);
        let center_intensity = get_nearest_intensity(plane, center);
        let mut cursor = self.make_cursor(center);
        let (mut moment_sums, mut hessian_sums) = ([zero; 7], [zero; 3]);
        for block in &mut self.blocks {
            let mut reader;
            (reader, block.valid_rows, block.lanes) =
                cursor.next_block(simd, plane, 0..block.rows.len(), 1);
            if block.valid_rows.is_empty() {
                continue;
            }
            let (mut block_sums, [mut xx, mut xy, mut yy]) = ([zero; 7], [zero; 3]);
            let first = reader.read_values_and_differences();
            let mut upper = reader.read_values_and_differences();
            let mut lower = reader.read_values_and_differences();
            let (mut above, mut current) = (
                reader.interpolate_y(first[0], upper[0]),
                reader.interpolate_y(upper[0], lower[0]),
            );
            for row in &mut block.rows[block.valid_rows.clone()] {
                let gradient_x = reader.interpolate_y(upper[1], lower[1]);
                (upper, lower) = (lower, reader.read_values_and_differences());
                let below = reader.interpolate_y(upper[0], lower[0]);
                let gradient_y = below - above;
                row.values = current - center_intensity;
                row.gradient = [row.weights * gradient_x, row.weights * gradient_y];
                row.accumulate_moments(&mut block_sums);
                xx = row.gradient[0].mul_add(gradient_x, xx);
                xy = row.gradient[0].mul_add(gradient_y, xy);
                yy = row.gradient[1].mul_add(gradient_y, yy);
                (above, current) = (current, below);
            }
            add_masked::<S, 7>(&mut moment_sums, block_sums, block.lanes);
            add_masked::<S, 3>(&mut hessian_sums, [xx, xy, yy], block.lanes);
        }
        self.moments = Moments::from_sums(reduce_sums::<S, 7>(moment_sums));
        let [xx, xy, yy] = reduce_sums::<S, 3>(hessian_sums);
        // Subtracting the mean gradient eliminates the intensity offset from the normal equations.
        let ([x, y], factor) = (self.moments.gradient_sum, self.moments.inverse_weight);
        let (xx, xy, yy) = (
            xx - x * x * factor,
            xy - x * y * factor,
            yy - y * y * factor,
        );
        let (determinant, trace) = (xx * yy - xy * xy, xx + yy);
        // The differences span two pixels, so they are twice the gradients.
        let scale = 2.0 / determinant;
        self.hessian = [0.25 * xx, 0.25 * xy, 0.25 * yy];
        self.inverse_hessian = [yy * scale, -xy * scale, xx * scale];
        determinant > MIN_ISOTROPY * trace * trace && trace * self.moments.inverse_weight > 1e-10
    }

    /// The weighted variance of the template's intensity.
    #[inline(always)]
    pub fn get_variance(&self) -> f32 {
        self.moments.energy * self.moments.inverse_weight
    }

    /// The variance of the derivative at 0°, 45°, 90° and 135°, over that of the intensity.
    #[inline(always)]
    pub fn compute_sharpness(&self) -> [f32; 4] {
        let ([xx, xy, yy], factor) = (self.hessian, 1.0 / self.moments.energy);
        let (xx, xy, yy) = (xx * factor, xy * factor, yy * factor);
        [xx, 0.5 * (xx + yy) + xy, yy, 0.5 * (xx + yy) - xy]
    }

    /// The minimum sharpness over all directions: the lowest relative residual that a displacement
    /// of one pixel causes.
    #[inline(always)]
    pub fn compute_min_sharpness(&self) -> f32 {
        let [xx, xy, yy] = self.hessian;
        (0.5 * (xx + yy) - (0.25 * (xx - yy).powi(2) + xy * xy).sqrt()) / self.moments.energy
    }

    /// Samples the window at `center` in `plane`.
    #[inline(always)]
    pub fn compare(&self, simd: S, plane: &Plane, center: [f32; 2]) -> Comparison {
        let zero = S::f32s::splat(simd, 0.0);
        let center_intensity = get_nearest_intensity(plane, center);
        let (mut cursor, mut sums) = (self.make_cursor(center), [zero; 5]);
        let mut is_clipped = false;
        for block in &self.blocks {
            let (mut reader, rows, lanes) =
                cursor.next_block(simd, plane, block.valid_rows.clone(), 0);
            is_clipped |= (rows != block.valid_rows) | (block.lanes & !lanes).any_true();
            if rows.is_empty() {
                continue;
            }
            let [mut sum, mut squares, mut products, mut x, mut y] = [zero; 5];
            let mut upper = reader.read_values() - center_intensity;
            for row in &block.rows[rows] {
                let lower = reader.read_values() - center_intensity;
                let value = reader.interpolate_y(upper, lower);
                let weighted = value * row.weights;
                sum += weighted;
                squares = weighted.mul_add(value, squares);
                products = weighted.mul_add(row.values, products);
                x = value.mul_add(row.gradient[0], x);
                y = value.mul_add(row.gradient[1], y);
                upper = lower;
            }
            add_masked::<S, 5>(
                &mut sums,
                [sum, squares, products, x, y],
                lanes & block.lanes,
            );
        }
        let template = if is_clipped {
            self.compute_clipped_moments(simd, plane, center)
        } else {
            self.moments
        };
        Comparison {
            template,
            sums: reduce_sums::<S, 5>(sums),
        }
    }

    /// Computes the Gauss-Newton update, after scaling the target to the template's contrast.
    #[inline(always)]
    pub fn compute_update(&self, comparison: &Comparison) -> Update {
        let Comparison {
            template,
            sums: [sum, squares, products, x, y],
        } = *comparison;
        let mean = sum * template.inverse_weight;
        let gain = (template.energy / (squares - sum * mean)).sqrt();
        let correlation = (products - sum * template.mean) / template.energy * gain;
        let x = correlation * template.gradient_covariance[0]
            - gain * (x - mean * template.gradient_sum[0]);
        let y = correlation * template.gradient_covariance[1]
            - gain * (y - mean * template.gradient_sum[1]);
        // The Hessian is the whole template's, and shrinks with the overlap at the image's border.
        let scale =
            (template.inverse_weight / self.moments.inverse_weight).min(MAX_OVERLAP_CORRECTION);
        let (x, y) = (scale * x, scale * y);
        let [xx, xy, yy] = self.inverse_hessian;
        Update {
            translation: [xx * x + xy * y, xy * x + yy * y],
            relative_residual: 2.0 - 2.0 * correlation,
        }
    }

    /// The moments of the part of the template that is inside `plane` when it is at `center`.
    #[inline(always)]
    fn compute_clipped_moments(&self, simd: S, plane: &Plane, center: [f32; 2]) -> Moments {
        let zeros = [S::f32s::splat(simd, 0.0); 7];
        let (mut cursor, mut sums) = (self.make_cursor(center), zeros);
        for block in &self.blocks {
            let (_, rows, lanes) = cursor.next_block(simd, plane, block.valid_rows.clone(), 0);
            let mut block_sums = zeros;
            for row in &block.rows[rows] {
                row.accumulate_moments(&mut block_sums);
            }
            add_masked::<S, 7>(&mut sums, block_sums, lanes & block.lanes);
        }
        Moments::from_sums(reduce_sums::<S, 7>(sums))
    }
}

/// Subtracting this intensity avoids cancellation in the sums of a low-contrast window.
#[inline(always)]
fn get_nearest_intensity(plane: &Plane, [x, y]: [f32; 2]) -> f32 {
    plane.at(
        ((x + 0.5) as u32 as usize).min(plane.width - 1),
        ((y + 0.5) as u32 as usize).min(plane.height - 1),
    )
}

#[inline(always)]
fn add_masked<S: Simd, const N: usize>(
    sums: &mut [Register<S>; N],
    terms: [Register<S>; N],
    lanes: S::mask32s,
) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum = lanes.select(*sum + term, *sum);
    }
}

#[inline(always)]
fn reduce_sums<S: Simd, const N: usize>(sums: [Register<S>; N]) -> [f32; N] {
    let mut totals = [0.0; N];
    for (total, sum) in totals.iter_mut().zip(sums) {
        *total = sum.reduce_sum();
    }
    totals
}

/// The integer and fractional position of the top-left sample of the next column block.
struct BlockCursor {
    left: isize,
    top: isize,
    fraction: [f32; 2],
}

impl BlockCursor {
    /// Returns a reader that starts `margin` pixels before the block's valid part, and the subset
    /// of `rows` and the lanes that are at least `margin` pixels inside the image. Advances by one
    /// block.
    #[inline(always)]
    fn next_block<'a, S: Simd>(
        &mut self,
        simd: S,
        plane: &'a Plane,
        rows: Range<usize>,
        margin: isize,
    ) -> (BilinearReader<'a, S>, Range<usize>, S::mask32s) {
        let (width, height) = (plane.width as isize, plane.height as isize);
        let (left, lanes) = (self.left - margin, S::f32s::LEN as isize);
        self.left += lanes;
        let column_limit = width - 1 - 2 * margin;
        let columns = S::f32s::from_fn(simd, |lane| lane as f32) + left as f32;
        let inside = columns.simd_ge(0.0) & columns.simd_lt(column_limit as f32);
        // Lanes left of the image read the row above, which the first row does not have.
        let first = (margin + isize::from(left < 0) - self.top).max(rows.start as isize);
        let end = (height - 1 - margin - self.top).min(rows.end as isize);
        let is_visible = first < end && left > -lanes && left < column_limit;
        let reader = BilinearReader {
            simd,
            data: plane.data(),
            stride: plane.stride(),
            start: (self.top + first - margin)
                .wrapping_mul(plane.stride() as isize)
                .wrapping_add(left) as usize,
            fraction: self.fraction,
        };
        (
            reader,
            if is_visible {
                first as usize..end as usize
            } else {
                0..0
            },
            inside,
        )
    }
}

/// Bilinear interpolation of one native vector of adjacent positions, row by row.
struct BilinearReader<'a, S: Simd> {
    simd: S,
    data: &'a [f32],
    stride: usize,
    start: usize,
    fraction: [f32; 2],
}

impl<'a, S: Simd> BilinearReader<'a, S> {
    #[inline(always)]
    fn next_pixels(&mut self, extra_count: usize) -> &'a [f32] {
        let pixels = &self.data[self.start..self.start + S::f32s::LEN + extra_count];
        self.start += self.stride;
        pixels
    }

    #[inline(always)]
    fn interpolate_x(&self, left: Register<S>, right: Register<S>) -> Register<S> {
        (right - left).mul_add(self.fraction[0], left)
    }

    #[inline(always)]
    fn interpolate_y(&self, upper: Register<S>, lower: Register<S>) -> Register<S> {
        (lower - upper).mul_add(self.fraction[1], upper)
    }

    #[inline(always)]
    fn read_values(&mut self) -> Register<S> {
        let pixels = self.next_pixels(1);
        self.interpolate_x(
            load_register(self.simd, pixels, 0),
            load_register(self.simd, pixels, 1),
        )
    }

    /// The values one pixel to the right, and their horizontal central differences.
    #[inline(always)]
    fn read_values_and_differences(&mut self) -> [Register<S>; 2] {
        let (simd, pixels) = (self.simd, self.next_pixels(3));
        let (a, b) = (
            load_register(simd, pixels, 0),
            load_register(simd, pixels, 1),
        );
        let (c, d) = (
            load_register(simd, pixels, 2),
            load_register(simd, pixels, 3),
        );
        [self.interpolate_x(b, c), self.interpolate_x(c - a, d - b)]
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{Matrix3, Vector3};

    use super::*;
    use crate::image::Sampler;
    use crate::runtime::Context;

    /// Scalar weighted least squares for a translation and an intensity offset, after
    /// standardizing the target to the template's variance.
    fn solve_reference_translation(
        planes: [&Plane; 2],
        centers: [[f32; 2]; 2],
        side: usize,
    ) -> [f32; 2] {
        let mut pixels = Vec::new();
        let radius = 0.5 * (side - 1) as f32;
        for index in 0..side * side {
            let (x, y) = (
                (index % side) as f32 - radius,
                (index / side) as f32 - radius,
            );
            let sample = |image_index: usize, dx: f32, dy: f32| {
                let [left, top] = centers[image_index];
                Sampler::new(planes[image_index]).at(left + x + dx, top + y + dy)
            };
            let gradient_x = (sample(0, 1.0, 0.0) - sample(0, -1.0, 0.0)) / 2.0;
            let gradient_y = (sample(0, 0.0, 1.0) - sample(0, 0.0, -1.0)) / 2.0;
            let weight = (-0.5 * (x * x + y * y) / (0.3 * side as f32).powi(2)).exp();
            let row = Vector3::new(gradient_x, gradient_y, 1.0);
            let values = [sample(0, 0.0, 0.0), sample(1, 0.0, 0.0)];
            pixels.push((weight, row, values));
        }
        let total: f32 = pixels.iter().map(|pixel| pixel.0).sum();
        let average = |term: &dyn Fn([f32; 2]) -> f32| {
            pixels
                .iter()
                .map(|pixel| pixel.0 * term(pixel.2))
                .sum::<f32>()
                / total
        };
        let covariance = |i: usize, j: usize| {
            average(&|values| values[i] * values[j])
                - average(&|values| values[i]) * average(&|values| values[j])
        };
        let gain = (covariance(0, 0) / covariance(1, 1)).sqrt();
        let correlation = gain * covariance(0, 1) / covariance(0, 0);
        let (mut normal, mut rhs) = (Matrix3::zeros(), Vector3::zeros());
        for &(weight, row, [template, target]) in &pixels {
            normal += weight * row * row.transpose();
            rhs += weight * row * (correlation * template - gain * target);
        }
        let solution = normal.try_inverse().unwrap() * rhs;
        [solution[0], solution[1]]
    }

    #[test]
    fn compute_update_matches_scalar_least_squares() {
        let (first, second) = (Plane::random(60, 50), Plane::random(61, 50));
        let centers = [[30.3, 24.8], [28.9, 25.5]];
        for context in Context::for_every_simd_level() {
            for side in [5, 8, 11, 15, 31] {
                let update = dispatch!(context.level(), simd => {
                    let mut window = Window::new(simd, side, 0.3 * side as f32);
                    assert!(window.set_template(simd, &first, centers[0]));
                    window.compute_update(&window.compare(simd, &second, centers[1]))
                });
                let [x, y] = solve_reference_translation([&first, &second], centers, side);
                assert!((update.translation[0] - x).hypot(update.translation[1] - y) < 1e-3);
            }
        }
    }
}
