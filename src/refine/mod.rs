//! Robust least squares: one Levenberg-Marquardt for every model.

mod levenberg;
mod loss;

pub use levenberg::{
    MAX_PARAMETERS, MAX_UNKNOWNS, NormalEquations, Objective, Parameters, ScoredModel, Step,
    pad_with_zeros, run_levenberg_marquardt,
};
pub use loss::{Loss, compute_total_score};
