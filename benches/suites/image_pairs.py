"""`match_images` on hard, easy and unrelated pairs of real images."""

import time
from functools import partial
from itertools import combinations

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import fastransac as fr

from ..geometry.accuracy import compute_sampson_residuals
from ..harness import print_table
from .features import compute_pose_error, from_opencv

AUC_LIMIT_DEGREES, MIN_WRONG_DEGREES = 20, 45
MAX_LABEL_DISTANCE = 5
PEER_STRIDE = 5  # OpenCV is slow, and its time varies little within a scene.


def run(settings):
    if not settings.data:
        print("\nThe image_pairs suite needs --data.")
        return
    parts = {
        "wide": compare_wide_baselines,
        "wxbs": compare_appearance_changes,
        "scene": compare_easy_pairs,
        "unrelated": count_false_acceptances,
    }
    for name, run_part in parts.items():
        if settings.is_selected(name):
            run_part(settings)


def measure_processor_time(call):
    start = time.process_time()
    return call(), time.process_time() - start


def get_pose(fit):
    return (fit.R, fit.t) if fit else None


def estimate_with_match_images(paths, cameras, threads):
    return get_pose(fr.match_images(*paths, *cameras, threads=threads).fit)


def estimate_with_three_calls(paths, cameras, threads):
    a, b = (fr.extract(path, threads=threads) for path in paths)
    matches = fr.match(a, b, threads=threads)
    return get_pose(
        fr.fit_essential(a.points, b.points, *cameras, matches=matches, threads=threads)
    )


def estimate_with_opencv(paths, cameras, threads):
    sift, matcher = cv2.SIFT_create(4000, contrastThreshold=0.01), cv2.BFMatcher()
    a, b = (
        from_opencv(sift.detectAndCompute(cv2.imread(path, cv2.IMREAD_GRAYSCALE), None))
        for path in paths
    )
    backward = matcher.match(b.descriptors, a.descriptors)
    pairs = [
        (best.queryIdx, best.trainIdx)
        for best, second in matcher.knnMatch(a.descriptors, b.descriptors, k=2)
        if best.distance < 0.9 * second.distance
        and backward[best.trainIdx].trainIdx == best.queryIdx
    ]
    x1, x2 = (
        (features.points[indices] - K[:2, 2]) / K.diagonal()[:2]
        for features, indices, K in zip((a, b), np.transpose(pairs), cameras, strict=True)
    )
    threshold = 1 / cameras[0][0, 0]
    E, inliers = cv2.findEssentialMat(x1, x2, np.eye(3), cv2.USAC_MAGSAC, 0.999, threshold, 10_000)
    return None if E is None else cv2.recoverPose(E, x1, x2, np.eye(3), mask=inliers)[1:3]


PIPELINES = {
    "`match_images`": estimate_with_match_images,
    "`extract`, `match`, `fit_essential`": estimate_with_three_calls,
    "OpenCV": estimate_with_opencv,
}


def measure_poses(problems, pipelines, threads):
    """Per pipeline and problem: the error in degrees, NaN without a pose, and the milliseconds."""
    results = {name: [] for name in pipelines}
    for paths, cameras, R, t in problems:
        for name in pipelines:
            pose, seconds = measure_processor_time(
                partial(PIPELINES[name], paths, cameras, threads)
            )
            results[name].append(
                (compute_pose_error(pose, R, t) if pose else np.nan, 1e3 * seconds)
            )
    return {name: np.transpose(rows) for name, rows in results.items()}


