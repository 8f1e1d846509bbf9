"""The environment sets the thread count of a call without `threads`."""

import os
import subprocess
import sys

import pytest

from fastransac._core import estimators as core

CORE_COUNT = core.threads_available(10**6)
# Prints the thread count, the number of threads that ran, and a digest of the results.
PROGRAM = """
import hashlib, os, threading
import numpy as np
import fastransac as fr

threads = int(os.environ.get("THREADS", 0)) or None
rng = np.random.default_rng(0)
image, points = rng.random((400, 400)), rng.random((4, 1, 100, 2))
features = fr.extract(image, threads=threads)
native_count = len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else -1
idents = set()
def fit_line(points, **options):
    idents.add(threading.get_ident())
    return fr.fit_line(points, max_false_alarms=np.inf, **options)
fits = fr.fit_batch(fit_line, map(tuple, points), threads=threads)
results = features.descriptors.tobytes() + np.stack([fit.model for fit in fits]).tobytes()
count = fr._core.estimators.threads_available(threads)
is_batch_serial = idents == {threading.get_ident()}
print(count, native_count, is_batch_serial, hashlib.sha256(results).hexdigest())
"""


def run_with_environment(**variables):
    inherited = {key: value for key, value in os.environ.items() if "_NUM_THREADS" not in key}
    environment = inherited | {"OPENBLAS_NUM_THREADS": "1"} | variables
    return subprocess.check_output(
        [sys.executable, "-c", PROGRAM], env=environment, text=True, timeout=120
    ).split()


@pytest.fixture(scope="module")
def default_digest():
    return run_with_environment()[-1]


@pytest.mark.skipif(CORE_COUNT < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("variables", "expected_count"),
    [
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"RAYON_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": " 1, 8"}, 1),
        ({"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "2"}, 2),
        ({"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "0"}, 1),
        ({"OMP_NUM_THREADS": "1", "THREADS": "2"}, 2),
        ({"OMP_NUM_THREADS": "1000000"}, CORE_COUNT),
        ({"OMP_NUM_THREADS": "", "RAYON_NUM_THREADS": "-1"}, CORE_COUNT),
    ],
    ids=str,
)
def test_environment_sets_thread_count_and_keeps_results(variables, expected_count, default_digest):
    count, native_count, is_batch_serial, digest = run_with_environment(**variables)
    assert int(count) == expected_count
    assert is_batch_serial == str(expected_count == 1)
    assert digest == default_digest
    if sys.platform == "linux":
        assert int(native_count) == (CORE_COUNT if "THREADS" in variables else expected_count)
