"""Conversion of several descriptor sets to a common dtype and metric."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import as_contiguous
from .descriptors import Descriptors, as_descriptors, describe_kind
from .features import Features

DescriptorsLike = Features | ArrayLike

_FLOAT32 = np.dtype(np.float32)


def get_descriptors(
    name: str, value: DescriptorsLike, metric: str | None
) -> tuple[Descriptors, str]:
    """The descriptors of an array or of `Features`, under `metric` or else their own."""
    if not isinstance(value, Features):
        return as_descriptors(name, value, metric)
    if metric is not None and (metric == "hamming") != (value.metric == "hamming"):
        kind = describe_kind(value.descriptors, value.metric)
        raise ValueError(f"metric is {metric!r}, but {name} has {kind}")
    return as_descriptors(name, value.descriptors, value.metric if metric is None else metric)


def _try_float32_fast_path(values: Iterable[Any]) -> list[Descriptors] | None:
    """`values` if all are valid float32 arrays, else None. Saves a tenth of a small call's time."""
    sets: list[Descriptors] = []
    for value in values:
        if type(value) is not np.ndarray or value.dtype != _FLOAT32 or value.ndim != 2:
            return None
        if not (value.flags.carray and value.size) or (sets and value.shape[1] != sets[0].shape[1]):
            return None
        sets.append(value)
    return sets


def convert_to_common_type(
    named_sets: Mapping[str, DescriptorsLike], metric: str | None
) -> tuple[list[Descriptors], str]:
    """The sets in one dtype and their metric. An empty set is compatible with any other."""
    if (metric is None or metric == "l2") and (
        float32_sets := _try_float32_fast_path(named_sets.values())
    ):
        return float32_sets, "l2"
    # A plain uint8 array inherits the metric of the `Features` that it is compared with.
    features_metric = None
    for value in named_sets.values():
        if isinstance(value, Features):
            features_metric = value.metric
    sets = []
    first = None
    has_float64 = False
    for name, value in named_sets.items():
        inherits_metric = (
            features_metric and metric is None and getattr(value, "dtype", None) == "uint8"
        )
        array, array_metric = get_descriptors(
            name, value, features_metric if inherits_metric else metric
        )
        sets.append(array)
        if not len(array):
            continue
        kind = (array.shape[1], array.itemsize == 1, array_metric)
        has_float64 |= array.itemsize == 8
        if first is None:
            first = name, array, kind
        elif kind != first[2]:
            raise ValueError(
                f"{first[0]} has {describe_kind(first[1], first[2][2])}, "
                f"but {name} has {describe_kind(array, array_metric)}"
            )
    if first is None:
        return sets, metric or features_metric or "l2"
    _, is_bytes, metric = first[2]
    if has_float64 or (is_bytes and metric == "cosine"):
        sets = [as_contiguous(array, np.float64 if has_float64 else np.float32) for array in sets]
    return sets, metric
