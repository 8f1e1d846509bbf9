import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import fastransac as fr
from benches.geometry.problems import (
    IMAGE_SIZE,
    K,
    generate_camera_problem,
    make_rotation,
    unproject_pixels,
)

FISHEYE = fr.Camera(K, [0.05, -0.01, 0, 0], "fisheye")


@pytest.mark.parametrize("planar_fraction", [0, 1])
@pytest.mark.parametrize("inlier_ratio", [0.15, 0.8])
def test_fit_absolute_pose_estimates_focal_length(planar_fraction, inlier_ratio):
    for seed in range(4):
        scene = generate_camera_problem(
            "absolute_pose", 600, inlier_ratio, 0.2, seed, planar_fraction=planar_fraction
        )
        x, X = scene["x"] - 0.5, scene["X"] + [400_000, 5_700_000, 0]
        fit = fr.fit_absolute_pose(x, X, None, image_size=IMAGE_SIZE)
        np.testing.assert_allclose(fit.camera.K, K - [[0, 0, 0.5], [0, 0, 0.5], [0] * 3], rtol=0.04)
        assert Rotation.from_matrix(fit.R @ scene["R"].T).magnitude() < 0.01
        assert (fit.inliers != scene["inliers"]).mean() < 0.01
        errors = np.linalg.norm(fit.transform(X) - x, axis=1)
        np.testing.assert_allclose(fit.residuals[fit.inliers], errors[fit.inliers], atol=1e-5)
        resumed = fr.fit_absolute_pose(x, X, image_size=IMAGE_SIZE, initial=fit, max_iterations=0)
        assert resumed.camera.K[0, 0] == pytest.approx(fit.camera.K[0, 0], 0.005)


@pytest.mark.parametrize("is_planar", [False, True])
def test_p5pf_returns_ground_truth_among_solutions(is_planar):
    rng, success_count = np.random.default_rng(0), 0
    for _ in range(100):
        X = rng.uniform(-1, 1, (5, 3)) * [1, 1, not is_planar]
        pose = np.column_stack([make_rotation(rng.normal(0, 0.5, 3)), rng.normal([0, 0, 5], 0.3)])
        camera_points, focal = X @ pose[:, :3].T + pose[:, 3], rng.uniform(300, 3000)
        solutions = fr.solvers.p5pf(focal * camera_points[:, :2] / camera_points[:, 2:], X)
        success_count += any(
            np.allclose(P, pose, atol=1e-5) and np.isclose(f, focal) for P, f in solutions
        )
    assert success_count >= 95


@pytest.mark.parametrize("noise", [0, 0.5])
def test_fit_absolute_pose_rejects_focal_length_from_frontoparallel_plane(noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, IMAGE_SIZE, (200, 2))
    fit = fr.fit_absolute_pose(
        rng.normal(x, noise) - 0.5, 5 * unproject_pixels(x), image_size=IMAGE_SIZE
    )
    assert not fit
    assert fit.camera is None
    assert not fit.inliers.any()
    assert not fr.fit_instances(
        fr.fit_absolute_pose,
        rng.normal(x, noise) - 0.5,
        5 * unproject_pixels(x),
        image_size=IMAGE_SIZE,
    )


def test_fit_absolute_pose_without_camera_rejects_random_matches():
    scene = generate_camera_problem("absolute_pose", 300, 0)
    assert (
        fr.fit_absolute_pose(scene["x"], scene["X"], image_size=IMAGE_SIZE).status == "no_consensus"
    )


def test_fit_absolute_pose_requires_either_camera_or_image_size():
    x, X = np.zeros((9, 2)), np.zeros((9, 3))
    for arguments in ({}, {"camera": K, "image_size": IMAGE_SIZE}, {"image_size": (0, 4)}):
        with pytest.raises((TypeError, ValueError), match="image_size"):
            fr.fit_absolute_pose(x, X, **arguments)


@pytest.mark.parametrize(
    ("task", "camera"),
    [
        ("absolute", K),
        ("absolute", FISHEYE),
        ("absolute", None),
        ("relative", K),
        ("relative", FISHEYE),
    ],
)
def test_covariance_matches_empirical_pose_errors(task, camera):
    rng = np.random.default_rng(0)
    X, R, t = (
        rng.uniform([-3, -2, 4], [3, 2, 9], (150, 3)),
        make_rotation([0.1, -0.2, 0.3]),
        [0.8, 0, 0.6],
    )
    true_camera = camera if camera is FISHEYE else fr.Camera(K)
    mahalanobis_squared = []
    for _ in range(100):
        x1, x2 = rng.normal([true_camera.project(X), true_camera.project(X @ R.T + t)], 0.7)
        if task == "relative":
            fit = fr.fit_essential(x1, x2, camera, camera, covariance=True)
        elif camera is None:
            fit = fr.fit_absolute_pose(x2 - 0.5, X, image_size=IMAGE_SIZE, covariance=True)
        else:
            fit = fr.fit_absolute_pose(x2, X, camera, covariance=True)
        correction = R @ fit.R.T
        error = np.append(Rotation.from_matrix(correction).as_rotvec(), t - correction @ fit.t)
        mahalanobis_squared.append(error @ np.linalg.pinv(fit.covariance, 1e-10) @ error)
    degrees_of_freedom = 5 if task == "relative" else 6
    assert np.linalg.matrix_rank(fit.covariance, 1e-15) == degrees_of_freedom
    assert np.mean(mahalanobis_squared) == pytest.approx(degrees_of_freedom, rel=0.25)


def test_covariance_supports_matches_and_is_infinite_for_minimal_sample():
    scene = generate_camera_problem("absolute_pose", 50, 0.8, 0.5)
    x, X = scene["x"], scene["X"]
    pairs = np.column_stack([np.arange(50), np.arange(50)[::-1]])
    direct = fr.fit_absolute_pose(x, X, K, covariance=True)
    indexed = fr.fit_absolute_pose(x, X[::-1], K, covariance=True, matches=pairs)
    np.testing.assert_allclose(indexed.covariance, direct.covariance)
    assert fr.fit_absolute_pose(x, X, K).covariance is None
    minimal = fr.fit_absolute_pose(x[:3], X[:3], K, covariance=True, max_false_alarms=math.inf)
    assert np.isinf(minimal.covariance).all()
