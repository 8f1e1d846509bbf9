"""Minimal and least-squares solvers, without RANSAC: no outlier is rejected.

Minimal solvers return a list of every solution. Least-squares solvers return one model, or None.
Degenerate or non-finite points give no solution.
"""

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import Floats, as_matrix, as_points
from ._core import estimators as core

__all__ = [
    "affine_least_squares",
    "circle_least_squares",
    "essential_5point",
    "essential_8point",
    "fundamental_7point",
    "fundamental_8point",
    "homography_4point",
    "homography_dlt",
    "line_least_squares",
    "p3p",
    "p5pf",
    "plane_least_squares",
    "pose_from_essential",
    "rigid_least_squares",
    "similarity_least_squares",
    "sphere_least_squares",
]


def _as_sample(
    name: str, value: ArrayLike, count: int, is_minimal: bool, dimensions: tuple[int, ...]
) -> Floats:
    points = as_points(name, value, dimensions)
    if len(points) < count or (is_minimal and len(points) > count):
        bound = "exactly" if is_minimal else "at least"
        raise ValueError(f"{name} must have {bound} {count} rows, not {len(points)}")
    return points


def _as_correspondences(
    count: int, is_minimal: bool, x1: ArrayLike, x2: ArrayLike, dimensions: tuple[int, ...] = (2,)
) -> tuple[Floats, Floats]:
    first, second = (
        _as_sample("x1", x1, count, is_minimal, dimensions),
        as_points("x2", x2, dimensions),
    )
    if len(first) != len(second):
        raise ValueError(f"x1 has {len(first)} rows, but x2 has {len(second)}")
    return first, second


def _get_first(solutions: list[Floats]) -> Floats | None:
    return solutions[0] if solutions else None


def _solve_vector(solver: core.Solver, points: Floats) -> Floats | None:
    return _get_first([rows[0] for rows in core.solve(solver, points)])


def _solve_transform(
    solver: core.Solver, x1: ArrayLike, x2: ArrayLike, extra_count: int
) -> Floats | None:
    first = as_points("x1", x1, (2, 3))
    dimensions = first.shape[1]
    return _get_first(
        core.solve(
            solver, *_as_correspondences(dimensions + extra_count, False, first, x2, (dimensions,))
        )
    )


def homography_4point(x1: ArrayLike, x2: ArrayLike) -> list[Floats]:
    """The (3, 3) homography `x2 ~ H x1` through (4, 2) matches, in a list of one or none.

    >>> square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    >>> homography_4point(square, 2 * square + 1)[0].round(6)[0] + 0
    array([2., 0., 1.])
    """
    return core.solve(core.Solver.FOUR_POINT_HOMOGRAPHY, *_as_correspondences(4, True, x1, x2))


def homography_dlt(x1: ArrayLike, x2: ArrayLike) -> Floats | None:
    """The (3, 3) homography of (N ≥ 4, 2) matches, by the normalized direct linear transform.

    >>> x1 = np.random.default_rng(0).uniform(0, 100, (10, 2))
    >>> homography_dlt(x1, 2 * x1 + 1).round(6)[0] + 0
    array([2., 0., 1.])
    """
    return _get_first(core.solve(core.Solver.HOMOGRAPHY, *_as_correspondences(4, False, x1, x2)))


def fundamental_7point(x1: ArrayLike, x2: ArrayLike) -> list[Floats]:
    """The one or three (3, 3) matrices with `x2ᵀ F x1 = 0` for (7, 2) matches, in pixels.

    >>> x1, x2 = np.random.default_rng(0).uniform(0, 640, (2, 7, 2))
    >>> len(fundamental_7point(x1, x2)) in (1, 3)
    True
    """
    return core.solve(core.Solver.SEVEN_POINT_FUNDAMENTAL, *_as_correspondences(7, True, x1, x2))


def fundamental_8point(x1: ArrayLike, x2: ArrayLike) -> Floats | None:
    """The (3, 3) matrix of rank 2 for (N ≥ 8, 2) matches, by Hartley's normalized method.

    >>> x1, x2 = np.random.default_rng(0).uniform(0, 640, (2, 12, 2))
    >>> int(np.linalg.matrix_rank(fundamental_8point(x1, x2), 1e-12))
    2
    """
    return _get_first(core.solve(core.Solver.FUNDAMENTAL, *_as_correspondences(8, False, x1, x2)))


def essential_5point(x1: ArrayLike, x2: ArrayLike) -> list[Floats]:
    """The up to ten (3, 3) essential matrices for five matches.

    The points are (5, 2) with `K` removed, or (5, 3) rays, as from `Camera.unproject`.

    >>> X = np.random.default_rng(0).uniform([-1, -1, 3], [1, 1, 6], (5, 3))
    >>> any(abs(abs(E[1, 2]) - 1) < 1e-6 for E in essential_5point(X, X + [1, 0, 0]))
    True
    """
    return core.solve(
        core.Solver.FIVE_POINT_ESSENTIAL, *_as_correspondences(5, True, x1, x2, (2, 3))
    )


def essential_8point(x1: ArrayLike, x2: ArrayLike) -> Floats | None:
    """The (3, 3) essential matrix nearest to the eight-point fit of (N ≥ 8, 2) matches without `K`.

    >>> X = np.random.default_rng(0).uniform([-1, -1, 3], [1, 1, 6], (12, 3))
    >>> E = essential_8point(X[:, :2] / X[:, 2:], (X[:, :2] + [1, 0]) / X[:, 2:])
    >>> np.linalg.svd(E)[1].round(6) + 0
    array([1., 1., 0.])
    """
    return _get_first(core.solve(core.Solver.ESSENTIAL, *_as_correspondences(8, False, x1, x2)))


