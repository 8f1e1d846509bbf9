//! The private thread pool, and scoped tasks that its workers may join.

use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

/// The variables that set the default thread count. The more specific one comes first, so that a
/// program can limit its OpenMP libraries alone.
const THREAD_COUNT_VARIABLES: [&str; 2] = ["RAYON_NUM_THREADS", "OMP_NUM_THREADS"];

struct Pool {
    process_id: u32,
    /// Enough for a call without `threads`, so that a limited process starts no thread per core.
    default_workers: Workers,
    /// For a call that requests more than the default.
    all_workers: Workers,
}

/// Threads that start on first use.
struct Workers {
    /// With the calling thread.
    thread_count: usize,
    threads: OnceLock<Option<rayon::ThreadPool>>,
}

impl Workers {
    fn new(thread_count: usize) -> Self {
        Self {
            thread_count,
            threads: OnceLock::new(),
        }
    }

    /// `None` if the system refuses to start them.
    fn get_or_start(&self) -> Option<&rayon::ThreadPool> {
        let start = || {
            rayon::ThreadPoolBuilder::new()
                .num_threads((self.thread_count - 1).max(1))
                .thread_name(|index| format!("fastransac-{index}"))
                .build()
                .ok()
        };
        self.threads.get_or_init(start).as_ref()
    }
}

/// OpenMP's value is a list with one positive integer per nesting level, of which the first is the
/// outermost. Anything else counts as unset, as 0 does for rayon.
fn parse_thread_count(value: &str) -> Option<usize> {
    let count = value.split(',').next()?.trim().parse().ok()?;
    (count > 0).then_some(count)
}

/// This process's pool. A forked child has none of its parent's threads and may have inherited a
/// held lock, so it leaks the old pool, which it detects through an atomic.
fn get_pool() -> &'static Pool {
    static CURRENT: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());
    let process_id = std::process::id();
    loop {
        let current = CURRENT.load(Ordering::Acquire);
        // SAFETY: the pointer is null or comes from a box that is never freed.
        if let Some(pool) = unsafe { current.as_ref() }
            && pool.process_id == process_id
        {
            return pool;
        }
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        let default_count = (THREAD_COUNT_VARIABLES.iter())
            .find_map(|name| parse_thread_count(&std::env::var(name).ok()?))
            .map_or(core_count, |count| count.min(core_count));
        let new_pool = Box::into_raw(Box::new(Pool {
            process_id,
            default_workers: Workers::new(default_count),
            all_workers: Workers::new(core_count),
        }));
        let _ = CURRENT.compare_exchange(current, new_pool, Ordering::AcqRel, Ordering::Acquire);
    }
}

/// `requested`, or else the environment's count, limited to the cores that the process may use.
pub fn choose_thread_count(requested: Option<usize>) -> usize {
    let pool = get_pool();
    requested.map_or(pool.default_workers.thread_count, |count| {
        count.min(pool.all_workers.thread_count)
    })
}

const CLOSED: usize = 1 << (usize::BITS - 1);

/// A borrowed closure whose lifetime is erased, so that pool workers can hold it.
struct ScopedTask {
    /// Valid until `state` equals `CLOSED`; dangling afterwards, hence a raw pointer.
    work: *const (dyn Fn() + Sync),
    /// The number of workers inside `work`, and the `CLOSED` bit once no more may enter.
    state: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `work` points to a `Sync` closure, and the other fields are `Send` and `Sync`.
unsafe impl Send for ScopedTask {}
// SAFETY: as for `Send`.
unsafe impl Sync for ScopedTask {}

impl ScopedTask {
    fn run_catching_panic(&self, work: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            *self.panic.lock().unwrap() = Some(panic);
        }
    }

    fn run_on_worker(&self) {
        let enter = |state| (state & CLOSED == 0).then_some(state + 1);
        if (self.state)
            .try_update(Ordering::Acquire, Ordering::Relaxed, enter)
            .is_ok()
        {
            // SAFETY: this worker is counted in `state`, so the `Scope` that borrows the closure
            // has not finished dropping.
            self.run_catching_panic(unsafe { &*self.work });
            self.state.fetch_sub(1, Ordering::Release);
        }
    }
}

/// Holds the borrow of a task's closure. Dropping it closes the task and waits for its workers.
struct Scope<'work, F: Fn()> {
    task: Arc<ScopedTask>,
    on_idle: F,
    borrow: PhantomData<&'work (dyn Fn() + Sync)>,
}

impl<'work, F: Fn()> Scope<'work, F> {
    /// # Safety
    ///
    /// The result must be dropped, not leaked: only `drop` stops workers from calling `work` after
    /// `'work` has ended.
    unsafe fn new(work: &'work (dyn Fn() + Sync), on_idle: F) -> Self {
        // SAFETY: only the lifetime bound of the pointer changes.
        let work = unsafe {
            std::mem::transmute::<*const (dyn Fn() + Sync + 'work), *const (dyn Fn() + Sync)>(work)
        };
        Self {
            task: Arc::new(ScopedTask {
                work,
                state: AtomicUsize::new(0),
                panic: Mutex::new(None),
            }),
            on_idle,
            borrow: PhantomData,
        }
    }
}

impl<F: Fn()> Drop for Scope<'_, F> {
    fn drop(&mut self) {
        self.task.state.fetch_or(CLOSED, Ordering::AcqRel);
        let started = Instant::now();
        while self.task.state.load(Ordering::Acquire) != CLOSED {
            if started.elapsed() < Duration::from_millis(2) {
                std::thread::yield_now();
            } else {
                self.task.run_catching_panic(&self.on_idle);
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }
}

/// Polls for the next task for 1 ms. Callers alternate short serial and parallel steps, and waking
/// a thread takes longer than either.
fn spin_wait() {
    thread_local!(static IS_SPINNING: Cell<bool> = const { Cell::new(false) });
    if IS_SPINNING.replace(true) {
        return;
    }
    let mut idle_since = Instant::now();
    while idle_since.elapsed() < Duration::from_millis(1) {
        match rayon::yield_now() {
            Some(rayon::Yield::Executed) => idle_since = Instant::now(),
            _ => std::thread::yield_now(),
        }
    }
    IS_SPINNING.set(false);
}

/// Runs `work` on this thread and on up to `worker_count` idle workers, and calls `on_idle` while
/// waiting for them.
///
/// Unlike a rayon scope, this never waits for a worker that has not started: one may be asleep,
/// or busy with another caller's job for minutes.
pub fn run_scoped(worker_count: usize, work: &(dyn Fn() + Sync), on_idle: impl Fn()) {
    let pool = get_pool();
    let workers = match worker_count < pool.default_workers.thread_count {
        true => &pool.default_workers,
        false => &pool.all_workers,
    };
    let Some(workers) = workers.get_or_start() else {
        return work();
    };
    // SAFETY: `scope` is a local that is dropped below, or by unwinding.
    let scope = unsafe { Scope::new(work, on_idle) };
    let task = Arc::clone(&scope.task);
    for _ in 0..worker_count {
        let task = Arc::clone(&task);
        workers.spawn(move || {
            task.run_on_worker();
            spin_wait();
        });
    }
    task.run_catching_panic(work);
    drop(scope);
    if let Some(panic) = task.panic.lock().unwrap().take() {
        resume_unwind(panic);
    }
}
