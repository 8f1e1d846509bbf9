"""Hypothesis strategies that mutate an array or corrupt a file."""

import numpy as np
from hypothesis import strategies as st

DTYPES = ["?", "i1", "u1", ">u2", "i4", "i8", "u8", "f2", "f4", ">f8", np.longdouble]
NON_REAL_DTYPES = ["c8", "O", "U3", "m8[s]"]
EXTREME_VALUES = [
    np.nan,
    np.inf,
    -np.inf,
    1e308,
    -1e308,
    3e38,
    1e154,
    1e19,
    1e9,
    5e-324,
    1e-40,
    0.0,
    -1.0,
]


def _truncate(axis, length):
    return lambda array: array[(slice(None),) * min(axis, array.ndim - 1) + (slice(length),)]


def _overwrite_values(value, step):
    def mutations(array):
        array = array.astype(float)
        array.flat[step // 2 :: step] = value
        return array

    return mutations


def _misalign(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def _repeat_rows(count):
    return lambda array: array[np.arange(len(array)) % min(count, len(array))]


def _make_strategy(factory, *strategies):
    """Mutations whose repr shows their arguments when a test fails."""
    return st.tuples(*strategies).map(lambda values: Mutation(factory, values))


class Mutation:
    def __init__(self, factory, values):
        self.factory, self.values = factory, values

    def __call__(self, array):
        if not array.size or array.dtype.kind not in "biuf" or not array.ndim:
            return array
        with np.errstate(all="ignore"):
            return np.asanyarray(self.factory(*self.values)(array))

    def is_extreme(self):
        return any(isinstance(v, float) and 1e18 < abs(v) < np.inf for v in self.values)

    def __repr__(self):
        return f"{self.factory.__name__.lstrip('_')}{self.values}"


LAYOUTS = {
    "reversed": lambda array: array[::-1],
    "column-major": np.asfortranarray,
    "transposed": np.transpose,
    "flat": np.ravel,
    "unaligned": _misalign,
    "one row, broadcast": lambda array: np.broadcast_to(array[0], array.shape),
    "one column, broadcast": lambda array: np.broadcast_to(array[..., :1], array.shape),
    "axis first": lambda array: array[None],
    "axis between": lambda array: array[:, None],
    "axis last": lambda array: array[..., None],
    "masked": lambda array: np.ma.masked_greater(array, np.median(np.asarray(array))),
    "rounded": lambda array: (array / 100).round() * 100,
}


def _change_layout(name):
    return LAYOUTS[name]


def _cast(dtype):
    return lambda array: array.astype(dtype)


def _multiply(factor):
    return lambda array: array * factor


def _add(term):
    return lambda array: array + term


extreme_values = st.sampled_from(EXTREME_VALUES)
array_mutations = st.one_of(
    _make_strategy(_truncate, st.integers(0, 2), st.integers(0, 12)),
    _make_strategy(_overwrite_values, extreme_values, st.sampled_from([1, 2, 7, 50])),
    _make_strategy(_repeat_rows, st.integers(1, 4)),
    _make_strategy(_change_layout, st.sampled_from(list(LAYOUTS))),
    _make_strategy(_cast, st.sampled_from(DTYPES + NON_REAL_DTYPES)),
    _make_strategy(_multiply, extreme_values),
    _make_strategy(_add, extreme_values),
)


def corrupt_bytes(content, header_length):
    """`content` with up to three of its first `header_length` bytes changed, maybe truncated."""

    def apply_changes(changes, length):
        return bytes(changes.get(index, byte) for index, byte in enumerate(content[:length]))

    indices = st.integers(0, min(len(content), header_length) - 1)
    changes = st.dictionaries(indices, st.integers(0, 255), max_size=3)
    return st.builds(apply_changes, changes, st.none() | st.integers(0, len(content)))
