"""Encoding of one image's features as visual words, signatures and points."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments import as_contiguous
from .._matching.conversion import DescriptorsLike
from .._matching.features import Features
from .vocabulary import Vocabulary

Extractor = Callable[[Any], DescriptorsLike]


class EncodedImage(NamedTuple):
    words: NDArray[np.uint32]
    signatures: NDArray[np.uint64]
    points: NDArray[np.float32] | None
    size: tuple[int, int] | None = None


def encode_image(
    vocabulary: Vocabulary, extract: Extractor | None, image: Any, threads: int | None
) -> EncodedImage:
    features = image if extract is None else extract(image)
    descriptors = vocabulary._validate_descriptors("features", features)
    words, signatures = vocabulary._core.assign(descriptors, True, threads, None)
    if not isinstance(features, Features):
        return EncodedImage(words, signatures, None)
    points = as_contiguous(features.points, np.float32)
    return EncodedImage(words, signatures, points, features.image_size)
