//! Poses, cameras, decompositions and triangulation.

mod camera;
mod decomposition;
mod pose;
mod rig;
mod triangulation;

pub use camera::{Bearing, Camera, Distortion, FieldOfView, compute_mean_frame};
pub use decomposition::{align_rays, decompose_homography, find_nearest_rotation, recover_pose};
pub use pose::{Pose, compute_quaternion_tangents, make_cayley_rotation, retract_quaternion};
pub use rig::{Rig, RigCamera};
pub use triangulation::{triangulate, triangulate_bearings};
