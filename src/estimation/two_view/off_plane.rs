//! Plane-and-parallax RANSAC (DEGENSAC, Chum et al. 2005).
//!
//! Where a homography explains most inliers, any epipole fits them, and the search may end before it
//! samples the few correspondences that determine it. Given the homography, two of those suffice.

use super::parallax::{BearingPair, ParallaxTest, compute_bearings};
use crate::linalg::*;
use crate::ransac::config::CONFIG;
use crate::runtime::Random;

/// The correspondences that are displaced from a homography. For each: the ray of its point on the
/// plane, the normal of the plane through that and its second ray over the tolerance, and the
/// direction of its parallax.
struct Displacements {
    columns: [Vec<f32>; 9],
    /// If so, all parallax is toward the epipole.
    is_calibrated: bool,
}

impl Displacements {
    fn measure(test: &ParallaxTest, homography: Mat3, bearings: &[BearingPair]) -> Self {
        let mut columns: [Vec<f32>; 9] = Default::default();
        for [first, second] in bearings {
            let transferred = unit(apply(homography, first.ray));
            let [horizontal, vertical] = second.tangents;
            let radians =
                test.fit.threshold * (dot(horizontal, horizontal) + dot(vertical, vertical)).sqrt();
            let normal = scale(cross(transferred, second.ray), 1.0 / radians);
            // A point with little parallax agrees with any epipole.
            if dot(normal, normal) > 4.0 {
                let values = flat([transferred, normal, cross(normal, transferred)]);
                (columns.iter_mut().zip(values))
                    .for_each(|(column, value)| column.push(value as f32));
            }
        }
        Self {
            columns,
            is_calibrated: test.is_calibrated,
        }
    }

    fn len(&self) -> usize {
        self.columns[0].len()
    }

    /// The epipole that two correspondences agree with.
    fn solve_epipole(&self, first: usize, second: usize) -> Option<Vec3> {
        let get_vector = |part: usize, index: usize| {
            [0, 1, 2].map(|axis| f64::from(self.columns[3 * part + axis][index]))
        };
        let epipole = unit(cross(get_vector(1, first), get_vector(1, second)));
        let epipole = scale(epipole, dot(epipole, get_vector(2, first)).signum());
        (!self.is_calibrated || dot(epipole, get_vector(2, second)) >= 0.0).then_some(epipole)
    }

    fn count_support(&self, epipole: Vec3) -> usize {
        let (count, [x, y, z]) = (self.len(), epipole.map(|value| value as f32));
        let [ax, ay, az, nx, ny, nz, px, py, pz] =
            self.columns.each_ref().map(|column| &column[..count]);
        let mut support = 0;
        for i in 0..count {
            let (cosine, offset) = (
                x * ax[i] + y * ay[i] + z * az[i],
                x * nx[i] + y * ny[i] + z * nz[i],
            );
            let is_toward = !self.is_calibrated | (x * px[i] + y * py[i] + z * pz[i] > 0.0);
            support += u32::from((offset * offset < 1.0 - cosine * cosine) & is_toward);
        }
        support as usize
    }
}

/// The epipole in the second view, as a ray of either sign, that the most outliers agree with, if
/// they outweigh the inliers that it loses. `homography` is between rays.
pub fn search_epipole(test: &ParallaxTest, homography: Mat3, seed: u64) -> Option<Vec3> {
    let indices = test.fit.sample_outliers(CONFIG.parallax_sample_size);
    let bearings = compute_bearings(test.problem, test.cameras, &indices);
    let outliers = Displacements::measure(test, homography, &bearings);
    let count = outliers.len();
    if count < CONFIG.min_epipole_support {
        return None;
    }
    let mut random = Random::new(seed, 0);
    let (mut best, mut best_support) = (None, CONFIG.min_epipole_support - 1);
    for _ in 0..CONFIG.epipole_iterations.min(count * count / 2) {
        if let Some(epipole) =
            outliers.solve_epipole(random.next_index(count), random.next_index(count))
            && let support = outliers.count_support(epipole)
            && support > best_support
        {
            (best, best_support) = (Some(epipole), support);
        }
    }
    best.filter(|&epipole| {
        let (fit, inliers) = (
            test.fit,
            Displacements::measure(test, homography, &test.bearings),
        );
        let lost_fraction =
            (inliers.len() - inliers.count_support(epipole)) as f64 / test.bearings.len() as f64;
        let gained_fraction = best_support as f64 / indices.len() as f64;
        lost_fraction * (fit.inlier_count as f64)
            < CONFIG.max_epipole_loss_ratio
                * gained_fraction
                * (fit.residuals.len() - fit.inlier_count) as f64
    })
}
