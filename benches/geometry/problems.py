"""Estimation problems with ground truth, real and synthetic."""

import numpy as np

from .accuracy import make_cross_matrix

K = np.array([[800.0, 0, 512], [0, 800, 384], [0, 0, 1]])
IMAGE_SIZE = np.array([1024, 768])
DATA_FILE_NAMES = {
    "homography": "homography",
    "fundamental": "two_view",
    "essential": "two_view",
    "absolute_pose": "absolute_pose",
}


def load_problems(path):
    """The problems of an .npz whose per-point arrays are split by `offsets`, as dicts."""
    arrays = dict(np.load(path))
    offsets = arrays.pop("offsets")

    def get_entry(array, index):
        if len(array) != offsets[-1]:
            return array[index]
        rows = array[offsets[index] : offsets[index + 1]]
        return rows.astype(float) if rows.dtype.kind == "f" else rows

    indices = range(len(offsets) - 1)
    return [{name: get_entry(array, index) for name, array in arrays.items()} for index in indices]


def get_problems(task, data):
    if data is not None:
        return load_problems(data / f"{DATA_FILE_NAMES[task]}.npz")
    rng = np.random.default_rng(0)
    return [
        generate_camera_problem(
            task, int(rng.integers(200, 2000)), rng.uniform(0.25, 0.9), 0.5, seed
        )
        for seed in range(60)
    ]


def make_rotation(vector):
    angle = np.linalg.norm(vector)
    cross = make_cross_matrix(np.divide(vector, angle))
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def project_points(points):
    return points[:, :2] / points[:, 2:] * K[0, 0] + K[:2, 2]


def unproject_pixels(pixels):
    return np.column_stack([(pixels - K[:2, 2]) / K[0, 0], np.ones(len(pixels))])


def generate_camera_problem(
    task, point_count, inlier_ratio=1.0, noise=0.0, seed=0, depths=(4, 12), planar_fraction=0.0
):
    """Two views of random points, a unit baseline apart, with Gaussian noise in pixels.

    Outliers are uniform in the image. `planar_fraction` of the inliers lie on one plane.
    """
    rng = np.random.default_rng(seed)
    R, t = make_rotation(rng.normal(0, 0.08, 3)), rng.normal(0, [1, 1, 0.5])
    t /= np.linalg.norm(t)
    inlier_count = round(point_count * inlier_ratio)
    directions = unproject_pixels(rng.uniform(0, IMAGE_SIZE, (point_count, 2)))
    depth = rng.uniform(*depths, point_count)
    plane = np.array([*rng.uniform(-0.4, 0.4, 2), 1]) / np.mean(depths)
    is_planar = np.arange(point_count) < (
        point_count if task == "homography" else planar_fraction * inlier_count
    )
    depth[is_planar] = 1 / (directions[is_planar] @ plane)
    X = directions * depth[:, None]
    x1, x2 = project_points(X), project_points(X @ R.T + t)
    x2[inlier_count:] = rng.uniform(x2.min(0), x2.max(0), (point_count - inlier_count, 2))
    inliers = np.arange(point_count) < inlier_count
    per_point = {"scores": rng.normal(1.0 * inliers, 1), "inliers": inliers}
    x2 = x2 + rng.normal(0, noise, x2.shape)
    if task == "absolute_pose":
        per_point |= {"x": x2, "X": X}
        ground_truth = {"K": K, "R": R, "t": t, "size": IMAGE_SIZE, "depth": np.mean(depths)}
    else:
        per_point |= {"x1": x1 + rng.normal(0, noise * (task != "homography"), x1.shape), "x2": x2}
        H = K @ (R + np.outer(t, plane)) @ np.linalg.inv(K)
        ground_truth = {
            "K1": K,
            "K2": K,
            "R": R,
            "t": t,
            "H": H / H[2, 2],
            "size1": IMAGE_SIZE,
            "size2": IMAGE_SIZE,
        }
    order = rng.permutation(point_count)
    return (
        {name: array[order] for name, array in per_point.items()}
        | ground_truth
        | {"name": "synthetic/"}
    )


def get_arguments(task, problem):
    """The positional arguments of the task's estimator."""
    names = {
        "essential": ("x1", "x2", "K1", "K2"),
        "absolute_pose": ("x", "X", "K"),
    }.get(task, ("x1", "x2"))
    return tuple(problem[name] for name in names)
