//! A SIGPROF handler that counts how often the interrupted thread holds the GIL, for
//! `suites/serial_fraction.py`, which compiles it as a shared library. Linux only.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

unsafe extern "C" {
    safe fn PyGILState_Check() -> i32;
    safe fn getpid() -> i32;
    safe fn gettid() -> i32;
}

/// The samples of threads other than the main one: without the GIL, and with it.
#[unsafe(no_mangle)]
pub static SAMPLE_COUNTS: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];

#[unsafe(no_mangle)]
pub extern "C" fn record_sample(_signal: i32) {
    if gettid() != getpid() {
        SAMPLE_COUNTS[usize::from(PyGILState_Check() != 0)].fetch_add(1, Relaxed);
    }
}
