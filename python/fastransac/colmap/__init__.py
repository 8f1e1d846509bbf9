"""Features and verified matches in a database that COLMAP's mapper takes. Needs pycolmap."""

from .build import Summary, build_database

__all__ = ["Summary", "build_database"]
