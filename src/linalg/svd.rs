//! The SVD of tall matrices: a streaming Householder QR, then one-sided Jacobi (Hestenes 1958).
//! Unlike normal equations, these keep their precision when a matrix is nearly rank-deficient.
//!
//! nalgebra 0.35's SVD takes 1.7 times as long at 3×3, and leaves null vectors with residuals up to
//! 7e-10, against 4e-16 here; the rank tests of `solvers::direct` need 1e-14.

use std::array::from_fn;

const BLOCK: usize = 64;
const MAX_SWEEPS: usize = 30;

/// The upper triangular `R` with `RᵀR = AᵀA`, for the rows of an `A` with entries of about one.
pub fn compute_qr_r_factor<const K: usize>(rows: impl Iterator<Item = [f64; K]>) -> [[f64; K]; K] {
    let (mut upper, mut columns, mut row_count) = ([[0.0; K]; K], [[0.0; BLOCK]; K], 0);
    rows.for_each(|row| {
        for (column, value) in columns.iter_mut().zip(row) {
            column[row_count] = value;
        }
        row_count = (row_count + 1) % BLOCK;
        if row_count == 0 {
            update_r_factor(&mut upper, &mut columns);
        }
    });
    for column in &mut columns {
        column[row_count..].fill(0.0);
    }
    update_r_factor(&mut upper, &mut columns);
    upper
}

/// Updates `upper` with a block of further rows.
fn update_r_factor<const K: usize>(upper: &mut [[f64; K]; K], columns: &mut [[f64; BLOCK]; K]) {
    for (k, row) in upper.iter_mut().enumerate() {
        let (reduced, rest) = columns.split_at_mut(k + 1);
        let squared_norm = compute_dot_product(&reduced[k], &reduced[k]);
        if squared_norm < f64::MIN_POSITIVE.sqrt() {
            continue;
        }
        let length = (row[k] * row[k] + squared_norm).sqrt().copysign(row[k]);
        let head = row[k] + length;
        let normalizer = 1.0 / (length * head);
        row[k] = -length;
        for (top, column) in row[k + 1..].iter_mut().zip(rest) {
            let projection = (head * *top + compute_dot_product(&reduced[k], column)) * normalizer;
            *top -= projection * head;
            for (entry, reflector) in column.iter_mut().zip(&reduced[k]) {
                *entry -= projection * reflector;
            }
        }
    }
}

/// A dot product in several partial sums, so that it vectorizes.
#[inline(always)]
fn compute_dot_product<const N: usize>(a: &[f64; N], b: &[f64; N]) -> f64 {
    let mut sums = [0.0; 8];
    for (a, b) in a.chunks(8).zip(b.chunks(8)) {
        for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
            *sum += a * b;
        }
    }
    let [a, b, c, d] = from_fn(|index| sums[index] + sums[index + 4]);
    (a + c) + (b + d)
}

/// A singular value with its vectors.
#[derive(Clone, Copy)]
pub struct SingularTriplet<const K: usize> {
    pub value: f64,
    /// The right singular vector.
    pub direction: [f64; K],
    /// The matrix times `direction`: `value` times the left singular vector.
    pub image: [f64; K],
}

/// Largest first.
pub fn compute_jacobi_svd<const K: usize>(rows: [[f64; K]; K]) -> [SingularTriplet<K>; K] {
    let mut triplets: [SingularTriplet<K>; K] = from_fn(|k| SingularTriplet {
        value: 0.0,
        direction: from_fn(|index| f64::from(u8::from(index == k))),
        image: from_fn(|index| rows[index][k]),
    });
    for _ in 0..MAX_SWEEPS {
        let mut has_rotated = false;
        for offset in 1..K {
            for first in 0..K - offset {
                let (before, after) = triplets.split_at_mut(first + offset);
                has_rotated |= apply_jacobi_rotation(&mut before[first], &mut after[0]);
            }
        }
        if !has_rotated {
            break;
        }
    }
    for triplet in &mut triplets {
        triplet.value = compute_dot_product(&triplet.image, &triplet.image).sqrt();
    }
    triplets.sort_unstable_by(|a, b| b.value.total_cmp(&a.value));
    triplets
}

/// Rotates two directions so that their images are orthogonal. Returns whether they were not.
#[inline(always)]
fn apply_jacobi_rotation<const K: usize>(
    a: &mut SingularTriplet<K>,
    b: &mut SingularTriplet<K>,
) -> bool {
    let (first, second) = (
        compute_dot_product(&a.image, &a.image),
        compute_dot_product(&b.image, &b.image),
    );
    let off_diagonal = 2.0 * compute_dot_product(&a.image, &b.image);
    // Images that are both rounding noise would underflow below.
    let needs_rotation = off_diagonal.abs() > 1e-15 * (first + second) + 1e-120;
    if needs_rotation {
        let difference = second - first;
        let adjacent = difference
            + (difference * difference + off_diagonal * off_diagonal)
                .sqrt()
                .copysign(difference);
        let inverse = 1.0 / (adjacent * adjacent + off_diagonal * off_diagonal).sqrt();
        let (cos, sin) = (adjacent * inverse, off_diagonal * inverse);
        for (a, b) in [
            (&mut a.image, &mut b.image),
            (&mut a.direction, &mut b.direction),
        ] {
            for (a, b) in a.iter_mut().zip(b) {
                (*a, *b) = (cos * *a - sin * *b, sin * *a + cos * *b);
            }
        }
    }
    needs_rotation
}
