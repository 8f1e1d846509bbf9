//! Approximate descriptors from postings. The word gives the center of a cell, and the signature a
//! direction from it (cf. Jégou, Douze and Schmid 2011, who decode product-quantizer codes). This
//! halves the squared error of the center alone for SIFT.
//!
//! A reconstructed row has a byte for each value of a descriptor, or for each bit.

use std::borrow::Cow;

use nalgebra::DMatrix;

use super::hamming_embedding::SIGNATURE_BITS;
use super::tree::Tree;
use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};
use crate::matching::Descriptors;
use crate::simd::*;

const BITS_PER_GROUP: usize = 4;
const GROUP_COUNT: usize = SIGNATURE_BITS / BITS_PER_GROUP;
const GROUP_VALUES: usize = 1 << BITS_PER_GROUP;
/// The bytes that represent a clear and a set bit, and their mean.
const BIT_BYTES: [u8; 2] = [96, 160];
const BIT_MEAN: u8 = 128;
/// The fixed-point value of 1 in a decoded direction.
const DIRECTION_SCALE: f64 = 4096.0;
/// The values that are decoded together, in registers.
const CHUNK_VALUES: usize = 32;
const PREFETCH_DISTANCE: usize = 4;

/// For each group of bits and value of that group: its part of the direction in a chunk of values.
type ChunkTable = [[[i16; CHUNK_VALUES]; GROUP_VALUES]; GROUP_COUNT];

pub struct SignatureDecoder {
    table: Vec<ChunkTable>,
    /// The node of each word.
    leaves: Vec<u32>,
}

impl SignatureDecoder {
    /// Inverts `projection`, which has a row for each value of a descriptor, by least squares.
    pub(super) fn new(projection: &[[i8; SIGNATURE_BITS]], tree: &Tree) -> Self {
        let value_count = projection.len();
        let transposed = DMatrix::from_fn(SIGNATURE_BITS, value_count, |bit, value| {
            f64::from(projection[value][bit])
        });
        let mut gram = &transposed * transposed.transpose();
        // The ridge makes the system definite for descriptors of under 64 values.
        let ridge = 1e-3 * gram.trace() / SIGNATURE_BITS as f64 + 1.0;
        (0..SIGNATURE_BITS).for_each(|bit| gram[(bit, bit)] += ridge);
        let inverse = gram.cholesky().expect("definite").solve(&transposed);
        // The signs of a Gaussian vector correlate with it by √(2/π) = 0.8, and 64 principal axes
        // hold 3/4 of the variance of SIFT's 128, or in proportion for a longer descriptor.
        let correlation = 0.8 * (96.0 / value_count as f64).min(1.0).sqrt();
        let gain = DIRECTION_SCALE * correlation / inverse.norm().max(f64::MIN_POSITIVE);
        let sum_group = |value: usize, group: usize, bits: usize| {
            let terms = (0..BITS_PER_GROUP).map(|bit| {
                let entry = inverse.get((BITS_PER_GROUP * group + bit, value));
                entry.map_or(
                    0.0,
                    |&entry| if bits >> bit & 1 == 1 { entry } else { -entry },
                )
            });
            (gain * terms.sum::<f64>()).round() as i16
        };
        let table = (0..value_count).step_by(CHUNK_VALUES).map(|first| {
            std::array::from_fn(|group| {
                std::array::from_fn(|bits| {
                    std::array::from_fn(|offset| sum_group(first + offset, group, bits))
                })
            })
        });
        Self {
            table: table.collect(),
            leaves: tree.list_leaves(),
        }
    }
}

fn expand_bits(packed: &[u8]) -> Vec<u8> {
    let expand = |&byte: &u8| (0..8).map(move |bit| BIT_BYTES[usize::from(byte >> bit & 1)]);
    packed.iter().flat_map(expand).collect()
}

impl Vocabulary {
    /// The length of a reconstructed row.
    pub fn value_count(&self) -> usize {
        self.tree.dimension * if self.tree.is_binary { 8 } else { 1 }
    }

    /// The squared distance between reconstructed rows that equals a cost of 1 in the tree.
    pub(super) fn cost_scale(&self) -> f32 {
        match self.tree.is_binary {
            true => f32::from(BIT_BYTES[1] - BIT_BYTES[0]).powi(2),
            false => 1.0,
        }
    }

