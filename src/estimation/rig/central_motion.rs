//! The motion of rigs whose size does not show in the data. Their rays might as well have one origin,
//! so two-view model selection applies: the rigs may only rotate, or see one plane.

use super::correspondences::Correspondences;
use crate::error::Result;
use crate::estimation::estimate::{Estimate, Request};
use crate::estimation::two_view::estimate_two_view;
use crate::geometry::{Camera, Pose};
use crate::linalg::Vec3;
use crate::models::{ModelSpec, Problem};
use crate::ransac::Options;
use crate::ransac::data::finite::PointSet;
use crate::runtime::Context;

/// The two-view estimate from the rays of `correspondences`, in the rigs' axes. It starts at `pose`
/// with no search; without one, it searches briefly for a plane or a rotation.
pub fn estimate_central_motion(
    context: &Context,
    correspondences: &Correspondences,
    pose: Option<Pose>,
    options: &Options,
) -> Result<Estimate> {
    let [(first, first_points), (second, second_points)] = [0, 1].map(|view| {
        let items = correspondences.items.iter();
        let rays: Vec<Vec3> = items.map(|item| item.bearings[view].ray).collect();
        let camera = Camera::new_for_rays(&rays);
        let mut points = vec![[0.0; 2]; rays.len()];
        camera.project_into(context.level(), &rays, &mut points);
        (camera, points)
    });
    let problem = Problem {
        spec: &ModelSpec::Essential {
            cameras: [first, second],
        },
        point_sets: &[&first_points, &second_points].map(|points| PointSet {
            coordinates: points.as_flattened(),
            dimensions: 2,
        }),
    };
    let initial = pose.map(|pose| pose.to_values());
    let options = Options {
        initial: initial.as_ref().map(|values| &values[..]),
        max_iterations: Some(if pose.is_some() { 0 } else { 64 }),
        keep_initial: options.keep_initial,
        max_false_alarms: options.max_false_alarms,
        seed: options.seed,
        ..Options::default()
    };
    estimate_two_view(context, problem, &options, Request::default())
}
