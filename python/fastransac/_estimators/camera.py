"""Cameras, and the conversion of arguments to cameras and their image points."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_choice, as_matrix, as_points, as_real_array, as_threads
from .._core import estimators as core
from .colmap_models import convert_colmap_params

_COEFFICIENT_COUNTS = {
    "pinhole": (0, 4, 5, 8, 12, 14),
    "fisheye": (0, 4),
    "thin_prism_fisheye": (8,),
    "rad_tan_thin_prism_fisheye": (12,),
    "division": (1,),
    "fov": (1,),
    "eucm": (2,),
    "equirectangular": (0,),
    "rays": (0,),
}
_IDENTITY = np.eye(3).tolist()


class Camera:
    """A calibrated camera, with one of OpenCV's or COLMAP's lens models. Equal by value.

    Args:
        K: (3, 3) intrinsic matrix in pixels, with pixel centers at integers.
        distortion: `k1, k2, p1, p2[, k3[, k4, k5, k6[, s1, s2, s3, s4[, τx, τy]]]]` for "pinhole";
            `k1, k2, k3, k4` for "fisheye".
        model: "pinhole" or "fisheye", or the `model` of a camera that `from_colmap` makes.

    >>> camera = Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]], [-0.2, 0.05, 0, 0])
    >>> camera.project(camera.unproject([[100, 50]])).round(6)
    array([[100.,  50.]])
    """

    __slots__ = ("_K", "_distortion", "_model", "core_camera")

    def __init__(
        self, K: ArrayLike, distortion: ArrayLike | None = None, model: str = "pinhole"
    ) -> None:
        self._model = as_choice("model", model, _COEFFICIENT_COUNTS)
        self._distortion = _as_coefficients(distortion, model)
        self._set_intrinsics("K", K)

    def _set_intrinsics(self, name: str, K: ArrayLike) -> None:
        self._K = as_matrix(name, K, (3, 3)).tolist()
        (fx, skew, cx), (below, fy, cy), last = self._K
        if max(abs(below), abs(last[0]), abs(last[1]), abs(last[2] - 1)) > 1e-9:
            raise ValueError(
                f"{name} must be [[fx, skew, cx], [0, fy, cy], [0, 0, 1]], not {self._K}; "
                "is it transposed?"
            )
        if min(fx, fy) <= 0:
            raise ValueError(f"{name} must have positive focal lengths, not {fx:g} and {fy:g}")
        if self._model == "rays" and self._K != _IDENTITY:
            raise ValueError(f"{name} must be the identity for the model 'rays', not {self._K}")
        self.core_camera = core.Camera((fx, fy), (cx, cy), skew, self._distortion, self._model)

    @staticmethod
    def from_colmap(model_name: str, params: ArrayLike) -> Camera:
        """The camera of a line of COLMAP's `cameras.txt`, for pixel centers at integers.

        COLMAP has the center of the first pixel at (0.5, 0.5), so the principal point moves by
        -0.5. For COLMAP's own keypoints, pass the `pycolmap.Camera` itself instead.

        Args:
            model_name: Such as "SIMPLE_RADIAL", "OPENCV_FISHEYE" or "EQUIRECTANGULAR".
            params: The model's parameters, in COLMAP's order.

        >>> Camera.from_colmap("SIMPLE_RADIAL", [500, 320, 240, -0.1]).project([[0, 0, 1]])
        array([[319.5, 239.5]])
        """
        return Camera(*convert_colmap_params(model_name, params, -0.5))

    @property
    def K(self) -> Floats:
        """The (3, 3) intrinsic matrix; of a sphere, that of the tangent pinhole."""
        return np.array(self._K)

    @property
    def distortion(self) -> Floats | None:
        """The lens's coefficients, or None."""
        return np.array(self._distortion) if self._distortion else None

    @property
    def model(self) -> str:
        """The name of the lens model, such as "pinhole" or "fisheye"."""
        return self._model

    def project(self, points: ArrayLike, *, threads: int | None = None) -> Floats:
        """The (N, 2) pixels of (N, 3) points in the camera's frame; NaN behind a pinhole.

        The model "rays" has (N, 3) unit rays in place of pixels, here and in the other methods.
        """
        points = as_points("points", points, (3,))
        pixels = self.core_camera.project(points, as_threads(threads)).reshape(-1, 2)
        if self._model == "rays":
            return self.core_camera.unproject(pixels, threads).reshape(-1, 3)
        return pixels

    def unproject(self, pixels: ArrayLike, *, threads: int | None = None) -> Floats:
        """The (N, 3) unit rays through (N, 2) pixels; NaN where the lens reaches no such pixel."""
        pixels = as_image_points("pixels", pixels, self)
        return self.core_camera.unproject(pixels, as_threads(threads)).reshape(-1, 3)

    def undistort(self, pixels: ArrayLike, *, threads: int | None = None) -> Floats:
        """Where a pinhole with the same `K` would see (N, 2) pixels; NaN beyond 90°."""
        pixels = as_image_points("pixels", pixels, self)
        return self.core_camera.undistort(pixels, as_threads(threads)).reshape(-1, 2)

    def _get_key(self) -> tuple[Any, ...]:
        return self._model, self._distortion, *map(tuple, self._K)

    def __eq__(self, other: object) -> bool:
        return self._get_key() == other._get_key() if isinstance(other, Camera) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._get_key())

    def __reduce__(self) -> tuple[Any, ...]:
        return Camera, (self._K, self._distortion, self._model)

    def __repr__(self) -> str:
        distortion = list(self._distortion) or None
        return f"Camera(K={self._K}, distortion={distortion}, model={self._model!r})"


