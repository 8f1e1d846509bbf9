"""The default noise estimate and significance test, on outliers that are not uniform."""

import numpy as np
import pytest

import fastransac as fr
from benches.geometry.problems import IMAGE_SIZE, K
from benches.scenarios.evaluation import evaluate_cell

from .synthetic import TASKS, compute_fit_error, fit_problem, generate_problem

SEEDS = range(20)
# In pixels for a homography, and in degrees for a pose.
MAX_ERRORS = {"homography": 1, "fundamental": 5, "essential": 3, "absolute_pose": 1}


def get_observed_pixels(problem):
    return problem["x" if "x" in problem else "x2"]


def is_accurate(task, fit, problem):
    """Whether the model is right, with a threshold at the scale of subpixel noise."""
    return compute_fit_error(task, fit, problem) < MAX_ERRORS[task] and fit.threshold < 4


@pytest.mark.parametrize(
    ("task", "inlier_count"),
    [("homography", 60), ("absolute_pose", 60), ("essential", 120), ("fundamental", 150)],
)
def test_estimators_recover_model_with_outliers_in_tracker_window(task, inlier_count):
    successes = []
    for seed in SEEDS:
        problem, rng = generate_problem(task, 300, 1, 0.4, seed), np.random.default_rng([seed, 1])
        get_observed_pixels(problem)[inlier_count:] += rng.uniform(-32, 32, (300 - inlier_count, 2))
        successes.append(is_accurate(task, fit_problem(task, problem), problem))
    assert np.mean(successes) >= 0.85


@pytest.mark.parametrize("step", [8, 16])
@pytest.mark.parametrize("model", ["rigid", "similarity", "affine", "homography", "essential"])
def test_estimators_reject_random_lattice_matches(model, step):
    estimator, cameras = getattr(fr, f"fit_{model}"), (K, K) if model == "essential" else ()
    accepted_count = 0
    for seed in SEEDS:
        x1, x2 = step * np.random.default_rng(seed).integers(0, 32, (2, 150, 2))
        accepted_count += bool(estimator(x1, x2, *cameras))
    assert accepted_count <= 1


def test_fit_similarity_recovers_transform_from_matches_rounded_to_lattice():
    step, errors = 16, []
    linear = 1.1 * np.array([[0.96, -0.28], [0.28, 0.96]])
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        x1 = step * rng.integers(0, 32, (200, 2))
        expected = x1 @ linear.T + rng.uniform(-50, 50, 2)
        x2 = np.vstack([expected[:100], rng.uniform(expected.min(0), expected.max(0), (100, 2))])
        fit = fr.fit_similarity(x1, step * np.round(x2 / step))
        errors.append(np.abs(fit.transform(x1) - expected).max() if fit else np.inf)
    assert np.mean(np.less(errors, step / 4)) >= 0.85


@pytest.mark.parametrize("sentinel", [-1, 1e7])
@pytest.mark.parametrize("task", TASKS)
def test_estimators_recover_model_with_sentinel_rows(task, sentinel):
    successes = []
    for seed in SEEDS:
        problem = generate_problem(task, 300, 0.5, 0.4, seed)
        sentinel_indices = np.flatnonzero(~problem["inliers"])[:90]
        get_observed_pixels(problem)[sentinel_indices] = sentinel
        successes.append(is_accurate(task, fit_problem(task, problem), problem))
    assert np.mean(successes) >= 0.85


@pytest.mark.parametrize("sentinel", [-1, 1e7])
def test_fit_homography_rejects_random_matches_with_sentinel_rows(sentinel):
    accepted_count = 0
    for seed in SEEDS:
        x1, x2 = np.random.default_rng(seed).uniform(0, IMAGE_SIZE, (2, 200, 2))
        x2[:80] = sentinel
        accepted_count += bool(fr.fit_homography(x1, x2))
    assert accepted_count <= 1


def generate_cluster_in_uniform_points(rng, dimension, cluster_std_dev):
    cluster = rng.normal(rng.uniform(20, 80, dimension), cluster_std_dev, (100, dimension))
    return np.vstack([cluster, rng.uniform(0, 100, (200, dimension))])


@pytest.mark.parametrize(
    ("model", "dimension", "cluster_std_dev"),
    [("line", 2, 0.2), ("line", 2, 1.5), ("line", 3, 0.2), ("line", 3, 1.5), ("plane", 3, 0.2)],
)
def test_primitive_estimators_reject_single_compact_cluster(model, dimension, cluster_std_dev):
    accepted_count = 0
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        points = generate_cluster_in_uniform_points(rng, dimension, cluster_std_dev)
        accepted_count += bool(getattr(fr, f"fit_{model}")(points))
    assert accepted_count <= 1


