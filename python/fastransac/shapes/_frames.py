"""Projectively invariant canonical frames of concavities (Rothwell et al. 1992)."""

import math
from dataclasses import dataclass, field

import numpy as np

from .._arguments import Floats, as_integer, as_number
from .._core import recognition as core
from .._images import ImageLike
from .._polygons import (
    compute_edge_lengths,
    compute_signed_area,
    cross,
    get_successors,
    resample_polygon,
)
from ..solvers import homography_4point
from ._outlines import as_outline

_UNIT_SQUARE = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 1.0], [1.0, 0.0]])


@dataclass(frozen=True, eq=False)
class CanonicalFrame:
    """One concavity of an outline, in a projectively invariant frame.

    Attributes:
        points: `(4, 2)` in the image: where the bitangent touches, the two points where tangents
            cast from there touch the concavity, and the bitangent's other end.
        homography: 3×3; maps those to (0, 0), (0, 1), (1, 1) and (1, 0).
        curve: `(M, 2)`, the concavity in that frame, evenly spaced.
    """

    points: Floats
    homography: Floats = field(repr=False)
    curve: Floats = field(repr=False)


def canonical_frames(
    shape: ImageLike, samples: int = 64, *, min_depth: float = 0.05
) -> list[CanonicalFrame]:
    """The canonical frame of each concavity of a mask or `(N, 2)` outline, deepest first.

    Concavities shallower than `min_depth` times the square root of the shape's area are skipped,
    and so are those, such as a V, whose four points do not form a convex quadrilateral.

    >>> canonical_frames([[0, 0], [3, 3], [6, 3], [9, 0], [9, 6], [0, 6]])[0].points.tolist()
    [[0.0, 0.0], [3.0, 3.0], [6.0, 3.0], [9.0, 0.0]]
    """
    samples = as_integer("samples", samples, 2, 10**6)
    min_depth = as_number("min_depth", min_depth, 0)
    outline = as_outline("shape", shape)
    if outline is None:
        return []
    depth_threshold = min_depth * math.sqrt(compute_signed_area(outline))
    corners = sorted(core.convex_hull(outline))
    frames = []
    for start, end in zip(corners, [*corners[1:], corners[0] + len(outline)], strict=True):
        arc = outline.take(range(start, end + 1), axis=0, mode="wrap")
        chord = arc[-1] - arc[0]
        depths = cross(chord, arc - arc[0]) / np.linalg.norm(chord)
        if depths.max() > depth_threshold and (frame := _build_frame(arc, depths, samples)):
            frames.append((depths.max(), frame))
    return [frame for _, frame in sorted(frames, key=lambda each: -each[0])]


def _build_frame(arc: Floats, depths: Floats, samples: int) -> CanonicalFrame | None:
    # The hull skips points that lie on the bitangent; the concavity starts at the last of them.
    deepest = int(depths.argmax())
    on_bitangent = np.flatnonzero(depths <= 1e-9 * depths[deepest])
    first, last = on_bitangent[on_bitangent < deepest][-1], on_bitangent[on_bitangent > deepest][0]
    arc, depths = arc[first : last + 1], depths[first : last + 1]
    chord = arc[-1] - arc[0]
    # Close to the bitangent, the direction of a cast tangent is dominated by noise.
    is_deep = depths > 0.1 * depths.max()
    cast_tangent_points = [
        arc[is_deep][
            np.arctan2(depths[is_deep] * np.linalg.norm(chord), projections[is_deep]).argmax()
        ]
        for projections in ((arc - arc[0]) @ chord, (arc[-1] - arc) @ chord)
    ]
    points = np.array([arc[0], *cast_tangent_points, arc[-1]])
    sides = get_successors(points) - points
    if (cross(sides, get_successors(sides)) > -0.01 * abs(compute_signed_area(points))).any():
        return None
    solutions = homography_4point(points, _UNIT_SQUARE)
    if not solutions:
        return None
    homography = solutions[0]
    projected = np.column_stack([arc, np.ones(len(arc))]) @ homography.T
    if (projected[:, 2] * projected[0, 2] <= 0).any():
        return None
    curve = projected[:, :2] / projected[:, 2:]
    open_lengths = np.append(compute_edge_lengths(curve)[:-1], 0)
    resampled = np.vstack([resample_polygon(curve, open_lengths, samples - 1), curve[-1]])
    return CanonicalFrame(points, homography, resampled)
