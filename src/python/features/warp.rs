//! Bindings for image warping.

use numpy::{PyReadonlyArray3, PyReadwriteArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::image::{InverseMap, Warp};
use crate::python::call;

#[derive(FromPyObject)]
pub enum MapArgument<'py> {
    // First, because a failed conversion takes longer than a small warp.
    Homography([[f64; 3]; 3]),
    Table(PyReadonlyArray3<'py, f32>),
}

/// `source` and `output` are `(height, width, bytes per pixel)`.
#[pyfunction]
pub fn warp_image<'py>(
    py: Python<'py>,
    source: PyReadonlyArray3<'py, u8>,
    sample_size: usize,
    inverse_map: MapArgument<'py>,
    fill: f32,
    mut output: PyReadwriteArray3<'py, u8>,
    threads: Option<usize>,
) -> PyResult<()> {
    let [height, width, pixel_size] = source.shape().try_into()?;
    let warp = Warp {
        source: source.as_slice()?,
        source_size: [width, height],
        channel_count: pixel_size / sample_size,
        sample_size,
        map: match &inverse_map {
            MapArgument::Table(table) => InverseMap::Table(table.as_slice()?.as_chunks().0),
            MapArgument::Homography(matrix) => InverseMap::Homography(*matrix),
        },
        output_width: output.shape()[1],
        fill,
    };
    let output = output.as_slice_mut()?;
    call::run(py, threads, None, |context| warp.run(context, output))
}
