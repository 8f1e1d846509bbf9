"""Tentative correspondences between two sets."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import Floats, Indices, Mask, as_pairs
from .rows import Selection, as_array_with_shape, as_row_index


class Matches:
    """Tentative correspondences. An estimator given `matches=` uses their scores and `confident`.

    Attributes:
        pairs: `(M, 2)` int64 indices into the first and the second set.
        distances: `(M,)` float64 descriptor distances; NaN if unknown.
        scores: `(M,)` float64 quality, higher is better. By default the negated distances, or
            all equal without those.
        confident: `(M,)` bool, the likely inliers that samples are drawn from. By default all.

    Indexing by a mask, indices or a slice gives the `Matches` of those rows, and
    `numpy.asarray` gives the pairs.

    >>> matches = Matches([[0, 2], [1, 0]], scores=[0.9, 0.2])
    >>> matches[matches.scores > 0.5].pairs
    array([[0, 2]])
    """

    pairs: Indices
    distances: Floats
    scores: Floats
    confident: Mask

    def __init__(
        self,
        pairs: ArrayLike,
        distances: ArrayLike | None = None,
        scores: ArrayLike | None = None,
        confident: ArrayLike | None = None,
    ) -> None:
        self.pairs = as_pairs("pairs", pairs)
        shape = (len(self.pairs),)
        if distances is None:
            self.distances = np.full(shape, np.nan)
        else:
            self.distances = as_array_with_shape("distances", distances, shape, np.float64)
        if scores is not None:
            self.scores = as_array_with_shape("scores", scores, shape, np.float64)
        else:
            self.scores = np.zeros(shape) if distances is None else -self.distances
        if confident is None:
            self.confident = np.ones(shape, bool)
        else:
            self.confident = as_array_with_shape("confident", confident, shape, np.bool_)

    @classmethod
    def _from_core(cls, pairs: Indices, distances: Floats, scores: Floats) -> Matches:
        """Wraps the core's arrays without validation, which would double a small call's time."""
        matches = cls.__new__(cls)
        matches.pairs, matches.distances, matches.scores = pairs, distances, scores
        matches.confident = np.empty(len(pairs), bool)
        matches.confident.fill(True)
        return matches

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, selection: Selection) -> Matches:
        rows = as_row_index(selection)
        return Matches(
            self.pairs[rows], self.distances[rows], self.scores[rows], self.confident[rows]
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.pairs.astype(dtype or np.int64, copy=bool(copy))

    def __repr__(self) -> str:
        confident = np.count_nonzero(self.confident)
        note = f", {confident} confident" if confident < len(self) else ""
        return f"Matches({len(self)} pair{'s' * (len(self) != 1)}{note})"
