import math

import numpy as np
import pytest

import fastransac as fr
from benches.geometry.accuracy import AUC_LIMITS, transform_points
from benches.geometry.problems import IMAGE_SIZE, K, unproject_pixels

from .synthetic import (
    SAMPLE_SIZES,
    TASKS,
    assert_bitwise_equal,
    compute_fit_error,
    fit_problem,
    generate_problem,
    get_task_arguments,
)

parametrize_tasks = pytest.mark.parametrize("task", ["line", *TASKS])
parametrize_two_view_tasks = pytest.mark.parametrize("task", TASKS[:3])


def make_two_view_problem(x1, x2):
    return {"x1": x1, "x2": x2, "K1": K, "K2": K}


@parametrize_tasks
@pytest.mark.parametrize("point_count", [12, 50, 300, 5000])
def test_estimators_reject_uniform_random_points(task, point_count):
    for seed in range(8):
        fit = fit_problem(task, generate_problem(task, point_count, 0, seed=seed))
        assert fit.status == "no_consensus"
        assert fit.model is None
        assert np.isinf(fit.residuals).all()
        assert not fit.inliers.any()
        assert fit.reason


@parametrize_two_view_tasks
@pytest.mark.parametrize("cluster_std_dev", [0, 1, 3])
def test_two_view_estimators_reject_clustered_outliers(task, cluster_std_dev):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        centers = rng.uniform(0, IMAGE_SIZE, (2, 40, 1, 2))
        x1, x2 = (centers + rng.normal(0, cluster_std_dev, (40, 8, 2))).reshape(2, -1, 2)
        assert not fit_problem(
            task, make_two_view_problem(x1, x2 + rng.normal(0, cluster_std_dev / 5, x2.shape))
        )


@parametrize_two_view_tasks
def test_two_view_estimators_reject_outliers_with_shared_or_concentrated_points(task):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x1, x2 = rng.uniform(0, IMAGE_SIZE, (2, 400, 2))
        assert not fit_problem(task, make_two_view_problem(x1, x2[rng.integers(0, 12, 400)]))
        x1[:250], x2[:250] = rng.normal([300, 500], 30, (2, 250, 2))
        assert not fit_problem(task, make_two_view_problem(x1, x2))


@pytest.mark.parametrize("jitter", [0, 0.3])
def test_fit_homography_ignores_many_to_one_outliers(jitter):
    for seed in range(20):
        problem = generate_problem("homography", 100, 0.2, 0.3, seed)
        outliers = np.flatnonzero(~problem["inliers"])[:40]
        problem["x2"][outliers] = np.random.default_rng(seed).normal([400, 300], jitter, (40, 2))
        assert compute_fit_error("homography", fit_problem("homography", problem), problem) < 2


def test_fit_homography_finds_reflection_unless_forbidden():
    x1 = np.random.default_rng(0).uniform(0, 640, (100, 2))
    x2 = [640, 0] + x1 * [-1, 1]
    assert not fr.fit_homography(x1, x2, allow_mirror=False)
    assert fr.fit_homography(x1, x2).inliers.all()
    assert fr.fit_homography(x1, x2, allow_mirror=True).inliers.all()


@parametrize_tasks
def test_estimators_accept_minimal_sample_only_without_nfa_test(task):
    for seed in range(10):
        problem = generate_problem(task, SAMPLE_SIZES[task], seed=seed)
        assert fit_problem(task, problem).status == "too_few"
        assert fit_problem(task, problem, max_false_alarms=math.inf).residuals.max() < 1e-6
    assert fit_problem(task, generate_problem(task, 1)).status == "too_few"


@parametrize_tasks
def test_estimators_accept_sample_size_plus_four_inliers(task):
    for seed in range(40):
        assert fit_problem(task, generate_problem(task, SAMPLE_SIZES[task] + 4, 1, 0.1, seed)), seed


@parametrize_tasks
def test_estimators_keep_all_of_20_outlier_free_points(task):
    fits = [fit_problem(task, generate_problem(task, 20, 1, 0.5, seed)) for seed in range(50)]
    assert sum(fit.inliers.all() for fit in fits) >= 47


@pytest.mark.parametrize("task", TASKS)
def test_estimators_recover_model_with_reversed_scores(task):
    for seed in range(8):
        problem = generate_problem(task, 500, 0.35, 0.3, seed)
        reversed_scores = -problem["scores"] - 10 * problem["inliers"]
        assert (
            compute_fit_error(task, fit_problem(task, problem, scores=reversed_scores), problem)
            < AUC_LIMITS[task] / 4
        )


@parametrize_tasks
def test_estimators_report_identical_points_as_degenerate(task):
    problem = generate_problem(task, 50)
    for name in {"points", "x1", "x2", "x", "X"} & set(problem):
        problem[name][:] = problem[name][0]
    assert fit_problem(task, problem).status == "degenerate"


@parametrize_two_view_tasks
@pytest.mark.parametrize("noise", [0, 0.3])
def test_two_view_estimators_report_collinear_points_as_degenerate(task, noise):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        positions = rng.uniform(0, 500, (60, 1))
        x1, x2 = (
            positions * direction + rng.normal(50, noise, (60, 2))
            for direction in ([1, 0.5], [0.9, 0.7])
        )
        assert fit_problem(task, make_two_view_problem(x1, x2)).status == "degenerate"


