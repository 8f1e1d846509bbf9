"""Randomized subspace iteration (Halko, Martinsson and Tropp 2011), for leading principal axes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arguments import Floats
from ._progress import progress_bar

_POWER_ITERATIONS = 6


def compute_sketch_size(component_count: int) -> int:
    return 2 * component_count + 20


def sketch_rows(
    rows: Floats, total_scatter: float, component_count: int, seed: int, progress: bool
) -> Floats:
    """A few rows with nearly the leading singular values and right singular vectors of `rows`.

    `total_scatter` is the sum of the squares of `rows`.
    """
    # The early passes only find a subspace, so single precision suffices at half the time.
    coarse = np.empty(rows.shape, np.float32)
    np.divide(rows, math.sqrt(total_scatter) or 1.0, out=coarse, casting="same_kind")
    shape = compute_sketch_size(component_count), len(rows)
    sketch: NDArray[Any] = np.random.default_rng(seed).standard_normal(shape, np.float32) @ coarse
    with progress_bar(progress, _POWER_ITERATIONS, "finding modes", "pass") as report_progress:
        for iteration in range(1, _POWER_ITERATIONS + 1):
            matrix = coarse if iteration < _POWER_ITERATIONS else rows
            sketch = np.linalg.qr(matrix @ sketch.T)[0].T @ matrix
            if report_progress:
                report_progress(iteration)
    return sketch
