"""The textbook number of RANSAC iterations."""

import math

from .._arguments import as_integer, as_number
from .._core import estimators as core


def iterations_needed(inlier_ratio: float, sample_size: int, confidence: float = 0.999) -> float:
    """The number of uniform samples that include an all-inlier one with probability `confidence`.

    Args:
        inlier_ratio: The fraction of inliers among many data points, from 0 to 1.
        sample_size: The data points in a minimal sample.
        confidence: From 0 to 1.

    Returns:
        A whole number, or `math.inf` if none is enough.

    >>> iterations_needed(0.5, 4, 0.99)
    72
    """
    size = as_integer("sample_size", sample_size, 1)
    success_probability = as_number("inlier_ratio", inlier_ratio, 0, 1) ** size
    confidence = as_number("confidence", confidence, 0, 1)
    if success_probability == 1 or confidence == 0:
        return 1
    if success_probability == 0 or confidence == 1:
        return math.inf
    count = core.compute_required_samples(success_probability, confidence)
    return math.ceil(count) if count < math.inf else count
