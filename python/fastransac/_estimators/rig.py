"""Multi-camera rigs, and their absolute and relative poses."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_flag, as_points, as_real_array
from .._core import estimators as core
from .camera import Camera, CameraLike, as_camera, as_image_points, check_residual_unit
from .engine import ModelDescription, Problem, estimate_model
from .options import FitOptions
from .pose_lists import as_pose_list
from .result import Fit

_COLLINEAR = "coincide or lie on a line"
_ABSOLUTE_POSE = ModelDescription("rig_absolute_pose", ("x", "X"), 3, (3, 4), _COLLINEAR)
_RELATIVE_POSE = ModelDescription("rig_relative_pose", ("x1", "x2"), 6, (3, 4), _COLLINEAR)


class Rig:
    """Calibrated cameras that move together.

    Args:
        cameras: Each a `Camera`, a (3, 3) `K`, or a camera of pycolmap or PoseLib. Or "rays" for
            all, if the points are (N, 3) rays, each in its own camera's frame.
        cameras_from_rig: For each camera, the (3, 4) `[R | t]` that takes a point of the rig's
            frame into that camera's. The unit of `t` is that of the estimated translations.
            An entry may also be (4, 4), a pair `(R, t)`, or a pose of pycolmap or PoseLib.

    >>> K = [[500, 0, 320], [0, 500, 240], [0, 0, 1]]
    >>> left, right = np.eye(3, 4), np.column_stack([np.eye(3), [-0.12, 0, 0]])
    >>> len(Rig([K, K], [left, right]).cameras)
    2
    """

    __slots__ = ("_cameras", "_cameras_from_rig", "core_rig")

    def __init__(
        self, cameras: Iterable[CameraLike], cameras_from_rig: ArrayLike | Iterable[Any]
    ) -> None:
        self._cameras = tuple(
            as_camera(f"cameras[{index}]", camera)
            for index, camera in enumerate(_as_list("cameras", cameras))
        )
        poses = as_pose_list("cameras_from_rig", cameras_from_rig)
        if not self._cameras:
            raise ValueError("cameras must have at least one camera")
        check_residual_unit("cameras", self._cameras)
        if len(poses) != len(self._cameras):
            raise ValueError(
                f"cameras_from_rig has {len(poses)} matrices for {len(self._cameras)} cameras"
            )
        self.core_rig = core.Rig([camera.core_camera for camera in self._cameras], poses)
        self._cameras_from_rig = poses.reshape(-1, 3, 4).copy()

    @property
    def cameras(self) -> tuple[Camera, ...]:
        """The cameras, in the order of their indices."""
        return self._cameras

    @property
    def cameras_from_rig(self) -> Floats:
        """The (C, 3, 4) `[R | t]` of each camera."""
        return self._cameras_from_rig.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return Rig, (self._cameras, self._cameras_from_rig)

    def __repr__(self) -> str:
        poses = self._cameras_from_rig.tolist()
        return f"Rig(cameras={list(self._cameras)}, cameras_from_rig={poses})"


def _as_list(name: str, values: Iterable[Any]) -> list[Any]:
    try:
        if not isinstance(values, str | Mapping):
            return list(values)
    except TypeError:
        pass
    raise TypeError(f"{name} must be a list with an entry per camera, not {type(values).__name__}")


def _as_rig_points(view: str, x: ArrayLike, camera_indices: ArrayLike, rig: Rig) -> Floats:
    """(N, 3) image points, each with its camera's index. `view` ends the arguments' names."""
    if not isinstance(rig, Rig):
        raise TypeError(f"rig{view} must be a Rig, not {type(rig).__name__}")
    points, name = as_image_points(f"x{view}", x, rig.cameras[0]), f"camera_indices{view}"
    indices = as_real_array(name, camera_indices)
    if indices.shape != (len(points),):
        raise ValueError(
            f"{name} must have shape ({len(points)},), an entry per row of x{view}, "
            f"not {indices.shape}"
        )
    # Whole numbers in floating point pass, since a table's columns share one dtype.
    is_valid = (indices >= 0) & (indices < len(rig.cameras))
    if indices.dtype.kind == "f":
        is_valid &= indices == np.floor(indices)
    if not is_valid.all():
        row = is_valid.argmin()
        raise ValueError(
            f"{name} must hold integers from 0 to {len(rig.cameras) - 1}, the cameras of "
            f"rig{view}; {name}[{row}] is {indices[row]}"
        )
    return np.column_stack([points, indices.astype(float)])


def _estimate_pose(problem: Problem, options: Mapping[str, Any], covariance: bool) -> Fit:
    if isinstance(matches := options.get("matches"), str):
        raise ValueError(f"matches must be a Matches or indices for a rig, not {matches!r}")
    return estimate_model(problem, options, as_flag("covariance", covariance))


def fit_rig_absolute_pose(
    x: ArrayLike,
    X: ArrayLike,
    camera_indices: ArrayLike,
    rig: Rig,
    *,
    covariance: bool = False,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds the pose `R X + t` that takes world points into a rig's frame.

    Args:
        x: (N, 2) pixels, each as the lens of its own camera shows it.
        X: (N, 3) world points, in the rig's unit of length.
        camera_indices: (N,) index into `rig.cameras` of each row of `x`.
        rig: The cameras, and their poses in the rig.
        covariance: Also give `Fit.covariance`.
        **options: See `FitOptions`. A residual is the reprojection error, in pixels, and infinite
            for a point behind its camera.

    Returns:
        A `Fit` with `R`, `t`, and the (3, 4) model `[R | t]`.

    >>> camera = Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
    >>> offsets = np.array([[0, 0, 0], [-0.5, 0, 0]])
    >>> rig = Rig([camera, camera], [np.column_stack([np.eye(3), t]) for t in offsets])
    >>> X, indices = np.random.default_rng(0).uniform(-1, 1, (50, 3)), np.arange(50) % 2
    >>> x = camera.project(X + [1, 2, 9] + offsets[indices])
    >>> fit_rig_absolute_pose(x, X, indices, rig).t.round(6)
    array([1., 2., 9.])
    """
    point_sets = _as_rig_points("", x, camera_indices, rig), as_points("X", X, (3,))
    problem = Problem(_ABSOLUTE_POSE, rig.core_rig.make_absolute_pose_spec(), point_sets)
    return _estimate_pose(problem, options, covariance)


