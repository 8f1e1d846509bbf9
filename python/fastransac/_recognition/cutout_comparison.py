"""Compares an aligned cut-out with the scene, pixel by pixel.

Edges alone cannot tell a word from one with another letter. So the scene is modeled as the cut-out
composited over an unknown, locally smooth background (the matting equation; Smith and Blinn 1996),
and the largest local deviations from that model are measured.
"""

from dataclasses import dataclass

import numpy as np

from .._arguments import Floats, Mask
from .._images import to_float
from .._pixels import Bytes, resize_crop
from .cutouts import MARGIN, NOMINAL_SIDE, Cutout, measure_color_range
from .filters import Plane, dilate, expand_blocks, smooth, sum_blocks, sum_windows
from .rectification import rectify_scene, to_opponent_colors

# The resolution of the comparison is the scene's, up to this fraction of the cut-out's.
_MAX_SCALE = 0.7
# The scene's blur is one of these numbers of passes of `smooth`.
_BLUR_PASSES = (0, 1, 3)
# The background is estimated on blocks of this many pixels a side.
_BLOCK_SIDE = 3
# A pixel deviates by this fraction of the local contrast, and by three times the noise or by this
# many levels. The noise includes the last value, for the error of the fitted color.
_DEVIATION_FRACTION, _MIN_DEVIATION, _MIN_NOISE = 0.45, 24, 2
# Deviations are summed in a window of about one letter, and measured in strokes that cross the
# window. Both lengths are in nominal sides.
_WINDOW_SIDE, _MAX_STROKE_WIDTH = 0.35, 0.06
# An elongated cut-out is a word, which a further letter within this many heights would change.
_MIN_WORD_ASPECT_RATIO, _LETTER_GAP = 1.8, 0.35


@dataclass(frozen=True)
class Comparison:
    """Areas are the largest in one window, in strokes.

    Attributes:
        missing: the area of the cut-out where the scene has another color.
        extra: the area in its gaps where the scene has the cut-out's color.
        clutter: the same area around the cut-out, which the background alone causes.
        gain: the scene's contrast within the cut-out, over the cut-out's own.
        contrast: the lower quartile of its difference from the background along its outline.
        model_color, scene_color: the mean opponent colors of the cut-out.
    """

    missing: float
    extra: float
    clutter: float
    gain: float
    contrast: float
    model_color: Plane
    scene_color: Plane


@dataclass(frozen=True)
class _Composite:
    opacity: Plane
    foreground: Plane  # Premultiplied.
    gain: float
    cost: float


