"""The options that every estimator takes."""

import math
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

from .._arguments import (
    Floats,
    Indices,
    Mask,
    as_choice,
    as_contiguous,
    as_flag,
    as_integer,
    as_number,
    as_pairs,
    as_positive,
    as_real_array,
    as_seed,
    as_threads,
)

MAX_POINTS = 100_000_000

# Called periodically by fits on this thread; it stops them by raising.
cancellation_callback: ContextVar[Callable[[int], None] | None] = ContextVar(
    "cancellation_callback", default=None
)


class FitOptions(TypedDict, total=False):
    """The keyword options of every estimator.

    Attributes:
        threshold: The largest residual of an inlier, in the residual's unit, never squared.
            "auto", the default, takes it from the noise of the data.
        scores: (N,) quality of each data point, higher is better. Only the ranks count.
        matches: A `Matches` or (M, 2) indices into the two point sets. The data points are then
            those pairs, and a point is in at most one inlier. A `Matches` brings its scores, and
            its confident pairs as `sample_from`.
        sample_from: (N,) bool mask of the data points to sample from. All are scored.
        confidence: Stop at this probability of having drawn a sample of inliers. Default 0.999.
        max_iterations: The maximum number of samples. The default depends on the model.
        time_limit: Stop searching after this many seconds. Results then vary between runs.
        enough_inliers: Stop as soon as a model has this many inliers.
        min_inliers: A model with fewer inliers is rejected.
        max_false_alarms: The largest number of false alarms (NFA) of an accepted model.
            Default 0.01; `math.inf` takes the best model, however weak.
        method: "auto"; "classic", Fischler and Bolles' loop with a final refit; or "preemptive",
            Nistér's, which always draws `max_iterations` samples (default 500).
        initial: A model, or a `Fit`, to try first.
        keep_initial: Validate `initial` as it is, with no search and no refinement.
        seed: Default 0. The same input and seed give the same bits, whatever `threads` is.
        threads: Default None: `RAYON_NUM_THREADS`, else `OMP_NUM_THREADS`, else every core.
        progress: Show a count of the samples drawn.
    """

    threshold: float | Literal["auto"]
    scores: ArrayLike | None
    matches: Any
    sample_from: ArrayLike | None
    confidence: float
    max_iterations: int | None
    time_limit: float | None
    enough_inliers: int | None
    min_inliers: int | None
    max_false_alarms: float
    method: str
    initial: Any
    keep_initial: bool
    seed: int
    threads: int | None
    progress: bool


def _as_threshold(name: str, value: Any) -> float | None:
    if not isinstance(value, str):
        return as_positive(name, value)
    if value != "auto":
        raise ValueError(f"{name} must be a number or 'auto', not {value!r}")
    return None


def _as_vector(name: str, value: Any) -> Any:
    array = as_real_array(name, value)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must have shape (N,), not {array.shape}")
    return array


def _as_mask(name: str, value: Any) -> Mask:
    array = _as_vector(name, value)
    if array.dtype != bool and not ((array == 0) | (array == 1)).all():
        raise ValueError(f"{name} must be a mask of true and false, one per row, not indices")
    return array != 0


def _as_false_alarms(name: str, value: Any) -> float:
    number = as_number(name, value, 0, math.inf)
    return number if number == math.inf else as_positive(name, number)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "threshold": _as_threshold,
    "scores": lambda name, value: as_contiguous(_as_vector(name, value)),
    "matches": lambda _, value: value,
    "sample_from": _as_mask,
    "confidence": lambda name, value: as_number(name, value, 0, 1),
    "max_iterations": as_integer,
    "time_limit": lambda name, value: as_number(name, value, 0, math.inf),
    "enough_inliers": as_integer,
    "min_inliers": as_integer,
    "max_false_alarms": _as_false_alarms,
    "method": lambda name, value: as_choice(name, value, ("auto", "classic", "preemptive")),
    "initial": lambda _, value: value,
    "keep_initial": as_flag,
    "seed": lambda _, value: as_seed(value),
    "threads": lambda _, value: as_threads(value),
    "progress": as_flag,
}


class Settings:
    """Checked options, which the core reads by attribute."""

    threshold: float | None = None
    scores: Floats | None = None
    matches: Any = None
    pairs: Indices | None = None
    sample_from: Mask | None = None
    confidence = 0.999
    max_iterations: int | None = None
    time_limit: float | None = None
    enough_inliers: int | None = None
    min_inliers = 0
    max_false_alarms = 0.01
    method = "auto"
    initial: Any = None
    keep_initial = False
    seed = 0
    threads: int | None = None
    progress = False

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.report = cancellation_callback.get()
        for name, value in options.items():
            if name not in _CHECKS:
                from difflib import get_close_matches

                close = get_close_matches(name, _CHECKS, 1)
                hint = f"did you mean {close[0]!r}?" if close else f"they are {', '.join(_CHECKS)}"
                raise TypeError(f"{name!r} is not an option; {hint}")
            if value is not None or name == "seed":
                setattr(self, name, _CHECKS[name](name, value))
        if self.keep_initial and self.initial is None:
            raise ValueError("keep_initial needs a model in initial")

    def gather_point_sets(
        self, names: tuple[str, ...], sets: tuple[Floats, ...]
    ) -> tuple[Floats, ...]:
        """The point sets with one row per match, checked against the per-row options."""
        if self.matches is not None:
            sets = self._gather_matches(names, sets)
        count = len(sets[0])
        if len(sets[-1]) != count:
            raise ValueError(
                f"{names[0]} has {count} rows but {names[-1]} has {len(sets[-1])}; "
                "pass matches= to say which go together"
            )
        if count > MAX_POINTS:
            raise ValueError(f"{names[0]} has {count:,} rows; the limit is {MAX_POINTS:,}")
        for name, values in (("scores", self.scores), ("sample_from", self.sample_from)):
            if values is not None and len(values) != count:
                raise ValueError(f"{name} has {len(values)} entries for {count} rows")
        return sets

    def _gather_matches(
        self, names: tuple[str, ...], sets: tuple[Floats, ...]
    ) -> tuple[Floats, ...]:
        if len(sets) != 2:
            raise TypeError("matches is only for models between two sets of points")
        matches = self.matches
        if hasattr(matches, "confident"):
            if self.scores is None and matches.scores is not None:
                self.scores = as_contiguous(matches.scores)
            if self.sample_from is None and not matches.confident.all():
                self.sample_from = _as_mask("matches.confident", matches.confident)
            matches = matches.pairs
        self.pairs = as_pairs("matches", matches).copy()
        for name, points, column in zip(names, sets, self.pairs.T, strict=True):
            if len(column) and (max_index := column.max()) >= len(points):
                raise ValueError(
                    f"matches refers to row {max_index} of {name}, which has {len(points)}"
                )
        return tuple(
            points.take(column, 0) for points, column in zip(sets, self.pairs.T, strict=True)
        )
