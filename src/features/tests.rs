//! Tests the SIMD kernels against scalar references and synthetic shapes, at every SIMD level.

use std::f32::consts::TAU;

use super::blobs::{self, Operator};
use super::corners::{self, Measure};
use super::descriptors::{Descriptor, Descriptors, binary, binary_pairs::PAIRS, sift};
use super::select::{DetectionArea, select_bucketed};
use super::{Method, Options, Region, affine_shape, extract, intensity_regions, orientation};
use crate::image::{Layer, Pixels, Plane, Pyramid, Samples};
use crate::runtime::Context;

fn make_texture(context: &Context) -> Layer {
    Layer::from_image(Plane::random(131, 90))
        .blurred_to(context, 1.5)
        .unwrap()
}

fn render_layer(pixel: impl Fn(f32, f32) -> f32) -> Layer {
    Layer::from_image(Plane::from_fn(140, 120, |x, y| pixel(x as f32, y as f32)))
}

fn make_single_layer_pyramid(layer: Layer) -> Pyramid {
    Pyramid {
        layers: vec![layer],
    }
}

fn sample(pyramid: &Pyramid, region: &Region, u: f32, v: f32) -> f32 {
    let ([x, y], [a, b, c, d]) = (region.center, region.frame);
    pyramid.layers[0]
        .sampler()
        .at(x + a * u + b * v, y + c * u + d * v)
}

/// Skewed regions, some of which extend beyond the image.
fn make_regions() -> Vec<Region> {
    let region = |index: f32| Region::upright([6.1 * index, 80.0 - 3.3 * index], 8.0 + index, 1.0);
    (0..20)
        .map(|index| region(index as f32).transformed([0.9, 0.4, -0.2, 1.1]))
        .collect()
}

fn iterate_square(range: std::ops::Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    range
        .clone()
        .flat_map(move |y| range.clone().map(move |x| (x, y)))
}

fn compute_reference_response(plane: &Plane, measure: Measure, x: usize, y: usize) -> f32 {
    let [mut xx, mut xy, mut yy] = [0.0; 3];
    for (i, j) in iterate_square(0..5) {
        let weight = [1.0, 4.0, 6.0, 4.0, 1.0][i] * [1.0, 4.0, 6.0, 4.0, 1.0][j];
        let (x, y) = (x + i - 2, y + j - 2);
        let dx = plane.at(x + 1, y) - plane.at(x - 1, y);
        let dy = plane.at(x, y + 1) - plane.at(x, y - 1);
        [xx, xy, yy] = [
            xx + weight * dx * dx,
            xy + weight * dx * dy,
            yy + weight * dy * dy,
        ];
    }
    match measure {
        Measure::Harris => xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy),
        Measure::MinEigenvalue => xx + yy - (xx - yy).hypot(2.0 * xy),
    }
}

#[test]
fn detect_corners_returns_local_maxima_of_reference_response() {
    for context in Context::for_every_simd_level() {
        let layer = make_texture(&context);
        for measure in [Measure::Harris, Measure::MinEigenvalue] {
            let response = |x, y| compute_reference_response(&layer.plane, measure, x, y);
            let is_peak = |&(x, y): &(usize, usize)| {
                y < 86
                    && response(x, y) > 0.0
                    && iterate_square(0..3)
                        .all(|(i, j)| response(x, y) >= response(x + i - 1, y + j - 1))
            };
            let peaks: Vec<_> = iterate_square(4..127).filter(is_peak).collect();
            let actual = corners::detect(&context, &layer, measure, 1.0)
                .unwrap()
                .concat();
            assert_eq!(actual.len(), peaks.len());
            for (corner, (x, y)) in actual.iter().zip(peaks) {
                assert!((corner.center[0] - x as f32).hypot(corner.center[1] - y as f32) < 1.42);
            }
        }
    }
}

fn find_strongest(regions: &[Region]) -> Region {
    *regions
        .iter()
        .max_by(|a, b| a.response.total_cmp(&b.response))
        .unwrap()
}

#[test]
fn detect_blobs_recovers_position_and_scale_of_gaussian() {
    // A difference of Gaussians is assigned the smaller of its two scales.
    let operators = [
        (Operator::Hessian, 1.0),
        (Operator::DifferenceOfGaussians, 0.89),
    ];
    for context in Context::for_every_simd_level() {
        for ((operator, scale_factor), sigma) in operators
            .into_iter()
            .flat_map(|case| [(case, 2.5), (case, 7.0)])
        {
            let image =
                render_layer(|x, y| (-0.5 * ((x - 70.3).hypot(y - 55.6) / sigma).powi(2)).exp());
            let blob = find_strongest(
                &blobs::detect(&context, image, operator, 1)
                    .unwrap()
                    .0
                    .concat(),
            );
            assert!(
                (blob.center[0] - 70.3).hypot(blob.center[1] - 55.6) < 0.02,
                "{blob:?}"
            );
            assert!((blob.radius() / (7.0 * scale_factor * sigma) - 1.0).abs() < 0.06);
        }
    }
}

