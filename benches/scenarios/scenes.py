"""Random ground-truth models: their noise-free points, and the error of an estimate.

A scene samples a list of point sets. The last set is the target, in which residuals are measured.
No code here calls fastransac.
"""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.accuracy import (
    compute_sampson_residuals,
    make_cross_matrix,
    transform_points,
)
from ..geometry.problems import IMAGE_SIZE, K, make_rotation, project_points, unproject_pixels

EXTENT = 500  # The side of the cube that primitives and transforms are sampled in.
MAP_ORIGIN = np.array([400_000.0, 5_700_000.0, 300.0])
DEPTH_RANGE = (4, 12)
INVERSE_K = np.linalg.inv(K)
# `fit_absolute_pose` without a camera puts the principal point at (size - 1) / 2.
CENTERED_IMAGE_SIZE = tuple((2 * K[:2, 2] + 1).tolist())


def sample_unit_vectors(rng, shape):
    vectors = rng.standard_normal(shape)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _sample_rotation(rng, dimension):
    axis = sample_unit_vectors(rng, 3) if dimension == 3 else np.array([0, 0, 1])
    return make_rotation(rng.uniform(0, 2 * np.pi) * axis)[:dimension, :dimension]


def _compute_distances(points, other_points):
    return np.linalg.norm(points - other_points, axis=1)


class Scene:
    """The defaults are those of a scene of correspondences whose target alone is noisy."""

    noisy_sets = (-1,)  # The indices of the point sets that get noise,
    rounded_sets = (0, 1)  # and of those that a grid applies to.
    rounded_set_count = 2  # How many roundings add up in a residual.
    cluster_std_devs = (EXTENT / 100, EXTENT / 100)

    def __init__(self, spec, geometry):
        self.spec, self.geometry = spec, geometry

    def sample_background(self, rng, count):
        """Independent source and target points, each distributed like the inliers."""
        return [self.sample_inliers(rng, count)[0], self.sample_inliers(rng, count)[1]]

    def get_offset_axis(self, rng, targets):
        """The unit direction along which one-sided outliers leave the model."""
        return sample_unit_vectors(rng, self.spec.dimension)

    def get_arguments(self, point_sets):
        """The positional and the keyword arguments of the estimator."""
        return tuple(point_sets), {}


class PrimitiveScene(Scene):
    rounded_sets, rounded_set_count = (0,), 1

    def __init__(self, rng, spec, geometry):
        super().__init__(spec, geometry)
        dimension = spec.dimension
        self.is_round = spec.model in ("circle", "sphere")
        self.axes = _sample_rotation(rng, dimension)
        # Rounding displaces an axis-aligned line or plane as a whole, which no estimator can undo.
        while np.abs(self.axes).min() < 0.08:
            self.axes = _sample_rotation(rng, dimension)
        self.center = EXTENT * rng.uniform(0.45, 0.55, dimension)
        self.radius = EXTENT * rng.uniform(0.2, 0.45)
        self.origin = MAP_ORIGIN[:dimension] * (geometry == "far_origin")
        self.axis_scales = np.array([1000 if geometry == "long_axes" else 1, 1, 1][:dimension])

    def sample_inliers(self, rng, count):
        dimension = self.spec.dimension
        if self.is_round:
            directions = sample_unit_vectors(rng, (count, dimension))
            if self.geometry == "partial":  # One quadrant or octant.
                directions = np.abs(directions)
            offsets = self.radius * directions @ self.axes
        else:
            rank = dimension - self.spec.codimension
            offsets = EXTENT * rng.uniform(-0.4, 0.4, (count, rank)) @ self.axes[:rank]
        return [(self.center + offsets) * self.axis_scales + self.origin]

    def sample_background(self, rng, count):
        points = rng.uniform(0, EXTENT, (count, self.spec.dimension))
        return [points * self.axis_scales + self.origin]

    def get_offset_axis(self, rng, targets):
        if self.is_round:
            return (targets - self.origin - self.center) / self.radius
        normal = self.axes[-1] / self.axis_scales
        return normal / np.linalg.norm(normal)

    def compute_residuals(self, fit, points):
        model = fit.model
        if self.is_round:
            return _compute_distances(points, model[:-1]) - model[-1]
        if self.spec.model == "plane":
            return points @ model[:3] + model[3]
        offsets = points - model[0]
        return _compute_distances(offsets, np.outer(offsets @ model[1], model[1]))


