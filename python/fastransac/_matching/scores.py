"""Matches from a matrix of scores that the user computed."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import as_choice, as_number, as_real_array
from .matches import Matches

# Rows are taken in blocks of about this many entries, which stay in cache.
_BLOCK_ENTRIES = 1 << 17


def match_scores(
    matrix: ArrayLike, *, keep: str = "mutual", low: float | None = None, high: float | None = None
) -> Matches:
    """Matches from any matrix of scores: of color, expected motion, tracking or a network.

    Args:
        matrix: `(N, M)`, higher is better. NaN, `-inf` and False mark pairs that cannot match.
        keep: the best of each "row", of each "column", of both ("mutual"), or "all".
            Ties go to the lower index.
        low: scores below this are dropped as likely outliers. An estimator scores the rest.
        high: scores above this are `confident`. An estimator draws its samples from those.

    Returns:
        `Matches` sorted by row, then column. Their distances are NaN.

    >>> matches = match_scores([[0.9, 0.1], [0.8, 0.3]], keep="all", low=0.2, high=0.85)
    >>> matches.pairs.tolist(), matches.confident.tolist()
    ([[0, 0], [1, 0], [1, 1]], [True, False, False])
    """
    scores = as_real_array("matrix", matrix)
    if scores.ndim != 2:
        raise ValueError(f"matrix must have shape (N, M), not {scores.shape}")
    as_choice("keep", keep, ("row", "column", "mutual", "all"))
    low = -math.inf if low is None else as_number("low", low)
    high = None if high is None else as_number("high", high)
    if high is not None and high < low:
        raise ValueError(f"high must be at least low, but they are {high:g} and {low:g}")
    if scores.dtype == bool:
        low = max(low, 1.0)
    if not scores.size:
        return Matches([])
    rows, columns = (
        _find_entries_above(scores, low) if keep == "all" else _find_best_entries(scores, keep)
    )
    values = scores[rows, columns].astype(np.float64)
    kept = (values >= low) & (values > -math.inf)
    values = values[kept]
    pairs = np.column_stack([rows[kept], columns[kept]])
    return Matches(pairs, scores=values, confident=None if high is None else values > high)


def _find_entries_above(scores: np.ndarray, low: float) -> tuple[np.ndarray, ...]:
    return np.divmod(np.flatnonzero(scores >= np.float64(low)), scores.shape[1])


def _find_best_entries(scores: np.ndarray, keep: str) -> tuple[np.ndarray, ...]:
    """The rows and columns of the best entries, which may still be NaN."""
    height, width = scores.shape
    best_columns, best_rows = np.zeros(height, np.int64), np.zeros(width, np.int64)
    column_scores = np.fmax.reduce(scores, axis=0) if keep != "row" else None
    step = max(1, _BLOCK_ENTRIES // width)
    # Blocks are visited in reverse order, so that the lowest row index wins a tie.
    for start in reversed(range(0, height, step)):
        block = scores[start : start + step]
        if keep != "column":
            best = block.argmax(axis=1)
            # argmax stops at a NaN.
            if np.isnan(block[np.arange(len(block)), best]).any():
                best = np.fmax(block, -np.inf).argmax(axis=1)
            best_columns[start : start + step] = best
        if column_scores is not None:
            is_column_max = block == column_scores
            max_columns = np.flatnonzero(is_column_max.any(axis=0))
            best_rows[max_columns] = start + is_column_max[:, max_columns].argmax(axis=0)
    if keep == "column":
        columns = np.argsort(best_rows, kind="stable")
        return best_rows[columns], columns
    rows = np.arange(height)
    if keep == "mutual":
        rows = rows[best_rows[best_columns] == rows]
    return rows, best_columns[rows]
