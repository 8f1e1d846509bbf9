//! A borrowed set of descriptors, with its metric.

use crate::error::{Error, Result};
use crate::simd::prefetch;

/// Row-major values.
#[derive(Clone, Copy)]
pub enum DescriptorData<'a> {
    /// Packed bits, under the Hamming distance.
    Bits(&'a [u8]),
    Bytes(&'a [u8]),
    F32(&'a [f32]),
    F64(&'a [f64]),
}

pub struct Descriptors<'a> {
    pub(super) data: DescriptorData<'a>,
    pub(super) dimension: usize,
    pub(super) row_count: usize,
    /// Under the cosine distance, the factor that makes each row a unit vector.
    pub(super) scales: Option<Vec<f64>>,
}

/// The rows of a NumPy array are not aligned to cache lines, so their end may be in one more.
#[inline(always)]
fn prefetch_unaligned<T>(row: &[T]) {
    prefetch(row, 0);
    prefetch(&row[row.len().saturating_sub(1)..], 0);
}

impl<'a> Descriptors<'a> {
    /// `dimension` is the number of elements per row (bytes, for packed bits). Bytes and floats use
    /// the Euclidean distance.
    pub fn new(data: DescriptorData<'a>, dimension: usize) -> Result<Self> {
        let total = match data {
            DescriptorData::Bits(values) | DescriptorData::Bytes(values) => values.len(),
            DescriptorData::F32(values) => values.len(),
            DescriptorData::F64(values) => values.len(),
        };
        let row_count = total.checked_div(dimension).unwrap_or(0);
        if u32::try_from(row_count).is_err() {
            let message = format!("the descriptor count must be below 2^32; got {row_count}");
            return Err(Error::Invalid(message));
        }
        Ok(Self {
            data,
            dimension,
            row_count,
            scales: None,
        })
    }

    /// Switches floats to the cosine distance. A zero row has no direction, and matches nothing.
    pub fn with_cosine_metric(mut self) -> Self {
        self.scales = match self.data {
            DescriptorData::F32(values) => Some(self.compute_inverse_norms(values)),
            DescriptorData::F64(values) => Some(self.compute_inverse_norms(values)),
            DescriptorData::Bits(_) | DescriptorData::Bytes(_) => None,
        };
        self
    }

    fn compute_inverse_norms<T: Copy + Into<f64>>(&self, values: &[T]) -> Vec<f64> {
        let inverse_norm = |row: &[T]| {
            // Independent accumulators let the compiler vectorize the sum.
            let mut sums = [0.0; 8];
            let (blocks, rest) = row.as_chunks::<8>();
            let mut add = |block: &[T]| {
                for (sum, &value) in sums.iter_mut().zip(block) {
                    *sum += value.into() * value.into();
                }
            };
            blocks.iter().for_each(|block| add(block));
            add(rest);
            let norm = sums.iter().sum::<f64>().sqrt();
            if norm.is_normal() {
                1.0 / norm
            } else {
                f64::NAN
            }
        };
        let rows = values.chunks_exact(self.dimension.max(1));
        rows.map(inverse_norm).collect()
    }

    pub fn row_count(&self) -> usize {
        self.row_count
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    pub fn is_cosine(&self) -> bool {
        self.scales.is_some()
    }

    pub fn data(&self) -> DescriptorData<'a> {
        self.data
    }

    /// Converts a cost to the metric's distance. A cost is the Hamming distance or the squared
    /// Euclidean distance (of unit vectors, under the cosine metric).
    pub fn cost_to_distance(&self, cost: f64) -> f64 {
        match (self.data, &self.scales) {
            (DescriptorData::Bits(_), _) => cost,
            (_, Some(_)) => cost / 2.0,
            _ => cost.sqrt(),
        }
    }

    /// Writes row `index` as the point whose Euclidean distances give the costs.
    #[inline(always)]
    pub fn read_row(&self, index: usize, point: &mut [f64]) {
        self.combine_row(index, point, |_, value| value);
    }

    /// Adds the point of [`Self::read_row`] to `sums`.
    #[inline(always)]
    pub fn add_row(&self, index: usize, sums: &mut [f64]) {
        self.combine_row(index, sums, |sum, value| sum + value);
    }

    #[inline(always)]
    fn combine_row(&self, index: usize, outputs: &mut [f64], combine: impl Fn(f64, f64) -> f64) {
        let row = index * self.dimension..(index + 1) * self.dimension;
        let scale = self.scales.as_ref().map_or(1.0, |scales| scales[index]);
        macro_rules! combine_values {
            ($values:expr) => {
                for (output, &value) in outputs.iter_mut().zip(&$values[row]) {
                    *output = combine(*output, f64::from(value) * scale);
                }
            };
        }
        match self.data {
            DescriptorData::Bits(values) | DescriptorData::Bytes(values) => combine_values!(values),
            DescriptorData::F32(values) => combine_values!(values),
            DescriptorData::F64(values) => combine_values!(values),
        }
    }

    /// Prefetches a row, if the set is too large to stay in cache.
    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        if self.row_count * self.dimension < 1 << 18 {
            return;
        }
        let row = index * self.dimension..(index + 1) * self.dimension;
        match self.data {
            DescriptorData::Bits(values) | DescriptorData::Bytes(values) => {
                prefetch_unaligned(&values[row])
            }
            DescriptorData::F32(values) => prefetch_unaligned(&values[row]),
            DescriptorData::F64(values) => prefetch_unaligned(&values[row]),
        }
    }

    pub(super) fn equals_previous_row(&self, row: usize) -> bool {
        fn are_halves_equal<T: PartialEq>(values: &[T]) -> bool {
            let (first, second) = values.split_at(values.len() / 2);
            first[0] == second[0] && first == second
        }
        let row_pair = (row - 1) * self.dimension..(row + 1) * self.dimension;
        match self.data {
            DescriptorData::Bits(values) | DescriptorData::Bytes(values) => {
                are_halves_equal(&values[row_pair])
            }
            DescriptorData::F32(values) => are_halves_equal(&values[row_pair]),
            DescriptorData::F64(values) => are_halves_equal(&values[row_pair]),
        }
    }

    pub fn check_comparable(&self, other: &Self) -> Result<()> {
        let kind = |set: &Self| (std::mem::discriminant(&set.data), set.scales.is_some());
        let either_empty = self.row_count == 0 || other.row_count == 0;
        if either_empty || (kind(self) == kind(other) && self.dimension == other.dimension) {
            return Ok(());
        }
        let message = "the descriptor sets differ in dtype, metric or dimension";
        Err(Error::Invalid(message.into()))
    }
}
