"""Wraps each estimator as a function from a problem to `(call, parse_result)`.

Only `call()` is timed. `parse_result` converts its result to `(estimate, inlier count)`. A peer
that uses scores gets its correspondences sorted beforehand. Confidence is 0.999, and
`min_iterations`, where a peer has it, is a tenth of `max_iterations`. A peer that is not installed
is wrapped as None.
"""

import numpy as np

import fastransac as fr

from ..harness import import_peer
from .accuracy import extract_estimate
from .problems import get_arguments

CONFIDENCE = 0.999


def _order_correspondences(task, problem, use_scores):
    """The two point sets, and a function from their inliers back to the problem's order."""
    source, target = get_arguments(task, problem)[:2]
    order = np.argsort(-problem["scores"], kind="stable") if use_scores else np.arange(len(source))
    return source[order], target[order], lambda inliers: order[inliers]


def wrap_fastransac(task, use_scores, **options):
    estimator = getattr(fr, f"fit_{task}")

    def prepare(problem):
        arguments, scores = get_arguments(task, problem), problem["scores"] if use_scores else None
        return (
            lambda: estimator(*arguments, scores=scores, **options),
            lambda fit: (extract_estimate(task, fit), fit.inliers.sum()),
        )

    return prepare


def wrap_opencv(task, method, threshold, max_iterations):
    if (cv2 := import_peer("cv2")) is None:
        return None

    flag = getattr(cv2, method)

    def prepare(problem):
        points1, points2, restore_order = _order_correspondences(
            task, problem, method == "USAC_PROSAC"
        )
        if task == "absolute_pose":
            return _prepare_opencv_pose(
                cv2, points1, points2, problem["K"], method, threshold, max_iterations
            )
        if task == "essential":
            K1, K2 = problem["K1"], problem["K2"]
            # Both views through one camera: USAC does worse on normalized coordinates.
            points1, points2 = (
                (x - K[:2, 2]) / K.diagonal()[:2] for x, K in ((points1, K1), (points2, K2))
            )
            focal = (K1[0, 0] + K1[1, 1] + K2[0, 0] + K2[1, 1]) / 4
            points1, points2, K = points1 * focal, points2 * focal, np.diag([focal, focal, 1])
        calls = {
            "homography": lambda: cv2.findHomography(
                points1, points2, flag, threshold, None, max_iterations, CONFIDENCE
            ),
            "fundamental": lambda: cv2.findFundamentalMat(
                points1, points2, flag, threshold, CONFIDENCE, max_iterations
            ),
            "essential": lambda: cv2.findEssentialMat(
                points1, points2, K, flag, CONFIDENCE, threshold, max_iterations
            ),
        }

        def parse_result(result):
            if result[0] is None:
                return None, 0
            model, inliers = result[0][:3], result[1].ravel() > 0
            if task == "essential":
                model = cv2.recoverPose(model, points1[inliers], points2[inliers], K)[1:3]
            return (
                model,
                restore_order(inliers),
            ) if task == "fundamental" else model, inliers.sum()

        return calls[task], parse_result

    return prepare


def _prepare_opencv_pose(cv2, x, X, K, method, threshold, max_iterations):
    usac = cv2.UsacParams()
    usac.threshold, usac.maxIterations, usac.confidence = threshold, max_iterations, CONFIDENCE
    usac.score, usac.loMethod = cv2.SCORE_METHOD_MAGSAC, cv2.LOCAL_OPTIM_SIGMA

    def call():
        if method == "USAC_MAGSAC":
            return cv2.solvePnPRansac(X, x, K.copy(), None, params=usac)
        return cv2.solvePnPRansac(
            X,
            x,
            K,
            None,
            iterationsCount=max_iterations,
            reprojectionError=threshold,
            confidence=CONFIDENCE,
        )

    def parse_result(result):
        rotation_vector, t, inliers = result[-3:]
        return ((cv2.Rodrigues(rotation_vector)[0], t), len(inliers)) if result[0] else (None, 0)

    return call, parse_result


def _make_pinhole_camera(K, size):
    width, height = map(int, size)
    parameters = [K[0, 0], K[1, 1], K[0, 2], K[1, 2]]
    return {"model": "PINHOLE", "width": width, "height": height, "params": parameters}


