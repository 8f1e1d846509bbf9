"""Projective transformation of points."""

from .._arguments import Floats, as_contiguous
from .._core import estimators as core


def transform_points(matrix: Floats, points: Floats) -> Floats:
    """The images of (N, D) points, in 2-D or 3-D, under a (D + 1, D + 1) matrix."""
    return core.transform_points(as_contiguous(matrix), as_contiguous(points)).reshape(points.shape)
