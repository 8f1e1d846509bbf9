"""Adds sources of matches until one model clearly has the most evidence.

Cf. MODS (Mishkin, Matas and Perdoch 2015), which escalates until a model has enough inliers.
`python -m benches image_pairs` measures the effect of this package's constants.
"""

from .._matching import Features
from . import detectors
from .estimator import PairEstimator
from .hypotheses import Selection, select_hypothesis
from .patches import PatchExpander
from .tentative import LocalMatches, detect_overlay
from .views import View

# The gradient correlation that a patch needs, on intensities and on edge maps.
_MIN_INTENSITY_CORRELATION, _MIN_EDGE_CORRELATION = 0.6, 0.5
# The margin of evidence that ends the search. The second holds for a relative pose, which needs
# fewer matches, once affine regions have been added.
_DECISIVE_MARGIN, _DECISIVE_CALIBRATED_MARGIN = 6.0, 2.4
# The margin that a model needs after the last pass. Unrelated images reach 1.4 with a fundamental
# matrix, and less with an essential matrix, which has fewer parameters and a visibility test.
_MIN_MARGIN, _MIN_CALIBRATED_MARGIN = 1.8, 1.3
# Edge maps are less distinctive than intensities, so their margin is reduced by this.
_EDGE_MARGIN_PENALTY = 0.7
# Relative to the best score: the limit of a competitor's score. From `_CERTAIN_SCORE` on, the best
# model is no coincidence, and a competitor on other pixels is a second object or plane.
_MAX_COMPETITOR_RATIO, _MAX_CONFLICT_RATIO, _CERTAIN_SCORE = 0.35, 0.5, 10.0


def escalate(
    views: tuple[View, View],
    estimator: PairEstimator,
    matches: LocalMatches,
    sift: tuple[Features, Features],
) -> tuple[Selection, bool]:
    """The best hypothesis, starting from the first pass's `matches`, and whether to accept it."""
    first, second = (view.working_image for view in views)
    step = float(max(*first.transform.step, *second.transform.step))

    def select_with(expander: PatchExpander, seeds: LocalMatches) -> Selection:
        expander.add_seeds(seeds)
        patches = expander.expand_seeds()
        return select_hypothesis(patches[~detect_overlay(patches.matches, views)], estimator, step)

    expander = PatchExpander(views, (first.pixels, second.pixels), _MIN_INTENSITY_CORRELATION)
    selection = select_with(expander, matches)
    if _is_supported(selection, _DECISIVE_MARGIN):
        return selection, True

    selection = select_with(expander, detectors.match_affine_regions(views))
    if _is_supported(
        selection, _DECISIVE_CALIBRATED_MARGIN if selection.pose else _DECISIVE_MARGIN
    ):
        return selection, True
    if selection.score >= _DECISIVE_MARGIN and not _is_supported(selection, 0):
        return selection, False  # Two strong models; more matches would strengthen both.

    upright = detectors.match_upright_features(views)
    tilted = detectors.match_tilted_views(views, sift)
    selection = select_with(expander, LocalMatches.concatenate([upright, tilted]))
    if _is_supported(selection, _DECISIVE_MARGIN):
        return selection, True

    edge_maps = detectors.compute_edge_map(views[0]), detectors.compute_edge_map(views[1])
    on_edges = select_with(PatchExpander(views, edge_maps, _MIN_EDGE_CORRELATION), upright)
    if _is_supported(on_edges, max(_MIN_MARGIN, selection.margin) + _EDGE_MARGIN_PENALTY):
        return on_edges, True
    min_margin = _MIN_CALIBRATED_MARGIN if selection.pose else _MIN_MARGIN
    return selection, _is_supported(selection, min_margin)


def _is_supported(selection: Selection, min_margin: float) -> bool:
    score = selection.score
    if score >= _CERTAIN_SCORE:
        return selection.conflict_score <= _MAX_CONFLICT_RATIO * score
    is_unique = selection.competitor_score <= _MAX_COMPETITOR_RATIO * score
    return is_unique and selection.margin >= min_margin
