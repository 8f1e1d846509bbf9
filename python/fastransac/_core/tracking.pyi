import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats, Mask
from .._images import Pixels

def match_template(
    image: Pixels,
    template: Pixels,
    mask: Mask | None,
    normalized: bool,
    scores: NDArray[np.float32],
    threads: int | None,
) -> None: ...

class Pyramid:
    def __init__(
        self,
        image: Pixels,
        levels: int | None,
        kernels: list[list[tuple[int, int, float]]],
        threads: int | None,
    ) -> None: ...
    def track_points(
        self,
        other: Pyramid,
        points: Floats,
        guesses: Floats,
        search_radii: Floats,
        window_size: int,
        threads: int | None,
    ) -> tuple[Floats, NDArray[np.float32]]: ...
    def resolve_boundaries(
        self,
        other: Pyramid,
        points: Floats,
        targets: Floats,
        uncertainties: NDArray[np.float32],
        window_size: int,
        threads: int | None,
    ) -> None: ...
