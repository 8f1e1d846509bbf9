"""Classifies an image pair by the rules of COLMAP's `two_view_geometry.cc`.

The method is that of Schönberger and Frahm (2016): compare the inlier counts of an essential
matrix, a fundamental matrix and a homography. It differs in five ways: the estimators are ours,
F and H relate undistorted pixels, H gets a wider threshold where there is no parallax, a weak pair
is fitted again without the ratio test, and a watermark, which may be text that differs between the
images, gives no inliers. As in COLMAP, a pair with a spherical camera has no F, and its H relates
rays.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._arguments import Floats, Indices, Mask
from .._estimators import Camera, Fit, fit_essential, fit_fundamental, fit_homography
from .._estimators.camera import convert_to_ray_homography
from .._estimators.two_view import fit_lens_homography
from .._matching import Matches
from .._matching.overlays import find_overlay_matches, measure_keypoint_agreement
from .records import CameraRecord, Configuration, TwoViewGeometry

# The defaults of COLMAP's `TwoViewGeometryOptions`.
_MIN_INLIERS = 15
_MIN_E_F_INLIER_RATIO = 0.95
_MAX_H_INLIER_RATIO = 0.8
_WATERMARK_MIN_INLIER_RATIO = 0.7
_WATERMARK_BORDER_SIZE = 0.1  # Relative to the image diagonal.
_WATERMARK_MAX_ERROR = 4.0  # In pixels.
# A homography that has half of the epipolar inliers is sampled with a probability of 0.998.
_PLANARITY_ITERATIONS = 100
# Noise is larger in a transfer error than in a Sampson distance, and can alone make 20% of a
# plane's points outliers of H. This factor applies if `Fit.configuration` finds no parallax.
_NO_PARALLAX_THRESHOLD_FACTOR = 2
# COLMAP's mapper needs this many inliers to start from a pair. A weaker pair is fitted again
# without the ratio test, and must then be more significant, as its matches are mostly wrong.
_MIN_STRONG_INLIERS, _MAX_WEAK_FALSE_ALARMS = 100, 1e-6

_DEGENERATE = TwoViewGeometry(Configuration.DEGENERATE, np.empty((0, 2), np.int64))
# COLMAP's mappers use a watermark's inliers unless `ignore_watermarks` is set.
_WATERMARK = TwoViewGeometry(Configuration.WATERMARK, np.empty((0, 2), np.int64))


@dataclass(frozen=True)
class View:
    """An image's `(N, 2)` keypoints in COLMAP's pixels; NaN where the lens has no inverse."""

    size: tuple[int, int]
    points: Floats
    pinhole_points: Floats  # In a pinhole camera with the same `K`.
    camera: Camera
    is_calibrated: bool  # False if the focal length is a guess.

    @classmethod
    def create(cls, record: CameraRecord, points: Floats) -> View:
        camera = record.to_camera()
        is_ideal = camera.model == "pinhole" and not np.any(camera.distortion)
        pinhole_points = points if is_ideal else camera.undistort(points, threads=1)
        return cls(record.size, points, pinhole_points, camera, record.has_prior_focal_length)


def estimate_geometry(
    view1: View, view2: View, matches: Matches, threshold: float, seed: int, threads: int
) -> TwoViewGeometry:
    """The configuration, inliers and matrices that COLMAP stores for a pair.

    The matches that are not `confident` are used only if the others give few inliers.
    """
    is_overlay = _detect_overlay(view1, view2, matches)
    has_overlay = np.count_nonzero(is_overlay & matches.confident) >= _MIN_INLIERS
    matches = matches[~is_overlay]
    options: dict[str, Any] = {"threshold": threshold, "seed": seed, "threads": threads}
    geometry = _classify_pair(view1, view2, matches[matches.confident], options)
    if len(geometry.inlier_matches) < _MIN_STRONG_INLIERS and not matches.confident.all():
        ranked = Matches(matches.pairs, scores=matches.scores)
        extended = _classify_pair(view1, view2, ranked, options, _MAX_WEAK_FALSE_ALARMS)
        geometry = max(geometry, extended, key=lambda result: len(result.inlier_matches))
    return _WATERMARK if has_overlay and geometry is _DEGENERATE else geometry


def _classify_pair(
    view1: View,
    view2: View,
    matches: Matches,
    options: dict[str, Any],
    max_false_alarms: float | None = None,
) -> TwoViewGeometry:
    if len(matches.pairs) < _MIN_INLIERS:
        return _DEGENERATE
    search_options: dict[str, Any] = options | {
        "matches": matches,
        "min_inliers": _MIN_INLIERS,
        "max_false_alarms": max_false_alarms,
    }
    calibrated_views = view1.points, view2.points, view1.camera, view2.camera
    has_sphere = "equirectangular" in (view1.camera.model, view2.camera.model)

    essential = fundamental = None
    if has_sphere or (view1.is_calibrated and view2.is_calibrated):
        essential = fit_essential(*calibrated_views, **search_options)
    if has_sphere:
        find_homography = partial(fit_lens_homography, *calibrated_views)
    else:
        fundamental = fit_fundamental(view1.pinhole_points, view2.pinhole_points, **search_options)
        find_homography = partial(fit_homography, view1.pinhole_points, view2.pinhole_points)
    min_essential_count = _MIN_E_F_INLIER_RATIO * _count_inliers(fundamental)
    epipolar: Fit | None
    if essential and _count_inliers(essential) > min_essential_count:
        configuration, epipolar = Configuration.CALIBRATED, essential
    else:
        configuration, epipolar = Configuration.UNCALIBRATED, fundamental

    if epipolar:
        largest = max(epipolar, fundamental or epipolar, key=_count_inliers)
        inlier_matches = matches.pairs[largest.inliers]
        homography = find_homography(
            matches=inlier_matches,
            max_iterations=_PLANARITY_ITERATIONS,
            max_false_alarms=math.inf,
            **options,
        )
        factor = 1 if epipolar.configuration == "general" else _NO_PARALLAX_THRESHOLD_FACTOR
        planar_count = np.count_nonzero(homography.residuals <= factor * options["threshold"])
        if planar_count > _MAX_H_INLIER_RATIO * _count_inliers(epipolar):
            configuration = Configuration.PLANAR_OR_PANORAMIC
    elif homography := find_homography(**search_options):
        configuration = Configuration.PLANAR_OR_PANORAMIC
        inlier_matches = matches.pairs[homography.inliers]
    else:
        return _DEGENERATE

    if _is_watermark(view1, view2, inlier_matches):
        return _WATERMARK
    E, H = essential.model if essential else None, homography.model
    if has_sphere:
        H = None if H is None else convert_to_ray_homography(H, view1.camera, view2.camera)
        return TwoViewGeometry(configuration, inlier_matches, None, E, H)
    F = fundamental.model if fundamental else essential.F if essential else None
    return TwoViewGeometry(configuration, inlier_matches, F, E, H)


def _count_inliers(fit: Fit | None) -> int:
    return int(np.count_nonzero(fit.inliers)) if fit else 0


def _detect_overlay(view1: View, view2: View, matches: Matches) -> Mask:
    """True for the matches on an overlay that is in the border or does not move.

    Without pixels, a small moving overlay elsewhere cannot be told from a small overlap.
    """
    points1, points2 = view1.points[matches.pairs[:, 0]], view2.points[matches.pairs[:, 1]]
    measure = partial(measure_keypoint_agreement, view1.points, (points1, points2), view1.size)
    sizes = view1.size, view2.size
    is_overlay = find_overlay_matches(points1, points2, matches.confident, sizes, measure)
    is_static = (np.abs(points2 - points1) <= _WATERMARK_MAX_ERROR).all(axis=1)
    if np.count_nonzero(is_overlay & is_static) >= _MIN_INLIERS:
        return is_overlay
    return is_overlay & _compute_edge_offsets(points1, view1.size)[1].any(axis=1)


def _is_watermark(view1: View, view2: View, inlier_matches: Indices) -> bool:
    """Whether most inliers are near the border, and share one translation or one line of text."""
    points1, points2 = view1.points[inlier_matches[:, 0]], view2.points[inlier_matches[:, 1]]
    offsets1, is_near_edge1 = _compute_edge_offsets(points1, view1.size)
    offsets2, is_near_edge2 = _compute_edge_offsets(points2, view2.size)
    # The digits of two different timestamps match at many translations, all parallel to the edge.
    is_on_line = is_near_edge1 & (np.abs(offsets2 - offsets1) <= _WATERMARK_MAX_ERROR)
    if is_on_line.mean(axis=0).max() >= _WATERMARK_MIN_INLIER_RATIO:
        return True
    is_in_border = is_near_edge1.any(axis=1) & is_near_edge2.any(axis=1)
    if is_in_border.mean() < _WATERMARK_MIN_INLIER_RATIO:
        return False
    # The median finds a translation that over half of the matches share, without sampling.
    translations = points2 - points1
    errors = np.linalg.norm(translations - np.median(translations, axis=0), axis=1)
    return bool(np.mean(errors <= _WATERMARK_MAX_ERROR) >= _WATERMARK_MIN_INLIER_RATIO)


def _compute_edge_offsets(points: Floats, size: tuple[int, int]) -> tuple[Floats, Mask]:
    """Per axis, the signed offset from the nearer edge, and whether it is within the border."""
    offsets = np.where(2 * points < size, points, points - size)
    return offsets, np.abs(offsets) < _WATERMARK_BORDER_SIZE * math.hypot(*size)
