//! Binomial probabilities, in logarithms.

use std::f64::consts::TAU;

/// `ln(x!)` for real `x ≥ 0`, by Stirling's series for `Γ(x + 1)`; the error is under 0.003.
pub fn compute_log_factorial(x: f64) -> f64 {
    let z = x + 1.0;
    (z - 0.5) * z.ln() - z + 0.5 * TAU.ln() + 1.0 / (12.0 * z)
}

/// The log of the binomial coefficient, for real arguments.
pub fn compute_log_choose(total: f64, count: f64) -> f64 {
    let rest = (total - count).max(0.0);
    compute_log_factorial(total) - compute_log_factorial(count) - compute_log_factorial(rest)
}

/// The log of the probability of `hits` or more successes in `trials`: the binomial term, times the
/// geometric series that bounds the later ones. Zero unless `hits` exceeds its expectation.
pub fn compute_log_binomial_tail(hits: f64, trials: f64, probability: f64) -> f64 {
    if hits <= trials * probability || hits <= 0.0 || probability >= 1.0 {
        return 0.0;
    }
    let misses = (trials - hits).max(0.0);
    let ratio = misses / (hits + 1.0) * probability / (1.0 - probability);
    let log_term = hits * probability.ln() + misses * (-probability).ln_1p();
    (compute_log_choose(hits + misses, hits) + log_term - (-ratio).ln_1p()).min(0.0)
}
