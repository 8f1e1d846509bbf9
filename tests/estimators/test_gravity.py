"""The argument `gravity` of `fit_essential` and `fit_absolute_pose`."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import fastransac as fr
from benches.geometry.accuracy import compute_rotation_error
from benches.geometry.problems import IMAGE_SIZE, K, project_points
from benches.geometry.rigs import sample_gravity

from .synthetic import compute_fit_error, fit_problem, generate_problem

TASKS = ["essential", "absolute_pose"]


def fit_with_gravity(task, problem, degrees, seed=0, **options):
    gravity = sample_gravity(np.random.default_rng(seed), problem["R"], degrees)
    return fit_problem(task, problem, gravity=gravity, **options)


@pytest.mark.parametrize("task", TASKS)
def test_gravity_that_is_a_degree_off_leaves_a_noise_free_pose_exact(task):
    problem = generate_problem(task, 200, 0.6)
    assert compute_fit_error(task, fit_with_gravity(task, problem, 1), problem) < 1e-4


@pytest.mark.parametrize(("task", "inlier_ratio"), [("essential", 0.15), ("absolute_pose", 0.06)])
def test_gravity_finds_few_inliers_in_under_half_the_samples(task, inlier_ratio):
    iterations = np.zeros(2)
    for seed in range(8):
        problem = generate_problem(task, 600, inlier_ratio, 0.5, seed)
        fit = fit_with_gravity(task, problem, 0.5, seed)
        assert compute_fit_error(task, fit, problem) < 2
        iterations += fit.iterations, fit_problem(task, problem).iterations
    assert iterations[0] < iterations[1] / 2


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("degrees", [5, 20, 90, 180])
def test_wrong_gravity_still_gives_the_true_pose(task, degrees):
    for seed in range(5):
        problem = generate_problem(task, 150, 0.5, 0.5, seed)
        assert (
            compute_fit_error(task, fit_with_gravity(task, problem, degrees, seed), problem) < 1.5
        )


@pytest.mark.parametrize("task", TASKS)
def test_gravity_accepts_no_pose_of_random_matches(task):
    problems = (generate_problem(task, 100, 0, seed=seed) for seed in range(10))
    assert not any(fit_with_gravity(task, problem, 0.5) for problem in problems)


def observe_small_target(rng, thickness, point_count):
    R = Rotation.from_rotvec([0.5, 0, 0]).as_matrix()
    X = rng.uniform(-1, 1, (point_count, 3)) * [0.1, 0.1, thickness]
    return rng.normal(project_points(X @ R.T + [0, 0, 10]), 0.5), X, R


def test_gravity_prior_reduces_the_rotation_error_of_a_weakly_determined_pose():
    rng, errors = np.random.default_rng(0), []
    for _ in range(30):
        x, X, R = observe_small_target(rng, 0.1, 12)
        options = {"threshold": 2, "max_false_alarms": np.inf}
        gravities = None, sample_gravity(rng, R, 0.5)
        fits = (fr.fit_absolute_pose(x, X, K, gravity=gravity, **options) for gravity in gravities)
        errors.append([compute_rotation_error(fit.R, R) for fit in fits])
    without_gravity, with_gravity = np.mean(errors, axis=0)
    assert with_gravity < 0.8 * without_gravity


def test_gravity_selects_one_pose_of_a_planar_target():
    x, X, R = observe_small_target(np.random.default_rng(0), 0, 40)
    assert len(fr.fit_absolute_pose(x, X, K).poses) == 2
    fit = fr.fit_absolute_pose(x, X, K, gravity=([0, 0, 9.81], R[:, 2]))
    assert len(fit.poses) == 1
    assert compute_rotation_error(fit.R, R) < 2


def test_gravity_lists_the_true_motion_of_a_plane_first():
    first_counts = np.zeros(2)
    for seed in range(24):
        problem = generate_problem("essential", 200, 0.8, 0.3, seed, planar_fraction=1)
        fit = fit_with_gravity("essential", problem, 0.5, seed)
        assert fit.configuration == "planar"
        assert max(t @ problem["t"] for _, t in fit.poses) > 0.99
        first_counts += [
            f.t @ problem["t"] > 0.99 for f in (fit, fit_problem("essential", problem))
        ]
    assert first_counts[0] > first_counts[1]


@pytest.mark.parametrize("degrees", [3, 5, 8])
def test_inaccurate_gravity_keeps_the_true_motion_of_a_plane_listed(degrees):
    for seed in range(24):
        problem = generate_problem("essential", 200, 0.8, 0.3, seed, planar_fraction=1)
        fit = fit_with_gravity("essential", problem, degrees, seed)
        assert max(t @ problem["t"] for _, t in fit.poses) > 0.98


def test_gravity_keeps_the_configuration_of_a_pure_rotation():
    problem = generate_problem("essential", 200, 0.7, 0.3, depths=(1e6, 2e6))
    fit = fit_with_gravity("essential", problem, 0.5)
    assert fit.configuration == "rotation"
    assert compute_rotation_error(fit.R, problem["R"]) < 0.05


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"gravity": [0, 0, 1]}, ValueError, r"gravity must have shape \(2, 3\)"),
        ({"gravity": [[0, 0, 1], [0, 0, 0]]}, ValueError, "gravity must be two nonzero"),
        ({"gravity": [[0, 0, 1], [0, np.nan, 1]]}, ValueError, "gravity must be finite"),
        ({"matches": "all"}, TypeError, "gravity needs listed matches"),
        ({"camera": None, "image_size": IMAGE_SIZE}, TypeError, "gravity needs known cameras"),
    ],
)
def test_invalid_gravity_raises_an_error_that_names_it(options, error, message):
    problem = generate_problem("absolute_pose", 20)
    options = {"camera": K, "gravity": np.eye(2, 3)} | options
    with pytest.raises(error, match=message):
        fr.fit_absolute_pose(problem["x"], problem["X"], **options)
