"""Lucas-Kanade tracking between two images."""

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_points
from .._images import ImageLike, as_gray
from .lucas_kanade import DEFAULT_WINDOW, Frame, Options, track_forward_backward
from .tracks import Tracks


def track(
    first: ImageLike,
    second: ImageLike,
    points: ArrayLike,
    *,
    guesses: ArrayLike | None = None,
    window: int = DEFAULT_WINDOW,
    levels: int | None = None,
    max_error: float = 1.0,
    threads: int | None = None,
) -> Tracks:
    """Tracks points by pyramidal Lucas-Kanade, with a forward-backward check.

    The method is invariant to intensity gain and offset, and equalizes a difference in blur between
    the images. A point is not found if it leaves the image, lies in a textureless area or on a
    straight edge, has a photometric residual that leaves its position uncertain, or has a
    forward-backward error (Kalal et al. 2010) above `max_error`.

    Args:
        first, second: images of the same size. Color is converted to grayscale.
        points: `(N, 2)` pixels in `first`.
        guesses: `(N, 2)` initial positions in `second`; by default, or where NaN, `points`.
        window: the side of the Gaussian-weighted window: odd, 5 to 101 pixels.
        levels: the number of pyramid levels, including the image. Each doubles the maximum
            displacement. By default as many as keep the shorter side at 20 pixels or more.
        max_error: the maximum forward-backward error, in pixels.
        threads: the maximum thread count, as in `FitOptions`.

    >>> y, x = np.mgrid[:100, :120]
    >>> def blob(left):
    ...     return np.exp(-((x - left) ** 2 + (y - 50) ** 2) / 50)
    >>> track(blob(60), blob(63.5), [[60, 50]]).points.round(1)
    array([[63.5, 50. ]])
    """
    options = Options.from_arguments(window, levels, max_error, threads)
    first_gray, second_gray = as_gray("first", first), as_gray("second", second)
    if first_gray.shape != second_gray.shape:
        raise ValueError(
            "first and second must have the same shape, "
            f"not {first_gray.shape} and {second_gray.shape}"
        )
    points = as_points("points", points).copy()
    frames = Frame(first_gray, options), Frame(second_gray, options)
    result = track_forward_backward(*frames, points, as_guesses(guesses, points, "points"))
    tracked, found = result.forward.points, options.is_consistent(result.errors)
    tracked[~found] = np.nan
    ids = np.arange(len(points))
    return Tracks(tracked, found, result.errors, ids, points, found.astype(np.int64))


def as_guesses(guesses: ArrayLike | None, defaults: Floats, defaults_name: str) -> Floats:
    """`(N, 2)` initial positions, with `defaults` where `guesses` is None or not finite."""
    if guesses is None:
        return defaults
    positions = as_points("guesses", guesses)
    if len(positions) != len(defaults):
        raise ValueError(
            f"guesses has {len(positions)} rows, but {defaults_name} has {len(defaults)}"
        )
    return np.where(np.isfinite(positions).all(axis=1, keepdims=True), positions, defaults)