def test_fit_line_prefers_line_to_larger_cluster():
    successes = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 100, 80)
        on_line = np.column_stack([x, rng.normal(5 + 0.1 * x, 0.2)])
        fit = fr.fit_line(np.vstack([on_line, generate_cluster_in_uniform_points(rng, 2, 0.2)]))
        successes.append(fit.inliers[:80].mean() > 0.9 and fit.threshold < 2)
    assert np.mean(successes) >= 0.85


def test_fit_similarity_recovers_subpixel_shift_from_integer_keypoints():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        shift, x1 = rng.uniform(-5, 5, 2), rng.integers(0, 400, (1000, 2))
        # Most keypoints have no error but their rounding, so the mode is the nearest integer shift.
        noise = rng.normal(size=(1000, 2)) * rng.choice([0.3, 1.2], (1000, 1), p=[0.75, 0.25])
        x2 = np.round(x1 + shift + noise)
        x2[900:] = rng.integers(0, 400, (100, 2))
        center_shift = fr.fit_similarity(x1, x2).model[:2] @ [200, 200, 1] - 200
        assert np.linalg.norm(center_shift - shift) < 0.15


@pytest.mark.parametrize(("model", "dimension"), [("line", 2), ("circle", 2), ("plane", 3)])
def test_primitive_estimators_reject_single_wide_cluster(model, dimension):
    accepted_count = 0
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        cluster = rng.normal(rng.uniform(0.2, 0.8, dimension), 0.05, (1000, dimension))
        points = rng.permutation(np.vstack([cluster, rng.random((1000, dimension))]))
        accepted_count += bool(getattr(fr, f"fit_{model}")(points))
    assert accepted_count <= 1


@pytest.mark.parametrize(
    ("cell", "min_right_count"),
    [
        # The clusters outscore the model.
        ("affine_3d/inlier_ratio=0.1,outliers=clustered", 19),
        # The outliers form a coarse consensus around the model.
        ("line_3d/inlier_ratio=0.1,noise=gaussian_0.05,outliers=one_sided", 17),
        # An outlier of high leverage bends a model of few inliers.
        ("line_3d/size=8,inlier_ratio=0.8,noise=gaussian_0.05,outliers=windowed", 19),
        ("essential/size=50,noise=gaussian_0.05,outliers=second_structure,geometry=planar", 18),
        # Epipolar lines pass through a sentinel or a cluster, which is no parallax.
        ("two_view_uncalibrated/outliers=sentinel,geometry=planar", 17),
        ("two_view_uncalibrated/inlier_ratio=0.35,outliers=one_cluster,geometry=rotation", 18),
    ],
)
def test_estimators_recover_model_despite_structured_outliers(cell, min_right_count):
    assert evaluate_cell(cell, SEEDS).default["right"] >= min_right_count


@pytest.mark.parametrize("estimator", ["line_2d", "plane"])
def test_primitive_estimators_reject_exact_fit_to_lattice_outliers(estimator):
    cell = f"{estimator}/inlier_ratio=0.1,noise=gaussian_4,outliers=lattice"
    assert evaluate_cell(cell, SEEDS).default["wrong"] <= 1


def test_fit_line_accepts_exact_integer_inliers_among_continuous_outliers():
    rng = np.random.default_rng(0)
    inliers = np.arange(8)[:, None] * [1, 2]
    fit = fr.fit_line(np.vstack([inliers, rng.uniform(0, 14, (6, 2))]))
    assert fit.inliers.tolist() == [True] * 8 + [False] * 6


def test_fit_essential_keeps_forward_motion_with_coarse_noise_in_tracker_window():
    cell = (
        "essential/size=1000,inlier_ratio=0.8,noise=gaussian_4,outliers=windowed,geometry=forward"
    )
    assert evaluate_cell(cell, range(10)).default["right"] >= 9


@pytest.mark.parametrize("threshold", [0.5, 1.5, 6, 12])
@pytest.mark.parametrize("point_count", [300, 2000])
def test_fit_line_accepts_plain_line_with_threshold_under_or_over_noise(point_count, threshold):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        points = rng.uniform(0, 500, (point_count, 2))
        inlier_count = 3 * point_count // 5
        points[:inlier_count, 1] = rng.normal(points[:inlier_count, 0] / 2, 3)
        fit = fr.fit_line(points, threshold=threshold)
        assert fit.threshold == threshold
        assert fit.inliers.tolist() == (fit.residuals <= threshold).tolist()
        true_distances = np.abs(points @ [-1, 2]) / np.sqrt(5)
        assert np.median(np.abs(fit.residuals - true_distances)[:inlier_count]) < 1.5


