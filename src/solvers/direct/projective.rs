//! Homographies and epipolar matrices of 2-D correspondences.

use std::array::from_fn;

use super::normalization::{NormalizedSet, Points};
use super::solution::Solution;
use crate::error::Result;
use crate::linalg::svd::{compute_jacobi_svd, compute_qr_r_factor};
use crate::linalg::*;
use crate::refine::{NormalEquations, Objective, Step, run_levenberg_marquardt};
use crate::solvers::{self, epipolar_equation};

struct Views<'a>([NormalizedSet<'a>; 2]);

impl<'a> Views<'a> {
    fn new(x1: Points<'a>, x2: Points<'a>) -> Option<Self> {
        Some(Self([NormalizedSet::new(x1)?, NormalizedSet::new(x2)?]))
    }

    fn get_sample<const N: usize>(&self, view: usize) -> [Vec3; N] {
        from_fn(|index| homogeneous(&self.0[view].get_point(index)))
    }

    fn iter_correspondences(&self) -> impl Iterator<Item = (Vec3, Vec3)> {
        let both = self.0[0].iter_points().zip(self.0[1].iter_points());
        both.map(|(a, b)| (homogeneous(&a), homogeneous(&b)))
    }

    /// In the caller's coordinates, with a last entry of 1 unless that is nearly 0.
    fn denormalize_homography(&self, normalized: Mat3) -> Option<Solution> {
        let partial = product(normalized, self.0[0].normalized_from_raw());
        let entries = flat(product(self.0[1].raw_from_normalized(), partial));
        let entries = match entries[8].abs() > 1e-8 * dot(normalized[2], normalized[2]).sqrt() {
            true => entries.map(|entry| entry / entries[8]),
            false => unit(entries),
        };
        Solution::from_rows(&matrix(&entries), 3)
    }

    /// In the caller's coordinates, with unit norm.
    fn denormalize_epipolar(&self, normalized: Mat3) -> Mat3 {
        let [first, second] = self.0.each_ref().map(NormalizedSet::normalized_from_raw);
        let partial = product(normalized, first);
        matrix(&unit(flat(product(transpose(second), partial))))
    }
}

/// The matrix that best solves linear equations in its entries, if only one does.
fn solve_null_matrix(equations: impl Iterator<Item = [f64; 9]>) -> Option<Mat3> {
    let triplets = compute_jacobi_svd(compute_qr_r_factor(equations));
    (triplets[7].value > 1e-12 * triplets[0].value).then(|| matrix(&triplets[8].direction))
}

pub fn solve_homography_4point(x1: Points, x2: Points) -> Option<Solution> {
    let views = Views::new(x1, x2)?;
    let solution = solvers::homography_4point(views.get_sample(0), views.get_sample(1));
    views.denormalize_homography(solution.exists.then(|| matrix(&solution.entries))?)
}

/// The normalized direct linear transform (Hartley and Zisserman 2004, algorithm 4.2).
fn solve_homography_dlt(views: &Views) -> Option<Mat3> {
    solve_null_matrix(
        (views.iter_correspondences()).flat_map(|(a, [x, y, _])| make_dlt_equations(a, [x, y])),
    )
}

fn make_dlt_equations(source: Vec3, [x, y]: [f64; 2]) -> [[f64; 9]; 2] {
    [
        flat([source, [0.0; 3], scale(source, -x)]),
        flat([[0.0; 3], source, scale(source, -y)]),
    ]
}

pub fn fit_homography(x1: Points, x2: Points) -> Option<Solution> {
    let views = Views::new(x1, x2)?;
    views.denormalize_homography(solve_homography_dlt(&views)?)
}

/// The squared transfer errors in the second view, of a homography's nine entries.
struct TransferError<'a>(&'a Views<'a>);

