"""Feature extraction for one image."""

import math

import numpy as np
from numpy.typing import NDArray

from .._arguments import Mask, as_choice, as_integer, as_threads
from .._core import features as core
from .._images import ImageLike, as_mask, to_gray
from .._matching import Features
from .reduction import ReducedImage, ResolutionLimit, read_reduced_image

# The default descriptor of each method.
METHODS = {
    "sift": "sift",
    "orb": "orb",
    "harris": "orb",
    "hessian_affine": "sift",
    "mser": "sift",
    "edge_regions": "sift",
    "intensity_regions": "sift",
}
# The distance metric of each descriptor.
DESCRIPTORS = {"sift": "l2", "orb": "hamming", "differential": "l2", "color_moments": "l2"}
MAX_FEATURES = 4000
_MIN_MAX_SIDE = 16
# In an image reduced by 2 or more, a blob's response is weighted by its scale to this further
# power: fine blobs outnumber coarse ones, and would fill the quota although few of them repeat.
_MAX_SCALE_EXPONENT = 3.0


def extract(
    image: ImageLike,
    method: str = "sift",
    *,
    descriptor: str | None = None,
    max_features: int = MAX_FEATURES,
    max_side: int | None = None,
    mask: ImageLike | None = None,
    threads: int | None = None,
) -> Features:
    """Detects and describes the local features of an image.

    Args:
        image: A path, a Pillow image, or a gray, RGB or RGBA array: bool, uint8, uint16, or floats
            of about 0 to 1. At most 175 megapixels.
        method: The detector. "sift" (blobs) suits most photographs; "orb" (corners at several
            scales) is the fast choice; "harris" has corners at one scale; "hessian_affine",
            "mser", "edge_regions" and "intensity_regions" are affine covariant.
        descriptor: Overrides the default: "sift" (RootSIFT, 128 float32), "orb" (256 bits),
            "differential" (27 float32; "harris" then uses several scales) or "color_moments"
            (32 float32).
        max_features: The maximum number of features. There is no contrast threshold: a quarter of
            them is distributed evenly over a grid, and the strongest features fill the rest.
        max_side: A longer image is reduced to this many pixels for detection. By default, one of
            over 4.2 megapixels is halved until it has fewer, unless that leaves under 128 pixels
            per requested feature; "orb" halves it at most once, and "harris" never. The results
            are in the original's pixels.
        mask: `(H, W)`, nonzero where a feature's center may lie.
        threads: The maximum thread count, as in `FitOptions`. The result does not depend on it.

    Returns:
        `Features`, strongest first. `points` are `(x, y)` with pixel centers at integers;
        `point + frame @ (u, v)`, for `u` and `v` from -1 to 1, covers the measurement region.

    >>> import fastransac as fr
    >>> image = np.random.default_rng(0).random((120, 160))
    >>> fr.extract(image, "orb", max_features=100).descriptors.shape
    (100, 32)
    """
    descriptor = resolve_descriptor(method, descriptor)
    max_features = as_integer("max_features", max_features)
    max_side, threads = as_max_side(max_side), as_threads(threads)
    selected = None if mask is None else as_mask("mask", mask)
    limit = ResolutionLimit(method, max_side, max_features, selected)
    reduced = read_reduced_image(image, limit, descriptor == "color_moments", threads=threads)
    if mask is not None and selected is not None and selected.shape != reduced.original_size[::-1]:
        as_mask("mask", mask, reduced.original_size[::-1])  # Raises the error that names the file.
    return extract_reduced(reduced, method, descriptor, max_features, selected, threads)


def extract_reduced(
    image: ReducedImage,
    method: str,
    descriptor: str,
    max_features: int,
    mask: Mask | None,
    threads: int | None,
    is_upright: bool = False,
) -> Features:
    """`extract` with validated arguments. `mask` and the result are in the original's pixels."""
    pixels, step = image.pixels, image.transform.step
    is_reduced = image.size != image.original_size
    channels = [] if pixels.ndim == 2 else [*np.ascontiguousarray(pixels.transpose(2, 0, 1))]
    points, descriptors, frames, responses = core.extract(
        [to_gray(pixels), *channels],
        method,
        descriptor,
        max_features,
        _MAX_SCALE_EXPONENT * min(1, math.log2(step.max())),
        is_upright,
        None if mask is None else (image.sample_mask(mask) if is_reduced else mask).view(np.uint8),
        threads,
    )
    frames = frames.reshape(-1, 2, 2)
    if is_reduced:
        points, frames = image.transform.to_original(points), frames * step[:, None]
    features = Features(
        points,
        descriptors,
        frames,
        responses.ravel(),
        DESCRIPTORS[descriptor],
        image_size=image.original_size,
    )
    if mask is None or not is_reduced:
        return features
    columns, rows = (features.points + 0.5).astype(np.intp).T
    return features[mask[rows, columns]]


def as_max_side(max_side: int | None) -> int | None:
    return None if max_side is None else as_integer("max_side", max_side, _MIN_MAX_SIDE)


def resolve_descriptor(method: str, descriptor: str | None) -> str:
    default = METHODS[as_choice("method", method, METHODS)]
    return default if descriptor is None else as_choice("descriptor", descriptor, DESCRIPTORS)


def as_mask_bytes(mask: ImageLike | None, shape: tuple[int, ...]) -> NDArray[np.uint8] | None:
    return None if mask is None else as_mask("mask", mask, shape).view(np.uint8)
