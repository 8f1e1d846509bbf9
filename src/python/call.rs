//! Running core code for Python: without the GIL, stopping at Ctrl-C, with errors as exceptions.

use std::sync::Mutex;

use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::runtime::{Context, ProgressMonitor};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match &error {
            Error::Invalid(_) | Error::BadFile { .. } => PyValueError::new_err(error.to_string()),
            // `OSError` takes its subclass from `errno`, or on Windows from the fourth argument.
            Error::Io { path, source } => {
                let (code, path) = (source.raw_os_error(), path.clone().into_os_string());
                PyOSError::new_err((code, source.to_string(), path, code))
            }
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// Runs `job` with the GIL released. `progress` is called with the units of work done so far.
pub fn run<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    progress: Option<&Py<PyAny>>,
    job: impl FnOnce(&Context) -> Result<T> + Send,
) -> PyResult<T> {
    let raised = Mutex::new(None);
    let show = |py: Python<'_>, done: u64| match progress {
        Some(progress) => progress.call1(py, (done,)).map(drop),
        None => Ok(()),
    };
    let report = |done| {
        let outcome = Python::attach(|py| py.check_signals().and_then(|()| show(py, done)));
        outcome
            .map_err(|error| *raised.lock().unwrap() = Some(error))
            .is_ok()
    };
    let monitor = ProgressMonitor::new(&report);
    let result = py.detach(|| job(&Context::new(threads).with_monitor(&monitor)));
    if let Some(error) = raised.lock().unwrap().take() {
        return Err(error);
    }
    show(py, monitor.completed_units())?;
    Ok(result?)
}
