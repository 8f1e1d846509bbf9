"""The argument `gravity`: a known vertical direction, for a pose."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import as_matrix
from .._core import estimators as core
from .engine import Problem
from .routing import SEARCH_OPTION


def add_gravity(problem: Problem, gravity: ArrayLike | None, options: Mapping[str, Any]) -> Problem:
    """`problem` of an essential matrix or an absolute pose, with the vertical if one is given."""
    if gravity is None:
        return problem
    if problem.image_size is not None:
        raise TypeError("gravity needs known cameras, not an image_size")
    if SEARCH_OPTION in options:
        raise TypeError("gravity is for one pose, not for fit_instances")
    if isinstance(options.get("matches"), str):
        raise TypeError("gravity needs listed matches, not matches='all'")
    directions = as_matrix("gravity", gravity, (2, 3))
    magnitudes = np.abs(directions).max(axis=1, keepdims=True)
    if not magnitudes.all():
        raise ValueError(f"gravity must be two nonzero directions, not {directions.tolist()}")
    spec = core.make_upright_spec(problem.spec, (directions / magnitudes).tolist())
    return problem._replace(spec=spec)
