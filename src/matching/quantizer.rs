//! Scalar quantization of descriptors to integer codes, whose distances bound the exact ones.
//!
//! Values are clipped to a box and a ball, then rounded to a uniform grid. Clipping is a projection
//! onto a convex set and never increases a distance, so a lower bound depends on the rounding error
//! alone, and an outlier row does not loosen the bounds of other rows.

use super::descriptors::{DescriptorData, Descriptors};
use super::distance::compute_squared_l2_u8;
use super::grid::QuantizationGrid;
use super::packing::{INFINITE_DISTANCE, INT8_PAIRS_MAX_VALUE, Packing};
use crate::error::Result;
use crate::image::Buffer;
use crate::runtime::Context;
use crate::simd::*;

/// Padding after the last row, so that a full SIMD vector can be loaded from any offset in a row.
const PADDING_WORDS: usize = 16;

/// Maps descriptors to codes. All sets that are compared must share one quantizer.
pub struct ScalarQuantizer {
    packing: Packing,
    /// `None` where the codes hold bits or bytes exactly.
    grid: Option<QuantizationGrid>,
}

pub struct Codes {
    pub(super) packing: Packing,
    pub(super) words_per_row: usize,
    pub(super) words: Buffer<u32>,
    /// The code distance between each code and the zero code.
    pub(super) norms: Vec<i32>,
    /// For each row, the number of identical rows directly before it, as in zero padding. Those win
    /// ties.
    pub(super) duplicate_counts: Vec<u32>,
    /// `None` when the codes are exact.
    pub(super) errors: Option<QuantizationErrors>,
}

/// In grid steps.
pub(super) struct QuantizationErrors {
    /// The distance from each row to its code, clipping included; NaN for a non-finite row.
    pub total: Vec<f32>,
    /// The maximum rounding error over all rows.
    pub rounding: f32,
    pub steps_per_unit: f64,
}

impl Codes {
    #[inline(always)]
    pub(super) fn get_row(&self, row: usize) -> &[u32] {
        &self.words[row * self.words_per_row..][..self.words_per_row]
    }

    /// Loads the `index`-th SIMD vector of a row's words. It may extend into the next row.
    #[inline(always)]
    pub(super) fn load_vector<S: Simd>(&self, simd: S, row: usize, index: usize) -> S::u32s {
        let start = row * self.words_per_row + index * S::u32s::LEN;
        S::u32s::from_slice(simd, &self.words[start..start + S::u32s::LEN])
    }

    /// True for each non-finite row.
    pub fn has_nan_error(&self, row: usize) -> bool {
        (self.errors.as_ref()).is_some_and(|errors| errors.total[row].is_nan())
    }

    /// Whether a row's only error is rounding, so that its code also gives upper bounds.
    #[inline(always)]
    pub(super) fn is_unclipped(&self, row: usize) -> bool {
        (self.errors.as_ref()).is_none_or(|errors| errors.total[row] <= errors.rounding)
    }
}

fn has_bytes(set: &Descriptors) -> bool {
    matches!(set.data, DescriptorData::Bits(_) | DescriptorData::Bytes(_))
}

impl ScalarQuantizer {
    /// Fits a quantizer to `sets`. Returns `None` if they are empty, or if the dimension is so
    /// large that code distances would overflow.
    pub fn fit(level: Level, sets: &[&Descriptors], comparisons_per_row: usize) -> Option<Self> {
        let first = sets.iter().find(|set| set.row_count > 0)?;
        let packing = match first.data {
            DescriptorData::Bits(_) => Packing::select_for_bits(level, first.dimension),
            _ => Packing::select_for_values(
                level,
                first.dimension,
                has_bytes(first),
                comparisons_per_row,
            ),
        };
        match Self::fit_packing(level, sets, packing)? {
            Self {
                grid: Some(grid), ..
            } if grid.is_coarse && packing != Packing::Int16 => {
                Self::fit_packing(level, sets, Packing::Int16)
            }
            quantizer => Some(quantizer),
        }
    }

    /// [`Self::fit`] with codes of the given layout.
    pub(super) fn fit_packing(
        level: Level,
        sets: &[&Descriptors],
        packing: Packing,
    ) -> Option<Self> {
        let first = sets.iter().find(|set| set.row_count > 0)?;
        let max_code_value = ((INFINITE_DISTANCE - 1) as usize / first.dimension).isqrt() / 2;
        if max_code_value < 128 {
            return None;
        }
        let is_exact = has_bytes(first) && packing != Packing::Int8Pairs;
        let grid = (!is_exact).then(|| QuantizationGrid::fit(level, sets, packing, max_code_value));
        Some(Self { packing, grid })
    }

