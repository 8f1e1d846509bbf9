"""`match_images`: its arguments, the first pass, and the decision to escalate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from .._arguments import as_choice, as_integer, as_positive, as_seed, as_threads
from .._estimators import Fit
from .._estimators.camera import CameraLike, as_image_camera
from .._estimators.rejection import reject_fit
from .._features.extraction import MAX_FEATURES, METHODS, as_max_side
from .._images import ImageLike
from .._matching import Features
from .estimator import CAMERA_MODELS, MODELS, PairEstimator
from .result import ImageMatches
from .tentative import LocalMatches, detect_overlay, match_features
from .views import Extractor, View, get_extractor_name

if TYPE_CHECKING:
    from .hypotheses import Selection

# Scores of 0.1 and 0.25 are ratio tests of 0.9, the default of `match`, and 0.75.
_MIN_SCORE, _DISTINCTIVE_SCORE = 0.1, 0.25
# The first pass suffices with this many inliers, which hold this ratio of the distinctive matches.
_MIN_EASY_INLIERS, _MIN_EASY_INLIER_RATIO = 150, 0.75
# The first pass stands without the patches' support, as in heavy noise, if it is this significant
# and no hypothesis has this score. On repeated patterns it is wrong down to about 10⁻¹⁵.
_MAX_UNVERIFIED_LOG10_FALSE_ALARMS, _MAX_INCONCLUSIVE_SCORE = -20, 3.0
# Of the diagonal. Keypoints are far more precise, so a larger threshold means the wrong model.
_MAX_THRESHOLD_RATIO = 0.04
# A smaller image holds no patch.
_MIN_SIDE = 16


def match_images(
    image1: ImageLike,
    image2: ImageLike,
    camera1: CameraLike | None = None,
    camera2: CameraLike | None = None,
    model: str = "two_view",
    method: Extractor | Sequence[Extractor] = "auto",
    *,
    threshold: float | Literal["auto"] = "auto",
    max_features: int = MAX_FEATURES,
    max_side: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> ImageMatches:
    """Finds the geometry that relates two images, and the correspondences that support it.

    Matches on a timestamp or watermark that the images share are ignored.

    Args:
        image1, image2: Each a path, a Pillow image or an array, as for `extract`.
        camera1, camera2: The cameras of "two_view", "essential" and "rotation", as their
            estimators take them. One of pycolmap or PoseLib is converted to our pixel convention.
        model: "two_view", "essential", "fundamental", "homography", "affine", "similarity", "rigid"
            or "rotation": the estimator `fit_<model>`.
        method: "auto" starts with SIFT. If that is not conclusive, it verifies and expands the
            matches on the pixels, and adds detectors until one model has clearly the most evidence.
            Otherwise a method of `extract`, or a callable that takes an `(H, W)` or `(H, W, 3)` RGB
            array, of uint8 or of float32 from 0 to 1, and returns `Features`; these get one fit.
            The matches of a list of methods are pooled, and the list may include "auto".
        threshold: The largest residual of an inlier, in the original images' pixels.
        max_features, max_side: As for `extract`. A callable gets the image at its full size, unless
            `max_side` is given.
        seed, threads: As for the estimators. The result does not depend on `threads`.

    Returns:
        `ImageMatches`, with `fit` and its `(N, 2)` `points1` and `points2`. It is false, with a
        `reason`, for unrelated, blank or tiny images.

    >>> scene = np.random.default_rng(0).random((200, 300))
    >>> result = match_images(scene[:, 40:], scene[20:], model="rigid")
    >>> result.fit.transform([[0, 20]]).round() + 0
    array([[40.,  0.]])
    """
    model, methods = as_choice("model", model, MODELS), _as_methods(method)
    max_features = as_integer("max_features", max_features)
    max_side, seed, threads = as_max_side(max_side), as_seed(seed), as_threads(threads)
    threshold = threshold if isinstance(threshold, str) else as_positive("threshold", threshold)
    if model not in CAMERA_MODELS and not (camera1 is None and camera2 is None):
        raise ValueError(f"model {model!r} does not use camera1 or camera2")
    cameras = (
        None if camera1 is None else as_image_camera("camera1", camera1),
        None if camera2 is None else as_image_camera("camera2", camera2),
    )
    views = (
        View("image1", image1, max_features, max_side, threads),
        View("image2", image2, max_features, max_side, threads),
    )
    is_self_calibrated = model in ("essential", "rotation") and camera1 is camera2 is None
    if is_self_calibrated and views[0].size != views[1].size:
        raise ValueError(
            f"model {model!r} without camera1 and camera2 assumes one camera, "
            f"but the image sizes are {views[0].size} and {views[1].size}"
        )
    # The size is that of the view whose focal length is estimated, if there is one.
    size = views[0 if camera1 is None else 1].size
    estimator = PairEstimator(model, cameras, size, threshold, seed, threads)
    # Raises for an invalid threshold or combination of cameras, before any extraction.
    estimator.fit_model(np.empty((0, 2)), np.empty((0, 2)))
    return _match_views(views, estimator, methods)


def _as_methods(method: Extractor | Sequence[Extractor]) -> list[Extractor]:
    methods = list(method) if isinstance(method, list | tuple) else [method]
    if not methods:
        raise ValueError("method must not be an empty list")
    checked: list[Extractor] = []
    for item in methods:
        if not callable(item) and not isinstance(item, str):
            raise TypeError(
                f"method must be a name, a callable or a list of these, not {type(item).__name__}"
            )
        checked.append(item if callable(item) else as_choice("method", item, ("auto", *METHODS)))
    return checked


def _match_views(
    views: tuple[View, View], estimator: PairEstimator, methods: list[Extractor]
) -> ImageMatches:
    is_auto = "auto" in methods
    # Duplicate matches would count as further evidence.
    extractors = ["sift" if method == "auto" else method for method in methods]
    extractors = [item for index, item in enumerate(extractors) if item not in extractors[:index]]
    features = [_extract_pair(views, extractor) for extractor in extractors]
    counts = sum(len(pair[0]) for pair in features), sum(len(pair[1]) for pair in features)
    matches = LocalMatches.concatenate(
        match_features(*pair, estimator.threads) for pair in features
    )
    is_overlay = detect_overlay(matches, views)
    matches = matches[~is_overlay]
    rows = matches[matches.scores > _MIN_SCORE]
    fit = estimator.fit_model(rows.points1, rows.points2, scores=rows.scores)

    if not len(matches) or min(*views[0].gray.size, *views[1].gray.size) < _MIN_SIDE:
        is_auto = False
    if is_auto and not _is_conclusive(fit, rows):
        # Most pairs end before this, and need not import the other detectors.
        from .escalation import escalate
        from .hypotheses import fit_selection

        sift = features[extractors.index("sift")]
        selection, is_supported = escalate(views, estimator, matches, sift)
        if is_supported:
            fit, rows = fit_selection(selection, estimator), selection.matches
        elif not _is_acceptable_unverified(fit, selection, any(map(callable, methods))):
            fit = reject_fit(fit, "no_consensus", _explain_rejection(fit, selection))
    diagonal = math.hypot(*max(views[0].size, views[1].size))
    if fit and estimator.threshold == "auto" and fit.threshold > _MAX_THRESHOLD_RATIO * diagonal:
        reason = f"The matches fit a {fit.kind} model only to within {fit.threshold:.0f} pixels."
        fit = reject_fit(fit, "no_consensus", reason)
    if not fit:
        fit = replace(fit, reason=_explain_failure(fit, views, counts, int(is_overlay.sum())))
    return ImageMatches(fit, rows.points1.copy(), rows.points2.copy(), counts)


def _extract_pair(views: tuple[View, View], extractor: Extractor) -> tuple[Features, Features]:
    first, second = (view.extract_features(extractor) for view in views)
    kinds = [(part.descriptors.shape[1], part.metric) for part in (first, second)]
    if kinds[0] != kinds[1] and len(first) and len(second):
        raise ValueError(
            f"method {get_extractor_name(extractor)} must return one kind of descriptor, "
            f"but returned {first!r} for image1 and {second!r} for image2"
        )
    return first, second


def _is_conclusive(fit: Fit, rows: LocalMatches) -> bool:
    is_distinctive = rows.scores > _DISTINCTIVE_SCORE
    return bool(
        np.count_nonzero(fit.inliers) >= _MIN_EASY_INLIERS
        and fit.inliers[is_distinctive].sum() > _MIN_EASY_INLIER_RATIO * is_distinctive.sum()
        and len(fit.poses) < 2
    )


def _is_acceptable_unverified(fit: Fit, selection: Selection, has_callable: bool) -> bool:
    """A network matches across changes of appearance under which no patch aligns."""
    is_significant = has_callable or fit.log10_false_alarms <= _MAX_UNVERIFIED_LOG10_FALSE_ALARMS
    return (
        bool(fit)
        and is_significant
        and selection.score < _MAX_INCONCLUSIVE_SCORE
        and not selection.is_periodic
    )


def _explain_rejection(fit: Fit, selection: Selection) -> str:
    if selection.is_periodic:
        return "The images are ambiguous: they share only a periodic pattern."
    if selection.score < _MAX_INCONCLUSIVE_SCORE:
        return fit.reason or "Some features fit a model, but the pixels around them do not."
    return (
        "The images are ambiguous, as on a repeated pattern: a second model has "
        f"{selection.competitor_score / selection.score:.0%} of the best model's evidence."
    )


def _explain_failure(
    fit: Fit, views: tuple[View, View], feature_counts: tuple[int, int], overlay_count: int
) -> str:
    for view, count in zip(views, feature_counts, strict=True):
        if count == 0:
            return "{} ({} x {} pixels) has no features.".format(view.name, *view.size)
    if overlay_count:
        return (
            f"{fit.reason} {overlay_count} matches on a shared overlay, such as a timestamp or a "
            "watermark, were ignored."
        )
    return str(fit.reason)
