"""Synthetic primitives and transforms with ground truth, and reference residuals in NumPy."""

import numpy as np
from scipy.stats import special_ortho_group

import fastransac as fr
from benches.geometry.accuracy import transform_points

PRIMITIVES = [("plane", 3), ("circle", 2), ("sphere", 3)]
TRANSFORMS = [
    (name, dimension) for name in ("rigid", "similarity", "affine") for dimension in (2, 3)
]
MODELS = PRIMITIVES + TRANSFORMS


def get_estimator(name):
    return getattr(fr, f"fit_{name}")


def get_sample_size(name, dimension):
    return dimension + (name in ("circle", "sphere", "affine"))


def compute_residuals(name, model, *point_sets):
    if name == "plane":
        return np.abs(point_sets[0] @ model[:3] + model[3])
    if name in ("circle", "sphere"):
        return np.abs(np.linalg.norm(point_sets[0] - model[:-1], axis=1) - model[-1])
    return np.linalg.norm(transform_points(model, point_sets[0]) - point_sets[1], axis=1)


def sample_transform(name, dimension, rng):
    matrix = np.eye(dimension + 1)
    matrix[:-1, :-1] = special_ortho_group.rvs(dimension, random_state=rng)
    matrix[:-1, -1] = rng.uniform(-50, 50, dimension)
    if name != "rigid":
        matrix[:-1, :-1] *= rng.uniform(0.6, 1.8, 1 if name == "similarity" else dimension)
    if name == "homography":
        matrix[-1, :-1] = rng.uniform(-1e-3, 1e-3, dimension)
    return matrix


def generate_problem(name, dimension, inlier_count, outlier_count=0, noise=0.0, seed=0):
    """Returns the point sets, inliers first and within a cube of side 100, and the true model."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 100, (inlier_count + outlier_count, dimension))
    directions = rng.normal(size=(inlier_count, dimension))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    if name == "plane":
        model = np.append(directions[0], -directions[0] @ rng.uniform(40, 60, 3))
        points[:inlier_count] -= np.outer(points[:inlier_count] @ model[:3] + model[3], model[:3])
        point_sets = [points]
    elif name in ("circle", "sphere"):
        model = np.append(rng.uniform(40, 60, dimension), rng.uniform(25, 40))
        points[:inlier_count] = model[:-1] + model[-1] * directions
        point_sets = [points]
    else:
        model = sample_transform(name, dimension, rng)
        unrelated = rng.uniform(0, 100, (outlier_count, dimension))
        point_sets = [
            points,
            transform_points(model, np.vstack([points[:inlier_count], unrelated])),
        ]
    point_sets[-1] += rng.normal(0, noise, points.shape)
    return point_sets, model
