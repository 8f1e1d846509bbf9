"""The line segments of an image, in the coordinates of an undistorted pinhole camera."""

from dataclasses import dataclass

import numpy as np

from .._arguments import Floats
from .._core import recognition as core
from .._estimators.camera import Camera
from .._pixels import Bytes, resize_crop

# Larger images are downscaled: the tolerances are in pixels, and real edges are not that sharp.
_MAX_SIDE = 1280
_MAX_SEGMENTS = 1500
# The tangent of the widest angle from the optical axis at which edges are used.
_MAX_TANGENT = 2.5


@dataclass(frozen=True, eq=False)
class Scene:
    core_scene: tuple[Floats, float, list[list[float]]]  # Segments, focal length, bounds.
    pixel_size: float  # Of the downscaled image, in original pixels.


def prepare_scene(pixels: Bytes, camera: Camera, threads: int | None) -> Scene | None:
    """None if the grayscale image `pixels` has no usable segment."""
    segments, pixel_size = detect_segments(pixels, threads)
    focal_length = float(np.diag(camera.K)[:2].mean() / pixel_size)
    segments = segments[:_MAX_SEGMENTS]
    endpoints = _undistort_points(camera, segments[:, :2].reshape(-1, 2)).reshape(-1, 2, 2)
    is_usable = (np.abs(endpoints) <= _MAX_TANGENT).all(axis=(1, 2))
    segments, endpoints = segments[is_usable], endpoints[is_usable]
    if not len(endpoints):
        return None
    grid = np.meshgrid(*(np.linspace(0, side - 1, 9) for side in pixels.shape[::-1]))
    extent = _undistort_points(camera, np.stack(grid, axis=-1).reshape(-1, 2))
    extent = np.vstack([extent[np.isfinite(extent).all(axis=1)], endpoints.reshape(-1, 2)])
    corners = np.clip([extent.min(axis=0), extent.max(axis=0)], -_MAX_TANGENT, _MAX_TANGENT)
    bounds = focal_length * corners
    if (side := np.ptp(bounds, axis=0).max()) > 10 * _MAX_SIDE:
        raise ValueError(
            f"camera does not fit the image: undistorted, it spans {side:.0f} pixels, "
            f"over the limit of {10 * _MAX_SIDE}"
        )
    rows = np.hstack([focal_length * endpoints, segments[:, 2:]]).reshape(-1, 2)
    return Scene((rows, focal_length, bounds.tolist()), pixel_size)


def detect_segments(pixels: Bytes, threads: int | None) -> tuple[Floats, float]:
    """`(N, 4, 2)` segments, endpoints first, and the pixel size of the downscaled image."""
    if min(pixels.shape) < 2:
        return np.empty((0, 4, 2)), 1.0
    downscaled, crop_transform = resize_crop(pixels, min(1.0, _MAX_SIDE / max(pixels.shape)))
    segments = core.detect_segments(downscaled, threads).reshape(-1, 4, 2)
    segments[:, :2] = crop_transform.to_original(segments[:, :2])
    return segments, float(crop_transform.step.mean())


def _undistort_points(camera: Camera, pixels: Floats) -> Floats:
    """Points on the plane `z = 1`; NaN for rays that do not intersect it."""
    rays = camera.unproject(pixels, threads=1)
    return rays[:, :2] / np.where(rays[:, 2:] > 0, rays[:, 2:], np.nan)
