//! The solvers of rig poses and upright poses, on exact samples of random scenes.

use nalgebra::{Rotation3, Vector3};

use super::*;
use crate::geometry::Pose;
use crate::linalg::*;
use crate::runtime::Random;

const SCENE_COUNT: usize = 500;

fn sample_vector(random: &mut Random, std_dev: f64) -> Vec3 {
    [(); 3].map(|()| std_dev * random.next_normal())
}

/// The fraction of scenes for which `solve` finds the true pose, whose rotation vector has the
/// standard deviations `rotation_std_devs`. A relative pose's translation has unit length.
fn measure_success_rate(
    rotation_std_devs: Vec3,
    solve: impl Fn(&mut Random, Pose, &mut Vec<Vec<f64>>),
) -> f64 {
    let mut random = Random::new(0, 0);
    let mut is_solved = || {
        let vector = rotation_std_devs.map(|std_dev| std_dev * random.next_normal());
        let pose = Pose {
            rotation: Rotation3::new(Vector3::from(vector))
                .transpose()
                .into_inner()
                .into(),
            translation: unit(sample_vector(&mut random, 1.0)),
        };
        let mut solutions = Vec::new();
        solve(&mut random, pose, &mut solutions);
        solutions.iter().any(|values| {
            let mut actual = Pose::from_values(values);
            actual.translation = scale(
                actual.translation,
                values.get(12).map_or(1.0, |w| w.recip()),
            );
            let error = sub(actual.to_values(), pose.to_values());
            dot(error, error).sqrt() < if values.len() == 12 { 1e-4 } else { 0.05 }
        })
    };
    (0..SCENE_COUNT).filter(|_| is_solved()).count() as f64 / SCENE_COUNT as f64
}

#[test]
fn gp3p_finds_the_true_pose_for_central_and_wide_rigs() {
    for rig_size in [0.0, 0.3, 10.0] {
        let rate = measure_success_rate([2.0; 3], |random, pose, solutions| {
            let origins = [(); 3].map(|()| sample_vector(random, rig_size));
            let points = [(); 3].map(|()| sample_vector(random, 4.0));
            let rays = [0, 1, 2].map(|i| unit(sub(pose.apply(points[i]), origins[i])));
            gp3p(origins, rays, points, solutions);
        });
        assert!(rate > 0.9, "{rate} for a rig of size {rig_size}");
    }
}

#[test]
fn generalized_6point_finds_the_true_pose_for_grouped_and_mixed_samples() {
    // For mixed samples, Newton's method starts far off if the rig is as large as its motion.
    for (group_size, min_rate) in [(5, 0.98), (1, 0.1)] {
        let rate = measure_success_rate([0.5; 3], |random, pose, solutions| {
            let mut centers = [(); 6].map(|()| [(); 2].map(|()| sample_vector(random, 0.3)));
            let first = centers[0];
            centers[..group_size].fill(first);
            let rays = centers.map(|[center1, center2]| {
                let point = sample_vector(random, 4.0);
                [sub(point, center1), sub(pose.apply(point), center2)].map(unit)
            });
            generalized_6point(rays, centers, 0.0, solutions);
        });
        assert!(rate > min_rate, "{rate} for groups of {group_size}");
    }
}

#[test]
fn upright_2point_finds_the_true_pose_for_any_yaw() {
    let rate = measure_success_rate([0.0, 0.0, 2.0], |random, pose, solutions| {
        let points = [(); 2].map(|()| sample_vector(random, 4.0));
        upright_2point(
            points.map(|point| unit(pose.apply(point))),
            points,
            solutions,
        );
    });
    assert_eq!(rate, 1.0);
}

#[test]
fn upright_3point_finds_the_true_pose_for_long_and_short_baselines() {
    for distance in [2.0, 200.0] {
        let rate = measure_success_rate([0.0, 0.0, 2.0], |random, pose, solutions| {
            let points = [(); 3].map(|()| sample_vector(random, distance));
            let rays = points.map(|point| [point, pose.apply(point)].map(unit));
            upright_3point(rays, 0.0, solutions);
        });
        assert!(rate > 0.98, "{rate} at a distance of {distance}");
    }
}
