//! The layouts of codes in 32-bit words, and the instructions that compare one word with a vector.

use crate::simd::*;

/// Greater than any code distance.
pub const INFINITE_DISTANCE: i32 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    Bits,
    /// The two nibbles of one byte, duplicated, for a popcount by table lookup (`vpshufb`; Muła,
    /// Kurz and Lemire 2018).
    Nibbles,
    /// Four 8-bit values with a bias of 128, for `vpdpbusd`.
    Int8,
    /// Two 8-bit values with a bias of [`INT8_PAIRS_MAX_VALUE`], duplicated, for `vpmaddubsw`.
    /// Products accumulate in 16 bits, so a code distance is half the squared distance, plus at
    /// most 1.
    Int8Pairs,
    /// Two `i16`.
    Int16,
}

/// The largest value of [`Packing::Int8Pairs`]: two products of such bytes just fit an `i16`.
pub const INT8_PAIRS_MAX_VALUE: u8 = 90;
/// The maximum norm of a [`Packing::Int8Pairs`] code: half the squared diameter just fits a `u16`.
pub const INT8_PAIRS_MAX_NORM: f32 = 180.5;

pub const BITS: u8 = Packing::Bits as u8;
pub const NIBBLES: u8 = Packing::Nibbles as u8;
pub const INT8: u8 = Packing::Int8 as u8;
pub const INT8_PAIRS: u8 = Packing::Int8Pairs as u8;
pub const INT16: u8 = Packing::Int16 as u8;

impl Packing {
    /// For `dimension` bytes of bits.
    pub fn select_for_bits(level: Level, dimension: usize) -> Self {
        match level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) if dimension < 8000 => Self::Nibbles,
            _ => Self::Bits,
        }
    }

    /// Outside the ranges of `dimension` below, the 8-bit codes are too coarse to separate
    /// neighbors.
    pub fn select_for_values(
        level: Level,
        dimension: usize,
        bytes: bool,
        comparisons_per_row: usize,
    ) -> Self {
        match level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) if bytes || (17..=512).contains(&dimension) => Self::Int8,
            // These codes leave more candidates to re-rank, which only pays off in a long scan.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) if comparisons_per_row >= 64 && (32..=256).contains(&dimension) => {
                Self::Int8Pairs
            }
            _ => Self::Int16,
        }
    }

    /// Values in a word; for bits, bytes.
    pub fn values_per_word(self) -> usize {
        match self {
            Self::Nibbles => 1,
            Self::Int8Pairs | Self::Int16 => 2,
            Self::Bits | Self::Int8 => 4,
        }
    }

    /// The word of values that are all zero.
    pub fn zero_word(self) -> u32 {
        match self {
            Self::Int8 => 0x8080_8080,
            Self::Int8Pairs => u32::from_ne_bytes([INT8_PAIRS_MAX_VALUE; 4]),
            _ => 0,
        }
    }

    /// The squared distance, in steps, per unit of code distance.
    pub fn distance_unit(self) -> u32 {
        if self == Self::Int8Pairs { 2 } else { 1 }
    }
}

/// A SIMD lane type that stores a code distance, preserving order.
pub trait DistanceLane: SimdIntElement + Ord {
    type Vector<S: Simd>: SimdInt<S, Element = Self, ByteVector = S::u8s>;
    /// Greater than every limit.
    const INFINITE_DISTANCE: Self;
    /// `limit` must be at least -1.
    fn from_limit(limit: i32) -> Self;
    fn from_wrapping(value: i32) -> Self;
    fn to_distance(self) -> i32;
}

impl DistanceLane for i32 {
    type Vector<S: Simd> = S::i32s;
    const INFINITE_DISTANCE: Self = INFINITE_DISTANCE;

    #[inline(always)]
    fn from_limit(limit: i32) -> Self {
        limit
    }

    #[inline(always)]
    fn from_wrapping(value: i32) -> Self {
        value
    }

    #[inline(always)]
    fn to_distance(self) -> i32 {
        self
    }
}

/// Distances are offset by `-i16::MAX`, since only signed lanes compare in one instruction.
impl DistanceLane for i16 {
    type Vector<S: Simd> = S::i16s;
    const INFINITE_DISTANCE: Self = Self::MAX;

    #[inline(always)]
    fn from_limit(limit: i32) -> Self {
        (limit - 32767).min(32766) as Self
    }

    #[inline(always)]
    fn from_wrapping(value: i32) -> Self {
        value as Self
    }

    #[inline(always)]
    fn to_distance(self) -> i32 {
        match self {
            Self::MAX => INFINITE_DISTANCE,
            _ => i32::from(self) + 32767,
        }
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn add_dot_products_vnni(
        token: Avx512,
        sums: &[u8],
        unsigned: &[u8],
        signed: &[u8],
    ) -> [u8; 64] {
        use fearless_simd::u8x64;
        let [sums, unsigned, signed] =
            [sums, unsigned, signed].map(|lanes| u8x64::from_slice(token, lanes));
        let sums =
            std::arch::x86_64::_mm512_dpbusd_epi32(sums.into(), unsigned.into(), signed.into());
        u8x64::simd_from(token, sums).into()
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn compute_pair_products_avx2(token: Avx2, unsigned: &[u8], signed: &[u8]) -> [u8; 32] {
        use fearless_simd::u8x32;
        let [unsigned, signed] = [unsigned, signed].map(|lanes| u8x32::from_slice(token, lanes));
        let products = std::arch::x86_64::_mm256_maddubs_epi16(unsigned.into(), signed.into());
        u8x32::simd_from(token, products).into()
    }
);

/// Adds one word's popcount or dot product to each query's sum. The bytes of `queries` are signed;
/// those of `word` are biased, as stored.
#[inline(always)]
pub fn accumulate_word<S: Simd, const PACKING: u8>(
    simd: S,
    sums: S::u8s,
    queries: S::u8s,
    word: u32,
) -> S::u8s {
    let word = S::u32s::splat(simd, word).to_bytes();
    match (PACKING, simd.level()) {
        (BITS, _) => {
            (S::u32s::from_bytes(sums) + S::u32s::from_bytes(queries ^ word).count_ones()).bitcast()
        }
        (NIBBLES, _) => {
            let counts = S::u8s::from_fn(simd, |lane| (lane % 16).count_ones() as u8);
            sums + counts.swizzle_dyn_within_blocks(queries ^ word)
        }
        #[cfg(target_arch = "x86_64")]
        (INT8, Level::Avx512(token)) => {
            let sums =
                add_dot_products_vnni(token, sums.as_slice(), word.as_slice(), queries.as_slice());
            S::u8s::from_slice(simd, &sums)
        }
        #[cfg(target_arch = "x86_64")]
        (INT8_PAIRS, Level::Avx2(token)) => {
            let products = compute_pair_products_avx2(token, word.as_slice(), queries.as_slice());
            let products: S::i16s = S::u8s::from_slice(simd, &products).bitcast();
            (S::i16s::from_bytes(sums) + products).bitcast()
        }
        _ => {
            let products =
                S::i16s::from_bytes(queries).pairwise_dot_product(S::i16s::from_bytes(word));
            (S::i32s::from_bytes(sums) + products).bitcast()
        }
    }
}
