"""One 3-D point from many views."""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import as_flag
from .._core import estimators as core
from .camera import Camera, CameraLike, as_camera, as_image_points, check_residual_unit
from .engine import ModelDescription, Problem, estimate_model
from .options import FitOptions
from .pose_lists import as_pose_list
from .result import Fit

_POINT = ModelDescription(
    "point", ("x", "poses"), 2, (3,), "have too little parallax to give it a depth"
)


def fit_point(
    x: ArrayLike,
    poses: ArrayLike | Iterable[Any],
    cameras: CameraLike | Sequence[CameraLike],
    *,
    covariance: bool = False,
    **options: Unpack[FitOptions],
) -> Fit:
    """Triangulates one 3-D point from its observations in two or more views, some of them wrong.

    Args:
        x: (N, 2) pixels, one per view, as the lenses show them; NaN where a view has none.
        poses: (N, 3, 4) or (N, 4, 4) `[R | t]` from world to camera. An entry of a list may also be
            a pair `(R, t)`, a `Fit` of an absolute pose, or a pose of pycolmap or PoseLib.
        cameras: One camera for all views, or a list with one for each.
        covariance: Also give `Fit.covariance`: (3, 3), of the point.
        **options: See `FitOptions`. A residual is the reprojection error, in pixels. `matches`
            pairs rows of `x` with views, for several candidates in a view.

    Returns:
        A `Fit` whose model is the (3,) point. It is "degenerate" if the standard deviation of the
        depth would be over a quarter of the depth.

    >>> K = [[500, 0, 320], [0, 500, 240], [0, 0, 1]]
    >>> poses = [(np.eye(3), [-offset, 0, 0]) for offset in range(4)]
    >>> fit = fit_point([[420, 290], [320, 290], [50, 60], [120, 290]], poses, K)
    >>> fit.model.round(6), fit.inliers
    (array([1. , 0.5, 5. ]), array([ True,  True, False,  True]))
    """
    covariance = as_flag("covariance", covariance)
    if isinstance(options.get("matches"), str):
        raise ValueError(
            f"matches must be a list of pairs for fit_point, not {options['matches']!r}"
        )
    matrices = as_pose_list("poses", poses)
    checked_cameras = _as_cameras(cameras, len(matrices))
    spec = core.make_point_spec([camera.core_camera for camera in checked_cameras], matrices)
    # Pixels need no conversion, and all rays have one camera.
    points = as_image_points("x", x, checked_cameras[0])
    view_indices = np.arange(len(matrices), dtype=np.float64).reshape(-1, 1)
    problem = Problem(_POINT, spec, (points, view_indices), checked_cameras)
    fit = estimate_model(problem, options, covariance)
    if fit.status == "too_few":
        where = "" if options.get("sample_from") is None else " in sample_from"
        fit.reason = f"point needs at least 2 finite observations{where}."
    return fit


def _as_cameras(cameras: Any, view_count: int) -> tuple[Camera, ...]:
    """One camera, or one for each view."""
    if isinstance(cameras, np.ndarray):
        is_list = cameras.ndim == 3 or (cameras.dtype == object and cameras.ndim == 1)
    else:
        # The entries of one `K` are rows of numbers.
        is_list = isinstance(cameras, list | tuple) and not _is_row(cameras[0] if cameras else None)
    if not is_list:
        return (as_camera("cameras", cameras),)
    if len(cameras) != view_count or not view_count:
        raise ValueError(
            f"cameras must be one camera, or one for each of {view_count} poses, "
            f"not a list of {len(cameras)}"
        )
    # A track often has one camera object in many views.
    by_id: dict[int, Camera] = {}
    entries = list(cameras)
    for index, entry in enumerate(entries):
        if id(entry) not in by_id:
            by_id[id(entry)] = as_camera(f"cameras[{index}]", entry)
    check_residual_unit("cameras", list(by_id.values()))
    checked = tuple(by_id[id(entry)] for entry in entries)
    return checked[:1] * view_count if checked[0].model == "rays" else checked


def _is_row(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, list | tuple) and all(map(np.isscalar, value))
