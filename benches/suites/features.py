"""Feature extraction against OpenCV and pyhesaff: matches, repeatability, threads, memory, pose."""

import tempfile
from functools import partial
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import fastransac as fr

from ..harness import (
    import_peer,
    measure_extra_megabytes,
    measure_interleaved,
    print_table,
    time_call,
)
from ..views import apply_homography, compute_grid_error, compute_repeatability, load_sequences

MAX_FEATURES = 4000
EXTRACTORS = (
    ("sift", None),
    ("orb", None),
    ("harris", None),
    ("hessian_affine", None),
    ("mser", None),
    ("edge_regions", None),
    ("intensity_regions", None),
    ("harris", "differential"),
    ("sift", "color_moments"),
    ("edge_regions", "color_moments"),
    ("intensity_regions", "color_moments"),
)
# The ratio of the measurement region of `extract` to the MSER ellipse.
MSER_MEASUREMENT_SCALE = 2.5


def run(settings):
    cv2.setNumThreads(settings.threads)
    views = load_sequences(settings.data)[: 1 if settings.quick else None]
    parts = {
        "sift": compare_sift,
        "orb": compare_orb,
        "hessian_affine": compare_hessian_affine,
        "harris": compare_harris,
        "mser": compare_mser,
        "recovery": measure_homography_recovery,
        "threads": measure_thread_scaling,
        "memory": measure_memory,
        "pose": compare_pose,
        "drone": compare_large_images,
        "warp": compare_warp,
    }
    for part_name, run_part in parts.items():
        if settings.is_selected(part_name):
            run_part(settings, views)


def to_root_sift(descriptors):
    descriptors = descriptors.astype("f4")
    return np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))


def from_opencv(result):
    keypoints, descriptors = result
    points = cv2.KeyPoint_convert(keypoints)
    if descriptors.dtype == np.uint8:
        return fr.Features(points, descriptors, metric="hamming")
    return fr.Features(points, to_root_sift(descriptors))


def make_extractor(settings, method, descriptor=None):
    return partial(
        fr.extract,
        method=method,
        descriptor=descriptor,
        max_features=MAX_FEATURES,
        threads=settings.threads,
    )


def wrap_opencv_extractor(extractor):
    return lambda image: extractor.detectAndCompute(image, None)


def extract_all(views, extract, convert=lambda result: result, color=False):
    """The features of every view, by sequence, and the mean milliseconds of `extract` alone."""
    extract(views[0].gray_images[0])
    results = [
        [
            time_call(partial(extract, image))
            for image in (view.images if color else view.gray_images)
        ]
        for view in views
    ]
    milliseconds = 1e3 * float(np.mean([[seconds for _, seconds in row] for row in results]))
    return [[convert(result) for result, _ in row] for row in results], milliseconds


def evaluate_matches(views, features):
    """The geometric mean of the number of matches correct within 2.5 px, and the mean precision."""
    counts, precisions = [], []
    for view, (first, *others) in zip(views, features, strict=True):
        for H, other in zip(view.homographies, others, strict=True):
            rows, columns = fr.match(first, other, ratio=0.9, mutual=True).pairs.T
            errors = np.linalg.norm(
                apply_homography(H, first.points[rows]) - other.points[columns], axis=1
            )
            counts.append((errors < 2.5).sum())
            precisions.append(counts[-1] / max(len(rows), 1))

    return float(np.exp(np.log(np.maximum(counts, 1)).mean())), float(np.mean(precisions))


def compare_matches(title, views, extractors):
    rows = []
    for name, *extractor in extractors:
        features, milliseconds = extract_all(views, *extractor)
        rows.append((name, *evaluate_matches(views, features), milliseconds))
    print_table(title, ("extractor", "correct", "precision", "ms"), rows)


