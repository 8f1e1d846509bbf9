"""Converts image arguments (paths, Pillow images, arrays) to the arrays that the core expects."""

import os
import sys
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arguments import Mask, as_contiguous, as_real_array
from ._decoding import Layers, check_size, decode_image, open_image, split_channels

if TYPE_CHECKING:
    import PIL.Image

type ImageLike = str | os.PathLike[str] | PIL.Image.Image | ArrayLike
# C-ordered, and either uint8 (0 to 255) or float32 (about 0 to 1).
type Pixels = NDArray[Any]

# Resampling and sharpening overshoot 0 and 1 a little.
_FLOAT_RANGE = (-0.5, 1.5)
# ITU-R BT.601, as in Pillow and OpenCV.
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)
# Visible content with a higher mean luma is composited over black: over white it would vanish.
_MAX_LUMA_OVER_WHITE = 0.9
# The pixels along the shorter side from which that mean is estimated.
_LUMA_SAMPLES_PER_SIDE = 128


def as_gray(name: str, image: ImageLike) -> Pixels:
    """`(H, W)` uint8 or float32. `name` is the argument name for error messages."""
    pixels = _as_pixels(name, image, gray=True)
    return pixels if pixels.ndim == 2 else to_gray(pixels)


def as_color(name: str, image: ImageLike) -> Pixels:
    """`(H, W, 3)` RGB, uint8 or float32. A grayscale image gets three equal channels."""
    pixels = as_image(name, image)
    return pixels if pixels.ndim == 3 else np.repeat(pixels[:, :, None], 3, axis=2)


def as_image(name: str, image: ImageLike) -> Pixels:
    """`(H, W)` if grayscale, else `(H, W, 3)` RGB; uint8 or float32. Alpha is composited."""
    return _as_pixels(name, image, gray=False)


def to_gray(pixels: Pixels) -> Pixels:
    """The luma of a result of `as_image`."""
    if pixels.ndim == 2:
        return pixels
    if pixels.dtype != np.uint8 or pixels.size == 0:
        red, green, blue = (
            pixels[:, :, channel] * np.float32(_LUMA_WEIGHTS[channel]) for channel in range(3)
        )
        return (red + green + blue).astype(pixels.dtype, copy=False)
    from PIL import Image

    return np.asarray(Image.fromarray(pixels).convert("L"))


def to_float(pixels: Pixels) -> NDArray[np.float32]:
    """A result of `as_image`, `as_gray` or `as_color` as float32, nominally in [0, 1]."""
    return np.divide(pixels, 255, dtype=np.float32) if pixels.dtype == np.uint8 else pixels


def as_mask(name: str, mask: ImageLike, shape: tuple[int, ...] | None = None) -> Mask:
    """`(H, W)` bool. `shape` is the image shape that it must match.

    It is true where `mask` is opaque if it has transparency; else where its index is nonzero if it
    has a palette and no black pixel; else where it is nonzero.
    """
    label, layers = _get_label(name, mask), as_layers(name, mask, gray=False)
    if layers.color.dtype.kind == "f" and np.isnan(layers.color).any():
        raise ValueError(f"{label} must not contain NaN")
    selected = _threshold_alpha(label, layers.alpha)
    if selected is None:
        selected = _threshold_palette_indices(layers)
    if selected is None:
        selected = _is_nonzero(layers.color)
    if shape is not None and selected.shape != shape[:2]:
        raise ValueError(f"{label} must have the image's shape {shape[:2]}, not {selected.shape}")
    return as_contiguous(selected, np.bool_)


def compute_alpha_mask(name: str, image: ImageLike) -> Mask | None:
    """True where alpha is at least half its maximum; None if alpha outlines no shape."""
    if isinstance(image, str | os.PathLike):
        with open_image(os.fspath(image)) as opened:
            return compute_alpha_mask(os.fspath(image), opened)
    if _is_pillow_image(image) and not image.has_transparency_data:
        return None
    opaque = _threshold_alpha(name, as_layers(name, image, gray=True).alpha)
    return opaque if opaque is not None and opaque.any() else None


def compute_palette_mask(name: str, image: ImageLike) -> Mask | None:
    """True where the index is nonzero in a palette image of two colors, neither black; or None."""
    if isinstance(image, str | os.PathLike):
        with open_image(os.fspath(image)) as opened:
            return compute_palette_mask(os.fspath(image), opened)
    if not _is_pillow_image(image) or image.mode != "P":
        return None
    layers = as_layers(name, image, gray=False)
    is_binary = layers.palette_indices is not None and len(np.unique(layers.palette_indices)) == 2
    return _threshold_palette_indices(layers) if is_binary else None


def _threshold_alpha(label: str, alpha: NDArray[Any] | None) -> Mask | None:
    """True where alpha is at least half its maximum, and not 0; None if that is everywhere."""
    if alpha is None:
        return None
    # The threshold excludes feathered edges and drop shadows.
    opaque = (alpha >= _get_alpha_range(label, alpha)[1] / 2) & (alpha > 0)
    return None if opaque.all() else opaque


