//! Random samples for the calibration. In NumPy, they take as long as six calls into a typical model.

use std::collections::HashMap;

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::density::{MAX_REFERENCE_COUNT, rank_by_density};
use crate::python::estimators::arrays::as_point_sets;
use crate::runtime::{Context, Random};

/// Distinct from the engine's streams.
const CALIBRATION_STREAM: u64 = u64::MAX - 1024;
/// For each point of a sample. With more, the farthest is often an outlier.
const MAX_CANDIDATE_COUNT: usize = 3;
/// Gaussian data have a range of about 4 interquartile ranges.
const MAX_RANGE_PER_IQR: f64 = 10.0;

/// For one thread.
#[pyclass]
pub struct Generator(Random);

#[pymethods]
impl Generator {
    #[new]
    fn new(seed: u64) -> Self {
        Self(Random::new(seed, CALIBRATION_STREAM))
    }

    /// `count` rows from the denser half of `positions`, which are in random order; `None` if there
    /// are too few. Each is the farthest of a few from the earlier ones (Mitchell 1991), since the
    /// model of adjacent points is inaccurate.
    #[staticmethod]
    fn select_dense_sample(
        positions: PyReadonlyArray2<f64>,
        count: usize,
    ) -> PyResult<Option<Vec<u32>>> {
        let points = as_point_sets(std::slice::from_ref(&positions))?[0];
        let pool: Vec<u32> = (0..positions.as_array().nrows() as u32).collect();
        let get_position = |row: u32| points.get_point(row as usize);
        let ranking = rank_by_density(
            &Context::new(Some(1)),
            &pool,
            MAX_REFERENCE_COUNT,
            get_position,
        );
        let Some(mut rows) = ranking.filter(|_| 2 * count <= pool.len()) else {
            return Ok(None);
        };
        rows.truncate(pool.len() / 2);
        rows.sort_unstable();
        let mut sample: Vec<u32> = Vec::with_capacity(count);
        for candidates in rows
            .chunks((rows.len() / count).min(MAX_CANDIDATE_COUNT))
            .take(count)
        {
            let compute_min_square = |&&row: &&u32| {
                let compute_square = |&other: &u32| {
                    let coordinates = get_position(row).iter().zip(get_position(other));
                    coordinates
                        .map(|(a, b)| (a - b) * (a - b))
                        .sum::<f64>()
                        .to_bits()
                };
                sample.iter().map(compute_square).min()
            };
            let farthest = candidates.iter().max_by_key(compute_min_square);
            sample.extend(farthest);
        }
        Ok(Some(sample))
    }

    /// Three blocks of as many rows as `points`: those with each column shuffled, the unchanged ones,
    /// and uniform ones in the cube of the columns that are `is_used`. Also whether such a column has
    /// gross outliers.
    fn sample_background<'py>(
        &mut self,
        points: PyReadonlyArray2<'py, f64>,
        is_used: PyReadonlyArray1<bool>,
    ) -> (Bound<'py, PyArray2<f64>>, bool) {
        let (py, points) = (points.py(), points.as_array());
        let count = points.nrows();
        let (mut side, mut has_gross_outliers) = (0.0f64, false);
        let columns = points.columns().into_iter().zip(is_used.as_array());
        for (column, _) in columns.filter(|&(_, &is_used)| is_used) {
            let mut values = column.to_vec();
            values.sort_unstable_by(f64::total_cmp);
            let compute_range = |rank: usize| values[count - 1 - rank] - values[rank];
            side = side.max(compute_range(0));
            has_gross_outliers |= compute_range(0) > MAX_RANGE_PER_IQR * compute_range(count / 4);
        }
        let mut background = Array2::zeros((3 * count, points.ncols()));
        for (column, mut output) in points.columns().into_iter().zip(background.columns_mut()) {
            let (mut shuffled, mean) = (column.to_vec(), column.sum() / count as f64);
            self.0.shuffle(&mut shuffled);
            for row in 0..count {
                output[row] = shuffled[row];
                output[count + row] = column[row];
                output[2 * count + row] = mean + side * (self.0.next_uniform() - 0.5);
            }
        }
        (background.into_pyarray(py), has_gross_outliers)
    }

    /// Under `bound`, which must be positive. None repeats until all have been drawn.
    fn draw_indices<'py>(
        &mut self,
        py: Python<'py>,
        bound: usize,
        count: usize,
    ) -> Bound<'py, PyArray1<i64>> {
        // Fisher-Yates shuffles that store only the entries which they have moved.
        let mut moved = HashMap::with_capacity(count);
        let draw_index = |drawn_count: usize| {
            let first = drawn_count % bound;
            if first == 0 {
                moved.clear();
            }
            let chosen = first + self.0.next_index(bound - first);
            let replacement = moved.get(&first).copied().unwrap_or(first);
            moved.insert(chosen, replacement).unwrap_or(chosen) as i64
        };
        PyArray1::from_iter(py, (0..count).map(draw_index))
    }
}
