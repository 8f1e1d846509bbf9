//! Hamming embedding (Jégou, Douze and Schmid 2008): a 64-bit signature of a descriptor's position
//! within its word's Voronoi cell. The paper thresholds the projection at per-word medians; here
//! the projected residual is thresholded at zero.

use std::sync::{Arc, OnceLock};

use super::checksummed_array::ChecksummedArray;
use super::reconstruction::SignatureDecoder;
use super::tree::Tree;
use crate::error::Result;
use crate::simd::*;

pub const SIGNATURE_BITS: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct Signature {
    /// The signs of the projected residual.
    pub signs: u64,
    /// The bits whose projection exceeds the mean magnitude, which a true match is likely to share.
    pub reliable_bit_mask: u64,
}

/// The 64 projection weights of two consecutive residual elements, interleaved.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct ProjectionWeights([i16; 2 * SIGNATURE_BITS]);

pub struct HammingEmbedding {
    weights: Vec<ProjectionWeights>,
    is_binary: bool,
    projection: Arc<ChecksummedArray>,
    /// Built on first use, since only verification needs it.
    decoder: OnceLock<SignatureDecoder>,
}

impl HammingEmbedding {
    /// `projection` is `i8`, with a row of 64 for each value of a descriptor, or each bit.
    pub fn new(projection: Arc<ChecksummedArray>, tree: &Tree) -> Result<Self> {
        let rows: &[[i8; SIGNATURE_BITS]] = projection.get_all()?;
        if rows.len() != tree.dimension * if tree.is_binary { 8 } else { 1 } {
            return Err(projection.make_corrupt_file_error(
                "the projection's row count differs from the vocabulary's dimension",
            ));
        }
        let interleaved = |pair: &[[i8; SIGNATURE_BITS]]| {
            ProjectionWeights(std::array::from_fn(|index| {
                pair.get(index % 2).map_or(0, |row| row[index / 2].into())
            }))
        };
        let mut weights: Vec<_> = rows.chunks(2).map(interleaved).collect();
        weights.resize(weights.len().next_multiple_of(2), interleaved(&[]));
        Ok(Self {
            weights,
            is_binary: tree.is_binary,
            projection,
            decoder: OnceLock::new(),
        })
    }

    pub(super) fn get_decoder(&self, tree: &Tree) -> Result<&SignatureDecoder> {
        let projection = self.projection.get_all()?;
        Ok(self
            .decoder
            .get_or_init(|| SignatureDecoder::new(projection, tree)))
    }

    pub(super) fn create_scratch(&self) -> Vec<i16> {
        vec![0; 2 * self.weights.len()]
    }

    /// Writes `4 * (row - (0.75 * center + 0.25 * root))`. In a cell with a single visual pattern
    /// the offset from the center is only noise; the shift toward the root makes such signatures
    /// agree.
    #[inline(always)]
    fn compute_residual(&self, row: &[u8], center: &[u8], root: &[u8], residual: &mut [i16]) {
        if self.is_binary {
            // Bits count as -1 and 1, around a root of 0.
            let bit_sign = |byte: u8, bit: usize| if byte & (1 << bit) == 0 { -1 } else { 1 };
            for ((values, &row), &center) in residual
                .as_chunks_mut::<8>()
                .0
                .iter_mut()
                .zip(row)
                .zip(center)
            {
                for (bit, value) in values.iter_mut().enumerate() {
                    *value = 4 * bit_sign(row, bit) - 3 * bit_sign(center, bit);
                }
            }
        } else {
            for (((value, &row), &center), &root) in
                residual.iter_mut().zip(row).zip(center).zip(root)
            {
                *value = 4 * i16::from(row) - 3 * i16::from(center) - i16::from(root);
            }
        }
    }
}

/// `scratch` is from [`HammingEmbedding::create_scratch`].
#[simd]
pub fn compute_signature<S: Simd>(
    simd: S,
    embedding: &HammingEmbedding,
    [row, center, root]: [&[u8]; 3],
    scratch: &mut [i16],
) -> Signature {
    embedding.compute_residual(row, center, root, scratch);
    let lanes = S::i32s::LEN;
    // Sized for the narrowest SIMD vectors. With 16 lanes there are too few accumulators to hide
    // the multiply latency, so even and odd pairs use separate dependency chains.
    let mut sums = [S::i32s::splat(simd, 0); SIGNATURE_BITS / 4];
    let (vectors, chain_count) = (SIGNATURE_BITS / lanes, if lanes == 16 { 2 } else { 1 });
    let pairs = scratch.as_chunks::<2>().0.chunks_exact(chain_count);
    for (weights, pairs) in embedding.weights.chunks_exact(chain_count).zip(pairs) {
        for chain in 0..chain_count {
            let pair: S::i16s = S::i32s::splat(simd, bytemuck::cast(pairs[chain])).bitcast();
            for vector in 0..vectors {
                let weights = &weights[chain].0[2 * lanes * vector..][..2 * lanes];
                sums[chain * vectors + vector] +=
                    S::i16s::from_slice(simd, weights).pairwise_dot_product(pair);
            }
        }
    }
    for vector in vectors..chain_count * vectors {
        let odd = sums[vector];
        sums[vector - vectors] += odd;
    }
    let sums = &sums[..vectors];
    let mut total = S::i32s::splat(simd, 0);
    for sum in sums.iter() {
        total += sum.abs() >> 6;
    }
    let mean_magnitude = total.reduce_sum();
    let mut signature = Signature::default();
    for (vector, sum) in sums.iter().enumerate() {
        signature.signs |= sum.simd_gt(0).to_bitmask() << (vector * lanes);
        signature.reliable_bit_mask |=
            sum.abs().simd_gt(mean_magnitude).to_bitmask() << (vector * lanes);
    }
    signature
}
