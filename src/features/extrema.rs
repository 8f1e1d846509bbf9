//! 3 × 3 non-maximum suppression and subpixel refinement, for responses computed row by row.

use std::ops::Range;

use crate::error::Result;
use crate::image::{Plane, Register, load_register};
use crate::runtime::Context;
use crate::simd::*;

const BAND_ROWS: usize = 64;

/// Three consecutive padded rows of a response.
pub type RowWindow<'a> = [&'a [f32]; 3];

/// Runs `scan` in parallel on bands of the rows at least `border` from the edge, and returns the
/// outputs of each band. `scan` receives a scratch plane of `scratch_rows` rows.
pub fn scan_bands<T: Send + Clone>(
    context: &Context,
    plane: &Plane,
    border: usize,
    scratch_rows: usize,
    scan: impl Fn(Range<usize>, &mut Plane, &mut Vec<T>) + Sync,
) -> Result<Vec<Vec<T>>> {
    if plane.width.min(plane.height) <= 2 * border {
        return Ok(Vec::new());
    }
    let rows = plane.height - 2 * border;
    let bands = rows.div_ceil(BAND_ROWS);
    let mut outputs = vec![Vec::new(); bands];
    context.serial_if(plane.is_small()).for_each_with(
        outputs.iter_mut().enumerate(),
        || Plane::new(plane.width, scratch_rows),
        |scratch, (band, outputs)| {
            let band_start = |band| border + band * rows / bands;
            scan(band_start(band)..band_start(band + 1), scratch, outputs);
            Ok(())
        },
    )?;
    Ok(outputs)
}

/// Reduces the 8-neighborhood of the pixels from `x` on in two halves: the four neighbors that
/// precede in raster order, and the four that follow. A strict comparison with only one half breaks
/// ties.
#[inline(always)]
fn reduce_neighbors<S: Simd>(
    simd: S,
    [above, center, below]: RowWindow,
    x: usize,
    reduce: impl Fn(Register<S>, Register<S>) -> Register<S>,
) -> (Register<S>, Register<S>) {
    let window = x - 1..x + 1 + S::f32s::LEN;
    let (above, center, below) = (
        &above[window.clone()],
        &center[window.clone()],
        &below[window],
    );
    let before = reduce(load_register(simd, above, 0), load_register(simd, above, 1));
    let after = reduce(load_register(simd, below, 2), load_register(simd, below, 1));
    (
        reduce(
            before,
            reduce(
                load_register(simd, above, 2),
                load_register(simd, center, 0),
            ),
        ),
        reduce(
            after,
            reduce(
                load_register(simd, below, 0),
                load_register(simd, center, 2),
            ),
        ),
    )
}

/// The mask of the pixels from `x` on that are maxima of their 8-neighborhood.
#[inline(always)]
pub fn is_local_max<S: Simd>(simd: S, rows: RowWindow, x: usize) -> S::mask32s {
    let center = load_register(simd, rows[1], x);
    let (before, after) = reduce_neighbors(
        simd,
        rows,
        x,
        #[inline(always)]
        |a, b| a.max(b),
    );
    center.simd_gt(before) & center.simd_ge(after)
}

/// The mask of the pixels from `x` on that are minima of their 8-neighborhood.
#[inline(always)]
pub fn is_local_min<S: Simd>(simd: S, rows: RowWindow, x: usize) -> S::mask32s {
    let center = load_register(simd, rows[1], x);
    let (before, after) = reduce_neighbors(
        simd,
        rows,
        x,
        #[inline(always)]
        |a, b| a.min(b),
    );
    center.simd_lt(before) & center.simd_le(after)
}

/// The columns in `range` for which `predicate` sets a lane. `bitmask_words` is a scratch buffer.
/// `range` must start within the first few columns, so that whole 64-bit words fit in a padded row.
#[inline(always)]
pub fn find_marked_columns<S: Simd>(
    range: Range<usize>,
    bitmask_words: &mut Vec<u64>,
    predicate: impl Fn(usize) -> S::mask32s,
) -> impl Iterator<Item = usize> {
    const BITS: usize = u64::BITS as usize;
    bitmask_words.resize(range.len().div_ceil(BITS), 0);
    for (index, word) in bitmask_words.iter_mut().enumerate() {
        let mut bits = 0;
        for register in 0..BITS / S::f32s::LEN {
            let offset = register * S::f32s::LEN;
            bits |= predicate(range.start + index * BITS + offset).to_bitmask() << offset;
        }
        *word = bits;
    }
    let (mut bitmask_words, mut bits, mut next) = (bitmask_words.iter(), 0u64, range.start);
    std::iter::from_fn(move || {
        while bits == 0 {
            (bits, next) = (*bitmask_words.next()?, next + BITS);
        }
        let x = next - BITS + bits.trailing_zeros() as usize;
        bits &= bits - 1;
        (x < range.end).then_some(x)
    })
}

/// The second-order Taylor expansion at a pixel, by finite differences.
pub struct Quadratic {
    pub value: f32,
    pub gradient: [f32; 2],
    /// The second derivatives xx, xy and yy.
    pub hessian: [f32; 3],
}

impl Quadratic {
    #[inline(always)]
    pub fn fit([above, center, below]: RowWindow, x: usize) -> Self {
        let (above, center, below) = (
            &above[x - 1..x + 2],
            &center[x - 1..x + 2],
            &below[x - 1..x + 2],
        );
        Self {
            value: center[1],
            gradient: [0.5 * (center[2] - center[0]), 0.5 * (below[1] - above[1])],
            hessian: [
                (center[0] + center[2]) - 2.0 * center[1],
                0.25 * ((above[0] + below[2]) - (above[2] + below[0])),
                (above[1] + below[1]) - 2.0 * center[1],
            ],
        }
    }

    /// Interpolates linearly between `self` at `fraction` 0 and `other` at 1.
    #[inline(always)]
    pub fn lerp(&self, other: &Self, fraction: f32) -> Self {
        let interpolate = |from: f32, to: f32| from + fraction * (to - from);
        Self {
            value: interpolate(self.value, other.value),
            gradient: [0, 1].map(|index| interpolate(self.gradient[index], other.gradient[index])),
            hessian: [0, 1, 2].map(|index| interpolate(self.hessian[index], other.hessian[index])),
        }
    }

    #[inline(always)]
    pub fn determinant(&self) -> f32 {
        let [xx, xy, yy] = self.hessian;
        xx * yy - xy * xy
    }

    /// The subpixel offset of the extremum, given that the center pixel is a local extremum.
    #[inline(always)]
    pub fn compute_extremum_offset(&self) -> [f32; 2] {
        // On a ridge the Hessian is nearly singular; clamping `xy` keeps it definite.
        let [xx, xy, yy] = self.hessian;
        let max_xy = 0.7 * (xx * yy).sqrt();
        let hessian = [xx, xy.max(-max_xy).min(max_xy), yy];
        let [dx, dy] = Self { hessian, ..*self }.solve_newton_step(self.gradient);
        // On a plateau the Hessian can round to zero.
        if (dx + dy).is_finite() {
            [dx.clamp(-1.0, 1.0), dy.clamp(-1.0, 1.0)]
        } else {
            [0.0; 2]
        }
    }

    /// The Newton step -H⁻¹g for the gradient `g = [x, y]`.
    #[inline(always)]
    pub fn solve_newton_step(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let [xx, xy, yy] = self.hessian;
        let inverse = 1.0 / self.determinant();
        [(xy * y - yy * x) * inverse, (xy * x - xx * y) * inverse]
    }
}
