//! What an estimation is asked for, and what it returns.

use crate::models::{ModelEstimate, ModelSpec};
use crate::ransac::{Fit, Status};

#[derive(Clone, Copy, Default)]
pub struct Request {
    pub covariance: bool,
    /// For an epipolar model: return the homography instead, if one explains the pair.
    pub selects_model: bool,
}

/// What two views show of the scene and the motion.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Configuration {
    General,
    Planar,
    /// Also a camera that did not move.
    Rotation,
}

/// What the data leaves undetermined, when the status is [`Status::Degenerate`]. A motion along the
/// optical axis has a pose although its focal length is undetermined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Degeneracy {
    PointLayout,
    FocalLength,
    /// Of a rig's motion, and its direction with it.
    Scale,
}

pub struct Estimate {
    pub fit: Fit,
    /// For a model of the registry, present exactly if the status is `Ok`.
    pub model: Option<ModelEstimate>,
    pub degeneracy: Degeneracy,
    /// Of a pose's rotation vector, then its translation.
    pub covariance: Option<[[f64; 6]; 6]>,
    /// Of a 3-D point.
    pub point_covariance: Option<[[f64; 3]; 3]>,
    pub configuration: Option<Configuration>,
    /// The median triangulation angle of a relative pose's inliers.
    pub parallax_degrees: Option<f64>,
    /// Of a rig's relative pose. Otherwise its translation is a unit vector, or zero.
    pub has_metric_scale: Option<bool>,
}

impl Estimate {
    pub fn new(spec: &ModelSpec, fit: Fit) -> Self {
        Self {
            model: (fit.status == Status::Ok).then(|| spec.unpack_model(&fit.model)),
            ..Self::from_fit(fit)
        }
    }

    /// For a model that is not in the registry.
    pub fn from_fit(fit: Fit) -> Self {
        Self {
            model: None,
            fit,
            degeneracy: Degeneracy::PointLayout,
            covariance: None,
            point_covariance: None,
            configuration: None,
            parallax_degrees: None,
            has_metric_scale: None,
        }
    }
}