def compare_wide_baselines(settings):
    directory, stride = settings.data / "wide", 8 if settings.quick else 1
    pairs = {key: values[::stride] for key, values in np.load(directory / "pairs.npz").items()}
    columns = (pairs[key] for key in ("first", "second", "K1", "K2", "R", "t"))
    problems = [
        ((directory / first, directory / second), (K1, K2), R, t)
        for first, second, K1, K2, R, t in zip(*columns, strict=True)
    ]
    scenes = np.array([name.partition("/")[0] for name in pairs["first"]])
    rows, results = [], measure_poses(problems, list(PIPELINES)[:2], settings.threads)
    for name, (errors, times) in results.items():
        terms = np.fmax(0, 1 - errors / AUC_LIMIT_DEGREES)
        counts = np.sum(errors > MIN_WRONG_DEGREES), np.isnan(errors).sum()
        by_scene = [terms[scenes == scene].mean() for scene in np.unique(scenes)]
        rows.append((name, terms.mean(), *counts, times.mean(), *by_scene))
    header = ("pipeline", "AUC", "wrong", "no pose", "ms", *np.unique(scenes))
    print_table(f"Wide baselines, {len(problems)} pairs", header, rows)
    errors, times = measure_poses(problems[::PEER_STRIDE], ["OpenCV"], settings.threads)["OpenCV"]
    auc = np.fmax(0, 1 - errors / AUC_LIMIT_DEGREES).mean()
    row = "OpenCV", auc, np.sum(errors > MIN_WRONG_DEGREES), np.isnan(errors).sum(), times.mean()
    print_table(f"Wide baselines, {len(errors)} of those pairs", header[:5], [row])


def compare_appearance_changes(settings):
    rows = []
    for method in ("auto", "sift"):
        distances, times = [], []
        for directory in sorted((settings.data / "wxbs").iterdir()):
            paths, labels = sorted(directory.glob("*.jpg")), np.loadtxt(directory / "matches.txt")
            options = {"model": "fundamental", "method": method, "threads": settings.threads}
            result, seconds = measure_processor_time(partial(fr.match_images, *paths, **options))
            times.append(1e3 * seconds)
            if result:
                residuals = compute_sampson_residuals(result.fit.F, labels[:, :2], labels[:, 2:])
                distances.append(np.median(np.abs(residuals)))
        right_count = sum(distance < MAX_LABEL_DISTANCE for distance in distances)
        rows.append((method, right_count, len(distances) - right_count, np.mean(times)))
    print_table(f"Appearance changes, {len(times)} pairs", ("method", "right", "wrong", "ms"), rows)


def compare_easy_pairs(settings):
    paths = sorted((settings.data / "scene").glob("*.jpg"))[: 4 if settings.quick else None]
    cameras = np.load(settings.data / "scene" / "cameras.npz")
    Rs, ts = cameras["R"], cameras["t"]
    Ks = np.broadcast_to(cameras["K"], Rs.shape)
    problems = [
        ((paths[i], paths[j]), (Ks[i], Ks[j]), R := Rs[j] @ Rs[i].T, ts[j] - R @ ts[i])
        for i, j in combinations(range(len(paths)), 2)
        if j - i in (1, 3)
    ]
    results = measure_poses(problems, list(PIPELINES)[:2], settings.threads)
    rows = [
        (name, np.median(errors), errors.max(), times.mean())
        for name, (errors, times) in results.items()
    ]
    header = ("pipeline", "median error (°)", "maximum error (°)", "ms")
    print_table(f"Easy pairs, {len(problems)} pairs", header, rows)


def draw_timestamp(path):
    image = Image.open(path).convert("L")
    position, font = (20, image.height - 50), ImageFont.load_default(30)
    draw = ImageDraw.Draw(image)
    draw.text(position, "2019-07-24 18:35:46", 255, font, stroke_width=2, stroke_fill=0)
    return image


def sample_unrelated_pairs(data, count):
    """Pairs of images from two different scenes of `wide`."""
    scenes = [sorted(scene.glob("*.jpg")) for scene in sorted((data / "wide").glob("*/"))]
    rng = np.random.default_rng(1)
    return [
        [rng.choice(scenes[index]) for index in rng.choice(len(scenes), 2, replace=False)]
        for _ in range(count)
    ]


def count_false_acceptances(settings):
    pairs, rows = sample_unrelated_pairs(settings.data, 20 if settings.quick else 200), []
    for name, read_image in (("plain", str), ("one timestamp", draw_timestamp)):
        calls = (
            partial(fr.match_images, *map(read_image, paths), threads=settings.threads)
            for paths in pairs
        )
        results, seconds = zip(*map(measure_processor_time, calls), strict=True)
        rows.append((name, sum(map(bool, results)), 1e3 * np.mean(seconds), 1e3 * max(seconds)))
    header = ("images", "accepted", "mean ms", "maximum ms")
    print_table(f"Unrelated images, {len(pairs)} pairs", header, rows)
