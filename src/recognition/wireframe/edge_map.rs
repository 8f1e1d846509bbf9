//! A grid of quantized, spatially spread edge orientations (cf. LINE-2D; Hinterstoisser et al.
//! 2012), here of line segments. It scores a pose with five look-ups per edge.

use super::segment::Segment;
use crate::recognition::outline::Point;

const CELL_SIZE: f64 = 2.5;
const FRACTION_BITS: u32 = 12;

pub struct EdgeMap {
    origin: Point,
    size: [usize; 2],
    /// One bit per orientation bin of π/16: for step edges, then for ridges.
    cells: Vec<[u16; 2]>,
}

/// The one-hot orientation bin, modulo π. Bin widths are only approximately equal.
#[inline]
fn quantize_orientation(direction: Point) -> u16 {
    let pseudo_angle = direction.x * direction.y.signum() / (direction.x.abs() + direction.y.abs());
    1 << ((8.0 + 8.0 * pseudo_angle) as u32 % 16)
}

/// Converts pixels to fixed-point grid coordinates, so that stepping along an edge needs no
/// float-to-integer conversions. Saturating at `i32` leaves headroom for the steps.
#[inline]
fn to_fixed_point(offset: Point) -> [i64; 2] {
    let scaled = offset * (f64::from(1 << FRACTION_BITS) / CELL_SIZE);
    [i64::from(scaled.x as i32), i64::from(scaled.y as i32)]
}

impl EdgeMap {
    pub fn new(segments: &[Segment], [origin, max_corner]: [Point; 2]) -> Self {
        let size: [usize; 2] = ((max_corner - origin) / CELL_SIZE)
            .map(|cells| cells as usize + 1)
            .into();
        let cells = vec![[0; 2]; size[0] * size[1]];
        let mut map = Self {
            origin,
            size,
            cells,
        };
        for segment in segments {
            let bit = quantize_orientation(segment.direction);
            let bits = bit | bit.rotate_left(1) | bit.rotate_right(1);
            let normal = Point::new(-segment.direction.y, segment.direction.x);
            for step in 0..=(segment.length / 1.5) as usize {
                for side in [-2.0, 0.0, 2.0] {
                    if let Some(cell) = map.find_cell(to_fixed_point(
                        segment.point_at(1.5 * step as f64) + side * normal - origin,
                    )) {
                        map.cells[cell][usize::from(segment.is_ridge())] |= bits;
                    }
                }
            }
        }
        map
    }

    /// The index of the cell at `position`, which is in fixed-point grid coordinates.
    #[inline]
    fn find_cell(&self, position: [i64; 2]) -> Option<usize> {
        let [x, y] = position.map(|coordinate| (coordinate >> FRACTION_BITS) as usize);
        (x < self.size[0] && y < self.size[1]).then(|| y * self.size[0] + x)
    }

    /// The fraction of five samples from `start` to `end` that are near an edge of the same
    /// orientation. A ridge has weight 0.4.
    #[inline]
    pub fn compute_support(&self, start: Point, end: Point) -> f64 {
        let bit = quantize_orientation(end - start);
        let stride = 0.2 * (end - start);
        let [x, y] = to_fixed_point(start + 0.5 * stride - self.origin);
        let [dx, dy] = to_fixed_point(stride);
        let (mut step_count, mut edge_count) = (0, 0);
        for index in 0..5 {
            if let Some(cell) = self.find_cell([x + index * dx, y + index * dy]) {
                let [steps, ridges] = self.cells[cell];
                step_count += u8::from(steps & bit != 0);
                edge_count += u8::from((steps | ridges) & bit != 0);
            }
        }
        (0.6 / 5.0) * f64::from(step_count) + (0.4 / 5.0) * f64::from(edge_count)
    }
}
