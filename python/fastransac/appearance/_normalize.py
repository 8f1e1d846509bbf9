"""Normalizes the position, scale and brightness of the image of one object."""

import numpy as np

from .._arguments import Floats
from .._images import ImageLike, as_gray, as_mask, compute_alpha_mask, to_float

# Half the side of the patch, in root-mean-square radii of the object.
_HALF_SIDE = 2.0
# The fractions of the peak contrast between which the foreground weight rises from 0 to 1.
_SOFT_THRESHOLDS = (0.06, 0.16)


def extract_normalized_patch(
    name: str, image: ImageLike, mask: ImageLike | None, size: int
) -> Floats | None:
    """A `(size, size)` patch of unit norm around the object, or None if there is no object.

    Size and position come from the moments of the object's region: a bounding box would jump with
    each stray pixel.
    """
    gray = to_float(as_gray(name, image))
    if not gray.size:
        return None
    if mask is None and (mask := compute_alpha_mask(name, image)) is not None:
        # A black shape has no intensity but that of the white background in its soft edge.
        is_silhouette = np.median(gray[mask]) == 0 and gray[mask].max() <= 0.5
        gray = 1 - gray if is_silhouette else gray
    if mask is None:
        border = np.sort(np.concatenate([gray[0], gray[-1], gray[:, 0], gray[:, -1]]))
        background, noise = _estimate_mode_and_noise(border)
        contrast = np.abs(gray - background)
        peak = float(contrast.max())
        if peak <= 6 * noise:
            return None
        low = max(_SOFT_THRESHOLDS[0] * peak, 3 * noise)
        region = ((contrast - low) / ((_SOFT_THRESHOLDS[1] - _SOFT_THRESHOLDS[0]) * peak)).clip(
            0, 1
        )
    else:
        contrast, region = gray, as_mask("mask", mask, gray.shape).astype(np.float32)
    profiles = region.sum(axis=1, dtype=np.float64), region.sum(axis=0, dtype=np.float64)
    area = profiles[0].sum()
    if area < 4:
        return None
    offsets = [np.arange(len(p)) - np.arange(len(p)) @ p / area for p in profiles]
    radius = np.sqrt(sum(o**2 @ p for o, p in zip(offsets, profiles, strict=True)) / area)
    step = 2 * _HALF_SIDE * radius / size
    samples = (np.arange(size) - (size - 1) / 2) * step
    row_weights, column_weights = (
        _make_gaussian_weights(samples, offset, max(step, 0.6)) for offset in offsets
    )
    patch = (row_weights @ (contrast * region) @ column_weights.T).astype(np.float64)
    norm = np.linalg.norm(patch)
    return patch / norm if norm else None


def _estimate_mode_and_noise(sorted_values: Floats) -> tuple[float, float]:
    """The median of the shortest interval with a third of the values, and the σ that it implies."""
    third = len(sorted_values) // 3
    widths = sorted_values[third:] - sorted_values[: len(sorted_values) - third]
    start = int(widths.argmin())
    return float(sorted_values[start + third // 2]), float(widths[start]) / 0.86


def _make_gaussian_weights(samples: Floats, pixels: Floats, sigma: float) -> Floats:
    # The clip keeps the tails out of the slow, subnormal range.
    squared = np.square((samples[:, None] - pixels).astype(np.float32) / np.float32(sigma))
    return np.exp(-0.5 * squared.clip(max=40))
