//! Cross-correlation by FFT, with the overlap-save method.
//!
//! The template is real, so two tiles are packed into the real and imaginary parts of one
//! transform. A tile is stored as blocks of 16 columns. For the row transforms, each band of 16
//! rows is transposed.

use super::column_blocks::{Channel, read_column_block, write_column_block};
use super::fft::{Complex, ComplexLanes, Fft, transpose};
use super::inputs::Channels;
use crate::error::Result;
use crate::image::{LANES, Plane, Samples};
use crate::runtime::Context;
use crate::simd::*;

/// 512 KiB: a longer tile exceeds the second-level cache.
const MAX_CACHED_TILE_LENGTH: usize = 1 << 12;

/// A planar correlation kernel, with as many channels as the image.
pub struct Kernel<'a> {
    pub values: &'a [f32],
    pub width: usize,
    pub height: usize,
}

/// Writes the sum over channels of `image` times `template`, at each position, into `scores`.
/// `offsets` are subtracted from the image's channels first, which reduces the rounding error.
pub fn correlate(
    context: &Context,
    image: &Channels,
    offsets: &[f32],
    template: &Kernel,
    scores: &mut [f32],
) -> Result<()> {
    let template_size = [template.width, template.height];
    let positions = [
        image.width - template_size[0] + 1,
        image.height - template_size[1] + 1,
    ];
    let size = choose_tile_size(template_size, positions);
    let transforms = size.map(Fft::new);
    let tiling = Tiling {
        context,
        row_fft: &transforms[0],
        column_fft: &transforms[1],
    };
    let stride = [
        size[0] - template_size[0] + 1,
        size[1] - template_size[1] + 1,
    ];
    let mut tiles = split_into_tiles(scores, positions[0], stride);
    let spectra = context.map(image.count, |channel| {
        let columns = tiling.transform_template_columns(template, channel)?;
        match tiles.len() {
            ..=2 => Ok(Spectrum::OnDemand(columns)),
            _ => tiling.transform_all_rows(&columns).map(Spectrum::Stored),
        }
    })?;
    context.for_each_with(
        tiles.chunks_mut(2),
        || ComplexBuffer::new(3 * size[0] + image.count * tiling.tile_length()),
        |elements, pair| tiling.correlate_pair(image, offsets, &spectra, elements.get_mut(), pair),
    )
}

/// The spectrum of one template channel, with the inverse FFT's 1/N factor applied.
enum Spectrum {
    /// By bands.
    Stored(ComplexBuffer),
    /// A tile whose rows are yet to be transformed. For a single use, that avoids the cache misses
    /// of storing the result.
    OnDemand(ComplexBuffer),
}

/// The power-of-two tile size with the lowest estimated total cost.
fn choose_tile_size(template_size: [usize; 2], positions: [usize; 2]) -> [usize; 2] {
    let sides = |axis: usize| {
        let smallest = template_size[axis].next_power_of_two().max(LANES);
        (0..5).map(move |doublings| smallest << doublings)
    };
    let cost = |size: &[usize; 2]| {
        let tiles = |axis: usize| positions[axis].div_ceil(size[axis] - template_size[axis] + 1);
        let area = size[0] * size[1];
        // A tile pair needs a forward and an inverse FFT, the template one forward FFT. Tiles above
        // 2¹⁵ pixels are penalized for cache misses.
        let transforms = 2 * (tiles(0) * tiles(1)).div_ceil(2) + 1;
        let per_pixel = area.ilog2() + 2 * area.ilog2().saturating_sub(15);
        (transforms * area).saturating_mul(per_pixel as usize)
    };
    let sizes = sides(0).flat_map(|width| sides(1).map(move |height| [width, height]));
    sizes.min_by_key(cost).expect("there are 25 sizes")
}

/// The part of the score map that one tile yields.
struct Tile<'a> {
    origin: [usize; 2],
    rows: Vec<&'a mut [f32]>,
}

