//! Bindings for the search of cut-outs.

use numpy::{PyArray2, PyReadonlyArray3};
use pyo3::prelude::*;

use super::matrix_to_rows;
use super::objects::{points_to_rows, unpack_image};
use crate::python::call::run;
use crate::recognition::cutouts::{self, Alignment};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<CutoutTemplate>()?;
    module.add_class::<CutoutScene>()
}

#[pyclass(frozen, module = "fastransac._core.recognition")]
struct CutoutTemplate(cutouts::CutoutTemplate);

#[pymethods]
impl CutoutTemplate {
    #[new]
    fn new(py: Python<'_>, image: PyReadonlyArray3<u8>) -> PyResult<Self> {
        let (pixels, width, _) = unpack_image(&image, &[4])?;
        run(py, Some(1), None, |context| {
            cutouts::CutoutTemplate::new(context, pixels, width).map(Self)
        })
    }
}

/// Homography, support, and matches as rows `(x1, y1, x2, y2)`.
type AlignmentTuple<'py> = ([[f64; 3]; 3], f32, Bound<'py, PyArray2<f64>>);

#[pyclass(frozen, module = "fastransac._core.recognition")]
struct CutoutScene(cutouts::CutoutScene);

#[pymethods]
impl CutoutScene {
    #[new]
    fn new(py: Python<'_>, image: PyReadonlyArray3<u8>, threads: Option<usize>) -> PyResult<Self> {
        let (pixels, width, channel_count) = unpack_image(&image, &[1, 3])?;
        run(py, threads, None, |context| {
            cutouts::CutoutScene::new(context, pixels, width, channel_count).map(Self)
        })
    }

    fn locate_template<'py>(
        &self,
        py: Python<'py>,
        template: &CutoutTemplate,
        min_support: f32,
        threads: Option<usize>,
    ) -> PyResult<Vec<AlignmentTuple<'py>>> {
        let alignments = run(py, threads, None, |context| {
            self.0.locate_template(context, &template.0, min_support)
        })?;
        let to_python = |alignment: &Alignment| {
            (
                matrix_to_rows(&alignment.homography.cast()),
                alignment.support,
                points_to_rows(py, alignment.matches.as_flattened(), 4),
            )
        };
        Ok(alignments.iter().map(to_python).collect())
    }
}
