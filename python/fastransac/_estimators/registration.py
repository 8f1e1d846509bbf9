"""`matches="all"`: correspondence-free registration of two point sets."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from .._core import estimators as core
from .engine import Problem, as_initial_model, make_problem_fit, run_with_progress
from .options import Settings
from .result import Fit

MAX_POINTS_PER_SET = 50_000


def register_point_sets(problem: Problem, options: Mapping[str, Any], covariance: bool) -> Fit:
    description, settings = problem.description, Settings(options)
    _check_arguments(problem, settings)
    initial = as_initial_model(description, settings.initial, problem.cameras)
    if initial and description.kind == "essential" and not isinstance(settings.initial, Fit):
        raise TypeError("initial must be a Fit for an essential matrix with matches='all'")
    call = partial(
        core.register_point_sets, problem.spec, problem.point_sets, settings, initial, covariance
    )
    result = run_with_progress(description, settings, settings.max_iterations, call)
    fit = make_problem_fit(problem, settings, result.estimate)
    fit.pairs = result.pairs
    if not len(result.pairs):
        fit.reason = _explain_failed_search(problem, settings, result)
    return fit


def _check_arguments(problem: Problem, settings: Settings) -> None:
    if settings.matches != "all":
        raise ValueError(f"matches must be a Matches, indices or 'all', not {settings.matches!r}")
    if len(problem.point_sets) != 2:
        raise TypeError("matches is only for models between two sets of points")
    if settings.scores is not None or settings.sample_from is not None:
        raise TypeError("scores and sample_from need listed matches, not matches='all'")
    if settings.method != "auto" or settings.keep_initial:
        raise ValueError("method and keep_initial need listed matches, not matches='all'")
    for name, points in zip(problem.description.argument_names, problem.point_sets, strict=True):
        if len(points) > MAX_POINTS_PER_SET:
            raise ValueError(
                f"{name} has {len(points):,} rows; "
                f"the limit for matches='all' is {MAX_POINTS_PER_SET:,}"
            )


def _explain_failed_search(problem: Problem, settings: Settings, result: core.Registration) -> str:
    estimate, size = result.estimate, problem.description.sample_size
    if estimate.status == "too_few":
        first_count, second_count = result.distinct_counts
        return (
            f"{problem.description.kind} needs at least {size + 1} distinct finite points per set "
            f"(sample size {size}, plus 1 for validation); got {first_count} and {second_count}."
        )
    if result.required_iterations is not None:
        return (
            f"With matches='all', this model needs {result.required_iterations:.2g} iterations "
            "even if every point has a partner (see max_iterations); match descriptors first."
        )
    reason = "No model pairs more points than chance can explain"
    if estimate.confidence < settings.confidence:
        limit = "max_iterations" if settings.time_limit is None else "max_iterations or time_limit"
        reason += f"; the search stopped after {estimate.iterations:,} iterations (see {limit})"
    return f"{reason}."
