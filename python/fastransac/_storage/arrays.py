"""Immutable arrays, in memory or read from a file on demand."""

import errno
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import as_contiguous
from .._core import retrieval as core
from .layout import DTYPES, ArrayEntry


@dataclass(frozen=True, eq=False)
class OpenFile:
    """A file that arrays are read from, and the last bytes of the catalog that lists them."""

    path: str
    core: core.StoredFile
    end: int
    trailer: bytes

    def check_intact(self) -> None:
        """Raises if another program has truncated, overwritten or, on NFS, deleted the file."""
        try:
            trailer = self.core.read_bytes(self.end - len(self.trailer), len(self.trailer))
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            message = "another NFS client replaced or deleted the file; open it again"
            raise OSError(errno.ESTALE, message, self.path) from None
        if trailer != self.trailer:
            raise ValueError(
                f"{self.path}: the file was truncated or overwritten after it was opened; "
                "open it again"
            )


class ChecksummedArray:
    """Takes ownership of `array`. The core reads it without a copy, so it must not be modified.

    Attributes:
        core: the same array for the core, which verifies each block that it reads from a file.
        entry: where the array was last read from or written to, or None.
        file: the file that it is read from on demand; None if it is in memory.
    """

    file: OpenFile | None = None

    def __init__(
        self, array: NDArray[Any], entry: ArrayEntry | None = None, path: str = ""
    ) -> None:
        if array.dtype.str not in DTYPES:
            raise TypeError(f"an array of dtype {array.dtype} cannot be stored")
        self._array = as_contiguous(array, array.dtype).view()
        self._array.flags.writeable = False
        self.core = core.ChecksummedArray(self._array.reshape(-1).view(np.uint8), path)
        self.entry, self.dtype, self.shape = entry, array.dtype, array.shape

    @classmethod
    def from_file(
        cls, file: OpenFile, entry: ArrayEntry, checksums: NDArray[np.uint32]
    ) -> ChecksummedArray:
        stored = cls.__new__(cls)
        stored.file, stored.entry = file, entry
        stored.dtype, stored.shape = np.dtype(entry.dtype), entry.shape
        stored.core = file.core.open_array(entry.offset, stored.nbytes, checksums)
        return stored

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def array(self) -> NDArray[Any]:
        """The whole array. That of a file is read and verified on each access."""
        if self.file is None:
            return self._array
        array = np.empty(self.shape, self.dtype)
        self.core.copy_to(array.reshape(-1).view(np.uint8))
        return array

    def load(self) -> ChecksummedArray:
        """The same array in memory, independent of its file."""
        if self.file is None:
            return self
        return ChecksummedArray(self.array, self.entry, self.file.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return ChecksummedArray, (self.array, self.entry)

    def __deepcopy__(self, _: object) -> ChecksummedArray:
        return self


def add_prefix(prefix: str, arrays: Mapping[str, ChecksummedArray]) -> dict[str, ChecksummedArray]:
    """`arrays` with each key changed to `prefix/key`."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def select_prefix(
    prefix: str, arrays: Mapping[str, ChecksummedArray]
) -> dict[str, ChecksummedArray]:
    """The arrays whose keys start with `prefix/`, with that prefix removed."""
    start = f"{prefix}/"
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
