//! Levenberg-Marquardt (Levenberg 1944; Marquardt 1963) on iteratively reweighted normal equations.

use crate::error::Result;
use crate::linalg::{add_scaled, cholesky, dot, take};
use crate::simd::lanes::{Lanes, each};

/// An essential matrix, its pose, two focal lengths and a distortion coefficient.
pub const MAX_PARAMETERS: usize = 24;
/// A 3-D affine map.
pub const MAX_UNKNOWNS: usize = 12;

/// A model's parameters; each model uses a prefix.
pub type Parameters<V = f64> = [V; MAX_PARAMETERS];
/// An update of a model, in its tangent space.
pub type Step<V = f64> = [V; MAX_UNKNOWNS];

#[inline(always)]
pub fn pad_with_zeros<V: Lanes, const N: usize>(values: &[V]) -> [V; N] {
    let mut padded = [values[0].constant(0.0); N];
    padded[..values.len()].copy_from_slice(values);
    padded
}

#[derive(Clone, Copy, Debug)]
pub struct ScoredModel<P = Parameters> {
    pub parameters: P,
    /// Higher is better.
    pub score: f64,
}

/// The score and the weighted normal equations at one model.
#[derive(Clone, Default)]
pub struct NormalEquations {
    /// Higher is better: the negated cost, plus any constant.
    pub score: f64,
    /// `Σ w r²`.
    pub weighted_squares: f64,
    /// `Jᵀ W r`.
    pub gradient: Step,
    /// The lower triangle of `Jᵀ W J`.
    pub information: [Step; MAX_UNKNOWNS],
}

impl NormalEquations {
    /// Adds one scalar residual with its row of the Jacobian. Leaves `score` to the caller.
    #[inline(always)]
    pub fn add_residual<const N: usize>(&mut self, residual: f64, jacobian: [f64; N], weight: f64) {
        self.weighted_squares += weight * residual * residual;
        for i in 0..N {
            let weighted = weight * jacobian[i];
            self.gradient[i] += weighted * residual;
            for j in 0..N {
                self.information[i][j] += weighted * jacobian[j];
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.score += other.score;
        self.weighted_squares += other.weighted_squares;
        for i in 0..MAX_UNKNOWNS {
            self.gradient[i] += other.gradient[i];
            for j in 0..=i {
                self.information[i][j] += other.information[i][j];
            }
        }
    }

    /// The same equations in the coordinates of `basis`, whose vectors have nine entries.
    pub fn project_onto(&self, basis: &[[f64; 9]]) -> Self {
        let full: [[f64; 9]; 9] =
            each!(i in 9 => each!(j in 9 => self.information[i.max(j)][i.min(j)]));

        let mut projected = Self {
            score: self.score,
            weighted_squares: self.weighted_squares,
            ..Self::default()
        };
        for (i, direction) in basis.iter().enumerate() {
            projected.gradient[i] = dot(take(&self.gradient), *direction);
            let mut product = [0.0; 9];
            for (row, &coefficient) in full.iter().zip(direction) {
                product = add_scaled(product, coefficient, *row);
            }
            for (j, earlier) in basis[..=i].iter().enumerate() {
                projected.information[i][j] = dot(product, *earlier);
            }
        }
        projected
    }

    /// Marquardt's damped step; `None` if the damped matrix is not positive definite.
    pub fn solve_step(&self, unknown_count: usize, damping: f64) -> Option<Step> {
        // A constant size unrolls the factorization.
        macro_rules! solve_by_size {
            ($($size:literal)*) => {match unknown_count {
                $($size => self.solve_leading::<$size>($size, damping),)*
                _ => self.solve_leading::<MAX_UNKNOWNS>(unknown_count, damping),
            }};
        }
        solve_by_size!(3 4 5 6 7 9)
    }

    #[inline(always)]
    fn solve_leading<const N: usize>(&self, size: usize, damping: f64) -> Option<Step> {
        // Damps the directions that have no curvature of their own, relative to the trace.
        const ISOTROPIC_DAMPING_RATIO: f64 = 1e-6;
        let mut damped: [[f64; N]; N] = each!(i in N => take(&self.information[i]));
        let trace: f64 = (0..size).map(|i| damped[i][i]).sum();
        for (i, row) in damped[..size].iter_mut().enumerate() {
            row[i] += damping * (row[i] + ISOTROPIC_DAMPING_RATIO * trace);
        }
        let step = cholesky::solve(damped, each!(i in N => -self.gradient[i]), size)?;
        Some(pad_with_zeros(&step))
    }
}

/// A least-squares problem on a manifold.
pub trait Objective {
    type Parameters: Copy;

    fn unknown_count(&self) -> usize;

    /// The relative rounding error of the normal equations.
    fn precision(&self) -> f64 {
        f64::EPSILON
    }

    /// The lower bound of the damping. Raise it if the data can leave a direction unconstrained.
    fn min_damping(&self) -> f64 {
        (4.0 * self.precision()).max(1e-12)
    }

    fn linearize(&self, parameters: &Self::Parameters) -> Result<NormalEquations>;

    /// The manifold update; `None` if the step leaves the feasible set.
    fn retract(&self, parameters: &Self::Parameters, step: &Step) -> Option<Self::Parameters>;
}

/// Raises the score for at most `max_steps` steps, until a step's predicted reduction is under the
/// fraction `tolerance` of the weighted squares.
pub fn run_levenberg_marquardt<P: Copy>(
    objective: &dyn Objective<Parameters = P>,
    initial: &P,
    max_steps: usize,
    tolerance: f64,
) -> Result<ScoredModel<P>> {
    // A step under this multiple of `tolerance` is accepted without a pass over the data.
    const UNVERIFIED_STEP_FACTOR: f64 = 20.0;
    // Unless it is longer than this: along a direction that the data leaves nearly free, a long step
    // predicts no change of the cost, and its second-order error is unbounded.
    const MAX_UNVERIFIED_STEP: f64 = 0.01;
    let unknown_count = objective.unknown_count();
    let min_damping = objective.min_damping();
    let (mut parameters, mut damping) = (*initial, min_damping);
    let mut current = objective.linearize(initial)?;
    for _ in 0..max_steps {
        let step = current.solve_step(unknown_count, damping);
        let predicted_reduction = step.map(|step| -dot(step, current.gradient));
        let is_under = |fraction: f64| {
            predicted_reduction
                .is_some_and(|reduction| reduction <= fraction * current.weighted_squares)
        };
        if is_under(tolerance) {
            break;
        }
        if let Some(trial) = step.and_then(|step| objective.retract(&parameters, &step)) {
            let is_short = step.is_some_and(|step| dot(step, step) < MAX_UNVERIFIED_STEP.powi(2));
            if is_short && is_under(UNVERIFIED_STEP_FACTOR * tolerance) {
                parameters = trial;
                break;
            }
            let next = objective.linearize(&trial)?;
            if next.score >= current.score {
                let has_converged = next.score == current.score;
                (parameters, current) = (trial, next);
                damping = (damping / 10.0).max(min_damping);
                if has_converged {
                    break;
                }
                continue;
            }
        }
        damping = (damping * 30.0).max(1e-4);
    }
    Ok(ScoredModel {
        parameters,
        score: current.score,
    })
}
