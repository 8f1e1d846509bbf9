from typing import Any

import numpy as np
from numpy.typing import NDArray

_Matrix = NDArray[np.float64]

def extract(
    images: list[NDArray[Any]],
    method: str,
    descriptor: str,
    max_features: int,
    scale_exponent: float,
    is_upright: bool,
    mask: NDArray[np.uint8] | None,
    threads: int | None,
) -> tuple[_Matrix, NDArray[Any], _Matrix, _Matrix]: ...
def reduce_to_gray(
    image: NDArray[np.uint8], factor: int, output: NDArray[np.uint8], threads: int | None
) -> None: ...
def blur(image: NDArray[Any], sigma: float, threads: int | None) -> NDArray[np.float32]: ...
def warp_image(
    source: NDArray[np.uint8],
    sample_size: int,
    inverse_map: NDArray[np.float32] | list[list[float]],
    fill: float,
    output: NDArray[np.uint8],
    threads: int | None,
) -> None: ...
def find_corners(
    image: NDArray[Any],
    measure: str,
    max_corners: int,
    min_distance: float,
    mask: NDArray[np.uint8] | None,
    threads: int | None,
) -> tuple[_Matrix, _Matrix]: ...
