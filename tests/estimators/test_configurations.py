"""A `Fit` reports what the data determines: configuration, poses, parallax and uncertainty."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

import fastransac as fr
from benches.geometry.accuracy import arccos_degrees, compute_rotation_error, transform_points
from benches.geometry.problems import (
    IMAGE_SIZE,
    K,
    make_rotation,
    project_points,
    unproject_pixels,
)
from benches.scenarios import classify_fit
from benches.scenarios import generate_problem as generate_scenario

from .synthetic import fit_problem, generate_problem

SEEDS = range(20)
MIN_SUCCESS_RATE = 0.85
CALIBRATED_ESTIMATORS = [fr.fit_essential, fr.fit_two_view]
MARKER_CORNERS = 0.04 * np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
TARGET_GRID = 0.02 * np.array([[x, y, 0] for x in range(-2, 3) for y in range(-2, 3)])


class Views(NamedTuple):
    x1: np.ndarray
    x2: np.ndarray
    R: np.ndarray
    direction: np.ndarray
    parallax_degrees: float


def generate_views(seed, baseline, rotation_std_dev=0.05, is_planar=False):
    """250 matches at depths of about 4 to 10, with 0.5 px of noise and 20% outliers."""
    rng = np.random.default_rng(seed)
    R = Rotation.from_rotvec(rng.normal(0, rotation_std_dev, 3)).as_matrix()
    direction = rng.normal(size=3)
    direction /= np.linalg.norm(direction)
    x1 = rng.uniform(0, IMAGE_SIZE, (250, 2))
    rays = unproject_pixels(x1)
    depths = 6 / (rays @ [0.3, -0.2, 1]) if is_planar else rng.uniform(4, 10, 250)
    rotated = depths[:, None] * rays @ R.T
    moved = rotated + baseline * direction
    x2 = project_points(moved)
    x2[200:] = rng.uniform(0, IMAGE_SIZE, (50, 2))
    angles = np.arctan2(np.linalg.norm(np.cross(rotated, moved), axis=1), np.vecdot(rotated, moved))
    return Views(*rng.normal([x1, x2], 0.5), R, direction, np.degrees(np.median(angles[:200])))


def is_true_pose(pose, views):
    R, t = pose
    return compute_rotation_error(R, views.R) < 1 and arccos_degrees(t @ views.direction) < 10


def generate_target_view(seed, points, distance, noise):
    """The pixels and rotation of planar `points`, tilted by 30° about a random in-plane axis."""
    rng = np.random.default_rng(seed)
    azimuth = rng.uniform(0, 2 * np.pi)
    R = make_rotation(np.radians(30) * np.array([np.cos(azimuth), np.sin(azimuth), 0]))
    t = distance * np.array([*rng.uniform(-0.1, 0.1, 2), 1])
    return rng.normal(project_points(points @ R.T + t), noise), R


@pytest.mark.parametrize("estimator", CALIBRATED_ESTIMATORS)
def test_relative_pose_of_identical_points_is_identity_with_zero_translation(estimator):
    for seed in SEEDS:
        x = np.random.default_rng(seed).uniform(0, IMAGE_SIZE, (100, 2))
        fit = estimator(x, x, K, K)
        assert fit.configuration == "rotation"
        assert fit.inliers.all()
        np.testing.assert_array_equal(fit.t, 0)
        np.testing.assert_allclose(fit.R, np.eye(3), atol=1e-6)


@pytest.mark.parametrize("is_rounded", [False, True], ids=["subpixel", "integer"])
@pytest.mark.parametrize("rotation_std_dev", [0, 0.1], ids=["static", "rotating"])
@pytest.mark.parametrize("estimator", CALIBRATED_ESTIMATORS)
def test_relative_pose_without_baseline_has_zero_translation(
    estimator, rotation_std_dev, is_rounded
):
    successes = []
    for seed in SEEDS:
        views = generate_views(seed, 0, rotation_std_dev)
        fit = estimator(*(x.round() if is_rounded else x for x in (views.x1, views.x2)), K, K)
        successes.append(
            fit.configuration == "rotation"
            and not fit.t.any()
            and compute_rotation_error(fit.R, views.R) < 0.05
            and fit.inliers[:200].mean() > 0.95
        )
    assert np.mean(successes) >= MIN_SUCCESS_RATE


@pytest.mark.parametrize("estimator", CALIBRATED_ESTIMATORS)
def test_relative_pose_with_short_baseline_is_general(estimator):
    successes = []
    for seed in SEEDS:
        views = generate_views(seed, 0.12)
        fit = estimator(views.x1, views.x2, K, K)
        successes.append(fit.configuration == "general" and is_true_pose(fit.poses[0], views))
    assert np.mean(successes) >= MIN_SUCCESS_RATE


@pytest.mark.parametrize("estimator", CALIBRATED_ESTIMATORS)
def test_relative_poses_of_planar_scene_include_true_pose(estimator):
    successes, pose_counts = [], set()
    for seed in SEEDS:
        views = generate_views(seed, 1, is_planar=True)
        fit = estimator(views.x1, views.x2, K, K)
        pose_counts.add(len(fit.poses))
        has_true_pose = any(is_true_pose(pose, views) for pose in fit.poses)
        successes.append(fit.configuration == "planar" and has_true_pose)
    assert np.mean(successes) >= MIN_SUCCESS_RATE
    assert pose_counts == {1, 2}


@pytest.mark.parametrize(("expected", "baseline"), [("general", 1), ("planar", 1), ("rotation", 0)])
def test_fit_fundamental_reports_configuration_without_pose(expected, baseline):
    successes = []
    for seed in SEEDS:
        views = generate_views(seed, baseline, is_planar=expected == "planar")
        fit = fr.fit_fundamental(views.x1, views.x2)
        assert (fit.kind, fit.poses, fit.parallax_degrees) == ("fundamental", (), None)
        successes.append(fit.configuration == expected)
    assert np.mean(successes) >= MIN_SUCCESS_RATE


@pytest.mark.parametrize("baseline", [0.3, 1.5])
def test_parallax_degrees_equals_median_triangulation_angle(baseline):
    ratios = []
    for seed in SEEDS:
        views = generate_views(seed, baseline)
        fit = fr.fit_essential(views.x1, views.x2, K, K)
        ratios.append(fit.parallax_degrees / views.parallax_degrees)
    assert np.mean(np.isclose(ratios, 1, atol=0.1)) >= MIN_SUCCESS_RATE


@pytest.mark.parametrize(("distance", "expected_pose_count"), [(0.3, 1), (3, 2)])
def test_fit_absolute_pose_lists_flipped_pose_only_for_distant_target(
    distance, expected_pose_count
):
    successes = []
    for seed in SEEDS:
        x, expected = generate_target_view(seed, TARGET_GRID, distance, 0.4)
        fit = fr.fit_absolute_pose(x, TARGET_GRID, K)
        errors = [compute_rotation_error(R, expected) for R, _ in fit.poses]
        successes.append(len(errors) == expected_pose_count and min(errors) < 10)
    assert np.mean(successes) >= MIN_SUCCESS_RATE


@pytest.mark.parametrize("distance", [0.4, 1])
def test_fit_absolute_pose_lists_true_pose_of_four_corner_marker(distance):
    successes = []
    for seed in SEEDS:
        x, expected = generate_target_view(seed, MARKER_CORNERS, distance, 0.3)
        fit = fr.fit_absolute_pose(x, MARKER_CORNERS, K)
        successes.append(any(compute_rotation_error(R, expected) < 5 for R, _ in fit.poses))
    assert np.mean(successes) >= MIN_SUCCESS_RATE


@pytest.mark.parametrize("point_count", [6, 100])
def test_fit_homography_recovers_exact_mirrored_map_by_default(point_count):
    expected = np.array([[0.25, 0.02, 3000], [0.02, -0.25, 8000], [0, 0, 1]])
    for seed in SEEDS:
        pixels = np.random.default_rng(seed).uniform(0, IMAGE_SIZE, (point_count, 2))
        map_points = transform_points(expected, pixels)
        fit = fr.fit_homography(pixels, map_points)
        assert fit.inliers.all()
        np.testing.assert_allclose(fit.model, expected, atol=1e-5)


@pytest.mark.parametrize("inlier_ratio", [0.6, 1])
@pytest.mark.parametrize("task", ["essential", "absolute_pose"])
def test_covariance_95_percent_ellipsoid_covers_true_pose(task, inlier_ratio):
    squared_distances = []
    for seed in range(200):
        problem = generate_problem(task, 150, inlier_ratio, 0.7, seed)
        fit = fit_problem(task, problem, covariance=True)
        correction = problem["R"] @ fit.R.T
        rotation_error = Rotation.from_matrix(correction).as_rotvec()
        error = np.append(rotation_error, problem["t"] - correction @ fit.t)
        squared_distances.append(error @ np.linalg.pinv(fit.covariance, 1e-10) @ error)
    quantile = chi2.ppf(0.95, 5 if task == "essential" else 6)
    assert 0.88 <= np.mean(np.less(squared_distances, quantile)) < 1


def test_covariance_of_pure_rotation_is_infinite_only_for_translation():
    x1, x2, *_ = generate_views(0, 0)
    variances = fr.fit_essential(x1, x2, K, K, covariance=True).covariance.diagonal()
    assert np.isinf(variances).tolist() == [False] * 3 + [True] * 3


RANDOM_X1, RANDOM_X2 = np.random.default_rng(0).uniform(0, IMAGE_SIZE, (2, 80, 2))


@pytest.mark.parametrize(
    ("x1", "x2", "options", "status", "expected_text"),
    [
        (RANDOM_X1[:4], RANDOM_X2[:4], {}, "too_few", "at least 5 finite correspondences"),
        (RANDOM_X1 * [1, 0], RANDOM_X2 * [1, 0], {}, "degenerate", "lie on a line"),
        (RANDOM_X1, RANDOM_X2, {}, "no_consensus", "of 80 data points, which chance can explain"),
        (RANDOM_X1, RANDOM_X2, {"max_iterations": 64}, "no_consensus", "(see max_iterations)"),
        (RANDOM_X1, RANDOM_X1, {"min_inliers": 81}, "no_consensus", "under min_inliers=81"),
    ],
    ids=["too_few", "collinear", "random", "max_iterations", "min_inliers"],
)
def test_fit_homography_reason_states_cause_of_failure(x1, x2, options, status, expected_text):
    fit = fr.fit_homography(x1, x2, **options)
    assert fit.status == status
    assert expected_text in fit.reason


@pytest.mark.parametrize(("baseline", "is_planar"), [(0, False), (1, True)])
def test_fit_two_view_fails_if_selected_model_has_too_few_inliers(baseline, is_planar):
    for seed in range(5):
        views = generate_views(seed, baseline, is_planar=is_planar)
        arguments = (views.x1, views.x2, K, K)
        epipolar_count = fr.fit_essential(*arguments, threshold=1).inliers.sum()
        # A 2-D residual has fewer inliers within one threshold than the epipolar distance has.
        fit = fr.fit_two_view(*arguments, threshold=1, min_inliers=epipolar_count - 3)
        assert fit.status == "no_consensus"


@pytest.mark.parametrize("point_count", [7, 8, 10])
def test_fit_essential_lists_true_pose_of_few_planar_points(point_count):
    successes = []
    for seed in SEEDS:
        views = generate_views(seed, baseline=1, is_planar=True)
        fit = fr.fit_essential(views.x1[:point_count], views.x2[:point_count], K, K)
        errors = [arccos_degrees(t @ views.direction) for _, t in fit.poses]
        successes.append(fit.configuration == "planar" and min(errors) < 20)
    assert np.mean(successes) >= MIN_SUCCESS_RATE


@pytest.mark.parametrize("object_size", [0.04, 0.1])
def test_fit_essential_finds_translation_from_compact_object_before_distant_scene(object_size):
    camera, t, right_count = fr.Camera(K), np.array([0.1, 0.02, 0]), 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        distant = 5000 * rng.uniform([-0.6, -0.45, 1], [0.6, 0.45, 1], (200, 3))
        near = rng.uniform([-object_size] * 2 + [1.5], [object_size] * 2 + [2.5], (60, 3))
        X = np.vstack([distant, near])
        fit = fr.fit_essential(*rng.normal([camera.project(X), camera.project(X + t)], 0.3), K, K)
        right_count += any(direction @ t > 0.85 * np.linalg.norm(t) for _, direction in fit.poses)
    assert right_count >= 17


def test_fit_rotation_raises_for_transposed_image_size():
    x = np.random.default_rng(0).uniform(0, [640, 480], (100, 2))
    with pytest.raises(ValueError, match=r"image_size is \(width, height\)"):
        fr.fit_rotation(x, x + 5, None, None, image_size=(480, 640))


def test_fit_cylinder_ignores_normals_that_are_all_nan():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 200)
    points = rng.normal(
        np.column_stack([np.cos(angles), np.sin(angles), 3 * rng.random(200)]), 0.01
    )
    fit = fr.fit_cylinder(points, np.full_like(points, np.nan))
    assert fit.model[6] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("task", ["essential", "fundamental"])
@pytest.mark.parametrize("static_count", [40, 90])
def test_epipolar_estimators_ignore_static_watermark(task, static_count):
    outcomes = []
    for seed in range(20):
        problem, rng = generate_scenario(f"{task}/base", seed), np.random.default_rng(seed)
        rows = np.flatnonzero(~problem.inliers)[:static_count]
        watermark = rng.uniform([700, 700], [1000, 740], (static_count, 2))
        for points in problem.arguments[:2]:
            points[rows] = rng.normal(watermark, 0.1)
        outcomes.append(classify_fit(problem, problem.estimate()))
    assert outcomes.count("right") >= 17


def test_fit_essential_of_static_camera_ignores_small_moving_object():
    problem = generate_scenario("essential/size=300,inlier_ratio=1", 0)
    x1, x2, *cameras = problem.arguments
    is_static = x1[:, 0] > 250
    x2[is_static] = np.random.default_rng(0).normal(x1[is_static])
    assert fr.fit_essential(x1, x2, *cameras).inliers[is_static].mean() > 0.9


def test_fit_two_view_finds_parallax_among_outliers_in_small_window():
    kinds = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x1 = rng.random((1000, 2)) * IMAGE_SIZE
        depths = np.where(np.arange(1000) < 200, rng.uniform(3, 4.5, 1000), 6)
        x2 = project_points(unproject_pixels(x1) * depths[:, None] + [0.08, 0.06, 0])
        x2[700:] += rng.uniform(-15, 15, (300, 2))
        kinds.append(fr.fit_two_view(*rng.normal([x1, x2], 0.5), K, K).kind)
    assert kinds.count("general") >= 18


def test_fit_essential_finds_short_translation_among_outliers_near_true_position():
    configurations = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x1 = rng.random((300, 2)) * IMAGE_SIZE
        depths = np.where(rng.random(300) < 0.35, rng.uniform(3, 10, 300), 2000)
        x2 = project_points(unproject_pixels(x1) * depths[:, None] + [0.045, 0.01, 0.01])
        x2[210:] += rng.uniform(-6, 6, (90, 2))
        configurations.append(fr.fit_essential(x1, rng.normal(x2, 0.5), K, K).configuration)
    assert configurations.count("rotation") <= 2


def test_fit_essential_keeps_static_majority_in_small_part_of_view():
    for seed in range(20):
        problem = generate_scenario("essential/size=400,inlier_ratio=1", seed)
        (x1, x2, *cameras), rng = problem.arguments, np.random.default_rng(seed)
        x1[:300] = rng.uniform(50, 300, (300, 2))
        x2[:300] = rng.normal(x1[:300], 0.3)
        assert fr.fit_essential(x1, x2, *cameras).inliers[:300].mean() > 0.8


def test_fit_two_view_keeps_precise_epipolar_model_of_few_points():
    cell = "two_view/size=10,inlier_ratio=1,noise=gaussian_0.05,geometry=short_baseline"
    kinds = [generate_scenario(cell, seed).estimate().kind for seed in range(30)]
    assert kinds.count("general") >= 29
