"""Shapes in one set of points."""

import math
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import as_matrix, as_number, as_points
from .._core import estimators as core
from .engine import ModelDescription, Problem
from .options import FitOptions
from .result import Fit
from .routing import register_estimator, route_problem

_LINES = {
    size: ModelDescription("line", ("points",), 2, (2, size), "all coincide") for size in (2, 3)
}
_PLANE = ModelDescription("plane", ("points",), 3, (4,), "coincide or lie on a line")
_FLAT_HINT = " (max_radius= rules out a flat structure)"
_CIRCLE = ModelDescription("circle", ("points",), 3, (3,), "coincide or lie on a line" + _FLAT_HINT)
_SPHERE = ModelDescription("sphere", ("points",), 4, (4,), "lie in one plane" + _FLAT_HINT)
_CYLINDER = ModelDescription(
    "cylinder",
    ("points",),
    5,
    (7,),
    "lie on planes or crossing surfaces, fill a volume, or curve too little to bound the radius",
)
_ELLIPSE = ModelDescription(
    "ellipse",
    ("points",),
    5,
    (5,),
    "lie on lines or crossing curves, fill an area, or span too short an arc to bound the axes",
)


@register_estimator
def fit_line(points: ArrayLike, **options: Unpack[FitOptions]) -> Fit:
    """Finds a line among outliers.

    Args:
        points: (N, 2) or (N, 3), in any unit.
        **options: See `FitOptions`. A residual is the distance from the line.

    Returns:
        A `Fit` whose (2, D) model has the rows (point, unit direction).

    >>> fit = fit_line([[3, y] for y in range(10)] + [[7, 1], [9, 5]])
    >>> fit.model[1].round(6) + 0, int(fit.inliers.sum())
    (array([0., 1.]), 10)
    """
    points = as_points("points", points, (2, 3))
    return route_problem(
        Problem(_LINES[points.shape[1]], core.ModelSpec.line(), (points,)), options
    )


