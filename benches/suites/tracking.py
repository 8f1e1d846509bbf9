"""Lucas-Kanade tracking against OpenCV's, both with a forward-backward check of one pixel."""

from functools import partial

import cv2
import numpy as np
from skimage import data

import fastransac as fr

from ..harness import measure_median_seconds, print_table


def make_problem(first, second, flow):
    """OpenCV's corners, and their ground-truth positions in `second`."""
    points = cv2.goodFeaturesToTrack(first, 1000, 0.01, 7)[:, 0]
    truth = points + flow[tuple(points.astype(int).T[::-1])]
    known = np.isfinite(truth).all(axis=1)
    return first, second, points[known], truth[known]


def make_stereo_problem():
    *images, disparity = data.stereo_motorcycle()
    left, right = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images)
    return make_problem(left, right, np.dstack([-disparity, np.zeros_like(disparity)]))


def make_rotation_problem(size):
    """An image rotated by two degrees and translated, with Gaussian noise."""
    first = cv2.resize(data.gravel(), size, interpolation=cv2.INTER_CUBIC)
    motion = cv2.getRotationMatrix2D((size[0] / 2 + 150, size[1] / 2), 2, 1)
    second = cv2.warpAffine(first, motion, size, flags=cv2.INTER_CUBIC)
    second = (second + np.random.default_rng(0).normal(0, 2, second.shape)).clip(0, 255)
    grid = np.mgrid[: size[1], : size[0]][::-1].transpose(1, 2, 0)
    return make_problem(
        first, second.astype(np.uint8), grid @ motion[:, :2].T + motion[:, 2] - grid
    )


def make_opencv_tracker(window):
    def track(first, second, points):
        options = {"winSize": (window, window)}
        forward, forward_ok, _ = cv2.calcOpticalFlowPyrLK(first, second, points, None, **options)
        backward, backward_ok, _ = cv2.calcOpticalFlowPyrLK(second, first, forward, None, **options)
        return forward, (forward_ok & backward_ok)[:, 0].astype(bool) & (
            np.hypot(*(backward - points).T) < 1
        )

    return track


def evaluate_tracker(track, first, second, points, truth):
    tracked, found = track(first, second, points)
    errors = np.hypot(*(tracked - truth).T)[found]
    correct_count, found_count = (errors < 0.5).sum(), max(len(errors), 1)
    seconds = measure_median_seconds(lambda: track(first, second, points), 0.15)
    wrong_fraction = (errors > 1).sum() / found_count
    return correct_count / len(points), correct_count / found_count, wrong_fraction, 1e3 * seconds


def report_degraded_frames(track):
    first, second = data.camera()[100:340, 100:420], data.camera()[103:343, 96:416]
    points = cv2.goodFeaturesToTrack(first, 200, 0.01, 7)[:, 0]
    frames = {
        "sharp": second,
        "blurred": cv2.blur(second, (7, 1)),
        "unrelated": data.grass()[:240, :320],
    }
    rows = []
    for name, frame in frames.items():
        calls = [
            partial(call, first.copy(), frame.copy(), points)
            for call in (track, make_opencv_tracker(9))
        ]
        rows.append((name, *(1e3 * measure_median_seconds(call, 0.1) for call in calls)))
    print_table("200 points at 320x240", ["second frame", "ms", "OpenCV, window 9, ms"], rows)


def run(settings):
    cv2.setNumThreads(settings.threads)

    def track_with_fastransac(first, second, points):
        tracks = fr.track(first, second, points, threads=settings.threads)
        return tracks.points, tracks.found

    datasets = {}
    if settings.data:
        files = map(np.load, sorted((settings.data / "flow").glob("*.npz")))
        datasets["flow"] = [
            make_problem(file["first"], file["second"], file["flow"]) for file in files
        ]
    datasets["stereo"] = [make_stereo_problem()]
    for size in [] if settings.quick else [(320, 240), (1920, 1080)]:
        datasets["rotated {}x{}".format(*size)] = [make_rotation_problem(size)]
    trackers = {"fastransac": track_with_fastransac, "OpenCV, window 9": make_opencv_tracker(9)}
    trackers["OpenCV, window 21"] = make_opencv_tracker(21)
    rows = [
        (name, label, *np.mean([evaluate_tracker(track, *case) for case in problems], axis=0))
        for name, problems in datasets.items()
        for label, track in trackers.items()
    ]
    header = ["pairs", "tracker", "recall at 0.5 px", "precision", "a pixel off", "ms"]
    print_table("Tracking", header, rows)

    report_degraded_frames(track_with_fastransac)
    scene, tracker = np.tile(data.gravel(), (1, 3)), fr.Tracker(threads=settings.threads)
    frames = (scene[:480, left % 800 :][:, :640] for left in range(0, 10**9, 2))
    seconds = measure_median_seconds(lambda: tracker.update(next(frames)))
    print_table("Tracker", ["frames", "ms per frame"], [("640x480, 1,000 points", 1e3 * seconds)])
