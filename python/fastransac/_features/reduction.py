"""Reduces a large image to the resolution at which its features are detected."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._arguments import Floats, Mask
from .._core import features as core
from .._decoding import EXIF_ORIENTATION, apply_orientation, check_size, open_image
from .._images import ImageLike, Pixels, as_gray, as_image, to_gray
from .._pixels import CropTransform

if TYPE_CHECKING:
    import PIL.Image

type Size = tuple[int, int]  # Width, height.

# Without `max_side`, an image is halved while it has more pixels than this,
MAX_FULL_SIZE_PIXELS = 2048**2
# and keeps at least this many in the mask per requested feature.
_MIN_PIXELS_PER_FEATURE = 128
# Corners span few scales, and must still match those of the image at full size, as in an index.
_MAX_DEFAULT_STEPS = {"harris": 1, "orb": 2}
# The limit of `core.reduce_to_gray`.
_MAX_BOX_FACTOR = 4096
_JPEG_FORMATS = ("JPEG", "MPO")
# The EXIF orientations that reverse the upright image's x and y axis.
_REVERSING_ORIENTATIONS = ((2, 3, 6, 7), (3, 4, 7, 8))


@dataclass(frozen=True)
class ResolutionLimit:
    """The arguments of `extract` that determine the resolution."""

    method: str
    max_side: int | None
    max_features: int
    mask: Mask | None = None

    def compute_step(self, size: Size) -> float:
        """The pixel spacing of the reduced image in the original's pixels, at least 1."""
        if min(size) == 0:
            return 1
        if self.max_side is not None:
            return max(1, max(size) / self.max_side)
        step, pixel_count = 1, math.prod(size)
        if pixel_count > MAX_FULL_SIZE_PIXELS:
            selected_count = pixel_count if self.mask is None else np.count_nonzero(self.mask)
            min_count = _MIN_PIXELS_PER_FEATURE * self.max_features
            while (
                step < _MAX_DEFAULT_STEPS.get(self.method, math.inf)
                and pixel_count / step**2 > MAX_FULL_SIZE_PIXELS
                and selected_count / (2 * step) ** 2 >= min_count
            ):
                step *= 2
        return step


@dataclass(frozen=True, eq=False)
class ReducedImage:
    pixels: Pixels
    transform: CropTransform
    original_size: Size

    @classmethod
    def from_pixels(cls, pixels: Pixels) -> ReducedImage:
        """An image at its original size."""
        identity = CropTransform(np.zeros(2), np.ones(2))
        return cls(pixels, identity, (pixels.shape[1], pixels.shape[0]))

    @property
    def size(self) -> Size:
        return self.pixels.shape[1], self.pixels.shape[0]

    def sample_mask(self, mask: Mask) -> Mask:
        """The values of the original's `mask` at the centers of the reduced pixels."""
        columns, rows = (
            np.rint(origin + step * np.arange(count)).astype(np.intp)
            for origin, step, count in zip(
                self.transform.origin, self.transform.step, self.size, strict=True
            )
        )
        return mask.take(rows, axis=0).take(columns, axis=1)


def read_reduced_image(
    image: ImageLike,
    limit: ResolutionLimit,
    color: bool,
    name: str = "image",
    threads: int | None = 1,
) -> ReducedImage:
    """The upright image within `limit`, in gray or, with `color`, as `as_image` returns it."""
    decoded = _decode_image(name, image, limit, color)
    step = limit.compute_step(decoded.original_size)
    if not color:
        decoded = _reduce_to_gray(decoded, step, threads)
    return reduce_image(decoded, step)


