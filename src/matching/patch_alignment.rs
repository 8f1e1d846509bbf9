//! Affine alignment of a patch between two images: inverse-compositional Lucas-Kanade (Baker and
//! Matthews 2004) on normalized intensities, with a Gaussian prior at the initial map.

use fearless_simd::f32x16;
use nalgebra::{Matrix2, Matrix6, Vector2, Vector6};

use crate::error::Result;
use crate::image::{LANES, Layer, Patch, Pyramid, lane_indices, load};
use crate::runtime::Context;
use crate::simd::*;

const SIDE: usize = LANES;
/// The distance from a patch's center to its outermost samples, in samples.
const HALF_SIDE: f32 = (SIDE - 1) as f32 / 2.0;
const MAX_ITERATIONS: usize = 8;
/// The largest ratio of a map's singular values.
const MAX_ANISOTROPY: f32 = 6.0;
/// The smoothing σ, and the largest translation from the initial map, in samples.
const SMOOTHING_SIGMA: f32 = 0.7;
pub const MAX_DISPLACEMENT: f32 = 3.0;
/// The σ of the Gaussian window, relative to `HALF_SIDE`.
const WINDOW_SIGMA: f32 = 0.7;
/// A patch with a smaller standard deviation is quantization noise: one level of 255.
const MIN_STD_DEV: f32 = 0.004;
/// The prior's precision for the translation and for the linear part, relative to the mean squared
/// gradient. It holds the parameters that the texture does not determine.
const TRANSLATION_PRIOR: f32 = 0.002;
const LINEAR_PRIOR: f32 = 0.01;
/// The central difference, in standard deviations of the patch, at which a gradient saturates.
const SATURATION: f32 = 0.3;

/// The pyramid that [`PatchAligner`] samples.
pub fn build_patch_pyramid(context: &Context, image: &Layer) -> Result<Pyramid> {
    let ratio = std::f32::consts::SQRT_2;
    Pyramid::build_gaussian(context, image, ratio, SMOOTHING_SIGMA, usize::MAX)
}

/// A local affine map from the first image to the second.
#[derive(Clone, Copy, Debug)]
pub struct AffineMatch {
    pub source: Vector2<f32>,
    pub target: Vector2<f32>,
    pub linear: Matrix2<f32>,
}

impl AffineMatch {
    /// The same map, centered on `source`.
    #[inline(always)]
    pub fn recentered(&self, source: Vector2<f32>) -> Self {
        Self {
            source,
            target: self.target + self.linear * (source - self.source),
            ..*self
        }
    }

    /// The geometric mean of the singular values; NaN for a reflection.
    #[inline(always)]
    pub fn scale(&self) -> f32 {
        self.linear.determinant().sqrt()
    }

