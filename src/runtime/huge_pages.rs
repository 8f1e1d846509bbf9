//! Requests for huge pages, on Linux. With ordinary pages, each posting list that a query reads costs
//! a page-table walk, which takes longer than scanning it.

use std::ops::Range;

/// The size on x86-64, and on Arm with 4 KiB pages.
pub const HUGE_PAGE_BYTES: usize = 1 << 21;

#[derive(Clone, Copy)]
pub enum HugePageRequest {
    /// For memory that has not been written yet: `MADV_HUGEPAGE`.
    OnFirstWrite = 14,
    /// Copies the present pages now: `MADV_COLLAPSE`, since Linux 6.1.
    Immediately = 25,
}

/// Applies to the whole huge pages within `values`. The system may ignore it.
pub fn request_huge_pages<T>(values: &[T], request: HugePageRequest) {
    let Range { start, end } = values.as_ptr_range();
    let start = start
        .cast::<u8>()
        .map_addr(|address| address.next_multiple_of(HUGE_PAGE_BYTES));
    let length = end.addr().saturating_sub(start.addr()) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if length > 0 {
        advise(start, length, request);
    }
}

#[cfg(target_os = "linux")]
fn advise(start: *const u8, length: usize, request: HugePageRequest) {
    unsafe extern "C" {
        fn madvise(start: *const u8, length: usize, advice: i32) -> i32;
    }
    // SAFETY: neither request changes the contents or the validity of any memory.
    unsafe { madvise(start, length, request as i32) };
}

#[cfg(not(target_os = "linux"))]
fn advise(_start: *const u8, _length: usize, _request: HugePageRequest) {}
