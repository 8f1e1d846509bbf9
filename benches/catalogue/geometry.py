"""Estimators, solvers and cameras."""

import numpy as np

import fastransac as fr

from ..geometry.cameras import generate_track, transform_to_views
from ..geometry.problems import IMAGE_SIZE, K, make_rotation, project_points, unproject_pixels
from .case import Call, Sizes, case, cv2, measure, open3d, poselib, pycolmap
from .inputs import (
    POINT_COUNTS,
    add_outliers,
    apply_rigid_transform,
    make_cloud,
    make_problem,
    sample_shape,
)

THRESHOLD = 1.5
DISTORTION = np.array([-0.2, 0.05, 0.001, 0.001])


def make_estimator_call(name, arguments, peer=None, **optional):
    count = len(next(iter(arguments.values())))
    optional |= {"scores": np.linspace(0, 1, count), "sample_from": np.arange(count) % 4 > 0}
    if len(arguments) > 1:
        optional["matches"] = np.arange(count).repeat(2).reshape(-1, 2)
    function = getattr(fr, f"fit_{name}")
    if name != "two_view":
        optional["initial"] = function(**arguments).model
    return Call(function, arguments, peer, optional)


def run_scikit_image(data, model, sample):
    return measure.ransac(data, model, sample, THRESHOLD, stop_probability=0.999, rng=0)


def run_open3d(points):
    points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    return points.segment_plane(THRESHOLD, 3, 1000, 0.999)


@case("fit_cylinder", POINT_COUNTS, shape="cylinder")
@case("fit_ellipse", POINT_COUNTS, shape="ellipse")
@case("fit_sphere", POINT_COUNTS, shape="sphere")
@case("fit_circle", POINT_COUNTS, "scikit-image", shape="circle")
@case("fit_plane", POINT_COUNTS, "Open3D", shape="plane")
@case("fit_line", POINT_COUNTS, "scikit-image", shape="line")
def _(count, shape):
    points = add_outliers(sample_shape(shape, count))
    peers = {
        "line": lambda: run_scikit_image(points, measure.LineModelND, 2),
        "circle": lambda: run_scikit_image(points, measure.CircleModel, 3),
        "plane": lambda: run_open3d(points),
    }
    optional = {"normal": np.array([-0.3, -0.3, 1])} if shape == "plane" else {}
    return make_estimator_call(shape, {"points": points}, peers.get(shape), **optional)


@case("fit_affine", POINT_COUNTS, "OpenCV", kind="affine")
@case("fit_similarity", POINT_COUNTS, "OpenCV", kind="similarity")
@case("fit_rigid", POINT_COUNTS, "scikit-image", kind="rigid")
def _(count, kind):
    from skimage.transform import EuclideanTransform

    x1 = make_cloud(count, 3 if kind == "rigid" else 2)
    x2 = add_outliers(apply_rigid_transform(x1))
    peers = {
        "rigid": lambda: run_scikit_image((x1, x2), EuclideanTransform, 3),
        "similarity": lambda: cv2.estimateAffinePartial2D(x1, x2, confidence=0.999),
        "affine": lambda: cv2.estimateAffine2D(x1, x2, confidence=0.999),
    }
    return make_estimator_call(kind, {"x1": x1, "x2": x2}, peers[kind])


def make_correspondences(task, count, inlier_ratio=0.6):
    return {name: make_problem(task, count, inlier_ratio)[name] for name in ("x1", "x2")}


def run_colmap(x1, x2):
    camera = pycolmap.Camera(model="PINHOLE", width=IMAGE_SIZE[0], height=IMAGE_SIZE[1])
    camera.params, camera.has_prior_focal_length = K[[0, 1, 0, 1], [0, 1, 2, 2]], True
    matches = np.arange(len(x1), dtype=np.uint32).repeat(2).reshape(-1, 2)
    return pycolmap.estimate_two_view_geometry(camera, x1, camera, x2, matches)


@case("fit_two_view", POINT_COUNTS, "COLMAP", task="two_view")
@case("fit_essential", POINT_COUNTS, "OpenCV", task="essential")
@case("fit_fundamental", POINT_COUNTS, "OpenCV", task="fundamental")
@case("fit_homography", POINT_COUNTS, "OpenCV", task="homography")
def _(count, task):
    arguments = make_correspondences(task, count)
    x1, x2 = arguments.values()
    if task in ("essential", "two_view"):
        arguments |= {"camera1": K, "camera2": K}
    peers = {
        "homography": lambda: cv2.findHomography(x1, x2, cv2.USAC_MAGSAC, THRESHOLD),
        "fundamental": lambda: cv2.findFundamentalMat(x1, x2, cv2.USAC_MAGSAC, THRESHOLD, 0.999),
        "essential": lambda: cv2.findEssentialMat(x1, x2, K, cv2.USAC_MAGSAC, 0.999, THRESHOLD),
        "two_view": lambda: run_colmap(x1, x2),
    }
    return make_estimator_call(task, arguments, peers[task])


