"""Further sources of tentative matches, for pairs that SIFT does not decide."""

import math
from dataclasses import replace

import numpy as np

from .._core import features as core
from .._features import extract
from .._features.extraction import extract_reduced
from .._images import Pixels, to_float
from .._matching import Features
from .._warping import warp_image
from .tentative import LocalMatches, match_features
from .views import View

# The feature count of each source, relative to `max_features`.
_AFFINE_FEATURE_RATIO, _TILTED_FEATURE_RATIO, _UPRIGHT_FEATURE_RATIO = 0.75, 0.375, 1.5
# SIFT tolerates a tilt of about 1.5, so this covers up to 3.3: a surface seen at 72 degrees.
_TILT, _TILT_DIRECTION_COUNT = 2.2, 4
# In pixels: features nearer to the edge of a warped image lie on that edge.
_TILTED_MARGIN = 3
# The σ of the neighborhood that sets the local contrast, in pixels, and the contrast under which
# nothing is amplified, relative to the intensity range.
_CONTRAST_SIGMA, _CONTRAST_FLOOR = 12.0, 0.03
# The same for an edge map, and the σ of its gradient.
_EDGE_CONTRAST_SIGMA, _EDGE_FLOOR, _EDGE_SIGMA = 8.0, 0.002, 1.0


def match_affine_regions(views: tuple[View, View]) -> LocalMatches:
    """Matches of Hessian-affine regions and of MSERs."""

    def extract_regions(view: View, method: str) -> Features:
        count = math.ceil(_AFFINE_FEATURE_RATIO * view.max_features)
        return extract_reduced(view.working_image, method, "sift", count, None, view.threads)

    return LocalMatches.concatenate(
        match_features(
            extract_regions(views[0], method), extract_regions(views[1], method), views[0].threads
        )
        for method in ("hessian_affine", "mser")
    )


def match_tilted_views(views: tuple[View, View], sift: tuple[Features, Features]) -> LocalMatches:
    """Matches each image's `sift` features with foreshortened copies of the other image.

    Cf. ASIFT (Morel and Yu 2009), which simulates several tilts and matches all pairs of copies.
    """
    parts, threads = [], views[0].threads
    for angle in np.linspace(0, np.pi, _TILT_DIRECTION_COUNT, endpoint=False):
        parts.append(match_features(_extract_tilted(views[0], angle), sift[1], threads))
        parts.append(match_features(sift[0], _extract_tilted(views[1], angle), threads))
    return LocalMatches.concatenate(parts)


def _extract_tilted(view: View, angle: float) -> Features:
    """SIFT features of the image compressed along the direction `angle`, mapped back."""
    image, cos, sin = view.working_image, math.cos(angle), math.sin(angle)
    linear = np.array([[cos / _TILT, sin / _TILT], [-sin, cos]])
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * image.size @ linear.T
    matrix = np.vstack([np.column_stack([linear, -corners.min(axis=0)]), [0, 0, 1]])
    width, height = np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
    tilted = warp_image(image.pixels, matrix, (width, height), threads=view.threads)
    count = math.ceil(_TILTED_FEATURE_RATIO * view.max_features)
    features = extract(tilted, max_features=count, threads=view.threads)
    inverse = np.linalg.inv(linear)
    points = (features.points + corners.min(axis=0)) @ inverse.T
    is_inside = (points >= _TILTED_MARGIN) & (points < np.subtract(image.size, _TILTED_MARGIN + 1))
    frames = image.transform.step[:, None] * inverse @ np.asarray(features.frames)
    original_points = image.transform.to_original(points)
    return Features(original_points, features.descriptors, frames)[is_inside.all(axis=1)]


def match_upright_features(views: tuple[View, View]) -> LocalMatches:
    """Matches of upright SIFT at equalized contrast, with signed and with unsigned gradients.

    Between day and night or two sensors, the dominant orientation and the sign of an edge do not
    repeat. Cf. HalfRootSIFT in WxBS (Mishkin et al. 2015).
    """
    first, second = map(_extract_upright, views)
    return LocalMatches.concatenate(
        match_features(_center(first, is_signed), _center(second, is_signed), views[0].threads)
        for is_signed in (True, False)
    )


def _extract_upright(view: View) -> Features:
    image, threads = view.working_image, view.threads
    values = _normalize_range(image.pixels)
    values -= core.blur(values, _CONTRAST_SIGMA, threads)
    values /= np.sqrt(core.blur(values * values, _CONTRAST_SIGMA, threads) + _CONTRAST_FLOOR**2)
    count = math.ceil(_UPRIGHT_FEATURE_RATIO * view.max_features)
    equalized = replace(image, pixels=values)
    return extract_reduced(equalized, "sift", "sift", count, None, threads, is_upright=True)


def _center(features: Features, is_signed: bool) -> Features:
    """Subtracts the image's mean descriptor, which holds much of a change of appearance."""
    descriptors = features.descriptors
    if not is_signed:
        # RootSIFT holds the square roots of 8 orientation bins per cell; opposite bins are summed.
        bins = np.square(descriptors).reshape(-1, 16, 2, 4)
        descriptors = np.sqrt(bins[:, :, 0] + bins[:, :, 1]).reshape(-1, 64)
    centered = descriptors - descriptors.sum(axis=0) / max(1, len(descriptors))
    centered /= np.linalg.norm(centered, axis=1, keepdims=True) + 1e-9
    return Features(features.points, centered, features.frames)


def compute_edge_map(view: View) -> Pixels:
    """The working image's gradient magnitude, relative to its local mean."""
    smoothed = core.blur(_normalize_range(view.working_image.pixels), _EDGE_SIGMA, view.threads)
    dy, dx = np.gradient(smoothed)
    magnitude: Pixels = np.sqrt(dx * dx + dy * dy)
    local_mean = core.blur(magnitude, _EDGE_CONTRAST_SIGMA, view.threads)
    return magnitude / (magnitude + local_mean + _EDGE_FLOOR)


def _normalize_range(pixels: Pixels) -> Pixels:
    values = to_float(pixels)
    return (values - values.min()) / max(np.ptp(values), np.float32(1e-9))
