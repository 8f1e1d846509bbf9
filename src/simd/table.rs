//! Weighted rows of numbers, laid out for lanes.

use super::lanes::{Lanes, Scalar};
use super::{Level, dispatch};

/// Rows per block: a multiple of every vector width.
pub const BLOCK: usize = 16;

/// One column of one block.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct ColumnBlock<T>(pub [T; BLOCK]);

/// Blocks of `columns` column_blocks and a column_block of weights. The last block is padded with NaN rows of
/// weight zero, so kernels need no tail loop.
#[derive(Clone)]
pub struct Table<T> {
    column_count: usize,
    len: usize,
    column_blocks: Vec<ColumnBlock<T>>,
}

impl<T: Scalar> Table<T> {
    pub fn with_capacity(columns: usize, rows: usize) -> Self {
        Self {
            column_count: columns,
            len: 0,
            column_blocks: Vec::with_capacity(rows.div_ceil(BLOCK) * (columns + 1)),
        }
    }

    fn add_block(&mut self) {
        let filled = self.column_blocks.len() + self.column_count;
        self.column_blocks
            .resize(filled, ColumnBlock([T::from_f64(f64::NAN); BLOCK]));
        self.column_blocks
            .push(ColumnBlock([T::from_f64(0.0); BLOCK]));
    }

    /// Appends a row of weight one.
    #[inline(always)]
    pub fn push(&mut self, values: &[T]) {
        let lane = self.len % BLOCK;
        if lane == 0 {
            self.add_block();
        }
        let start = self.column_blocks.len() - values.len() - 1;
        let block = &mut self.column_blocks[start..];
        for (column_block, &value) in block.iter_mut().zip(values) {
            column_block.0[lane] = value;
        }
        block[values.len()].0[lane] = T::from_f64(1.0);
        self.len += 1;
    }

    /// Appends `BLOCK` rows of weight one, after full blocks only.
    #[inline(always)]
    pub fn push_block(&mut self, columns: &[ColumnBlock<T>]) {
        debug_assert!(self.len.is_multiple_of(BLOCK));
        self.column_blocks.extend_from_slice(columns);
        self.column_blocks
            .push(ColumnBlock([T::from_f64(1.0); BLOCK]));
        self.len += BLOCK;
    }

    /// The rows, with their weights, that `locate` finds for each key, as a block and a lane.
    #[inline(always)]
    pub fn gather<'a, U: Scalar>(
        columns: usize,
        keys: &[u32],
        locate: impl Fn(usize) -> (&'a [ColumnBlock<U>], usize),
    ) -> Self {
        let mut table = Self::with_capacity(columns, keys.len());
        for keys in keys.chunks(BLOCK) {
            table.add_block();
            let start = table.column_blocks.len() - columns - 1;
            let block = &mut table.column_blocks[start..];
            for (lane, &key) in keys.iter().enumerate() {
                let (source, source_lane) = locate(key as usize);
                for (to, from) in block.iter_mut().zip(source) {
                    to.0[lane % BLOCK] = T::from_f64(from.0[source_lane % BLOCK].into());
                }
            }
        }
        Self {
            len: keys.len(),
            ..table
        }
    }

    /// All but the last of `parts` must have whole blocks.
    pub fn concatenate(columns: usize, parts: &[Self]) -> Self {
        let len = parts.iter().map(Self::len).sum();
        let mut table = Self::with_capacity(columns, len);
        for part in parts {
            table.column_blocks.extend_from_slice(&part.column_blocks);
        }
        Self { len, ..table }
    }

    /// The first `block_count` blocks, or all.
    pub fn copy_prefix(&self, block_count: usize) -> Self {
        let block_count = block_count.min(self.block_count());
        Self {
            column_count: self.column_count,
            len: self.len.min(block_count * BLOCK),
            column_blocks: self.column_blocks[..block_count * (self.column_count + 1)].to_vec(),
        }
    }

    pub fn subset(&self, rows: &[u32]) -> Self {
        self.convert_subset(rows)
    }

    /// [`Self::subset`] in any precision.
    pub fn convert_subset<U: Scalar>(&self, rows: &[u32]) -> Table<U> {
        Table::gather(self.column_count, rows, |row| {
            (self.block(row / BLOCK), row)
        })
    }

