"""`fit_batch` where it passes many problems to the core at once."""

import numpy as np
import pytest

import fastransac as fr
from fastransac._estimators import batch


def make_problem(seed):
    rng = np.random.default_rng(seed)
    x1 = rng.uniform(0, 500, (60 + seed, 2))
    x2 = 1.1 * x1 + rng.normal(5, 0.3, x1.shape)
    x2[::3] = rng.uniform(0, 500, x2[::3].shape)
    return {"x1": x1, "x2": x2}


@pytest.mark.parametrize("limit", [("_MAX_PROBLEMS_PER_CALL", 3), ("_MAX_POINTS_PER_CALL", 100)])
@pytest.mark.parametrize("threads", [1, 2])
def test_fit_batch_with_own_options_equals_single_calls(limit, threads, monkeypatch):
    monkeypatch.setattr(batch, *limit)
    own_options = [
        {},
        {"seed": 5},
        {"threshold": 2.0},
        {"initial": np.eye(3), "keep_initial": True},
        {"scores": np.arange(64)},
        {"matches": np.arange(30)[:, None] + [0, 0]},
        {"x2": np.zeros((66, 2))},
    ]
    problems = [make_problem(seed) | options for seed, options in enumerate(own_options)]
    fits = fr.fit_batch(fr.fit_homography, problems, seed=1, threads=threads)
    for fit, problem in zip(fits, problems, strict=True):
        expected = fr.fit_homography(**{"seed": 1} | problem)
        for name in fr.Fit.__slots__:
            np.testing.assert_equal(getattr(fit, name), getattr(expected, name))


def test_fit_batch_with_covariance_returns_it():
    camera = fr.Camera([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
    points = np.random.default_rng(0).uniform((-1, -1, 4), (1, 1, 6), (50, 3))
    problem = camera.project(points).round(), points, camera
    [fit] = fr.fit_batch(fr.fit_absolute_pose, [problem], covariance=True)
    assert fit.covariance.shape == (6, 6)
