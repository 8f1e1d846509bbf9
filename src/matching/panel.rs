//! A packed panel of queries, and the GEMM-style microkernel that scans base rows against it (cf.
//! Goto and van de Geijn 2008).

use std::ops::Range;

use super::packing::*;
use super::quantizer::Codes;
use crate::simd::transpose::transpose_vectors;
use crate::simd::*;

/// The number of SIMD vectors in a tile row.
pub const TILE_WIDTH: usize = 4;

/// One lane for each query of a panel.
pub type TileRow<S, L> = [<L as DistanceLane>::Vector<S>; TILE_WIDTH];

/// The codes of one tile width of queries, transposed. Unused lanes repeat the last query.
pub struct Panel<S: Simd, L: DistanceLane> {
    words: Vec<[S::u8s; TILE_WIDTH]>,
    /// The part of a distance that depends on the query alone.
    query_terms: TileRow<S, L>,
    pub limits: TileRow<S, L>,
    /// `INFINITE_DISTANCE` for a clipped query, whose code gives no upper bound; otherwise -1.
    pub clipped_mask: TileRow<S, L>,
}

/// The base rows that had a distance within some limit.
pub struct CandidateBuffer<S: Simd, L: DistanceLane> {
    pub distances: Vec<TileRow<S, L>>,
    pub columns: Vec<usize>,
    pub count: usize,
}

impl<S: Simd, L: DistanceLane> Panel<S, L> {
    #[inline(always)]
    pub fn new(simd: S, codes: &Codes, rows: Range<usize>) -> Self {
        let (lanes, dimension) = (L::Vector::<S>::LEN, codes.words_per_row);
        let row = |query_offset: usize| (rows.start + query_offset).min(rows.end - 1);
        let negative_limits = [L::Vector::<S>::splat(simd, L::from_limit(-1)); TILE_WIDTH];
        let mut panel = Self {
            words: vec![[S::u8s::splat(simd, 0); TILE_WIDTH]; dimension],
            query_terms: negative_limits,
            limits: negative_limits,
            clipped_mask: negative_limits,
        };
        let zero = codes.packing.zero_word();
        for vector in 0..TILE_WIDTH {
            for (block, tile_rows) in panel.words.chunks_mut(S::u32s::LEN).enumerate() {
                let mut square = [S::u32s::splat(simd, 0); 16];
                for (query_offset, words) in square[..S::u32s::LEN].iter_mut().enumerate() {
                    // With 16-bit lanes both halves of a word are equal, so two queries share one
                    // word.
                    let queries_per_word = lanes / S::u32s::LEN;
                    let first = vector * lanes + query_offset * queries_per_word;
                    let low = codes.load_vector(simd, row(first), block);
                    let high = codes.load_vector(simd, row(first + queries_per_word - 1), block);
                    *words = (low & 0xffff) | (high & 0xffff_0000);
                }
                let square = transpose_vectors::<S, _>(square);
                for (tile_row, words) in tile_rows.iter_mut().zip(square) {
                    tile_row[vector] = words.to_bytes() - zero as u8;
                }
            }
        }
        for query_offset in 0..TILE_WIDTH * lanes {
            let (vector, lane) = (query_offset / lanes, query_offset % lanes);
            panel.query_terms[vector][lane] = L::from_limit(codes.norms[row(query_offset)]);
            if !codes.is_unclipped(row(query_offset)) {
                panel.clipped_mask[vector][lane] = L::INFINITE_DISTANCE;
            }
        }
        // The base codes keep their bias, which adds `bias * sum(query)` to each dot product.
        let mut bias_correction = [S::u8s::splat(simd, 0); TILE_WIDTH];
        for tile_row in panel.words.iter().filter(|_| zero != 0) {
            for (bias_correction, &words) in bias_correction.iter_mut().zip(tile_row) {
                *bias_correction = match size_of::<L>() {
                    2 => accumulate_word::<S, INT8_PAIRS>(simd, *bias_correction, words, zero),
                    _ => accumulate_word::<S, INT8>(simd, *bias_correction, words, zero),
                };
            }
        }
        for (query_term, bias_correction) in panel.query_terms.iter_mut().zip(bias_correction) {
            *query_term += to_code_units::<S, L>(bias_correction);
        }
        panel
    }

    /// Sets the limits of the first lanes.
    #[inline(always)]
    pub fn set_limits(&mut self, limits: &[i32]) {
        let vectors = self.limits.iter_mut();
        for (vector, limits) in vectors.zip(limits.chunks(L::Vector::<S>::LEN)) {
            for (lane, &limit) in vector.as_mut_slice().iter_mut().zip(limits) {
                *lane = L::from_limit(limit);
            }
        }
    }

