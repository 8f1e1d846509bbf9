//! The parameters of the MSER detector.

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The variation at level `i` is `(area(i + delta) - area(i - delta)) / area(i)`. At least 1.
    pub delta: u8,
    /// In pixels.
    pub min_area: usize,
    pub max_area: usize,
    /// The maximum variation of a region. Below 1.
    pub max_variation: f32,
    /// Of two nested regions with a smaller relative area difference, the more stable is kept.
    pub min_diversity: f32,
}

impl Options {
    pub fn for_image(width: usize, height: usize) -> Self {
        Self {
            delta: 7,
            min_area: 40,
            max_area: (width * height / 40).max(14_400),
            max_variation: 0.8,
            min_diversity: 0.4,
        }
    }
}
