"""Scenes of a rig of cameras, and of poses with a known vertical."""

import math

import numpy as np

import fastransac as fr

from ..geometry.accuracy import (
    arccos_degrees,
    compute_rotation_error,
    compute_sampson_residuals,
    make_cross_matrix,
)
from ..geometry.problems import K, project_points
from ..geometry.rigs import (
    apply_poses,
    make_pose,
    make_ring_extrinsics,
    project_rig_points,
    sample_gravity,
)
from .scenes import INVERSE_K, AbsolutePoseScene, RelativePoseScene

CAMERA_COUNT = 3
GRAVITY_ERROR_DEGREES = 0.5
# The geometries in which no estimator can know the scale of a rig's motion.
UNSCALED_GEOMETRIES = ("translation", "one_center")
# Three times the largest standard deviation of a scale that is reported as metric.
MAX_LOG_SCALE_ERROR = 0.45
MAX_DIRECTION_DEGREES = 10


class RigScene:
    """The point sets are the source, each point's camera index, and the target."""

    def __init__(self, rng, spec, geometry):
        super().__init__(rng, spec, geometry)
        self.extrinsics = make_ring_extrinsics(CAMERA_COUNT, 2 * (geometry != "one_center"))

    def sample_points_in_rig(self, rng, count):
        indices = rng.integers(0, CAMERA_COUNT, count)
        poses = np.linalg.inv(self.extrinsics)[indices]
        return apply_poses(poses, self.sample_camera_points(rng, count)), indices

    def sample_background(self, rng, count):
        return [*self.sample_inliers(rng, count)[:2], self.sample_inliers(rng, count)[2]]

    def make_rig(self):
        return fr.Rig([K] * CAMERA_COUNT, self.extrinsics[:, :3])


class RigAbsolutePoseScene(RigScene, AbsolutePoseScene):
    rounded_sets, cluster_std_devs = (2,), (0.08, 0, 8)

    def sample_inliers(self, rng, count):
        points, indices = self.sample_points_in_rig(rng, count)
        pixels = project_rig_points(self.extrinsics, indices, points)
        return [(points - self.t) @ self.R, indices, pixels]

    def get_arguments(self, point_sets):
        world_points, indices, pixels = point_sets
        return (pixels, world_points, indices, self.make_rig()), {}

    def compute_residuals(self, fit, world_points, indices, pixels):
        points = apply_poses(self.extrinsics[indices], world_points @ fit.R.T + fit.t)
        distances = np.linalg.norm(project_points(points) - pixels, axis=1)
        return np.where(points[:, 2] > 0, distances, np.inf)


class RigRelativePoseScene(RigScene, RelativePoseScene):
    """Each camera is matched with itself."""

    noisy_sets, rounded_sets, cluster_std_devs = (0, 2), (0, 2), (8, 0, 8)

    def __init__(self, rng, spec, geometry):
        super().__init__(rng, spec, geometry)
        self.R = np.eye(3) if geometry == "translation" else self.R @ self.R

    def sample_inliers(self, rng, count):
        points, indices = self.sample_points_in_rig(rng, count)
        x1, x2 = (
            project_rig_points(self.extrinsics, indices, in_rig)
            for in_rig in (points, points @ self.R.T + self.t)
        )
        return [x1, indices, x2]

    def get_arguments(self, point_sets):
        (x1, indices, x2), rig = point_sets, self.make_rig()
        return (x1, x2, indices, indices, rig, rig), {}

    def _has_true_direction(self, fit):
        """For a result without a scale, which claims only a rotation and a mean baseline."""
        centers = np.linalg.inv(self.extrinsics)[:, :3, 3]
        baselines = centers @ self.R.T + self.t - centers
        directions = baselines / np.linalg.norm(baselines, axis=1, keepdims=True)
        # Any camera may hold most inliers.
        candidates = np.vstack([directions, directions.sum(0) / np.linalg.norm(directions.sum(0))])
        return any(
            arccos_degrees((candidates @ t).max()) < MAX_DIRECTION_DEGREES
            and compute_rotation_error(R, self.R) < MAX_DIRECTION_DEGREES / 2
            for R, t in fit.poses
        )

    def compute_residuals(self, fit, x1, indices, x2):
        """Infinite for a wrong or unknowable scale, or a wrong direction."""
        if not fit.has_metric_scale:
            return np.array([0.0 if self._has_true_direction(fit) else np.inf])
        log_scale = math.log(np.linalg.norm(fit.t))
        is_wrong = abs(log_scale) > MAX_LOG_SCALE_ERROR or fit.t @ self.t <= 0
        if is_wrong or self.geometry in UNSCALED_GEOMETRIES:
            return np.array([np.inf])
        residuals = np.empty(len(x1))
        for index, camera_from_rig in enumerate(self.extrinsics):
            pose = camera_from_rig @ make_pose(fit.R, fit.t) @ np.linalg.inv(camera_from_rig)
            F = INVERSE_K.T @ make_cross_matrix(pose[:3, 3]) @ pose[:3, :3] @ INVERSE_K
            rows = indices == index
            residuals[rows] = compute_sampson_residuals(F, x1[rows], x2[rows])
        return residuals


class UprightScene:
    def __init__(self, rng, spec, geometry):
        super().__init__(rng, spec, geometry)
        self.gravity = sample_gravity(rng, self.R, GRAVITY_ERROR_DEGREES)

    def get_arguments(self, point_sets):
        arguments, options = super().get_arguments(point_sets)
        return arguments, options | {"gravity": self.gravity}


class UprightAbsolutePoseScene(UprightScene, AbsolutePoseScene):
    pass


class UprightRelativePoseScene(UprightScene, RelativePoseScene):
    pass


SCENE_CLASSES = {
    "rig_absolute_pose": RigAbsolutePoseScene,
    "rig_relative_pose": RigRelativePoseScene,
    "upright_absolute_pose": UprightAbsolutePoseScene,
    "upright_relative_pose": UprightRelativePoseScene,
}
