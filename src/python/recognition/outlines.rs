//! Bindings for outlines.

use numpy::{PyArray1, PyArray2, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::{matrix_to_rows, points_to_array, read_points};
use crate::python::call::run;
use crate::recognition::{alignment, outline};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(trace_outline, module)?)?;
    module.add_function(wrap_pyfunction!(trace_byte_outline, module)?)?;
    module.add_function(wrap_pyfunction!(compute_outside_distances, module)?)?;
    module.add_function(wrap_pyfunction!(convex_hull, module)?)?;
    module.add_function(wrap_pyfunction!(align_outlines, module)?)
}

#[pyfunction]
fn trace_outline<'py>(
    py: Python<'py>,
    levels: PyReadonlyArray2<f32>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (values, width) = (levels.as_slice()?, levels.shape()[1]);
    let points = run(py, Some(1), None, |context| {
        outline::trace_largest_region(context, values, width, |level| level, |level| level > 0.0)
    })?;
    Ok(points_to_array(py, &points))
}

/// [`trace_outline`] of `pixels - threshold`, or of its negative if `is_dark`. `threshold` is from 0
/// to 255.
#[pyfunction]
fn trace_byte_outline<'py>(
    py: Python<'py>,
    pixels: PyReadonlyArray2<u8>,
    threshold: f32,
    is_dark: bool,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (values, width) = (pixels.as_slice()?, pixels.shape()[1]);
    let (inversion, threshold) = if is_dark {
        (u8::MAX, 255.0 - threshold)
    } else {
        (0, threshold)
    };
    let to_level = move |value: u8| f32::from(value ^ inversion) - threshold;
    let max_outside = threshold as u8;
    let is_positive = move |value: u8| value ^ inversion > max_outside;
    let points = run(py, Some(1), None, |context| {
        outline::trace_largest_region(context, values, width, to_level, is_positive)
    })?;
    Ok(points_to_array(py, &points))
}

#[pyfunction]
fn convex_hull(points: PyReadonlyArray2<f64>) -> PyResult<Vec<usize>> {
    Ok(outline::convex_hull(&read_points(&points)?))
}

#[pyfunction]
fn compute_outside_distances<'py>(
    outline: PyReadonlyArray2<'py, f64>,
    points: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let corners = read_points(&outline)?;
    let distance = |point| outline::compute_outside_distance(&corners, point);
    Ok(PyArray1::from_iter(
        outline.py(),
        read_points(&points)?.into_iter().map(distance),
    ))
}

type AlignmentTuple<'py> = ([[f64; 3]; 3], Bound<'py, PyArray2<f64>>, f64);

#[pyfunction]
fn align_outlines<'py>(
    py: Python<'py>,
    pairs: Vec<(PyReadonlyArray2<f64>, PyReadonlyArray2<f64>)>,
    projective: bool,
    threads: Option<usize>,
) -> PyResult<Vec<Option<AlignmentTuple<'py>>>> {
    let pairs = pairs
        .iter()
        .map(|(model, query)| Ok((read_points(model)?, read_points(query)?)))
        .collect::<PyResult<Vec<_>>>()?;
    let alignments = run(py, threads, None, |context| {
        context.map(pairs.len(), |index| {
            let (model, query) = &pairs[index];
            alignment::align_outlines(model, query, projective)
        })
    })?;
    let to_python = |result: alignment::Alignment| {
        let map = matrix_to_rows(&result.query_from_model);
        (
            map,
            points_to_array(py, &result.closest_points),
            result.error,
        )
    };
    Ok(alignments
        .into_iter()
        .map(|result| result.map(to_python))
        .collect())
}
