"""Lists the image files in a directory, and reports the files that it skips."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from ._decoding import HEIF_SUFFIXES, RAW_MESSAGE, RAW_SUFFIXES
from ._extras import MissingDecoderError, import_decoder

_IMAGE_SUFFIXES = HEIF_SUFFIXES | frozenset(
    (".avif", ".bmp", ".gif", ".jp2", ".jpe", ".jpeg", ".jfif", ".jpg", ".pbm", ".pgm", ".png",
     ".pnm", ".ppm", ".tif", ".tiff", ".webp")
)  # fmt: skip
# Image formats that are not read from a directory.
_OTHER_IMAGE_SUFFIXES = frozenset(
    (".dcm", ".exr", ".hdr", ".j2k", ".jxl", ".jxr", ".mpo", ".pfm", ".psd", ".qoi", ".tga")
)
_KNOWN_SUFFIXES = _IMAGE_SUFFIXES | _OTHER_IMAGE_SUFFIXES | RAW_SUFFIXES
# The command `index` writes this file into the directory that it reads.
INDEX_FILE_NAME = "fastransac.index"
_MAX_LOGGED_NAMES = 10

type SkipHandler = Callable[[Path, str], object]


class SkippedFileWarning(UserWarning):
    """An image in a directory was not read."""


def _warn_skipped(_path: Path, message: str) -> None:
    warnings.warn(
        f"skipped {message}", SkippedFileWarning, skip_file_prefixes=(os.path.dirname(__file__),)
    )


def list_image_files(
    directory: str | os.PathLike[str], on_error: SkipHandler = _warn_skipped
) -> list[Path]:
    """The non-hidden image files directly in `directory`, in natural order: 2 before 10.

    `on_error` receives the path and "PATH: cause" of each image that cannot be decoded here; by
    default it issues a warning. The other files, such as sidecars, are listed in one log message.
    """
    images, other_names = [], []
    for path in list_entries(Path(directory)):
        is_hidden, has_image_suffix = path.name[0] == ".", path.suffix.lower() in _KNOWN_SUFFIXES
        if path.is_dir() or path.name == INDEX_FILE_NAME or (is_hidden and not has_image_suffix):
            continue
        if is_hidden or not has_image_suffix:
            other_names.append(path.name)
        elif message := _get_skip_message(path):
            on_error(path, message)
        else:
            images.append(path)
    if other_names:
        _log_other_files(directory, other_names)
    return sorted(images, key=lambda path: (make_natural_sort_key(path.stem), path.name))


def walk_image_files(directory: Path, on_error: SkipHandler = _warn_skipped) -> Iterator[Path]:
    """The image files of `directory`, then those of its non-hidden subdirectories, depth first.

    `on_error` is also called for each subdirectory that is not read.
    """
    yield from list_image_files(directory, on_error)
    for entry in list_entries(directory):
        if not entry.is_dir() or entry.name.startswith("."):
            continue
        if entry.is_symlink():
            on_error(entry, f"{entry}: a symbolic link to a directory, which could form a cycle")
            continue
        try:
            yield from walk_image_files(entry, on_error)
        except OSError as error:
            on_error(entry, str(error))


def _get_skip_message(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if not path.is_file():
        return f"{path}: a broken link, or not a regular file"
    if suffix in RAW_SUFFIXES:
        return f"{path}: {RAW_MESSAGE}"
    if suffix in _OTHER_IMAGE_SUFFIXES:
        return f"{path}: {suffix} files are not read from a directory; convert it to PNG or TIFF"
    if suffix in HEIF_SUFFIXES:
        try:
            import_decoder("pillow_heif", str(path), "HEIF")
        except MissingDecoderError as error:
            return str(error)
    return None


def _log_other_files(directory: str | os.PathLike[str], names: list[str]) -> None:
    import logging

    listed = ", ".join(map(repr, names[:_MAX_LOGGED_NAMES]))
    if len(names) > _MAX_LOGGED_NAMES:
        listed += f" and {len(names) - _MAX_LOGGED_NAMES} more"
    logging.getLogger("fastransac").warning(
        "fastransac: skipped in %r, as hidden or without an image suffix: %s",
        os.fspath(directory),
        listed,
    )


def list_entries(directory: Path) -> list[Path]:
    """All entries of `directory`, in natural order."""
    return sorted(
        directory.iterdir(), key=lambda path: (make_natural_sort_key(path.name), path.name)
    )


def make_natural_sort_key(text: str) -> list[str | int]:
    """A sort key that ignores case and compares runs of digits as numbers."""
    parts = re.split(r"(\d+)", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
