"""The residual scale and background model of a user's class, measured on a few random fits."""

import math
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ..._arguments import Floats, Indices, Mask
from ..._core import estimators as core
from ..options import Settings
from .adapter import Adapter, Array
from .background import (
    POINT_COUNT,
    measures_widest_column,
    restrict_to_box,
    sample_background,
    stack_columns,
    stack_masks,
)
from .coordinates import has_even_column, make_coordinates, measure_frames
from .location import is_location, measure_residual_step

# The smallest residual scale of three models discards those of near-degenerate samples.
_MODEL_COUNT = 3
# Without a least-squares model, one of this many must not be steep. About half are.
_FALLBACK_MODEL_COUNT = 8
# One suffices if its scale is within this factor of a least-squares model's.
_MAX_AGREEING_SCALE_RATIO = 2
# With fewer data points per point of a sample, a model can be near half of them by chance.
_MIN_MAJORITY_POINTS_PER_SAMPLE = 10
_MAX_MODEL_ATTEMPTS = 64
# In more dimensions, all data points are about equally far apart, so density ranks nothing.
_MAX_DENSITY_COLUMNS = 8
# Longer rows, such as images, are no coordinates.
_MAX_COORDINATE_COLUMNS = 256
# Single precision resolves no smaller fraction of the largest residuals.
_MIN_RELATIVE_UNIT = 1e-7
# Of a random data point's median residual, which is about half the data's radius: the 0.02 of the
# built-in shapes.
_INITIAL_THRESHOLD_RATIO = 0.04
# Regressions are noisier than shapes: this finds one whose noise is 5% of the data's range.
_BOX_THRESHOLD_FACTOR = 4
# A quarter of the shuffled data points are then within the cutoff of the first refit.
_MAX_THRESHOLD_RATIO = 0.4
# Twenty times the smallest noise scale that the core resolves.
_MIN_INITIAL_THRESHOLD = 1e-5
# Four times the probability takes four times the distance from a curve, but twice the distance
# from a point. This is about the geometric mean.
_MAX_2D_QUANTILE_RATIO = 2.7
# Half of all random residuals are under their median; their density is higher near zero.
_ALPHA0_AT_MEDIAN = 0.7
# A uniform distribution's half-width over its interdecile range.
_RADIUS_PER_INTERDECILE_RANGE = 0.5 / 0.8
# A shape whose residual is one coordinate, such as a level plane, needs the others for its extent.
_MIN_USED_COLUMNS = 2
# Two point sets with normals and colors.
_MAX_PROBED_COLUMNS = 18
# BLAS may round equal rows of one matrix differently.
_ROUNDING_TOLERANCE = 1e-6
# With no measurement, a threshold is taken as 1% of the data's radius.
_UNIT_PER_THRESHOLD = 100


@dataclass
class Calibration:
    """The core reads these by attribute; its `Calibration` describes them."""

    sample_size: int
    is_usable: Mask
    point_sets: list[Floats] = field(default_factory=list)
    positions: Floats | None = None
    models: list[object] = field(default_factory=list)
    has_majority: bool = False
    residual_dimensions: int = 1
    alpha0: float = 1.0
    residual_unit: float = 1.0
    initial_threshold: float = 0.005
    grid_step: float = 0.0


class _Quantiles(NamedTuple):
    """Of one model's residuals on the background distributions."""

    typical_median: float
    widest_median: float
    # That of the data points themselves, for a model of points.
    data_median: float
    # At the probabilities 1/12 and 1/3 of the widest.
    low: float
    high: float


