"""Executor overhead: batches on a local Dask cluster, against as many local threads."""

import tempfile
import time
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from PIL import Image

import fastransac as fr

from ..harness import print_table, time_call

EXTRACT = partial(fr.extract, max_features=1000, threads=1)


def list_images(data, directory, count):
    if data is not None:
        return sorted((data / "ukbench").glob("*.jpg"))[:count]
    rng = np.random.default_rng(0)
    for image_number in range(count):
        texture = Image.fromarray(rng.integers(0, 256, (60, 80), "u1"))
        texture.resize((640, 480), Image.Resampling.BICUBIC).save(directory / f"{image_number}.jpg")
    return sorted(directory.iterdir())


def make_jobs(files):
    """Each job's item count, and a function that takes `threads` or `executor`."""
    features = fr.extract_batch(files, max_features=1000)
    vocabulary = fr.Vocabulary.train(features)
    pairs = list(combinations(range(len(files) // 2), 2))
    matched_pairs = zip(pairs[:1000], fr.match_batch(features, pairs[:1000]), strict=True)
    problems = [
        (features[a].points[m.pairs[:, 0]], features[b].points[m.pairs[:, 1]])
        for (a, b), m in matched_pairs
    ]

    def add_to_index(**options):
        fr.Index(vocabulary).add_batch({file: file for file in files}, extract=EXTRACT, **options)

    return {
        "extract_batch": (len(files), partial(fr.extract_batch, files, max_features=1000)),
        "match_batch": (len(pairs), partial(fr.match_batch, features, pairs)),
        "fit_batch": (len(problems), partial(fr.fit_batch, fr.fit_homography, problems)),
        "add_batch": (len(files), add_to_index),
    }


def run(settings):
    rows, workers = [], settings.threads
    cluster = LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with tempfile.TemporaryDirectory() as directory, cluster, Client(cluster) as client:
        files = list_images(settings.data, Path(directory), 40 if settings.quick else 200)
        fr.extract_batch(files[: 2 * workers], executor=client)
        for name, (count, job) in make_jobs(files).items():
            local_seconds = time_call(partial(job, threads=workers))[1]
            # The scheduler runs in this process too.
            start = time.process_time()
            cluster_seconds = time_call(partial(job, executor=client))[1]
            seconds = local_seconds, cluster_seconds, time.process_time() - start
            rows.append([name, count, *(1e3 * duration / count for duration in seconds)])
    header = ["job", "items", "threads, ms/item", "cluster, ms/item", "client CPU, ms/item"]
    print_table(f"{workers} workers", header, rows)