def _reduce_to_gray(image: ReducedImage, step: float, threads: int | None) -> ReducedImage:
    """The luma of `image`. Bytes also get the box filter of `reduce_image`, in the same pass."""
    pixels, transform = image.pixels, image.transform
    if pixels.dtype != np.uint8 or not pixels.size:
        return ReducedImage(to_gray(pixels), transform, image.original_size)
    factor = _compute_box_factor(min(max(1, step / transform.step[0]), _MAX_BOX_FACTOR), image.size)
    if factor == 1 and pixels.ndim == 2:
        return image
    gray = np.empty((len(pixels) // factor, pixels.shape[1] // factor), np.uint8)
    core.reduce_to_gray(pixels, factor, gray, threads)
    return _replace_pixels(image, gray, np.full(2, float(factor)))


def reduce_image(decoded: ReducedImage, step: float) -> ReducedImage:
    """`decoded` at a pixel spacing of `step` in the original's pixels, if that is coarser."""
    if step <= decoded.transform.step[0]:
        return decoded
    # A box filter first, as in the JPEG decoder, so that a file and its array give similar pixels.
    factor = _compute_box_factor(step / decoded.transform.step[0], decoded.size)
    reduced = _resample(decoded, (decoded.size[0] // factor, decoded.size[1] // factor), factor)
    if reduced.transform.step[0] == step:
        return reduced
    width, height = (
        max(1, round(side * reduced.transform.step[0] / step)) for side in reduced.size
    )
    return _resample(reduced, (width, height), None)


def _compute_box_factor(step: float, size: Size) -> int:
    """The largest power of two that exceeds neither `step` nor a side."""
    return 1 << (int(min(step, *size)).bit_length() - 1)


def _decode_image(name: str, image: ImageLike, limit: ResolutionLimit, color: bool) -> ReducedImage:
    # A decoder gives gray faster than color, but `_reduce_to_gray` converts an array faster.
    convert = as_image if color or isinstance(image, np.ndarray) else as_gray
    if not isinstance(image, str | os.PathLike):
        return ReducedImage.from_pixels(convert(name, image))
    path = os.fspath(image)
    with open_image(path) as opened:
        reduced = _decode_scaled_dct(path, opened, limit.compute_step, color, is_upright=True)
        return reduced or ReducedImage.from_pixels(convert(path, opened))


def decode_reduced_jpeg(
    path: str, compute_step: Callable[[Size], float], color: bool, is_upright: bool = True
) -> ReducedImage | None:
    """Decodes with a scaled inverse DCT; None if the file is no JPEG or needs its full size.

    Without `is_upright`, the result ignores the EXIF orientation.
    """
    with open_image(path) as opened:
        return _decode_scaled_dct(path, opened, compute_step, color, is_upright)


def _decode_scaled_dct(
    path: str,
    opened: PIL.Image.Image,
    compute_step: Callable[[Size], float],
    color: bool,
    is_upright: bool,
) -> ReducedImage | None:
    width, height = size = opened.size
    check_size(path, width, height)
    if opened.format not in _JPEG_FORMATS:
        return None
    factor = _compute_box_factor(compute_step(size), size)
    if factor == 1:
        return None
    draft = opened.draft(None if color else "L", (width // factor, height // factor))
    factor = round(width / draft[1][2]) if draft else 1
    pixels = (as_image if color else as_gray)(path, opened)
    orientation = opened.getexif().get(EXIF_ORIENTATION)
    if not is_upright:
        pixels, orientation = undo_orientation(pixels, orientation), None
    return _crop_partial_blocks(pixels, size, factor, orientation)


def undo_orientation(pixels: Pixels, orientation: object) -> Pixels:
    """The stored order of upright `pixels` with this EXIF orientation."""
    # Each orientation has an order that divides 4, so applying it 3 times inverts it.
    for _ in range(3):
        pixels = apply_orientation(pixels, orientation)
    return pixels


def _crop_partial_blocks(
    pixels: Pixels, stored_size: Size, factor: int, orientation: object
) -> ReducedImage:
    """Removes the last stored row and column of upright `pixels` if they average padding."""
    size = stored_size[::-1] if orientation in (5, 6, 7, 8) else stored_size
    counts, remainders = np.divmod(size, factor)
    offsets = remainders * [orientation in reversing for reversing in _REVERSING_ORIENTATIONS]
    left, top = np.sign(offsets)
    cropped = np.ascontiguousarray(pixels[top : top + counts[1], left : left + counts[0]])
    transform = CropTransform(offsets + (factor - 1) / 2, np.full(2, float(factor)))
    return ReducedImage(cropped, transform, size)


def _resample(image: ReducedImage, size: Size, box_factor: int | None) -> ReducedImage:
    """Averages blocks of `box_factor` pixels a side; without it, resizes with a bicubic filter."""
    from PIL import Image

    if size == image.size:
        return image

    def resample_channel(channel: Pixels) -> Pixels:
        source = Image.fromarray(channel)
        if box_factor is None:
            return np.asarray(source.resize(size, Image.Resampling.BICUBIC))
        box = 0, 0, size[0] * box_factor, size[1] * box_factor
        return np.asarray(source.reduce(box_factor, box))

    # Pillow has no color mode for floats.
    channels = [*map(resample_channel, np.atleast_3d(image.pixels).transpose(2, 0, 1))]
    step = np.divide(image.size, size) if box_factor is None else np.full(2, float(box_factor))
    pixels = channels[0] if image.pixels.ndim == 2 else np.dstack(channels)
    return _replace_pixels(image, pixels, step)


def _replace_pixels(image: ReducedImage, pixels: Pixels, step: Floats) -> ReducedImage:
    """`pixels` resample `image`, at a spacing of `step` of its pixels on each axis."""
    return ReducedImage(
        pixels,
        CropTransform(image.transform.to_original((step - 1) / 2), image.transform.step * step),
        image.original_size,
    )