    pub fn encode(&self, context: &Context, set: &Descriptors) -> Result<Codes> {
        const ROWS_PER_TASK: usize = 512;
        let words_per_row = set
            .dimension
            .div_ceil(self.packing.values_per_word())
            .max(1);
        let mut words = Buffer::new(set.row_count * words_per_row + PADDING_WORDS);
        words[set.row_count * words_per_row..].fill(0);
        let mut norms = vec![0; set.row_count];
        let mut total = vec![0.0; set.row_count];
        let mut rounding_errors = vec![0.0; set.row_count.div_ceil(ROWS_PER_TASK)];
        let blocks = (words[..set.row_count * words_per_row]
            .chunks_mut(ROWS_PER_TASK * words_per_row))
        .zip(norms.chunks_mut(ROWS_PER_TASK))
        .zip(total.chunks_mut(ROWS_PER_TASK))
        .zip(&mut rounding_errors)
        .enumerate();
        let context = context.serial_if(set.row_count * set.dimension < 1 << 18);
        context.for_each(blocks, |(block, (((words, norms), errors), rounding))| {
            let rows = RowBlock {
                set,
                first: block * ROWS_PER_TASK,
                packing: self.packing,
                words,
                norms,
            };
            dispatch!(context.level(), simd => match (set.data, &self.grid) {
                (DescriptorData::Bits(bytes), _) | (DescriptorData::Bytes(bytes), None) => {
                    encode_bytes(simd, rows, bytes);
                }
                (DescriptorData::Bytes(values), Some(grid)) => {
                    *rounding = encode_quantized(simd, grid, rows, values, errors);
                }
                (DescriptorData::F32(values), Some(grid)) => {
                    *rounding = encode_quantized(simd, grid, rows, values, errors);
                }
                (DescriptorData::F64(values), Some(grid)) => {
                    *rounding = encode_quantized(simd, grid, rows, values, errors);
                }
                (_, None) => unreachable!("float descriptors always have a quantization grid"),
            });
            Ok(())
        })?;
        let errors = self.grid.as_ref().map(|grid| QuantizationErrors {
            total,
            rounding: rounding_errors.into_iter().fold(0.0, f32::max),
            steps_per_unit: grid.steps_per_unit,
        });
        let mut duplicate_counts = vec![0; set.row_count];
        for row in 1..set.row_count {
            if norms[row] == norms[row - 1] && set.equals_previous_row(row) {
                duplicate_counts[row] = duplicate_counts[row - 1] + 1;
            }
        }
        Ok(Codes {
            packing: self.packing,
            words_per_row,
            words,
            norms,
            duplicate_counts,
            errors,
        })
    }
}

/// Consecutive rows, and the output buffers for their codes.
struct RowBlock<'a> {
    set: &'a Descriptors<'a>,
    first: usize,
    packing: Packing,
    words: &'a mut [u32],
    norms: &'a mut [i32],
}

#[simd]
fn encode_bytes<S: Simd>(simd: S, rows: RowBlock, bytes: &[u8]) {
    rows.words.fill(0);
    let dimension = rows.set.dimension;
    let sources = bytes[rows.first * dimension..].chunks_exact(dimension);
    let codes = rows
        .words
        .chunks_exact_mut(rows.words.len() / rows.norms.len());
    let origin = vec![128; dimension];
    for ((code, norm), source) in codes.zip(rows.norms).zip(sources) {
        match rows.packing {
            Packing::Int16 => {
                let elements = bytemuck::cast_slice_mut(code).iter_mut().zip(source);
                elements.for_each(|(element, &byte)| *element = i16::from(byte) - 128);
            }
            Packing::Nibbles => {
                for (word, &byte) in code.iter_mut().zip(source) {
                    let duplicated = u32::from(byte) * 0x0001_0001;
                    *word = (duplicated | duplicated << 4) & 0x0f0f_0f0f;
                }
            }
            _ => {
                let (code, padding) = bytemuck::cast_slice_mut(code).split_at_mut(dimension);
                code.copy_from_slice(source);
                padding.fill(128);
            }
        }
        if matches!(rows.packing, Packing::Int8 | Packing::Int16) {
            *norm = compute_squared_l2_u8(simd, source, &origin) as i32;
        }
    }
}

/// Writes a row's unrounded grid coordinates to `steps`. `point` is padded to full SIMD vectors.
#[inline(always)]
fn map_to_grid<S: Simd, T: Copy + Into<f64>>(
    simd: S,
    grid: &QuantizationGrid,
    (point, scale): (&[T], f64),
    steps: &mut [S::f32s],
) {
    let lanes = S::f32s::LEN;
    let parts = point
        .chunks_exact(lanes)
        .zip(grid.dither.chunks_exact(lanes));
    if let Some(center) = &grid.center_f32 {
        for (((point, dither), center), steps) in parts.zip(center.chunks_exact(lanes)).zip(steps) {
            let point = S::f32s::from_fn(simd, |lane| point[lane].into() as f32);
            let offsets = point - S::f32s::from_slice(simd, center);
            *steps = offsets.mul_add(
                grid.steps_per_unit as f32,
                S::f32s::from_slice(simd, dither),
            );
        }
        return;
    }
    for (((point, dither), center), steps) in parts.zip(grid.center.chunks_exact(lanes)).zip(steps)
    {
        let mut halves = [S::f64s::splat(simd, 0.0); 2];
        for (half, start) in halves.iter_mut().zip([0, lanes / 2]) {
            let point = S::f64s::from_fn(simd, |lane| point[start + lane].into());
            let center = S::f64s::from_slice(simd, &center[start..][..lanes / 2]);
            *half = (point * scale - center) * grid.steps_per_unit;
        }
        *steps = halves[0].narrow(halves[1]) + S::f32s::from_slice(simd, dither);
    }
}