def calibrate_model(adapter: Adapter, settings: Settings) -> Calibration:
    """Evaluates the models of a few random samples on background data points."""
    data, is_usable = adapter.data, np.ones(len(adapter.data[0]), bool)
    for array in data:
        if array.dtype.kind == "f" and not (is_finite := np.isfinite(array)).all():
            is_usable &= is_finite.reshape(len(array), -1).all(1)
    calibration, (indices,) = Calibration(adapter.sample_size, is_usable), is_usable.nonzero()
    if len(indices) < adapter.sample_size:
        return calibration
    rng = core.Generator(settings.seed)

    def draw_points(count: int) -> Indices:
        return indices[rng.draw_indices(len(indices), count)]

    subset = draw_points(POINT_COUNT)
    sampled = [array.take(subset, 0) for array in data]
    is_numeric = all(array.dtype.kind in "if" for array in data)
    positions, dense_rows = None, None
    sentinel_rows: list[int] = []
    column_count = sum(array[0].size for array in data)
    if is_numeric and 0 < column_count <= _MAX_COORDINATE_COLUMNS:
        positions = stack_columns(data)
        distinct = positions.take(subset[: len(indices)], 0)
        frames, sentinel_rows = measure_frames(distinct)
        if column_count <= _MAX_DENSITY_COLUMNS:
            dense_rows = rng.select_dense_sample(distinct, adapter.sample_size)
    samples = chain(
        [subset.take(dense_rows)] if dense_rows else [],
        (draw_points(adapter.sample_size) for _ in range(_MAX_MODEL_ATTEMPTS)),
    )
    fits = ((adapter.fit_model(sample), sample) for sample in samples)
    fits = (fit for fit in fits if fit[0] is not None)
    first_fits = list(islice(fits, 1))
    models = [model for model, _ in first_fits]

    masks = _find_used_columns(adapter, models if is_numeric else [], sampled)
    has_gross_outliers, is_box = False, False
    has_matches = (
        is_numeric and len(data) == 2 and all(m.shape in ((2,), (3,)) and m.any() for m in masks)
    )
    regular, regular_subset = indices, subset
    if sentinel_rows:
        regular = np.delete(subset[: len(indices)], sentinel_rows)
        regular_subset = np.resize(regular, POINT_COUNT)
    cached_is_shape = None

    def is_shape() -> bool:
        nonlocal cached_is_shape
        if cached_is_shape is None:
            cached_is_shape = (
                positions is not None
                and column_count > 1
                and not has_matches
                and not any(
                    is_location(adapter, *fit, regular_subset, masks, rng) for fit in first_fits
                )
            )
        return cached_is_shape

    # Sentinels would inflate the background, within which all other data points are one model.
    has_sentinels = len(sentinel_rows) > 0 and (has_matches or is_shape())
    if has_sentinels:
        subset, sampled = regular_subset, [array.take(regular_subset, 0) for array in data]
        indices = regular if len(regular) >= adapter.sample_size else indices
    if has_matches:
        calibration.point_sets = [_normalize_points(array, subset) for array in data]
        background = [sampled[0], data[1].take(draw_points(POINT_COUNT), 0)]
    else:
        background, has_gross_outliers = sample_background(sampled, masks, rng)
        calibration.positions = positions if column_count <= _MAX_DENSITY_COLUMNS else None
    with np.errstate(all="ignore"):
        quantiles = _measure_quantiles(adapter, models, background)
        # The background of a majority's model needs no confirmation: that model will be the result.
        has_majority = (
            min(len(indices), POINT_COUNT) >= _MIN_MAJORITY_POINTS_PER_SAMPLE * adapter.sample_size
            and not calibration.point_sets
            and any(_is_near_majority(each, settings.threshold) for each in quantiles)
        )
        if not has_majority:
            # Minimal samples may all give steep models, which understate how often a random data
            # point fits. A least-squares model passes through the middle of the data.
            model_count = _MODEL_COUNT
            if models and not calibration.point_sets and len(indices) > adapter.sample_size:
                count = min(len(indices), POINT_COUNT + adapter.sample_size)
                least_squares = adapter.fit_model(draw_points(count))
                is_box = is_shape() and measures_widest_column(
                    adapter, least_squares, sampled, frames, len(indices)
                )
                if is_box:
                    background = restrict_to_box(background, frames)
                    quantiles = _measure_quantiles(adapter, models, background)
                quantiles += _measure_quantiles(adapter, [least_squares], background)
                model_count = _FALLBACK_MODEL_COUNT if least_squares is None else model_count
            # Gross outliers can distort both of those models alike.
            if has_gross_outliers or has_sentinels or not _agree_in_scale(quantiles):
                models += (model for model, _ in islice(fits, model_count - 1))
                quantiles += _measure_quantiles(adapter, models[1:], background)
    if settings.sample_from is None and settings.method == "auto":
        calibration.models = models
        calibration.has_majority = has_majority and settings.initial is None
    if quantiles:
        _set_scales(calibration, quantiles, settings.threshold)
        if has_majority:
            threshold = _select_threshold(quantiles[0]) / calibration.residual_unit
            calibration.initial_threshold = max(calibration.initial_threshold, threshold)
        elif is_box:
            calibration.initial_threshold *= _BOX_THRESHOLD_FACTOR
    else:
        calibration.residual_unit = _UNIT_PER_THRESHOLD * (settings.threshold or 1)
    # The core's tests of coordinates take a tenth of a majority's time, and could reject only one
    # that is concentrated in every column.
    if positions is None or (has_majority and has_even_column(distinct)):
        return calibration
    if quantiles and is_shape():
        median = min(each.widest_median for each in quantiles)
        with np.errstate(all="ignore"):
            # The background spans the range, of which a frame may hold only one dense cluster.
            ranges = np.ptp(stack_columns(sampled), axis=0).tolist()
            frames = [
                frame._replace(radius=size / 2) for frame, size in zip(frames, ranges, strict=True)
            ]
            calibration.point_sets, calibration.grid_step = make_coordinates(
                positions, frames, stack_masks(masks), calibration.residual_unit, median
            )
    elif quantiles and not has_matches and len(np.unique(distinct, axis=0)) < len(distinct):
        # Without a grid step, the rows that rounding makes equal would be an exact location.
        with np.errstate(all="ignore"):
            step = measure_residual_step(adapter, models[0], subset, frames)
        calibration.grid_step = step / calibration.residual_unit
    return calibration


