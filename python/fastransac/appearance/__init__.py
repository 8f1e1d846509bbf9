"""Recognition by overall appearance, for objects that have too little texture for features."""

from ._eigenspace import Eigenspace, Identity
from ._manifolds import Manifolds, Recognition

__all__ = ["Eigenspace", "Identity", "Manifolds", "Recognition"]
