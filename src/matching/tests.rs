//! Compares every search path with a scalar reference implementation, at every instruction set.

use super::*;
use crate::runtime::{Context, Random};

fn compute_reference_cost(a: &Descriptors, i: usize, b: &Descriptors, j: usize) -> f64 {
    let (mut x, mut y) = (vec![0.0; a.dimension], vec![0.0; a.dimension]);
    a.read_row(i, &mut x);
    b.read_row(j, &mut y);
    let term = |(x, y): (&f64, &f64)| match a.data {
        DescriptorData::Bits(_) => f64::from((*x as u8 ^ *y as u8).count_ones()),
        _ => (x - y) * (x - y),
    };
    x.iter().zip(&y).map(term).sum()
}

fn assert_nearest(actual: &[Neighbor], costs: impl Iterator<Item = f64>) {
    let mut expected: Vec<(u32, f64)> = (0..).zip(costs).filter(|c| c.1.is_finite()).collect();
    expected.sort_by(|a, b| a.1.total_cmp(&b.1));
    expected.truncate(actual.len());
    assert_eq!(
        actual.iter().filter(|neighbor| neighbor.exists()).count(),
        expected.len()
    );
    for (actual, (index, cost)) in actual.iter().zip(expected) {
        assert_eq!(actual.index, index);
        assert!((actual.cost - cost).abs() <= 1e-12 * cost);
    }
}

fn assert_search_matches_reference(a: &Descriptors, b: &Descriptors, random: &mut Random) {
    let (rows, columns) = (a.row_count, b.row_count);
    for (mask_density, k) in [(1.0, 2), (1.0, 7), (0.5, 1), (0.03, 2)] {
        let mask: Vec<bool> = (0..rows * columns)
            .map(|_| random.next_uniform() < mask_density)
            .collect();
        let cost = |pair: usize| match mask[pair] {
            true => compute_reference_cost(a, pair / columns, b, pair % columns),
            false => f64::NAN,
        };
        let costs: Vec<f64> = (0..mask.len()).map(cost).collect();
        let search = Search {
            pairs: if mask_density < 1.0 {
                Pairs::Masked(&mask)
            } else {
                Pairs::All
            },
            ..Search::new(a, b)
        };
        for context in Context::for_every_simd_level() {
            let (forward, reverse) = search
                .find_nearest_bidirectional(&context, k, Some(&|_| true))
                .unwrap();
            for row in 0..rows {
                assert_nearest(
                    forward.row(row),
                    costs[row * columns..][..columns].iter().copied(),
                );
            }
            let nearest_neighbors = forward
                .as_slice()
                .iter()
                .step_by(k)
                .filter(|neighbor| neighbor.exists());
            for column in nearest_neighbors.map(|neighbor| neighbor.index as usize) {
                let costs = costs[column..].iter().step_by(columns).copied();
                assert_nearest(reverse.as_ref().unwrap().row(column), costs);
            }
        }
    }
}

const SHAPES: [(usize, usize, usize); 12] = [
    (30, 200, 1),
    (150, 99, 2),
    (60, 70, 4),
    (90, 300, 7),
    (1, 90, 32),
    (70, 1, 5),
    (131, 103, 3),
    (67, 149, 32),
    (40, 55, 126),
    (135, 141, 33),
    (129, 130, 64),
    (20, 25, 601),
];

#[test]
fn find_nearest_on_bits_and_bytes_equals_scalar_reference() {
    let mut random = Random::new(1, 0);
    for (rows, columns, dimension) in SHAPES {
        // Two extreme values give many ties and the largest distances.
        for extreme in [false, true] {
            let sample_byte = |_| {
                if extreme {
                    255 * random.next_index(2) as u8
                } else {
                    random.next_u64() as u8
                }
            };
            let values: Vec<u8> = (0..(rows + columns) * dimension).map(sample_byte).collect();
            let (a, b) = values.split_at(rows * dimension);
            for (a, b) in [
                (DescriptorData::Bits(a), DescriptorData::Bits(b)),
                (DescriptorData::Bytes(a), DescriptorData::Bytes(b)),
            ] {
                let [a, b] = [a, b].map(|values| Descriptors::new(values, dimension).unwrap());
                assert_search_matches_reference(&a, &b, &mut random);
            }
        }
    }
}

#[test]
fn find_nearest_on_floats_with_outliers_equals_scalar_reference() {
    let mut random = Random::new(2, 0);
    for (rows, columns, dimension) in SHAPES {
        for (offset, outlier_ratio) in [(0.0, 0.0), (3e4, 0.0), (0.0, 0.1)] {
            let mut doubles = Vec::new();
            for _ in 0..rows + columns {
                let outlier = [f64::NAN, f64::INFINITY, 1e6, -40.0, 9.0][random.next_index(5)];
                doubles.extend((1..dimension).map(|_| offset + random.next_normal()));
                doubles.push(if random.next_uniform() < outlier_ratio {
                    outlier
                } else {
                    offset
                });
            }
            let singles: Vec<f32> = doubles.iter().map(|&value| value as f32).collect();
            let (singles, doubles) = (
                singles.split_at(rows * dimension),
                doubles.split_at(rows * dimension),
            );
            let kinds = [
                [
                    DescriptorData::F32(singles.0),
                    DescriptorData::F32(singles.1),
                ],
                [
                    DescriptorData::F64(doubles.0),
                    DescriptorData::F64(doubles.1),
                ],
            ];
            for kind in kinds {
                let [a, b] = kind.map(|values| Descriptors::new(values, dimension).unwrap());
                assert_search_matches_reference(&a, &b, &mut random);
                assert_search_matches_reference(
                    &a.with_cosine_metric(),
                    &b.with_cosine_metric(),
                    &mut random,
                );
            }
        }
    }
}
