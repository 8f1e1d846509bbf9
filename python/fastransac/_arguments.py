"""Validates arguments and converts them to the core's types. Each error names its argument."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

_FLOAT64 = np.dtype(np.float64)


def as_real_array(name: str, value: ArrayLike) -> NDArray[Any]:
    """`value` as an array that keeps its real dtype. Masked entries become NaN."""
    if type(value) is np.ndarray:
        array = value
    else:
        if hasattr(value, "detach"):  # np.asarray fails on a tensor that requires gradients.
            tensor = value.detach()
            # Networks return bfloat16 under autocast, and NumPy has no such dtype.
            value = tensor.float() if str(tensor.dtype).endswith("bfloat16") else tensor
        try:
            array = np.asarray(value)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        actual_type = f"dtype {array.dtype}" if array.ndim else type(value).__name__
        raise TypeError(f"{name} must hold real numbers, not {actual_type}")
    if hasattr(value, "filled") and np.ma.is_masked(value):
        return np.where(np.ma.asarray(value).mask, np.nan, array)
    return array


def as_contiguous(array: NDArray[Any], dtype: Any = _FLOAT64) -> NDArray[Any]:
    """`array` in C order, aligned and of `dtype`, copied only if it is not."""
    flags = array.flags
    if array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array
    if np.can_cast(array.dtype, dtype):
        return array.astype(dtype, order="C")
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(dtype, order="C")


def as_points(name: str, value: ArrayLike, dimensions: tuple[int, ...] = (2,)) -> Floats:
    """`(N, D)` float64 from `(N, D)`, OpenCV's `(N, 1, D)` or `(1, N, D)`, or an empty list."""
    array = as_real_array(name, value)
    shape = array.shape
    if array.ndim == 3 and 1 in shape[:2]:
        array = array.reshape(shape[0] * shape[1], shape[2])
    elif shape == (0,):
        array = array.reshape(0, dimensions[0])
    if array.ndim != 2 or array.shape[1] not in dimensions:
        expected = " or ".join(f"(N, {dimension})" for dimension in dimensions)
        raise ValueError(f"{name} must have shape {expected}, not {shape}")
    return as_contiguous(array)


def as_matched_points(x1: ArrayLike, x2: ArrayLike) -> tuple[Floats, Floats]:
    """Two `(N, 2)` arrays of corresponding points."""
    points1, points2 = as_points("x1", x1), as_points("x2", x2)
    if len(points1) != len(points2):
        raise ValueError(f"x1 has {len(points1)} rows but x2 has {len(points2)}")
    return points1, points2


def as_pairs(name: str, value: ArrayLike) -> Indices:
    """`(M, 2)` int64 indices, none negative."""
    array = as_real_array(name, value)
    if array.shape == (0,):
        array = array.reshape(0, 2)
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError(f"{name} must have shape (M, 2), not {array.shape}")
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integer indices, not {array.dtype}")
    pairs = as_contiguous(array, np.int64)
    if pairs.size and pairs.min() < 0:
        raise ValueError(f"{name} must not hold negative indices, such as {pairs.min()}")
    return pairs


def as_matrix(name: str, value: ArrayLike, *shapes: tuple[int, ...]) -> Floats:
    """A finite float64 array of one of `shapes`."""
    array = as_contiguous(as_real_array(name, value))
    if array.shape not in shapes:
        expected = " or ".join(map(str, shapes))
        raise ValueError(f"{name} must have shape {expected}, not {array.shape}")
    if not all(map(math.isfinite, array.ravel().tolist())):
        raise ValueError(f"{name} must be finite")
    return array


def as_integer(name: str, value: object, low: int = 0, high: int = 2**63 - 1) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
        value = int(value)
    if value < low:
        raise ValueError(f"{name} must be at least {low}, not {value}")
    if value > high:
        raise ValueError(f"{name} must be at most {high}, not {value}")
    return value


def as_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A float in `[low, high]`; never NaN."""
    if type(value) is not float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, not {type(value).__name__}")
        try:
            value = float(value)
        except OverflowError:
            raise ValueError(f"{name} is too large for a float") from None
    if not low <= value <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, not {value:g}")
    return value


def as_positive(name: str, value: object) -> float:
    """A finite float above zero."""
    number = as_number(name, value)
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {number:g}")
    return number


def as_flag(name: str, value: object) -> bool:
    """A bool, from Python's or NumPy's, or from the integers 0 and 1."""
    if value is True or value is False:
        return value
    if isinstance(value, np.bool_ | numbers.Integral) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, not {value!r:.40}")


def as_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def as_seed(seed: object) -> int:
    return as_integer("seed", seed, 0, 2**64 - 1)


def as_threads(threads: object) -> int | None:
    return None if threads is None else as_integer("threads", threads, 1)
