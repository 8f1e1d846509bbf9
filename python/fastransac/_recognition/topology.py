"""The topological filter."""

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import (
    Mask,
    as_integer,
    as_matched_points,
    as_number,
    as_seed,
    as_threads,
)
from .._core import recognition as core


def topological_filter(
    x1: ArrayLike,
    x2: ArrayLike,
    *,
    max_share: float = 0.03,
    margin: float = 2.0,
    min_inliers: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Mask:
    """Filters matches by the sidedness constraint, which also holds on deformed surfaces.

    A correct match lies on the same side of the line through two other matches in both images
    (Ferrari, Tuytelaars and Van Gool 2006). The matches with the most violations are removed until
    none exceeds `max_share`. This rejects gross outliers, not errors of a few pixels; for a mirror
    image it rejects every match.

    Args:
        x1, x2: `(N, 2)` matched points. Rows that are not finite are dropped.
        max_share: the fraction of lines for which a match may change sides. Raise it for strong
            deformation or parallax.
        margin: pixels from a line within which a point is on neither side.
        min_inliers: with fewer matches left, none is kept. The default is above what is left of
            `N` random matches.
        seed: above 64 matches, the lines are a random sample.
        threads: the maximum number of threads.

    Returns:
        An `(N,)` mask of the matches to keep.

    >>> x1 = np.random.default_rng(0).uniform(0, 400, (50, 2))
    >>> x2 = x1 + 8 * np.sin(x1[:, ::-1] / 90)
    >>> x2[:2] = 400 - x2[:2]
    >>> np.flatnonzero(~topological_filter(x1, x2)).tolist()
    [0, 1]
    """
    first, second = as_matched_points(x1, x2)
    max_share, margin = as_number("max_share", max_share, 0, 1), as_number("margin", margin, 0)
    if min_inliers is None:
        min_inliers = int(4 + (1.2 + 15 * max_share) * np.sqrt(len(first)))
    required_inliers = max(as_integer("min_inliers", min_inliers), 3)
    inlier_indices = core.filter_by_sidedness(
        first, second, max_share, margin, as_seed(seed), as_threads(threads)
    )
    mask = np.zeros(len(first), bool)
    mask[inlier_indices] = len(inlier_indices) >= required_inliers
    return mask
