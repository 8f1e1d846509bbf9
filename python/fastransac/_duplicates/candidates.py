"""Matches an indexed image to the earlier ones, as it is and mirrored, from its postings alone."""

from collections.abc import Sequence

import numpy as np

from .._arguments import Floats
from .._core import retrieval as core
from .._retrieval import Vocabulary
from .._retrieval.encoding import EncodedImage
from .._retrieval.segments import Segment, to_core_views

# Of 64 signature bits: 4 standard deviations below the mean of unrelated features. A mirrored
# signature is of a reconstructed descriptor, and noisier.
_MAX_DISTANCES = 16, 18
# The first images suffice to connect all copies of a picture, in time linear in their number.
_MAX_IMAGES_PER_FEATURE = 32
# The root-mean-square distance of a RootSIFT descriptor, a unit vector, from its word's center.
_RESIDUAL_NORM = 0.4
# Mirroring an image reverses a SIFT descriptor's rows of cells, and negates its orientations.
MIRROR_PERMUTATION = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class Candidates:
    """The matches of one image, grouped by candidate: an earlier image, mirrored or not.

    A match's weight is its similarity over the root of the number of images that its feature
    matches, as in the burstiness weighting of a search.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        segments: Sequence[Segment],
        position: int,
        image: EncodedImage,
    ) -> None:
        """`position` is that of `image` in `segments`, with removed images counted."""
        queries, views = [image[:2], _mirror_postings(vocabulary, image)], to_core_views(segments)
        tables = [
            core.match_postings(
                views, *query, (position, distance, _MAX_IMAGES_PER_FEATURE)
            ).reshape(-1, 5)
            for query, distance in zip(queries, _MAX_DISTANCES, strict=True)
        ]
        rows = np.concatenate(tables)
        is_mirrored = np.arange(len(rows)) >= len(tables[0])
        assert image.points is not None
        self._query_points, self._stored_points = image.points, rows[:, 2:4]
        self._features = rows[:, 0].astype(np.intp)
        keys, self._candidates = np.unique(
            2 * rows[:, 1].astype(np.intp) + is_mirrored, return_inverse=True
        )
        self._positions = keys // 2
        image_counts = np.bincount(self._features)[self._features]
        self._weights = (1 - rows[:, 4] / 32) ** 2 / np.sqrt(image_counts)

    def select_best(self, min_matches: int) -> tuple[int, np.ndarray] | None:
        """The position and the match indices of the best candidate with `min_matches` left."""
        if not len(self._weights):
            return None
        scores = np.bincount(self._candidates, self._weights)
        scores[np.bincount(self._candidates, self._weights > 0) < min_matches] = 0
        if not scores[best := scores.argmax()]:
            return None
        indices = np.flatnonzero((self._candidates == best) & (self._weights > 0))
        return int(self._positions[best]), indices

    def get_correspondences(self, indices: np.ndarray) -> tuple[Floats, Floats, Floats]:
        """The points in the image and in the candidate, and the weights."""
        query_points = self._query_points[self._features[indices]].astype(np.float64)
        return query_points, self._stored_points[indices], self._weights[indices]

    def discard_matches(self, indices: np.ndarray) -> None:
        self._weights[indices] = 0

    def discard_class(self, labels: np.ndarray, label: int) -> None:
        """Discards the candidates whose entry in `labels`, by position, is `label`."""
        self._weights[(labels[self._positions] == label)[self._candidates]] = 0

    def demote_features(self, indices: np.ndarray) -> None:
        """Lowers the weight of these matches' features, which an unrelated image shares."""
        is_demoted = np.zeros(len(self._query_points), bool)
        is_demoted[self._features[indices]] = True
        self._weights[is_demoted[self._features]] *= 0.05


def _mirror_postings(vocabulary: Vocabulary, image: EncodedImage) -> tuple[np.ndarray, np.ndarray]:
    offsets, gain = vocabulary._settings["scale"]
    rows = vocabulary._reconstruct(image.words, image.signatures, _RESIDUAL_NORM * gain)
    descriptors = rows.take(MIRROR_PERMUTATION, axis=1) * np.float32(1 / gain)
    descriptors += np.array(offsets, np.float32)[MIRROR_PERMUTATION]
    return vocabulary._core.assign(descriptors, True, 1, None)
