"""Atomic saving: after any failure the file holds either its old state or its new one."""

import errno
import json
import os
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import FileIO
from typing import Any

import numpy as np

from .._arguments import as_flag
from .._core import retrieval as core
from . import system
from .arrays import ChecksummedArray
from .layout import HEADER_BYTES, MAX_ANCESTORS, ArrayEntry, Header, align_offset, compute_digest
from .locking import WriteLock
from .reading import FileSnapshot, PathLike, read_snapshot, resolve_path

# Ctrl-C is seen between writes.
_WRITE_BYTES = 1 << 24

type NamedArrays = Iterable[tuple[str, ChecksummedArray]]


@contextmanager
def open_writer(path: PathLike, kind: str, overwrite: bool | None = None) -> Iterator[Writer]:
    """Blocks to acquire the file's write lock.

    Raises:
        FileExistsError: the file exists and `overwrite` is False; or `overwrite` is None, and the
            file is neither empty nor a readable file of `kind`.
    """
    overwrite = None if overwrite is None else as_flag("overwrite", overwrite)
    lock = WriteLock(resolve_path(path))
    try:
        with lock:
            yield Writer(lock, kind, overwrite)
    except OSError as error:
        if error.errno and error.filename in (None, lock.temporary_path):
            raise OSError(error.errno, error.strerror, lock.path) from None
        raise


class Writer:
    """Commits one new state of a locked file.

    Attributes:
        current: the file's state; None if it is missing, empty, or a foreign file to overwrite.
        modified_at: the file's modification time in nanoseconds; 0 if it is missing.
    """

    def __init__(self, lock: WriteLock, kind: str, overwrite: bool | None) -> None:
        self.path, self.overwrite = lock.path, overwrite
        self._lock, self._kind = lock, kind
        self._new_header: Header | None = None
        self.current: FileSnapshot | None = None
        self.modified_at = 0
        if lock.file is None:
            return
        if overwrite is False:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), self.path)
        status = os.fstat(lock.file.fileno())
        self.modified_at = status.st_mtime_ns
        try:
            snapshot = read_snapshot(self.path)
            snapshot.check_kind(kind)
            self.current = snapshot
        except ValueError as error:
            if status.st_size and not overwrite:
                cause = str(error).removeprefix(f"{self.path}: ")
                message = f"{cause}; pass overwrite=True to replace it"
                raise FileExistsError(errno.EEXIST, message, self.path) from None

    def commit(
        self,
        metadata: Mapping[str, Any],
        arrays: NamedArrays,
        *,
        is_descendant: bool = False,
        is_superset: bool = False,
        on_commit: Callable[[FileSnapshot], None] = lambda _: None,
    ) -> None:
        """Makes `metadata` and `arrays` the file's state.

        Args:
            arrays: consumed one at a time if the file is rewritten, which bounds the memory.
            is_descendant: the new state includes the changes that led to `current`, so other
                writers may merge theirs into it.
            is_superset: it also has all the data of `current`, which may then stay in the file.
            on_commit: gets the new state once it is visible, even if an exception follows.
        """
        parent = self.current if is_descendant else None
        ancestors = [*(parent.ancestors or ()), parent.revision] if parent else []
        catalog = {
            "kind": self._kind,
            "metadata": metadata,
            "ancestors": ancestors[-MAX_ANCESTORS:],
        }
        try:
            if parent and is_superset:
                self._append_or_rewrite(parent, catalog, list(arrays))
            else:
                self._rewrite(catalog, arrays)
        except BaseException:
            with suppress(OSError, ValueError):
                on_commit(self._read_committed())
            raise
        on_commit(self._read_committed())

    def _read_committed(self) -> FileSnapshot:
        snapshot = read_snapshot(self.path)
        if snapshot.header != self._new_header:
            raise self._make_replaced_error()
        return snapshot

    def _check_not_replaced(self) -> None:
        """The lock does not stop other programs."""
        file = self._lock.file
        if not (system.is_file_at(file, self.path) if file else not os.path.lexists(self.path)):
            raise self._make_replaced_error()

    def _make_replaced_error(self) -> ValueError:
        return ValueError(f"{self.path}: another program replaced the file during the save")

    def _append_or_rewrite(
        self,
        parent: FileSnapshot,
        catalog: dict[str, Any],
        arrays: list[tuple[str, ChecksummedArray]],
    ) -> None:
        file, entries = self._lock.file, {array.entry for array in parent.arrays.values()}
        assert file is not None
        reused_bytes = sum(array.nbytes for _, array in arrays if array.entry in entries)
        if (
            2 * reused_bytes > parent.header.end
            # An append would change every hard link.
            and os.fstat(file.fileno()).st_nlink == 1
            # Release 0.1.0 left removed data in the file.
            and parent.ancestors is not None
        ):
            self._check_not_replaced()
            self._write_state(file, parent.header.end, catalog, arrays, entries)
            _set_modification_time(self.path)
        else:
            self._rewrite(catalog, arrays)

    def _rewrite(self, catalog: dict[str, Any], arrays: NamedArrays) -> None:
        original, temporary_path = self._lock.file, self._lock.temporary_path
        temporary = self._lock.create_temporary()
        if original:
            _copy_permissions(original, temporary)
        self._write_state(temporary, HEADER_BYTES, catalog, arrays, ())
        _set_modification_time(temporary_path)
        self._check_not_replaced()
        system.replace_file(temporary_path, self.path)
        system.sync_rename(temporary, self.path)

    def _write_state(
        self,
        file: FileIO,
        end: int,
        catalog: dict[str, Any],
        arrays: NamedArrays,
        existing_entries: Collection[ArrayEntry | None],
    ) -> None:
        """Appends after the committed offset `end`, then commits with one write of the header."""
        try:
            # Discards what a killed append left.
            file.truncate(end)
            file.seek(end)
            entries = {}
            for name, array in arrays:
                if array.entry is None or array.entry not in existing_entries:
                    array.entry = entry = _write_array(file, array)
                else:
                    entry = array.entry
                entries[name] = entry._asdict()
            text = json.dumps({**catalog, "arrays": entries}, separators=(",", ":")).encode()
            header = Header(_write_aligned(file, text), len(text), compute_digest(text))
            system.sync_file(file.fileno())
        except BaseException:
            with suppress(OSError):
                file.truncate(end)
            raise
        self._new_header = header
        file.seek(0)
        _write_aligned(file, header.pack())
        system.sync_file(file.fileno())


