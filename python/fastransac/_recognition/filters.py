"""Neighborhood filters over the first two axes of small arrays."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Plane = NDArray[np.float32]


def dilate(values: NDArray[Any], radius: int) -> NDArray[Any]:
    """The maximum over a square around each pixel."""
    for _ in range(2):
        values = _transpose(functools.reduce(np.maximum, _shift_rows(values, radius)))
    return values


def smooth(values: Plane) -> Plane:
    """The binomial filter of 3 × 3 pixels, whose variance is 0.5."""
    for _ in range(2):
        above, center, below = _shift_rows(values, 1)
        values = _transpose((above + below) * 0.25 + center * 0.5)
    return values


def sum_windows(values: NDArray[Any], side: int) -> Plane:
    """The sums over all squares of `side` pixels that fit, or over the whole of a shorter axis."""
    for _ in range(2):
        sums, count = np.cumsum(values, axis=0, dtype=np.float32), min(side, len(values))
        values = np.concatenate([sums[count - 1 : count], sums[count:] - sums[:-count]])
        values = values.swapaxes(0, 1)
    return values


def sum_blocks(values: NDArray[Any], side: int) -> Plane:
    """The sums over a grid of squares of `side` pixels; the last row and column may be smaller."""
    for axis in (0, 1):
        starts = np.arange(0, values.shape[axis], side)
        values = np.add.reduceat(values, starts, axis=axis, dtype=np.float32)
    return values


def expand_blocks(values: NDArray[Any], side: int, shape: tuple[int, ...]) -> NDArray[Any]:
    """An image of `shape` in which each of `values` fills its block of `sum_blocks`."""
    return values.repeat(side, axis=1)[:, : shape[1]].repeat(side, axis=0)[: shape[0]]


def _shift_rows(values: NDArray[Any], radius: int) -> Iterator[NDArray[Any]]:
    padded = np.concatenate([values[:1]] * radius + [values] + [values[-1:]] * radius)
    return (padded[shift : shift + len(values)] for shift in range(2 * radius + 1))


def _transpose(values: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(values.swapaxes(0, 1))
