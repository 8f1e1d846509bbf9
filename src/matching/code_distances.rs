//! The distances from one 16-bit code to a few others, or to all of a small set.

use fearless_simd::{f32x16, i16x32, i32x4, i32x16};

use super::quantizer::Codes;
use crate::simd::*;

/// The distances that share the loads of one code.
pub const GROUP_SIZE: usize = 4;
pub const PANEL_WIDTH: usize = 16;
/// The words of a code of 128 values, for which the loops are unrolled.
const SIFT_WORDS: usize = 64;

/// The sum of each vector's lanes.
#[inline(always)]
fn reduce_sums<S: Simd>(simd: S, sums: [S::i32s; GROUP_SIZE]) -> i32x4<S> {
    // Each step adds the vectors' halves, and interleaves the results.
    let (ac, bd) = (sums[0].interleave(sums[2]), sums[1].interleave(sums[3]));
    let (low, high) = (ac.0 + ac.1).interleave(bd.0 + bd.1);
    let mut total = i32x4::splat(simd, 0);
    for quarter in (low + high).as_slice().as_chunks::<GROUP_SIZE>().0 {
        total += i32x4::from_slice(simd, quarter);
    }
    total
}

/// The code distances from `row` of `codes` to `other_rows` of `other_codes`.
#[inline(always)]
pub fn compute_group_distances<S: Simd>(
    simd: S,
    codes: &Codes,
    row: usize,
    other_codes: &Codes,
    other_rows: [u32; GROUP_SIZE],
) -> i32x4<S> {
    let (lanes, length) = (S::u32s::LEN, codes.words_per_row);
    let [a, b, c, d] = other_rows;
    let other_rows @ [a, b, c, d] = [a as usize, b as usize, c as usize, d as usize];
    let mut sums = [S::i32s::splat(simd, 0); GROUP_SIZE];
    if length == SIFT_WORDS {
        let code = &codes.words.as_chunks::<SIFT_WORDS>().0[row];
        let others = other_codes.words.as_chunks::<SIFT_WORDS>().0;
        let others = [&others[a], &others[b], &others[c], &others[d]];
        for vector in 0..SIFT_WORDS / lanes {
            let words = vector * lanes..(vector + 1) * lanes;
            let values: S::i16s = S::u32s::from_slice(simd, &code[words.clone()]).bitcast();
            for member in 0..GROUP_SIZE {
                let other = S::u32s::from_slice(simd, &others[member][words.clone()]);
                sums[member] += values.pairwise_dot_product(other.bitcast::<S::i16s>());
            }
        }
    } else {
        let (offsets, zero) = (
            S::u32s::from_fn(simd, |lane| lane as u32),
            S::u32s::splat(simd, 0),
        );
        for vector in 0..length.div_ceil(lanes) {
            // The last vector may extend into the next row.
            let is_in_row = offsets.simd_lt((length - vector * lanes) as u32);
            let values: S::i16s = is_in_row
                .select(codes.load_vector(simd, row, vector), zero)
                .bitcast();
            for member in 0..GROUP_SIZE {
                let other = other_codes.load_vector(simd, other_rows[member], vector);
                sums[member] += values.pairwise_dot_product(other.bitcast::<S::i16s>());
            }
        }
    }
    let norms = &other_codes.norms[..];
    let norms = i32x4::simd_from(simd, [norms[a], norms[b], norms[c], norms[d]]);
    norms + codes.norms[row] - (reduce_sums(simd, sums) << 1)
}

/// One word of each of [`PANEL_WIDTH`] codes.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct PanelWords([i32; PANEL_WIDTH]);

/// A small set of codes, transposed so that they occupy SIMD lanes.
pub struct CodePanel {
    /// For each [`PANEL_WIDTH`] codes: their norms, then their words.
    words: Vec<PanelWords>,
    code_count: usize,
}

