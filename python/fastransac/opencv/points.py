"""Point sets in the layouts that OpenCV reads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, Mask, as_points


def as_point_sets(
    is_usac: bool = False, dimensions: tuple[int, int] = (2, 2), **arrays: NDArray[Any]
) -> tuple[Floats, Floats]:
    """Two `(N, dimension)` arrays of equal length, from the two keyword arguments."""
    convert = _as_usac_points if is_usac else _as_euclidean_points
    (name1, array1), (name2, array2) = arrays.items()
    first, second = convert(name1, array1, dimensions[0]), convert(name2, array2, dimensions[1])
    if len(first) != len(second):
        names = f"{name1} and {name2}"
        raise ValueError(f"{names} must have equal lengths, not {len(first)} and {len(second)}")
    return first, second


def _as_euclidean_points(name: str, array: NDArray[Any], dimension: int) -> Floats:
    """2-D points may be in homogeneous coordinates."""
    points = as_points(name, array, (2, 3) if dimension == 2 else (3,))
    if points.shape[1] == dimension:
        return points
    with np.errstate(all="ignore"):
        return points[:, :2] / points[:, 2:]


def _as_usac_points(name: str, array: NDArray[Any], dimension: int) -> Floats:
    """USAC also takes one point per column, and ignores further coordinates."""
    array = transpose_to_rows(array)
    return as_points(name, array[..., :dimension] if array.ndim > 1 else array, (dimension,))


def transpose_to_rows(array: NDArray[Any]) -> NDArray[Any]:
    """For the functions that also take a (2, N) or (3, N) array."""
    return array.T if array.ndim == 2 and 2 <= len(array) <= 3 < array.shape[1] else array


def to_homogeneous(points: Floats) -> Floats:
    # Column by column: NumPy copies short rows slowly.
    return np.stack([*points.T, np.ones(len(points))], axis=1)


def select_finite(x1: Floats, x2: Floats) -> Mask:
    if np.isfinite(x1).all() and np.isfinite(x2).all():
        return np.ones(len(x1), bool)
    return np.logical_and.reduce([np.isfinite(column) for column in (*x1.T, *x2.T)])


def check_point_count(names: str, point_count: int, min_count: int) -> None:
    if point_count < min_count:
        raise ValueError(f"{names} must hold at least {min_count} points, not {point_count}")


def solve_finite(
    solver: Callable[[Floats, Floats], Floats | None], min_count: int, x1: Floats, x2: Floats
) -> tuple[Floats | None, Mask]:
    """The result of a non-robust solver on the finite correspondences, and their mask."""
    is_finite = select_finite(x1, x2)
    if not is_finite.all():
        x1, x2 = x1[is_finite], x2[is_finite]
    return solver(x1, x2) if len(x1) >= min_count else None, is_finite
