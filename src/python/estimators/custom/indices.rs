//! Indices of data points and of models, in the engine's floating-point tables.

use std::ops::Range;

use crate::ransac::{ModelProperties, PointSetLayout};
use crate::simd::lanes::Scalar;
use crate::simd::table::{BLOCK, Table};

/// A `u32` as its two 16-bit halves, which single precision holds exactly.
#[derive(Clone, Copy)]
pub struct EncodedIndex([f64; Self::WIDTH]);

impl EncodedIndex {
    /// The number of columns, or of parameters.
    pub const WIDTH: usize = 2;

    pub fn new(index: u32) -> Self {
        Self([index >> 16, index & 0xffff].map(f64::from))
    }

    pub fn from_values<T: Copy + Into<f64>>(values: &[T]) -> Self {
        Self([values[0].into(), values[1].into()])
    }

    /// A data point's index follows its coordinates in each point set.
    pub fn from_table<T: Scalar>(table: &Table<T>, row: usize, layout: PointSetLayout) -> Self {
        let column = layout.first_column + layout.dimensions;
        Self::from_values(&[table.get(row, column), table.get(row, column + 1)])
    }

    pub fn to_values(self) -> [f64; Self::WIDTH] {
        self.0
    }

    pub fn decode(self) -> u32 {
        // Adding 2⁵² moves an integer into the low bits. Unlike a saturating cast, this vectorizes.
        (self.0[0] * 65536.0 + self.0[1] + (1u64 << 52) as f64).to_bits() as u32
    }
}

/// A model's position in the order in which models were made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModelId(pub u32);

impl ModelId {
    pub fn from_parameters<T: Copy + Into<f64>>(parameters: &[T]) -> Self {
        Self(EncodedIndex::from_values(parameters).decode())
    }

    pub fn to_parameters(self) -> [f64; EncodedIndex::WIDTH] {
        EncodedIndex::new(self.0).to_values()
    }
}

/// Some of the caller's data points.
#[derive(Hash)]
pub struct Selection {
    pub indices: Vec<u32>,
    /// The index of each one's second point, where the engine has paired the two sets at random.
    pub target_indices: Option<Vec<u32>>,
}

impl Selection {
    /// `rows` starts at a block.
    pub fn from_table<T: Scalar>(
        table: &Table<T>,
        rows: Range<usize>,
        properties: &ModelProperties,
    ) -> Self {
        let decode_column = |layout: PointSetLayout| -> Vec<u32> {
            let column = layout.first_column + layout.dimensions;
            let mut indices = Vec::with_capacity(rows.len() + BLOCK);
            for block in
                (rows.start / BLOCK..rows.end.div_ceil(BLOCK)).map(|block| table.block(block))
            {
                let halves = block[column].0.iter().zip(&block[column + 1].0);
                indices.extend(
                    halves.map(|(&high, &low)| EncodedIndex::from_values(&[high, low]).decode()),
                );
            }
            indices.truncate(rows.len());
            indices
        };
        let indices = decode_column(properties.source);
        Self {
            target_indices: (properties.target.map(decode_column))
                .filter(|other| *other != indices),
            indices,
        }
    }
}
