import math
import pickle

import numpy as np
import pytest

import fastransac as fr
from benches.geometry.problems import K

from .synthetic import TASKS, assert_bitwise_equal, compute_fit_error, fit_problem, generate_problem

parametrize_tasks = pytest.mark.parametrize("task", ["line", *TASKS])
X = np.random.default_rng(0).uniform(0, 500, (20, 2))


@pytest.mark.parametrize(
    ("options", "error_type"),
    [
        ({"threshold": 0}, ValueError),
        ({"threshold": math.inf}, ValueError),
        ({"threshold": math.nan}, ValueError),
        ({"threshold": "3"}, ValueError),
        ({"treshold": 3}, TypeError),
        ({"scores": np.ones(5)}, ValueError),
        ({"scores": np.ones((20, 2))}, ValueError),
        ({"sample_from": np.arange(20)}, ValueError),
        ({"matches": [[0, 20]]}, ValueError),
        ({"matches": [[-1, 0]]}, ValueError),
        ({"matches": [[0.5, 1]]}, TypeError),
        ({"confidence": 99}, ValueError),
        ({"max_iterations": 1.5}, TypeError),
        ({"max_iterations": -1}, ValueError),
        ({"max_iterations": 10**9, "method": "preemptive"}, ValueError),
        ({"time_limit": -1}, ValueError),
        ({"max_false_alarms": 0}, ValueError),
        ({"method": "magsac"}, ValueError),
        ({"initial": np.eye(4)}, ValueError),
        ({"keep_initial": True}, ValueError),
        ({"seed": -1}, ValueError),
        ({"threads": 0}, ValueError),
    ],
)
def test_invalid_option_raises_error_with_its_name(options, error_type):
    with pytest.raises(error_type, match=next(iter(options))):
        fr.fit_homography(X, X, **options)


@pytest.mark.parametrize("invalid", [X.T, X[:5], X.ravel(), X + 0j, "points", None, [[1, 2], [3]]])
def test_invalid_points_raise_error_with_argument_name(invalid):
    with pytest.raises((TypeError, ValueError), match="x2"):
        fr.fit_homography(X, invalid)


@pytest.mark.parametrize("invalid", [K.T, np.eye(4), K * [-1, 1, 1], K * np.nan])
def test_invalid_camera_raises_error_with_argument_name(invalid):
    with pytest.raises(ValueError, match="camera2"):
        fr.fit_essential(X, X, K, invalid)


def test_fit_homography_reports_empty_input_as_too_few():
    fit = fr.fit_homography([], [])
    assert (fit.status, fit.inliers.shape) == ("too_few", (0,))


@parametrize_tasks
def test_estimators_are_invariant_to_monotonic_score_transform(task):
    problem = generate_problem(task, 300, 0.4, 0.5)
    scores = problem["scores"]
    assert_bitwise_equal(
        fit_problem(task, problem, scores=scores),
        fit_problem(task, problem, scores=1e6 + np.exp(scores)),
    )


@pytest.mark.parametrize("point_count", [400, 30_000])
@pytest.mark.parametrize("option_name", ["scores", "sample_from"])
def test_guided_sampling_recovers_model_in_64_iterations(point_count, option_name):
    problem = generate_problem("fundamental", point_count, 0.2, 0.3)
    is_preferred = problem["inliers"] & (np.arange(point_count) < 200)
    fit = fit_problem("fundamental", problem, max_iterations=64, **{option_name: is_preferred})
    assert fit.inliers[problem["inliers"]].mean() > 0.98


def test_exhausted_max_iterations_reports_low_confidence():
    fit = fit_problem(
        "fundamental", generate_problem("fundamental", 400, 0.05, 0.3), max_iterations=37
    )
    assert fit.iterations == 37
    assert fit.confidence < 0.01
    assert fit.status == "no_consensus"


def test_each_termination_option_ends_search():
    problem = generate_problem("homography", 400, 0.3, 0.3)
    unbounded = {"confidence": 1, "max_iterations": 10**15}
    assert fit_problem("homography", problem).confidence >= 0.999
    assert fit_problem("homography", problem, confidence=1, max_iterations=5000).iterations == 5000
    assert fit_problem("homography", problem, enough_inliers=100, **unbounded).inliers.sum() >= 100
    assert fit_problem("homography", problem, time_limit=0.02, **unbounded).iterations > 0


