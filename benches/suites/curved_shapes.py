"""Cylinders against pyRANSAC-3D, and ellipses against scikit-image. Parts: mug, ellipses."""

import random
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np

import fastransac as fr

from ..geometry.accuracy import arccos_degrees
from ..geometry.curved_shapes import compute_ellipse_distances, compute_ellipse_points
from ..geometry.problems import load_problems
from ..harness import import_peer, print_table, time_call

# In meters: about four standard deviations of the scan's noise.
MUG_THRESHOLD = 0.003
# The point count, the inlier ratio and the arc's degrees.
ELLIPSE_CASES = ((100, 1.0, 360), (100, 0.7, 360), (100, 0.7, 180), (100, 0.5, 360))


def summarize_cylinders(fit_with_seed, seed_count, table_normal):
    """`fit_with_seed` returns a direction and a radius."""
    results = [time_call(partial(fit_with_seed, seed)) for seed in range(seed_count)]
    radii = [1e3 * radius for (_, radius), _ in results]
    tilts = [arccos_degrees(abs(direction @ table_normal)) for (direction, _), _ in results]
    milliseconds = 1e3 * np.median([seconds for _, seconds in results])
    return seed_count, min(radii), max(radii), max(tilts), milliseconds


def report_mug(settings):
    if not settings.data or (peer := import_peer("pyransac3d")) is None:
        return
    scans = load_problems(settings.data / "scans.npz")
    scan = next(scan["points"] for scan in scans if scan["name"] == "mug").astype(float)
    table = fr.fit_plane(scan)

    def run_fastransac(points, seed):
        model = fr.fit_cylinder(points, seed=seed, threads=settings.threads).model
        return model[3:6], model[6]

    def run_peer(points, seed):
        random.seed(seed)
        with np.errstate(all="ignore"):
            _, direction, radius, _ = peer.Cylinder().fit(points, MUG_THRESHOLD, 1000)
        return direction, radius

    rows = [
        (name, label, *summarize_cylinders(partial(run, points), seed_count, table.model[:3]))
        for name, points in (("with the table", scan), ("without it", scan[~table.inliers]))
        for label, run, seed_count in (
            ("fastransac", run_fastransac, 10 if settings.quick else 100),
            ("pyRANSAC-3D", run_peer, 1 if settings.quick else 3),
        )
    ]
    header = ["scan", "estimator", "seeds", "min radius, mm", "max radius, mm", "max tilt, °", "ms"]
    print_table("The mug", header, rows)


def generate_ellipse_problem(seed, point_count, inlier_ratio, degrees):
    """Points with a noise of 1 among uniform outliers, and the noise-free inliers."""
    rng, inlier_count = np.random.default_rng(seed), round(point_count * inlier_ratio)
    model = rng.uniform([230, 230, 150, 60, 0], [270, 270, 220, 150, np.pi])
    anomalies = rng.uniform(0, 2 * np.pi) + np.radians(rng.uniform(0, degrees, inlier_count))
    exact = compute_ellipse_points(model, anomalies)
    outliers = rng.uniform(0, 500, (point_count - inlier_count, 2))
    return rng.permutation(np.vstack([rng.normal(exact, 1), outliers])), exact


def run_scikit_image(points):
    from skimage.measure import EllipseModel, ransac

    # scikit-image 0.26 fails on the complex dtype that NumPy's `eig` returns for real results.
    def compute_real_eig(matrix, eig=np.linalg.eig):
        return tuple(map(np.real_if_close, eig(matrix)))

    with warnings.catch_warnings(action="ignore"), patch("numpy.linalg.eig", compute_real_eig):
        model, _ = ransac(
            points, EllipseModel, 5, 3, max_trials=1000, stop_probability=0.999, rng=0
        )
    return (*model.center, *model.axis_lengths, model.theta) if model else None


def summarize_ellipses(estimate, problems):
    errors, times = [], []
    for points, exact in problems:
        model, seconds = time_call(partial(estimate, points))
        distances = np.inf if model is None else compute_ellipse_distances(model, exact)
        errors.append(np.sqrt(np.mean(np.square(distances))))
        times.append(seconds)
    return np.mean(errors), 1e3 * np.median(times)


def report_ellipses(settings):
    def run_fastransac(points):
        return fr.fit_ellipse(points, threads=settings.threads).model

    rows = []
    for case in ELLIPSE_CASES:
        problems = [generate_ellipse_problem(seed, *case) for seed in range(8)]
        problems = problems[:2] if settings.quick else problems
        ours, peer = (
            summarize_ellipses(estimate, problems)
            for estimate in (run_fastransac, run_scikit_image)
        )
        rows.append((*case, *ours, *peer))
    header = ["points", "inlier ratio", "arc, °", "error", "ms", "scikit-image error", "its ms"]
    print_table("Ellipses", header, rows)


def run(settings):
    for part in (report_mug, report_ellipses):
        if settings.is_selected(part.__name__.removeprefix("report_")):
            part(settings)
