//! The verified blocks of one array of a file, kept at their offsets so that ranges are contiguous.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::Result;
use crate::runtime::{HUGE_PAGE_BYTES, HugePageRequest, request_huge_pages};

/// The number of bytes per checksum, and per read of a file.
pub const BLOCK_BYTES: usize = 1 << 14;

pub struct BlockCache {
    byte_count: usize,
    /// `u64` for its alignment. The operating system commits each page when it is first written.
    storage: OnceLock<Box<[UnsafeCell<u64>]>>,
    is_cached: Vec<AtomicBool>,
    was_requested: Vec<AtomicBool>,
    write_lock: Mutex<()>,
}

// SAFETY: a block is written only under `write_lock` while its `is_cached` is false, and is read
// only after `is_cached` became true, which is final.
unsafe impl Sync for BlockCache {}

/// The blocks that overlap a range of bytes.
#[inline]
pub fn get_block_range(bytes: &Range<usize>) -> Range<usize> {
    bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES)
}

impl BlockCache {
    pub fn new(byte_count: usize) -> Self {
        let make_flags = || get_block_range(&(0..byte_count)).map(|_| false.into());
        Self {
            byte_count,
            storage: OnceLock::new(),
            is_cached: make_flags().collect(),
            was_requested: make_flags().collect(),
            write_lock: Mutex::new(()),
        }
    }

    pub fn get_byte_range(&self, block: usize) -> Range<usize> {
        block * BLOCK_BYTES..self.byte_count.min((block + 1) * BLOCK_BYTES)
    }

    /// `None` unless `bytes` is in bounds and all its blocks are cached.
    #[inline]
    pub fn get(&self, bytes: Range<usize>) -> Option<&[u8]> {
        let flags = self.is_cached.get(get_block_range(&bytes))?;
        let is_in_bounds = bytes.start <= bytes.end && bytes.end <= self.byte_count;
        if !is_in_bounds || !flags.iter().all(|flag| flag.load(Acquire)) {
            return None;
        }
        let start = self.storage.get()?.as_ptr().cast::<u8>();
        // SAFETY: the range is within `storage`, and cached blocks are never written again.
        Some(unsafe { std::slice::from_raw_parts(start.add(bytes.start), bytes.len()) })
    }

    /// Caches `block` as `fill` writes it, unless it is cached already or `fill` fails.
    pub fn insert(&self, block: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        let lock = self.write_lock.lock();
        let _guard = lock.unwrap_or_else(PoisonError::into_inner);
        if self.is_cached[block].load(Acquire) {
            return Ok(());
        }
        let storage = self.storage.get_or_init(|| {
            // SAFETY: zero is a valid `u64`.
            unsafe { Box::new_zeroed_slice(self.byte_count.div_ceil(8)).assume_init() }
        });
        let start = UnsafeCell::raw_get(storage.as_ptr()).cast::<u8>();
        let bytes = self.get_byte_range(block);
        // SAFETY: the range is within `storage`. No reference to a block that is not cached exists,
        // and the lock excludes other writers.
        fill(unsafe { std::slice::from_raw_parts_mut(start.add(bytes.start), bytes.len()) })?;
        self.is_cached[block].store(true, Release);
        self.collapse_if_dense(storage, bytes.start);
        Ok(())
    }

    /// Moves the memory around byte `offset` to a huge page once most of it is cached. Doing so from
    /// the start would commit the memory of an index of which little is read.
    fn collapse_if_dense(&self, storage: &[UnsafeCell<u64>], offset: usize) {
        const MIN_CACHED_BLOCKS: usize = HUGE_PAGE_BYTES / BLOCK_BYTES * 3 / 4;
        let page_offset = (storage.as_ptr().addr() + offset) % HUGE_PAGE_BYTES;
        let Some(start) = offset.checked_sub(page_offset) else {
            return;
        };
        let end = start + HUGE_PAGE_BYTES;
        // The blocks that start on the page, so that the count takes each value once.
        let flags = self
            .is_cached
            .get(start.div_ceil(BLOCK_BYTES)..end.div_ceil(BLOCK_BYTES));
        if let Some((flags, page)) = flags.zip(storage.get(start / 8..end / 8))
            && flags.iter().filter(|flag| flag.load(Relaxed)).count() == MIN_CACHED_BLOCKS
        {
            request_huge_pages(page, HugePageRequest::Immediately);
        }
    }

    /// Records a request for `blocks`, and returns whether to cache them: from the second request
    /// on, so that a single query allocates little, and only while memory is available.
    pub fn should_admit(&self, blocks: Range<usize>) -> bool {
        let flags = self.was_requested[blocks].iter();
        let new_count = flags.filter(|flag| !flag.swap(true, Relaxed)).count();
        new_count == 0 && is_memory_available()
    }
}

/// Cached blocks cannot be reclaimed, so this check is what lets an index exceed the memory, in any
/// number of processes. Memory that cannot be measured is taken to be available.
fn is_memory_available() -> bool {
    /// About 16 MiB of blocks.
    const CALLS_PER_MEASUREMENT: usize = 1024;
    static CALL_COUNT: AtomicUsize = AtomicUsize::new(0);
    static IS_AVAILABLE: AtomicBool = AtomicBool::new(true);
    let call_count = CALL_COUNT.fetch_add(1, Relaxed);
    if call_count.is_multiple_of(CALLS_PER_MEASUREMENT) {
        let is_available = measure_available_fraction().is_none_or(|fraction| fraction >= 0.25);
        IS_AVAILABLE.store(is_available, Relaxed);
    }
    IS_AVAILABLE.load(Relaxed)
}

/// The available fraction of the machine's memory, or of the process's cgroup limit if that is less.
fn measure_available_fraction() -> Option<f64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    let mut fraction = system.available_memory() as f64 / system.total_memory() as f64;
    if cfg!(target_os = "linux") {
        let fields = ProcessRefreshKind::nothing().without_tasks();
        let _ = system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, fields);
        if let Some(limits) = system.process(pid).and_then(|own| own.cgroup_limits()) {
            fraction = fraction.min(1.0 - limits.rss as f64 / limits.total_memory as f64);
        }
    }
    fraction.is_finite().then_some(fraction)
}
