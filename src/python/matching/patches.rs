//! Bindings for patch alignment and match expansion.
//!
//! A map is the row `[x1, y1, x2, y2, a, b, c, d]`, with a row-major linear part. An alignment
//! appends its correlation and its cornerness.

use nalgebra::{Matrix2, Vector2};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::image::{Layer, Pyramid};
use crate::matching::{self, AffineMatch, Alignment, Expansion, PatchAligner};
use crate::python::call;
use crate::python::images::Image;
use crate::runtime::Context;

const MAPS_PER_TASK: usize = 256;

type Rows<'py> = Bound<'py, PyArray2<f64>>;
type Vector<'py, T> = Bound<'py, PyArray1<T>>;

fn read_maps(rows: &PyReadonlyArray2<f64>) -> PyResult<Vec<AffineMatch>> {
    let to_map = |row: &[f64; 8]| {
        let [x1, y1, x2, y2, a, b, c, d] = row.map(|value| value as f32);
        AffineMatch {
            source: Vector2::new(x1, y1),
            target: Vector2::new(x2, y2),
            linear: Matrix2::new(a, b, c, d),
        }
    };
    Ok(rows.as_slice()?.as_chunks().0.iter().map(to_map).collect())
}

/// A missing alignment is a row of zeros.
fn write_alignments(
    py: Python<'_>,
    alignments: impl Iterator<Item = Option<Alignment>>,
) -> PyResult<Rows<'_>> {
    let to_row = |Alignment {
                      map,
                      correlation,
                      cornerness,
                  }| {
        let AffineMatch {
            source,
            target,
            linear,
        } = map;
        [
            source.x,
            source.y,
            target.x,
            target.y,
            linear.m11,
            linear.m12,
            linear.m21,
            linear.m22,
            correlation,
            cornerness,
        ]
        .map(f64::from)
    };
    let rows: Vec<_> = alignments
        .map(|alignment| alignment.map_or([0.0; 10], to_row))
        .collect();
    let shape = [rows.len(), 10];
    PyArray1::from_vec(py, rows.into_flattened()).reshape(shape)
}

/// The pyramids of two images.
#[pyclass(frozen)]
pub struct PatchMatcher {
    pyramids: [Pyramid; 2],
    min_correlation: f32,
    threads: Option<usize>,
}

impl PatchMatcher {
    fn make_aligner(&self, context: &Context) -> PatchAligner<'_> {
        PatchAligner::new(
            context.level(),
            self.pyramids.each_ref(),
            self.min_correlation,
        )
    }
}

#[pymethods]
impl PatchMatcher {
    #[new]
    fn new(
        py: Python<'_>,
        images: (Image<'_>, Image<'_>),
        min_correlation: f32,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let images = [images.0.pixels()?, images.1.pixels()?];
        if images.iter().any(|image| image.width.min(image.height) < 2) {
            return Err(PyValueError::new_err(
                "images must have at least 2 x 2 pixels",
            ));
        }
        let pyramids = call::run(py, threads, None, |context| {
            let [first, second] = images.map(|image| {
                let plane = match image.normalize_range(context)? {
                    Some(plane) => plane,
                    None => image.to_plane(context)?,
                };
                matching::build_patch_pyramid(context, &Layer::from_image(plane))
            });
            Ok([first?, second?])
        })?;
        Ok(Self {
            pyramids,
            min_correlation,
            threads,
        })
    }

    /// Aligns each map on a patch with its sample spacing.
    fn align<'py>(
        &self,
        py: Python<'py>,
        maps: PyReadonlyArray2<f64>,
        spacings: PyReadonlyArray1<f64>,
    ) -> PyResult<Rows<'py>> {
        let tasks: Vec<_> = read_maps(&maps)?
            .into_iter()
            .zip(spacings.as_slice()?)
            .collect();
        let mut alignments = vec![None; tasks.len()];
        call::run(py, self.threads, None, |context| {
            let aligner = self.make_aligner(context);
            let batches = tasks
                .chunks(MAPS_PER_TASK)
                .zip(alignments.chunks_mut(MAPS_PER_TASK));
            context.for_each(batches, |(tasks, alignments)| {
                for (&(map, &spacing), alignment) in tasks.iter().zip(alignments) {
                    *alignment = aligner.align(&map, spacing as f32);
                }
                Ok(())
            })
        })?;
        write_alignments(py, alignments.into_iter())
    }

    /// Expands `seeds` in order. Returns the matches, their components, and the component of each
    /// seed or -1.
    fn expand<'py>(
        &self,
        py: Python<'py>,
        seeds: PyReadonlyArray2<f64>,
        spacing: f32,
    ) -> PyResult<(Rows<'py>, Vector<'py, i64>, Vector<'py, i64>)> {
        let seeds = read_maps(&seeds)?;
        let (matches, seed_components) = call::run(py, self.threads, None, |context| {
            let mut expansion = Expansion::new(self.make_aligner(context), spacing);
            let mut components = Vec::with_capacity(seeds.len());
            for (index, seed) in seeds.iter().enumerate() {
                let component = expansion.expand_seed(context, seed, index)?;
                components.push(component.map_or(-1, |component| component as i64));
            }
            Ok((expansion.matches, components))
        })?;
        Ok((
            write_alignments(py, matches.iter().map(|item| Some(item.alignment)))?,
            PyArray1::from_iter(py, matches.iter().map(|item| item.component as i64)),
            PyArray1::from_vec(py, seed_components),
        ))
    }
}

/// Returns each match's competitor score and multiplicity.
#[pyfunction]
pub fn compare_neighbors<'py>(
    py: Python<'py>,
    points: (PyReadonlyArray2<f64>, PyReadonlyArray2<f64>),
    scores: PyReadonlyArray1<f64>,
    radius: f64,
    min_distance: f64,
) -> PyResult<(Vector<'py, f64>, Vector<'py, u32>)> {
    let points = [points.0.as_slice()?, points.1.as_slice()?].map(|values| values.as_chunks().0);
    let scores = scores.as_slice()?;
    if points.iter().any(|points| points.len() != scores.len()) {
        return Err(PyValueError::new_err(
            "the point count must equal the score count",
        ));
    }
    let neighborhoods =
        py.detach(|| matching::compare_neighbors(points, scores, radius, min_distance));
    Ok((
        PyArray1::from_iter(py, neighborhoods.iter().map(|item| item.competitor_score)),
        PyArray1::from_iter(py, neighborhoods.iter().map(|item| item.multiplicity)),
    ))
}
