"""Small grayscale versions of image files, decoded on demand."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._arguments import Floats
from .._features.reduction import ResolutionLimit, read_reduced_image
from .._pixels import Bytes

_MAX_SIDE = 320


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """`to_original` is the `(3, 3)` map from `pixels` to the file's image, which has `size`."""

    pixels: Bytes
    to_original: Floats
    size: tuple[int, int]

    @property
    def area(self) -> int:
        return math.prod(self.size)


def read_thumbnail(path: Path) -> Thumbnail:
    reduced = read_reduced_image(path, ResolutionLimit("sift", _MAX_SIDE, 0), color=False)
    pixels, to_original = reduced.pixels, np.eye(3)
    if pixels.dtype != np.uint8:
        # A 12-bit camera uses only the low bits of 16.
        pixels = (pixels * (255 / (pixels.max() or 1))).clip(0, 255).astype(np.uint8)
    to_original[:2] = np.column_stack([np.diag(reduced.transform.step), reduced.transform.origin])
    return Thumbnail(pixels, to_original, reduced.original_size)
