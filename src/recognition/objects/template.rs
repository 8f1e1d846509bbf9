//! The template of a model view: its patches, sampled for comparison with scenes.

use std::ops::Range;

use super::affine::Vector;
use super::color_pyramid::{OpponentColorPyramid, build_pyramid};
use crate::error::Result;
use crate::image::{LANES, Pyramid, Sampler};
use crate::recognition::outline::Point;
use crate::runtime::Context;

/// Pixels between a patch's samples, samples along its side, and samples between patches.
const PATCH_SPACING: f32 = 2.0;
const PATCH_SIDE: usize = 8;
const PATCH_STRIDE: usize = 4;
pub const PATCH_DISTANCE: f32 = PATCH_SPACING * PATCH_STRIDE as f32;
/// Pixels between the samples of the two grids that cover the whole view.
const GRID_SPACINGS: [f32; 2] = [10.0, 6.0];
/// The blur σ, as a fraction of the sample spacing.
const SIGMA_PER_SPACING: f32 = 0.6;
/// A sample is used if this fraction of its support is on the object; the background will differ in
/// a scene.
const MIN_OPACITY: f32 = 0.85;

/// The variance at which a region's `cornerness` is halved.
const HALF_TEXTURE_VARIANCE: f32 = 1e-3;

type Lanes = [f32; LANES];

/// Sixteen samples.
#[derive(Clone, Default)]
#[repr(align(64))]
pub struct Block {
    pub x: Lanes,
    pub y: Lanes,
    /// 1 for a sample, 0 for padding.
    pub weight: Lanes,
    pub color: [Lanes; 3],
    /// Each channel's x and y derivatives, per pixel.
    pub gradient: [[Lanes; 2]; 3],
}

/// Samples of one region at one blur.
pub struct Region {
    pub blocks: Vec<Block>,
    pub center: Vector,
    pub count: f32,
    pub sigma: f32,
    /// The isotropy of the structure tensor (cf. Förstner 1987), weighted by contrast: from 0 for a
    /// uniform region or a straight edge to 1.
    pub cornerness: f32,
}

pub struct ViewTemplate {
    pub channels: usize,
    /// The whole view, coarse then finer.
    pub grids: [Region; 2],
    pub patches: Vec<Region>,
    /// Evenly spaced points around the object.
    pub contour: Vec<Vector>,
}

impl ViewTemplate {
    /// `pixels` are gray or RGB with alpha: `channel_count` is 2 or 4. Width and height are at
    /// least 2.
    pub fn new(
        context: &Context,
        pixels: &[u8],
        width: usize,
        channel_count: usize,
        contour: &[Point],
    ) -> Result<Self> {
        let opacities: Vec<u8> = pixels
            .chunks(channel_count)
            .map(|pixel| pixel[channel_count - 1])
            .collect();
        let opacity = build_pyramid::<1>(context, &opacities, width, |p| f32::from(p[0]))?;
        let pyramid = OpponentColorPyramid::new(context, pixels, width, channel_count)?;
        let grids = GRID_SPACINGS.map(|spacing| {
            let lattice = Lattice::new(&pyramid, &opacity, spacing);
            lattice.extract_region(0..lattice.size[0], 0..lattice.size[1])
        });
        let lattice = Lattice::new(&pyramid, &opacity, PATCH_SPACING);
        let windows = |count: usize| {
            let starts = (0..count.saturating_sub(PATCH_STRIDE)).step_by(PATCH_STRIDE);
            starts.map(move |start| start..count.min(start + PATCH_SIDE))
        };
        let mut patches = Vec::new();
        for rows in windows(lattice.size[1]) {
            context.check_cancelled()?;
            let row = windows(lattice.size[0])
                .map(|columns| lattice.extract_region(columns, rows.clone()));
            patches.extend(row.filter(|patch| patch.count >= 0.55 * PATCH_SIDE.pow(2) as f32));
        }
        Ok(Self {
            channels: pyramid.channels.len(),
            grids,
            patches,
            contour: contour.iter().map(|point| point.cast()).collect(),
        })
    }
}

