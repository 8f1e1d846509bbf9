"""Closed outlines: conversion from masks or points, and affine normalization."""

import math
import os

import numpy as np

from .._arguments import Floats, as_contiguous, as_points, as_real_array
from .._core import recognition as core
from .._decoding import check_size
from .._images import ImageLike, as_gray, as_mask, compute_alpha_mask, compute_palette_mask
from .._polygons import (
    compute_edge_lengths,
    compute_signed_area,
    cross,
    get_successors,
    resample_polygon,
)

# Samples per output sample when an outline is smoothed.
_OVERSAMPLING = 4


def trace_outline(mask: ImageLike) -> Floats:
    """The outer boundary `(N, 2)` of the largest region of a mask; `(0, 2)` if it is blank.

    The boundary runs between pixels, halfway from the darkest level to the brightest, so soft
    edges give sub-pixel positions. The shape is the bright part, unless a mask that is not boolean
    is bright along its whole border; with an alpha channel, it is the opaque part. Holes are
    ignored.

    >>> trace_outline([[0, 0, 0], [0, 1, 0], [0, 0, 0]]).tolist()
    [[1.0, 0.5], [1.5, 1.0], [1.0, 1.5], [0.5, 1.0]]
    """
    return _trace_mask("mask", mask)


def _trace_mask(name: str, mask: ImageLike) -> Floats:
    if isinstance(mask, str | os.PathLike) or hasattr(mask, "getbands"):
        labels = compute_palette_mask(name, mask)
        array = as_gray(name, mask) if labels is None else labels.view(np.uint8)
    else:
        array = as_real_array(name, mask)
        if array.ndim != 2:
            array = as_mask(name, array) if array.dtype.kind in "bi" else as_gray(name, array)
    is_single_channel = isinstance(mask, np.ndarray) and mask.ndim == 2
    opaque = None if is_single_channel else compute_alpha_mask(name, mask)
    array = array if opaque is None else opaque
    check_size(name, *array.shape[::-1])
    if not array.size:
        return np.empty((0, 2))
    if array.dtype.kind == "b":
        # A bool array's bytes may have any nonzero value.
        return core.trace_byte_outline(array.astype(np.uint8, order="C"), 0.5, False)
    low, high = float(array.min()), float(array.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError(f"{name} must be finite")
    threshold = low / 2 + high / 2 if low < high else 0.0
    borders = array[0], array[-1], array[:, 0], array[:, -1]
    is_dark = low < high and all(edge[0] > threshold and edge.min() > threshold for edge in borders)
    if array.dtype == np.uint8:
        return core.trace_byte_outline(as_contiguous(array, np.uint8), threshold, is_dark)
    if array.dtype.itemsize > 4:
        array, threshold = array - threshold, 0.0
        array /= max(abs(low), abs(high)) or 1.0
    levels = array.astype(np.float32, order="C")
    levels -= threshold
    return core.trace_outline(np.negative(levels, out=levels) if is_dark else levels)


def as_outline(name: str, shape: ImageLike) -> Floats | None:
    """A polygon of positive area from `(N, 2)` points or a mask, or None if it has no area."""
    if isinstance(shape, str | os.PathLike) or hasattr(shape, "getbands"):
        points = _trace_mask(name, shape)
    else:
        array = as_real_array(name, shape)
        if array.shape == (0,) or (array.shape[-1:] == (2,) and array.dtype.kind != "b"):
            points = as_points(name, array)
            if not np.isfinite(points).all():
                raise ValueError(f"{name} must be finite")
        else:
            points = _trace_mask(name, array)
    if len(points) < 3:
        return None
    area = compute_signed_area(points)
    if abs(area) <= 1e-7 * np.ptp(points, axis=0).max() ** 2:
        return None
    return points if area > 0 else np.roll(points[::-1], 1, axis=0)


def whiten_outline(points: Floats) -> Floats | None:
    """The outline in a frame where its area is centered and has unit covariance.

    This reduces an affine map to a rotation. None if self-intersections make the covariance
    indefinite.
    """
    current = points - points.mean(axis=0)
    successors = get_successors(current)
    weights = cross(current, successors)
    weights /= weights.sum()
    sums = current + successors
    center = weights @ sums / 3
    second_moment = (sums.T * weights) @ sums + (
        current.T * (weights + np.roll(weights, 1))
    ) @ current
    (a, b), (_, c) = (second_moment / 12 - np.outer(center, center)).tolist()
    if a <= 0 or a * c <= b * b:
        return None
    # The inverse of the covariance's Cholesky factor.
    y_scale = (c - b * b / a) ** -0.5
    return (current - center) @ np.array([[a**-0.5, -b / a * y_scale], [0, y_scale]])


def smooth_outline(points: Floats, sigma: float) -> Floats:
    """A Gaussian blur along the closed outline; `sigma` is in samples."""
    frequency_response = np.exp(-2 * np.square(np.pi * sigma * np.fft.rfftfreq(len(points))))
    return np.fft.irfft(
        np.fft.rfft(points, axis=0) * frequency_response[:, None], len(points), axis=0
    )


def sample_affine_invariant(points: Floats, count: int) -> Floats | None:
    """`count` points on the outline, with affine-invariant spacing.

    They are evenly spaced in the whitened frame, after smoothing: the pixel grid's staircase would
    overestimate the length of diagonal parts.
    """
    whitened = whiten_outline(points)
    if whitened is None:
        return None
    dense = resample_polygon(
        np.hstack([points, whitened]), compute_edge_lengths(whitened), _OVERSAMPLING * count
    )
    lengths = compute_edge_lengths(smooth_outline(dense[:, 2:], _OVERSAMPLING))
    return resample_polygon(dense[:, :2], lengths, count)
