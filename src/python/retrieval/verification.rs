//! The steps of spatial verification. Points are `(N, 2)` arrays, and rows `(N, D)` bytes.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::python::call;
use crate::retrieval::verification::{self, ByteRows, QueryFeatures};
use crate::simd::*;

type Points<'py> = PyReadonlyArray2<'py, f32>;
type Rows<'py> = PyReadonlyArray2<'py, u8>;
type PyQueryFeatures<'py> = (Rows<'py>, Points<'py>, PyReadonlyArray1<'py, f32>);

fn check_lengths(actual: usize, expected: usize) -> PyResult<()> {
    match actual == expected {
        true => Ok(()),
        false => Err(PyValueError::new_err(format!(
            "expected an entry for each of {expected} points, got {actual}"
        ))),
    }
}

fn view_points<'a>(points: &'a Points) -> PyResult<&'a [[f32; 2]]> {
    Ok(points.as_slice()?.as_chunks().0)
}

fn view_features<'a>(
    rows: &'a Rows,
    points: &'a Points,
) -> PyResult<(ByteRows<'a>, &'a [[f32; 2]])> {
    let points = view_points(points)?;
    check_lengths(rows.shape()[0], points.len())?;
    let rows = ByteRows {
        values: rows.as_slice()?,
        row_length: rows.shape()[1],
    };
    Ok((rows, points))
}

fn view_query<'a>((rows, points, radii): &'a PyQueryFeatures) -> PyResult<QueryFeatures<'a>> {
    let ((rows, points), radii) = (view_features(rows, points)?, radii.as_slice()?);
    check_lengths(radii.len(), points.len())?;
    Ok(QueryFeatures {
        rows,
        points,
        radii,
    })
}

/// The support and the inliers of the best similarity, for each table with rows of query feature,
/// stored x, stored y and score.
#[pyfunction]
fn find_similarities(
    py: Python<'_>,
    query_points: Points<'_>,
    tables: Vec<PyReadonlyArray2<'_, f64>>,
) -> PyResult<Vec<(f32, Vec<usize>)>> {
    let query_points = view_points(&query_points)?;
    let tables = tables
        .iter()
        .map(|table| Ok(table.as_slice()?.as_chunks::<4>().0));
    let tables = tables.collect::<PyResult<Vec<_>>>()?;
    call::run(py, Some(1), None, |context| {
        let find = |rows: &[[f64; 4]]| {
            context.check_cancelled()?;
            let x1: Vec<_> = rows
                .iter()
                .map(|row| query_points[row[0] as usize])
                .collect();
            let x2: Vec<_> = rows
                .iter()
                .map(|row| [row[1] as f32, row[2] as f32])
                .collect();
            let scores: Vec<_> = rows.iter().map(|row| row[3] as f32).collect();
            let hypothesis = verification::find_similarity(context.level(), &x1, &x2, &scores);
            Ok((hypothesis.support, hypothesis.inliers))
        };
        tables.into_iter().map(find).collect()
    })
}

/// The query feature and the stored feature of each match. `seeds` has rows of x1, y1, x2 and y2.
#[pyfunction]
fn match_guided(
    py: Python<'_>,
    query: PyQueryFeatures<'_>,
    stored: (Rows<'_>, Points<'_>),
    seeds: Points<'_>,
    max_cost: u64,
) -> PyResult<Vec<(usize, usize)>> {
    let (query, stored) = (view_query(&query)?, view_features(&stored.0, &stored.1)?);
    let seeds = view_points(&seeds)?.as_chunks().0;
    let matches = call::run(py, Some(1), None, |context| {
        verification::match_guided(context, query, stored, seeds, max_cost)
    })?;
    Ok(matches
        .iter()
        .map(|m| (m.query_feature, m.stored_feature))
        .collect())
}

#[pyfunction]
fn select_independent(
    points: Points<'_>,
    radii: PyReadonlyArray1<'_, f32>,
    max_count: usize,
) -> PyResult<Vec<usize>> {
    let (points, radii) = (view_points(&points)?, radii.as_slice()?);
    check_lengths(radii.len(), points.len())?;
    Ok(verification::select_independent(points, radii, max_count))
}

#[pyfunction]
fn measure_evidence(
    py: Python<'_>,
    query: PyQueryFeatures<'_>,
    features: Vec<usize>,
    limit: f32,
) -> PyResult<f32> {
    let query = view_query(&query)?;
    call::run(py, Some(1), None, |context| {
        Ok(
            dispatch!(context.level(), simd => verification::measure_evidence(simd, query, &features, limit)),
        )
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(find_similarities, module)?)?;
    module.add_function(wrap_pyfunction!(match_guided, module)?)?;
    module.add_function(wrap_pyfunction!(select_independent, module)?)?;
    module.add_function(wrap_pyfunction!(measure_evidence, module)?)
}
