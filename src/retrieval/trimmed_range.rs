//! The range of each dimension of a set of descriptors, without its extreme values.

use crate::error::{Error, Result};
use crate::matching::Descriptors;
use crate::runtime::Context;

const ROWS_PER_TASK: usize = 1024;

/// The lowest values of each column so far, ascending.
struct LowestValues {
    count: usize,
    values: Vec<f64>,
    /// The last of each column's values, contiguous.
    limits: Vec<f64>,
}

impl LowestValues {
    fn new(column_count: usize, count: usize) -> Self {
        Self {
            count,
            values: vec![f64::INFINITY; column_count * count],
            limits: vec![f64::INFINITY; column_count],
        }
    }

    #[inline(always)]
    fn insert(&mut self, column: usize, value: f64) {
        if value < self.limits[column] {
            let values = &mut self.values[column * self.count..][..self.count];
            let mut hole = self.count - 1;
            while hole > 0 && value < values[hole - 1] {
                values[hole] = values[hole - 1];
                hole -= 1;
            }
            values[hole] = value;
            self.limits[column] = values[self.count - 1];
        }
    }
}

/// The lowest and the highest value of each dimension of a finite `set`, after its `trim_count`
/// lowest and highest are removed. The time grows with `trim_count`, which should be small.
pub fn find_trimmed_range(
    context: &Context,
    set: &Descriptors,
    trim_count: usize,
) -> Result<[Vec<f64>; 2]> {
    let (row_count, dimension) = (set.row_count(), set.dimension());
    if trim_count >= row_count {
        return Err(Error::Invalid(format!(
            "trim_count must be below the row count {row_count}; got {trim_count}"
        )));
    }
    // The highest values are kept negated, in a second set of columns.
    let make_lists = || LowestValues::new(2 * dimension, trim_count + 1);
    let parts = context.map(row_count.div_ceil(ROWS_PER_TASK), |task| {
        let (mut lowest, mut point) = (make_lists(), vec![0.0; dimension]);
        for row in task * ROWS_PER_TASK..row_count.min((task + 1) * ROWS_PER_TASK) {
            set.read_row(row, &mut point);
            for (column, &value) in point.iter().enumerate() {
                lowest.insert(column, value);
                lowest.insert(dimension + column, -value);
            }
        }
        Ok(lowest)
    })?;
    let mut lowest = make_lists();
    for part in parts {
        for (index, value) in part.values.into_iter().enumerate() {
            lowest.insert(index / part.count, value);
        }
    }
    let (low, negated_high) = lowest.limits.split_at(dimension);
    let high = negated_high.iter().map(|value| -value).collect();
    Ok([low.to_vec(), high])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matching::DescriptorData;
    use crate::runtime::Random;

    #[test]
    fn find_trimmed_range_equals_order_statistics_of_sorted_columns() {
        let mut random = Random::new(0, 0);
        for (row_count, trim_count) in [(1, 0), (5, 4), (2050, 0), (3000, 7)] {
            let values: Vec<f64> = (0..3 * row_count)
                .map(|_| random.next_index(2000) as f64 - 1000.0)
                .collect();
            let set = Descriptors::new(DescriptorData::F64(&values), 3).unwrap();
            let [low, high] = find_trimmed_range(&Context::new(None), &set, trim_count).unwrap();
            for axis in 0..3 {
                let mut column: Vec<f64> = values[axis..].iter().step_by(3).copied().collect();
                column.sort_by(f64::total_cmp);
                assert_eq!(low[axis], column[trim_count]);
                assert_eq!(high[axis], column[row_count - 1 - trim_count]);
            }
        }
    }
}
