"""The least-squares solvers, compared with NumPy's and scikit-image's decompositions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage.transform import estimate_transform

from benches.geometry.problems import generate_camera_problem, make_rotation, unproject_pixels
from fastransac import solvers

MAP_ORIGIN = np.array([400_000, 5_700_000, 300])
# The QR factorization takes blocks of 64 points.
POINT_COUNTS = [5, 64, 65, 1000]


def generate_cloud(point_count, dimensions, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(point_count, dimensions)) @ rng.normal(size=(dimensions, dimensions))


@pytest.mark.parametrize("point_count", POINT_COUNTS)
def test_line_and_plane_least_squares_match_principal_axes(point_count):
    points = generate_cloud(point_count, 3) + MAP_ORIGIN
    axes = np.linalg.svd(points - points.mean(0), full_matrices=False)[2]
    center, direction = solvers.line_least_squares(points)
    plane = solvers.plane_least_squares(points)
    assert_allclose(center, points.mean(0), rtol=1e-13)
    assert_allclose(np.abs([direction @ axes[0], plane[:3] @ axes[2]]), 1, atol=1e-12)
    assert plane[3] == pytest.approx(-plane[:3] @ center)


@pytest.mark.parametrize("point_count", POINT_COUNTS)
@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("kind", ["rigid", "similarity", "affine"])
def test_transform_least_squares_match_numpy_and_scikit_image(kind, dimensions, point_count):
    x1, x2 = generate_cloud(point_count, dimensions), generate_cloud(point_count, dimensions, 1) + 5
    actual = getattr(solvers, f"{kind}_least_squares")(x1, x2)
    if kind == "affine":
        expected = np.linalg.lstsq(np.column_stack([x1, np.ones(point_count)]), x2, rcond=None)[0].T
    else:
        expected = estimate_transform(kind.replace("rigid", "euclidean"), x1, x2).params[:-1]
    assert_allclose(actual, [*expected, np.eye(dimensions + 1)[-1]], atol=1e-9)


def test_circle_and_sphere_least_squares_recover_small_patch_far_from_origin():
    angles = np.linspace(0, 0.05, 100)
    arc = 30 * np.column_stack([np.cos(angles), np.sin(angles)]) + MAP_ORIGIN[:2]
    assert_allclose(solvers.circle_least_squares(arc), [*MAP_ORIGIN[:2], 30], rtol=0, atol=1e-4)
    directions = generate_cloud(100, 3) + np.array([0, 0, 20])
    cap = 30 * directions / np.linalg.norm(directions, axis=1, keepdims=True) + MAP_ORIGIN
    assert_allclose(solvers.sphere_least_squares(cap), [*MAP_ORIGIN, 30], rtol=0, atol=1e-4)


@pytest.mark.parametrize("point_count", [8, *POINT_COUNTS[1:]])
def test_linear_solvers_recover_exact_matrix_from_noise_free_matches(point_count):
    two_view, planar = (
        generate_camera_problem("essential", point_count, 1, 0),
        generate_camera_problem("homography", point_count, 1, 0),
    )
    E = solvers.essential_8point(
        unproject_pixels(two_view["x1"])[:, :2], unproject_pixels(two_view["x2"])[:, :2]
    )
    expected = np.cross(np.eye(3), two_view["t"]) @ two_view["R"] / np.linalg.norm(two_view["t"])
    assert_allclose(E * np.sign(np.vdot(E, expected)), expected, atol=1e-9)
    assert_allclose(solvers.homography_dlt(planar["x1"], planar["x2"]), planar["H"], atol=1e-9)
    assert solvers.fundamental_8point(planar["x1"], planar["x2"]) is None


@pytest.mark.parametrize("offset", [0.1, MAP_ORIGIN / 3])
def test_least_squares_solvers_return_none_for_rank_deficient_points(offset):
    identical = np.zeros((5000, 3)) + offset
    line = identical + generate_cloud(5000, 1) * [1, 2, 3]
    plane = identical + generate_cloud(5000, 2) @ generate_cloud(2, 3)
    assert solvers.line_least_squares(identical) is None
    assert solvers.plane_least_squares(line) is None
    assert solvers.circle_least_squares(line[:, :2]) is None
    assert solvers.rigid_least_squares(line, plane) is None
    assert solvers.sphere_least_squares(plane) is None
    assert solvers.affine_least_squares(plane, plane) is None
    assert_allclose(solvers.rigid_least_squares(plane, plane)[:3, :3], np.eye(3), atol=1e-9)


@pytest.mark.parametrize("baseline", [1, 0.3, 0.03])
@pytest.mark.parametrize("is_forward", [False, True])
def test_essential_5point_recovers_exact_matrix_at_short_and_forward_baselines(
    baseline, is_forward
):
    rng, errors = np.random.default_rng(0), []
    for _ in range(300):
        X = rng.uniform([-0.6, -0.6, 1], [0.6, 0.6, 1], (5, 3)) * rng.uniform(3, 9, (5, 1))
        R = make_rotation(rng.normal(0, 0.15, 3))
        t = np.array([0.0, 0, 1]) if is_forward else rng.normal(size=3)
        t /= np.linalg.norm(t)
        expected = np.cross(np.eye(3), t) @ R
        solutions = solvers.essential_5point(X, X @ R.T + baseline * t)
        distances = [np.linalg.norm(E - sign * expected) for E in solutions for sign in (1, -1)]
        errors.append(min(distances, default=np.inf))
    assert np.mean(np.less(errors, 1e-6)) >= 0.98


@pytest.mark.parametrize("seed", range(5))
def test_fundamental_7point_solves_sample_that_starts_with_collinear_points(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform([-2, -2, 4], [2, 2, 9], (20, 3))
    X[2] = (X[0] + X[1]) / 2
    Y = X @ make_rotation(rng.normal(0, 0.1, 3)).T + rng.normal(size=3)
    x1, x2 = X / X[:, 2:], Y / Y[:, 2:]
    solutions = solvers.fundamental_7point(x1[:7, :2], x2[:7, :2])
    errors = [np.abs(np.sum(x2 @ F * x1, axis=1)).max() / np.linalg.norm(F) for F in solutions]
    assert min(errors) < 1e-8
