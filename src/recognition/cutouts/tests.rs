use nalgebra::{Point2, Rotation2};

use super::dense_search::sum_responses;
use super::orientation_map::{MAX_RESPONSE, OrientationMap};
use super::{CutoutScene, CutoutTemplate};
use crate::recognition::objects::Vector;
use crate::runtime::Context;

const TEMPLATE_SIDE: usize = 272;

/// The opacity of a letter F that is centered on the origin.
fn compute_opacity(point: Vector) -> f32 {
    let boxes = [
        [-70.0, -80.0, -35.0, 80.0],
        [-70.0, -80.0, 70.0, -45.0],
        [-70.0, -10.0, 35.0, 25.0],
    ];
    let depths = boxes.map(|[left, top, right, bottom]: [f32; 4]| {
        (point.x - left)
            .min(right - point.x)
            .min(point.y - top)
            .min(bottom - point.y)
    });
    (0.5 + depths.into_iter().fold(f32::MIN, f32::max) / 2.0).clamp(0.0, 1.0)
}

fn list_pixels(width: usize, height: usize) -> impl Iterator<Item = Vector> {
    (0..width * height)
        .map(move |index| Vector::new((index % width) as f32, (index / width) as f32))
}

#[test]
fn locate_template_recovers_pose_on_background_of_both_polarities() {
    let center = Vector::repeat(TEMPLATE_SIDE as f32 / 2.0);
    let pixels: Vec<u8> = list_pixels(TEMPLATE_SIDE, TEMPLATE_SIDE)
        .flat_map(|point| [0, 0, 0, (255.0 * compute_opacity(point - center)) as u8])
        .collect();
    let (linear, position) = (Rotation2::new(2.0).matrix() * 0.5, Vector::new(110.3, 90.6));
    let render = |point: Vector| {
        let background = if point.x < position.x { 20.0 } else { 230.0 };
        let opacity = compute_opacity(linear.try_inverse().unwrap() * (point - position));
        (background + opacity * (125.0 - background)) as u8
    };
    let image: Vec<u8> = list_pixels(240, 180).map(render).collect();
    for context in Context::for_every_simd_level() {
        let template = CutoutTemplate::new(&context, &pixels, TEMPLATE_SIDE).unwrap();
        let scene = CutoutScene::new(&context, &image, 240, 1).unwrap();
        let alignments = scene.locate_template(&context, &template, 0.85).unwrap();
        let best = alignments
            .iter()
            .max_by(|a, b| a.support.total_cmp(&b.support))
            .unwrap();
        for corner in [[-70.0, -80.0], [70.0, -80.0], [-70.0, 80.0]].map(Vector::from) {
            let actual = best
                .homography
                .transform_point(&Point2::from(center + corner));
            assert!((actual.coords - (linear * corner + position)).norm() < 0.7);
        }
    }
}

#[test]
fn sum_responses_does_not_overflow_at_maximum_response() {
    let map = OrientationMap {
        responses: vec![MAX_RESPONSE; 400],
        size: [20, 20],
        origin: Vector::zeros(),
        step: 1.0,
    };
    let offsets: Vec<isize> = (0..320).collect();
    assert_eq!(
        sum_responses::<16>(&map, &offsets, 3),
        [320 * u16::from(MAX_RESPONSE); 16]
    );
}
