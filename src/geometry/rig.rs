//! Cameras that move together: a generalized camera (Pless 2003), whose rays have several origins.

use super::camera::{Bearing, Camera};
use super::decomposition::find_nearest_rotation;
use super::pose::Pose;
use crate::linalg::*;

pub struct RigCamera {
    pub camera: Camera,
    pub rig_from_camera: Mat3,
    /// In the rig's frame.
    pub center: Vec3,
}

impl RigCamera {
    /// The rotation may be rounded; the nearest exact one is used.
    pub fn new(camera: Camera, camera_from_rig: Pose) -> Self {
        let rig_from_camera = transpose(find_nearest_rotation(camera_from_rig.rotation));
        Self {
            camera,
            rig_from_camera,
            center: scale(apply(rig_from_camera, camera_from_rig.translation), -1.0),
        }
    }

    /// In the rig's axes.
    #[inline]
    pub fn compute_bearing(&self, pixel: [f64; 2]) -> Bearing {
        let bearing = self.camera.compute_bearing(pixel);
        let rotate = |vector| apply(self.rig_from_camera, vector);
        Bearing {
            ray: rotate(bearing.ray),
            tangents: bearing.tangents.map(rotate),
            gradients: bearing.gradients.map(rotate),
        }
    }

    /// [`Camera::compute_exact_error`] of a `direction` from the center, in the rig's axes.
    pub fn compute_exact_error(&self, direction: Vec3, pixel: [f64; 2], first_order: f64) -> f64 {
        let point = apply(transpose(self.rig_from_camera), direction);
        self.camera.compute_exact_error(point, pixel, first_order)
    }
}

pub type Rig = std::sync::Arc<[RigCamera]>;