def test_fit_line_keeps_exact_fit_to_regularly_sampled_series():
    x = np.arange(100.0)
    y = 0.0137 * x + 0.3
    y[::3] += np.random.default_rng(0).uniform(-1, 1, 34)
    assert fr.fit_line(np.column_stack([x, y])).inliers.tolist() == (x % 3 > 0).tolist()


def test_fit_circle_accepts_eight_points_with_noise_of_five_percent_of_radius():
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False) + rng.random((200, 1))
    point_sets = rng.normal(20 * np.stack([np.cos(angles), np.sin(angles)], axis=-1))
    radii = [fit.model[2] for points in point_sets if (fit := fr.fit_circle(points))]
    assert len(radii) >= 190
    np.testing.assert_allclose(radii, 20, atol=2)


def test_fit_line_rejects_dense_edge_of_one_sided_outliers():
    partial_count = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        points = np.column_stack([rng.uniform(0, 400, 500), rng.exponential(40, 500)])
        fit = fr.fit_line(points)
        # A line whose threshold holds most points describes them as a whole.
        partial_count += bool(fit) and fit.inliers.mean() < 0.5
    assert partial_count <= 3


@pytest.mark.parametrize(("point_count", "slope", "noise"), [(200, 0.5, 50), (2000, 0.025, 1)])
def test_fit_line_accepts_noisy_line_without_outliers(point_count, slope, noise):
    inlier_ratios = []
    for seed in range(50):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 1000, point_count)
        fit = fr.fit_line(np.column_stack([x, rng.normal(slope * x, noise)]))
        inlier_ratios.append(fit.inliers.mean())
    assert np.quantile(inlier_ratios, 0.05) > 0.9


@pytest.mark.parametrize("model", ["similarity", "affine", "homography"])
def test_transforms_separate_background_from_slow_object(model):
    errors = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        x1 = rng.random((400, 2)) * IMAGE_SIZE
        x1[:160] = rng.uniform(200, 500, 2) + rng.uniform(-120, 120, (160, 2))
        x2 = rng.normal(x1 + np.array([3, -2]), 0.2)
        x2[:160] += [6, 5]
        errors.append(np.median(getattr(fr, f"fit_{model}")(x1, x2).residuals[160:]))
    assert np.quantile(errors, 0.75) < 0.3


@pytest.mark.parametrize("run_length", [20, 40])
def test_fit_line_ignores_run_of_one_value(run_length):
    x, slopes = np.arange(200.0), []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        y, start = rng.normal(0.1 * x, 0.5), rng.integers(160)
        y[start : start + run_length] = y[start]
        direction = fr.fit_line(np.column_stack([x, y])).model[1]
        slopes.append(direction[1] / direction[0])
    assert np.isclose(slopes, 0.1, atol=0.01).sum() >= 19


@pytest.mark.parametrize(("model", "point_count"), [("affine", 4), ("homography", 5)])
def test_transforms_accept_sample_size_plus_one_random_points(model, point_count):
    point_sets = np.random.default_rng(0).uniform(0, 1000, (100, point_count, 2))
    noise = np.random.default_rng(1).normal(size=point_sets.shape)
    fits = map(getattr(fr, f"fit_{model}"), point_sets, 1.2 * point_sets + noise, strict=True)
    assert sum(map(bool, fits)) >= 92


def test_fit_line_accepts_replicates_at_twelve_jittered_levels():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        x = rng.normal(np.arange(200) % 12 * 10 / 11, 0.05)
        y = rng.normal(2 * x, 0.1)
        y[:60] = rng.uniform(-5, 25, 60)
        assert fr.fit_line(np.column_stack([x, y]), threshold=0.3).inliers[60:].mean() > 0.8


def test_fit_similarity_rejects_clusters_wider_than_given_threshold():
    accepted_count = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        centers = rng.random((2, 6, 2)) * IMAGE_SIZE
        x1, x2 = rng.normal(centers[:, rng.integers(6, size=150)], 12)
        accepted_count += bool(fr.fit_similarity(x1, x2, threshold=3))
    assert accepted_count <= 5
