"""Adds a directory's images to a database, with their cameras, pose priors and features."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from .._batches import map_batch
from .._decoding import EXIF_ORIENTATION, open_image
from .._features.extraction import extract_reduced
from .._features.reduction import (
    MAX_FULL_SIZE_PIXELS,
    ReducedImage,
    ResolutionLimit,
    Size,
    decode_reduced_jpeg,
    reduce_image,
    undo_orientation,
)
from .._images import as_gray
from .._matching import Features
from .._progress import progress_bar
from .cameras import CameraOptions, CameraRegistry
from .masks import Masks
from .metadata import Metadata, read_metadata
from .store import Database

# COLMAP's limit of 8,192 is not strict: it keeps 10,000 to 13,000 features of a large image.
_MAX_FEATURES, _MAX_LARGE_IMAGE_FEATURES = 8000, 12000
_MAX_JPEG_STEP = 8
_FILE_ERRORS = (ImportError, OSError, TypeError, ValueError)


@dataclass(frozen=True)
class ImageFiles:
    """The images that have no keypoints yet."""

    directory: Path
    names: list[str]  # COLMAP names an image by its path relative to the image directory.
    masks: Masks

    def read_sizes(self) -> Iterator[tuple[str, tuple[int, int]]]:
        """The name and `(width, height)` of each readable image, lazily."""
        for name in self.names:
            with suppress(*_FILE_ERRORS):
                image = _read_stored_image(self.directory / name, lambda _: _MAX_JPEG_STEP)
                yield name, image.original_size


def add_images(
    database: Database,
    files: ImageFiles,
    camera_options: CameraOptions,
    max_features: int | None,
    max_side: int | None,
    threads: int | None,
    progress: bool,
) -> list[str]:
    """Extracts and stores each image in one transaction. Returns a message per skipped image."""
    images, cameras = database.read_images(), database.read_cameras()
    registry = CameraRegistry(database, files.directory, camera_options)

    def extract_image(name: str, threads: int) -> tuple[Metadata | None, Features] | str:
        """The metadata if the image is new, and its features; or an error message."""
        path = files.directory / name

        @cache
        def make_limit(size: Size) -> ResolutionLimit:
            is_large = math.prod(size) > MAX_FULL_SIZE_PIXELS
            count = max_features or (_MAX_LARGE_IMAGE_FEATURES if is_large else _MAX_FEATURES)
            return ResolutionLimit("sift", max_side, count, files.masks.read_mask(name, size[::-1]))

        try:
            name.encode()  # The database stores names as UTF-8.
            image = _read_stored_image(path, lambda size: make_limit(size).compute_step(size))
            metadata = None if name in images else read_metadata(path)
            width, height = metadata.size if metadata else cameras[images[name].camera_id].size
            if image.original_size != (width, height):
                raise ValueError(f"size differs from its camera's {width} x {height}")
            limit = make_limit(image.original_size)
        except _FILE_ERRORS as error:
            return str(error) if str(path) in str(error) else f"{path}: {error}"
        image = reduce_image(image, limit.compute_step(image.original_size))
        features = extract_reduced(image, "sift", "sift", limit.max_features, limit.mask, threads)
        return metadata, features

    skipped: list[str] = []
    results = map_batch(extract_image, files.names, "images", threads)
    with progress_bar(progress, len(files.names), "extracting", "image") as report_progress:
        for completed, (name, result) in enumerate(zip(files.names, results, strict=True), 1):
            if report_progress:
                report_progress(completed)
            if isinstance(result, str):
                skipped.append(result)
                continue
            metadata, features = result
            with database.begin_transaction():
                if metadata is None:
                    image_id = images[name].image_id
                else:
                    camera_id = registry.get_or_write_camera(metadata)
                    image_id = database.write_image(name, camera_id, metadata.pose_prior)
                database.write_features(image_id, features)
    return skipped


def _read_stored_image(path: Path, compute_step: Callable[[Size], float]) -> ReducedImage:
    """The pixels in file order: COLMAP's keypoints and cameras ignore the EXIF orientation."""
    if reduced := decode_reduced_jpeg(str(path), compute_step, color=False, is_upright=False):
        return reduced
    pixels = as_gray("images", path)
    with open_image(str(path)) as image:
        orientation = image.getexif().get(EXIF_ORIENTATION)
    return ReducedImage.from_pixels(np.ascontiguousarray(undo_orientation(pixels, orientation)))
