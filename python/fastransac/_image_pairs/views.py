"""One image of a pair: its pixels at the resolutions in use, and its features."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._features.extraction import METHODS, extract_reduced
from .._features.reduction import ReducedImage, ResolutionLimit, read_reduced_image, reduce_image
from .._images import ImageLike, Pixels
from .._matching import Features

type Extractor = str | Callable[[Pixels], Features]

# The passes after the first see at most this many pixels, which bounds their time.
_MAX_WORKING_PIXELS = 1024 * 768


class View:
    def __init__(
        self,
        name: str,
        image: ImageLike,
        max_features: int,
        max_side: int | None,
        threads: int | None,
    ) -> None:
        self.name, self.max_features, self.threads = name, max_features, threads
        self._image, self._max_side = image, max_side
        self.gray = read_reduced_image(image, self._make_limit("sift"), False, name)
        self.size = self.gray.original_size

    @cached_property
    def working_image(self) -> ReducedImage:
        return reduce_image(self.gray, math.sqrt(math.prod(self.size) / _MAX_WORKING_PIXELS))

    def extract_features(self, method: Extractor) -> Features:
        """The result of `extract` or of a callable, in the original's pixels."""
        if not isinstance(method, str):
            return self._call_extractor(method)
        image, limit = self.gray, self._make_limit(method)
        if limit.compute_step(self.size) != self._make_limit("sift").compute_step(self.size):
            image = read_reduced_image(self._image, limit, False, self.name)
        descriptor = METHODS[method]
        return extract_reduced(image, method, descriptor, self.max_features, None, self.threads)

    def _make_limit(self, method: str) -> ResolutionLimit:
        return ResolutionLimit(method, self._max_side, self.max_features)

    def _call_extractor(self, extractor: Callable[[Pixels], Features]) -> Features:
        limit = ResolutionLimit("sift", self._max_side or max(self.size), self.max_features)
        image = read_reduced_image(self._image, limit, True, self.name)
        # A copy, since the pixels may be the caller's array, or read-only.
        features = extractor(image.pixels.copy())
        if not isinstance(features, Features):
            raise TypeError(
                f"method {get_extractor_name(extractor)} must return Features, but returned "
                f"{type(features).__name__} for {self.name}"
            )
        transform = image.transform
        return Features(
            transform.to_original(features.points),
            features.descriptors,
            None if features.frames is None else features.frames * transform.step[:, np.newaxis],
            metric=features.metric,
        )


def get_extractor_name(method: Extractor) -> str:
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)