impl Objective for TransferError<'_> {
    type Parameters = [f64; 9];

    fn unknown_count(&self) -> usize {
        9
    }

    /// The damping fixes the scale, along which the normal equations are singular.
    fn min_damping(&self) -> f64 {
        1e-9
    }

    fn linearize(&self, entries: &[f64; 9]) -> Result<NormalEquations> {
        let mut equations = NormalEquations::default();
        for (source, target) in self.0.iter_correspondences() {
            let [x, y, depth] = apply(matrix(entries), source);
            let projected = [x / depth, y / depth];
            let jacobians = make_dlt_equations(scale(source, 1.0 / depth), projected);
            for axis in 0..2 {
                equations.add_residual(projected[axis] - target[axis], jacobians[axis], 1.0);
            }
        }
        equations.score = -equations.weighted_squares;
        Ok(equations)
    }

    fn retract(&self, entries: &[f64; 9], step: &Step) -> Option<[f64; 9]> {
        Some(unit(from_fn(|index| entries[index] + step[index])))
    }
}

/// The direct linear transform, refined to the least transfer error as `cv2.findHomography` does.
pub fn fit_geometric_homography(x1: Points, x2: Points) -> Option<Solution> {
    // OpenCV's limit.
    const MAX_STEPS: usize = 10;
    // At this relative reduction of the cost, a step is 10⁻⁴ of the RMS residual.
    const TOLERANCE: f64 = 1e-8;
    let views = Views::new(x1, x2)?;
    let initial = flat(solve_homography_dlt(&views)?);
    let refined =
        run_levenberg_marquardt(&TransferError(&views), &initial, MAX_STEPS, TOLERANCE).ok()?;
    views.denormalize_homography(matrix(&refined.parameters))
}

pub fn solve_fundamental_7point(x1: Points, x2: Points) -> Vec<Solution> {
    let Some(views) = Views::new(x1, x2) else {
        return Vec::new();
    };
    let mut samples: [[Vec3; 7]; 2] = [0, 1].map(|view| views.get_sample(view));
    // The solver's basis is the first three correspondences, so the largest triangle goes there.
    let compute_area = |triple: [usize; 3]| {
        let [first, second] = samples.map(|sample| determinant(triple.map(|index| sample[index])));
        (first * second).abs()
    };
    let triples = (0..7).flat_map(|k| (0..k).flat_map(move |j| (0..j).map(move |i| [i, j, k])));
    let areas = triples.map(|triple| (compute_area(triple), triple));
    let basis = areas
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .unwrap_or_default()
        .1;
    for (slot, index) in basis.into_iter().enumerate() {
        samples
            .iter_mut()
            .for_each(|sample| sample.swap(slot, index));
    }
    let mut solutions: Vec<Vec<f64>> = Vec::new();
    solvers::fundamental_7point(samples[0], samples[1], false, &mut solutions);
    let matrices = solutions
        .iter()
        .map(|entries| views.denormalize_epipolar(matrix(entries)));
    matrices
        .filter_map(|rows| Solution::from_rows(&rows, 3))
        .collect()
}

/// The normalized eight-point algorithm (Hartley 1997).
fn solve_eight_point(x1: Points, x2: Points) -> Option<Mat3> {
    let views = Views::new(x1, x2)?;
    let unconstrained = solve_null_matrix(
        views
            .iter_correspondences()
            .map(|(a, b)| epipolar_equation(a, b)),
    )?;
    let [.., smallest] = compute_jacobi_svd(unconstrained);
    Some(views.denormalize_epipolar(from_fn(|row| {
        add_scaled(unconstrained[row], -smallest.image[row], smallest.direction)
    })))
}

pub fn fit_fundamental(x1: Points, x2: Points) -> Option<Solution> {
    Solution::from_rows(&solve_eight_point(x1, x2)?, 3)
}

/// With two singular values of one.
pub fn fit_essential(x1: Points, x2: Points) -> Option<Solution> {
    let [first, second, _] = compute_jacobi_svd(solve_eight_point(x1, x2)?);
    let images = transpose(compute_orthonormal_frame(first.image, second.image));
    Solution::from_rows(
        &product(images, [first.direction, second.direction, [0.0; 3]]),
        3,
    )
}
