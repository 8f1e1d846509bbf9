"""Expansion and contraction, for any pair of images."""

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_integer, as_matched_points, as_threads
from .._core import recognition as core
from .._images import ImageLike, as_mask
from .._pixels import add_channel_axis, as_bytes, resize_crop
from .topology import topological_filter
from .views import crop_to_mask

# Of the resized first image.
_PIXELS_PER_PATCH = 64
_MAX_PATCHES = 10_000


def expand_matches(
    image1: ImageLike,
    image2: ImageLike,
    x1: ArrayLike,
    x2: ArrayLike,
    *,
    mask: ImageLike | None = None,
    patches: int = 1000,
    threads: int | None = None,
) -> tuple[Floats, Floats]:
    """Expands a few matches over a surface, which may be curved or deformed.

    Expansion and contraction (cf. Ferrari, Tuytelaars and Van Gool 2006). The first image is
    covered with patches. Matches predict the positions of nearby patches, and those that correlate
    there become matches (expansion); matches that are inconsistent with their neighbors or violate
    sidedness are removed (contraction). Expansion stops at occlusions, depth discontinuities and
    textureless regions.

    Args:
        image1, image2: the two images.
        x1, x2: `(N, 2)` matched points on one surface: three or more, not collinear, and nearly
            all correct, such as the inliers of a fit or of `topological_filter`.
        mask: the part of `image1` to cover.
        patches: about how many patches cover it, up to 10,000; they are 4 pixels apart at least.
        threads: the maximum number of threads.

    Returns:
        `(M, 2)` patch centers in the first image and `(M, 2)` in the second; empty if none matched.

    >>> from scipy.ndimage import gaussian_filter
    >>> first = gaussian_filter(np.random.default_rng(0).random((120, 160)), 2) * 4 - 1.5
    >>> seeds = np.array([[60, 40], [90, 50], [70, 80]])
    >>> a, b = expand_matches(first, np.roll(first, 7, axis=1), seeds, seeds + [7, 0])
    >>> len(a) > 800, np.median(b - a, axis=0).round().astype(int).tolist()
    (True, [7, 0])
    """
    first, second = as_bytes("image1", image1), as_bytes("image2", image2)
    object_mask = (
        np.ones(first.shape[:2], bool) if mask is None else as_mask("mask", mask, first.shape)
    )
    patches, threads = as_integer("patches", patches, 1, _MAX_PATCHES), as_threads(threads)
    correspondences = np.hstack(as_matched_points(x1, x2))
    correspondences = correspondences[np.abs(correspondences).max(axis=1, initial=0) < 1e7]
    empty = np.empty((0, 2)), np.empty((0, 2))
    if len(correspondences) < 3 or not object_mask.any() or min(second.shape[:2]) < 2:
        return empty
    area = min(patches * _PIXELS_PER_PATCH, 4 * int(np.count_nonzero(object_mask)))
    thumbnail, crop_transform = crop_to_mask(first, object_mask, area)
    sources = crop_transform.from_original(correspondences[:, :2])
    design = np.column_stack([np.ones(len(correspondences)), sources])
    solution, _, rank, _ = np.linalg.lstsq(design, correspondences[:, 2:], rcond=1e-9)
    if rank < 3 or (magnification := np.linalg.det(solution[1:])) <= 0:
        return empty
    # Detail finer than the patches' samples would only be blurred away.
    scene, scene_transform = resize_crop(second, min(1.0, 2 / np.sqrt(magnification)))
    translation, linear = (
        scene_transform.from_original(solution[0]),
        solution[1:] / scene_transform.step,
    )
    matches = np.hstack(
        [sources, scene_transform.from_original(correspondences[:, 2:])], dtype=np.float32
    )
    expanded = core.expand_matches(
        core.ViewTemplate(thumbnail, np.empty((0, 2))),
        add_channel_axis(scene),
        [*translation, *linear.T.ravel()],
        matches[:: -(-len(matches) // _MAX_PATCHES)].copy(),
        threads,
    )
    points1, points2 = (
        crop_transform.to_original(expanded[:, :2]),
        scene_transform.to_original(expanded[:, 2:]),
    )
    inliers = topological_filter(points1, points2, max_share=0.15, min_inliers=8, threads=threads)
    return points1[inliers], points2[inliers]
