"""Mutual exclusion between the writers of one path, whether or not the file exists yet."""

import errno
import os
import stat
from contextlib import suppress
from io import FileIO

from . import system


class WriteLock:
    """A context manager that blocks until no other writer has `path`.

    It locks the file, or, if there is none, the temporary file that will become it. A temporary
    file is always locked by its writer, so an unlocked one is left from a kill, and is deleted.

    Attributes:
        file: the file at `path`, or None.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.temporary_path = system.get_sibling_path(path, "saving")
        self.file: FileIO | None = None
        self._temporary: FileIO | None = None

    def __enter__(self) -> WriteLock:
        try:
            while not self._try_lock():
                self.__exit__()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _try_lock(self) -> bool:
        try:
            mode = os.stat(self.path).st_mode
        except FileNotFoundError:
            self.create_temporary()
            system.recover_displaced_file(self.path)
            # `stat` may answer from an NFS client's cache; `open` asks the server.
            with suppress(FileNotFoundError), system.open_for_update(self.path):
                return False
            return True
        if not stat.S_ISREG(mode):
            raise ValueError(f"{self.path}: cannot save over a directory or a device")
        self.file = _open_locked(self.path)
        if self.file is None:
            return False
        system.recover_displaced_file(self.path)
        self._delete_abandoned_temporary()
        return True

    def create_temporary(self) -> FileIO:
        """The locked file at `temporary_path`. It is deleted on exit, unless it was renamed."""
        while self._temporary is None:
            try:
                self._temporary = _open_locked(self.temporary_path, create=True)
            except FileExistsError:
                self._delete_abandoned_temporary()
        return self._temporary

    def _delete_abandoned_temporary(self) -> None:
        if os.path.islink(self.temporary_path):
            os.unlink(self.temporary_path)
        elif file := _open_locked(self.temporary_path):
            try:
                os.unlink(self.temporary_path)
            finally:
                _close_locked(file)

    def __exit__(self, *_: object) -> None:
        file, temporary, self.file, self._temporary = self.file, self._temporary, None, None
        try:
            with suppress(OSError):
                if temporary and system.is_file_at(temporary, self.temporary_path):
                    os.unlink(self.temporary_path)
        finally:
            for locked in filter(None, (temporary, file)):
                _close_locked(locked)


def _open_locked(path: str, *, create: bool = False) -> FileIO | None:
    """None if the file is missing, or if the previous lock holder renamed or replaced it."""
    file, is_current = None, False
    try:
        file = system.open_for_update(path, create=create)
        system.set_lock(file, True)
        is_current = system.is_file_at(file, path)
    except OSError as error:
        if error.errno != errno.ESTALE and (create or error.errno != errno.ENOENT):
            raise
    finally:
        if file and not is_current:
            _close_locked(file)
    return file if is_current else None


def _close_locked(file: FileIO) -> None:
    # Closing is not enough: a forked child shares the lock.
    with file, suppress(OSError):
        system.set_lock(file, False)
