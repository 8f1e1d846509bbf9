//! What is built on the engine. A module imports only from those listed above it.

mod estimate;
mod flats;
mod neighbors;

mod shape_validation;

mod covariance;
mod curved_shape;
mod planar_pose;
mod point;

mod two_view;

mod gravity;
mod rig;

mod shape;

mod single;

mod instances;
mod registration;

pub use estimate::{Configuration, Degeneracy, Estimate, Request};
pub use instances::estimate_instances;
pub use registration::{Registration, register_point_sets};
pub use single::estimate_model;
