//! The engine's normalization, for each column of the user's data: they need not share a unit.

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::ransac::config::CONFIG;
use crate::ransac::data::normalization::NormalizedPoints;

/// Returns four rows with an entry per column of the finite `points`: its center, half its extent,
/// its grid step (zero if it is continuous) and its number of distinct values. Also the indices of the
/// gross outliers among `points`, which the first three ignore.
#[pyfunction]
pub fn measure_columns<'py>(
    points: PyReadonlyArray2<'py, f64>,
) -> (Bound<'py, PyArray2<f64>>, Vec<usize>) {
    let (py, points) = (points.py(), points.as_array());
    let mut frames = Array2::zeros((4, points.ncols()));
    for (column, mut output) in points.columns().into_iter().zip(frames.columns_mut()) {
        let mut values = column.to_vec();
        let frame = NormalizedPoints::<1>::new(values.as_chunks().0);
        output[0] = frame.center[0];
        output[1] = frame.extents[0] * frame.unit / 2.0;
        output[2] = frame.grid_steps[0] * frame.unit;
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        output[3] = values.len() as f64;
    }
    // The median distance of uniform points from their center is half their radius or more.
    let max_radius = frames.row(1).fold(0.0, |max, &radius| radius.max(max));
    let max_distance = CONFIG.gross_outlier_distance * max_radius / 2.0;
    let is_gross_outlier = |&index: &usize| {
        (points.row(index).iter().zip(frames.row(0)))
            .any(|(value, center)| (value - center).abs() > max_distance)
    };
    let gross_outliers = (0..points.nrows()).filter(is_gross_outlier).collect();
    (frames.into_pyarray(py), gross_outliers)
}
