"""Estimates and equalizes the relative blur of two frames.

Lucas-Kanade assumes that both windows show the same signal, so a blur of one frame biases it. As in
depth from defocus (Pentland 1987), the ratio of the frames' power spectra gives their relative
blur, here as the covariance of one Gaussian for the whole frame. Its positive part is the blur that
only the second frame has, and its negative part the blur that only the first has.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .._arguments import Floats, Indices, Mask
from .._images import Pixels

# The column offset, row offset and weight of each entry.
type Kernel = list[tuple[int, int, float]]

# A smaller median ratio of sharpness is explained by bilinear interpolation.
_MIN_SHARPNESS_RATIO = 1.5
# The standard deviations, in pixels, below which a blur is ignored, and at which it is clipped.
_MIN_SIGMA, _MAX_SIGMA = 0.9, 8.0
# Both frames get this fraction of the relative blur in addition. It suppresses the frequencies at
# which a box or a disk differs from a Gaussian.
_COMMON_BLUR_FRACTION = 0.3
# The side of a spectrum. Its patch has twice the size, and is binned 2 x 2.
_SPECTRUM_SIDE = 24
_PATCH_SIDE = 2 * (_SPECTRUM_SIDE + 1)
_MAX_PATCH_COUNT = 24
# In cycles per pixel. Noise dominates higher frequencies.
_MAX_FREQUENCY = 0.15


def has_sharpness_change(first: NDArray[np.float32], second: NDArray[np.float32]) -> bool:
    """Whether most points are lost (NaN), or change their `(4, N)` sharpness in one direction."""
    ratios = second / first
    tracked_count = np.count_nonzero(ratios[0] > 0)
    is_changed = np.concatenate([ratios > _MIN_SHARPNESS_RATIO, ratios < 1 / _MIN_SHARPNESS_RATIO])
    changed_count = max(map(np.count_nonzero, is_changed))
    return bool(2 * tracked_count < ratios.shape[1] or 2 * changed_count > tracked_count)


def estimate_relative_blur(
    first: Pixels, second: Pixels, first_points: Floats, second_points: Floats
) -> Floats | None:
    """The `(2, 2)` covariance in pixels², or None if it is negligible.

    The points need to correspond only roughly, since a power spectrum is shift-invariant.
    """
    pairs = np.hstack([first_points, second_points])
    pairs = pairs[((pairs >= 0) & (pairs < first.shape[::-1] * 2)).all(axis=1)]
    if not len(pairs) or min(first.shape) < _PATCH_SIDE:
        return None
    # Sorting makes the subsample independent of the order of the points.
    pairs = pairs[np.lexsort(pairs.T)][:: math.ceil(len(pairs) / _MAX_PATCH_COUNT)]
    # Near the border, both patches of a point move inward by the same offset.
    corners = pairs.round().astype(np.intp).reshape(-1, 2, 2) - _PATCH_SIDE // 2
    max_corner = np.subtract(first.shape[::-1], _PATCH_SIDE)
    for frame_index in (0, 1):
        corners += (corners.clip(0, max_corner) - corners)[:, frame_index, None]
    corners = corners.clip(0, max_corner)
    first_power = _compute_gradient_power(first, corners[:, 0])
    second_power = _compute_gradient_power(second, corners[:, 1])
    if not (first_power.all() and second_power.all()):
        return None
    # log(ratio) = log(gain²) - 4π² fᵀ Σ f at frequency f.
    log_ratios = np.log(second_power / first_power)
    design = _make_band().design
    # The Gaussian model holds only where the attenuation is moderate.
    weights = np.exp(10 * (design[:, 0] + design[:, 2]))
    for _ in range(3):
        solution = np.linalg.lstsq(design * weights[:, None], log_ratios * weights)[0]
        weights = np.exp(-np.abs(design[:, :3] @ solution[:3]))
    variances, axes = np.linalg.eigh(solution[[[0, 1], [1, 2]]])
    if np.abs(variances).max() < _MIN_SIGMA**2:
        return None
    return np.asarray(axes * variances.clip(-(_MAX_SIGMA**2), _MAX_SIGMA**2) @ axes.T)


class _Band(NamedTuple):
    """The frequencies up to `_MAX_FREQUENCY`: few enough that matrix products beat an FFT."""

    # Each bins one axis of a patch, and takes a windowed DFT of its differences or its values.
    row_transforms: NDArray[np.complex64]
    column_transforms: NDArray[np.complex64]
    # Selects the band from the result of both.
    mask: Mask
    # For each frequency: the coefficients of the three covariances and of the log of the gain.
    design: Floats


@cache
def _make_band() -> _Band:
    frequencies = np.fft.fftfreq(_SPECTRUM_SIDE, 2)
    frequencies = frequencies[np.abs(frequencies) <= _MAX_FREQUENCY]
    binning = np.eye(_SPECTRUM_SIDE + 1).repeat(2, axis=1)
    dft = np.exp(-4j * np.pi * np.outer(frequencies, np.arange(_SPECTRUM_SIDE)))
    transforms = (
        dft * np.hanning(_SPECTRUM_SIDE) @ np.stack([np.diff(binning, axis=0), binning[:-1]])
    )
    transforms = transforms.astype(np.complex64)
    x, y = np.meshgrid(frequencies[frequencies >= 0], frequencies)
    mask = np.hypot(x, y) <= _MAX_FREQUENCY
    terms = -4 * np.pi**2 * np.stack([x * x, 2 * x * y, y * y], axis=2)[mask]
    row_transforms = np.ascontiguousarray(transforms[:, frequencies >= 0].mT)
    return _Band(
        row_transforms, transforms[::-1].copy(), mask, np.column_stack([terms, np.ones(len(terms))])
    )


def _compute_gradient_power(pixels: Pixels, corners: Indices) -> Floats:
    """The summed power spectrum of the gradients in the patches at `corners`, under a Hann window.

    Gradients have a flatter spectrum than intensities, which reduces spectral leakage.
    """
    windows = sliding_window_view(pixels, (_PATCH_SIDE, _PATCH_SIDE))
    patches = windows[corners[:, 1], corners[:, 0]].astype(np.float32)
    # A constant patch must have no power, despite the rounding of the products.
    patches -= patches[:, :1, :1].copy()
    band = _make_band()
    rows = (patches @ band.row_transforms.view(np.float32)[:, None]).view(np.complex64)
    spectra = band.column_transforms[:, None] @ rows
    return np.square(np.abs(spectra)).sum(axis=(0, 1), dtype=np.float64)[band.mask]


def make_equalizing_kernels(relative_blur: Floats) -> list[Kernel]:
    """The kernels to apply to the first frame; those of the second are for `-relative_blur`."""
    variances, axes = np.linalg.eigh(relative_blur)
    variances = variances.clip(0) + _COMMON_BLUR_FRACTION * np.abs(variances)
    (xx, xy), (_, yy) = axes * (variances + 1e-3) @ axes.T
    if xx <= yy:
        return _factor_gaussian(xx, xy, yy)
    return [[(x, y, weight) for y, x, weight in taps] for taps in _factor_gaussian(yy, xy, xx)]


def _factor_gaussian(xx: float, xy: float, yy: float) -> list[Kernel]:
    """A horizontal and a sheared vertical pass, for `xx <= yy` (Geusebroek et al. 2003)."""
    slope = xy / yy
    horizontal = [(x, 0, weight) for x, weight in _sample_gaussian(xx - slope * xy)]
    sheared = []
    for y, weight in _sample_gaussian(yy):
        x, fraction = divmod(slope * y, 1)
        sheared += [(int(x), y, weight * (1 - fraction)), (int(x) + 1, y, weight * fraction)]
    # A blur along an axis leaves half of these with almost no weight.
    return [horizontal, [tap for tap in sheared if tap[2] > 1e-4]]


def _sample_gaussian(variance: float) -> list[tuple[int, float]]:
    radius = math.ceil(2.5 * math.sqrt(variance))
    offsets = np.arange(-radius, radius + 1)
    weights = np.exp(-0.5 * offsets**2 / variance)
    return list(zip(offsets.tolist(), (weights / weights.sum()).tolist(), strict=True))


def compute_blur_sigma(relative_blur: Floats) -> float:
    """The largest standard deviation of the blur in any direction, in pixels."""
    return math.sqrt(np.abs(np.linalg.eigvalsh(relative_blur)).max())
