"""The calls of fastransac.opencv beside cv2's, with the same arguments."""

from functools import partial

import cv2
import numpy as np

from fastransac import opencv

from ..harness import measure_median_seconds, print_table

K = np.array([[800.0, 0, 640], [0, 800, 480], [0, 0, 1]])


def make_calls(match_count):
    """Each function's name and arguments, for matches of which half are outliers."""
    rng = np.random.default_rng(0)
    world = rng.uniform([-3, -2, 5], [3, 2, 10], (match_count, 3))

    def project_points(rvec, tvec):
        return cv2.projectPoints(world, np.array(rvec), np.array(tvec), K, None)[0][:, 0]

    def add_noise_and_outliers(points, noise=0.5):
        points = points + rng.normal(0, noise, points.shape)
        points[::2] = rng.permutation(points[::2])
        return points

    x1, x2 = (
        project_points([0.0] * 3, [0.0] * 3),
        add_noise_and_outliers(project_points([0.05, -0.2, 0.1], [1.0, 0.1, 0.2])),
    )
    transformed = add_noise_and_outliers(x1 @ [[0.9, 0.2], [-0.2, 0.9]] + 15)
    return {
        "findHomography": (x1, transformed, cv2.RANSAC),
        "findFundamentalMat": (x1, x2),
        "findEssentialMat": (x1, x2, K),
        "recoverPose": (opencv.findEssentialMat(x1, x2, K)[0], x1, x2, K),
        "solvePnPRansac": (world, x2, K, None),
        "estimateAffine2D": (x1, transformed),
        "estimateAffinePartial2D": (x1, transformed),
        "estimateAffine3D": (100 * world, add_noise_and_outliers(110 * world + 5)),
    }


def run(settings):
    cv2.setNumThreads(settings.threads)
    sizes, rows = (100, 2000) if settings.quick else (100, 2000, 20000), []
    for size in sizes:
        for name, arguments in make_calls(size).items():
            ours, theirs = (
                1e3 * measure_median_seconds(partial(getattr(module, name), *arguments), 0.05)
                for module in (opencv, cv2)
            )
            rows.append([f"`{name}`", f"{size:,}", f"{ours:.3g}", f"{theirs:.3g}"])
    header = ["call", "matches", "fastransac, ms", "OpenCV, ms"]
    print_table("OpenCV's calls", header, sorted(rows, key=lambda row: row[0]))
