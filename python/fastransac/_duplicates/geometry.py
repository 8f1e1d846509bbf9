"""Tells the map between two copies from that between two photographs of one scene.

An edit is exactly a similarity or a stretch along the axes, either possibly mirrored. Even a small
move of the camera adds shear, perspective or parallax, and shifts the lens's distortion.
"""

import math

import numpy as np

from .._arguments import Floats
from .._estimators.result import Fit

# Relative to the scale. It bounds a map of too few inliers for the test of residuals.
_MAX_DISTORTION = 0.03
# Fractions of the inliers' extent: the residuals that are tested, and a negligible deviation.
_MAX_RESIDUAL, _NEGLIGIBLE_DEVIATION = 0.006, 0.0005
# An F-test, with a floor for the bias of keypoints between scales: a quadratic map may lower the
# sum of squares by this multiple of what remains, plus ten times what noise would give.
_MAX_REDUCTION = 0.4
_NOISE_MARGIN = 10
# The parameters of a quadratic map, and of an edit.
_QUADRATIC_PARAMETERS, _EDIT_PARAMETERS = 12, 4


def is_edit(fit: Fit, x1: Floats, x2: Floats) -> bool:
    """Whether the correspondences of the affine `fit` are related by an edit."""
    if not _is_near_edit(fit.model):
        return False
    extent = np.ptp(x2[fit.inliers], axis=0).max()
    selected = fit.residuals <= max(fit.threshold, _MAX_RESIDUAL * extent)
    degrees_of_freedom = 2 * np.count_nonzero(selected) - _QUADRATIC_PARAMETERS
    if degrees_of_freedom < _QUADRATIC_PARAMETERS:
        return True
    edit_variance, quadratic_variance = _compute_residual_variances(x1[selected], x2[selected])
    noise_reduction = (_QUADRATIC_PARAMETERS - _EDIT_PARAMETERS) / degrees_of_freedom
    max_reduction = (_MAX_REDUCTION + _NOISE_MARGIN * noise_reduction) * quadratic_variance
    return bool(
        edit_variance - quadratic_variance
        <= max(max_reduction, (_NEGLIGIBLE_DEVIATION * extent) ** 2)
    )


def _is_near_edit(matrix: Floats) -> bool:
    (a, b), (c, d) = matrix[:2, :2].tolist()
    # The conformal and the anticonformal part, of which a similarity has only one.
    smaller, larger = sorted([math.hypot(a + d, b - c), math.hypot(a - d, b + c)])
    off_axis = min(math.hypot(a, d), math.hypot(b, c))
    is_invertible = smaller < 0.9 * larger
    return is_invertible and 2 * min(smaller, off_axis) <= _MAX_DISTORTION * larger


def _compute_residual_variances(x1: Floats, x2: Floats) -> tuple[float, float]:
    """The weighted mean squared residuals of the best edit and of a quadratic map."""
    source, target = (x1 - x1.mean(axis=0)) / x1.std(), x2 - x2.mean(axis=0)
    design = np.column_stack([np.ones(len(x1)), source, source**2, source.prod(axis=1)])
    weights = np.ones(len(x1))
    # Iteratively reweighted least squares, with Cauchy weights.
    for _ in range(3):
        weighted = design.T * weights
        coefficients = np.linalg.solve(weighted @ design + 1e-9 * np.eye(6), weighted @ target)
        squared_residuals = np.square(target - design @ coefficients).sum(axis=1)
        quadratic_weights = weights / weights.sum()
        weights = 1 / (1 + squared_residuals / (2.25 * np.median(squared_residuals) + 1e-12))
    points = np.column_stack([source, target])
    points -= quadratic_weights @ points
    moments = (points.T * quadratic_weights) @ points
    (xx, _, xu, xv), (_, yy, yu, yv) = moments[:2].tolist()
    xx, yy = max(xx, 1e-12), max(yy, 1e-12)
    explained_variance = max(
        ((xu + yv) ** 2 + (xv - yu) ** 2) / (xx + yy),
        ((xu - yv) ** 2 + (xv + yu) ** 2) / (xx + yy),
        xu**2 / xx + yv**2 / yy,
        xv**2 / xx + yu**2 / yy,
    )
    return moments[2, 2] + moments[3, 3] - explained_variance, quadratic_weights @ squared_residuals
