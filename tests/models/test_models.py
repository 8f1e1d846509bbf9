import math
import pickle

import numpy as np
import pytest
from scipy.optimize import minimize, minimize_scalar
from skimage import transform

import fastransac as fr

from .synthetic import (
    MODELS,
    PRIMITIVES,
    TRANSFORMS,
    compute_residuals,
    generate_problem,
    get_estimator,
    get_sample_size,
)

parametrize_models = pytest.mark.parametrize(("name", "dimension"), MODELS)


@parametrize_models
@pytest.mark.parametrize("noise", [0.01, 0.5])
def test_estimators_match_least_squares_on_true_inliers(name, dimension, noise):
    for seed in range(5):
        point_sets, true_model = generate_problem(name, dimension, 200, 400, noise, seed)
        fit = get_estimator(name)(*point_sets)
        assert fit.inliers[:200].mean() > 0.98
        assert not fit.inliers[compute_residuals(name, true_model, *point_sets) > 8 * noise].any()
        np.testing.assert_allclose(
            fit.residuals, compute_residuals(name, fit.model, *point_sets), atol=1e-9
        )
        oracle = getattr(fr.solvers, f"{name}_least_squares")(*(x[:200] for x in point_sets))
        optimum = np.square(compute_residuals(name, oracle, *point_sets)[:200]).sum()
        assert np.square(fit.residuals[:200]).sum() < 1.05 * optimum


@parametrize_models
def test_estimators_keep_noise_free_points_far_from_origin(name, dimension):
    point_sets, _ = generate_problem(name, dimension, 1500)
    fit = get_estimator(name)(*(x + [400_000, 5_700_000, 100][:dimension] for x in point_sets))
    assert fit.inliers.all()
    assert fit.threshold < 1e-2


@pytest.mark.parametrize(("name", "dimension"), [*MODELS, ("line", 2), ("line", 3)])
@pytest.mark.parametrize("point_count", [50, 500, 5000])
def test_estimators_reject_uniform_random_points(name, dimension, point_count):
    point_sets = np.random.default_rng(point_count).uniform(
        0, 100, (1 + ((name, dimension) in TRANSFORMS), point_count, dimension)
    )
    assert get_estimator(name)(*point_sets).status == "no_consensus"


@parametrize_models
def test_estimators_reject_minimal_sample_and_accept_four_more_points(name, dimension):
    sample_size = get_sample_size(name, dimension)
    point_sets, _ = generate_problem(name, dimension, sample_size)
    assert get_estimator(name)(*point_sets).status == "too_few"
    assert get_estimator(name)(*point_sets, max_false_alarms=math.inf).residuals.max() < 1e-6
    solved = getattr(fr.solvers, f"{name}_least_squares")(*point_sets)
    assert compute_residuals(name, solved, *point_sets).max() < 1e-9
    for seed in range(10):
        assert get_estimator(name)(
            *generate_problem(name, dimension, sample_size + 4, noise=0.01, seed=seed)[0]
        )


@parametrize_models
def test_estimators_report_rank_deficient_points_as_degenerate(name, dimension):
    rng = np.random.default_rng(0)
    for rank in range(get_sample_size(name, dimension) - 1):
        points = rng.normal(size=(50, rank)) @ rng.normal(size=(rank, dimension)) + 3
        point_sets = [points] if (name, dimension) in PRIMITIVES else [points, points + 1]
        assert get_estimator(name)(*point_sets).status == "degenerate"
        assert getattr(fr.solvers, f"{name}_least_squares")(*point_sets) is None


