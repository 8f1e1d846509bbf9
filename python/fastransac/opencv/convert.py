"""`Features` and `Matches` to and from OpenCV's keypoints and matches."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import as_number, as_real_array
from .._extras import import_optional
from .._matching import Features, Matches


def from_keypoints(
    keypoints: Iterable[Any],
    descriptors: ArrayLike | None,
    metric: str | None = None,
    *,
    magnification: float = 1.0,
) -> Features:
    """`Features` from what `detectAndCompute` returns. Bytes need `metric`: "hamming" for ORB.

    `magnification` is the described region's diameter over a keypoint's `size`. With 7,
    SIFT's frames are like those of `extract`.

    >>> import cv2
    >>> from_keypoints([cv2.KeyPoint(3, 4, size=10, angle=90)], [[0.5]]).frames.round() + 0
    array([[[ 0., -5.],
            [ 5.,  0.]]])
    """
    try:
        fields = [(*point.pt, point.size, point.angle, point.response) for point in keypoints]
    except AttributeError, TypeError:
        raise TypeError("keypoints must be a sequence of cv2.KeyPoint") from None
    x, y, sizes, angles, responses = np.array(fields).reshape(-1, 5).T
    if descriptors is None and not fields:
        # OpenCV's result for an image without keypoints.
        descriptors = np.empty((0, 32), np.uint8) if metric == "hamming" else np.empty((0, 128))
    rows = as_real_array("descriptors", descriptors)  # type: ignore[arg-type]
    if rows.shape[:1] != (len(fields),):
        raise ValueError(
            f"descriptors must have one row per keypoint ({len(fields)}), not shape {rows.shape}"
        )
    # An angle of -1 means that there is none.
    rotations = np.exp(1j * np.radians(np.where(angles == -1, 0, angles)))
    axes = rotations * sizes * _as_magnification(magnification) / 2
    frames = np.column_stack([axes.real, -axes.imag, axes.imag, axes.real]).reshape(-1, 2, 2)
    return Features(np.column_stack([x, y]), rows, frames, responses, metric)


def _as_magnification(value: float) -> float:
    return as_number("magnification", value, 1e-6, 1e6)


@np.errstate(invalid="ignore")
def to_keypoints(features: Features, *, magnification: float = 1.0) -> tuple[list[Any], Any]:
    """Keypoints and descriptors, as from `detectAndCompute`. An ellipse becomes a circle.

    >>> to_keypoints(Features([[3, 4]], [[0.5]]))[0][0].pt
    (3.0, 4.0)
    """
    if not isinstance(features, Features):
        raise TypeError(f"features must be Features, not {type(features).__name__}")
    frames, count = features.frames, len(features)
    sizes, angles = np.ones(count), np.full(count, -1.0)
    if frames is not None:
        sizes = 2 * np.abs(np.linalg.det(frames)) ** 0.5 / _as_magnification(magnification)
        angles = np.degrees(np.arctan2(frames[:, 1, 0], frames[:, 0, 0])) % 360
    responses = np.zeros(count) if features.responses is None else features.responses
    rows = np.column_stack([features.points, sizes, angles, responses]).tolist()
    keypoint, descriptors = import_optional("cv2").KeyPoint, features.descriptors
    dtype = np.uint8 if descriptors.dtype == np.uint8 else np.float32
    return [keypoint(*row) for row in rows], descriptors.astype(dtype)


def from_dmatches(matches: Iterable[Any]) -> Matches:
    """`Matches` from a matcher's `match`; or from `knnMatch`, scored by 1 minus the ratio.

    >>> import cv2
    >>> from_dmatches([[cv2.DMatch(0, 7, 1.0), cv2.DMatch(0, 2, 4.0)]]).scores
    array([0.75])
    """
    try:
        return _convert_dmatches(matches)
    except AttributeError, TypeError:
        raise TypeError("matches must be a sequence of cv2.DMatch, or of lists of them") from None


def _convert_dmatches(matches: Iterable[Any]) -> Matches:
    pairs, distances, scores = [], [], []
    for neighbors in matches:
        if isinstance(neighbors, list | tuple):
            if not neighbors:
                continue
            best, second = neighbors[0], neighbors[min(1, len(neighbors) - 1)].distance
            scores.append(1 - best.distance / second if second else 0.0)
        else:
            best = neighbors
            scores.append(-best.distance)
        pairs.append((best.queryIdx, best.trainIdx))
        distances.append(best.distance)
    return Matches(pairs, distances, scores)


def to_dmatches(matches: Matches) -> list[Any]:
    """OpenCV's matches, with the first set as the query.

    >>> to_dmatches(Matches([[0, 7]], distances=[1.5]))[0].trainIdx
    7
    """
    if not isinstance(matches, Matches):
        raise TypeError(f"matches must be Matches, not {type(matches).__name__}")
    dmatch = import_optional("cv2").DMatch
    rows = zip(matches.pairs.tolist(), matches.distances.tolist(), strict=True)
    return [dmatch(*pair, distance) for pair, distance in rows]
