"""Mesh preprocessing: vertex welding, face orientation, crease edges and symmetries."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import compress, permutations

import numpy as np

from .._arguments import Floats

# Faces whose normals differ by less than 10° have too little contrast to show an edge.
_MAX_CREASE_COSINE = np.cos(np.radians(10))
# For a model of unit radius: files round coordinates, often to three or four digits.
_POSITION_TOLERANCE = 2e-3
# Only long edges are detected reliably, so a detailed model keeps only its largest corners.
_MAX_PATHS, _MAX_CORNERS = 1500, 120


Edge = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Crease:
    ends: Edge
    normals: Floats  # (2, 3), outward.
    is_concave: bool


def weld_vertices(points: Floats, faces: list[list[int]]) -> list[list[int]]:
    """The faces with one index per distinct position, without duplicate or degenerate faces."""
    index_by_position: dict[tuple[float, ...], int] = {}
    canonical = [
        index_by_position.setdefault(tuple(p), i) for i, p in enumerate(points.round(6).tolist())
    ]
    loops = [[b for a, b in _list_edges([canonical[i] for i in face]) if a != b] for face in faces]
    distinct = {frozenset(loop): loop for loop in loops if len(loop) > 2}
    return [
        loop
        for loop in distinct.values()
        if np.abs(_compute_area_vector(points, loop)).max() > 1e-12
    ]


def orient_faces_outward(points: Floats, faces: list[list[int]]) -> list[list[int]]:
    """The faces, each counter-clockwise from outside whichever way it was given."""
    adjacent_faces, loops = _map_edges_to_faces(faces), list(faces)
    is_visited = [False] * len(faces)
    for root in range(len(faces)):
        if is_visited[root]:
            continue
        is_visited[root], component = True, [root]
        for face in component:
            for a, b in _list_edges(loops[face]):
                for other, start in adjacent_faces.pop((min(a, b), max(a, b)), ()):
                    if not is_visited[other]:
                        is_visited[other] = True
                        component.append(other)
                        if start == a:
                            loops[other] = loops[other][::-1]
        anchors = points[[loops[face][0] for face in component]]
        areas = np.array([_compute_area_vector(points, loops[face]) for face in component])
        if np.vdot(anchors - anchors.mean(axis=0), areas) < 0:
            for face in component:
                loops[face] = loops[face][::-1]
    return loops


def find_creases(points: Floats, faces: list[list[int]]) -> list[Crease]:
    """The sharp edges, without the diagonals and the splits that meshing adds."""
    normals = np.array([_compute_area_vector(points, face) for face in faces])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    creases = []
    for (a, b), adjacent_faces in _map_edges_to_faces(faces).items():
        face, start = adjacent_faces[0]
        first = normals[face]
        # The border of an open surface is seen from both sides.
        second = normals[adjacent_faces[1][0]] if len(adjacent_faces) == 2 else -first
        if first @ second < _MAX_CREASE_COSINE:
            direction = points[a + b - start] - points[start]
            is_concave = np.linalg.det([first, second, direction]) < -1e-9
            creases.append(Crease((a, b), np.array([first, second]), bool(is_concave)))
    return _merge_collinear(points, creases)


def list_distinct_corners(points: Floats, edges: list[Edge]) -> Floats:
    """`(N, 3, 3)`: paths along two edges; one per orbit of the model's symmetry group."""
    neighbors = defaultdict(list)
    for a, b in edges:
        neighbors[a].append(b)
        neighbors[b].append(a)
    paths = [(a, b, c) for b, adjacent in neighbors.items() for a, c in permutations(adjacent, 2)]
    indices = np.array(paths, int).reshape(-1, 3)
    shorter = np.linalg.norm(np.diff(points[indices], axis=1), axis=2).min(axis=1)
    indices = indices[np.argsort(-shorter.round(3), kind="stable")[:_MAX_PATHS]]
    arms = points[indices[:, ::2]] - points[indices[:, 1:2]]
    normals = np.cross(arms[:, 0], arms[:, 1])
    is_noncollinear = np.linalg.norm(normals, axis=1) > 1e-6
    indices, arms, normals = (
        indices[is_noncollinear],
        arms[is_noncollinear],
        normals[is_noncollinear],
    )
    frames = np.stack([arms[:, 0], normals, np.cross(arms[:, 0], normals)], axis=2)
    frames /= np.linalg.norm(frames, axis=1, keepdims=True)
    # Two paths are symmetric if the model has the same coordinates in their two frames.
    vertices, apexes = list(neighbors), points[indices[:, 1]]
    landmarks = np.concatenate([points[vertices], points[np.array(edges)].mean(axis=1)])
    offsets = np.concatenate([arms, (landmarks.mean(axis=0) - apexes)[:, None]], axis=1)
    signatures = (offsets @ frames).reshape(-1, 9)
    orbits = _Orbits(list(map(tuple, indices.tolist())))
    kept: list[int] = []
    for index, signature in enumerate(signatures):
        is_similar = np.abs(signatures[kept] - signature).max(axis=1) < _POSITION_TOLERANCE
        similar = list(compress(kept, is_similar))
        if any(orbits.are_joined(index, other) for other in similar):
            continue
        for other in similar:
            first, second = ((landmarks - apexes[each]) @ frames[each] for each in (index, other))
            if (images := _match_point_sets(first, second)) is not None:
                # The landmarks after the vertices are midpoints, which no path has.
                pairs = zip(vertices, images, strict=False)
                orbits.add_symmetry({a: vertices[b] for a, b in pairs if b < len(vertices)})
                break
        else:
            kept.append(index)
            if len(kept) == _MAX_CORNERS:
                break
    return points[indices[kept]]


