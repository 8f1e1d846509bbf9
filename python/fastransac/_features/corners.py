"""Corner detection without descriptors."""

from .._arguments import Floats, as_choice, as_integer, as_number, as_threads
from .._core import features as core
from .._images import ImageLike, as_gray
from .extraction import as_mask_bytes


def find_corners(
    image: ImageLike,
    *,
    max_corners: int = 1000,
    min_distance: float = 5.0,
    measure: str = "min_eigenvalue",
    mask: ImageLike | None = None,
    threads: int | None = None,
) -> tuple[Floats, Floats]:
    """Detects the strongest corners of an image, for example as points to track.

    Args:
        image: As for `extract`.
        max_corners: The maximum number of corners.
        min_distance: The minimum distance between two corners, in pixels.
        measure: "min_eigenvalue" (Shi and Tomasi 1994) or "harris" (Harris and Stephens 1988).
        mask: `(H, W)`, nonzero where a corner may lie.
        threads: The maximum thread count, as in `FitOptions`.

    Returns:
        `(N, 2)` sub-pixel points `(x, y)`, strongest first, and their `(N,)` responses: about the
        gradient in the weaker direction, as a fraction of the intensity range per pixel.

    >>> import numpy as np
    >>> image = np.zeros((60, 80))
    >>> image[20:40, 30:50] = 1
    >>> points, responses = find_corners(image, max_corners=4)
    >>> points.mean(axis=0).round(2)
    array([39.5, 29.5])
    """
    max_corners = as_integer("max_corners", max_corners)
    min_distance = as_number("min_distance", min_distance, 0, 1e9)
    measure = as_choice("measure", measure, ("min_eigenvalue", "harris"))
    threads = as_threads(threads)
    gray = as_gray("image", image)
    points, responses = core.find_corners(
        gray, measure, max_corners, min_distance, as_mask_bytes(mask, gray.shape), threads
    )
    return points, responses.ravel()
