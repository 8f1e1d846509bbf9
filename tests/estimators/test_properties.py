import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from .synthetic import (
    TASKS,
    assert_bitwise_equal,
    check_cheirality,
    compute_fit_error,
    compute_reference_residuals,
    fit_problem,
    generate_problem,
)

pytestmark = pytest.mark.parametrize("task", ["line", *TASKS])
seeds = st.integers(0, 10_000)
ERROR_PER_PIXEL = {"line": 0.5, "homography": 0.6, "fundamental": 3, "essential": 1.2}


@given(
    seed=seeds, inlier_ratio=st.floats(0.35, 1), noise=st.floats(0.1, 5), use_scores=st.booleans()
)
def test_estimators_recover_ground_truth_and_noise_scale(
    task, seed, inlier_ratio, noise, use_scores
):
    problem = generate_problem(task, 600, inlier_ratio, noise, seed)
    fit = fit_problem(task, problem, scores=problem["scores"] if use_scores else None)
    assert compute_fit_error(task, fit, problem) < noise * ERROR_PER_PIXEL.get(task, 0.15)
    assert fit.inliers[problem["inliers"]].mean() > 0.96
    assert 2.5 * noise < fit.threshold < 7 * noise


@given(seed=seeds, inlier_ratio=st.floats(0.4, 1))
def test_estimators_keep_all_noise_free_inliers(task, seed, inlier_ratio):
    problem = generate_problem(task, 100, inlier_ratio, 0, seed)
    fit = fit_problem(task, problem)
    assert fit.inliers[problem["inliers"]].all()
    assert fit.residuals[problem["inliers"]].max() < 1e-7


@given(seed=seeds, threshold=st.sampled_from(["auto", 0.5, 2.0, 10.0]))
def test_residuals_and_inliers_match_numpy_reference(task, seed, threshold):
    problem = generate_problem(task, 200, 0.6, 0.5, seed)
    fit = fit_problem(task, problem, threshold=threshold)
    expected = compute_reference_residuals(task, fit, problem)
    finite = np.isfinite(fit.residuals)
    np.testing.assert_allclose(fit.residuals[finite], expected[finite], rtol=1e-7, atol=1e-8)
    # Only a failed cheirality test may exclude a point that is within the threshold.
    is_within_threshold = expected <= fit.threshold
    is_in_front = check_cheirality(task, fit, problem)
    np.testing.assert_array_equal(fit.inliers[is_in_front], is_within_threshold[is_in_front])
    assert not fit.inliers[~is_within_threshold].any()
    assert finite[problem["inliers"]].all()
    assert threshold in ("auto", fit.threshold)


@given(seed=seeds, scale=st.sampled_from([1e-6, 1e-3, 7.0, 1e5]), offset=st.floats(-1e4, 1e4))
def test_estimators_are_equivariant_to_translation_and_scale(task, seed, scale, offset):
    problem = generate_problem(task, 200, 0.7, 0.5, seed)
    similarity = np.array([[scale, 0, scale * offset], [0, scale, scale * offset], [0, 0, 1]])
    transformed = dict(problem)
    for name in {"points", "x1", "x2", "x", "X"} & set(problem):
        transformed[name] = (problem[name] + offset) * scale
    for name in {"K", "K1", "K2"} & set(problem):
        transformed[name] = similarity @ problem[name]
    before, after = fit_problem(task, problem), fit_problem(task, transformed)
    inliers = problem["inliers"]
    np.testing.assert_allclose(
        after.residuals[inliers] / scale, before.residuals[inliers], atol=0.05
    )
    assert after.threshold / scale == pytest.approx(before.threshold, rel=0.05)


@pytest.mark.parametrize(("point_count", "inlier_ratio"), [(60, 0.8), (1500, 0.15), (20_000, 0.5)])
def test_estimators_are_bitwise_independent_of_thread_count(task, point_count, inlier_ratio):
    problem = generate_problem(task, point_count, inlier_ratio, 0.5)
    for scores in (None, problem["scores"]):
        single_threaded = fit_problem(task, problem, scores=scores, threads=1)
        for threads in (2, 7, None):
            assert_bitwise_equal(
                single_threaded, fit_problem(task, problem, scores=scores, threads=threads)
            )


@pytest.mark.parametrize("instruction_set", ["avx2", "baseline"])
def test_estimators_recover_model_on_narrower_instruction_sets(task, instruction_set):
    program = f"""
from tests.estimators.synthetic import *
problem = generate_problem({task!r}, 333, 0.4, 0.2)
fit = fit_problem({task!r}, problem)
expected = compute_reference_residuals({task!r}, fit, problem)
assert np.allclose(fit.residuals[fit.inliers], expected[fit.inliers], atol=1e-8)
assert fit.inliers[problem["inliers"]].mean() > 0.98
"""
    environment = os.environ | {"FASTRANSAC_SIMD": instruction_set}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
