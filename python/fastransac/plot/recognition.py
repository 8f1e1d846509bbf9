"""Plots of recognized objects, shapes, wireframes and eigenspaces."""

from __future__ import annotations  # inspect.signature would fail on `Axes` otherwise.

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arguments import Floats, as_integer
from .._images import ImageLike, as_image
from .._recognition import Detection
from .._retrieval import Hit
from ..appearance import Eigenspace, Manifolds
from ..wireframe import Located
from .canvas import (
    INLIER_COLOR,
    OUTLIER_COLOR,
    check_item_types,
    check_type,
    draw_images,
    draw_lines,
    get_axis,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLORS = (INLIER_COLOR, "#ff5fd2", "#3fb8ff", "#ffd23f", "#ff8a3d", "#b49bff")


def detections(image: ImageLike, found: Iterable[Detection], *, ax: Axes | None = None) -> Axes:
    """Draws each object that `Recognizer.find` returned: its outline, matches, name and score.

    >>> detections(np.zeros((40, 60)), []).figure.savefig("nothing.png")
    """
    ax, _ = draw_images(ax, as_image("image", image))
    colors: dict[str, str] = {}
    for detection in check_item_types("found", found, Detection):
        color = colors.setdefault(detection.name, _COLORS[len(colors) % len(_COLORS)])
        draw_lines(ax, [_close_polygon(detection.outline)], color, linewidths=2)
        ax.plot(*detection.x2[detection.fit.inliers].T, ".", markersize=2, color=color)
        _draw_label(ax, detection.box[:2], f"{detection.name} {detection.score:.0f}", color)
    return ax


def wireframes(image: ImageLike, found: Iterable[Located], *, ax: Axes | None = None) -> Axes:
    """Draws the visible edges and the name of each object that `wireframe.locate` returned.

    >>> wireframes(np.zeros((40, 60)), []).figure.savefig("nothing.png")
    """
    ax, _ = draw_images(ax, as_image("image", image))
    for index, located in enumerate(check_item_types("found", found, Located)):
        color = _COLORS[index % len(_COLORS)]
        draw_lines(ax, located.edges, color, linewidths=1.5)
        _draw_label(ax, located.edges.min(axis=(0, 1)), str(located.name), color)
    return ax


def shape_match(hit: Hit, *, ax: Axes | None = None) -> Axes:
    """Draws the query of a `ShapeLibrary.search`, with the hit's shape mapped onto it.

    >>> from fastransac.shapes import ShapeLibrary
    >>> library = ShapeLibrary()
    >>> library.add("tile", [[0, 0], [1, 0], [1, 1], [0, 1]])
    >>> shape_match(library.search([[0, 0], [4, 1], [5, 3], [1, 2]])[0]).get_title()
    'tile, score ...'
    """
    check_type("hit", hit, Hit)
    if hit.x1 is None or hit.x2 is None:
        raise ValueError("hit has no points: it must come from ShapeLibrary.search")
    ax = get_axis(ax, 4, 4)
    ax.fill(*hit.x1.T, color="0.8")
    if hit.fit and hit.fit.model is not None:
        transformed = np.linalg.solve(hit.fit.model, np.vstack([hit.x2.T, np.ones(len(hit.x2))]))
        ax.plot(
            *_close_polygon((transformed[:2] / transformed[2]).T).T,
            color=OUTLIER_COLOR,
            linewidth=1.2,
        )
    title = f"{hit.name}, score {hit.score:.2f}" + ("" if hit.fit else ": no match")
    ax.set_title(title, parse_math=False, usetex=False)
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)
    ax.set_axis_off()
    return ax


def modes(space: Eigenspace, count: int = 6, *, ax: Axes | None = None) -> Axes:
    """Draws a column for each mode: mean − 2σ along the mode, the mode itself, and mean + 2σ.

    >>> images = np.random.default_rng(0).random((5, 8, 8))
    >>> modes(Eigenspace.fit(images), 3).get_images()[0].get_array().shape
    (24, 24)
    """
    check_type("space", space, Eigenspace)
    count = min(as_integer("count", count, 1), len(space.modes))
    if not count or space.mean.ndim < 2 or space.mean.shape[2:] not in ((), (3,)):
        raise ValueError("space must have modes, of shape (H, W) or (H, W, 3)")
    leading_modes = space.modes[:count]
    steps = 2 * (leading_modes.T * space.deviations[:count]).T
    varied = np.array([space.mean - steps, space.mean + steps])
    low, high = np.quantile(varied, [0.001, 0.999])
    minus, plus = (varied - low) / ((high - low) or 1)
    centered = [0.5 + mode / (2 * np.abs(mode).max()) for mode in leading_modes]
    mosaic = np.vstack([np.hstack(list(row)) for row in (minus, centered, plus)])
    return draw_images(ax, mosaic.astype(np.float32))[0]


def manifolds(learnt: Manifolds, *, ax: Axes | None = None) -> Axes:
    """Draws each object's views, and the curves through them, on the two leading modes.

    >>> images = np.pad(np.random.default_rng(0).random((6, 8, 8)), [(0, 0), (4, 4), (4, 4)])
    >>> manifolds(Manifolds.fit(images, ["a"] * 6, range(0, 360, 60))).get_xlabel()
    'mode 1'
    """
    if len(check_type("learnt", learnt, Manifolds).eigenspace.modes) < 2:
        raise ValueError("learnt must have two modes or more")
    ax = get_axis(ax, 6, 5)
    for index, label in enumerate(learnt.labels):
        poses, color = learnt.poses(label), f"C{index % 10}"
        views = learnt.trace(label, poses)[:, :2]
        ax.plot(*views.T, ".", color=color)
        # On a surface: one ring for each level of elevation.
        for elevation in np.unique(poses[:, 1:].round(-1), axis=0):
            ring = np.column_stack([np.arange(361.0), np.tile(elevation, (361, 1))])
            ax.plot(*learnt.trace(label, ring)[:, :2].T, color=color, linewidth=1)
        _draw_label(ax, views[0], str(label), color)
    ax.set(xlabel="mode 1", ylabel="mode 2")
    return ax


def _close_polygon(outline: Floats) -> Floats:
    return np.vstack([outline, outline[:1]])


def _draw_label(ax: Axes, position: Any, text: str, color: str) -> None:
    box = {"facecolor": color, "edgecolor": "none", "pad": 1.5}
    ax.text(
        position[0],
        position[1],
        text,
        size=9,
        va="bottom",
        bbox=box,
        parse_math=False,
        usetex=False,
    )
