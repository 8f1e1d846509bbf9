//! The real roots of a polynomial of even degree, lowest coefficient first.
//!
//! Both methods search `[-1, 1]` for the polynomial, and again for its reverse, whose roots are the
//! reciprocals.

use super::polynomial::evaluate;
use super::vectors::choose;
use crate::simd::lanes::{Lanes, each};

pub enum RealRoots<V: Lanes, const N: usize> {
    /// For one polynomial per lane, where every lane must take the same path.
    Grid(GridRoots<V, N>),
    /// For a single polynomial: every root that its coefficients resolve.
    Isolated(Vec<V>),
}

impl<V: Lanes, const N: usize> RealRoots<V, N> {
    #[inline(always)]
    pub fn new(coefficients: [V; N]) -> Self {
        if V::WIDTH > 1 {
            return Self::Grid(GridRoots::new(coefficients));
        }
        let mut polynomial: [f64; N] = coefficients.map(|value| value.sum().into());
        let mut roots = isolate_roots(polynomial);
        polynomial.reverse();
        roots.extend(isolate_roots(polynomial).into_iter().map(f64::recip));
        let to_lanes = |root| coefficients[0].constant(root);
        Self::Isolated(roots.into_iter().map(to_lanes).collect())
    }

    /// One more root of each lane, NaN for lanes that have no more; `None` when none has.
    #[inline(always)]
    pub fn next_root(&mut self) -> Option<V> {
        match self {
            Self::Grid(roots) => roots.next_root(),
            Self::Isolated(roots) => roots.pop(),
        }
    }
}

/// The roots in `[-1, 1]`, ascending. A polynomial is monotonic between the roots of its derivative
/// (Rolle), so each derivative's roots bracket those of the next lower one, however close they are.
fn isolate_roots<const N: usize>(coefficients: [f64; N]) -> Vec<f64> {
    let mut derivatives = [coefficients; N];
    for order in 1..N {
        for power in 0..N - order {
            derivatives[order][power] = derivatives[order - 1][power + 1] * (power + 1) as f64;
        }
    }
    let (mut roots, mut extrema) = (Vec::with_capacity(N), Vec::with_capacity(N));
    for order in (0..N - 1).rev() {
        let polynomial = &derivatives[order][..N - order];
        let derivative = &derivatives[order + 1][..N - order - 1];
        std::mem::swap(&mut roots, &mut extrema);
        let (mut low, mut low_value) = (-1.0, evaluate(polynomial, -1.0));
        for high in extrema.drain(..).chain([1.0]) {
            let high_value = evaluate(polynomial, high);
            if (low_value < 0.0) != (high_value < 0.0) {
                roots.push(refine_root(polynomial, derivative, [low, high], low_value));
            }
            (low, low_value) = (high, high_value);
        }
    }
    roots
}

/// Newton's method, which bisects where a step would leave the bracket.
fn refine_root(polynomial: &[f64], derivative: &[f64], bracket: [f64; 2], low_value: f64) -> f64 {
    let (mut bracket, mut x) = (bracket, bracket[0].midpoint(bracket[1]));
    for _ in 0..f64::MANTISSA_DIGITS {
        let (sign, previous) = (low_value.signum(), x);
        (bracket, x) = take_newton_step(polynomial, derivative, bracket, sign, x);
        // Convergence is quadratic, so the error is now about the square of this step.
        if (x - previous).abs() < 1e-11 {
            break;
        }
    }
    x
}

/// Returns the narrowed bracket and the next estimate. `low_sign` is the sign at its lower end.
#[inline(always)]
fn take_newton_step<V: Lanes>(
    polynomial: &[V],
    derivative: &[V],
    [low, high]: [V; 2],
    low_sign: V,
    x: V,
) -> ([V; 2], V) {
    let value = evaluate(polynomial, x);
    let [low, high] = choose((value * low_sign).gt_scalar(0.0), [x, high], [low, x]);
    let newton = x - value / evaluate(derivative, x);
    let is_outside = newton.lt(low) | high.lt(newton);
    (
        [low, high],
        V::select(is_outside, (low + high) * 0.5, newton),
    )
}

