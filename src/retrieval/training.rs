//! Hierarchical k-means (Nistér and Stewénius, 2006) on bytes or bits.

use super::kmeans::{Centers, ClusterMembers, Initialization, kmeans};
use crate::error::{Error, Result};
use crate::matching::{DescriptorData, Descriptors, Search};
use crate::runtime::{Context, Random};

/// A node is clustered on a sample of this many rows per branch; more barely changes its centers.
const MAX_ROWS_PER_BRANCH: usize = 1000;
/// More k-means iterations do not improve retrieval accuracy.
const ITERATIONS: usize = 6;
const ROWS_PER_TASK: usize = 4096;

#[derive(Clone, Copy)]
pub struct TreeShape {
    pub branching: usize,
    pub depth: usize,
    /// A node gets at most one branch for this many rows.
    pub rows_per_word: usize,
}

/// The arrays of a [`super::Tree`].
pub struct TrainedTree {
    pub centers: Vec<u8>,
    pub links: Vec<[u32; 2]>,
}

/// Reports one unit of progress per assignment of a row to a center.
pub fn train_tree(
    context: &Context,
    set: &Descriptors,
    shape: TreeShape,
    seed: u64,
) -> Result<TrainedTree> {
    let (DescriptorData::Bits(bytes) | DescriptorData::Bytes(bytes)) = set.data() else {
        return Err(Error::Invalid(
            "train_tree requires byte or binary descriptors".into(),
        ));
    };
    let dimension = set.dimension();
    // Splitting keeps the order, so the first rows of every node are a random sample of it.
    let mut rows: Vec<u32> = (0..set.row_count() as u32).collect();
    Random::new(seed, u64::MAX).shuffle(&mut rows);
    let gather = |rows: &[u32]| -> Vec<u8> {
        let mut gathered = Vec::with_capacity(rows.len() * dimension);
        for &row in rows {
            gathered.extend_from_slice(&bytes[row as usize * dimension..][..dimension]);
        }
        gathered
    };
    let split = |context: &Context, rows: &[u32], k: usize, node: usize| {
        let sample = gather(&rows[..rows.len().min(MAX_ROWS_PER_BRANCH * k.max(10))]);
        let sample = wrap_descriptors(set, &sample)?;
        let start = Initialization::KMeansPlusPlus(k, Random::new(seed, node as u64));
        let mut clusters = kmeans(context, &sample, start, ITERATIONS)?;
        let base = clusters.centers.to_descriptors(set)?;
        clusters.labels.resize(rows.len(), 0);
        let tasks = (rows[sample.row_count()..].chunks(ROWS_PER_TASK))
            .zip(clusters.labels[sample.row_count()..].chunks_mut(ROWS_PER_TASK));
        context.for_each(tasks, |(rows, labels)| {
            let nearest = Search::new(&wrap_descriptors(set, &gather(rows))?, &base)
                .find_nearest(&context.serial(), 1)?;
            for (label, neighbor) in labels.iter_mut().zip(nearest.as_slice()) {
                *label = neighbor.index;
            }
            Ok(())
        })?;
        let members = ClusterMembers::new(&clusters.labels, base.row_count());
        let get_child_rows = |label| {
            members
                .get_rows(label)
                .iter()
                .map(|&row| rows[row as usize])
                .collect()
        };
        let children: Vec<Vec<u32>> = (0..base.row_count()).map(get_child_rows).collect();
        let Centers::Bytes(centers) = clusters.centers else {
            unreachable!("byte descriptors have byte centers");
        };
        Ok((centers, children))
    };

    let mut tree = TrainedTree {
        centers: split(
            context,
            &rows[..rows.len().min(10 * MAX_ROWS_PER_BRANCH)],
            1,
            0,
        )?
        .0,
        links: Vec::new(),
    };
    let (mut level, mut word_count) = (vec![rows], 0);
    for depth in 0..=shape.depth {
        let first_node = tree.links.len();
        let has_few_nodes = level.len() < 4 * context.thread_count();
        let splits = context.map(level.len(), |index| {
            let rows = &level[index];
            let k =
                ((rows.len() + shape.rows_per_word / 2) / shape.rows_per_word).min(shape.branching);
            let children = match depth < shape.depth && k > 1 {
                true => Some(split(
                    &context.serial_if(!has_few_nodes),
                    rows,
                    k,
                    first_node + index,
                )?),
                false => None,
            };
            Ok(children.filter(|(_, children)| children.len() > 1))
        })?;
        let mut next_level = Vec::new();
        for split in splits {
            let Some((centers, children)) = split else {
                tree.links.push([word_count, 0]);
                word_count += 1;
                continue;
            };
            let first_child = first_node + level.len() + next_level.len();
            tree.links.push([first_child as u32, children.len() as u32]);
            tree.centers.extend(centers);
            next_level.extend(children);
        }
        level = next_level;
    }
    Ok(tree)
}

/// Wraps `bytes` as descriptors with the metric and dimension of `set`.
fn wrap_descriptors<'a>(set: &Descriptors, bytes: &'a [u8]) -> Result<Descriptors<'a>> {
    match set.data() {
        DescriptorData::Bits(_) => Descriptors::new(DescriptorData::Bits(bytes), set.dimension()),
        _ => Descriptors::new(DescriptorData::Bytes(bytes), set.dimension()),
    }
}
