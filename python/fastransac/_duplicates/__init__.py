"""Finding the copies of one picture in a collection of files."""

from typing import TYPE_CHECKING

from .._lazy_imports import export_lazily

if TYPE_CHECKING:
    from .search import find_duplicates as find_duplicates
else:
    __getattr__, __all__ = export_lazily(__name__, search=["find_duplicates"])