    /// `set` in the representation of reconstructed rows. Non-finite rows get arbitrary bytes.
    pub fn convert_to_bytes(&self, level: Level, set: &Descriptors) -> Result<Vec<u8>> {
        match (self.get_unscaled_bytes(set)?, &self.scale) {
            (Some(bytes), _) if self.tree.is_binary => Ok(expand_bits(bytes)),
            (None, Some(scale)) => {
                let mut bytes = vec![0; set.row_count() * set.dimension()];
                scale.apply(level, set, 0, &mut bytes, &mut vec![true; set.row_count()]);
                Ok(bytes)
            }
            (bytes, _) => Ok(bytes.unwrap_or_default().to_vec()),
        }
    }

    /// The row of each `(word, signature)`, flat. `residual_norm` is the typical distance of a
    /// descriptor from its word's center, in the rows' unit.
    pub fn reconstruct(
        &self,
        level: Level,
        postings: &[(u32, u64)],
        residual_norm: f32,
    ) -> Result<Vec<u8>> {
        if postings
            .iter()
            .any(|posting| posting.0 as usize >= self.word_count())
        {
            return Err(Error::Invalid(
                "corrupt index: a word is out of range".into(),
            ));
        }
        let mut rows = vec![0; postings.len() * self.value_count()];
        let decoder = self.embedding.get_decoder(&self.tree)?;
        dispatch!(level, simd => decode_postings(simd, &self.tree, decoder, postings, residual_norm, &mut rows));
        Ok(rows)
    }
}

/// Inverts the residual of `HammingEmbedding`: `row = (3 * center + root + residual) / 4`.
#[simd]
fn decode_postings<S: Simd>(
    _simd: S,
    tree: &Tree,
    decoder: &SignatureDecoder,
    postings: &[(u32, u64)],
    residual_norm: f32,
    rows: &mut [u8],
) {
    let nodes = tree.nodes();
    let root = match tree.is_binary {
        true => Cow::Owned(vec![BIT_MEAN; 8 * tree.dimension]),
        false => Cow::Borrowed(nodes.center(0)),
    };
    // The clamp keeps `direction * gain` within an `i32`.
    let gain = residual_norm.clamp(0.0, 16384.0) as i32;
    let get_center = |word: u32| nodes.center(decoder.leaves[word as usize]);
    for (index, row) in rows.chunks_exact_mut(root.len()).enumerate() {
        if let Some(&(word, _)) = postings.get(index + PREFETCH_DISTANCE) {
            prefetch(get_center(word), 0);
        }
        let (word, signature) = postings[index];
        let mut center = Cow::Borrowed(get_center(word));
        if tree.is_binary {
            center = Cow::Owned(expand_bits(&center));
        }
        let (chunks, rest) = row.as_chunks_mut();
        let ((centers, center_rest), (roots, root_rest)) = (center.as_chunks(), root.as_chunks());
        for ((values, table), (center, root)) in chunks
            .iter_mut()
            .zip(&decoder.table)
            .zip(centers.iter().zip(roots))
        {
            *values = decode_chunk(table, signature, gain, center, root);
        }
        if let Some(table) = decoder.table.get(chunks.len()) {
            let [center, root] = [center_rest, root_rest]
                .map(|values| std::array::from_fn(|i| values.get(i).copied().unwrap_or(0)));
            rest.copy_from_slice(
                &decode_chunk(table, signature, gain, &center, &root)[..center_rest.len()],
            );
        }
    }
}

#[inline(always)]
fn decode_chunk(
    table: &ChunkTable,
    signature: u64,
    gain: i32,
    center: &[u8; CHUNK_VALUES],
    root: &[u8; CHUNK_VALUES],
) -> [u8; CHUNK_VALUES] {
    const SHIFT: u32 = (DIRECTION_SCALE as u32).ilog2();
    let mut direction = [0i16; CHUNK_VALUES];
    for (group, parts) in table.iter().enumerate() {
        let part = &parts[(signature >> (BITS_PER_GROUP * group)) as usize % GROUP_VALUES];
        for (sum, &term) in direction.iter_mut().zip(part) {
            *sum = sum.wrapping_add(term);
        }
    }
    let mut values = [0; CHUNK_VALUES];
    for i in 0..CHUNK_VALUES {
        let base = (3 * i32::from(center[i]) + i32::from(root[i]) + 2) << (SHIFT - 2);
        values[i] = ((base + gain * i32::from(direction[i])) >> SHIFT).clamp(0, 255) as u8;
    }
    values
}