@parametrize_models
def test_estimators_support_initial_threads_and_non_finite_points(name, dimension):
    point_sets, true_model = generate_problem(name, dimension, 5000, 5000, 0.1)
    point_sets[0][7] = np.nan
    fit = get_estimator(name)(*point_sets, threads=1)
    assert fit.residuals[7] == math.inf
    assert np.array_equal(get_estimator(name)(*point_sets, threads=2).model, fit.model)
    for initial in (true_model, pickle.loads(pickle.dumps(fit))):
        resumed = get_estimator(name)(*point_sets, initial=initial, max_iterations=0)
        assert (resumed.inliers != fit.inliers).mean() < 0.002


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("name", ["rigid", "similarity"])
def test_rigid_and_similarity_return_proper_rotation(name, dimension):
    (x1, x2), true_model = generate_problem(name, dimension, 50, noise=0.1)
    fit = get_estimator(name)(x1, x2)
    np.testing.assert_allclose(fit.R @ fit.R.T, np.eye(dimension), atol=1e-12)
    np.testing.assert_allclose(fit.scale * x1 @ fit.R.T + fit.t, fit.transform(x1))
    assert fit.scale == pytest.approx(np.linalg.norm(true_model[0, :-1]), 0.01)
    reference_class = (
        transform.SimilarityTransform if name == "similarity" else transform.EuclideanTransform
    )
    for target in (x2, x2[:, ::-1]):
        solved = getattr(fr.solvers, f"{name}_least_squares")(x1, target)
        np.testing.assert_allclose(
            solved, reference_class.from_estimate(x1, target).params, atol=1e-9
        )
    mirrored = get_estimator(name)(x1, x1[:, ::-1], max_false_alarms=math.inf)
    assert np.linalg.det(mirrored.R) == pytest.approx(1)


def test_fit_rigid_explains_mirrored_coplanar_points_by_rotation():
    x1 = np.random.default_rng(0).uniform(0, 1, (30, 3)) * [1, 1, 0]
    fit = fr.fit_rigid(x1, x1 * [-1, 1, 1])
    np.testing.assert_allclose(fit.R, np.diag([-1, 1, -1]), atol=1e-9)


@pytest.mark.parametrize("name", ["similarity", "affine"])
def test_transform_estimators_ignore_many_to_one_outliers(name):
    (x1, x2), _ = generate_problem(name, 2, 20, 80, 0.05)
    x2[20:60] = x2[20]
    assert np.array_equal(np.flatnonzero(get_estimator(name)(x1, x2).inliers), np.arange(20))


@pytest.mark.parametrize("degrees", [0, 0.5, 2])
def test_fit_plane_with_normal_constraint_returns_constrained_optimum(degrees):
    points = np.random.default_rng(0).uniform([0, 0, 0], [100, 20, 0.1], (500, 3))
    points[:, 2] += points[:, :2] @ [0.03, 0.04]
    fit = fr.fit_plane(
        points, normal=[0, 0, -5], max_degrees=degrees, threshold=9, max_false_alarms=math.inf
    )
    assert degrees - 1e-3 < np.degrees(np.arccos(-fit.model[2])) < degrees + 1e-9
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))

    def compute_variance(azimuth):
        return (points @ [sin * np.cos(azimuth), sin * np.sin(azimuth), -cos]).var()

    optimum = minimize_scalar(compute_variance, bounds=(0, np.pi / 2)).fun
    assert np.square(fit.residuals).mean() < 1.02 * optimum


def test_fit_plane_with_normal_constraint_rejects_perpendicular_plane():
    points = np.random.default_rng(0).uniform(0, [0.01, 5, 5], (2000, 3))
    assert not fr.fit_plane(points, normal=[0, 0, 1])


def test_fit_circle_respects_radius_bounds():
    (points,), true_model = generate_problem("circle", 2, 100, 50, 0.2)
    wall = np.random.default_rng(0).normal([50, 0], [30, 0.2], (300, 2))
    fit = fr.fit_circle(np.vstack([points, wall]), max_radius=50)
    np.testing.assert_allclose(fit.model, true_model, atol=0.2)

    arc, radius = points[:100][points[:100, 0] > true_model[0]], true_model[2] + 0.3
    fit = fr.fit_circle(arc, min_radius=radius, max_radius=radius)
    optimum = minimize(
        lambda c: np.square(compute_residuals("circle", np.r_[c, radius], arc)).sum(), [50, 50]
    )
    assert fit.model[2] == radius
    np.testing.assert_allclose(fit.model[:2], optimum.x, atol=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fr.fit_plane(x[:, :2]), r"points must have shape \(N, 3\)"),
        (lambda x: fr.fit_plane(x, normal=[0, 0, 0]), "normal"),
        (lambda x: fr.fit_plane(x, normal=[0, 0, 1], max_degrees=91), "max_degrees"),
        (lambda x: fr.fit_plane(x, max_degrees=5), "normal"),
        (lambda x: fr.fit_sphere(x, min_radius=2, max_radius=1), "max_radius"),
        (lambda x: fr.fit_rigid(x, x[:, :2]), r"x2 must have shape \(N, 3\)"),
        (lambda x: fr.fit_affine(x, x, initial=np.eye(3)), "initial"),
    ],
)
def test_estimator_errors_name_invalid_argument(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.ones((10, 3)))


