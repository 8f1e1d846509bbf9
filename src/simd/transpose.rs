//! In-register transposition of a square matrix, by repeated perfect shuffles (Stone 1971).

use fearless_simd::prelude::*;

/// Transposes the first `V::LEN` of `rows`, for vectors of 4, 8 or 16 lanes.
#[inline(always)]
pub fn transpose_vectors<S: Simd, V: SimdBase<S>>(rows: [V; 16]) -> [V; 16] {
    const { assert!(matches!(V::LEN, 4 | 8 | 16)) };
    // Unrolled manually, since a loop would spill the rows to memory.
    let mut rows = interleave_rows::<S, V>(interleave_rows::<S, V>(rows));
    if V::LEN >= 8 {
        rows = interleave_rows::<S, V>(rows);
    }
    if V::LEN >= 16 {
        rows = interleave_rows::<S, V>(rows);
    }
    rows
}

#[inline(always)]
fn interleave_rows<S: Simd, V: SimdBase<S>>(rows: [V; 16]) -> [V; 16] {
    let (mut interleaved, half) = (rows, V::LEN / 2);
    for index in 0..half {
        (interleaved[2 * index], interleaved[2 * index + 1]) =
            rows[index].interleave(rows[index + half]);
    }
    interleaved
}
