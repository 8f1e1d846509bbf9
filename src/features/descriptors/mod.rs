//! Descriptors. Each samples a pyramid in a region's affine frame, so it works with any detector.

pub mod binary;
pub(super) mod binary_pairs;
pub mod color_moments;
pub mod differential;
pub mod sift;

#[derive(Clone, Copy, PartialEq)]
pub enum Descriptor {
    Sift,
    Orb,
    Differential,
    ColorMoments,
}

/// One row of `length` values per region.
pub enum Descriptors {
    Floats { values: Vec<f32>, length: usize },
    Bits { bytes: Vec<u8>, length: usize },
}

impl<const LENGTH: usize> From<Vec<[f32; LENGTH]>> for Descriptors {
    fn from(rows: Vec<[f32; LENGTH]>) -> Self {
        Self::Floats {
            values: rows.into_flattened(),
            length: LENGTH,
        }
    }
}

impl<const LENGTH: usize> From<Vec<[u8; LENGTH]>> for Descriptors {
    fn from(rows: Vec<[u8; LENGTH]>) -> Self {
        Self::Bits {
            bytes: rows.into_flattened(),
            length: LENGTH,
        }
    }
}
