//! Conversion of NumPy arrays to borrowed images.

use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::image::{Pixels, Samples};

#[derive(FromPyObject)]
pub enum Image<'py> {
    Bytes(PyReadonlyArrayDyn<'py, u8>),
    Floats(PyReadonlyArrayDyn<'py, f32>),
}

impl Image<'_> {
    /// The values and the shape of an array with `AXES` axes.
    pub fn samples<const AXES: usize>(&self) -> PyResult<(Samples<'_>, [usize; AXES])> {
        let (samples, shape) = match self {
            Self::Bytes(array) => (Samples::Bytes(array.as_slice()?), array.shape()),
            Self::Floats(array) => (Samples::Floats(array.as_slice()?), array.shape()),
        };
        Ok((samples, shape.try_into()?))
    }

    pub fn pixels(&self) -> PyResult<Pixels<'_>> {
        let (samples, [height, width]) = self.samples()?;
        Ok(Pixels {
            samples,
            width,
            height,
        })
    }
}
