//! The exact cost of single pairs.

use std::ops::Range;

use super::descriptors::{DescriptorData, Descriptors};
use super::kd_tree::MAX_TREE_DIMENSION;
use crate::simd::*;

/// The number of differing bits.
#[inline(always)]
pub fn compute_hamming_distance(a: &[u8], b: &[u8]) -> u64 {
    let ((a_words, a_rest), (b_words, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut cost = 0;
    for (a, b) in a_words.iter().zip(b_words) {
        cost += u64::from((u64::from_ne_bytes(*a) ^ u64::from_ne_bytes(*b)).count_ones());
    }
    for (a, b) in a_rest.iter().zip(b_rest) {
        cost += u64::from((a ^ b).count_ones());
    }
    cost
}

/// The squared Euclidean distance.
#[inline(always)]
pub fn compute_squared_l2_u8<S: Simd>(simd: S, a: &[u8], b: &[u8]) -> u64 {
    /// The maximum number of bytes whose squared differences sum within an `i32`.
    const MAX_CHUNK_BYTES: usize = 1 << 15;
    let mut cost = 0;
    for (a, b) in a.chunks(MAX_CHUNK_BYTES).zip(b.chunks(MAX_CHUNK_BYTES)) {
        let (a, b) = (a.chunks_exact(S::u8s::LEN), b.chunks_exact(S::u8s::LEN));
        for (a, b) in a.remainder().iter().zip(b.remainder()) {
            cost += u64::from(a.abs_diff(*b)).pow(2);
        }
        let mut sum = S::i32s::splat(simd, 0);
        for (a, b) in a.zip(b) {
            let (a, b) = (S::u8s::from_slice(simd, a), S::u8s::from_slice(simd, b));
            let differences: S::u16s = (a.max(b) - a.min(b)).bitcast();
            let (even, odd) = (
                (differences & 0xff).cast_signed(),
                (differences >> 8).cast_signed(),
            );
            sum += even.pairwise_dot_product(even) + odd.pairwise_dot_product(odd);
        }
        cost += sum.reduce_sum() as u64;
    }
    cost
}

/// The squared Euclidean distance, of the rows times `scales` if there are any.
#[inline(always)]
fn compute_squared_l2_float<S: Simd, T: Copy + Into<f64>>(
    simd: S,
    a: &[T],
    b: &[T],
    scales: Option<(f64, f64)>,
) -> f64 {
    let difference = |a: T, b: T| match scales {
        Some(scales) => a.into() * scales.0 - b.into() * scales.1,
        None => a.into() - b.into(),
    };
    let lanes = S::f64s::LEN;
    // Short rows are summed in the order of their axes, so that they round as in the k-d tree.
    let chunk_length = (2 * lanes).max(MAX_TREE_DIMENSION + 1);
    let (a, b) = (a.chunks_exact(chunk_length), b.chunks_exact(chunk_length));
    let mut rest = 0.0;
    for (&a, &b) in a.remainder().iter().zip(b.remainder()) {
        rest += difference(a, b) * difference(a, b);
    }
    let mut sums = [S::f64s::splat(simd, 0.0); 2];
    for (a, b) in a.zip(b) {
        for vector in 0..chunk_length / lanes {
            let (a, b) = (&a[vector * lanes..], &b[vector * lanes..]);
            let a = S::f64s::from_fn(simd, |lane| a[lane].into());
            let b = S::f64s::from_fn(simd, |lane| b[lane].into());
            let differences = match scales {
                Some(scales) => a * scales.0 - b * scales.1,
                None => a - b,
            };
            sums[vector % 2] = differences.mul_add(differences, sums[vector % 2]);
        }
    }
    (sums[0] + sums[1]).reduce_sum() + rest
}

/// With `IS_SEQUENTIAL`, the rows of `b` are visited in order and are prefetched.
#[simd]
fn compute_costs<S: Simd, const IS_SEQUENTIAL: bool>(
    simd: S,
    a: &Descriptors,
    b: &Descriptors,
    pairs: impl Iterator<Item = (usize, usize)>,
    costs: &mut [f64],
) {
    // One loop per element type keeps the type dispatch out of the inner loop.
    macro_rules! for_each_pair {
        ($a:ident, $b:ident, $dimension:expr, |$i:pat_param, $j:pat_param| $cost:expr) => {
            for (cost, (i, j)) in costs.iter_mut().zip(pairs) {
                let ($a, $b) = (&$a[i * $dimension..][..$dimension], &$b[j * $dimension..][..$dimension]);
                let ($i, $j) = (i, j);
                if IS_SEQUENTIAL {
                    prefetch($b, 4096);
                }
                *cost = $cost;
            }
        };
    }
    use DescriptorData::*;
    let dimension = a.dimension;
    match (a.data, b.data, a.scales.as_ref().zip(b.scales.as_ref())) {
        (Bits(a), Bits(b), _) if dimension == 32 => {
            for_each_pair!(a, b, 32, |_, _| (compute_hamming_distance(a, b) as i32)
                .into())
        }
        (Bits(a), Bits(b), _) => {
            for_each_pair!(a, b, dimension, |_, _| compute_hamming_distance(a, b)
                as f64)
        }
        (Bytes(a), Bytes(b), _) => {
            for_each_pair!(a, b, dimension, |_, _| compute_squared_l2_u8(simd, a, b)
                as f64)
        }
        (F32(a), F32(b), None) => {
            for_each_pair!(a, b, dimension, |_, _| compute_squared_l2_float(
                simd, a, b, None
            ))
        }
        (F32(a), F32(b), Some((s, t))) => {
            for_each_pair!(a, b, dimension, |i, j| compute_squared_l2_float(
                simd,
                a,
                b,
                Some((s[i], t[j]))
            ))
        }
        (F64(a), F64(b), scales) => for_each_pair!(a, b, dimension, |i, j| {
            let scales = scales.map_or((1.0, 1.0), |(s, t)| (s[i], t[j]));
            compute_squared_l2_float(simd, a, b, Some(scales))
        }),
        _ => costs.fill(f64::NAN),
    }
}

/// The cost of each `[row of a, row of b]`; not finite if either row is not.
pub fn compute_pair_costs(
    level: Level,
    a: &Descriptors,
    b: &Descriptors,
    pairs: &[[u32; 2]],
    costs: &mut Vec<f64>,
) {
    costs.resize(pairs.len(), 0.0);
    let pairs = pairs.iter().map(|&[i, j]| (i as usize, j as usize));
    dispatch!(level, simd => compute_costs::<_, false>(simd, a, b, pairs, costs));
}

/// The costs from one row of `a` to a range of rows of `b`.
pub fn compute_range_costs(
    level: Level,
    a: &Descriptors,
    row: usize,
    b: &Descriptors,
    range: Range<usize>,
    costs: &mut Vec<f64>,
) {
    costs.resize(range.len(), 0.0);
    let pairs = range.map(move |j| (row, j));
    dispatch!(level, simd => compute_costs::<_, true>(simd, a, b, pairs, costs));
}
