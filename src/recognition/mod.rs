//! Object recognition from 2-D outlines, cut-outs, 3-D wireframes and textured surfaces.

pub mod alignment;
pub mod outline;
pub mod sidedness;

pub mod objects;

pub mod cutouts;
pub mod wireframe;
