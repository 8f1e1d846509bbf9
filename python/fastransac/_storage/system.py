"""The file operations whose guarantees differ between operating systems."""

import errno
import os
import struct
import sys
import time
import zlib
from contextlib import suppress
from io import FileIO

from .._core import retrieval as core

if sys.platform == "win32":
    import _winapi
    import msvcrt
else:
    import fcntl

# Windows and SMB fail reads of a locked range, so the locked byte is far beyond any data.
_LOCKED_BYTE = 1 << 62
_FILE_SHARE_READ_WRITE_DELETE, _CREATE_NEW, _FILE_ATTRIBUTE_NORMAL = 7, 1, 0x80
# What a file system returns for a kind of sync that it does not implement.
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY, errno.EBADF)


def open_for_update(path: str, *, create: bool = False) -> FileIO:
    """Opens an existing file, or creates a new one. It can be renamed or replaced while open."""
    if sys.platform == "win32":
        # Python's own `open` omits FILE_SHARE_DELETE.
        handle = _winapi.CreateFile(
            path,
            _winapi.GENERIC_READ | _winapi.GENERIC_WRITE,
            _FILE_SHARE_READ_WRITE_DELETE,
            _winapi.NULL,
            _CREATE_NEW if create else _winapi.OPEN_EXISTING,
            _FILE_ATTRIBUTE_NORMAL,
            _winapi.NULL,
        )
        return FileIO(msvcrt.open_osfhandle(handle, os.O_NOINHERIT), "r+")
    return FileIO(path, "x+" if create else "r+")


def set_lock(file: FileIO, is_locked: bool) -> None:
    """Acquires or releases an exclusive lock. It belongs to `file`, and ends with the process."""
    if sys.platform == "win32":
        file.seek(_LOCKED_BYTE)
        while is_locked:
            with suppress(PermissionError):
                return msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            time.sleep(0.05)
        msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
    elif sys.platform == "linux":
        # On an SMB mount `flock` would lock the whole file against readers: see flock(2).
        lock_type = fcntl.F_WRLCK if is_locked else fcntl.F_UNLCK
        request = struct.pack("hhqqi0q", lock_type, os.SEEK_SET, _LOCKED_BYTE, 1, 0)
        fcntl.fcntl(file, fcntl.F_OFD_SETLKW, request)
    else:
        fcntl.flock(file, fcntl.LOCK_EX if is_locked else fcntl.LOCK_UN)


def is_file_at(file: FileIO, path: str) -> bool:
    """Whether `path` still names `file`."""
    try:
        # An NFS client answers `stat` from its cache, but revalidates on `open`: see nfs(5).
        with open_for_update(path) as reopened:
            return os.path.sameopenfile(file.fileno(), reopened.fileno())
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ESTALE):
            return False
        raise


def sync_file(descriptor: int) -> None:
    """Returns once the data is on permanent storage."""
    if sys.platform == "darwin":
        # There `fsync` leaves the data in the drive's cache, which may reorder writes.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)


def sync_rename(file: FileIO, path: str) -> None:
    """Makes the renaming of `file` to `path` durable."""
    if sys.platform == "win32":
        # A directory cannot be opened there; flushing the file flushes its metadata.
        return sync_file(file.fileno())
    try:
        descriptor = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            sync_file(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, *_UNSUPPORTED):
            raise


def get_sibling_path(path: str, suffix: str) -> str:
    """The hidden file `.NAME.suffix`. 55 characters keep it within the limit of 255 bytes."""
    directory, name = os.path.split(path)
    tag = f".{zlib.crc32(os.fsencode(name)):08x}" if len(name) > 55 else ""
    return os.path.join(directory, f".{name[:55]}{tag}.{suffix}")


def get_displaced_path(path: str) -> str:
    """Where `replace_file` keeps the old file while `path` does not exist."""
    return get_sibling_path(path, "replaced")


def replace_file(source: str, target: str) -> None:
    """Renames `source` over `target`, even if `target` is open."""
    try:
        core.replace_file(source, target)
    except PermissionError:
        if sys.platform != "win32":
            raise
        # FAT and SMB have no POSIX rename: an open file can be renamed, but not replaced.
        core.replace_file(target, get_displaced_path(target))
        try:
            core.replace_file(source, target)
        finally:
            recover_displaced_file(target)


def recover_displaced_file(path: str) -> None:
    """Completes or rolls back a two-step `replace_file`. The caller must hold the write lock."""
    displaced = get_displaced_path(path)
    if not os.path.exists(displaced):
        return
    if os.path.exists(path):
        # The name of a deleted file stays in use until its last reader closes it.
        unique = get_sibling_path(path, os.urandom(4).hex())
        core.replace_file(displaced, unique)
        os.unlink(unique)
    else:
        core.replace_file(displaced, path)
