//! The `fastransac._core` extension: the only module that depends on Python.

mod call;
mod estimators;
mod features;
mod images;
mod matching;
mod profile;
mod recognition;
mod retrieval;
mod tracking;

use pyo3::prelude::*;

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("instruction_set", crate::simd::select_level().0)?;
    module.add_function(wrap_pyfunction!(profile::record_parallel_regions, module)?)?;
    let areas: [(&str, Register); 6] = [
        ("estimators", estimators::register),
        ("features", features::register),
        ("matching", matching::register),
        ("recognition", recognition::register),
        ("retrieval", retrieval::register),
        ("tracking", tracking::register),
    ];
    for (name, register) in areas {
        let area = PyModule::new(module.py(), name)?;
        register(&area)?;
        module.add_submodule(&area)?;
    }
    Ok(())
}
