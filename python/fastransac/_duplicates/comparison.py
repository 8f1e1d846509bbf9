"""Decides from their pixels whether two aligned images are copies of one picture.

Features cannot: a shared frame has more inliers than a thumbnail. The overlap is divided into
cells, and a cell agrees if its normalized cross-correlation is high, which tolerates changes of
tone and color.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, Mask
from .._warping import warp_image
from .thumbnails import Thumbnail

_CELLS_PER_LONG_SIDE = 20
_MIN_CELL_PIXELS, _MAX_CELL_PIXELS = 4, 8
# The standard deviation of a textured cell, in gray levels: above that of JPEG artifacts.
_MIN_TEXTURE = 3.0
_MIN_CORRELATION = 0.75
_MIN_DETAIL, _MIN_DETAIL_CORRELATION = 1.5, 0.5
_MIN_AGREEING_CELLS = 4
# The standard deviation of the weight that favors central cells, relative to the image's sides.
_CENTER_SIGMA = 0.25
# A central square of this fraction of the shorter side in which nothing agrees is another subject.
_HOLE_SIDE = 0.35
# It needs this fraction of textured cells in both images, or the second in one.
_MIN_HOLE_TEXTURE, _MIN_ONE_SIDED_HOLE_TEXTURE = 0.1, 0.7


class Comparison(NamedTuple):
    """How two aligned images overlap and agree.

    overlap: the fraction of the smaller image that lies within the larger, once aligned.
    area_ratio: the smaller image's area over the larger's, once aligned.
    agreement: the fraction of one image's textured cells in the overlap that agree, for the image
        with the higher fraction, since the other may have a caption; 0 if the subjects differ.
    """

    overlap: float
    area_ratio: float
    agreement: float


IDENTICAL = Comparison(1, 1, 1)


def compare_images(first: Thumbnail, second: Thumbnail, first_to_second: Floats) -> Comparison:
    """`first_to_second` is a `(3, 3)` affine map between the original images."""
    area_ratio = first.area * abs(np.linalg.det(first_to_second)) / second.area
    if area_ratio > 1:
        first, second, first_to_second = second, first, np.linalg.inv(first_to_second)
        area_ratio = 1 / area_ratio
    if min(*first.pixels.shape, *second.pixels.shape) < 2:
        return Comparison(0, area_ratio, 0)
    cells = _sample_cells(first, second, first_to_second)
    deviations, covariances = _compute_moments(cells - cells.mean(axis=(3, 4), keepdims=True))
    is_inside = np.isfinite(covariances)
    if not is_inside.any():
        return Comparison(0, area_ratio, 0)
    # In a dark or a faded image, texture is relative to its strongest cells.
    min_deviations = (deviations[:, is_inside].max(axis=1) / 8).clip(1, _MIN_TEXTURE)
    is_textured = (deviations > min_deviations[:, None, None]) & is_inside
    agrees = is_textured.any(axis=0) & (covariances > _MIN_CORRELATION * deviations.prod(axis=0))
    agrees &= ~_find_conflicting_detail(cells)
    overlap = float(is_inside.mean())
    if np.count_nonzero(agrees) < _MIN_AGREEING_CELLS or _has_hole(agrees, is_textured):
        return Comparison(overlap, area_ratio, 0)
    weights = np.outer(*map(_compute_centrality, agrees.shape)) * is_textured
    fractions = (weights * agrees).sum(axis=(1, 2)) / weights.sum(axis=(1, 2)).clip(min=1e-9)
    return Comparison(overlap, area_ratio, float(fractions.max()))


def _sample_cells(
    first: Thumbnail, second: Thumbnail, first_to_second: Floats
) -> NDArray[np.float32]:
    """`(2, rows, columns, side, side)` over the first image, at a resolution that both have.

    Pixels outside the second are NaN.
    """
    second_to_first = np.linalg.solve(first_to_second @ first.to_original, second.to_original)
    size = np.array(first.pixels.shape[::-1])
    resolution = size.max() / max(1, math.sqrt(abs(np.linalg.det(second_to_first))))
    cell_pixels = min(
        max(int(resolution / _CELLS_PER_LONG_SIDE), _MIN_CELL_PIXELS), _MAX_CELL_PIXELS
    )
    cell_count = min(_CELLS_PER_LONG_SIDE, resolution / cell_pixels)
    columns, rows = (max(1, round(cell_count * side / size.max())) for side in size.tolist())
    grid_size = columns * cell_pixels, rows * cell_pixels
    # The grid leaves out a margin, which in a copy of the same size may fall just outside.
    margin = 0.01 * size.max() + 0.5
    scales = (np.array(grid_size) - 1) / np.maximum(size - 1 - 2 * margin, 1)
    to_grid = np.diag([*scales, 1.0])
    to_grid[:2, 2] = -margin * scales
    warped = [
        warp_image(
            image.pixels.astype(np.float32), to_grid @ to_first, grid_size, fill=np.nan, threads=1
        )
        for image, to_first in ((first, np.eye(3)), (second, second_to_first))
    ]
    cells = np.stack(warped).reshape(2, rows, cell_pixels, columns, cell_pixels)
    return np.ascontiguousarray(cells.swapaxes(2, 3))


def _compute_moments(cells: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The standard deviations and the covariance of each pair of zero-mean cells."""
    flat = cells.reshape(*cells.shape[:3], -1)
    variances, covariances = np.vecdot(flat, flat), np.vecdot(flat[0], flat[1])
    return np.sqrt(variances / flat.shape[3]), covariances / flat.shape[3]


def _find_conflicting_detail(cells: NDArray[np.float32]) -> Mask:
    """The cells that differ once the means of their rows and columns are subtracted.

    Two pages with different text correlate through their lines alone.
    """
    centering = np.eye(cells.shape[3], dtype=np.float32) - np.float32(1 / cells.shape[3])
    deviations, covariances = _compute_moments(centering @ cells @ centering)
    has_detail = deviations.min(axis=0) > _MIN_DETAIL
    return has_detail & (covariances < _MIN_DETAIL_CORRELATION * deviations.prod(axis=0))


def _compute_centrality(count: int) -> Floats:
    return np.exp(-0.5 * (((np.arange(count) + 0.5) / count - 0.5) / _CENTER_SIGMA) ** 2)


def _has_hole(agrees: Mask, is_textured: Mask) -> bool:
    """Whether a large square near the center has content, of which nothing agrees."""
    side = max(3, round(_HOLE_SIDE * min(agrees.shape)))

    def make_windows(count: int) -> Floats:
        """The averaging weights of each window whose center is in the middle half of an axis."""
        centers = np.arange(count - side + 1) + (side - 1) / 2
        centers = centers[np.abs(centers - (count - 1) / 2) <= count / 4]
        return (np.abs(np.arange(count) - centers[:, None]) < side / 2) / side

    row_windows, column_windows = map(make_windows, agrees.shape)
    means = row_windows @ np.stack([agrees, *is_textured]) @ column_windows.T
    has_content = (means[1:].min(axis=0) >= _MIN_HOLE_TEXTURE) | (
        means[1:].max(axis=0) >= _MIN_ONE_SIDED_HOLE_TEXTURE
    )
    # One cell in ten may agree by chance, as where both images have a vertical edge.
    return bool((has_content & (means[0] <= 0.1 * means[1:].max(axis=0))).any())