class _Orbits:
    """The paths that the known symmetries and their products map to one another (union-find).

    Each further symmetry at least doubles the group, so only a few need their quadratic test.
    """

    def __init__(self, paths: list[tuple[int, ...]]) -> None:
        self._indices = {path: index for index, path in enumerate(paths)}
        self._parents = list(range(len(paths)))

    def add_symmetry(self, vertex_images: dict[int, int]) -> None:
        for path, index in self._indices.items():
            image = self._indices.get(
                tuple(vertex_images.get(vertex, -1) for vertex in path), index
            )
            self._parents[self._find_root(image)] = self._find_root(index)

    def are_joined(self, first: int, second: int) -> bool:
        return self._find_root(first) == self._find_root(second)

    def _find_root(self, index: int) -> int:
        while (parent := self._parents[index]) != index:
            self._parents[index] = self._parents[parent]
            index = self._parents[index]
        return index


def _match_point_sets(first: Floats, second: Floats) -> list[int] | None:
    """The index in `second` of each point of `first`; None unless all of them are there."""
    squared = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    is_matched = squared.min(axis=1).max() < (2 * _POSITION_TOLERANCE) ** 2
    return squared.argmin(axis=1).tolist() if is_matched else None


def _merge_collinear(points: Floats, fragments: list[Crease]) -> list[Crease]:
    """Merges collinear edges at each vertex of degree 2."""
    incident: defaultdict[int, list[Crease]] = defaultdict(list)
    for fragment in fragments:
        for end in fragment.ends:
            incident[end].append(fragment)
    for vertex, fragments_at_vertex in incident.items():
        if len(fragments_at_vertex) != 2:
            continue
        a, b = (sum(fragment.ends) - vertex for fragment in fragments_at_vertex)
        before, after = points[vertex] - points[a], points[b] - points[vertex]
        if before @ after > 0.9999 * np.linalg.norm(before) * np.linalg.norm(after):
            merged = Crease(
                (a, b), fragments_at_vertex[0].normals, fragments_at_vertex[0].is_concave
            )
            for end, fragment in zip((a, b), fragments_at_vertex, strict=True):
                incident[end][incident[end].index(fragment)] = merged
            fragments_at_vertex.clear()
    return list(
        dict.fromkeys(
            fragment
            for fragments_at_vertex in incident.values()
            for fragment in fragments_at_vertex
        )
    )


def _list_edges(loop: list[int]) -> list[Edge]:
    return list(zip(loop[-1:] + loop[:-1], loop, strict=True))


def _map_edges_to_faces(faces: list[list[int]]) -> dict[Edge, list[tuple[int, int]]]:
    """For each edge: its adjacent faces, each with the start vertex of its half-edge."""
    adjacent_faces = defaultdict(list)
    for index, face in enumerate(faces):
        for a, b in _list_edges(face):
            adjacent_faces[min(a, b), max(a, b)].append((index, a))
    return adjacent_faces


def _compute_area_vector(points: Floats, loop: list[int]) -> Floats:
    """The normal, with twice the area as its length."""
    products = points[loop[-1:] + loop[:-1]].T @ points[loop]
    return (products - products.T)[[1, 2, 0], [2, 0, 1]]
