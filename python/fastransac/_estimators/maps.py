"""Maps from one set of points to another."""

from typing import Unpack

from numpy.typing import ArrayLike

from .._arguments import as_flag, as_points
from .._core import estimators as core
from .engine import ModelDescription, Problem
from .options import FitOptions
from .result import Fit
from .routing import register_estimator, route_problem

_DEGENERACY_BY_SAMPLE_SIZE = {
    2: "all coincide",
    3: "coincide or lie on a line",
    4: "lie in one plane",
}
_HOMOGRAPHY = ModelDescription("homography", ("x1", "x2"), 4, (3, 3), "coincide or lie on a line")
_AFFINE_MAPS = {
    (kind, dimensions): ModelDescription(
        kind,
        ("x1", "x2"),
        dimensions + extra_points,
        (dimensions + 1,) * 2,
        _DEGENERACY_BY_SAMPLE_SIZE[dimensions + extra_points],
    )
    for kind, extra_points in (("rigid", 0), ("similarity", 0), ("affine", 1))
    for dimensions in (2, 3)
}


def _fit_affine_map(
    kind: str, spec: core.ModelSpec, x1: ArrayLike, x2: ArrayLike, options: FitOptions
) -> Fit:
    source = as_points("x1", x1, (2, 3))
    target = as_points("x2", x2, (source.shape[1],) if len(source) else (2, 3))
    dimensions = target.shape[1]
    point_sets = source.reshape(-1, dimensions), target
    return route_problem(Problem(_AFFINE_MAPS[kind, dimensions], spec, point_sets), options)


@register_estimator
def fit_homography(
    x1: ArrayLike, x2: ArrayLike, *, allow_mirror: bool | None = None, **options: Unpack[FitOptions]
) -> Fit:
    """Finds the homography `x2 ~ H x1` of a plane, or of a camera that only rotated.

    Args:
        x1, x2: (N, 2) matched points, in pixels.
        allow_mirror: Whether the map may reverse orientation, as between axes of opposite
            handedness. The default, None, accepts that on clear evidence.
        **options: See `FitOptions`. A residual is the distance in image 2, in pixels.

    Returns:
        A `Fit` whose (3, 3) model has a last entry of 1, or unit norm where that entry is near 0.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x1 = rng.uniform(0, 640, (100, 2))
    >>> x2 = np.vstack([x1[:40] + [30, -10], rng.uniform(0, 640, (60, 2))])
    >>> fit = fit_homography(x1, x2)
    >>> fit.model[:2, 2].round(6), int(fit.inliers.sum())
    (array([ 30., -10.]), 40)
    """
    point_sets = as_points("x1", x1), as_points("x2", x2)
    spec = core.ModelSpec.homography(
        None if allow_mirror is None else as_flag("allow_mirror", allow_mirror)
    )
    return route_problem(Problem(_HOMOGRAPHY, spec, point_sets), options)


@register_estimator
def fit_rigid(x1: ArrayLike, x2: ArrayLike, **options: Unpack[FitOptions]) -> Fit:
    """Finds the rotation and translation `x2 = R x1 + t`. It never mirrors.

    Args:
        x1, x2: Matched points, both (N, 2) or both (N, 3), in one unit.
        **options: See `FitOptions`. A residual is the distance in the second set.

    Returns:
        A `Fit` whose model is the homogeneous matrix, (3, 3) or (4, 4). It has `R` and `t`.

    >>> import numpy as np
    >>> x1 = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    >>> fit_rigid(x1, x1[:, [1, 2, 0]] + [1, 2, 3]).t.round(6)
    array([1., 2., 3.])
    """
    return _fit_affine_map("rigid", core.ModelSpec.rigid(), x1, x2, options)


@register_estimator
def fit_similarity(x1: ArrayLike, x2: ArrayLike, **options: Unpack[FitOptions]) -> Fit:
    """Finds the scale, rotation and translation `x2 = scale R x1 + t`. It never mirrors.

    Args:
        x1, x2: Matched points, both (N, 2) or both (N, 3).
        **options: See `FitOptions`. A residual is the distance in the second set.

    Returns:
        A `Fit` whose model is the homogeneous matrix, (3, 3) or (4, 4).
        It has `scale`, `R` and `t`.

    >>> import numpy as np
    >>> x1 = np.random.default_rng(0).uniform(0, 640, (50, 2))
    >>> round(fit_similarity(x1, 20 - 3 * x1).scale, 6)
    3.0
    """
    return _fit_affine_map("similarity", core.ModelSpec.similarity(), x1, x2, options)


@register_estimator
def fit_affine(x1: ArrayLike, x2: ArrayLike, **options: Unpack[FitOptions]) -> Fit:
    """Finds the affine map `x2 = A x1 + t`, which may shear and mirror.

    Args:
        x1, x2: Matched points, both (N, 2) or both (N, 3).
        **options: See `FitOptions`. A residual is the distance in the second set.

    Returns:
        A `Fit` whose model is the homogeneous matrix, (3, 3) or (4, 4).

    >>> import numpy as np
    >>> x1 = np.random.default_rng(0).uniform(0, 640, (50, 2))
    >>> fit_affine(x1, x1 @ [[2, 0], [0.5, 1]] + 7).model[0].round(6)
    array([2. , 0.5, 7. ])
    """
    return _fit_affine_map("affine", core.ModelSpec.affine(), x1, x2, options)
