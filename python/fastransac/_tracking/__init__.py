"""Sparse optical flow and template matching."""

from typing import TYPE_CHECKING

from .._lazy_imports import export_lazily

if TYPE_CHECKING:
    from .pair import track as track
    from .sequence import Tracker as Tracker
    from .template import match_template as match_template
    from .template_search import TemplateMatch as TemplateMatch
    from .template_search import find_template as find_template
    from .tracks import Tracks as Tracks
else:
    __getattr__, __all__ = export_lazily(
        __name__,
        pair=["track"],
        sequence=["Tracker"],
        template=["match_template"],
        template_search=["TemplateMatch", "find_template"],
        tracks=["Tracks"],
    )
