"""The type and pose of polyhedral objects, from their edges in one image."""

from ._locate import Located, line_segments, locate
from ._model import Model
from ._obj import read_obj

__all__ = ["Located", "Model", "line_segments", "locate", "read_obj"]
