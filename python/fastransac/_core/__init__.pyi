from collections.abc import Callable

__version__: str
instruction_set: str

def record_parallel_regions(
    job: Callable[[], object], core_count: int, clock: Callable[[], float]
) -> list[tuple[str, float, list[float]]]: ...
