"""The estimator that the arguments `model`, `camera1` and `camera2` select."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _estimators
from .._arguments import Floats
from .._estimators import Camera, Fit

MODELS = (
    "two_view",
    "essential",
    "fundamental",
    "homography",
    "affine",
    "similarity",
    "rigid",
    "rotation",
)
CAMERA_MODELS = ("two_view", "essential", "rotation")
# A transfer error has the noise of both images, and two dimensions where a Sampson distance has
# one.
_TRANSFER_ERROR_PER_SAMPSON_DISTANCE = 2.0


@dataclass(frozen=True)
class PairEstimator:
    model: str
    cameras: tuple[Camera | None, Camera | None]
    image_size: tuple[int, int]  # Of the view whose focal length is unknown.
    threshold: Any
    seed: int
    threads: int | None

    @property
    def hypothesis_model(self) -> str:
        """The model of the search, which leaves model selection and focal lengths for the end."""
        is_calibrated = None not in self.cameras
        if self.model in ("two_view", "essential"):
            return "essential" if is_calibrated else "fundamental"
        return "homography" if self.model == "rotation" and not is_calibrated else self.model

    @property
    def residual_scale(self) -> float:
        """The size of a hypothesis's residuals, relative to Sampson distances."""
        is_epipolar = self.hypothesis_model in ("essential", "fundamental")
        return 1.0 if is_epipolar else _TRANSFER_ERROR_PER_SAMPSON_DISTANCE

    def fit_model(self, points1: Floats, points2: Floats, **options: Any) -> Fit:
        """Fits the requested model, with the caller's threshold."""
        if self.model in ("essential", "rotation") and None in self.cameras:
            options["image_size"] = self.image_size
        return self._fit(self.model, points1, points2, **{"threshold": self.threshold, **options})

    def fit_hypothesis(self, points1: Floats, points2: Floats, **options: Any) -> Fit:
        """Fits `hypothesis_model` with no significance test."""
        model = self.hypothesis_model
        return self._fit(model, points1, points2, max_false_alarms=math.inf, **options)

    def evaluate_pose(
        self, points1: Floats, points2: Floats, pose: tuple[Floats, Floats], threshold: float
    ) -> Fit:
        """The essential fit of a given pose."""
        initial = np.column_stack(pose)
        return self.fit_hypothesis(
            points1, points2, initial=initial, keep_initial=True, threshold=threshold
        )

    def _fit(self, model: str, points1: Floats, points2: Floats, **options: Any) -> Fit:
        cameras = self.cameras if model in CAMERA_MODELS else ()
        fit: Fit = getattr(_estimators, f"fit_{model}")(
            points1, points2, *cameras, seed=self.seed, threads=self.threads, **options
        )
        return fit
