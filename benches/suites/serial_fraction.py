"""The fraction of each long call's CPU time that more cores cannot shorten. Linux only.

It is measured on CPU clocks, so it depends neither on this machine's cores nor on its load.
docs/benchmarks/serial-fraction.md describes the method.
"""

import ctypes
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from PIL import Image

import fastransac as fr
from fastransac import _core

from ..harness import print_table

CORE_COUNT = 16


@contextmanager
def sample_gil():
    """Yields the counts of worker threads' samples without the GIL and with it."""
    with tempfile.TemporaryDirectory() as directory:
        source, file = Path(__file__).parents[1] / "gil_sampler.rs", Path(directory, "sampler.so")
        command = ["rustc", "--edition=2024", "--crate-type=cdylib", "-O", source, "-o", file]
        subprocess.run(command, check=True)
        sampler = ctypes.CDLL(file)
    ctypes.CDLL(None).signal(signal.SIGPROF, sampler.record_sample)
    signal.setitimer(signal.ITIMER_PROF, 1e-3, 1e-3)
    try:
        yield np.ctypeslib.as_array((ctypes.c_uint64 * 2).in_dll(sampler, "SAMPLE_COUNTS"))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def compute_makespan(start, task_ends):
    """The duration of a region if each task goes to the first idle one of `CORE_COUNT` cores."""
    loads = [0.0] * CORE_COUNT
    for begin, end in pairwise([start, *task_ends]):
        loads[loads.index(min(loads))] += end - begin
    return max(loads)


def measure_call(call, sample_counts, duration):
    """The CPU ms of `call`, its serial fraction, and its projected speed-up."""
    call()
    sample_counts[:] = 0
    run_count = total = caller = parallel = makespan = 0
    while total < duration:
        total_start, caller_start = time.process_time(), time.thread_time()
        regions = _core.record_parallel_regions(call, CORE_COUNT, time.thread_time)
        caller += time.thread_time() - caller_start
        total += time.process_time() - total_start
        parallel += sum(ends[-1] - start for _, start, ends in regions if ends)
        makespan += sum(compute_makespan(start, ends) for _, start, ends in regions)
        run_count += 1
    workers = total - caller
    serial = caller - parallel + workers * sample_counts[1] / max(sample_counts.sum(), 1)
    projected = serial + makespan + (total - serial - parallel) / CORE_COUNT
    return 1e3 * total / run_count, f"{serial / total:.1%}", f"{total / projected:.1f}"


def make_texture(width, height, seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (height // 12, width // 12, 3), "u1")
    return Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC)


def make_matches(count, seed):
    """Two views of a rigid scene, half of them outliers; the points; and a plane's second view."""
    rng = np.random.default_rng(seed)
    points = rng.uniform((-2, -2, 4), (2, 2, 9), (count, 3))
    first, second = (
        800 * p[:, :2] / p[:, 2:] + 500 for p in (points, np.add(points, (1, 0.1, 0.2)))
    )
    views = np.array([second, 0.9 * first + 30]) + rng.normal(0, 0.5, (2, count, 2))
    is_outlier = rng.random(count) < 0.5
    views[:, is_outlier] = rng.uniform(100, 900, (is_outlier.sum(), 2))
    return first, views[0], points, views[1]


def iterate_fits(_settings, _directory):
    camera = fr.Camera([[800, 0, 500], [0, 800, 500], [0, 0, 1]])

    def list_problems(count, seed):
        first, second, points, on_plane = make_matches(count, seed)
        return {
            fr.fit_homography: (first, on_plane),
            fr.fit_fundamental: (first, second),
            fr.fit_essential: (first, second, camera, camera),
            fr.fit_absolute_pose: (second, points, camera),
        }

    batch = [list_problems(2000, seed) for seed in range(1000)]
    for estimator, arguments in list_problems(100_000, 0).items():
        name, problems = estimator.__name__, [problems[estimator] for problems in batch]
        yield f"{name}, 100,000 matches", partial(estimator, *arguments)
        yield f"fit_batch of {name}, 1,000 × 2,000", partial(fr.fit_batch, estimator, problems)


def list_files(settings, directory, name, size, count):
    """`count` JPEG files of the data set `name`, or synthetic ones of `size`."""
    if settings.data:
        return sorted(file for file in (settings.data / name).iterdir() if is_jpeg(file))[:count]
    files = [directory / f"{name}-{seed}.jpg" for seed in range(count)]
    for seed, file in enumerate(files):
        make_texture(*size, seed).save(file)
    return files


def is_jpeg(file):
    return file.suffix.lower() == ".jpg"


def iterate_features(settings, directory):
    (file,) = list_files(settings, directory, "drone", (4000, 2250), 1)
    with Image.open(file) as image:
        color, gray = np.asarray(image), np.asarray(image.convert("L"))
    for method in ("sift", "orb", "harris", "hessian_affine", "mser"):
        yield f"extract, {method}, 4000 × 2250 RGB array", partial(fr.extract, color, method)
    yield "extract, sift, 4000 × 2250 gray array", partial(fr.extract, gray)
    yield "extract, sift, 4000 × 2250 JPEG file", partial(fr.extract, file)
    files = list_files(settings, directory, "ukbench", (640, 480), 32)
    for method in ("sift", "orb"):
        yield f"extract_batch, {method}, 32 JPEG files", partial(fr.extract_batch, files, method)


def iterate_search(settings, directory):
    files = list_files(settings, directory, "ukbench", (640, 480), 32)
    for method in ("orb", "sift"):
        features = fr.extract_batch(files, method)
        rows = np.concatenate([entry.descriptors for entry in features])
        for count in (4000, 16_000):
            pair = rows[:count], rows[count : 2 * count]
            call = partial(fr.match, *pair, metric=features[0].metric)
            yield f"match, {method}, {count:,} × {count:,}", call
        strongest = [entry[:1000] for entry in features[:16]]
        call = partial(fr.match_batch, strongest, list(combinations(range(16), 2)))
        yield f"match_batch, {method}, 120 pairs of 1,000", call
    points = np.random.default_rng(0).random((2, 200_000, 3))
    yield "nearest, 200,000 3-D points", partial(fr.nearest, *points)
    yield "Vocabulary.train, 32 images", partial(fr.Vocabulary.train, features)
    vocabulary = fr.Vocabulary.train(features)

    def build_index(images, container=dict, **options):
        index = fr.Index(vocabulary)
        index.add_batch(container(enumerate(images)), **options)
        return index.search(features[0][:1])  # Builds the inverted file.

    yield "Index.add_batch, 320 images' features", partial(build_index, 10 * features)
    yield "Index.add_batch, the same from an iterator", partial(build_index, 10 * features, iter)
    yield "Index.add_batch, 32 JPEG files", partial(build_index, files, extract=fr.extract)


def run(settings):
    with tempfile.TemporaryDirectory() as directory, sample_gil() as sample_counts:
        for part in (iterate_fits, iterate_features, iterate_search):
            name = part.__name__.removeprefix("iterate_")
            if not settings.is_selected(name):
                continue
            # The GIL is sampled at the kernel's tick, typically 250 Hz, so batches run longer.
            rows = [
                [case, *measure_call(call, sample_counts, choose_duration(settings, case))]
                for case, call in part(settings, Path(directory))
            ]
            header = ["call", "CPU time, ms", "serial fraction", f"speed-up on {CORE_COUNT} cores"]
            print_table(f"Serial fraction: {name}", header, rows)


def choose_duration(settings, case):
    return (2.0 if "_batch" in case else 0.3) / (4 if settings.quick else 1)
