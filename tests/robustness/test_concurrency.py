"""Results are reproducible across threads and processes, and Ctrl-C cancels long calls."""

import gc
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastransac as fr
from benches.catalogue import CASES
from benches.catalogue.inputs import make_cloud, make_features, make_image, sample_image_points
from benches.catalogue.search import make_index

# Calls without side effects that return this package's or NumPy's types.
PURE_CALLS = [
    name
    for name in CASES
    if not name.startswith(("fastransac ", "plot.", "colmap.", "opencv.to_"))
    and not name.endswith((".save", ".open", ".add", ".add_batch", ".remove", ".merge", ".reset"))
]
MULTITHREADED_CALLS = ["extract sift", "extract mser", "match", "track", "match_template", "kmeans"]


def to_comparable(value):
    """Nested lists of exact values, which compare equal only if every public field does."""
    if isinstance(value, np.ndarray):
        return value.shape, value.tolist() if value.dtype == object else value.tobytes()
    if isinstance(value, dict):
        return to_comparable(list(value.items()))
    if isinstance(value, list | tuple):
        return list(map(to_comparable, value))
    if isinstance(value, int | float | str | np.generic | os.PathLike | None):
        return repr(value)  # Exact, and NaN equals NaN.
    if type(value).__module__.startswith("skimage"):
        return to_comparable(vars(value))  # Its deprecated properties would warn.
    fields = (getattr(value, name) for name in dir(value) if not name.startswith("_"))
    return [to_comparable(field) for field in fields if not callable(field)]


@pytest.mark.parametrize("name", PURE_CALLS)
def test_result_is_identical_across_threads_and_after_pickling(name):
    call = CASES[name].build_small()
    expected = call.bind()()
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(lambda _: call.bind()(), range(3)):
            assert to_comparable(result) == to_comparable(expected)
    assert to_comparable(pickle.loads(pickle.dumps(expected))) == to_comparable(expected)


def run_on_two_threads(name):
    case = CASES[name]
    return to_comparable(case.build(case.sizes.typical).bind(threads=2)())


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_reproduces_parent_results():
    expected = list(map(run_on_two_threads, MULTITHREADED_CALLS))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(run_on_two_threads, MULTITHREADED_CALLS).get(120) == expected


def make_random_descriptors(rows=400_000):
    return np.random.default_rng(0).random((rows, 64), np.float32)


def make_large_tracking_problem():
    image = make_image(640 * 480)
    return image, image[::-1], sample_image_points(image, 2_000_000)


UNBOUNDED_OPTIONS = {"confidence": 1, "max_iterations": 10**15}
# Each would take from minutes to years.
LONG_CALLS = {
    "extract_batch": lambda: (fr.extract_batch, [make_image(640 * 480)] * 10**5),
    "fit_instances": lambda: (
        lambda points: fr.fit_instances(fr.fit_plane, points, **UNBOUNDED_OPTIONS),
        make_cloud(5000, 3),
    ),
    "kmeans": lambda: (fr.kmeans, make_random_descriptors(), 65_536),
    "match": lambda: (fr.match, make_random_descriptors(), make_random_descriptors()),
    "match_batch": lambda: (fr.match_batch, [make_random_descriptors(20_000)], [(0, 0)] * 10**4),
    "nearest": lambda: (fr.nearest, make_random_descriptors(), make_random_descriptors()),
    "search_batch": lambda: (
        make_index(20).search_batch,
        itertools.repeat(make_features(2000), 10**5),
    ),
    "track": lambda: (
        lambda *images: fr.track(*images, window=101),
        *make_large_tracking_problem(),
    ),
    "train": lambda: (fr.Vocabulary.train, make_random_descriptors(), 65_536),
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer's signal")
@pytest.mark.parametrize("name", LONG_CALLS)
def test_keyboard_interrupt_cancels_long_call(name):
    function, *arguments = LONG_CALLS[name]()
    # Python also runs a handler once a call is over, but pending signals coalesce into one.
    signals = iter(range(5))

    def interrupt_on_fifth_signal(*_):
        if next(signals, None) == 4:
            raise KeyboardInterrupt

    # Hypothesis has a callback on collections, which would swallow the exception.
    gc.disable()
    previous_handler = signal.signal(signal.SIGALRM, interrupt_on_fifth_signal)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            function(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
        gc.enable()
    assert len(fr.match(make_features(50), make_features(50))) == 50
