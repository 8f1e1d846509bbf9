//! The template of a cut-out: the peaks of its orientation maps, and its edge points.

use std::f32::consts::PI;

use nalgebra::Matrix2;

use super::orientation_map::{
    BIN_COUNT, OrientationMap, ZERO_RESPONSE, compute_orientation_tensor,
};
use crate::error::{Error, Result};
use crate::image::{Pyramid, Sampler};
use crate::recognition::objects::{OpponentColorPyramid, Vector, build_pyramid};
use crate::runtime::Context;

/// The pyramid level and the maximum number of peaks, for the dense search and each local search.
/// A template of 160 × 160 pixels covers 200 cells of the first level.
const STAGES: [(usize, usize); 3] = [(6, 96), (4, 192), (2, 320)];
/// A peak is this many response steps, 1.5 standard deviations, above its surroundings.
const MIN_PEAK_HEIGHT: f32 = 6.0;
/// The pyramid layers with edge points. The last is that of the smallest detectable instance.
const EDGE_LAYER_COUNT: usize = 5;
/// An edge point has this fraction of the largest gradient magnitude.
const MIN_EDGE_STRENGTH: f32 = 0.1;

/// A cell and an orientation in which the template has edges.
#[derive(Clone, Copy)]
pub struct Peak {
    /// From the template's center, in pixels.
    pub position: Vector,
    /// The angle of the edge normal, in bins.
    pub angle: f32,
}

pub struct PeakSet {
    pub level: usize,
    pub peaks: Vec<Peak>,
    /// The mean response of the peaks above `ZERO_RESPONSE`, in the template's own map.
    mean_height: f32,
}

#[derive(Clone, Copy)]
pub struct EdgePoint {
    /// From the template's center, in pixels.
    pub position: Vector,
    pub normal: Vector,
}

pub struct CutoutTemplate {
    pub center: Vector,
    /// The root-mean-square distance of the finest edge points from the center.
    pub radius: f32,
    /// Coarse to fine.
    pub stages: Vec<PeakSet>,
    /// For each pyramid layer, since blur moves the two edges of a thin stroke apart.
    pub edges: Vec<Vec<EdgePoint>>,
}

impl CutoutTemplate {
    /// `pixels` are RGBA, with a transparent margin.
    pub fn new(context: &Context, pixels: &[u8], width: usize) -> Result<Self> {
        let mut channels = OpponentColorPyramid::new(context, pixels, width, 4)?.channels;
        channels.push(build_pyramid::<4>(context, pixels, width, |p| p[3].into())?);
        let mut maps = Vec::new();
        for (level, _) in STAGES {
            let map = OrientationMap::new(context, &channels, level)?;
            maps.push(map.ok_or_else(|| Error::Invalid("the cut-out is too small".into()))?);
        }
        let mut edges = (0..EDGE_LAYER_COUNT)
            .map(|layer| detect_edge_points(context, &channels, layer))
            .collect::<Result<Vec<_>>>()?;
        let count = edges[0].len().max(1) as f32;
        let center = edges[0].iter().map(|edge| edge.position).sum::<Vector>() / count;
        for edge in edges.iter_mut().flatten() {
            edge.position -= center;
        }
        let squared_distances = edges[0].iter().map(|edge| edge.position.norm_squared());
        let select = |(map, (level, count))| PeakSet::select(map, level, count, center);
        Ok(Self {
            center,
            radius: (squared_distances.sum::<f32>() / count).sqrt().max(1.0),
            stages: maps.iter().zip(STAGES).map(select).collect(),
            edges,
        })
    }
}

