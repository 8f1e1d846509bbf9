//! Compares the kernels with scalar reference implementations, at every instruction set.

use std::sync::Arc;

use super::hamming_embedding::Signature;
use super::match_kernel::filter_signatures;
use super::*;
use crate::matching::{DescriptorData, Descriptors};
use crate::runtime::{Context, Random};
use crate::simd::*;

fn generate_bytes(count: usize, random: &mut Random) -> Vec<u8> {
    (0..count).map(|_| random.next_u64() as u8).collect()
}

/// Each byte, or each bit as -1 or 1.
fn unpack_values(row: &[u8], is_binary: bool) -> Vec<i32> {
    let signs = |&byte: &u8| (0..8).map(move |bit| 2 * i32::from(byte >> bit & 1) - 1);
    match is_binary {
        true => row.iter().flat_map(signs).collect(),
        false => row.iter().map(|&byte| byte.into()).collect(),
    }
}

#[test]
fn assign_words_and_signatures_equal_scalar_reference() {
    let mut random = Random::new(0, 0);
    for (dimension, is_binary) in [(128, false), (7, false), (32, true), (11, true)] {
        let rows = generate_bytes(300 * dimension, &mut random);
        let kind = if is_binary {
            DescriptorData::Bits(&rows)
        } else {
            DescriptorData::Bytes(&rows)
        };
        let set = Descriptors::new(kind, dimension).unwrap();
        let shape = TreeShape {
            branching: 5,
            depth: 9,
            rows_per_word: 4,
        };
        let trained = train_tree(&Context::new(None), &set, shape, 0).unwrap();
        let (centers, links) = (trained.centers, trained.links);
        let center = |node: u32| {
            unpack_values(
                &centers[node as usize * dimension..][..dimension],
                is_binary,
            )
        };
        let projection = generate_bytes(64 * center(0).len(), &mut random);
        let stored =
            |bytes: &[u8]| Arc::new(ChecksummedArray::from_memory(bytes.to_vec(), "".into()));
        let tree = Tree::new(
            stored(&centers),
            stored(bytemuck::cast_slice(&links)),
            dimension,
            is_binary,
        )
        .unwrap();
        let embedding = HammingEmbedding::new(stored(&projection), &tree).unwrap();
        let vocabulary = Vocabulary {
            tree,
            embedding,
            scale: None,
            beam_width: 3,
        };

        let assign_reference = |row: &[u8]| {
            let row = unpack_values(row, is_binary);
            let cost = |node| {
                row.iter()
                    .zip(center(node))
                    .map(|(a, b)| (a - b).pow(2))
                    .sum::<i32>()
            };
            let mut beam = vec![0];
            for _ in 0..shape.depth {
                let children = |&node: &u32| match links[node as usize] {
                    [_, 0] => node..node + 1,
                    [first, count] => first..first + count,
                };
                beam = beam.iter().flat_map(children).collect();
                beam.sort_by_key(|&node| (cost(node), node));
                beam.truncate(3);
            }
            let (leaf, root) = (center(beam[0]), center(0));
            let residual =
                |i: usize| 4 * row[i] - 3 * leaf[i] - if is_binary { 0 } else { root[i] };
            let projected = |bit: usize| {
                let terms =
                    (0..row.len()).map(|i| residual(i) * i32::from(projection[64 * i + bit] as i8));
                u64::from(terms.sum::<i32>() > 0) << bit
            };
            (
                links[beam[0] as usize][0],
                (0..64).map(projected).sum::<u64>(),
            )
        };
        let expected: Vec<_> = rows.chunks(dimension).map(assign_reference).collect();
        for context in Context::for_every_simd_level() {
            let actual = vocabulary.assign(&context, &set, 1, true).unwrap();
            assert!(
                actual
                    .iter()
                    .map(|entry| (entry.word, entry.signature.signs))
                    .eq(expected.clone())
            );
        }
    }
}

#[test]
fn filter_signatures_equals_scalar_reference() {
    let mut random = Random::new(1, 0);
    for count in [0, 3, 64, 203] {
        let signatures: Vec<u64> = (0..count).map(|_| random.next_u64()).collect();
        let query = Signature {
            signs: random.next_u64(),
            reliable_bit_mask: random.next_u64(),
        };
        let distance = |signs: &u64| {
            let differing = (0..64).filter(|bit| (signs ^ query.signs) >> bit & 1 == 1);
            differing
                .map(|bit| {
                    if query.reliable_bit_mask >> bit & 1 == 1 {
                        3
                    } else {
                        1
                    }
                })
                .sum::<u32>()
        };
        let mut expected: Vec<_> = (0..).zip(signatures.iter().map(distance)).collect();
        expected.retain(|entry| entry.1 <= 62);
        for context in Context::for_every_simd_level() {
            let scratch_buffer = &mut Vec::new();
            let matches = dispatch!(context.level(), simd => filter_signatures(simd, &signatures, query, 62, scratch_buffer));
            let matches = matches
                .iter()
                .map(|&actual| (actual as u32, (actual >> 32) as u32));
            assert_eq!(matches.collect::<Vec<_>>(), expected);
        }
    }
}

#[test]
fn checksummed_array_reports_corruption_only_in_accessed_blocks() {
    let mut bytes = generate_bytes(3 * BLOCK_BYTES, &mut Random::new(2, 0));
    let checksums = compute_block_checksums(&Context::new(None), &bytes).unwrap();
    bytes[BLOCK_BYTES] ^= 1;
    let path = std::env::temp_dir().join(format!("fastransac-blocks-{}", std::process::id()));
    std::fs::write(&path, &bytes).unwrap();
    let file = Arc::new(StoredFile::open(path.clone()).unwrap());
    std::fs::remove_file(path).unwrap();
    let stored = ChecksummedArray::from_file(file, 0, bytes.len(), checksums).unwrap();
    // The first request copies from the file, and the second fills the cache.
    let range = 2 * BLOCK_BYTES + 5..3 * BLOCK_BYTES - 7;
    for is_cached in [false, true] {
        assert_eq!(
            *stored.read::<u8>(range.clone()).unwrap(),
            bytes[range.clone()]
        );
        assert_eq!(
            stored.get_resident::<u8>(range.clone()).is_some(),
            is_cached
        );
        assert!(
            stored
                .read::<u8>(BLOCK_BYTES + 9..BLOCK_BYTES + 10)
                .is_err()
        );
    }
    assert!(stored.get::<u8>(0..BLOCK_BYTES).is_ok());
    assert!(
        stored
            .get::<u8>(2 * BLOCK_BYTES - 1..3 * BLOCK_BYTES)
            .is_err()
    );
    assert!(
        stored
            .get::<u8>(3 * BLOCK_BYTES..3 * BLOCK_BYTES + 1)
            .is_err()
    );
}
