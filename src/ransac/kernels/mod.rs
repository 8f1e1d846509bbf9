//! The SIMD loops that turn a model's formulas into an estimator.

mod estimator;
pub(super) mod formulas;
mod hypotheses;
mod normal_equations;
mod scoring;
