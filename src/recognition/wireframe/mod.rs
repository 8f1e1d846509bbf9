//! Model-based recognition of polyhedra from line segments (Roberts 1963; Lowe 1987).
//!
//! Line segments (`segment_detection`) are grouped into junctions (`grouping`), from which P3P
//! generates poses (`hypotheses`). The best poses are refined against the segments (`refinement`),
//! scored by logistic regression (`verification`, `classifier`) and selected greedily (`locate`).

mod classifier;
mod edge_map;
mod grouping;
mod hypotheses;
mod locate;
mod polyhedron;
mod projection;
mod refinement;
mod scene;
mod segment;
mod segment_detection;
mod verification;

pub use classifier::{Classifier, FEATURE_COUNT};
pub use locate::{Detection, generate_candidates, locate_polyhedra, verify_poses};
pub use polyhedron::{Edge, Polyhedron};
pub use scene::Scene;
pub use segment::{Profile, Segment};
pub use segment_detection::detect_segments;
