"""Searches a scene for cut-outs, and decides between those that explain the same edges."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arguments import Floats
from .._core import recognition as core
from .._pixels import add_channel_axis
from .aggregation import Instance, ViewDetection
from .cutout_comparison import Comparison, compare_cutout
from .cutouts import MARGIN, Cutout
from .gallery import ViewKey
from .rectification import apply_homography
from .views import Scene, View

# The limits in this module separate the marks of `benches/logos.py` from their look-alikes.
# The score rises from 0 to 100 as the supported fraction of the edges rises from a base to 1. The
# base falls with the perimeter, in nominal sides: background imitates a simple shape more easily.
_PERIMETERS, _BASE_SUPPORTS = (4, 12), (0.8, 0.65)
# For the same reason a simple shape needs more contrast, and a luma closer to its own, in levels.
_SIMPLE_PERIMETERS, _MIN_CONTRASTS, _MAX_LUMA_CHANGES = (4, 6), (25, 0), (50, 110)
# The limits of `Comparison`. Clutter raises that of the extra area, up to a maximum.
_MAX_MISSING, _MAX_EXTRA, _MAX_CLUTTER, _MIN_GAIN = 0.03, 0.15, 2.5, 0.25
# A gray, black or white shape with this perimeter is distinctive in any color.
_MIN_RECOLORED_PERIMETER = 8
# The chroma, in levels, under which a color is gray.
_MAX_GRAY_CHROMA = 14
# The limit of a pose: the ratio of its singular values, and of the depths of two corners.
_MAX_ANISOTROPY, _MAX_DEPTH_RATIO = 1.7, 1.6
# The spacing of a `ViewDetection`, in pixels of the cut-out; at least 6 in the scene.
_SPACING = 8


@dataclass(frozen=True, eq=False)
class _Candidate:
    detection: ViewDetection
    homography: Floats
    scale: float
    support: float
    # Breaks ties between poses of a symmetric shape, and between shapes that differ by rotation.
    upright_bonus: float


class CutoutSearch:
    def __init__(self, scene: Scene, min_score: float, threads: int | None) -> None:
        self._pixels, self._min_score, self._threads = scene.pixels, min_score, threads
        self._ranked: list[tuple[float, ViewDetection]] = []
        self._lookalikes: list[ViewDetection] = []

    @cached_property
    def _core_scene(self) -> core.CutoutScene:
        return core.CutoutScene(add_channel_axis(self._pixels), self._threads)

    def search_view(self, key: ViewKey, view: View) -> None:
        """Records every instance of the view's cut-out."""
        cutout = view.cutout
        assert cutout is not None
        accepted: list[ViewDetection] = []
        for candidate in self._list_candidates(key, view, cutout):
            if any(_is_explained(candidate.detection, other) for other in accepted):
                continue
            comparison = compare_cutout(cutout, self._pixels, candidate.homography, candidate.scale)
            if _has_extra_strokes(comparison):
                self._lookalikes.append(candidate.detection)
            elif _is_complete(comparison, cutout) and _is_same_color(comparison, cutout):
                accepted.append(candidate.detection)
                # Of two cut-outs at one position, the one that explains more edges has priority.
                color_distance = np.linalg.norm(comparison.scene_color - comparison.model_color)
                quality = candidate.support + candidate.upright_bonus - color_distance / 1000
                length = cutout.perimeter * candidate.scale
                self._ranked.append((length * float(quality) ** 2, candidate.detection))

    def select_instances(self) -> list[Instance]:
        """The recorded instances, of which no two share most of their edges."""
        selected: list[ViewDetection] = []
        for _, detection in sorted(self._ranked, key=lambda entry: -entry[0]):
            if not any(_is_explained(detection, other) for other in selected):
                selected.append(detection)
        return [Instance([detection], detection.score) for detection in selected]

    def overrules(self, instance: Instance, view: View) -> bool:
        """Whether a recorded instance or look-alike replaces one that features of `view` gave."""
        side = instance.sides[0]
        others = [detection for _, detection in self._ranked]
        others += [each for each in self._lookalikes if each.name == side.name]
        return any(
            (other.name == side.name or view.is_flat)
            and other.area > side.area / 4
            and np.median(core.compute_outside_distances(side.outline, other.patch_positions))
            < other.spacing
            for other in others
        )

    def _list_candidates(self, key: ViewKey, view: View, cutout: Cutout) -> list[_Candidate]:
        """The alignments with a plausible pose and at least the minimum score, best first."""
        base_support = float(np.interp(cutout.perimeter, _PERIMETERS, _BASE_SUPPORTS))
        min_support = base_support + (1 - base_support) * self._min_score / 100
        alignments = self._core_scene.locate_template(cutout.template, min_support, self._threads)
        outline = cutout.from_original(view.crop_transform.to_original(view.outline))
        candidates = []
        for rows, support, matches in alignments:
            homography = np.array(rows)
            if (pose := _decompose_pose(homography, cutout)) is None:
                continue
            scale, rotation = pose
            score = 100 * (support - base_support) / (1 - base_support)
            matches[:, :2] = view.crop_transform.from_original(cutout.to_original(matches[:, :2]))
            detection = ViewDetection(
                *key,
                apply_homography(homography, outline),
                matches,
                _SPACING * max(scale, 0.75),
                matches[:, 2:].copy(),
                np.full(len(matches), score / len(matches)),
            )
            upright_bonus = 0.02 * math.cos(rotation)
            candidates.append(_Candidate(detection, homography, scale, support, upright_bonus))
        return sorted(candidates, key=lambda each: -each.support - each.upright_bonus)