#[test]
fn affine_detectors_recover_axis_ratio_of_ellipse() {
    let distance = |x: f32, y: f32| ((x + y - 130.0) / 2.0).hypot(x - y - 10.0) / 10.0;
    let area = DetectionArea {
        width: 140,
        height: 120,
        mask: None,
    };
    for context in Context::for_every_simd_level() {
        let pyramid = make_single_layer_pyramid(render_layer(|x, y| {
            1.0 / (1.0 + distance(x, y).powi(10)) - 0.05 * distance(x, y)
        }));
        let adapted = affine_shape::adapt(
            &context,
            &pyramid,
            &[Region::upright([70.0, 60.0], 30.0, 1.0)],
        );
        let intensity_based = intensity_regions::detect(&context, &pyramid, &area, 10);
        for region in [
            adapted.unwrap()[0],
            find_strongest(&intensity_based.unwrap()),
        ] {
            let [a, b, c, d] = region.frame;
            assert!((region.center[0] - 70.0).hypot(region.center[1] - 60.0) < 0.1);
            assert!((region.axis_ratio() - 2.0).abs() < 0.2, "{region:?}");
            assert!(a * c + b * d > 0.0);
        }
    }
}

#[test]
fn assigned_orientation_matches_gradient_of_ramp() {
    for context in Context::for_every_simd_level() {
        for angle in (0..13).map(|step| step as f32 * TAU / 13.0) {
            let pyramid =
                make_single_layer_pyramid(render_layer(|x, y| x * angle.cos() + y * angle.sin()));
            let upright = [Region::upright([60.3, 50.8], 16.0, 1.0)];
            let by_gradients =
                orientation::assign_by_gradient_histogram(&context, &pyramid, &upright).unwrap();
            let by_centroid =
                orientation::assign_by_intensity_centroid(&context, &pyramid, &upright).unwrap();
            for (oriented, tolerance) in [(by_gradients, 0.05), (by_centroid, 0.005)] {
                let [cos, _, sin, _] = oriented[0].scaled_frame(1.0 / 16.0);
                assert!((cos - angle.cos()).hypot(sin - angle.sin()) < tolerance);
            }
        }
    }
}

fn compute_reference_sift(pyramid: &Pyramid, region: &Region) -> Vec<f32> {
    let mut histogram = vec![0.0; sift::LENGTH];
    let tent = |distance: f32| (1.0 - distance.abs()).max(0.0);
    for (x, y) in iterate_square(1..31) {
        let [u, v] = [x, y].map(|index| (index as f32 - 15.5) / 12.0);
        let intensity = |du: f32, dv: f32| sample(pyramid, region, u + du / 12.0, v + dv / 12.0);
        let (du, dv) = (
            intensity(1.0, 0.0) - intensity(-1.0, 0.0),
            intensity(0.0, 1.0) - intensity(0.0, -1.0),
        );
        let weight = du.hypot(dv) * (-0.5 * (u * u + v * v)).exp();
        for (entry, sum) in histogram.iter_mut().enumerate() {
            let [row, column, direction] =
                [entry / 32, entry / 8 % 4, entry % 8].map(|index| index as f32);
            let bin_distance = (dv.atan2(du) * 8.0 / TAU - direction + 4.0).rem_euclid(8.0) - 4.0;
            *sum += weight
                * tent(2.0 * u + 1.5 - column)
                * tent(2.0 * v + 1.5 - row)
                * tent(bin_distance);
        }
    }
    let clip_value = 0.2 * histogram.iter().map(|sum| sum * sum).sum::<f32>().sqrt();
    let total: f32 = histogram.iter().map(|sum| sum.min(clip_value)).sum();
    histogram
        .iter()
        .map(|sum| (sum.min(clip_value) / total).sqrt())
        .collect()
}

#[test]
fn describe_sift_matches_scalar_reference() {
    for context in Context::for_every_simd_level() {
        let pyramid = make_single_layer_pyramid(make_texture(&context));
        let actual = sift::describe(&context, &pyramid, &make_regions()).unwrap();
        for (actual, region) in actual.iter().zip(&make_regions()) {
            let expected = compute_reference_sift(&pyramid, region);
            assert!(
                actual
                    .iter()
                    .zip(expected)
                    .all(|(a, b)| (a - b).abs() < 2e-3)
            );
        }
    }
}

