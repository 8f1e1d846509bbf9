"""Rejecting a fit for a reason that its estimator cannot see."""

from dataclasses import replace

import numpy as np

from .result import Fit


def reject_fit(fit: Fit, status: str, reason: str) -> Fit:
    """`fit` without its model and inliers. One that had already failed keeps its status."""
    return replace(
        fit,
        status=status if fit else fit.status,
        model=None,
        residuals=np.full(len(fit.inliers), np.inf),
        inliers=np.zeros_like(fit.inliers),
        reason=reason,
        poses=(),
        configuration=None,
        parallax_degrees=None,
    )
