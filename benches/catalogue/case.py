"""The description of a call, and the registry of cases."""

import inspect
from collections.abc import Callable
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import NamedTuple


class Sizes(NamedTuple):
    """A small and a typical input size. `typical` is None for a call of fixed size."""

    unit: str
    small: int
    typical: int | None = None


@dataclass(frozen=True)
class Call:
    """A function with valid arguments.

    function: what is called.
    setup: runs before each call, and returns the object whose method `function` names or, if
        `function` is None, the function itself.
    arguments: by name, in the order of the signature.
    optional: valid values of further array arguments, which are not timed.
    peer: the equivalent call in the peer library.
    """

    function: Callable | str | None
    arguments: dict
    peer: Callable | None = None
    optional: dict = field(default_factory=dict)
    setup: Callable | None = None

    def get_function(self):
        if self.setup is None:
            return self.function
        return getattr(self.setup(), self.function) if self.function else self.setup()

    def bind(self, **overrides):
        """The function with all arguments bound. Those under "*" are positional."""
        arguments = self.arguments | overrides
        return partial(self.get_function(), *arguments.pop("*", ()), **arguments)


def limit_threads(call, threads):
    """Binds `threads` in `call`, if it takes that argument."""
    parameters = inspect.signature(call).parameters
    return partial(call, threads=threads) if {"threads", "options"} & set(parameters) else call


@dataclass(frozen=True)
class Case:
    sizes: Sizes
    peer: str
    build: Callable[[int], Call]

    def build_small(self):
        return self.build(self.sizes.small)


# By public name; a variant follows after a space. Cases may write files in the working directory.
CASES: dict[str, Case] = {}


def case(name, sizes, peer="", /, **bound):
    """Registers a function from a size, and `bound`, to a `Call`."""

    def register(build):
        CASES[name] = Case(sizes, peer, partial(build, **bound))
        return build

    return register


@contextmanager
def temporary_working_directory():
    with TemporaryDirectory() as directory, chdir(directory):
        yield


class LazyModule:
    """A peer's module, imported on first use because the tests may not have it."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        value = getattr(import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


cv2, faiss, open3d, poselib, pycolmap = map(
    LazyModule, ("cv2", "faiss", "open3d", "poselib", "pycolmap")
)
measure, decomposition = LazyModule("skimage.measure"), LazyModule("sklearn.decomposition")
