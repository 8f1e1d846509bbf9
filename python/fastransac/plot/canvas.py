"""Axes, image display, colors and argument checks shared by the plots."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, Indices, as_integer, as_points
from .._extras import import_optional
from .._images import Pixels
from .._matching import Features

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Green and vermilion, which differ in lightness too, for red-green color blindness.
INLIER_COLOR, OUTLIER_COLOR, NEUTRAL_COLOR = "#2fe89a", "#e8491d", "#ffd23f"


def draw_images(ax: Axes | None, *images: Pixels) -> tuple[Axes, list[Floats]]:
    """Shows images side by side. Returns the axis, and the origin of each image on it."""
    height = max(1, *(image.shape[0] for image in images))
    gap = round(0.02 * height)
    width = max(1, sum(image.shape[1] + gap for image in images) - gap)
    inches_per_pixel = min((4 + 4 * len(images)) / width, 8 / height)
    ax = get_axis(ax, max(width * inches_per_pixel, 3), max(height * inches_per_pixel, 1) + 0.3)
    origins, left = [], 0
    for image in images:
        image_height, image_width = image.shape[:2]
        if image.size:
            extent = (left - 0.5, left + image_width - 0.5, image_height - 0.5, -0.5)
            white = 255 if image.dtype == np.uint8 else 1
            if image.min() < 0 or image.max() > white:
                image = image.clip(0, white)
            ax.imshow(image, cmap="gray", vmin=0, vmax=white, extent=extent)
        origins.append(np.array([left, 0.0]))
        left += image_width + gap
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    ax.set_axis_off()
    return ax, origins


def get_axis(ax: Axes | None, width: float, height: float) -> Axes:
    """The caller's axis, or else a pyplot axis on a new figure of this many inches."""
    if ax is None:
        figure = import_optional("matplotlib.pyplot").figure(
            figsize=(width, height), layout="constrained"
        )
        return figure.add_subplot()
    return check_type("ax", ax, import_optional("matplotlib.axes").Axes)


def check_type[T](name: str, value: object, expected_type: type[T]) -> T:
    if not isinstance(value, expected_type):
        raise TypeError(
            f"{name} must be of type {expected_type.__name__}, not {type(value).__name__}"
        )
    return value


def check_item_types[T](name: str, values: Any, expected_type: type[T]) -> list[T]:
    if not np.iterable(values):
        raise TypeError(
            f"{name} must be a sequence of {expected_type.__name__}, not {type(values).__name__}"
        )
    return [check_type(f"each of {name}", value, expected_type) for value in values]


def draw_dots(ax: Axes, points: Floats, **style: Any) -> None:
    ax.scatter(points[:, 0], points[:, 1], **style)


def draw_lines(ax: Axes, lines: Any, colors: Any, **style: Any) -> Any:
    """`lines` is a sequence of `(K, 2)` vertices."""
    collection = import_optional("matplotlib.collections").LineCollection(
        lines, colors=colors, **style
    )
    return ax.add_collection(collection, autolim=False)


def get_points(name: str, value: Features | ArrayLike) -> Floats:
    return value.points if isinstance(value, Features) else as_points(name, value)


def subsample_evenly(indices: Indices, limit: int | None) -> Indices:
    """At most `limit` of `indices`, evenly spaced."""
    if limit is None or len(indices) <= as_integer("limit", limit):
        return indices
    return indices[np.linspace(0, len(indices) - 1, limit).astype(np.int64)]
