"""The problems of two views with an unknown focal length."""

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_matrix, as_points
from .._core import estimators as core
from .camera import CameraLike, as_camera
from .engine import ModelDescription, Problem

_ESSENTIAL = ModelDescription(
    "essential",
    ("x1", "x2"),
    6,
    (3, 3),
    "coincide or lie on a line",
    "the scene is a plane, the views have no baseline (see fit_rotation), or the motion is near "
    "a critical one, such as a pure translation or an orbit around a point in view",
)
_ROTATION = ModelDescription(
    "rotation",
    ("x1", "x2"),
    3,
    (3, 3),
    "coincide",
    "the camera rotated too little or only about its optical axis, or they span a small angle",
)


def as_image_size(image_size: ArrayLike | None) -> tuple[float, float]:
    if image_size is None:
        raise TypeError("pass a camera, or image_size=(width, height) to estimate its focal length")
    width, height = as_matrix("image_size", image_size, (2,)).tolist()
    if min(width, height) <= 0:
        raise ValueError(f"image_size must be positive, not ({width:g}, {height:g})")
    return width, height


def _check_image_orientation(name: str, points: Floats, size: tuple[float, float]) -> None:
    """Refuses `(height, width)`, which would misplace the principal point."""
    # A margin of 2% allows for noise, and a tenth of the points for predictions outside the image.
    limits = 1.02 * np.array([size, size[::-1]])
    outside_count, swapped_count = (points[:, None] > limits).any(axis=2).sum(axis=0).tolist()
    swapped_count += np.count_nonzero((points < -0.02 * max(size)).any(axis=1))
    if outside_count > 0.1 * len(points) + 8 and swapped_count == 0:
        raise ValueError(
            f"{outside_count} points of {name} lie outside image_size=({size[0]:g}, {size[1]:g}), "
            "but fit its transpose; image_size is (width, height)"
        )


def make_self_calibration_problem(
    x1: ArrayLike,
    x2: ArrayLike,
    camera1: CameraLike | None,
    camera2: CameraLike | None,
    image_size: ArrayLike | None,
    *,
    is_rotation: bool = False,
) -> Problem:
    """The views whose camera is None share one unknown camera."""
    if camera1 is not None and camera2 is not None:
        raise TypeError("image_size is only for a camera of None, whose focal length is estimated")
    if is_rotation and (camera1 is not None or camera2 is not None):
        raise TypeError("camera1 and camera2 go together: give both or neither")
    if image_size is None:
        name = "camera1" if camera1 is None else "camera2"
        raise TypeError(f"{name} is None, which needs image_size=(width, height)")
    size = as_image_size(image_size)
    cameras = tuple(
        None if camera is None else as_camera(name, camera)
        for name, camera in (("camera1", camera1), ("camera2", camera2))
    )
    if any(camera and camera.model == "rays" for camera in cameras):
        raise ValueError(
            "camera1 and camera2 must not be 'rays' and None, since a residual is in radians or in "
            "pixels; convert the rays with Camera.project"
        )
    first, second = (camera.core_camera if camera else None for camera in cameras)
    spec = core.ModelSpec.self_calibration(first, second, size, is_rotation)
    point_sets = as_points("x1", x1), as_points("x2", x2)
    for name, points, camera in zip(("x1", "x2"), point_sets, cameras, strict=True):
        if camera is None:
            _check_image_orientation(name, points, size)
    return Problem(_ROTATION if is_rotation else _ESSENTIAL, spec, point_sets, cameras, size)
