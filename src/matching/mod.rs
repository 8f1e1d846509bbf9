//! Exact k-nearest-neighbor search, match filtering, and photometric match expansion.
//!
//! The search is filter-and-refine (cf. the VA-file; Weber, Schek and Blott 1998). Each descriptor
//! is scalar-quantized to an integer code. A blocked matrix product of the codes gives distance
//! bounds that prune nearly all pairs, and the remaining candidates are re-ranked in `f64`. Unlike
//! in the VA-file, all dimensions share one step size, so that the bounds follow from one dot
//! product. Points of few dimensions are searched in a k-d tree instead.
//!
//! A *cost* is the Hamming distance or the squared Euclidean distance of two descriptors. A *code
//! distance* is the same quantity for their codes.

mod center_search;
mod code_distances;
mod competition;
mod descriptors;
mod distance;
mod epipolar_planes;
mod expansion;
mod filtering;
mod grid;
mod guided;
mod kd_tree;
mod neighbors;
mod packing;
mod panel;
mod patch_alignment;
mod quantizer;
mod search;
mod shortlist;
mod spatial_index;
#[cfg(test)]
mod tests;
mod tiles;

pub use center_search::CenterSearch;
pub use competition::{Neighborhood, compare_neighbors};
pub use descriptors::{DescriptorData, Descriptors};
pub use distance::{compute_hamming_distance, compute_pair_costs, compute_squared_l2_u8};
pub use expansion::{ExpandedMatch, Expansion};
pub use filtering::{Match, MatchOptions, match_batch, match_pair};
pub use guided::{GeometricConstraint, PosedCameras, estimate_background_distance, match_guided};
pub use neighbors::{Neighbor, Neighbors};
pub use patch_alignment::{AffineMatch, Alignment, PatchAligner, build_patch_pyramid};
pub use quantizer::{Codes, ScalarQuantizer};
pub use search::{Pairs, Search};