fn split_into_tiles(scores: &mut [f32], width: usize, stride: [usize; 2]) -> Vec<Tile<'_>> {
    let mut tiles = Vec::new();
    for (band, rows) in scores.chunks_mut(width * stride[1]).enumerate() {
        let first = tiles.len();
        tiles.extend((0..width).step_by(stride[0]).map(|left| Tile {
            origin: [left, band * stride[1]],
            rows: Vec::with_capacity(stride[1]),
        }));
        for row in rows.chunks_mut(width) {
            for (tile, part) in tiles[first..].iter_mut().zip(row.chunks_mut(stride[0])) {
                tile.rows.push(part);
            }
        }
    }
    tiles
}

/// Complex values with unspecified initial contents, in a plane's aligned and pooled storage.
struct ComplexBuffer(Plane);

impl ComplexBuffer {
    fn new(count: usize) -> Self {
        Self(Plane::new(count * 2 * LANES, 1))
    }

    fn get(&self) -> &[ComplexLanes] {
        bytemuck::cast_slice(&self.0.row(0)[..self.0.width])
    }

    fn get_mut(&mut self) -> &mut [ComplexLanes] {
        let length = self.0.width;
        bytemuck::cast_slice_mut(&mut self.0.row_mut(0)[..length])
    }
}

struct Tiling<'a> {
    context: &'a Context<'a>,
    row_fft: &'a Fft,
    column_fft: &'a Fft,
}

