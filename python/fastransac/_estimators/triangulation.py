"""Two-view triangulation."""

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_matched_points, as_matrix, as_threads
from .._core import estimators as core
from .camera import as_view_pair
from .result import Fit

_RELATIVE_POSE_KINDS = ("essential", "general", "planar", "rotation")


def triangulate(
    x1: ArrayLike,
    x2: ArrayLike,
    P1: ArrayLike | Fit | None = None,
    P2: ArrayLike | None = None,
    *,
    fit: Fit | None = None,
    threads: int | None = None,
) -> Floats:
    """The 3-D points whose projections are nearest to matched points.

    Call it as `triangulate(x1, x2, P1, P2)` or as `triangulate(x1, x2, fit)`.

    Args:
        x1, x2: (N, 2) matched points: undistorted pixels for `P1` and `P2`, or as the lenses of
            `fit` show them.
        P1, P2: (3, 4) projection matrices `K [R | t]` from world points to pixels.
        fit: A relative pose with its cameras, from `fit_essential` or `fit_two_view`. The world is
            then the first camera's frame, in units of the baseline.
        threads: The maximum thread count, as in `FitOptions`.

    Returns:
        (N, 3) world points, not finite where the rays are parallel. A wrong match may give a point
        behind a camera.

    >>> P1, P2 = np.eye(3, 4), np.hstack([np.eye(3), [[-1], [0], [0]]])
    >>> triangulate([[0.5, 0.25]], [[0.25, 0.25]], P1, P2).round(6)
    array([[2., 1., 4.]])
    """
    if isinstance(P1, Fit) and fit is None:
        P1, fit = None, P1
    if fit is not None and P1 is None and P2 is None:
        return _triangulate_with_fit(x1, x2, fit, as_threads(threads))
    if fit is not None or isinstance(P1, Fit) or P1 is None or P2 is None:
        raise TypeError("triangulate takes either both P1 and P2, or a fit")
    x1, x2 = as_matched_points(x1, x2)
    projections = [_as_projection("P1", P1), _as_projection("P2", P2)]
    return core.triangulate(x1, x2, projections, as_threads(threads)).reshape(-1, 3)


def _triangulate_with_fit(x1: ArrayLike, x2: ArrayLike, fit: Fit, threads: int | None) -> Floats:
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must be the Fit of a relative pose, not {type(fit).__name__}")
    if not fit:
        raise ValueError(f"fit has no model to triangulate with: {fit.reason}")
    if fit.kind not in _RELATIVE_POSE_KINDS or not (fit.cameras and fit.poses):
        raise ValueError(
            f"fit must be a relative pose with its cameras, as from fit_essential; this {fit.kind} "
            "model has none"
        )
    R, t = fit.poses[0]
    if not t.any():
        raise ValueError("fit is a rotation with a zero t, which gives no depths")
    point_sets, (first, second) = as_view_pair(x1, x2, *fit.cameras)
    x1, x2 = as_matched_points(*point_sets)
    if all(camera.model == "pinhole" and camera.distortion is None for camera in fit.cameras):
        P1, P2 = first.K @ np.eye(3, 4), second.K @ np.column_stack([R, t])
        return triangulate(x1, x2, P1, P2, threads=threads)
    cameras = first.core_camera, second.core_camera
    points = core.triangulate_with_cameras(x1, x2, cameras, R.tolist(), t.tolist(), threads)
    return points.reshape(-1, 3)


def _as_projection(name: str, P: ArrayLike) -> list[list[float]]:
    P = as_matrix(name, P, (3, 4))
    if np.linalg.slogdet(P[:, :3])[0] == 0:
        raise ValueError(f"{name} must be K [R | t], but its left 3×3 block is singular")
    return P.tolist()