@pytest.mark.parametrize("threshold", ["auto", 0.01])
def test_fit_homography_keeps_precision_far_from_origin(threshold):
    problem, origin = generate_problem("homography", 1500), [400_000, 5_700_000]
    x1, x2 = problem["x1"] + origin, problem["x2"] + origin
    fit = fr.fit_homography(x1, x2, threshold=threshold)
    assert fit.inliers.all()
    np.testing.assert_allclose(fit.transform(x1), x2, atol=1e-3, rtol=0)


def test_fit_homography_recovers_matrix_with_zero_last_entry():
    H = np.array([[1, 0, -50], [0, 1, -30], [0.001, 0.002, 0]])
    x1 = np.random.default_rng(0).uniform(100, 600, (80, 2))
    fit = fr.fit_homography(x1, transform_points(H, x1))
    np.testing.assert_allclose(fit.model, H / np.linalg.norm(H), atol=1e-9)


def test_fit_line_recovers_vertical_and_3d_lines():
    assert fr.fit_line(np.column_stack([np.full(30, 7.0), np.arange(30)])).inliers.all()
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (300, 3))
    points[:60] = points[:60, :1] * [0.6, 0, 0.8] + rng.normal(0, 0.003, (60, 3))
    fit = fr.fit_line(points)
    np.testing.assert_allclose(fit.model[1], [0.6, 0, 0.8], atol=3e-3)
    assert fit.inliers[:60].all()


def test_fit_essential_keeps_distant_points_as_inliers():
    for seed in range(10):
        problem = generate_problem("essential", 500, 0.7, 0.2, seed, depths=(80, 180))
        fit = fit_problem("essential", problem)
        assert compute_fit_error("essential", fit, problem) < 4
        assert fit.inliers[problem["inliers"]].mean() > 0.98


@pytest.mark.parametrize("task", ["fundamental", "essential"])
def test_epipolar_estimators_recover_pose_with_dominant_plane(task):
    for seed in range(20):
        problem = generate_problem(task, 600, 0.6, 0.3, seed, planar_fraction=0.9)
        fit = fit_problem(task, problem)
        assert fit.inliers[problem["inliers"]].mean() > 0.98, seed
        assert compute_fit_error(task, fit, problem) < 2


def test_fit_absolute_pose_rejects_points_behind_camera():
    problem = generate_problem("absolute_pose", 100, 1, 0.2)
    center = -problem["R"].T @ problem["t"]
    problem["X"][:40] = 2 * center - problem["X"][:40]
    fit = fit_problem("absolute_pose", problem)
    assert np.isinf(fit.residuals[:40]).all()
    assert fit.inliers[40:].all()


@pytest.mark.parametrize("task", ["line", "homography", "absolute_pose"])
def test_estimators_recover_model_at_10_percent_inliers(task):
    for seed in range(20):
        problem = generate_problem(task, 500, 0.1, 0.5, seed)
        assert compute_fit_error(task, fit_problem(task, problem), problem) < 1, seed


