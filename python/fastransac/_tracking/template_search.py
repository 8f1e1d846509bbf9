"""Finds the copies of a template in an image, at unknown positions and scales."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import Floats, as_integer, as_number, as_real_array, as_threads
from .._images import ImageLike
from .template import SearchProblem, make_search_problems
from .template_alignment import TemplateAligner, resize_pixels, resize_template

_DEFAULT_SCALES = (0.25, 4.0)
# A template whose sides have a smaller geometric mean, in pixels, matches by chance.
_MIN_DEFAULT_SIDE = 16
_MIN_SIDE = 2
_SCALES_PER_OCTAVE = 8
# Candidates are searched at the resolution at which the template has this many pixels.
_SEARCH_PIXEL_COUNT = 24 * 24
# A candidate's score may be this fraction of its final score, since it is not aligned yet.
_MIN_CANDIDATE_SCORE_RATIO = 0.6
# Candidates are verified in order of score, until this many in a row have failed.
_MAX_CONSECUTIVE_FAILURES = 12
# Two boxes show the same copy if they share more than this fraction of the smaller one.
_MAX_OVERLAP = 0.5


@dataclass(frozen=True)
class TemplateMatch:
    """One copy of a template.

    Attributes:
        box: `(left, top, right, bottom)` in pixels; `image[top:bottom, left:right]` is the copy
            if they are integers.
        scale: the copy's size divided by the template's.
        score: the zero-mean normalized cross-correlation after alignment, at most 1.
    """

    box: tuple[float, float, float, float]
    scale: float
    score: float


def find_template(
    image: ImageLike,
    template: ImageLike,
    mask: ImageLike | None = None,
    scales: ArrayLike | None = None,
    *,
    min_score: float = 0.8,
    max_matches: int | None = None,
    threads: int | None = None,
) -> list[TemplateMatch]:
    """Finds the upright copies of `template` in `image`, with sub-pixel boxes, best first.

    Args:
        image, template, mask, threads: as for `match_template`.
        scales: one scale, or several whose minimum and maximum bound the search. By default 0.25
            to 4, but no reduction of the template below about 16 pixels.
        min_score: the minimum score of a match, from 0 to 1.
        max_matches: the maximum number of matches; None returns all.

    Returns:
        The matches; an empty list if the template is absent.

    >>> image = np.random.default_rng(0).random((30, 40)).repeat(4, 0).repeat(4, 1)
    >>> (match,) = find_template(image, image[20:60:2, 48:108:2])
    >>> [round(edge) for edge in match.box], round(match.scale, 1)
    ([48, 20, 108, 60], 2.0)
    """
    min_score, threads = as_number("min_score", min_score, 0, 1), as_threads(threads)
    if max_matches is not None:
        max_matches = as_integer("max_matches", max_matches, 1)
    problems = make_search_problems(image, template, mask, "ncc")
    size = np.array(problems[0].template.shape[1::-1])
    low, high = _as_scale_range(scales, size)
    low = max(low, min(1.0, _MIN_SIDE / float(size.min())))
    high = min(high, float((problems[0].image.shape[1::-1] / size).min()))
    if low > high:
        return []
    matches = [
        match
        for problem in problems
        for match in _find_matches(problem, (low, high), min_score, threads)
    ]
    matches.sort(key=lambda match: -match.score)
    boxes = np.array([match.box for match in matches])
    is_kept = np.ones(len(matches), bool)
    for index, box in enumerate(boxes):
        if is_kept[index]:
            is_kept[index + 1 :] &= ~_test_overlap(boxes[index + 1 :], box)
    return [matches[index] for index in np.flatnonzero(is_kept)[:max_matches]]


def _as_scale_range(scales: ArrayLike | None, size: NDArray[np.int_]) -> tuple[float, float]:
    if scales is None:
        low, high = _DEFAULT_SCALES
        return min(1.0, max(low, _MIN_DEFAULT_SIDE / math.sqrt(size.prod()))), high
    values = as_real_array("scales", scales)
    if values.dtype.kind == "b":
        raise TypeError("scales must be numbers, not bool")
    if values.ndim > 1 or not values.size or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"scales must be one or more finite positive numbers, not {values}")
    return float(values.min()), float(values.max())


def _find_matches(
    problem: SearchProblem, scale_range: tuple[float, float], min_score: float, threads: int | None
) -> list[TemplateMatch]:
    boxes = _find_candidates(problem, scale_range, _MIN_CANDIDATE_SCORE_RATIO * min_score, threads)
    aligner = TemplateAligner(problem, scale_range)
    matches, failure_count = [], 0
    while len(boxes) and failure_count < _MAX_CONSECUTIVE_FAILURES:
        candidate, boxes = boxes[0], boxes[1:]
        if alignment := aligner.align(candidate, min_score):
            box, scale, score = alignment
            matches.append(TemplateMatch(tuple(box.tolist()), scale, score))
            boxes, failure_count = boxes[~_test_overlap(boxes, box)], 0
        else:
            # Candidates with about the same edges would converge to the same box.
            tolerance = np.tile(0.1 * (candidate[2:] - candidate[:2]), 2)
            boxes = boxes[(np.abs(boxes - candidate) > tolerance).any(axis=1)]
            failure_count += 1
    return matches


def _find_candidates(
    problem: SearchProblem, scale_range: tuple[float, float], min_score: float, threads: int | None
) -> Floats:
    """The `(N, 4)` boxes at the local maxima of each scale's scores, best first."""
    size = np.array(problem.template.shape[1::-1])
    image_size = np.array(problem.image.shape[1::-1])
    pixel_count = size.prod() if problem.mask is None else np.count_nonzero(problem.mask)
    search_scale = min(1.0, max(math.sqrt(_SEARCH_PIXEL_COUNT / pixel_count), 6 / size.min()))
    scale_count = 1 + math.ceil(_SCALES_PER_OCTAVE * math.log2(scale_range[1] / scale_range[0]))
    image, boxes, scores = problem.image, [], []
    for scale in np.geomspace(*scale_range, scale_count):
        # The image is reduced only once per half octave; the template is resized for each scale.
        reduction = 2 ** (max(0, math.floor(2 * math.log2(scale / search_scale))) / 2)
        reduced_size = np.maximum(1, np.rint(image_size / reduction)).astype(int)
        if (reduced_size != image.shape[1::-1]).any():
            image = resize_pixels(image, reduced_size)
        pixel_size = image_size / reduced_size
        template_size = np.rint(scale * size / pixel_size).astype(int).clip(1, reduced_size)
        template, mask = resize_template(problem, template_size)
        score_map = SearchProblem(image, template, mask).compute_scores("ncc", threads)
        y, x = _find_peaks(score_map, min_score)
        centers = (np.column_stack([x, y]) + template_size / 2) * pixel_size
        boxes.append(np.hstack([centers - scale * size / 2, centers + scale * size / 2]))
        scores.append(score_map[y, x])
    return np.concatenate(boxes)[np.argsort(-np.concatenate(scores), kind="stable")]


def _find_peaks(scores: NDArray[np.float32], min_score: float) -> tuple[NDArray[np.intp], ...]:
    """The rows and columns of the scores above `min_score` that no neighbor exceeds."""
    height, width = scores.shape
    y, x = np.divmod(np.flatnonzero(scores > min_score), width)
    for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)):
        is_peak = scores[y, x] >= scores[(y + dy).clip(0, height - 1), (x + dx).clip(0, width - 1)]
        y, x = y[is_peak], x[is_peak]
    return y, x


def _test_overlap(boxes: Floats, box: Floats) -> NDArray[np.bool_]:
    sides = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
    areas = np.minimum((boxes[:, 2:] - boxes[:, :2]).prod(axis=1), (box[2:] - box[:2]).prod())
    return np.asarray(sides.clip(0).prod(axis=1) > _MAX_OVERLAP * areas)