@parametrize_models
def test_least_squares_solvers_return_none_on_overflow(name, dimension):
    point_sets, _ = generate_problem(name, dimension, 20)
    point_sets[-1][::3] = 1e308
    assert getattr(fr.solvers, f"{name}_least_squares")(*point_sets) is None


@parametrize_models
def test_estimators_report_empty_input_as_too_few(name, dimension):
    assert get_estimator(name)(*[[]] * (1 + ((name, dimension) in TRANSFORMS))).status == "too_few"


@pytest.mark.parametrize("name", ["line", "plane"])
@pytest.mark.parametrize("height", [10, 0.5])
@pytest.mark.parametrize("inlier_count", [450, 1000, 1800])
def test_estimators_find_ground_within_anisotropic_cloud(name, height, inlier_count):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, [100, 100, height], (3000, 3))
    points[:inlier_count, 2] = rng.normal(0.2 + 0.003 * points[:inlier_count, 1], 0.01) * height
    fit = get_estimator(name)(points[:, 1:] if name == "line" else points)
    assert fit.inliers[:inlier_count].mean() > 0.99
    assert fit.threshold < 0.06 * height


@pytest.mark.parametrize("noise", ["rounded", "uniform", "laplace"])
def test_fit_plane_keeps_inliers_with_non_gaussian_noise(noise):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 1000, (3000, 3))
    rounded = noise == "rounded"
    points[:, 2] = rng.normal(size=3000).round() if rounded else getattr(rng, noise)(size=3000)
    assert fr.fit_plane(points).inliers.mean() > 0.97


@pytest.mark.parametrize(("name", "dimension"), [("plane", 3), ("circle", 2), ("affine", 2)])
def test_estimators_select_larger_of_two_similar_structures(name, dimension):
    scenes = [
        generate_problem(name, dimension, count, 300, 0.05, count)[0] for count in (1200, 1080)
    ]
    point_sets = [np.vstack(parts) for parts in zip(*scenes, strict=True)]
    is_larger_selected = [
        get_estimator(name)(*point_sets, seed=seed).inliers[:1200].mean() > 0.98
        for seed in range(50)
    ]
    assert np.mean(is_larger_selected) >= 0.96


def test_fit_rigid_recovers_transform_from_small_overlap():
    rng = np.random.default_rng(0)
    x1, x2 = rng.uniform(0, 3, (2, 5000, 3))
    x1[:200] = rng.uniform([1, 1, 1], [1.3, 1.3, 1.6], (200, 3))
    x2[:200] = rng.normal(x1[:200, [1, 2, 0]] + 0.5, 0.03)
    assert fr.fit_rigid(x1, x2).inliers[:200].mean() > 0.95
    x2[:200] = rng.permutation(x2[:200])
    assert not fr.fit_rigid(x1, x2)


def test_fit_similarity_accepts_five_face_landmarks_up_to_40_degrees_of_yaw():
    # The eyes, the tip of the nose and the corners of the mouth, in millimeters.
    face = np.array([[-32, -35, 0], [32, -35, 0], [0, 2, 28], [-26, 36, 4], [26, 36, 4]])
    rng, accurate_count = np.random.default_rng(0), 0
    for yaw in np.radians(np.linspace(-40, 40, 200)):
        projected = np.column_stack([face @ [np.cos(yaw), 0, np.sin(yaw)], face[:, 1]])
        scale, roll = rng.uniform(0.5, 3), np.exp(1j * rng.uniform(-0.5, 0.5))
        pixels = scale * roll * (rng.normal(projected, 1) @ [1, 1j]) + 300 + 200j
        fit = fr.fit_similarity(np.column_stack([pixels.real, pixels.imag]), face[:, :2])
        accurate_count += bool(fit) and abs(fit.scale * scale - 1) < 0.35
    assert accurate_count >= 190
