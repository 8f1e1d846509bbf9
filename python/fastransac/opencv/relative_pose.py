"""The relative pose of an essential matrix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arguments import Floats, Mask, as_matrix
from .._core import estimators as core
from .epipolar import estimate_essential, make_essential_search
from .flags import RANSAC
from .intrinsics import Intrinsics, make_focal_intrinsics, make_intrinsics, make_intrinsics_pair
from .overloads import (
    Array,
    Coefficients,
    Integer,
    Matrix,
    Number,
    OptionalArray,
    OptionalMatrix,
    Output,
    Point,
    with_overloads,
)
from .points import as_point_sets, to_homogeneous, transpose_to_rows

Pose = tuple[Floats, Floats]

# In baselines: OpenCV takes a point beyond this depth to be at infinity, and leaves it out.
_MAX_DEPTH = 50.0


def _recover_with_focal(
    E: Matrix,
    points1: Array,
    points2: Array,
    # Not `Output`s, or an invalid `cameraMatrix` and `distanceThresh` here would be ignored.
    R: OptionalMatrix = None,
    t: OptionalArray = None,
    focal: Number = 1.0,
    pp: Point = (0, 0),
    mask: OptionalArray = None,
) -> tuple[Any, ...]:
    point_sets = _normalize_points(points1, points2, [make_focal_intrinsics(focal, pp)] * 2)
    return _recover_pose(E, point_sets, _MAX_DEPTH, mask)


def _recover_with_distance(
    E: Matrix,
    points1: Array,
    points2: Array,
    cameraMatrix: OptionalMatrix,
    distanceThresh: Number,
    R: Output = None,
    t: Output = None,
    mask: OptionalArray = None,
    triangulatedPoints: Output = None,
) -> tuple[Any, ...]:
    point_sets = _normalize_points(points1, points2, [make_intrinsics(cameraMatrix)] * 2)
    result = _recover_pose(E, point_sets, distanceThresh, mask)
    points = _triangulate_points(point_sets, result[1:3])
    return *result, to_homogeneous(points).T.copy()


def _recover_from_points(
    points1: Array,
    points2: Array,
    cameraMatrix1: OptionalMatrix,
    distCoeffs1: Coefficients,
    cameraMatrix2: OptionalMatrix,
    distCoeffs2: Coefficients,
    E: Output = None,
    R: Output = None,
    t: Output = None,
    method: Integer = RANSAC,
    prob: Number = 0.999,
    threshold: Number = 1.0,
    mask: Output = None,
) -> tuple[Any, ...]:
    views = make_intrinsics_pair((cameraMatrix1, cameraMatrix2), (distCoeffs1, distCoeffs2))
    points1, points2 = transpose_to_rows(points1), transpose_to_rows(points2)
    point_sets = _normalize_points(points1, points2, views)
    search = make_essential_search(method, prob, threshold)
    solutions, inliers = estimate_essential(points1, points2, views, search)
    if solutions is None:
        return 0, None, None, None, inliers
    count, *outputs = _recover_pose(solutions[:3], point_sets, _MAX_DEPTH, inliers)
    return count, solutions[:3], *outputs


@with_overloads(_recover_with_focal, _recover_with_distance, _recover_from_points)
def recoverPose(
    E: Matrix,
    points1: Array,
    points2: Array,
    cameraMatrix: OptionalMatrix,
    R: Output = None,
    # Not an `Output`, or `focal` at this position would be ignored.
    t: OptionalArray = None,
    mask: OptionalArray = None,
) -> tuple[Any, ...]:
    """`(count, R, t, mask)` of the pose of `E` with most points in front of both cameras.

    `R` is (3, 3), `t` (3, 1) and `mask` (N, 1) uint8. A mask that is given limits the points, and
    is not changed. Points beyond 50 baselines are not counted. The other overloads are:

    - `E, points1, points2, R, t, focal, pp, mask`
    - `E, points1, points2, cameraMatrix, distanceThresh, R, t, mask`, which also returns the (4, N)
      triangulated points. Pass `distanceThresh` by keyword: as in cv2, a fifth positional
      argument is `R`
    - `points1, points2, cameraMatrix1, distCoeffs1, cameraMatrix2, distCoeffs2, E, R, t, method,
      prob, threshold`, which finds `E` and returns `(count, E, R, t, mask)`

    >>> X = np.random.default_rng(0).uniform([-2, -2, 4], [2, 2, 8], (50, 3))
    >>> a, b = X[:, :2] / X[:, 2:], (X[:, :2] + [1, 0]) / X[:, 2:]
    >>> count, R, t, mask = recoverPose([[0, 0, 0], [0, 0, -1], [0, 1, 0]], a, b)
    >>> count, t.ravel().round(6) + 0
    (50, array([1., 0., 0.]))
    """
    point_sets = _normalize_points(points1, points2, [make_intrinsics(cameraMatrix)] * 2)
    return _recover_pose(E, point_sets, _MAX_DEPTH, mask)


def _normalize_points(points1: Array, points2: Array, views: Sequence[Intrinsics]) -> list[Floats]:
    point_sets = as_point_sets(points1=points1, points2=points2)
    return [view.normalize_pixels(x) for view, x in zip(views, point_sets, strict=True)]


def _triangulate_points(point_sets: list[Floats], pose: Sequence[Floats]) -> Floats:
    projections = [np.eye(3, 4).tolist(), np.column_stack(pose).tolist()]
    return core.triangulate(point_sets[0], point_sets[1], projections, None).reshape(-1, 3)


def _recover_pose(
    E: Matrix, point_sets: list[Floats], max_depth: float, mask: OptionalArray
) -> tuple[Any, ...]:
    point_count = len(point_sets[0])
    mask = np.full(point_count, 255, np.uint8) if mask is None else mask.flatten()
    if len(mask) != point_count:
        raise ValueError(f"mask has {len(mask)} entries for {point_count} points")
    indices = np.flatnonzero(mask)
    if len(indices) < point_count:
        point_sets = [each.take(indices, 0) for each in point_sets]
    (R, t), is_in_front = _select_pose(as_matrix("E", E, (3, 3)).tolist(), point_sets, max_depth)
    mask[indices[~is_in_front]] = 0
    return int(np.count_nonzero(is_in_front)), R, t[:, None], mask[:, None]


def _select_pose(
    E: list[list[float]], point_sets: list[Floats], max_depth: float
) -> tuple[Pose, Mask]:
    """The cheirality test, and which points pass it within `max_depth`.

    After a short translation only outliers triangulate within `max_depth`, and their signs are
    random. So if the near points and all points prefer different poses, a sign test decides.
    """
    rays1, rays2 = map(to_homogeneous, point_sets)
    near_pose, _ = core.recover_pose(E, rays1, rays2, max_depth)
    near_depths = _compute_depths(near_pose, point_sets)
    is_near = near_depths < max_depth
    if 2 * np.count_nonzero(is_near) > len(is_near):
        return near_pose, is_near
    pose, _ = core.recover_pose(E, rays1, rays2, math.inf)
    if all(map(np.array_equal, pose, near_pose, strict=True)):
        return near_pose, is_near
    depths = _compute_depths(pose, point_sets)
    near_margin = _compute_z_score(is_near, depths < max_depth)
    if near_margin > _compute_z_score(depths < math.inf, near_depths < math.inf):
        return near_pose, is_near
    return pose, depths < max_depth


@np.errstate(all="ignore")
def _compute_depths(pose: Pose, point_sets: list[Floats]) -> Floats:
    """The larger of each point's two depths, and infinity behind a camera.

    The core's test uses the closest points of two rays, which noise can bring near at no parallax.
    """
    points = _triangulate_points(point_sets, pose)
    depths = points[:, 2], points @ pose[0][2] + pose[1][2]
    return np.where(np.minimum(*depths) > 0, np.maximum(*depths), math.inf)


def _compute_z_score(votes_for: Mask, votes_against: Mask) -> float:
    count_for, count_against = int(votes_for.sum()), int(votes_against.sum())
    return (count_for - count_against) / math.sqrt(max(count_for + count_against, 1))
