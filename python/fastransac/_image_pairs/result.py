"""What `match_images` returns."""

from dataclasses import dataclass

from .._arguments import Floats
from .._estimators import Fit


@dataclass(frozen=True, eq=False, repr=False)
class ImageMatches:
    """The geometry of two images and its correspondences. True only if `fit` is.

    Attributes:
        fit: The model, or the reason that there is none.
        points1, points2: `(N, 2)` pixels of the original images, one row per row of `fit`.
            `fit.inliers` selects those that agree with the model.
        feature_counts: The number of features of each image in the first pass.

    >>> import fastransac as fr
    >>> result = fr.match_images([[0.0]], [[0.0]])
    >>> bool(result), result.points1.shape, result.feature_counts
    (False, (0, 2), (0, 0))
    """

    fit: Fit
    points1: Floats
    points2: Floats
    feature_counts: tuple[int, int]

    def __bool__(self) -> bool:
        return bool(self.fit)

    @property
    def reason(self) -> str | None:
        """Why there is no model, or None."""
        return self.fit.reason

    def __repr__(self) -> str:
        return f"<ImageMatches {self.fit!r}>"
