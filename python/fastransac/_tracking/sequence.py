"""KLT tracking through a sequence of frames."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .._arguments import Floats, Mask, as_contiguous, as_integer, as_matrix
from .._estimators.transforms import transform_points
from .._features import find_corners
from .._images import ImageLike, Pixels, as_gray, as_mask
from .lucas_kanade import (
    DEFAULT_WINDOW,
    Frame,
    FramePair,
    Options,
    compute_distances,
    track_forward_backward,
)
from .pair import as_guesses
from .tracks import Tracks

# A fraction of the frame's intensity range per pixel. Weaker corners are mostly sensor noise.
_MIN_CORNER_RESPONSE = 0.003


class Tracker:
    """A KLT tracker (Shi and Tomasi 1994): drops inconsistent tracks and detects new corners.

    Args:
        max_points: the maximum number of active tracks.
        min_distance: the minimum distance in pixels from a new corner to any other point.
        retrack: the number of frames over which each point is tracked backward and compared
            with its history. This detects slow drift.
        window, levels, max_error, threads: as for `track`.

    >>> scene = np.random.default_rng(0).random((20, 30)).repeat(8, 0).repeat(8, 1)
    >>> tracker = Tracker(max_points=50)
    >>> for left in (0, 2, 4):
    ...     tracks = tracker.update(scene[:, left : left + 200])
    >>> np.nanmedian(tracks.points - tracks.previous, axis=0).round(1) + 0
    array([-2.,  0.])
    """

    def __init__(
        self,
        *,
        max_points: int = 1000,
        min_distance: int = 7,
        retrack: int = 4,
        window: int = DEFAULT_WINDOW,
        levels: int | None = None,
        max_error: float = 1.0,
        threads: int | None = None,
    ) -> None:
        self._options = Options.from_arguments(window, levels, max_error, threads)
        self._max_points = as_integer("max_points", max_points)
        self._min_distance = as_integer("min_distance", min_distance, 1, 1000)
        self._retrack = as_integer("retrack", retrack, 1, 100)
        self._next_id = 0
        self.reset()

    def reset(self) -> None:
        """Drops all tracks and frames, for example after a scene cut. Ids are never reused."""
        self._frame: Frame | None = None
        # Both are newest first. A history is NaN in the frames before its point was added.
        self._pairs: list[FramePair] = []
        self._history = np.empty((self._retrack, 0, 2))
        self._ids = self._ages = np.empty(0, np.int64)

    def update(
        self,
        frame: ImageLike,
        mask: ImageLike | None = None,
        *,
        motion: ArrayLike | None = None,
        guesses: ArrayLike | None = None,
    ) -> Tracks:
        """Tracks into the next frame, and returns the active tracks in order of their ids.

        Lost tracks are omitted, so `found` is all true.

        Args:
            frame: an image of the size of the previous frames.
            mask: `(H, W)`, nonzero where a new corner may be added.
            motion: the predicted map from the previous frame's pixels to this frame's: a `(2,)`
                translation, a `(2, 3)` affine map or a `(3, 3)` homography.
            guesses: `(N, 2)` predicted positions of the points of the previous result. They
                override `motion`, except where they are NaN.
        """
        # Video readers reuse their buffers.
        current = Frame(as_gray("frame", frame).copy(), self._options)
        shape = current.pixels.shape
        if self._frame and shape != self._frame.pixels.shape:
            raise ValueError(
                f"frame has shape {shape}, but previous frames had {self._frame.pixels.shape}"
            )
        detection_mask = None if mask is None else as_mask("mask", mask, shape)
        predicted = self._history[0] if motion is None else _apply_motion(motion, self._history[0])
        predicted = as_guesses(guesses, predicted, "the previous result")
        points, errors, pairs = self._track_and_verify(current, predicted)
        is_valid = self._options.is_consistent(errors)
        points = points[is_valid]
        corners = self._detect_new_corners(current.pixels, points, detection_mask)

        new_count = len(corners)
        points = np.concatenate([points, corners])
        empty_history = np.full((self._retrack, new_count, 2), np.nan)
        past_points = np.concatenate([self._history[:, is_valid], empty_history], axis=1)
        self._history = as_contiguous(np.concatenate([points[None], past_points[:-1]]))
        self._frame, self._pairs = current, pairs[: self._retrack - 1]
        self._ids = np.concatenate([self._ids[is_valid], self._next_id + np.arange(new_count)])
        self._ages = np.concatenate([self._ages[is_valid] + 1, np.zeros(new_count, np.int64)])
        self._next_id += new_count
        errors = np.concatenate([errors[is_valid], np.zeros(new_count)])
        found = np.ones(len(points), bool)
        return Tracks(
            points, found, errors, self._ids.copy(), past_points[0].copy(), self._ages.copy()
        )

    def _track_and_verify(
        self, current: Frame, predicted: Floats
    ) -> tuple[Floats, Floats, list[FramePair]]:
        """Each track's position in `current`, its largest backward error, and the frame pairs."""
        history = self._history
        if self._frame is None or not len(self._ids):
            return np.empty((0, 2)), np.empty(0), []
        result = track_forward_backward(self._frame, current, history[0], predicted)
        backward, errors = result.backward.points, result.errors
        # The history gives each earlier displacement, so the coarse levels are skipped.
        search_radii = np.zeros(len(errors))
        for age, pair in enumerate(self._pairs, 1):
            guesses = backward + (history[age] - history[age - 1])
            backward = pair.track_points(backward, guesses, search_radii, backward=True).points
            np.maximum(
                errors,
                compute_distances(backward, history[age]),
                out=errors,
                where=self._ages >= age,
            )
        return result.forward.points, errors, [result.pair, *self._pairs]

    def _detect_new_corners(
        self, pixels: Pixels, points: Floats, detection_mask: Mask | None
    ) -> Floats:
        missing_count, radius = self._max_points - len(points), self._min_distance + 1
        if not missing_count or not pixels.size:
            return np.empty((0, 2))
        height, width = pixels.shape
        padded = np.ones((height + 2 * radius, width + 2 * radius), bool)
        x, y = points.round().clip(0, [width - 1, height - 1]).astype(np.intp).T
        sliding_window_view(padded, (2 * radius + 1,) * 2, writeable=True)[y, x] = False
        unoccupied = padded[radius:-radius, radius:-radius]
        corners, responses = find_corners(
            pixels,
            max_corners=missing_count,
            min_distance=self._min_distance,
            mask=unoccupied if detection_mask is None else unoccupied & detection_mask,
            threads=self._options.threads,
        )
        return corners[responses >= _MIN_CORNER_RESPONSE]

    def __repr__(self) -> str:
        return f"Tracker({len(self._ids)} of at most {self._max_points} points)"


def _apply_motion(motion: ArrayLike, points: Floats) -> Floats:
    """The images of `points`; not finite for a point that a homography maps to infinity."""
    matrix = as_matrix("motion", motion, (2,), (2, 3), (3, 3))
    if matrix.ndim == 1:
        return points + matrix
    return transform_points(np.vstack([matrix, [0, 0, 1]])[:3], points)
