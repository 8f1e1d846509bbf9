"""Image sequences with ground-truth homographies, and detector evaluation metrics."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from PIL import Image
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree


@dataclass
class Sequence:
    """RGB views of a plane, and the homography from the first to each later one."""

    name: str
    images: list
    homographies: list

    @cached_property
    def gray_images(self):
        return [np.asarray(Image.fromarray(image).convert("L")) for image in self.images]


def load_sequences(data: Path | None):
    if data is None:
        return [make_tilted_sequence(name) for name in ("astronaut", "coffee")]
    return [
        Sequence(
            directory.name,
            [np.asarray(Image.open(directory / f"{view}.jpg")) for view in range(1, 7)],
            [np.loadtxt(directory / f"H1to{view}.txt") for view in range(2, 7)],
        )
        for directory in sorted((data / "oxford").iterdir())
    ]


def make_tilted_sequence(name):
    """One of scikit-image's photographs, rotated and tilted further in each view."""
    image = getattr(skimage.data, name)()
    size = np.array(image.shape[1::-1])
    homographies = []
    for step in range(1, 6):
        linear = cv2.getRotationMatrix2D((0, 0), 15 * step, 1)[:, :2] * [1, 1 - 0.1 * step]
        homographies.append(np.vstack([np.c_[linear, (size - linear @ size) / 2], [0, 0, 1]]))
    views = [cv2.warpPerspective(image, H, size) for H in homographies]
    return Sequence(name, [image, *views], homographies)


def apply_homography(H, points):
    mapped = points @ H[:, :2].T + H[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def is_inside(points, shape):
    return ((points >= 0) & (points <= np.array(shape[1::-1]) - 1)).all(axis=-1)


def compute_grid_error(model, H, shape1, shape2):
    """The mean distance between two homographies' images of a grid, where `H`'s is in view."""
    axes = (np.linspace(0, side - 1, 30) for side in shape1[1::-1])
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    grid = grid[is_inside(apply_homography(H, grid), shape2)]
    return np.linalg.norm(apply_homography(model, grid) - apply_homography(H, grid), axis=1).mean()


def compute_repeatability(first, second, H, shape1, shape2):
    """Repeatability (Mikolajczyk et al. 2005): the fraction of covisible detections matched 1:1.

    Each of `first` and `second` is `(points, frames)`. Without frames a pair must lie within
    1.5 px; with them, its ellipses must have an intersection over union of at least 0.6.
    """
    rows = np.flatnonzero(is_inside(apply_homography(H, first[0]), shape2))
    columns = np.flatnonzero(is_inside(apply_homography(np.linalg.inv(H), second[0]), shape1))
    if min(len(rows), len(columns)) < 8:
        return 0.0
    distances, nearest = KDTree(second[0][columns]).query(apply_homography(H, first[0][rows]), 8)
    is_match = distances < 1.5
    if first[1] is not None:
        neighbors = columns[nearest]
        is_match = (
            compute_ellipse_iou(
                H, first[0][rows], first[1][rows], second[0][neighbors], second[1][neighbors]
            )
            >= 0.6
        )
    graph = csr_array((is_match[is_match], (np.nonzero(is_match)[0], nearest[is_match])))
    return (maximum_bipartite_matching(graph) >= 0).sum() / min(len(rows), len(columns))


def compute_ellipse_iou(H, centers, frames, other_centers, other_frames):
    """`(N, K)` intersection over union of N ellipses, mapped by `H`, with K others each."""
    indices = np.arange(100) + 0.5
    disc = np.sqrt(indices / 100)[:, None] * np.c_[np.cos(2.4 * indices), np.sin(2.4 * indices)]
    samples = apply_homography(H, centers[:, None] + disc @ frames.swapaxes(1, 2))
    offsets = samples[:, None] - other_centers[:, :, None]
    covered = np.linalg.norm(offsets @ np.linalg.inv(other_frames).swapaxes(2, 3), axis=3) <= 1
    magnification = np.abs(np.linalg.det(H) / (centers @ H[2, :2] + H[2, 2]) ** 3)
    areas = (np.linalg.det(frames) * magnification)[:, None]
    intersection = covered.mean(axis=2) * areas
    return intersection / (areas + np.linalg.det(other_frames) - intersection)
