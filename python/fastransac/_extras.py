"""Optional dependencies."""

from importlib import import_module
from typing import Any

_PIP_REQUIREMENTS = {
    "cv2": "opencv-python",
    "distributed": "'dask[distributed]'",
    "laspy": "'laspy[lazrs]'",
    "pillow_heif": "pillow-heif",
    "skimage": "scikit-image",
}


class MissingDecoderError(ImportError, ValueError):
    """A file's decoder is not installed.

    It is a `ValueError` too, so that a run over many files handles it as one unreadable file.
    """


def import_optional(module: str) -> Any:
    """Imports an optional module, or raises an ImportError with the command that installs it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        requirement = _PIP_REQUIREMENTS.get(package, package)
        raise ImportError(
            f"this needs {package}; install it with: pip install {requirement}"
        ) from None


def import_decoder(module: str, label: str, format_name: str) -> Any:
    """`import_optional` for the decoder of the file `label`; the error names the file."""
    try:
        return import_optional(module)
    except ImportError as error:
        raise MissingDecoderError(f"{label}: the format is {format_name}; {error}") from None
