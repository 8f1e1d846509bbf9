import runpy
from pathlib import Path

import numpy as np
import pytest

import fastransac as fr

from .synthetic import MODELS, compute_residuals, generate_problem, get_estimator


@pytest.mark.parametrize(("name", "dimension"), MODELS)
@pytest.mark.parametrize("method", ["classic", "preemptive"])
def test_classic_and_preemptive_methods_recover_every_model(name, dimension, method):
    point_sets, true_model = generate_problem(name, dimension, 300, 200, 0.1)
    fit = get_estimator(name)(*point_sets, method=method, threshold=0.5)
    assert (fit.inliers != (compute_residuals(name, true_model, *point_sets) <= 0.5)).mean() < 0.01


def test_classic_method_maximizes_consensus_and_breaks_ties_by_error():
    x, noise = np.arange(40.0), np.resize([-0.1, 0.1, 0.1, -0.1], 40)
    exact_line, noisy_line = np.column_stack([x, 0 * x]), np.column_stack([x, 30 + noise])
    options = {"method": "classic", "threshold": 0.5, "max_iterations": 500, "confidence": 1}
    for seed in range(5):
        tie = fr.fit_line(np.vstack([noisy_line, exact_line]), seed=seed, **options)
        assert tie.model[0, 1] == pytest.approx(0, abs=1e-9)
        larger = fr.fit_line(np.vstack([noisy_line, exact_line[1:]]), seed=seed, **options)
        assert larger.model[0, 1] == pytest.approx(30, abs=1e-6)


@pytest.mark.parametrize("inlier_count", [0, 100, 400])
def test_preemptive_method_always_draws_max_iterations(inlier_count):
    point_sets, _ = generate_problem("similarity", 2, inlier_count, 400 - inlier_count, 0.1)
    fit = fr.fit_similarity(*point_sets, method="preemptive", max_iterations=300)
    assert (fit.iterations, fit.inliers[:inlier_count].sum()) == (
        300,
        pytest.approx(inlier_count, abs=2),
    )
    assert bool(fit) == bool(inlier_count)


def test_iterations_example_needs_fewer_iterations_at_each_step(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "iterations.py"))
    all_pairs_result, *iteration_counts = (
        line.split()[-1] for line in capsys.readouterr().out.splitlines()[1:6]
    )
    assert all_pairs_result == "refused"
    assert (np.diff(np.array(iteration_counts, int)) < 0).all()