@register_estimator
def fit_plane(
    points: ArrayLike,
    *,
    normal: ArrayLike | None = None,
    max_degrees: float | None = None,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds a plane among outliers.

    Args:
        points: (N, 3), in any unit.
        normal: (3,) direction that the plane's normal must stay near, such as up for a floor.
        max_degrees: How near, from 0 to 90. Default 10.
        **options: See `FitOptions`. A residual is the distance from the plane.

    Returns:
        A `Fit` whose (4,) model has `a x + b y + c z + d = 0`. The unit normal `(a, b, c)` points
        along `normal` if that is given, and otherwise to the side of the origin (the sensor).

    >>> import numpy as np
    >>> points = np.random.default_rng(0).uniform(0, 5, (100, 3))
    >>> points[:60, 0], points[60:, 2] = 4, -1  # A wall, and a smaller floor.
    >>> fit_plane(points, normal=[0, 0, 1]).model.round(6) + 0
    array([0., 0., 1., 1.])
    """
    point_sets = (as_points("points", points, (3,)),)
    if normal is None:
        if max_degrees is not None:
            raise TypeError("max_degrees needs normal=, the direction that it is measured from")
        return route_problem(Problem(_PLANE, core.ModelSpec.plane(None), point_sets), options)
    axis = as_matrix("normal", normal, (3,))
    if not axis.any():
        raise ValueError("normal must not be zero")
    degrees = 10 if max_degrees is None else as_number("max_degrees", max_degrees, 0, 90)
    spec = core.ModelSpec.plane(((axis / abs(axis).max()).tolist(), math.radians(degrees)))
    return route_problem(Problem(_PLANE, spec, point_sets), options)


def _as_radius_range(min_radius: float, max_radius: float) -> tuple[float, float]:
    min_radius = as_number("min_radius", min_radius, 0, 1e300)
    return min_radius, as_number("max_radius", max_radius, min_radius)


@register_estimator
def fit_circle(
    points: ArrayLike,
    *,
    min_radius: float = 0.0,
    max_radius: float = math.inf,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds a circle, or part of one, among outliers.

    Args:
        points: (N, 2), in any unit.
        min_radius, max_radius: Limits on the radius; make them equal if it is known.
        **options: See `FitOptions`. A residual is the distance from the circle.

    Returns:
        A `Fit` whose (3,) model is the center, then the radius.

    >>> import numpy as np
    >>> directions = np.random.default_rng(0).normal(size=(50, 2))
    >>> directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    >>> fit_circle(5 * directions + [1, 2]).model.round(6)
    array([1., 2., 5.])
    """
    point_sets = (as_points("points", points, (2,)),)
    spec = core.ModelSpec.sphere(*_as_radius_range(min_radius, max_radius))
    return route_problem(Problem(_CIRCLE, spec, point_sets), options)


@register_estimator
def fit_sphere(
    points: ArrayLike,
    *,
    min_radius: float = 0.0,
    max_radius: float = math.inf,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds a sphere, or part of one, among outliers.

    Args:
        points: (N, 3), in any unit.
        min_radius, max_radius: Limits on the radius; make them equal if it is known.
        **options: See `FitOptions`. A residual is the distance from the sphere.

    Returns:
        A `Fit` whose (4,) model is the center, then the radius.

    >>> import numpy as np
    >>> directions = np.random.default_rng(0).normal(size=(50, 3))
    >>> directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    >>> fit_sphere(5 * directions + [1, 2, 3]).model.round(6)
    array([1., 2., 3., 5.])
    """
    point_sets = (as_points("points", points, (3,)),)
    spec = core.ModelSpec.sphere(*_as_radius_range(min_radius, max_radius))
    return route_problem(Problem(_SPHERE, spec, point_sets), options)


@register_estimator
def fit_cylinder(
    points: ArrayLike,
    normals: ArrayLike | None = None,
    *,
    min_radius: float = 0.0,
    max_radius: float = math.inf,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds a cylinder, or part of one, among outliers and planes.

    Args:
        points: (N, 3), in any unit.
        normals: (N, 3) surface normals of any length and sign; zero or NaN where unknown. A sample
            then has 2 points instead of 5, which finds a cylinder among far more outliers.
        min_radius, max_radius: Limits on the radius; make them equal if it is known.
        **options: See `FitOptions`. A residual is the distance from the infinite cylinder.

    Returns:
        A `Fit` whose (7,) model is a point on the axis, its unit direction, then the radius.

    >>> import numpy as np
    >>> angles, heights = np.random.default_rng(0).uniform(0, 3, (2, 50))
    >>> points = np.column_stack([2 * np.cos(angles), 2 * np.sin(angles), heights])
    >>> fit_cylinder(points).model[3:].round(5) + 0
    array([0., 0., 1., 2.])
    """
    point_sets = [points := as_points("points", points, (3,))]
    if normals is not None:
        normals = as_points("normals", normals, (3,))
        if len(normals) != len(points):
            raise ValueError(f"normals has {len(normals)} rows but points has {len(points)}")
        if options.get("matches") is not None:
            raise TypeError("matches is only for models between two sets of points")
        normals = np.where(np.isfinite(normals).all(axis=1, keepdims=True), normals, 0.0)
        # A sample needs two normals. With under half of them, samples of positions are faster.
        if 2 * np.count_nonzero(normals.any(axis=1)) >= len(normals):
            point_sets.append(normals)
    spec = core.ModelSpec.cylinder(*_as_radius_range(min_radius, max_radius))
    return route_problem(Problem(_CYLINDER, spec, tuple(point_sets)), options)


@register_estimator
def fit_ellipse(
    points: ArrayLike,
    *,
    min_radius: float = 0.0,
    max_radius: float = math.inf,
    **options: Unpack[FitOptions],
) -> Fit:
    """Finds an ellipse, or an arc of one, among outliers and lines.

    Args:
        points: (N, 2), in any unit.
        min_radius, max_radius: Limits on both semi-axes.
        **options: See `FitOptions`. A residual is the distance from the ellipse.

    Returns:
        A `Fit` whose (5,) model is the center, the semi-major axis, the semi-minor axis, then the
        angle from the x axis toward the y axis of the major axis, in radians from -π/2 to π/2.

    >>> import numpy as np
    >>> angles = np.linspace(0, 4, 50)
    >>> points = np.column_stack([1 + 5 * np.cos(angles), 2 + 3 * np.sin(angles)])
    >>> fit_ellipse(points).model.round(5) + 0
    array([1., 2., 5., 3., 0.])
    """
    point_sets = (as_points("points", points, (2,)),)
    spec = core.ModelSpec.ellipse(*_as_radius_range(min_radius, max_radius))
    return route_problem(Problem(_ELLIPSE, spec, point_sets), options)
