//! A caller's points, and their Hartley normalization.

use std::array::from_fn;

use crate::linalg::svd::{SingularTriplet, compute_jacobi_svd, compute_qr_r_factor};
use crate::linalg::*;

/// Rows of two or three coordinates; at least one.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub values: &'a [f64],
    pub dimensions: usize,
}

impl Points<'_> {
    pub fn point_count(self) -> usize {
        self.values.len() / self.dimensions
    }

    /// With `missing` as the third coordinate of a 2-D point.
    #[inline(always)]
    pub fn get_point(self, index: usize, missing: f64) -> Vec3 {
        let row = &self.values[index * self.dimensions..][..self.dimensions];
        [row[0], row[1], row.get(2).copied().unwrap_or(missing)]
    }

    pub fn get_rays<const N: usize>(self) -> [Vec3; N] {
        from_fn(|index| unit(self.get_point(index, 1.0)))
    }
}

/// Points with a mean of zero and a mean square of one per coordinate (Hartley 1997).
pub struct NormalizedSet<'a> {
    pub points: Points<'a>,
    pub center: Vec3,
    pub std_dev: f64,
    gain: f64,
}

impl<'a> NormalizedSet<'a> {
    /// `None` unless the points are finite. Equal points have a `std_dev` of zero.
    pub fn new(points: Points<'a>) -> Option<Self> {
        let rows = || (0..points.point_count()).map(|index| points.get_point(index, 0.0));
        // Summed from the first point, equal coordinates have an exact mean.
        let first = points.get_point(0, 0.0);
        let sum = rows().fold([0.0; 3], |sum, row| add(sum, sub(row, first)));
        let center = add(first, scale(sum, 1.0 / points.point_count() as f64));
        let squares = rows().fold([0.0; 3], |sum, row| {
            add(sum, sub(row, center).map(|offset| offset * offset))
        });
        let std_dev = (squares.iter().sum::<f64>() / points.values.len() as f64).sqrt();
        std_dev.is_finite().then_some(Self {
            points,
            center,
            std_dev,
            gain: if std_dev > 0.0 { 1.0 / std_dev } else { 0.0 },
        })
    }

    #[inline(always)]
    pub fn get_point(&self, index: usize) -> Vec3 {
        scale(
            sub(self.points.get_point(index, 0.0), self.center),
            self.gain,
        )
    }

    #[inline(always)]
    pub fn iter_points(&self) -> impl Iterator<Item = Vec3> {
        (0..self.points.point_count()).map(|index| self.get_point(index))
    }

    /// The principal axes, longest first, if `dimensions` of them exceed the rounding error.
    pub fn compute_principal_axes(&self, dimensions: usize) -> Option<[SingularTriplet<3>; 3]> {
        self.decompose_r_factor(compute_qr_r_factor(self.iter_points()), dimensions)
    }

    fn decompose_r_factor(
        &self,
        r_factor: Mat3,
        dimensions: usize,
    ) -> Option<[SingularTriplet<3>; 3]> {
        let max_coordinate = self
            .center
            .iter()
            .fold(0.0, |max, value| value.abs().max(max));
        let rounding =
            1e-14 * (1.0 + max_coordinate * self.gain) * (self.points.point_count() as f64).sqrt();
        Some(compute_jacobi_svd(r_factor)).filter(|axes| axes[dimensions - 1].value > rounding)
    }

    /// The matrix that best maps each point to its target, if the points span their space.
    pub fn solve_least_squares(&self, targets: impl Iterator<Item = Vec3>) -> Option<Mat3> {
        let both = self.iter_points().zip(targets);
        let upper = compute_qr_r_factor(both.map(|([a, b, c], [d, e, f])| [a, b, c, d, e, f]));
        self.decompose_r_factor(from_fn(|row| take(&upper[row])), self.points.dimensions)?;
        let mut columns = [[0.0; 3]; 3];
        for row in (0..self.points.dimensions).rev() {
            let known = apply(transpose(columns), take(&upper[row]));
            columns[row] = scale(sub(take(&upper[row][3..]), known), 1.0 / upper[row][row]);
        }
        Some(transpose(columns))
    }

    /// The homography from the caller's 2-D points to the normalized ones.
    pub fn normalized_from_raw(&self) -> Mat3 {
        let ([x, y, _], gain) = (scale(self.center, -self.gain), self.gain);
        [[gain, 0.0, x], [0.0, gain, y], [0.0, 0.0, 1.0]]
    }

    pub fn raw_from_normalized(&self) -> Mat3 {
        let ([x, y, _], std_dev) = (self.center, self.std_dev);
        [[std_dev, 0.0, x], [0.0, std_dev, y], [0.0, 0.0, 1.0]]
    }
}
