"""Affine and projective invariants of points and outlines (Mundy and Zisserman 1992)."""

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_integer, as_matrix, as_number, as_points, as_real_array
from .._images import ImageLike
from .._polygons import compute_signed_area, cross, get_successors
from ._outlines import as_outline, sample_affine_invariant, smooth_outline, whiten_outline

_SIGNATURE_POINTS = 1024
# In samples. Curvature is a second derivative, which amplifies pixel noise.
_SIGNATURE_SIGMA = 10.0


def affine_coordinates(points: ArrayLike, basis: ArrayLike) -> Floats:
    """`(N, 2)` affine coordinates of `points` relative to three `basis` points.

    A point is `basis[0] + a * (basis[1] - basis[0]) + b * (basis[2] - basis[0])`, and `(a, b)` is
    the same after any affine map of all the points. NaN if the basis is collinear, and for a point
    that is not finite.

    >>> affine_coordinates([[2, 3]], [[1, 1], [3, 1], [1, 5]]).tolist()
    [[0.5, 0.5]]
    """
    origin, first, second = as_matrix("basis", as_points("basis", basis), (3, 2))
    rows = as_points("points", points)
    offsets = np.where(np.isfinite(rows), rows, np.nan) - origin
    first, second = first - origin, second - origin
    areas = np.column_stack([cross(offsets, second), cross(first, offsets)])
    return _divide_or_nan(areas, cross(first, second), np.abs([first, second]).max() ** 2)


def cross_ratio(points: ArrayLike) -> float:
    """The cross ratio `(AC · BD) / (BC · AD)` of four points on a line; NaN if it has none.

    `points` is `(4,)` positions, or `(4, 2)` or `(4, 3)` points, which are projected onto their
    best line.

    >>> round(cross_ratio([0, 1, 2, 3]), 4)
    1.3333
    """
    values = as_real_array("points", points)
    rows = values if values.ndim == 1 else as_points("points", values, (2, 3))
    rows = as_matrix("points", rows, (4,), (4, 2), (4, 3)).reshape(4, -1)
    rows = rows - rows.mean(axis=0)
    a, b, c, d = positions = rows @ np.linalg.svd(rows)[2][0]
    return float(_divide_or_nan((c - a) * (d - b), (c - b) * (d - a), np.ptp(positions) ** 2))


def projective_invariants(points: ArrayLike) -> Floats:
    """The projective invariants of `(5, 2)` coplanar or `(4, 2)` collinear points.

    Five points give two numbers: with `[ijk]` the signed area of a triangle, counted from 1,
    `[431][521] / ([421][531])` and `[421][532] / ([432][521])`; NaN where a denominator's points
    are collinear. Four points give one, their `cross_ratio`.

    >>> projective_invariants([[0, 0], [4, 0], [4, 4], [0, 4], [1, 2]]).round(3).tolist()
    [2.0, 1.5]
    """
    rows = as_matrix("points", as_points("points", points), (4, 2), (5, 2))
    if len(rows) == 4:
        length, width = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)
        if width > 0.05 * length:
            raise ValueError("points: four points have an invariant only on a line; give five")
        return np.array([cross_ratio(rows)])

    def compute_area(i: int, j: int, k: int) -> Floats:
        return cross(rows[j - 1] - rows[i - 1], rows[k - 1] - rows[i - 1])

    numerator = np.array(
        [
            compute_area(4, 3, 1) * compute_area(5, 2, 1),
            compute_area(4, 2, 1) * compute_area(5, 3, 2),
        ]
    )
    denominator = np.array(
        [
            compute_area(4, 2, 1) * compute_area(5, 3, 1),
            compute_area(4, 3, 2) * compute_area(5, 2, 1),
        ]
    )
    return _divide_or_nan(numerator, denominator, np.ptp(rows, axis=0).max() ** 4)


def outline_signature(shape: ImageLike, samples: int = 128, *, span: float = 0.125) -> Floats:
    """Enclosed area against affine arc length: `(samples,)`, or `(0,)` for an empty shape.

    `shape` is a mask or an `(N, 2)` outline. Entry `i` is the area between the outline and the
    chord that starts at `i / samples` of its affine length and spans `span` of it, as a fraction of
    the whole area; it is negative across a concavity. The signature is affine-invariant; another
    starting point shifts it cyclically, and a reflection reverses it.

    >>> t = np.linspace(0, 2 * np.pi, 500, endpoint=False)
    >>> ellipse = np.column_stack([5 * np.cos(t), np.sin(t)])
    >>> outline_signature(ellipse, 4, span=0.25).round(2).tolist()
    [0.09, 0.09, 0.09, 0.09]
    """
    samples, span = as_integer("samples", samples, 1, 10**6), as_number("span", span, 0, 1)
    outline = as_outline("shape", shape)
    resampled = None if outline is None else sample_affine_invariant(outline, _SIGNATURE_POINTS)
    whitened = None if resampled is None else whiten_outline(resampled)
    if whitened is None:
        return np.empty(0)
    curve = smooth_outline(whitened, _SIGNATURE_SIGMA)
    sides = get_successors(curve) - curve
    affine_lengths = np.cbrt(np.abs(cross(np.roll(sides, 1, axis=0), sides)))
    arc_lengths = np.cumsum(np.tile(affine_lengths + get_successors(affine_lengths), 2))
    arc_lengths = np.concatenate([[0], arc_lengths / arc_lengths[len(curve) - 1]])
    two_periods = np.concatenate([curve, curve, curve[:1]])
    swept_areas = np.concatenate([[0], np.cumsum(cross(two_periods[:-1], two_periods[1:]))]) / 2
    starts = np.arange(samples) / samples
    first, last = (
        np.column_stack(
            [np.interp(positions, arc_lengths, column) for column in (*two_periods.T, swept_areas)]
        )
        for positions in (starts, starts + span)
    )
    return (last[:, 2] - first[:, 2] + cross(last, first) / 2) / compute_signed_area(curve)


def _divide_or_nan(numerator: Floats, denominator: Floats, scale: float) -> Floats:
    """The quotient, or NaN where `denominator` is within the rounding error of `scale`."""
    return numerator / np.where(np.abs(denominator) > 1e-13 * scale, denominator, np.nan)