def compare_sift(settings, views):
    extractors = [("fastransac", make_extractor(settings, "sift"))]
    for contrast in (0.04, 0.01):
        peer = wrap_opencv_extractor(cv2.SIFT_create(MAX_FEATURES, contrastThreshold=contrast))
        extractors.append((f"OpenCV, contrast {contrast}", peer, from_opencv))
    compare_matches("SIFT", views, extractors)


def compare_orb(settings, views):
    peer = ("OpenCV", wrap_opencv_extractor(cv2.ORB_create(MAX_FEATURES)), from_opencv)
    compare_matches("ORB", views, [("fastransac", make_extractor(settings, "orb")), peer])


def compare_hessian_affine(settings, views):
    extractors = [("fastransac", make_extractor(settings, "hessian_affine"))]
    if pyhesaff := import_peer("pyhesaff"):

        def convert(result):
            return fr.Features(result[0][:, :2], to_root_sift(result[1]))

        extractors.append(("pyhesaff, no feature limit", pyhesaff.detect_feats_in_image, convert))
    compare_matches("Hessian-affine", views, extractors)


def compare_repeatability(title, views, extractors):
    rows = []
    for name, *extractor in extractors:
        result, milliseconds = extract_all(views, *extractor)
        repeatabilities = [
            compute_repeatability(first, other, H, view.gray_images[0].shape, image.shape)
            for view, (first, *others) in zip(views, result, strict=True)
            for H, other, image in zip(view.homographies, others, view.gray_images[1:], strict=True)
        ]
        count = round(np.mean([[len(points) for points, _ in row] for row in result]))
        rows.append((name, count, float(np.mean(repeatabilities)), milliseconds))
    print_table(title, ("detector", "detections", "repeatability", "ms"), rows)


def compare_harris(settings, views):
    corners = partial(
        fr.find_corners,
        max_corners=MAX_FEATURES,
        min_distance=1,
        measure="harris",
        threads=settings.threads,
    )
    peer = partial(
        cv2.goodFeaturesToTrack,
        maxCorners=MAX_FEATURES,
        qualityLevel=1e-4,
        minDistance=1,
        useHarrisDetector=True,
    )
    extractors = [
        ("find_corners", corners, lambda result: (result[0], None)),
        (
            "extract, with descriptors",
            make_extractor(settings, "harris"),
            lambda result: (result.points, None),
        ),
        ("OpenCV goodFeaturesToTrack", peer, lambda result: (result[:, 0].astype(float), None)),
    ]
    compare_repeatability("Harris", views, extractors)


def compare_mser(settings, views):
    def convert_features_to_ellipses(result):
        _, rows = np.unique(result.points, axis=0, return_index=True)
        return result.points[rows], result.frames[rows] / MSER_MEASUREMENT_SCALE

    def fit_ellipses_to_pixels(result):
        moments = np.array([np.cov(pixels.T, bias=True) for pixels in result[0]]) + np.eye(2) / 12
        return np.array([pixels.mean(axis=0) for pixels in result[0]]), 2 * np.linalg.cholesky(
            moments
        )

    extractors = [
        (
            "extract, with descriptors",
            make_extractor(settings, "mser"),
            convert_features_to_ellipses,
        ),
        ("OpenCV detectRegions", cv2.MSER_create().detectRegions, fit_ellipses_to_pixels),
    ]
    compare_repeatability("MSER", views, extractors)


def measure_homography_recovery(settings, views):
    rows = []
    for method, descriptor in EXTRACTORS:
        extract = make_extractor(settings, method, descriptor)
        features, milliseconds = extract_all(views, extract, color=descriptor == "color_moments")
        errors = []
        for view, (first, *others) in zip(views, features, strict=True):
            for H, other, image in zip(
                view.homographies, others, view.gray_images[1:], strict=True
            ):
                fit = fr.fit_homography(first.points, other.points, matches=fr.match(first, other))
                shapes = view.gray_images[0].shape, image.shape
                errors.append(compute_grid_error(fit.model, H, *shapes) if fit else np.inf)
        errors = np.reshape(errors, (len(views), -1))
        failures = [f"{views[view].name} {pair + 2}" for view, pair in np.argwhere(errors > 5)]
        name = f"{method} + {descriptor}" if descriptor else method
        quality = evaluate_matches(views, features)
        rows.append(
            (name, *quality, milliseconds, errors[:, :2].max(), ", ".join(failures) or "none")
        )
    header = ("extractor", "correct", "precision", "ms", "worst of views 2, 3 (px)", "over 5 px")
    print_table("Every extractor, and the homographies that it recovers", header, rows)


