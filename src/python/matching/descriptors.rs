//! Descriptor arrays from Python.

use numpy::{PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::error::Result;
use crate::matching::{DescriptorData, Descriptors};

/// An array in C order.
pub enum DescriptorArray<'py> {
    F32(PyReadonlyArray2<'py, f32>),
    Bytes(PyReadonlyArray2<'py, u8>),
    F64(PyReadonlyArray2<'py, f64>),
}

impl<'py> FromPyObject<'_, 'py> for DescriptorArray<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        (object.extract().map(Self::F32))
            .or_else(|_| object.extract().map(Self::Bytes))
            .or_else(|_| object.extract().map(Self::F64))
    }
}

/// A borrow of a [`DescriptorArray`] that can be used without the GIL.
#[derive(Clone, Copy)]
pub struct DescriptorView<'a> {
    values: DescriptorData<'a>,
    dimension: usize,
    cosine: bool,
}

impl DescriptorArray<'_> {
    pub fn view(&self, metric: &str) -> PyResult<DescriptorView<'_>> {
        let (values, shape) = match self {
            Self::Bytes(array) if metric == "hamming" => {
                (DescriptorData::Bits(array.as_slice()?), array.shape())
            }
            Self::Bytes(array) => (DescriptorData::Bytes(array.as_slice()?), array.shape()),
            Self::F32(array) => (DescriptorData::F32(array.as_slice()?), array.shape()),
            Self::F64(array) => (DescriptorData::F64(array.as_slice()?), array.shape()),
        };
        Ok(DescriptorView {
            values,
            dimension: shape[1],
            cosine: metric == "cosine",
        })
    }
}

impl<'a> DescriptorView<'a> {
    pub fn to_descriptors(self) -> Result<Descriptors<'a>> {
        let set = Descriptors::new(self.values, self.dimension)?;
        Ok(if self.cosine {
            set.with_cosine_metric()
        } else {
            set
        })
    }
}
