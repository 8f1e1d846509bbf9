from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

type _Array = NDArray[Any]
type _Progress = Callable[[int], None] | None
type _Scale = tuple[list[float], float]
type _SegmentViews = Sequence[tuple[Segment, bytes]]

BLOCK_BYTES: int
MAX_SEGMENT_IMAGES: int
MAX_DIMENSION: int
NO_WORD: int

class ChecksummedArray:
    def __init__(self, bytes: _Array, path: str) -> None: ...
    def copy_to(self, output: _Array) -> None: ...

class StoredFile:
    def __init__(self, path: str) -> None: ...
    def get_size(self) -> int: ...
    def read_bytes(self, offset: int, count: int) -> bytes: ...
    def open_array(self, offset: int, byte_count: int, checksums: _Array) -> ChecksummedArray: ...

class Vocabulary:
    word_count: int
    value_count: int
    def __init__(
        self,
        arrays: Sequence[ChecksummedArray],
        dimension: int,
        metric: str,
        scale: _Scale | None,
        beam_width: int,
    ) -> None: ...
    def convert_to_bytes(self, descriptors: _Array) -> _Array: ...
    def reconstruct(self, words: _Array, signatures: _Array, residual_norm: float) -> _Array: ...
    def assign(
        self, descriptors: _Array, with_signatures: bool, threads: int | None, progress: _Progress
    ) -> tuple[_Array, _Array]: ...

class Segment:
    def __init__(self, arrays: dict[str, ChecksummedArray]) -> None: ...
    def find_image(self, name: bytes) -> int | None: ...
    def read_images(self, start: int, end: int) -> tuple[list[int], _Array, _Array, _Array]: ...
    def get_names(self) -> list[bytes]: ...

def replace_file(source: str, target: str) -> None: ...
def compute_block_checksums(bytes: _Array) -> _Array: ...
def kmeans(
    descriptors: _Array,
    metric: str,
    options: tuple[int, int, int],
    initial_centers: _Array | None,
    threads: int | None,
    progress: _Progress,
) -> tuple[_Array, _Array]: ...
def find_trimmed_range(
    descriptors: _Array, trim_count: int, threads: int | None
) -> list[list[float]]: ...
def scale_to_bytes(
    sets: Sequence[_Array], metric: str, scale: _Scale, threads: int | None
) -> _Array: ...
def train_tree(
    descriptors: _Array,
    metric: str,
    shape: tuple[int, int, int],
    seed: int,
    threads: int | None,
    progress: _Progress,
) -> tuple[_Array, _Array]: ...
def build_segment(
    word_count: int,
    names: Sequence[bytes],
    counts: Sequence[int],
    words: _Array,
    signatures: _Array,
    geometry: tuple[_Array, Sequence[tuple[float, float]]],
    threads: int | None,
) -> dict[str, _Array]: ...
def merge_segments(
    word_count: int, views: _SegmentViews, threads: int | None
) -> dict[str, _Array]: ...
def search(
    vocabulary: Vocabulary,
    views: _SegmentViews,
    queries: Sequence[tuple[_Array, _Array, _Array, list[bytes]]],
    counts: tuple[int, int],
    threads: int | None,
) -> list[tuple[list[tuple[bytes, float, tuple[_Array, float] | None]], _Array, float]]: ...
def match_postings(
    views: _SegmentViews, words: _Array, signatures: _Array, limits: tuple[int, int, int]
) -> _Array: ...
def find_similarities(
    query_points: _Array, tables: list[_Array]
) -> list[tuple[float, list[int]]]: ...
def match_guided(
    query: tuple[_Array, _Array, _Array],
    stored: tuple[_Array, _Array],
    seeds: _Array,
    max_cost: int,
) -> list[tuple[int, int]]: ...
def select_independent(points: _Array, radii: _Array, max_count: int) -> list[int]: ...
def measure_evidence(
    query: tuple[_Array, _Array, _Array], features: list[int], limit: float
) -> float: ...
