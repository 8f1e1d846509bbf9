"""The header, catalog entries and constants of the file format."""

import hashlib
import struct
import zlib
from typing import NamedTuple

from .._core import retrieval as core

MAGIC = b"\x89FRANSAC"
VERSION = 1
ALIGNMENT = 64
HEADER_BYTES = 64
# A writer that is more saves behind than this gets an error instead of a merge.
MAX_ANCESTORS = 1000
DTYPES = ("|b1", "|u1", "|i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f2", "<f4", "<f8")

# The header without its last four bytes, which are the CRC-32 of these fields.
_HEADER = struct.Struct("<8sI4xQQ16s12x")


class Header(NamedTuple):
    """The location and digest of the current catalog, which ends the committed part of the file."""

    offset: int
    length: int
    digest: bytes

    @property
    def end(self) -> int:
        return self.offset + self.length

    def pack(self) -> bytes:
        fields = _HEADER.pack(MAGIC, VERSION, *self)
        return fields + zlib.crc32(fields).to_bytes(4, "little")

    @classmethod
    def unpack(cls, path: str, data: bytes) -> Header:
        if not data:
            raise ValueError(f"{path}: the file is empty: truncated, or not a fastransac file")
        if data[: len(MAGIC)] != MAGIC[: len(data)]:
            raise ValueError(f"{path}: not a fastransac file")
        if len(data) < HEADER_BYTES:
            raise ValueError(f"{path}: the file is truncated, within its header")
        if zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
            raise make_corrupt_file_error(path, "header checksum mismatch")
        _, version, *fields = _HEADER.unpack(data[:-4])
        if version > VERSION:
            raise ValueError(
                f"{path}: the file has format {version}, newer than the {VERSION} that this "
                "release reads; upgrade fastransac"
            )
        return cls(*fields)


class ArrayEntry(NamedTuple):
    """An array in a file. Its blocks' checksums follow it, and `digest` is theirs."""

    dtype: str
    shape: tuple[int, ...]
    offset: int
    digest: str


def compute_digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def align_offset(offset: int) -> int:
    return offset + -offset % ALIGNMENT


def count_blocks(size: int) -> int:
    return -(-size // core.BLOCK_BYTES)


def make_corrupt_file_error(path: str, cause: str) -> ValueError:
    return ValueError(f"{path}: corrupt file: {cause}")
