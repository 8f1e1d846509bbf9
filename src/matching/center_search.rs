//! The exact nearest center of each row, over the iterations of k-means. A lower bound on each
//! row's distance to each center avoids most distances (Elkan 2003).
//!
//! Unlike in the paper, the bounds are 16-bit integers on the distances of 16-bit codes, and the
//! distances between centers, which prune little in many dimensions, are not used. A row whose
//! nearest codes are within the quantization error of each other gets exact distances.

use fearless_simd::{f32x4, i32x4, u16x16};

use super::code_distances::{CodePanel, GROUP_SIZE, PANEL_WIDTH, compute_group_distances};
use super::descriptors::{DescriptorData, Descriptors};
use super::distance::compute_pair_costs;
use super::packing::Packing;
use super::quantizer::{Codes, ScalarQuantizer};
use crate::error::Result;
use crate::image::Buffer;
use crate::runtime::Context;
use crate::simd::*;

/// One bit for each center.
type CenterSet = u128;
/// With a greater fraction of the centers as competitors, all distances are computed at once.
const MAX_SPARSE_FRACTION: f32 = 0.25;
/// A row's bounds are padded to a multiple of this.
const BOUND_LANES: usize = PANEL_WIDTH;
const ROWS_PER_TASK: usize = 256;

pub struct CenterSearch<'a> {
    set: &'a Descriptors<'a>,
    quantizer: ScalarQuantizer,
    codes: Codes,
    /// The codes of the previous iteration's centers.
    center_codes: Option<Codes>,
    /// Row-major; in grid steps, like all bounds here.
    lower_bounds: Buffer<u16>,
    /// On each row's distance to the center of its label.
    upper_bounds: Vec<u16>,
    labels: Vec<u32>,
}

/// What the tasks of one iteration share.
struct Iteration<'a> {
    set: &'a Descriptors<'a>,
    codes: &'a Codes,
    centers: &'a Descriptors<'a>,
    center_codes: &'a Codes,
    panel: CodePanel,
    /// How far each center moved, at most. `None` in the first iteration.
    drifts: Option<Vec<u16>>,
    /// The sum of the largest rounding errors of a row and a center.
    rounding: f32,
}

/// Consecutive rows of the arrays of [`CenterSearch`].
struct RowStates<'a> {
    first_row: usize,
    lower_bounds: &'a mut [u16],
    upper_bounds: &'a mut [u16],
    labels: &'a mut [u32],
}

impl<'a> CenterSearch<'a> {
    /// For `k` centers and finite rows. `None` where [`super::Search`] is faster, or where the
    /// bounds would take more memory than the codes.
    pub fn new(context: &Context, set: &'a Descriptors<'a>, k: usize) -> Result<Option<Self>> {
        let bound_count = k.next_multiple_of(BOUND_LANES);
        let is_suitable = !matches!(set.data, DescriptorData::Bits(_))
            && bound_count <= set.dimension.min(CenterSet::BITS as usize);
        let quantizer = is_suitable
            .then(|| ScalarQuantizer::fit_packing(context.level(), &[set], Packing::Int16));
        let Some(quantizer) = quantizer.flatten() else {
            return Ok(None);
        };
        Ok(Some(Self {
            set,
            codes: quantizer.encode(context, set)?,
            quantizer,
            center_codes: None,
            lower_bounds: Buffer::new(set.row_count * bound_count),
            upper_bounds: vec![0; set.row_count],
            labels: vec![0; set.row_count],
        }))
    }

