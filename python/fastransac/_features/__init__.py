"""Local feature extraction and corner detection."""

from typing import TYPE_CHECKING

from .._lazy_imports import export_lazily

if TYPE_CHECKING:
    from .batch import extract_batch as extract_batch
    from .corners import find_corners as find_corners
    from .extraction import extract as extract
else:
    __getattr__, __all__ = export_lazily(
        __name__, batch=["extract_batch"], corners=["find_corners"], extraction=["extract"]
    )
