"""Synthetic scenes with ground-truth warps."""

from functools import cache

import cv2
import numpy as np
from skimage import data


@cache
def load_image(name):
    image = {
        "astronaut": lambda: data.astronaut()[::2, ::2],
        "cat": lambda: data.chelsea()[20:280, 90:370],
        "cameraman": lambda: np.dstack([data.camera()[40:440:2, 100:500:2]] * 3),
        "tissue": lambda: data.immunohistochemistry()[:240, :240],
    }[name]()
    return np.ascontiguousarray(image)


def load_background():
    return data.coffee()


def get_corners(image):
    height, width = image.shape[:2]
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32) - 0.5


def warp_into_scene(scene, image, quadrilateral):
    """The scene with `image` on a quadrilateral, and the homography that puts it there."""
    H = cv2.getPerspectiveTransform(get_corners(image), np.float32(quadrilateral))
    blurred = cv2.GaussianBlur(image, (0, 0), 0.6)
    size, border = scene.shape[1::-1], cv2.BORDER_TRANSPARENT
    return cv2.warpPerspective(blurred, H, size, scene.copy(), borderMode=border), H


def make_square(left, top, side):
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * side + [left, top]


def invert_deformation(points):
    return points - [150, 60] + 11 * np.sin(points[..., ::-1] / 32)


def deform_into_scene(scene, image):
    """The scene's point `p` shows the image's `unbend(p)`."""
    grid = np.stack(np.meshgrid(*map(np.arange, scene.shape[1::-1])), axis=-1)
    sources = invert_deformation(grid).astype(np.float32)
    return cv2.remap(image, sources, None, cv2.INTER_LINEAR, scene.copy(), cv2.BORDER_TRANSPARENT)


def generate_textures(count):
    """Distinct images of random blobs."""
    for seed in range(count):
        coarse = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), dtype=np.uint8)
        yield cv2.resize(coarse, (112, 112), interpolation=cv2.INTER_CUBIC)
