"""One result of a search."""

from dataclasses import dataclass, field

from .._arguments import Floats
from .._estimators.result import Fit

Name = str | int


@dataclass(frozen=True)
class Hit:
    """An item that a search found.

    Attributes:
        name: as it was added.
        score: higher is better. Scores compare the hits of one query.
        fit: the model from the query to the item; false if verification failed, None if skipped.
        x1, x2: `(N, 2)` points in the query and in the item, the correspondences of `fit`; or None.
        coverage: of a verified image, the fractions of the query's and of the stored image's area
            that the convex hull of the inliers spans; otherwise None.
        similarity: of an image, its score before verification, which adds the inlier count.
    """

    name: Name
    score: float
    fit: Fit | None = field(default=None, compare=False)
    x1: Floats | None = field(default=None, compare=False, repr=False)
    x2: Floats | None = field(default=None, compare=False, repr=False)
    coverage: tuple[float, float] | None = field(default=None, compare=False, repr=False)
    similarity: float | None = field(default=None, compare=False, repr=False)