def wrap_poselib(task, use_scores, threshold, max_iterations):
    if (library := import_peer("poselib")) is None:
        return None

    options = {
        "max_reproj_error": threshold,
        "max_epipolar_error": threshold,
        "max_iterations": max_iterations,
        "min_iterations": max_iterations // 10,
        "success_prob": CONFIDENCE,
        "progressive_sampling": use_scores,
    }
    name, views = {
        "homography": ("homography", []),
        "fundamental": ("fundamental", []),
        "essential": ("relative_pose", ["1", "2"]),
        "absolute_pose": ("absolute_pose", [""]),
    }[task]
    estimator = getattr(library, f"estimate_{name}")

    def prepare(problem):
        points1, points2, restore_order = _order_correspondences(task, problem, use_scores)
        cameras = [
            _make_pinhole_camera(problem[f"K{view}"], problem[f"size{view}"]) for view in views
        ]

        def parse_result(result):
            model, inliers = result[0], np.array(result[1]["inliers"], bool)
            if task == "fundamental":
                model = model, restore_order(inliers)
            return (model.R, model.t) if views else model, inliers.sum()

        return lambda: estimator(points1, points2, *cameras, options), parse_result

    return prepare


def wrap_superansac(task, use_scores, threshold, max_iterations):
    if (library := import_peer("pysuperansac")) is None:
        return None

    def make_config():
        """One per call: estimateFundamentalMatrix modifies its configuration."""
        config = library.RANSACSettings()
        config.inlier_threshold, config.confidence = threshold, CONFIDENCE
        config.max_iterations, config.min_iterations = max_iterations, max_iterations // 10
        config.sampler = library.SamplerType.PROSAC if use_scores else library.SamplerType.Uniform
        return config

    is_homography = task == "homography"
    estimator = library.estimateHomography if is_homography else library.estimateFundamentalMatrix

    def prepare(problem):
        points1, points2, restore_order = _order_correspondences(task, problem, use_scores)
        correspondences, sizes = (
            np.hstack([points1, points2]),
            [*map(float, [*problem["size1"], *problem["size2"]])],
        )
        weights = np.sort(problem["scores"])[::-1].tolist() if use_scores else []

        def parse_result(result):
            model, inliers = result[:2]
            if not inliers:
                return None, 0
            return model if is_homography else (model, restore_order(inliers)), len(inliers)

        return lambda: estimator(correspondences, sizes, weights, make_config()), parse_result

    return prepare


def wrap_pycolmap(threshold, max_iterations):
    if (library := import_peer("pycolmap")) is None:
        return None

    options = library.AbsolutePoseEstimationOptions()
    options.ransac.max_error, options.ransac.confidence = threshold, CONFIDENCE
    options.ransac.max_num_trials, options.ransac.min_num_trials = (
        max_iterations,
        max_iterations // 10,
    )

    def prepare(problem):
        camera = library.Camera(**_make_pinhole_camera(problem["K"], problem["size"]))
        x, X = problem["x"], problem["X"]

        def parse_result(result):
            if result is None:
                return None, 0
            pose = result["cam_from_world"]
            return (pose.rotation.matrix(), pose.translation), result["num_inliers"]

        return lambda: library.estimate_and_refine_absolute_pose(
            x, X, camera, options
        ), parse_result

    return prepare


MAGSAC_THRESHOLDS = {"homography": 1.5, "fundamental": 0.2, "essential": 0.35, "absolute_pose": 1.5}


def wrap_magsac(task):
    return wrap_opencv(task, "USAC_MAGSAC", MAGSAC_THRESHOLDS[task], 1000)


def select_installed(estimators):
    return {name: estimator for name, estimator in estimators.items() if estimator is not None}


def get_best_peers(task, use_scores):
    """The most accurate peers and the fastest within 0.01 AUC of them, at their best settings."""
    if task == "homography" and use_scores:
        return {
            "SupeRANSAC (6, 10,000)": wrap_superansac(task, True, 6, 10_000),
            "OpenCV USAC_PROSAC (6, 10,000)": wrap_opencv(task, "USAC_PROSAC", 6, 10_000),
        }
    if task == "homography":
        return {"PoseLib (6, 10,000)": wrap_poselib(task, False, 6, 10_000)}
    if task == "fundamental":
        iteration_limits = (10_000, 1000) if use_scores else (10_000,)
        return {
            f"SupeRANSAC (0.6, {max_iterations:,})": wrap_superansac(
                task, use_scores, 0.6, max_iterations
            )
            for max_iterations in iteration_limits
        }
    if task == "essential":
        return {"PoseLib (0.6, 10,000)": wrap_poselib(task, use_scores, 0.6, 10_000)}
    max_iterations = 100 if use_scores else 10_000
    return {
        "pycolmap (12, 10,000)": wrap_pycolmap(12, 10_000),
        f"PoseLib (6, {max_iterations:,})": wrap_poselib(task, use_scores, 6, max_iterations),
    }
