//! A [`Model`]'s reweighted normal equations, accumulated in lanes.

use super::formulas::Model;
use super::scoring::{broadcast_parameters, load_lanes};
use crate::error::Result;
use crate::ransac::model::DataView;
use crate::refine::{
    Loss, MAX_UNKNOWNS, NormalEquations, Objective, Parameters, Step, pad_with_zeros,
};
use crate::runtime::Context;
use crate::simd::dispatch;
use crate::simd::lanes::{Lanes, Scalar};
use crate::simd::table::{BLOCK, Table};

/// The sums outnumber the registers, so this many vectors of data points are added to each at once.
const PENDING_VECTORS: usize = 8;

/// The values that a data point leaves pending: its weight, then each component and its derivatives.
#[inline(always)]
fn get_pending_width<M: Model>() -> usize {
    1 + M::RESIDUALS * (1 + M::DERIVATIVES)
}

#[inline(always)]
fn is_zero_derivative<M: Model>(component: usize, derivative: usize) -> bool {
    M::ZERO_DERIVATIVES[component] >> derivative & 1 == 1
}

/// Where the sums hold entry `i` of the gradient, followed by row `i` of the lower triangle.
const fn get_row_start(i: usize) -> usize {
    i * (i + 3) / 2
}

#[inline(always)]
fn accumulate_matrix_row<M: Model, V: Lanes, const I: usize>(sums: &mut [V], pending: &[V]) {
    if I >= M::DERIVATIVES {
        return;
    }
    let stored = &mut sums[get_row_start(I)..][..I + 2];
    let mut matrix_row: [V; MAX_UNKNOWNS + 1] = pad_with_zeros(stored);
    for row in pending.chunks_exact(get_pending_width::<M>()) {
        for component in 0..M::RESIDUALS {
            if is_zero_derivative::<M>(component, I) {
                continue;
            }
            let values = &row[1 + component * (1 + M::DERIVATIVES)..];
            let weighted = values[1 + I] * row[0];
            for j in 0..I + 2 {
                if j == 0 || !is_zero_derivative::<M>(component, j - 1) {
                    matrix_row[j] = weighted.mul_add(values[j], matrix_row[j]);
                }
            }
        }
    }
    stored.copy_from_slice(&matrix_row[..I + 2]);
}

#[inline(always)]
fn store_matrix_row<M: Model, V: Lanes, const I: usize>(sums: &[V], totals: &mut NormalEquations) {
    if I < M::DERIVATIVES {
        totals.gradient[I] = sums[get_row_start(I)].sum().into();
        for j in 0..I + 1 {
            totals.information[I][j] = sums[get_row_start(I) + 1 + j].sum().into();
        }
    }
}

/// Declares a slice of `length` zeros, in the smallest of the listed arrays that holds them. An array's
/// length cannot depend on `M`, and zeroing the largest would show in the time of a small fit.
macro_rules! zeroed_buffer {
    ($name:ident = [$zero:expr; $length:expr] among $($array:ident $capacity:expr),*) => {
        $(let mut $array;)*
        let $name: &mut [_] = $(if $length <= $capacity {
            $array = [$zero; $capacity];
            &mut $array[..$length]
        } else)* {
            unreachable!("the last capacity is that of MAX_UNKNOWNS")
        };
    };
}

/// A constant index lets the compiler keep a row in registers, and drop the unused rows.
macro_rules! for_each_matrix_row {
    ($index:ident => $body:expr) => {
        for_each_matrix_row!($index in 0 1 2 3 4 5 6 7 8 9 10 11 => $body)
    };
    ($index:ident in $($value:literal)* => $body:expr) => {
        $({
            const $index: usize = $value;
            $body;
        })*
    };
}