@case("fit_rotation", POINT_COUNTS)
def _(count):
    x1 = make_problem("homography", count)["x1"]
    x2 = project_points(unproject_pixels(x1) @ make_rotation(np.array([0.05, 0.2, 0.02])).T)
    arguments = {"x1": x1, "x2": add_outliers(x2), "camera1": K, "camera2": K}
    return make_estimator_call("rotation", arguments)


@case("fit_absolute_pose", POINT_COUNTS, "OpenCV")
def _(count):
    x, X = (make_problem("absolute_pose", count)[name] for name in "xX")
    return make_estimator_call(
        "absolute_pose",
        {"x": x, "X": X, "camera": K},
        lambda: cv2.solvePnPRansac(X, x, K, None, flags=cv2.USAC_MAGSAC),
    )


@case("fit_absolute_pose without a camera", POINT_COUNTS)
def _(count):
    x, X = (make_problem("absolute_pose", count)[name] for name in "xX")
    return make_estimator_call("absolute_pose", {"x": x, "X": X, "image_size": IMAGE_SIZE})


@case("fit_custom", POINT_COUNTS, "scikit-image")
def _(count):
    points = add_outliers(sample_shape("line", count))
    return Call(
        fr.fit_custom,
        {"*": (measure.LineModelND, points)},
        lambda: run_scikit_image(points, measure.LineModelND, 2),
    )


