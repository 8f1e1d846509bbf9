"""Scenes with several structures: the point sets, and a label per point (0: outlier)."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from .problems import IMAGE_SIZE, make_rotation, project_points


def compute_misclassification_rate(fits, labels):
    """The fraction of mislabeled points, under the optimal assignment of instances to labels."""
    predicted = sum(
        (label * fit.inliers for label, fit in enumerate(fits, 1)), np.zeros_like(labels)
    )
    confusion = np.zeros((len(fits) + 1, labels.max() + 1))
    np.add.at(confusion, (predicted, labels), 1)
    matched_counts = confusion[1:, 1:][linear_sum_assignment(confusion[1:, 1:], maximize=True)]
    return float(1 - (confusion[0, 0] + matched_counts.sum()) / len(labels))


def _assemble_scene(outliers, structures, noise, rng):
    parts = [outliers, *(rows + rng.normal(0, noise, rows.shape) for rows in structures)]
    labels = np.repeat(np.arange(len(parts)), [len(rows) for rows in parts])
    order = rng.permutation(len(labels))
    return np.vstack(parts)[order], labels[order]


def generate_lines(seed):
    """A star of five crossing lines, in as many outliers."""
    rng = np.random.default_rng(seed)
    vertices = 50 + 50 * np.exp(1j * (rng.uniform(0, 1) + 0.8 * np.pi * np.arange(6)))
    segments = [
        vertices[i] + rng.uniform(0, 1, 60) * (vertices[i + 1] - vertices[i]) for i in range(5)
    ]
    structures = [np.column_stack([segment.real, segment.imag + 50]) for segment in segments]
    points, labels = _assemble_scene(rng.uniform(0, 100, (300, 2)), structures, 0.15, rng)
    return (points,), labels


def generate_room(seed, point_count=5000):
    """A floor, two walls and a table top, in meters, with 10% of outliers."""
    rng = np.random.default_rng(seed)
    boxes = [
        ([0, 0, 0], [5, 4, 3], 0.1),
        ([0, 0, 0], [5, 4, 0], 0.4),
        ([0, 0, 0], [0, 4, 3], 0.2),
        ([0, 0, 0], [5, 0, 3], 0.2),
        ([2, 2, 0.8], [3.5, 3, 0.8], 0.1),
    ]
    parts = [
        rng.uniform(low, high, (round(fraction * point_count), 3)) for low, high, fraction in boxes
    ]
    points, labels = _assemble_scene(parts[0], parts[1:], 0.005, rng)
    return (points,), labels


def _project_two_views(points_in_view1, points_in_view2, rng):
    structures = [
        np.hstack([project_points(a), project_points(b)])
        for a, b in zip(points_in_view1, points_in_view2, strict=True)
    ]
    rows, labels = _assemble_scene(
        rng.uniform(0, np.tile(IMAGE_SIZE, 2), (150, 4)), structures, 0.4, rng
    )
    return (rows[:, :2], rows[:, 2:]), labels


def generate_homographies(seed):
    """Three faces of a room's corner, from two viewpoints."""
    rng = np.random.default_rng(seed)
    corner = make_rotation([0.3, 0, 0]) @ make_rotation([0, 2.4, 0])
    faces = [rng.uniform(0, 2.5, (100, 3)) * axis_mask for axis_mask in 1 - np.eye(3)]
    points_in_view1 = [face * [1, -1, 1] @ corner.T + [0, 0.7, 8] for face in faces]
    R = make_rotation([0, -0.15, 0.02])
    return _project_two_views(
        points_in_view1, [X @ R.T + [1.5, 0.2, 0] for X in points_in_view1], rng
    )


def generate_motions(seed):
    """Three rigid bodies with independent motions."""
    rng = np.random.default_rng(seed)
    points_in_view1, points_in_view2 = [], []
    for center in ([-2.5, 0, 7], [0, 1, 6], [2.5, -1, 7]):
        object_points = rng.uniform(-0.8, 0.8, (80, 3))
        points_in_view1.append(object_points + center)
        points_in_view2.append(
            object_points @ make_rotation(rng.normal(0, 0.2, 3)).T + rng.normal(center, 0.4)
        )
    return _project_two_views(points_in_view1, points_in_view2, rng)


def _compute_cell_centers(count, dimension):
    """The first `count` cells of a grid over a cube of 1,000, and their size."""
    per_axis = int(np.ceil(count ** (1 / dimension) - 1e-9))
    cells = np.column_stack(np.unravel_index(np.arange(count), [per_axis] * dimension))
    return (cells + 0.5) * 1000 / per_axis, 1000 / per_axis


def _sample_structure(kind, rng, center, target_center, size):
    """Sixty points of one structure in its cell, or 120 of a plane."""
    offsets, angle = rng.uniform(-1, 1, (60, 1)), rng.uniform(0, np.pi)
    direction = np.array([np.cos(angle), np.sin(angle)])
    match kind:
        case "crossing lines":
            return rng.uniform(200, 800, 2) + 400 * offsets * direction
        case "segments":
            return center + size * (rng.uniform(-0.05, 0.05, 2) + 0.4 * offsets * direction)
        case "circles":
            circle = np.hstack([np.cos(np.pi * offsets), np.sin(np.pi * offsets)])
            return center + size * rng.uniform(0.2, 0.42) * circle
        case "planes":
            axes = np.linalg.qr(rng.normal(size=(3, 3)))[0][:2]
            return center + size * rng.uniform(-0.35, 0.35, (120, 2)) @ axes
        case "homographies":
            source = rng.uniform(-0.4, 0.4, (60, 2))
            depths = 1 + source @ rng.normal(0, 0.1, (2, 1))
            target = source @ rng.normal(np.eye(2), 0.12) / depths
            return np.hstack([center + size * source, target_center + size * target])
    raise ValueError(f"unknown kind {kind!r}")


# By kind of structure: the name of its estimator.
MANY_INSTANCE_ESTIMATORS = {
    "crossing lines": "fit_line",
    "segments": "fit_line",
    "circles": "fit_circle",
    "planes": "fit_plane",
    "homographies": "fit_homography",
}


def generate_many_instances(kind, count, outlier_ratio, seed):
    """`count` equal structures in a cube of 1,000, with noise of 0.3."""
    rng = np.random.default_rng(seed)
    centers, size = _compute_cell_centers(count, 3 if kind == "planes" else 2)
    structures = [
        _sample_structure(kind, rng, center, target_center, size)
        for center, target_center in zip(centers, rng.permutation(centers), strict=True)
    ]
    point_count, column_count = structures[0].shape
    outlier_count = round(count * point_count * outlier_ratio / (1 - outlier_ratio))
    outliers = rng.uniform(0, 1000, (outlier_count, column_count))
    rows, labels = _assemble_scene(outliers, structures, 0.3, rng)
    return (rows[:, :2], rows[:, 2:]) if kind == "homographies" else (rows,), labels


def count_recovered_structures(fits, labels):
    """Those of which one fit has over 70%, and in which it has over half of its inliers."""
    sizes, count = np.bincount(labels), 0
    for fit in fits:
        shared = np.bincount(labels[fit.inliers], minlength=len(sizes))
        count += (shared > np.maximum(0.7 * sizes, 0.5 * shared.sum()))[1:].any()
    return int(count)
