//! The binding of the profiler of parallel regions, for the benchmarks.

use pyo3::prelude::*;

use crate::runtime::{self, ParallelRegion};

/// Calls `job`, and returns the source location, the start and the tasks' ends of each region.
#[pyfunction]
pub fn record_parallel_regions(
    job: &Bound<'_, PyAny>,
    core_count: std::num::NonZeroUsize,
    clock: Py<PyAny>,
) -> PyResult<Vec<(String, f64, Vec<f64>)>> {
    let read_clock = move || Python::attach(|py| clock.call0(py)?.extract(py)).unwrap_or(f64::NAN);
    let mut outcome = Ok(());
    let regions = runtime::record_parallel_regions(core_count.get(), Box::new(read_clock), || {
        outcome = job.call0().map(drop);
    });
    let to_tuple =
        |region: ParallelRegion| (region.caller.to_string(), region.start, region.task_ends);
    outcome.map(|()| regions.into_iter().map(to_tuple).collect())
}
