//! The built-in models. Each file joins a minimal solver, a residual and a manifold update;
//! [`ModelSpec`] is their registry.

mod absolute_pose;
mod affine;
mod camera_model;
mod cylinder;
mod ellipse;
mod epipolar;
mod essential;
mod focal_pose;
mod fundamental;
mod homography;
#[cfg(test)]
mod kernel_tests;
mod line;
mod linear_map;
mod plane;
mod point;
mod problem;
mod ray_homography;
mod rig;
mod rotation;
mod self_calibration;
mod shape;
mod similarity;
mod spec;
mod sphere;
mod upright;

pub use fundamental::FundamentalSolver;
pub use homography::Mirroring;
pub use linear_map::{LinearMap, MatchedPoints, embed_in_identity};
pub use plane::NormalCone;
pub use point::{Point, PosedViews};
pub use problem::Problem;
pub use rig::RigSpec;
pub use self_calibration::SelfCalibration;
pub use shape::{RADIUS_UNKNOWN, TRANSLATION_UNKNOWNS};
pub use spec::{Matrix, ModelEstimate, ModelSpec};
pub use upright::{Gravity, UprightSpec};
