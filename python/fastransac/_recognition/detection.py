"""A recognized object, and its geometric verification."""

import math
from dataclasses import dataclass

import numpy as np

from .._arguments import Floats
from .._core import recognition as core
from .._estimators import Fit, fit_fundamental, fit_homography
from .._polygons import compute_signed_area
from .aggregation import Instance
from .topology import topological_filter
from .views import Scene, View

VERIFIERS = ("auto", "homography", "epipolar", "topological")

_MIN_MATCHES = 8
# Inlier thresholds, as fractions of the spacing between neighboring matches.
_HOMOGRAPHY_TOLERANCE, _EPIPOLAR_TOLERANCE = 0.2, 0.07
# The inlier ratio at which verify="auto" selects a model, and at which a requested model passes.
_AUTO_INLIER_RATIO, _MIN_INLIER_RATIO = 0.85, 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """One object in an image.

    Attributes:
        name: the object.
        view: which of its views fits best, counted from 0 in the order of adding.
        score: the sum of its patch scores: under 10 on background, over 50 for a clear view. A
            cut-out scores up to 100, by the fraction of its edges that the image has.
        outline: `(N, 2)` pixels around the whole object, occluded parts included.
        box: `(xmin, ymin, xmax, ymax)` of the outline, within the image.
        fit: the `Fit` that verified it, from the view to the image. Its `kind` is "homography"
            if it is planar, "fundamental" if it is rigid, or "topological" if it is deformed,
            whose `model` is the `(K, 4)` matches that satisfy the sidedness constraint.
        x1, x2: `(M, 2)` matched points in the view and in the image: the rows of `fit`.
    """

    name: str
    view: int
    score: float
    outline: Floats
    box: tuple[float, float, float, float]
    fit: Fit
    x1: Floats
    x2: Floats

    def __repr__(self) -> str:
        box = ", ".join(f"{edge:.0f}" for edge in self.box)
        return (
            f"Detection({self.name!r}, view={self.view}, score={self.score:.1f}, box=({box}), "
            f"{self.fit.kind})"
        )


def verify_instance(
    instance: Instance, view: View, scene: Scene, verify: str, seed: int
) -> Detection | None:
    """The detection in the original images' pixels, or None if geometric verification fails."""
    best = instance.sides[0]
    x1 = view.crop_transform.to_original(best.matches[:, :2])
    x2 = scene.crop_transform.to_original(best.matches[:, 2:])
    fit = _fit_simplest_model(x1, x2, best.spacing * scene.crop_transform.step.mean(), verify, seed)
    if fit is None:
        return None
    outline = scene.crop_transform.to_original(best.outline)
    if fit.kind == "homography":
        # The homography also holds for occluded parts, unless they approach the vanishing line.
        warped = fit.transform(view.crop_transform.to_original(view.outline))
        if (
            np.isfinite(warped).all()
            and 0.6 < compute_signed_area(warped) / compute_signed_area(outline) < 1.6
        ):
            outline = warped
    if len(instance.sides) > 1:
        others = [
            scene.crop_transform.to_original(side.get_matched_extent())
            for side in instance.sides[1:]
        ]
        points = np.concatenate([outline, *others])
        outline = points[core.convex_hull(points)]
    max_corner = np.subtract(scene.original_size, 1)
    box = (
        *outline.min(axis=0).clip(0, max_corner).tolist(),
        *outline.max(axis=0).clip(0, max_corner).tolist(),
    )
    return Detection(best.name, best.view, instance.score, outline, box, fit, x1, x2)


def _fit_simplest_model(
    x1: Floats, x2: Floats, spacing: float, verify: str, seed: int
) -> Fit | None:
    if len(x1) < _MIN_MATCHES:
        return None
    inlier_ratio = _AUTO_INLIER_RATIO if verify == "auto" else _MIN_INLIER_RATIO
    required_inliers = max(_MIN_MATCHES, math.ceil(inlier_ratio * len(x1)))
    for kind, estimator, tolerance in (
        ("homography", fit_homography, _HOMOGRAPHY_TOLERANCE),
        ("epipolar", fit_fundamental, _EPIPOLAR_TOLERANCE),
    ):
        if verify in ("auto", kind):
            threshold = max(tolerance * spacing, 0.5)
            fit = estimator(x1, x2, threshold=threshold, max_iterations=200, seed=seed, threads=1)
            if np.count_nonzero(fit.inliers) >= required_inliers:
                return fit
    if verify not in ("auto", "topological"):
        return None
    min_inliers = max(_MIN_MATCHES, math.ceil(_MIN_INLIER_RATIO * len(x1)))
    inliers = topological_filter(
        x1, x2, margin=spacing / 4, min_inliers=min_inliers, seed=seed, threads=1
    )
    if not inliers.any():
        return None
    model, residuals = np.hstack([x1, x2])[inliers], np.where(inliers, 0.0, np.inf)
    return Fit("topological", "ok", model, residuals, inliers, 0.0, 0, 1.0, math.nan)
