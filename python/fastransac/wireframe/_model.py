"""A polyhedron, prepared for the locator."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, Indices, as_points, as_real_array
from ._mesh import find_creases, list_distinct_corners, orient_faces_outward, weld_vertices

_MAX_FACES = 20_000
_MAX_EDGES = 400
_MAX_COORDINATE = 1e100


class Model:
    """A polyhedron. To locate it in many images, prepare it once with this class.

    Args:
        vertices: `(N, 3)`, in any unit; poses come out in the same.
        faces: polygons as lists of indices into `vertices`, wound either way. Repeated vertices
            and triangulated faces are fine: only creases of 10° or more count as edges.

    Attributes:
        vertices: `(N, 3)`.
        faces: the polygons, counter-clockwise from outside.
        edges: `(E, 2)` indices of the creases' ends.

    >>> square = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
    >>> sides = [[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]]
    >>> Model([*square, [0.5, 0.5, 1]], [[0, 1, 2], [0, 2, 3], *sides])
    Model(5 vertices, 6 faces, 8 edges)
    """

    vertices: Floats
    faces: list[list[int]]
    edges: Indices

    def __init__(self, vertices: ArrayLike, faces: Iterable[ArrayLike]) -> None:
        self.vertices = as_points("vertices", vertices, (3,)).copy()
        if not (np.abs(self.vertices) < _MAX_COORDINATE).all():
            raise ValueError(f"vertices must be finite, and under {_MAX_COORDINATE:g}")
        loops = _as_faces(faces, len(self.vertices))
        used_vertices = self.vertices[[index for loop in loops for index in loop]]
        self._center = (used_vertices.min(axis=0) + used_vertices.max(axis=0)) / 2
        self._radius = float(np.linalg.norm(used_vertices - self._center, axis=1).max()) or 1.0
        points = (self.vertices - self._center) / self._radius
        self.faces = orient_faces_outward(points, weld_vertices(points, loops))
        creases = find_creases(points, self.faces) if self.faces else []
        if not 5 <= len(creases) <= _MAX_EDGES:
            raise ValueError(
                f"vertices and faces must make 5 to {_MAX_EDGES} sharp edges, not {len(creases)}; "
                "for a curved or detailed object use Recognizer or appearance.Manifolds"
            )
        self.edges = np.array([crease.ends for crease in creases], dtype=np.int64)
        self._core_model = (
            [(points[list(c.ends)].tolist(), c.normals.tolist(), c.is_concave) for c in creases],
            list_distinct_corners(points, [crease.ends for crease in creases]).tolist(),
            [points[face].tolist() for face in self.faces],
        )

    def _denormalize_pose(
        self, rotation: ArrayLike, translation: ArrayLike
    ) -> tuple[Floats, Floats]:
        """`R` and `t` in the frame of `vertices`, from the pose of the centered unit-size model."""
        R = np.array(rotation, np.float64)
        return R, self._radius * np.array(translation, np.float64) - R @ self._center

    def __repr__(self) -> str:
        return (
            f"Model({len(self.vertices)} vertices, {len(self.faces)} faces, "
            f"{len(self.edges)} edges)"
        )


def _as_faces(faces: Iterable[ArrayLike], vertex_count: int) -> list[list[int]]:
    if not isinstance(faces, Iterable):
        raise TypeError(f"faces must be lists of vertex indices, not {type(faces).__name__}")
    loops = []
    for face_index, face in enumerate(faces):
        if face_index == _MAX_FACES:
            raise ValueError(f"faces must have at most {_MAX_FACES:,} entries; simplify the mesh")
        indices = as_real_array(f"faces[{face_index}]", face)
        if indices.ndim != 1 or len(indices) < 3:
            raise ValueError(f"faces[{face_index}] must list three or more vertices")
        if not ((indices >= 0) & (indices < vertex_count) & (indices == np.floor(indices))).all():
            raise ValueError(f"faces[{face_index}] must hold indices from 0 to {vertex_count - 1}")
        loops.append(indices.astype(int).tolist())
    if not loops:
        raise ValueError("faces must not be empty")
    return loops
