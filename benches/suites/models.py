"""Geometric primitives, linear transforms, multi-model fitting, custom models and registration.
Parts: planes, scans, rigid, lidar, transforms, curves, custom, instances, many, focal,
registration."""

from collections import Counter
from functools import partial

import numpy as np

import fastransac as fr

from ..geometry import instances as multi_model
from ..geometry.accuracy import arccos_degrees, compute_rotation_error
from ..geometry.primitives import Parabola, compute_rms_error, generate_primitive_problem
from ..geometry.problems import IMAGE_SIZE, get_problems, load_problems, make_rotation
from ..harness import import_peer, measure_interleaved, print_table, time_call

CONFIDENCE = 0.999
# The point count and the inlier ratio.
SIZES = ((100, 0.5), (1000, 0.8), (1000, 0.5), (1000, 0.2), (10_000, 0.5))
ROOM_SURFACES = ("walls", "ceilings", "floors", "other")


def measure_calls(calls, problems):
    """For each call: its results, and its ms per problem."""
    passes = [lambda call=call: [call(*problem) for problem in problems] for call in calls]
    results = [run() for run in passes]
    return results, [1e3 * seconds / len(problems) for seconds in measure_interleaved(passes, 0.1)]


def report_planes(settings):
    if (open3d := import_peer("open3d")) is None:
        return

    if settings.data:
        depth_scans = [
            (problem["name"], problem["points"], problem["on_plane"])
            for problem in load_problems(settings.data / "plane.npz")
        ]
    else:
        (points,), labels = multi_model.generate_room(0, 200_000)
        depth_scans = [("room", points, labels == 1)]
    rows = []
    for name, points, ground_truth in depth_scans:
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        open3d.utility.random.seed(0)
        our_call = partial(fr.fit_plane, points, threads=settings.threads)
        peer = partial(cloud.segment_plane, 0.01, 3, 1000, CONFIDENCE)
        results, times = measure_calls(
            [partial(our_call, threshold=0.01), our_call, peer], [()] * 3
        )
        rows.append([name])
        for runs, time in zip(results, times, strict=True):
            masks = np.zeros((len(runs), len(points)), bool)
            for mask, run in zip(masks, runs, strict=True):
                mask[run.inliers if isinstance(run, fr.Fit) else run[1]] = True
            ious = np.logical_and(masks, ground_truth).sum(1) / np.logical_or(
                masks, ground_truth
            ).sum(1)
            rows[-1] += [f"{ious.mean():.4f}", time]
    header = ["scan", "IoU at 0.01", "ms", "IoU on defaults", "ms", "Open3D at 0.01", "ms"]
    print_table("Planes", header, rows)


def report_rigid(settings):
    if (open3d := import_peer("open3d")) is None:
        return

    if settings.data:
        problems = load_problems(settings.data / "rigid.npz")
    else:
        rng, T = np.random.default_rng(0), np.eye(4)
        T[:3] = np.column_stack([make_rotation([1, 2, 0.5]), [1, 0, 2]])
        x1, unrelated = rng.uniform(-1, 1, (2, 4000, 3))
        x2 = rng.normal(np.vstack([x1[:400], unrelated[400:]]) @ T[:3, :3].T + T[:3, 3], 0.02)
        problems = [{"name": "cube", "x1": x1, "x2": x2, "T": T}]
    registration, to_vectors, rows = (
        open3d.pipelines.registration,
        open3d.utility.Vector3dVector,
        [],
    )
    for problem in problems:
        x1, x2, T = problem["x1"], problem["x2"], problem["T"]
        open3d.utility.random.seed(0)
        peer = partial(
            registration.registration_ransac_based_on_correspondence,
            *(open3d.geometry.PointCloud(to_vectors(x)) for x in (x1, x2)),
            open3d.utility.Vector2iVector(np.tile(np.arange(len(x1))[:, None], 2)),
            0.1,
            checkers=[
                registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
                registration.CorrespondenceCheckerBasedOnDistance(0.1),
            ],
            criteria=registration.RANSACConvergenceCriteria(100_000, CONFIDENCE),
        )
        our_call = partial(fr.fit_rigid, x1, x2, threads=settings.threads)
        rows.append([problem["name"]])
        ([fit], [result]), times = measure_calls([our_call, peer], [()])
        for model, time in zip((fit.model, result.transformation), times, strict=True):
            translation_error = float(np.linalg.norm(model[:3, 3] - T[:3, 3]))
            rows[-1] += [compute_rotation_error(model[:3, :3], T[:3, :3]), translation_error, time]
    header = [
        "problem",
        "degrees",
        "translation error",
        "ms",
        "Open3D degrees",
        "translation error",
        "ms",
    ]
    print_table("Rigid motions", header, rows)


