"""The recognizer on pasted word marks, icons and covers, and on their look-alikes."""

import statistics
from functools import partial

import numpy as np
from PIL import Image

import fastransac as fr

from ..harness import print_table, time_call
from ..logos import SPLITS, generate_trials
from .recognition import compute_iou

TRIAL_COUNTS = {"words": 120, "icons": 60, "badges": 30, "covers": 40}
MIN_IOU = 0.7


def load_photos(data, split_index):
    """Backgrounds of at most 640 pixels a side. With `data`, the splits share none."""
    if data is None:
        from skimage import data as samples

        loaders = samples.coffee, samples.rocket, samples.astronaut, samples.gravel, samples.brick
        images = [Image.fromarray(load()) for load in loaders]
    else:
        steps = {"ukbench/*": 24, "landmarks/reference/*": 3, "clutter/*/scenes/*.jpg": 4}
        images = [
            Image.open(path)
            for pattern, step in steps.items()
            for path in sorted(data.glob(pattern))[split_index * (step // 2) :: step]
        ]
    for image in images:
        image.thumbnail((640, 640))
    return [np.asarray(image.convert("RGB")) for image in images]


def evaluate_trials(trials, threads):
    """The marks found, the look-alikes reported, other false detections, and the median ms."""
    found_count, lookalike_count, other_count, seconds = 0, 0, 0, []
    for mark, scene, box, other_scene in trials:
        recognizer = fr.Recognizer()
        recognizer.add("mark", mark, threads=threads)
        lookalike_count += len(recognizer.find(other_scene, threads=threads))
        detections, elapsed = time_call(partial(recognizer.find, scene, threads=threads))
        is_found = any(compute_iou(each.box, box) >= MIN_IOU for each in detections)
        found_count += is_found
        other_count += len(detections) - is_found
        seconds.append(elapsed)
    return found_count, lookalike_count, other_count, 1000 * statistics.median(seconds)


def run(settings):
    rows = []
    for split_index, (name, split) in enumerate(SPLITS.items()):
        photos = load_photos(settings.data, split_index)
        for kind, full_count in TRIAL_COUNTS.items():
            if settings.is_selected(f"{name} {kind}"):
                count = full_count // 15 if settings.quick else full_count
                trials = generate_trials(kind, split, photos, count, seed=2 * split_index)
                rows.append((name, kind, count, *evaluate_trials(trials, settings.threads)))
    header = ("split", "marks", "trials", "found", "look-alikes reported", "other false", "ms")
    print_table("Pasted marks", header, rows)
