"""Batches on executors give the local results, even when a worker dies."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fastransac as fr
from fastransac import _batches

RNG = np.random.default_rng(0)
TEXTURE = RNG.integers(0, 256, (120, 420), "u1")
IMAGES = [TEXTURE[:, start : start + 150] for start in range(0, 260, 13)]
EXTRACT = partial(fr.extract, method="orb", max_features=150)
FEATURES = [EXTRACT(image) for image in IMAGES]


def run_extraction(**options):
    results = fr.extract_batch(iter(IMAGES), "orb", max_features=150, **options)
    return [(item.points.tolist(), item.descriptors.tolist()) for item in results]


def run_matching(**options):
    results = fr.match_batch(FEATURES, [(3, 3), *permutations(range(0, 20), 2)], **options)
    return [(item.pairs.tolist(), item.scores.tolist()) for item in results]


def run_fitting(**options):
    lines = np.random.default_rng(1).normal(size=(100, 40, 2)) * [50, 0.1]
    fits = fr.fit_batch(fr.fit_line, [(points,) for points in lines], seed=4, **options)
    return [(fit.model.tolist(), fit.residuals.tolist()) for fit in fits]


def run_indexing(**options):
    index = fr.Index(fr.Vocabulary.train(FEATURES))
    index.add_batch(enumerate(IMAGES), extract=EXTRACT, **options)
    return index.names, index.search_batch(FEATURES, verify=2)


JOBS = [run_extraction, run_matching, run_fitting, run_indexing]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=tmp_path_factory.mktemp("workers"),
    )
    # On a loaded machine, a worker's restart can exceed the default timeout.
    extended_timeouts = pytest.importorskip("dask").config.set(
        {"distributed.deploy.lost-worker-timeout": "1h"}
    )
    with extended_timeouts, cluster, distributed.Client(cluster) as client:
        yield client


def exit_on_first_run(marker, task):
    result = task()
    if not marker.exists():
        marker.write_text(str(os.getpid()))
        os._exit(1)
    return result


class WorkerKillingClient:
    """A client whose fifth task kills its worker process, the first time it runs."""

    def __init__(self, client, marker):
        self.client, self.scatter, self.marker, self.count = client, client.scatter, marker, 0

    def submit(self, task, **options):
        self.count += 1
        task = partial(exit_on_first_run, self.marker, task) if self.count == 5 else task
        return self.client.submit(task, **options)


@pytest.mark.parametrize("job", JOBS)
def test_cluster_matches_local_results_when_a_worker_exits(job, client, tmp_path):
    expected = job(threads=1)
    client.wait_for_workers(1, timeout=120)
    assert job(executor=client.get_executor()) == expected
    assert job(executor=WorkerKillingClient(client, tmp_path / "dead")) == expected
    assert int((tmp_path / "dead").read_text()) != os.getpid()


def test_workers_resolve_paths_against_the_callers_directory(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for image, expected in zip(IMAGES[:2], FEATURES[:2], strict=True):
        Image.fromarray(image).save("photo.png")
        (features,) = fr.extract_batch(["photo.png"], "orb", max_features=150, executor=client)
        assert np.array_equal(features.descriptors, expected.descriptors)
    index = fr.Index(fr.Vocabulary.train(FEATURES))
    index.add_batch({"photo": "photo.png"}, extract=EXTRACT, executor=client)
    assert index.search(FEATURES[1])[0].name == "photo"
    Path("bad.png").write_text("text")
    with pytest.raises(ValueError, match=r"images\[1\].*bad\.png"):
        fr.extract_batch(["photo.png", "bad.png"], executor=client)


@pytest.mark.parametrize("job", JOBS)
def test_thread_pool_executor_matches_local_results_and_stays_open(job):
    with ThreadPoolExecutor(3) as pool:
        assert job(executor=pool, progress=True) == job(executor=pool, threads=2) == job(threads=2)
    for invalid_executor in ("dask", ThreadPoolExecutor):
        with pytest.raises(TypeError, match="executor must be"):
            job(executor=invalid_executor)


def round_trip_misaligned(value):
    buffers = []
    data = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(
        data, buffers=[memoryview(b"-" + bytes(item.raw()))[1:] for item in buffers]
    )


def run_float_matching(**options):
    features = fr.extract_batch(IMAGES[:3], max_features=100, **options)
    results = [*fr.match_batch(features, [(0, 1), (1, 2)], **options), fr.match(*features[:2])]
    fit = fr.fit_homography(features[0].points, features[1].points, matches=results[0])
    return [item.pairs.tolist() for item in (*results, fr.match_guided(*features[:2], fit))]


@pytest.mark.parametrize("job", [*JOBS, run_float_matching])
def test_batches_accept_misaligned_read_only_arrays(job):
    class MisaligningExecutor(ThreadPoolExecutor):
        def submit(self, task):
            return super().submit(lambda: round_trip_misaligned(round_trip_misaligned(task)()))

    with MisaligningExecutor(1) as pool:
        assert job(executor=pool) == job()


def test_map_batch_bounds_read_ahead_of_infinite_input(monkeypatch):
    monkeypatch.setattr(_batches, "_MAX_PENDING_BYTES", 10_000)
    consumed = []

    def generate_items():
        while True:
            consumed.append(np.zeros(1000, "u1"))
            yield consumed[-1]

    def job(item, threads):
        # Blocks the worker, so that the producer reads ahead as far as it is allowed to.
        threading.Event().wait(0.05)
        return len(consumed)

    with ThreadPoolExecutor(1) as pool:
        results = _batches.map_batch(job, generate_items(), "items", None, pool)
        assert next(results) <= 11
        results.close()


def test_match_batch_sends_each_image_to_few_tasks():
    sizes = []

    class SizeRecordingExecutor(ThreadPoolExecutor):
        def submit(self, task):
            sizes.append(len(pickle.dumps(task)))
            return super().submit(task)

    images = RNG.random((80, 8, 128))
    with SizeRecordingExecutor(1) as pool:
        fr.match_batch(images, np.argwhere(np.tri(80, k=-1)), executor=pool)
    assert sum(sizes) < 12 * images.nbytes
    assert len(sizes) > 20
