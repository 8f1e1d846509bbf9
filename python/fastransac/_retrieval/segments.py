"""The immutable segments of an index, and their size-tiered compaction (as in an LSM tree)."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import retrieval as core
from .._storage import ChecksummedArray
from .encoding import EncodedImage
from .fingerprints import Postings, StoredImage

# Segments of this size are not merged further, which bounds the time and memory of a merge.
_MAX_MERGE_POSTINGS = 1 << 24
_NO_POINTS = np.empty(0, np.float32)


class Segment:
    """The inverted file of some images, with tombstones for the removed ones."""

    def __init__(self, arrays: Mapping[str, ChecksummedArray]) -> None:
        self.arrays = dict(arrays)
        self.core = core.Segment({name: array.core for name, array in arrays.items()})
        self.image_count, self.posting_count = arrays["weights"].size, arrays["images"].size
        self.postings = Postings(*(arrays[name] for name in Postings._fields))
        # A byte for each image, or none at all.
        self.removed = arrays["removed"].array.tobytes() if "removed" in arrays else b""
        is_valid = len(self.removed) in (0, self.image_count) and not self.removed.strip(b"\0\1")
        if not is_valid or arrays["weights"].nbytes != 4 * self.image_count:
            raise ValueError("a segment's removed or weights array is invalid")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Segment:
        return cls({name: ChecksummedArray(array) for name, array in arrays.items()})

    @classmethod
    def build(
        cls, word_count: int, images: Mapping[bytes, EncodedImage], threads: int | None = 1
    ) -> Segment:
        words, signatures, points, sizes = zip(*images.values(), strict=True)
        counts = [len(image_words) for image_words in words]
        all_points = _NO_POINTS
        if any(image_points is not None for image_points in points):
            filled = [
                np.full((count, 2), np.nan, np.float32) if image_points is None else image_points
                for image_points, count in zip(points, counts, strict=True)
            ]
            all_points = np.concatenate(filled).ravel()
        geometry = all_points, [size or (math.nan, math.nan) for size in sizes]
        flat = np.concatenate(words), np.concatenate(signatures), geometry
        return cls.from_arrays(core.build_segment(word_count, list(images), counts, *flat, threads))

    def __len__(self) -> int:
        return self.image_count - self.removed.count(1)

    def __reduce__(self) -> tuple[Any, ...]:
        return Segment, (self.arrays,)

    def find_image(self, name: bytes) -> int | None:
        image = self.core.find_image(name)
        return None if image is None or self.removed[image : image + 1] == b"\1" else image

    def contains(self, name: bytes) -> bool:
        return self.find_image(name) is not None

    def get_names(self) -> list[bytes]:
        names = self.core.get_names()
        if not self.removed:
            return names
        return [name for name, removed in zip(names, self.removed, strict=True) if not removed]

    def read_images(self, start: int, end: int) -> list[EncodedImage]:
        """The postings of the images `start` to `end`, with removed ones, and without sizes."""
        starts, words, signatures, flat_points = self.core.read_images(start, end)
        points = flat_points.reshape(-1, 2)
        return [EncodedImage(words[a:b], signatures[a:b], points[a:b]) for a, b in pairwise(starts)]

    def remove_images(self, names: Iterable[bytes]) -> Segment:
        """A copy with tombstones for those of `names` that the segment contains."""
        images = [image for name in names if (image := self.find_image(name)) is not None]
        if not images:
            return self
        tombstones = np.frombuffer(bytearray(self.removed or self.image_count), np.uint8)
        tombstones[images] = 1
        return Segment({**self.arrays, "removed": ChecksummedArray(tombstones)})


def locate_image(segments: Iterable[Segment], name: bytes) -> StoredImage | None:
    for segment in segments:
        if (position := segment.find_image(name)) is not None:
            return StoredImage(segment.postings, position)
    return None


def read_image(segments: Iterable[Segment], name: bytes) -> EncodedImage:
    for segment in segments:
        if (position := segment.find_image(name)) is not None:
            return segment.read_images(position, position + 1)[0]
    raise ValueError(f"corrupt index: name_order does not lead to the name {name!r}")


def check_files_intact(segments: Iterable[Segment]) -> None:
    for file in filter(None, {segment.postings.images.file for segment in segments}):
        file.check_intact()


def merge_segments(
    word_count: int, segments: Iterable[Segment], threads: int | None = 1
) -> Segment:
    """One segment in memory, with nothing of the removed images."""
    return Segment.from_arrays(core.merge_segments(word_count, to_core_views(segments), threads))


def to_core_views(segments: Iterable[Segment]) -> list[tuple[core.Segment, bytes]]:
    return [(segment.core, segment.removed) for segment in segments]


def compact_segments(
    word_count: int, segments: Sequence[Segment], threads: int | None = 1
) -> tuple[Segment, ...]:
    """The same images in the same order, in few segments with few removed images.

    A segment is merged into its predecessor on reaching half the predecessor's size, so each
    posting is copied a logarithmic number of times for any insertion order.
    """
    groups: list[list[Segment]] = []
    for segment in filter(len, segments):
        groups.append([segment])
        while len(groups) > 1 and _should_merge(*groups[-2:]):
            groups[-2:] = [groups[-2] + groups[-1]]
    return tuple(
        group[0]
        if len(group) == 1 and 4 * len(group[0]) > 3 * group[0].image_count
        else merge_segments(word_count, group, threads)
        for group in groups
    )


def _should_merge(earlier: list[Segment], later: list[Segment]) -> bool:
    def get_size(group: list[Segment]) -> int:
        return sum(segment.posting_count + segment.image_count for segment in group)

    within_capacity = sum(map(len, earlier + later)) <= core.MAX_SEGMENT_IMAGES
    return (
        within_capacity
        and max(get_size(earlier), get_size(later)) < _MAX_MERGE_POSTINGS
        and get_size(earlier) <= 2 * get_size(later)
    )
