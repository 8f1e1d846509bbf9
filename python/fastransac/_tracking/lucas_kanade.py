"""The options and steps that `track` and `Tracker` share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, Mask, as_integer, as_number, as_threads
from .._core import tracking as core
from .._images import Pixels
from . import blur

DEFAULT_WINDOW = 11
# In pixels: the displacement that would cause a point's photometric residual.
_MAX_UNCERTAINTY = 1.5
# A match above either bound may be a wrong one, and its backward pass searches the pyramid. For the
# others, that pass only refines the original position.
_MAX_TRUSTED_UNCERTAINTY = 1.0
_MAX_TRUSTED_COARSE_RESIDUAL = 0.4
# Blur spreads a corner, so the window's radius grows by this many standard deviations.
_WINDOW_RADIUS_PER_SIGMA = 2.0
# This near the border, a blurred frame contains light from outside the other frame.
_BORDER_MARGIN_PER_SIGMA = 1.5
# Unrelated frames also differ in their spectra, but keep fewer points than this after equalization.
_MIN_EQUALIZED_FRACTION = 0.25
# Blur vanishes on the coarse levels: that fraction of the points has residuals under 0.6 there with
# a blur of 17 pixels, and over 1.1 between unrelated frames.
_MAX_BLURRED_COARSE_RESIDUAL = 0.9


@dataclass(frozen=True)
class Options:
    window: int
    levels: int | None
    max_error: float
    threads: int | None

    @classmethod
    def from_arguments(
        cls, window: object, levels: object, max_error: object, threads: object
    ) -> Options:
        window_size = as_integer("window", window, 5, 101)
        if window_size % 2 == 0:
            raise ValueError(f"window must be odd, not {window_size}")
        return cls(
            window_size,
            None if levels is None else as_integer("levels", levels, 1),
            as_number("max_error", max_error, 0),
            as_threads(threads),
        )

    def is_consistent(self, errors: Floats) -> Mask:
        return np.isfinite(errors) & (errors <= self.max_error)


@dataclass
class Frame:
    """An image and its pyramid, which is built on first use and is not pickled."""

    pixels: Pixels
    options: Options

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame, (self.pixels, self.options)

    @cached_property
    def pyramid(self) -> core.Pyramid:
        return self.build_pyramid([])

    def build_pyramid(self, kernels: list[blur.Kernel]) -> core.Pyramid:
        return core.Pyramid(self.pixels, self.options.levels, kernels, self.options.threads)


class Estimates(NamedTuple):
    """The result of tracking in one direction. A lost point has NaN and an infinite uncertainty."""

    points: Floats
    uncertainties: NDArray[np.float32]
    coarse_residuals: NDArray[np.float32]
    sharpness: NDArray[np.float32]


@dataclass
class FramePair:
    """Two consecutive frames, filtered to equal sharpness if `relative_blur` is not None."""

    first: Frame
    second: Frame
    relative_blur: Floats | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FramePair, (self.first, self.second, self.relative_blur)

    @cached_property
    def _pyramids(self) -> tuple[core.Pyramid, core.Pyramid]:
        if self.relative_blur is None:
            return self.first.pyramid, self.second.pyramid
        return (
            self.first.build_pyramid(blur.make_equalizing_kernels(self.relative_blur)),
            self.second.build_pyramid(blur.make_equalizing_kernels(-self.relative_blur)),
        )

    @cached_property
    def blur_sigma(self) -> float:
        return 0 if self.relative_blur is None else blur.compute_blur_sigma(self.relative_blur)

    def track_points(
        self, points: Floats, guesses: Floats, search_radii: Floats, *, backward: bool
    ) -> Estimates:
        """Skips the pyramid levels that are too coarse for each point's search radius."""
        source, target = self._pyramids[::-1] if backward else self._pyramids
        window = self.first.options.window + 2 * round(_WINDOW_RADIUS_PER_SIGMA * self.blur_sigma)
        tracked, statistics = source.track_points(
            target, points, guesses, search_radii, window, self.first.options.threads
        )
        return Estimates(tracked, statistics[0], statistics[1], statistics[2:])


