"""Verifies tentative matches on the pixels, and expands them over the surfaces around them.

A right match expands into a large *component* of aligned patches, and a wrong one into a few (cf.
Ferrari, Tuytelaars and Van Gool 2006; Čech, Matas and Perďoch 2010).
"""

from dataclasses import dataclass

import numpy as np

from .._arguments import Floats, Mask
from .._core import matching as core
from .._images import Pixels
from .tentative import LocalMatches
from .views import View

# The distance from a patch's center to its outermost samples, in samples.
_HALF_PATCH_SIDE = 7.5
# In pixels: fine patches suit curved surfaces, and coarse ones blur and weak texture.
_SAMPLE_SPACINGS = (1.0, 2.0)
# A patch's quality is its gradient correlation plus its cornerness, at most 2. On real pairs, a
# tenth of the aligned patches are right at 0.8, and nine tenths at 1.4. Its *excess* is
# the quality above `2 * min_correlation - _QUALITY_OFFSET`.
_QUALITY_OFFSET = 0.4
_MIN_SEED_EXCESS, _MIN_MATCH_EXCESS = -0.1, 0.05
# Below this, a patch is a straight edge, along which its match is not localized.
_MIN_CORNERNESS = 0.2
# The sum of the excess quality under which a component is dropped.
_MIN_COMPONENT_QUALITY = 0.5
# The weights of a component's log quality, and of its best descriptor score, in a match's rank.
_COMPONENT_WEIGHT, _DESCRIPTOR_WEIGHT = 0.1, 0.5
# In pixels: points within the first distance are one position, and beyond the second two.
_SAME_POSITION_RADIUS, _MIN_COMPETITOR_DISTANCE = 6.0, 20.0
# The difference in rank that changes the odds between two competing matches by a factor of e.
_RANK_SCALE = 0.1
# Bounds the time of the fits on large or periodic images.
_MAX_MATCH_COUNT = 6000


@dataclass(frozen=True, eq=False)
class PatchMatches:
    """Aligned patches, which `matches.scores` rank."""

    matches: LocalMatches
    weights: Floats  # The evidence that each gives a model which explains it.
    rank_margins: Floats  # Its rank minus the highest of a competing match of either point.

    def __getitem__(self, rows: Mask | slice) -> PatchMatches:
        return PatchMatches(self.matches[rows], self.weights[rows], self.rank_margins[rows])


class PatchExpander:
    """Accumulates verified seeds. `images` have the size of the views' working images."""

    def __init__(
        self, views: tuple[View, View], images: tuple[Pixels, Pixels], min_correlation: float
    ) -> None:
        self._core = core.PatchMatcher(images, min_correlation, views[0].threads)
        self._base_quality = 2 * min_correlation - _QUALITY_OFFSET
        first, second = (view.working_image.transform for view in views)
        # A map in the original's pixels is `origin + step * map` in the working images' pixels.
        self._origin = np.concatenate([first.origin, second.origin, np.zeros(4)])
        jacobian_step = np.outer(second.step, 1 / first.step).ravel()
        self._step = np.concatenate([first.step, second.step, jacobian_step])
        self._seeds, self._descriptor_scores = np.empty((0, 10)), np.empty(0)

    def add_seeds(self, matches: LocalMatches) -> None:
        maps = (matches.maps - self._origin) / self._step
        determinants = maps[:, 4] * maps[:, 7] - maps[:, 5] * maps[:, 6]
        is_valid = (determinants > 0) & np.isfinite(determinants)
        # Samples are at least a pixel apart in both images.
        spacings = np.maximum(
            matches.radii[is_valid] / (_HALF_PATCH_SIDE * self._step[0]),
            np.minimum(determinants[is_valid], 1) ** -0.5,
        )
        aligned = self._core.align(maps[is_valid], spacings)
        is_seed = self._compute_excess(aligned) > _MIN_SEED_EXCESS
        self._seeds = np.vstack([self._seeds, aligned[is_seed]])
        self._descriptor_scores = np.append(
            self._descriptor_scores, matches.scores[is_valid][is_seed]
        )

    def expand_seeds(self) -> PatchMatches:
        """The seeds and their expansions, best seed first."""
        seed_excess = self._compute_excess(self._seeds)
        order = np.argsort(-seed_excess - self._descriptor_scores, kind="stable")
        seeds, descriptor_scores = self._seeds[order], self._descriptor_scores[order]
        seed_qualities = np.zeros(len(seeds))
        # Each row is an alignment, its component's quality, and its best descriptor score.
        parts = []
        for spacing in _SAMPLE_SPACINGS:
            patches, components, seed_components = self._core.expand(seeds[:, :8].copy(), spacing)
            is_kept = self._is_localized(patches)
            patches, components = patches[is_kept], components[is_kept]
            # The additional last entry is that of the seeds in no component, whose index is -1.
            qualities = np.bincount(components, self._compute_excess(patches), len(seeds) + 1)
            best_scores = np.zeros(len(seeds) + 1)
            np.maximum.at(best_scores, seed_components, descriptor_scores)
            seed_qualities = np.maximum(seed_qualities, qualities[seed_components])
            rows = np.column_stack([patches, qualities[components], best_scores[components]])
            parts.append(rows[qualities[components] > _MIN_COMPONENT_QUALITY])
        rows = np.column_stack([seeds, seed_qualities + seed_excess[order], descriptor_scores])
        return self._weight_matches(np.vstack([*parts, rows[self._is_localized(seeds)]]))

    def _weight_matches(self, rows: Floats) -> PatchMatches:
        excess, component_qualities = self._compute_excess(rows), rows[:, 10]
        ranks = 1 + excess + _COMPONENT_WEIGHT * np.log(component_qualities)
        ranks += _DESCRIPTOR_WEIGHT * rows[:, 11]
        competitor_ranks, multiplicities = core.compare_neighbors(
            (rows[:, :2].copy(), rows[:, 2:4].copy()),
            ranks,
            _SAME_POSITION_RADIUS,
            _MIN_COMPETITOR_DISTANCE,
        )
        # On a repeated pattern a match has competitors, and so little weight.
        distinctiveness = 1 / (1 + np.exp(1 + (competitor_ranks - ranks) / _RANK_SCALE))
        # The patches of a component are not independent evidence.
        weights = excess**2 * distinctiveness / (multiplicities * component_qualities**0.25)
        scores = ranks - np.maximum(competitor_ranks - ranks + _RANK_SCALE, 0)
        maps = self._origin + self._step * rows[:, :8]
        matches = LocalMatches(maps, np.zeros(len(rows)), scores)
        stride = max(1, -(-len(rows) // _MAX_MATCH_COUNT))
        return PatchMatches(matches, stride * weights, ranks - competitor_ranks)[::stride]

    def _compute_excess(self, alignments: Floats) -> Floats:
        return alignments[:, 8] + alignments[:, 9] - self._base_quality

    def _is_localized(self, alignments: Floats) -> Mask:
        is_similar = self._compute_excess(alignments) > _MIN_MATCH_EXCESS
        return is_similar & (alignments[:, 9] > _MIN_CORNERNESS)
