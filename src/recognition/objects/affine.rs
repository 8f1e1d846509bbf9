//! Affine maps from a model view to the scene.

use nalgebra::{Matrix2, Vector2};

pub type Vector = Vector2<f32>;

#[derive(Clone, Copy, Debug)]
pub struct Affine {
    pub linear: Matrix2<f32>,
    pub translation: Vector,
}

impl Affine {
    /// The map with this linear part that takes `source` to `target`.
    #[inline(always)]
    pub fn from_correspondence(linear: Matrix2<f32>, source: Vector, target: Vector) -> Self {
        let translation = target - linear * source;
        Self {
            linear,
            translation,
        }
    }

    #[inline(always)]
    pub fn apply(&self, point: Vector) -> Vector {
        self.linear * point + self.translation
    }

    /// The geometric mean of the singular values; NaN for a reflection.
    #[inline(always)]
    pub fn scale(&self) -> f32 {
        self.linear.determinant().sqrt()
    }

    /// Whether the map preserves orientation and its singular value ratio is below `max_ratio`.
    #[inline(always)]
    pub fn has_anisotropy_below(&self, max_ratio: f32) -> bool {
        self.linear.norm_squared() < (max_ratio + 1.0 / max_ratio) * self.linear.determinant()
    }
}
