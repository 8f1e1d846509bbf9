"""Resamples an image into the frame of another."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arguments import Floats, as_contiguous, as_integer, as_matrix, as_real_array, as_threads
from ._core import features as core
from ._decoding import check_size
from ._estimators.result import MAPPING_KINDS, Fit
from ._images import ImageLike, as_layers

__all__ = ["warp_image"]

# The output pixels that are mapped through the cameras at once, which bounds memory use.
_PIXELS_PER_BAND = 2**16
# In pixels. A ray outside a lens's field of view can project into the image, but does not map back.
_MAX_ROUND_TRIP_ERROR = 0.5
# The samples per output axis that test whether a side of the horizon is visible.
_VISIBILITY_SAMPLES = 64
# By their size in bytes.
_SAMPLE_TYPES = {1: np.dtype("<u1"), 2: np.dtype("<u2"), 4: np.dtype("<f4")}

# 3 x 3, by rows. NumPy's calls on it would take longer than the warp of a small image.
type Matrix = list[list[float]]


def warp_image(
    image: ImageLike,
    fit: Fit | ArrayLike,
    output_size: tuple[int, int],
    *,
    fill: float = 0.0,
    threads: int | None = None,
) -> NDArray[Any]:
    """Resamples the first image of a fit into the frame of the second.

    Interpolation is bilinear, on each channel separately. Where the map
    shrinks the image, each output pixel averages the area that it covers.

    Args:
        image: A path, a Pillow image, or an `(H, W)` or `(H, W, C)` array with 1 to 4 channels:
            bool, uint8, uint16, or floats of any range.
        fit: A homography, a 2-D affine, similarity or rigid map, or a "planar" or "rotation" result
            of `fit_two_view`, whose cameras' distortion is applied; or a `(3, 3)` matrix from the
            pixels of `image` to those of the output.
        output_size: `(width, height)` of the second image.
        fill: The value of output pixels outside `image` or behind its horizon.
        threads: The maximum thread count, as in `FitOptions`. The result does not depend on it.

    Returns:
        `(height, width)` or `(height, width, C)`, with the dtype and the channels of `image`.

    >>> image = np.array([[10, 20, 30], [40, 50, 60]], np.uint8)
    >>> warp_image(image, [[1, 0, 1], [0, 1, 0], [0, 0, 1]], (4, 2))
    array([[ 0, 10, 20, 30],
           [ 0, 40, 50, 60]], dtype=uint8)
    """
    matrix = _get_matrix(fit)
    adjugate, determinant = _compute_adjugate(matrix)
    if not abs(determinant) > 1e-100:
        raise ValueError("fit must be an invertible transform")
    size, threads = _as_output_size(output_size), as_threads(threads)
    pixels = _read_pixels(image)
    fill = _as_fill(fill, pixels.dtype)
    is_bool = pixels.dtype.kind == "b"
    # A bool is interpolated as a float, so that its threshold is not moved by rounding.
    sample_type = _SAMPLE_TYPES[pixels.itemsize if pixels.dtype.kind == "u" else 4]
    source = as_contiguous(pixels if pixels.ndim == 3 else pixels[:, :, None], sample_type)
    output = np.empty((size[1], size[0], source.shape[2]), source.dtype)

    def warp_into(rows: NDArray[Any], inverse_map: Any) -> None:
        source_bytes, row_bytes = source.view(np.uint8), rows.view(np.uint8)
        core.warp_image(source_bytes, source.itemsize, inverse_map, fill, row_bytes, threads)

    if isinstance(fit, Fit) and _has_distortion(fit):
        row_count = max(1, _PIXELS_PER_BAND // size[0])
        for top in range(0, size[1], row_count):
            band = output[top : top + row_count]
            warp_into(band, _compute_position_table(fit, top, size[0], len(band)))
    else:
        source_size = source.shape[1], source.shape[0]
        sign = _select_front_sign(fit, matrix, determinant, source_size, size)
        warp_into(output, _normalize(adjugate, sign * determinant))
    warped = output if pixels.ndim == 3 else output[:, :, 0]
    return warped >= 0.5 if is_bool else warped.astype(pixels.dtype, copy=False)


def _get_matrix(fit: Fit | ArrayLike) -> Matrix:
    if isinstance(fit, Fit):
        if not fit:
            raise ValueError(f"fit has no model to warp with: {fit.reason}")
        if fit.F is not None:
            raise ValueError(
                f"fit is of a {fit.kind} model, which does not map points but only constrains them "
                "to epipolar lines; use fit_homography for a plane or a rotating camera"
            )
        if fit.kind not in MAPPING_KINDS:
            raise ValueError(f"fit is of a {fit.kind} model, which does not map points of an image")
        if fit.cameras and fit.cameras[0].model == "rays":
            raise ValueError("fit has the camera 'rays', so it does not map pixels")
        if fit.model.shape != (3, 3):
            raise ValueError(f"fit is of a 3-D {fit.kind} model, which does not map pixels")
    return _normalize(as_matrix("fit", fit.model if isinstance(fit, Fit) else fit, (3, 3)).tolist())


def _normalize(matrix: Matrix, sign: float = 1) -> Matrix:
    """`matrix` with a largest magnitude of 1, and negated if `sign` is negative."""
    divisor = math.copysign(max(map(abs, matrix[0] + matrix[1] + matrix[2])) or 1, sign)
    return [[a / divisor, b / divisor, c / divisor] for a, b, c in matrix]


def _compute_adjugate(matrix: Matrix) -> tuple[Matrix, float]:
    """The inverse times the determinant, and the determinant."""
    (a, b, c), (d, e, f), (g, h, i) = matrix
    adjugate = [
        [e * i - f * h, c * h - b * i, b * f - c * e],
        [f * g - d * i, a * i - c * g, c * d - a * f],
        [d * h - e * g, b * g - a * h, a * e - b * d],
    ]
    return adjugate, a * adjugate[0][0] + b * adjugate[1][0] + c * adjugate[2][0]


def _as_output_size(output_size: tuple[int, int]) -> tuple[int, int]:
    if as_real_array("output_size", output_size).shape != (2,):
        raise ValueError(f"output_size must be (width, height), not {output_size!r}")
    width, height = [as_integer("output_size", side, 1) for side in output_size]
    check_size("output_size", width, height)
    return width, height


def _read_pixels(image: ImageLike) -> NDArray[Any]:
    if isinstance(image, np.ndarray):
        as_layers("image", image, gray=False)  # Validates the shape.
        pixels = np.asarray(image)
    else:
        color, alpha, _ = as_layers("image", image, gray=False)
        pixels = color if alpha is None else np.dstack([color, _convert_alpha(alpha, color.dtype)])
    if pixels.dtype.kind not in "bf" and (pixels.dtype.kind != "u" or pixels.itemsize > 2):
        raise TypeError(f"image must be bool, uint8, uint16 or floats, not {pixels.dtype}")
    if min(pixels.shape[:2]) < 2:
        raise ValueError(f"image must have at least 2 x 2 pixels, not shape {pixels.shape}")
    return pixels


def _convert_alpha(alpha: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The alpha of a color key is bool, and is scaled to the range of `dtype`."""
    is_color_key = alpha.dtype.kind == "b" and dtype.kind == "u"
    return alpha.astype(dtype) * np.iinfo(dtype).max if is_color_key else alpha


