//! Corner detection by local maxima of a measure on the second-moment matrix (Harris and Stephens
//! 1988; Shi and Tomasi 1994).

use std::ops::Range;

use super::Region;
use super::extrema::{Quadratic, RowWindow, find_marked_columns, is_local_max, scan_bands};
use super::select::{self, Candidates, DetectionArea};
use crate::error::Result;
use crate::image::{Layer, Pixels, Plane, Register, load_register, store_register};
use crate::runtime::Context;
use crate::simd::*;

/// The differentiation scale of a layer, in its own pixels.
pub const DERIVATIVE_SIGMA: f32 = 1.2;
/// The combined radius of the gradient, the integration window and the non-maximum suppression.
const BORDER: usize = 4;
const WINDOW_SIZE: usize = 5;
const HARRIS_K: f32 = 0.04;
/// Converts the square root of a windowed gradient product to intensity per pixel.
const RESPONSE_SCALE: f32 = 1.0 / 32.0;
/// The minimum response, as a fraction of the image's intensity range per pixel.
const MIN_RESPONSE: f32 = 1e-4;

#[derive(Clone, Copy)]
pub enum Measure {
    Harris,
    /// The smaller eigenvalue (Shi and Tomasi 1994), which predicts tracking accuracy.
    MinEigenvalue,
}

/// Detects the `max_count` strongest corners that are at least `min_distance` pixels apart.
pub fn detect_strongest(
    context: &Context,
    image: Pixels,
    area: &DetectionArea,
    measure: Measure,
    max_count: usize,
    min_distance: f32,
) -> Result<Vec<Region>> {
    if image.width.min(image.height) <= 2 * BORDER {
        return Ok(Vec::new());
    }
    let Some(plane) = image.normalize_range(context)? else {
        return Ok(Vec::new());
    };
    let layer = Layer::from_image(plane).blurred_to(context, DERIVATIVE_SIGMA)?;
    let corners = detect(context, &layer, measure, 1.0)?.concat();
    Ok(select::select_with_min_distance(
        &corners,
        area,
        max_count,
        min_distance,
    ))
}

/// Detects every corner of a layer, as a region of `radius` layer pixels. The response is in
/// intensity per layer pixel.
pub fn detect(
    context: &Context,
    layer: &Layer,
    measure: Measure,
    radius: f32,
) -> Result<Candidates> {
    let detector = CornerDetector {
        layer,
        measure,
        radius: radius * layer.step,
    };
    scan_bands(
        context,
        &layer.plane,
        BORDER,
        SCRATCH_ROWS,
        |rows, scratch, detected| {
            dispatch!(context.level(), simd => scan_band(simd, &detector, rows, scratch, detected));
        },
    )
}

struct CornerDetector<'a> {
    layer: &'a Layer,
    measure: Measure,
    radius: f32,
}

/// The number of response rows that are computed together and share their gradients.
const GROUP_ROWS: usize = 4;
const RING_ROWS: usize = 2 * GROUP_ROWS;

/// The ring buffer of responses, then the vertical sums of xx, xy and yy for each row of a group.
const SCRATCH_ROWS: usize = RING_ROWS + 3 * GROUP_ROWS;
/// The response of column `x` is stored at `x - COLUMN_OFFSET`.
const COLUMN_OFFSET: usize = BORDER - 1;

#[inline(always)]
fn apply_binomial_kernel<S: Simd>([a, b, c, d, e]: [Register<S>; WINDOW_SIZE]) -> Register<S> {
    (b + d).mul_add(4.0, c.mul_add(6.0, a + e))
}

/// The gradient products xx, xy and yy from column `x + 1` on, summed vertically over the window of
/// each row of a group.
#[inline(always)]
fn sum_vertically<S: Simd>(
    simd: S,
    rows: &[&[f32]; GROUP_ROWS + WINDOW_SIZE + 1],
    x: usize,
) -> [[Register<S>; 3]; GROUP_ROWS] {
    let zeros = [S::f32s::splat(simd, 0.0); 3];
    let mut products = [zeros; GROUP_ROWS + WINDOW_SIZE - 1];
    for (y, products) in products.iter_mut().enumerate() {
        let dx = load_register(simd, rows[y + 1], x + 2) - load_register(simd, rows[y + 1], x);
        let dy = load_register(simd, rows[y + 2], x + 1) - load_register(simd, rows[y], x + 1);
        *products = [dx * dx, dx * dy, dy * dy];
    }
    let mut sums = [zeros; GROUP_ROWS];
    for (sums, window) in sums.iter_mut().zip(products.windows(WINDOW_SIZE)) {
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum = apply_binomial_kernel::<S>([
                window[0][index],
                window[1][index],
                window[2][index],
                window[3][index],
                window[4][index],
            ]);
        }
    }
    sums
}

