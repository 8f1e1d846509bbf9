"""Validation of descriptor arrays, and conversion to the dtypes that the core supports."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import as_choice, as_contiguous, as_real_array

METRICS = ("l2", "cosine", "hamming")

Descriptors = NDArray[Any]

_UINT8, _FLOAT32, _FLOAT64 = np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64)


def as_descriptors(name: str, value: ArrayLike, metric: str | None) -> tuple[Descriptors, str]:
    """`(N, D)` uint8, float32 or float64 in C order, with the same values, and their metric."""
    array = as_real_array(name, value)
    if array.shape == (0,):
        array = array.reshape(0, 0)
    if array.ndim != 2 or (len(array) and not array.shape[1]):
        raise ValueError(f"{name} must have shape (N, D), not {array.shape}")
    dtype = array.dtype
    if metric is not None:
        as_choice("metric", metric, METRICS)
    elif dtype == _UINT8:
        raise ValueError(
            f"{name} is uint8, which could be bits or bytes: "
            'pass metric="hamming" (ORB, BRIEF, AKAZE) or metric="l2" (SIFT)'
        )
    else:
        metric = "hamming" if dtype.kind == "b" else "l2"
    if metric == "hamming":
        return _as_packed_bits(name, array), metric
    if dtype != _UINT8 and dtype != _FLOAT32:
        dtype = _FLOAT32 if np.can_cast(dtype, _FLOAT32) else _FLOAT64
    return as_contiguous(array, dtype), metric


def _as_packed_bits(name: str, array: NDArray[Any]) -> Descriptors:
    if array.dtype.kind == "b":
        array = np.packbits(array, axis=1)
    elif (
        array.dtype != _UINT8
        and array.size
        and (array.dtype.kind == "f" or array.min() < 0 or array.max() > 255)
    ):
        raise TypeError(
            f'metric="hamming" takes bools or bytes of 0 to 255, but {name} is {array.dtype}'
        )
    return as_contiguous(array, _UINT8)


def describe_kind(descriptors: Descriptors, metric: str) -> str:
    """Such as "256 bits (hamming)" or "128 floats (l2)"."""
    dimension = descriptors.shape[1]
    if metric == "hamming":
        return f"{8 * dimension} bits (hamming)"
    return f"{dimension} {'bytes' if descriptors.dtype == _UINT8 else 'floats'} ({metric})"
