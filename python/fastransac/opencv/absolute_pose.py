"""A camera's pose from 2-D to 3-D correspondences."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import solvers
from .._arguments import Floats, Mask
from .._estimators import Fit, fit_absolute_pose, fit_custom
from .flags import RANSAC, SOLVEPNP_AP3P, SOLVEPNP_ITERATIVE, SOLVEPNP_P3P
from .intrinsics import Intrinsics, make_intrinsics
from .least_squares import Projection
from .overloads import (
    Array,
    Boolean,
    Coefficients,
    Integer,
    Number,
    OptionalMatrix,
    Output,
    Params,
    with_overloads,
)
from .points import as_point_sets, check_point_count, select_finite
from .search import USAC_METHODS, Search, check_confidence, has_consensus

# The SOLVEPNP_* flags end at 6 in OpenCV 5, and at 8 in OpenCV 4.
_SOLVER_FLAGS = range(9)
# OpenCV fails on four points if the first three have no pose. Noise can cause that too, so a pose
# of all four is still accepted within this fraction of their extent in the image.
_UNSOLVED_SAMPLE_THRESHOLD = 0.1
_NAMES = "objectPoints and imagePoints"


def _solve_pnp_with_params(
    objectPoints: Array,
    imagePoints: Array,
    cameraMatrix: OptionalMatrix,
    distCoeffs: Coefficients,
    rvec: Output = None,
    tvec: Output = None,
    inliers: Output = None,
    params: Params = None,
) -> tuple[Any, ...]:
    search = Search.from_params(params)
    return _solve_with_usac(objectPoints, imagePoints, cameraMatrix, distCoeffs, search)


@with_overloads(_solve_pnp_with_params)
def solvePnPRansac(
    objectPoints: Array,
    imagePoints: Array,
    cameraMatrix: OptionalMatrix,
    distCoeffs: Coefficients,
    rvec: Output = None,
    tvec: Output = None,
    useExtrinsicGuess: Boolean = False,
    iterationsCount: Integer = 100,
    reprojectionError: Number = 8.0,
    confidence: Number = 0.99,
    inliers: Output = None,
    flags: Integer = SOLVEPNP_ITERATIVE,
) -> tuple[Any, ...]:
    """`(success, rvec, tvec, inliers)`: each vector (3, 1), and (K, 1) int32 indices or None.

    The other overload takes `inliers, params` after `tvec`, and returns
    `(success, cameraMatrix, rvec, tvec, inliers)`. USAC estimates a `cameraMatrix` that is None.

    >>> X = np.random.default_rng(0).uniform([-2, -2, 4], [2, 2, 8], (50, 3))
    >>> pixels = 500 * (X[:, :2] + [1, 2]) / (X[:, 2:] + 3)
    >>> solvePnPRansac(X, pixels, np.diag([500, 500, 1]), None)[2].ravel().round(6)
    array([1., 2., 3.])
    """
    if flags in USAC_METHODS:
        search = Search(flags, reprojectionError, confidence, iterationsCount)
        success, _, *outputs = _solve_with_usac(
            objectPoints, imagePoints, cameraMatrix, distCoeffs, search
        )
        return success, *outputs
    if flags not in _SOLVER_FLAGS:
        raise ValueError(f"flags must be a SOLVEPNP or USAC flag, not {flags}")
    world, pixels = as_point_sets(False, (3, 2), objectPoints=objectPoints, imagePoints=imagePoints)
    check_point_count(_NAMES, len(world), 4)
    view = make_intrinsics(cameraMatrix, distCoeffs)
    search = Search(RANSAC, reprojectionError, confidence, iterationsCount)
    sample_size = 4 if flags in (SOLVEPNP_P3P, SOLVEPNP_AP3P) else 5
    if len(world) <= sample_size:
        fit = _fit_single_sample(pixels, world, view, search)
    else:
        check_confidence("confidence", RANSAC, confidence)
        fit = _fit_pose(pixels, world, view, search)
    # OpenCV's samples are overdetermined, so it fails on random matches. Ours always fit.
    if has_consensus(fit, min(sample_size, len(world))):
        return True, *_to_outputs(fit.model, fit.inliers)
    return False, np.zeros((3, 1)), np.zeros((3, 1)), None


def _solve_with_usac(
    object_points: Array,
    image_points: Array,
    matrix: OptionalMatrix,
    coefficients: Coefficients,
    search: Search,
) -> tuple[Any, ...]:
    world, pixels = as_point_sets(
        True, (3, 2), objectPoints=object_points, imagePoints=image_points
    )
    check_point_count(_NAMES, len(world), Projection.min_samples if matrix is None else 3)
    if matrix is None:
        fit = search.run_estimator(partial(fit_custom, Projection), pixels, world)
        matrix, pose = fit.model.decompose() if fit else (None, None)
    else:
        fit = _fit_pose(pixels, world, make_intrinsics(matrix, coefficients, is_usac=True), search)
        matrix, pose = matrix.copy(), fit.model
    if pose is None:
        return False, matrix, None, None, None
    return True, matrix, *_to_outputs(pose, fit.inliers)


def _fit_pose(pixels: Floats, world: Floats, view: Intrinsics, search: Search) -> Fit:
    fit = search.run_estimator(fit_absolute_pose, view.rectify_pixels(pixels), world, view.camera)
    if fit and view.rectification is not None and not search.is_unbounded:
        # The threshold applies to the pixels as they were given.
        with np.errstate(all="ignore"):
            errors = view.project_points(world @ fit.model[:, :3].T + fit.model[:, 3]) - pixels
            fit.inliers = np.hypot(*errors.T) <= search.threshold
    return fit


def _fit_single_sample(pixels: Floats, world: Floats, view: Intrinsics, search: Search) -> Fit:
    """OpenCV applies no threshold to as few points as one of its samples has."""
    fit = _fit_pose(pixels, world, view, search)
    if fit.inliers.all() or not select_finite(pixels, world).all():
        return fit
    threshold = math.dist(pixels.min(0), pixels.max(0))
    if len(world) == 4 and not _has_p3p_solution(pixels[:3], world[:3], view):
        threshold *= _UNSOLVED_SAMPLE_THRESHOLD
    return _fit_pose(pixels, world, view, replace(search, threshold=threshold))


def _has_p3p_solution(pixels: Floats, world: Floats, view: Intrinsics) -> bool:
    points = view.normalize_pixels(pixels)
    return bool(np.isfinite(points).all() and solvers.p3p(points, world))


def _to_outputs(pose: Floats, inliers: Mask) -> tuple[Any, ...]:
    indices = np.flatnonzero(inliers).astype(np.int32)[:, None]
    rvec = _to_rotation_vector(pose[:, :3])[:, None]
    return rvec, pose[:, 3:].copy(), indices if len(indices) else None


def _to_rotation_vector(R: Floats) -> Floats:
    """Through the quaternion, which stays exact at a rotation of 180°."""
    (a, b, c), (d, e, f), (g, h, i) = R.tolist()
    # Each row is the quaternion times four times one of its entries; the largest is the safest.
    multiples = np.array(
        [
            [1 + a + e + i, h - f, c - g, d - b],
            [h - f, 1 + a - e - i, b + d, c + g],
            [c - g, b + d, 1 - a + e - i, f + h],
            [d - b, c + g, f + h, 1 - a - e + i],
        ]
    )
    row = multiples[multiples.diagonal().argmax()]
    axis, length = np.copysign(1, row[0]) * row[1:], np.linalg.norm(row[1:])
    return axis * (2 * np.arctan2(length, abs(row[0])) / length) if length else axis
