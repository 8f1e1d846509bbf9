"""Detects matches on an overlay: a timestamp, watermark or caption that two images share.

An overlay keeps its position relative to the image's edges, and may scale with the image's size.
So does the scene of a static camera, but then most of the two images agrees.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from .._arguments import Floats, Indices, Mask

type Size = tuple[int, int]  # Width, height.
# The fraction of the textured area that agrees under the map `x2 = scale * x1 + translation`.
type AgreementMeasure = Callable[[Floats, Floats], float]

# Fewer matches make no significant model.
_MIN_MATCH_COUNT = 6
# In pixels, for images of up to `_TOLERANCE_SIDE`; it grows in proportion above that.
_TOLERANCE, _TOLERANCE_SIDE = 2.0, 1000
# Relative to the image's side: the margin of an overlay does not always scale with it.
_MAX_ANCHOR_ERROR = 0.02
# Relative to the image's side: the border in which lines of text are expected, and the distance
# from an overlay's matches within which other matches are removed.
_BORDER_WIDTH, _REMOVAL_RADIUS = 0.2, 0.03
# Of the matches that keep their distance from an edge, this fraction is in the border if they are
# on text. A rectified stereo pair has at most `2 * _BORDER_WIDTH` there.
_MIN_BORDER_FRACTION = 0.7
# With more agreement the camera is static. Text in the border is the likelier overlay, so it needs
# the higher value.
_MAX_AGREEMENT, _MAX_TEXT_AGREEMENT = 0.25, 0.5
_CELLS_PER_SIDE, _PIXELS_PER_CELL = 16, 10
# Screenshots that differ in a band near the center share only a frame. Unlike a photo, that has
# this fraction of uniform cells: those with a gradient under an eighth of a gray level in 256.
_MIN_FRAME_UNIFORM_FRACTION, _MAX_UNIFORM_GRADIENT = 0.1, 5e-4
# Relative to the intensity range; a cell with a smaller root mean square gradient has no texture.
_MIN_CELL_GRADIENT = 0.01
_MIN_CELL_CORRELATION = 0.6


def find_overlay_matches(
    points1: Floats,
    points2: Floats,
    is_candidate: Mask,
    sizes: tuple[Size, Size],
    measure_agreement: AgreementMeasure,
) -> Mask:
    """True for the `(N, 2)` matches on or next to an overlay, which `is_candidate` ones reveal."""
    is_overlay = np.zeros(len(points1), bool)
    if np.count_nonzero(is_candidate) < _MIN_MATCH_COUNT:
        return is_overlay
    size1, size2 = np.array(sizes, float)
    x1, x2 = points1[is_candidate], points2[is_candidate]
    tolerance = _get_tolerance(size2)
    for scale in _list_scales(size2 / size1):
        # Per axis, the translations that anchor the overlay to the first edge, center or last edge.
        anchors = np.outer([0, 0.5, 1], size2 - scale * size1) + (scale - 1) / 2
        translations = x2 - scale * x1
        is_anchored = np.abs(translations - anchors[:, None]) <= _MAX_ANCHOR_ERROR * size2
        is_scene = False
        for column, row in product(*(np.unique(a, return_index=True)[1] for a in anchors.T)):
            is_static = is_anchored[column, :, 0] & is_anchored[row, :, 1]
            is_static, translation = _find_consensus(translations, is_static, tolerance)
            if np.count_nonzero(is_static) >= _MIN_MATCH_COUNT:
                agreement = measure_agreement(scale, translation)
                is_scene |= agreement >= _MAX_TEXT_AGREEMENT
                if agreement < _MAX_AGREEMENT:
                    is_near = _is_near(points1, x1[is_static], size1)
                    is_near |= _is_near(points2, x2[is_static], size2)
                    is_overlay |= _select_removed(is_static, is_near, is_candidate)
        if is_scene:
            return np.zeros(len(points1), bool)
        # The digits of two different timestamps match at many translations along their line.
        for axis in (0, 1):
            is_first_half = 2 * x1[:, axis] < size1[axis]
            anchor = np.where(is_first_half, anchors[0, axis], anchors[2, axis])
            is_on_line = np.abs(translations[:, axis] - anchor) <= tolerance
            is_text = is_on_line & (np.abs(x1[:, axis] / size1[axis] - 0.5) > 0.5 - _BORDER_WIDTH)
            if is_text.sum() >= max(_MIN_MATCH_COUNT, _MIN_BORDER_FRACTION * is_on_line.sum()):
                is_near = _is_near(points1, x1[is_text], size1, 1 - axis)
                is_near &= _is_near(points2, x2[is_text], size2, 1 - axis)
                is_overlay |= _select_removed(is_text, is_near, is_candidate)
    return is_overlay


def _get_tolerance(size: Floats) -> float:
    return _TOLERANCE * max(1, float(size.max()) / _TOLERANCE_SIDE)


def _select_removed(is_fixed: Mask, is_near: Mask, is_candidate: Mask) -> Mask:
    """All near matches if the fixed candidates are most of the near ones; else only the fixed.

    In the second case they are a transparent overlay, or a part of a scene that moves little.
    """
    if 2 * np.count_nonzero(is_fixed) > np.count_nonzero(is_near & is_candidate):
        return is_near
    is_removed = is_candidate.copy()
    is_removed[is_candidate] = is_fixed
    return is_removed


def _list_scales(size_ratios: Floats) -> Iterator[Floats]:
    """Per axis: no scaling, that of the width, that of the height, and that of a resized image."""
    x, y = size_ratios.tolist()
    return map(np.array, dict.fromkeys([(1.0, 1.0), (x, x), (y, y), (x, y)]))


def _find_consensus(translations: Floats, selected: Mask, tolerance: float) -> tuple[Mask, Floats]:
    """The `selected` translations that are within `tolerance` of their median, and that median."""
    if np.count_nonzero(selected) < _MIN_MATCH_COUNT:
        return selected, np.zeros(2)
    # `np.median` would import numpy.ma, which delays a short command by several milliseconds.
    ordered = np.sort(translations[selected], axis=0)
    median = (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
    return selected & (np.abs(translations - median) <= tolerance).all(axis=1), median


def _to_cells(points: Floats, size: Floats, count: int) -> Indices:
    return np.nan_to_num(points / size * count).clip(0, count - 1).astype(np.intp)


def _is_near(points: Floats, centers: Floats, size: Floats, free_axis: int | None = None) -> Mask:
    """Whether each point's grid cell is, or touches, that of a center; `free_axis` is ignored."""
    count = round(1 / _REMOVAL_RADIUS)
    cells, center_cells = _to_cells(points, size, count), _to_cells(centers, size, count)
    if free_axis is not None:
        cells[:, free_axis] = center_cells[:, free_axis] = 0
    grid = np.zeros((count + 2, count + 2), bool)
    for offset in product(range(3), repeat=2):
        grid[*(center_cells + offset).T] = True
    return grid[*(cells + 1).T]