def _threshold_palette_indices(layers: Layers) -> Mask | None:
    """True where the index is nonzero, if the palette's colors only label the indices.

    A quantized black-and-white mask has its colors in any order, so black is the background
    wherever it occurs, and a mask that is all white selects everything.
    """
    color, _, indices = layers
    if indices is None or not _is_nonzero(color).all() or (color == 255).all():
        return None
    return indices != 0


def _is_nonzero(color: NDArray[Any]) -> Mask:
    return color != 0 if color.ndim == 2 else np.asarray(color.any(axis=2))


def _get_alpha_range(label: str, alpha: NDArray[Any]) -> tuple[float, float]:
    low, high = (float(alpha.min()), float(alpha.max())) if alpha.size else (0.0, 0.0)
    if not np.isfinite([low, high]).all():
        raise ValueError(f"{label} must have a finite alpha channel")
    return low, high


def _get_label(name: str, image: ImageLike) -> str:
    return os.fspath(image) if isinstance(image, str | os.PathLike) else name


def _as_pixels(name: str, image: ImageLike, gray: bool) -> Pixels:
    label, (color, alpha, _) = _get_label(name, image), as_layers(name, image, gray)
    pixels = _convert_dtype(label, color)
    if alpha is None:
        return pixels
    low, high = _get_alpha_range(label, alpha)
    # A constant fourth channel outlines no shape; frame grabbers pad RGB with one of zeros.
    if max(low, 0) >= high:
        return pixels
    full_scale = np.iinfo(alpha.dtype).max if alpha.dtype.kind == "u" else 1
    # Alpha of another range, such as 0 and 1 in uint8, is opaque at its maximum.
    opaque_value = full_scale if full_scale / 2 <= high <= full_scale else high
    if alpha.dtype != np.uint8 or opaque_value != 255:
        alpha = np.divide(alpha, opaque_value, dtype=np.float32).clip(0, 1)
    return _composite(pixels, alpha)


def _composite(pixels: Pixels, alpha: Pixels) -> Pixels:
    """`pixels` over white, or over black if what is visible of them is almost white."""
    step = max(1, min(alpha.shape) // _LUMA_SAMPLES_PER_SIDE)
    weights, luma = to_float(alpha[::step, ::step]), to_float(to_gray(pixels[::step, ::step]))
    background = int((weights * luma).sum() <= _MAX_LUMA_OVER_WHITE * weights.sum())
    if pixels.dtype != np.uint8:
        opacity = to_float(alpha) if pixels.ndim == 2 else to_float(alpha)[:, :, None]
        return as_contiguous(pixels * opacity + background * (1 - opacity), np.float32)
    from PIL import Image

    foreground = Image.fromarray(pixels)
    canvas = Image.new(foreground.mode, foreground.size, "white" if background else "black")
    alpha = alpha if alpha.dtype == np.uint8 else np.rint(alpha * 255).astype(np.uint8)
    canvas.paste(foreground, mask=Image.fromarray(alpha))
    return np.asarray(canvas)


def _convert_dtype(label: str, array: NDArray[Any]) -> Pixels:
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "b":
        return as_contiguous(np.where(array, np.uint8(255), np.uint8(0)), np.uint8)
    if (kind, size) == ("u", 1):
        return as_contiguous(array, np.uint8)
    if (kind, size) == ("u", 2):
        return np.divide(array, 65535, dtype=np.float32, order="C")
    if kind != "f":
        raise TypeError(
            f"{label} must be bool, uint8, uint16 or floats of 0 to 1, not {array.dtype}, "
            "whose intensity range is unknown"
        )
    low, high = (float(array.min()), float(array.max())) if array.size else (0.0, 0.0)
    if not np.isfinite([low, high]).all():
        raise ValueError(f"{label} must be finite")
    if low < _FLOAT_RANGE[0] or high > _FLOAT_RANGE[1]:
        raise ValueError(
            f"{label} has float values from {low:g} to {high:g}, but must be scaled to about 0 to 1"
        )
    return as_contiguous(array, np.float32)


def _is_pillow_image(image: object) -> TypeGuard[PIL.Image.Image]:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(image, pillow.Image)


def as_layers(name: str, image: Any, gray: bool) -> Layers:
    """`gray` lets the decoder convert to grayscale."""
    if isinstance(image, str | os.PathLike):
        with open_image(os.fspath(image)) as opened:
            return decode_image(os.fspath(image), opened, gray)
    if _is_pillow_image(image):
        return decode_image(getattr(image, "filename", "") or name, image, gray)
    if isinstance(image, bytes) or image is None:
        raise TypeError(
            f"{name} must be a path, a Pillow image or an array, not {type(image).__name__}"
        )
    array = as_real_array(name, image)
    if array.ndim != 2 and not (array.ndim == 3 and 1 <= array.shape[2] <= 4):
        raise ValueError(
            f"{name} must have shape (H, W), (H, W, 3) or (H, W, 4), not {array.shape}"
        )
    check_size(name, array.shape[1], array.shape[0])
    return split_channels(array)
