"""Matches and verifies pairs of a database's images, in blocks."""

from collections.abc import Iterator, Mapping

import numpy as np

from .._arguments import Indices
from .._batches import map_batch
from .._matching import Matches, match_batch
from .._progress import progress_bar
from .records import DescriptorFormat, ImagePair, TwoViewGeometry
from .store import Database
from .two_view_geometry import View, estimate_geometry

# COLMAP's default for the ratio test.
_MAX_DISTANCE_RATIO = 0.8
# Pairs are processed in tiles of the pair matrix with this side, which bounds memory use.
_TILE_SIZE = 16


def verify_pairs(
    database: Database,
    pairs: Indices,
    threshold: float,
    seed: int,
    threads: int | None,
    progress: bool,
) -> None:
    """Stores a geometry, empty if there is none, for each pair of image ids that lacks one."""
    cameras, formats = database.read_cameras(), database.read_descriptor_formats()
    camera_ids = dict(database.read_images().values())

    def estimate_pair(problem: tuple[View, View, Matches], threads: int) -> TwoViewGeometry:
        return estimate_geometry(*problem, threshold, seed, threads)

    def verify_block(block: list[ImagePair]) -> None:
        unmatched_pairs = [pair for pair in block if not database.has_pair("matches", pair)]
        new_matches = _match_pairs(database, unmatched_pairs, formats, threads)
        views = {
            image_id: View.create(cameras[camera_ids[image_id]], database.read_points(image_id))
            for image_id in set().union(*block)
        }
        problems = [
            (
                views[pair[0]],
                views[pair[1]],
                new_matches[pair] if pair in new_matches else Matches(database.read_matches(pair)),
            )
            for pair in block
        ]
        geometries = list(map_batch(estimate_pair, problems, "pairs", threads))
        with database.begin_transaction():
            for pair, geometry in zip(block, geometries, strict=True):
                if (matches := new_matches.get(pair)) is not None:
                    # Matches are mutual, so the first index identifies one.
                    is_inlier = np.isin(matches.pairs[:, 0], geometry.inlier_matches[:, 0])
                    database.write_matches(pair, matches.pairs[matches.confident | is_inlier])
                database.write_geometry(pair, geometry)

    completed = 0
    with progress_bar(progress, len(pairs), "matching", "pair") as report_progress:
        for block in _split_into_blocks(pairs):
            if pending := [p for p in block if not database.has_pair("two_view_geometries", p)]:
                verify_block(pending)
            completed += len(block)
            if report_progress:
                report_progress(completed)


def _split_into_blocks(pairs: Indices) -> Iterator[list[ImagePair]]:
    tiles = pairs // _TILE_SIZE
    order = np.lexsort(tiles.T[::-1])
    # Sparse pairs would leave a tile nearly empty, so each block has a fixed pair count.
    for start in range(0, len(order), _TILE_SIZE**2 // 2):
        yield [(a, b) for a, b in pairs[order[start : start + _TILE_SIZE**2 // 2]].tolist()]


def _match_pairs(
    database: Database,
    pairs: list[ImagePair],
    formats: Mapping[int, DescriptorFormat],
    threads: int | None,
) -> dict[ImagePair, Matches]:
    """Mutual nearest neighbors; those that pass the ratio test are `confident`."""
    if not pairs:
        return {}
    image_ids, index_pairs = np.unique(pairs, return_inverse=True)
    pair_matches = match_batch(
        [database.read_descriptors(image_id, formats[image_id]) for image_id in image_ids.tolist()],
        index_pairs.reshape(-1, 2),
        ratio=None,
        metric="l2",
        threads=threads,
    )
    for matches in pair_matches:
        matches.confident = matches.scores > 1 - _MAX_DISTANCE_RATIO
    return dict(zip(pairs, pair_matches, strict=True))
