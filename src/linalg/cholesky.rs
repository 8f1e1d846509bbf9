//! Symmetric positive definite systems of a few unknowns.

/// Solves the leading `size` × `size` system, reading the lower triangle of `a`.
#[inline(always)]
pub fn solve<const N: usize>(
    mut a: [[f64; N]; N],
    mut b: [f64; N],
    size: usize,
) -> Option<[f64; N]> {
    // a = L D Lᵀ, with L below the diagonal of `a` and the inverse of D on it.
    for k in 0..size {
        if a[k][k].is_nan() || a[k][k] <= 0.0 {
            return None;
        }
        a[k][k] = 1.0 / a[k][k];
        let column: [f64; N] = std::array::from_fn(|i| a[i][k]);
        for i in k + 1..size {
            let factor = column[i] * a[k][k];
            for j in k + 1..=i {
                a[i][j] -= factor * column[j];
            }
            a[i][k] = factor;
            b[i] -= factor * b[k];
        }
    }
    for k in (0..size).rev() {
        b[k] = b[k] * a[k][k] - (k + 1..size).map(|i| a[i][k] * b[i]).sum::<f64>();
    }
    Some(b)
}
