"""Guided matching: descriptor matching restricted to the inliers of a fitted model."""

from typing import Any, Literal

from .._arguments import as_choice, as_matrix, as_points, as_positive, as_threads
from .._core import matching as core
from .._estimators.result import EPIPOLAR_KINDS, MAPPING_KINDS
from .conversion import convert_to_common_type
from .features import Features
from .matches import Matches
from .search import validate_match_options

# A transfer error has the noise of both images, and two dimensions where a Sampson distance has
# one: √2 times 1.2 keeps as many Gaussian inliers, at 2.5 to 3 standard deviations.
_TRANSFER_ERROR_PER_SAMPSON_DISTANCE = 1.7


def match_guided(
    a: Features,
    b: Features,
    fit: Any,
    *,
    threshold: float | None = None,
    ratio: float | None = 0.9,
    mutual: bool = True,
    metric: str | None = None,
    max_distance: float | Literal["auto"] | None = "auto",
    threads: int | None = None,
) -> Matches:
    """`match` among only the pairs whose points agree with `fit`.

    Similar descriptors elsewhere in the image no longer fail the ratio test, so this recovers
    matches that `match` rejects. A failed `fit` gives none. With a relative pose, the rays of a
    pair meet in front of both cameras; if its translation is zero, its rotation maps the points.

    Args:
        a, b: `Features` of the two images, in the order that `fit` had them.
        fit: a `Fit` of a homography, a 2-D transform, or a fundamental or essential matrix.
        threshold: the largest residual of a pair in pixels; by default the fit's.
        max_distance: "auto" is the 1st percentile of the distances of random descriptor pairs.
            It rejects a single candidate that satisfies the geometry by coincidence.
        ratio, mutual, metric: as for `match`.

    >>> import numpy as np
    >>> import fastransac as fr
    >>> points = np.random.default_rng(0).uniform(0, 500, (60, 2))
    >>> repeating = np.tile(np.eye(20), (3, 1))
    >>> a, b = Features(points, repeating), Features(points + 7, repeating)
    >>> fit = fr.fit_homography(a.points[:20], b.points[:20], threshold=1)
    >>> len(fr.match(a, b)), len(match_guided(a, b, fit))
    (0, 60)
    """
    for name, value in (("a", a), ("b", b)):
        if not isinstance(value, Features):
            raise TypeError(f"{name} must be Features, with points, not {type(value).__name__}")
    if not hasattr(fit, "threshold"):
        raise TypeError(f"fit must be the Fit of an estimator, not {type(fit).__name__}")
    (first, second), metric = convert_to_common_type({"a": a, "b": b}, metric)
    if isinstance(max_distance, str):
        as_choice("max_distance", max_distance, ["auto"])
        max_distance = core.estimate_background_distance((first, second), metric)
    options = validate_match_options(ratio, mutual, max_distance)
    if not fit:
        return Matches([])
    max_residual = fit.threshold if threshold is None else as_positive("threshold", threshold)
    points, fundamental, pose = a.points, None, None
    is_epipolar = as_choice("fit.kind", fit.kind, EPIPOLAR_KINDS + MAPPING_KINDS) in EPIPOLAR_KINDS
    cameras = getattr(fit, "cameras", None)
    if cameras and cameras[0].model == "rays":
        raise ValueError("fit must have cameras with pixels, as a and b have, not 'rays'")
    if is_epipolar and cameras:
        R, t = as_matrix("fit.R", fit.R, (3, 3)), as_matrix("fit.t", fit.t, (3,))
        if t.any():
            pose = R.tolist(), t.tolist()
        else:
            points = cameras[1].project(cameras[0].unproject(points) @ R.T)
            if threshold is None:
                max_residual *= _TRANSFER_ERROR_PER_SAMPSON_DISTANCE
    elif is_epipolar:
        fundamental = as_matrix("fit.F", fit.F, (3, 3)).tolist()
    else:
        as_matrix("fit.model", fit.model, (3, 3))
        points = fit.transform(points)
    point_sets = as_points("a.points", points), as_points("b.points", b.points)
    core_cameras = (cameras[0].core_camera, cameras[-1].core_camera) if cameras else None
    constraint = (fundamental, pose, core_cameras), max_residual
    arrays = core.match_guided(
        (first, second), metric, point_sets, constraint, options, as_threads(threads)
    )
    return Matches._from_core(*arrays)
