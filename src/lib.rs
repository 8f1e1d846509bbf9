//! The core of fastransac. A module imports only from those listed above it.

pub mod error;
pub mod simd;

pub mod runtime;

pub mod linalg;

pub mod geometry;
pub mod refine;
pub mod solvers;

pub mod ransac;

pub mod models;

pub mod estimation;

pub mod image;
pub mod matching;

pub mod features;
pub mod retrieval;
pub mod tracking;

pub mod recognition;

#[cfg(feature = "python")]
mod python;
