"""`find_duplicates`."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from .._arguments import as_flag, as_seed, as_threads
from .._batches import map_batch
from .._decoding import open_image
from .._directories import SkipHandler, _warn_skipped, walk_image_files
from .._features import extract
from .._matching import Features
from .._progress import progress_bar
from .._retrieval import Index, Vocabulary
from .._retrieval.hit import Name
from .grouping import READ_ERRORS, group_indexed_images, hash_file

type PathLike = str | os.PathLike[str]

# Copies have no change of viewpoint, so a few coarse features align them.
_MAX_SIDE = 800
_MIN_FEATURES, _MAX_FEATURES = 150, 1000
_PIXELS_PER_FEATURE = 128
_MIN_LARGE_GROUP = 8
# The further images in a camera's JPEG or HEIC file are previews and depth maps, not pages.
_MULTI_FRAME_FORMATS = ("GIF", "PNG", "TIFF", "WEBP")
# An existing index serves if its images have up to this many features, or more.
MIN_INDEXED_FEATURES = 500
# The vocabulary is trained on the first descriptors: these, and more for a large collection, whose
# posting lists would otherwise be long.
_MIN_TRAINING_ROWS, _MAX_TRAINING_ROWS = 100_000, 1_000_000
_TRAINING_ROWS_PER_IMAGE = 32


def find_duplicates(
    images: PathLike | Iterable[PathLike],
    *,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> list[list[PathLike]]:
    """Groups the image files that are copies of one picture.

    A copy may be cropped, rotated, mirrored, resized, recompressed, recolored, captioned or part
    of a screenshot. Another photograph of the same object is not a copy.

    Args:
        images: A directory, which is searched recursively, or paths. A file that cannot be read is
            skipped with a warning.
        threads: The maximum thread count, as in `FitOptions`. The result does not depend on it.
        progress: Whether to show progress bars.

    Returns:
        The groups of two or more paths, in the order of `images`. Each starts with the image of
        the most pixels. Paths are as given, or `Path` objects for a directory.

    >>> from PIL import Image
    >>> noise = np.random.default_rng(0).integers(0, 256, (2, 30, 40), np.uint8)
    >>> first, second = (Image.fromarray(pixels).resize((320, 240)) for pixels in noise)
    >>> first.save("a.png"), second.save("b.png"), first.rotate(20).reduce(2).save("c.jpg")
    (None, None, None)
    >>> find_duplicates(["c.jpg", "b.png", "a.png"])
    [['a.png', 'c.jpg']]
    """
    seed, threads, progress = as_seed(seed), as_threads(threads), as_flag("progress", progress)
    given_paths = _as_paths(images)
    paths = [Path(path) for path in given_paths]
    groups = group_files(paths, _warn_skipped, seed, threads, progress)
    return [[given_paths[position] for position in group] for group in groups]


def group_files(
    paths: Sequence[Path],
    on_error: SkipHandler,
    seed: int,
    threads: int | None,
    progress: bool,
    indexed: tuple[Index, Sequence[Name]] | None = None,
) -> list[list[int]]:
    """The groups of `find_duplicates`, as positions in `paths`.

    `indexed` is an index of RootSIFT with each path's name in it; by default one is built.
    """
    selected = _select_distinct_files(paths)
    index, names = indexed or (
        _build_index(paths, selected, on_error, seed, threads, progress),
        range(len(paths)),
    )
    positions = {names[position]: position for position in selected}
    paths_by_name = {name: paths[position] for name, position in positions.items()}
    groups = group_indexed_images(index, paths_by_name, on_error, seed, threads, progress)
    position_groups = [[positions[name] for name in group] for group in groups]
    position_groups = [
        part
        for group in _join_large_groups(position_groups, paths, seed, threads)
        for part in _split_by_later_frames(group, paths)
    ]
    return [
        sorted(group, key=lambda position: measure_file(paths[position]), reverse=True)
        for group in sorted(map(sorted, position_groups))
    ]


def _split_by_later_frames(group: list[int], paths: Sequence[Path]) -> list[list[int]]:
    """Only first frames are compared, so a file with more is a copy only of identical files."""
    parts: dict[bytes | None, list[int]] = {}
    for position in group:
        try:
            with open_image(os.fspath(paths[position])) as image:
                has_frames = image.format in _MULTI_FRAME_FORMATS and getattr(
                    image, "is_animated", False
                )
            digest = hash_file(paths[position]) if has_frames else None
        except READ_ERRORS:
            continue
        parts.setdefault(digest, []).append(position)
    return [part for part in parts.values() if len(part) > 1]


def _join_large_groups(
    groups: list[list[int]], paths: Sequence[Path], seed: int, threads: int | None
) -> list[list[int]]:
    """Compares one image of each large group again, in an index of their own.

    A vocabulary that is trained on many copies of a picture has separate words for its versions,
    such as each JPEG quality, which then do not match.
    """
    large = [group for group in groups if len(group) >= _MIN_LARGE_GROUP]
    if len(large) < 2:
        return groups
    # The member of median size is the least likely to be a thumbnail or a collage.
    representatives = [
        sorted((paths[position] for position in group), key=measure_file)[len(group) // 2]
        for group in large
    ]
    for first, *others in group_files(representatives, lambda *_: None, seed, threads, False):
        for other in others:
            large[first].extend(large[other])
            large[other].clear()
    return [group for group in groups if group]


def measure_file(path: Path) -> tuple[int, int]:
    """The image's number of pixels and the file's number of bytes; zeros if it is unreadable."""
    try:
        with open_image(os.fspath(path)) as image:
            return math.prod(image.size), path.stat().st_size
    except READ_ERRORS:
        return 0, 0


def _as_paths(images: PathLike | Iterable[PathLike]) -> list[PathLike]:
    if isinstance(images, str | os.PathLike):
        return list(walk_image_files(Path(images)))
    if not isinstance(images, Iterable) or isinstance(images, bytes):
        raise TypeError(f"images must be a directory or paths, not {type(images).__name__}")
    paths = list(images)
    for position, path in enumerate(paths):
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"images[{position}] must be a path, not {type(path).__name__}")
    if paths and not any(map(os.path.lexists, paths)):
        raise ValueError(f"none of the paths in images exists; the first is {paths[0]!r}")
    return paths


def _select_distinct_files(paths: Sequence[Path]) -> list[int]:
    """One position for each file. A symbolic link is no copy: deleting its target loses both."""
    positions: dict[str, int] = {}
    for position in sorted(range(len(paths)), key=lambda position: paths[position].is_symlink()):
        positions.setdefault(os.path.realpath(paths[position]), position)
    return sorted(positions.values())


def _build_index(
    paths: Sequence[Path],
    positions: Sequence[int],
    on_error: SkipHandler,
    seed: int,
    threads: int | None,
    progress: bool,
) -> Index:
    """An index of the files at `positions`, which are their names."""
    # In random order, so that the first images are a sample of all.
    shuffled: list[int] = np.random.default_rng(seed).permutation(positions).tolist()
    training_rows = min(
        _MIN_TRAINING_ROWS + _TRAINING_ROWS_PER_IMAGE * len(paths), _MAX_TRAINING_ROWS
    )
    index: Index | None = None
    pending: dict[int, Features] = {}
    pending_rows = 0

    def add_pending() -> Index:
        target = index
        if target is None:
            sample = [*pending.values()] if pending_rows else np.eye(128, dtype=np.float32)
            target = Index(Vocabulary.train(sample, seed=seed, threads=threads))
        target.add_batch(pending, threads=threads)
        pending.clear()
        return target

    results = map_batch(_try_extract, [paths[position] for position in shuffled], "images", threads)
    with progress_bar(progress, len(shuffled), "indexing", "image") as report:
        for completed_count, (position, result) in enumerate(
            zip(shuffled, results, strict=True), 1
        ):
            if isinstance(result, Features):
                pending[position] = result
                pending_rows += len(result)
            else:
                on_error(paths[position], str(result))
            if pending_rows >= (training_rows if index is None else _MIN_TRAINING_ROWS):
                index, pending_rows = add_pending(), 0
            if report:
                report(completed_count)
        return add_pending()


def _try_extract(path: Path, threads: int) -> Features | Exception:
    count = measure_file(path)[0] // _PIXELS_PER_FEATURE
    count = min(max(count, _MIN_FEATURES), _MAX_FEATURES)
    try:
        return extract(path, max_features=count, max_side=_MAX_SIDE, threads=threads)
    except READ_ERRORS as error:
        return error