#[inline(always)]
fn linearize<M: Model, V: Lanes>(
    zero: V,
    model: &M,
    table: &Table<V::Scalar>,
    parameters: &Parameters,
    loss: Loss,
) -> NormalEquations {
    let parameters = broadcast_parameters::<M, V, f64>(zero, parameters);
    let max_square = zero.constant(loss.cutoff.powi(2));
    let (mut score, mut squares) = (zero, zero);
    let width = get_pending_width::<M>();
    zeroed_buffer!(sums = [zero; get_row_start(M::DERIVATIVES)] among small 20, medium 35, large 54, largest get_row_start(MAX_UNKNOWNS));
    zeroed_buffer!(pending = [zero; PENDING_VECTORS * width] among small 56, medium 88, large 168, largest PENDING_VECTORS * (1 + 3 * (1 + MAX_UNKNOWNS)));
    for blocks in
        (table.column_blocks()).chunks(PENDING_VECTORS * V::WIDTH / BLOCK * (M::COLUMNS + 1))
    {
        let mut filled = 0;
        for block in blocks.chunks_exact(M::COLUMNS + 1) {
            for part in 0..BLOCK / V::WIDTH {
                let (row, prior_weight) = load_lanes::<M, V>(zero, block, part * V::WIDTH);
                let squared = model.compute_squared_residual(&parameters, &row, max_square);
                let is_inside = squared.lt(max_square);
                let (point_score, weight) =
                    loss.compute_score_and_irls_weight(squared.zero_unless(is_inside));
                // The modulo spares a bounds check, which would keep the model's constants in the loop.
                let entry = &mut pending[filled % PENDING_VECTORS * width..][..width];
                entry[0] = weight * prior_weight;
                score = point_score
                    .zero_unless(is_inside)
                    .mul_add(prior_weight, score);
                squares = squared.zero_unless(is_inside).mul_add(entry[0], squares);
                // Outliers may be NaN, which a weight of zero would not remove.
                let residuals = model.linearize(&parameters, &row);
                for component in 0..M::RESIDUALS {
                    let values = &mut entry[1 + component * (1 + M::DERIVATIVES)..];
                    values[0] = residuals[component].0.zero_unless(is_inside);
                    for i in 0..M::DERIVATIVES {
                        if !is_zero_derivative::<M>(component, i) {
                            values[1 + i] = residuals[component].1[i].zero_unless(is_inside);
                        }
                    }
                }
                filled += usize::from(V::to_bitmask(is_inside) != 0);
            }
        }
        for_each_matrix_row!(I => accumulate_matrix_row::<M, V, I>(sums, &pending[..filled * width]));
    }
    let mut totals = NormalEquations {
        score: score.sum().into(),
        weighted_squares: squares.sum().into(),
        ..NormalEquations::default()
    };
    for_each_matrix_row!(I => store_matrix_row::<M, V, I>(sums, &mut totals));
    totals
}

pub struct RobustObjective<'a, M> {
    context: &'a Context<'a>,
    model: &'a M,
    data: DataView<'a>,
    loss: Loss,
}

impl<'a, M> RobustObjective<'a, M> {
    pub fn new(context: &'a Context<'a>, model: &'a M, data: DataView<'a>, loss: Loss) -> Self {
        Self {
            context,
            model,
            data,
            loss,
        }
    }
}

impl<M: Model> Objective for RobustObjective<'_, M> {
    type Parameters = Parameters;

    fn unknown_count(&self) -> usize {
        self.model.unknown_count()
    }

    fn precision(&self) -> f64 {
        match self.data {
            DataView::Working(_) => f32::EPSILON.into(),
            DataView::All(_) => f64::EPSILON,
        }
    }

    fn linearize(&self, parameters: &Parameters) -> Result<NormalEquations> {
        let (model, loss, level) = (self.model, self.loss, self.context.level());
        let sums = match self.data {
            DataView::Working(table) => {
                dispatch!(level, simd => linearize(f32::zeros(simd), model, table, parameters, loss))
            }
            DataView::All(tables) => {
                let parts = self.context.map(tables.len(), |part| {
                    let table = &tables[part];
                    Ok(dispatch!(level, simd => linearize(f64::zeros(simd), model, table, parameters, loss)))
                })?;
                let mut sums = NormalEquations::default();
                parts.iter().for_each(|part| sums.add(part));
                sums
            }
        };
        let mut equations = model.project_to_tangent_space(parameters, sums);
        model.add_prior(parameters, loss, &mut equations);
        Ok(equations)
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        self.model.retract(parameters, step)
    }
}
