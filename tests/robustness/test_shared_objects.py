"""Threads share objects and their caches, which must not rely on the GIL."""

import copy
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import fastransac as fr
from benches.catalogue.inputs import make_cloud, make_features, make_image, make_outline
from benches.catalogue.recognition import make_recognizer, make_scene, make_shape_library
from benches.catalogue.search import make_vocabulary

from .test_concurrency import to_comparable

THREAD_COUNT = 4


def run_simultaneously(task):
    """The results of `task(index)` on each of several threads, which start together."""
    barrier = threading.Barrier(THREAD_COUNT, timeout=60)

    def run_after_barrier(index):
        barrier.wait()
        return task(index)

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        return list(pool.map(run_after_barrier, range(THREAD_COUNT)))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_import_keeps_gil_disabled():
    program = """
import sys, numpy
from fastransac import *
match_images(*numpy.random.default_rng(0).random((2, 60, 60)))
print(sys._is_gil_enabled())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_index_with_concurrent_adds_removes_and_searches_equals_serial_index():
    index, expected = fr.Index(make_vocabulary()), fr.Index(make_vocabulary())

    def edit_and_search(thread):
        for image in range(10 * thread, 10 * thread + 10):
            index.add(image, make_features(100, image))
            assert index.search(make_features(100, image), 1)[0].name == image
            if image % 2:
                index.remove(image)

    run_simultaneously(edit_and_search)
    for image in index.names:
        expected.add(image, make_features(100, image))
    assert sorted(index.names) == list(range(0, 10 * THREAD_COUNT, 2))
    query = make_features(100, 4)
    assert to_comparable(index.search(query)) == to_comparable(expected.search(query))


def test_recognizer_concurrent_first_finds_equal_serial_find():
    # With over 10 objects, a search uses an index. The copies have empty caches.
    shared, serial = (copy.deepcopy(make_recognizer(11)) for _ in range(2))
    scene = make_scene(320 * 240)
    expected = serial.find(scene)
    assert [detection.name for detection in expected] == ["object 0"]
    for result in run_simultaneously(lambda _: shared.find(scene)):
        assert to_comparable(result) == to_comparable(expected)


def test_shape_library_concurrent_first_searches_equal_serial_search():
    shared, serial = (copy.deepcopy(make_shape_library(100)) for _ in range(2))
    expected = to_comparable(serial.search(make_outline(100, 3)))
    for result in run_simultaneously(lambda _: shared.search(make_outline(100, 3))):
        assert to_comparable(result) == expected


def test_trackers_on_shared_frames_equal_serial_tracker():
    frames = [make_image(160 * 120, left=left) for left in range(5)]

    def track_frames(_):
        tracker = fr.Tracker()
        return to_comparable([tracker.update(frame) for frame in frames])

    assert run_simultaneously(track_frames) == [track_frames(0)] * THREAD_COUNT


def test_extract_from_shared_file_equals_serial_extract(tmp_path):
    Image.fromarray(make_image(160 * 120)).save(path := tmp_path / "image.png")
    results = run_simultaneously(lambda _: to_comparable([fr.extract(path) for _ in range(5)]))
    assert results == [to_comparable([fr.extract(path)] * 5)] * THREAD_COUNT


def test_fit_on_thread_started_within_finished_batch_is_not_cancelled():
    line = make_cloud(50, 1) * [1, 2]
    with ThreadPoolExecutor(1) as pool:

        def fit_on_pool(points, **options):
            return pool.submit(fr.fit_line, points, **options).result()

        (expected,) = fr.fit_batch(fit_on_pool, [(line,)])
        np.testing.assert_array_equal(fit_on_pool(line).model, expected.model)
