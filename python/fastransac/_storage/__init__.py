"""The file format of every saved object: named arrays and JSON metadata. See docs/file-format.md.

An object is saved as a kind, metadata and `ChecksummedArray`s. An array that is already in the file
need not be written again. `SaveHistory` detects changes by another writer.

>>> import numpy as np
>>> with open_writer("thing.bin", "thing") as writer:
...     writer.commit({"color": "red"}, [("sizes", ChecksummedArray(np.arange(3)))])
>>> read_file("thing.bin", "thing", lambda saved: (saved.metadata, saved.arrays["sizes"].array))
({'color': 'red'}, array([0, 1, 2]))
"""

from .arrays import ChecksummedArray, add_prefix, select_prefix
from .history import FileState, SaveHistory, make_conflict_error
from .reading import FileSnapshot, PathLike, read_file
from .writing import NamedArrays, open_writer

__all__ = [
    "ChecksummedArray",
    "FileSnapshot",
    "FileState",
    "NamedArrays",
    "PathLike",
    "SaveHistory",
    "add_prefix",
    "make_conflict_error",
    "open_writer",
    "read_file",
    "select_prefix",
]
