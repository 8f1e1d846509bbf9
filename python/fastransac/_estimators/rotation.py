"""The rotation between two views with one center."""

from typing import Unpack

from numpy.typing import ArrayLike

from .._core import estimators as core
from .camera import CameraLike, as_view_pair
from .engine import ModelDescription, Problem
from .options import FitOptions
from .result import Fit
from .routing import register_estimator, route_problem
from .self_calibration import make_self_calibration_problem

_ROTATION = ModelDescription("rotation", ("x1", "x2"), 2, (3, 3), "coincide")


@register_estimator
def fit_rotation(
    x1: ArrayLike,
    x2: ArrayLike,
    camera1: CameraLike | None,
    camera2: CameraLike | None,
    *,
    image_size: ArrayLike | None = None,
    covariance: bool = False,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds the rotation `X2 = R X1` between two views from one position, as in a panorama.

    Args:
        x1, x2: (N, 2) matched points, in pixels, as the lenses show them.
        camera1, camera2: Each a `Camera` or a (3, 3) `K`. None for both estimates one camera with
            square pixels and its principal point in the middle of the image.
        image_size: (width, height) in pixels, for cameras of None.
        covariance: Also give `Fit.covariance`. It allows for an estimated camera. The views do not
            determine a translation, so its variances are infinite.
        **options: See `FitOptions`. A residual is the transfer error in image 2, in pixels.

    Returns:
        A `Fit` with `R`, a zero `t`, and the (3, 3) model `K2 R K1⁻¹`: the homography between
        undistorted pixels. `Fit.transform` and `warp_image` apply the distortion too. An estimated
        focal length and radial distortion `k1` are in `camera`. The status is "degenerate" if the
        rotation does not determine them: if it is too small, or about the optical axis.

    >>> import numpy as np
    >>> from fastransac import Camera
    >>> X = np.random.default_rng(0).uniform([-2, -2, 4], [2, 2, 8], (50, 3))
    >>> camera = Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
    >>> R = np.array([[0.96, 0, 0.28], [0, 1, 0], [-0.28, 0, 0.96]])
    >>> fit_rotation(camera.project(X), camera.project(X @ R.T), camera, camera).R[0].round(6) + 0
    array([0.96, 0.  , 0.28])
    >>> x1, x2 = camera.project(X), camera.project(X @ R.T)
    >>> round(fit_rotation(x1, x2, None, None, image_size=(641, 481)).camera.K[0, 0])
    500
    """
    if camera1 is None or camera2 is None or image_size is not None:
        problem = make_self_calibration_problem(
            x1, x2, camera1, camera2, image_size, is_rotation=True
        )
    else:
        point_sets, cameras = as_view_pair(x1, x2, camera1, camera2)
        spec = core.ModelSpec.rotation(cameras[0].core_camera, cameras[1].core_camera)
        problem = Problem(_ROTATION, spec, point_sets, cameras)
    return route_problem(problem, options, covariance)
