"""Plots of how two images relate."""

from __future__ import annotations  # inspect.signature would fail on `Axes` otherwise.

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_matrix, as_pairs
from .._estimators import Camera, Fit
from .._extras import import_optional
from .._images import ImageLike, as_gray, as_image, to_float
from .._matching import Features, Matches
from .._warping import warp_image
from .canvas import (
    INLIER_COLOR,
    NEUTRAL_COLOR,
    OUTLIER_COLOR,
    check_type,
    draw_dots,
    draw_images,
    draw_lines,
    get_points,
    subsample_evenly,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The vertices of an epipolar curve, over all directions in its epipolar plane.
_CURVE_VERTEX_COUNT = 2048


def matches(
    image1: ImageLike,
    image2: ImageLike,
    a: Features | ArrayLike,
    b: Features | ArrayLike,
    matches: Matches | ArrayLike | None = None,
    fit: Fit | None = None,
    *,
    limit: int | None = 150,
    ax: Axes | None = None,
) -> Axes:
    """Draws two images side by side, a dot per matched point and a line for `limit` matches.

    Args:
        a, b: each image's `Features` or `(N, 2)` points.
        matches: `Matches` or `(M, 2)` indices. By default the fit's, or else row to row.
        fit: colors its inliers green and the other matches red.

    >>> image = np.zeros((60, 80))
    >>> matches(image, image, [[10, 20]], [[12, 25]]).get_title()
    '1 matches'
    """
    x1, x2 = _get_matched_points(a, b, matches, fit)
    ax, (_, origin) = draw_images(ax, as_image("image1", image1), as_image("image2", image2))
    lines = np.stack([x1, x2 + origin], axis=1)
    is_inlier = np.ones(len(lines), bool) if fit is None else fit.inliers
    drawn_indices = subsample_evenly(np.arange(len(lines)), limit)
    for mask, color in (
        (~is_inlier, OUTLIER_COLOR),
        (is_inlier, NEUTRAL_COLOR if fit is None else INLIER_COLOR),
    ):
        draw_lines(ax, lines[drawn_indices[mask[drawn_indices]]], color, linewidths=0.6, alpha=0.8)
        draw_dots(ax, lines[mask].reshape(-1, 2), s=4, c=color, linewidths=0)
    prefix = "" if fit is None else f"{is_inlier.sum()} inliers of " if fit else "no model for "
    ax.set_title(f"{prefix}{len(lines)} matches")
    return ax


def epipolar_lines(
    image1: ImageLike,
    image2: ImageLike,
    a: Features | ArrayLike,
    b: Features | ArrayLike,
    fit: Fit | ArrayLike,
    *,
    limit: int | None = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draws `limit` inliers, each in one color with the epipolar line of its match.

    Args:
        a, b: each image's `Features` or `(N, 2)` points, as they were given to the estimator.
        fit: of a fundamental or essential matrix; or a 3×3 fundamental matrix, for all matches.
            If the fit's cameras have lens distortion, the lines are curves.

    >>> image, F = np.zeros((60, 80)), [[0, 0, 0], [0, 0, -1], [0, 1, 0]]
    >>> epipolar_lines(image, image, [[10, 20]], [[15, 20]], F).figure.savefig("lines.png")
    """
    if isinstance(fit, Fit):
        matrix = _get_fundamental_matrix(fit)
        x1, x2 = (points[fit.inliers] for points in _get_matched_points(a, b, None, fit))
    else:
        matrix = as_matrix("fit", fit, (3, 3))
        x1, x2 = _get_matched_points(a, b, None, None)
    indices = subsample_evenly(np.argsort(x1[:, 1]), limit)
    images = as_image("image1", image1), as_image("image2", image2)
    ax, origins = draw_images(ax, *images)
    colors = import_optional("matplotlib").colormaps["hsv"](np.arange(len(indices)) * 0.382 % 1)
    cameras = fit.cameras if isinstance(fit, Fit) else None
    views = (x1[indices], x2[indices], matrix), (x2[indices], x1[indices], matrix.T)
    for index, (points, other_points, line_matrix) in enumerate(views):
        (height, width), origin = images[index].shape[:2], origins[index]
        if cameras and any(map(_has_distortion, cameras)):
            view_cameras = cameras[index], cameras[1 - index]
            segments = _compute_epipolar_curves(other_points, line_matrix, *view_cameras) + origin
        else:
            segments = _compute_epipolar_segments(other_points, line_matrix, width, height) + origin
        clip_box = import_optional("matplotlib.patches").Rectangle(
            origin - 0.5, width, height, transform=ax.transData
        )
        draw_lines(ax, segments, colors, linewidths=1).set_clip_path(clip_box)
        draw_dots(ax, points + origin, s=30, c=colors, edgecolors="black", zorder=3)
    ax.set_title("epipolar lines")
    return ax


def overlay(
    image1: ImageLike, image2: ImageLike, fit: Fit | ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Warps the first image onto the second. They are grey where they agree; where they do not,
    the first shows as magenta and the second as green.

    `fit` is as for `warp_image`.

    >>> image = np.random.default_rng(0).random((60, 80))
    >>> overlay(image, image, np.eye(3)).figure.savefig("overlay.png")
    """
    gray1, gray2 = to_float(as_gray("image1", image1)), to_float(as_gray("image2", image2))
    if not (gray1.size and gray2.size):
        raise ValueError("image1 and image2 must not be empty")
    warped = warp_image(gray1, fit, (gray2.shape[1], gray2.shape[0]), fill=np.nan)
    is_outside = np.isnan(warped)
    np.divide(gray2, 2, out=warped, where=is_outside)
    colors = np.dstack([warped, gray2, warped])
    np.copyto(colors[:, :, 1], warped, where=is_outside)
    ax, _ = draw_images(ax, colors)
    ax.set_title("first image (magenta) warped onto the second (green)")
    return ax


def _get_model(fit: Fit) -> Any:
    if not fit:
        raise ValueError(f"fit has no model to draw: {fit.reason}")
    return fit.model


def _get_fundamental_matrix(fit: Fit) -> Floats:
    _get_model(fit)
    if fit.F is None:
        raise ValueError(f"fit is of a {fit.kind} model, which has no epipolar lines")
    return fit.F


def _get_matched_points(
    a: Features | ArrayLike, b: Features | ArrayLike, pairs: Any, fit: Fit | None
) -> tuple[Floats, Floats]:
    """The points of each match."""
    x1, x2 = get_points("a", a), get_points("b", b)
    if fit is not None:
        fit_pairs = check_type("fit", fit, Fit).pairs
        pairs = fit_pairs if pairs is None else pairs
    if pairs is not None:
        pairs = as_pairs("matches", pairs)
        if (pairs >= [len(x1), len(x2)]).any():
            raise ValueError(f"matches must index the {len(x1)} and {len(x2)} points of a and b")
        x1, x2 = x1[pairs[:, 0]], x2[pairs[:, 1]]
    if len(x1) != len(x2):
        raise ValueError(f"without matches, a and b must pair up, not be {len(x1)} and {len(x2)}")
    if fit is not None and len(fit.inliers) != len(x1):
        raise ValueError(f"fit has {len(fit.inliers)} rows, but a and b have {len(x1)} matches")
    return x1, x2


def _compute_epipolar_segments(
    points: Floats, line_matrix: Floats, width: int, height: int
) -> Floats:
    """`(N, 2, 2)` endpoints of each point's epipolar line, extended beyond the image."""
    with np.errstate(invalid="ignore", divide="ignore"):
        lines = points @ line_matrix[:2] + line_matrix[2]
        lines = lines / np.hypot(lines[:, :1], lines[:, 1:2])
        normals, center = lines[:, :2], np.array([width, height]) / 2
        nearest = center - normals * (normals @ center + lines[:, 2])[:, None]
        half_segment = normals[:, ::-1] * [-1, 1] * (width + height)
        return np.stack([nearest - half_segment, nearest + half_segment], axis=1)


def _has_distortion(camera: Camera) -> bool:
    return camera.model != "pinhole" or camera.distortion is not None


def _compute_epipolar_curves(
    points: Floats, line_matrix: Floats, camera: Camera, other_camera: Camera
) -> Floats:
    """`(N, K, 2)` vertices of the image in `camera` of the epipolar plane of each point of
    `other_camera`; NaN where the lens does not map the direction.

    It works on rays, because a fisheye's points beyond 90° have no undistorted pixel.
    """
    normals = other_camera.unproject(points) @ other_camera.K.T @ line_matrix @ camera.K
    with np.errstate(invalid="ignore", divide="ignore"):
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        sideways = np.cross(normals, [0, 0, 1])
        sideways /= np.linalg.norm(sideways, axis=1, keepdims=True)
    forward = np.cross(sideways, normals)
    # A long lens sees a small angle around the optical axis, so the vertices are denser there.
    steps = np.linspace(-1, 1, _CURVE_VERTEX_COUNT)[:, None]
    angles = np.pi * steps * np.abs(steps)
    rays = (np.cos(angles) * forward[:, None] + np.sin(angles) * sideways[:, None]).reshape(-1, 3)
    pixels = camera.project(rays)
    # Outside its monotonic range, a distortion polynomial folds rays back into the image.
    pixels[~(np.linalg.norm(camera.unproject(pixels) - rays, axis=1) < 1e-4)] = np.nan
    if camera.model == "equirectangular":
        # No segment may cross the seam.
        pixels[:-1][np.abs(np.diff(pixels[:, 0])) > np.pi * camera.K[0, 0]] = np.nan
    return pixels.reshape(len(points), _CURVE_VERTEX_COUNT, 2)
