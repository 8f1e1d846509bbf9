"""A spline over viewing directions that is periodic in azimuth."""

import numpy as np

from .._arguments import Floats


class PoseSpline:
    """Cubic polyharmonic interpolation between poses `(N, 1)` or `(N, 2)`, in degrees.

    Azimuth and elevation are embedded on a cylinder, so one formula gives closed curves
    and surfaces, from views at any spacing.
    """

    def __init__(self, knots: Floats) -> None:
        self.knots = knots
        self._is_varying = np.ptp(knots, axis=0) > 0
        self._centers = self._embed(knots)
        terms = self._evaluate_basis(knots)
        count, size = terms.shape
        system = np.zeros((size, size))
        system[:count], system[:, :count] = terms, terms.T
        # With under three views the linear part is not determined.
        self._inverse = np.linalg.pinv(system, 1e-14, hermitian=True)[:, :count]
        self._arc = _find_covered_arc(knots[:, 0])

    def compute_weights(self, poses: Floats) -> Floats:
        """`(M, N)`: the interpolation weight of each knot at each pose."""
        return self._evaluate_basis(poses) @ self._inverse

    def compute_leave_one_out_weights(self) -> Floats:
        """`(N, N)`: row `i` combines the knots' values into the error at knot `i` of the spline
        through the others (Rippa 1999). It has no rows if those would not determine a spline.
        """
        count = len(self.knots)
        coefficients = self._inverse[:count]
        diagonal = np.diag(coefficients)
        is_determined = (diagonal > 1e-9) & (count > len(self._inverse) - count + 1)
        return coefficients[is_determined] / diagonal[is_determined, None]

    def make_grid(self, step: float) -> Floats:
        """Poses about `step` degrees apart over the range that the knots cover."""
        ranges = [self._arc, *((column.min(), np.ptp(column)) for column in self.knots.T[1:])]
        axes = [start + np.linspace(0, span, int(span / step) + 2) for start, span in ranges]
        return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))

    def clip_poses(self, poses: Floats) -> Floats:
        """The nearest poses within the covered range, with azimuths from 0 to 360."""
        start, span = self._arc
        from_middle = (poses[:, 0] - start - span / 2 + 180) % 360 - 180
        clipped = poses.clip(self.knots.min(axis=0), self.knots.max(axis=0))
        clipped[:, 0] = (start + span / 2 + from_middle.clip(-span / 2, span / 2)) % 360
        return clipped

    def _embed(self, poses: Floats) -> Floats:
        radians = np.radians(poses)
        elevations = radians[:, 1:][:, self._is_varying[1:]]
        return np.column_stack([np.cos(radians[:, 0]), np.sin(radians[:, 0]), elevations])

    def _evaluate_basis(self, poses: Floats) -> Floats:
        points = self._embed(poses)
        squared = sum((a[:, None] - b) ** 2 for a, b in zip(points.T, self._centers.T, strict=True))
        return np.column_stack([squared * np.sqrt(squared), np.ones(len(points)), points])


def _find_covered_arc(azimuths: Floats) -> tuple[float, float]:
    """The start and length of the sampled arc: the full circle, unless one gap is much wider."""
    angles = np.unique(azimuths)
    gaps = np.diff(angles, append=angles[0] + 360)
    order = np.argsort(gaps)
    widest = order[-1]
    if gaps[widest] > 180 or gaps[widest] > max(60, 2.5 * gaps[order[-2]]):
        return angles[(widest + 1) % len(angles)], 360 - gaps[widest]
    return 0.0, 360.0
