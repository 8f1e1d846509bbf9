"""Learning a vocabulary: the scaling of floats to bytes, and the signatures' projection."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import Floats
from .._core import retrieval as core
from .._matching.descriptors import Descriptors
from .._subspace_iteration import sketch_rows
from .clustering import find_valid_rows

Scale = tuple[list[float], float]

SIGNATURE_BITS = 64
_SAMPLE_ROWS = 10_000
# A full eigendecomposition cannot be interrupted, and its time is cubic: 0.2 s at this dimension.
_MAX_EXACT_DIMENSION = 1024
# The sum of this many products of two differences of bytes is exact in single precision.
_EXACT_FLOAT32_ROWS = 2**24 // 255**2


def sample_rows(sets: list[Descriptors]) -> Descriptors:
    """Rows taken evenly from all the sets."""
    stride = max(1, sum(map(len, sets)) // _SAMPLE_ROWS)
    starts = np.cumsum([0, *map(len, sets[:-1])])
    return np.concatenate(
        [rows[-start % stride :: stride] for rows, start in zip(sets, starts, strict=True)]
    )


def fit_byte_scale(sets: list[Descriptors], metric: str, threads: int | None) -> Scale:
    """One gain for all dimensions, which preserves distance ratios. Rare extremes are clipped."""
    sample = sample_rows(sets)
    if not (is_valid := find_valid_rows(sample, metric)).all():
        sample = sample[is_valid]
    if not len(sample):
        raise ValueError("descriptors has too few finite rows to train on")
    if metric == "cosine":
        sample = sample.astype(np.float64, copy=False)
        sample /= np.linalg.norm(sample, axis=1, keepdims=True)
    low, high = np.array(core.find_trimmed_range(sample, len(sample) // 1000, threads))
    width = 1.1 * float((high - low).max())
    width = width if width > 1e-290 else 1.0
    return ((low + high - width) / 2).tolist(), 255 / width


def learn_projection(residuals: NDArray[Any], seed: int) -> NDArray[np.int8]:
    """`(D, 64)`: PCA of the residuals, then a random rotation that balances the bits' variances."""
    variances, axes = _compute_principal_axes(residuals, seed)
    variances, axes = variances[-SIGNATURE_BITS:], axes[:, -SIGNATURE_BITS:]
    # Partial whitening (power -1/4), since the low-variance axes are noisier.
    axes = axes * (variances + variances.mean() / 10 + 1) ** -0.25
    return _quantize_to_int8(
        axes @ _sample_orthonormal(SIGNATURE_BITS, SIGNATURE_BITS, seed)[: len(variances)]
    )


def _compute_principal_axes(residuals: NDArray[Any], seed: int) -> tuple[Floats, Floats]:
    """The scatter matrix's leading eigenvalues, ascending, and their eigenvectors as columns."""
    if residuals.shape[1] <= _MAX_EXACT_DIMENSION:
        scatter = np.zeros((residuals.shape[1],) * 2)
        for start in range(0, len(residuals), _EXACT_FLOAT32_ROWS):
            block = residuals[start : start + _EXACT_FLOAT32_ROWS].astype(np.float32)
            scatter += block.T @ block
        return np.linalg.eigh(scatter)
    rows = residuals.astype(np.float64)
    sketch = sketch_rows(rows, float(np.vdot(rows, rows)), SIGNATURE_BITS, seed, progress=False)
    _, singular_values, axes = np.linalg.svd(sketch, full_matrices=False)
    return singular_values[::-1] ** 2, axes[::-1].T


def create_random_projection(dimension: int) -> NDArray[np.int8]:
    """`(dimension, 64)`, for a vocabulary that comes without its training data."""
    return _quantize_to_int8(_sample_orthonormal(dimension, SIGNATURE_BITS, 0))


def _sample_orthonormal(rows: int, columns: int, seed: int) -> NDArray[np.float64]:
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(rows, columns)))[0]


def _quantize_to_int8(projection: NDArray[np.float64]) -> NDArray[np.int8]:
    return np.rint(projection * (127 / np.abs(projection).max())).astype(np.int8)


def compute_residuals(
    sample: Descriptors,
    words: NDArray[Any],
    centers: Descriptors,
    links: NDArray[Any],
    is_binary: bool,
) -> NDArray[np.int16]:
    """The offsets of rows of bytes or bits from the centers of their words."""
    leaves = np.flatnonzero(links[:, 1] == 0)
    rows = np.stack([sample, centers[leaves[words]]])
    rows = (np.unpackbits(rows, axis=2, bitorder="little") if is_binary else rows).astype(np.int16)
    return rows[0] - rows[1]


def as_training_bytes(
    sets: list[Descriptors], metric: str, scale: Scale | None, threads: int | None
) -> Descriptors:
    if scale is not None:
        return core.scale_to_bytes(sets, metric, scale, threads).reshape(-1, sets[0].shape[1])
    return sets[0] if len(sets) == 1 else np.concatenate(sets)
