//! The noise scale of a model, and whether the data supports and determines it.

mod histogram;

pub(super) mod background;
mod independence;

pub(super) mod noise_scale;
pub(super) mod peaks;

pub(super) mod degeneracy;
pub(super) mod lattice;
pub(super) mod nfa;
