"""Synthetic outliers with the shape and dtype of the user's data."""

from collections.abc import Sequence

import numpy as np

from ..._arguments import Floats, Mask
from ..._core import estimators as core
from .adapter import Adapter, Array
from .coordinates import Frame

# The median of this many residuals has a standard error of about 12%.
POINT_COUNT = 96
# Up to this ratio of two columns' extents, the cube is about as good a background as their box.
_MIN_ELONGATION = 2
# Of residuals with the offsets in the widest column: near 1 for a regression of that column on
# unrelated ones, and 0 for a line along it.
_MIN_CORRELATION = 0.35
_MIN_CORRELATION_STD_DEVS = 2


def stack_columns(arrays: Sequence[Array]) -> Floats:
    return np.concatenate([array.reshape(len(array), -1) for array in arrays], 1, dtype=np.float64)


def stack_masks(masks: list[Mask]) -> Mask:
    return np.concatenate([mask.ravel() for mask in masks])


def find_coordinate_arrays(data: Sequence[Array]) -> list[int]:
    """The indices of the arrays that may get synthetic values. Integer arrays beside other arrays
    may be indices."""
    kinds = "if" if len(data) == 1 else "f"
    return [i for i, array in enumerate(data) if array.dtype.kind in kinds]


def sample_background(
    data: list[Array], masks: list[Mask], rng: core.Generator
) -> tuple[list[Array], bool]:
    """The data points with each column shuffled, then unchanged, then as many that are uniform in
    their cube; and whether a few of them lie far from the rest.

    The first give the scale of residuals. The last are the background model: in its own bounding
    box, an outlier-free line would not be significant. Arrays that are no coordinates are only
    shuffled.
    """
    continuous = find_coordinate_arrays(data)
    columns, has_gross_outliers = np.empty((0, 0)), False
    if continuous:
        columns, has_gross_outliers = rng.sample_background(
            stack_columns([data[i] for i in continuous]),
            stack_masks([masks[i] for i in continuous]),
        )
    background = []
    for i, array in enumerate(data):
        width = array.size // POINT_COUNT
        if i in continuous:
            rows, columns = columns[:, :width].astype(array.dtype, order="C"), columns[:, width:]
        else:
            rows = array.reshape(POINT_COUNT, width)
            permutations = rng.draw_indices(POINT_COUNT, array.size).reshape(width, POINT_COUNT)
            shuffled = rows[permutations.T, np.arange(width)]
            rows = np.concatenate([shuffled, rows, shuffled])
        background.append(rows.reshape(len(rows), *array.shape[1:]))
    return background, has_gross_outliers


def measures_widest_column(
    adapter: Adapter, model: object, data: list[Array], frames: list[Frame], point_count: int
) -> bool:
    """Whether the residuals of a least-squares model are mainly the offsets in a column that is
    much wider than another. A distance would be across that column, so the two differ in unit.
    """
    radii = [frame.radius for frame in frames]
    if model is None or max(radii) < _MIN_ELONGATION * min(radii):
        return False
    column = stack_columns(data)[:, radii.index(max(radii))]
    residuals = np.abs(adapter.evaluate_model(model, [array.copy() for array in data]))
    correlation = np.corrcoef(residuals, np.abs(column - column.mean()))[0, 1]
    return bool(correlation > max(_MIN_CORRELATION, _MIN_CORRELATION_STD_DEVS / point_count**0.5))


def restrict_to_box(background: list[Array], frames: list[Frame]) -> list[Array]:
    """Only the widest column stays uniform in the last block. In the cube, any slope along a narrow
    column would make the residuals of the background far larger than those of random data.
    """
    is_narrow = np.arange(len(frames)) != np.argmax([frame.radius for frame in frames])
    result = [array.copy() for array in background]
    for array in result:
        blocks = array.reshape(3, POINT_COUNT, -1)
        columns, is_narrow = np.split(is_narrow, [blocks.shape[2]])
        blocks[2][:, columns] = blocks[0][:, columns]
    return result
