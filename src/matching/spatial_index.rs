//! A spatial index of points: horizontal strips with equal point counts, each sorted by x (cf.
//! sort-tile-recursive packing; Leutenegger et al. 1997).
//!
//! Unlike a uniform grid, it stays balanced under clusters and distant outliers.

use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub index: u32,
}

pub struct Strip {
    pub top: f64,
    pub bottom: f64,
    /// The strip's range in [`StripIndex::points`].
    pub members: Range<usize>,
}

pub struct StripIndex {
    pub points: Vec<Point>,
    pub strips: Vec<Strip>,
}

impl StripIndex {
    /// Skips non-finite points.
    pub fn new(points: &[[f64; 2]]) -> Self {
        let points = (0..)
            .zip(points)
            .map(|(index, &[x, y])| Point { x, y, index });
        let mut points: Vec<_> = points
            .filter(|p| p.x.is_finite() && p.y.is_finite())
            .collect();
        points.sort_unstable_by(|a, b| a.y.total_cmp(&b.y));
        let points_per_strip = 3 * points.len().isqrt().max(1);
        let strip = |(index, members): (usize, &mut [Point])| {
            let (top, bottom) = (members[0].y, members[members.len() - 1].y);
            members.sort_unstable_by(|a, b| a.x.total_cmp(&b.x));
            let members = index * points_per_strip..index * points_per_strip + members.len();
            Strip {
                top,
                bottom,
                members,
            }
        };
        let strips = points
            .chunks_mut(points_per_strip)
            .enumerate()
            .map(strip)
            .collect();
        Self { points, strips }
    }

    /// The range in `points` of the members of `strip` with `left <= x <= right`.
    pub fn find_x_range(&self, strip: &Strip, left: f64, right: f64) -> Range<usize> {
        let members = &self.points[strip.members.clone()];
        let start = members.partition_point(|point| point.x < left);
        let end = members.partition_point(|point| point.x <= right);
        strip.members.start + start..strip.members.start + end.max(start)
    }

    /// The points within `radius` of `[x, y]`.
    pub fn find_within_radius(
        &self,
        [x, y]: [f64; 2],
        radius: f64,
    ) -> impl Iterator<Item = &Point> {
        let first = self
            .strips
            .partition_point(|strip| strip.bottom < y - radius);
        (self.strips[first..].iter())
            .take_while(move |strip| strip.top <= y + radius)
            .flat_map(move |strip| &self.points[self.find_x_range(strip, x - radius, x + radius)])
            .filter(move |point| (point.x - x).powi(2) + (point.y - y).powi(2) <= radius * radius)
    }
}
