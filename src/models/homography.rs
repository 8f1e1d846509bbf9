//! A homography: nine entries, signed so that points in view have a positive last coordinate.

use crate::linalg::*;
use crate::ransac::NormalizedPoints;
use crate::ransac::{
    DataKind, MinimalSample, Model, ModelProperties, PointSetLayout, Residuals, Row, config,
};
use crate::refine::{Parameters, Step, pad_with_zeros};
use crate::simd::lanes::{Lanes, each};
use crate::solvers::{Solutions, homography_4point};

/// Whether a homography may reverse orientation. No camera sees the back of a surface, but a map's
/// y axis may point up.
#[derive(Clone, Copy, PartialEq)]
pub enum Mirroring {
    Forbidden,
    /// Mirrored hypotheses come from one sample in eight, which costs the search little.
    IfEvident,
    Allowed,
}

pub struct Homography<'a> {
    pub first: NormalizedPoints<'a, 2>,
    pub second: NormalizedPoints<'a, 2>,
    pub mirroring: Mirroring,
}

impl Homography<'_> {
    fn validate_entries(&self, entries: [f64; 9]) -> Option<Parameters> {
        let entries = unit(entries);
        (self.mirroring != Mirroring::Forbidden || determinant(matrix(&entries)) > 0.0)
            .then(|| pad_with_zeros(&entries))
    }
}

impl Model for Homography<'_> {
    const COLUMNS: usize = 4;
    const PARAMETERS: usize = 9;
    const RESIDUALS: usize = 2;
    const DERIVATIVES: usize = 9;
    const ZERO_DERIVATIVES: [u16; 3] = [0b000_111_000, 0b000_000_111, 0];

    fn get_properties(&self) -> ModelProperties {
        ModelProperties {
            data_kind: DataKind::Matches2d,
            sample_size: 4,
            mean_solutions: 1.0,
            parameter_count: Self::PARAMETERS,
            degrees_of_freedom: 8,
            residual_dimensions: 2,
            alpha0: self.second.compute_disc_alpha0(),
            source: PointSetLayout::new(0, 2, 2),
            target: Some(PointSetLayout::new(2, 2, 2)),
            residual_unit: self.second.unit,
            grid_step: self.first.get_grid_step().min(self.second.get_grid_step()),
            aspect_ratio: self.second.principal_aspect_ratio,
            min_noise: config::MIN_NOISE,
            tuning: config::get_homography_tuning(),
        }
    }

    fn point_count(&self) -> usize {
        self.first.raw.len()
    }

    #[inline(always)]
    fn load_row(&self, index: usize) -> Row {
        pad_with_zeros(
            [
                self.first.get_normalized(index),
                self.second.get_normalized(index),
            ]
            .as_flattened(),
        )
    }

    #[inline(always)]
    fn solve_minimal<V: Lanes<Scalar = f32>>(
        &self,
        sample: &MinimalSample<V>,
        solutions: &mut impl Solutions<V>,
    ) {
        let rows = each!(slot in 4 => take::<V, 4>(&sample.get_row(slot)));
        let solution = homography_4point(
            each!(slot in 4 => homogeneous(&rows[slot])),
            each!(slot in 4 => homogeneous(&rows[slot][2..])),
        );
        let valid = solution.exists & solution.one_sided;
        let is_allowed = match self.mirroring {
            Mirroring::Forbidden => !solution.mirrored,
            // One lane draws from a small PROSAC subset, and one from all the data.
            Mirroring::IfEvident => !solution.mirrored | sample.select_lanes(1 << 6 | 1 << 15),
            Mirroring::Allowed => valid,
        };
        solutions.push(&solution.entries, valid & is_allowed);
    }

    #[inline(always)]
    fn compute_squared_residual<V: Lanes>(
        &self,
        parameters: &Parameters<V>,
        row: &Row<V>,
        _: V,
    ) -> V {
        let [x, y, w] = apply(matrix(parameters), homogeneous(row));
        let error = add_scaled([x, y], -w, [row[2], row[3]]);
        let positive_depth = w.max(w.constant(0.0));
        dot(error, error) / (positive_depth * positive_depth)
    }

    #[inline(always)]
    fn linearize<V: Lanes>(&self, parameters: &Parameters<V>, row: &Row<V>) -> Residuals<V> {
        let [x, y, w] = apply(matrix(parameters), homogeneous(row));
        let (inverse_w, none) = (w.inverse(), [w.constant(0.0); 3]);
        let (x, y, source) = (
            x * inverse_w,
            y * inverse_w,
            scale(homogeneous(row), inverse_w),
        );
        let horizontal = (
            x - row[2],
            pad_with_zeros(&flat([source, none, scale(source, -x)])),
        );
        let vertical = (
            y - row[3],
            pad_with_zeros(&flat([none, source, scale(source, -y)])),
        );
        [horizontal, vertical, vertical]
    }

    fn retract(&self, parameters: &Parameters, step: &Step) -> Option<Parameters> {
        self.validate_entries(add(take(parameters), take(step)))
    }

    fn denormalize_model(&self, parameters: &Parameters) -> Vec<f64> {
        let from_raw = product(matrix(parameters), self.first.normalized_from_raw());
        let entries = flat(product(self.second.raw_from_normalized(), from_raw));
        // The last row of `parameters` has the size of the last coordinates among the points.
        let typical = parameters[6].abs() + parameters[7].abs() + parameters[8].abs();
        match entries[8].abs() > 1e-8 * typical {
            true => entries.map(|entry| entry / entries[8]).to_vec(),
            false => unit(entries).to_vec(),
        }
    }

    fn normalize_model(&self, values: &[f64]) -> Option<Parameters> {
        let to_raw = product(matrix(values), self.first.raw_from_normalized());
        let normalized = product(self.second.normalized_from_raw(), to_raw);
        // The sign puts the center of the points in front, unless the horizon may pass there.
        let is_center_clear =
            normalized[2][2].abs() > normalized[2][0].abs() + normalized[2][1].abs();
        let sign = match self.mirroring {
            Mirroring::Allowed => normalized[2][2],
            Mirroring::IfEvident if is_center_clear => normalized[2][2],
            _ => determinant(normalized),
        };
        self.validate_entries(scale(flat(normalized), sign.signum()))
    }
}