def measure_keypoint_agreement(
    keypoints: Floats, points: tuple[Floats, Floats], size: Size, scale: Floats, shift: Floats
) -> float:
    """An `AgreementMeasure` without pixels: the cells of the first image that hold a static one of
    the matched `points`, relative to those that hold any of its `keypoints`."""
    extent = np.array(size, float)
    is_static = (np.abs(scale * points[0] + shift - points[1]) <= _get_tolerance(extent)).all(
        axis=1
    )
    static_count, count = (
        len(np.unique(_to_cells(part, extent, _CELLS_PER_SIDE) @ [1, _CELLS_PER_SIDE]))
        for part in (points[0][is_static], keypoints)
    )
    return static_count / count


def measure_pixel_agreement(
    images: tuple[np.ndarray, np.ndarray], sizes: tuple[Size, Size], scale: Floats, shift: Floats
) -> float:
    """An `AgreementMeasure` by gradient correlation. `images` are gray and may be reduced."""
    from PIL import Image

    # The overlap, in the second image's coordinates with the origin at its corner.
    origin = shift - (scale - 1) / 2
    box2 = np.array([origin, origin + scale * sizes[0]]).clip(0, sizes[1])
    gradients = []
    for pixels, size, box in zip(images, sizes, [(box2 - origin) / scale, box2], strict=True):
        box = (box / size).clip(0, 1) * pixels.shape[::-1]
        side = _CELLS_PER_SIDE * _PIXELS_PER_CELL
        resized = Image.fromarray(pixels).resize(
            (side, side), Image.Resampling.BOX, tuple(box.ravel())
        )
        values = np.asarray(resized, np.float32)
        gradients.append(np.array(np.gradient(values / max(float(np.ptp(values)), 1e-9))))
    first, second = gradients
    cell_shape = (2, _CELLS_PER_SIDE, _PIXELS_PER_CELL, _CELLS_PER_SIDE, _PIXELS_PER_CELL)
    energy1, energy2, covariance = (
        2 * products.reshape(cell_shape).mean(axis=(0, 2, 4))
        for products in (first * first, second * second, first * second)
    )
    is_textured = np.maximum(energy1, energy2) > _MIN_CELL_GRADIENT**2
    is_correlated = np.abs(covariance) > _MIN_CELL_CORRELATION * np.sqrt(energy1 * energy2)
    agreement = float(is_correlated[is_textured].mean()) if is_textured.any() else 0.0
    is_graphic = (
        np.mean(np.maximum(energy1, energy2) < _MAX_UNIFORM_GRADIENT**2)
        > _MIN_FRAME_UNIFORM_FRACTION
    )
    is_frame = is_graphic and _has_changed_center(is_correlated, is_textured)
    return 0.0 if is_frame else agreement


def _has_changed_center(is_correlated: Mask, is_textured: Mask) -> bool:
    """Whether a band of cells near the center has texture, of which nine tenths disagree."""
    length, count = slice(2, -2), _CELLS_PER_SIDE
    bands = [slice(start, start + count // 4) for start in range(count // 4, count // 2 + 1)]
    return any(
        is_textured[cells].mean() > 0.5 and is_correlated[cells][is_textured[cells]].mean() < 0.1
        for band in bands
        for cells in ((band, length), (length, band))
    )
