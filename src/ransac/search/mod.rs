//! The search for the best model: sampling, scoring, termination and local optimization.

pub(super) mod preemptive_scoring;
pub(super) mod sampler;

pub(super) mod batch;
pub mod termination;

mod competitor;

pub(super) mod main_loop;

pub(super) mod finer_scale;
pub(super) mod influence;
pub(super) mod local_optimization;
