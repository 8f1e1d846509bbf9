"""A valid call of every public function, at any size. Benchmarks time them; tests mutate them."""

from . import adapters, commands, geometry, images, recognition, rigs, search  # noqa: F401
from .case import CASES, limit_threads, temporary_working_directory

__all__ = ["CASES", "limit_threads", "temporary_working_directory"]