def _as_fill(fill: float, dtype: np.dtype[Any]) -> float:
    if type(fill) is float and fill == 0:
        return fill
    array = as_real_array("fill", fill)
    if array.ndim:
        raise ValueError(f"fill must be one number, not an array of shape {array.shape}")
    max_value = 1 if dtype.kind == "b" else 256**dtype.itemsize - 1
    if array.dtype.kind == "b" and dtype.kind != "b":
        raise TypeError(f"fill must be a number for a {dtype} image, not {fill}")
    if dtype.kind != "f" and not (0 <= float(array) <= max_value and float(array).is_integer()):
        raise ValueError(f"fill must be an integer from 0 to {max_value} for {dtype}, not {fill}")
    return float(array)


def _has_distortion(fit: Fit) -> bool:
    return any(
        camera.model != "pinhole" or np.any(camera.distortion) for camera in fit.cameras or ()
    )


def _select_front_sign(
    fit: Fit | ArrayLike,
    matrix: Matrix,
    determinant: float,
    source_size: tuple[int, int],
    size: tuple[int, int],
) -> float:
    """The sign of the last coordinate of `matrix @ (x, y, 1)` in front of the second camera."""
    # Two views of one face of a plane preserve its orientation.
    sign = math.copysign(1, determinant)
    if isinstance(fit, Fit) and fit.cameras:
        return sign
    (a, b, c), (right, bottom) = matrix[2], (source_size[0] - 1, source_size[1] - 1)
    depths = [sign * (a * x + b * y + c) for x in (0, right) for y in (0, bottom)]
    if max(depths) <= 0:  # A mirror image, with no horizon in view.
        return -sign
    if isinstance(fit, Fit) and min(depths) < 0:
        # The inliers of a fit lie in both images, so a side that is not visible is not the front.
        points = _sample_grid(size, _VISIBILITY_SAMPLES) @ np.linalg.inv(matrix).T
        half_size = np.divide(source_size, 2)
        offsets = points[:, :2] - (half_size - 0.5) * points[:, 2:]
        visible_depths = points[(np.abs(offsets) <= half_size * np.abs(points[:, 2:])).all(1), 2]
        if len(visible_depths) and (sign * visible_depths < 0).all():
            return -sign
    return sign


def _sample_grid(size: tuple[int, int], count: int) -> Floats:
    """`(count², 3)` homogeneous points that span an image."""
    x, y = np.meshgrid(*(np.linspace(0, side - 1, count) for side in size))
    return np.column_stack([x.ravel(), y.ravel(), np.ones(x.size)])


def _compute_position_table(fit: Fit, top: int, width: int, height: int) -> NDArray[np.float32]:
    """`(height + 1, width + 1, 2)` source positions of the output rows from `top`, or NaN."""
    assert fit.cameras is not None
    inverse = replace(fit, model=np.linalg.inv(fit.model), cameras=fit.cameras[::-1])
    grid = np.meshgrid(np.arange(width + 1.0), np.arange(top, top + height + 1.0))
    points = np.dstack(grid).reshape(-1, 2)
    positions = inverse.transform(points)
    is_consistent = np.hypot(*(fit.transform(positions) - points).T) <= _MAX_ROUND_TRIP_ERROR
    positions[~is_consistent] = np.nan
    return positions.astype(np.float32).reshape(height + 1, width + 1, 2)