struct Sample {
    point: Vector,
    color: [f32; 3],
    gradient: [[f32; 3]; 2],
}

/// Evenly spaced samples, by rows; `None` off the object.
struct Lattice {
    samples: Vec<Option<Sample>>,
    size: [usize; 2],
    sigma: f32,
}

impl Lattice {
    fn new(pyramid: &OpponentColorPyramid, opacity: &Pyramid, spacing: f32) -> Self {
        let layer = opacity.find_nearest_layer(SIGMA_PER_SPACING * spacing);
        let base_plane = &opacity.layers[0].plane;
        let size =
            [base_plane.width, base_plane.height].map(|pixels| (pixels as f32 / spacing) as usize);
        let (sigma, opacity) = (opacity.layers[layer].sigma, opacity.layers[layer].sampler());
        let channels = pyramid.channels.iter();
        let channels: Vec<Sampler> = channels.map(|each| each.layers[layer].sampler()).collect();
        // Dividing by the blurred alpha excludes the background (normalized convolution).
        let color_at = |point: Vector| {
            let normalizer = 1.0 / opacity.at(point.x, point.y).max(0.01);
            [0, 1, 2].map(|index| {
                channels
                    .get(index)
                    .map_or(0.0, |channel| channel.at(point.x, point.y) * normalizer)
            })
        };
        let sample = |index: usize| {
            let grid_position = Vector::new((index % size[0]) as f32, (index / size[0]) as f32);
            let point = (grid_position * spacing).add_scalar((spacing - 1.0) / 2.0);
            let gradient = |step: Vector| {
                let (after, before) = (color_at(point + step), color_at(point - step));
                [0, 1, 2].map(|channel| (after[channel] - before[channel]) / (2.0 * step.sum()))
            };
            (opacity.at(point.x, point.y) >= MIN_OPACITY).then(|| Sample {
                point,
                color: color_at(point),
                gradient: [Vector::x(), Vector::y()].map(|axis| gradient(0.7 * sigma * axis)),
            })
        };
        let samples = (0..size[0] * size[1]).map(sample).collect();
        Self {
            samples,
            size,
            sigma,
        }
    }

    fn extract_region(&self, columns: Range<usize>, rows: Range<usize>) -> Region {
        let samples = rows.flat_map(|row| &self.samples[row * self.size[0]..][columns.clone()]);
        let (mut blocks, mut center, mut count) = (Vec::new(), Vector::zeros(), 0);
        let (mut sums, mut square_sum, [mut xx, mut xy, mut yy]) = ([0.0; 3], 0.0, [0.0; 3]);
        for sample in samples.flatten() {
            blocks.resize_with(count / LANES + 1, Block::default);
            let (block, lane) = (&mut blocks[count / LANES], count % LANES);
            (block.x[lane], block.y[lane]) = (sample.point.x, sample.point.y);
            block.weight[lane] = 1.0;
            for (channel, &value) in sample.color.iter().enumerate() {
                let (x, y) = (sample.gradient[0][channel], sample.gradient[1][channel]);
                block.color[channel][lane] = value;
                (
                    block.gradient[channel][0][lane],
                    block.gradient[channel][1][lane],
                ) = (x, y);
                sums[channel] += value;
                square_sum += value * value;
                (xx, xy, yy) = (xx + x * x, xy + x * y, yy + y * y);
            }
            center += sample.point;
            count += 1;
        }
        let normalizer = 1.0 / count.max(1) as f32;
        let variance = square_sum * normalizer
            - sums
                .iter()
                .map(|sum| (sum * normalizer).powi(2))
                .sum::<f32>();
        let isotropy = 2.0 * (xx * yy - xy * xy).max(0.0).sqrt() / (xx + yy + 1e-9);
        Region {
            blocks,
            center: center * normalizer,
            count: count as f32,
            sigma: self.sigma,
            cornerness: isotropy * variance.max(0.0) / (variance + HALF_TEXTURE_VARIANCE),
        }
    }
}
