"""The matching interface."""

from typing import TYPE_CHECKING

from .._lazy_imports import export_lazily

if TYPE_CHECKING:
    from .batch import match_batch as match_batch
    from .features import Features as Features
    from .guided import match_guided as match_guided
    from .matches import Matches as Matches
    from .scores import match_scores as match_scores
    from .search import match as match
    from .search import nearest as nearest
else:
    __getattr__, __all__ = export_lazily(
        __name__,
        batch=["match_batch"],
        features=["Features"],
        guided=["match_guided"],
        matches=["Matches"],
        scores=["match_scores"],
        search=["match", "nearest"],
    )