def fit_rig_relative_pose(
    x1: ArrayLike,
    x2: ArrayLike,
    camera_indices1: ArrayLike,
    camera_indices2: ArrayLike,
    rig1: Rig,
    rig2: Rig,
    *,
    covariance: bool = False,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds the relative pose `X2 = R X1 + t` of two rigs, or of one rig at two times.

    Args:
        x1, x2: (N, 2) matched points, in pixels, each as the lens of its own camera shows it.
        camera_indices1, camera_indices2: (N,) index of the camera of each row of `x1` and of `x2`.
        rig1, rig2: The rigs of `x1` and of `x2`, in one unit of length.
        covariance: Also give `Fit.covariance`. Without a metric scale, the translation's
            variances are infinite.
        **options: See `FitOptions`. A residual is the Sampson distance between the match's two
            cameras, in pixels, and infinite for a point behind one.

    Returns:
        A `Fit` with `R`, `t`, and the (3, 4) model `[R | t]`. If `has_metric_scale`, the data
        determines the length of the motion to 15% or better, and `t` is in the rigs' unit.
        Otherwise `t` is only the unit direction of the baseline of the pair of cameras with the
        most inliers, as of `fit_essential`: zero if `configuration` is "rotation".

    >>> camera = Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
    >>> offsets = np.array([[0, 0, 0], [-0.5, 0, 0]])
    >>> rig = Rig([camera, camera], [np.column_stack([np.eye(3), t]) for t in offsets])
    >>> X = np.random.default_rng(0).uniform([-2, -2, 4], [2, 2, 8], (80, 3))
    >>> first, second = np.arange(80) % 2, np.arange(80) // 40
    >>> x1 = camera.project(X + offsets[first])
    >>> x2 = camera.project(X + [0.2, 0.3, 0.4] + offsets[second])
    >>> fit = fit_rig_relative_pose(x1, x2, first, second, rig, rig)
    >>> fit.has_metric_scale, fit.t.round(4)
    (True, array([0.2, 0.3, 0.4]))
    """
    point_sets = (
        _as_rig_points("1", x1, camera_indices1, rig1),
        _as_rig_points("2", x2, camera_indices2, rig2),
    )
    check_residual_unit("rig1 and rig2", (rig1.cameras[0], rig2.cameras[0]))
    spec = rig1.core_rig.make_relative_pose_spec(rig2.core_rig)
    return _estimate_pose(Problem(_RELATIVE_POSE, spec, point_sets), options, covariance)
