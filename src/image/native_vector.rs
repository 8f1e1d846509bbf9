//! Vectors of the native SIMD width, for kernels that would spill registers with [`LANES`] lanes.

use super::plane::LANES;
use crate::simd::transpose::transpose_vectors;
use crate::simd::*;

/// 4, 8 or 16 pixels.
pub type Register<S> = <S as Simd>::f32s;

/// Loads the native vector that starts at `row[index]`.
#[inline(always)]
pub fn load_register<S: Simd>(simd: S, row: &[f32], index: usize) -> Register<S> {
    S::f32s::from_slice(simd, &row[index..index + S::f32s::LEN])
}

#[inline(always)]
pub fn store_register<S: Simd>(register: Register<S>, row: &mut [f32], index: usize) {
    register.store_slice(&mut row[index..index + S::f32s::LEN]);
}

/// Transposes a [`LANES`] × [`LANES`] matrix. Both closures take a row and a column index.
#[inline(always)]
pub fn transpose<S: Simd>(
    simd: S,
    read: impl Fn(usize, usize) -> Register<S>,
    mut write: impl FnMut(usize, usize, Register<S>),
) {
    let side = S::f32s::LEN;
    for block in 0..(LANES / side).pow(2) {
        let (top, left) = (block * side / LANES * side, block * side % LANES);
        let mut rows = [S::f32s::splat(simd, 0.0); LANES];
        for (index, row) in rows[..side].iter_mut().enumerate() {
            *row = read(top + index, left);
        }
        let rows = transpose_vectors::<S, _>(rows);
        for (index, &row) in rows[..side].iter().enumerate() {
            write(left + index, top, row);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Context;

    #[test]
    fn transpose_swaps_rows_and_columns() {
        let matrix: Vec<f32> = (0..LANES * LANES).map(|index| index as f32).collect();
        for context in Context::for_every_simd_level() {
            let mut transposed = vec![0.0; matrix.len()];
            dispatch!(context.level(), simd => transpose_matrix(simd, &matrix, &mut transposed));
            for (index, &value) in transposed.iter().enumerate() {
                assert_eq!(value, matrix[index % LANES * LANES + index / LANES]);
            }
        }
    }

    fn transpose_matrix<S: Simd>(simd: S, from: &[f32], to: &mut [f32]) {
        transpose(
            simd,
            |y, x| load_register(simd, from, y * LANES + x),
            |y, x, row| store_register::<S>(row, to, y * LANES + x),
        );
    }
}
