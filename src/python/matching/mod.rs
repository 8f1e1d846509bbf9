//! Bindings for matching.

pub mod descriptors;
mod patches;

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::prelude::*;

use super::call;
use super::estimators::camera::Camera;
use crate::error::Result;
use crate::geometry::Pose;
use crate::matching::{
    self, GeometricConstraint, Match, MatchOptions, Pairs, PosedCameras, Search,
};
use descriptors::DescriptorArray;

/// The ratio, the mutual check and the largest distance.
type Options = (f64, bool, f64);
type Matrix<'py, T> = Bound<'py, PyArray2<T>>;
type Vector<'py> = Bound<'py, PyArray1<f64>>;
/// Pairs, distances and scores.
type MatchArrays<'py> = (Matrix<'py, i64>, Vector<'py>, Vector<'py>);
/// A fundamental matrix, a relative pose's rotation and translation, and the cameras of both sets.
type GuidingModel<'py> = (
    Option<[[f64; 3]; 3]>,
    Option<([[f64; 3]; 3], [f64; 3])>,
    Option<(PyRef<'py, Camera>, PyRef<'py, Camera>)>,
);

fn to_match_options((ratio, mutual, max_distance): Options) -> MatchOptions {
    MatchOptions {
        ratio,
        mutual,
        max_distance,
    }
}

fn to_match_arrays<'py>(py: Python<'py>, matches: &[Match]) -> MatchArrays<'py> {
    let pairs = Array2::from_shape_fn((matches.len(), 2), |(row, side)| {
        matches[row].pair[side].into()
    });
    (
        pairs.into_pyarray(py),
        PyArray1::from_iter(py, matches.iter().map(|entry| entry.distance)),
        PyArray1::from_iter(py, matches.iter().map(|entry| entry.score)),
    )
}

#[pyfunction]
fn nearest<'py>(
    py: Python<'py>,
    sets: (DescriptorArray<'py>, DescriptorArray<'py>),
    metric: &str,
    k: usize,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Matrix<'py, i64>, Matrix<'py, f64>)> {
    let (queries, base) = (sets.0.view(metric)?, sets.1.view(metric)?);
    let (indices, distances) = call::run(py, threads, progress.as_ref(), |context| {
        let (queries, base) = (queries.to_descriptors()?, base.to_descriptors()?);
        let neighbors = Search::new(&queries, &base).find_nearest(context, k)?;
        neighbors.to_indices_and_distances(context, &queries)
    })?;
    let shape = [indices.len() / k, k];
    Ok((
        indices.into_pyarray(py).reshape(shape)?,
        distances.into_pyarray(py).reshape(shape)?,
    ))
}

#[pyfunction]
fn match_pair<'py>(
    py: Python<'py>,
    sets: (DescriptorArray<'py>, DescriptorArray<'py>),
    metric: &str,
    options: Options,
    mask: Option<PyReadonlyArray2<'py, bool>>,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
) -> PyResult<MatchArrays<'py>> {
    let (a, b) = (sets.0.view(metric)?, sets.1.view(metric)?);
    let mask = mask.as_ref().map(|mask| mask.as_slice()).transpose()?;
    let matches = call::run(py, threads, progress.as_ref(), |context| {
        let (a, b) = (a.to_descriptors()?, b.to_descriptors()?);
        let search = Search {
            pairs: mask.map_or(Pairs::All, Pairs::Masked),
            ..Search::new(&a, &b)
        };
        matching::match_pair(context, &search, to_match_options(options))
    })?;
    Ok(to_match_arrays(py, &matches))
}

#[pyfunction]
fn match_batch<'py>(
    py: Python<'py>,
    sets: Vec<DescriptorArray<'py>>,
    metric: &str,
    pairs: Vec<[usize; 2]>,
    options: Options,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
) -> PyResult<Vec<MatchArrays<'py>>> {
    let views = sets
        .iter()
        .map(|set| set.view(metric))
        .collect::<PyResult<Vec<_>>>()?;
    let results = call::run(py, threads, progress.as_ref(), |context| {
        let sets: Result<Vec<_>> = context.map(views.len(), |set| views[set].to_descriptors());
        matching::match_batch(context, &sets?, &pairs, to_match_options(options))
    })?;
    Ok(results
        .into_iter()
        .map(|matches| to_match_arrays(py, &matches))
        .collect())
}

#[pyfunction]
fn estimate_background_distance(
    py: Python<'_>,
    sets: (DescriptorArray<'_>, DescriptorArray<'_>),
    metric: &str,
) -> PyResult<f64> {
    let (a, b) = (sets.0.view(metric)?, sets.1.view(metric)?);
    call::run(py, Some(1), None, |context| {
        matching::estimate_background_distance(context, &a.to_descriptors()?, &b.to_descriptors()?)
    })
}

/// `constraint` is the model and the threshold.
#[pyfunction]
fn match_guided<'py>(
    py: Python<'py>,
    sets: (DescriptorArray<'py>, DescriptorArray<'py>),
    metric: &str,
    points: (PyReadonlyArray2<'py, f64>, PyReadonlyArray2<'py, f64>),
    constraint: (GuidingModel<'py>, f64),
    options: Options,
    threads: Option<usize>,
) -> PyResult<MatchArrays<'py>> {
    let (a, b) = (sets.0.view(metric)?, sets.1.view(metric)?);
    let ((fundamental, pose, cameras), threshold) = constraint;
    let cameras = cameras
        .as_ref()
        .map(|(first, second)| [&first.0, &second.0]);
    let constraint = GeometricConstraint {
        query_points: points.0.as_slice()?.as_chunks().0,
        base_points: points.1.as_slice()?.as_chunks().0,
        fundamental,
        posed_cameras: (pose.zip(cameras)).map(|((rotation, translation), cameras)| PosedCameras {
            base_from_query: Pose {
                rotation,
                translation,
            },
            cameras,
        }),
        threshold,
        base_camera: cameras.map(|[_, second]| second),
    };
    let matches = call::run(py, threads, None, |context| {
        let (a, b) = (a.to_descriptors()?, b.to_descriptors()?);
        matching::match_guided(context, &a, &b, &constraint, to_match_options(options))
    })?;
    Ok(to_match_arrays(py, &matches))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<patches::PatchMatcher>()?;
    module.add_function(wrap_pyfunction!(patches::compare_neighbors, module)?)?;
    module.add_function(wrap_pyfunction!(nearest, module)?)?;
    module.add_function(wrap_pyfunction!(match_pair, module)?)?;
    module.add_function(wrap_pyfunction!(match_batch, module)?)?;
    module.add_function(wrap_pyfunction!(estimate_background_distance, module)?)?;
    module.add_function(wrap_pyfunction!(match_guided, module)?)
}
