//! k-means (Lloyd 1982) with exact nearest-center assignment; k-majority (Grana et al. 2013) for
//! binary descriptors.

use std::collections::HashSet;

use super::seeding::select_initial_centers;
use crate::error::{Error, Result};
use crate::matching::{
    CenterSearch, Codes, DescriptorData, Descriptors, ScalarQuantizer, Search, compute_pair_costs,
};
use crate::runtime::{Context, Random};
use crate::simd::*;

/// Row-major, with the descriptors' element type. Bits are set by majority, and bytes are rounded.
pub enum Centers {
    Bytes(Vec<u8>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

pub struct Clusters {
    pub centers: Centers,
    /// Each row's nearest center. No cluster is empty.
    pub labels: Vec<u32>,
}

/// The rows of each label, in their order.
pub struct ClusterMembers {
    starts: Vec<usize>,
    rows: Vec<u32>,
}

impl ClusterMembers {
    pub fn new(labels: &[u32], k: usize) -> Self {
        let mut starts = vec![0; k + 2];
        labels
            .iter()
            .for_each(|&label| starts[label as usize + 2] += 1);
        for label in 2..starts.len() {
            starts[label] += starts[label - 1];
        }
        let mut rows = vec![0; labels.len()];
        for (row, &label) in (0..).zip(labels) {
            let next = &mut starts[label as usize + 1];
            rows[*next] = row;
            *next += 1;
        }
        Self { starts, rows }
    }

    pub fn get_rows(&self, label: usize) -> &[u32] {
        &self.rows[self.starts[label]..self.starts[label + 1]]
    }
}

impl Centers {
    /// `means` has one value for each bit of packed bits.
    fn new(template: &Descriptors, means: &[f64]) -> Self {
        let majority = |bits: &[f64; 8]| (0..8).map(|bit| u8::from(bits[bit] > 0.5) << bit).sum();
        match template.data() {
            DescriptorData::Bits(_) => {
                Self::Bytes(means.as_chunks::<8>().0.iter().map(majority).collect())
            }
            DescriptorData::Bytes(_) => {
                Self::Bytes(means.iter().map(|mean| (mean + 0.5) as u8).collect())
            }
            DescriptorData::F32(_) => Self::F32(means.iter().map(|&mean| mean as f32).collect()),
            DescriptorData::F64(_) => Self::F64(means.to_vec()),
        }
    }

    pub fn to_descriptors(&self, template: &Descriptors) -> Result<Descriptors<'_>> {
        let values = match (self, template.data()) {
            (Self::Bytes(values), DescriptorData::Bits(_)) => DescriptorData::Bits(values),
            (Self::Bytes(values), _) => DescriptorData::Bytes(values),
            (Self::F32(values), _) => DescriptorData::F32(values),
            (Self::F64(values), _) => DescriptorData::F64(values),
        };
        let set = Descriptors::new(values, template.dimension())?;
        Ok(if template.is_cosine() {
            set.with_cosine_metric()
        } else {
            set
        })
    }
}

/// Writes the mean of `rows`, which must not be empty.
#[simd]
fn compute_mean<S: Simd>(_simd: S, set: &Descriptors, rows: &[u32], mean: &mut [f64]) {
    mean.fill(0.0);
    let dimension = set.dimension();
    if let DescriptorData::Bits(bytes) = set.data() {
        // SWAR: each bit is expanded to an 8-bit counter, which holds up to 255 rows.
        for rows in rows.chunks(255) {
            let mut counts = vec![0u64; dimension];
            for &row in rows {
                for (count, &byte) in counts.iter_mut().zip(&bytes[row as usize * dimension..]) {
                    let bits = (u64::from(byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
                    *count += ((bits + 0x7f7f_7f7f_7f7f_7f7f) >> 7) & 0x0101_0101_0101_0101;
                }
            }
            let counts = counts.iter().flat_map(|count| count.to_le_bytes());
            mean.iter_mut()
                .zip(counts)
                .for_each(|(sum, count)| *sum += f64::from(count));
        }
    } else {
        for (index, &row) in rows.iter().enumerate() {
            set.prefetch(*rows.get(index + 4).unwrap_or(&row) as usize);
            set.add_row(row as usize, mean);
        }
    }
    divide_sum(set, rows, mean);
}

/// Turns the sum of `rows` into their mean.
#[inline(always)]
fn divide_sum(set: &Descriptors, rows: &[u32], mean: &mut [f64]) {
    mean.iter_mut().for_each(|sum| *sum /= rows.len() as f64);
    // Opposite directions have no mean direction.
    if set.is_cosine() && mean.iter().all(|&value| value as f32 == 0.0) {
        set.read_row(rows[0] as usize, mean);
    }
}

/// [`compute_mean`] of each non-empty cluster, but not for bits. It reads the rows in order, which
/// is faster if they are not in the cache.
#[simd]
fn compute_means_in_row_order<S: Simd>(
    _simd: S,
    set: &Descriptors,
    labels: &[u32],
    members: &ClusterMembers,
    means: &mut [f64],
) {
    let dimension = set.dimension();
    let mut sums = vec![0.0; means.len()];
    for (row, &label) in labels.iter().enumerate() {
        set.prefetch((row + 8).min(labels.len() - 1));
        set.add_row(row, &mut sums[label as usize * dimension..][..dimension]);
    }
    let outputs = means.chunks_mut(dimension).zip(sums.chunks(dimension));
    for (label, (mean, sum)) in outputs.enumerate() {
        if let rows @ [_, ..] = members.get_rows(label) {
            mean.copy_from_slice(sum);
            divide_sum(set, rows, mean);
        }
    }
}

/// Turns the `mean` of a cluster's previous rows into that of its current `row_count` rows,
/// from the few that `left` and `joined`. Returns false, with `mean` unchanged, where `compute_mean` is faster or more
/// accurate.
#[simd]
fn update_mean<S: Simd>(
    _simd: S,
    set: &Descriptors,
    row_count: usize,
    [left, joined]: [&[u32]; 2],
    mean: &mut [f64],
) -> bool {
    /// Subtracting a row that is this much longer than the mean loses 10 of the mean's 53 bits.
    const MAX_NORM_RATIO: f64 = 1024.0;
    // Their means are rounded, so that an error in the last bit could break a tie.
    let is_integer = matches!(
        set.data(),
        DescriptorData::Bits(_) | DescriptorData::Bytes(_)
    );
    if is_integer || 2 * (left.len() + joined.len()) >= row_count {
        return false;
    }
    let previous_count = row_count + left.len() - joined.len();
    let mut sums: Vec<f64> = mean
        .iter()
        .map(|value| value * previous_count as f64)
        .collect();
    let (mut point, mut left_squares) = (vec![0.0; mean.len()], vec![0.0; mean.len()]);
    for &row in left.iter().chain(joined) {
        set.prefetch(row as usize);
    }
    for &row in left {
        set.read_row(row as usize, &mut point);
        for ((sum, squares), value) in sums.iter_mut().zip(&mut left_squares).zip(&point) {
            *sum -= value;
            *squares += value * value;
        }
    }
    for &row in joined {
        set.add_row(row as usize, &mut sums);
    }
    let squared_norm = sums
        .iter()
        .map(|sum| (sum / row_count as f64).powi(2))
        .sum::<f64>();
    let is_accurate = left_squares.iter().sum::<f64>() < MAX_NORM_RATIO.powi(2) * squared_norm;
    if is_accurate {
        mean.iter_mut()
            .zip(sums)
            .for_each(|(mean, sum)| *mean = sum / row_count as f64);
    }
    is_accurate
}

/// Finds each row's nearest center, and keeps what the next iteration can use.
#[expect(clippy::large_enum_variant, reason = "there is only one")]
enum Labeler<'a> {
    Bounded(CenterSearch<'a>),
    Exhaustive(Option<(ScalarQuantizer, Codes)>),
}

impl<'a> Labeler<'a> {
    fn new(context: &Context, set: &'a Descriptors<'a>, k: usize) -> Result<Self> {
        if let Some(search) = CenterSearch::new(context, set, k)? {
            return Ok(Self::Bounded(search));
        }
        let Some(quantizer) = ScalarQuantizer::fit(context.level(), &[set], k) else {
            return Ok(Self::Exhaustive(None));
        };
        let codes = quantizer.encode(context, set)?;
        Ok(Self::Exhaustive(Some((quantizer, codes))))
    }

    /// Encoding has already read every value, so only suspect rows are read again.
    fn check_finite(&self, set: &Descriptors) -> Result<()> {
        let codes = match self {
            Self::Bounded(search) => Some(search.get_codes()),
            Self::Exhaustive(encoding) => encoding.as_ref().map(|(_, codes)| codes),
        };
        let mut point = vec![0.0; set.dimension()];
        let is_suspect = |&row: &usize| codes.is_none_or(|codes| codes.has_nan_error(row));
        for row in (0..set.row_count()).filter(is_suspect) {
            set.read_row(row, &mut point);
            if !point.iter().all(|value| value.is_finite()) {
                return Err(Error::Invalid(format!("row {row} is not finite")));
            }
        }
        Ok(())
    }

    fn find_labels(
        &mut self,
        context: &Context,
        set: &Descriptors,
        centers: &Descriptors,
    ) -> Result<Vec<u32>> {
        let center_codes;
        let codes = match self {
            Self::Bounded(search) => return Ok(search.find_labels(context, centers)?.to_vec()),
            Self::Exhaustive(None) => None,
            Self::Exhaustive(Some((quantizer, codes))) => {
                center_codes = quantizer.encode(context, centers)?;
                Some((&*codes, &center_codes))
            }
        };
        let search = Search {
            codes,
            ..Search::new(set, centers)
        };
        let nearest = search.find_nearest(context, 1)?;
        Ok(nearest
            .as_slice()
            .iter()
            .map(|neighbor| neighbor.index)
            .collect())
    }
}

/// How the initial centers are chosen.
pub enum Initialization<'a> {
    /// The cluster count, and the generator for k-means++.
    KMeansPlusPlus(usize, Random),
    /// Centers with the rows' element type and dimension.
    Explicit(&'a Descriptors<'a>),
}

/// Clusters the rows into `k` clusters, or fewer if there are fewer distinct rows; fails if a row is
/// not finite. Reports one unit of progress per row in each of `iterations + 1` passes.
pub fn kmeans(
    context: &Context,
    set: &Descriptors,
    initialization: Initialization,
    iterations: usize,
) -> Result<Clusters> {
    let k = match initialization {
        Initialization::KMeansPlusPlus(k, _) => k,
        Initialization::Explicit(centers) => {
            set.check_comparable(centers)?;
            centers.row_count()
        }
    };
    if k == 0 || k > set.row_count() {
        return Err(Error::Invalid(format!(
            "k must be between 1 and the row count {}; got {k}",
            set.row_count()
        )));
    }
    let width = set.dimension()
        * if matches!(set.data(), DescriptorData::Bits(_)) {
            8
        } else {
            1
        };
    let context = &context.serial_if(set.row_count() * k < 1 << 15);
    let compute_center = |set: &Descriptors, rows: &[u32], mean: &mut [f64]| {
        dispatch!(context.level(), simd => compute_mean(simd, set, rows, mean));
    };
    let mut means = vec![0.0; k * width];
    let mut labeler = Labeler::new(context, set, k)?;
    labeler.check_finite(set)?;
    let (source, rows) = match initialization {
        Initialization::KMeansPlusPlus(_, mut random) => {
            let search = match &labeler {
                Labeler::Bounded(search) => Some(search),
                Labeler::Exhaustive(_) => None,
            };
            (
                set,
                select_initial_centers(context, set, search, k, &mut random)?,
            )
        }
        Initialization::Explicit(centers) => (centers, (0..k).collect()),
    };
    for (mean, row) in means.chunks_mut(width).zip(rows) {
        compute_center(source, &[row as u32], mean);
    }
    let mut previous_labels: Vec<u32> = Vec::new();
    for iteration in 0.. {
        let centers = Centers::new(set, &means);
        let base = centers.to_descriptors(set)?;
        let labels = labeler.find_labels(context, set, &base)?;
        let members = ClusterMembers::new(&labels, k);
        let empty_labels: Vec<usize> = (0..k)
            .filter(|&label| members.get_rows(label).is_empty())
            .collect();
        let relocation_rows =
            find_farthest_rows(context.level(), set, &base, &labels, empty_labels.len());
        let has_converged = labels == previous_labels;
        // After the last iteration only empty clusters are relocated. Each relocation reduces the
        // loss, so the loop terminates.
        if has_converged || (iteration >= iterations && relocation_rows.is_empty()) {
            return Ok(remove_empty_clusters(set, &means, &labels, &members));
        }
        // On several threads, each would read only a part of the rows.
        let is_sequential = context.thread_count() == 1 && width == set.dimension();
        if iteration < iterations && previous_labels.is_empty() && is_sequential {
            dispatch!(context.level(), simd => compute_means_in_row_order(simd, set, &labels, &members, &mut means));
        } else if iteration < iterations {
            let mut changes = vec![[Vec::new(), Vec::new()]; k];
            for (row, (&previous, &label)) in (0..).zip(previous_labels.iter().zip(&labels)) {
                if previous != label {
                    changes[previous as usize][0].push(row);
                    changes[label as usize][1].push(row);
                }
            }
            context.for_each(means.chunks_mut(width).enumerate(), |(label, mean)| {
                let (rows, [left, joined]) = (members.get_rows(label), &changes[label]);
                let is_updated = !previous_labels.is_empty()
                    && dispatch!(context.level(), simd => update_mean(simd, set, rows.len(), [left, joined], mean));
                if !is_updated && !rows.is_empty() {
                    compute_center(set, rows, mean);
                }
                Ok(())
            })?;
        }
        for (label, row) in empty_labels.into_iter().zip(relocation_rows) {
            compute_center(set, &[row], &mut means[label * width..][..width]);
        }
        previous_labels = labels;
    }
    unreachable!()
}

/// Up to `count` distinct rows at a nonzero distance from their centers, farthest first.
fn find_farthest_rows(
    level: Level,
    set: &Descriptors,
    centers: &Descriptors,
    labels: &[u32],
    count: usize,
) -> Vec<u32> {
    if count == 0 {
        return Vec::new();
    }
    let pairs: Vec<_> = (0..)
        .zip(labels)
        .map(|(row, &label)| [row, label])
        .collect();
    let mut costs = Vec::new();
    compute_pair_costs(level, set, centers, &pairs, &mut costs);
    let cost = |row: &u32| costs[*row as usize];
    let mut rows: Vec<u32> = (0..labels.len() as u32)
        .filter(|row| cost(row) > 0.0)
        .collect();
    rows.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    let (mut seen, mut point) = (HashSet::<Vec<u64>>::new(), vec![0.0; set.dimension()]);
    let is_new = |row: &u32| {
        set.read_row(*row as usize, &mut point);
        seen.insert(point.iter().map(|value| value.to_bits()).collect())
    };
    rows.into_iter().filter(is_new).take(count).collect()
}

fn remove_empty_clusters(
    set: &Descriptors,
    means: &[f64],
    labels: &[u32],
    members: &ClusterMembers,
) -> Clusters {
    let k = members.starts.len() - 2;
    let (mut kept_means, mut new_labels) = (Vec::with_capacity(means.len()), Vec::with_capacity(k));
    for (label, mean) in means.chunks(means.len() / k).enumerate() {
        new_labels.push((kept_means.len() / mean.len()) as u32);
        if !members.get_rows(label).is_empty() {
            kept_means.extend_from_slice(mean);
        }
    }
    Clusters {
        centers: Centers::new(set, &kept_means),
        labels: labels
            .iter()
            .map(|&label| new_labels[label as usize])
            .collect(),
    }
}
