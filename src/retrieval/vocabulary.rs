//! Quantizes descriptors to visual words and signatures. After the scaling to bytes all arithmetic
//! is integer, so a saved vocabulary gives the same words on every processor.

use super::hamming_embedding::{HammingEmbedding, Signature, compute_signature};
use super::tree::{MAX_BEAM_WIDTH, NO_NODE, Tree, run_beam_search};
use crate::error::{Error, Result};
use crate::matching::{DescriptorData, Descriptors};
use crate::runtime::Context;
use crate::simd::*;

/// The word of a non-finite descriptor, and of an unused slot in a multiple assignment.
pub const NO_WORD: u32 = u32::MAX;

const TASK_ROWS: usize = 256;
/// The rows of one image are split into smaller tasks, so that they occupy many threads.
const MIN_TASK_ROWS: usize = 64;
/// Multiple assignment keeps a word only if its cost is within this factor of the nearest word's.
const MAX_COST_RATIO: f32 = 1.3;

/// Maps floats to bytes as `(value - offset) * gain`, rounded and clipped.
pub struct ByteScale {
    pub offsets: Vec<f64>,
    pub gain: f64,
}

impl ByteScale {
    /// Writes the bytes of the rows from `first` on, and whether each row is finite.
    pub fn apply(
        &self,
        level: Level,
        set: &Descriptors,
        first: usize,
        bytes: &mut [u8],
        finite: &mut [bool],
    ) {
        dispatch!(level, simd => scale_rows(simd, self, set, first, bytes, finite));
    }

    /// The bytes of the finite rows of all `sets`, which have the dimension of `offsets`.
    pub fn convert_finite_rows(&self, context: &Context, sets: &[Descriptors]) -> Result<Vec<u8>> {
        let (dimension, row_count) = (
            self.offsets.len(),
            sets.iter().map(Descriptors::row_count).sum(),
        );
        let (mut finite, mut tasks) = (vec![true; row_count], Vec::new());
        let mut bytes = vec![0; row_count * dimension];
        let mut remaining = (&mut bytes[..], &mut finite[..]);
        for set in sets {
            for first in (0..set.row_count()).step_by(TASK_ROWS) {
                let count = TASK_ROWS.min(set.row_count() - first);
                let bytes = remaining.0.split_off_mut(..count * dimension);
                tasks.extend(
                    bytes
                        .zip(remaining.1.split_off_mut(..count))
                        .map(|outputs| (set, first, outputs)),
                );
            }
        }
        context.for_each(tasks, |(set, first, (bytes, finite))| {
            self.apply(context.level(), set, first, bytes, finite);
            Ok(())
        })?;
        let mut kept_count = finite.iter().take_while(|&&is_finite| is_finite).count();
        for row in (kept_count..row_count).filter(|&row| finite[row]) {
            bytes.copy_within(
                row * dimension..(row + 1) * dimension,
                kept_count * dimension,
            );
            kept_count += 1;
        }
        bytes.truncate(kept_count * dimension);
        Ok(bytes)
    }
}

#[simd]
fn scale_rows<S: Simd>(
    _simd: S,
    scale: &ByteScale,
    set: &Descriptors,
    first: usize,
    bytes: &mut [u8],
    finite: &mut [bool],
) {
    /// Adding 2^52 rounds a small value to an integer in the low mantissa bits.
    const ROUNDING_BIAS: f64 = (1u64 << 52) as f64;
    let mut point = vec![0.0; set.dimension()];
    for (row, (bytes, finite)) in (first..).zip(bytes.chunks_exact_mut(set.dimension()).zip(finite))
    {
        set.read_row(row, &mut point);
        let mut all_finite = true;
        for ((byte, value), offset) in bytes.iter_mut().zip(&point).zip(&scale.offsets) {
            all_finite &= value.is_finite();
            *byte =
                (((value - offset) * scale.gain).clamp(0.0, 255.0) + ROUNDING_BIAS).to_bits() as u8;
        }
        *finite = all_finite;
    }
}

pub struct Vocabulary {
    pub tree: Tree,
    pub embedding: HammingEmbedding,
    /// For a vocabulary of floats.
    pub scale: Option<ByteScale>,
    /// The minimum number of nodes kept at each level of the beam search.
    pub beam_width: usize,
}

