//! The registry of models: which there are, what each takes, and the form of its result.

use super::fundamental::FundamentalSolver;
use super::homography::Mirroring;
use super::plane::NormalCone;
use super::point::PosedViews;
use super::rig::RigSpec;
use super::self_calibration::SelfCalibration;
use super::upright::UprightSpec;
use crate::geometry::{Camera, Pose};
use crate::linalg::*;

/// A model and its constraints. The data decides between two and three dimensions.
#[derive(Clone)]
pub enum ModelSpec {
    Line,
    Plane {
        normal_cone: Option<NormalCone>,
    },
    /// A circle or a sphere.
    Sphere {
        radius_range: [f64; 2],
    },
    /// An optional second point set holds normals.
    Cylinder {
        radius_range: [f64; 2],
    },
    Ellipse {
        radius_range: [f64; 2],
    },
    Rigid,
    Similarity,
    Affine,
    Homography {
        mirroring: Mirroring,
    },
    /// A homography with residuals in the pixels of distorted cameras.
    RayHomography {
        cameras: [Camera; 2],
    },
    /// Its data are pixels, and the index of each one's view.
    Point {
        views: PosedViews,
    },
    Rotation {
        cameras: [Camera; 2],
    },
    Fundamental {
        solver: FundamentalSolver,
    },
    Essential {
        cameras: [Camera; 2],
    },
    /// A rotation or a relative pose with an unknown focal length.
    SelfCalibration(SelfCalibration),
    AbsolutePose {
        camera: Camera,
    },
    /// An absolute pose with an unknown focal length.
    FocalPose {
        image_size: [f64; 2],
    },
    Rig(RigSpec),
    /// A pose with a known vertical.
    Upright(UprightSpec),
}

/// Row-major.
#[derive(Clone, Default)]
pub struct Matrix {
    pub column_count: usize,
    pub entries: Vec<f64>,
}

impl Matrix {
    pub fn from_3x3(rows: Mat3) -> Self {
        Self {
            column_count: 3,
            entries: flat(rows).to_vec(),
        }
    }

    /// `[R | t]`.
    pub fn from_pose(pose: &Pose) -> Self {
        let rows = pose.rotation.iter().zip(pose.translation);
        let entries = rows.flat_map(|(&[a, b, c], d)| [a, b, c, d]).collect();
        Self {
            column_count: 4,
            entries,
        }
    }

    /// Of a 3×4 matrix.
    pub fn to_pose(&self) -> Pose {
        Pose {
            rotation: [0, 1, 2].map(|row| take(&self.entries[4 * row..])),
            translation: [0, 1, 2].map(|row| self.entries[4 * row + 3]),
        }
    }
}

/// A model as its user sees it.
#[derive(Clone, Default)]
pub struct ModelEstimate {
    pub matrix: Matrix,
    /// Each `[R | t]` that the data cannot tell apart, best first.
    pub poses: Vec<Matrix>,
    /// In pixels, if it was estimated.
    pub focal_length: Option<f64>,
    /// OpenCV's `k1`, if it was estimated.
    pub radial_distortion: Option<f64>,
}

impl ModelSpec {
    /// The model without its known vertical, if it has one.
    pub fn get_base(&self) -> &Self {
        match self {
            Self::Upright(upright) => &upright.base,
            _ => self,
        }
    }

    /// Whether the model maps points to points by a square homogeneous matrix.
    pub fn is_transform(&self) -> bool {
        matches!(
            self,
            Self::Rigid | Self::Similarity | Self::Affine | Self::Homography { .. }
        )
    }

    /// `values` are an estimator's denormalized parameters.
    pub fn unpack_model(&self, values: &[f64]) -> ModelEstimate {
        let reshape = |column_count| Matrix {
            column_count,
            entries: values.to_vec(),
        };
        let get_pose = || Matrix::from_pose(&Pose::from_values(values));
        let (matrix, pose) = match self {
            Self::Rig(rig) => return rig.unpack_model(values),
            Self::Upright(upright) => return upright.base.unpack_model(values),
            Self::Line => (reshape(values.len() / 2), None),
            Self::Plane { .. }
            | Self::Sphere { .. }
            | Self::Cylinder { .. }
            | Self::Ellipse { .. } => (reshape(values.len()), None),
            Self::Affine | Self::Homography { .. } | Self::Fundamental { .. } => {
                (reshape(values.len().isqrt()), None)
            }
            Self::RayHomography { .. } | Self::Point { .. } => (reshape(3), None),
            Self::Rigid | Self::Similarity => {
                let matrix = reshape(values.len().isqrt());
                let pose = remove_scale(&matrix, matches!(self, Self::Rigid));
                (matrix, Some(pose))
            }
            Self::Rotation { cameras } => {
                let pose = Pose::from_rotation(matrix(values));
                let [first, second] = cameras.each_ref().map(Camera::get_intrinsic_matrix);
                let homography = product(product(second, pose.rotation), invert(first));
                (Matrix::from_3x3(homography), Some(Matrix::from_pose(&pose)))
            }
            Self::Essential { .. } => (
                Matrix::from_3x3(Pose::from_values(values).to_essential()),
                Some(get_pose()),
            ),
            Self::SelfCalibration(spec) => return spec.unpack_model(values),
            Self::AbsolutePose { .. } | Self::FocalPose { .. } => (get_pose(), Some(get_pose())),
        };
        ModelEstimate {
            matrix,
            poses: pose.into_iter().collect(),
            focal_length: matches!(self, Self::FocalPose { .. }).then(|| values[12]),
            radial_distortion: None,
        }
    }
}

/// The `[R | t]` of a homogeneous similarity matrix.
fn remove_scale(similarity: &Matrix, is_rigid: bool) -> Matrix {
    let dimensions = similarity.column_count - 1;
    let first_row = &similarity.entries[..dimensions];
    let scale = match is_rigid {
        true => 1.0,
        false => first_row
            .iter()
            .fold(0.0, |norm: f64, &entry| norm.hypot(entry)),
    };
    let mut pose = similarity.clone();
    pose.entries.truncate(dimensions * pose.column_count);
    for row in pose.entries.chunks_exact_mut(dimensions + 1) {
        row[..dimensions]
            .iter_mut()
            .for_each(|entry| *entry /= scale);
    }
    pose
}
