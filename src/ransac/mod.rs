//! The robust estimation engine, shared by every model: LO-RANSAC (Chum et al. 2003) with MSAC
//! scoring (Torr and Zisserman 2000), PROSAC sampling (Chum and Matas 2005) and an a-contrario
//! significance test (Moisan and Stival 2004). [`pipeline`] is the entry point.
//!
//! A data point is one point, or one correspondence. Coordinates and residuals are normalized: the
//! data spans about `[-1, 1]`. A module imports only from those listed above it.

mod model;
mod options;
mod result;

pub mod config;
mod plan;

pub mod data;
mod kernels;

mod context;

mod validation;

pub mod search;

mod final_model;
mod majority;
mod pipeline;

pub use data::normalization::NormalizedPoints;
pub use kernels::formulas::{MinimalSample, Model, Residuals, Row, ScalarSolver};
pub use majority::fit_majority_model;
pub use model::{
    DataKind, DataView, Estimator, ModelProperties, PointSetLayout, SampleBatch, ScoredHypothesis,
    Tuning,
};
pub use options::{Method, Options};
pub use pipeline::run_pipeline;
pub use result::{Fit, Status};