def compare_with_peer(title, settings, cases, peer_name, count, sizes=SIZES):
    """`cases` maps a model's name to our call and the peer's, each from point sets to a model."""
    table = []
    for name, calls in cases.items():
        for point_count, inlier_ratio in sizes:
            seeds = range(count // 3 if settings.quick else count)
            problems, ground_truths = zip(
                *(
                    generate_primitive_problem(name, point_count, inlier_ratio, seed)
                    for seed in seeds
                ),
                strict=True,
            )
            metrics = []
            for models, time in zip(*measure_calls(calls, problems), strict=True):
                errors = [
                    compute_rms_error(name, model, *ground_truth)
                    for model, ground_truth in zip(models, ground_truths, strict=True)
                ]
                metrics += [float(np.mean(errors)), time]
            table.append(
                [name, point_count, f"{inlier_ratio:.0%}", *metrics, metrics[3] / metrics[1]]
            )
    header = ["model", "points", "inliers", "px", "ms", f"{peer_name} px", "ms", "speed-up"]
    print_table(title, header, table)


def wrap_built_in(name, settings):
    return lambda *point_sets: (
        getattr(fr, f"fit_{name}")(*point_sets, threads=settings.threads).model
    )


def report_transforms(settings):
    if (cv2 := import_peer("cv2")) is None:
        return

    def wrap_opencv(estimate):
        return lambda *point_sets: estimate(
            *point_sets, ransacReprojThreshold=4, confidence=CONFIDENCE
        )[0]

    peers = {"affine": cv2.estimateAffine2D, "similarity": cv2.estimateAffinePartial2D}
    cases = {
        name: (wrap_built_in(name, settings), wrap_opencv(peer)) for name, peer in peers.items()
    }
    compare_with_peer("2-D transforms", settings, cases, "OpenCV", 60)


def make_skimage_calls(name):
    """`fit_custom` and scikit-image's `ransac`, on its class for a model."""
    from skimage import measure, transform

    model_class, sample_size, get_parameters = {
        "line": (measure.LineModelND, 2, lambda line: (line.origin, line.direction)),
        "circle": (measure.CircleModel, 3, lambda circle: np.r_[circle.center, circle.radius]),
        "parabola": (Parabola, 3, lambda parabola: parabola.coefficients),
        "affine": (transform.AffineTransform, 3, lambda affine: affine.params),
    }[name]
    options = {"max_trials": 10_000, "stop_probability": CONFIDENCE, "rng": 0}
    return (
        lambda *point_sets: get_parameters(
            fr.fit_custom(model_class, *point_sets, min_samples=sample_size).model
        ),
        lambda *point_sets: get_parameters(
            measure.ransac(point_sets, model_class, sample_size, 4, **options)[0]
        ),
    )


def report_curves(settings):
    cases = {
        name: (wrap_built_in(name, settings), make_skimage_calls(name)[1])
        for name in ("line", "circle")
    }
    compare_with_peer("Lines and circles", settings, cases, "scikit-image", 18)


def report_custom(settings):
    cases = {name: make_skimage_calls(name) for name in ("parabola", "line", "circle", "affine")}
    compare_with_peer(
        "One class in fit_custom and in scikit-image", settings, cases, "scikit-image", 6, SIZES[:4]
    )


def report_instances(settings):
    groups = {
        "lines": (fr.fit_line, multi_model.generate_lines),
        "planes": (fr.fit_plane, partial(multi_model.generate_room, point_count=100_000)),
        "multi_homography": (fr.fit_homography, multi_model.generate_homographies),
        "multi_fundamental": (fr.fit_fundamental, multi_model.generate_motions),
    }
    rows = []
    for name, (estimator, generate_scene) in groups.items():
        scenes = [generate_scene(seed) for seed in range(3)]
        if settings.data and name.startswith("multi"):
            problems = load_problems(settings.data / f"{name}.npz")
            scenes = [
                ((problem["x1"], problem["x2"]), problem["labels"].astype(int))
                for problem in problems
            ]
        metrics = []
        for seed in range(1 if settings.quick else 5):
            for point_sets, labels in scenes:
                options = {"seed": seed, "threads": settings.threads}
                fits, seconds = time_call(
                    partial(fr.fit_instances, estimator, *point_sets, **options)
                )
                error_rate = multi_model.compute_misclassification_rate(fits, labels)
                metrics.append([100 * error_rate, 100 * (len(fits) == labels.max()), 1e3 * seconds])
        rows.append([name, *np.mean(metrics, axis=0).tolist()])
    print_table("Multi-model fitting", ["set", "% misclassified", "% right count", "ms"], rows)


def report_many(settings):
    rows = []
    for kind, name in multi_model.MANY_INSTANCE_ESTIMATORS.items():
        for count in (30,) if settings.quick else (30, 100):
            point_sets, labels = multi_model.generate_many_instances(kind, count, 0.3, 0)
            fits, seconds = time_call(
                partial(fr.fit_instances, getattr(fr, name), *point_sets, threads=settings.threads)
            )
            recovered_count = multi_model.count_recovered_structures(fits, labels)
            rows.append([kind, count, len(fits), recovered_count, 1e3 * seconds])
    header = ["structures", "count", "returned", "recovered", "ms"]
    print_table("Many instances among 30% of outliers", header, rows)


def report_focal(settings):
    if (pycolmap := import_peer("pycolmap")) is None:
        return

    def run_fastransac(x, X, size):
        fit = fr.fit_absolute_pose(x, X, image_size=size, threads=settings.threads)
        return fit and (fit.R, fit.camera.K[0, 0])

    def run_colmap(x, X, size):
        camera = pycolmap.Camera.create_from_model_name(0, "SIMPLE_PINHOLE", 1.2 * max(size), *size)
        result = pycolmap.estimate_and_refine_absolute_pose(
            x + 0.5, X, camera, {"estimate_focal_length": True}, {"refine_focal_length": True}
        )
        return result and (result["cam_from_world"].rotation.matrix(), camera.focal_length)

    problems, rows = (
        get_problems("absolute_pose", settings.data)[:: 20 if settings.quick else 4],
        [],
    )
    for name, call in (("fastransac", run_fastransac), ("pycolmap", run_colmap)):
        metrics = []
        for problem in problems:
            # Both take the principal point to be at the image center.
            x = problem["x"] - problem["K"][:2, 2] + (problem["size"] - 1) / 2
            result, seconds = time_call(
                partial(call, x, problem["X"], problem["size"].astype(int).tolist())
            )
            R, focal_length = result or (-problem["R"], np.inf)
            metrics.append(
                [
                    compute_rotation_error(R, problem["R"]),
                    100 * abs(focal_length / problem["K"][0, 0] - 1),
                    1e3 * seconds,
                ]
            )
        rotation_errors, focal_errors, times = np.transpose(metrics)
        accurate_percent = 100 * np.mean((rotation_errors < 1) & (focal_errors < 5))
        rows.append(
            [
                name,
                accurate_percent,
                np.median(rotation_errors),
                np.median(focal_errors),
                times.mean(),
            ]
        )
    header = ["", "% within 1° and 5%", "median degrees", "median % of focal", "ms"]
    print_table("Pose with an unknown focal length", header, rows)


def report_registration(settings):
    rows = []
    for name, count in (
        ("similarity", 100),
        ("similarity", 2000),
        ("affine", 100),
        ("homography", 100),
    ):
        metrics = []
        for seed in range(2 if settings.quick else 10):
            rng = np.random.default_rng(seed)
            x1, x2 = rng.uniform(0, IMAGE_SIZE, (2, count, 2))
            x2[: count // 2] = x1[: count // 2]
            linear = rng.uniform(0.5, 2) * make_rotation([0, 0, seed + 1])[:2, :2]
            estimator, shuffled = getattr(fr, f"fit_{name}"), rng.normal(rng.permutation(x2), 0.5)
            options = {"matches": "all", "threads": settings.threads}
            fit, seconds = time_call(partial(estimator, x1, shuffled @ linear, **options))
            is_accurate = bool(fit) and np.abs(fit.transform(x1) - x1 @ linear).max() < 5
            metrics.append([100 * is_accurate, fit.iterations, 1e3 * seconds])
        rows.append([name, count, *np.mean(metrics, axis=0).tolist()])
    header = ["model", "points per set", "% right", "iterations", "ms"]
    print_table("Correspondence-free registration, half of the points shared", header, rows)


def report_scans(settings):
    """Outdoor LiDAR scans and a room, in meters with the z axis up."""
    if settings.data is None:
        return
    street_rows, room_rows = [], []
    for problem in load_problems(settings.data / "scans.npz"):
        name, points = problem["name"], problem["points"]
        if name.startswith("street"):
            fit, seconds = time_call(partial(fr.fit_plane, points, threads=settings.threads))
            tilt = arccos_degrees(abs(fit.model[2])) if fit else ""
            street_rows.append(
                [name, fit.status, fit.threshold, 100 * fit.inliers.mean(), tilt, 1e3 * seconds]
            )
        elif name == "room":
            call = partial(fr.fit_instances, fr.fit_plane, points, threads=settings.threads)
            fits, seconds = time_call(call)
            counts = Counter(classify_room_plane(fit, points) for fit in fits)
            room_rows.append([*(counts[surface] for surface in ROOM_SURFACES), 1e3 * seconds])
    header = ["scan", "status", "threshold, m", "% inliers", "tilt, °", "ms"]
    print_table("The dominant plane of a street", header, street_rows)
    print_table("The planes of a room", [*ROOM_SURFACES, "ms"], room_rows)


def classify_room_plane(fit, points):
    tilt = arccos_degrees(abs(fit.model[2]))
    if tilt > 80:
        return "walls"
    bottom, top = np.percentile(points[:, 2], [1, 99])
    height = np.median(points[fit.inliers, 2])
    if tilt < 10 and min(top - height, height - bottom) < 0.3:
        return "ceilings" if top - height < 0.3 else "floors"
    return "other"


def report_lidar(settings):
    """Rigid registration of outdoor scan pairs with under 4% inliers."""
    if settings.data is None:
        return
    rows = []
    for problem in load_problems(settings.data / "lidar.npz"):
        call, T = (
            partial(fr.fit_rigid, problem["x1"], problem["x2"], threads=settings.threads),
            problem["T"],
        )
        fit, seconds = time_call(call)
        errors = np.inf, np.inf
        if fit:
            errors = compute_rotation_error(fit.R, T[:3, :3]), np.linalg.norm(fit.t - T[:3, 3])
        rows.append([problem["name"], *errors, 1e3 * seconds])
    metrics = [row[1:] for row in rows]
    rows += [["median", *np.median(metrics, axis=0)], ["max", *np.max(metrics, axis=0)]]
    print_table("LiDAR pairs", ["pair", "rotation error, °", "translation error, m", "ms"], rows)


def run(settings):
    for part in (
        report_planes,
        report_scans,
        report_rigid,
        report_lidar,
        report_transforms,
        report_curves,
        report_custom,
        report_instances,
        report_many,
        report_focal,
        report_registration,
    ):
        if settings.is_selected(part.__name__.removeprefix("report_")):
            part(settings)
