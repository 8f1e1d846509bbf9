"""Index a directory of images for search, adding only those that are new or modified.

examples:
  fastransac index photos/
  fastransac index photos/ --prune
  fastransac index more-photos/ --index photos/fastransac.index
"""

import argparse
import os
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..._arguments import as_integer, as_seed, as_threads
from ..._batches import map_batch
from ..._directories import walk_image_files
from ..._features.extraction import METHODS, as_max_side
from ..._matching import Features
from ..._progress import progress_bar
from ..._retrieval import Index, Vocabulary
from ..._retrieval.index import FILE_STAMPS_KEY
from .. import image_index
from ..image_index import quote_unprintable
from ..options import add_max_side_option
from ..result import CommandResult

# The index is saved after this many images, so that an interruption loses little work.
_CHECKPOINT_INTERVAL = 500
# Saving a replaced image rewrites the whole file, so a run does that at most this many times.
_MAX_REWRITES = 20


class SkippedFiles(dict[str, str]):
    """The message of each file that was not read, by its path."""

    def report(self, path: Path, message: str) -> None:
        self[os.fspath(path)] = message
        print(f"fastransac: skipped {quote_unprintable(message)}", file=sys.stderr)


@dataclass(frozen=True)
class IndexUpdate:
    index: Index | None  # None if no image has features to train a vocabulary on.
    index_path: Path
    paths: dict[str, Path]  # The directory's images, by their names in the index.
    added_count: int
    removed_count: int


