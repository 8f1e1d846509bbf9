//! Shape-based matching of cut-outs, such as logos and icons (cf. Steger 2002; LINE-2D,
//! Hinterstoisser et al. 2012).
//!
//! Only edge orientations modulo 180° are compared, so the background can be darker, lighter or
//! textured. `dense_search` tests every position, rotation and scale on coarse `orientation_map`s,
//! `local_search` refines the best poses on finer maps, and `edge_alignment` fits a homography to
//! the edges. Unlike in the originals, the maps are pooled and whitened, which keeps thin strokes
//! visible at a coarse resolution.

mod dense_search;
mod edge_alignment;
mod local_search;
mod orientation_map;
mod pose;
mod search;
mod template;
#[cfg(test)]
mod tests;

pub use edge_alignment::Alignment;
pub use search::CutoutScene;
pub use template::CutoutTemplate;
