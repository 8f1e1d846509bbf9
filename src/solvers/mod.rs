//! Minimal solvers, one sample per lane. Coordinates should be of about unit size.

pub mod cylinder_5point;
pub mod direct;
mod essential_5point;
pub mod focal_6point;
mod fundamental_7point;
mod fundamental_8point;
mod generalized_6point;
mod gp3p;
mod homography_4point;
mod p3p;
mod p5pf;
#[cfg(test)]
mod pose_tests;
pub mod rotation_2point;
mod upright_2point;
mod upright_3point;

pub use essential_5point::essential_5point;
pub use fundamental_7point::fundamental_7point;
pub use fundamental_8point::{fundamental_8point, nearest_rank_two};
pub use generalized_6point::{HomogeneousPose, generalized_6point};
pub use gp3p::gp3p;
pub use homography_4point::homography_4point;
pub use p3p::p3p;
pub use p5pf::p5pf;
pub use upright_2point::upright_2point;
pub use upright_3point::upright_3point;

use crate::linalg::{Vec3, flat, scale};
use crate::simd::lanes::Lanes;

/// A sink for a solver's solutions.
pub trait Solutions<V: Lanes> {
    /// One solution for each lane of `valid`.
    fn push(&mut self, values: &[V], valid: V::Mask);
}

impl Solutions<f64> for Vec<Vec<f64>> {
    fn push(&mut self, values: &[f64], valid: bool) {
        if valid && values.iter().all(|value| value.is_finite()) {
            Vec::push(self, values.to_vec());
        }
    }
}

/// The coefficients of `x2ᵀ M x1 = 0` in the entries of `M`.
#[inline(always)]
fn epipolar_equation<V: Lanes>(x1: Vec3<V>, x2: Vec3<V>) -> [V; 9] {
    flat([scale(x1, x2[0]), scale(x1, x2[1]), scale(x1, x2[2])])
}
