//! Local features: covariant region detectors, and descriptors computed on each region.

mod affine_shape;
mod blobs;
pub mod corners;
pub mod descriptors;
mod edge_chains;
mod edge_regions;
mod extract;
mod extrema;
mod intensity_regions;
pub mod mser;
mod orientation;
mod region;
mod ring_pattern;
pub mod select;
#[cfg(test)]
mod tests;

pub use extract::{Features, Method, Options, extract};
pub use region::Region;
