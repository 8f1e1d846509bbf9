"""Closed polygons, as `(N, 2)` arrays."""

import numpy as np

from ._arguments import Floats


def cross(a: Floats, b: Floats) -> Floats:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def get_successors(points: Floats) -> Floats:
    """Each point's successor on the closed outline."""
    return np.concatenate([points[1:], points[:1]])


def compute_signed_area(points: Floats) -> float:
    local = points - points[0]
    return float(cross(local[:-1], local[1:]).sum()) / 2


def compute_edge_lengths(points: Floats) -> Floats:
    return np.hypot(*(get_successors(points) - points).T)


def resample_polygon(points: Floats, lengths: Floats, count: int) -> Floats:
    """`count` points, evenly spaced under a metric in which edge `i` has length `lengths[i]`."""
    arc_lengths = np.concatenate([[0], np.cumsum(lengths)])
    sample_positions = np.arange(count) * (arc_lengths[-1] / count)
    closed = np.concatenate([points, points[:1]])
    return np.column_stack(
        [np.interp(sample_positions, arc_lengths, column) for column in closed.T]
    )