def measure_thread_scaling(settings, views):
    small_image = views[0].gray_images[0]
    large_image = settings.data and np.asarray(Image.open(settings.data / "scene" / "01.jpg"))
    images = [small_image, np.tile(small_image, (2, 2)) if large_image is None else large_image]
    rows = []
    for method in ("sift", "orb", "harris", "hessian_affine", "mser"):
        rows.append([method])
        for image in images:
            calls = [partial(fr.extract, image, method, threads=count) for count in (1, 2)]
            serial_seconds, parallel_seconds = measure_interleaved(calls, 0.6, min_rounds=9)
            rows[-1] += [1e3 * serial_seconds, serial_seconds / parallel_seconds]
    header = [
        f"{quantity} at {image.size / 1e6:.1f} MP"
        for image in images
        for quantity in ("ms", "speedup")
    ]
    print_table("Single-threaded time, and the speedup with two threads", ("method", *header), rows)


def measure_memory(settings, views):
    width, height = (1500, 1000) if settings.quick else (6000, 4000)
    setup = f"""
import cv2, numpy as np, skimage.data, fastransac as fr
cv2.setNumThreads({settings.threads})
image = np.tile(skimage.data.camera(), (8, 12))[:{height}, :{width}].copy()
"""
    statements = {
        "fastransac": f"fr.extract(image, threads={settings.threads})",
        "fastransac, full size": f"fr.extract(image, max_side={width}, threads={settings.threads})",
        "OpenCV": f"cv2.SIFT_create({MAX_FEATURES}).detectAndCompute(image, None)",
    }
    rows = [
        (name, measure_extra_megabytes(setup, statement)) for name, statement in statements.items()
    ]
    print_table(f"SIFT's peak memory on {width} x {height} pixels", ("extractor", "MB"), rows)


def estimate_pose(paths, K, threads):
    a, b = (fr.extract(path, threads=threads) for path in paths)
    matches = fr.match(a, b, threads=threads)
    fit = fr.fit_essential(a.points, b.points, K, K, matches=matches, threads=threads)
    return (fit.R, fit.t) if fit else None


def estimate_pose_with_opencv(paths, K, threads):
    extract = wrap_opencv_extractor(cv2.SIFT_create(MAX_FEATURES))
    a, b = (from_opencv(extract(cv2.imread(path, cv2.IMREAD_GRAYSCALE))) for path in paths)
    neighbors = cv2.BFMatcher().knnMatch(a.descriptors, b.descriptors, k=2)
    accepted = [best for best, second in neighbors if best.distance < 0.8 * second.distance]
    x1, x2 = a.points[[m.queryIdx for m in accepted]], b.points[[m.trainIdx for m in accepted]]
    E, inliers = cv2.findEssentialMat(x1, x2, K, cv2.USAC_MAGSAC, 0.999, 0.35)
    return None if E is None else cv2.recoverPose(E, x1, x2, K, mask=inliers)[1:3]


def compute_pose_error(result, R, t):
    """The larger of the rotation's and the translation direction's error, in degrees."""
    if result is None:
        return 180.0
    cosines = (np.trace(result[0].T @ R) - 1) / 2, result[1].ravel() @ t / np.linalg.norm(t)
    return float(np.degrees(np.arccos(np.clip(min(cosines), -1, 1))))


