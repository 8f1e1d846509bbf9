//! The cascade from the dense search to aligned instances of one template.

use super::dense_search::search_map;
use super::edge_alignment::{Alignment, align_edges};
use super::local_search::refine_pose;
use super::orientation_map::{EXTRA_LEVELS, OrientationMap};
use super::pose::{Hypothesis, suppress_non_maxima};
use super::template::CutoutTemplate;
use crate::error::Result;
use crate::image::Pyramid;
use crate::recognition::objects::{LAYER_RATIO, OpponentColorPyramid};
use crate::runtime::Context;

/// The finest level of the dense search, at which an instance covers about 40 × 40 pixels.
const MIN_DENSE_LEVEL: usize = 3;
/// The minimum score after each local search, and the fraction of it that ends one early.
const MIN_LOCAL_SCORE: f32 = 0.4;
const BAIL_OUT_FRACTION: f32 = 0.85;
/// The number of hypotheses of one level that each local search passes on.
const MAX_REFINED_HYPOTHESES: usize = 100;

/// An image, prepared for the search of any number of templates.
pub struct CutoutScene {
    channels: Vec<Pyramid>,
    /// From level 1: `maps[i]` is the map of level `i + 1`.
    maps: Vec<OrientationMap>,
}

impl CutoutScene {
    /// `pixels` are gray or RGB. Width and height are at least 2.
    pub fn new(
        context: &Context,
        pixels: &[u8],
        width: usize,
        channel_count: usize,
    ) -> Result<Self> {
        let channels = OpponentColorPyramid::new(context, pixels, width, channel_count)?.channels;
        let maps = context.map(channels[0].layers.len() - 1 + EXTRA_LEVELS, |index| {
            OrientationMap::new(&context.serial(), &channels, index + 1)
        })?;
        let maps = maps.into_iter().flatten().collect();
        Ok(Self { channels, maps })
    }

    /// The alignments of `template` with at least `min_support`. Several can cover one instance.
    pub fn locate_template(
        &self,
        context: &Context,
        template: &CutoutTemplate,
        min_support: f32,
    ) -> Result<Vec<Alignment>> {
        if template.stages.iter().any(|stage| stage.peaks.is_empty()) {
            return Ok(Vec::new());
        }
        let mut hypotheses = Vec::new();
        for level in MIN_DENSE_LEVEL..=self.maps.len() {
            hypotheses.append(&mut self.search_level(context, template, level)?);
        }
        let min_distance = LAYER_RATIO.powi(template.stages[1].level as i32);
        let hypotheses = suppress_non_maxima(hypotheses, template.radius, min_distance, usize::MAX);
        let alignments = context.map(hypotheses.len(), |index| {
            Ok(align_edges(
                template,
                &self.channels,
                hypotheses[index],
                min_support,
            ))
        })?;
        Ok(alignments.into_iter().flatten().collect())
    }

    fn search_level(
        &self,
        context: &Context,
        template: &CutoutTemplate,
        level: usize,
    ) -> Result<Vec<Hypothesis>> {
        let mut hypotheses = search_map(context, template, &self.maps[level - 1])?;
        for peaks in &template.stages[1..] {
            let level_difference = template.stages[0].level - peaks.level;
            let Some(map_index) = (level - 1).checked_sub(level_difference) else {
                break;
            };
            let (map, bail_out_score) =
                (&self.maps[map_index], BAIL_OUT_FRACTION * MIN_LOCAL_SCORE);
            let mut refined = context.map(hypotheses.len(), |index| {
                Ok(refine_pose(
                    template,
                    peaks,
                    map,
                    hypotheses[index],
                    bail_out_score,
                ))
            })?;
            refined.retain(|hypothesis| hypothesis.score >= MIN_LOCAL_SCORE);
            let min_distance = 2.0 * LAYER_RATIO.powi(peaks.level as i32);
            hypotheses = suppress_non_maxima(
                refined,
                template.radius,
                min_distance,
                MAX_REFINED_HYPOTHESES,
            );
        }
        Ok(hypotheses)
    }
}
