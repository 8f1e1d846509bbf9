"""Template matching."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .._arguments import Mask, as_choice, as_contiguous, as_threads
from .._core import tracking as core
from .._images import ImageLike, Pixels, as_image, as_layers, as_mask, to_float, to_gray

# The default mask has the pixels with this fraction of the shape's typical alpha. Those with less
# show too much of the background.
_MIN_RELATIVE_ALPHA = 0.9
# A transparent template whose intensity (0 to 1) has a lower standard deviation is an icon of
# about one color, and its silhouette is matched as well.
_MAX_ICON_CONTRAST = 0.04
# Rounding errors of a constant float32 template are below this standard deviation.
_MAX_CONSTANT_CONTRAST = 1e-6
# The width in pixels of the background around a silhouette that is compared.
_SILHOUETTE_MARGIN = 2


class SearchProblem(NamedTuple):
    """An image and a template of equal dtype and channel count, and the pixels to compare."""

    image: Pixels
    template: Pixels
    mask: Mask | None

    def compute_scores(self, method: str, threads: int | None) -> NDArray[np.float32]:
        rows = self.image.shape[0] - self.template.shape[0] + 1
        columns = self.image.shape[1] - self.template.shape[1] + 1
        scores = np.empty((rows, columns), np.float32)
        image, template = _to_planar(self.image), _to_planar(self.template)
        core.match_template(image, template, self.mask, method == "ncc", scores, threads)
        return scores


def match_template(
    image: ImageLike,
    template: ImageLike,
    method: str = "ncc",
    *,
    mask: ImageLike | None = None,
    threads: int | None = None,
) -> NDArray[np.float32]:
    """Scores every position of `template` inside `image`.

    Args:
        image: `(H, W)` gray or `(H, W, 3)` color, or a path or Pillow image.
        template: `(h, w)` or `(h, w, 3)`, no larger than `image`. If only one of the two has
            color, both are converted to gray.
        method: "ncc" is the zero-mean normalized cross-correlation, OpenCV's
            `TM_CCOEFF_NORMED`: -1 to 1, highest is best, and 0 where either side is constant.
            "ssd" is the sum of squared differences, `TM_SQDIFF`: lowest is best. Its pixels run
            from 0 to 255 if both images have 8 bits, else from 0 to 1.
        mask: `(h, w)`, nonzero at the template's pixels to compare; by default its opaque pixels.
            With "ncc", a masked template of one color is matched by its silhouette.
        threads: the maximum thread count, as in `FitOptions`.

    Returns:
        `(H - h + 1, W - w + 1)` float32. Entry `[y, x]` is for the template's top left at `(x, y)`.

    >>> image = np.random.default_rng(0).random((60, 80))
    >>> scores = match_template(image, image[20:30, 45:60])
    >>> divmod(int(scores.argmax()), scores.shape[1])
    (20, 45)
    """
    method, threads = as_choice("method", method, ("ncc", "ssd")), as_threads(threads)
    problems = make_search_problems(image, template, mask, method)
    height, width = problems[0].image.shape[:2]
    template_height, template_width = problems[0].template.shape[:2]
    if template_height > height or template_width > width:
        raise ValueError(
            f"template ({template_width} x {template_height}) "
            f"must fit inside image ({width} x {height})"
        )
    return reduce(np.maximum, (problem.compute_scores(method, threads) for problem in problems))


def make_search_problems(
    image: ImageLike, template: ImageLike, mask: ImageLike | None, method: str
) -> list[SearchProblem]:
    """Validates the arguments. A position's score is its maximum over the one or two problems."""
    image_pixels = as_image("image", image)
    color, alpha, _ = as_layers("template", template, gray=False)
    template_pixels = as_image("template", color)
    if not template_pixels.size:
        raise ValueError(f"template must not be empty, but has shape {template_pixels.shape}")
    if image_pixels.ndim != template_pixels.ndim:
        image_pixels, template_pixels = to_gray(image_pixels), to_gray(template_pixels)
    if image_pixels.dtype != template_pixels.dtype:
        image_pixels, template_pixels = to_float(image_pixels), to_float(template_pixels)
    opacity = _get_opacity(alpha, mask, template_pixels.shape[:2])
    if opacity is None:
        return [SearchProblem(image_pixels, template_pixels, None)]
    selected = opacity >= _MIN_RELATIVE_ALPHA * np.median(opacity[opacity >= 0.5])
    problem = SearchProblem(image_pixels, template_pixels, as_contiguous(selected, np.bool_))
    if method == "ssd":
        return [problem]
    colors = to_float(template_pixels[selected]).astype(np.float64)
    contrast = np.sqrt(colors.var(axis=0).mean())
    if contrast > (_MAX_ICON_CONTRAST if mask is None else _MAX_CONSTANT_CONTRAST):
        return [problem]
    silhouette = _make_silhouette_problem(image_pixels, colors.mean(axis=0), opacity)
    return [problem, silhouette] if contrast > _MAX_CONSTANT_CONTRAST else [silhouette]


def _get_opacity(
    alpha: NDArray[Any] | None, mask: ImageLike | None, shape: tuple[int, ...]
) -> NDArray[np.float32] | None:
    """`mask`, or else `alpha`, scaled to a maximum of 1; None if it is constant."""
    if mask is not None:
        alpha = as_mask("mask", mask)
        if alpha.shape != shape:
            raise ValueError(f"mask must have the template's shape {shape}, not {alpha.shape}")
        if not alpha.any():
            raise ValueError("mask must select at least one pixel, but is zero everywhere")
    if alpha is None:
        return None
    if not np.isfinite(alpha).all():
        raise ValueError("template must have a finite alpha channel")
    opacity = alpha.astype(np.float64).clip(0)
    return None if opacity.min() == opacity.max() else (opacity / opacity.max()).astype(np.float32)


def _make_silhouette_problem(
    image: Pixels, color: NDArray[np.float64], opacity: NDArray[np.float32]
) -> SearchProblem:
    """Compares each pixel's distance from `color` with the template's transparency.

    Alpha compositing makes the two proportional, on a darker as on a lighter background.
    """
    squares = np.zeros(image.shape[:2], np.float32)
    for channel, value in zip(_to_planar(image), np.atleast_1d(color).tolist(), strict=True):
        squares += np.square(to_float(channel) - value)
    padded = np.pad(opacity >= 0.5, _SILHOUETTE_MARGIN)
    dilated = sliding_window_view(padded, (2 * _SILHOUETTE_MARGIN + 1,) * 2).any(axis=(2, 3))
    return SearchProblem(
        np.sqrt(squares, out=squares),
        as_contiguous(1 - opacity, np.float32),
        as_contiguous(dilated, np.bool_),
    )


def _to_planar(pixels: Pixels) -> Pixels:
    return as_contiguous(np.atleast_3d(pixels).transpose(2, 0, 1), pixels.dtype)
