"""OpenCV's settings of a robust search, as the estimators' options."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, Mask, as_number
from .._estimators import Fit
from .flags import LMEDS, RANSAC, RHO, USAC_DEFAULT, USAC_MAGSAC, USAC_PROSAC
from .points import select_finite

Estimate = tuple[Floats | None, NDArray[np.uint8] | None]

USAC_METHODS = range(USAC_DEFAULT, USAC_MAGSAC + 1)
_SAMPLING_PROSAC = 3
# A tenth of the estimators' default: `has_consensus` has another test for small problems.
_MAX_LOG10_FALSE_ALARMS = -3.0
# The most that `fit_custom` accepts.
_MAX_ITERATIONS = 10_000_000


@dataclass(slots=True)
class Search:
    method: int
    threshold: float
    confidence: float
    max_iterations: int
    seed: int = 0
    is_from_params: bool = False

    def __post_init__(self) -> None:
        if self.method not in (RANSAC, LMEDS, RHO) and not self.is_usac:
            raise ValueError(f"method must be RANSAC, LMEDS, RHO or a USAC flag, not {self.method}")
        # OpenCV squares the threshold.
        self.threshold = abs(self.threshold)
        self.confidence = resolve_confidence(self.confidence)
        self.max_iterations = min(max(1, self.max_iterations), _MAX_ITERATIONS)

    @classmethod
    def from_params(cls, params: Any) -> Self:
        """From a `cv2.UsacParams`. None stands for its defaults."""
        if params is None:
            return cls(USAC_DEFAULT, 1.5, 0.99, 5000, is_from_params=True)
        return cls(
            USAC_PROSAC if params.sampler == _SAMPLING_PROSAC else USAC_DEFAULT,
            as_number("params.threshold", params.threshold),
            as_number("params.confidence", params.confidence),
            params.maxIterations,
            params.randomGeneratorState % 2**64,
            is_from_params=True,
        )

    @property
    def is_usac(self) -> bool:
        return self.method in USAC_METHODS

    @property
    def is_unbounded(self) -> bool:
        """Whether every finite correspondence is an inlier."""
        return self.threshold == math.inf and self.method != LMEDS

    def run_estimator(
        self, estimator: Callable[..., Fit], x1: Floats, x2: Floats, *args: Any, **options: Any
    ) -> Fit:
        """The best model, with no significance test."""
        # The estimators need a positive, finite threshold. Any other applies only to the mask.
        is_automatic = self.method == LMEDS or self.threshold in (0, math.inf)
        fit = estimator(
            x1,
            x2,
            *args,
            threshold="auto" if is_automatic else self.threshold,
            confidence=self.confidence,
            max_iterations=self.max_iterations,
            scores=np.arange(len(x1), 0, -1) if self.method in (RHO, USAC_PROSAC) else None,
            max_false_alarms=math.inf,
            seed=self.seed,
            **options,
        )
        if fit and self.is_unbounded:
            fit.inliers = select_finite(x1, x2)
        elif self.threshold == 0 and self.method != LMEDS:
            fit.inliers = fit.residuals == 0
        return fit

    def make_estimate(self, model: Floats | None, inliers: Mask) -> Estimate:
        """After a failure, the overloads that take a `cv2.UsacParams` return no mask."""
        return (
            (None, None) if model is None and self.is_from_params else to_estimate(model, inliers)
        )


def is_significant(fit: Fit) -> bool:
    return fit.log10_false_alarms <= _MAX_LOG10_FALSE_ALARMS


def has_consensus(fit: Fit, min_inliers: int) -> bool:
    """For the methods that reject random matches: the inliers are significant, or a majority.

    A few correspondences cannot be significant at a wide threshold, even if they are all right.
    """
    inlier_count = int(np.count_nonzero(fit.inliers))
    is_majority = 2 * inlier_count > len(fit.inliers)
    return bool(fit) and inlier_count >= min_inliers and (is_majority or is_significant(fit))


def to_estimate(model: Floats | None, inliers: Mask) -> Estimate:
    """The model and an (N, 1) uint8 mask, which is zero if there is no model."""
    mask = np.zeros(len(inliers), np.uint8) if model is None else inliers.view(np.uint8)
    return model, mask[:, None]


def resolve_threshold(method: int, threshold: float) -> float:
    """For the functions that replace a threshold of zero or less by 3, except with USAC."""
    return 3.0 if threshold <= 0 and method not in USAC_METHODS else threshold


def resolve_confidence(confidence: float) -> float:
    return confidence if 0 < confidence < 1 else 0.99


def check_confidence(name: str, method: int, confidence: float) -> float:
    """For the functions that require a probability with RANSAC and LMEDS."""
    return as_number(name, confidence, 0, 1) if method in (RANSAC, LMEDS) else confidence
