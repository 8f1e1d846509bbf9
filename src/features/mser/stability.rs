//! Selects the local minima of the area variation along each branch of the component tree.

use std::collections::VecDeque;

use super::components::Components;
use super::moments::Moments;
use super::options::Options;

#[derive(Clone, Copy)]
pub struct Candidate {
    pub moments: Moments,
    pub variation: f32,
}

/// The branches of the component tree. A branch starts when its component becomes large, and ends
/// when it is merged into a larger one.
///
/// A merge at least doubles the area, so the last `delta` levels before it cannot be stable.
#[derive(Default)]
pub struct Branches {
    /// Oldest first.
    active: Vec<Branch>,
    /// The last `2 * delta` levels, stored per level instead of per branch for sequential access.
    history: VecDeque<Level>,
    recycled_level: Level,
}

struct Branch {
    component: u32,
    age: u32,
    last_variation: f32,
    /// Allocated lazily, because few branches have a candidate.
    minima: Option<Box<Minima>>,
}

/// The branches that were active at one level, oldest first.
#[derive(Default)]
struct Level {
    components_and_areas: Vec<(u32, u32)>,
    /// The moments of the branches at least `delta` levels old.
    moments: Vec<Moments>,
}

impl Level {
    /// Advances `cursor` to `component`, which is at or after it, and returns its area.
    #[inline(always)]
    fn seek(&self, component: u32, cursor: &mut usize) -> u32 {
        while self.components_and_areas[*cursor].0 != component {
            *cursor += 1;
        }
        self.components_and_areas[*cursor].1
    }
}

impl Branches {
    /// Updates every branch with its component at the next level.
    pub fn advance_level(
        &mut self,
        components: &mut Components,
        options: &Options,
        emit: &mut impl FnMut(Candidate),
    ) {
        let delta = usize::from(options.delta);
        self.active
            .extend(components.newly_large().map(|component| Branch {
                component,
                age: 0,
                last_variation: f32::INFINITY,
                minima: None,
            }));
        let mut current = std::mem::take(&mut self.recycled_level);
        current.components_and_areas.clear();
        current.moments.clear();
        let (history, mut first_cursor, mut middle_cursor) = (&self.history, 0, 0);
        self.active.retain_mut(|branch| {
            let Some(moments) = components.moments_if_root(branch.component) else {
                branch.finish(options, emit);
                return false;
            };
            let area = moments.area as u32;
            current.components_and_areas.push((branch.component, area));
            if branch.age as usize >= delta {
                current.moments.push(*moments);
            }
            if branch.age as usize >= 2 * delta {
                let first = history[0].seek(branch.component, &mut first_cursor);
                let middle = history[delta].seek(branch.component, &mut middle_cursor);
                let variation = (area - first) as f32 / middle as f32;
                let moments = &history[delta].moments[middle_cursor];
                branch.update_minima(moments, variation, options, emit);
            }
            branch.age += 1;
            true
        });
        self.history.push_back(current);
        if self.history.len() > 2 * delta {
            self.recycled_level = self.history.pop_front().unwrap_or_default();
        }
    }

    pub fn finish(mut self, options: &Options, emit: &mut impl FnMut(Candidate)) {
        for branch in &mut self.active {
            branch.finish(options, emit);
        }
    }
}

impl Branch {
    #[inline(always)]
    fn update_minima(
        &mut self,
        moments: &Moments,
        variation: f32,
        options: &Options,
        emit: &mut impl FnMut(Candidate),
    ) {
        if variation > self.last_variation {
            if let Some(minima) = &mut self.minima {
                minima.commit_local_minimum(options, emit);
            }
        } else if variation <= options.max_variation {
            let is_area_in_range =
                (options.min_area..=options.max_area).contains(&(moments.area as usize));
            if is_area_in_range || self.minima.is_some() {
                self.minima.get_or_insert_default().tentative =
                    is_area_in_range.then_some(Candidate {
                        moments: *moments,
                        variation,
                    });
            }
        }
        self.last_variation = variation;
    }

    fn finish(&mut self, options: &Options, emit: &mut impl FnMut(Candidate)) {
        if let Some(mut minima) = self.minima.take() {
            minima.commit_local_minimum(options, emit);
            minima.pending.into_iter().for_each(emit);
        }
    }
}

#[derive(Default)]
struct Minima {
    /// The previous level, if it is within the limits and the variation did not increase there.
    tentative: Option<Candidate>,
    /// The last local minimum, pending until no similar and more stable region can follow.
    pending: Option<Candidate>,
}

impl Minima {
    fn commit_local_minimum(&mut self, options: &Options, emit: &mut impl FnMut(Candidate)) {
        let Some(minimum) = self.tentative.take() else {
            return;
        };
        if let Some(pending) = self.pending {
            let growth = minimum.moments.area as f32 / pending.moments.area as f32 - 1.0;
            if growth >= options.min_diversity {
                emit(pending);
            } else if pending.variation <= minimum.variation {
                return;
            }
        }
        self.pending = Some(minimum);
    }
}
