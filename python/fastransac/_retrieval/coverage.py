"""How much of two images the inliers of a verified hit span."""

import cmath
import math

import numpy as np

from .._arguments import Floats
from .._core import recognition as core
from .._matching.features import Features
from .._polygons import compute_signed_area

# A word of running text covers under this fraction of a page or a screen.
_MAX_WORD_COVERAGE = 0.01
# The rotation that keypoint noise gives between two upright instances of a word.
_MAX_UPRIGHT_RADIANS = math.radians(1.5)
# The inliers of a 100 px crop of a photo span 0.2 to 0.4 of it. Shared words and corners span
# similar fractions of both images.
_MIN_CROP_COVERAGE, _MIN_CROP_COVERAGE_RATIO = 0.2, 8


def measure_coverage(
    query: Features, x1: Floats, x2: Floats, stored_area: float
) -> tuple[float, float]:
    """The fractions of the query and of the stored image in the convex hulls of `x1` and `x2`."""
    return _divide_area(x1, get_area(query)), _divide_area(x2, stored_area)


def is_single_word(x1: Floats, x2: Floats, coverage: tuple[float, float]) -> bool:
    """Whether the inliers are small and upright in both images, as a word that two texts share."""
    if max(coverage) > _MAX_WORD_COVERAGE:
        return False
    first, second = ((points - points.mean(axis=0)) @ [1, 1j] for points in (x1, x2))
    return abs(cmath.phase(np.vdot(first, second))) <= _MAX_UPRIGHT_RADIANS


def is_small_crop(coverage: tuple[float, float]) -> bool:
    """Whether the inliers span much of one image, and only a detail of the other."""
    return max(coverage) >= max(_MIN_CROP_COVERAGE, _MIN_CROP_COVERAGE_RATIO * min(coverage))


def get_area(features: Features) -> float:
    """The image's area; that of the keypoints' bounding box if its size is unknown."""
    if features.image_size and all(features.image_size):
        return math.prod(features.image_size)
    points = features.points[np.isfinite(features.points).all(axis=1)]
    return float(np.ptp(points, axis=0).prod())


def _divide_area(points: Floats, area: float) -> float:
    return min(1.0, _compute_hull_area(points) / area) if area > 0 else 0.0


def _compute_hull_area(points: Floats) -> float:
    return abs(compute_signed_area(points[core.convex_hull(points)])) if len(points) > 2 else 0.0
