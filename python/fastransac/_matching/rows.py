"""Validation and indexing of the per-row arrays of `Features` and `Matches`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import as_contiguous, as_real_array

Selection = ArrayLike | slice


def as_array_with_shape(
    name: str, value: ArrayLike, shape: tuple[int, ...], dtype: Any
) -> NDArray[Any]:
    array = as_real_array(name, value)
    if array.shape == (0,) and not shape[0]:
        array = array.reshape(shape)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return as_contiguous(array, dtype)


def as_row_index(selection: Selection) -> NDArray[Any] | slice:
    """An index that keeps the row axis, even for a single integer."""
    if isinstance(selection, slice):
        return selection
    rows = np.asarray(selection)
    if rows.size == 0 and rows.dtype.kind == "f":
        rows = rows.astype(np.int64)
    if rows.ndim > 1 or rows.dtype.kind not in "biu" or isinstance(selection, tuple):
        raise TypeError("select rows with a slice, a 1-D bool mask or integer indices")
    return rows.reshape(-1)
