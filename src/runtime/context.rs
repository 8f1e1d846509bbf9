//! What a long computation needs from its caller: threads, an instruction set, a way to stop.

use std::panic::Location;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::ThreadId;
use std::time::Instant;

use super::{pool, profile};
use crate::error::{Error, Result};
use crate::simd::{self, Level};

const REPORT_INTERVAL_MS: u64 = 100;

/// Reports progress on the thread that made it, and lets that thread stop the work.
pub struct ProgressMonitor<'a> {
    /// Takes the units of work done so far; returns whether to go on.
    report: &'a (dyn Fn(u64) -> bool + Sync),
    owner: ThreadId,
    started: Instant,
    reported_at_ms: AtomicU64,
    done: AtomicU64,
    stopped: AtomicBool,
}

impl<'a> ProgressMonitor<'a> {
    pub fn new(report: &'a (dyn Fn(u64) -> bool + Sync)) -> Self {
        Self {
            report,
            owner: std::thread::current().id(),
            started: Instant::now(),
            reported_at_ms: AtomicU64::new(0),
            done: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
        }
    }

    pub fn completed_units(&self) -> u64 {
        self.done.load(Relaxed)
    }

    fn should_stop(&self) -> bool {
        let now = self.started.elapsed().as_millis() as u64;
        if now >= self.reported_at_ms.load(Relaxed) + REPORT_INTERVAL_MS
            && std::thread::current().id() == self.owner
            && !self.stopped.load(Relaxed)
        {
            self.reported_at_ms.store(now, Relaxed);
            self.stopped
                .store(!(self.report)(self.completed_units()), Relaxed);
        }
        self.stopped.load(Relaxed)
    }
}

/// Split work into tasks by the data alone and merge them in order: then the thread count cannot
/// change a result.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// `None` is the environment's count, or every core that the process may use.
    threads: Option<usize>,
    level: Level,
    monitor: Option<&'a ProgressMonitor<'a>>,
}

impl<'a> Context<'a> {
    pub fn new(threads: Option<usize>) -> Self {
        Self {
            threads,
            level: simd::select_level().1,
            monitor: None,
        }
    }

    /// One context per instruction set of this machine, for testing kernels.
    #[cfg(test)]
    pub fn for_every_simd_level() -> impl Iterator<Item = Self> {
        simd::list_available_levels()
            .into_iter()
            .map(|(_, level)| Self {
                level,
                ..Self::new(None)
            })
    }

    pub fn with_monitor(self, monitor: &'a ProgressMonitor<'a>) -> Self {
        Self {
            monitor: Some(monitor),
            ..self
        }
    }

    /// The same context on the current thread alone: for small jobs, and for work inside a task.
    pub fn serial(&self) -> Self {
        Self {
            threads: Some(1),
            ..*self
        }
    }

    pub fn serial_if(&self, is_small: bool) -> Self {
        if is_small { self.serial() } else { *self }
    }

    pub fn level(&self) -> Level {
        self.level
    }

    pub fn thread_count(&self) -> usize {
        match self.threads {
            Some(0 | 1) => 1,
            requested => match profile::get_simulated_core_count() {
                Some(core_count) => requested.map_or(core_count, |count| count.min(core_count)),
                None => pool::choose_thread_count(requested),
            },
        }
    }

    /// Fails once the caller has requested to stop. Costs about 30 ns; call it every few milliseconds.
    pub fn check_cancelled(&self) -> Result<()> {
        match self.monitor {
            Some(monitor) if monitor.should_stop() => Err(Error::Interrupted),
            _ => Ok(()),
        }
    }

    /// Adds to the work done, for a progress bar.
    pub fn add_progress(&self, units: usize) {
        if let Some(monitor) = self.monitor {
            monitor.done.fetch_add(units as u64, Relaxed);
        }
    }

    /// Runs `task` on each item, with one `scratch()` per thread. Checks for a stop between items,
    /// and fails with the error of the first item that failed.
    #[track_caller]
    pub fn for_each_with<I, Scratch>(
        &self,
        items: I,
        scratch: impl Fn() -> Scratch + Sync,
        task: impl Fn(&mut Scratch, I::Item) -> Result<()> + Sync,
    ) -> Result<()>
    where
        I: IntoIterator<IntoIter: Send>,
    {
        let items = items.into_iter();
        let max_item_count = items.size_hint().1.unwrap_or(usize::MAX);
        let threads = self
            .serial_if(max_item_count < 2)
            .thread_count()
            .min(max_item_count);
        let queue = Mutex::new((items.enumerate(), None::<(usize, Error)>));
        let next = || match &mut *queue.lock().unwrap() {
            (items, None) => items.next(),
            _ => None,
        };
        let work = |on_task_end: &mut dyn FnMut()| {
            let mut thread_scratch = None;
            while let Some((index, item)) = next() {
                let thread_scratch = thread_scratch.get_or_insert_with(&scratch);
                if let Err(error) = self
                    .check_cancelled()
                    .and_then(|()| task(thread_scratch, item))
                {
                    let failure = &mut queue.lock().unwrap().1;
                    if failure.as_ref().is_none_or(|(first, _)| index < *first) {
                        *failure = Some((index, error));
                    }
                }
                on_task_end();
            }
        };
        if threads <= 1 {
            work(&mut || ());
        } else if profile::get_simulated_core_count().is_some() {
            profile::record_region(Location::caller(), &work);
        } else {
            let on_idle = || drop(self.check_cancelled());
            pool::run_scoped(threads - 1, &|| work(&mut || ()), on_idle);
        }
        match queue.into_inner().unwrap().1 {
            Some((_, error)) => Err(error),
            None => Ok(()),
        }
    }

    /// [`Self::for_each_with`] without scratch. Items are often `chunks_mut` of an output.
    #[track_caller]
    pub fn for_each<I>(&self, items: I, task: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
    where
        I: IntoIterator<IntoIter: Send>,
    {
        self.for_each_with(items, || (), |(), item| task(item))
    }

    /// `task(0)`, ..., `task(count - 1)`, in that order whichever thread ran them.
    #[track_caller]
    pub fn map<T: Send>(
        &self,
        count: usize,
        task: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut results: Vec<Option<T>> = (0..count).map(|_| None).collect();
        self.for_each(results.iter_mut().enumerate(), |(index, slot)| {
            *slot = Some(task(index)?);
            Ok(())
        })?;
        Ok(results.into_iter().flatten().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_returns_results_in_index_order() {
        let squares = Context::new(None).map(5000, |index| Ok(index * index));
        assert!(squares.unwrap().into_iter().eq((0..5000).map(|i| i * i)));
    }

    #[test]
    fn for_each_returns_error_of_lowest_index() {
        let result = Context::new(None).for_each(0..1000, |index| match index {
            ..500 => Ok(()),
            _ => Err(Error::Invalid(index.to_string())),
        });
        assert_eq!(result.unwrap_err().to_string(), "500");
    }

    #[test]
    fn for_each_stops_when_monitor_cancels() {
        let monitor = ProgressMonitor::new(&|_| false);
        let context = Context::new(None).with_monitor(&monitor);
        let result = context.for_each(0u64.., |_| Ok(()));
        assert!(matches!(result, Err(Error::Interrupted)));
    }
}