def test_epipolar_matrices_satisfy_algebraic_constraints():
    problem = generate_problem("essential", 200, 0.6, 1)
    essential, fundamental = fit_problem("essential", problem), fit_problem("fundamental", problem)
    np.testing.assert_allclose(np.linalg.svd(essential.model)[1], [1, 1, 0], atol=1e-12)
    np.testing.assert_allclose(essential.R @ essential.R.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(
        np.cross(np.eye(3), essential.t) @ essential.R, essential.model, atol=1e-12
    )
    assert np.linalg.svd(fundamental.model)[1][2] < 1e-14


def make_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


ARRAY_CONVERSIONS = {
    "int32": lambda array: array.astype(np.int32),
    "float16": lambda array: array.astype(np.float16),
    "big-endian": lambda array: array.astype(">f8"),
    "read-only": make_read_only,
    "strided": lambda array: np.repeat(array, 2, axis=0)[::2],
    "fortran": np.asfortranarray,
    "opencv": lambda array: array[:, None].astype(np.float32),
    "list": lambda array: array.tolist(),
    "unaligned": lambda array: np.frombuffer(b"x" + array.tobytes(), offset=1).reshape(array.shape),
}


@pytest.mark.parametrize("convert", ARRAY_CONVERSIONS.values(), ids=ARRAY_CONVERSIONS)
def test_fit_homography_is_independent_of_array_dtype_and_layout(convert):
    x1, x2 = (
        x.round() for x in get_task_arguments("homography", generate_problem("homography", 80, 0.7))
    )
    assert_bitwise_equal(fr.fit_homography(convert(x1), convert(x2)), fr.fit_homography(x1, x2))


@parametrize_tasks
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_estimators_ignore_non_finite_points(task, value):
    problem = generate_problem(task, 120, 0.7, 0.5)
    estimator, clean = getattr(fr, f"fit_{task}"), get_task_arguments(task, problem)
    insert_indices = np.arange(0, 120, 3)
    corrupted = [np.insert(a, insert_indices, 1.0, axis=0) if len(a) == 120 else a for a in clean]
    inserted_indices = insert_indices + np.arange(len(insert_indices))
    corrupted[0][inserted_indices, 1] = value
    fit, expected = estimator(*corrupted), estimator(*clean)
    assert np.isinf(fit.residuals[inserted_indices]).all()
    np.testing.assert_array_equal(np.delete(fit.residuals, inserted_indices), expected.residuals)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("window_radius", [30, 100])
def test_estimators_reject_outliers_near_true_position(task, window_radius):
    for seed in range(5):
        problem, rng = generate_problem(task, 500, 1, 0.5, seed), np.random.default_rng(seed + 100)
        problem["x" if "x" in problem else "x2"][200:] += rng.uniform(
            -window_radius, window_radius, (300, 2)
        )
        fit = fit_problem(task, problem)
        assert fit.inliers[:200].mean() > 0.95
        assert fit.threshold < 4


@pytest.mark.parametrize("task", TASKS)
def test_estimators_keep_inliers_with_zero_padding(task):
    for seed in range(5):
        problem = generate_problem(task, 300, 0.5, 0.5, seed)
        for name in problem.keys() & {"x1", "x2", "x", "X"}:
            problem[name] = np.pad(problem[name], ((0, 900), (0, 0)))
        assert fit_problem(task, problem).inliers[:300][problem["inliers"]].mean() > 0.95


@pytest.mark.parametrize("task", TASKS)
def test_estimators_keep_inliers_with_distant_sentinels(task):
    for seed in range(5):
        problem = generate_problem(task, 300, 0.7, 0.5, seed)
        problem["x" if "x" in problem else "x2"][~problem["inliers"]] += 1e10
        assert fit_problem(task, problem).inliers[problem["inliers"]].mean() > 0.95


def test_fit_absolute_pose_recovers_pose_with_distant_world_outliers():
    for seed in range(10):
        problem = generate_problem("absolute_pose", 300, 0.3, 0.5, seed)
        outliers = ~problem["inliers"]
        problem["X"][outliers] = np.random.default_rng(seed).uniform(
            -5000, 5000, (outliers.sum(), 3)
        )
        assert (
            compute_fit_error("absolute_pose", fit_problem("absolute_pose", problem), problem) < 0.3
        )


@pytest.mark.parametrize("point_count", [100, 3000])
def test_fit_line_rejects_uniform_integer_grid_points(point_count):
    for seed in range(10):
        points = np.random.default_rng(seed).integers(0, 50, (point_count, 2))
        assert fr.fit_line(points).status == "no_consensus"
    points[:100] = np.arange(100)[:, None] * [1, 2]
    assert fr.fit_line(points[:200]).inliers[:100].all()


def test_fit_homography_ignores_outliers_of_extreme_magnitude():
    problem = generate_problem("homography", 200, 0.7, 0.5)
    problem["x1"][np.flatnonzero(~problem["inliers"])[:5]] *= [
        [1e9],
        [1e20],
        [1e40],
        [1e300],
        [-1e9],
    ]
    assert compute_fit_error("homography", fit_problem("homography", problem), problem) < 0.3


@pytest.mark.parametrize("threshold", ["auto", 3])
def test_fit_absolute_pose_keeps_few_near_points_among_distant_ones(threshold):
    errors = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        pixels = rng.random((260, 2)) * IMAGE_SIZE
        depths = np.where(np.arange(260) < 20, rng.uniform(4, 10, 260), rng.uniform(500, 1500, 260))
        points = unproject_pixels(pixels) * depths[:, None]
        pixels[200:] = rng.random((60, 2)) * IMAGE_SIZE
        fit = fr.fit_absolute_pose(rng.normal(pixels, 0.7), points, K, threshold=threshold)
        errors.append(np.linalg.norm(fit.t))
    assert np.quantile(errors, 0.95) < 0.03


@pytest.mark.parametrize("model", ["fundamental", "essential"])
def test_epipolar_estimators_reject_wide_clusters_at_given_threshold(model):
    accepted_count, cameras = 0, (K, K) if model == "essential" else ()
    for seed in range(60):
        rng = np.random.default_rng(seed)
        centers = rng.random((2, 6, 2)) * IMAGE_SIZE
        x1, x2 = rng.normal(centers[:, rng.integers(6, size=150)], 12)
        accepted_count += bool(getattr(fr, f"fit_{model}")(x1, x2, *cameras, threshold=1.5))
    assert accepted_count <= 2


def test_fit_absolute_pose_ignores_many_matches_near_one_pixel():
    success_count = 0
    for seed in range(40):
        problem, rng = (
            generate_problem("absolute_pose", 260, 1, 0.7, seed),
            np.random.default_rng(seed),
        )
        problem["x"][80:140] = rng.random((60, 2)) * IMAGE_SIZE
        problem["x"][140:] = rng.normal(rng.random(2) * IMAGE_SIZE, 1, (120, 2))
        success_count += (
            compute_fit_error("absolute_pose", fit_problem("absolute_pose", problem), problem) < 1
        )
    assert success_count >= 34
