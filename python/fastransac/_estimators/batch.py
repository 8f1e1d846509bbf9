"""Many fits at once."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from .._arguments import as_threads
from .._batches import ExecutorLike, map_batch, raise_for_item
from .._core import estimators as core
from .._progress import progress_bar
from . import engine
from .options import cancellation_callback
from .result import Fit
from .routing import SEARCH_OPTION, SINGLE_MODEL_ESTIMATORS

Problem = Sequence[Any] | Mapping[str, Any]

# One call of the core takes at most this many problems, and ends after this many data points.
_MAX_PROBLEMS_PER_CALL = 1024
_MAX_POINTS_PER_CALL = 1 << 24
# `core.estimate_models` does not support these.
_UNBATCHED_OPTIONS = frozenset(("covariance", "gravity", "progress", "threads"))


def fit_batch(
    estimator: Callable[..., Fit],
    problems: Iterable[Problem],
    *,
    threads: int | None = None,
    executor: ExecutorLike | None = None,
    progress: bool = False,
    **options: Any,
) -> list[Fit]:
    """Runs an estimator on many problems in parallel. Each result equals that of its single call.

    Args:
        estimator: Such as `fit_essential`.
        problems: Each a tuple of positional arguments, or a dict of keyword arguments, which may
            hold that problem's own options.
        threads: The maximum thread count, as in `FitOptions`.
        executor: A Dask `Client` or a `concurrent.futures.Executor` to run on. `threads` is then
            for each task, by default one.
        progress: Show a progress bar.
        **options: For every problem; see `FitOptions`.

    >>> import numpy as np, fastransac as fr
    >>> x = np.random.default_rng(0).uniform(0, 640, (50, 2))
    >>> fits = fit_batch(fr.fit_homography, [(x, x + 5), {"x1": x, "x2": x[::-1]}])
    >>> [fit.status for fit in fits]
    ['ok', 'no_consensus']
    """
    if not callable(estimator):
        raise TypeError(f"estimator must be a function such as fit_line, not {estimator!r}")
    problems = list(problems)
    for index, problem in enumerate(problems):
        if not isinstance(problem, (tuple, list, Mapping)):
            raise TypeError(
                f"problems[{index}] must be a tuple or a dict of arguments, "
                f"not {type(problem).__name__}"
            )
    threads = as_threads(threads)
    if executor is None and progress is False and _can_batch_in_core(estimator, problems, options):
        return _fit_in_core(estimator, problems, options, threads)
    # Set once no more results are needed, to end the fits that other threads are running.
    stopped = threading.Event()
    job = partial(_fit, estimator, options, stopped if executor is None else None)
    fits = []
    try:
        with progress_bar(progress, len(problems), "fitting", " fits") as show:
            for fit in map_batch(job, problems, "problems", threads, executor, chunked=True):
                fits.append(fit)
                if show:
                    show(len(fits))
    finally:
        stopped.set()
    return fits


def _can_batch_in_core(
    estimator: Callable[..., Fit], problems: list[Problem], options: dict[str, Any]
) -> bool:
    keywords: list[Any] = [options, *(p for p in problems if not isinstance(p, (tuple, list)))]
    return estimator in SINGLE_MODEL_ESTIMATORS and all(
        _UNBATCHED_OPTIONS.isdisjoint(arguments) and not isinstance(arguments.get("matches"), str)
        for arguments in keywords
    )


def _fit_in_core(
    estimator: Callable[..., Any],
    problems: list[Problem],
    options: dict[str, Any],
    threads: int | None,
) -> list[Fit]:
    """Runs Python only before and after the core's threads, which would contend for the GIL."""

    def prepare(problem: engine.Problem, options: Mapping[str, Any]) -> Any:
        return problem, (problem.spec, *engine.check_options(problem, options))

    options = {**options, SEARCH_OPTION: prepare}
    fits: list[Fit] = []
    checked, arguments, point_count = [], [], 0
    for index, problem in enumerate(problems):
        try:
            checked_problem, core_arguments = _call_estimator(estimator, options, problem)
        except (TypeError, ValueError) as error:
            raise_for_item(error, "problems", index)
        checked.append(checked_problem)
        arguments.append(core_arguments)
        point_count += len(core_arguments[1][0])
        is_full = len(checked) == _MAX_PROBLEMS_PER_CALL or point_count >= _MAX_POINTS_PER_CALL
        if is_full or index == len(problems) - 1:
            estimates = core.estimate_models(arguments, len(fits), threads)
            settings = [entry[2] for entry in arguments]
            fits += map(engine.make_problem_fit, checked, settings, estimates, strict=True)
            checked, arguments, point_count = [], [], 0
    return fits


def _call_estimator[Result](
    estimator: Callable[..., Result], options: dict[str, Any], problem: Any
) -> Result:
    if isinstance(problem, (tuple, list)):
        return estimator(*problem, **options)
    return estimator(**{**options, **problem})


class _Stopped(BaseException):
    """Ends a fit whose result is no longer needed."""


def _fit(
    estimator: Callable[..., Fit],
    options: dict[str, Any],
    stopped: threading.Event | None,
    problem: Problem,
    threads: int,
) -> Fit:
    owner = threading.get_ident()

    def raise_if_stopped(_done: int) -> None:
        # In free-threaded Python, a thread that `estimator` starts inherits this callback for good.
        if stopped and stopped.is_set() and threading.get_ident() == owner:
            raise _Stopped

    token = cancellation_callback.set(raise_if_stopped)
    try:
        return _call_estimator(estimator, {**options, "threads": threads}, problem)
    finally:
        cancellation_callback.reset(token)
