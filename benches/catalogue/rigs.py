"""Rigs, and poses with a known vertical."""

import numpy as np

import fastransac as fr

from ..geometry import rigs
from ..geometry.problems import K
from .case import Call, Sizes, case
from .geometry import make_estimator_call
from .inputs import POINT_COUNTS, add_outliers, make_problem

EXTRINSICS = rigs.make_ring_extrinsics(3, 0.5)
RIG_ARGUMENTS = {"cameras": [K] * 3, "cameras_from_rig": EXTRINSICS[:, :3]}


@case("Rig", Sizes("call", 1))
def _(_):
    return Call(fr.Rig, RIG_ARGUMENTS)


@case("fit_rig_relative_pose", POINT_COUNTS, task="rig_relative_pose")
@case("fit_rig_absolute_pose", POINT_COUNTS, task="rig_absolute_pose")
def _(count, task):
    rng, indices, rig = np.random.default_rng(0), np.arange(count) % 3, fr.Rig(**RIG_ARGUMENTS)
    x, X = rigs.sample_rig_points(rng, EXTRINSICS, indices)
    arguments = {"x": add_outliers(x), "X": X, "camera_indices": indices, "rig": rig}
    if task == "rig_relative_pose":
        moved = rigs.apply_poses(rigs.sample_pose(rng, 0.15, 1), X)
        arguments = {
            "x1": arguments["x"],
            "x2": rigs.project_rig_points(EXTRINSICS, indices, moved),
        }
        arguments |= {"camera_indices1": indices, "camera_indices2": indices}
        arguments |= {"rig1": rig, "rig2": rig}
    return make_estimator_call(task, arguments)


@case("fit_absolute_pose with gravity", POINT_COUNTS)
def _(count):
    problem = make_problem("absolute_pose", count)
    arguments = {"x": problem["x"], "X": problem["X"], "camera": K}
    return Call(
        fr.fit_absolute_pose, arguments | {"gravity": np.array([[0, 1, 0], problem["R"][:, 1]])}
    )


@case("fit_essential with gravity", POINT_COUNTS)
def _(count):
    problem = make_problem("essential", count)
    arguments = {"x1": problem["x1"], "x2": problem["x2"], "camera1": K, "camera2": K}
    return Call(
        fr.fit_essential, arguments | {"gravity": np.array([[0, 1, 0], problem["R"][:, 1]])}
    )
