"""Fundamental and essential matrices."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import solvers
from .._arguments import Floats
from .._estimators import fit_essential, fit_fundamental
from .flags import FM_7POINT, FM_8POINT, FM_RANSAC, LMEDS, RANSAC
from .intrinsics import Intrinsics, make_focal_intrinsics, make_intrinsics, make_intrinsics_pair
from .overloads import (
    Array,
    Coefficients,
    Integer,
    Number,
    OptionalMatrix,
    Output,
    Params,
    Point,
    with_overloads,
)
from .points import as_point_sets, select_finite, solve_finite, to_homogeneous, transpose_to_rows
from .search import (
    USAC_METHODS,
    Estimate,
    Search,
    check_confidence,
    is_significant,
    resolve_threshold,
    to_estimate,
)


def _find_fundamental_with_mask(
    points1: Array,
    points2: Array,
    method: Integer = FM_RANSAC,
    ransacReprojThreshold: Number = 3.0,
    confidence: Number = 0.99,
    mask: Output = None,
) -> Estimate:
    return findFundamentalMat(points1, points2, method, ransacReprojThreshold, confidence)


def _find_fundamental_with_params(
    points1: Array, points2: Array, params: Params, mask: Output = None
) -> Estimate:
    x1, x2 = as_point_sets(True, points1=points1, points2=points2)
    return _estimate_fundamental(x1, x2, Search.from_params(params))


@with_overloads(_find_fundamental_with_mask, _find_fundamental_with_params)
def findFundamentalMat(
    points1: Array,
    points2: Array,
    method: Integer = FM_RANSAC,
    ransacReprojThreshold: Number = 3.0,
    confidence: Number = 0.99,
    maxIters: Integer = 1000,
    mask: Output = None,
) -> Estimate:
    """`(F, mask)`: (3, 3) or None, and (N, 1) uint8. Seven points give their solutions stacked.

    For `FM_RANSAC` the threshold bounds each point's distance from its epipolar line; for the USAC
    methods, the Sampson distance. The other overloads omit `maxIters`, or are
    `points1, points2, params`.

    >>> X = np.random.default_rng(0).uniform([-2, -2, 4], [2, 2, 8], (50, 3))
    >>> a, b = X[:, :2] / X[:, 2:], (X[:, :2] + [1, 0]) / X[:, 2:]
    >>> int(findFundamentalMat(500 * a, 500 * b)[1].sum())
    50
    """
    x1, x2 = as_point_sets(method in USAC_METHODS, points1=points1, points2=points2)
    if len(x1) < 7:
        return None, None
    if method not in USAC_METHODS:
        if len(x1) == 7:
            solutions = [*map(_normalize_last_entry, solvers.fundamental_7point(x1, x2))]
            return to_estimate(np.vstack(solutions) if solutions else None, np.ones(7, bool))
        if method == FM_8POINT:
            F, inliers = solve_finite(solvers.fundamental_8point, 8, x1, x2)
            return to_estimate(None if F is None else _normalize_last_entry(F), inliers)
        # OpenCV ignores the solver's bits, and takes any other value for LMEDS.
        method = RANSAC if method & ~(FM_7POINT | FM_8POINT) == FM_RANSAC else LMEDS
    threshold = resolve_threshold(method, ransacReprojThreshold)
    return _estimate_fundamental(x1, x2, Search(method, threshold, confidence, maxIters))


def _estimate_fundamental(x1: Floats, x2: Floats, search: Search) -> Estimate:
    if search.method == RANSAC and not search.is_unbounded:
        # Between similar views, a distance from the line is √2 Sampson distances.
        sampson_search = replace(search, threshold=search.threshold / math.sqrt(2))
        fit = sampson_search.run_estimator(fit_fundamental, x1, x2)
        if fit:
            fit.inliers = _compute_line_distances(fit.model, x1, x2) <= search.threshold
    else:
        fit = search.run_estimator(fit_fundamental, x1, x2)
    if fit and search.is_usac and not is_significant(fit):
        # USAC fails if no sample is consistently oriented, as is common among a few random matches.
        supports_model = fit.residuals <= fit.threshold
        if _count_oriented(fit.model, x1[supports_model], x2[supports_model]) < 7:
            return search.make_estimate(None, fit.inliers)
    return search.make_estimate(_normalize_last_entry(fit.model) if fit else None, fit.inliers)


@np.errstate(all="ignore")
def _count_oriented(F: Floats, x1: Floats, x2: Floats) -> int:
    """The most matches with one sign in the oriented epipolar constraint (Chum et al. 2004)."""
    epipole = np.linalg.svd(F)[0][:, 2]
    lines = np.cross(epipole, to_homogeneous(x2))
    is_positive = (lines * (to_homogeneous(x1) @ F.T)).sum(1) > 0
    return int(max(is_positive.sum(), (~is_positive).sum()))


def _normalize_last_entry(F: Floats) -> Floats:
    return F / F[2, 2] if abs(F[2, 2]) > np.finfo(np.float32).eps else F


@np.errstate(all="ignore")
def _compute_line_distances(F: Floats, x1: Floats, x2: Floats) -> Floats:
    """The larger of each match's two distances from an epipolar line."""
    (a, b, c), (d, e) = F[:, :2] @ x1.T + F[:, 2:], F.T[:2, :2] @ x2.T + F.T[:2, 2:]
    error = np.abs(a * x2[:, 0] + b * x2[:, 1] + c)
    return error / np.sqrt(np.minimum(a * a + b * b, d * d + e * e))


