"""Rig problems with ground truth: composed from those of single cameras, or synthetic. Also
measured verticals.

Poses are (4, 4) matrices here. No code here calls fastransac.
"""

from itertools import groupby

import numpy as np

from .accuracy import compute_rotation_error
from .problems import IMAGE_SIZE, make_rotation, project_points, unproject_pixels


def make_pose(R, t):
    return np.block([[R, np.reshape(t, (3, 1))], [0, 0, 0, 1]])


def sample_pose(rng, rotation_std_dev, distance):
    direction = rng.standard_normal(3)
    t = distance * direction / np.linalg.norm(direction)
    return make_pose(make_rotation(rng.normal(0, rotation_std_dev, 3)), t)


def group_consecutive_problems(problems, camera_count):
    """Disjoint groups of `camera_count` consecutive problems of one scene."""
    for _, scene in groupby(problems, lambda problem: problem["name"].split("/")[0]):
        yield from zip(*[iter(list(scene))] * camera_count, strict=False)


def _concatenate_rows(group, names):
    rows = {name: np.concatenate([problem[name] for problem in group]) for name in names}
    counts = [len(problem[names[0]]) for problem in group]
    return rows | {"indices": np.repeat(range(len(group)), counts), "name": group[0]["name"]}


def compose_absolute_problem(group):
    """The rig's frame is the first camera's, and its extrinsics come from the true poses."""
    poses = [make_pose(problem["R"], problem["t"]) for problem in group]
    return _concatenate_rows(group, ("x", "X", "scores")) | {
        "K": [problem["K"] for problem in group],
        "extrinsics": np.array(poses) @ np.linalg.inv(poses[0]),
        **{name: group[0][name] for name in ("R", "t", "depth")},
    }


def compose_relative_problem(group, rng):
    """Pair `i` is seen by camera `i` of both rigs, whose frames are those of the first pair.

    The first rig's other cameras have random poses, one baseline from its origin. Those of the
    second rig then follow from the true relative poses.
    """
    motions = np.array([make_pose(problem["R"], problem["t"]) for problem in group])
    extrinsics1 = np.array([np.eye(4), *(sample_pose(rng, 1, 1) for _ in group[1:])])
    return _concatenate_rows(group, ("x1", "x2", "scores")) | {
        **{name: [problem[name] for problem in group] for name in ("K1", "K2")},
        "extrinsics1": extrinsics1,
        "extrinsics2": motions @ extrinsics1 @ np.linalg.inv(motions[0]),
        **{name: group[0][name] for name in ("R", "t")},
    }


def compute_metric_pose_error(pose, problem):
    """The larger of the rotation's angle and the translation's relative error, read as radians."""
    R, t = pose
    distance = np.linalg.norm(t - problem["t"]) / np.linalg.norm(problem["t"])
    return max(compute_rotation_error(R, problem["R"]), np.degrees(distance))


def make_ring_extrinsics(camera_count, radius, step_degrees=None):
    """Cameras on a circle that look outward, by default evenly spaced."""
    step = 360 / camera_count if step_degrees is None else step_degrees
    angles = np.radians(step) * np.arange(camera_count)
    rotations = [
        np.array([[c, 0, -s], [0, 1, 0], [s, 0, c]])
        for c, s in zip(np.cos(angles), np.sin(angles), strict=True)
    ]
    return np.array([make_pose(R, [0, 0, -radius]) for R in rotations])


def apply_poses(poses, points):
    """One (4, 4) pose, or one per point, on (N, 3) points."""
    return (poses[..., :3, :3] @ points[..., None])[..., 0] + poses[..., :3, 3]


def sample_rig_points(rng, extrinsics, indices, depths=(4, 12)):
    """The (N, 2) pixels and (N, 3) rig coordinates of a point in view of each camera `indices`."""
    pixels = rng.random((len(indices), 2)) * IMAGE_SIZE
    points = unproject_pixels(pixels) * rng.uniform(*depths, (len(indices), 1))
    return pixels, apply_poses(np.linalg.inv(extrinsics)[indices], points)


def project_rig_points(extrinsics, indices, points):
    return project_points(apply_poses(extrinsics[indices], points))


def sample_gravity(rng, R, degrees):
    """A random direction, and its image under `R`, turned by `degrees` about a random normal."""
    direction = rng.standard_normal(3)
    axis = np.cross(R @ direction, rng.standard_normal(3))
    error = make_rotation(np.radians(degrees) * axis / np.linalg.norm(axis))
    return direction, error @ R @ direction