/// The scale factor that projects a box-clipped point onto the ball of `grid.radius`.
#[inline(always)]
fn compute_norm_clip_factor<S: Simd>(simd: S, grid: &QuantizationGrid, steps: &[S::f32s]) -> f32 {
    if grid.radius == f32::INFINITY {
        return 1.0;
    }
    let mut squares = S::f32s::splat(simd, 0.0);
    for steps in steps {
        let clipped = steps.max(-grid.max_value).min(grid.max_value);
        squares = clipped.mul_add(clipped, squares);
    }
    match squares.reduce_sum() {
        squares if squares > grid.radius * grid.radius => grid.radius / squares.sqrt(),
        _ => 1.0,
    }
}

/// Returns the largest rounding error.
#[simd]
fn encode_quantized<S: Simd, T: Copy + Default + Into<f64>>(
    simd: S,
    grid: &QuantizationGrid,
    rows: RowBlock,
    values: &[T],
    errors: &mut [f32],
) -> f32 {
    // Covers the `f32` arithmetic here and in the bounds, on distances of up to 2^15 steps.
    let add_safety_margin = |distance: f32| distance * 1.002 + 0.02;
    let (dimension, lanes) = (rows.set.dimension, S::f32s::LEN);
    let padded = dimension.next_multiple_of(lanes);
    let mut source = vec![T::default(); padded];
    let mut steps = vec![S::f32s::splat(simd, 0.0); padded / lanes];
    let mut integers = vec![S::i32s::splat(simd, 0); (padded / lanes).next_multiple_of(4)];
    let codes = rows.words.chunks_exact_mut(rows.words.len() / errors.len());
    let mut max_rounding = 0.0f32;
    for (row, ((code, norm), error)) in (rows.first..).zip(codes.zip(rows.norms).zip(errors)) {
        let mut point = &values[row * dimension..][..dimension];
        if padded > dimension {
            source[..dimension].copy_from_slice(point);
            point = &source;
        }
        let scale = rows.set.scales.as_ref().map_or(1.0, |scales| scales[row]);
        map_to_grid(simd, grid, (point, scale), &mut steps);
        let (factor, max_value) = (compute_norm_clip_factor(simd, grid, &steps), grid.max_value);
        let [mut total, mut rounding] = [S::f32s::splat(simd, 0.0); 2];
        let mut squares = S::i32s::splat(simd, 0);
        for (&steps, integer) in steps.iter().zip(&mut integers) {
            let clipped = steps.max(-max_value).min(max_value) * factor;
            let rounded = clipped.round_ties_even();
            total = (steps - rounded).mul_add(steps - rounded, total);
            rounding = (clipped - rounded).mul_add(clipped - rounded, rounding);
            *integer = rounded.to_int();
            squares += *integer * *integer;
        }
        let total = total.reduce_sum();
        let is_finite = |&value: &T| (value.into() * scale).is_finite();
        if !total.is_finite() && !point.iter().all(is_finite) {
            *error = f32::NAN;
            code.fill(rows.packing.zero_word());
            continue;
        }
        *error = add_safety_margin(total.sqrt());
        max_rounding = max_rounding.max(rounding.reduce_sum());
        *norm = (squares.reduce_sum() as u32).div_ceil(rows.packing.distance_unit()) as i32;
        pack_code(simd, &integers, rows.packing, code);
    }
    add_safety_margin(max_rounding.sqrt())
}

#[inline(always)]
fn pack_code<S: Simd>(simd: S, integers: &[S::i32s], packing: Packing, code: &mut [u32]) {
    let lanes = S::u32s::LEN;
    if packing == Packing::Int16 && code.len().is_multiple_of(lanes) {
        for (code, [low, high]) in code.chunks_exact_mut(lanes).zip(integers.as_chunks().0) {
            (low.relaxed_narrow(*high).bitcast::<S::u32s>()).store_slice(code);
        }
        return;
    }
    for (index, code) in code.chunks_mut(lanes).enumerate() {
        let narrow_to_i16 =
            |index: usize| integers[2 * index].relaxed_narrow(integers[2 * index + 1]);
        let words: S::u32s = match packing {
            Packing::Int8 => {
                (narrow_to_i16(2 * index).relaxed_narrow(narrow_to_i16(2 * index + 1)) ^ i8::MIN)
                    .bitcast()
            }
            Packing::Int8Pairs => {
                let low_bytes =
                    S::u8s::from_fn(simd, |lane| (lane % 16 / 4 * 4 + lane % 2 * 2) as u8);
                let pairs = narrow_to_i16(index)
                    .to_bytes()
                    .swizzle_dyn_within_blocks(low_bytes);
                (pairs + INT8_PAIRS_MAX_VALUE).bitcast()
            }
            _ => narrow_to_i16(index).bitcast(),
        };
        if code.len() == lanes {
            words.store_slice(code);
        } else {
            code.copy_from_slice(&words.as_slice()[..code.len()]);
        }
    }
}
