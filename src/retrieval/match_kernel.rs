//! The Hamming-embedding match kernel (Jégou, Douze and Schmid 2008).
//!
//! Unlike in the paper, the distance is asymmetric (cf. Jain, Jégou and Gros 2011): the query's
//! reliable bits count three times. A match is weighted by its squared z-score under the background
//! model of independent random bits.

use fearless_simd::u32x8;

use super::hamming_embedding::{SIGNATURE_BITS, Signature};
use crate::simd::*;

/// The minimum number of standard deviations by which a match lies below the background mean.
const MIN_Z_SCORE: f32 = 2.5;
/// The approximate z-score of a signature with itself.
const SELF_MATCH_Z_SCORE: f32 = 7.0;

#[derive(Clone, Copy)]
pub struct HammingKernel {
    pub signature: Signature,
    /// The largest distance that gets a vote.
    pub max_distance: u32,
    /// The mean distance of unrelated signatures.
    background_mean: f32,
    gain: f32,
}

impl HammingKernel {
    pub fn new(signature: Signature, idf: f32) -> Self {
        let (bits, reliable_count) = (
            SIGNATURE_BITS as f32,
            signature.reliable_bit_mask.count_ones() as f32,
        );
        let (background_mean, variance) = (
            bits / 2.0 + reliable_count,
            bits / 4.0 + 2.0 * reliable_count,
        );
        Self {
            signature,
            max_distance: (background_mean - MIN_Z_SCORE * variance.sqrt()) as u32,
            background_mean,
            gain: idf / (variance * SELF_MATCH_Z_SCORE.powi(2)),
        }
    }

    #[inline(always)]
    pub fn compute_weight(&self, signs: u64) -> f32 {
        let distance = compute_distance(signs, self.signature);
        self.gain * (self.background_mean - distance as f32).powi(2)
    }
}

/// The signatures that are compared at once.
pub const BLOCK_SIGNATURES: usize = 32;

/// The indices of each byte's set bits, padded.
static SET_BIT_INDICES: [[u32; 8]; 256] = {
    let (mut table, mut entry) = ([[0; 8]; 256], 0usize);
    while entry < 256 * 8 {
        let (byte, bit) = (entry / 8, entry % 8);
        let lower_count = (byte & ((1 << bit) - 1)).count_ones() as usize;
        table[byte][lower_count] = bit as u32;
        entry += 1;
    }
    table
};

/// A differing bit counts 3 if it is in `query.reliable_bit_mask`, otherwise 1.
#[inline(always)]
fn compute_distance(signs: u64, query: Signature) -> u32 {
    let differing = signs ^ query.signs;
    differing.count_ones() + 2 * (differing & query.reliable_bit_mask).count_ones()
}

// AVX2 has no popcount, so nibbles are looked up in tables (Muła, Kurz and Lemire 2018). Weighted
// tables and one comparison for the whole block save a third of the portable kernel's instructions.
#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn compare_block_avx2(
        token: Avx2,
        block: &[u64; BLOCK_SIGNATURES],
        query: Signature,
        max_distance: u8,
    ) -> u32 {
        use std::arch::x86_64::*;

        use fearless_simd::{u8x32, u64x4};
        let count_bits = |lane: usize| (lane % 16).count_ones() as u8;
        // The first table minus the second is the weighted count, which `vpsadbw` sums.
        let reliable_table = u8x32::from_fn(token, |lane| 4 + 3 * count_bits(lane)).into();
        let other_table = u8x32::from_fn(token, |lane| 4 - count_bits(lane)).into();
        let splat_nibbles = |bits: u64| _mm256_set1_epi64x((bits & 0x0f0f_0f0f_0f0f_0f0f) as i64);
        let mut distances = [_mm256_setzero_si256(); BLOCK_SIGNATURES / 4];
        for (distances, signs) in distances.iter_mut().zip(block.as_chunks::<4>().0) {
            let low = (u64x4::from_slice(token, signs) ^ query.signs).into();
            let high = _mm256_srli_epi64::<4>(low);
            let look_up = |table, mask: u64| {
                _mm256_add_epi8(
                    _mm256_shuffle_epi8(table, _mm256_and_si256(low, splat_nibbles(mask))),
                    _mm256_shuffle_epi8(table, _mm256_and_si256(high, splat_nibbles(mask >> 4))),
                )
            };
            *distances = _mm256_sad_epu8(
                look_up(reliable_table, query.reliable_bit_mask),
                look_up(other_table, !query.reliable_bit_mask),
            );
        }
        let [a, b, c, d, e, f, g, h] = distances;
        let pack =
            |a, b, c, d| _mm256_packus_epi32(_mm256_packus_epi32(a, b), _mm256_packus_epi32(c, d));
        let packed = _mm256_packus_epi16(pack(a, b, c, d), pack(e, f, g, h));
        // Packing leaves the even pairs of signatures in the low half, and the odd ones in the high.
        let order = u8x32::from_fn(token, |lane| {
            (lane % 16 / 4 * 2 + lane % 4 / 2 * 8 + lane % 2) as u8
        });
        let ordered = _mm256_shuffle_epi8(
            _mm256_permute4x64_epi64::<0b1101_1000>(packed),
            order.into(),
        );
        u8x32::simd_from(token, ordered)
            .simd_le(max_distance)
            .to_bitmask() as u32
    }
);

