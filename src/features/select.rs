//! Keypoint selection by mask, response and spatial distribution.

use super::Region;
use crate::error::Result;
use crate::runtime::Context;

/// The approximate number of square grid cells.
const CELL_COUNT: f32 = 64.0;
/// The fraction of `max_count` that is divided evenly among the cells, regardless of response.
const UNIFORM_FRACTION: f32 = 0.25;

const MIN_PARALLEL_CANDIDATES: usize = 1 << 13;
/// One in this many candidates is sampled to estimate the weakest response that is selected.
const SAMPLING_STRIDE: usize = 32;

/// Detected regions, in the groups that parallel tasks produced. Their order breaks ties.
pub type Candidates = Vec<Vec<Region>>;

/// The image bounds and the optional detection mask.
#[derive(Clone, Copy)]
pub struct DetectionArea<'a> {
    pub width: usize,
    pub height: usize,
    /// Row-major; nonzero where a feature's center is allowed.
    pub mask: Option<&'a [u8]>,
}

impl DetectionArea<'_> {
    #[inline]
    pub fn contains(&self, [x, y]: [f32; 2]) -> bool {
        let (column, row) = ((x + 0.5) as usize, (y + 0.5) as usize);
        (x >= 0.0 && y >= 0.0 && column < self.width && row < self.height)
            && self
                .mask
                .is_none_or(|mask| mask[row * self.width + column] != 0)
    }
}

/// A key that sorts by descending response, then by index.
fn make_sort_key(index: usize, region: &Region) -> u64 {
    u64::from(!region.response.to_bits()) << 32 | index as u64
}

fn get_region(regions: &[Region], key: u64) -> &Region {
    &regions[key as u32 as usize]
}

/// The sort keys of the regions inside `area`.
fn collect_sort_keys(regions: &[Region], area: &DetectionArea) -> Vec<u64> {
    let inside = |(index, region): (_, &Region)| {
        area.contains(region.center)
            .then(|| make_sort_key(index, region))
    };
    let mut keys = Vec::with_capacity(regions.len());
    keys.extend(regions.iter().enumerate().filter_map(inside));
    keys
}

/// Partitions `keys` into the `count` smallest and the rest.
fn partition_best(keys: &mut [u64], count: usize) -> (&[u64], &[u64]) {
    if count < keys.len() {
        keys.select_nth_unstable(count);
    }
    keys.split_at(count.min(keys.len()))
}

/// About `CELL_COUNT` square cells that cover an image.
struct CellGrid {
    columns: f32,
    rows: f32,
    cells_per_pixel: [f32; 2],
}

impl CellGrid {
    fn new(area: &DetectionArea, max_cell_count: f32) -> Self {
        let (width, height) = (area.width as f32, area.height as f32);
        let target_cell_count = CELL_COUNT.min(max_cell_count).max(1.0);
        let columns = (target_cell_count * width / height)
            .sqrt()
            .round()
            .clamp(1.0, target_cell_count)
            .floor();
        let rows = (target_cell_count / columns).floor();
        Self {
            columns,
            rows,
            cells_per_pixel: [columns / width, rows / height],
        }
    }

    fn cell_count(&self) -> usize {
        (self.columns * self.rows) as usize
    }

    fn find_cell(&self, [x, y]: [f32; 2]) -> usize {
        let column = ((x + 0.5) * self.cells_per_pixel[0]).min(self.columns - 1.0);
        let row = ((y + 0.5) * self.cells_per_pixel[1]).min(self.rows - 1.0);
        (row as u32 * self.columns as u32 + column as u32) as usize
    }
}

/// A key that very probably has at least `count` of `keys` below it, and not many more.
fn estimate_key_limit<'a>(keys: impl Iterator<Item = &'a u64>, count: usize) -> u64 {
    let mut sample: Vec<u64> = keys.step_by(SAMPLING_STRIDE).copied().collect();
    let rank = count / SAMPLING_STRIDE;
    let rest = partition_best(&mut sample, rank + 3 * rank.isqrt() + 3).1;
    rest.first().copied().unwrap_or(u64::MAX)
}

