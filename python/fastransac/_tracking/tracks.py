"""The result of tracking."""

from dataclasses import dataclass

import numpy as np

from .._arguments import Floats, Indices, Mask


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """Points tracked from one frame to the next.

    `fit_homography(tracks.previous, tracks.points, scores=tracks.scores)` and the like need no
    filtering, since estimators skip correspondences that contain NaN.

    Attributes:
        points: `(N, 2)` float64 pixels in the new frame; NaN where not found.
        found: `(N,)` bool.
        errors: `(N,)` float64 forward-backward error in pixels; inf if the point was lost in
            either direction, and 0 for a point that a `Tracker` has just added.
        ids: `(N,)` int64: the row indices for `track`, and persistent track ids for a `Tracker`.
        previous: `(N, 2)` float64 pixels in the frame before; NaN for a point just added.
        ages: `(N,)` int64, the number of frames over which each point has been tracked.
    """

    points: Floats
    found: Mask
    errors: Floats
    ids: Indices
    previous: Floats
    ages: Indices

    @property
    def scores(self) -> Floats:
        """`(N,)` quality from 0 (lost, or not yet tracked) to 1, for an estimator's `scores`."""
        return np.where(self.ages > 0, 1 / (1 + self.errors), 0.0)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        tracked_errors = self.errors[self.ages > 0]
        error_summary = (
            f", median error {np.median(tracked_errors):.2g} px" if len(tracked_errors) else ""
        )
        return f"Tracks({len(tracked_errors)} of {len(self)} tracked{error_summary})"
