"""Reads point clouds and other numeric tables from files."""

from typing import TYPE_CHECKING

from .._lazy_imports import export_lazily

if TYPE_CHECKING:
    from .coordinates import read_point_cloud as read_point_cloud
else:
    __getattr__, __all__ = export_lazily(__name__, coordinates=["read_point_cloud"])
