//! A cascade from feature matches to detections of model views: each stage spends more time on
//! fewer hypotheses.

use super::affine::{Affine, Vector};
use super::color_pyramid::OpponentColorPyramid;
use super::deformation::DeformationField;
use super::expansion::expand_and_contract;
use super::patch_alignment::PatchAligner;
use super::scoring::score_patches;
use super::seeds::{Keypoint, Seed, generate_seeds};
use super::template::{PATCH_DISTANCE, ViewTemplate};
use crate::error::Result;
use crate::runtime::Context;

/// A seed with this many consistent matches skips photometric alignment, which occlusion can bias.
const MIN_RELIABLE_SUPPORT: usize = 6;
/// This many well-supported seeds are expanded first. Seeds in the region of one that reaches this
/// score are discarded.
const EARLY_EXPANSION_COUNT: usize = 6;
const EARLY_ACCEPT_SCORE: f32 = 40.0;
/// The number of hypotheses for coarse alignment, fine alignment and expansion, as (per view,
/// constant).
const STAGE_CAPACITIES: [(f32, f32); 3] = [(10.0, 100.0), (1.5, 20.0), (0.5, 8.0)];
/// Maps that differ by less than this many template pixels are duplicates.
const DUPLICATE_DISTANCE: f32 = 6.0;
/// Below this scale the scene lacks the resolution of the template's patches.
const MIN_SCALE: f32 = 0.2;
/// An expansion with fewer matches is not scored; most false hypotheses end here.
const MIN_MATCHES: usize = 10;

pub struct View<'a> {
    pub template: &'a ViewTemplate,
    /// In the view, and in the scene.
    pub matches: Vec<[Keypoint; 2]>,
}

/// One model view, registered to the scene.
pub struct ViewDetection {
    pub view: usize,
    pub outline: Vec<Vector>,
    pub matches: Vec<[Vector; 2]>,
    /// The distance between neighboring matches in the scene.
    pub spacing: f32,
    /// Each patch's position in the scene and its contribution to the score.
    pub patch_scores: Vec<(Vector, f32)>,
}

impl ViewDetection {
    pub fn total_score(&self) -> f32 {
        self.patch_scores
            .iter()
            .map(|(_, patch_score)| patch_score)
            .sum()
    }
}

#[derive(Clone, Copy)]
struct AffineHypothesis {
    view: usize,
    seed: Seed,
    map: Affine,
    score: f32,
}

impl AffineHypothesis {
    /// The seed's support, or 0 if alignment has moved the map away from the seed.
    fn count_support(&self) -> usize {
        let [source, target] = self.seed.points;
        let is_near = (self.map.apply(source) - target).norm() < 10.0 * self.map.scale();
        if is_near || self.seed.support >= MIN_RELIABLE_SUPPORT {
            self.seed.support
        } else {
            0
        }
    }
}

struct SearchContext<'a> {
    context: &'a Context<'a>,
    scene: &'a OpponentColorPyramid,
    views: &'a [View<'a>],
}

/// Every detection with at least `MIN_MATCHES` matches, whatever its score.
pub fn detect_views(
    context: &Context,
    scene: &OpponentColorPyramid,
    views: &[View],
) -> Result<Vec<ViewDetection>> {
    let search = SearchContext {
        context,
        scene,
        views,
    };
    let generate_hypotheses = |view: usize| {
        let hypothesis = |seed: Seed| AffineHypothesis {
            view,
            seed,
            map: seed.map,
            score: seed.support as f32,
        };
        let seeds = generate_seeds(context.level(), views[view].matches.iter().copied());
        Ok(seeds.into_iter().map(hypothesis).collect::<Vec<_>>())
    };
    let mut hypotheses = context.map(views.len(), generate_hypotheses)?.concat();

    let mut reliable = hypotheses.clone();
    reliable.retain(|hypothesis| hypothesis.seed.support >= 2 * MIN_RELIABLE_SUPPORT);
    search.suppress_non_maxima(&mut reliable, EARLY_EXPANSION_COUNT);
    let mut detections = search.expand_hypotheses(&reliable)?;
    for accepted in detections
        .iter()
        .filter(|each| each.total_score() >= EARLY_ACCEPT_SCORE)
    {
        // Masks only the matched region: another object may occlude the rest of the outline.
        let squared_radius = accepted.spacing.powi(2);
        let is_unexplained = |point: Vector| {
            accepted
                .matches
                .iter()
                .all(|[_, position]| (position - point).norm_squared() > squared_radius)
        };
        hypotheses.retain(|hypothesis| is_unexplained(hypothesis.seed.points[1]));
    }

    let capacities = STAGE_CAPACITIES
        .map(|(per_view, constant)| (per_view * views.len() as f32 + constant) as usize);
    search.align_and_score(&mut hypotheses, 0, 0)?;
    for (grid, &max_count) in capacities[..2].iter().enumerate() {
        search.suppress_non_maxima(&mut hypotheses, max_count);
        search.align_and_score(&mut hypotheses, grid, 10)?;
    }
    search.suppress_non_maxima(&mut hypotheses, capacities[2]);
    detections.append(&mut search.expand_hypotheses(&hypotheses)?);
    Ok(detections)
}