impl PeakSet {
    /// Up to `max_count` maxima over orientation, evenly spread over the strongest.
    fn select(map: &OrientationMap, level: usize, max_count: usize, center: Vector) -> Self {
        let mut peaks = Vec::new();
        for y in 0..map.size[1] as isize {
            for x in 0..map.size[0] as isize {
                let get_height = |bin: usize| {
                    let index = map.compute_index(bin % BIN_COUNT, x, y);
                    f32::from(map.responses[index as usize]) - ZERO_RESPONSE
                };
                for bin in 0..BIN_COUNT {
                    let [before, height, after] =
                        [bin + BIN_COUNT - 1, bin, bin + 1].map(get_height);
                    if height >= MIN_PEAK_HEIGHT && height > before && height >= after {
                        let peak = Peak {
                            position: map.to_image(x, y) - center,
                            angle: bin as f32 + interpolate_peak([before, height, after]),
                        };
                        peaks.push((height, peak));
                    }
                }
            }
        }
        // The sort is stable, so peaks of equal height stay in raster order.
        peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
        let cutoff = peaks.get(max_count).map_or(0.0, |peak| peak.0);
        peaks.retain(|peak| peak.0 >= cutoff);
        let count = peaks.len().min(max_count);
        let selected = (0..count).map(|index| peaks[index * peaks.len() / count]);
        let (heights, peaks): (Vec<f32>, _) = selected.unzip();
        Self {
            level,
            peaks,
            mean_height: heights.iter().sum::<f32>() / count as f32,
        }
    }

    /// The bin and the cell offset of each peak under a pose whose `linear` maps pixels to cells.
    pub fn transform_peaks(
        &self,
        linear: Matrix2<f32>,
        perspective: Vector,
    ) -> impl Iterator<Item = (usize, [isize; 2])> {
        let rotation = (linear.m21 - linear.m12).atan2(linear.m11 + linear.m22);
        // The offsets make the values positive, so that the casts round down.
        let bin_offset = (rotation / PI + 2.0) * BIN_COUNT as f32 + 0.5;
        let round = |value: f32| (value + 4096.5) as i32 as isize - 4096;
        self.peaks.iter().map(move |peak| {
            let cell = linear * peak.position / (1.0 + perspective.dot(&peak.position)).max(0.1);
            let bin = (peak.angle + bin_offset) as u32 as usize % BIN_COUNT;
            (bin, [round(cell.x), round(cell.y)])
        })
    }

    /// The score for a sum of the peaks' responses: 0 on background, 1 on the template itself.
    pub fn compute_score(&self, sum: u16) -> f32 {
        (f32::from(sum) / self.peaks.len() as f32 - ZERO_RESPONSE) / self.mean_height
    }

    /// The inverse of [`Self::compute_score`].
    pub fn compute_sum(&self, score: f32) -> u16 {
        ((score * self.mean_height + ZERO_RESPONSE) * self.peaks.len() as f32) as u16
    }
}

/// The offset of the vertex of the parabola through a maximum and its two neighbors.
pub fn interpolate_peak([before, center, after]: [f32; 3]) -> f32 {
    0.5 * (after - before) / (2.0 * center - before - after).max(1e-12)
}

/// The subpixel maxima of the gradient magnitude along the gradient (Canny 1986).
fn detect_edge_points(
    context: &Context,
    channels: &[Pyramid],
    layer: usize,
) -> Result<Vec<EdgePoint>> {
    let [magnitudes, cosines, sines] = compute_orientation_tensor(context, channels, layer)?;
    let (width, height, sampler) = (
        magnitudes.width,
        magnitudes.height,
        Sampler::new(&magnitudes),
    );
    let pixels = || (0..height).flat_map(|y| (0..width).map(move |x| (x, y)));
    let max_magnitude = pixels()
        .map(|(x, y)| magnitudes.at(x, y))
        .fold(1e-3, f32::max);
    let detect = |(x, y): (usize, usize)| {
        let (sine, cosine) = (0.5 * sines.at(x, y).atan2(cosines.at(x, y))).sin_cos();
        let (point, normal) = (Vector::new(x as f32, y as f32), Vector::new(cosine, sine));
        let profile = [point - normal, point, point + normal].map(|at| sampler.at(at.x, at.y));
        (profile[1] > profile[0] && profile[1] >= profile[2]).then(|| {
            let position = point + normal * interpolate_peak(profile);
            EdgePoint {
                position: channels[0].layers[layer].to_image(position.into()).into(),
                normal,
            }
        })
    };
    let is_strong = |&(x, y): &_| magnitudes.at(x, y) > MIN_EDGE_STRENGTH * max_magnitude;
    Ok(pixels().filter(is_strong).filter_map(detect).collect())
}
