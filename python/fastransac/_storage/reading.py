"""Opening a file: its catalog is read at once, and its arrays on demand."""

import errno
import json
import math
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import retrieval as core
from .arrays import ChecksummedArray, OpenFile
from .layout import (
    ALIGNMENT,
    DTYPES,
    HEADER_BYTES,
    MAX_ANCESTORS,
    ArrayEntry,
    Header,
    align_offset,
    compute_digest,
    count_blocks,
    make_corrupt_file_error,
)
from .system import get_displaced_path

PathLike = str | os.PathLike[str]

_MAX_OPEN_ATTEMPTS = 5
_TRAILER_BYTES = 64


@dataclass(frozen=True)
class FileSnapshot:
    """One committed state of a file, unaffected by later commits."""

    path: str
    header: Header
    kind: str
    metadata: dict[str, Any]
    arrays: dict[str, ChecksummedArray]
    # The revisions that this one descends from, oldest first; None in a file of release 0.1.0.
    ancestors: list[str] | None

    @property
    def revision(self) -> str:
        """Differs between any two states."""
        return self.header.digest[:8].hex()

    @property
    def root_revision(self) -> str | None:
        """The first revision of this state's history; None if `ancestors` may be incomplete."""
        if self.ancestors is None or len(self.ancestors) >= MAX_ANCESTORS:
            return None
        return self.ancestors[0] if self.ancestors else self.revision

    def descends_from(self, revision: str | None) -> bool:
        return revision in (self.ancestors or ())

    def check_kind(self, kind: str) -> None:
        if self.kind != kind:
            raise ValueError(f"{self.path}: the file's kind is {self.kind!r}, not {kind!r}")

    def parse[T](self, parser: Callable[[FileSnapshot], T]) -> T:
        """Calls `parser`, and reports a missing or malformed field as a corrupt file."""
        with _report_as_corrupt(self.path):
            return parser(self)


@contextmanager
def _report_as_corrupt(path: str) -> Iterator[None]:
    try:
        yield
    except (
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
        ValueError,
    ) as error:
        if str(error).startswith(f"{path}: "):
            raise
        raise make_corrupt_file_error(path, f"invalid catalog ({error!r})") from None


def resolve_path(path: PathLike) -> str:
    return os.path.realpath(os.fsdecode(path))


def read_file[T](path: PathLike, kind: str, parser: Callable[[FileSnapshot], T]) -> T:
    """Raises a ValueError for another format or kind, a newer version, truncation or corruption."""

    def read_once() -> T:
        snapshot = read_snapshot(resolve_path(path))
        snapshot.check_kind(kind)
        return snapshot.parse(parser)

    for _ in range(_MAX_OPEN_ATTEMPTS - 1):
        try:
            return read_once()
        except OSError as error:
            # Another NFS client replaced the file meanwhile.
            if error.errno != errno.ESTALE:
                raise
    return read_once()


def _open_for_reading(path: str) -> core.StoredFile:
    # A two-step replacement may be in progress, or may have been killed.
    for candidate in (path, get_displaced_path(path)):
        with suppress(FileNotFoundError):
            return core.StoredFile(candidate)
    return core.StoredFile(path)


def read_snapshot(path: str) -> FileSnapshot:
    handle = _open_for_reading(path)
    # Readers take no lock, so a commit may be rewriting the header: retry until two reads agree.
    data, previous = b"", None
    while data != previous:
        data, previous = handle.read_bytes(0, HEADER_BYTES), data
    header = Header.unpack(path, data)
    # An NFS client may have cached the size from before an append; opening revalidates it.
    if handle.get_size() < header.end and (size := _open_for_reading(path).get_size()) < header.end:
        raise ValueError(f"{path}: the file is truncated: it has {size:,} of {header.end:,} bytes")
    text = handle.read_bytes(header.offset, header.length)
    if compute_digest(text) != header.digest:
        raise make_corrupt_file_error(path, "catalog checksum mismatch")
    file = OpenFile(path, handle, header.end, text[-_TRAILER_BYTES:])
    with _report_as_corrupt(path):
        catalog = json.loads(text)
        arrays = {name: _open_array(file, fields) for name, fields in catalog["arrays"].items()}
        ancestors = list(catalog["ancestors"]) if "ancestors" in catalog else None
        return FileSnapshot(path, header, catalog["kind"], catalog["metadata"], arrays, ancestors)


def _open_array(file: OpenFile, fields: dict[str, Any]) -> ChecksummedArray:
    entry = ArrayEntry(**{**fields, "shape": tuple(map(operator.index, fields["shape"]))})
    if (
        entry.dtype not in DTYPES
        or entry.offset % ALIGNMENT
        or min((entry.offset, *entry.shape)) < 0
        or entry.offset + (size := math.prod(entry.shape) * np.dtype(entry.dtype).itemsize)
        > file.end
    ):
        raise make_corrupt_file_error(file.path, "invalid dtype, shape or offset in the catalog")
    table_bytes = 4 * count_blocks(size)
    checksums = file.core.read_bytes(align_offset(entry.offset + size), table_bytes)
    if len(checksums) != table_bytes or compute_digest(checksums).hex() != entry.digest:
        raise make_corrupt_file_error(file.path, "digest mismatch in an array's checksum table")
    return ChecksummedArray.from_file(file, entry, np.frombuffer(checksums, "<u4"))
