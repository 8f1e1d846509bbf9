"""Scenes of two views with a rotation alone, or with an unknown focal length."""

import math

import numpy as np

from ..geometry.accuracy import compute_sampson_residuals
from ..geometry.problems import IMAGE_SIZE, K, make_rotation, project_points
from .scenes import CENTERED_IMAGE_SIZE, CameraScene, RelativePoseScene, sample_unit_vectors

# An accepted focal length has a relative standard deviation of at most 0.15; this is three of them.
MAX_LOG_FOCAL_ERROR = 0.45


def _get_arguments(spec, point_sets):
    cameras = [K] * (2 - spec.unknown_camera_count) + [None] * spec.unknown_camera_count
    options = {"image_size": CENTERED_IMAGE_SIZE} if spec.unknown_camera_count else {}
    return (*point_sets, *cameras), options


def _has_true_focal_length(fit):
    return fit.cameras and abs(math.log(fit.cameras[1].K[0, 0] / K[0, 0])) < MAX_LOG_FOCAL_ERROR


class RotationScene(CameraScene):
    """A tilt of 10° to 25° in any direction, and a small roll."""

    cluster_std_devs = (8, 8)

    def __init__(self, rng, spec, geometry):
        super().__init__(rng, spec, geometry)
        tilt = math.radians(rng.uniform(10, 25)) * sample_unit_vectors(rng, 2)
        self.R = make_rotation([*tilt, rng.normal(0, 0.06)])

    def sample_inliers(self, rng, count):
        # Over a fifth of the first view is in the second.
        points = self.sample_camera_points(rng, 8 * count + 100)
        x1, x2 = project_points(points), project_points(points @ self.R.T)
        visible = np.flatnonzero(((x2 >= 0) & (x2 < IMAGE_SIZE)).all(axis=1))[:count]
        return [x1[visible], x2[visible]]

    def get_arguments(self, point_sets):
        return _get_arguments(self.spec, point_sets)

    def compute_residuals(self, fit, x1, x2):
        if not _has_true_focal_length(fit):
            return np.full(len(x1), np.inf)
        return np.linalg.norm(fit.transform(x1) - x2, axis=1)


class FocalRelativePoseScene(RelativePoseScene):
    """A motion far from critical: a tilt of 15° to 25° about the baseline, so the axes are skew."""

    def __init__(self, rng, spec, geometry):
        super().__init__(rng, spec, geometry)
        axis = np.append(sample_unit_vectors(rng, 2), 0)
        self.R = make_rotation(math.radians(rng.uniform(15, 25)) * axis) @ self.R
        direction = axis + rng.normal(0, 0.2, 3)
        self.t, self.baseline = direction / np.linalg.norm(direction), 2

    def get_arguments(self, point_sets):
        return _get_arguments(self.spec, point_sets)

    def compute_residuals(self, fit, x1, x2):
        if not _has_true_focal_length(fit) or max(t @ self.t for _, t in fit.poses) < 0.9:
            return np.full(len(x1), np.inf)
        return compute_sampson_residuals(fit.F, x1, x2)


def sample_two_view_scene(rng, spec, geometry):
    scene_class = RotationScene if spec.model == "rotation" else FocalRelativePoseScene
    return scene_class(rng, spec, geometry)
