"""Arguments that are lists of camera poses."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._arguments import Floats, as_contiguous, as_matrix, as_real_array
from .result import Fit


def as_pose_list(name: str, poses: Any) -> Floats:
    """(N, 12) entries of `[R | t]`. The core checks their values."""
    if not hasattr(poses, "__array__"):
        if isinstance(poses, str | bytes | Mapping) or not isinstance(poses, Iterable):
            raise TypeError(f"{name} must be a list of [R | t], not {type(poses).__name__}")
        poses = [_get_pose_matrix(name, index, pose) for index, pose in enumerate(poses)]
    array = as_real_array(name, poses)
    if array.shape[1:] == (4, 4) and (np.abs(array[:, 3] - [0, 0, 0, 1]) <= 1e-9).all():
        array = array[:, :3]
    if array.shape[1:] != (3, 4) and array.shape != (0,):
        raise ValueError(
            f"{name} must have shape (N, 3, 4), or (N, 4, 4) with last rows of [0, 0, 0, 1], "
            f"not {array.shape}"
        )
    return as_contiguous(array).reshape(-1, 12)


def _get_pose_matrix(name: str, index: int, pose: Any) -> Any:
    if type(pose) is np.ndarray:
        return pose
    if isinstance(pose, Fit):
        if not pose or pose.kind != "absolute_pose":
            raise ValueError(f"{name}[{index}] must be a Fit with an absolute pose, not {pose!r}")
        return pose.model
    if isinstance(pose, tuple | list) and len(pose) == 2:
        R = as_matrix(f"R of {name}[{index}]", pose[0], (3, 3))
        return np.column_stack([R, as_matrix(f"t of {name}[{index}]", pose[1], (3,), (3, 1))])
    # A `pycolmap.Rigid3d`, or a `poselib.CameraPose`.
    return pose.matrix() if hasattr(pose, "matrix") else getattr(pose, "Rt", pose)
