"""Foreground segmentation of a model view."""

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, Mask
from .._core import recognition as core
from .._pixels import Bytes, add_channel_axis, resize_crop
from .._polygons import compute_signed_area
from .filters import dilate

_MAX_SIDE = 800
# A background is uniform if this fraction of the border is within this many levels of its median.
_UNIFORM_QUANTILE, _UNIFORM_TOLERANCE = 0.9, 10
# Components other than the largest are ignored up to this fraction of the mask.
_MAX_SPECKLE_FRACTION = 0.1


def trace_mask_outline(mask: Mask) -> Floats:
    """The outline of a non-empty mask's largest region, or its convex hull if it is fragmented."""
    outline = core.trace_outline(np.ascontiguousarray(mask, np.float32) - np.float32(0.5))
    if compute_signed_area(outline) >= (1 - _MAX_SPECKLE_FRACTION) * np.count_nonzero(mask):
        return outline
    return compute_convex_hull(mask)


def compute_convex_hull(mask: Mask) -> Floats:
    rows = np.flatnonzero(mask.any(axis=1))
    left, right = mask[rows].argmax(axis=1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1)
    corners = np.concatenate(
        [
            np.column_stack([x, rows + y_offset])
            for x in (left - 0.5, right + 0.5)
            for y_offset in (-0.5, 0.5)
        ]
    )
    return corners[core.convex_hull(corners)]


def estimate_plain_background(pixels: Bytes) -> tuple[NDArray[np.int16], float] | None:
    """The color of the image's border and its spread in levels, or None if it is not uniform."""
    channels = add_channel_axis(pixels)
    border = np.concatenate([channels[0], channels[-1], channels[:, 0], channels[:, -1]])
    background = np.median(border, axis=0).astype(np.int16)
    spread = float(np.quantile(np.abs(border - background).max(axis=1), _UNIFORM_QUANTILE))
    return (background, spread) if spread <= _UNIFORM_TOLERANCE else None


def segment_plain_background(pixels: Bytes) -> Mask | None:
    """The foreground mask, or None if the object appears to fill the image."""
    from PIL import Image, ImageDraw

    downscaled, crop_transform = resize_crop(pixels, min(1.0, _MAX_SIDE / max(pixels.shape)))
    channels = add_channel_axis(downscaled)
    if (estimate := estimate_plain_background(downscaled)) is None:
        return _mask_letterbox(pixels)
    background, spread = estimate
    contrast = np.zeros(downscaled.shape[:2], np.int16)
    for channel, level in enumerate(background):
        contrast = np.maximum(contrast, np.abs(channels[:, :, channel] - np.array([level])))
    # Blur and JPEG ringing leak a fraction of a strong edge's contrast into the background.
    is_foreground = (contrast > 2 * spread + 5) & (contrast > dilate(contrast, 5) // 6)
    # Morphological closing bridges gaps where the object has the background's color.
    is_foreground = ~dilate(~dilate(is_foreground, 3), 3)
    if not is_foreground.any():
        return None
    outline = trace_mask_outline(is_foreground)
    # Fragmented foreground that nearly fills the image is print: then the page is the object.
    enclosed_area = compute_signed_area(outline)
    is_fragmented = np.count_nonzero(is_foreground) < 0.7 * enclosed_area
    if enclosed_area > (0.4 if is_fragmented else 0.9) * is_foreground.size:
        return None
    canvas = Image.new("1", pixels.shape[1::-1])
    corners = np.rint(crop_transform.to_original(outline)).ravel().tolist()
    ImageDraw.Draw(canvas).polygon(corners, fill=1, outline=1)
    # The drawn line and the halo of a soft edge are background.
    inner = ~dilate(np.asarray(canvas) == 0, round(crop_transform.step.max()))
    return inner if inner.any() else None


def _mask_letterbox(pixels: Bytes) -> Mask | None:
    """The region between two uniform bars of equal width, as in a letterboxed product image."""
    channels = add_channel_axis(pixels)
    for axis in (0, 1):
        low, high, bar_color = (
            channels.min(axis=axis),
            channels.max(axis=axis),
            channels[0, 0].astype(int),
        )
        content = np.flatnonzero(
            np.maximum(high - bar_color, bar_color - low).max(axis=1) > 4 * _UNIFORM_TOLERANCE
        )
        if len(content) and abs(content[0] - (len(low) - 1 - content[-1])) < 0.3 * content[0] - 1:
            indices = np.expand_dims(np.arange(len(low)), axis)
            return np.broadcast_to(
                (content[0] <= indices) & (indices <= content[-1]), pixels.shape[:2]
            )
    return None
