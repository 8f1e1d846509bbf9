//! Preparation of the data: normalization, duplicates, spatial coherence and the working set.

pub mod coherence;
pub mod dataset;
pub mod duplicates;
pub mod finite;
pub mod normalization;
pub mod quantization;
pub mod ranking;
pub mod working_set;
