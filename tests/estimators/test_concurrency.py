import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import fastransac as fr

from .synthetic import assert_bitwise_equal, fit_problem, generate_problem, get_task_arguments

PROBLEMS = [generate_problem("essential", 50 + 700 * seed, 0.5, 0.5, seed) for seed in range(8)]


def fit_problem_at(index):
    return fit_problem("essential", PROBLEMS[index], threads=2)


def test_fit_essential_from_concurrent_threads_equals_sequential_calls():
    with ThreadPoolExecutor(4) as pool:
        for index, fit in enumerate(pool.map(fit_problem_at, range(8))):
            assert_bitwise_equal(fit, fit_problem_at(index))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_essential_in_forked_child_equals_parent_result():
    expected = fit_problem_at(7)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_bitwise_equal(pool.apply_async(fit_problem_at, (7,)).get(60), expected)


def test_fit_batch_equals_individual_calls(capsys):
    problems = [get_task_arguments("essential", problem) for problem in PROBLEMS]
    names = ("x1", "x2", "camera1", "camera2")
    problems[1] = dict(zip(names, problems[1], strict=True), seed=0)
    fits = fr.fit_batch(fr.fit_essential, iter(problems), seed=3, progress=True)
    for index, fit in enumerate(fits):
        assert_bitwise_equal(
            fit, fit_problem("essential", PROBLEMS[index], seed=0 if index == 1 else 3)
        )
    assert "8/8" in capsys.readouterr().err
    assert fr.fit_batch(fr.fit_line, []) == []


def test_fit_batch_error_names_index_of_invalid_problem():
    with pytest.raises(ValueError, match=r"problems\[1\]: points must have shape"):
        fr.fit_batch(fr.fit_line, [([[0, 0]],), ([1, 2, 3],)])


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    "call",
    [
        "fr.fit_fundamental(a, b, **unbounded)",
        "fr.fit_batch(fr.fit_fundamental, [(a, b)] * 3, **unbounded)",
    ],
)
def test_sigint_interrupts_unbounded_fit(call):
    program = f"""
import os, signal, threading, numpy as np, fastransac as fr
signal.signal(signal.SIGINT, signal.default_int_handler)
a, b = np.random.default_rng(0).uniform(0, 500, (2, 500, 2))
unbounded = dict(confidence=1, max_iterations=10**15)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
{call}
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert b"KeyboardInterrupt" in result.stderr
    assert result.returncode in (-signal.SIGINT, 1)
