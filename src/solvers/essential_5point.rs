//! The up to ten essential matrices through five correspondences (Nistér 2004), with
//! Householder QR in place of Gauss-Jordan elimination.

use super::{Solutions, epipolar_equation};
use crate::linalg::householder::{null_space, triangularize};
use crate::linalg::polynomial::{add_product, evaluate};
use crate::linalg::real_roots::RealRoots;
use crate::linalg::*;
use crate::simd::lanes::{Lanes, each};

// Monomials as powers of (x, y, z). The first ten cubic ones are eliminated; what remains is
// linear in x and y.
const LINEAR: [[u8; 3]; 4] = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]];
#[rustfmt::skip]
const QUADRATIC: [[u8; 3]; 10] = [
    [2, 0, 0], [1, 1, 0], [1, 0, 1], [1, 0, 0], [0, 2, 0], [0, 1, 1], [0, 1, 0], [0, 0, 2], [0, 0, 1], [0, 0, 0],
];
#[rustfmt::skip]
const CUBIC: [[u8; 3]; 20] = [
    [3, 0, 0], [0, 3, 0], [2, 1, 0], [1, 2, 0], [2, 0, 1], [2, 0, 0], [0, 2, 1], [0, 2, 0], [1, 1, 1], [1, 1, 0],
    [1, 0, 0], [1, 0, 1], [1, 0, 2], [0, 1, 0], [0, 1, 1], [0, 1, 2], [0, 0, 0], [0, 0, 1], [0, 0, 2], [0, 0, 3],
];
const TO_QUADRATIC: [[usize; 4]; 4] = find_product_indices(LINEAR, &QUADRATIC);
const TO_CUBIC: [[usize; 4]; 10] = find_product_indices(QUADRATIC, &CUBIC);

/// The index in `products` of each of `factors` times each linear monomial.
const fn find_product_indices<const N: usize>(
    factors: [[u8; 3]; N],
    products: &[[u8; 3]],
) -> [[usize; 4]; N] {
    let mut indices = [[0; 4]; N];
    let mut pair = 0;
    while pair < 4 * N {
        let (a, b) = (factors[pair / 4], LINEAR[pair % 4]);
        let c = products[indices[pair / 4][pair % 4]];
        if a[0] + b[0] == c[0] && a[1] + b[1] == c[1] && a[2] + b[2] == c[2] {
            pair += 1;
        } else {
            indices[pair / 4][pair % 4] += 1;
        }
    }
    indices
}

#[inline(always)]
fn add_linear_product<V: Lanes, const N: usize, const M: usize>(
    sum: &mut [V; M],
    indices: &[[usize; 4]; N],
    factor: &[V; N],
    linear: &[V; 4],
) {
    for i in 0..N {
        for j in 0..4 {
            sum[indices[i][j]] = factor[i].mul_add(linear[j], sum[indices[i][j]]);
        }
    }
}

/// `det E = 0` and `(E Eᵀ - ½ tr(E Eᵀ)) E = 0` for `E = x A + y B + z C + D`, by monomial.
#[inline(always)]
fn compute_constraints<V: Lanes>(basis: &[[V; 9]; 4]) -> [[V; 10]; 20] {
    let zero = basis[0][0].constant(0.0);
    let e =
        each!(entry in 9 => [basis[0][entry], basis[1][entry], basis[2][entry], basis[3][entry]]);
    let mut gram = [[[zero; 10]; 3]; 3];
    for i in 0..3 {
        for j in 0..=i {
            let mut sum = [zero; 10];
            for k in 0..3 {
                add_linear_product(&mut sum, &TO_QUADRATIC, &e[3 * i + k], &e[3 * j + k]);
            }
            (gram[i][j], gram[j][i]) = (sum, sum);
        }
    }
    let trace = add(add(gram[0][0], gram[1][1]), gram[2][2]);
    let mut minors = [[zero; 10]; 3];
    for k in 0..3 {
        gram[k][k] = add_scaled(gram[k][k], zero.constant(-0.5), trace);
        let (next, last) = ((k + 1) % 3, (k + 2) % 3);
        add_linear_product(&mut minors[k], &TO_QUADRATIC, &e[3 + next], &e[6 + last]);
        let negated = scale(e[3 + last], zero.constant(-1.0));
        add_linear_product(&mut minors[k], &TO_QUADRATIC, &negated, &e[6 + next]);
    }
    let mut columns = [[zero; 10]; 20];
    for equation in 0..10 {
        let mut sum = [zero; 20];
        for k in 0..3 {
            let (quadratic, linear) = match equation {
                9 => (&minors[k], &e[k]),
                _ => (&gram[equation / 3][k], &e[3 * k + equation % 3]),
            };
            add_linear_product(&mut sum, &TO_CUBIC, quadratic, linear);
        }
        for monomial in 0..20 {
            columns[monomial][equation] = sum[monomial];
        }
    }
    columns
}

