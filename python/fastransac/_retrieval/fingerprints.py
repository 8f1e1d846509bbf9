"""Whether two segments hold the same version of an image."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import retrieval as core
from .._storage import ChecksummedArray

# The multipliers of SplitMix64 (Steele, Lea and Flood 2014).
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class Postings(NamedTuple):
    """The arrays of a segment that have one entry per posting."""

    images: ChecksummedArray
    signatures: ChecksummedArray
    points: ChecksummedArray


class StoredImage(NamedTuple):
    postings: Postings
    position: int


class ImageComparator:
    """Compares images by a hash of their postings, computed once for each segment."""

    def __init__(self) -> None:
        self._fingerprints: dict[Postings, NDArray[np.uint64]] = {}

    def is_same_image(self, first: StoredImage, second: StoredImage) -> bool:
        is_same_segment = all(
            a.entry and b.entry and a.entry.digest == b.entry.digest
            for a, b in zip(first.postings, second.postings, strict=True)
        )
        if is_same_segment and first.position == second.position:
            return True
        return self._get_fingerprint(first) == self._get_fingerprint(second)

    def _get_fingerprint(self, image: StoredImage) -> int:
        if image.postings not in self._fingerprints:
            self._fingerprints[image.postings] = _compute_fingerprints(image.postings)
        return int(self._fingerprints[image.postings][image.position])


def _compute_fingerprints(postings: Postings) -> NDArray[np.uint64]:
    """The sum of each image's posting hashes, which does not depend on their order."""
    hashes = postings.signatures.array * _MULTIPLIERS[0] + np.uint64(1)
    if postings.points.size:
        # An image without keypoints has NaN if it shares a segment with one that has some.
        hashes += np.nan_to_num(postings.points.array).view(np.uint64)
    for multiplier in _MULTIPLIERS:
        hashes ^= hashes >> np.uint64(31)
        hashes *= multiplier
    fingerprints = np.zeros(core.MAX_SEGMENT_IMAGES, np.uint64)
    np.add.at(fingerprints, postings.images.array, hashes)
    return fingerprints
