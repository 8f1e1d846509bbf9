"""Tentative matches of features, with the local affine maps that their frames imply."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._arguments import Floats, Mask
from .._matching import Features, match
from .._matching.overlays import find_overlay_matches, measure_pixel_agreement
from .views import View

# The largest rotation, in radians, and relative stretch of a match on an overlay.
_MAX_OVERLAY_ROTATION, _MAX_OVERLAY_STRETCH = 0.3, 0.1


@dataclass(frozen=True, eq=False)
class LocalMatches:
    """Matches in the original images' pixels.

    Attributes:
        maps: `(N, 8)`: the point in each image, then the row-major Jacobian of the map from the
            first image to the second, which is NaN for features without frames.
        radii: `(N,)` radius of the matched region in the first image.
        scores: `(N,)` quality, higher is better.
    """

    maps: Floats
    radii: Floats
    scores: Floats

    @classmethod
    def concatenate(cls, parts: Iterable[LocalMatches]) -> LocalMatches:
        columns = zip(*((part.maps, part.radii, part.scores) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def points1(self) -> Floats:
        return self.maps[:, :2]

    @property
    def points2(self) -> Floats:
        return self.maps[:, 2:4]

    @property
    def jacobians(self) -> Floats:
        return self.maps[:, 4:].reshape(-1, 2, 2)

    def __len__(self) -> int:
        return len(self.maps)

    def __getitem__(self, selection: np.ndarray | slice) -> LocalMatches:
        return LocalMatches(self.maps[selection], self.radii[selection], self.scores[selection])


def match_features(first: Features, second: Features, threads: int | None) -> LocalMatches:
    """Mutual nearest neighbors. A score is 1 minus the ratio of the two nearest distances."""
    if not len(first) or not len(second):  # A callable's empty descriptors may have any length.
        return LocalMatches(np.empty((0, 8)), np.empty(0), np.empty(0))
    matches = match(first, second, ratio=None, threads=threads)
    indices1, indices2 = matches.pairs.T
    jacobians, radii = np.full((len(matches), 4), np.nan), np.full(len(matches), np.nan)
    if first.frames is not None and second.frames is not None:
        a, b, c, d = first.frames[indices1].reshape(-1, 4).T
        with np.errstate(all="ignore"):  # A callable's frames may be singular.
            determinants = a * d - b * c
            inverses = (np.array([d, -b, -c, a]) / determinants).T.reshape(-1, 2, 2)
            jacobians = (second.frames[indices2] @ inverses).reshape(-1, 4)
            radii = np.sqrt(np.abs(determinants))
    maps = np.hstack([first.points[indices1], second.points[indices2], jacobians])
    return LocalMatches(maps, radii, matches.scores)[np.isfinite(maps[:, :4]).all(axis=1)]


def detect_overlay(matches: LocalMatches, views: tuple[View, View]) -> Mask:
    """True for the matches on a timestamp or watermark."""
    if not len(matches):
        return np.zeros(0, bool)
    a, b, c, d = matches.maps[:, 4:].T
    # A comparison with NaN is false, so every match without frames is a candidate.
    is_deformed = np.maximum(np.abs(b), np.abs(c)) > _MAX_OVERLAY_ROTATION * np.minimum(a, d)
    sizes = views[0].size, views[1].size
    width_ratio, height_ratio = np.divide(sizes[1], sizes[0])
    # An overlay is stretched only if the image was.
    is_deformed |= (np.abs(a - d) > _MAX_OVERLAY_STRETCH * d) & (
        np.abs(a * height_ratio - d * width_ratio) > _MAX_OVERLAY_STRETCH * d * width_ratio
    )
    measure = partial(measure_pixel_agreement, (views[0].gray.pixels, views[1].gray.pixels), sizes)
    return find_overlay_matches(matches.points1, matches.points2, ~is_deformed, sizes, measure)