def _find_essential_with_focal(
    points1: Array,
    points2: Array,
    focal: Number = 1.0,
    pp: Point = (0, 0),
    method: Integer = RANSAC,
    prob: Number = 0.999,
    threshold: Number = 1.0,
    maxIters: Integer = 1000,
    mask: Output = None,
) -> Estimate:
    search = make_essential_search(method, prob, threshold, maxIters)
    return estimate_essential(points1, points2, [make_focal_intrinsics(focal, pp)] * 2, search)


def _find_essential_with_two_cameras(
    points1: Array,
    points2: Array,
    cameraMatrix1: OptionalMatrix,
    distCoeffs1: Coefficients,
    cameraMatrix2: OptionalMatrix,
    distCoeffs2: Coefficients,
    method: Integer = RANSAC,
    prob: Number = 0.999,
    threshold: Number = 1.0,
    mask: Output = None,
) -> Estimate:
    views = make_intrinsics_pair((cameraMatrix1, cameraMatrix2), (distCoeffs1, distCoeffs2))
    search = make_essential_search(method, prob, threshold)
    points1, points2 = transpose_to_rows(points1), transpose_to_rows(points2)
    return estimate_essential(points1, points2, views, search)


def _find_essential_with_params(
    points1: Array,
    points2: Array,
    cameraMatrix1: OptionalMatrix,
    cameraMatrix2: OptionalMatrix,
    dist_coeff1: Coefficients,
    dist_coeff2: Coefficients,
    params: Params,
    mask: Output = None,
) -> Estimate:
    matrices, coefficients = (cameraMatrix1, cameraMatrix2), (dist_coeff1, dist_coeff2)
    views = make_intrinsics_pair(matrices, coefficients, "dist_coeff", is_usac=True)
    return estimate_essential(points1, points2, views, Search.from_params(params))


@with_overloads(
    _find_essential_with_focal, _find_essential_with_two_cameras, _find_essential_with_params
)
def findEssentialMat(
    points1: Array,
    points2: Array,
    cameraMatrix: OptionalMatrix,
    method: Integer = RANSAC,
    prob: Number = 0.999,
    threshold: Number = 1.0,
    maxIters: Integer = 1000,
    mask: Output = None,
) -> Estimate:
    """`(E, mask)`: (3, 3) or None, and (N, 1) uint8. Five points give their solutions stacked.

    The threshold bounds the Sampson distance in pixels. After the points, the other overloads take:

    - `focal, pp, method, prob, threshold, maxIters`
    - `cameraMatrix1, distCoeffs1, cameraMatrix2, distCoeffs2, method, prob, threshold`
    - `cameraMatrix1, cameraMatrix2, dist_coeff1, dist_coeff2, params`

    >>> X = np.random.default_rng(0).uniform([-2, -2, 4], [2, 2, 8], (50, 3))
    >>> a, b = X[:, :2] / X[:, 2:], (X[:, :2] + [1, 0]) / X[:, 2:]
    >>> E, mask = findEssentialMat(500 * a, 500 * b, focal=500)
    >>> round(abs(float(E[1, 2])), 3), int(mask.sum())
    (0.707, 50)
    """
    search = make_essential_search(method, prob, threshold, maxIters)
    views = [make_intrinsics(cameraMatrix, is_usac=search.is_usac)] * 2
    return estimate_essential(points1, points2, views, search)


def make_essential_search(
    method: int, prob: float, threshold: float, max_iterations: int = 1000
) -> Search:
    """OpenCV takes any method but RANSAC and USAC for LMEDS."""
    method = method if method == RANSAC or method in USAC_METHODS else LMEDS
    return Search(method, threshold, check_confidence("prob", method, prob), max_iterations)


def estimate_essential(
    points1: Array, points2: Array, views: Sequence[Intrinsics], search: Search
) -> Estimate:
    """OpenCV's matrices have unit norm; the estimators' have two unit singular values."""
    x1, x2 = as_point_sets(search.is_usac, points1=points1, points2=points2)
    if len(x1) < 5:
        return None, None
    view1, view2 = views
    if len(x1) == 5 and not search.is_usac:
        solutions = solvers.essential_5point(view1.normalize_pixels(x1), view2.normalize_pixels(x2))
        E = np.vstack(solutions) / math.sqrt(2) if solutions else None
        return to_estimate(E, select_finite(x1, x2))
    x1, x2 = view1.rectify_pixels(x1), view2.rectify_pixels(x2)
    fit = search.run_estimator(fit_essential, x1, x2, view1.camera, view2.camera)
    return search.make_estimate(fit.model / math.sqrt(2) if fit else None, fit.inliers)
