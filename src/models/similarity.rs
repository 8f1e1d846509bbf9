//! A rotation, a translation and, unless rigid, a change of scale, in 2-D or 3-D, as a [`LinearMap`].

use super::linear_map::{LinearMap, MatchedPoints, embed_in_identity};
use crate::geometry::Pose;
use crate::linalg::*;
use crate::ransac::{MinimalSample, Model, ModelProperties, Residuals, Row};
use crate::refine::{MAX_UNKNOWNS, Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::Solutions;

pub struct Similarity<'a, const D: usize> {
    points: MatchedPoints<'a, D>,
    /// The scale of a rigid map between the normalized sets.
    fixed_scale: Option<f64>,
}

impl<'a, const D: usize> Similarity<'a, D> {
    /// In 2-D only the last axis rotates.
    const ROTATION_UNKNOWNS: usize = 2 * D - 3;

    pub fn new(points: MatchedPoints<'a, D>, rigid: bool) -> Self {
        let fixed_scale = rigid.then_some(points.first.unit / points.second.unit);
        Self {
            points,
            fixed_scale,
        }
    }

    /// The matrix that best rotates and scales one planar, centered point set onto another.
    #[inline(always)]
    fn solve_planar_procrustes<V: Lanes>(&self, from: [[V; 2]; D], to: [[V; 2]; D]) -> [[V; 2]; 2] {
        let mut size = from[0][0].constant(0.0);
        let mut rotation_part = [size; 2];
        for (a, b) in from.into_iter().zip(to) {
            rotation_part = add(rotation_part, [dot(a, b), dot([-a[1], a[0]], b)]);
            size = size + dot(a, a);
        }
        let [cos, sin] = match self.fixed_scale {
            Some(scale_factor) => scale(unit(rotation_part), size.constant(scale_factor)),
            None => scale(rotation_part, size.inverse()),
        };
        [[cos, -sin], [sin, cos]]
    }

    /// Whether two correspondences can both be inliers: a rigid map keeps their distance.
    #[inline(always)]
    fn are_compatible<V: Lanes>(&self, a: &[V; 6], b: &[V; 6]) -> V::Mask {
        let edge = sub(*a, *b);
        let (from, to): ([V; D], [V; D]) = (take(&edge), take(&edge[D..]));
        let (before, after) = (dot(from, from), dot(to, to));
        let is_distinct = before.min(after).gt_scalar(1e-12);
        let Some(scale_factor) = self.fixed_scale else {
            return is_distinct;
        };
        let (before, after) = (before.sqrt() * scale_factor, after.sqrt());
        is_distinct & (before - after).abs().lt(after * 0.1 + 0.05)
    }
}

impl<const D: usize> Model for Similarity<'_, D> {
    const COLUMNS: usize = 2 * D;
    const PARAMETERS: usize = D * D + D;
    const RESIDUALS: usize = D;
    /// The translation, the rotation, then the relative change of scale.
    const DERIVATIVES: usize = D + Self::ROTATION_UNKNOWNS + 1;

    fn get_properties(&self) -> ModelProperties {
        self.points.get_properties(D, self.unknown_count())
    }

    fn point_count(&self) -> usize {
        self.points.first.raw.len()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        self.points.load_row(index)
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let rows: [[V; 6]; D] = each!(slot in D => take(&sample.get_row(slot)));
        let (mut valid, mut center) = (
            self.are_compatible(&rows[0], &rows[1]),
            add(rows[0], rows[1]),
        );
        for last in &rows[2..] {
            valid =
                valid & self.are_compatible(&rows[0], last) & self.are_compatible(&rows[1], last);
            center = add(center, *last);
        }
        if V::to_bitmask(valid) == 0 {
            return;
        }
        let center = scale(center, center[0].constant(1.0 / D as f64));
        let [from, to]: [[Vec3<V>; D]; 2] = each!(side in 2 => each!(slot in D => {
            pad_with_zeros(&sub(rows[slot], center)[side * D..][..D])
        }));
        let linear = if D == 2 {
            embed_in_identity(self.solve_planar_procrustes(
                each!(i in D => take(&from[i])),
                each!(i in D => take(&to[i])),
            ))
        } else {
            let (source, target) = (
                compute_orthonormal_frame(from[0], from[1]),
                compute_orthonormal_frame(to[0], to[1]),
            );
            let rotation_part = self.solve_planar_procrustes(
                each!(i in D => take(&apply(source, from[i]))),
                each!(i in D => take(&apply(target, to[i]))),
            );
            let mut between = embed_in_identity(rotation_part);
            between[2][2] = dot(rotation_part[0], rotation_part[0]).sqrt();
            // Collinear samples have no frame, and are NaN by now.
            valid = valid & between[2][2].gt_scalar(0.0);
            product(transpose(target), product(between, source))
        };
        let map = LinearMap::<V, D>::from_anchor(
            each!(i in D => take(&linear[i])),
            take(&center),
            take(&center[D..]),
        );
        solutions.push(&map.to_values()[..Self::PARAMETERS], valid);
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let error = LinearMap::<V, D>::from_values(parameters).compute_error(row);
        dot(error, error)
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let (map, zero) = (
            LinearMap::<V, D>::from_values(parameters),
            row[0].constant(0.0),
        );
        let rotated: Vec3<V> = pad_with_zeros(&each!(i in D => dot(map.linear[i], take(row))));
        let ([x, y, z], error) = (rotated, map.compute_error(row));
        let rotation_jacobian = [[zero, z, -y], [-z, zero, x], [y, -x, zero]];
        let mut residuals = [(zero, [zero; MAX_UNKNOWNS]); 3];
        for (i, (residual, derivatives)) in residuals[..D].iter_mut().enumerate() {
            *residual = error[i];
            derivatives[i] = zero.constant(1.0);
            derivatives[D..][..Self::ROTATION_UNKNOWNS]
                .copy_from_slice(&rotation_jacobian[i][3 - Self::ROTATION_UNKNOWNS..]);
            derivatives[D + Self::ROTATION_UNKNOWNS] = rotated[i];
        }
        residuals
    }

    fn unknown_count(&self) -> usize {
        Self::DERIVATIVES - usize::from(self.fixed_scale.is_some())
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        let map = LinearMap::<f64, D>::from_values(parameters);
        let scale_factor = (self.fixed_scale).unwrap_or(
            dot(map.linear[0], map.linear[0]).sqrt() * (1.0 + step[D + Self::ROTATION_UNKNOWNS]),
        );
        let mut rotation_part = [0.0; 3];
        rotation_part[3 - Self::ROTATION_UNKNOWNS..]
            .copy_from_slice(&step[D..][..Self::ROTATION_UNKNOWNS]);
        let pose = Pose {
            rotation: embed_in_identity(map.linear),
            translation: [0.0; 3],
        };
        let rotation = pose.compose_rotation(rotation_part);
        let moved = LinearMap::<f64, D> {
            linear: each!(i in D => scale(take(&rotation[i]), scale_factor)),
            translation: add(map.translation, take(step)),
        };
        (scale_factor > 0.0).then(|| moved.to_values())
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        self.points.denormalize_model(parameters)
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        self.retract(
            &self.points.normalize_model(values).to_values(),
            &Step::default(),
        )
    }
}
