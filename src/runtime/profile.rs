//! Records the parallel regions of a call, from which `benches/suites/serial_fraction.py` computes
//! its serial fraction on a machine with any number of cores.

use std::cell::{Cell, RefCell};
use std::panic::Location;

/// One call of `Context::for_each_with` that would use several threads. Times are in seconds.
pub struct ParallelRegion {
    pub caller: &'static Location<'static>,
    pub start: f64,
    pub task_ends: Vec<f64>,
}

struct Profile {
    read_clock: Box<dyn Fn() -> f64>,
    regions: Vec<ParallelRegion>,
}

thread_local! {
    static SIMULATED_CORE_COUNT: Cell<Option<usize>> = const { Cell::new(None) };
    /// Also `None` inside a region, so that nested regions are part of its tasks.
    static PROFILE: RefCell<Option<Profile>> = const { RefCell::new(None) };
}

/// Runs `job`, whose work is divided as for `core_count` cores but stays on this thread.
pub fn record_parallel_regions(
    core_count: usize,
    read_clock: Box<dyn Fn() -> f64>,
    job: impl FnOnce(),
) -> Vec<ParallelRegion> {
    let regions = Vec::new();
    SIMULATED_CORE_COUNT.set(Some(core_count));
    PROFILE.set(Some(Profile {
        read_clock,
        regions,
    }));
    job();
    SIMULATED_CORE_COUNT.set(None);
    PROFILE.take().map_or(Vec::new(), |profile| profile.regions)
}

/// `None` outside [`record_parallel_regions`].
pub(super) fn get_simulated_core_count() -> Option<usize> {
    SIMULATED_CORE_COUNT.get()
}

/// Runs `work`, which calls its argument at the end of each task.
pub(super) fn record_region(caller: &'static Location<'static>, work: &dyn Fn(&mut dyn FnMut())) {
    let Some(mut profile) = PROFILE.take() else {
        return work(&mut || ());
    };
    let (start, mut task_ends) = ((profile.read_clock)(), Vec::new());
    work(&mut || task_ends.push((profile.read_clock)()));
    profile.regions.push(ParallelRegion {
        caller,
        start,
        task_ends,
    });
    PROFILE.set(Some(profile));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Context;

    #[test]
    fn record_parallel_regions_omits_serial_and_nested_regions() {
        let context = Context::new(None);
        let regions = record_parallel_regions(64, Box::new(|| 0.0), || {
            assert_eq!(context.thread_count(), 64);
            context.serial().map(3, Ok).unwrap();
            context.map(5, |_| context.map(7, Ok)).unwrap();
        });
        assert_eq!(regions.len(), 1);
        assert_eq!(regions[0].task_ends.len(), 5);
        assert_eq!(get_simulated_core_count(), None);
    }
}
