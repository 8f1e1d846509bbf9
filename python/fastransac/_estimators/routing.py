"""Sends an estimator's problem to the search that its options ask for."""

from collections.abc import Callable, Mapping
from typing import Any

from .._arguments import as_flag
from .engine import Problem, estimate_model
from .registration import register_point_sets
from .result import Fit

# The estimators that pass one model's `Problem` to `route_problem`.
SINGLE_MODEL_ESTIMATORS: list[Callable[..., Fit]] = []
# The private option by which `fit_instances` and `fit_batch` receive a checked problem.
SEARCH_OPTION = "_search"


def register_estimator[**P](estimator: Callable[P, Fit]) -> Callable[P, Fit]:
    SINGLE_MODEL_ESTIMATORS.append(estimator)
    return estimator


def route_problem(problem: Problem, options: Mapping[str, Any], covariance: bool = False) -> Fit:
    if SEARCH_OPTION in options:
        other_options = dict(options)
        return other_options.pop(SEARCH_OPTION)(problem, other_options)
    search = register_point_sets if isinstance(options.get("matches"), str) else estimate_model
    return search(problem, options, as_flag("covariance", covariance))
