"""Model views and scenes, reduced to what the search needs."""

import math
import os
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, Mask
from .._core import recognition as core
from .._features import extract
from .._features.reduction import ResolutionLimit, read_reduced_image
from .._images import ImageLike
from .._matching import Features
from .._pixels import Bytes, CropTransform, as_bytes, resize_crop
from .._polygons import compute_edge_lengths, resample_polygon
from .._storage import ChecksummedArray
from .cutouts import Cutout

_CONTOUR_POINTS = 64
# A scene gets one feature per this many pixels, within this range.
_PIXELS_PER_FEATURE, _SCENE_FEATURE_RANGE = 160, (1500, 8000)


@dataclass(frozen=True)
class Extractor:
    method: str
    descriptor: str

    def extract_features(
        self, pixels: Bytes, max_features: int, mask: Mask | None, threads: int | None
    ) -> Features:
        extracted = extract(
            pixels,
            self.method,
            descriptor=self.descriptor,
            max_features=max_features,
            max_side=sys.maxsize,  # The callers have chosen the resolution.
            mask=mask,
            threads=threads,
        )
        if self.descriptor != "sift":
            return extracted
        # Quantized to bytes, they match as accurately and several times faster.
        quantized = (extracted.descriptors * np.float32(512) + np.float32(0.5)).clip(0, 255)
        return Features(extracted.points, quantized.astype(np.uint8), extracted.frames, metric="l2")


@dataclass(frozen=True, eq=False)
class View:
    """One image of an object. Coordinates are the thumbnail's."""

    thumbnail: Bytes  # With opacity as its last channel.
    crop_transform: CropTransform
    outline: Floats
    features: Features  # Empty if the view is matched only as a cut-out.
    cutout: Cutout | None = None

    @property
    def is_textured(self) -> bool:
        return len(self.features) > 0

    @property
    def is_flat(self) -> bool:
        return self.cutout is not None and self.cutout.is_flat

    def build_template(self) -> core.ViewTemplate:
        contour = resample_polygon(
            self.outline, compute_edge_lengths(self.outline), _CONTOUR_POINTS
        )
        return core.ViewTemplate(self.thumbnail, contour)

    @cached_property
    def stored(self) -> dict[str, ChecksummedArray]:
        """Cached, so that a second save recognizes the arrays that are already in the file."""
        arrays: dict[str, NDArray[Any]] = {
            "thumbnail": self.thumbnail,
            "placement": _pack_transform(self.crop_transform),
            "outline": self.outline,
            "keypoints": pack_keypoints(self.features),
            "descriptors": self.features.descriptors,
        }
        if self.cutout is not None:
            arrays["cutout"] = self.cutout.pixels
            arrays["cutout placement"] = _pack_transform(self.cutout.crop_transform)
        return {name: ChecksummedArray(array) for name, array in arrays.items()}

    @staticmethod
    def from_stored(stored: dict[str, ChecksummedArray], metric: str) -> View:
        rows = stored["keypoints"].array
        frames = rows[:, 2:].reshape(-1, 2, 2)
        cutout = None
        if "cutout" in stored:
            cutout = Cutout(
                stored["cutout"].array, CropTransform(*stored["cutout placement"].array)
            )
        view = View(
            stored["thumbnail"].array,
            CropTransform(*stored["placement"].array),
            stored["outline"].array,
            Features(rows[:, :2], stored["descriptors"].array, frames, metric=metric),
            cutout,
        )
        vars(view)["stored"] = stored
        return view


@dataclass(frozen=True, eq=False)
class Scene:
    pixels: Bytes
    crop_transform: CropTransform
    original_size: tuple[int, int]  # Width, height.


def _pack_transform(transform: CropTransform) -> Floats:
    return np.array([transform.origin, transform.step])


def pack_keypoints(features: Features) -> NDArray[np.float32]:
    """`(N, 6)`: each point and its frame, as the core takes them."""
    assert features.frames is not None
    return np.hstack([features.points, features.frames.reshape(-1, 4)], dtype=np.float32)


def crop_to_mask(pixels: Bytes, mask: Mask, area: float) -> tuple[Bytes, CropTransform]:
    """The masked pixels with their opacity, cropped, and scaled to about `area` pixels."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    left, top, right, bottom = map(int, (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
    # Limits the upscaling of a sparse mask's bounding box.
    mask_area = max(int(np.count_nonzero(mask)), (right - left) * (bottom - top) / 8)
    channels = np.dstack([pixels, mask * np.uint8(255)])
    return resize_crop(channels, np.sqrt(area / mask_area), (left, top, right, bottom))


def read_scene(image: ImageLike, max_side: int) -> Scene:
    """The image within `max_side`. A JPEG file is decoded no larger than that needs."""
    source = image if isinstance(image, str | os.PathLike) else as_bytes("image", image)
    reduced = read_reduced_image(source, ResolutionLimit("", max_side, 0), color=True)
    return Scene(as_bytes("image", reduced.pixels), reduced.transform, reduced.original_size)


def extract_scene_features(scene: Scene, extractor: Extractor, threads: int | None) -> Features:
    max_features = np.clip(
        math.prod(scene.pixels.shape[:2]) / _PIXELS_PER_FEATURE, *_SCENE_FEATURE_RANGE
    )
    return extractor.extract_features(scene.pixels, int(max_features), None, threads)