def pose_from_essential(E: ArrayLike, x1: ArrayLike, x2: ArrayLike) -> tuple[Floats, Floats]:
    """The `(R, t)` of a (3, 3) `E` that puts most matches in front of both cameras.

    The points are (N, 2) with `K` removed, or (N, 3) rays.

    >>> X = np.array([[0.3, 0.2, 5]])
    >>> pose_from_essential([[0, 0, 0], [0, 0, 1], [0, -1, 0]], X, X + [1, 0, 0])[1].round(6) + 0
    array([1., 0., 0.])
    """
    rays1, rays2 = (
        rays if rays.shape[1] == 3 else np.column_stack([rays, np.ones(len(rays))])
        for rays in _as_correspondences(1, False, x1, x2, (2, 3))
    )
    return core.recover_pose(as_matrix("E", E, (3, 3)).tolist(), rays1, rays2, np.inf)[0]


def p3p(x: ArrayLike, X: ArrayLike) -> list[Floats]:
    """The up to four (3, 4) poses `[R | t]` that project (3, 3) world points `X` to `x`.

    `x` is (3, 2) with `K` removed, or (3, 3) rays, as from `Camera.unproject`.

    >>> X = np.array([[0.0, 0, 0], [1, 0, 0], [0, 2, 0]])
    >>> any(np.allclose(pose[:, 3], [1, 2, 9]) for pose in p3p(X + [1, 2, 9], X))
    True
    """
    return core.solve(
        core.Solver.P3P, _as_sample("x", x, 3, True, (2, 3)), _as_sample("X", X, 3, True, (3,))
    )


def p5pf(x: ArrayLike, X: ArrayLike) -> list[tuple[Floats, float]]:
    """The up to four (3, 4) poses `[R | t]`, each with a focal length, for (5, 3) world points.

    `x` is (5, 2), in pixels from the principal point. Five points overdetermine the model, so a
    wrong solution has large reprojection errors.

    >>> X = np.random.default_rng(0).uniform([-1, -1, 3], [1, 1, 6], (5, 3))
    >>> any(abs(focal - 700) < 1e-3 for _, focal in p5pf(700 * X[:, :2] / X[:, 2:], X))
    True
    """
    solutions = core.solve(
        core.Solver.P5PF, _as_sample("x", x, 5, True, (2,)), _as_sample("X", X, 5, True, (3,))
    )
    return [(rows[:3], float(rows[3, 0])) for rows in solutions]


def line_least_squares(points: ArrayLike) -> Floats | None:
    """The rows (point, unit direction) of the line nearest to (N ≥ 2, 2 or 3) points.

    >>> abs(line_least_squares([[1, 0], [1, 2], [1, 4]])).round(6)
    array([[1., 2.],
           [0., 1.]])
    """
    return _get_first(core.solve(core.Solver.LINE, _as_sample("points", points, 2, False, (2, 3))))


def plane_least_squares(points: ArrayLike) -> Floats | None:
    """The plane `(a, b, c, d)` nearest to (N ≥ 3, 3) points, with a unit normal and `d ≥ 0`.

    >>> plane_least_squares([[0, 0, 2], [1, 0, 2], [0, 1, 2]]).round(6) + 0
    array([ 0.,  0., -1.,  2.])
    """
    return _solve_vector(core.Solver.PLANE, _as_sample("points", points, 3, False, (3,)))


def circle_least_squares(points: ArrayLike) -> Floats | None:
    """The `(x, y, radius)` that best fits the squared distances of (N ≥ 3, 2) points (Kåsa).

    >>> circle_least_squares([[6, 2], [1, 7], [4, 6]]).round(6)
    array([1., 2., 5.])
    """
    return _solve_vector(core.Solver.SPHERE, _as_sample("points", points, 3, False, (2,)))


def sphere_least_squares(points: ArrayLike) -> Floats | None:
    """The `(x, y, z, radius)` that best fits the squared distances of (N ≥ 4, 3) points.

    >>> sphere_least_squares([[3, 1, 1], [1, 3, 1], [1, 1, 3], [-1, 1, 1]]).round(6)
    array([1., 1., 1., 2.])
    """
    return _solve_vector(core.Solver.SPHERE, _as_sample("points", points, 4, False, (3,)))


def affine_least_squares(x1: ArrayLike, x2: ArrayLike) -> Floats | None:
    """The homogeneous matrix of the best affine map for (N ≥ 3, 2) or (N ≥ 4, 3) matches.

    >>> affine_least_squares([[0, 0], [1, 0], [0, 1]], [[5, 5], [7, 5], [6, 6]])[0].round(6)
    array([2., 1., 5.])
    """
    return _solve_transform(core.Solver.AFFINE, x1, x2, 1)


def similarity_least_squares(x1: ArrayLike, x2: ArrayLike) -> Floats | None:
    """The homogeneous matrix of the best similarity for (N ≥ 2, 2) or (N ≥ 3, 3) matches.

    >>> similarity_least_squares([[0, 0], [1, 0]], [[5, 5], [5, 7]])[0].round(6) + 0
    array([ 0., -2.,  5.])
    """
    return _solve_transform(core.Solver.SIMILARITY, x1, x2, 0)


def rigid_least_squares(x1: ArrayLike, x2: ArrayLike) -> Floats | None:
    """The homogeneous matrix of the best rigid transform for (N ≥ 2, 2) or (N ≥ 3, 3) matches.

    >>> rigid_least_squares([[0, 0], [1, 0]], [[5, 5], [5, 6]])[0].round(6) + 0
    array([ 0., -1.,  5.])
    """
    return _solve_transform(core.Solver.RIGID, x1, x2, 0)
