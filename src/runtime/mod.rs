//! Threads, interruption, progress and seeds.

mod context;
mod huge_pages;
mod pool;
mod profile;
mod random;

pub use context::{Context, ProgressMonitor};
pub use huge_pages::{HUGE_PAGE_BYTES, HugePageRequest, request_huge_pages};
pub use profile::{ParallelRegion, record_parallel_regions};
pub use random::Random;
