"""Prepares images for recognition: uint8 conversion, cropping and resizing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ._arguments import Floats
from ._images import ImageLike, as_image

Bytes = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class CropTransform:
    """Maps the point `p` of a resized crop to `origin + step * p` in the original image."""

    origin: Floats
    step: Floats

    def to_original(self, points: Floats) -> Floats:
        return self.origin + self.step * points

    def from_original(self, points: Floats) -> Floats:
        return (points - self.origin) / self.step


def as_bytes(name: str, image: ImageLike) -> Bytes:
    """uint8 `(H, W, 3)`, or `(H, W)` if the channels differ by at most 2 on a subsample."""
    pixels = as_image(name, image)
    if pixels.dtype != np.uint8:
        # A 12-bit camera uses only the low bits of uint16, so dark images are rescaled.
        peak = float(pixels.max(initial=0))
        gain = 255 / peak if peak > 1 or 1e-30 < peak < 0.26 else 255
        pixels = np.rint(pixels * np.float32(gain)).clip(0, 255).astype(np.uint8)
    if pixels.ndim == 3 and np.ptp(pixels[::7, ::7], axis=2).max(initial=0) <= 2:
        return np.ascontiguousarray(pixels[:, :, 1])
    return pixels


def resize_crop(
    pixels: Bytes, scale: float, box: tuple[int, int, int, int] | None = None
) -> tuple[Bytes, CropTransform]:
    """The pixels in `box`, `(left, top, right, bottom)`, at `scale` times their size.

    With two or four channels the last is alpha, which is premultiplied during resampling.
    """
    left, top, right, bottom = box or (0, 0, pixels.shape[1], pixels.shape[0])
    crop, extent = pixels[top:bottom, left:right], np.array([right - left, bottom - top])
    width, height = size = np.maximum(np.rint(extent * scale), 2).astype(int)
    if (size != extent).any():
        from PIL import Image

        crop = np.asarray(Image.fromarray(crop).resize((width, height), Image.Resampling.BICUBIC))
    step = extent / size
    return np.ascontiguousarray(crop), CropTransform(np.array([left, top]) + (step - 1) / 2, step)


def add_channel_axis(pixels: Bytes) -> Bytes:
    """`(H, W, channels)`, the layout that the core expects."""
    return pixels if pixels.ndim == 3 else pixels[:, :, None]