def compare_pose(settings, views):
    if settings.data is None:
        return
    paths = sorted((settings.data / "scene").glob("*.jpg"))[: 4 if settings.quick else None]
    cameras = np.load(settings.data / "scene" / "cameras.npz")
    Rs, ts = cameras["R"], cameras["t"]
    Ks = np.broadcast_to(cameras["K"], Rs.shape)
    pairs = [(i, j) for i, j in combinations(range(len(paths)), 2) if j - i in (1, 3)]
    rows = []
    for name, estimate in (("fastransac", estimate_pose), ("OpenCV", estimate_pose_with_opencv)):
        errors, seconds = [], []
        for i, j in pairs:
            result, elapsed = time_call(
                partial(estimate, (paths[i], paths[j]), Ks[i], settings.threads)
            )
            R = Rs[j] @ Rs[i].T
            errors.append(compute_pose_error(result, R, ts[j] - R @ ts[i]))
            seconds.append(elapsed)
        rows.append((name, np.median(errors), np.mean(errors), max(errors), 1e3 * np.mean(seconds)))
    header = ("pipeline", "median error (°)", "mean", "worst", "ms")
    print_table(f"From two files to their pose, {len(pairs)} pairs", header, rows)


def compare_large_images(settings, views):
    if settings.data is None:
        return
    directory = settings.data / "drone"
    path, sift = directory / "1.jpg", cv2.SIFT_create(MAX_FEATURES)
    extract = partial(fr.extract, path, threads=settings.threads)
    calls = {
        "fastransac": extract,
        "fastransac, full size": partial(extract, max_side=4000),
        "OpenCV, half size": lambda: sift.detectAndCompute(
            cv2.imread(path, cv2.IMREAD_REDUCED_GRAYSCALE_2), None
        ),
    }
    milliseconds = 1e3 * np.array(measure_interleaved(list(calls.values())))
    rows = list(zip(calls, milliseconds, strict=True))
    print_table("SIFT from a 9-megapixel JPEG file", ("extractor", "ms"), rows)
    if pycolmap := import_peer("pycolmap"):
        from . import colmap

        pycolmap.logging.minloglevel = 2
        builders = {"fastransac": colmap.build_with_fastransac}
        if not settings.quick:
            builders["pycolmap"] = colmap.build_with_pycolmap
        rows = []
        for name, build in builders.items():
            with tempfile.TemporaryDirectory() as temporary_directory:
                database = Path(temporary_directory, "database.db")
                seconds = time_call(partial(build, database, directory, settings.threads))[1]
                with pycolmap.Database.open(database) as connection:
                    inlier_count = connection.num_inlier_matches()
                registered_count = min(
                    colmap.reconstruct(database, directory, settings.threads, seed).num_reg_images()
                    for seed in range(5)
                )
            rows.append((name, seconds, inlier_count, registered_count))
        header = ("database from", "seconds", "inliers", "registered, worst of 5 seeds")
        print_table("Six drone images to a COLMAP database", header, rows)


def compare_warp(settings, views):
    color = cv2.resize(views[0].images[0], (1920, 1080))
    gray = cv2.resize(views[0].gray_images[0], (1920, 1080))
    H = np.array([[1, 0.1, -30], [-0.08, 1.02, 40], [3e-5, -2e-5, 1]])
    rows = []
    for name, image in (("gray", gray), ("RGB", color), ("RGB, float32", color / np.float32(255))):
        for scale in (1, 0.5):
            arguments = (
                image,
                np.diag([scale, scale, 1]) @ H,
                (int(1920 * scale), int(1080 * scale)),
            )
            calls = [
                partial(fr.warp_image, *arguments, threads=settings.threads),
                partial(cv2.warpPerspective, *arguments),
            ]
            rows.append((name, scale, *(1e3 * np.array(measure_interleaved(calls)))))
    print_table("Warping 1920 x 1080 pixels", ("image", "scale", "ms", "OpenCV, ms"), rows)