class TransformScene(Scene):
    """Scales stay near 1, so that both point sets have about the same rounding error."""

    def __init__(self, rng, spec, geometry):
        super().__init__(spec, geometry)
        dimension = spec.dimension
        self.linear = _sample_rotation(rng, dimension)
        if spec.model != "rigid":
            scales = rng.uniform(0.8, 1.2, 1 if spec.model == "similarity" else dimension)
            self.linear = self.linear * scales @ _sample_rotation(rng, dimension)
        if geometry == "mirrored":
            self.linear[-1] *= -1
        self.translation = EXTENT * rng.uniform(0.4, 0.6, dimension)
        self.origin = MAP_ORIGIN[:dimension] * (geometry == "far_origin")
        self.source_axes = np.eye(dimension)
        if geometry == "long_axes":
            self.source_axes[0] *= 30
        elif geometry == "planar":
            self.source_axes = _sample_rotation(rng, 3) * [[1], [1], [0]]
        self.perspective = np.zeros(dimension)
        if spec.model == "homography":
            self.perspective = rng.uniform(-0.3, 0.3, 2) / (EXTENT * self.source_axes.diagonal())

    def sample_inliers(self, rng, count):
        centered = EXTENT * rng.uniform(-0.5, 0.5, (count, self.spec.dimension)) @ self.source_axes
        target = centered @ self.linear.T / (1 + centered @ self.perspective)[:, None]
        return [centered + EXTENT / 2 + self.origin, target + self.translation + self.origin]

    def compute_residuals(self, fit, source, target):
        return _compute_distances(transform_points(fit.model, source), target)


class CameraScene(Scene):
    """Points in the view of a camera `K` at the origin."""

    def __init__(self, rng, spec, geometry):
        super().__init__(spec, geometry)
        slope = rng.uniform(0.3, 0.6) * sample_unit_vectors(rng, 2)
        self.plane = np.append(slope, 1) / np.mean(DEPTH_RANGE)

    def sample_camera_points(self, rng, count):
        rays = unproject_pixels(rng.random((count, 2)) * IMAGE_SIZE)
        if self.geometry == "planar":
            depths = 1 / (rays @ self.plane)
        elif self.geometry == "long_axes":
            depths = 2 * 500 ** rng.random(count)
        else:
            depths = rng.uniform(*DEPTH_RANGE, count)
        return rays * depths[:, None]


class AbsolutePoseScene(CameraScene):
    rounded_sets, rounded_set_count = (1,), 1
    cluster_std_devs = (0.08, 8)

    def __init__(self, rng, spec, geometry):
        super().__init__(rng, spec, geometry)
        self.R = _sample_rotation(rng, 3)
        self.t = -self.R @ (rng.normal(0, 3, 3) + MAP_ORIGIN * (geometry == "far_origin"))

    def sample_inliers(self, rng, count):
        points = self.sample_camera_points(rng, count)
        return [(points - self.t) @ self.R, project_points(points)]

    def get_arguments(self, point_sets):
        options = {"camera": K} if self.spec.is_calibrated else {"image_size": CENTERED_IMAGE_SIZE}
        return tuple(point_sets[::-1]), options

    def compute_residuals(self, fit, world_points, pixels):
        points = world_points @ fit.R.T + fit.t
        projected = transform_points(fit.camera.K, points[:, :2] / points[:, 2:])
        return np.where(points[:, 2] > 0, _compute_distances(projected, pixels), np.inf)


