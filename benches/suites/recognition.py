"""The recognizer beside OpenCV's SIFT, ratio test and USAC_MAGSAC for each model view."""

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import fastransac as fr

from ..harness import measure_median_seconds, print_table, time_call


class OpenCVBaseline:
    def __init__(self, max_features):
        self.sift, self.matcher, self.views = cv2.SIFT_create(max_features), cv2.BFMatcher(), []

    def extract_features(self, image):
        gray = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        keypoints, descriptors = self.sift.detectAndCompute(gray, None)
        return np.float32([each.pt for each in keypoints]), descriptors

    def add(self, name, image):
        # Model views on white are boxed by what is not white.
        y, x = np.nonzero(np.atleast_3d(image).min(axis=2) < 245)
        corners = np.float32([[a, b] for a in (x.min(), x.max()) for b in (y.min(), y.max())])
        self.views.append((name, corners, *self.extract_features(image)))

    def find(self, image):
        """Each object's name and box, from its view with the most inliers, if that has 15."""
        (points, descriptors), best = self.extract_features(image), {}
        for name, corners, view_points, view_descriptors in self.views:
            nearest = self.matcher.knnMatch(view_descriptors, descriptors, 2)
            # Keeps one match per scene point: many-to-one matches give degenerate homographies.
            pairs = {
                tuple(points[a.trainIdx]): (a.queryIdx, a.trainIdx)
                for a, b in nearest
                if a.distance < 0.75 * b.distance
            }
            if len(pairs) < 15:
                continue
            first, second = np.transpose(list(pairs.values()))
            H, inliers = cv2.findHomography(view_points[first], points[second], cv2.USAC_MAGSAC, 5)
            if H is not None and inliers.sum() > best.get(name, (14,))[0]:
                projected = cv2.perspectiveTransform(corners[None], H)[0].clip(
                    0, image.shape[1::-1]
                )
                best[name] = inliers.sum(), (*projected.min(axis=0), *projected.max(axis=0))
        return [(name, box) for name, (_, box) in best.items()]


def read_image(path):
    return np.asarray(Image.open(path))


def compute_iou(a, b):
    intersection = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return intersection / (
        sum(np.prod(np.subtract(box[2:], box[:2])) for box in (a, b)) - intersection
    )


def evaluate_detector(find, scenes):
    """True positives, false positives and mean ms. A ground truth of None accepts any box."""
    true_positives, false_positives, seconds = 0, 0, []
    find(scenes[0][0])
    for image, truth in scenes:
        detections, elapsed = time_call(lambda image=image: find(image))
        seconds.append(elapsed)
        unmatched = dict(truth)
        for name, box in detections:
            if name in unmatched and (
                unmatched[name] is None or compute_iou(box, unmatched[name]) >= 0.5
            ):
                true_positives += 1
                del unmatched[name]
            else:
                false_positives += 1
    return true_positives, false_positives, 1000 * statistics.mean(seconds)


def compare_detectors(title, views, scenes, settings, distractors=(), baseline_features=0):
    rows = []
    recognizer = fr.Recognizer()

    def find(image):
        return [(each.name, each.box) for each in recognizer.find(image, threads=settings.threads)]

    for batch in filter(None, (views, distractors)):
        for name, image in batch:
            recognizer.add(name, image, threads=settings.threads)
        rows.append((f"fastransac, {len(recognizer)} objects", *evaluate_detector(find, scenes)))
    baseline = OpenCVBaseline(baseline_features)
    for name, image in views:
        baseline.add(name, image)
    rows.append(("OpenCV", *evaluate_detector(baseline.find, scenes)))
    object_count = sum(len(truth) for _, truth in scenes)
    print_table(
        f"{title}: {object_count} in {len(scenes)} images",
        ("", "true positives", "false positives", "ms"),
        rows,
    )


def load_clutter(data):
    views = [(path.parts[-3], read_image(path)) for path in sorted(data.glob("clutter/*/models/*"))]
    scenes = []
    for path in sorted(data.glob("clutter/*/scenes/*.txt")):
        lines = map(str.split, path.read_text().splitlines())
        truth = {name: np.array(box, float) for name, *box in lines}
        scenes.append((read_image(path.with_suffix(".jpg")), truth))
    return views, scenes


