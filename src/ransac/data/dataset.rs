//! All usable data points of a fit, normalized, in double precision.

use crate::error::Result;
use crate::ransac::model::Estimator;
use crate::refine::Parameters;
use crate::runtime::{Context, Random};
use crate::simd::table::{BLOCK, Table};

/// Data points per task of a pass over the dataset.
pub const CHUNK: usize = 4096;

/// A data point's address is its chunk times `CHUNK`, plus its row in that chunk's table.
pub struct Dataset {
    pub tables: Vec<Table<f64>>,
    /// The caller's index of each row of each table.
    pub indices: Vec<Vec<u32>>,
    pub point_count: usize,
}

impl Dataset {
    pub fn load(context: &Context, estimator: &dyn Estimator) -> Result<Self> {
        let count = estimator.point_count();
        let chunks = context.map(count.div_ceil(CHUNK), |chunk| {
            Ok(estimator.load_points(chunk * CHUNK..count.min((chunk + 1) * CHUNK)))
        })?;
        let (tables, indices): (Vec<_>, Vec<_>) = chunks.into_iter().unzip();
        Ok(Self {
            point_count: indices.iter().map(Vec::len).sum(),
            tables,
            indices,
        })
    }

    pub fn iter_addresses(&self) -> impl Iterator<Item = u32> {
        let chunks = self.indices.iter().enumerate();
        chunks.flat_map(|(chunk, rows)| (chunk * CHUNK) as u32..(chunk * CHUNK + rows.len()) as u32)
    }

    /// The caller's index of a data point.
    pub fn get_index(&self, address: u32) -> usize {
        self.indices[address as usize / CHUNK][address as usize % CHUNK] as usize
    }

    /// One normalized column of the caller's data point `index`; `None` if that is not usable.
    pub fn get_value(&self, index: usize, column: usize) -> Option<f64> {
        let row = self.indices[index / CHUNK]
            .binary_search(&(index as u32))
            .ok()?;
        Some(self.tables[index / CHUNK].get(row, column))
    }

    pub fn set_weight(&mut self, address: u32, weight: f32) {
        self.tables[address as usize / CHUNK].set_weight(address as usize % CHUNK, weight.into());
    }

    pub fn gather_points(&self, context: &Context, addresses: &[u32]) -> Result<Table<f32>> {
        let column_count = self.tables[0].column_count();
        let locate = |address: usize| {
            let table = &self.tables[address / CHUNK];
            (table.block(address % CHUNK / BLOCK), address)
        };
        if self.point_count <= CHUNK {
            return Ok(Table::gather(column_count, addresses, locate));
        }
        // Random access to a large dataset misses the cache, so threads help.
        let parts: Vec<_> = addresses.chunks(CHUNK / 8).collect();
        let tables = context.map(parts.len(), |part| {
            Ok(Table::gather(column_count, parts[part], locate))
        })?;
        Ok(Table::concatenate(column_count, &tables))
    }

    /// Stratified sampling: one address from each of `count` equal ranges.
    pub fn sample_addresses(&self, count: usize, random: &mut Random) -> Vec<u32> {
        let (mut chunk, mut chunk_start) = (0, 0);
        // In fixed point, with 32 fractional bits.
        let stratum_size = ((self.point_count as u64) << 32) / count as u64;
        let sample_stratum = |stratum: usize| {
            let [start, end] = [stratum, stratum + 1]
                .map(|edge| (edge as u64 * stratum_size).div_ceil(1 << 32) as usize);
            let position = start + random.next_index(end - start);
            while position >= chunk_start + self.indices[chunk].len() {
                chunk_start += self.indices[chunk].len();
                chunk += 1;
            }
            (chunk * CHUNK + position - chunk_start) as u32
        };
        (0..count).map(sample_stratum).collect()
    }

    /// Of each of the caller's data points, in the caller's unit; infinite for unusable ones.
    pub fn compute_residuals(
        &self,
        context: &Context,
        estimator: &dyn Estimator,
        parameters: &Parameters,
        tolerance: f64,
    ) -> Result<Vec<f64>> {
        let mut residuals = vec![0.0; estimator.point_count()];
        let chunks = (residuals.chunks_mut(CHUNK)).zip(self.tables.iter().zip(&self.indices));
        context.for_each(chunks, |(output, (table, indices))| {
            let usable = estimator
                .compute_final_residuals(context, table, indices, parameters, tolerance)?;
            if usable.len() == output.len() {
                output.copy_from_slice(&usable);
                return Ok(());
            }
            output.fill(f64::INFINITY);
            for (&index, residual) in indices.iter().zip(usable) {
                output[index as usize % CHUNK] = residual;
            }
            Ok(())
        })?;
        Ok(residuals)
    }
}