def test_min_inliers_and_max_false_alarms_control_acceptance():
    problem = generate_problem("homography", 200, 0.3, 0.3)
    rejected = fit_problem("homography", problem, min_inliers=70)
    assert rejected.status == "no_consensus"
    assert "min_inliers" in rejected.reason
    assert fit_problem("homography", problem, min_inliers=55)
    insignificant = fit_problem(
        "homography", generate_problem("homography", 200, 0), max_false_alarms=math.inf
    )
    assert insignificant
    assert insignificant.log10_false_alarms > 0


@parametrize_tasks
def test_initial_model_is_used_without_sampling(task):
    problem = generate_problem(task, 300, 0.5, 0.5)
    original = fit_problem(task, problem)
    for initial in (original, original.model):
        refined = fit_problem(task, problem, initial=initial, max_iterations=0)
        assert (refined.inliers == original.inliers).mean() > 0.99
        evaluated = fit_problem(task, problem, initial=initial, keep_initial=True)
        np.testing.assert_allclose(
            evaluated.residuals[original.inliers], original.residuals[original.inliers], atol=1e-7
        )
    unrelated = fit_problem(task, generate_problem(task, 300, 1, 0.5, seed=5))
    assert fit_problem(task, problem, initial=unrelated).inliers[problem["inliers"]].mean() > 0.98


def test_matches_option_assigns_each_point_to_at_most_one_inlier():
    problem = generate_problem("homography", 100, 1, 0.1)
    x1, x2 = problem["x1"], np.vstack([problem["x2"], problem["x2"][:30] + 1])
    pairs = np.column_stack([np.arange(130) % 100, np.arange(130)])
    fit = fr.fit_homography(x1, x2, matches=pairs, threshold=3)
    np.testing.assert_array_equal(fit.pairs, pairs)
    assert fit.inliers[:100].all()
    assert np.isinf(fit.residuals[100:]).all()


@parametrize_tasks
@pytest.mark.parametrize("method", ["classic", "preemptive"])
def test_classic_and_preemptive_methods_recover_model(task, method):
    problem = generate_problem(task, 500, 0.7, 0.3)
    fit = fit_problem(task, problem, method=method, threshold=1.5)
    assert compute_fit_error(task, fit, problem) < 1
    assert method == "classic" or fit.iterations == 500


@pytest.mark.parametrize(
    ("task", "sample_size", "inlier_ratio"),
    [("line", 2, 0.3), ("homography", 4, 0.6), ("fundamental", 7, 0.8), ("fundamental", 8, 0.8)],
)
def test_classic_method_success_rate_matches_theory(task, sample_size, inlier_ratio):
    problem, iteration_count, run_count = generate_problem(task, 1000, inlier_ratio), 6, 1000
    options = {
        "method": "classic",
        "threshold": 0.01,
        "max_iterations": iteration_count,
        "confidence": 1,
    }
    if task == "fundamental":
        options["sample_size"] = sample_size
    success_count = sum(
        fit_problem(task, problem, seed=seed, **options).inliers.sum() >= 1000 * inlier_ratio
        for seed in range(run_count)
    )
    assert success_count / run_count == pytest.approx(
        1 - (1 - inlier_ratio**sample_size) ** iteration_count, abs=0.05
    )


def test_fit_survives_pickling_and_repr_shows_inlier_count():
    fit = fit_problem("essential", generate_problem("essential", 100, 0.8, 0.3))
    copy = pickle.loads(pickle.dumps(fit))
    assert_bitwise_equal(fit, copy)
    np.testing.assert_array_equal(copy.F, fit.F)
    assert f"{fit.inliers.sum()} of 100 inliers" in repr(copy)


def test_iterations_needed_matches_textbook_values():
    assert [fr.iterations_needed(0.5, sample_size, 0.99) for sample_size in (2, 4, 7)] == [
        17,
        72,
        588,
    ]
    assert fr.iterations_needed(1, 5, 0.99) == 1
    assert fr.iterations_needed(0, 5, 0.99) == math.inf


def test_fit_line_accepts_bfloat16_tensor():
    class Tensor:
        dtype = "torch.bfloat16"

        def detach(self):
            return self

        def float(self):
            return np.arange(40, dtype=np.float32).reshape(20, 2)

    assert fr.fit_line(Tensor()).inliers.all()