#[inline(always)]
fn sum_horizontally<S: Simd>(simd: S, row: &[f32], x: usize) -> Register<S> {
    let window = &row[x..x + S::f32s::LEN + WINDOW_SIZE - 1];
    apply_binomial_kernel::<S>([
        load_register(simd, window, 0),
        load_register(simd, window, 1),
        load_register(simd, window, 2),
        load_register(simd, window, 3),
        load_register(simd, window, 4),
    ])
}

/// Writes the responses of the row group starting at `y` to `scratch`, starting at row `first_row`.
#[inline(always)]
fn compute_responses<S: Simd>(
    simd: S,
    detector: &CornerDetector,
    y: usize,
    scratch: &mut Plane,
    first_row: usize,
) {
    let (plane, lanes, stride) = (&detector.layer.plane, S::f32s::LEN, scratch.stride());
    let (ring_buffer, sums) = scratch.data_mut().split_at_mut(RING_ROWS * stride);
    // Slices of one length share their bounds checks.
    let length = plane.stride();
    let rows = std::array::from_fn(|index| {
        &plane.row((y + index - COLUMN_OFFSET).min(plane.height - 1))[..length]
    });
    let mut sum_rows = sums.chunks_exact_mut(stride);
    let mut sum_rows: [&mut [f32]; 3 * GROUP_ROWS] = std::array::from_fn(|_| {
        &mut sum_rows.next().expect("scratch has SCRATCH_ROWS rows")[..length]
    });
    for x in (0..plane.width).step_by(lanes) {
        let sums = sum_vertically(simd, &rows, x);
        for (sum_row, &sum) in sum_rows.iter_mut().zip(sums.as_flattened()) {
            store_register::<S>(sum, sum_row, x);
        }
    }
    for (out, products) in ring_buffer[first_row * stride..]
        .chunks_exact_mut(stride)
        .zip(sum_rows.as_chunks::<3>().0)
    {
        let (xx, xy, yy) = (
            &products[0][..length],
            &products[1][..length],
            &products[2][..length],
        );
        for x in (0..plane.width - 2 * COLUMN_OFFSET).step_by(lanes) {
            let (xx, xy, yy) = (
                sum_horizontally(simd, xx, x),
                sum_horizontally(simd, xy, x),
                sum_horizontally(simd, yy, x),
            );
            let trace = xx + yy;
            let response = match detector.measure {
                Measure::Harris => (trace * -HARRIS_K)
                    .mul_add(trace, xx.mul_sub(yy, xy * xy))
                    .max(0.0)
                    .sqrt(),
                Measure::MinEigenvalue => {
                    (trace - ((xx - yy) * (xx - yy) + xy * xy * 4.0).sqrt()) * 0.5
                }
            };
            store_register::<S>(response, out, x);
        }
    }
}

#[simd]
fn scan_band<S: Simd>(
    simd: S,
    detector: &CornerDetector,
    rows: Range<usize>,
    ring_buffer: &mut Plane,
    detected: &mut Vec<Region>,
) {
    let columns = BORDER - COLUMN_OFFSET..detector.layer.plane.width - BORDER - COLUMN_OFFSET;
    let threshold = (MIN_RESPONSE / RESPONSE_SCALE).powi(2);
    let mut bitmask_words = Vec::new();
    for (count, latest_row) in (rows.start - 1..=rows.end).enumerate() {
        if count % GROUP_ROWS == 0 {
            compute_responses(simd, detector, latest_row, ring_buffer, count % RING_ROWS);
        }
        if count < 2 {
            continue;
        }
        let window: RowWindow = [2, 1, 0].map(|lag| ring_buffer.row((count - lag) % RING_ROWS));
        let corners = find_marked_columns::<S>(
            columns.clone(),
            &mut bitmask_words,
            #[inline(always)]
            |x| {
                is_local_max(simd, window, x) & load_register(simd, window[1], x).simd_gt(threshold)
            },
        );
        for x in corners {
            detected.push(detector.refine_corner(
                Quadratic::fit(window, x),
                x + COLUMN_OFFSET,
                latest_row - 1,
            ));
        }
    }
}

impl CornerDetector<'_> {
    #[inline(always)]
    fn refine_corner(&self, fit: Quadratic, x: usize, y: usize) -> Region {
        let [dx, dy] = fit.compute_extremum_offset();
        let peak = fit.value + 0.5 * (dx * fit.gradient[0] + dy * fit.gradient[1]);
        let center = [x as f32 + dx, y as f32 + dy];
        Region::upright(
            self.layer.to_image(center),
            self.radius,
            RESPONSE_SCALE * peak.sqrt(),
        )
    }
}
