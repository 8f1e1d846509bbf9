//! Bindings for retrieval.

mod checksummed_array;
mod index;
mod verification;
mod vocabulary;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    index::register(module)?;
    checksummed_array::register(module)?;
    verification::register(module)?;
    vocabulary::register(module)
}