impl SearchContext<'_> {
    fn make_aligner(&self, view: usize) -> PatchAligner<'_> {
        PatchAligner::new(
            self.context.level(),
            self.scene,
            self.views[view].template.channels,
        )
    }

    /// Aligns each hypothesis on the template grid of index `grid`, and updates its score.
    fn align_and_score(
        &self,
        hypotheses: &mut [AffineHypothesis],
        grid: usize,
        max_iterations: usize,
    ) -> Result<()> {
        self.context.for_each(
            hypotheses.chunk_by_mut(|a, b| a.view == b.view),
            |hypotheses| {
                let mut aligner = self.make_aligner(hypotheses[0].view);
                let grid = &self.views[hypotheses[0].view].template.grids[grid];
                for hypothesis in hypotheses {
                    let max_iterations = if hypothesis.seed.support < MIN_RELIABLE_SUPPORT {
                        max_iterations
                    } else {
                        0
                    };
                    let aligned = aligner.align_affine(grid, hypothesis.map, max_iterations);
                    let Some(map) = aligned.filter(|map| map.scale() >= MIN_SCALE) else {
                        hypothesis.score = f32::NAN;
                        continue;
                    };
                    let similarity = aligner.compute_similarity(grid, &map);
                    // Anisotropic, small or truncated views correlate with background more easily.
                    let anisotropy = map.linear.norm_squared() / map.linear.determinant() - 2.0;
                    let penalty = 0.2 * anisotropy - 0.15 * map.scale().min(1.0).ln()
                        + 0.5 * (1.0 - similarity.visible_fraction);
                    hypothesis.map = map;
                    hypothesis.score = similarity.correlation
                        + similarity.color_similarity
                        + 0.1 * hypothesis.count_support() as f32
                        - penalty;
                }
                Ok(())
            },
        )
    }

    /// Keeps the `max_count` best distinct hypotheses, grouped by view.
    fn suppress_non_maxima(&self, hypotheses: &mut Vec<AffineHypothesis>, max_count: usize) {
        hypotheses.retain(|hypothesis| hypothesis.score.is_finite());
        hypotheses.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut kept: Vec<Vec<AffineHypothesis>> = vec![Vec::new(); self.views.len()];
        let mut count = 0;
        for hypothesis in hypotheses.iter().copied() {
            let center = self.views[hypothesis.view].template.grids[0].center;
            let is_distinct = |other: &AffineHypothesis| {
                let translation = (other.map.apply(center) - hypothesis.map.apply(center)).norm();
                let linear_distance = 35.0 * (other.map.linear - hypothesis.map.linear).norm();
                translation + linear_distance > DUPLICATE_DISTANCE * hypothesis.map.scale()
            };
            if count < max_count && kept[hypothesis.view].iter().all(is_distinct) {
                kept[hypothesis.view].push(hypothesis);
                count += 1;
            }
        }
        *hypotheses = kept.concat();
    }

    fn expand_hypotheses(&self, hypotheses: &[AffineHypothesis]) -> Result<Vec<ViewDetection>> {
        let detections = self.context.map(hypotheses.len(), |index| {
            let hypothesis = &hypotheses[index];
            let template = self.views[hypothesis.view].template;
            let mut aligner = self.make_aligner(hypothesis.view);
            let initial_field =
                DeformationField::new(self.context.level(), hypothesis.map, std::iter::empty());
            let expansion =
                expand_and_contract(self.context, &mut aligner, template, initial_field, 10)?;
            Ok(
                (expansion.matches.len() >= MIN_MATCHES).then(|| ViewDetection {
                    view: hypothesis.view,
                    outline: template
                        .contour
                        .iter()
                        .map(|&point| expansion.field.apply(point))
                        .collect(),
                    patch_scores: score_patches(
                        &mut aligner,
                        template,
                        &expansion.field,
                        hypothesis.count_support(),
                    ),
                    spacing: PATCH_DISTANCE * expansion.field.base.scale(),
                    matches: expansion.matches,
                }),
            )
        })?;
        Ok(detections.into_iter().flatten().collect())
    }
}
