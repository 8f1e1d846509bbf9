"""Models that are single points, as a mean is.

Their inliers form one cluster, which the core would reject as evidence for a shape.
"""

import numpy as np

from ..._arguments import Floats, Indices, Mask
from ..._core import estimators as core
from .adapter import Adapter, find_skimage_base
from .background import (
    POINT_COUNT,
    find_coordinate_arrays,
    sample_background,
    stack_columns,
    stack_masks,
)
from .coordinates import Frame

# A model passes through a point if the residual is under this fraction of a typical one.
_INTERPOLATION_TOLERANCE = 1e-6
# The rank correlation of residuals with the distance from a center is 1 for a location. For a line
# it is about 0.6 in two dimensions, and 0.8 in three.
_MIN_LOCATION_CORRELATION = 0.92


def is_location(
    adapter: Adapter,
    model: object,
    sample: Indices,
    subset: Indices,
    masks: list[Mask],
    rng: core.Generator,
) -> bool:
    """`model` is that of `sample`, and `subset` has `POINT_COUNT` random data points."""
    if find_skimage_base(adapter.model_class):
        return False
    is_used = stack_masks(masks)
    with np.errstate(all="ignore"):
        residuals = np.abs(adapter.compute_residuals(model, np.concatenate([sample, subset]), None))
        scale = np.sort(residuals[len(sample) :])[3 * POINT_COUNT // 4]
        # No location passes through two different points.
        if residuals[: len(sample)].max() < _INTERPOLATION_TOLERANCE * scale:
            points = stack_columns([array.take(sample, 0) for array in adapter.data])
            if (points != points[0])[:, is_used].any():
                return False
        # A least-squares shape passes through the middle of the background.
        if len(distinct := np.unique(subset)) > len(sample):
            model = adapter.fit_model(distinct) or model
        sampled = [array.take(subset, 0) for array in adapter.data]
        background, _ = sample_background(sampled, masks, rng)
        residuals = np.abs(adapter.evaluate_model(model, background)).reshape(3, POINT_COUNT)
        blocks = stack_columns(background)[:, is_used].reshape(3, POINT_COUNT, -1)
        # The shuffled block suits a distance in each column's own unit; the cube, a Euclidean one.
        return any(_is_radial(blocks[block], residuals[block]) for block in (0, 2))


def measure_residual_step(
    adapter: Adapter, model: object, subset: Indices, frames: list[Frame]
) -> float:
    """The smallest change of a location's residual by one grid step of a column, or zero.

    It is measured at the data point of `subset` that is nearest to `model`. `frames` are by column.
    """
    residuals = np.abs(adapter.compute_residuals(model, subset, None))
    nearest = subset[np.fmin(residuals, np.inf).argmin()]
    steps = np.diag([frame.grid_step for frame in frames])
    offsets = np.vstack([np.zeros(len(frames)), steps, -steps])
    probes = [array[[nearest] * len(offsets)] for array in adapter.data]
    blocks = np.hsplit(offsets, np.cumsum([array[0].size for array in probes]))
    for i in find_coordinate_arrays(probes):
        block = blocks[i].reshape(probes[i].shape)
        probes[i] += block if probes[i].dtype.kind == "f" else block.round().astype(np.int64)
    residuals = np.abs(adapter.evaluate_model(model, probes))
    changes = np.abs(residuals[1:] - residuals[0]).reshape(2, -1).max(0)
    return float(min(changes[np.isfinite(changes) & (changes > 0)], default=0))


def _is_radial(points: Floats, residuals: Floats) -> bool:
    """Whether `residuals` rank like the distances of the standardized `points` from some center."""
    points = np.nan_to_num((points - points.mean(0)) / points.std(0), posinf=0, neginf=0)
    features = np.column_stack([np.ones(len(points)), points, np.square(points).sum(1)])
    squares = np.nan_to_num(np.square(residuals / residuals.max()), nan=1.0)
    predicted = features @ np.linalg.lstsq(features, squares)[0]
    ranks = np.argsort(np.argsort(np.stack([predicted, squares])))
    return bool(np.corrcoef(*ranks)[0, 1] > _MIN_LOCATION_CORRELATION)
