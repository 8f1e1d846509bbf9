//! What affine, similarity and rigid maps share. A map is the rows of its linear part, then its
//! translation.

use std::f64::consts::PI;

use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::{DataKind, ModelProperties, PointSetLayout, Row, config};
use crate::refine::{Parameters, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};

#[derive(Clone, Copy)]
pub struct LinearMap<V, const D: usize> {
    pub linear: [[V; D]; D],
    pub translation: [V; D],
}

impl<V: Lanes, const D: usize> LinearMap<V, D> {
    #[inline(always)]
    pub fn from_values(values: &[V]) -> Self {
        Self {
            linear: each!(i in D => take(&values[i * D..])),
            translation: take(&values[D * D..]),
        }
    }

    /// The map with this linear part that takes `from` to `to`.
    #[inline(always)]
    pub fn from_anchor(linear: [[V; D]; D], from: [V; D], to: [V; D]) -> Self {
        let translation = each!(i in D => to[i] - dot(linear[i], from));
        Self {
            linear,
            translation,
        }
    }

    #[inline(always)]
    pub fn to_values(&self) -> Parameters<V> {
        let mut values: Parameters<V> = pad_with_zeros(self.linear.as_flattened());
        values[D * D..][..D].copy_from_slice(&self.translation);
        values
    }

    #[inline(always)]
    pub fn apply(&self, point: [V; D]) -> [V; D] {
        let mut image = self.translation;
        for (j, along) in point.into_iter().enumerate() {
            image = add_scaled(image, along, each!(i in D => self.linear[i][j]));
        }
        image
    }

    /// From a row's second point to the image of its first.
    #[inline(always)]
    pub fn compute_error(&self, row: &Row<V>) -> [V; D] {
        sub(self.apply(take(row)), take(&row[D..]))
    }
}

/// Two sets of points with one row per match.
pub struct MatchedPoints<'a, const D: usize> {
    pub first: NormalizedPoints<'a, D>,
    pub second: NormalizedPoints<'a, D>,
}

impl<const D: usize> MatchedPoints<'_, D> {
    pub fn get_properties(&self, sample_size: usize, degrees_of_freedom: usize) -> ModelProperties {
        let ball = if D == 2 { PI } else { PI * 4.0 / 3.0 };
        let side = |start| PointSetLayout::new(start, D, sample_size - 1);
        ModelProperties {
            data_kind: if D == 2 {
                DataKind::Matches2d
            } else {
                DataKind::Matches3d
            },
            sample_size,
            mean_solutions: 1.0,
            parameter_count: D * D + D,
            degrees_of_freedom,
            residual_dimensions: D,
            alpha0: ball / self.second.extents.iter().product::<f64>().max(1.0),
            source: side(0),
            target: Some(side(D)),
            residual_unit: self.second.unit,
            grid_step: self.first.get_grid_step().min(self.second.get_grid_step()),
            aspect_ratio: self.second.principal_aspect_ratio,
            min_noise: config::MIN_NOISE,
            tuning: if D == 2 {
                config::get_affine_2d_tuning()
            } else {
                config::get_affine_3d_tuning()
            },
        }
    }

    #[inline(always)]
    pub fn load_row(&self, index: usize) -> Row {
        pad_with_zeros(
            [
                self.first.get_normalized(index),
                self.second.get_normalized(index),
            ]
            .as_flattened(),
        )
    }

    /// The homogeneous matrix in the caller's coordinates.
    pub fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let map = LinearMap::<f64, D>::from_values(parameters);
        let gain = self.second.unit / self.first.unit;
        let raw = LinearMap::from_anchor(
            map.linear.map(|row| scale(row, gain)),
            self.first.center,
            self.second.denormalize(map.translation),
        );
        let rows = (0..D).flat_map(|i| raw.linear[i].into_iter().chain([raw.translation[i]]));
        rows.chain([0.0; D]).chain([1.0]).collect()
    }

    pub fn normalize_model(&self, values: &[f64]) -> LinearMap<f64, D> {
        let raw = LinearMap::<f64, D> {
            linear: each!(i in D => take(&values[i * (D + 1)..])),
            translation: each!(i in D => values[i * (D + 1) + D]),
        };
        let gain = self.first.unit / self.second.unit;
        LinearMap {
            linear: raw.linear.map(|row| scale(row, gain)),
            translation: self.second.normalize(raw.apply(self.first.center)),
        }
    }
}

/// A matrix of two or three rows as the corner of a 3×3 identity.
#[inline(always)]
pub fn embed_in_identity<V: Lanes, const D: usize>(m: [[V; D]; D]) -> Mat3<V> {
    each!(i in 3 => each!(j in 3 => match i < D && j < D {
        true => m[i][j],
        false => m[0][0].constant(IDENTITY[i][j]),
    }))
}