    /// Joins the first `split` columns of one block to the other columns of another, for each pair
    /// of full blocks.
    pub fn recombine(&self, split: usize, pairs: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut joined = Self::with_capacity(self.column_count, pairs.size_hint().0 * BLOCK);
        for (left, right) in pairs {
            joined
                .column_blocks
                .extend_from_slice(&self.block(left)[..split]);
            joined
                .column_blocks
                .extend_from_slice(&self.block(right)[split..]);
            joined.len += BLOCK;
        }
        joined
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn column_count(&self) -> usize {
        self.column_count
    }

    pub fn block_count(&self) -> usize {
        self.len.div_ceil(BLOCK)
    }

    #[inline(always)]
    pub fn column_blocks(&self) -> &[ColumnBlock<T>] {
        &self.column_blocks
    }

    #[inline(always)]
    pub fn block(&self, index: usize) -> &[ColumnBlock<T>] {
        &self.column_blocks[index * (self.column_count + 1)..][..=self.column_count]
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> T {
        self.column_blocks[row / BLOCK * (self.column_count + 1) + column].0[row % BLOCK]
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, column: usize, value: T) {
        self.column_blocks[row / BLOCK * (self.column_count + 1) + column].0[row % BLOCK] = value;
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> T {
        self.get(row, self.column_count)
    }

    #[inline(always)]
    pub fn set_weight(&mut self, row: usize, weight: T) {
        self.set(row, self.column_count, weight);
    }
}

impl Table<f32> {
    pub fn set_weights(&mut self, weights: &[f32]) {
        for (block, weights) in self
            .column_blocks
            .chunks_exact_mut(self.column_count + 1)
            .zip(weights.chunks(BLOCK))
        {
            block[self.column_count].0[..weights.len()].copy_from_slice(weights);
        }
    }

    /// The first `max_rows` or so rows whose key is under `limit`.
    pub fn filter_by_key(&self, level: Level, keys: &[f32], limit: f32, max_rows: usize) -> Self {
        let width = self.column_count + 1;
        let max_rows = max_rows.min(self.len);
        // Plain columns first, so that a vector can be stored at any row.
        let stride = max_rows + 2 * BLOCK;
        let mut columns = vec![0.0; width * stride];
        let len = dispatch!(level, simd => {
            compress(f32::zeros(simd), self, keys, limit, max_rows, &mut columns)
        });
        Self::from_columns(self.column_count, len, &columns)
    }

    /// The first `len` rows of `columns`, which has equally long columns and then the weights.
    pub fn from_columns(column_count: usize, len: usize, columns: &[f32]) -> Self {
        let (mut table, stride) = (
            Self::with_capacity(column_count, len),
            columns.len() / (column_count + 1),
        );
        let full_len = len / BLOCK * BLOCK;
        for start in (0..full_len).step_by(BLOCK) {
            let column_block =
                |column: &[f32]| ColumnBlock(column[start..][..BLOCK].try_into().unwrap());
            table
                .column_blocks
                .extend(columns.chunks_exact(stride).map(column_block));
        }
        if full_len < len {
            let start = table.column_blocks.len();
            table.add_block();
            for (block, column) in table.column_blocks[start..]
                .iter_mut()
                .zip(columns.chunks_exact(stride))
            {
                block.0[..len - full_len].copy_from_slice(&column[full_len..len]);
            }
        }
        Self { len, ..table }
    }
}

#[inline(always)]
fn compress<V: Lanes<Scalar = f32>>(
    like: V,
    table: &Table<f32>,
    keys: &[f32],
    limit: f32,
    max_rows: usize,
    columns: &mut [f32],
) -> usize {
    let (mut len, stride) = (0, columns.len() / (table.column_count + 1));
    let mut tail = [0.0; BLOCK];
    for (block, keys) in table
        .column_blocks
        .chunks_exact(table.column_count + 1)
        .zip(iter_padded_blocks(keys, &mut tail))
    {
        for lane in (0..BLOCK).step_by(V::WIDTH) {
            let keep = like.load(&keys[lane..]).lt(like.splat(limit));
            for (index, column_block) in block.iter().enumerate() {
                like.load(&column_block.0[lane..])
                    .compress(keep)
                    .store(&mut columns[index * stride + len..]);
            }
            len += V::to_bitmask(keep).count_ones() as usize;
        }
        if len >= max_rows {
            break;
        }
    }
    len
}

/// One value per row, by blocks. The last is padded with NaN, in `tail_buffer`.
#[inline(always)]
pub fn iter_padded_blocks<'a>(
    values: &'a [f32],
    tail_buffer: &'a mut [f32; BLOCK],
) -> impl Iterator<Item = &'a [f32; BLOCK]> {
    let (full, tail) = values.as_chunks();
    *tail_buffer = [f32::NAN; BLOCK];
    tail_buffer[..tail.len()].copy_from_slice(tail);
    full.iter()
        .chain((!tail.is_empty()).then_some(&*tail_buffer))
}
