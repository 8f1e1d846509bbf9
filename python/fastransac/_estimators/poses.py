"""Epipolar geometry and camera poses."""

from typing import Unpack

from numpy.typing import ArrayLike

from .._arguments import as_integer, as_points
from .._core import estimators as core
from .camera import CameraLike, as_observations, as_view_pair
from .engine import ModelDescription, Problem
from .gravity import add_gravity
from .options import FitOptions
from .result import Fit
from .routing import register_estimator, route_problem
from .self_calibration import as_image_size, make_self_calibration_problem

_COLLINEAR = "coincide or lie on a line"
_FUNDAMENTAL = {
    size: ModelDescription("fundamental", ("x1", "x2"), size, (3, 3), _COLLINEAR) for size in (7, 8)
}
_ESSENTIAL = ModelDescription("essential", ("x1", "x2"), 5, (3, 3), _COLLINEAR)
_ABSOLUTE_POSE = ModelDescription("absolute_pose", ("x", "X"), 3, (3, 4), _COLLINEAR)
_FOCAL_POSE = ModelDescription("absolute_pose", ("x", "X"), 5, (3, 4), _COLLINEAR)


def make_fundamental_problem(x1: ArrayLike, x2: ArrayLike, sample_size: int = 7) -> Problem:
    description = _FUNDAMENTAL[as_integer("sample_size", sample_size, 7, 8)]
    spec = core.ModelSpec.fundamental(description.sample_size == 8)
    return Problem(description, spec, (as_points("x1", x1), as_points("x2", x2)))


def make_essential_problem(
    x1: ArrayLike, x2: ArrayLike, camera1: CameraLike, camera2: CameraLike
) -> Problem:
    point_sets, cameras = as_view_pair(x1, x2, camera1, camera2)
    spec = core.ModelSpec.essential(cameras[0].core_camera, cameras[1].core_camera)
    return Problem(_ESSENTIAL, spec, point_sets, cameras)


@register_estimator
def fit_fundamental(
    x1: ArrayLike, x2: ArrayLike, *, sample_size: int = 7, **options: Unpack[FitOptions]
) -> Fit:
    """Finds the epipolar geometry `x2ᵀ F x1 = 0` of two uncalibrated views.

    A planar scene, or a camera that only rotated, fits many F. One of them is returned with the
    right inliers, and `Fit.configuration` says so.

    Args:
        x1, x2: (N, 2) matched points, in pixels.
        sample_size: 7, or 8 for the linear solver, which needs more samples.
        **options: See `FitOptions`. A residual is the Sampson distance, in pixels.

    Returns:
        A `Fit` whose (3, 3) model has rank 2 and unit norm.

    >>> import numpy as np
    >>> from fastransac import Camera
    >>> X = np.random.default_rng(0).uniform([-2, -2, 4], [2, 2, 8], (50, 3))
    >>> camera = Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
    >>> fit = fit_fundamental(camera.project(X), camera.project(X + [1, 0, 0]))
    >>> int(np.linalg.matrix_rank(fit.model, 1e-9)), int(fit.inliers.sum())
    (2, 50)
    """
    return route_problem(make_fundamental_problem(x1, x2, sample_size), options)


@register_estimator
def fit_essential(
    x1: ArrayLike,
    x2: ArrayLike,
    camera1: CameraLike | None,
    camera2: CameraLike | None,
    *,
    image_size: ArrayLike | None = None,
    gravity: ArrayLike | None = None,
    covariance: bool = False,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds the relative pose `X2 = R X1 + t` of two views.

    Args:
        x1, x2: (N, 2) matched points, in pixels, as the lenses show them.
        camera1, camera2: Each a `Camera` or a (3, 3) `K`.
            None estimates the focal length of a pinhole with square pixels and its principal point
            in the middle of the image: of one view, or one for both.
        image_size: (width, height) in pixels, of the views whose camera is None.
        gravity: The vertical in the first camera's frame and in the second's, each (3,), to about
            1°. The search then needs fewer samples.
        covariance: Also give `Fit.covariance`. It has rank five, since `t` has a fixed length.
        **options: See `FitOptions`. A residual is the Sampson distance, in pixels, and infinite
            for a point behind a camera. `initial` may also be a (3, 4) `[R | t]`.

    Returns:
        A `Fit` with `R`, a unit `t`, and the (3, 3) model `[t]× R`. `poses` lists every pose that
        the data allows. If `configuration` is "rotation", `t` is zero, and the model is one of
        the many that explain the inliers. An estimated focal length is in `cameras`. If the views
        do not determine it, the status is "degenerate"; but a motion along the optical axis is the
        same at any shared focal length, and is returned with `cameras` None.

    >>> import numpy as np
    >>> from fastransac import Camera
    >>> X = np.random.default_rng(0).uniform([-2, -2, 4], [2, 2, 8], (50, 3))
    >>> camera = Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
    >>> fit = fit_essential(camera.project(X), camera.project(X + [2, 0, 0]), camera, camera)
    >>> fit.t.round(6) + 0
    array([1., 0., 0.])
    """
    if camera1 is None or camera2 is None or image_size is not None:
        problem = make_self_calibration_problem(x1, x2, camera1, camera2, image_size)
    else:
        problem = make_essential_problem(x1, x2, camera1, camera2)
    return route_problem(add_gravity(problem, gravity, options), options, covariance)


@register_estimator
def fit_absolute_pose(
    x: ArrayLike,
    X: ArrayLike,
    camera: CameraLike | None = None,
    *,
    image_size: ArrayLike | None = None,
    gravity: ArrayLike | None = None,
    covariance: bool = False,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds the pose `R X + t` that takes world points into a camera's frame.

    Args:
        x: (N, 2) pixels, as the lens shows them.
        X: (N, 3) world points, in any unit.
        camera: A `Camera` or a (3, 3) `K`. None estimates the focal length of a pinhole with square
            pixels and its principal point in the middle of the image.
        image_size: (width, height) in pixels, for `camera=None`.
        gravity: The vertical in the world and in the camera's frame, each (3,), to about 1°. The
            search then needs fewer samples.
        covariance: Also give `Fit.covariance`. It allows for an estimated focal length.
        **options: See `FitOptions`. A residual is the reprojection error, in pixels, and infinite
            for a point behind the camera.

    Returns:
        A `Fit` with `R`, `t`, `camera`, and the (3, 4) model `[R | t]`.

    >>> import numpy as np
    >>> from fastransac import Camera
    >>> X = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    >>> camera = Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
    >>> fit_absolute_pose(camera.project(X + [1, 2, 9]), X, camera).t.round(6)
    array([1., 2., 9.])
    """
    if camera is None:
        point_sets = as_points("x", x), as_points("X", X, (3,))
        size = as_image_size(image_size)
        problem = Problem(_FOCAL_POSE, core.ModelSpec.focal_pose(size), point_sets, (None,), size)
    elif image_size is None:
        x, camera = as_observations("x", x, "camera", camera)
        spec = core.ModelSpec.absolute_pose(camera.core_camera)
        problem = Problem(_ABSOLUTE_POSE, spec, (x, as_points("X", X, (3,))), (camera,))
    else:
        raise TypeError("image_size is only for camera=None, which estimates the focal length")
    return route_problem(add_gravity(problem, gravity, options), options, covariance)
