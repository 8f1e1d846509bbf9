//! The robust loss.

use crate::runtime::Context;
use crate::simd::dispatch;
use crate::simd::lanes::{Lanes, Scalar};
use crate::simd::table::{BLOCK, Table, iter_padded_blocks};

/// Cauchy's loss of a given scale, flat beyond a cutoff. Real residuals have heavy tails, since
/// keypoints differ in size; a large scale makes it the truncated square.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loss {
    pub scale: f64,
    pub cutoff: f64,
}

/// `ln(1 + u) / 4` by two terms of its series, which needs no logarithm, and four times its derivative.
#[inline(always)]
fn cauchy<V: Lanes>(u: V) -> (V, V) {
    let root = (u + 1.0).sqrt() + 1.0;
    let z = u / (root * root);
    let z2 = z * z;
    (z * (z2 * (1.0 / 3.0) + 1.0), (-(z2 * z2) + 1.0) / (u + 1.0))
}

impl Loss {
    pub fn truncated_square(cutoff: f64) -> Self {
        Self {
            scale: 100.0 * cutoff,
            cutoff,
        }
    }

    /// That of a search, whose noise is known only by its inlier `threshold`.
    pub fn from_threshold(threshold: f64) -> Self {
        Self {
            scale: threshold / 2.0,
            cutoff: threshold,
        }
    }

    pub fn scale_by(self, factor: f64) -> Self {
        Self {
            scale: self.scale * factor,
            cutoff: self.cutoff * factor,
        }
    }

    /// The score that a unit of weighted squares costs, for a term that is added to the data's.
    pub fn get_cost_per_square(self) -> f64 {
        0.25 / (self.scale.powi(2) * cauchy((self.cutoff / self.scale).powi(2)).0)
    }

    /// A data point's score, from 1 at a zero residual to 0 at the cutoff, and its IRLS weight.
    /// Both are undefined beyond the cutoff.
    #[inline(always)]
    pub fn compute_score_and_irls_weight<V: Lanes>(self, squared_residual: V) -> (V, V) {
        let ceiling = cauchy((self.cutoff / self.scale).powi(2)).0;
        let (loss, weight) = cauchy(squared_residual * self.scale.powi(-2));
        (loss * (-1.0 / ceiling) + 1.0, weight)
    }
}

/// The weighted sum of the data points' scores.
pub fn compute_total_score(
    context: &Context,
    table: &Table<f32>,
    squared_residuals: &[f32],
    loss: Loss,
) -> f64 {
    dispatch!(context.level(), simd => sum_gains(f32::zeros(simd), table, squared_residuals, loss))
        .into()
}

#[inline(always)]
fn sum_gains<V: Lanes<Scalar = f32>>(
    zero: V,
    table: &Table<f32>,
    squares: &[f32],
    loss: Loss,
) -> f32 {
    let (mut sum, mut tail) = (zero, [0.0; BLOCK]);
    for (block, squares) in iter_padded_blocks(squares, &mut tail).enumerate() {
        let weights = &table.block(block)[table.column_count()].0;
        for lane in (0..BLOCK).step_by(V::WIDTH) {
            let squared = zero
                .load(&squares[lane..])
                .min(zero.constant(loss.cutoff.powi(2)));
            sum = loss
                .compute_score_and_irls_weight(squared)
                .0
                .mul_add(zero.load(&weights[lane..]), sum);
        }
    }
    sum.sum()
}
