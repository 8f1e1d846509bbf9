"""Refines and verifies the position and scale of a template's copy.

Gauss-Newton steps maximize the correlation coefficient (cf. Evangelidis and Psarakis 2008), with a
Jacobian from finite differences.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, Mask, as_contiguous
from .._images import Pixels, to_float
from .template import SearchProblem

# The numbers of compared pixels in the stages from coarse to fine.
_STAGE_PIXEL_COUNTS = (32 * 32, 96 * 96)
# Interpolation at full resolution averages more noise between pixels than on them, which biases
# the maximum. So both images are reduced, unless that leaves fewer pixels than the minimum.
_SMOOTHING_ZOOM, _MIN_PIXEL_COUNT = 2 / 3, 20 * 20
_MAX_ITERATIONS = 8
# In pixels of a stage.
_DIFFERENCE_STEP, _TOLERANCE, _MAX_STEP = 0.25, 0.02, 1.5
# One edge or a smooth ramp correlates well with unrelated regions. The gradients of a copy must
# also correlate, in every direction, by this fraction of `min_score`.
_MIN_GRADIENT_SCORE_RATIO = 0.65
# A resized mask keeps the pixels that it covers by this fraction of its largest coverage.
_MIN_MASK_COVERAGE = 0.9


class TemplateAligner:
    def __init__(self, problem: SearchProblem, scale_range: tuple[float, float]) -> None:
        self._problem, self._scale_range = problem, scale_range
        self._size = np.array(problem.template.shape[1::-1])
        self._pixel_count = self._size.prod() if problem.mask is None else problem.mask.sum()

    def align(self, box: Floats, min_score: float) -> tuple[Floats, float, float] | None:
        """The refined box, its scale and its score; None if it does not show the template."""
        parameters = np.array([*(box[:2] + box[2:]) / 2, (box[2] - box[0]) / self._size[0]])
        for stage, pixel_count in enumerate(_STAGE_PIXEL_COUNTS):
            zoom = min(1.0, parameters[2])
            smoothing_zoom = max(
                _SMOOTHING_ZOOM * zoom, math.sqrt(_MIN_PIXEL_COUNT / self._pixel_count)
            )
            zoom = min(zoom, smoothing_zoom, math.sqrt(pixel_count / self._pixel_count))
            size = np.rint(np.maximum(zoom * self._size, np.minimum(self._size, 4))).astype(int)
            template, mask = resize_template(self._problem, size)
            template = to_float(template)
            mask = np.ones(template.shape[:2], bool) if mask is None else mask
            parameters, patch, score = self._maximize_score(parameters, template, mask)
            if score < min_score or score <= 0:
                return None
            if stage == 0 and (
                _correlate_gradients(template, patch, mask) < _MIN_GRADIENT_SCORE_RATIO * min_score
            ):
                return None
        return self._make_box(parameters), float(parameters[2]), min(score, 1.0)

    def _make_box(self, parameters: Floats) -> Floats:
        """`parameters` are the center's x and y, and the scale."""
        half_size = parameters[2] * self._size / 2
        return np.concatenate([parameters[:2] - half_size, parameters[:2] + half_size])

    def _sample_patch(self, parameters: Floats, shape: tuple[int, ...]) -> Pixels:
        image, box = self._problem.image, self._make_box(parameters)
        # The margin covers the support of the filter. The image's border is replicated.
        margin = 1 + 2 * np.maximum(1, (box[2:] - box[:2]) / shape[1::-1])
        start, stop = np.floor(box[:2] - margin).astype(int), np.ceil(box[2:] + margin).astype(int)
        rows = np.arange(start[1], stop[1]).clip(0, image.shape[0] - 1)
        columns = np.arange(start[0], stop[0]).clip(0, image.shape[1] - 1)
        crop = image[:, columns[0] : columns[-1] + 1][rows].take(columns - columns[0], axis=1)
        return resize_pixels(to_float(crop), np.array(shape[1::-1]), box - np.tile(start, 2))

    def _maximize_score(
        self, parameters: Floats, template: Pixels, mask: Mask
    ) -> tuple[Floats, Pixels, float]:
        expected = _normalize(template[mask])

        def evaluate(parameters: Floats) -> tuple[Pixels, Floats, float]:
            patch = self._sample_patch(parameters, template.shape)
            values = _normalize(patch[mask])
            return patch, values, float((values * expected).sum())

        # A unit of each parameter moves the box's edges by one pixel of `template`.
        pixel_size = parameters[2] * self._size.max() / max(mask.shape)
        units = pixel_size * np.array([1, 1, 2 / self._size.max()])
        patch, values, score = evaluate(parameters)
        for _ in range(_MAX_ITERATIONS):
            offsets = np.diag(_DIFFERENCE_STEP * units)
            jacobian = np.array([evaluate(parameters + offset)[1] - values for offset in offsets])
            hessian = np.einsum("in,jn->ij", jacobian, jacobian)
            gradient = np.einsum("in,n->i", jacobian, expected - score * values)
            step = _DIFFERENCE_STEP * np.linalg.lstsq(hessian, gradient)[0]
            bounds = (np.array(self._scale_range) - parameters[2]) / units[2]
            if not bounds[0] <= step[2] <= bounds[1]:
                step[:2] = _DIFFERENCE_STEP * np.linalg.lstsq(hessian[:2, :2], gradient[:2])[0]
            trial = parameters + units * step.clip(-_MAX_STEP, _MAX_STEP)
            trial[2] = np.clip(trial[2], *self._scale_range)
            result = evaluate(trial)
            if result[2] <= score:
                break
            distance = np.abs((trial - parameters) / units).max()
            parameters, (patch, values, score) = trial, result
            if distance < _TOLERANCE:
                break
        return parameters, patch, score