def load_covers(data):
    known = {path.name: read_image(path) for path in sorted(data.glob("covers/reference/*"))[:50]}
    queries = sorted(data.glob("covers/query/*"))
    scenes = [
        (read_image(path), {path.name: None} if path.name in known else {}) for path in queries
    ]
    return list(known.items()), scenes


def load_ukbench(data):
    """One unmasked image each of 25 objects; queries show those and 25 unknown objects."""
    files = sorted(data.glob("ukbench/*"))[::2]
    views = [(str(index), read_image(files[10 * index])) for index in range(25)]
    truths = [{str(index): None} if index < 25 else {} for index in range(50)]
    return views, [(read_image(files[10 * index + 1]), truths[index]) for index in range(50)]


def make_synthetic_scenes():
    """20 random textures as objects; scenes show 10 of them and 10 others under homographies."""
    from skimage import data

    rng = np.random.default_rng(0)
    textures = [
        cv2.resize(rng.integers(0, 256, (30, 30, 3), np.uint8), (240, 240)) for _ in range(30)
    ]
    square, scenes = np.float32([[0, 0], [240, 0], [240, 240], [0, 240]]), []
    for index in range(10, 30):
        quadrilateral = np.float32(0.7 * square + [200, 100] + rng.uniform(-35, 35, (4, 2)))
        H = cv2.getPerspectiveTransform(square, quadrilateral)
        image = data.coffee()
        cv2.warpPerspective(
            textures[index], H, (600, 400), image, borderMode=cv2.BORDER_TRANSPARENT
        )
        box = (*quadrilateral.min(axis=0), *quadrilateral.max(axis=0))
        scenes.append((image, {str(index): box} if index < 20 else {}))
    return [(str(index), textures[index]) for index in range(20)], scenes


def benchmark_interfaces(threads):
    """Times the Python call and the command, on a small and a large synthetic scene."""
    views, ((small, _), *_) = make_synthetic_scenes()
    recognizer, rows = fr.Recognizer(), []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "objects").mkdir()
        for label, image in views:
            recognizer.add(label, image, threads=threads)
            Image.fromarray(image).save(directory / "objects" / f"{label}.png")
        recognizer.save(directory / "saved")

        def run_command(objects):
            arguments = [sys.executable, "-m", "fastransac", "find", objects, "scene.jpg"]
            arguments += ["--threads", str(threads)]
            subprocess.run(arguments, cwd=directory, check=True, capture_output=True)

        for scene in (small, cv2.resize(small, None, fx=8, fy=8)):
            Image.fromarray(scene).save(directory / "scene.jpg")
            find = partial(recognizer.find, scene, threads=threads)
            calls = find, partial(run_command, "saved"), partial(run_command, "objects")
            size = "{1}×{0}".format(*scene.shape)
            rows.append((size, *(1000 * measure_median_seconds(call) for call in calls)))
    header = ("image", "`find`", "command, saved file", "command, directory")
    print_table(f"{len(views)} objects, ms", header, rows)


def run(settings):
    cv2.setNumThreads(settings.threads)
    step = 5 if settings.quick else 1
    if settings.is_selected("interfaces"):
        benchmark_interfaces(settings.threads)
    if settings.data is None:
        views, scenes = make_synthetic_scenes()
        compare_detectors("Synthetic scenes", views, scenes[::step], settings)
        return
    if settings.is_selected("clutter"):
        views, scenes = load_clutter(settings.data)
        compare_detectors("Objects in clutter", views, scenes[::step], settings)
    if settings.is_selected("covers"):
        views, scenes = load_covers(settings.data)
        distractors = [
            (path.name, path) for path in sorted(settings.data.glob("ukbench/*"))[:900:2]
        ]
        compare_detectors(
            "Known covers", views, scenes[::step], settings, distractors, baseline_features=1000
        )
    if settings.is_selected("everyday"):
        views, scenes = load_ukbench(settings.data)
        compare_detectors(
            "Everyday objects", views, scenes[::step], settings, baseline_features=1000
        )