/// One bit for each signature within `max_distance` of `query`.
#[inline(always)]
fn compare_block<S: Simd>(
    simd: S,
    block: &[u64; BLOCK_SIGNATURES],
    query: Signature,
    max_distance: u32,
) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx2(token) = simd.level() {
        return compare_block_avx2(token, block, query, max_distance.min(255) as u8);
    }
    let (lanes, mut matches) = (S::u64s::LEN, 0);
    for (vector, signs) in block.chunks_exact(lanes).enumerate() {
        let differing = S::u64s::from_slice(simd, signs) ^ query.signs;
        let distances =
            differing.count_ones() + ((differing & query.reliable_bit_mask).count_ones() << 1);
        let is_match = distances.cast_signed().simd_le(i64::from(max_distance));
        matches |= (is_match.to_bitmask() as u32) << (vector * lanes);
    }
    matches
}

/// The indices of the signatures within `max_distance` of `query`. Calls `on_block` before each
/// [`BLOCK_SIGNATURES`] of them, and before the rest.
#[inline(always)]
pub fn find_matches<'a, S: Simd>(
    simd: S,
    signatures: &[u64],
    (query, max_distance): (Signature, u32),
    scratch_buffer: &'a mut Vec<u32>,
    mut on_block: impl FnMut(),
) -> &'a [u32] {
    if scratch_buffer.len() < signatures.len() + BLOCK_SIGNATURES {
        scratch_buffer.resize(signatures.len() + BLOCK_SIGNATURES, 0);
    }
    let (indices, mut count) = (&mut scratch_buffer[..], 0);
    let Some(last_start) = signatures.len().checked_sub(BLOCK_SIGNATURES) else {
        if !signatures.is_empty() {
            on_block();
        }
        for (index, &signs) in (0..).zip(signatures) {
            indices[count] = index;
            count += usize::from(compute_distance(signs, query) <= max_distance);
        }
        return &indices[..count];
    };
    for start in (0..signatures.len()).step_by(BLOCK_SIGNATURES) {
        on_block();
        // The last block overlaps the previous one.
        let block_start = start.min(last_start);
        let block = signatures[block_start..]
            .first_chunk()
            .expect("it is in bounds");
        let matches = compare_block(simd, block, query, max_distance) >> (start - block_start);
        // Branchless: eight indices are written for each byte, and `count` skips the unused ones.
        for (byte, first) in matches.to_le_bytes().into_iter().zip([0, 8, 16, 24]) {
            let offsets = u32x8::from_slice(simd, &SET_BIT_INDICES[usize::from(byte)]);
            (offsets + (start as u32 + first)).store_slice(&mut indices[count..count + 8]);
            count += byte.count_ones() as usize;
        }
    }
    &indices[..count]
}

/// Returns `distance << 32 | index` for each of [`find_matches`].
#[simd]
pub fn filter_signatures<'a, S: Simd>(
    simd: S,
    signatures: &[u64],
    query: Signature,
    max_distance: u32,
    packed: &'a mut Vec<u64>,
) -> &'a [u64] {
    packed.clear();
    let indices = &mut Vec::new();
    for &index in find_matches(simd, signatures, (query, max_distance), indices, || ()) {
        let distance = compute_distance(signatures[index as usize], query);
        packed.push(u64::from(distance) << 32 | u64::from(index));
    }
    packed
}
