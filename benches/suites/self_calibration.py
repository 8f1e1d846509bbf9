"""Relative pose and rotation with an unknown focal length."""

from collections import defaultdict
from functools import partial

import numpy as np

import fastransac as fr

from ..geometry.accuracy import compute_auc_term
from ..geometry.problems import get_problems
from ..harness import import_peer, print_table, time_call

MAX_FOCAL_RATIO = 1.25
PANORAMA_FOCAL_LENGTH = 705
POSELIB_OPTIONS = {
    "max_epipolar_error": 0.6,
    "max_iterations": 10_000,
    "min_iterations": 1_000,
    "success_prob": 0.999,
}


def center_points(problem):
    """Both point sets relative to their principal points."""
    return [problem[f"x{view}"] - problem[f"K{view}"][:2, 2] for view in "12"]


def estimate_with_fastransac(problem, is_first_known=False, is_centered=True, **options):
    """Returns the pose and the second focal length, each or both None."""
    size = problem["size2"]
    x1, x2 = problem["x1"], problem["x2"]
    if is_centered:
        x1, x2 = (points + (size - 1) / 2 for points in center_points(problem))
    x1, camera1 = (problem["x1"], problem["K1"]) if is_first_known else (x1, None)
    fit = fr.fit_essential(x1, x2, camera1, None, image_size=size, **options)
    return (fit.R, fit.t) if fit else None, fit.cameras[1].K[0, 0] if fit.cameras else None


def estimate_with_poselib(problem):
    estimate = import_peer("poselib").estimate_shared_focal_relative_pose
    pair = estimate(*center_points(problem), np.zeros(2), POSELIB_OPTIONS)[0]
    return (pair.pose.R, pair.pose.t), pair.camera2.focal()


def measure_estimator(estimate, problem):
    (pose, focal), seconds = time_call(partial(estimate, problem))
    is_wrong = focal and abs(np.log(focal / problem["K2"][0, 0])) > np.log(MAX_FOCAL_RATIO)
    auc_term = compute_auc_term("essential", pose, problem)
    return auc_term, pose is not None, focal is not None, bool(is_wrong), 1e3 * seconds


def summarize(results):
    auc, *counts, milliseconds = np.transpose(results)
    return [auc.mean(), *(int(count.sum()) for count in counts), milliseconds.mean()]


def run_relative_pose(settings):
    problems = get_problems("essential", settings.data)
    problems = [problem for problem in problems if np.allclose(problem["K1"], problem["K2"])]
    ours = partial(estimate_with_fastransac, threads=settings.threads)
    estimators = {
        "fastransac": ours,
        "fastransac, no validation": partial(ours, max_false_alarms=np.inf),
        "fastransac, principal point off center": partial(ours, is_centered=False),
        "fastransac, first camera known": partial(ours, is_first_known=True),
    }
    if import_peer("poselib"):
        estimators["PoseLib"] = estimate_with_poselib
    results = defaultdict(list)
    for problem in problems[:: 8 if settings.quick else 1]:
        scene = str(problem.get("name", "synthetic")).partition("/")[0]
        for name, estimate in estimators.items():
            result = measure_estimator(estimate, problem)
            results[None, name].append(result)
            if name in ("fastransac", "PoseLib"):
                results[scene, name].append(result)
    header = ["estimator", "pairs", "AUC", "poses", "focal lengths", "wrong focal lengths", "ms"]
    rows = [[*key, len(values), *summarize(values)] for key, values in results.items()]
    print_table("Unknown focal length", header, [row[1:] for row in rows if row[0] is None])
    print_table("By scene", ["scene", *header], sorted(row for row in rows if row[0]))


def run_panorama(settings):
    features = fr.extract_batch(sorted((settings.data / "panorama").glob("*.jpg")))
    results = []
    for first, second in zip(features, [*features[1:], features[0]], strict=True):
        options = {"matches": fr.match(first, second), "image_size": first.image_size}
        arguments = first.points, second.points, None, None
        call = partial(fr.fit_rotation, *arguments, threads=settings.threads, **options)
        fit, seconds = time_call(call)
        if fit:
            results.append((fit.camera.K[0, 0], fit.camera.distortion[0], 1e3 * seconds))
    focal, k1, milliseconds = np.transpose(results)
    worst = 100 * np.abs(focal / PANORAMA_FOCAL_LENGTH - 1).max()
    print_table(
        "Panorama",
        ["pairs", "found", "median focal length, px", "largest error, %", "median k1", "ms"],
        [
            [
                len(features),
                len(results),
                np.median(focal),
                worst,
                np.median(k1),
                milliseconds.mean(),
            ]
        ],
    )


def run(settings):
    if settings.is_selected("relative_pose"):
        run_relative_pose(settings)
    if settings.data is not None and settings.is_selected("panorama"):
        run_panorama(settings)
