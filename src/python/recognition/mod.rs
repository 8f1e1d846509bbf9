//! Bindings for recognition.

mod cutouts;
mod objects;
mod outlines;
mod wireframes;

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use super::estimators::arrays::as_rows;
use crate::recognition::outline::Point;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    cutouts::register(module)?;
    objects::register(module)?;
    wireframes::register(module)?;
    outlines::register(module)
}

fn read_points(array: &PyReadonlyArray2<f64>) -> PyResult<Vec<Point>> {
    Ok(as_rows::<f64, 2>(array)?
        .iter()
        .map(|&row| row.into())
        .collect())
}

fn points_to_array<'py>(py: Python<'py>, points: &[Point]) -> Bound<'py, PyArray2<f64>> {
    Array2::from_shape_fn((points.len(), 2), |(row, axis)| points[row][axis]).into_pyarray(py)
}

fn matrix_to_rows<const R: usize, const C: usize>(
    matrix: &nalgebra::SMatrix<f64, R, C>,
) -> [[f64; C]; R] {
    matrix.transpose().into()
}