impl Tiling<'_> {
    /// The stride between column blocks. The padding avoids cache set conflicts.
    fn block_stride(&self) -> usize {
        self.column_fft.length() + LANES
    }

    fn tile_length(&self) -> usize {
        self.block_stride() * self.row_fft.length() / LANES
    }

    /// Checks for cancellation within large tiles only; a small tile takes microseconds.
    fn check_cancelled_if_large(&self) -> Result<()> {
        if self.tile_length() > 1 << 16 {
            self.context.check_cancelled()
        } else {
            Ok(())
        }
    }

    /// Reads the one or two tiles at `origins`, and transforms their columns.
    fn transform_columns(
        &self,
        source: &Channel,
        origins: &[[usize; 2]],
        tile: &mut [ComplexLanes],
    ) -> Result<()> {
        let level = self.context.level();
        for (index, block) in tile.chunks_mut(self.block_stride()).enumerate() {
            self.check_cancelled_if_large()?;
            let block = &mut block[..self.column_fft.length()];
            for part in 0..2 {
                let origin = origins.get(part).map(|[x, y]| [x + index * LANES, *y]);
                dispatch!(level, simd => read_column_block(simd, source, origin, part, block));
            }
            // A block beyond the image is zero, and so is its transform.
            if origins
                .iter()
                .any(|[x, _]| x + index * LANES < source.width)
            {
                self.column_fft.forward(level, block);
            }
        }
        Ok(())
    }

    /// Transposes the 16 rows from `top` into `band`, and transforms them. Column blocks beyond
    /// the end of `tile` are zero.
    fn transform_rows(&self, tile: &[ComplexLanes], top: usize, band: &mut [ComplexLanes]) {
        let level = self.context.level();
        let (band_start, zeros) = band.split_at_mut(tile.len() / self.block_stride() * LANES);
        for (block, square) in tile
            .chunks(self.block_stride())
            .zip(band_start.chunks_mut(LANES))
        {
            if self.tile_length() > MAX_CACHED_TILE_LENGTH {
                prefetch(&block[top..top + LANES], size_of_val(block));
            }
            dispatch!(level, simd => transpose(simd, &block[top..], square));
        }
        zeros.fill(Default::default());
        self.row_fft.forward(level, band);
    }

    fn inverse_transform_rows(
        &self,
        band: &mut [ComplexLanes],
        top: usize,
        tile: &mut [ComplexLanes],
    ) {
        let level = self.context.level();
        self.row_fft.inverse(level, band);
        for (block, square) in tile.chunks_mut(self.block_stride()).zip(band.chunks(LANES)) {
            dispatch!(level, simd => transpose(simd, square, &mut block[top..]));
        }
    }

    /// A tile with only the column blocks of one template channel, scaled for [`Spectrum`].
    fn transform_template_columns(
        &self,
        template: &Kernel,
        channel: usize,
    ) -> Result<ComplexBuffer> {
        let area = self.row_fft.length() * self.column_fft.length();
        let length = template.width * template.height;
        let scaled: Vec<f32> = template.values[channel * length..][..length]
            .iter()
            .map(|value| value / area as f32)
            .collect();
        let source = Channel {
            samples: Samples::Floats(&scaled),
            width: template.width,
            offset: 0.0,
        };
        let mut tile = ComplexBuffer::new(template.width.div_ceil(LANES) * self.block_stride());
        self.transform_columns(&source, &[[0, 0]], tile.get_mut())?;
        Ok(tile)
    }

    fn transform_all_rows(&self, tile: &ComplexBuffer) -> Result<ComplexBuffer> {
        let mut spectrum =
            ComplexBuffer::new(self.row_fft.length() * self.column_fft.length() / LANES);
        for (index, band) in spectrum
            .get_mut()
            .chunks_mut(self.row_fft.length())
            .enumerate()
        {
            self.check_cancelled_if_large()?;
            self.transform_rows(tile.get(), index * LANES, band);
        }
        Ok(spectrum)
    }

    fn correlate_pair(
        &self,
        image: &Channels,
        offsets: &[f32],
        spectra: &[Spectrum],
        scratch: &mut [ComplexLanes],
        pair: &mut [Tile],
    ) -> Result<()> {
        let (level, width) = (self.context.level(), self.row_fft.length());
        let (bands, tiles) = scratch.split_at_mut(3 * width);
        let (sum, bands) = bands.split_at_mut(width);
        let (addend, template_band) = bands.split_at_mut(width);
        let origins: Vec<_> = pair.iter().map(|tile| tile.origin).collect();
        for (channel, tile) in tiles.chunks_mut(self.tile_length()).enumerate() {
            let source = Channel {
                samples: image.channel(channel),
                width: image.width,
                offset: offsets[channel],
            };
            self.transform_columns(&source, &origins, tile)?;
        }
        let output_width = pair
            .iter()
            .map(|tile| tile.rows[0].len())
            .max()
            .unwrap_or(0);
        let output_length = output_width.div_ceil(LANES) * self.block_stride();
        for top in (0..self.column_fft.length()).step_by(LANES) {
            self.check_cancelled_if_large()?;
            for (channel, tile) in tiles.chunks(self.tile_length()).enumerate() {
                self.transform_rows(tile, top, if channel == 0 { sum } else { addend });
                let addend = (channel > 0).then_some(&*addend);
                let factors = match &spectra[channel] {
                    Spectrum::Stored(bands) => &bands.get()[top / LANES * width..],
                    Spectrum::OnDemand(tile) => {
                        self.transform_rows(tile.get(), top, template_band);
                        &*template_band
                    }
                };
                dispatch!(level, simd => multiply_spectra(simd, sum, addend, factors));
            }
            self.inverse_transform_rows(sum, top, &mut tiles[..output_length]);
        }
        let lefts = (0..output_width).step_by(LANES);
        for (left, block) in lefts.zip(tiles.chunks_mut(self.block_stride())) {
            self.check_cancelled_if_large()?;
            self.column_fft
                .inverse(level, &mut block[..self.column_fft.length()]);
            for (part, tile) in pair.iter_mut().enumerate() {
                dispatch!(level, simd => write_column_block(simd, block, part, left, &mut tile.rows));
            }
        }
        Ok(())
    }
}

/// Sets `sum *= conj(factors)`, or `sum += addend * conj(factors)` if `addend` is given.
#[simd]
fn multiply_spectra<S: Simd>(
    simd: S,
    sum: &mut [ComplexLanes],
    addend: Option<&[ComplexLanes]>,
    factors: &[ComplexLanes],
) {
    for (index, (element, factor)) in sum.iter_mut().zip(factors).enumerate() {
        for lane in Complex::<S>::lanes() {
            let (current, factor) = (
                Complex::load(simd, element, lane),
                Complex::load(simd, factor, lane),
            );
            let result = match addend {
                None => current.times_conjugate(factor),
                Some(addend) => {
                    let product = Complex::load(simd, &addend[index], lane).times_conjugate(factor);
                    current.sum_and_difference(product).0
                }
            };
            result.store(element, lane);
        }
    }
}
