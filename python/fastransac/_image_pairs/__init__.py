"""From two images to their verified geometry."""

from typing import TYPE_CHECKING

from .._lazy_imports import export_lazily

if TYPE_CHECKING:
    from .pipeline import match_images as match_images
    from .result import ImageMatches as ImageMatches
else:
    __getattr__, __all__ = export_lazily(
        __name__, pipeline=["match_images"], result=["ImageMatches"]
    )