    /// Each row's nearest of the `k` `centers`; ties go to the lower index. Reports one unit of
    /// progress per row.
    pub fn find_labels(&mut self, context: &Context, centers: &Descriptors) -> Result<&[u32]> {
        let center_codes = self.quantizer.encode(context, centers)?;
        let bound_count = self.lower_bounds.len() / self.labels.len();
        let drifts = self.center_codes.as_ref().map(|previous| {
            let mut drifts = vec![0; bound_count];
            for (center, drift) in drifts[..centers.row_count].iter_mut().enumerate() {
                let distance =
                    compute_distance(context.level(), (previous, center), (&center_codes, center));
                *drift = distance + u16::from(distance > 0);
            }
            drifts
        });
        let iteration = Iteration {
            set: self.set,
            codes: &self.codes,
            centers,
            center_codes: &center_codes,
            panel: CodePanel::new(&center_codes, 0..centers.row_count),
            drifts,
            rounding: get_rounding_error(&self.codes) + get_rounding_error(&center_codes),
        };
        let tasks = (self.lower_bounds.chunks_mut(ROWS_PER_TASK * bound_count))
            .zip(self.upper_bounds.chunks_mut(ROWS_PER_TASK))
            .zip(self.labels.chunks_mut(ROWS_PER_TASK))
            .enumerate();
        context.for_each(tasks, |(task, ((lower_bounds, upper_bounds), labels))| {
            context.add_progress(labels.len());
            let states = RowStates {
                first_row: task * ROWS_PER_TASK,
                lower_bounds,
                upper_bounds,
                labels,
            };
            dispatch!(context.level(), simd => match bound_count {
                16 => update_labels::<_, 16>(simd, &iteration, states),
                32 => update_labels::<_, 32>(simd, &iteration, states),
                48 => update_labels::<_, 48>(simd, &iteration, states),
                64 => update_labels::<_, 64>(simd, &iteration, states),
                _ => update_labels::<_, 0>(simd, &iteration, states),
            });
            Ok(())
        })?;
        self.center_codes = Some(center_codes);
        Ok(&self.labels)
    }

    pub fn get_codes(&self) -> &Codes {
        &self.codes
    }

    pub fn make_sample_filter(&self, sample: &[u32]) -> SampleFilter<'_> {
        SampleFilter {
            codes: &self.codes,
            panel: CodePanel::new(&self.codes, sample.iter().map(|&row| row as usize)),
            limits: vec![u16::MAX - 1; sample.len().next_multiple_of(BOUND_LANES)],
        }
    }
}

/// For k-means++: finds the rows of a sample to which a new center may be nearer than any so far.
pub struct SampleFilter<'a> {
    codes: &'a Codes,
    panel: CodePanel,
    /// The largest distance of codes that is consistent with each row's cost.
    limits: Vec<u16>,
}

impl SampleFilter<'_> {
    /// Sets the cost between the sample's row `index` and its nearest center.
    pub fn set_cost(&mut self, index: usize, cost: f64) {
        let steps_per_unit =
            (self.codes.errors.as_ref()).map_or(1.0, |errors| errors.steps_per_unit);
        let steps = cost.sqrt() * steps_per_unit + 2.0 * f64::from(get_rounding_error(self.codes));
        self.limits[index] = ((steps + 0.01) as u16).min(u16::MAX - 1);
    }

    /// For each of the rows `centers`, indices into the sample.
    pub fn select_rows(&self, level: Level, centers: &[u32]) -> Vec<Vec<usize>> {
        dispatch!(level, simd => select_sample_rows(simd, self, centers))
    }
}