def add_location_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIRECTORY", help="searched recursively")
    parser.add_argument(
        "--index",
        "-o",
        type=Path,
        metavar="FILE",
        help=f"(default: DIRECTORY/{image_index.DEFAULT_FILE_NAME})",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_location_arguments(parser)
    parser.add_argument("--prune", action="store_true", help="remove images deleted from DIRECTORY")
    group = parser.add_argument_group("for a new index")
    group.add_argument("--method", choices=METHODS, help="(default: sift)")
    group.add_argument("--max-features", type=int, help=f"(default: {image_index.MAX_FEATURES})")
    add_max_side_option(group)
    group.add_argument(
        "--vocabulary",
        type=Path,
        metavar="FILE",
        help="a saved Vocabulary, or ORB-SLAM's .txt (default: train one on the images)",
    )


def run(arguments: argparse.Namespace) -> CommandResult:
    skipped = SkippedFiles()
    image_paths = list(walk_image_files(arguments.directory, skipped.report))
    update = update_index(arguments, image_paths, skipped)
    index, index_path = update.index, update.index_path
    added_count, removed_count = update.added_count, update.removed_count
    image_count = 0 if index is None else len(index)
    text = (
        f"{quote_unprintable(index_path)}: {image_count} images; "
        f"{added_count} added, {removed_count} removed"
    )
    if not image_count:
        text = f"{quote_unprintable(arguments.directory)}: no readable images with features"
    data = {
        "index": index_path,
        "photos": image_count,
        "added": added_count,
        "removed": removed_count,
    }
    text += f", {len(skipped)} unreadable" * bool(skipped)
    return CommandResult(image_count > 0, text, {**data, "unreadable": skipped})


def update_index(
    arguments: argparse.Namespace, image_paths: list[Path], skipped: SkippedFiles
) -> IndexUpdate:
    """Creates or updates the index file, so that it has the current version of `image_paths`."""
    seed, threads = as_seed(arguments.seed), as_threads(arguments.threads)
    index_path = image_index.resolve_index_path(arguments.index or arguments.directory)
    if not index_path.parent.is_dir():
        raise ValueError(f"{index_path}: there is no directory {index_path.parent}")
    index_exists = index_path.exists() and not _is_empty_file(index_path)
    index, settings = _open_index(arguments, index_path if index_exists else None)
    paths_by_name = {
        image_index.get_image_name(image_path, index_path): image_path for image_path in image_paths
    }
    deleted_names = (
        _find_deleted_images(index, arguments.directory, index_path)
        if arguments.prune and index is not None
        else []
    )
    stamps = {name: _get_file_stamp(image_path) for name, image_path in paths_by_name.items()}
    if index is not None and deleted_names:
        for deleted_name in deleted_names:
            index.remove(deleted_name)
        index.save(index_path)
    new_names = [name for name in paths_by_name if index is None or name not in index]
    modified_names = [] if index is None else _find_modified_images(index, stamps)

    # The first batch trains the vocabulary, so it is sampled evenly from the whole directory.
    training_names = (
        new_names[:: -(-len(new_names) // _CHECKPOINT_INTERVAL) or 1] if index is None else []
    )
    names = list(dict.fromkeys(training_names + new_names + modified_names))
    batches_per_rewrite = len(modified_names) // (_MAX_REWRITES * _CHECKPOINT_INTERVAL) + 1
    unsaved_batch_count = added_count = 0
    pending_features: dict[str, Features] = {}
    results = map_batch(
        partial(_try_extract_features, settings),
        [paths_by_name[name] for name in names],
        "images",
        threads,
    )
    with progress_bar(arguments.progress, len(names), "indexing", "image") as report_progress:
        for completed, (name, features) in enumerate(zip(names, results, strict=True), 1):
            if isinstance(features, Features):
                pending_features[name] = features
            else:
                skipped.report(paths_by_name[name], str(features))
            if report_progress:
                report_progress(completed)
            if completed % _CHECKPOINT_INTERVAL and completed < len(names):
                continue
            if index is None and any(map(len, pending_features.values())):
                index = Index(
                    Vocabulary.train(list(pending_features.values()), seed=seed, threads=threads)
                )
            if index is None:
                continue
            if pending_features:
                _add_or_replace_images(index, pending_features, stamps, threads)
                index.metadata["extract"] = settings
                added_count += len(pending_features)
                pending_features, unsaved_batch_count = {}, unsaved_batch_count + 1
            is_replacing = len(new_names) < completed < len(names)
            if unsaved_batch_count >= (batches_per_rewrite if is_replacing else 1):
                # An index that another run has created meanwhile must not be replaced.
                may_exist = index_exists or _is_empty_file(index_path)
                index.save(index_path, overwrite=None if may_exist else False)
                unsaved_batch_count, index_exists = 0, True

    return IndexUpdate(index, index_path, paths_by_name, added_count, len(deleted_names))


def _add_or_replace_images(
    index: Index, features: dict[str, Features], stamps: dict[str, str], threads: int | None
) -> None:
    """An old entry is removed only here, so that one save both removes and replaces it."""
    for name in features:
        if name in index:
            index.remove(name)
    index.add_batch(features, threads=threads)
    index.metadata.setdefault(FILE_STAMPS_KEY, {}).update((name, stamps[name]) for name in features)


def _is_empty_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == 0


def _is_deleted(path: Path) -> bool:
    """Unlike `not path.exists()`, False for a file behind a permission or I/O error."""
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _open_index(
    arguments: argparse.Namespace, index_path: Path | None
) -> tuple[Index | None, image_index.ExtractionSettings]:
    """The index (None if its vocabulary is still to be trained) and its extraction settings."""
    requested = {
        "method": arguments.method,
        "max_features": arguments.max_features,
        "max_side": as_max_side(arguments.max_side),
    }
    requested = {option: value for option, value in requested.items() if value is not None}
    as_integer("--max-features", requested.get("max_features", 1), 1)
    vocabulary = None
    if arguments.vocabulary:
        is_text = arguments.vocabulary.suffix.lower() == ".txt"
        vocabulary = (Vocabulary.from_orb_slam if is_text else Vocabulary.open)(
            arguments.vocabulary
        )
    if index_path is None:
        index = None if vocabulary is None else Index(vocabulary)
        return index, image_index.get_extraction_settings(index) | requested
    index = Index.open(index_path)
    settings = image_index.get_extraction_settings(index)
    if settings | requested != settings or vocabulary not in (None, index.vocabulary):
        raise ValueError(
            f"{index_path} keeps its vocabulary, --max-side, --method {settings['method']} and "
            f"--max-features {settings['max_features']}; to change them, index into a new file"
        )
    return index, settings


def _find_deleted_images(index: Index, directory: Path, index_path: Path) -> list[str | int]:
    image_paths, directory = (
        {name: image_index.get_image_path(name, index_path) for name in index.names},
        directory.resolve(),
    )
    return [
        name
        for name, path in image_paths.items()
        if path.is_relative_to(directory) and _is_deleted(path)
    ]


def _get_file_stamp(image_path: Path) -> str:
    """The file's size and modification time, or "" if it cannot be read."""
    try:
        stat = image_path.stat()
    except OSError:
        return ""
    return f"{stat.st_size} {stat.st_mtime_ns}"


def _find_modified_images(index: Index, stamps: dict[str, str]) -> list[str]:
    stored_stamps = index.metadata.get(FILE_STAMPS_KEY, {})
    return [
        name
        for name, stamp in stamps.items()
        if stored_stamps.get(name, stamp) != stamp and name in index
    ]


def _try_extract_features(
    settings: image_index.ExtractionSettings, image_path: Path, threads: int
) -> Features | Exception:
    try:
        return image_index.extract_features(image_path, settings, threads)
    except (OSError, TypeError, ValueError) as error:
        return error
