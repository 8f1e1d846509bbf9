//! A vocabulary tree (Nistér and Stewénius 2006) over bytes or bits. Leaves are found by beam
//! search (Schindler, Brown and Szeliski 2007) instead of greedy descent.

use std::sync::Arc;

use super::checksummed_array::ChecksummedArray;
use crate::error::Result;
use crate::matching::{compute_hamming_distance, compute_squared_l2_u8};
use crate::simd::prefetch;
use crate::simd::*;

/// The maximum number of nodes kept at each level.
pub const MAX_BEAM_WIDTH: usize = 4;
/// Up to this many values or bits per descriptor, no sum in a signature overflows.
pub const MAX_DIMENSION: usize = 4096;

/// The nearest nodes so far, sorted, each as `cost << 32 | node`.
pub type Beam = [u64; MAX_BEAM_WIDTH];
pub const NO_NODE: u64 = u64::MAX;

/// Node 0 is the root, and the children of a node are consecutive and come after it.
pub struct Tree {
    centers: Arc<ChecksummedArray>,
    links: Arc<ChecksummedArray>,
    pub(super) dimension: usize,
    pub(super) is_binary: bool,
    pub(super) word_count: usize,
}

#[derive(Clone, Copy)]
pub struct Nodes<'a> {
    centers: &'a [u8],
    /// A node's first child and their number; or a leaf's word and zero.
    links: &'a [[u32; 2]],
    dimension: usize,
    is_binary: bool,
}

impl Tree {
    pub fn new(
        centers: Arc<ChecksummedArray>,
        links: Arc<ChecksummedArray>,
        dimension: usize,
        is_binary: bool,
    ) -> Result<Self> {
        let all_links: &[[u32; 2]] = links.get_all()?;
        let word_count = all_links.iter().filter(|link| link[1] == 0).count();
        let is_valid_link =
            |(node, &[first, count]): (usize, &[u32; 2])| match (first as usize, count as usize) {
                (word, 0) => word < word_count,
                (first, count) => first > node && first + count <= all_links.len(),
            };
        let values = dimension * if is_binary { 8 } else { 1 };
        if !(word_count > 0
            && (1..=MAX_DIMENSION).contains(&values)
            && centers.value_count::<u8>() == all_links.len() * dimension
            && all_links.iter().enumerate().all(is_valid_link))
        {
            return Err(
                links.make_corrupt_file_error("the vocabulary's arrays do not form a valid tree")
            );
        }
        centers.get_all::<u8>()?;
        Ok(Self {
            centers,
            links,
            dimension,
            is_binary,
            word_count,
        })
    }

    /// The node of each word.
    pub(super) fn list_leaves(&self) -> Vec<u32> {
        let mut leaves = vec![0; self.word_count];
        for (node, link) in (0..).zip(self.nodes().links) {
            if let &[word, 0] = link {
                leaves[word as usize] = node;
            }
        }
        leaves
    }

    pub(super) fn nodes(&self) -> Nodes<'_> {
        fn as_slice<T: bytemuck::Pod>(array: &ChecksummedArray) -> &[T] {
            array
                .get_resident(0..array.value_count::<T>())
                .expect("checked by `new`")
        }
        Nodes {
            centers: as_slice(&self.centers),
            links: as_slice(&self.links),
            dimension: self.dimension,
            is_binary: self.is_binary,
        }
    }
}

impl<'a> Nodes<'a> {
    #[inline(always)]
    pub fn center(&self, node: u32) -> &'a [u8] {
        &self.centers[node as usize * self.dimension..][..self.dimension]
    }

    #[inline(always)]
    pub fn word(&self, leaf: u32) -> u32 {
        self.links[leaf as usize][0]
    }

    #[inline(always)]
    fn children(&self, node: u32) -> (u32, &'a [u8]) {
        match self.links[node as usize] {
            [_, 0] => (0, &[]),
            [first, count] => {
                let centers = &self.centers[first as usize * self.dimension..];
                (first, &centers[..count as usize * self.dimension])
            }
        }
    }
}

/// Finds the leaves of each row, keeping the `width` nearest nodes at each level. Ties go to the
/// earlier node.
#[simd]
pub fn run_beam_search<S: Simd>(
    simd: S,
    nodes: Nodes,
    rows: &[u8],
    width: usize,
    beams: &mut [Beam],
) {
    let mut start = [NO_NODE; MAX_BEAM_WIDTH];
    start[0] = 0;
    beams.fill(start);
    // All rows descend one level at a time, so that prefetching overlaps with distance computation.
    let mut descending = true;
    while std::mem::take(&mut descending) {
        for (index, row) in rows.chunks_exact(nodes.dimension).enumerate() {
            let upcoming_beam = beams
                .get(index + 1)
                .copied()
                .unwrap_or([NO_NODE; MAX_BEAM_WIDTH]);
            for &key in beams.get(index + 3).into_iter().flatten().take(width) {
                prefetch(
                    &nodes.links[..1],
                    size_of::<[u32; 2]>() * key as u32 as usize,
                );
            }
            let mut best = [NO_NODE; MAX_BEAM_WIDTH];
            let mut insert_sorted = |mut key: u64| {
                for kept in &mut best {
                    (*kept, key) = (key.min(*kept), key.max(*kept));
                }
            };
            for (&key, upcoming_key) in beams[index].iter().zip(upcoming_beam).take(width) {
                if key == NO_NODE {
                    break;
                }
                let upcoming_node = if upcoming_key == NO_NODE {
                    key
                } else {
                    upcoming_key
                } as u32;
                let upcoming_centers = nodes.children(upcoming_node).1;
                let (first, centers) = nodes.children(key as u32);
                if centers.is_empty() {
                    insert_sorted(key);
                    continue;
                }
                descending = true;
                let upcoming_offset = upcoming_centers
                    .as_ptr()
                    .addr()
                    .wrapping_sub(centers.as_ptr().addr());
                // Specialized for the ORB and SIFT dimensions, so that their loops unroll.
                macro_rules! scan_children {
                    ($dimension:expr, |$row:ident, $center:ident| $cost:expr) => {
                        for (node, $center) in
                            (u64::from(first)..).zip(centers.chunks_exact($dimension))
                        {
                            let $row = &row[..$dimension];
                            // One center per distance, since a burst of prefetches would stall.
                            prefetch($center, upcoming_offset);
                            insert_sorted($cost << 32 | node);
                        }
                    };
                }
                match (nodes.is_binary, nodes.dimension) {
                    (true, 32) => {
                        scan_children!(32, |row, center| compute_hamming_distance(row, center))
                    }
                    (true, dimension) => {
                        scan_children!(dimension, |row, center| compute_hamming_distance(
                            row, center
                        ))
                    }
                    (false, 128) => {
                        scan_children!(128, |row, center| compute_squared_l2_u8(simd, row, center))
                    }
                    (false, dimension) => {
                        scan_children!(dimension, |row, center| compute_squared_l2_u8(
                            simd, row, center
                        ))
                    }
                }
            }
            beams[index] = best;
        }
    }
}