    /// The sums of a tile over some of its words.
    #[inline(always)]
    fn compute_sums<const PACKING: u8, const HEIGHT: usize>(
        &self,
        simd: S,
        rows: [&[u32]; HEIGHT],
        word_indices: Range<usize>,
    ) -> [[S::u8s; TILE_WIDTH]; HEIGHT] {
        let mut sums = [[S::u8s::splat(simd, 0); TILE_WIDTH]; HEIGHT];
        let tile_rows = &self.words[word_indices.clone()];
        let mut rows = rows;
        for row in &mut rows {
            *row = &row[word_indices.start..][..tile_rows.len()];
        }
        for (word_index, queries) in tile_rows.iter().enumerate() {
            for (sums, row) in sums.iter_mut().zip(rows) {
                for (sum, &queries) in sums.iter_mut().zip(queries) {
                    *sum = accumulate_word::<S, PACKING>(simd, *sum, queries, row[word_index]);
                }
            }
        }
        sums
    }

    /// The Hamming distances of a tile, in 16-bit lanes.
    #[inline(always)]
    fn compute_nibble_sums<const HEIGHT: usize>(
        &self,
        simd: S,
        rows: [&[u32]; HEIGHT],
    ) -> [[S::u8s; TILE_WIDTH]; HEIGHT] {
        /// The popcounts of this many nibbles sum within a `u8`.
        const MAX_NIBBLES_PER_SUM: usize = 63;
        let mut totals = [[S::u8s::splat(simd, 0); TILE_WIDTH]; HEIGHT];
        for start in (0..self.words.len()).step_by(MAX_NIBBLES_PER_SUM) {
            let word_indices = start..self.words.len().min(start + MAX_NIBBLES_PER_SUM);
            let sums = self.compute_sums::<NIBBLES, HEIGHT>(simd, rows, word_indices);
            for (totals, sums) in totals.iter_mut().zip(sums) {
                for (total, sum) in totals.iter_mut().zip(sums) {
                    *total = (S::u16s::from_bytes(*total) + sum.pairwise_widening_add()).bitcast();
                }
            }
        }
        totals
    }
}

/// The dot product's term of a code distance: doubled, unless distances are halved (16-bit lanes).
#[inline(always)]
fn to_code_units<S: Simd, L: DistanceLane>(products: S::u8s) -> L::Vector<S> {
    let products = L::Vector::<S>::from_bytes(products);
    match size_of::<L>() {
        2 => products,
        _ => products + products,
    }
}

/// Scans the base rows `range` in tiles of `HEIGHT` rows. `column_limits` is empty unless the
/// search is bidirectional.
#[simd]
pub fn scan_range<S: Simd, L: DistanceLane, const PACKING: u8, const HEIGHT: usize>(
    simd: S,
    panel: &Panel<S, L>,
    base: &Codes,
    range: Range<usize>,
    column_limits: &[i32],
    candidates: &mut CandidateBuffer<S, L>,
) {
    let dimension = panel.words.len();
    let mut count = candidates.count;
    for top in range.clone().step_by(HEIGHT) {
        let mut rows = [&base.words[..dimension]; HEIGHT];
        for (offset, row) in rows.iter_mut().enumerate() {
            *row = &base.words[(top + offset).min(range.end - 1) * dimension..][..dimension];
        }
        let sums = match PACKING {
            NIBBLES => panel.compute_nibble_sums(simd, rows),
            _ => panel.compute_sums::<PACKING, HEIGHT>(simd, rows, 0..dimension),
        };
        // Branchless append: every tile row is written, and `count` advances only if it is within a
        // limit.
        macro_rules! emit_rows {
            ($($offset:literal)*) => {$(if let Some(&sums) = sums.get($offset) {
                let column = (top + $offset).min(range.end - 1);
                let column_limit = L::from_limit(*column_limits.get(column).unwrap_or(&-1));
                let column_limit = L::Vector::<S>::splat(simd, column_limit);
                let norm = L::from_wrapping(base.norms[column]);
                let mut exceeds_limit = column_limit.simd_eq(column_limit);
                let distances = &mut candidates.distances[count];
                for vector in 0..TILE_WIDTH {
                    let (sum, query_term) = (sums[vector], panel.query_terms[vector]);
                    let distance = match PACKING {
                        BITS | NIBBLES => query_term + L::Vector::<S>::from_bytes(sum),
                        _ => query_term + norm - to_code_units::<S, L>(sum),
                    };
                    distances[vector] = distance;
                    exceeds_limit &= distance.simd_gt(panel.limits[vector].max(column_limit));
                }
                candidates.columns[count] = column;
                count += usize::from(!exceeds_limit.all_true() & (top + $offset < range.end));
            })*};
        }
        // Unrolled manually, since a rolled loop would spill the sums to memory.
        emit_rows!(0 1 2 3 4 5);
    }
    candidates.count = count;
}
