"""Matches a query to one stored image, and weighs the evidence of the inliers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, Indices, Mask, as_contiguous
from .._core import retrieval as core
from .._matching.features import Features
from .coverage import get_area
from .encoding import EncodedImage
from .vocabulary import Vocabulary

# This many independent inliers count as one even if each repeats more often, as letters do.
_MAX_REPETITIONS = 5
# Repetitions do not matter if this many inliers are so far apart in either image, relative to the
# root of its area: they then span it, which the words that two texts share do not.
_MIN_SPANNING_INLIERS, _SPANNING_DISTANCE = 12, 0.11
# The radius of a feature without a frame, relative to the root of the area: SIFT's median.
_DEFAULT_RADIUS = 0.02
# The limit of a guided match's squared distance, over that of a descriptor from its word's center.
_MAX_COST_RATIO = 1.5
# Above the scores of votes, which are at most 1, or 2 for the inliers of a similarity.
_GUIDED_SCORE = 3.0


class Correspondences(NamedTuple):
    """Query features, their stored points, and scores that rank them."""

    features: Indices
    stored_points: Floats
    scores: Floats

    def select_rows(self, rows: Indices | Mask) -> Correspondences:
        return Correspondences(self.features[rows], self.stored_points[rows], self.scores[rows])

    def merge_rows(self, others: Correspondences) -> Correspondences:
        """These rows, then those of `others` that have another query feature."""
        others = others.select_rows((others.features[:, None] != self.features).all(axis=1))
        return Correspondences(*map(np.concatenate, zip(self, others, strict=True)))


@dataclass(frozen=True)
class QueryMatcher:
    """`is_masked` marks the features on overlays. `residual_norm` is for `_reconstruct`."""

    vocabulary: Vocabulary
    query: Features
    is_masked: Mask
    residual_norm: float

    @cached_property
    def points(self) -> NDArray[np.float32]:
        """NaN for the features that must not match."""
        points = as_contiguous(self.query.points, np.float32).copy()
        points[self.is_masked] = np.nan
        return points

    @cached_property
    def _rows(self) -> NDArray[np.uint8]:
        descriptors = self.vocabulary._validate_descriptors("features", self.query)
        return self.vocabulary._convert_to_bytes(descriptors)

    @cached_property
    def _radii(self) -> NDArray[np.float32]:
        """Those of the regions that the descriptors measure."""
        if (frames := self.query.frames) is None:
            radii = np.full(len(self.query), _DEFAULT_RADIUS * math.sqrt(get_area(self.query)))
        else:
            with np.errstate(all="ignore"):
                areas = frames[:, 0, 0] * frames[:, 1, 1] - frames[:, 0, 1] * frames[:, 1, 0]
            radii = np.fmax(np.sqrt(np.abs(areas)), 0)
        return as_contiguous(radii, np.float32)

    def build_fit_arguments(self, matches: Correspondences) -> dict[str, Any]:
        x1 = self.query.points.take(matches.features, 0)
        return {"x1": x1, "x2": matches.stored_points, "scores": matches.scores}

    def has_evidence(self, inliers: Correspondences, stored_area: float, min_evidence: int) -> bool:
        """Whether so many `inliers` are independent, with less weight for those that repeat."""
        max_count = _MAX_REPETITIONS * min_evidence
        points, radii = self.points[inliers.features], self._radii[inliers.features]
        rows = core.select_independent(points, radii, max_count)
        if not min_evidence <= len(rows) < max_count:
            return len(rows) == max_count
        min_count = max(min_evidence, _MIN_SPANNING_INLIERS)
        for image_points, area in (
            (points, get_area(self.query)),
            (inliers.stored_points.astype(np.float32), stored_area),
        ):
            distances = np.full(len(points), _SPANNING_DISTANCE * math.sqrt(area), np.float32)
            if len(core.select_independent(image_points, distances, min_count)) == min_count:
                return True
        query, features = (self._rows, self.points, self._radii), inliers.features[rows].tolist()
        return core.measure_evidence(query, features, min_evidence) >= min_evidence

    def match_guided(self, seeds: Correspondences, stored: EncodedImage) -> Correspondences:
        """Independent matches around `seeds`, whatever their words."""
        assert stored.points is not None
        stored_rows = self.vocabulary._reconstruct(
            stored.words, stored.signatures, self.residual_norm
        )
        pairs = core.match_guided(
            (self._rows, self.points, self._radii),
            (stored_rows, stored.points),
            np.hstack([self.points[seeds.features], seeds.stored_points], dtype=np.float32),
            int(_MAX_COST_RATIO * self.residual_norm**2) + 1,
        )
        features, stored_features = np.array(pairs, np.intp).reshape(-1, 2).T
        stored_points = stored.points[stored_features].astype(np.float64)
        return Correspondences(features, stored_points, np.full(len(features), _GUIDED_SCORE))
