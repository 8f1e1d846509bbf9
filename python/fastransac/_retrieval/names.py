"""The encoding of image names in the core and in files: a one-byte type tag, then UTF-8."""

import numbers
import os
from collections.abc import Iterable

from .hit import Name

NameLike = Name | os.PathLike[str]
Names = NameLike | Iterable[NameLike] | None


def encode_name(name: object, argument: str = "name") -> bytes:
    if isinstance(name, os.PathLike):
        name = os.fspath(name)
    if isinstance(name, str):
        # File names that are not valid text reach Python as lone surrogates.
        return b"s" + name.encode("utf-8", "surrogatepass")
    if isinstance(name, numbers.Integral) and not isinstance(name, bool):
        return b"i%d" % int(name)
    raise TypeError(f"{argument} must be a str, an int or a path, not {type(name).__name__}")


def encode_names(names: Names, argument: str) -> list[bytes]:
    """Accepts one name, an iterable of names, or None."""
    if names is None:
        return []
    label = f"each name in {argument}"
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        return [encode_name(names, label)]
    return [encode_name(name, label) for name in names]


def decode_name(key: bytes) -> Name:
    try:
        return int(key[1:]) if key[:1] == b"i" else key[1:].decode("utf-8", "surrogatepass")
    except ValueError:
        raise ValueError(f"corrupt index: {key!r} is not a valid encoded name") from None