def _measure_quantiles(
    adapter: Adapter, models: list[object], background: list[Array]
) -> list[_Quantiles]:
    """Those of each model whose medians are finite. The widest distribution is last."""
    result = []
    for model in models:
        residuals = np.abs(adapter.evaluate_model(model, background)).reshape(-1, POINT_COUNT)
        residuals.sort()
        median = POINT_COUNT // 2
        medians = (0, median), (-1, median), (len(residuals) // 2, median)
        ranks = *medians, (-1, POINT_COUNT // 12), (-1, POINT_COUNT // 3)
        quantiles = _Quantiles(*map(residuals.item, ranks))
        if math.isfinite(quantiles.typical_median + quantiles.widest_median):
            result.append(quantiles)
    return result


def _select_threshold(quantiles: _Quantiles) -> float:
    """The search's initial threshold for a model that is near most data points.

    Shuffling hardly moves the points of a model that is nearly along an axis, so the default would
    be under the noise.
    """
    typical, widest, data, *_ = quantiles
    limit = min(_INITIAL_THRESHOLD_RATIO * widest, _MAX_THRESHOLD_RATIO * typical)
    return max(_INITIAL_THRESHOLD_RATIO * typical, min(2 * data, limit / 2))


def _is_near_majority(quantiles: _Quantiles, threshold: float | None) -> bool:
    """Whether the model's first refit, at twice the search's threshold, has most data points."""
    return quantiles.data_median < 2 * min(_select_threshold(quantiles), threshold or math.inf)


def _agree_in_scale(quantiles: list[_Quantiles]) -> bool:
    """Whether there are two models of about one residual scale, so that neither is degenerate."""
    medians = sorted(each.widest_median for each in quantiles)
    return len(medians) == 2 and medians[1] <= _MAX_AGREEING_SCALE_RATIO * medians[0]


def _find_used_columns(adapter: Adapter, models: list[object], data: list[Array]) -> list[Mask]:
    """For each array, the columns whose shuffling changes a residual.

    The others, such as normals, only help to solve a sample. They are no second point set, and
    their range says nothing about the extent of the outliers.
    """
    all_columns = [np.ones(array.shape[1:], bool) for array in data]
    if not models or not _MIN_USED_COLUMNS < sum(map(np.size, all_columns)) <= _MAX_PROBED_COLUMNS:
        return all_columns
    columns = [(i, index) for i, mask in enumerate(all_columns) for index in np.ndindex(mask.shape)]
    probes = [np.stack([array] * (len(columns) + 1)) for array in data]
    for probe, (i, index) in enumerate(columns, 1):
        column = probes[i][probe].T[index[::-1]]
        column[:] = np.roll(column, 1)
    with np.errstate(all="ignore"):
        residuals = adapter.evaluate_model(models[0], [np.concatenate(probe) for probe in probes])
    original, *shuffled = residuals.reshape(len(columns) + 1, -1)
    is_used = [mask.copy() for mask in all_columns]
    for values, (i, index) in zip(shuffled, columns, strict=True):
        is_used[i][index] = not np.allclose(values, original, _ROUNDING_TOLERANCE, 0)
    return is_used if sum(mask.sum() for mask in is_used) >= _MIN_USED_COLUMNS else all_columns


def _set_scales(
    calibration: Calibration, quantiles: list[_Quantiles], threshold: float | None
) -> None:
    typical_medians, widest_medians, _, lows, highs = zip(*quantiles, strict=True)
    typical, widest = min(typical_medians), min(widest_medians)
    unit = max(2 * typical, _MIN_RELATIVE_UNIT * widest, threshold or 0) or 1
    calibration.residual_unit = unit
    calibration.initial_threshold = max(
        _INITIAL_THRESHOLD_RATIO * typical / unit, _MIN_INITIAL_THRESHOLD
    )
    is_2d = calibration.point_sets and sum(highs) < _MAX_2D_QUANTILE_RATIO * sum(lows)
    calibration.residual_dimensions = dimensions = 2 if is_2d else 1
    normalized_median = max(widest / unit, _MIN_RELATIVE_UNIT)
    calibration.alpha0 = _ALPHA0_AT_MEDIAN / normalized_median**dimensions


def _normalize_points(points: Array, subset: Indices) -> Floats:
    low, high = np.sort(points[subset], axis=0)[[POINT_COUNT // 10, -POINT_COUNT // 10]]
    radius = _RADIUS_PER_INTERDECILE_RANGE * (high - low).max()
    return (points - (low + high) / 2) / (radius or 1.0)
