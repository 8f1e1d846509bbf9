//! The line segments of an image and their perceptual groups.

use super::grouping::{Groups, merge_ridge_flanks};
use super::segment::Segment;
use crate::recognition::outline::Point;

/// Coordinates are those of an undistorted pinhole camera, in pixels from its principal point.
pub struct Scene {
    /// Longest first.
    pub segments: Vec<Segment>,
    pub groups: Groups,
    pub focal_length: f64,
    pub bounds: [Point; 2],
}

impl Scene {
    pub fn new(segments: &[Segment], focal_length: f64, bounds: [Point; 2]) -> Self {
        let segments = merge_ridge_flanks(segments);
        Self {
            groups: Groups::new(&segments),
            segments,
            focal_length,
            bounds,
        }
    }

    pub fn contains(&self, point: Point) -> bool {
        self.bounds[0] <= point && point <= self.bounds[1]
    }
}
