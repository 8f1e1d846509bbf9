//! The area that an image's keypoints occupy, and its size.

/// One row of a segment's `extents` array.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The corners of the keypoints' bounding box; NaN without finite keypoints.
    pub min: [f32; 2],
    pub max: [f32; 2],
    /// The image's width and height; NaN if unknown.
    pub size: [f32; 2],
}

impl Extent {
    pub const UNKNOWN: Self = Self::from_row([[f32::NAN; 2]; 3]);

    pub const fn from_row([min, max, size]: ExtentRow) -> Self {
        Self { min, max, size }
    }

    pub fn to_row(self) -> ExtentRow {
        [self.min, self.max, self.size]
    }

    pub fn from_points(points: &[[f32; 2]]) -> Self {
        let mut extent = Self::UNKNOWN;
        points.iter().for_each(|&point| extent.include(point));
        extent
    }

    /// The extent of each of `image_count` images, with an unknown size.
    pub fn from_postings(image_count: usize, images: &[u16], points: &[[f32; 2]]) -> Vec<Self> {
        let mut extents = vec![Self::UNKNOWN; image_count];
        for (&image, &point) in images.iter().zip(points) {
            if let Some(extent) = extents.get_mut(usize::from(image)) {
                extent.include(point);
            }
        }
        extents
    }

    fn include(&mut self, point: [f32; 2]) {
        if point.iter().all(|value| value.is_finite()) {
            self.min = [0, 1].map(|axis| self.min[axis].min(point[axis]));
            self.max = [0, 1].map(|axis| self.max[axis].max(point[axis]));
        }
    }

    /// `point` in units of the bounding box, in which it runs from 0 to 1.
    pub fn normalize(&self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| (point[axis] - self.min[axis]) / (self.max[axis] - self.min[axis]))
    }

    /// The longer side of the bounding box.
    pub fn max_side(&self) -> f32 {
        (self.max[0] - self.min[0]).max(self.max[1] - self.min[1])
    }

    /// The image's area; that of the bounding box if its size is unknown.
    pub fn area(&self) -> f32 {
        match self.size[0] * self.size[1] {
            area if area > 0.0 => area,
            _ => (self.max[0] - self.min[0]) * (self.max[1] - self.min[1]),
        }
    }
}

pub type ExtentRow = [[f32; 2]; 3];
