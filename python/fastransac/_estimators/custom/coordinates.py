"""The coordinates in which the core finds duplicates, clusters and lattices in the user's data."""

from typing import NamedTuple

import numpy as np

from ..._arguments import Floats, Mask
from ..._core import estimators as core

# The core measures distances in this many columns.
_MAX_DIMENSIONS = 3
# A column is discrete if it has at most this many levels, with two points each on average.
_MAX_LEVEL_COUNT = 24
# Gross outliers at more distances than this are a wide background, and not sentinels.
_MAX_SENTINEL_COUNT = 2
# The data's radius over a uniform point's median distance: from a central line, and a large circle.
_RADIUS_PER_MEDIAN_RESIDUAL = (2, 6)
# Residuals have the grid's own spacing only along its axes: 0.71 of it at slope 1, and 0.45 at
# slope 2. The core's bound on the background probability covers the difference.
_RESIDUAL_STEP_RATIO = 0.5
# The lower quartile of the gaps between uniform values is 0.29 of their mean. It is about 0.05 if a
# third of them are in one cluster, and 0 if a quarter are duplicates.
_MIN_EVEN_GAP_RATIO = 0.15
# The unit of residuals may be as small as their noise. A line this long is then still no cluster.
_MAX_STRETCHED_RADIUS = 32
# 2⁶⁴ over the golden ratio (Fibonacci hashing).
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Frame(NamedTuple):
    """Of one column, without its gross outliers."""

    center: float
    radius: float
    # Zero unless the values are rounded.
    grid_step: float
    is_discrete: bool


def measure_frames(points: Floats) -> tuple[list[Frame], list[int]]:
    """The frame of each column of the finite `points`, and the rows that hold a sentinel."""
    values, gross_outliers = core.measure_columns(points)
    frames = [
        Frame(center, radius, step, level_count <= min(_MAX_LEVEL_COUNT, len(points) / 2))
        for center, radius, step, level_count in values.T.tolist()
    ]
    if gross_outliers:
        distances = np.abs(points[gross_outliers] - values[0]).max(1)
        if len(np.unique(distances)) <= _MAX_SENTINEL_COUNT < len(points) - len(gross_outliers):
            return frames, gross_outliers
    return frames, []


def has_even_column(points: Floats) -> bool:
    """Whether some column has no duplicates or clusters that hold a quarter of `points`."""
    for column in points.T:
        values = np.sort(column)
        gaps = values[1:] - values[:-1]
        gaps.sort()
        mean_gap = (values.item(-1) - values.item(0)) / len(gaps)
        if gaps.item(len(gaps) // 4) > _MIN_EVEN_GAP_RATIO * mean_gap:
            return True
    return False


def make_coordinates(
    points: Floats, frames: list[Frame], is_used: Mask, unit: float, median_residual: float
) -> tuple[list[Floats], float]:
    """The point set of a shape and its grid step, both in the core's `unit` of residuals.

    `median_residual` is that of the uniform background. Columns need not share a unit, so narrow
    ones are stretched. There is no point set if only one column varies.
    """
    columns = [i for i, frame in enumerate(frames) if is_used[i] and frame.radius > 0]
    if len(columns) < 2:
        return [], 0.0
    max_radius = max(frames[i].radius for i in columns)
    # Exact for residuals that are distances. The bounds hold for those in any other unit.
    low, high = (ratio * median_residual for ratio in _RADIUS_PER_MEDIAN_RESIDUAL)
    radius = min(max(max_radius, low), high) / unit
    gains = {i: max(radius / max_radius, 1 / frames[i].radius) for i in columns}
    grid_step = min(gains[i] * frames[i].grid_step for i in columns)
    min_radius = min(radius, _MAX_STRETCHED_RADIUS)
    gains = {i: max(gain, min_radius / frames[i].radius) for i, gain in gains.items()}
    coordinates = np.empty((len(points), min(len(columns), _MAX_DIMENSIONS + 1)))
    for axis, i in enumerate(columns[: _MAX_DIMENSIONS + 1]):
        # Replicates at one level of a discrete column are independent, and no cluster. A hash
        # separates them, and keeps duplicates equal. It also stands for all further columns.
        if frames[i].is_discrete or axis == _MAX_DIMENSIONS:
            hashes = _hash_rows(points[:, columns], axis)
            coordinates[:, axis] = gains[i] * frames[i].radius * hashes
        else:
            np.multiply(points[:, i] - frames[i].center, gains[i], out=coordinates[:, axis])
    return [coordinates], _RESIDUAL_STEP_RATIO * grid_step


def _hash_rows(points: Floats, seed: int) -> Floats:
    """Uniform in [-1, 1]."""
    hashes = np.full(len(points), seed, np.uint64)
    for column in points.T:
        hashes ^= column.view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _HASH_MULTIPLIER
    return hashes.view(np.int64) / 2.0**63