def _copy_permissions(source: FileIO, target: FileIO) -> None:
    status = os.fstat(source.fileno())
    if sys.platform != "win32":
        # Only root may set the owner, but any member may set the group.
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.fchown(target.fileno(), owner, group)
    mode = stat.S_IMODE(status.st_mode)
    # A file system without permissions may refuse `fchmod`, and gives all files one mode.
    if mode != stat.S_IMODE(os.fstat(target.fileno()).st_mode):
        os.fchmod(target.fileno(), mode)


def _set_modification_time(path: str) -> None:
    """The kernel's timestamp lags `time_ns`, which `SaveHistory` compares it with."""
    now = time.time_ns()
    with suppress(OSError):
        os.utime(path, ns=(now, now))


def _write_array(file: FileIO, stored: ChecksummedArray) -> ArrayEntry:
    array = stored.array
    data = array.reshape(-1).view(np.uint8)
    checksums = core.compute_block_checksums(data).tobytes()
    offset = _write_aligned(file, data.data)
    _write_aligned(file, checksums)
    return ArrayEntry(array.dtype.str, array.shape, offset, compute_digest(checksums).hex())


def _write_aligned(file: FileIO, data: bytes | memoryview) -> int:
    """Returns where `data` starts."""
    offset = align_offset(file.tell())
    for part in (bytes(offset - file.tell()), data):
        remaining = memoryview(part)
        while remaining:
            remaining = remaining[file.write(remaining[:_WRITE_BYTES]) :]
    return offset
