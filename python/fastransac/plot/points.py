"""Plots of the points of one image or data set."""

from __future__ import annotations  # inspect.signature would fail on `Axes` otherwise.

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_points
from .._estimators import Fit
from .._images import ImageLike, as_image
from .._matching import Features
from .._tracking import Tracks
from .canvas import (
    INLIER_COLOR,
    NEUTRAL_COLOR,
    OUTLIER_COLOR,
    check_item_types,
    check_type,
    draw_dots,
    draw_images,
    draw_lines,
    get_axis,
    get_points,
    subsample_evenly,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def keypoints(
    image: ImageLike,
    features: Features | ArrayLike,
    *,
    limit: int | None = 60,
    ax: Axes | None = None,
) -> Axes:
    """Draws a dot per point, and for `limit` of them the frame's ellipse and direction.

    >>> import fastransac as fr
    >>> image = np.random.default_rng(0).random((60, 80))
    >>> keypoints(image, fr.extract(image)).figure.savefig("keypoints.png")
    """
    points = get_points("features", features)
    ax, _ = draw_images(ax, as_image("image", image))
    if isinstance(features, Features) and features.frames is not None:
        indices = subsample_evenly(np.arange(len(points)), limit)
        angles = np.linspace(0, 2 * np.pi, 33)
        outline = np.vstack([[0, 0], np.column_stack([np.cos(angles), np.sin(angles)])])
        with np.errstate(invalid="ignore"):
            ellipses = points[indices, None] + outline @ features.frames[indices].transpose(0, 2, 1)
        draw_lines(ax, ellipses, INLIER_COLOR, linewidths=0.7)
    draw_dots(ax, points, s=4, c=NEUTRAL_COLOR, linewidths=0, zorder=3)
    ax.set_title(f"{len(points)} keypoints")
    return ax


def tracks(image: ImageLike, tracks: Tracks | Iterable[Tracks], *, ax: Axes | None = None) -> Axes:
    """Draws on the last frame the trajectory of each active point, and a cross where one was lost.

    `tracks` is the result of `track`, or the successive results of one `Tracker`.

    >>> import fastransac as fr
    >>> image = np.random.default_rng(0).random((60, 80))
    >>> tracks(image, fr.track(image, image, [[30, 30]])).get_title()
    '1 of 1 points tracked'
    """
    history = [tracks] if isinstance(tracks, Tracks) else check_item_types("tracks", tracks, Tracks)
    if not history:
        raise ValueError("tracks must not be empty")
    last = history[-1]
    ax, _ = draw_images(ax, as_image("image", image))
    steps = [
        np.stack([step.previous, step.points], axis=1)[
            (step.ages > 0) & np.isin(step.ids, last.ids[last.found])
        ]
        for step in history
    ]
    draw_lines(ax, np.concatenate(steps), INLIER_COLOR, linewidths=0.9)
    draw_dots(ax, last.points[last.found], s=7, c=NEUTRAL_COLOR, linewidths=0, zorder=3)
    draw_dots(ax, last.previous[~last.found], s=12, c=OUTLIER_COLOR, marker="x", linewidths=0.9)
    ax.set_title(f"{np.count_nonzero(last.ages)} of {len(last)} points tracked")
    return ax


def line(points: ArrayLike, fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draws `(N, 2)` points, the line of `fit_line`, and the band that holds its inliers.

    >>> import fastransac as fr
    >>> points = [[x, 2 * x + 1] for x in range(20)] + [[3, 30]]
    >>> line(points, fr.fit_line(points)).get_title()
    '20 inliers of 21 points'
    """
    points = _as_fitted_points(points, fit, 2, ("line",))
    ax = _draw_inliers(ax, points, fit)
    if fit:
        origin, direction = np.asarray(fit.model)
        projections = (points[fit.inliers] - origin) @ direction
        endpoints = origin + np.outer([projections.min(), projections.max()], direction)
        offset = fit.threshold * np.array([-direction[1], direction[0]])
        band = np.vstack([endpoints + offset, endpoints[::-1] - offset])
        _draw_model(ax, band, endpoints, fit)
    return _label_fit(ax, fit)


def ellipse(points: ArrayLike, fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draws `(N, 2)` points, the curve of `fit_ellipse` or `fit_circle`, and its inliers' band.

    >>> import fastransac as fr
    >>> points = [[5 * np.cos(angle), 3 * np.sin(angle)] for angle in range(20)] + [[1, 1]]
    >>> ellipse(points, fr.fit_ellipse(points)).get_title()
    '20 inliers of 21 points'
    """
    points = _as_fitted_points(points, fit, 2, ("ellipse", "circle"))
    ax = _draw_inliers(ax, points, fit)
    if fit:
        _draw_ellipse(ax, fit, *fit.model)
    return _label_fit(ax, fit)


def cylinder(points: ArrayLike, fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draws `(N, 3)` points and the circle of `fit_cylinder`, as seen along its axis.

    The axis is at the origin. Without a model, the view is along z.

    >>> import fastransac as fr
    >>> points = [[np.cos(angle), np.sin(angle), angle % 7] for angle in range(30)]
    >>> cylinder(points, fr.fit_cylinder(points)).get_title()
    '30 inliers of 30 points'
    """
    points = _as_fitted_points(points, fit, 3, ("cylinder",))
    if not fit:
        return _label_fit(_draw_inliers(ax, points[:, :2], fit), fit)
    normals = np.linalg.svd(fit.model[None, 3:6]).Vh[1:]
    with np.errstate(invalid="ignore"):
        ax = _draw_inliers(ax, (points - fit.model[:3]) @ normals.T, fit)
    _draw_ellipse(ax, fit, 0, 0, fit.model[6])
    return _label_fit(ax, fit)


def _as_fitted_points(
    points: ArrayLike, fit: Fit, dimensions: int, kinds: tuple[str, ...]
) -> Floats:
    points = as_points("points", points, (dimensions,))
    check_type("fit", fit, Fit)
    if len(fit.inliers) != len(points) or fit.kind not in kinds:
        estimators = " or ".join(f"fit_{kind}" for kind in kinds)
        raise ValueError(f"fit must be what {estimators} gave for these points")
    return points


def _draw_inliers(ax: Axes | None, points: Floats, fit: Fit) -> Axes:
    ax, outliers = get_axis(ax, 7, 6), points[~fit.inliers]
    draw_dots(ax, outliers, s=14, c=OUTLIER_COLOR, marker="x", linewidths=0.8, label="outliers")
    if fit:
        draw_dots(ax, points[fit.inliers], s=10, c="#0b8f5a", linewidths=0, label="inliers")
    return ax


def _draw_ellipse(
    ax: Axes, fit: Fit, x: float, y: float, major: float, minor: float = 0, radians: float = 0
) -> None:
    """Without `minor`, a circle."""
    angles, minor = np.linspace(0, 2 * np.pi, 361), minor or major
    cos, sin, rotation = np.cos(angles), np.sin(angles), np.exp(1j * radians)
    curve = x + 1j * y + rotation * (major * cos + 1j * minor * sin)
    offsets = fit.threshold * rotation * np.sign(minor * cos + 1j * major * sin)
    band = np.concatenate([curve + offsets, (curve - offsets)[::-1]])
    _draw_model(ax, band.view(float).reshape(-1, 2), curve.view(float).reshape(-1, 2), fit)
    ax.set_aspect("equal", adjustable="datalim")


def _draw_model(ax: Axes, band: Floats, curve: Floats, fit: Fit) -> None:
    ax.fill(*band.T, color=INLIER_COLOR, alpha=0.3, linewidth=0, label="threshold", zorder=0)
    ax.plot(*curve.T, color="black", linewidth=1, label=fit.kind)


def _label_fit(ax: Axes, fit: Fit) -> Axes:
    summary = f"{fit.inliers.sum()} inliers of {len(fit.inliers)} points"
    ax.set_title(summary if fit else f"no {fit.kind}")
    ax.legend(loc="upper right")
    return ax