class RoundTrip(NamedTuple):
    """Points tracked forward and back, with their forward-backward errors; inf where lost."""

    pair: FramePair
    forward: Estimates
    backward: Estimates
    errors: Floats


def track_forward_backward(
    first: Frame, second: Frame, points: Floats, guesses: Floats
) -> RoundTrip:
    """Tracks `points`, and repeats that at equal sharpness if one frame is more blurred."""
    result = _track_round_trip(FramePair(first, second), points, guesses)
    return _track_at_equal_sharpness(result, points, guesses) or _resolve_boundaries(result, points)


def _track_at_equal_sharpness(
    result: RoundTrip, points: Floats, guesses: Floats
) -> RoundTrip | None:
    """None unless `result` shows a difference in blur, whose removal recovers the points."""
    first, second, forward = result.pair.first, result.pair.second, result.forward
    min_count = _MIN_EQUALIZED_FRACTION * len(points)
    if (
        not blur.has_sharpness_change(forward.sharpness, result.backward.sharpness)
        or np.count_nonzero(forward.coarse_residuals < _MAX_BLURRED_COARSE_RESIDUAL) < min_count
    ):
        return None
    estimates = np.where(np.isnan(forward.points), guesses, forward.points)
    relative_blur = blur.estimate_relative_blur(first.pixels, second.pixels, points, estimates)
    if relative_blur is None:
        return None
    equalized = _track_round_trip(FramePair(first, second, relative_blur), points, guesses)
    return equalized if np.count_nonzero(np.isfinite(equalized.errors)) >= min_count else None


def _resolve_boundaries(result: RoundTrip, points: Floats) -> RoundTrip:
    """Updates the positions and errors of the tracks with a high residual, in place."""
    pair, forward, backward, errors = result
    uncertainties = np.minimum(forward.uncertainties, backward.uncertainties)
    window, threads = pair.first.options.window, pair.first.options.threads
    pair.first.pyramid.resolve_boundaries(
        pair.second.pyramid, points, forward.points, uncertainties, window, threads
    )
    errors[np.isnan(forward.points[:, 0])] = np.inf
    return result


def _track_round_trip(pair: FramePair, points: Floats, guesses: Floats) -> RoundTrip:
    forward = pair.track_points(points, guesses, np.full(len(points), np.inf), backward=False)
    # The backward search starts from the negated initial displacement of the forward pass.
    needs_search = (forward.uncertainties > _MAX_TRUSTED_UNCERTAINTY) | (
        forward.coarse_residuals > _MAX_TRUSTED_COARSE_RESIDUAL
    )
    with np.errstate(invalid="ignore", over="ignore"):
        backward_guesses = np.where(
            needs_search[:, None], forward.points + (points - guesses), points
        )
        search_radii = compute_distances(backward_guesses, points)
    backward = pair.track_points(forward.points, backward_guesses, search_radii, backward=True)
    errors = compute_distances(backward.points, points)
    errors[np.minimum(forward.uncertainties, backward.uncertainties) > _MAX_UNCERTAINTY] = np.inf
    if pair.relative_blur is not None:
        margin = _BORDER_MARGIN_PER_SIGMA * pair.blur_sigma
        positions = np.hstack([points, forward.points])
        limits = np.array(pair.first.pixels.shape[::-1] * 2) - 1 - margin
        errors[((positions < margin) | (positions > limits)).any(axis=1)] = np.inf
    return RoundTrip(pair, forward, backward, errors)


def compute_distances(actual: Floats, expected: Floats) -> Floats:
    """The Euclidean distance between corresponding rows; inf where either is NaN."""
    x, y = (actual - expected).T
    return np.fmin(np.sqrt(x * x + y * y), np.inf)
