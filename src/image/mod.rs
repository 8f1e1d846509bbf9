//! Image storage, and the filters, pyramids and interpolation that the detectors share.

mod buffer;
mod canny;
mod filter;
mod native_vector;
mod plane;
mod pyramid;
mod reduce;
mod resize;
mod sample;
mod warp;

pub use buffer::Buffer;
pub use canny::{Edges, canny};
pub use filter::{blur, filter_separable, gradients, make_gaussian_kernel};
pub use native_vector::{Register, load_register, store_register, transpose};
pub use plane::{LANES, Pixels, Plane, Samples, load};
pub use pyramid::{Layer, Pyramid};
pub use reduce::{ByteImage, reduce_to_gray};
pub use resize::resize;
pub use sample::{Patch, Sampler, lane_indices};
pub use warp::{InverseMap, Warp};
