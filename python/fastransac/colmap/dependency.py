"""Imports pycolmap, which provides the camera models and reads EXIF data and masks."""

from functools import cache
from typing import Any

from .._extras import import_optional

_MIN_VERSION = (4, 2)


@cache
def import_pycolmap() -> Any:
    """The module, or an ImportError if it is missing or older than `_MIN_VERSION`."""
    pycolmap = import_optional("pycolmap")
    if tuple(map(int, pycolmap.__version__.split(".")[:2])) < _MIN_VERSION:
        requirement = "pycolmap>={}.{}".format(*_MIN_VERSION)
        raise ImportError(
            f"this needs {requirement}, not {pycolmap.__version__}; "
            f'install it with: pip install "{requirement}"'
        )
    return pycolmap