#[derive(Clone, Copy)]
pub struct Assignment {
    pub word: u32,
    /// The squared or Hamming distance to the word's center.
    pub cost: u32,
    /// The same for the last word of the beam, which is typical of an unrelated neighbor.
    pub background_cost: u32,
    pub signature: Signature,
}

impl Vocabulary {
    pub fn word_count(&self) -> usize {
        self.tree.word_count
    }

    /// The rows of `set` if the tree takes them as they are, or `None` if they need scaling.
    pub(super) fn get_unscaled_bytes<'a>(&self, set: &Descriptors<'a>) -> Result<Option<&'a [u8]>> {
        let has_dimension = set.dimension() == self.tree.dimension;
        match (set.data(), self.tree.is_binary, &self.scale) {
            _ if set.row_count() == 0 => Ok(Some(&[])),
            (DescriptorData::Bits(bytes), true, None)
            | (DescriptorData::Bytes(bytes), false, None)
                if has_dimension =>
            {
                Ok(Some(bytes))
            }
            (_, _, Some(_)) if has_dimension => Ok(None),
            _ => Err(Error::Invalid(
                "the descriptors' dtype or dimension differs from the vocabulary's".into(),
            )),
        }
    }

    /// Assigns each row to up to `words_per_row` (at most 4) nearest words. Reports one unit of
    /// progress per row.
    pub fn assign(
        &self,
        context: &Context,
        set: &Descriptors,
        words_per_row: usize,
        with_signatures: bool,
    ) -> Result<Vec<Assignment>> {
        let dimension = self.tree.dimension;
        let bytes = self.get_unscaled_bytes(set)?;
        let unassigned = Assignment {
            word: NO_WORD,
            cost: 0,
            background_cost: 0,
            signature: Signature::default(),
        };
        let mut assignments = vec![unassigned; set.row_count() * words_per_row];
        let (nodes, level) = (self.tree.nodes(), context.level());
        let width = self.beam_width.max(words_per_row).min(MAX_BEAM_WIDTH);
        let task_rows = match context.thread_count() {
            1 => TASK_ROWS,
            threads => (set.row_count() / (4 * threads)).clamp(MIN_TASK_ROWS, TASK_ROWS),
        };
        let scratch = || {
            (
                vec![0; task_rows * dimension],
                self.embedding.create_scratch(),
            )
        };
        let tasks = assignments
            .chunks_mut(task_rows * words_per_row)
            .enumerate();
        context.for_each_with(tasks, scratch, |(scaled, residual), (task, assignments)| {
            let (first, count) = (task * task_rows, assignments.len() / words_per_row);
            let mut finite = [true; TASK_ROWS];
            if let Some(scale) = &self.scale {
                scale.apply(level, set, first, scaled, &mut finite[..count]);
            }
            let rows =
                &bytes.map_or(&scaled[..], |bytes| &bytes[first * dimension..])[..count * dimension];
            let beams = &mut [[NO_NODE; MAX_BEAM_WIDTH]; TASK_ROWS][..count];
            dispatch!(level, simd => run_beam_search(simd, nodes, rows, width, beams));
            for (index, assignments) in assignments.chunks_mut(words_per_row).enumerate() {
                let max_cost = (beams[index][0] >> 32) as f32 * MAX_COST_RATIO;
                let leaves = beams[index]
                    .into_iter()
                    .filter(|&key| finite[index] && key != NO_NODE && (key >> 32) as f32 <= max_cost);
                for (assignment, key) in assignments.iter_mut().zip(leaves) {
                    assignment.word = nodes.word(key as u32);
                    assignment.cost = (key >> 32) as u32;
                    assignment.background_cost = (beams[index][width - 1] >> 32) as u32;
                    if with_signatures {
                        let vectors = [
                            &rows[index * dimension..][..dimension],
                            nodes.center(key as u32),
                            nodes.center(0),
                        ];
                        assignment.signature =
                            dispatch!(level, simd => compute_signature(simd, &self.embedding, vectors, residual));
                    }
                }
            }
            context.add_progress(count);
            Ok(())
        })?;
        Ok(assignments)
    }
}