impl CodePanel {
    pub fn new(codes: &Codes, rows: impl ExactSizeIterator<Item = usize>) -> Self {
        let (code_count, stride) = (rows.len(), codes.words_per_row + 1);
        let mut words =
            vec![PanelWords([0; PANEL_WIDTH]); code_count.div_ceil(PANEL_WIDTH) * stride];
        for (index, row) in rows.enumerate() {
            let (block, lane) = (
                &mut words[index / PANEL_WIDTH * stride..],
                index % PANEL_WIDTH,
            );
            block[0].0[lane] = codes.norms[row];
            for (output, word) in block[1..].iter_mut().zip(codes.get_row(row)) {
                output.0[lane] = word.cast_signed();
            }
        }
        Self { words, code_count }
    }

    /// Fills `distances` with the Euclidean distances, rounded down in `f32`, from `row` of `codes`
    /// to the panel's codes from `first` on; past the last code, with `u16::MAX`. `first` and the
    /// length are multiples of [`PANEL_WIDTH`].
    #[inline(always)]
    pub fn compute_distances<S: Simd>(
        &self,
        simd: S,
        (codes, row): (&Codes, usize),
        first: usize,
        distances: &mut [u16],
    ) {
        let tiles = distances.as_chunks_mut().0.chunks_mut(4);
        for (outputs, block) in tiles.zip((first / PANEL_WIDTH..).step_by(4)) {
            let is_last_half_empty =
                (block + outputs.len()) * PANEL_WIDTH >= self.code_count + PANEL_WIDTH / 2;
            match (outputs.len(), is_last_half_empty) {
                (1, _) => self.scan_blocks::<S, 1, false>(simd, codes, row, block, outputs),
                (2, false) => self.scan_blocks::<S, 2, false>(simd, codes, row, block, outputs),
                (2, true) => self.scan_blocks::<S, 2, true>(simd, codes, row, block, outputs),
                (3, false) => self.scan_blocks::<S, 3, false>(simd, codes, row, block, outputs),
                (3, true) => self.scan_blocks::<S, 3, true>(simd, codes, row, block, outputs),
                (_, false) => self.scan_blocks::<S, 4, false>(simd, codes, row, block, outputs),
                (_, true) => self.scan_blocks::<S, 4, true>(simd, codes, row, block, outputs),
            }
        }
        if let Some(padding) = distances.get_mut(self.code_count - first..) {
            padding.fill(u16::MAX);
        }
    }

    /// `COUNT` blocks of [`PANEL_WIDTH`] codes from `first` on share each broadcast word of the row.
    #[inline(always)]
    fn scan_blocks<S: Simd, const COUNT: usize, const IS_LAST_HALF_EMPTY: bool>(
        &self,
        simd: S,
        codes: &Codes,
        row: usize,
        first: usize,
        outputs: &mut [[u16; PANEL_WIDTH]],
    ) {
        let code = codes.get_row(row);
        let mut blocks = [&self.words[..0]; COUNT];
        for block in 0..COUNT {
            blocks[block] = &self.words[(first + block) * (code.len() + 1) + 1..][..code.len()];
        }
        let mut sums = [i32x16::splat(simd, 0); COUNT];
        for index in 0..code.len() {
            let values: i16x32<S> = i32x16::splat(simd, code[index].cast_signed()).bitcast();
            for block in 0..COUNT {
                let words = i32x16::from_slice(simd, &blocks[block][index].0);
                sums[block] += values.pairwise_dot_product(words.bitcast::<i16x32<S>>());
            }
        }
        if IS_LAST_HALF_EMPTY {
            // Lets the compiler omit the products of the padding, where they are a vector.
            let (low, _) = sums[COUNT - 1].split();
            sums[COUNT - 1] = low.combine(low);
        }
        for block in 0..COUNT {
            let norms = i32x16::from_slice(simd, &self.words[(first + block) * (code.len() + 1)].0);
            let squares = norms + codes.norms[row] - (sums[block] << 1);
            let (low, high) = squares
                .to_float::<f32x16<S>>()
                .sqrt()
                .to_int::<i32x16<S>>()
                .split();
            low.relaxed_narrow(high)
                .cast_unsigned()
                .store_slice(&mut outputs[block]);
        }
    }
}
