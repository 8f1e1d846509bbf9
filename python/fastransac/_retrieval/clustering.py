"""k-means."""

from contextlib import suppress

import numpy as np

from .._arguments import Indices, as_integer, as_seed, as_threads
from .._core import retrieval as core
from .._matching.conversion import DescriptorsLike, get_descriptors
from .._matching.descriptors import Descriptors
from .._progress import progress_bar

# With many more rows than this, all updates but the last are made on a sample.
_ROWS_PER_CLUSTER = 256
_MIN_SAMPLE_SIZE = 10_000


def kmeans(
    descriptors: DescriptorsLike,
    k: int,
    metric: str | None = None,
    *,
    iterations: int = 25,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> tuple[Descriptors, Indices]:
    """Clusters descriptors: greedy k-means++ seeding, then Lloyd's iterations with exact search.

    Args:
        descriptors: `(N, D)`, or `Features`.
        k: the number of clusters. There are fewer only if there are fewer distinct descriptors.
        metric: as for `nearest`. "cosine" gives unit centers, "hamming" each bit's majority.
        iterations: the maximum number of updates of the centers. It stops early at convergence.
            With far more than 256 rows per cluster, all but the last update use a sample.

    Returns:
        The `(k, D)` centers, as packed bits for "hamming" and otherwise floats; and `(N,)` labels,
        each a row's nearest center, or -1 for a row that is not finite. No cluster is empty.

    >>> centers, labels = kmeans([[0.0], [1.0], [10.0], [11.0]], 2)
    >>> centers[labels].ravel()
    array([ 0.5,  0.5, 10.5, 10.5])
    """
    rows, metric = get_descriptors("descriptors", descriptors, metric)
    k, iterations = as_integer("k", k, 1), as_integer("iterations", iterations)
    seed, threads = as_seed(seed), as_threads(threads)
    if metric != "hamming" and rows.dtype == np.uint8:
        rows = rows.astype(np.float32)
    if not len(rows):
        return rows.copy(), np.empty(0, np.int64)
    options = metric, k, iterations, seed, threads, progress
    if metric == "hamming":
        return _cluster_valid_rows(rows, *options)
    if metric == "l2" and rows.dtype == np.float32:
        # All finite rows are valid, and the core rejects others without a further pass over them.
        with suppress(ValueError):
            return _cluster_valid_rows(rows, *options)
    labels, is_valid = np.full(len(rows), -1), find_valid_rows(rows, metric)
    rows = rows if is_valid.all() else rows[is_valid]
    if not len(rows):
        return rows, labels
    centers, labels[is_valid] = _cluster_valid_rows(rows, *options)
    return centers, labels


def _cluster_valid_rows(
    rows: Descriptors,
    metric: str,
    k: int,
    iterations: int,
    seed: int,
    threads: int | None,
    progress: bool,
) -> tuple[Descriptors, Indices]:
    def run_lloyd(
        rows: Descriptors, iterations: int, initial_centers: Descriptors | None
    ) -> tuple[Descriptors, np.ndarray]:
        with progress_bar(progress, len(rows) * (iterations + 1), "clustering", "row") as report:
            options = min(k, len(rows)), iterations, seed
            centers, labels = core.kmeans(rows, metric, options, initial_centers, threads, report)
        return centers.reshape(-1, rows.shape[1]), labels

    initial_centers, sample_size = None, max(_ROWS_PER_CLUSTER * k, _MIN_SAMPLE_SIZE)
    if len(rows) > 1.5 * sample_size and iterations > 1:
        sample = np.sort(np.random.default_rng(seed).choice(len(rows), sample_size, replace=False))
        sample_centers = run_lloyd(rows.take(sample, axis=0), iterations - 1, None)[0]
        # Otherwise the sample lacked distinct rows, which the rest may have.
        if len(sample_centers) == k:
            initial_centers, iterations = sample_centers, 1
    centers, labels = run_lloyd(rows, iterations, initial_centers)
    if metric == "cosine":
        centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    return centers, labels.astype(np.int64)


def find_valid_rows(rows: Descriptors, metric: str) -> np.ndarray:
    """The mask of the float rows whose distances to other rows are finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.einsum("ij,ij->i", rows, rows).astype(np.float64)
        # Single precision is three times as fast, but may overflow or underflow.
        is_extreme = (squares == 0) | (squares == np.inf)
        extreme_rows = rows[is_extreme]
        squares[is_extreme] = np.einsum("ij,ij->i", extreme_rows, extreme_rows, dtype=np.float64)
    return (squares < 1e290) & (squares > (1e-290 if metric == "cosine" else -1))