    #[inline(always)]
    fn is_plausible(&self) -> bool {
        let max_ratio = MAX_ANISOTROPY + 1.0 / MAX_ANISOTROPY;
        self.linear.norm_squared() < max_ratio * self.linear.determinant()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Alignment {
    pub map: AffineMatch,
    /// The correlation of the gradients, whose magnitudes saturate so that no single edge dominates.
    pub correlation: f32,
    /// Twice the smaller eigenvalue of the mean outer product of the two patches' gradients: 1 for
    /// equal isotropic texture, and 0 on a straight edge, along which the match is not localized.
    pub cornerness: f32,
}

pub struct PatchAligner<'a> {
    pyramids: [&'a Pyramid; 2],
    level: Level,
    min_correlation: f32,
    /// A Gaussian window that sums to 1, and is zero on the border.
    weights: Patch<SIDE>,
}

impl<'a> PatchAligner<'a> {
    pub fn new(level: Level, pyramids: [&'a Pyramid; 2], min_correlation: f32) -> Self {
        let window = Patch::<SIDE>::make_gaussian_window(WINDOW_SIGMA);
        let total = window.iter().sum::<f32>().powi(2);
        let weights = Patch(window.map(|row| window.map(|column| row * column / total)));
        Self {
            pyramids,
            level,
            min_correlation,
            weights,
        }
    }

    /// Whether `point` is at least `margin` pixels inside image `side`.
    #[inline(always)]
    fn contains(&self, side: usize, point: Vector2<f32>, margin: f32) -> bool {
        let plane = &self.pyramids[side].layers[0].plane;
        (margin..plane.width as f32 - 1.0 - margin).contains(&point.x)
            && (margin..plane.height as f32 - 1.0 - margin).contains(&point.y)
    }

    /// The width and height of the first image.
    pub fn get_source_size(&self) -> [usize; 2] {
        let plane = &self.pyramids[0].layers[0].plane;
        [plane.width, plane.height]
    }

    /// Refines `initial` on a patch whose samples are `spacing` pixels of the first image apart.
    /// Returns `None` if it diverges, leaves an image, or ends below `min_correlation`.
    pub fn align(&self, initial: &AffineMatch, spacing: f32) -> Option<Alignment> {
        dispatch!(self.level, simd => align(simd, self, initial, spacing))
    }

    /// Samples image `side` with zero mean and unit variance. Returns `None` without contrast.
    #[inline(always)]
    fn sample_normalized<S: Simd>(
        &self,
        simd: S,
        side: usize,
        center: Vector2<f32>,
        step: Matrix2<f32>,
        spacing: f32,
        patch: &mut Patch<SIDE>,
    ) -> Option<()> {
        if !self.contains(side, center, 0.5 * HALF_SIDE * spacing) {
            return None;
        }
        let frame = [step.m11, step.m12, step.m21, step.m22].map(|entry| entry * HALF_SIDE);
        let sampler = self.pyramids[side].sampler(SMOOTHING_SIGMA * spacing);
        sampler.sample_patch(simd, center.into(), frame, patch);
        let [mut sum, mut squares] = [f32x16::splat(simd, 0.0); 2];
        // Subtracting a sample first keeps the variance accurate in single precision.
        let offset = patch.0[SIDE / 2][SIDE / 2];
        for (row, weights) in patch.0.iter().zip(&self.weights.0) {
            let values = load(simd, row, 0) - offset;
            let weighted = values * load(simd, weights, 0);
            sum += weighted;
            squares = weighted.mul_add(values, squares);
        }
        let mean = sum.reduce_sum();
        let variance = squares.reduce_sum() - mean * mean;
        if variance < MIN_STD_DEV * MIN_STD_DEV {
            return None;
        }
        let gain = 1.0 / variance.sqrt();
        for row in &mut patch.0 {
            ((load(simd, row, 0) - (offset + mean)) * gain).store_slice(row);
        }
        Some(())
    }
}

/// The parameters are `[1, u, v]` times the displacement along x, then along y, in samples; `u` and
/// `v` run from -1 to 1.
#[simd]
fn align<S: Simd>(
    simd: S,
    aligner: &PatchAligner,
    initial: &AffineMatch,
    spacing: f32,
) -> Option<Alignment> {
    if !initial.is_plausible() {
        return None;
    }
    let [mut template, mut warped, mut gradient_x, mut gradient_y]: [Patch<SIDE>; 4] =
        Default::default();
    let source_step = Matrix2::identity() * spacing;
    aligner.sample_normalized(simd, 0, initial.source, source_step, spacing, &mut template)?;
    let zero = f32x16::splat(simd, 0.0);
    let u = lane_indices(simd) * (1.0 / HALF_SIDE) - 1.0;
    let get_v = |y: usize| y as f32 / HALF_SIDE - 1.0;

    // For the gradient products xx, xy and yy: the column sums times 1, v and v².
    let mut moments = [[zero; 3]; 3];
    for y in 1..SIDE - 1 {
        let (x_difference, y_difference) =
            template.compute_central_differences::<S, f32x16<S>>(simd, 0, y);
        let (dx, dy) = (x_difference * 0.5, y_difference * 0.5);
        let (weight, v) = (load(simd, &aligner.weights.0[y], 0), get_v(y));
        let (weighted_x, weighted_y) = (dx * weight, dy * weight);
        weighted_x.store_slice(&mut gradient_x.0[y]);
        weighted_y.store_slice(&mut gradient_y.0[y]);
        for (sums, product) in
            moments
                .iter_mut()
                .zip([weighted_x * dx, weighted_x * dy, weighted_y * dy])
        {
            *sums = [
                sums[0] + product,
                product.mul_add(v, sums[1]),
                product.mul_add(v * v, sums[2]),
            ];
        }
    }
    let mut totals = [[0.0; 6]; 3];
    for (total, [one, v, vv]) in totals.iter_mut().zip(moments) {
        for (out, lanes) in total
            .iter_mut()
            .zip([one, one * u, v, one * u * u, v * u, vv])
        {
            *out = lanes.reduce_sum();
        }
    }
    const MONOMIAL_INDICES: [[usize; 3]; 3] = [[0, 1, 2], [1, 3, 4], [2, 4, 5]];
    let hessian = Matrix6::from_fn(|row, column| {
        totals[row / 3 + column / 3][MONOMIAL_INDICES[row % 3][column % 3]]
    });
    let prior = Vector6::from_fn(|index, _| match index % 3 {
        0 => TRANSLATION_PRIOR,
        _ => LINEAR_PRIOR,
    }) * (totals[0][0] + totals[2][0]);
    let factorization = (hessian + Matrix6::from_diagonal(&prior)).cholesky()?;

    let (mut map, mut displacement) = (*initial, Vector6::zeros());
    let target_spacing = spacing * initial.scale();
    for iteration in 0..MAX_ITERATIONS {
        let target_step = map.linear * spacing;
        aligner.sample_normalized(
            simd,
            1,
            map.target,
            target_step,
            target_spacing,
            &mut warped,
        )?;
        let mut products = zero;
        for y in 1..SIDE - 1 {
            let weighted = load(simd, &template.0[y], 0) * load(simd, &aligner.weights.0[y], 0);
            products = weighted.mul_add(load(simd, &warped.0[y], 0), products);
        }
        let correlation = products.reduce_sum();
        // Early termination: each iteration requires a higher correlation of the intensities.
        if correlation < aligner.min_correlation * (0.5 + 0.12 * iteration.min(4) as f32) {
            return None;
        }
        let mut sums = [[zero; 2]; 2];
        for y in 1..SIDE - 1 {
            let residual =
                load(simd, &warped.0[y], 0) - load(simd, &template.0[y], 0) * correlation;
            for (sums, gradient) in sums.iter_mut().zip([&gradient_x, &gradient_y]) {
                let product = residual * load(simd, &gradient.0[y], 0);
                *sums = [sums[0] + product, product.mul_add(get_v(y), sums[1])];
            }
        }
        let mut gradient = -prior.component_mul(&displacement);
        for (axis, [one, v]) in sums.into_iter().enumerate() {
            for (index, lanes) in [one, one * u, v].into_iter().enumerate() {
                gradient[3 * axis + index] += lanes.reduce_sum() / correlation;
            }
        }
        let step = factorization.solve(&gradient);
        displacement += step;
        map.target -= target_step * Vector2::new(step[0], step[3]);
        map.linear -= map.linear * Matrix2::new(step[1], step[2], step[4], step[5]) / HALF_SIDE;
        if !map.is_plausible() || displacement[0].hypot(displacement[3]) > MAX_DISPLACEMENT {
            return None;
        }
        if step.norm_squared() < 0.03 {
            break;
        }
    }
    let [correlation, cornerness] = compare_gradients(simd, &aligner.weights, [&template, &warped]);
    (correlation >= aligner.min_correlation).then_some(Alignment {
        map,
        correlation,
        cornerness,
    })
}

/// Returns the `correlation` and the `cornerness` of an [`Alignment`].
#[inline(always)]
fn compare_gradients<S: Simd>(
    simd: S,
    weights: &Patch<SIDE>,
    patches: [&Patch<SIDE>; 2],
) -> [f32; 2] {
    let zero = f32x16::splat(simd, 0.0);
    let [mut xx, mut xy, mut yy, mut energy] = [zero; 4];
    for (y, row) in (1..).zip(&weights.0[1..SIDE - 1]) {
        let weight = load(simd, row, 0);
        let mut directions = [(zero, zero); 2];
        for (direction, patch) in directions.iter_mut().zip(patches) {
            let (dx, dy) = patch.compute_central_differences::<S, f32x16<S>>(simd, 0, y);
            let squared = dx.mul_add(dx, dy * dy);
            let gain = (weight / (squared + SATURATION * SATURATION)).sqrt();
            *direction = (dx * gain, dy * gain);
            energy = (squared * gain).mul_add(gain, energy);
        }
        let [(x1, y1), (x2, y2)] = directions;
        xx = x1.mul_add(x2, xx);
        xy = x1.mul_add(y2, y1.mul_add(x2, xy));
        yy = y1.mul_add(y2, yy);
    }
    let (xx, xy, yy) = (xx.reduce_sum(), xy.reduce_sum(), yy.reduce_sum());
    [
        2.0 * (xx + yy) / energy.reduce_sum(),
        xx + yy - (xx - yy).hypot(xy),
    ]
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::image::{Layer, Plane};
    use crate::runtime::Context;

    pub const TRUE_MAP: AffineMatch = AffineMatch {
        source: Vector2::new(60.0, 50.0),
        target: Vector2::new(57.3, 52.6),
        linear: Matrix2::new(0.9, -0.3, 0.2, 1.1),
    };

    pub fn evaluate_texture(p: Vector2<f32>) -> f32 {
        let wave = |k: f32| {
            ((0.25 + 0.03 * k) * (p.x * (2.4 * k).cos() + p.y * (2.4 * k).sin()) + k * k).sin()
        };
        (0..12).map(|k| wave(k as f32)).sum::<f32>() / 24.0
    }

    /// `texture`, and its image under `TRUE_MAP` with another gain and bias.
    pub fn make_pyramids(context: &Context, texture: fn(Vector2<f32>) -> f32) -> [Pyramid; 2] {
        let inverse = TRUE_MAP.linear.try_inverse().unwrap();
        let first = Plane::from_fn(120, 100, |x, y| texture(Vector2::new(x as f32, y as f32)));
        let second = Plane::from_fn(120, 100, |x, y| {
            let offset = Vector2::new(x as f32, y as f32) - TRUE_MAP.target;
            0.3 + 0.5 * texture(TRUE_MAP.source + inverse * offset)
        });
        [first, second]
            .map(|plane| build_patch_pyramid(context, &Layer::from_image(plane)).unwrap())
    }

    #[test]
    fn align_recovers_affine_map_from_perturbed_estimate() {
        for context in Context::for_every_simd_level() {
            let pyramids = make_pyramids(&context, evaluate_texture);
            let aligner = PatchAligner::new(context.level(), pyramids.each_ref(), 0.6);
            let initial = AffineMatch {
                target: TRUE_MAP.target + Vector2::new(1.2, -0.9),
                linear: TRUE_MAP.linear + Matrix2::new(0.1, 0.0, 0.1, -0.05),
                ..TRUE_MAP
            };
            let alignment = aligner.align(&initial, 1.0).unwrap();
            assert!((alignment.map.target - TRUE_MAP.target).norm() < 0.1);
            assert!((alignment.map.linear - TRUE_MAP.linear).norm() < 0.06);
            assert!(alignment.correlation > 0.95 && alignment.cornerness > 0.3);
        }
    }

    #[test]
    fn align_reports_no_cornerness_on_straight_edge() {
        let context = Context::new(None);
        let pyramids = make_pyramids(&context, |p| (0.4 * (p.x - 60.0)).tanh());
        let aligner = PatchAligner::new(context.level(), pyramids.each_ref(), 0.6);
        assert!(aligner.align(&TRUE_MAP, 1.0).unwrap().cornerness < 0.02);
    }
}