def compare_cutout(cutout: Cutout, scene: Bytes, homography: Floats, scale: float) -> Comparison:
    """`homography` maps the padded cut-out to `scene`, where it is `scale` times as large."""
    work_scale = min(scale, _MAX_SCALE)
    rgba, crop_transform = resize_crop(cutout.padded_pixels, work_scale)
    pixels, is_visible = rectify_scene(scene, homography, crop_transform, rgba.shape[1::-1])
    observed, colors = to_opponent_colors(pixels), to_opponent_colors(rgba[:, :, :3])
    colors = colors[:, :, : observed.shape[2]]
    opacity = to_float(rgba[:, :, 3])
    is_outside = ~dilate(opacity > 0.15, 1) & is_visible
    background, spread = _estimate_background(observed, is_outside)

    inner = (slice(border := max(int(MARGIN * work_scale) - 2, 1), -border),) * 2
    composite = _fit_composite(observed[inner], background[inner], colors[inner], opacity[inner])
    blurred, is_core = composite.opacity, _detect_core_pixels(composite.opacity)
    fitted_colors = composite.foreground / blurred.clip(min=1e-3)[:, :, None]
    is_near_outline = is_core & dilate(blurred < 0.3, 3)
    is_near_outline = is_near_outline if is_near_outline.any() else is_core

    difference = composite.foreground - blurred[:, :, None] * background[inner]
    predicted, contrast = background[inner] + difference, _compute_norms(difference)
    residuals = _compute_norms(observed[inner] - predicted)
    noise = float(np.quantile(residuals[is_core], 0.7)) + _MIN_NOISE
    if not cutout.is_single_color:
        contrast[~is_near_outline] = measure_color_range(fitted_colors[is_core])
        luma = composite.foreground[:, :, 0]
        contrast = np.maximum(contrast, dilate(luma, 1) + dilate(-luma, 1))
    # The noise of a faint look-alike includes its deviations, and must not hide them.
    min_deviation = min(_MIN_DEVIATION, 3 * noise, 0.7 * float(np.median(contrast[is_core])))
    tolerance = np.maximum(min_deviation, _DEVIATION_FRACTION * contrast)
    tolerance += (1 - blurred) * spread[inner]
    is_missing = _compute_neighbor_distances(observed[inner], predicted) > tolerance

    outline_contrast = float(np.quantile(contrast[is_near_outline], 0.25))
    ink = _extrapolate_colors(fitted_colors, is_near_outline, border)
    stroke_opacity = float(np.median(blurred[is_near_outline]))
    is_extra = _detect_ink(observed, is_outside, background, ink, stroke_opacity, noise)
    is_gap, is_surround = _mask_surroundings(cutout, work_scale, opacity.shape)

    stroke_width = 2 * int(cutout.mask.sum()) / (cutout.perimeter * NOMINAL_SIDE)
    stroke_width = max(min(stroke_width, _MAX_STROKE_WIDTH * NOMINAL_SIDE) * work_scale, 1.5)
    window_side = round(_WINDOW_SIDE * NOMINAL_SIDE * work_scale)
    missing, extra, clutter = (
        float(sum_windows(mask, window_side).max() / (stroke_width * window_side))
        for mask in (is_missing & is_core, is_extra & is_gap, is_extra & is_surround)
    )
    model_color = np.average(colors, axis=(0, 1), weights=opacity)
    return Comparison(
        missing,
        extra,
        clutter,
        composite.gain,
        outline_contrast,
        model_color,
        fitted_colors[is_core].mean(axis=0),
    )


def _compute_norms(vectors: Plane) -> Plane:
    return np.sqrt(np.einsum("ijk,ijk->ij", vectors, vectors))


def _detect_core_pixels(opacity: Plane) -> Mask:
    """The inside of wide regions, and the center line of thin strokes."""
    return (opacity > 0.3 * opacity.max()) & (opacity > 0.8 * dilate(opacity, 1))


def _estimate_background(observed: Plane, is_known: Mask) -> tuple[Plane, Plane]:
    """The local mean and standard deviation of the known pixels, by normalized convolution."""
    moments = np.dstack([observed, _compute_norms(observed) ** 2, np.ones_like(observed[:, :, 0])])
    moments *= is_known[:, :, None]
    moments = sum_blocks(moments, _BLOCK_SIDE)
    # Wider neighborhoods have weight only where the narrower ones hold no known pixel.
    near = smooth(moments)
    sums = near + 0.03 * smooth(smooth(smooth(near))) + 1e-4 * moments.mean(axis=(0, 1))
    means = sums[:, :, :-1] / sums[:, :, -1:].clip(min=1e-12)
    means[:, :, -1] = np.sqrt((means[:, :, -1] - _compute_norms(means[:, :, :-1]) ** 2).clip(0))
    means = expand_blocks(means, _BLOCK_SIDE, is_known.shape)
    return means[:, :, :-1], means[:, :, -1]


