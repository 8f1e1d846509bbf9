//! Small dense linear algebra, written over SIMD lanes so that each lane holds its own problem.

pub mod cholesky;
pub mod householder;
pub mod polynomial;
pub mod probability;
pub mod real_roots;
pub mod svd;
mod vectors;

pub use vectors::*;
