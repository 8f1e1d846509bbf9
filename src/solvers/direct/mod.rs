//! Solvers for a caller's own coordinates, in double precision, with no outlier rejection.

mod normalization;
pub mod poses;
pub mod projective;
pub mod shapes;
mod solution;
pub mod transforms;

pub use normalization::Points;
pub use solution::Solution;
