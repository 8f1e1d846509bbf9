//! Views of NumPy arrays, and conversions to them.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::models::Matrix;
use crate::ransac::data::finite::PointSet;

/// The rows of a C-ordered array with `D` columns.
pub fn as_rows<'a, T: numpy::Element, const D: usize>(
    array: &'a PyReadonlyArray2<T>,
) -> PyResult<&'a [[T; D]]> {
    match array.shape()[1] {
        count if count == D => Ok(array.as_slice()?.as_chunks().0),
        count => Err(PyValueError::new_err(format!(
            "expected {D} columns, got {count}"
        ))),
    }
}

pub fn as_point_sets<'a>(arrays: &'a [PyReadonlyArray2<f64>]) -> PyResult<Vec<PointSet<'a>>> {
    let convert = |array: &'a PyReadonlyArray2<f64>| {
        Ok(PointSet {
            coordinates: array.as_slice()?,
            dimensions: array.shape()[1],
        })
    };
    arrays.iter().map(convert).collect()
}

pub fn to_array<'py>(py: Python<'py>, matrix: &Matrix) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let shape = [
        matrix.entries.len() / matrix.column_count,
        matrix.column_count,
    ];
    PyArray1::from_slice(py, &matrix.entries).reshape(shape)
}

/// `(R, t)` from `[R | t]`.
pub type PoseArrays = (Py<PyArray2<f64>>, Py<PyArray1<f64>>);

pub fn to_pose_arrays(py: Python, pose: &Matrix) -> PyResult<PoseArrays> {
    let (rows, column_count) = (
        pose.entries.chunks_exact(pose.column_count),
        pose.column_count - 1,
    );
    let entries = rows
        .clone()
        .flat_map(|row| &row[..column_count])
        .copied()
        .collect();
    let rotation = to_array(
        py,
        &Matrix {
            column_count,
            entries,
        },
    )?;
    let translation: Vec<f64> = rows.map(|row| row[column_count]).collect();
    Ok((
        rotation.unbind(),
        PyArray1::from_slice(py, &translation).unbind(),
    ))
}
