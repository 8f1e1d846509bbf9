//! Poses of a template in the scene, and non-maximum suppression among them.

use nalgebra::Matrix3;

use crate::recognition::objects::{Affine, Vector};

#[derive(Clone, Copy)]
pub struct Hypothesis {
    /// With `perspective`, maps the point `p` of the centered template to
    /// `affine.apply(p / (1 + perspective · p))`.
    pub affine: Affine,
    pub perspective: Vector,
    pub score: f32,
}

impl Hypothesis {
    pub fn to_homography(self) -> Matrix3<f32> {
        let mut projection = Matrix3::identity();
        (projection.m31, projection.m32) = (self.perspective.x, self.perspective.y);
        Matrix3::new_translation(&self.affine.translation)
            * self.affine.linear.to_homogeneous()
            * projection
    }
}

/// The best `max_count` hypotheses that map the points at `radius` from the template's center
/// `min_distance` apart. Both lengths are in template pixels.
pub fn suppress_non_maxima(
    mut hypotheses: Vec<Hypothesis>,
    radius: f32,
    min_distance: f32,
    max_count: usize,
) -> Vec<Hypothesis> {
    hypotheses.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut kept: Vec<Hypothesis> = Vec::new();
    for hypothesis in hypotheses {
        let affine = hypothesis.affine;
        let min_squared = min_distance.powi(2) * affine.linear.determinant();
        let is_distinct = |other: &Hypothesis| {
            let linear = (other.affine.linear - affine.linear).norm_squared() * radius.powi(2);
            (other.affine.translation - affine.translation).norm_squared() + linear / 2.0
                > min_squared
        };
        if kept.len() == max_count {
            break;
        } else if kept.iter().all(is_distinct) {
            kept.push(hypothesis);
        }
    }
    kept
}
