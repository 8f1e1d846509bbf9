//! The core's access to immutable NumPy arrays, without a copy, and to saved files.

#![expect(
    unsafe_op_in_unsafe_fn,
    reason = "PyO3's wrapper calls an unsafe constructor without an unsafe block"
)]

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::Error;
use crate::python::call;
use crate::retrieval;

/// The buffer of a read-only NumPy array, kept alive by a reference to the array.
struct BorrowedBytes {
    /// Valid only while `_owner` is alive; `as_ref` shortens the lifetime to that of `self`.
    bytes: &'static [u8],
    _owner: Py<PyAny>,
}

impl BorrowedBytes {
    /// Fails if `array` is writeable or not contiguous.
    ///
    /// # Safety
    ///
    /// Until the result is dropped, the buffer of `array` must not be modified or reallocated
    /// through any alias, such as its base array.
    unsafe fn new(array: &PyReadonlyArray1<'_, u8>) -> PyResult<Self> {
        if array.getattr("flags")?.getattr("writeable")?.is_truthy()? {
            return Err(PyValueError::new_err("bytes must be a read-only array"));
        }
        let slice = array.as_slice()?;
        Ok(Self {
            // SAFETY: `_owner` keeps the buffer allocated, and the caller keeps it unmodified.
            bytes: unsafe { std::slice::from_raw_parts(slice.as_ptr(), slice.len()) },
            _owner: array.as_any().clone().unbind(),
        })
    }
}

impl AsRef<[u8]> for BorrowedBytes {
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}

#[pyclass(frozen)]
struct StoredFile(Arc<retrieval::StoredFile>);

#[pymethods]
impl StoredFile {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let file = py.detach(|| retrieval::StoredFile::open(path))?;
        Ok(Self(Arc::new(file)))
    }

    fn get_size(&self) -> PyResult<u64> {
        Ok(self.0.get_size()?)
    }

    /// Fewer than `count` bytes only at the end of the file.
    fn read_bytes(&self, py: Python<'_>, offset: u64, count: usize) -> PyResult<Vec<u8>> {
        let mut bytes = vec![0; count];
        let filled = py.detach(|| self.0.read_at(&mut bytes, offset))?;
        bytes.truncate(filled);
        Ok(bytes)
    }

    fn open_array(
        &self,
        offset: u64,
        byte_count: usize,
        checksums: PyReadonlyArray1<'_, u32>,
    ) -> PyResult<ChecksummedArray> {
        let (file, checksums) = (self.0.clone(), checksums.as_array().to_vec());
        let array = retrieval::ChecksummedArray::from_file(file, offset, byte_count, checksums)?;
        Ok(ChecksummedArray(Arc::new(array)))
    }
}

/// Unlike `os.replace`, this requests POSIX semantics on Windows, so `target` may be open.
#[pyfunction]
fn replace_file(py: Python<'_>, source: PathBuf, target: PathBuf) -> PyResult<()> {
    let result = py.detach(|| std::fs::rename(source, &target));
    Ok(result.map_err(|source| Error::Io {
        path: target,
        source,
    })?)
}

#[pyclass(frozen)]
pub struct ChecksummedArray(pub Arc<retrieval::ChecksummedArray>);

#[pymethods]
impl ChecksummedArray {
    /// `path` is the file that `bytes` was read from, for error messages.
    ///
    /// # Safety
    ///
    /// As for [`BorrowedBytes::new`]. The only caller, `fastransac._storage.ChecksummedArray`, takes
    /// ownership of its array.
    #[new]
    unsafe fn new(bytes: PyReadonlyArray1<'_, u8>, path: PathBuf) -> PyResult<Self> {
        // SAFETY: this function has the same precondition.
        let borrowed = unsafe { BorrowedBytes::new(&bytes) }?;
        let array = retrieval::ChecksummedArray::from_memory(borrowed, path);
        Ok(Self(Arc::new(array)))
    }

    fn copy_to(&self, py: Python<'_>, mut output: PyReadwriteArray1<'_, u8>) -> PyResult<()> {
        let output = output.as_slice_mut()?;
        call::run(py, None, None, |context| self.0.copy_to(context, output))
    }
}

#[pyfunction]
fn compute_block_checksums<'py>(
    py: Python<'py>,
    bytes: PyReadonlyArray1<'py, u8>,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let bytes = bytes.as_slice()?;
    let checksums = call::run(py, None, None, |context| {
        retrieval::compute_block_checksums(context, bytes)
    })?;
    Ok(checksums.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("BLOCK_BYTES", retrieval::BLOCK_BYTES)?;
    module.add_class::<ChecksummedArray>()?;
    module.add_class::<StoredFile>()?;
    module.add_function(wrap_pyfunction!(replace_file, module)?)?;
    module.add_function(wrap_pyfunction!(compute_block_checksums, module)?)
}