/// Brackets roots by sign changes on a grid, so it misses two roots within one cell.
pub struct GridRoots<V: Lanes, const N: usize> {
    coefficients: [V; N],
    /// Where each bracket starts, plus `REVERSE_OFFSET` for the reverse; NaN after a lane's last.
    starts: [V; N],
    next_index: usize,
}

const REVERSE_OFFSET: f64 = 4.0;
/// With 48 cells, the five-point solver finds 1% more true solutions in 3% more time.
const CELL_COUNT: usize = 40;
const CELL_WIDTH: f64 = 2.0 / CELL_COUNT as f64;
/// From half a cell's width, quadratic convergence reaches single precision in three steps.
const NEWTON_STEP_COUNT: usize = 4;

impl<V: Lanes, const N: usize> GridRoots<V, N> {
    #[inline(always)]
    fn new(coefficients: [V; N]) -> Self {
        let lanes = coefficients[0];
        let mut starts = [lanes.constant(f64::NAN); N];
        let reverse = each!(i in N => coefficients[N - 1 - i]);
        for (polynomial, offset) in [(coefficients, 0.0), (reverse, REVERSE_OFFSET)] {
            let mut low_sign = evaluate(&polynomial, lanes.constant(-1.0)).sign();
            for cell in 0..CELL_COUNT {
                let start = cell as f64 * CELL_WIDTH - 1.0;
                let high_sign = evaluate(&polynomial, lanes.constant(start + CELL_WIDTH)).sign();
                let has_root = (low_sign * high_sign).lt_scalar(0.0);
                low_sign = high_sign;
                for slot in (1..N - 1).rev() {
                    starts[slot] = V::select(has_root, starts[slot - 1], starts[slot]);
                }
                starts[0] = V::select(has_root, lanes.constant(start + offset), starts[0]);
            }
        }
        Self {
            coefficients,
            starts,
            next_index: 0,
        }
    }

    #[inline(always)]
    fn next_root(&mut self) -> Option<V> {
        let start = self.starts[self.next_index];
        if V::to_bitmask(start.gt_scalar(-2.0)) == 0 {
            return None;
        }
        self.next_index += 1;
        let is_reversed = start.gt_scalar(REVERSE_OFFSET / 2.0);
        let reverse = each!(i in N => self.coefficients[N - 1 - i]);
        let polynomial = choose(is_reversed, reverse, self.coefficients);
        let derivative = each!(i in N => polynomial[i] * i as f64);
        let low = V::select(is_reversed, start + -REVERSE_OFFSET, start);
        let low_sign = evaluate(&polynomial, low).sign();
        let mut bracket = [low, low + CELL_WIDTH];
        let mut x = (bracket[0] + bracket[1]) * 0.5;
        for _ in 0..NEWTON_STEP_COUNT {
            (bracket, x) = take_newton_step(&polynomial, &derivative[1..], bracket, low_sign, x);
        }
        Some(V::select(is_reversed, x.inverse(), x))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::polynomial::add_product;

    #[test]
    fn real_roots_separates_close_roots_of_a_scalar_polynomial() {
        let expected = [-40.0, -0.7, 0.3, 0.300_001, 5.0, 5.000_1];
        // x² + 1 adds two roots that are not real.
        let mut coefficients = vec![1.0, 0.0, 1.0];
        for root in expected {
            let mut product = vec![0.0; coefficients.len() + 1];
            add_product(&mut product, 1.0, &coefficients, &[-root, 1.0]);
            coefficients = product;
        }
        let mut roots = RealRoots::<f64, 9>::new(coefficients.try_into().unwrap());
        let mut actual: Vec<f64> = std::iter::from_fn(|| roots.next_root()).collect();
        actual.sort_by(f64::total_cmp);
        assert_eq!(actual.len(), expected.len());
        for (actual, expected) in actual.into_iter().zip(expected) {
            assert!((actual - expected).abs() < 1e-8, "{actual} for {expected}");
        }
    }
}
