//! Object recognition by image exploration (cf. Ferrari, Tuytelaars and Van Gool 2006).
//!
//! Each feature match gives an affine hypothesis (`seeds`). The best are aligned photometrically
//! (`patch_alignment`), expanded patch by patch (`expansion`) and scored (`scoring`); `search` runs
//! this cascade. Unlike the original, patches are predicted and filtered by a smooth deformation
//! field (`deformation`), and not by sidedness.

mod affine;
mod color_pyramid;
mod correlation;
mod deformation;
mod expansion;
mod patch_alignment;
mod scoring;
mod search;
mod seeds;
mod template;

pub use affine::{Affine, Vector};
pub use color_pyramid::{LAYER_RATIO, OpponentColorPyramid, build_pyramid};
pub use expansion::expand_matches;
pub use search::{View, ViewDetection, detect_views};
pub use seeds::Keypoint;
pub use template::ViewTemplate;
