"""Resamples a scene in the frame of a model view."""

import numpy as np

from .._arguments import Floats, Mask
from .._pixels import Bytes, CropTransform
from .._warping import warp_image
from .filters import Plane

# Rows: luma and two opponent colors, which have less weight since JPEG subsamples them.
_OPPONENT_FROM_RGB = np.array(
    [[0.299, 0.587, 0.114], [0.4, -0.4, 0], [0.15, 0.15, -0.3]], np.float32
)


def to_opponent_colors(pixels: Bytes) -> Plane:
    """`(H, W, 3)` from RGB, and `(H, W, 1)` from gray; the first channel is the luma."""
    values = pixels.astype(np.float32)
    return values @ _OPPONENT_FROM_RGB.T if pixels.ndim == 3 else values[:, :, None]


def apply_homography(homography: Floats, points: Floats) -> Floats:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[:, :2] / mapped[:, 2:]


def to_matrix(transform: CropTransform) -> Floats:
    """The homography of `transform.to_original`."""
    matrix = np.diag([*transform.step, 1.0])
    matrix[:2, 2] = transform.origin
    return matrix


def compose_transforms(outer: CropTransform, inner: CropTransform) -> CropTransform:
    return CropTransform(outer.to_original(inner.origin), outer.step * inner.step)


def rectify_scene(
    scene: Bytes, homography: Floats, grid: CropTransform, size: tuple[int, ...]
) -> tuple[Bytes, Mask]:
    """The scene at `homography(grid.to_original(p))` for each pixel `p` of an image of `size`,
    and whether that point is inside the scene.
    """
    scene_from_grid, (width, height) = homography @ to_matrix(grid), size
    pixels = warp_image(scene, np.linalg.inv(scene_from_grid), (width, height), threads=1)
    x, y, depth = (
        (a * np.arange(width) + c).astype(np.float32)
        + np.arange(height, dtype=np.float32)[:, None] * b
        for a, b, c in scene_from_grid.tolist()
    )
    max_y, max_x = scene.shape[0] - 1, scene.shape[1] - 1
    return pixels, (x >= 0) & (x <= max_x * depth) & (y >= 0) & (y <= max_y * depth)
