"""The least-squares fits of OpenCV's calls."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._arguments import Floats, as_points
from .._core import estimators as core
from .._estimators.transforms import transform_points
from .points import to_homogeneous

# Singular values under this fraction of the largest are rounding errors of float32 coordinates.
_RANK_TOLERANCE = 1e-6


def _make_normalization(points: Floats) -> Floats:
    """The similarity that centers points and scales them to unit variance (cf. Hartley 1997)."""
    center = points.mean(0)
    scale = 1 / np.sqrt(np.mean((points - center) ** 2))
    matrix = np.diag([*[scale] * len(center), 1])
    matrix[:-1, -1] = -scale * center
    return matrix


def _make_dlt_matrix(source: Floats, target: Floats) -> Floats:
    """The (3 D, 2 N) coefficients of `target ~ M source`, one equation per column.

    The points are (D, N) and (2, N).
    """
    size, point_count = source.shape
    matrix = np.zeros((3 * size, 2, point_count))
    matrix[:size, 0] = matrix[size : 2 * size, 1] = source
    matrix[2 * size :] = source[:, None] * -target
    return matrix.reshape(3 * size, -1)


def fit_geometric_homography(x1: Floats, x2: Floats) -> Floats | None:
    """Minimizes the squared distances in image 2, starting at the DLT."""
    points = as_points("x1", x1, (2,)), as_points("x2", x2, (2,))
    return next(iter(core.solve(core.Solver.GEOMETRIC_HOMOGRAPHY, *points)), None)


@dataclass
class MinimumNormAffine:
    """A model for `fit_custom`: of the best (3, 4) affine maps, the one of least norm.

    Coplanar source points leave the map free along their normal. Collinear points are rejected.
    """

    matrix: Floats
    min_samples = 4

    @classmethod
    @np.errstate(all="ignore")
    def from_estimate(cls, source: Floats, target: Floats) -> Self | None:
        centers = source.mean(0), target.mean(0)
        centered = np.array([source - centers[0], target - centers[1]])
        if not np.isfinite(centered).all():
            return None
        _, values, axes = np.linalg.svd(centered, full_matrices=False)
        is_spanned = values > _RANK_TOLERANCE * values[:, :1]
        if not is_spanned[:, 1].all():
            return None
        linear = np.linalg.lstsq(centered[0], centered[1], rcond=_RANK_TOLERANCE)[0].T
        matrix = np.column_stack([linear, centers[1] - linear @ centers[0]])
        if not is_spanned[0, 2]:
            plane = np.append(axes[0, 2], -axes[0, 2] @ centers[0])
            matrix -= np.outer(matrix @ plane, plane) / (plane @ plane)
        return cls(matrix)

    @np.errstate(all="ignore")
    def residuals(self, source: Floats, target: Floats) -> Floats:
        return np.linalg.norm(to_homogeneous(source) @ self.matrix.T - target, axis=1)


@dataclass
class Projection:
    """A model for `fit_custom`: a (3, 4) projection matrix by the normalized DLT."""

    matrix: Floats
    min_samples = 6

    @classmethod
    @np.errstate(all="ignore")
    def from_estimate(cls, pixels: Floats, world: Floats) -> Self | None:
        T1, T2 = _make_normalization(world), _make_normalization(pixels)
        system = _make_dlt_matrix(
            to_homogeneous(transform_points(T1, world)).T, transform_points(T2, pixels).T
        )
        if not np.isfinite(system).all():
            return None
        vectors, values, _ = np.linalg.svd(system, full_matrices=False)
        normalized = vectors[:, -1].reshape(3, 4)
        determinant = np.linalg.det(normalized[:, :3])
        # Coplanar points leave several solutions, or one whose center is at infinity.
        if values[-2] < _RANK_TOLERANCE * values[0] or abs(determinant) < _RANK_TOLERANCE**2:
            return None
        return cls(np.sign(determinant) * np.linalg.solve(T2, normalized @ T1))

    @np.errstate(all="ignore")
    def residuals(self, pixels: Floats, world: Floats) -> Floats:
        projected = to_homogeneous(world) @ self.matrix.T
        return np.linalg.norm(projected[:, :2] / projected[:, 2:] - pixels, axis=1)

    def decompose(self) -> tuple[Floats, Floats]:
        """`K` and `[R | t]`, by an RQ decomposition."""
        reversed_factor = np.linalg.qr(self.matrix[::-1, :3].T, mode="r")
        K = reversed_factor.T[::-1, ::-1] * np.sign(reversed_factor.diagonal()[::-1])
        return K / K[2, 2], np.linalg.solve(K, self.matrix)
