"""Aggregates detections of single views into object instances (cf. the integration of model views
by Ferrari, Tuytelaars and Van Gool 2006), here greedily and by overlap in the scene.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._arguments import Floats, Mask
from .._core import recognition as core
from .._polygons import compute_signed_area

# Other views of the same surface are correlated, so their number and weight are limited.
_MAX_SUPPORTING_VIEWS, _SUPPORTING_VIEW_WEIGHT = 2, 0.3


@dataclass(eq=False)
class ViewDetection:
    """One view registered to the scene, in thumbnail and resized scene coordinates."""

    name: str
    view: int
    outline: Floats
    matches: Floats  # (M, 4): in the view, in the scene.
    spacing: float  # Between neighboring matches in the scene.
    patch_positions: Floats
    patch_scores: Floats

    @cached_property
    def score(self) -> float:
        return float(self.patch_scores.sum())

    @cached_property
    def area(self) -> float:
        return abs(compute_signed_area(self.outline))

    def get_matched_extent(self) -> Floats:
        """The matches in the scene, and the parts of the outline beside them."""
        return np.vstack([self.matches[:, 2:], self.outline[self.covers_points(self.outline, 1.6)]])

    def covers_points(self, points: Floats, radius: float = 1.0) -> Mask:
        """Which points of the scene are within `radius` spacings of a match."""
        matched = self.matches[:, 2:]
        max_products = (points @ matched.T - (matched**2).sum(axis=1) / 2).max(
            axis=1, initial=-np.inf
        )
        return (points**2).sum(axis=1) - 2 * max_products < (radius * self.spacing) ** 2

    def compute_score_fraction_inside(self, other: ViewDetection) -> float:
        """The fraction of this detection's score that lies inside the outline of `other`."""
        return (
            self.patch_scores[
                core.compute_outside_distances(other.outline, self.patch_positions) == 0
            ].sum()
            / self.score
        )

    def is_adjacent_to(self, other: ViewDetection) -> bool:
        """Whether over 10% of either outline is inside the other, or within one spacing of it."""
        radius = max(self.spacing, other.spacing)
        pairs = ((self, other), (other, self))
        return any(
            (core.compute_outside_distances(a.outline, b.outline) < radius).mean() > 0.1
            for a, b in pairs
        )


@dataclass(eq=False)
class Instance:
    """One object in the scene."""

    sides: list[ViewDetection]  # Detections of different parts of it, best first.
    direct_score: float
    supporting_views: dict[int, float] = field(default_factory=dict)  # Scores, by view.

    @property
    def score(self) -> float:
        best = sorted(self.supporting_views.values())[-_MAX_SUPPORTING_VIEWS:]
        return self.direct_score + _SUPPORTING_VIEW_WEIGHT * sum(best)

    def covers_points(self, points: Floats) -> Mask:
        return np.any([side.covers_points(points) for side in self.sides], axis=0)

    def encloses(self, other: Instance) -> bool:
        """Whether `other` is smaller, and mostly inside this instance's outline."""
        outer, inner = self.sides[0], other.sides[0]
        return inner.area < 0.7 * outer.area and inner.compute_score_fraction_inside(outer) > 0.5


def aggregate_detections(view_detections: list[ViewDetection], min_score: float) -> list[Instance]:
    """The instances that reach `min_score`, best first. No patch of the scene counts twice."""
    instances: list[Instance] = []
    for detection in sorted(view_detections, key=lambda each: -each.score):
        is_uncovered = np.ones(len(detection.patch_positions), bool)
        for instance in instances:
            is_uncovered &= ~instance.covers_points(detection.patch_positions)
        uncovered_score = float(detection.patch_scores[is_uncovered].sum())
        same_name = (each for each in instances if each.sides[0].name == detection.name)
        neighbors = [each for each in same_name if any(map(detection.is_adjacent_to, each.sides))]
        if uncovered_score < detection.score / 2:
            for owner in neighbors:
                if (
                    detection.view != owner.sides[0].view
                    and detection.compute_score_fraction_inside(owner.sides[0]) > 0.5
                ):
                    owner.supporting_views.setdefault(detection.view, detection.score)
        elif neighbors and uncovered_score < 1.5 * min_score:
            continue  # Probably a repeated logo on the neighboring instance.
        elif owners := [
            e for e in neighbors if _is_another_side(detection, e.sides[0], view_detections)
        ]:
            owners[0].sides.append(detection)
            owners[0].direct_score += uncovered_score
        elif uncovered_score >= min_score / 2:
            instances.append(Instance([detection], uncovered_score))
    return sorted((e for e in instances if e.score >= min_score), key=lambda each: -each.score)


def _is_another_side(
    new: ViewDetection, known: ViewDetection, view_detections: list[ViewDetection]
) -> bool:
    """Distinguishes two sides of one object from two adjacent instances."""
    if new.compute_score_fraction_inside(known) > 0.7 and new.area > 0.3 * known.area:
        return True
    if new.view == known.view:
        return False
    fractions = [
        (s, s.compute_score_fraction_inside(new), s.compute_score_fraction_inside(known))
        for s in view_detections
        if s.name == new.name
    ]
    # A view that is detected at both positions implies two instances.
    views_at_new = {
        s.view
        for s, in_new, in_known in fractions
        if in_new - in_known > 0.6 and s.score > new.score / 2
    }
    views_at_known = {
        s.view
        for s, in_new, in_known in fractions
        if in_known - in_new > 0.6 and s.score > known.score / 2
    }
    if views_at_new & views_at_known:
        return False
    is_bridged = any(
        min(in_new, in_known) > 0.15 and in_new + in_known < 1.2
        for _, in_new, in_known in fractions
    )
    return is_bridged or min(new.area, known.area) < 0.6 * max(new.area, known.area)