class RelativePoseScene(CameraScene):
    """Both images are noisy, so a residual is a distance in the space of (x1, x2)."""

    noisy_sets, rounded_set_count = (0, 1), 1
    cluster_std_devs = (8, 8)

    def __init__(self, rng, spec, geometry):
        super().__init__(rng, spec, geometry)
        self.R = make_rotation(rng.normal(0, 0.06, 3))
        mean = [0, 0, -20] if geometry == "forward" else 0
        direction = rng.normal(mean, [1, 1, 0.5])
        self.t = direction / np.linalg.norm(direction)
        self.baseline = {"short_baseline": 0.15, "forward": 0.5, "rotation": 0}.get(geometry, 1)

    def sample_inliers(self, rng, count):
        points = self.sample_camera_points(rng, count)
        return [project_points(points), project_points(points @ self.R.T + self.baseline * self.t)]

    def get_arguments(self, point_sets):
        return (*point_sets, K, K) if self.spec.is_calibrated else tuple(point_sets), {}

    def compute_residuals(self, fit, x1, x2):
        if self.spec.model == "two_view" and fit.kind != "general":
            return _compute_distances(transform_points(fit.model, x1), x2) / math.sqrt(2)
        if not self.spec.is_calibrated:
            return compute_sampson_residuals(fit.model, x1, x2)
        # The Sampson distance ignores cheirality. A point that is not in front of both cameras,
        # and any point under a zero `t`, is measured from the image of its point at infinity.
        rotated_rays = unproject_pixels(x1) @ fit.R.T
        residuals = _compute_distances(project_points(rotated_rays), x2) / math.sqrt(2)
        if not fit.t.any():
            return residuals
        at_infinity = rotated_rays[:, :2] / rotated_rays[:, 2:]
        flow = fit.t[:2] - at_infinity * fit.t[2]
        disparity = ((unproject_pixels(x2)[:, :2] - at_infinity) * flow).sum(1)
        is_before_epipole = disparity * fit.t[2] < np.square(flow).sum(1)
        is_in_front = (rotated_rays[:, 2] > 0) & (disparity > 0) & is_before_epipole
        return np.where(is_in_front, _compute_pose_residuals(fit.R, fit.t, x1, x2), residuals)

    def compute_direction_std_dev(self, x1, x2):
        """The Cramér-Rao bound on the direction of `t` along its worst axis, in rad per pixel."""
        step = 1e-6
        poses = [(make_rotation(step * axis) @ self.R, self.t) for axis in np.eye(3)]
        poses += [(self.R, self.t + step * axis) for axis in get_tangent_basis(self.t)]
        jacobian = np.array([_compute_pose_residuals(*pose, x1, x2) for pose in poses]) / step
        covariance = np.linalg.inv(jacobian @ jacobian.T)
        return math.sqrt(np.abs(np.linalg.eigvalsh(covariance[3:, 3:])).max())


class PointScene(Scene):
    """One point, and a camera `K` at each source point, with an orientation that depends on it."""

    rounded_sets, rounded_set_count = (1,), 1
    cluster_std_devs = (0.005, 8)

    def __init__(self, rng, spec, geometry):
        super().__init__(spec, geometry)
        self.origin = MAP_ORIGIN * (geometry == "far_origin")
        self.point = self.origin + rng.uniform([-1, -1, 6], [1, 1, 10])
        self.baseline = 0.15 if geometry == "short_baseline" else 1

    def get_poses(self, centers):
        R = Rotation.from_rotvec(0.2 * np.sin((centers - self.origin) / 2)).as_matrix()
        return np.concatenate([R, -R @ centers[:, :, None]], axis=2)

    def project_point(self, point, centers):
        in_cameras = (self.get_poses(centers)[:, :, :3] @ (point - centers)[:, :, None])[:, :, 0]
        return np.where(in_cameras[:, 2:] > 0, project_points(in_cameras), np.inf)

    def sample_inliers(self, rng, count):
        centers = self.origin + self.baseline * rng.uniform(-1, 1, (count, 3))
        return [centers, self.project_point(self.point, centers)]

    def sample_background(self, rng, count):
        return [self.sample_inliers(rng, count)[0], rng.random((count, 2)) * IMAGE_SIZE]

    def get_arguments(self, point_sets):
        return (point_sets[1], self.get_poses(point_sets[0]), K), {}

    def compute_residuals(self, fit, centers, pixels):
        return _compute_distances(self.project_point(fit.model, centers), pixels)


def get_tangent_basis(unit_vector):
    return np.linalg.svd(unit_vector[None])[2][1:]


def _compute_pose_residuals(R, t, x1, x2):
    return compute_sampson_residuals(INVERSE_K.T @ make_cross_matrix(t) @ R @ INVERSE_K, x1, x2)


def sample_scene(rng, spec, geometry):
    scene_class = {
        "primitive": PrimitiveScene,
        "point": PointScene,
        "transform": TransformScene,
        "relative_pose": RelativePoseScene,
        "absolute_pose": AbsolutePoseScene,
    }[spec.family]
    return scene_class(rng, spec, geometry)
