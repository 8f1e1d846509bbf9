//! Line segments, and their overlaps with a projected model edge.

use crate::recognition::outline::Point;

#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    /// A step edge.
    Step,
    /// A step edge that is detected only at half resolution, and so is localized less precisely.
    WeakStep,
    /// A thin line, brighter or darker than both of its sides.
    Ridge,
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub ends: [Point; 2],
    pub direction: Point,
    pub length: f64,
    pub profile: Profile,
    /// The intensity on the side of negative offset, then on that of positive offset.
    pub intensities: [f64; 2],
}

impl Segment {
    pub fn new(start: Point, end: Point) -> Self {
        let length = (end - start).norm();
        Self {
            ends: [start, end],
            direction: (end - start) / length,
            length,
            profile: Profile::Step,
            intensities: [0.0; 2],
        }
    }

    /// The coordinates of `point` along the segment from its start, and along its normal.
    #[inline]
    pub fn to_local(&self, point: Point) -> (f64, f64) {
        let offset = point - self.ends[0];
        (self.direction.dot(&offset), self.direction.perp(&offset))
    }

    pub fn is_ridge(&self) -> bool {
        self.profile == Profile::Ridge
    }

    /// Down-weights ridges: most are wires, cracks or print, although edges may be drawn too.
    pub fn prior_weight(&self) -> f64 {
        if self.is_ridge() { 0.7 } else { 1.0 }
    }

    pub fn point_at(&self, along: f64) -> Point {
        self.ends[0] + along * self.direction
    }
}

/// The part of an image segment that lies along a projected edge.
pub struct Overlap {
    pub segment: usize,
    /// Tangential and normal coordinates in the edge's frame, at both ends of the overlap.
    pub along: [f64; 2],
    pub offset: [f64; 2],
    /// The fraction of the segment's length that the edge explains.
    pub segment_fraction: f64,
}

impl Overlap {
    pub fn length(&self) -> f64 {
        self.along[1] - self.along[0]
    }
}

pub fn find_overlaps<'a>(
    edge: &'a Segment,
    segments: &'a [Segment],
    tolerance: f64,
) -> impl Iterator<Item = Overlap> + 'a {
    segments
        .iter()
        .enumerate()
        .filter_map(move |(index, segment)| {
            // One well-predicted branch rejects most segments, by orientation or by distance.
            let sine = edge.direction.perp(&segment.direction);
            let half_span = 0.5 * segment.length * sine;
            let center_offset = edge.to_local(segment.ends[0]).1 + half_span;
            if (sine.abs() > 0.08 + 0.03 * tolerance)
                | (center_offset.abs() - half_span.abs() > tolerance)
            {
                return None;
            }
            let [mut first, mut second] = segment.ends.map(|end| edge.to_local(end));
            if first.0 > second.0 {
                (first, second) = (second, first);
            }
            let along = [first.0.max(0.0), second.0.min(edge.length)];
            let slope = (second.1 - first.1) / (second.0 - first.0);
            let offset = along.map(|position| first.1 + (position - first.0) * slope);
            let is_near =
                along[1] - along[0] > 4.0 && offset.iter().all(|offset| offset.abs() < tolerance);
            is_near.then(|| Overlap {
                segment: index,
                along,
                offset,
                segment_fraction: ((along[1] - along[0] + tolerance) / segment.length).min(1.0),
            })
        })
}
