import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def trace_outline(levels: NDArray[np.float32]) -> _Floats: ...
def trace_byte_outline(pixels: NDArray[np.uint8], threshold: float, is_dark: bool) -> _Floats: ...
def convex_hull(points: _Floats) -> list[int]: ...
def align_outlines(
    pairs: list[tuple[_Floats, _Floats]], projective: bool, threads: int | None
) -> list[tuple[list[list[float]], _Floats, float] | None]: ...
def compute_outside_distances(outline: _Floats, points: _Floats) -> _Floats: ...

class CutoutTemplate:
    def __init__(self, image: NDArray[np.uint8]) -> None: ...

class CutoutScene:
    def __init__(self, image: NDArray[np.uint8], threads: int | None) -> None: ...
    def locate_template(
        self, template: CutoutTemplate, min_support: float, threads: int | None
    ) -> list[tuple[list[list[float]], float, _Floats]]: ...

class ViewTemplate:
    def __init__(self, image: NDArray[np.uint8], contour: _Floats) -> None: ...

def detect_views(
    image: NDArray[np.uint8],
    views: list[tuple[ViewTemplate, NDArray[np.float32]]],
    min_score: float,
    threads: int | None,
) -> list[tuple[int, _Floats, _Floats, float, _Floats, _Floats]]: ...
def expand_matches(
    surface: ViewTemplate,
    image: NDArray[np.uint8],
    base: list[float],
    matches: NDArray[np.float32],
    threads: int | None,
) -> _Floats: ...
def filter_by_sidedness(
    x1: _Floats,
    x2: _Floats,
    max_violation_ratio: float,
    margin: float,
    seed: int,
    threads: int | None,
) -> list[int]: ...

_Rows = list[list[float]]
_Scene = tuple[_Floats, float, _Rows]
_Candidate = tuple[int, _Rows, list[float], float, list[float]]
_Polyhedron = tuple[list[tuple[_Rows, _Rows, bool]], list[_Rows], list[_Rows]]

def detect_segments(image: NDArray[np.uint8], threads: int | None) -> _Floats: ...
def locate_polyhedra(
    scene: _Scene,
    models: list[_Polyhedron],
    min_coverage: float,
    threads: int | None,
    classifier: tuple[list[float], float] | None = None,
) -> list[tuple[int, _Rows, list[float], float, float, list[_Rows]]]: ...
def generate_pose_candidates(
    scene: _Scene, models: list[_Polyhedron], threads: int | None
) -> list[_Candidate]: ...
def reverify_pose_candidates(
    scene: _Scene,
    models: list[_Polyhedron],
    candidates: list[_Candidate],
    accepted: list[_Candidate],
    threads: int | None,
) -> list[_Candidate]: ...
