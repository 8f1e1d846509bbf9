//! The poses of multi-camera rigs. An image point's last coordinate is the index of its camera.

mod absolute_pose;
mod points;
mod regrouping;
mod relative_pose;

use super::problem::Problem;
use super::spec::{Matrix, ModelEstimate};
use crate::geometry::{Pose, Rig};
use crate::linalg::scale;
use crate::ransac::{Estimator, NormalizedPoints};
use crate::solvers::HomogeneousPose;
use absolute_pose::RigAbsolutePose;
use points::RigPoints;
use relative_pose::RigRelativePose;

#[derive(Clone)]
pub enum RigSpec {
    AbsolutePose(Rig),
    RelativePose([Rig; 2]),
}

impl RigSpec {
    /// The image points of set `view`.
    pub fn get_image_points<'a>(&'a self, problem: Problem<'a>, view: usize) -> RigPoints<'a> {
        let rig = match self {
            Self::AbsolutePose(rig) => rig,
            Self::RelativePose(rigs) => &rigs[view],
        };
        RigPoints::new(rig, problem.point_sets[view])
    }

    /// `pairs`, with each point numbered anew for each camera that it is matched in. A point may be in
    /// one inlier per camera, since their views overlap.
    pub fn separate_pairs_by_camera(&self, problem: Problem, pairs: &[[i64; 2]]) -> Vec<[i64; 2]> {
        let rigs = match self {
            Self::AbsolutePose(rig) => std::slice::from_ref(rig),
            Self::RelativePose(rigs) => rigs,
        };
        let mut separated = pairs.to_vec();
        for (view, rig) in rigs.iter().enumerate() {
            let points = self.get_image_points(problem, view);
            for (index, pair) in separated.iter_mut().enumerate() {
                pair[1 - view] =
                    pair[1 - view] * rig.len() as i64 + points.get_camera_index(index) as i64;
            }
        }
        separated
    }

    pub(super) fn make_estimator<'a>(&'a self, problem: Problem<'a>) -> Box<dyn Estimator + 'a> {
        let get_view = |view| self.get_image_points(problem, view);
        match self {
            Self::AbsolutePose(_) => Box::new(RigAbsolutePose::new(
                get_view(0),
                NormalizedPoints::new(problem.get_points(1)),
            )),
            Self::RelativePose(_) => Box::new(RigRelativePose::new([0, 1].map(get_view))),
        }
    }

    /// A relative pose's translation is metric here, even if the data leaves its scale free.
    pub(super) fn unpack_model(&self, values: &[f64]) -> ModelEstimate {
        let mut pose = Pose::from_values(values);
        if let Self::RelativePose(_) = self {
            let inverse_scale = HomogeneousPose::from_values(values).inverse_scale;
            pose.translation = scale(pose.translation, 1.0 / inverse_scale);
        }
        ModelEstimate::from_poses(&[pose])
    }

    /// A relative pose without a scale is a 4×4 matrix whose last entry, the inverse scale, is zero.
    pub(super) fn pack_model(&self, model: &ModelEstimate) -> Vec<f64> {
        let matrix = model.poses.first().unwrap_or(&model.matrix);
        let pose = matrix.to_pose();
        match (self, matrix.entries.get(15)) {
            (Self::AbsolutePose(_), _) => pose.to_values().to_vec(),
            (_, Some(0.0)) => HomogeneousPose::from_direction(pose).to_values().to_vec(),
            _ => [&pose.to_values()[..], &[1.0]].concat(),
        }
    }
}

impl ModelEstimate {
    /// A model whose matrix is the `[R | t]` of the first of `poses`.
    pub fn from_poses(poses: &[Pose]) -> Self {
        Self {
            matrix: Matrix::from_pose(&poses[0]),
            poses: poses.iter().map(Matrix::from_pose).collect(),
            ..Self::default()
        }
    }
}
