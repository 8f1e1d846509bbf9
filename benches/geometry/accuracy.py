"""Errors of estimates and the area under the recall curve (AUC), independent of fastransac."""

import numpy as np

AUC_LIMITS = {"homography": 10.0, "fundamental": 5.0, "essential": 5.0, "absolute_pose": 1.0}


def arccos_degrees(cosine):
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))


def compute_rotation_error(R, expected):
    return arccos_degrees((np.trace(R @ expected.T) - 1) / 2)


def transform_points(matrix, points):
    """Applies a homogeneous matrix to (N, D) points."""
    points = points @ matrix[:, :-1].T + matrix[:, -1]
    with np.errstate(all="ignore"):
        return points[:, :-1] / points[:, -1:]


def make_cross_matrix(vector):
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def compute_sampson_residuals(F, x1, x2):
    """The signed Sampson distances of (N, 2) correspondences."""
    lines2, lines1 = x1 @ F[:, :2].T + F[:, 2], x2 @ F[:2] + F[2]
    algebraic_errors = (lines2[:, :2] * x2).sum(1) + lines2[:, 2]
    return algebraic_errors / np.sqrt((lines1[:, :2] ** 2 + lines2[:, :2] ** 2).sum(1))


def compute_homography_error(H, problem):
    axes = (np.linspace(0, extent - 1, 30) for extent in problem["size1"])
    grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
    expected = transform_points(problem["H"], grid)
    is_visible = ((expected >= 0) & (expected <= problem["size2"] - 1)).all(1)
    return np.linalg.norm(
        transform_points(H, grid[is_visible]) - expected[is_visible], axis=1
    ).mean()


def compute_relative_pose_error(pose, problem):
    R, t = pose
    cosine = np.ravel(t) @ problem["t"] / np.linalg.norm(t) / np.linalg.norm(problem["t"])
    return max(compute_rotation_error(R, problem["R"]), arccos_degrees(cosine))


def compute_fundamental_error(estimate, problem):
    """Takes F and its inliers, whose cheirality selects one of the four poses of K2ᵀ F K1."""
    F, inliers = estimate
    U, _, Vt = np.linalg.svd(problem["K2"].T @ F @ problem["K1"])
    rays1, rays2 = (
        np.column_stack([transform_points(np.linalg.inv(problem[K]), x), np.ones(len(x))])
        for K, x in (("K1", problem["x1"][inliers]), ("K2", problem["x2"][inliers]))
    )
    candidates = []
    for sign in (1, -1):
        R = U @ np.array([[0, -sign, 0], [sign, 0, 0], [0, 0, 1]]) @ Vt
        R *= np.linalg.det(R)
        rotated_rays1 = rays1 @ R.T
        depth_axes = np.cross(np.cross(rays2, rotated_rays1), U[:, 2])
        depths = np.array([(depth_axes * rays2).sum(1), (depth_axes * rotated_rays1).sum(1)])
        candidates += [
            ((t_sign * depths > 0).all(0).sum(), R, t_sign * U[:, 2]) for t_sign in (1, -1)
        ]
    return compute_relative_pose_error(
        max(candidates, key=lambda candidate: candidate[0])[1:], problem
    )


def compute_absolute_pose_error(pose, problem):
    R, t = pose
    center_distance = np.linalg.norm(R.T @ np.ravel(t) - problem["R"].T @ problem["t"])
    return max(
        compute_rotation_error(R, problem["R"]), np.degrees(center_distance / problem["depth"])
    )


ERROR_FUNCTIONS = {
    "homography": compute_homography_error,
    "fundamental": compute_fundamental_error,
    "essential": compute_relative_pose_error,
    "absolute_pose": compute_absolute_pose_error,
}


def compute_error(task, estimate, problem):
    return np.inf if estimate is None else ERROR_FUNCTIONS[task](estimate, problem)


def compute_auc_term(task, estimate, problem):
    """One problem's term of the AUC: 1 for zero error, 0 at the task's limit or for no model."""
    return float(np.fmax(0, 1 - compute_error(task, estimate, problem) / AUC_LIMITS[task]))


def extract_estimate(task, fit):
    """Converts a `Fit` to the form that `compute_error` takes."""
    if not fit:
        return None
    estimates = {"homography": fit.model, "fundamental": (fit.model, fit.inliers)}
    return estimates.get(task, (fit.R, fit.t))