#[simd]
fn select_sample_rows<S: Simd>(simd: S, filter: &SampleFilter, centers: &[u32]) -> Vec<Vec<usize>> {
    /// These rows stay in the first-level cache from one center to the next.
    const TILE_ROWS: usize = 4 * BOUND_LANES;
    let (mut selections, mut distances) = (vec![Vec::new(); centers.len()], [0; TILE_ROWS]);
    for (limits, first) in filter
        .limits
        .chunks(TILE_ROWS)
        .zip((0..).step_by(TILE_ROWS))
    {
        let distances = &mut distances[..limits.len()];
        for (selection, &center) in selections.iter_mut().zip(centers) {
            filter
                .panel
                .compute_distances(simd, (filter.codes, center as usize), first, distances);
            let mut bits = 0;
            for start in (0..limits.len()).step_by(BOUND_LANES) {
                let limits = u16x16::from_slice(simd, &limits[start..][..BOUND_LANES]);
                let distances = u16x16::from_slice(simd, &distances[start..][..BOUND_LANES]);
                bits |= distances.simd_le(limits).to_bitmask() << start;
            }
            while bits != 0 {
                selection.push(first + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }
    selections
}

/// One distance of [`to_distances`].
fn compute_distance(level: Level, a: (&Codes, usize), b: (&Codes, usize)) -> u16 {
    dispatch!(level, simd => to_distances(compute_group_distances(simd, a.0, a.1, b.0, [b.1 as u32; GROUP_SIZE]))[0] as u16)
}

fn get_rounding_error(codes: &Codes) -> f32 {
    codes.errors.as_ref().map_or(0.0, |errors| errors.rounding)
}

#[inline(always)]
fn get_total_error(codes: &Codes, row: usize) -> f32 {
    (codes.errors.as_ref()).map_or(0.0, |errors| errors.total[row])
}

/// The Euclidean distances, rounded down; but one within 0.01 of the next integer may be rounded up.
#[inline(always)]
fn to_distances<S: Simd>(code_distances: i32x4<S>) -> i32x4<S> {
    code_distances.to_float::<f32x4<S>>().sqrt().to_int()
}

impl Iteration<'_> {
    /// The largest lower bound of a center that may be as near to `row` as one with this
    /// quantization error and `upper_bound`.
    #[inline(always)]
    fn compute_limit(&self, row: usize, center_error: f32, upper_bound: u16) -> u16 {
        // Clipping never increases a distance, so only the upper bound needs its error.
        let error = get_total_error(self.codes, row) + center_error;
        let margin = (error + self.rounding + 1.01).min(65535.0) as u16;
        upper_bound.saturating_add(margin).min(u16::MAX - 1)
    }

    /// The centers other than `label` that may be as near to `row` as it is.
    #[inline(always)]
    fn find_competitors<S: Simd>(
        &self,
        simd: S,
        row: usize,
        label: usize,
        lower_bounds: &[u16],
        upper_bound: u16,
    ) -> CenterSet {
        let limit = self.compute_limit(row, get_total_error(self.center_codes, label), upper_bound);
        find_within_limit(simd, lower_bounds, limit) & !(1 << label)
    }
}

#[inline(always)]
fn find_minimum<S: Simd>(simd: S, bounds: &[u16]) -> u16 {
    let mut minima = u16x16::splat(simd, u16::MAX);
    for bounds in bounds.as_chunks::<BOUND_LANES>().0 {
        minima = minima.min(u16x16::from_slice(simd, bounds));
    }
    minima.reduce_min()
}

#[inline(always)]
fn find_within_limit<S: Simd>(simd: S, bounds: &[u16], limit: u16) -> CenterSet {
    let mut centers: CenterSet = 0;
    for bounds in bounds.as_chunks::<BOUND_LANES>().0.iter().rev() {
        let is_within_limit = u16x16::from_slice(simd, bounds).simd_le(limit);
        centers = centers << BOUND_LANES | CenterSet::from(is_within_limit.to_bitmask());
    }
    centers
}

/// Removes and returns the lowest of `centers`, or `default` if there is none.
#[inline(always)]
fn pop_center(centers: &mut CenterSet, default: usize) -> usize {
    let center = centers.trailing_zeros() as usize;
    let center = std::hint::select_unpredictable(*centers == 0, default, center);
    *centers &= centers.wrapping_sub(1);
    center
}

/// A nonzero `BOUND_COUNT` is the number of bounds per row, so that the loops over them unroll.
#[simd]
fn update_labels<S: Simd, const BOUND_COUNT: usize>(
    simd: S,
    iteration: &Iteration,
    states: RowStates,
) {
    let (codes, center_codes) = (iteration.codes, iteration.center_codes);
    let bound_count = match BOUND_COUNT {
        0 => states.lower_bounds.len() / states.labels.len(),
        _ => BOUND_COUNT,
    };
    // Each step lists the rows for the next one without a branch.
    let (mut contested, mut count) = ([(0, 0); ROWS_PER_TASK], 0);
    for (offset, bounds) in states
        .lower_bounds
        .chunks_exact_mut(bound_count)
        .enumerate()
    {
        let Some(drifts) = &iteration.drifts else {
            // All distances are computed, which also sets the padding to `u16::MAX`.
            (contested[count], count) = ((offset, CenterSet::MAX), count + 1);
            continue;
        };
        let drifts = &drifts[..bound_count];
        for (bounds, drifts) in bounds
            .as_chunks_mut::<BOUND_LANES>()
            .0
            .iter_mut()
            .zip(drifts.as_chunks::<BOUND_LANES>().0)
        {
            let drifts = u16x16::from_slice(simd, drifts);
            (u16x16::from_slice(simd, bounds).saturating_sub(drifts)).store_slice(bounds);
        }
        let (row, label) = (states.first_row + offset, states.labels[offset] as usize);
        let upper_bound = &mut states.upper_bounds[offset];
        *upper_bound = upper_bound.saturating_add(drifts[label]);
        let competitors = iteration.find_competitors(simd, row, label, bounds, *upper_bound);
        contested[count] = (offset, competitors);
        count += usize::from(competitors != 0);
    }
    let max_sparse_count = (MAX_SPARSE_FRACTION * iteration.centers.row_count as f32) as u32;
    let mut groups = Vec::with_capacity(2 * count);
    // With this mask the compiler can compute with one word instead of two.
    let all_centers = CenterSet::MAX >> (CenterSet::BITS as usize - bound_count);
    for &(offset, competitors) in &contested[..count] {
        let competitors = competitors & all_centers;
        let (row, label) = (states.first_row + offset, states.labels[offset] as usize);
        if competitors.count_ones() > max_sparse_count || states.upper_bounds[offset] == u16::MAX {
            let bounds = &mut states.lower_bounds[offset * bound_count..][..bound_count];
            iteration
                .panel
                .compute_distances(simd, (codes, row), 0, bounds);
            continue;
        }
        prefetch(codes.get_row(row), 0);
        let (mut remaining, mut group) = (competitors, [label as u32; GROUP_SIZE]);
        for center in &mut group[1..] {
            *center = pop_center(&mut remaining, label) as u32;
        }
        groups.push((offset, group));
        while remaining != 0 {
            groups.push((
                offset,
                std::array::from_fn(|_| pop_center(&mut remaining, label) as u32),
            ));
        }
    }
    // Separate loops have shorter dependency chains, so that more rows overlap in the processor.
    let mut distances = vec![i32x4::splat(simd, 0); groups.len()];
    for (distances, &(offset, group)) in distances.iter_mut().zip(&groups) {
        *distances =
            compute_group_distances(simd, codes, states.first_row + offset, center_codes, group);
    }
    for distances in &mut distances {
        *distances = to_distances(*distances);
    }
    for (distances, (offset, group)) in distances.iter().zip(groups) {
        let bounds = &mut states.lower_bounds[offset * bound_count..][..bound_count];
        for (center, &distance) in group.into_iter().zip(distances.as_slice()) {
            bounds[center as usize] = distance as u16;
        }
    }
    for &(offset, _) in &contested[..count] {
        let bounds = &states.lower_bounds[offset * bound_count..][..bound_count];
        // The bound of any center that was not a competitor exceeds that of the previous label.
        states.upper_bounds[offset] = find_minimum(simd, bounds) + 1;
    }
    let (mut pairs, mut costs) = (Vec::new(), Vec::new());
    for &(offset, _) in &contested[..count] {
        let bounds = &states.lower_bounds[offset * bound_count..][..bound_count];
        let (row, upper_bound) = (states.first_row + offset, states.upper_bounds[offset]);
        // Nearly always, one unclipped center is within the limit of such centers.
        let limit = iteration.compute_limit(row, get_rounding_error(center_codes), upper_bound);
        let candidates = find_within_limit(simd, bounds, limit);
        let label = candidates.trailing_zeros() as usize;
        if candidates.is_power_of_two() && center_codes.is_unclipped(label) {
            states.labels[offset] = label as u32;
            continue;
        }
        let label = find_within_limit(simd, bounds, upper_bound - 1).trailing_zeros() as usize;
        states.labels[offset] = label as u32;
        let competitors = iteration.find_competitors(simd, row, label, bounds, upper_bound);
        if competitors != 0 {
            iteration.set.prefetch(row);
            let mut remaining = competitors | 1 << label;
            while remaining != 0 {
                pairs.push([row as u32, pop_center(&mut remaining, label) as u32]);
            }
        }
    }
    compute_pair_costs(
        simd.level(),
        iteration.set,
        iteration.centers,
        &pairs,
        &mut costs,
    );
    let mut costs = costs.into_iter();
    for row_pairs in pairs.chunk_by(|a, b| a[0] == b[0]) {
        let nearest = row_pairs
            .iter()
            .zip(&mut costs)
            .min_by(|a, b| a.1.total_cmp(&b.1));
        let (&[row, label], _) = nearest.expect("a chunk is not empty");
        let distance = compute_distance(
            simd.level(),
            (codes, row as usize),
            (center_codes, label as usize),
        );
        let offset = row as usize - states.first_row;
        (states.labels[offset], states.upper_bounds[offset]) = (label, distance + 1);
    }
}
