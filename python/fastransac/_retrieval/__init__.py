"""The retrieval interface."""

from typing import TYPE_CHECKING

from .._lazy_imports import export_lazily

if TYPE_CHECKING:
    from .clustering import kmeans as kmeans
    from .hit import Hit as Hit
    from .index import Index as Index
    from .vocabulary import Vocabulary as Vocabulary
else:
    __getattr__, __all__ = export_lazily(
        __name__, clustering=["kmeans"], hit=["Hit"], index=["Index"], vocabulary=["Vocabulary"]
    )