/// Grid bucketing: selects at most `max_count` regions in `area`, strongest first. Each cell
/// contributes its strongest few, and the strongest remaining regions fill the rest.
pub fn select_bucketed(
    context: &Context,
    candidates: &Candidates,
    area: &DetectionArea,
    max_count: usize,
) -> Result<Vec<Region>> {
    let uniform_count = UNIFORM_FRACTION * max_count as f32;
    let grid = CellGrid::new(area, uniform_count);
    let count_per_cell = uniform_count as usize / grid.cell_count();
    let mut starts = vec![0];
    for (group, regions) in candidates.iter().enumerate() {
        starts.push(starts[group] + regions.len());
    }
    let context = context.serial_if(starts[candidates.len()] < MIN_PARALLEL_CANDIDATES);
    let group_cells = context.map(candidates.len(), |group| {
        let mut cells = vec![Vec::new(); grid.cell_count()];
        for (index, region) in (starts[group]..).zip(&candidates[group]) {
            if area.contains(region.center) {
                cells[grid.find_cell(region.center)].push(make_sort_key(index, region));
            }
        }
        Ok(cells)
    })?;
    // The keys that each cell contributes, and the other keys up to `key_limit`.
    let partition_cells = |key_limit: u64| {
        let cells = context.map(grid.cell_count(), |cell| {
            let parts: Vec<_> = group_cells.iter().map(|cells| &cells[cell][..]).collect();
            let mut keys = parts.concat();
            let (best, rest) = partition_best(&mut keys, count_per_cell);
            let rest = rest.iter().copied().filter(|&key| key <= key_limit);
            Ok((best.to_vec(), rest.collect::<Vec<_>>()))
        })?;
        let (best, rest): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
        Result::Ok((best.concat(), rest.concat()))
    };
    let key_limit = estimate_key_limit(group_cells.iter().flatten().flatten(), max_count);
    let (mut selected, mut remaining) = partition_cells(key_limit)?;
    if selected.len() + remaining.len() < max_count && key_limit < u64::MAX {
        (selected, remaining) = partition_cells(u64::MAX)?;
    }
    selected.extend_from_slice(partition_best(&mut remaining, max_count - selected.len()).0);
    selected.sort_unstable();
    let get_candidate = |key: u64| {
        let index = key as u32 as usize;
        let group = starts.partition_point(|&start| start <= index) - 1;
        candidates[group][index - starts[group]]
    };
    Ok(selected.into_iter().map(get_candidate).collect())
}

/// Greedy non-maximum suppression: selects at most `max_count` regions in `area`, strongest first,
/// each at least `min_distance` pixels from every stronger selected one.
pub fn select_with_min_distance(
    regions: &[Region],
    area: &DetectionArea,
    max_count: usize,
    min_distance: f32,
) -> Vec<Region> {
    let mut keys = collect_sort_keys(regions, area);
    let mut grid = OccupancyGrid::new(area, max_count.min(keys.len()), min_distance);
    let mut selected = Vec::new();
    let mut remaining = keys.as_mut_slice();
    // Most candidates are never reached, so they are sorted a batch at a time.
    while selected.len() < max_count && !remaining.is_empty() {
        let count = partition_best(remaining, max_count.max(remaining.len() / 16))
            .0
            .len();
        let batch;
        (batch, remaining) = remaining.split_at_mut(count);
        batch.sort_unstable();
        let accepted = batch
            .iter()
            .map(|&key| *get_region(regions, key))
            .filter(|region| grid.try_insert(region.center));
        selected.extend(accepted.take(max_count - selected.len()));
    }
    selected
}

/// A uniform grid of points at least `min_distance` apart, with a linked list per cell.
struct OccupancyGrid {
    min_distance: f32,
    cells_per_pixel: f32,
    columns: usize,
    /// The head of each cell's list, as a 1-based index into `points`; 0 ends a list.
    heads: Vec<u32>,
    points: Vec<([f32; 2], u32)>,
}

impl OccupancyGrid {
    fn new(area: &DetectionArea, capacity: usize, min_distance: f32) -> Self {
        let (width, height) = (area.width as f32, area.height as f32);
        // Cells are mostly empty, and a disc of radius `min_distance` overlaps at most four.
        let side = (2.1 * min_distance)
            .max((width * height / (8 * capacity + 1) as f32).sqrt())
            .max(1.0);
        let cells = |length: f32| ((length + min_distance) / side) as usize + 2;
        Self {
            min_distance,
            cells_per_pixel: 1.0 / side,
            columns: cells(width),
            heads: vec![0; cells(width) * cells(height)],
            points: Vec::with_capacity(capacity),
        }
    }

    /// Inserts the point unless another is within `min_distance`. Returns whether it was inserted.
    fn try_insert(&mut self, [x, y]: [f32; 2]) -> bool {
        let cell = |position: f32| (position * self.cells_per_pixel) as usize;
        for row in [cell(y - self.min_distance), cell(y + self.min_distance)] {
            for column in [cell(x - self.min_distance), cell(x + self.min_distance)] {
                let mut link = self.heads[row * self.columns + column];
                while link != 0 {
                    let [other_x, other_y];
                    ([other_x, other_y], link) = self.points[link as usize - 1];
                    if (other_x - x).powi(2) + (other_y - y).powi(2) < self.min_distance.powi(2) {
                        return false;
                    }
                }
            }
        }
        let head = &mut self.heads[cell(y) * self.columns + cell(x)];
        self.points.push(([x, y], *head));
        *head = self.points.len() as u32;
        true
    }
}