@case("fit_instances", POINT_COUNTS)
def _(count):
    line = sample_shape("line", count // 2)
    return Call(
        fr.fit_instances, {"*": (fr.fit_line, add_outliers(np.vstack([line, line[:, ::-1]])))}
    )


@case("fit_batch", Sizes("problems", 2, 30), "OpenCV")
def _(count):
    problems = [tuple(make_correspondences("homography", 300).values())] * count
    return Call(
        fr.fit_batch,
        {"estimator": fr.fit_homography, "problems": problems},
        lambda: [cv2.findHomography(*problem, cv2.USAC_MAGSAC, THRESHOLD) for problem in problems],
    )


@case("Fit.transform", POINT_COUNTS, "OpenCV")
def _(count):
    fit, points = fr.fit_homography(**make_correspondences("homography", 50)), make_cloud(count, 2)
    return Call(
        fit.transform, {"points": points}, lambda: cv2.perspectiveTransform(points[None], fit.model)
    )


@case("iterations_needed", Sizes("call", 1))
def _(_):
    return Call(fr.iterations_needed, {"inlier_ratio": 0.5, "sample_size": 4})


@case("triangulate", POINT_COUNTS, "OpenCV")
def _(count):
    scene = make_problem("essential", count, 1.0)
    x1, x2 = scene["x1"], scene["x2"]
    P1, P2 = K @ np.eye(3, 4), K @ np.column_stack([scene["R"], scene["t"]])
    arguments = {"x1": x1, "x2": x2, "P1": P1, "P2": P2}
    return Call(fr.triangulate, arguments, lambda: cv2.triangulatePoints(P1, P2, x1.T, x2.T))


@case("fit_point", Sizes("views", 5, 50))
def _(count):
    poses, point = generate_track(np.random.default_rng(0), count)
    x = fr.Camera(K).project(transform_to_views(poses, point))
    x[::4] += 50
    return Call(fr.fit_point, {"x": x, "poses": poses, "cameras": K})


@case("Camera", Sizes("call", 1))
def _(_):
    return Call(fr.Camera, {"K": K, "distortion": DISTORTION})


@case("Camera.from_colmap", Sizes("call", 1))
def _(_):
    return Call(fr.Camera.from_colmap, {"model_name": "PINHOLE", "params": [800, 800, 512, 384]})


@case("Camera.project", POINT_COUNTS, "OpenCV")
def _(count):
    X, zero_vector = make_problem("absolute_pose", count)["X"], np.zeros(3)
    camera = fr.Camera(K, DISTORTION)
    return Call(
        camera.project,
        {"points": X},
        lambda: cv2.projectPoints(X, zero_vector, zero_vector, K, DISTORTION),
    )


@case("Camera.undistort", POINT_COUNTS, "OpenCV", method="undistort")
@case("Camera.unproject", POINT_COUNTS, "OpenCV", method="unproject")
def _(count, method):
    pixels = make_cloud(count, 2) + 130
    function = getattr(fr.Camera(K, DISTORTION), method)
    return Call(function, {"pixels": pixels}, lambda: cv2.undistortPoints(pixels, K, DISTORTION))


@case("solvers.sphere_least_squares", POINT_COUNTS, shape="sphere")
@case("solvers.circle_least_squares", POINT_COUNTS, "scikit-image", shape="circle")
@case("solvers.plane_least_squares", POINT_COUNTS, shape="plane")
@case("solvers.line_least_squares", POINT_COUNTS, "scikit-image", shape="line")
def _(count, shape):
    points = sample_shape(shape, count)
    model = {"line": measure.LineModelND, "circle": measure.CircleModel}.get(shape)
    function = getattr(fr.solvers, f"{shape}_least_squares")
    return Call(function, {"points": points}, model and (lambda: model.from_estimate(points)))


@case("solvers.affine_least_squares", POINT_COUNTS, "NumPy")
def _(count):
    x1, x2 = make_cloud(count, 2), apply_rigid_transform(make_cloud(count, 2))
    return Call(
        fr.solvers.affine_least_squares,
        {"x1": x1, "x2": x2},
        lambda: np.linalg.lstsq(np.column_stack([x1, np.ones(count)]), x2, rcond=None),
    )


@case("solvers.similarity_least_squares", POINT_COUNTS, "scikit-image", kind="similarity")
@case("solvers.rigid_least_squares", POINT_COUNTS, "scikit-image", kind="rigid")
def _(count, kind):
    from skimage.transform import estimate_transform

    x1, x2 = make_cloud(count, 2), apply_rigid_transform(make_cloud(count, 2))
    return Call(
        getattr(fr.solvers, f"{kind}_least_squares"),
        {"x1": x1, "x2": x2},
        lambda: estimate_transform(kind.replace("rigid", "euclidean"), x1, x2),
    )


def compute_bearings(pixels):
    return unproject_pixels(pixels) / np.linalg.norm(
        unproject_pixels(pixels), axis=1, keepdims=True
    )


@case("solvers.essential_8point", POINT_COUNTS, "PoseLib", name="essential_8point")
@case("solvers.essential_5point", Sizes("points", 5), "PoseLib", name="essential_5point")
@case("solvers.fundamental_8point", POINT_COUNTS, "OpenCV", name="fundamental_8point")
@case("solvers.fundamental_7point", Sizes("points", 7), "OpenCV", name="fundamental_7point")
@case("solvers.homography_dlt", POINT_COUNTS, "OpenCV", name="homography_dlt")
@case("solvers.homography_4point", Sizes("points", 4), "OpenCV", name="homography_4point")
def _(count, name):
    x1, x2 = make_correspondences(name.partition("_")[0], count, 1.0).values()
    first, second = compute_bearings(x1), compute_bearings(x2)
    float32_points = x1.astype("f4"), x2.astype("f4")
    peers = {
        "homography_4point": lambda: cv2.getPerspectiveTransform(*float32_points),
        "homography_dlt": lambda: cv2.findHomography(x1, x2),
        "fundamental_7point": lambda: cv2.findFundamentalMat(x1, x2, cv2.FM_7POINT),
        "fundamental_8point": lambda: cv2.findFundamentalMat(x1, x2, cv2.FM_8POINT),
        "essential_5point": lambda: poselib.essential_matrix_5pt(first, second),
        "essential_8point": lambda: poselib.essential_matrix_8pt(first, second),
    }
    a, b = (unproject_pixels(x)[:, :2].copy() if "essential" in name else x for x in (x1, x2))
    return Call(getattr(fr.solvers, name), {"x1": a, "x2": b}, peers[name])


@case("solvers.p3p", Sizes("points", 3), "PoseLib")
def _(count):
    X = make_problem("absolute_pose", count, 1.0)["X"]
    x = compute_bearings(project_points(X))
    return Call(fr.solvers.p3p, {"x": x, "X": X}, lambda: poselib.p3p(x, X))


@case("solvers.p5pf", Sizes("points", 5))
def _(count):
    X = make_problem("absolute_pose", count, 1.0)["X"]
    return Call(fr.solvers.p5pf, {"x": project_points(X) - K[:2, 2], "X": X})


@case("solvers.pose_from_essential", POINT_COUNTS, "OpenCV")
def _(count):
    scene = make_problem("essential", count, 1.0)
    E = np.cross(np.eye(3), scene["t"]) @ scene["R"]
    x1, x2 = (unproject_pixels(scene[name])[:, :2].copy() for name in ("x1", "x2"))
    arguments = {"E": E, "x1": x1, "x2": x2}
    return Call(fr.solvers.pose_from_essential, arguments, lambda: cv2.recoverPose(E, x1, x2))


@case("read_point_cloud", POINT_COUNTS, "NumPy")
def _(count):
    np.savetxt("cloud.xyz", make_cloud(count, 3))
    return Call(fr.read_point_cloud, {"path": "cloud.xyz"}, lambda: np.loadtxt("cloud.xyz"))
