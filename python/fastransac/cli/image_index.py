"""The on-disk image index that the commands `index`, `search` and `duplicates` share."""

import os
import sys
from pathlib import Path
from typing import Any

from .._directories import INDEX_FILE_NAME
from .._features import extract
from .._matching import Features
from .._retrieval import Index

DEFAULT_FILE_NAME = INDEX_FILE_NAME
MAX_FEATURES = 2000

# The keyword arguments of `extract`.
type ExtractionSettings = dict[str, Any]


def resolve_index_path(path: Path) -> Path:
    """The absolute path of the index file; for a directory, that of the default file in it."""
    return (path / DEFAULT_FILE_NAME if path.is_dir() else path).resolve()


def get_image_name(image_path: Path, index_path: Path) -> str:
    """The path relative to the index's directory if inside it, so that both can be moved."""
    image_path = image_path.parent.resolve() / image_path.name
    return (
        image_path.relative_to(index_path.parent)
        if image_path.is_relative_to(index_path.parent)
        else image_path
    ).as_posix()


def get_image_path(name: str | int, index_path: Path) -> Path:
    return index_path.parent / str(name)


def extract_features(
    image_path: Path, settings: ExtractionSettings, threads: int | None
) -> Features:
    method, max_features = str(settings["method"]), int(settings["max_features"])
    return extract(
        image_path,
        method,
        max_features=max_features,
        max_side=settings["max_side"],
        threads=threads,
    )


def get_extraction_settings(index: Index | None) -> ExtractionSettings:
    """The settings in the index's metadata, or else the defaults for its vocabulary's metric."""
    method = "orb" if index is not None and index.vocabulary.metric == "hamming" else "sift"
    recorded = {} if index is None else index.metadata.get("extract", {})
    # Recorded settings without `max_side` are of images that were extracted at full resolution.
    max_side = sys.maxsize if recorded else None
    return {"method": method, "max_features": MAX_FEATURES, "max_side": max_side, **recorded}


def quote_unprintable(text: str | os.PathLike[str]) -> str:
    """Returns `repr(text)` if `text` has unprintable characters, else `text`."""
    text = os.fspath(text)
    return text if text.isprintable() else repr(text)
