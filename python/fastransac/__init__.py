"""Correspondences between images, and recognition of specific objects."""

import typing as _typing
from importlib import import_module as _import_module

from ._core import __version__ as __version__

if _typing.TYPE_CHECKING:
    from . import appearance as appearance
    from . import colmap as colmap
    from . import opencv as opencv
    from . import plot as plot
    from . import shapes as shapes
    from . import solvers as solvers
    from . import wireframe as wireframe
    from ._duplicates import *  # noqa: F403
    from ._estimators import *  # noqa: F403
    from ._features import *  # noqa: F403
    from ._image_pairs import *  # noqa: F403
    from ._matching import *  # noqa: F403
    from ._point_files import *  # noqa: F403
    from ._recognition import *  # noqa: F403
    from ._retrieval import *  # noqa: F403
    from ._tracking import *  # noqa: F403
    from ._warping import *  # noqa: F403
else:
    _PUBLIC_MODULES = ("appearance", "colmap", "opencv", "plot", "shapes", "solvers", "wireframe")
    # Searched in this order. Only the last imports anything before one of its names is used.
    _PRIVATE_MODULES = (
        "_estimators",
        "_matching",
        "_features",
        "_image_pairs",
        "_tracking",
        "_retrieval",
        "_recognition",
        "_duplicates",
        "_point_files",
        "_warping",
    )

    def _iter_private_modules():
        return (_import_module(f"{__name__}.{name}") for name in _PRIVATE_MODULES)

    def _list_exported_names():
        return sorted(name for module in _iter_private_modules() for name in module.__all__)

    def __getattr__(name):
        """Imports a public name on first use."""
        if name == "__all__":
            return _list_exported_names()
        if name in _PUBLIC_MODULES:
            return _import_module(f"{__name__}.{name}")
        if not name.startswith("_"):
            for module in _iter_private_modules():
                if name in module.__all__:
                    return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *_PUBLIC_MODULES, *_list_exported_names()})
