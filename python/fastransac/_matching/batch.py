"""Matching many pairs of images."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Indices, as_contiguous, as_pairs, as_threads
from .._batches import ExecutorLike, run_on_executor
from .._core import matching as core
from .._progress import progress_bar
from .conversion import DescriptorsLike, convert_to_common_type
from .descriptors import Descriptors
from .matches import Matches
from .search import validate_match_options

# A task is an n × n tile of the image-pair matrix: it receives 2 n images and matches up to n²
# pairs.
_TILES_PER_SIDE = 8
_MAX_TILE_SIDE = 32


def match_batch(
    descriptors: Iterable[DescriptorsLike],
    pairs: ArrayLike,
    *,
    ratio: float | None = 0.9,
    mutual: bool = True,
    metric: str | None = None,
    max_distance: float | None = None,
    threads: int | None = None,
    executor: ExecutorLike | None = None,
    progress: bool = False,
) -> list[Matches]:
    """`match` for many pairs of images, quantizing each image's descriptors once.

    Args:
        descriptors: an `(N, D)` array or `Features` for each image.
        pairs: `(P, 2)` indices into `descriptors`.
        executor: a Dask `Client` or a `concurrent.futures.Executor` to run on. `threads` is then
            for each task, by default one.

    >>> images = [np.eye(3), np.eye(3)[::-1], np.eye(3)[:2]]
    >>> match_batch(images, [(0, 1), (0, 2)])
    [Matches(3 pairs), Matches(2 pairs)]
    """
    images, pairs = list(descriptors), as_pairs("pairs", pairs)
    options = validate_match_options(ratio, mutual, max_distance)
    if pairs.size and pairs.max() >= len(images):
        raise ValueError(f"pairs has index {pairs.max()}, out of range for {len(images)} images")
    used_indices, inverse = np.unique(pairs, return_inverse=True)
    sets, metric = convert_to_common_type(
        {f"descriptors[{i}]": images[i] for i in used_indices.tolist()}, metric
    )
    pairs, threads = inverse.reshape(-1, 2), as_threads(threads)
    counts = np.array([len(rows) for rows in sets], np.int64)[pairs[:, 0]]
    with progress_bar(progress, int(counts.sum()), "matching", "descriptor") as report:
        if executor is None:
            return _match_pairs(sets, pairs, metric, options, threads, report)
        tiles = list(_partition_into_tiles(pairs, len(sets)))
        tasks = (
            partial(
                _match_pairs, *_select_used_images(sets, pairs[tile]), metric, options, threads or 1
            )
            for tile in tiles
        )
        matches_by_pair: dict[int, Matches] = {}
        completed_count = 0
        for tile, results in zip(tiles, run_on_executor(executor, tasks), strict=True):
            matches_by_pair.update(zip(tile, results, strict=True))
            completed_count += int(counts[tile].sum())
            if report:
                report(completed_count)
    return [matches_by_pair[pair_index] for pair_index in range(len(pairs))]


def _match_pairs(
    sets: list[Descriptors],
    pairs: Indices,
    metric: str,
    options: tuple[float, bool, float],
    threads: int | None,
    report: Callable[[int], None] | None = None,
) -> list[Matches]:
    # An array deserialized from a network message may be misaligned.
    sets = [as_contiguous(rows, rows.dtype) for rows in sets]
    results = core.match_batch(sets, metric, pairs.tolist(), options, threads, report)
    return [Matches._from_core(*arrays) for arrays in results]


def _select_used_images(
    images: list[Descriptors], pairs: Indices
) -> tuple[list[Descriptors], Indices]:
    """The images that occur in `pairs`, and `pairs` re-indexed into that list."""
    used_indices, inverse = np.unique(pairs, return_inverse=True)
    return [images[index] for index in used_indices.tolist()], inverse.reshape(-1, 2)


def _partition_into_tiles(pairs: Indices, image_count: int) -> Iterator[list[int]]:
    """Indices into `pairs`, in groups that share their images."""
    side = min(max(image_count // _TILES_PER_SIDE, 1), _MAX_TILE_SIDE)
    order = np.lexsort((np.sort(pairs, axis=1) // side).T[::-1])
    tile: list[int] = []
    images: set[int] = set()
    for pair_index, pair in zip(order.tolist(), pairs[order].tolist(), strict=True):
        images.update(pair)
        if len(images) > 2 * side:
            yield tile
            tile, images = [], set(pair)
        tile.append(pair_index)
    if tile:
        yield tile
