"""Exports a package's names without importing their modules, so that a program loads what it uses.

A package whose `__init__` imports nothing is also safe to import from several threads: no thread
holds the package's import lock while it waits for that of a submodule.
"""

import sys
from collections.abc import Callable
from importlib import import_module


def export_lazily(
    package: str, **names_by_module: list[str]
) -> tuple[Callable[[str], object], list[str]]:
    """The `__getattr__` and `__all__` of `package`. Each keyword names one of its modules."""
    modules = {name: module for module, names in names_by_module.items() for name in names}

    def import_attribute(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(f"{package}.{modules[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value

    return import_attribute, sorted(modules)