def _fit_composite(observed: Plane, background: Plane, colors: Plane, opacity: Plane) -> _Composite:
    """Fits the blur, a gain, and an offset that is linear in position, by least squares."""
    deviations = (colors - np.average(colors, axis=(0, 1), weights=opacity)) * opacity[:, :, None]
    y, x = np.indices(opacity.shape, np.float32) / max(opacity.shape)
    ramps = np.dstack([np.ones_like(x), x - x.mean(), y - y.mean()])
    is_used, composites = opacity > 0.4 * opacity.max(), []
    for pass_count in range(max(_BLUR_PASSES) + 1):
        if pass_count:
            opacity, deviations = smooth(opacity), smooth(deviations)
        if pass_count not in _BLUR_PASSES:
            continue
        used_opacity, pattern = opacity[is_used][:, None], deviations[is_used]
        targets = observed[is_used] - (1 - used_opacity) * background[is_used]
        basis = ramps[is_used] * used_opacity
        inverse = np.linalg.inv(basis.T @ basis + 1e-3 * np.eye(3, dtype=np.float32))
        centered = pattern - basis @ (inverse @ (basis.T @ pattern))
        # The prior, of 12 levels' deviation, gives a single color a gain of 1.
        prior = 12**2 * len(targets)
        gain = float((np.vdot(centered, targets) + prior) / (np.vdot(centered, centered) + prior))
        offsets = inverse @ (basis.T @ (targets - gain * pattern))
        foreground = gain * deviations + ramps @ offsets * opacity[:, :, None]
        cost = float(np.abs(targets - foreground[is_used]).sum())
        composites.append(_Composite(opacity, foreground, gain, cost))
    return min(composites, key=lambda composite: composite.cost)


def _compute_neighbor_distances(observed: Plane, predicted: Plane) -> Plane:
    """From each predicted color to the nearest of the same pixel and its four neighbors."""
    padded = np.pad(observed, [(1, 1), (1, 1), (0, 0)], mode="edge")
    height, width = observed.shape[:2]
    distances = [
        _compute_norms(padded[row : row + height, column : column + width] - predicted)
        for row, column in ((1, 1), (0, 1), (2, 1), (1, 0), (1, 2))
    ]
    return np.min(distances, axis=0)


def _extrapolate_colors(colors: Plane, is_known: Mask, border: int) -> Plane:
    """The color of a nearby known pixel, for each pixel and for a `border` around them."""
    points = np.argwhere(is_known)
    rows, columns = points[:: 1 + len(points) // 64].T
    height, width = np.add(is_known.shape, 2 * border)
    y, x = (np.arange(0, length, _BLOCK_SIDE)[:, None] - border for length in (height, width))
    nearest = (np.square(y - rows)[:, None] + np.square(x - columns)).argmin(axis=2)
    return expand_blocks(colors[rows, columns][nearest], _BLOCK_SIDE, (height, width))


def _detect_ink(
    observed: Plane,
    is_outside: Mask,
    background: Plane,
    ink: Plane,
    stroke_opacity: float,
    noise: float,
) -> Mask:
    """The pixels outside the cut-out that have the color of a stroke of `ink`."""
    distances = _compute_norms(observed - ink)
    # The first estimate of the background includes any extra strokes.
    typical_distance = np.median(distances[is_outside]) if is_outside.any() else 0
    is_background = is_outside & ~dilate(distances < 0.6 * typical_distance, 1)
    if is_background.any():
        background = _estimate_background(observed, is_background)[0]
    direction, offsets = ink - background, observed - background
    contrast = _compute_norms(direction).clip(min=1)
    opacity = np.einsum("ijk,ijk->ij", offsets, direction) / contrast**2
    nearest_opacity = opacity.clip(0.9 * stroke_opacity, 1.05)
    residuals = _compute_norms(offsets - nearest_opacity[:, :, None] * direction)
    is_distinct = stroke_opacity * contrast > max(3 * noise, 12)
    return is_outside & is_distinct & (residuals < noise)


def _mask_surroundings(cutout: Cutout, scale: float, shape: tuple[int, ...]) -> tuple[Mask, Mask]:
    """The bounding box, extended along a word; and the margin, without the line of that word."""
    size = np.array(cutout.mask.shape)
    is_along_word = size > _MIN_WORD_ASPECT_RATIO * size[::-1]

    def mask_box(word_extension: float, extension: float) -> Mask:
        insets = (MARGIN - np.where(is_along_word, word_extension, extension)) * scale
        top, left = np.rint(insets).astype(int).clip(min=0)
        is_inside = np.zeros(shape, bool)
        is_inside[top : shape[0] - top, left : shape[1] - left] = True
        return is_inside

    is_gap = mask_box(_LETTER_GAP * size.min(), 0.05 * NOMINAL_SIDE)
    return is_gap, ~mask_box(MARGIN, 0.07 * NOMINAL_SIDE)
