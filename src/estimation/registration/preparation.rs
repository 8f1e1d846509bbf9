//! What the search needs of the caller's point sets.

use nalgebra::DMatrix;

use crate::ransac::data::finite::PointSet;
use crate::ransac::data::quantization::find_grid_step;
use crate::runtime::Random;

/// The radius of the ball with a unit cell's volume: 0.56 in two dimensions, and 0.62 in three.
const UNIT_CELL_RADIUS: f64 = 0.6;

/// The first index of each distinct finite point, in random order. A duplicate would be an inlier
/// of any sample that holds its original.
pub fn select_distinct_points(set: PointSet, random: &mut Random) -> Vec<u32> {
    let get_point = |&index: &u32| set.get_point(index as usize);
    let mut indices: Vec<u32> = (0..set.point_count() as u32)
        .filter(|index| get_point(index).iter().all(|value| value.is_finite()))
        .collect();
    indices.sort_by(|a, b| (get_point(a).partial_cmp(get_point(b))).expect("finite points"));
    indices.dedup_by_key(|index| get_point(index));
    random.shuffle(&mut indices);
    indices
}

/// For coordinates on a grid, the radius within which rounding makes points coincide; otherwise 0.
pub fn compute_resolution(set: PointSet) -> f64 {
    // The axes share a step but not an origin, so they are joined end to end.
    let (mut levels, mut end) = (Vec::new(), 0.0);
    // Twice over, so that a small lattice has enough levels.
    for axis in (0..set.dimensions).chain(0..set.dimensions) {
        let values = set.coordinates[axis..].iter().step_by(set.dimensions);
        let min = values.clone().copied().fold(f64::INFINITY, f64::min);
        levels.extend(values.map(|value| end + (value - min)));
        end = levels.iter().copied().fold(end, f64::max);
    }
    match end.is_finite() {
        true => UNIT_CELL_RADIUS * find_grid_step(&mut levels),
        false => 0.0,
    }
}

/// Of a square homogeneous matrix; `None` if it is singular.
pub fn invert_transform(entries: &[f64]) -> Option<Vec<f64>> {
    let size = entries.len().isqrt();
    // Inversion commutes with transposition, so the storage order does not matter.
    let inverse = DMatrix::from_column_slice(size, size, entries)
        .lu()
        .try_inverse()?;
    Some(inverse.as_slice().to_vec())
}
