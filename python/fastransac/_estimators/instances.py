"""Several structures in one set of rows."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .._arguments import as_integer
from .._core import estimators as core
from .engine import Problem, make_problem_fit, run_with_progress
from .options import Settings
from .result import Fit
from .routing import SEARCH_OPTION, SINGLE_MODEL_ESTIMATORS

MAX_INSTANCES = 1000


def fit_instances(
    estimator: Callable[..., Fit], *data: Any, max_instances: int = 100, **options: Any
) -> list[Fit]:
    """Finds how many lines, planes, homographies or motions there are, and the rows of each.

    Rows are assigned jointly: each goes to the instance that explains it best, given that
    instance's noise and the labels of the data point's neighbors.

    Args:
        estimator: A built-in estimator of one model, such as `fit_plane` or `fit_fundamental`.
        *data: Its positional arguments.
        max_instances: The most to return, up to 1,000.
        **options: Its keyword arguments, except `initial` and `matches="all"`. `min_inliers` and
            `max_false_alarms` hold for each instance, and `time_limit` for the whole search.

    Returns:
        True `Fit`s with disjoint inliers, largest first. A row that one of them owns has an
        infinite residual in the others. With `matches=`, instances may share a point.

    >>> import numpy as np, fastransac as fr
    >>> points = np.random.default_rng(0).uniform(0, 10, (150, 2))
    >>> points[:80, 0], points[80:130, 1] = 3, 7
    >>> [int(fit.inliers.sum()) for fit in fit_instances(fr.fit_line, points)]
    [80, 50]
    """
    while isinstance(estimator, partial):
        data, options = estimator.args + data, estimator.keywords | options
        estimator = estimator.func
    if not any(estimator is known for known in SINGLE_MODEL_ESTIMATORS):
        name = getattr(estimator, "__name__", estimator)
        raise TypeError(
            f"estimator must be built in and of one model, as fit_line is, not {name!r}"
        )
    max_instances = as_integer("max_instances", max_instances, 1, MAX_INSTANCES)
    if options.get("initial") is not None or options.get("covariance"):
        raise TypeError("fit_instances takes neither initial nor covariance")
    if isinstance(options.get("matches"), str):
        raise ValueError(f"fit_instances needs listed matches, not {options['matches']!r}")
    fits: list[Fit] = []

    def search_instances(problem: Problem, options: Mapping[str, Any]) -> None:
        description, settings = problem.description, Settings(options)
        point_sets = settings.gather_point_sets(description.argument_names, problem.point_sets)
        call = partial(core.estimate_instances, problem.spec, point_sets, settings, max_instances)
        estimates = run_with_progress(description, settings, None, call)
        fits.extend(make_problem_fit(problem, settings, estimate) for estimate in estimates)

    estimator(*data, **options, **{SEARCH_OPTION: search_instances})
    return fits
