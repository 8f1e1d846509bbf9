"""What an estimator returns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, Indices, Mask, as_points
from .camera import Camera, convert_to_ray_homography
from .transforms import transform_points

EPIPOLAR_KINDS = ("fundamental", "essential", "general")
MAPPING_KINDS = ("homography", "affine", "similarity", "rigid", "planar", "rotation")


@dataclass(eq=False, repr=False, slots=True)
class Fit:
    """A model and its inliers, or the reason that there is none. True only when it has a model.

    Attributes:
        kind: The kind of model, such as "line" or "essential".
        status: "ok", "too_few", "degenerate" or "no_consensus".
        model: The model, as its estimator describes it, or None.
        residuals: (N,) of the returned model, in the estimator's unit. Infinite for data points
            that cannot be inliers, and for all when there is no model.
        inliers: (N,) bool, always `residuals <= threshold`.
        threshold: The largest residual of an inlier, as given or as taken from the data.
        iterations: The samples that the search drew.
        confidence: The probability that one of them held only inliers.
        log10_false_alarms: The log of the expected number of equally good models in random data.
        reason: Why there is no model, or no estimated camera; otherwise None.
        pairs: (N, 2) indices of each correspondence's points, when `matches=` was given.
        R, t: The rotation matrix and the translation of a model with a pose.
        poses: Every `(R, t)` that the data allows, best first: a planar scene can leave two.
        cameras: The cameras that were given or estimated, or None.
        covariance: With `covariance=True`, the (6, 6) covariance of a camera's pose: of the
            rotation `ω` in radians, then the translation `v`, that move `X = R X + t` to
            `X + ω × X + v`. Of a point, the (3, 3) covariance of its coordinates.
        configuration: Of an epipolar fit: "general", "planar" or "rotation". Otherwise None.
        parallax_degrees: Of a relative pose: the median triangulation angle of its inliers.
        has_metric_scale: Of a rig's relative pose: whether `t` is in the rig's unit of length,
            rather than a unit vector or zero. Otherwise None.
    """

    kind: str
    status: str
    model: Any
    residuals: Floats
    inliers: Mask
    threshold: float
    iterations: int
    confidence: float
    log10_false_alarms: float
    reason: str | None = None
    pairs: Indices | None = None
    poses: tuple[tuple[Floats, Floats], ...] = ()
    cameras: tuple[Camera, ...] | None = None
    covariance: Floats | None = None
    configuration: str | None = None
    parallax_degrees: float | None = None
    has_metric_scale: bool | None = None

    def __bool__(self) -> bool:
        return self.status == "ok"

    @property
    def R(self) -> Floats | None:
        return self.poses[0][0] if self.poses else None

    @property
    def t(self) -> Floats | None:
        return self.poses[0][1] if self.poses else None

    @property
    def scale(self) -> float | None:
        """The factor on lengths of a similarity or a rigid map."""
        if self.model is None or self.kind not in ("similarity", "rigid"):
            return None
        return 1.0 if self.kind == "rigid" else math.hypot(*self.model[0, :-1].tolist())

    @property
    def camera(self) -> Camera | None:
        """The camera of an absolute pose, or the one that both views share."""
        first, *others = self.cameras or (None,)
        return first if all(camera == first for camera in others) else None

    @property
    def F(self) -> Floats | None:
        """The (3, 3) fundamental matrix of an epipolar model, in undistorted pixels."""
        if self.model is None or self.kind not in EPIPOLAR_KINDS:
            return None
        if self.cameras is None:
            return None if self.kind == "essential" else self.model
        first, second = (np.linalg.inv(camera.K) for camera in self.cameras)
        F = second.T @ self.model @ first
        return F / np.linalg.norm(F)

    def transform(self, points: ArrayLike) -> Floats:
        """Maps (N, D) points of the first set to the second, or (N, 3) world points to pixels.

        >>> import fastransac as fr
        >>> x1 = np.random.default_rng(0).uniform(0, 500, (30, 2))
        >>> fr.fit_homography(x1, 2 * x1 + 5).transform([[10, 20]]).round(6)
        array([[25., 45.]])
        """
        if self.model is None:
            raise ValueError(f"this fit has no model to transform with. {self.reason}")
        if self.kind == "custom" and callable(self.model):
            return self.model(points)
        if self.kind not in (*MAPPING_KINDS, "absolute_pose"):
            raise TypeError(f"a {self.kind} model does not map points")
        if self.cameras and len(self.cameras) == 2:
            points = as_points("points", points, (3 if self.cameras[0].model == "rays" else 2,))
            return self._map_between_cameras(self.model, points, *self.cameras)
        points = as_points("points", points, (self.model.shape[1] - 1,))
        if camera := self.camera:
            return camera.project(transform_points(np.vstack([self.model, [0, 0, 0, 1]]), points))
        return transform_points(self.model, points)

    @staticmethod
    def _map_between_cameras(H: Floats, points: Floats, first: Camera, second: Camera) -> Floats:
        between_rays = convert_to_ray_homography(H, first, second)
        return second.project(first.unproject(points) @ between_rays.T)

    def __repr__(self) -> str:
        if not self:
            return f"<Fit {self.kind}, {self.status}: {self.reason}>"
        note = ", no metric scale" if self.has_metric_scale is False else ""
        return (
            f"<Fit {self.kind}{note}: {np.count_nonzero(self.inliers)} of {len(self.inliers)} "
            f"inliers within {self.threshold:.3g}, {self.iterations} iterations>"
        )
