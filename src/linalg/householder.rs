//! Householder QR. It is stable without pivoting, so every lane takes the same path.

use crate::simd::lanes::{Lanes, Scalar};

/// `target -= (reflector · target) reflector` over entries `start..`.
#[inline(always)]
fn reflect<V: Lanes, const N: usize>(reflector: &[V; N], start: usize, target: &mut [V; N]) {
    let mut projection = reflector[start] * target[start];
    for i in start + 1..N {
        projection = reflector[i].mul_add(target[i], projection);
    }
    for i in start..N {
        target[i] = (-projection).mul_add(reflector[i], target[i]);
    }
}

/// Zeroes column `START` below the diagonal, and returns its entry there.
#[inline(always)]
fn reduce_column<V: Lanes, const N: usize, const START: usize>(columns: &mut [[V; N]]) -> V {
    let (column, rest) = columns[START..].split_first_mut().unwrap();
    let mut reflector = *column;
    let mut squared_norm = reflector[START] * reflector[START];
    for &entry in &reflector[START + 1..] {
        squared_norm = entry.mul_add(entry, squared_norm);
    }
    let norm = squared_norm.sqrt().copysign(reflector[START]);
    reflector[START] = reflector[START] + norm;
    let normalizer = (norm * reflector[START]).sqrt().inverse();
    for entry in &mut reflector[START..] {
        *entry = *entry * normalizer;
    }
    *column = reflector;
    for column in rest {
        reflect(&reflector, START, column);
    }
    -norm
}

/// Makes the first `K` of `columns` upper triangular, and returns their diagonal. Entries `k..` of
/// column `k` are left holding its reflector.
#[inline(always)]
pub fn triangularize<V: Lanes, const N: usize, const K: usize>(columns: &mut [[V; N]]) -> [V; K] {
    const { assert!(K <= 10) };
    let mut diagonal = [columns[0][0]; K];
    // A constant index unrolls the loops over a reflector, and keeps it in registers.
    macro_rules! reduce_columns {
        ($($k:literal)*) => {$(if const { K > $k } {
            diagonal[$k % K] = reduce_column::<V, N, $k>(columns);
        })*};
    }
    reduce_columns!(0 1 2 3 4 5 6 7 8 9);
    diagonal
}

/// Solves `N` equations in `N` unknowns, given their columns and then the right-hand side.
#[inline(always)]
pub fn solve_linear_system<V: Lanes, const N: usize>(columns: &mut [[V; N]]) -> [V; N] {
    let diagonal: [V; N] = triangularize(columns);
    let mut solution = columns[N];
    for k in (0..N).rev() {
        solution[k] = solution[k] / diagonal[k];
        for row in 0..k {
            solution[row] = solution[row] - columns[k][row] * solution[k];
        }
    }
    solution
}

/// An orthogonal basis of the null space of the first `N - FREE` equations, whose entries are of
/// about one, and the lanes in which those are independent.
///
/// Further equations only orient the basis: before mixing, every vector but the first satisfies the
/// next equation too. The rows of `mix` are orthogonal and generic, so that special input, such as
/// a pure translation, does not align its solution with a basis vector.
#[inline(always)]
pub fn null_space<V: Lanes, const N: usize, const K: usize, const FREE: usize>(
    mut equations: [[V; N]; K],
    mix: [[f64; FREE]; FREE],
) -> ([[V; N]; FREE], V::Mask) {
    let diagonal: [V; K] = triangularize(&mut equations);
    let mut min_pivot = diagonal[0].abs();
    for entry in &diagonal[..N - FREE] {
        min_pivot = min_pivot.min(entry.abs());
    }
    let mut basis = [[min_pivot.constant(0.0); N]; FREE];
    for (vector, weights) in basis.iter_mut().zip(mix) {
        for i in 0..FREE {
            vector[N - FREE + i] = min_pivot.constant(weights[i]);
        }
    }
    macro_rules! apply_reflectors {
        ($($k:literal)*) => {$(if const { K > $k } {
            for vector in &mut basis {
                reflect(&equations[$k % K], $k, vector);
            }
        })*};
    }
    apply_reflectors!(9 8 7 6 5 4 3 2 1 0);
    (basis, min_pivot.gt_scalar(8.0 * V::Scalar::EPSILON))
}
