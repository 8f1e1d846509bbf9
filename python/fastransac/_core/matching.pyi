from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from .estimators import Camera

type _Array = NDArray[Any]
type _Progress = Callable[[int], None] | None
type _Options = tuple[float, bool, float]
type _Matches = tuple[_Array, _Array, _Array]
type _Rows = list[list[float]]
type _Model = tuple[_Rows | None, tuple[_Rows, list[float]] | None, tuple[Camera, Camera] | None]

def nearest(
    sets: tuple[_Array, _Array], metric: str, k: int, threads: int | None, progress: _Progress
) -> tuple[_Array, _Array]: ...
def match_pair(
    sets: tuple[_Array, _Array],
    metric: str,
    options: _Options,
    mask: _Array | None,
    threads: int | None,
    progress: _Progress,
) -> _Matches: ...
def match_batch(
    sets: Sequence[_Array],
    metric: str,
    pairs: list[list[int]],
    options: _Options,
    threads: int | None,
    progress: _Progress,
) -> list[_Matches]: ...
def estimate_background_distance(sets: tuple[_Array, _Array], metric: str) -> float: ...
def match_guided(
    sets: tuple[_Array, _Array],
    metric: str,
    points: tuple[_Array, _Array],
    constraint: tuple[_Model, float],
    options: _Options,
    threads: int | None,
) -> _Matches: ...
def compare_neighbors(
    points: tuple[_Array, _Array], scores: _Array, radius: float, min_distance: float
) -> tuple[_Array, _Array]: ...

class PatchMatcher:
    def __init__(
        self, images: tuple[_Array, _Array], min_correlation: float, threads: int | None
    ) -> None: ...
    def align(self, maps: _Array, spacings: _Array) -> _Array: ...
    def expand(self, seeds: _Array, spacing: float) -> tuple[_Array, _Array, _Array]: ...