def _as_coefficients(distortion: ArrayLike | None, model: str) -> tuple[float, ...]:
    counts = _COEFFICIENT_COUNTS[model]
    flat = as_real_array("distortion", () if distortion is None else distortion).ravel()
    if len(flat) not in counts:
        allowed = " or ".join(map(str, counts[1:] or counts))
        raise ValueError(f"distortion must have {allowed} {model} coefficients, not {len(flat)}")
    values = as_matrix("distortion", flat, flat.shape).tolist()
    if any(abs(tilt) >= math.pi / 2 for tilt in values[12:]):
        raise ValueError(f"distortion must have a sensor tilt under π/2 radians, not {values[12:]}")
    if model == "fov" and abs(values[0]) >= math.pi:
        raise ValueError(f"omega of the fov model must be under π radians, not {values[0]:g}")
    if model == "eucm" and values[1] <= 0:
        raise ValueError(f"beta of the eucm model must be positive, not {values[1]:g}")
    return tuple(values if any(values[12:]) else values[:12])


class ColmapCamera(Protocol):
    """A `pycolmap.Camera` or a `poselib.Camera`."""

    @property
    def model_name(self) -> Any: ...
    @property
    def params(self) -> Any: ...


type CameraLike = Camera | ArrayLike | ColmapCamera | Mapping[str, Any] | Literal["rays"]


def as_camera(name: str, value: CameraLike) -> Camera:
    """The camera of points that the caller gives.

    One of pycolmap or PoseLib keeps its principal point, so the points are in its own convention.
    """
    return value if isinstance(value, Camera) else _convert_camera(name, value, 0.0)


def as_image_camera(name: str, value: CameraLike) -> Camera:
    """The camera of an image in which this package finds the points, at integer pixel centers."""
    camera = value if isinstance(value, Camera) else _convert_camera(name, value, -0.5)
    if camera.model == "rays":
        raise ValueError(f"{name} must be the camera of an image, with pixels, not 'rays'")
    return camera


def _convert_camera(name: str, value: Any, colmap_offset: float) -> Camera:
    if isinstance(value, str):
        if value != "rays":
            raise ValueError(f"{name} must be a camera, a (3, 3) K or 'rays', not {value!r}")
        return Camera(_IDENTITY, model="rays")
    if type(value) is np.ndarray and value.shape == (3, 3) and value.dtype == float:
        return _unpack_pinhole_camera(name, value.tobytes())
    if hasattr(value, "model_name") and hasattr(value, "params"):
        model_name, params = value.model_name, value.params
        model_name = model_name() if callable(model_name) else model_name  # A method in PoseLib.
    elif isinstance(value, Mapping):
        if not {"model", "params"} <= value.keys():
            raise ValueError(f"{name} must have the keys 'model' and 'params', not {list(value)}")
        # pycolmap's `todict` has an enum.
        model_name, params = getattr(value["model"], "name", value["model"]), value["params"]
    else:
        return _make_pinhole_camera(name, value)
    values = tuple(as_real_array(f"params of {name}", params).ravel().tolist())
    try:
        return _make_colmap_camera(str(model_name), values, colmap_offset)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _make_pinhole_camera(name: str, K: ArrayLike) -> Camera:
    camera = Camera.__new__(Camera)
    camera._model, camera._distortion = "pinhole", ()
    camera._set_intrinsics(name, K)
    return camera


# Programs pass the same cameras to many calls, and validation is a large part of a small fit.
@functools.lru_cache(4096)
def _unpack_pinhole_camera(name: str, matrix_bytes: bytes) -> Camera:
    return _make_pinhole_camera(name, np.frombuffer(matrix_bytes).reshape(3, 3))


@functools.lru_cache(4096)
def _make_colmap_camera(model_name: str, params: tuple[float, ...], offset: float) -> Camera:
    return Camera(*convert_colmap_params(model_name, params, offset))


def as_image_points(name: str, points: ArrayLike, camera: Camera) -> Floats:
    """The (N, 2) points that `camera.core_camera` takes: pixels, or a projection of (N, 3) rays."""
    if camera.model != "rays":
        return as_points(name, points)
    return camera.core_camera.project(as_points(name, points, (3,)), 1).reshape(-1, 2)


def as_observations(
    name: str, points: ArrayLike, camera_name: str, value: CameraLike
) -> tuple[Floats, Camera]:
    """An estimator's image points and their camera, as the core takes them."""
    camera = as_camera(camera_name, value)
    if camera.model == "rays":
        camera, points = Camera(_IDENTITY, model="rays"), as_points(name, points, (3,))
        camera.core_camera = core.Camera.for_rays(points)
    return as_image_points(name, points, camera), camera


def check_residual_unit(name: str, cameras: Sequence[Camera]) -> None:
    """Raises unless the residuals of all `cameras` are in pixels, or all in radians."""
    if len({camera.model == "rays" for camera in cameras}) > 1:
        raise ValueError(
            f"{name} must not mix 'rays' with other cameras, since a residual is in radians or in "
            "pixels; convert the pixels with Camera.unproject"
        )


def as_view_pair(
    x1: ArrayLike, x2: ArrayLike, camera1: CameraLike, camera2: CameraLike
) -> tuple[tuple[Floats, Floats], tuple[Camera, Camera]]:
    """`as_observations` of two calibrated views: their point sets, and their cameras."""
    points1, first = as_observations("x1", x1, "camera1", camera1)
    points2, second = as_observations("x2", x2, "camera2", first if camera2 is camera1 else camera2)
    check_residual_unit("camera1 and camera2", (first, second))
    return (points1, points2), (first, second)


def convert_to_ray_homography(H: Floats, first: Camera, second: Camera) -> Floats:
    """From one between undistorted pixels. It takes a ray to a positive multiple of its match."""
    between_rays = np.linalg.solve(second.K, H @ first.K)
    return between_rays * np.sign(np.linalg.det(between_rays))
