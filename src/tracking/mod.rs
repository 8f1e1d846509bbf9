//! Sparse optical flow and template matching.

pub mod boundaries;
pub mod filter;
pub mod lucas_kanade;
pub mod pyramid;
pub mod template;
mod window;
