"""Exact nearest neighbors and matches of descriptors."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, Indices, as_integer, as_number, as_real_array, as_threads
from .._core import matching as core
from .._progress import progress_bar
from .conversion import DescriptorsLike, convert_to_common_type
from .matches import Matches


def nearest(
    query: DescriptorsLike,
    base: DescriptorsLike,
    k: int = 2,
    metric: str | None = None,
    *,
    threads: int | None = None,
    progress: bool = False,
) -> tuple[Indices, Floats]:
    """The exact `k` nearest rows of `base` for each row of `query`.

    Args:
        query, base: `(N, D)` and `(M, D)` descriptors, or `Features`.
        metric: "l2" (the default for floats; not squared), "cosine" (1 - cosine) or "hamming".
            Required for uint8 arrays.

    Returns:
        Indices and distances, each `(N, min(k, M))`, nearest first; ties go to the lower index.
        A non-finite descriptor is excluded as a query and as a neighbor. Missing neighbors have
        index -1 and distance `inf`.

    >>> nearest([[0.0, 0.0]], [[3.0, 4.0], [1.0, 0.0], [9.0, 9.0]])
    (array([[1, 0]]), array([[1., 5.]]))
    """
    (query, base), metric = convert_to_common_type({"query": query, "base": base}, metric)
    k, threads = min(as_integer("k", k, 1), len(base)), as_threads(threads)
    if not k:
        return np.empty((len(query), 0), np.int64), np.empty((len(query), 0))
    with progress_bar(progress, len(query), "searching", "query") as report:
        return core.nearest((query, base), metric, k, threads, report)


def match(
    a: DescriptorsLike,
    b: DescriptorsLike,
    *,
    ratio: float | None = 0.9,
    mutual: bool = True,
    metric: str | None = None,
    max_distance: float | None = None,
    mask: ArrayLike | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Matches:
    """Matches `a` to its exact nearest neighbors in `b`, with a ratio test and a mutual check.

    Args:
        a, b: `(N, D)` and `(M, D)` descriptors, or `Features`.
        ratio: Lowe's ratio test: the nearest over the second-nearest distance must be below this.
            None or 1 turns the test off.
        mutual: the descriptor of `a` must also be the nearest neighbor of its match.
        metric: as for `nearest`.
        max_distance: the largest distance of a match.
        mask: `(N, M)`, true for the pairs that may match. Other pairs are ignored by all tests.

    Returns:
        `Matches` in the order of `a`. A score is 1 minus the ratio of the two nearest distances.

    >>> match([[0.0, 1.0], [5.0, 5.0]], [[5.0, 4.0], [0.0, 0.0]]).pairs
    array([[0, 1],
           [1, 0]])
    """
    (a, b), metric = convert_to_common_type({"a": a, "b": b}, metric)
    options = validate_match_options(ratio, mutual, max_distance)
    if mask is not None:
        mask = as_real_array("mask", mask)
        if mask.shape != (len(a), len(b)):
            raise ValueError(f"mask must have shape {(len(a), len(b))}, not {mask.shape}")
        # A view of other bytes as bool may hold values above 1, which the core must not see.
        if mask.dtype == bool and mask.view(np.uint8).max(initial=0) > 1:
            mask = mask.view(np.uint8)
        mask = np.ascontiguousarray(mask if mask.dtype == bool else mask > 0)
    with progress_bar(progress, len(a), "matching", "descriptor") as report:
        arrays = core.match_pair((a, b), metric, options, mask, as_threads(threads), report)
    return Matches._from_core(*arrays)


def validate_match_options(
    ratio: float | None, mutual: bool, max_distance: float | None
) -> tuple[float, bool, float]:
    if not isinstance(mutual, bool | np.bool_):
        raise TypeError(f"mutual must be True or False, not {mutual!r}")
    return (
        1.0 if ratio is None else as_number("ratio", ratio, 0.0, 1.0),
        bool(mutual),
        math.inf if max_distance is None else as_number("max_distance", max_distance, 0.0),
    )
