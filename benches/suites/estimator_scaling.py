"""The estimators on very small and very large inputs, and on two threads.
Parts: small, tracks, threads, batch, memory."""

from collections import defaultdict

import numpy as np

import fastransac as fr

from ..geometry import peers
from ..geometry.accuracy import AUC_LIMITS
from ..geometry.problems import generate_camera_problem, get_arguments, get_problems, load_problems
from ..harness import (
    import_peer,
    measure_extra_megabytes,
    measure_interleaved,
    measure_median_seconds,
    print_table,
)


def report_small(settings):
    if import_peer("cv2") is None:
        return
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 500, (20, 1)) * [1, 0.5] + rng.normal(0, 0.3, (20, 2))
    rows = [["line", 1e6 * measure_median_seconds(lambda: fr.fit_line(points), 0.05), "", ""]]
    for task in AUC_LIMITS:
        problems = [generate_camera_problem(task, 20, 1, 0.1, seed) for seed in range(5)]
        estimators = [
            peers.wrap_fastransac(task, False),
            peers.wrap_magsac(task),
            peers.wrap_opencv(task, "RANSAC", 1, 1000),
        ]
        rounds = [
            [
                [measure_median_seconds(estimator(problem)[0], 0.003) for estimator in estimators]
                for problem in problems
            ]
            for _ in range(9)
        ]
        rows.append([task, *(1e6 * np.median(rounds, axis=0).mean(0))])
    print_table("µs for 20 inliers", ["task", "fastransac", "USAC_MAGSAC", "OpenCV RANSAC"], rows)


def _pair_track_estimators(cv2, x1, x2, K, threads):
    """Each of our calls with OpenCV's. Its thresholds are its defaults, which end it soonest."""
    magsac, confidence = cv2.USAC_MAGSAC, peers.CONFIDENCE

    def find_essential():
        return cv2.findEssentialMat(x1, x2, K, magsac, confidence, 1.0)

    return {
        "fit_homography": (
            lambda: fr.fit_homography(x1, x2, threads=threads),
            lambda: cv2.findHomography(x1, x2, magsac, 3.0, confidence=confidence),
        ),
        "fit_fundamental": (
            lambda: fr.fit_fundamental(x1, x2, threads=threads),
            lambda: cv2.findFundamentalMat(x1, x2, magsac, 3.0, confidence),
        ),
        "fit_essential": (lambda: fr.fit_essential(x1, x2, K, K, threads=threads), find_essential),
        "fit_two_view": (lambda: fr.fit_two_view(x1, x2, K, K, threads=threads), find_essential),
        "fit_affine": (
            lambda: fr.fit_affine(x1, x2, threads=threads),
            lambda: cv2.estimateAffine2D(x1, x2),
        ),
        "fit_similarity": (
            lambda: fr.fit_similarity(x1, x2, threads=threads),
            lambda: cv2.estimateAffinePartial2D(x1, x2),
        ),
    }


def report_tracks(settings):
    if (cv2 := import_peer("cv2")) is None:
        return
    steps, rows = load_problems(settings.data / "video.npz")[:: 4 if settings.quick else 1], []
    for row_count in (20, 100, 300):
        rng, seconds = np.random.default_rng(0), defaultdict(list)
        for step in steps:
            selected = rng.permutation(len(step["x1"]))[:row_count]
            x1, x2 = step["x1"][selected], step["x2"][selected]
            for name, calls in _pair_track_estimators(
                cv2, x1, x2, step["K"], settings.threads
            ).items():
                seconds[name].append(measure_interleaved(calls, 0))
        for name, pairs in seconds.items():
            ours, peer = 1e6 * np.mean(pairs, axis=0)
            rows.append([name, row_count, ours, peer, peer / ours])
    header = ["call", "tracks", "µs", "OpenCV, µs", "speed-up"]
    print_table("Steps of a video", header, sorted(rows))


def report_threads(settings):
    rows = []
    for task in AUC_LIMITS:
        low_inlier_ratio = 0.3 if task in ("fundamental", "essential") else 0.1
        estimator = getattr(fr, f"fit_{task}")
        for count, inlier_ratio in ((100_000, 0.5), (2000, low_inlier_ratio), (50, 0.7)):
            problems = [
                get_arguments(task, generate_camera_problem(task, count, inlier_ratio, 0.5, seed))
                for seed in range(4)
            ]
            # The first call on two threads has to wake the worker.
            rounds = [
                [_bind_threads(estimator, arguments, thread_count) for thread_count in (1, 1, 2, 2)]
                for arguments in problems
            ]
            _, one_thread, two_threads_cold, two_threads = np.mean(
                [measure_interleaved(calls, 0.3) for calls in rounds], axis=0
            )
            rows.append(
                [
                    task,
                    f"{count:,}",
                    inlier_ratio,
                    1e3 * one_thread,
                    one_thread / two_threads,
                    one_thread / two_threads_cold,
                ]
            )
    header = [
        "task",
        "points",
        "inliers",
        "ms, 1 thread",
        "speed-up",
        "speed-up with a sleeping worker",
    ]
    print_table("Two threads on one problem", header, rows)


def _bind_threads(estimator, arguments, threads):
    return lambda: estimator(*arguments, threads=threads)


def report_batch(settings):
    rows, count = [], 1000 if settings.quick else 10_000
    for task in ("homography", "essential"):
        problems = [get_arguments(task, problem) for problem in get_problems(task, settings.data)]
        arguments = getattr(fr, f"fit_{task}"), (problems * (count // len(problems) + 1))[:count]
        one_thread, two_threads = measure_interleaved(
            [_bind_threads(fr.fit_batch, arguments, thread_count) for thread_count in (1, 2)],
            min_rounds=2,
        )
        rows.append([task, one_thread, two_threads, one_thread / two_threads])
    print_table(
        f"fit_batch on {count:,} pairs", ["task", "s, 1 thread", "s, 2 threads", "speed-up"], rows
    )


def report_memory(settings):
    rows = []
    for count in (100_000, 1_000_000, 10_000_000)[: 2 if settings.quick else 3]:
        setup = f"""
import numpy as np, fastransac as fr
x1, x2 = np.random.default_rng(0).uniform(0, 1000, (2, {count}, 2))
x2[::2] = x1[::2] + x2[::2] / 1000
"""
        megabytes = measure_extra_megabytes(setup, "assert fr.fit_homography(x1, x2)")
        rows.append([f"{count:,}", megabytes, megabytes * 2**20 / count])
    print_table(
        "Memory of fit_homography beyond its input", ["points", "MB", "bytes per point"], rows
    )


def run(settings):
    for part in (report_small, report_tracks, report_threads, report_batch, report_memory):
        if settings.is_selected(part.__name__.removeprefix("report_")):
            part(settings)
