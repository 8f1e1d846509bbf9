"""Model selection for a pair of views."""

from typing import Unpack

from numpy.typing import ArrayLike

from .._arguments import as_flag
from .._core import estimators as core
from .camera import CameraLike, as_view_pair
from .engine import ModelDescription, Problem, estimate_model
from .options import FitOptions
from .poses import make_essential_problem, make_fundamental_problem
from .result import Fit

_PLANAR = ModelDescription("planar", ("x1", "x2"), 4, (3, 3), "coincide or lie on a line")


def fit_two_view(
    x1: ArrayLike,
    x2: ArrayLike,
    camera1: CameraLike | None = None,
    camera2: CameraLike | None = None,
    *,
    covariance: bool = False,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds the model that explains a pair of views, and says which it is.

    Args:
        x1, x2: (N, 2) matched points, in pixels.
        camera1, camera2: Each a `Camera`, a (3, 3) `K`, a camera of pycolmap or PoseLib, or "rays"
            for points that are (N, 3) rays; both or neither.
        covariance: Also give `Fit.covariance`, of the first pose. It needs cameras.
        **options: See `FitOptions`. A residual is that of the chosen model.

    Returns:
        A `Fit` whose `kind` is one of:

        - "general": the scene has depth. The model is E with cameras and F without.
        - "planar": the model is a homography between undistorted pixels, and residuals are in the
          second lens's own. With cameras, `poses` holds the one or two poses that the plane allows.
        - "rotation": the camera only rotated, as far as the noise lets one see. The model is a
          homography, and with cameras `t` is zero. Without them, one camera with square pixels is
          assumed, so a rotation with a zoom is "planar".

    >>> import numpy as np
    >>> from fastransac import Camera
    >>> X = np.random.default_rng(0).uniform([-2, -2, 4], [2, 2, 8], (60, 3))
    >>> camera = Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
    >>> rotated = X @ np.array([[0.96, 0, 0.28], [0, 1, 0], [-0.28, 0, 0.96]])
    >>> [fit_two_view(camera.project(X), camera.project(Y), camera, camera).kind
    ...  for Y in (X + [1, 0, 0], rotated)]
    ['general', 'rotation']
    """
    covariance = as_flag("covariance", covariance)
    if (camera1 is None) != (camera2 is None):
        raise TypeError("camera1 and camera2 go together: give both or neither")
    if options.get("initial") is not None:
        raise TypeError("initial is not an option of fit_two_view, which has no one kind of model")
    if isinstance(options.get("matches"), str):
        raise ValueError(
            "matches must list the pairs for fit_two_view; 'all' needs one kind of model"
        )
    if camera1 is not None and camera2 is not None:
        problem = make_essential_problem(x1, x2, camera1, camera2)
    elif covariance:
        raise TypeError("covariance is that of a pose, which needs camera1 and camera2")
    else:
        problem = make_fundamental_problem(x1, x2)
    fit = estimate_model(problem, options, covariance, selects_model=True)
    fit.kind = fit.configuration or "general"
    return fit


def fit_lens_homography(
    x1: ArrayLike,
    x2: ArrayLike,
    camera1: CameraLike,
    camera2: CameraLike,
    **options: Unpack[FitOptions],
) -> Fit:
    """The "planar" model of `fit_two_view` alone, without its poses."""
    point_sets, cameras = as_view_pair(x1, x2, camera1, camera2)
    spec = core.ModelSpec.ray_homography(cameras[0].core_camera, cameras[1].core_camera)
    return estimate_model(Problem(_PLANAR, spec, point_sets, cameras), options)