def _has_extra_strokes(comparison: Comparison) -> bool:
    return comparison.extra > _MAX_EXTRA + min(1.25 * comparison.clutter, _MAX_CLUTTER)


def _is_complete(comparison: Comparison, cutout: Cutout) -> bool:
    min_contrast = np.interp(cutout.perimeter, _SIMPLE_PERIMETERS, _MIN_CONTRASTS)
    has_contrast = comparison.contrast >= min_contrast or not cutout.is_single_color
    return bool(
        has_contrast and comparison.missing <= _MAX_MISSING and comparison.gain >= _MIN_GAIN
    )


def _is_same_color(comparison: Comparison, cutout: Cutout) -> bool:
    """Whether lighting can explain the color in the scene. A gray scene has only its luma."""
    model, scene = comparison.model_color, comparison.scene_color
    model_chroma, scene_chroma = (float(np.linalg.norm(color[1:])) for color in (model, scene))
    if model_chroma > _MAX_GRAY_CHROMA:
        # The hue is within 37°, and a quarter of the chroma remains.
        has_same_hue = model[1:] @ scene[1:] > 0.8 * model_chroma * scene_chroma
        return bool(has_same_hue and scene_chroma > model_chroma / 4)
    if cutout.is_single_color and cutout.perimeter >= _MIN_RECOLORED_PERIMETER:
        return True
    max_luma_change = np.interp(cutout.perimeter, _SIMPLE_PERIMETERS, _MAX_LUMA_CHANGES)
    chroma_change = np.linalg.norm(scene[1:] - model[1:])
    return bool(abs(scene[0] - model[0]) < max_luma_change and chroma_change < 2 * _MAX_GRAY_CHROMA)


def _is_explained(detection: ViewDetection, other: ViewDetection) -> bool:
    """Whether most of the edges of `detection` are edges of `other`."""
    points = detection.patch_positions
    return bool(other.covers_points(points[:: 1 + len(points) // 64], 0.6).mean() > 0.6)


def _decompose_pose(homography: Floats, cutout: Cutout) -> tuple[float, float] | None:
    """The scale and the rotation in radians, or None if the distortion exceeds its limits."""
    size = np.array(cutout.mask.shape[::-1])
    corners = MARGIN + size * np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])
    depths = corners @ homography[2, :2] + homography[2, 2]
    if not 0 < depths.max() < _MAX_DEPTH_RATIO * depths.min():
        return None
    mapped = apply_homography(homography, corners)
    (a, c), (b, d) = np.array([[-1, 1, -1, 1], [-1, -1, 1, 1]]) @ mapped / (2 * size[:, None])
    determinant = a * d - b * c
    if a * a + b * b + c * c + d * d >= (_MAX_ANISOTROPY + 1 / _MAX_ANISOTROPY) * determinant:
        return None
    return math.sqrt(determinant), math.atan2(c - b, a + d)
