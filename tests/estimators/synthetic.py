"""Synthetic problems with ground truth, and reference residuals computed in NumPy."""

import numpy as np

import fastransac as fr
from benches.geometry import accuracy
from benches.geometry.problems import generate_camera_problem, get_arguments

TASKS = ["homography", "fundamental", "essential", "absolute_pose"]
SAMPLE_SIZES = {"line": 2, "homography": 4, "fundamental": 7, "essential": 5, "absolute_pose": 3}


def generate_problem(task, point_count, inlier_ratio=1.0, noise=0.0, seed=0, **scene_options):
    if task != "line":
        return generate_camera_problem(
            task, point_count, inlier_ratio, noise, seed, **scene_options
        )
    rng = np.random.default_rng(seed)
    angle, center = rng.uniform(0, np.pi), rng.uniform(400, 600, 2)
    direction = np.array([np.cos(angle), np.sin(angle)])
    inliers = rng.permutation(point_count) < round(point_count * inlier_ratio)
    on_line = center + rng.uniform(-400, 400, (point_count, 1)) * direction
    points = np.where(inliers[:, None], on_line, rng.uniform(0, 1000, (point_count, 2)))
    return {
        "points": points + rng.normal(0, noise, (point_count, 2)),
        "line": np.array([center, direction]),
        "inliers": inliers,
        "scores": rng.normal(1.0 * inliers, 1),
    }


def get_task_arguments(task, problem):
    return (problem["points"],) if task == "line" else get_arguments(task, problem)


def fit_problem(task, problem, **options):
    return getattr(fr, f"fit_{task}")(*get_task_arguments(task, problem), **options)


def compute_fit_error(task, fit, problem):
    """In pixels for a line or a homography, and in degrees for a pose."""
    if task != "line":
        return accuracy.compute_error(task, accuracy.extract_estimate(task, fit), problem)
    center, direction = problem["line"]
    endpoints = {"points": center + np.outer([-400, 400], direction)}
    return compute_reference_residuals(task, fit, endpoints).max() if fit else np.inf


def compute_sampson_distances(F, x1, x2):
    return np.abs(accuracy.compute_sampson_residuals(F, x1, x2))


def compute_reference_residuals(task, fit, problem):
    """The geometric residuals of `fit.model`, without the cheirality test."""
    model = fit.model
    if task == "line":
        return np.abs((problem["points"] - model[0]) @ [model[1, 1], -model[1, 0]])
    if task == "homography":
        transferred = accuracy.transform_points(model, problem["x1"])
        return np.linalg.norm(transferred - problem["x2"], axis=1)
    if task == "absolute_pose":
        projected = accuracy.transform_points(problem["K"] @ model, problem["X"])
        return np.linalg.norm(projected - problem["x"], axis=1)
    if task == "essential":
        model = np.linalg.inv(problem["K2"]).T @ model @ np.linalg.inv(problem["K1"])
    return compute_sampson_distances(model, problem["x1"], problem["x2"])


def check_cheirality(task, fit, problem):
    """Whether each point is in front of the cameras; always true for a model without a pose."""
    if task == "absolute_pose":
        return problem["X"] @ fit.R[2] + fit.t[2] > 0
    if task != "essential":
        return np.ones(len(problem["inliers"]), bool)
    rays1, rays2 = (
        np.insert(problem[f"x{view}"], 2, 1, axis=1) @ np.linalg.inv(problem[f"K{view}"]).T
        for view in "12"
    )
    # The least-squares solution of depth2 * ray2 - depth1 * R ray1 = t.
    return (np.linalg.pinv(np.stack([rays2, -rays1 @ fit.R.T], axis=2)) @ fit.t).min(axis=1) > 0


def assert_bitwise_equal(actual, expected):
    assert (actual.status, actual.iterations) == (expected.status, expected.iterations)
    assert actual.threshold == expected.threshold
    np.testing.assert_array_equal(actual.model, expected.model)
    np.testing.assert_array_equal(actual.residuals, expected.residuals)