/// An equation `x a(z) + y b(z) + c(z) = 0` in the hidden variable `z`.
#[derive(Clone, Copy)]
struct HiddenVariableRow<V> {
    a: [V; 4],
    b: [V; 4],
    c: [V; 5],
}

#[inline(always)]
fn eliminate_monomials<V: Lanes>(mut columns: [[V; 10]; 20]) -> [HiddenVariableRow<V>; 3] {
    let diagonal: [V; 10] = triangularize(&mut columns);
    let zero = diagonal[0].constant(0.0);
    let mut reduced = [[zero; 10]; 10];
    for row in (4..10).rev() {
        let mut tail = each!(j in 10 => columns[10 + j][row]);
        for later in row + 1..10 {
            tail = add_scaled(tail, -columns[later][row], reduced[later]);
        }
        reduced[row] = scale(tail, diagonal[row].inverse());
    }
    // The rows pair up as (m z, m); the first minus z times the second cancels the monomial m.
    each!(pair in 3 => {
        let (p, q) = (&reduced[4 + 2 * pair], &reduced[5 + 2 * pair]);
        HiddenVariableRow {
            a: [p[0], p[1] - q[0], p[2] - q[1], -q[2]],
            b: [p[3], p[4] - q[3], p[5] - q[4], -q[5]],
            c: [p[6], p[7] - q[6], p[8] - q[7], p[9] - q[8], -q[9]],
        }
    })
}

/// A basis of the matrices that satisfy the five epipolar equations.
///
/// Under a short baseline, every solution is near the subspace of `[t]× R` for all `t`, on which the
/// constraints nearly vanish, and a generic basis loses them to cancellation. A weighted sum of the
/// unit rays is a sixth correspondence of the rotation alone, so its equation aligns the first three
/// basis vectors with that subspace.
#[inline(always)]
fn compute_basis<V: Lanes>(rays1: [Vec3<V>; 5], rays2: [Vec3<V>; 5]) -> ([[V; 9]; 4], V::Mask) {
    // Unequal, so that the sum of a symmetric pattern is not its center.
    const WEIGHTS: [f64; 5] = [0.13, 0.17, 0.19, 0.23, 0.29];
    // A solution's distance from the subspace is about the parallax, in radians. This scale of the
    // constant term spreads the roots evenly over the grid that brackets them.
    const TYPICAL_PARALLAX: f64 = 0.1;
    const MIX: [[f64; 4]; 4] = [
        [0.0, 6.0 / 7.0, 2.0 / 7.0, -3.0 / 7.0],
        [0.0, 2.0 / 7.0, 3.0 / 7.0, 6.0 / 7.0],
        [0.0, 3.0 / 7.0, -6.0 / 7.0, 2.0 / 7.0],
        [TYPICAL_PARALLAX, 0.0, 0.0, 0.0],
    ];
    let [sum1, sum2] = each!(view in 2 => {
        let rays = [&rays1, &rays2][view];
        let mut sum = scale(rays[0], rays[0][0].constant(0.0));
        for i in 0..5 {
            sum = add_scaled(sum, dot(rays[i], rays[i]).sqrt().inverse() * WEIGHTS[i], rays[i]);
        }
        sum
    });
    let equations = each!(i in 6 => match i {
        5 => epipolar_equation(sum1, sum2),
        _ => epipolar_equation(rays1[i], rays2[i]),
    });
    null_space(equations, MIX)
}

/// Takes rays, and returns nine entries of unit norm.
#[inline(always)]
pub fn essential_5point<V: Lanes>(
    rays1: [Vec3<V>; 5],
    rays2: [Vec3<V>; 5],
    solutions: &mut impl Solutions<V>,
) {
    let (basis, independent) = compute_basis(rays1, rays2);
    let rows = eliminate_monomials(compute_constraints(&basis));
    let zero = basis[0][0].constant(0.0);
    let mut determinant = [zero; 11];
    for k in 0..3 {
        let (next, last) = (&rows[(k + 1) % 3], &rows[(k + 2) % 3]);
        let mut minor = [zero; 7];
        add_product(&mut minor, 1.0, &next.a, &last.b);
        add_product(&mut minor, -1.0, &next.b, &last.a);
        add_product(&mut determinant, 1.0, &minor, &rows[k].c);
    }
    let mut roots = RealRoots::new(determinant);
    while let Some(z) = roots.next_root() {
        let system = each!(k in 3 => {
            [evaluate(&rows[k].a, z), evaluate(&rows[k].b, z), evaluate(&rows[k].c, z)]
        });
        let [x, y, w] = longest_row(cofactors(system));
        let weights = [x / w, y / w, z, z.constant(1.0)];
        let entries =
            each!(i in 9 => dot(weights, [basis[0][i], basis[1][i], basis[2][i], basis[3][i]]));
        let squared_norm = dot(entries, entries);
        let valid = independent & squared_norm.lt_scalar(f64::INFINITY);
        solutions.push(&scale(entries, squared_norm.sqrt().inverse()), valid);
    }
}