#[test]
fn describe_binary_matches_scalar_pair_comparisons() {
    let ring = |(ring, count): (usize, usize)| {
        let radius = (ring as f32 + 0.6) / 5.6;
        (0..count).map(move |index| (radius, TAU * index as f32 / count as f32))
    };
    let points: Vec<_> = [4, 10, 18, 24, 32, 40]
        .into_iter()
        .enumerate()
        .flat_map(ring)
        .collect();
    for context in Context::for_every_simd_level() {
        let pyramid = make_single_layer_pyramid(make_texture(&context));
        let actual = binary::describe(&context, &pyramid, &make_regions()).unwrap();
        for (bytes, region) in actual.iter().zip(&make_regions()) {
            for (bit, pair) in PAIRS.iter().enumerate() {
                let [first, second] = pair.map(|point| {
                    let (radius, angle) = points[usize::from(point)];
                    sample(&pyramid, region, radius * angle.cos(), radius * angle.sin())
                });
                let is_set = bytes[bit / 8] >> (bit % 8) & 1 == 1;
                assert!(is_set == (first < second) || (first - second).abs() < 1e-5);
            }
        }
    }
}

#[test]
fn extract_edge_and_intensity_regions_agree_across_simd_levels() {
    let floats: Vec<f32> = {
        let plane = make_texture(&Context::new(None)).plane;
        (0..90).flat_map(|y| plane.row(y)[..131].to_vec()).collect()
    };
    let image = Pixels {
        samples: Samples::Floats(&floats),
        width: 131,
        height: 90,
    };
    for (method, descriptor) in [
        (Method::EdgeRegions, Descriptor::ColorMoments),
        (Method::IntensityRegions, Descriptor::Differential),
    ] {
        let options = Options {
            method,
            descriptor,
            max_features: 20,
            scale_exponent: 0.0,
            is_upright: false,
            mask: None,
            channels: None,
        };
        let values = |context| match extract(&context, image, &options).unwrap().descriptors {
            Descriptors::Floats { values, .. } => values,
            Descriptors::Bits { .. } => unreachable!(),
        };
        let results: Vec<_> = Context::for_every_simd_level().map(values).collect();
        for other in &results {
            assert!(!other.is_empty() && other.len() == results[0].len());
            assert!(
                other
                    .iter()
                    .zip(&results[0])
                    .all(|(a, b)| (a - b).abs() < 0.01)
            );
        }
    }
}

#[test]
fn select_bucketed_is_independent_of_grouping_and_keeps_each_cells_strongest() {
    let mut random = crate::runtime::Random::new(5, 0);
    let area = DetectionArea {
        width: 800,
        height: 800,
        mask: None,
    };
    // `gain` biases the sample that estimates the weakest selected response.
    for (gain, max_count) in [(1, 1024), (1000, 1024), (1, 0), (1, 50_000)] {
        let make_region = |index: usize| {
            let center = [0; 2].map(|_| random.next_index(800) as f32);
            let response = random.next_index(500) as f32 + center[0].powi(2);
            Region::upright(center, index as f32, response)
        };
        let mut regions: Vec<Region> = (0..20_000).map(make_region).collect();
        let get_cell = |region: &Region| region.center.map(|value| value as usize / 100);
        regions.sort_by_key(|region| [get_cell(region)[1], get_cell(region)[0]]);
        (regions.iter_mut().step_by(32)).for_each(|region| region.response *= gain as f32);
        let mut sorted = regions.clone();
        sorted.sort_by(|a, b| b.response.total_cmp(&a.response));
        let mut counts = [[0; 8]; 8];
        let is_in_quota = |region: &Region| {
            let [column, row] = get_cell(region);
            counts[row][column] += 1;
            counts[row][column] <= max_count / 256
        };
        let in_quota: Vec<bool> = sorted.iter().map(is_in_quota).collect();
        let mut order: Vec<usize> = (0..sorted.len()).collect();
        order.sort_by_key(|&rank| !in_quota[rank]);
        order.truncate(max_count);
        order.sort_unstable();
        for group_size in [777, regions.len()] {
            let groups = regions.chunks(group_size).map(<[_]>::to_vec).collect();
            let selected = select_bucketed(&Context::new(None), &groups, &area, max_count);
            let actual = selected.unwrap().into_iter().map(|region| region.frame);
            assert!(actual.eq(order.iter().map(|&rank| sorted[rank].frame)));
        }
    }
}
