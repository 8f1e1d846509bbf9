"""Locating three polyhedra in shaded scenes with noise and clutter lines. There is no peer."""

import numpy as np

from fastransac.wireframe import Model, locate

from ..harness import print_table, time_call
from ..polyhedra import MODELS, K, compute_pose_errors, render_scene

THREE_MODELS = ("box", "wedge", "pyramid")
CASES = {
    "30% occluded by disks": (THREE_MODELS, {}),
    "30% occluded by squares": (THREE_MODELS, {"square_occluders": True}),
    "unoccluded": (THREE_MODELS, {"occlusion": 0}),
    "disks, five models": (tuple(MODELS), {}),
    "disks, with single-face views": (THREE_MODELS, {"min_faces": 1}),
}


def run(settings):
    rows, scene_count = [], 10 if settings.quick else 60
    for case, (names, options) in CASES.items():
        if not settings.is_selected(case):
            continue
        models = {name: Model(*MODELS[name]) for name in names}
        errors, detection_count, seconds = [], 0, 0
        for seed in range(scene_count):
            image, ground_truth = render_scene(
                np.random.default_rng(seed).permutation(names)[:3], seed, **options
            )
            detections, elapsed = time_call(
                lambda m=models, i=image: locate(m, i, K, threads=settings.threads)
            )
            errors += compute_pose_errors(detections, ground_truth)
            detection_count, seconds = detection_count + len(detections), seconds + elapsed
        is_correct = np.less(errors, 2)
        median = float(np.median(errors))
        rows.append(
            (
                case,
                f"{is_correct.mean():.1%}",
                detection_count - is_correct.sum(),
                median,
                1000 * seconds / scene_count,
            )
        )
    header = ("scenes", "recall", "false positives", "median error, °", "ms")
    print_table(f"{scene_count} scenes of three polyhedra", header, rows)
