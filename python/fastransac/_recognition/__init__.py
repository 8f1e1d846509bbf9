"""The recognition interface."""

from typing import TYPE_CHECKING

from .._lazy_imports import export_lazily

if TYPE_CHECKING:
    from .detection import Detection as Detection
    from .expansion import expand_matches as expand_matches
    from .recognizer import Recognizer as Recognizer
    from .topology import topological_filter as topological_filter
else:
    __getattr__, __all__ = export_lazily(
        __name__,
        detection=["Detection"],
        expansion=["expand_matches"],
        recognizer=["Recognizer"],
        topology=["topological_filter"],
    )