def _normalize(colors: NDArray[Any]) -> Floats:
    """`(N,)` or `(N, 3)` as a unit vector with zero mean per channel; zeros if constant."""
    channels = np.ascontiguousarray(colors.T, np.float64)
    centered = (channels - channels.mean(axis=-1, keepdims=True)).ravel()
    energy = np.square(centered).sum()
    return centered / np.sqrt(energy) if energy > 1e-12 * len(centered) else 0 * centered


def _correlate_gradients(template: Pixels, patch: Pixels, mask: Mask) -> float:
    """The lowest correlation of the derivatives at 0°, 45°, 90° and 135°."""
    head, tail, full = slice(-1), slice(1, None), slice(None)
    correlations = [1.0]
    for start, end in (
        ((full, head), (full, tail)),
        ((head, head), (tail, tail)),
        ((head, full), (tail, full)),
        ((tail, head), (head, tail)),
    ):
        is_valid = mask[start] & mask[end]
        if is_valid.any():
            expected, actual = (
                _normalize((pixels[end] - pixels[start])[is_valid]) for pixels in (template, patch)
            )
            if expected.any():
                correlations.append(float((expected * actual).sum()))
    return min(correlations)


def resize_pixels(pixels: Pixels, size: NDArray[np.int_], box: Floats | None = None) -> Pixels:
    """Resamples `box`, by default everything, to `size` (width, height) with antialiasing."""
    from PIL import Image

    if pixels.ndim == 3 and pixels.dtype != np.uint8:
        return np.dstack([resize_pixels(pixels[:, :, channel], size, box) for channel in range(3)])
    region = None if box is None else tuple(box.tolist())
    resized = Image.fromarray(pixels).resize(tuple(size.tolist()), Image.Resampling.BICUBIC, region)
    return np.asarray(resized)


def resize_template(problem: SearchProblem, size: NDArray[np.int_]) -> tuple[Pixels, Mask | None]:
    """The template and its mask at `size`. Pixels outside the mask do not leak into it."""
    if problem.mask is None:
        return resize_pixels(problem.template, size), None
    coverage = resize_pixels(problem.mask.astype(np.float32), size)
    mask = coverage >= _MIN_MASK_COVERAGE * min(1.0, coverage.max())
    shape = (*mask.shape, *problem.template.shape[2:])
    masked = np.atleast_3d(problem.template) * problem.mask[:, :, None].astype(np.float32)
    sums = resize_pixels(masked.reshape(problem.template.shape), size)
    template = (np.atleast_3d(sums) / coverage.clip(1e-6)[:, :, None]).reshape(shape)
    if problem.template.dtype == np.uint8:
        template = np.rint(template).clip(0, 255)
    return as_contiguous(template, problem.template.dtype), as_contiguous(mask, np.bool_)
