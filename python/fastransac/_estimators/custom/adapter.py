"""The user's class, as the core calls it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._arguments import Floats, Indices, as_contiguous, as_integer, as_real_array

Array = NDArray[Any]

_MAX_SAMPLE_SIZE = 1000

# A constant, and a term per dimension of the points.
_SKIMAGE_SAMPLE_SIZES = {
    "LineModelND": (2, 0),
    "CircleModel": (3, 0),
    "EllipseModel": (5, 0),
    "EuclideanTransform": (0, 1),
    "SimilarityTransform": (0, 1),
    "AffineTransform": (1, 1),
    "ProjectiveTransform": (2, 1),
    "FundamentalMatrixTransform": (8, 0),
}


# These fit by a full SVD, whose memory grows with the square of the point count: 13 GB for 20,000.
_SKIMAGE_QUADRATIC = ("AffineTransform", "ProjectiveTransform", "FundamentalMatrixTransform")
_MAX_QUADRATIC_POINTS = 2000
# Up to this count, the SVD takes less time than reducing the points.
_MAX_PLAIN_POINTS = 80


def find_skimage_base(model_class: Any) -> str | None:
    """The name of the class of scikit-image that a class is, or derives from."""
    for base in getattr(model_class, "__mro__", ()):
        if base.__module__.startswith("skimage.") and base.__name__ in _SKIMAGE_SAMPLE_SIZES:
            return base.__name__
    return None


def get_sample_size(model_class: Any, first: Array, min_samples: int | None) -> int:
    if not isinstance(model_class, type) or not hasattr(model_class, "residuals"):
        raise TypeError(f"model_class must be a class with residuals(), not {model_class!r}")
    if not hasattr(model_class, "from_estimate") and not hasattr(model_class, "estimate"):
        raise TypeError(f"{model_class.__name__} needs the class method from_estimate(*data)")
    size = getattr(model_class, "min_samples", None) if min_samples is None else min_samples
    if size is None and (base := find_skimage_base(model_class)):
        constant, per_dimension = _SKIMAGE_SAMPLE_SIZES[base]
        return max(2, constant + per_dimension * first.shape[-1])
    if size is None:
        raise TypeError(
            f"pass min_samples=, the number of data points that determine a {model_class.__name__}"
        )
    return as_integer("min_samples", size, 1, _MAX_SAMPLE_SIZE)


def _make_sigma_points(data: list[Array]) -> list[Array]:
    """Two rows per column, with the mean and covariance of `data` (Julier and Uhlmann 1997).

    A linear least-squares fit depends on nothing else, so it gives the same model.
    """
    rows = np.hstack(data, dtype=np.float64)
    mean = rows.mean(0)
    offsets = np.linalg.qr(rows - mean, mode="r") * np.sqrt(rows.shape[1] / len(rows))
    return np.hsplit(mean + np.vstack([offsets, -offsets]), len(data))


@dataclass
class Adapter:
    """What the core calls, with data points by index."""

    model_class: Any
    data: tuple[Array, ...]
    sample_size: int
    is_data_valid: Callable[..., bool] | None
    is_model_valid: Callable[..., bool] | None

    def fit_model(self, indices: Indices) -> Any:
        base = find_skimage_base(self.model_class) if len(indices) > _MAX_PLAIN_POINTS else None
        # A subclass may fit differently.
        uses_moments = base == "AffineTransform" and self.model_class.__module__.startswith(
            "skimage."
        )
        if len(indices) > _MAX_QUADRATIC_POINTS and base in _SKIMAGE_QUADRATIC and not uses_moments:
            indices = indices[np.linspace(0, len(indices) - 1, _MAX_QUADRATIC_POINTS, dtype=int)]
        data = [array.take(indices, 0) for array in self.data]
        if (
            self.is_data_valid
            and len(indices) == self.sample_size
            and not self.is_data_valid(*data)
        ):
            return None
        if hasattr(self.model_class, "from_estimate"):
            model = self.model_class.from_estimate(
                *(_make_sigma_points(data) if uses_moments else data)
            )
            success = bool(model)
        else:
            model = self.model_class()
            success = model.estimate(*data)
        if success is not None and not success:
            return None
        return model if not self.is_model_valid or self.is_model_valid(model, *data) else None

    def compute_residuals(
        self, model: Any, indices: Indices | None, target_indices: Indices | None
    ) -> Floats:
        """`indices` of None are all data points. The model gets copies, which it may change."""
        data = [array.copy() if indices is None else array.take(indices, 0) for array in self.data]
        if target_indices is not None:
            data[-1] = self.data[-1].take(target_indices, 0)
        return self.evaluate_model(model, data)

    def evaluate_model(self, model: Any, data: list[Array]) -> Floats:
        count = len(data[0])
        if model is None:
            return np.full(count, np.inf)
        values = as_real_array("the result of residuals()", model.residuals(*data))
        if values.shape not in ((count,), (count, 1)):
            raise ValueError(
                f"{self.model_class.__name__}.residuals must return one number per row, "
                f"shape ({count},), not {values.shape}"
            )
        return as_contiguous(values.ravel())
