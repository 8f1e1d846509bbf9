"""Homographies and affine maps."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import solvers
from .._arguments import Floats, Mask
from .._estimators import Fit, fit_affine, fit_custom, fit_homography, fit_similarity
from .._estimators.transforms import transform_points
from .flags import LMEDS, RANSAC, RHO
from .least_squares import MinimumNormAffine, fit_geometric_homography
from .overloads import Array, Boolean, Count, Integer, Number, Output, Params, with_overloads
from .points import as_point_sets, check_point_count, solve_finite
from .search import (
    USAC_METHODS,
    Estimate,
    Search,
    check_confidence,
    has_consensus,
    is_significant,
    resolve_threshold,
    to_estimate,
)


def _find_homography_with_params(
    srcPoints: Array, dstPoints: Array, params: Params, mask: Output = None
) -> Estimate:
    x1, x2 = as_point_sets(True, srcPoints=srcPoints, dstPoints=dstPoints)
    check_point_count("srcPoints and dstPoints", len(x1), 4)
    return _estimate_homography(x1, x2, Search.from_params(params))


@with_overloads(_find_homography_with_params)
def findHomography(
    srcPoints: Array,
    dstPoints: Array,
    method: Integer = 0,
    ransacReprojThreshold: Number = 3.0,
    mask: Output = None,
    maxIters: Integer = 2000,
    confidence: Number = 0.995,
) -> Estimate:
    """`(H, mask)`: (3, 3) or None, and (N, 1) uint8. Method 0, the default, is least squares.

    With any method, the mask marks the distances in image 2 that are within the threshold, in
    pixels. The other overload is `srcPoints, dstPoints, params`.

    >>> points = np.random.default_rng(0).uniform(0, 640, (50, 2))
    >>> findHomography(points, points + 5, RANSAC)[0][:2, 2].round(6)
    array([5., 5.])
    """
    x1, x2 = as_point_sets(method in USAC_METHODS, srcPoints=srcPoints, dstPoints=dstPoints)
    check_point_count("srcPoints and dstPoints", len(x1), 4)
    threshold = resolve_threshold(method, ransacReprojThreshold)
    if len(x1) == 4 and method not in USAC_METHODS:
        return to_estimate(*solve_finite(solvers.homography_dlt, 4, x1, x2))
    if method == 0:
        H, _ = solve_finite(fit_geometric_homography, 4, x1, x2)
        return to_estimate(H, _select_transfer_inliers(H, x1, x2, threshold))
    confidence = check_confidence("confidence", method, confidence)
    return _estimate_homography(x1, x2, Search(method, threshold, confidence, maxIters))


def _estimate_homography(x1: Floats, x2: Floats, search: Search) -> Estimate:
    if search.is_unbounded:
        return search.make_estimate(*solve_finite(fit_geometric_homography, 4, x1, x2))
    fit = search.run_estimator(fit_homography, x1, x2, allow_mirror=True)
    if search.is_usac and not is_significant(fit):
        # USAC fails if every sample is reflected, as is common among a few random matches.
        fit = search.run_estimator(fit_homography, x1, x2, allow_mirror=False)
    if search.method == RHO and not has_consensus(fit, 5):
        return to_estimate(None, fit.inliers)
    if search.method == LMEDS:
        return to_estimate(fit.model, _select_transfer_inliers(fit.model, x1, x2, search.threshold))
    return search.make_estimate(fit.model, fit.inliers)


@np.errstate(all="ignore")
def _select_transfer_inliers(H: Floats | None, x1: Floats, x2: Floats, threshold: float) -> Mask:
    if H is None:
        return np.zeros(len(x1), bool)
    distances = np.abs((transform_points(H, x1) - x2).view(np.complex128)[:, 0])
    return distances <= min(threshold, sys.float_info.max)


def _estimate_affine(
    x1: Floats, x2: Floats, search: Search, *, is_similarity: bool = False
) -> Estimate:
    estimator: Callable[..., Fit] = fit_similarity if is_similarity else fit_affine
    if search.is_unbounded:
        solver = solvers.similarity_least_squares if is_similarity else solvers.affine_least_squares
        model, inliers = solve_finite(solver, x1.shape[1] + (not is_similarity), x1, x2)
    else:
        fit = search.run_estimator(estimator, x1, x2)
        model, inliers = fit.model, fit.inliers
    return search.make_estimate(None if model is None else model[:-1], inliers)


def _estimate_affine_with_params(
    pts1: Array, pts2: Array, params: Params, inliers: Output = None
) -> Estimate:
    return _estimate_affine(*as_point_sets(True, pts1=pts1, pts2=pts2), Search.from_params(params))


@with_overloads(_estimate_affine_with_params)
def estimateAffine2D(
    from_: Array,
    to: Array,
    inliers: Output = None,
    method: Integer = RANSAC,
    ransacReprojThreshold: Number = 3.0,
    maxIters: Count = 2000,
    confidence: Number = 0.99,
    refineIters: Count = 10,
) -> Estimate:
    """`(A, inliers)`: (2, 3) or None, and (N, 1) uint8. The other overload is `pts1, pts2, params`.

    >>> points = np.random.default_rng(0).uniform(0, 640, (50, 2))
    >>> estimateAffine2D(points, points * [2, 3])[0].diagonal().round(6)
    array([2., 3.])
    """
    confidence = check_confidence("confidence", method, confidence)
    search = Search(method, ransacReprojThreshold, confidence, maxIters)
    return _estimate_affine(*as_point_sets(search.is_usac, from_=from_, to=to), search)


@with_overloads()
def estimateAffinePartial2D(
    from_: Array,
    to: Array,
    inliers: Output = None,
    method: Integer = RANSAC,
    ransacReprojThreshold: Number = 3.0,
    maxIters: Count = 2000,
    confidence: Number = 0.99,
    refineIters: Count = 10,
) -> Estimate:
    """`(A, inliers)` for a rotation, a scale and a translation: (2, 3) or None, and (N, 1) uint8.

    >>> points = np.random.default_rng(0).uniform(0, 640, (50, 2))
    >>> estimateAffinePartial2D(points, 2 * points)[0].diagonal().round(6)
    array([2., 2.])
    """
    confidence = check_confidence("confidence", method, confidence)
    search = Search(method, ransacReprojThreshold, confidence, maxIters)
    return _estimate_affine(*as_point_sets(from_=from_, to=to), search, is_similarity=True)


def _estimate_similarity_3d(
    src: Array, dst: Array, force_rotation: Boolean = True
) -> tuple[Floats, float]:
    """Umeyama (1991), which may return a reflection without `force_rotation`."""
    source, target = as_point_sets(False, (3, 3), src=src, dst=dst)
    check_point_count("src and dst", len(source), 3)
    proper = _fit_scaled_rotation(source, target)
    if force_rotation:
        return proper
    pose, scale = _fit_scaled_rotation(source * [1, 1, -1], target)
    # The closer fit has the larger scale.
    return (pose * [1, 1, -1, 1], scale) if scale > proper[1] * (1 + 1e-12) else proper


def _fit_scaled_rotation(source: Floats, target: Floats) -> tuple[Floats, float]:
    similarity, _ = solve_finite(solvers.similarity_least_squares, 3, source, target)
    if similarity is None:
        raise ValueError("src and dst must each have 3 finite points that are not collinear")
    scale = float(np.linalg.norm(similarity[:3, 0]))
    return similarity[:3] / [scale, scale, scale, 1], scale


@with_overloads(_estimate_similarity_3d)
def estimateAffine3D(
    src: Array,
    dst: Array,
    out: Output = None,
    inliers: Output = None,
    ransacThreshold: Number = 3.0,
    confidence: Number = 0.99,
) -> tuple[Any, ...]:
    """`(success, A, inliers)`: (3, 4) or None, and (N, 1) uint8, or None for under 4 points.

    With the keyword `force_rotation`, `([R | t], scale)` of the least-squares
    `dst = scale R src + t`.

    >>> points = np.random.default_rng(0).uniform(0, 640, (50, 3))
    >>> estimateAffine3D(points, points + 5)[1][:, 3].round(6)
    array([5., 5., 5.])
    """
    source, target = as_point_sets(False, (3, 3), src=src, dst=dst)
    if len(source) < 4:
        return False, None, None
    search = Search(RANSAC, resolve_threshold(RANSAC, ransacThreshold), confidence, 1000)
    model, mask = _estimate_affine(source, target, search)
    if model is None:
        # `fit_affine` rejects coplanar points, and OpenCV does not.
        fit = search.run_estimator(partial(fit_custom, MinimumNormAffine), source, target)
        model, mask = to_estimate(fit.model.matrix if fit else None, fit.inliers)
    return model is not None, model, mask
