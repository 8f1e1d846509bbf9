"""Feature extraction for a batch of images."""

import os
from collections.abc import Iterable, Sized
from functools import partial
from pathlib import Path
from typing import Any

from .._arguments import as_integer, as_threads
from .._batches import ExecutorLike, map_batch
from .._directories import list_image_files
from .._images import ImageLike, as_image, as_mask
from .._matching import Features
from .._progress import progress_bar
from .extraction import MAX_FEATURES, as_max_side, extract, resolve_descriptor


def extract_batch(
    images: Iterable[ImageLike] | str | os.PathLike[str],
    method: str = "sift",
    *,
    descriptor: str | None = None,
    max_features: int = MAX_FEATURES,
    max_side: int | None = None,
    mask: ImageLike | None = None,
    threads: int | None = None,
    executor: ExecutorLike | None = None,
    progress: bool = False,
) -> list[Features]:
    """Runs `extract` on many images, one per thread; each result equals that of the single call.

    Args:
        images: Any iterable of images, consumed lazily; or a directory, whose images are
            read in natural order. One that has no decoder is skipped with a warning.
        mask: One mask for all the images.
        executor: A Dask `Client` or a `concurrent.futures.Executor` to run on, whose workers open
            the paths. `threads` is then for each task, by default one.
        progress: Whether to show a progress bar.

    The other arguments are those of `extract`. An invalid image raises an error that names it.

    >>> import numpy as np
    >>> images = np.random.default_rng(0).random((3, 120, 160))
    >>> [len(features) for features in extract_batch(images, max_features=50)]
    [50, 50, 50]
    """
    descriptor = resolve_descriptor(method, descriptor)
    max_features = as_integer("max_features", max_features)
    max_side, threads = as_max_side(max_side), as_threads(threads)
    mask = None if mask is None else as_mask("mask", mask)
    if isinstance(images, str | os.PathLike):
        images = list_image_files(images)
    if not isinstance(images, Iterable):
        raise TypeError(f"images must be an iterable or a directory, not {type(images).__name__}")
    shape = getattr(images, "shape", None)
    if shape is not None and (len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)):
        raise ValueError(f"images has shape {tuple(shape)}, which is one image; use extract")
    total = len(images) if isinstance(images, Sized) else None

    extract_one = partial(
        _extract_one,
        method=method,
        descriptor=descriptor,
        max_features=max_features,
        max_side=max_side,
        mask=mask,
    )
    results = []
    inputs = (_copy_input(index, image) for index, image in enumerate(images))
    with progress_bar(progress, total, "extracting", "image") as report_progress:
        for features in map_batch(extract_one, inputs, "images", threads, executor, count=total):
            results.append(features)
            if report_progress:
                report_progress(len(results))
    return results


def _copy_input(index: int, image: ImageLike) -> ImageLike:
    """Copies now: a video reader may reuse its buffer, and lazy Pillow decoding has no lock."""
    if isinstance(image, str | os.PathLike):
        return Path(image)
    return as_image(f"images[{index}]", image).copy()


def _extract_one(image: ImageLike, threads: int, **options: Any) -> Features:
    return extract(image, threads=threads, **options)
