"""OpenCV's camera matrix and distortion coefficients, as a `Camera`."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, as_matrix
from .._estimators import Camera
from .._estimators.transforms import transform_points

NO_DISTORTION = np.empty(0)


class Intrinsics(NamedTuple):
    """A camera, and the homography that takes pixels into its image.

    `Camera` has no negative focal lengths. They mirror the image after the lens distortion, so
    `rectification` undoes them exactly. It is None without them.
    """

    camera: Camera
    rectification: Floats | None = None

    def rectify_pixels(self, pixels: Floats) -> Floats:
        return (
            pixels if self.rectification is None else transform_points(self.rectification, pixels)
        )

    def project_points(self, points: Floats) -> Floats:
        pixels = self.camera.project(points)
        if self.rectification is None:
            return pixels
        return transform_points(np.linalg.inv(self.rectification), pixels)

    def normalize_pixels(self, pixels: Floats) -> Floats:
        """(N, 2) undistorted coordinates at a depth of one."""
        pixels = self.rectify_pixels(pixels)
        if self.camera.distortion is not None:
            pixels = self.camera.undistort(pixels)
        return transform_points(np.linalg.inv(self.camera.K), pixels)


def make_intrinsics(
    matrix: NDArray[Any] | None,
    coefficients: NDArray[Any] = NO_DISTORTION,
    *,
    is_usac: bool = False,
    names: tuple[str, str] = ("cameraMatrix", "distCoeffs"),
) -> Intrinsics:
    """OpenCV reads only `fx, fy, cx, cy`, except that USAC without coefficients uses the skew."""
    # Checked after overload resolution, or None would select the overload with `focal=1`.
    if matrix is None:
        raise ValueError(f"{names[0]} must have shape (3, 3), but is None or empty")
    return _make_cached(
        tuple(matrix.ravel().tolist()), tuple(coefficients.tolist()), is_usac, names
    )


# Programs pass the same few cameras to every call, and validation is a large part of a small fit.
@functools.lru_cache(16)
def _make_cached(
    matrix: tuple[float, ...],
    coefficients: tuple[float, ...],
    is_usac: bool,
    names: tuple[str, str],
) -> Intrinsics:
    fx, skew, cx, _, fy, cy, *last_row = as_matrix(names[0], matrix, (9,)).tolist()
    if max(abs(last_row[0]), abs(last_row[1])) > 1e-3:
        raise ValueError(
            f"{names[0]} has the last row {last_row}, not [0, 0, 1]; is it transposed?"
        )
    if fx == 0 or fy == 0:
        raise ValueError(f"{names[0]} must have nonzero focal lengths, not {fx:g} and {fy:g}")
    if len(coefficients) not in (0, 4, 5, 8, 12, 14):
        raise ValueError(
            f"{names[1]} must have 4, 5, 8, 12 or 14 coefficients, not {len(coefficients)}"
        )
    distortion = as_matrix(names[1], coefficients, (len(coefficients),)).tolist()
    skew = skew if is_usac and not distortion else 0.0
    K = np.array([[abs(fx), skew, cx], [0, abs(fy), cy], [0, 0, 1]])
    camera = Camera(K, distortion or None)
    if min(fx, fy) > 0:
        return Intrinsics(camera)
    to_pixels = np.array([[fx, skew, cx], [0, fy, cy], [0, 0, 1]])
    return Intrinsics(camera, K @ np.linalg.inv(to_pixels))


def make_focal_intrinsics(focal: float, pp: tuple[float, float]) -> Intrinsics:
    matrix = np.array([[focal, 0, pp[0]], [0, focal, pp[1]], [0, 0, 1]])
    return make_intrinsics(matrix, names=("focal", ""))


def make_intrinsics_pair(
    matrices: tuple[NDArray[Any] | None, NDArray[Any] | None],
    coefficients: tuple[NDArray[Any], NDArray[Any]],
    coefficients_name: str = "distCoeffs",
    *,
    is_usac: bool = False,
) -> list[Intrinsics]:
    return [
        make_intrinsics(
            *arrays, is_usac=is_usac, names=(f"cameraMatrix{view}", f"{coefficients_name}{view}")
        )
        for view, arrays in enumerate(zip(matrices, coefficients, strict=True), 1)
    ]
