"""The user's own model, on the same engine."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import numpy as np

from ..._arguments import as_contiguous, as_real_array
from ..._core import estimators as core
from ..engine import ModelDescription, make_fit, run_with_progress
from ..options import FitOptions, Settings
from ..result import Fit
from .adapter import Adapter, Array, find_skimage_base, get_sample_size
from .calibration import calibrate_model


def fit_custom(
    model_class: Any,
    *data: Any,
    min_samples: int | None = None,
    is_data_valid: Callable[..., bool] | None = None,
    is_model_valid: Callable[..., bool] | None = None,
    **options: Unpack[FitOptions],
) -> Fit:
    """Fits a model that is written in Python, such as one of scikit-image's.

    Args:
        model_class: Has the class method `from_estimate(*data)`, which fits `min_samples` rows or
            more and returns an instance, or something false if it cannot; and `residuals(*data)`,
            one number per row. The older form, `model_class().estimate(*data)`, works too.
            Their exceptions pass through.
        *data: Arrays with equally many rows. One tuple of them works too, as in scikit-image.
            Rows that are not finite are ignored.
        min_samples: The rows that determine a model. Default: the class's attribute of that name.
            It is known for scikit-image's classes.
        is_data_valid: Called as `is_data_valid(*sample)`; false skips the sample.
        is_model_valid: Called as `is_model_valid(model, *rows)` after each fit; false rejects it.
        **options: See `FitOptions`. Residuals are the magnitudes of the model's. The model is
            called from one thread, so `threads` changes nothing.

    Returns:
        A `Fit` whose model is an instance of `model_class`.

    >>> class Parabola:
    ...     min_samples = 3
    ...     def __init__(self, coefficients):
    ...         self.coefficients = coefficients
    ...     @classmethod
    ...     def from_estimate(cls, x, y):
    ...         return cls(np.linalg.lstsq(np.vander(x, 3), y, rcond=None)[0])
    ...     def residuals(self, x, y):
    ...         return np.polyval(self.coefficients, x) - y
    >>> x, y = np.random.default_rng(0).uniform([[-3], [0]], [[3], [20]], (2, 100))
    >>> y[:60] = 2 * x[:60] ** 2 + 1
    >>> fit_custom(Parabola, x, y).model.coefficients.round(6) + 0
    array([2., 0., 1.])
    """
    if not data:
        raise TypeError("fit_custom needs at least one array of data after model_class")
    if len(data) == 1 and isinstance(data[0], tuple) and all(hasattr(x, "shape") for x in data[0]):
        data = data[0] or data
    settings, names = Settings(options), tuple(f"data[{i}]" for i in range(len(data)))
    if isinstance(settings.matches, str):
        raise ValueError(f"fit_custom needs listed matches, not {settings.matches!r}")
    for name, predicate in (("is_data_valid", is_data_valid), ("is_model_valid", is_model_valid)):
        if predicate is not None and not callable(predicate):
            raise TypeError(f"{name} must be callable or None, not {type(predicate).__name__}")
    arrays = tuple(map(_as_data_array, names, data, strict=True))
    if find_skimage_base(model_class):
        arrays = tuple(x[:, 0] if x.ndim == 3 and x.shape[1] == 1 else x for x in arrays)
    arrays = settings.gather_point_sets(names, arrays)
    for name, array in zip(names, arrays, strict=True):
        if len(array) != len(arrays[0]):
            raise ValueError(f"{name} has {len(array)} rows, but data[0] has {len(arrays[0])}")
    size = get_sample_size(model_class, arrays[0], min_samples)
    adapter = Adapter(model_class, arrays, size, is_data_valid, is_model_valid)
    initial = settings.initial.model if isinstance(settings.initial, Fit) else settings.initial
    if initial is not None and not hasattr(initial, "residuals"):
        raise TypeError(f"initial must be a model or a Fit, not {type(initial).__name__}")
    call = partial(core.fit_custom, adapter, calibrate_model(adapter, settings), initial, settings)
    description = ModelDescription("custom", names, size, (1,), "all coincide")
    estimate, model = run_with_progress(description, settings, settings.max_iterations, call)
    fit = make_fit(description, settings, estimate)
    fit.model = model
    return fit


def _as_data_array(name: str, value: Any) -> Array:
    """Floats as float64, and integers, which may be indices, as int64. Other dtypes are kept."""
    if hasattr(value, "detach"):
        value = as_real_array(name, value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise TypeError(f"{name} must be an array: {error}") from None
    if array.ndim == 0:
        raise ValueError(f"{name} must have one entry per row, not be a {type(value).__name__}")
    if array.dtype.kind not in "iuf":
        return array
    array = as_real_array(name, value)
    return as_contiguous(array, np.float64 if array.dtype.kind == "f" else np.int64)
