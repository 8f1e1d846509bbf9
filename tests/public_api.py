"""Finds the public names by introspection."""

import inspect
import pkgutil

import fastransac as fr
from fastransac.cli import commands

MODULES = ("solvers", "appearance", "shapes", "wireframe", "plot", "opencv", "colmap")


def find_public_objects():
    """Every function, class and method, by its name below `fastransac`."""
    modules = {"": fr} | {f"{name}.": getattr(fr, name) for name in MODULES}
    objects = {
        prefix + name: getattr(module, name)
        for prefix, module in modules.items()
        for name in getattr(module, "__all__", dir(module))
        if not name.startswith("_")
    }
    objects = {name: value for name, value in objects.items() if _is_package_callable(value)}
    for name, owner in list(objects.items()):
        if inspect.isclass(owner):
            members = inspect.getmembers(owner, inspect.isroutine)
            objects |= {
                f"{name}.{m}": value
                for m, value in members
                if m[0] != "_" and _is_package_callable(value)
            }
    return objects


def find_command_names():
    return [f"fastransac {module.name}" for module in pkgutil.iter_modules(commands.__path__)]


def _is_package_callable(value):
    return callable(value) and (getattr(value, "__module__", None) or "").startswith("fastransac")
